//! Records each labelled pool as a NodeShape, so that a pool at zero is known after a restart.

use std::collections::BTreeMap;
use std::{sync::Arc, time::Duration};

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use kube::api::{DeleteParams, DynamicObject, Preconditions};
use kube::{Api, Client};
use serde_json::json;
use tracing::{info, warn};

use super::{lost_a_race, next_round, post_params};
use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::node::{Basis, PoolId, is_zone_label};
use crate::k8s::{Str, quantity::Quantity};
use crate::policy::API_VERSION;
use crate::policy::shape::{Record, RecordedDaemon, ShapeSpec};
use crate::source::{api, latest::Latest};

const LABEL: &str = "podberth.io/recorded";

/// A record to write, or to delete if it has no spec.
#[derive(Debug)]
struct Write {
    name: Str,
    /// Of the record that this replaces.
    version: Option<Str>,
    spec: Option<ShapeSpec>,
}

pub async fn run(client: Client, latest: Arc<Latest>, lifetime: Duration) -> Result<()> {
    let resource = api::resource(API_VERSION, "NodeShape");
    let shapes = Api::<DynamicObject>::all_with(client, &resource);
    let mut changes = latest.changes();
    loop {
        next_round(&mut changes, (lifetime / 4).min(Duration::from_secs(60))).await;
        // A replica that has lost its watches would undo the other's work.
        let Some(view) = latest.get().filter(|view| !view.is_stale) else { continue };
        let writes = writes(&view.fleet, Timestamp::now(), lifetime);
        drop(view);
        for Write { name, version, spec } in writes {
            let version = version.map(String::from);
            let outcome = match spec {
                None => {
                    let preconditions =
                        Some(Preconditions { resource_version: version, uid: None });
                    shapes
                        .delete(&name, &DeleteParams { preconditions, ..DeleteParams::default() })
                        .await
                        .map(|_| "deleted")
                }
                Some(spec) => {
                    let mut object =
                        DynamicObject::new(&name, &resource).data(json!({"spec": spec}));
                    object.metadata.labels = Some([(LABEL.to_owned(), "true".to_owned())].into());
                    object.metadata.resource_version = version;
                    match object.metadata.resource_version {
                        Some(_) => {
                            shapes.replace(&name, &post_params(), &object).await.map(|_| "updated")
                        }
                        None => shapes.create(&post_params(), &object).await.map(|_| "created"),
                    }
                }
            };
            match outcome {
                Ok(what) => info!(shape = %name, "{what} a pool's record"),
                Err(error) if lost_a_race(&error) => {}
                Err(error) => {
                    warn!(shape = %name, cause = api::describe(&error), "cannot write a pool's record")
                }
            }
        }
    }
}

fn writes(fleet: &Fleet, now: Timestamp, lifetime: Duration) -> Vec<Write> {
    let mut stored: BTreeMap<_, _> =
        fleet.shapes.iter().filter(|(_, shape)| shape.node.basis == Basis::Recorded).collect();
    let mut writes = Vec::new();
    for pool in fleet.pools.iter().filter(|pool| pool.basis == Basis::Live) {
        let Some(name) = pool.id.as_ref().map(record_name) else { continue };
        let old = stored.remove(&name);
        // A node that is starting or draining lacks some of its daemon pods.
        let settled: Vec<_> =
            fleet.members(pool).filter(|info| info.node.transient_taints.is_empty()).collect();
        let spec = match old {
            Some(old) if settled.is_empty() => with_empty_since(&old.spec, None),
            None if settled.is_empty() => observe(&fleet.members(pool).collect::<Vec<_>>(), fleet),
            _ => observe(&settled, fleet),
        };
        if old.is_none_or(|old| !still_holds(&old.spec, &spec)) {
            writes.push(Write {
                name,
                version: old.map(|old| old.resource_version.clone()),
                spec: Some(spec),
            });
        }
    }
    for (name, shape) in stored {
        let spec = match shape.spec.record.as_ref().and_then(|record| record.empty_since) {
            None => {
                Some(with_empty_since(&shape.spec, Timestamp::from_second(now.as_second()).ok()))
            }
            Some(since) if now.duration_since(since).as_secs() >= lifetime.as_secs() as i64 => None,
            Some(_) => continue,
        };
        writes.push(Write {
            name: name.clone(),
            version: Some(shape.resource_version.clone()),
            spec,
        });
    }
    writes
}

/// The same on every replica. The digest tells apart pools whose labels are no legal names.
fn record_name(id: &PoolId) -> Str {
    let words = [Some(&id.name), id.instance_type.as_ref()]
        .into_iter()
        .flatten()
        .map(Str::as_str)
        .collect::<Vec<_>>();
    let sum = digest(&SHA256, format!("{}/{}", id.karpenter, words.join("/")).as_bytes());
    let tag: String = sum.as_ref().iter().take(3).map(|byte| format!("{byte:02x}")).collect();
    format!("recorded-{}-{tag}", words.join("-").to_ascii_lowercase().replace(['_', '.'], "-"))
        .into()
}

fn with_empty_since(spec: &ShapeSpec, empty_since: Option<Timestamp>) -> ShapeSpec {
    ShapeSpec {
        record: spec.record.clone().map(|record| Record { empty_since, ..record }),
        ..spec.clone()
    }
}

/// What all these nodes have in common: the least allocatable, and the most that is taken of it.
fn observe(node_infos: &[&NodeInfo], fleet: &Fleet) -> ShapeSpec {
    let Some((first, rest)) = node_infos.split_first() else { return ShapeSpec::default() };
    // Zones are left out: the pool's next node may be in any.
    let mut labels = first.node.profile.labels.filtered(|key| !is_zone_label(key));
    let (mut taints, mut allocatable) =
        (first.node.profile.taints.clone(), first.node.allocatable.clone());
    for NodeInfo { node, .. } in rest {
        allocatable.lower_to(&node.allocatable);
        if !Arc::ptr_eq(&node.profile, &first.node.profile) {
            labels.retain(|key, value| node.label(key) == Some(value));
            taints.retain(|taint| node.profile.taints.contains(taint));
        }
    }
    let larger = |a: PerResource<Quantity>, b: PerResource<Quantity>| {
        PerResource::from_fn(|each| a[each].max(b[each]))
    };
    let mut running = BTreeMap::<usize, PerResource<Quantity>>::new();
    for charge in node_infos.iter().flat_map(|info| &info.overhead.charges) {
        if let Some(requests) = charge.running {
            running
                .entry(charge.daemon)
                .and_modify(|most| *most = larger(*most, requests))
                .or_insert(requests);
        }
    }
    let daemon_sets = running.into_iter().map(|(daemon, requests)| {
        let key = fleet.daemons[daemon].key.clone();
        RecordedDaemon { namespace: key.namespace, name: key.name, requests }
    });
    let static_pods = node_infos
        .iter()
        .map(|info| info.overhead.static_pods)
        .fold(PerResource::default(), larger);
    let record = Record { daemon_sets: daemon_sets.collect(), static_pods, empty_since: None };
    ShapeSpec {
        labels,
        taints,
        allocatable: Some(allocatable.to_list()),
        machine: None,
        record: Some(record),
    }
}

/// Nodes differ by a few KiB. A record that errs on the safe side by under 1% is left as it is.
fn still_holds(stored: &ShapeSpec, seen: &ShapeSpec) -> bool {
    let just_below = |low: Quantity, high: Quantity| low <= high && low.is_near(high);
    let covers = |stored: PerResource<Quantity>, seen: PerResource<Quantity>| {
        Resource::ALL.iter().all(|each| just_below(seen[*each], stored[*each]))
    };
    let (Some(old), Some(new), Some(old_size), Some(new_size)) =
        (&stored.record, &seen.record, &stored.allocatable, &seen.allocatable)
    else {
        return false;
    };
    let daemons = old.daemon_sets.iter().zip(&new.daemon_sets);
    (&stored.labels, &stored.taints, old.empty_since)
        == (&seen.labels, &seen.taints, new.empty_since)
        && old_size.keys().eq(new_size.keys())
        && old_size.iter().zip(new_size.iter()).all(|((_, old), (_, new))| just_below(*old, *new))
        && old.daemon_sets.len() == new.daemon_sets.len()
        && daemons
            .into_iter()
            .all(|(old, new)| old.key() == new.key() && covers(old.requests, new.requests))
        && covers(old.static_pods, new.static_pods)
}

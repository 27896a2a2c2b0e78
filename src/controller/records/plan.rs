//! Which records to write or delete. Time is an argument.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use jiff::Timestamp;

use super::learn::{Learner, observe};
use super::timers::Timers;
use crate::cluster::{fleet::NodeInfo, view::View};
use crate::k8s::Str;
use crate::k8s::node::{Basis, PoolId};
use crate::policy::shape::{Shape, ShapeSpec};

const MAX_LABEL_VALUE: usize = 63;

/// A record to write, or to delete if it has no spec.
pub struct Write {
    pub name: Str,
    /// Of the record that this replaces.
    pub version: Option<Str>,
    pub spec: Option<ShapeSpec>,
}

pub struct Recorder {
    lifetime: Duration,
    timers: Timers,
}

/// One instance type of a pool that has nodes.
struct LiveType<'a> {
    id: &'a PoolId,
    nodes: Vec<&'a NodeInfo>,
    /// A node that is starting or draining lacks some of its labels, devices and daemon pods.
    settled: Vec<&'a NodeInfo>,
}

impl Recorder {
    pub fn new(lifetime: Duration, settle: Duration) -> Self {
        Self { lifetime, timers: Timers::new(settle) }
    }

    pub fn forget_timers(&mut self) {
        self.timers.clear();
    }

    pub fn writes(&mut self, view: &View, now: Timestamp) -> Vec<Write> {
        self.timers.start_round(now);
        let fleet = &view.fleet;
        let mut stored: BTreeMap<_, _> =
            fleet.shapes.iter().filter(|(_, shape)| shape.node.basis == Basis::Recorded).collect();
        let mut live = HashMap::<&Str, Vec<LiveType>>::default();
        for pool in fleet.variants.iter().filter(|pool| pool.basis == Basis::Live) {
            let nodes: Vec<_> = fleet.present(pool).collect();
            // A record names its pool in a label, and a machine group's name may be too long for one.
            if let Some(id) = &pool.id
                && id.name.len() <= MAX_LABEL_VALUE
            {
                let settled = nodes.iter().copied().filter(|info| info.node.is_settled()).collect();
                live.entry(&id.name).or_default().push(LiveType { id, nodes, settled });
            }
        }
        let mut writes = Vec::new();
        for types in live.values() {
            for one in types {
                let name = record_name(one.id);
                let old = stored.remove(&name);
                let spec = self.of_live(one, types, old.map(|old| &old.spec), view);
                if old.is_none_or(|old| old.spec != spec) {
                    writes.push(Write {
                        name,
                        version: old.map(|old| old.resource_version.clone()),
                        spec: Some(spec),
                    });
                }
            }
        }
        for (name, shape) in stored {
            let others =
                shape.node.profile.pool_label.as_ref().and_then(|(_, name)| live.get(name));
            let spec = self.of_empty(shape, others.map_or(&[], Vec::as_slice), now);
            if spec.as_ref() != Some(&shape.spec) {
                writes.push(Write {
                    name: name.clone(),
                    version: Some(shape.resource_version.clone()),
                    spec,
                });
            }
        }
        writes
    }

    fn of_live(
        &mut self,
        one: &LiveType,
        types: &[LiveType],
        old: Option<&ShapeSpec>,
        view: &View,
    ) -> ShapeSpec {
        let mut spec = match old {
            Some(old) if one.settled.is_empty() => old.clone(),
            Some(old) => {
                Learner { view, settled: &one.settled, timers: &mut self.timers }.updated(old)
            }
            None if one.settled.is_empty() => observe(&one.nodes, &view.fleet),
            None => observe(&one.settled, &view.fleet),
        };
        let is_in_use =
            |other: &&LiveType| other.id.instance_type.is_some() && !other.settled.is_empty();
        if let Some(record) = &mut spec.record {
            record.empty_since = None;
            if !one.id.karpenter && is_in_use(&one) && types.iter().filter(is_in_use).count() > 1 {
                record.mixed =
                    record.mixed || self.timers.has_held("beside another type", &one.settled);
            }
        }

        spec
    }

    /// The record of a type that has no node, or none if it is to go. `others` are its pool's live types.
    fn of_empty(
        &mut self,
        shape: &Shape,
        others: &[LiveType],
        now: Timestamp,
    ) -> Option<ShapeSpec> {
        let mut spec = shape.spec.clone();
        let record = spec.record.as_mut()?;
        let since = *record
            .empty_since
            .get_or_insert(Timestamp::from_second(now.as_second()).unwrap_or(now));
        if Duration::try_from(now.duration_since(since)).is_ok_and(|empty| empty >= self.lifetime) {
            return None;
        }
        let change = format!("in place of {}", shape.node.name);
        for other in
            others.iter().filter(|other| !other.id.karpenter && other.id.instance_type.is_some())
        {
            if !record.mixed && self.timers.has_held(&change, &other.settled) {
                return None;
            }
        }
        Some(spec)
    }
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

//! Works out a pool's recorded NodeShape from its nodes. A change that lets more pods in is recorded at once,
//! and a change that lets fewer in only after it has lasted for a while.

use std::collections::BTreeMap;

use super::timers::Timers;
use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::pools::next_node::common_labels;
use crate::cluster::view::View;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{map::ResourceList, quantity::Quantity};
use crate::policy::is_extended_resource;
use crate::policy::shape::{Record, RecordedDaemon, ShapeSpec};

fn larger(a: PerResource<Quantity>, b: PerResource<Quantity>) -> PerResource<Quantity> {
    PerResource::from_fn(|resource| a[resource].max(b[resource]))
}

/// What these nodes have in common. Sizes come from those within 5% of the roomiest.
pub fn observe(nodes: &[&NodeInfo], fleet: &Fleet) -> ShapeSpec {
    let Some(roomiest) = nodes.iter().max_by_key(|info| info.room.cpu_and_memory.memory) else {
        return ShapeSpec::default();
    };
    let mut taints = roomiest.node.profile.taints.clone();
    let mut allocatable = roomiest.node.allocatable.clone();
    let mut running = BTreeMap::new();
    let mut record = Record::default();
    let mut zones = Vec::new();
    let mut devices = ResourceList::default();
    for NodeInfo { node, room, overhead, .. } in nodes {
        taints.retain(|taint| node.profile.taints.contains(taint));
        zones.extend(node.zone().cloned());
        // A node is ready before it reports its devices.
        for (name, amount) in
            node.allocatable.other.iter().filter(|(name, _)| is_extended_resource(name))
        {
            devices.insert(name, devices.amount(name).unwrap_or_default().max(*amount));
        }
        if room.cpu_and_memory.memory < roomiest.room.cpu_and_memory.memory.band_floor() {
            continue;
        }
        allocatable.lower_to(&node.allocatable);
        record.static_pods = larger(record.static_pods, overhead.static_pods);
        for charge in &overhead.charges {
            if let Some(requests) = charge.running {
                let most = running.entry(charge.daemon).or_default();
                *most = larger(*most, requests);
            }
        }
    }
    for (daemon, requests) in running {
        let key = fleet.daemons[daemon].key.clone();
        record.daemon_sets.push(RecordedDaemon {
            namespace: key.namespace,
            name: key.name,
            requests,
        });
    }
    devices.fill_from(&allocatable.to_list());
    zones.sort();
    zones.dedup();
    let mut labels = common_labels(nodes.iter().map(|info| &*info.node));
    if let Some((key, pool)) = &roomiest.node.profile.pool_label {
        labels.insert(key, pool.clone());
    }
    ShapeSpec {
        labels,
        taints,
        allocatable: Some(devices),
        zones,
        record: Some(record),
        ..ShapeSpec::default()
    }
}

pub struct Learner<'a> {
    pub view: &'a View,
    pub settled: &'a [&'a NodeInfo],
    pub timers: &'a mut Timers,
}

impl Learner<'_> {
    fn has_held(&mut self, change: String) -> bool {
        self.timers.has_held(&change, self.settled)
    }

    pub fn updated(&mut self, old: &ShapeSpec) -> ShapeSpec {
        let mut new = observe(self.settled, &self.view.fleet);
        for (key, value) in old.labels.iter() {
            let is_on_a_node = self.settled.iter().any(|info| info.node.label(key) == Some(value));
            if is_on_a_node || !self.has_held(format!("label {key}")) {
                new.labels.insert(key, value.clone());
            }
        }

        new.taints.retain(|taint| {
            old.taints.contains(taint)
                || self.view.rules.is_restricted(taint)
                || self.has_held(format!("taint {taint}"))
        });
        new.zones.extend(old.zones.iter().cloned());
        new.zones.sort();
        new.zones.dedup();
        new.zones.truncate(64);
        if let (Some(old), Some(new)) = (&old.allocatable, &mut new.allocatable) {
            self.update_allocatable(old, new);
        }
        if let (Some(old), Some(new)) = (&old.record, &mut new.record) {
            self.update_overhead(old, new);
        }
        new
    }

    fn update_allocatable(&mut self, old: &ResourceList, new: &mut ResourceList) {
        for (name, before) in old.iter() {
            let now = new.amount(name).unwrap_or_default();
            // Nodes differ by a few KiB, and so little more is not worth a write.
            let keeps_old = if now < *before {
                !self.has_held(format!("less {name}"))
            } else {
                now.is_near(*before)
            };
            if keeps_old {
                new.insert(name, *before);
            }
        }
    }

    /// The cost to record. A clear fall counts at once, and so does a rise up to `free`. A larger rise counts
    /// only after it has lasted for a while.
    fn cost(
        &mut self,
        what: &str,
        old: PerResource<Quantity>,
        new: PerResource<Quantity>,
        free: PerResource<Quantity>,
    ) -> PerResource<Quantity> {
        PerResource::from_fn(|resource: Resource| {
            let old = old[resource];
            let new = new[resource];
            let is_taken = match new > old {
                true => {
                    new <= free[resource] || self.has_held(format!("more {resource} for {what}"))
                }
                false => !new.is_near(old),
            };
            if is_taken { new } else { old.max(new.min(free[resource])) }
        })
    }

    fn update_overhead(&mut self, old: &Record, new: &mut Record) {
        new.mixed = old.mixed;
        new.static_pods =
            self.cost("static pods", old.static_pods, new.static_pods, PerResource::default());
        for daemon in &mut new.daemon_sets {
            let key = daemon.key();
            let before =
                old.daemon_sets.iter().find(|known| known.key() == key).map(|known| known.requests);
            // The pool's next node is charged the DaemonSet's template anyway, so a rise
            // up to that counts at once.
            let template = self
                .view
                .fleet
                .daemons
                .iter()
                .find(|known| known.key == key)
                .map(|known| known.cost.cpu_and_memory);
            daemon.requests = self.cost(
                &key.to_string(),
                before.unwrap_or_default(),
                daemon.requests,
                template.unwrap_or_default(),
            );
        }
    }
}

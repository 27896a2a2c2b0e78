//! The node that a pool would add: as it is described, and of the size that the best evidence gives.

use std::sync::Arc;

use super::found::TypeChoices;
use crate::k8s::amounts::{EPHEMERAL_STORAGE, Resource};
use crate::k8s::node::{Basis, Node};
use crate::k8s::well_known::{is_machine_label, is_zone_label};
use crate::k8s::{Str, map::Labels};
use crate::policy::shape::Shape;

/// A pool's live or next node, before its overhead is known.
pub struct PoolNode {
    pub node: Arc<Node>,
    pub variant: usize,
    /// For a next node, the live one whose size and pods it takes.
    pub like: Option<Str>,
    pub is_estimate: bool,
    /// For a next node that may be of many instance types.
    pub types: Option<TypeChoices>,
}

/// All that is known of one pool, of any instance type.
#[derive(Default)]
pub struct PoolEvidence<'a> {
    pub settled: Vec<&'a PoolNode>,
    pub records: Vec<&'a Arc<Shape>>,
}

pub struct NextNode<'a> {
    pub node: Node,
    /// The live node that gave its size.
    pub like: Option<&'a PoolNode>,
    /// The record of such a node.
    pub record: Option<&'a Arc<Shape>>,
    pub is_estimate: bool,
}

/// Whether `other` may be of the instance type that is described.
pub fn is_of_type(described: &Node, other: &Node) -> bool {
    let (Some(ours), Some(theirs)) = (described.profile.pool(), other.profile.pool()) else {
        return true;
    };
    match (&ours.instance_type, &theirs.instance_type) {
        // A NodePool's template stands for every type, so no one node is like it.
        _ if ours.karpenter && described.basis == Basis::Found => false,
        (ours, theirs) if ours == theirs => true,
        // A Karpenter pool has many types, so a shape that names none is its upper bound, and no
        // small node that happens to be up may stand in for that.
        _ if ours.karpenter => false,
        (None, _) => true,
        // A node that has no type yet may be of a new one, and says nothing of a recorded one.
        (Some(_), None) => described.basis != Basis::Recorded,
        (Some(_), Some(_)) => false,
    }
}

/// The smallest node within 5% of the largest. Nodes differ by a few MiB, and an unusually small
/// one is ignored.
fn typical<'a>(nodes: &[&'a PoolNode]) -> Option<&'a PoolNode> {
    let memory = |member: &&PoolNode| member.node.allocatable.cpu_and_memory.memory;
    let floor = nodes.iter().map(memory).max()?.band_floor();
    nodes.iter().copied().filter(|member| memory(member) >= floor).min_by_key(memory)
}

/// The labels that all these nodes have, zones aside.
pub fn common_labels<'a>(mut nodes: impl Iterator<Item = &'a Node>) -> Labels {
    let Some(first) = nodes.next() else { return Labels::default() };
    let mut labels = first.profile.labels.filtered(|key| !is_zone_label(key));
    for node in nodes.filter(|node| node.profile_id() != first.profile_id()) {
        labels.retain(|key, value| node.label(key) == Some(value));
    }
    labels
}

impl<'a> PoolEvidence<'a> {
    pub fn next_node(&self, described: &Node, is_estimate: bool) -> NextNode<'a> {
        let settled: Vec<_> = self
            .settled
            .iter()
            .copied()
            .filter(|member| is_of_type(described, &member.node))
            .collect();
        let memory = |shape: &&Arc<Shape>| shape.node.allocatable.cpu_and_memory.memory;
        // If the description names no instance type, ignore records of a very different size: they
        // are of another machine.
        let own = described.allocatable.cpu_and_memory.memory;
        let is_plausible = |shape: &&Arc<Shape>| {
            shape.node.profile.pool() == described.profile.pool()
                || !described.has_size()
                || (own.scale(3, 4)..own.scale(3, 2)).contains(&memory(shape))
        };
        let records =
            self.records.iter().copied().filter(|shape| is_of_type(described, &shape.node));
        let like = typical(&settled);
        let record = records.filter(is_plausible).max_by_key(memory);

        let mut node = described.clone();
        let measured = match (like, record) {
            (Some(live), _) => Some(&*live.node),
            (None, Some(record)) if is_estimate => Some(&record.node),
            _ => None,
        };
        if let Some(measured) = measured {
            take_size(&mut node, measured);
        }
        // At zero the autoscaler goes by the group's own figure, whatever its last node had.
        if like.is_none() && described.basis == Basis::Found && described.has_size() {
            let cpu = &mut node.allocatable.cpu_and_memory.cpu;
            *cpu = described.allocatable.cpu_and_memory.cpu.min(*cpu);
        }
        // A record of the first release has no zones.
        if let Some(open) = &mut node.open
            && open.zones.is_empty()
            && described.basis == Basis::Recorded
        {
            open.zones = settled.iter().filter_map(|member| member.node.zone().cloned()).collect();
            open.zones.sort();
            open.zones.dedup();
        }
        // Copy labels from nodes that have been seen. A description seldom lists those that the
        // kubelet and the cloud add, and DaemonSets select on them.
        let seen = match (&settled[..], record) {
            ([], Some(record)) => record.node.profile.labels.clone(),
            ([], None) => self.labels_of_any_type(),
            _ => common_labels(settled.iter().map(|member| &*member.node)),
        };
        if seen.keys().any(|key| !node.profile.labels.has(key)) {
            Arc::make_mut(&mut node.profile).labels.fill_from(&seen);
        }
        NextNode { node, like, record, is_estimate: is_estimate && measured.is_none() }
    }

    fn labels_of_any_type(&self) -> Labels {
        let live = self.settled.iter().map(|member| &*member.node);
        let labels = common_labels(live.chain(self.records.iter().map(|shape| &shape.node)));
        labels.filtered(|key| !is_machine_label(key))
    }
}

/// Copies the measured node's size. Devices in the description are kept, since a node reports them late.
fn take_size(node: &mut Node, measured: &Node) {
    let described = std::mem::replace(&mut node.allocatable, measured.allocatable.clone());
    for (name, amount) in described.other.iter() {
        let is_measured = name == EPHEMERAL_STORAGE && measured.allocatable.other.has(name);
        if !is_measured && *amount > node.allocatable.get(name) {
            node.allocatable.other.insert(name, *amount);
        }
    }
    if Resource::ALL.iter().all(|resource| measured.capacity[*resource] > Default::default()) {
        node.capacity = measured.capacity;
    }
}

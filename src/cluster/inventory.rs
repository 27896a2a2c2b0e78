//! The objects that a fleet is worked out from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::overhead::{DaemonSet, OverheadPod};
use super::pools::karpenter::{NodeClass, NodeOverlay, NodePool};
use super::pools::machine_groups::{MachineGroup, MachineTemplate};
use crate::k8s::well_known::{is_identity_label, is_machine_label};
use crate::k8s::{Str, meta::Key, node::Node};
use crate::policy::shape::Shape;

#[derive(Default)]
pub struct Inventory {
    pub nodes: BTreeMap<Str, Arc<Node>>,
    pub shapes: BTreeMap<Str, Arc<Shape>>,
    pub daemon_sets: BTreeMap<Key, DaemonSet>,
    /// False if the input files have no DaemonSets. A DaemonSet is then known only by its pods.
    pub knows_daemon_sets: bool,
    pub overhead_pods: BTreeMap<Key, OverheadPod>,
    pub identity_labels: IdentityLabels,
    pub node_pools: BTreeMap<Str, NodePool>,
    /// Whether a NodePool that is not in `node_pools` is known not to exist.
    pub knows_node_pools: bool,
    pub node_overlays: BTreeMap<Str, NodeOverlay>,
    /// By kind and name.
    pub node_classes: BTreeMap<(Str, Str), NodeClass>,
    /// By kind and name.
    pub machine_groups: BTreeMap<(&'static str, Key), MachineGroup>,
    pub machine_templates: BTreeMap<(Key, &'static str), MachineTemplate>,
}

/// The labels of which each node has its own value: the well-known ones, and those found by looking.
#[derive(Clone, Default, PartialEq)]
pub struct IdentityLabels(BTreeSet<Str>);

impl IdentityLabels {
    pub fn contains(&self, key: &str) -> bool {
        is_identity_label(key) || self.0.contains(key)
    }

    /// Finds the labels whose value differs on every node, and that all the nodes of some pool
    /// have. The pool needs several nodes, or a team's label on three one-node pools would count.
    pub fn of<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> Self {
        let mut peers = HashMap::<_, Vec<&Node>>::default();
        let mut values = HashSet::default();
        let mut repeated = HashSet::default();
        for node in nodes {
            peers.entry((&node.profile.pool_label, &node.profile.taints)).or_default().push(node);
            for (key, value) in node.labels() {
                if !repeated.contains(key)
                    && !is_identity_label(key)
                    && !values.insert((key, value))
                {
                    repeated.insert(key);
                }
            }
        }
        let mut found = BTreeSet::new();
        for ((pool_label, _), nodes) in peers {
            if nodes.len() < if pool_label.is_some() { 2 } else { 3 } {
                continue;
            }
            for (key, _) in nodes[0].labels() {
                let has_a_meaning = is_identity_label(key) || is_machine_label(key);
                if !repeated.contains(key)
                    && !has_a_meaning
                    && nodes.iter().all(|node| node.label(key).is_some())
                {
                    found.insert(key.clone());
                }
            }
        }
        Self(found)
    }
}

//! The cluster at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::size_records::SizeRecords;
use super::{fleet::Fleet, node_load::NodeLoad, rules::Rules, storage::Storage};
use crate::k8s::{Str, map::ResourceList, meta::Key, quota::Quota, toleration::Taint};
use crate::policy::status::PolicyStatus;

/// A new view shares with the last all that did not change.
#[derive(Clone, Default)]
pub struct View {
    pub rules: Rules,
    pub fleet: Arc<Fleet>,
    /// Each node's lasting taints. They guard reserved nodes, and so cannot wait for a new fleet.
    pub node_taints: imbl::OrdMap<Str, Arc<[Taint]>>,
    pub storage: Storage,
    /// By Karpenter NodePool that has limits, those less what its nodes have.
    pub left_of_limits: imbl::OrdMap<Str, ResourceList>,
    /// None while the pods are not known.
    pub long_running: Option<NodeLoad>,
    /// Every pod that holds a node. Only `serve` has this, as it keeps no pods.
    pub bound_pods: Option<NodeLoad>,
    pub size_records: SizeRecords,
    pub quotas: imbl::OrdMap<Key, Arc<Quota>>,
    /// By HorizontalPodAutoscaler that scales on memory utilisation, its target as KIND/NAME.
    pub memory_autoscalers: imbl::OrdMap<Key, Str>,
    /// By DeviceClass, the extended resource that it hands out through dynamic resource allocation.
    pub device_classes: Arc<BTreeMap<Str, Arc<Str>>>,
    /// The status that each policy has in the cluster. No decision reads it.
    pub reported: Arc<BTreeMap<Key, Arc<Reported>>>,
    /// Goes up with each change that may alter a policy's status.
    pub revision: u64,
    /// Set while a watch is down, so that the cluster may have moved on.
    pub is_stale: bool,
    /// The kinds of which the view would hold all that the cluster has. Of any other, none is known.
    pub known_kinds: Arc<BTreeSet<&'static str>>,
    /// The kinds that may not be listed, or of which an object could not be read.
    pub unreadable_kinds: Arc<BTreeMap<&'static str, Describes>>,
}

/// What a kind tells the fit rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Describes {
    Pools,
    Volumes,
    /// What a learned size must keep to.
    SizeBounds,
}

impl View {
    pub fn quotas_in<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Str, &'a Arc<Quota>)> {
        entries_in(&self.quotas, namespace)
    }

    pub fn scales_on_memory(&self, namespace: &str, owner: &str) -> bool {
        entries_in(&self.memory_autoscalers, namespace).any(|(_, target)| target == owner)
    }
}

fn entries_in<'a, V>(
    map: &'a imbl::OrdMap<Key, V>,
    namespace: &'a str,
) -> impl Iterator<Item = (&'a Str, &'a V)> {
    let first = Key { namespace: namespace.into(), name: Str::default() };
    let entries = map.range(first..).take_while(move |(key, _)| key.namespace == namespace);
    entries.map(|(key, value)| (&key.name, value))
}

/// What the cluster holds of a policy besides its spec.
#[derive(Debug, PartialEq)]
pub struct Reported {
    pub generation: i64,
    pub status: PolicyStatus,
}

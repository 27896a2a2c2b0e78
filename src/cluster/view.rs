//! The cluster at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::node_load::{NodeLoad, PodTotals};
use super::{fleet::Fleet, rules::Rules, storage::Storage};
use crate::k8s::meta::{Key, Meta};
use crate::k8s::pod_autoscaler::{HorizontalAutoscaler, ScaleTarget};
use crate::k8s::scale::Scale;
use crate::k8s::{Str, map::ResourceList, quota::Quota, size_bound, toleration::Taint};
use crate::policy::status::PolicyStatus;
use crate::sizing::evidence::SizeRecords;

/// A new view shares with the last all that did not change.
#[derive(Clone, Default)]
pub struct View {
    pub rules: Rules,
    pub fleet: Arc<Fleet>,
    /// Each node's lasting taints. They guard reserved nodes, and so cannot wait for a new fleet.
    pub node_taints: imbl::OrdMap<Str, Arc<[Taint]>>,
    pub storage: Storage,
    /// For each Karpenter NodePool that has limits, what is left of them after its nodes are counted.
    pub left_of_limits: imbl::OrdMap<Str, ResourceList>,
    /// None while the pods are not known.
    pub pod_totals: Option<PodTotals>,
    pub size_records: SizeRecords,
    pub quotas: imbl::OrdMap<Key, Arc<Quota>>,
    pub horizontal_autoscalers: imbl::OrdMap<Key, Arc<HorizontalAutoscaler>>,
    /// The target of each VerticalPodAutoscaler that sets sizes.
    pub vertical_autoscalers: imbl::OrdMap<Key, Arc<ScaleTarget>>,
    pub deployments: imbl::OrdMap<Key, Scale>,
    pub stateful_sets: imbl::OrdMap<Key, Scale>,
    /// By DeviceClass, the extended resource that it hands out through dynamic resource allocation.
    pub device_classes: Arc<BTreeMap<Str, Arc<Str>>>,
    /// The status that each policy has in the cluster. No decision reads it.
    pub reported: Arc<BTreeMap<Key, Arc<Reported>>>,
    /// Goes up with each change that may alter a policy's status.
    pub revision: u64,
    /// Set while a watch is down, so that the cluster may have moved on.
    pub is_stale: bool,
    /// The kinds whose objects are all in the view. Nothing is known about the objects of other kinds.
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

    pub fn long_running(&self) -> Option<&NodeLoad> {
        self.pod_totals.as_ref().map(|totals| &totals.long_running)
    }

    pub fn horizontal_autoscalers_in<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a HorizontalAutoscaler> {
        entries_in(&self.horizontal_autoscalers, namespace).map(|(_, autoscaler)| &**autoscaler)
    }

    /// Whether the Vertical Pod Autoscaler has sized the pod, or may do so after podberth.
    pub fn has_vertical_autoscaler(&self, namespace: &str, pod: &Meta) -> bool {
        let mut targets = entries_in(&self.vertical_autoscalers, namespace);
        let covers = |target: &ScaleTarget| {
            pod.top_owner().is_some_and(|workload| target.may_cover(pod, &workload))
        };
        size_bound::vertical_autoscaler(pod).is_some() || targets.any(|(_, target)| covers(target))
    }

    /// `workload` is KIND/NAME.
    pub fn scale_of(&self, namespace: &str, workload: &str) -> Option<Scale> {
        let (kind, name) = workload.split_once('/')?;
        let key = Key { namespace: namespace.into(), name: name.into() };
        match kind {
            "Deployment" => self.deployments.get(&key).copied(),
            "StatefulSet" => self.stateful_sets.get(&key).copied(),
            _ => None,
        }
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
    pub resource_version: Str,
    pub status: PolicyStatus,
}

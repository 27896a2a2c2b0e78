//! What DaemonSets and static pods take from a node before any other pod gets there.

use super::{dedications::ForeignTaints, settings::Settings};
use crate::k8s::amounts::{Amounts, PerResource};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{Str, map::Labels, meta::Key, pod_details::HostPort, quantity::Quantity};

#[derive(Debug, PartialEq)]
pub struct DaemonSet {
    pub labels: Labels,
    pub template: Spec,
    pub host_ports: Vec<HostPort>,
    /// Whether it has a ready pod. A manifest has no status, and so says nothing.
    pub has_ready_pod: Option<bool>,
}

/// A daemon pod or static pod that is on a node.
#[derive(Debug, PartialEq)]
pub struct OverheadPod {
    pub node: Str,
    /// In the pod's own namespace. A static pod has none.
    pub daemon_set: Option<Str>,
    pub is_of_system: bool,
    pub cost: Amounts,
}

impl OverheadPod {
    pub fn of(pod: &Pod, namespace: &str, settings: &Settings) -> Option<Self> {
        let Spec { placement, sizes, .. } = &pod.spec;
        let daemon_set = pod.meta.daemon_set().cloned();
        let is_of_system = settings.is_system(namespace);
        let is_static = pod.meta.claims_to_be_mirror() && is_of_system;
        let holds_room = !pod.finished
            && !pod.meta.is_deleting()
            && !placement.node_name.is_empty()
            && !sizes.has_negative();
        if !holds_room || (daemon_set.is_none() && !is_static) {
            return None;
        }
        let mut cost = sizes.requested();
        // Keep at most 32 other resources: a pod may name thousands of made-up ones, and no node has so many.
        cost.other =
            cost.other.iter().take(32).map(|(name, amount)| (name.clone(), *amount)).collect();
        Some(Self { node: placement.node_name.clone(), daemon_set, is_of_system, cost })
    }
}

/// When a DaemonSet's template is charged to the nodes that it lands on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChargedOn {
    Everywhere,
    /// It has no pod now, so only on pools where it ran before.
    WhereItRan,
    /// Its template is not known. A new node is taken to get the pods of a node like it.
    WhereItsPodRuns,
    /// Its pods are gated or refused, or its namespace has too many DaemonSets to try.
    Nowhere,
}

pub struct Daemon {
    pub key: Key,
    pub labels: Labels,
    pub template: Spec,
    pub host_ports: Vec<HostPort>,
    pub cost: Amounts,
    pub is_system: bool,
    pub charged_on: ChargedOn,
    /// Its pods are refused on a node that has one of these.
    pub refused_on: ForeignTaints,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonCost {
    /// An index into the fleet's daemons.
    pub daemon: usize,
    pub cost: PerResource<Quantity>,
    /// What its pod on the node requests, if it has one.
    pub running: Option<PerResource<Quantity>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeOverhead {
    pub charges: Vec<DaemonCost>,
    /// The total of the DaemonSets' charges.
    pub daemon_sets: PerResource<Quantity>,
    pub static_pods: PerResource<Quantity>,
}

//! What the filters work out once for a pod, before they look at each node.

use super::prefilter::{
    inter_pod_affinity::InterPodAffinity, topology_spread::Spread, volumes::Volumes,
};
use super::{constraints::Constraints, occupancy::BoundPod, quota, shortlist::named_nodes};
use super::{pod_info::PodInfo, rejection::Rejection, scenario::Scenario};
use crate::cluster::{fleet::NodeInfo, view::View};
use crate::k8s::amounts::Amounts;

pub struct Cycle<'a> {
    pub scenario: &'a Scenario<'a>,
    pub pod_info: &'a PodInfo,
    pub(super) volumes: Volumes<'a>,
    pub(super) affinity: InterPodAffinity<'a>,
    pub(super) spread: Vec<Spread<'a>>,
}

impl<'a> Cycle<'a> {
    pub fn new(pod_info: &'a PodInfo, scenario: &'a Scenario<'a>) -> Self {
        Self {
            scenario,
            pod_info,
            volumes: Volumes::new(scenario, pod_info),
            affinity: InterPodAffinity::new(scenario, pod_info),
            spread: Spread::all(scenario, pod_info),
        }
    }

    pub fn view(&self) -> &'a View {
        self.scenario.occupancy.view
    }

    pub fn pod(&self) -> Constraints<'_> {
        Constraints::new(&self.pod_info.pod.spec.placement, &self.volumes.tied)
    }

    pub fn pods_on(&self, node: usize) -> impl Iterator<Item = &'a BoundPod<'a>> + use<'a> {
        self.scenario.occupancy.on(node, &self.scenario.absent)
    }

    /// Whether no new node could take the pod: it is a DaemonSet's, names its nodes, or must join
    /// a pod that runs.
    pub fn is_tied_to_its_node(&self) -> bool {
        let fleet = &self.view().fleet;
        let mut terms = self.affinity.terms.iter();
        self.pod_info.pod.meta.daemon_set().is_some()
            || named_nodes(fleet, self.pod()).is_some()
            || self.affinity.has_wanted_pod()
                && terms.any(|term| fleet.identity_labels.contains(&term.topology_key))
    }

    pub fn is_needed_by_affinity(&self, other: &BoundPod) -> bool {
        self.affinity.wants(&self.view().rules, &self.pod_info.key.namespace, other)
    }

    /// Whether the nodes of one class differ for this pod only in what they have free.
    pub fn only_minds_room(&self) -> bool {
        let pod = &self.pod_info.pod;
        pod.details().host_ports.is_empty()
            && pod.meta.daemon_set().is_none()
            && self.volumes.is_idle()
            && self.affinity.is_idle()
            && self.spread.is_empty()
            && !self.pod().singles_out_nodes(&self.view().fleet.identity_labels)
    }

    /// What stops the pod before any node is looked at.
    pub fn pod_wide_rejections(&self) -> Vec<Rejection> {
        let mut found = if self.pod_info.is_new {
            quota::rejections(self.scenario, self.pod_info)
        } else {
            Vec::new()
        };
        let gates = &self.pod_info.pod.details().gates;
        if !gates.is_empty() {
            found.push(Rejection::Gate(gates.clone()));
        }
        found.extend_from_slice(&self.volumes.everywhere);
        found
    }

    pub fn free(&self, index: usize, info: &NodeInfo) -> Amounts {
        let occupancy = self.scenario.occupancy;
        let pod_info = self.pod_info;
        let mut free =
            occupancy.free_on(index, &self.scenario.absent).unwrap_or_else(|| info.room.clone());
        for other in occupancy.nominated_to(index) {
            let priority = |pod| occupancy.workloads.priority(pod);
            if *other.key != pod_info.key && priority(other.pod) >= priority(&pod_info.pod) {
                free.take(&other.held);
            }
        }
        free
    }
}

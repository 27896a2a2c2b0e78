//! Where the pod's volumes can be attached, or made.

use super::node_affinity::{self, matches_any, meets};
use crate::cluster::storage::TiedClaim;
use crate::k8s::{Str, node::Node, well_known::is_zone_label};
use crate::schedule::{pod_info::PodInfo, rejection::Rejection};

/// Past this many zones, each demand is judged by itself, which errs towards leaving the pod alone.
const MAX_ZONES: usize = 64;

pub fn filter<'a>(pod: PodInfo<'a>, node: &'a Node) -> Result<(), Rejection<'a>> {
    let Some(first) = pod.volumes.first() else { return Ok(()) };
    if let Some(claim) = pod.volumes.iter().find(|claim| !attaches(pod, node, claim)) {
        return Err(Rejection::VolumeAffinity(*claim));
    }
    // A next node could suit the pod in one zone and its volume in another, but comes up in one.
    let Some(open) = &node.open else { return Ok(()) };
    let unnamed = Str::default();
    let mut zones: Vec<_> = open.zones.iter().collect();
    if zones.is_empty() {
        zones.extend(pod.values_for(is_zone_label).take(MAX_ZONES).chain([&unnamed]));
    }
    let suits_all = |zone| {
        let pod = PodInfo { zone: Some(zone), ..pod };
        node_affinity::filter(pod, node).is_ok()
            && pod.volumes.iter().all(|claim| attaches(pod, node, claim))
    };
    if zones.len() > MAX_ZONES || zones.into_iter().any(suits_all) {
        return Ok(());
    }
    Err(Rejection::VolumeAffinity(*first))
}

pub fn attaches(pod: PodInfo, node: &Node, claim: &TiedClaim) -> bool {
    let topology = claim.topology;
    // The scheduler holds a volume's labels only against nodes that say where they are.
    let has_a_place = node.open.is_some() || node.zone().is_some();
    (topology.terms.is_empty() || matches_any(pod, node, &topology.terms))
        && (!has_a_place || topology.place.iter().all(|requirement| meets(pod, node, requirement)))
}

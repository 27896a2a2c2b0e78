//! Where the pod's volumes can be attached, or made.

use crate::cluster::storage::TiedClaim;
use crate::k8s::{Str, well_known::is_zone_label};
use crate::schedule::attempt::Attempt;
use crate::schedule::node_match::{self, attaches};
use crate::schedule::{constraints::Constraints, rejection::Rejection};

/// Past this many zones, each demand is judged by itself, which errs towards leaving the pod alone.
const MAX_ZONES: usize = 64;

fn rejection(claim: &TiedClaim) -> Rejection {
    Rejection::VolumeAffinity { claim: claim.name.clone(), topology: claim.topology.clone() }
}

pub fn filter(&Attempt { pod, node, .. }: &Attempt) -> Result<(), Rejection> {
    let Some(first) = pod.volumes.first() else { return Ok(()) };
    if let Some(claim) = pod.volumes.iter().find(|claim| !attaches(pod, node, claim)) {
        return Err(rejection(claim));
    }
    // A next node comes up in a single zone, so look for one that suits both the pod and its volumes.
    let Some(open) = &node.open else { return Ok(()) };
    let unnamed = Str::default();
    let mut zones: Vec<_> = open.zones.iter().collect();
    if zones.is_empty() {
        zones.extend(pod.values_for(is_zone_label).take(MAX_ZONES).chain([&unnamed]));
    }
    let suits_all = |zone| {
        let pod = Constraints { zone: Some(zone), ..pod };
        node_match::accepts(pod, node) && pod.volumes.iter().all(|claim| attaches(pod, node, claim))
    };
    if zones.len() > MAX_ZONES || zones.into_iter().any(suits_all) {
        return Ok(());
    }
    Err(rejection(first))
}

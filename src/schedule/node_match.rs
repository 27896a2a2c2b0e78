//! Whether a node's labels and taints suit a pod or, if the node does not exist yet, could.

use crate::cluster::storage::TiedClaim;
use crate::k8s::Str;
use crate::k8s::node::{Basis, Node};
use crate::k8s::selector::{Relation, Requirement, Term, satisfiable};
use crate::k8s::toleration::{Effect, Taint, deciding};
use crate::k8s::well_known::{is_identity_label, is_machine_label, is_zone_label};
use crate::schedule::{constraints::Constraints, rejection::Rejection};

/// The key that `Constraints::assumed` is called with for a `matchFields` requirement.
pub const NAME_FIELD: &str = "metadata.name";

/// The node selector and the required node affinity.
pub fn affinity(pod: Constraints, node: &Node) -> Result<(), Rejection> {
    for (key, value) in pod.placement.selector.iter() {
        if !has_label(pod, node, key, value) {
            return Err(Rejection::Selector { key: key.clone(), value: value.clone() });
        }
    }
    let terms = &pod.placement.terms;
    if terms.is_empty() || matches_any(pod, node, terms) {
        return Ok(());
    }
    Err(Rejection::NodeAffinity)
}

pub fn accepts(pod: Constraints, node: &Node) -> bool {
    affinity(pod, node).is_ok()
}

pub fn untolerated<'a>(pod: Constraints, taints: &'a [Taint]) -> Option<&'a Taint> {
    // A pod with a nodeName skips the scheduler, and the kubelet minds only NoExecute.
    let counts = |taint: &Taint| match pod.placement.node_name.is_empty() {
        true => taint.keeps_pods_out(),
        false => taint.effect == Effect::NoExecute,
    };
    let tolerations = &pod.placement.tolerations;
    taints.iter().find(|taint| counts(taint) && deciding(tolerations, taint).is_none())
}

pub fn attaches(pod: Constraints, node: &Node, claim: &TiedClaim) -> bool {
    let topology = claim.topology;
    // The scheduler checks a volume's zone and region labels only against nodes that have such labels.
    let has_a_place = node.open.is_some() || node.zone().is_some();
    (topology.terms.is_empty() || matches_any(pod, node, &topology.terms))
        && (!has_a_place || topology.place.iter().all(|requirement| meets(pod, node, requirement)))
}

pub fn has_label(pod: Constraints, node: &Node, key: &str, value: &Str) -> bool {
    let label = node.label(key);
    let may_get_it = label.is_none() && node.open.is_some();
    label == Some(value)
        || (may_get_it || pod.assumed.is_some())
            && meets(pod, node, &Requirement::equals(key, value))
}

pub fn matches_any(pod: Constraints, node: &Node, terms: &[Term]) -> bool {
    terms.iter().any(|term| matches(pod, node, term))
}

pub fn matches(pod: Constraints, node: &Node, term: &Term) -> bool {
    let name = (node.basis == Basis::Live).then_some(&node.name);
    let is_assumed = || pod.assumed.is_some_and(|assumed| assumed(node, NAME_FIELD));
    !term.is_empty()
        && term.labels.iter().all(|requirement| meets(pod, node, requirement))
        && term.fields.iter().all(|field| field.accepts(name) || is_assumed())
}

/// Whether the node meets the requirement or, if it does not exist yet, could.
pub fn meets(pod: Constraints, node: &Node, requirement: &Requirement) -> bool {
    let key = &requirement.key;
    if pod.assumed.is_some_and(|assumed| assumed(node, key)) {
        return true;
    }
    let (label, Some(open)) = (node.label(key), &node.open) else {
        return requirement.accepts(node.label(key));
    };
    if label.is_some() {
        return requirement.accepts(label);
    }
    // Compare zone names only: a zone's ID cannot be worked out from its name.
    if is_zone_label(key) && key.ends_with("/zone") {
        let zones = pod.zone.map_or(&open.zones[..], std::slice::from_ref);
        if !zones.is_empty() && !zones.iter().any(|zone| accepts_zone(requirement, zone)) {
            return false;
        }
    }
    let bounds = open.requirements.iter().filter(|bound| bound.key == *key);
    if bounds.clone().next().is_some() {
        return satisfiable(bounds.chain([requirement]));
    }
    if is_identity_label(key) {
        // It will have a new value, which no pod can have named.
        return matches!(requirement.operator, Relation::NotIn | Relation::Exists);
    }
    is_zone_label(key) || (open.any_machine && is_machine_label(key)) || requirement.accepts(None)
}

/// Azure's tools give a zone as a bare number, and its nodes put the region first.
fn accepts_zone(requirement: &Requirement, zone: &Str) -> bool {
    let is_that_number =
        |value: &Str| value.rsplit_once('-').is_some_and(|(_, number)| number == zone);
    requirement.accepts(Some(zone))
        || requirement.operator == Relation::In
            && zone.len() == 1
            && zone.parse::<u8>().is_ok()
            && requirement.values.iter().any(is_that_number)
}

//! Pods for which an autoscaler adds no node, though the scheduler would put them on one.

use std::sync::Arc;

use super::filters::{self, node_resources::Demand};
use super::{cycle::Cycle, domains, instance_types::Types, node_match, rejection::NoScaleUp};
use crate::cluster::fleet::NodeInfo;
use crate::cluster::pools::found::{StatedLabels, is_satisfied};
use crate::k8s::amounts::{EPHEMERAL_STORAGE, PerResource, Resource};
use crate::k8s::selector::{Requirement, Term};
use crate::k8s::well_known::{CAPACITY_TYPE, HOSTNAME, KARPENTER_POOL};
use crate::k8s::{Str, node::Node, pod::Placement, quantity::Quantity};

/// `next` is a pool's next node, which passes every filter.
pub fn refusal(cycle: &Cycle, next: &NodeInfo) -> Option<NoScaleUp> {
    let fleet = &cycle.view().fleet;
    let variant = fleet.variant_of(next);
    if variant.is_karpenters() {
        of_karpenter(cycle, next)
    } else if fleet.pools[variant.pool.0].live_nodes == 0 {
        of_cluster_autoscaler(cycle, &next.node)
    } else {
        None
    }
}

fn of_karpenter(cycle: &Cycle, next: &NodeInfo) -> Option<NoScaleUp> {
    let placement = cycle.pod().placement;
    if let Some(key) = restricted_label(placement) {
        return Some(NoScaleUp::RestrictedLabel(key.clone()));
    }
    let own_terms = cycle.pod_info.pod.details().anti_affinity.iter();
    let mut keys = own_terms.map(|term| &term.topology_key).chain(cycle.affinity.forbidden.keys());
    if let Some(key) = keys.find(|key| domains::of(&next.node, key).is_empty()) {
        return Some(NoScaleUp::UnknownTopology(key.clone()));
    }
    if !reaches_a_matching_term(cycle, &next.node) {
        return Some(NoScaleUp::PreferenceOutlastsTerms);
    }
    if let Some(key) = unstated_label(placement, &next.launchable.as_ref()?.choices.stated) {
        return Some(NoScaleUp::UnstatedLabel(key));
    }
    too_large_for_older_versions(cycle, next)
}

/// One such key, in any term, makes Karpenter pass over the whole pod.
fn restricted_label(placement: &Placement) -> Option<&Str> {
    let is_restricted = |key: &&Str| {
        *key == HOSTNAME
            || key.starts_with("karpenter.sh/") && *key != KARPENTER_POOL && *key != CAPACITY_TYPE
    };
    let labels = placement.terms.iter().flat_map(|term| &term.labels);
    let mut keys = placement.selector.keys().chain(labels.map(|requirement| &requirement.key));
    let mut fields = placement.terms.iter().flat_map(|term| &term.fields);
    keys.find(is_restricted).or_else(|| fields.next().map(|field| &field.key))
}

/// Karpenter tries each required term together with the heaviest preference. Only the last term is
/// ever tried without that.
fn reaches_a_matching_term(cycle: &Cycle, node: &Node) -> bool {
    let spec = &cycle.pod_info.pod.spec;
    let heaviest = spec.preferred.iter().rev().max_by_key(|preference| preference.weight);
    let (Some(last), Some(heaviest)) = (spec.placement.terms.last(), heaviest) else { return true };
    let matches = |term: &Term| node_match::matches(cycle.pod(), node, term);
    matches(last)
        || spec.placement.terms.iter().any(|term| matches(&term.and(&heaviest.preference)))
}

/// A label that the pool's nodes get from elsewhere, such as an agent that runs on them.
fn unstated_label(placement: &Placement, stated: &StatedLabels) -> Option<Str> {
    if is_satisfied(placement, |requirement| stated.allow(requirement)) {
        return None;
    }
    let selected = placement.selector.iter().map(|(key, value)| Requirement::equals(key, value));
    let mut all = selected.chain(placement.terms.iter().flat_map(|term| term.labels.clone()));
    all.find(|requirement| !stated.allow(requirement)).map(|requirement| requirement.key)
}

fn too_large_for_older_versions(cycle: &Cycle, next: &NodeInfo) -> Option<NoScaleUp> {
    let types = Types::of(&cycle.view().fleet, cycle.pod(), next)?.for_every_version();
    let need = &cycle.pod_info.need;
    // A DaemonSet's own pod is charged twice in that sum, and no node is added for it anyway.
    if cycle.pod_info.pod.meta.daemon_set().is_some() || types.best(Demand::exactly(need)).is_some()
    {
        return None;
    }
    let any_size = Demand { flexible: PerResource::from_fn(|_| true), ..Demand::exactly(need) };
    let offer = types.best(any_size)?;
    let is_short = |resource: &Resource| need.cpu_and_memory[*resource] > offer.room(*resource);
    let resource = Resource::ALL.into_iter().find(is_short)?;
    Some(NoScaleUp::OlderKarpenter { resource, room: offer.room(resource).floor(resource.step()) })
}

fn of_cluster_autoscaler(cycle: &Cycle, node: &Node) -> Option<NoScaleUp> {
    let is_needed = |name: &&Str| {
        if *name == EPHEMERAL_STORAGE {
            return cycle.pod_info.need.get(name) > Quantity::ZERO;
        }
        let mut without = node.clone();
        Arc::make_mut(&mut without.profile).labels.retain(|key, _| key != *name);
        filters::placement(cycle.pod(), &without).is_err()
    };
    let mut unknown = node.open.as_ref()?.unknown_at_zero.iter();
    unknown.find(is_needed).cloned().map(NoScaleUp::UnknownAtZero)
}

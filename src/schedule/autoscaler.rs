//! Pods for which an autoscaler adds no node, though the scheduler would put them on one.

use std::sync::Arc;

use serde_json::Value;

use super::filters::{self, node_resources::Demand};
use super::{constraints::Constraints, pod_info::PodInfo};
use super::{cycle::Cycle, domains, instance_types::Types, node_match, rejection::NoScaleUp};
use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::pools::found::{StatedLabels, is_satisfied};
use crate::k8s::amounts::{Amounts, EPHEMERAL_STORAGE, PerResource, Resource};
use crate::k8s::selector::{Preference, Requirement, Term};
use crate::k8s::well_known::{CAPACITY_TYPE, HOSTNAME, KARPENTER_POOL};
use crate::k8s::{Str, node::Node, pod::Placement, pod::Spec, quantity::Quantity};

/// All of a pod that an autoscaler may object to, whatever its memory and CPU.
#[derive(Clone, Copy)]
pub struct PodForm<'a> {
    pub pod: Constraints<'a>,
    pub preferred: &'a [Preference],
    pub anti_affinity: &'a [Value],
    pub need: &'a Amounts,
}

/// `next` is a pool's next node, which passes every filter.
pub fn refusal(cycle: &Cycle, next: &NodeInfo) -> Option<NoScaleUp> {
    let fleet = &cycle.view().fleet;
    let PodInfo { pod, need, .. } = cycle.pod_info;
    let Spec { preferred, anti_affinity, .. } = &pod.spec;
    let form = PodForm { pod: cycle.pod(), preferred, anti_affinity, need };
    if let Some(why) = form.refusal(fleet, next) {
        return Some(why);
    }
    if !fleet.variant_of(next).is_karpenters() {
        return None;
    }
    // Another pod's anti-affinity to this one counts like its own.
    let of_others = cycle.affinity.forbidden.keys().map(Str::as_str);
    unknown_topology(of_others, &next.node).or_else(|| too_large_for_older_versions(cycle, next))
}

impl PodForm<'_> {
    /// `next` is a pool's next node, which the pod can reach.
    pub fn refusal(self, fleet: &Fleet, next: &NodeInfo) -> Option<NoScaleUp> {
        let variant = fleet.variant_of(next);
        if variant.is_karpenters() {
            self.refusal_by_karpenter(next)
        } else if fleet.pools[variant.pool.0].live_nodes == 0 {
            self.refusal_at_zero(&next.node)
        } else {
            None
        }
    }

    fn refusal_by_karpenter(self, next: &NodeInfo) -> Option<NoScaleUp> {
        if let Some(key) = restricted_label(self.pod.placement) {
            return Some(NoScaleUp::RestrictedLabel(key.clone()));
        }
        let keys = self.anti_affinity.iter().filter_map(|term| term["topologyKey"].as_str());
        if let Some(why) = unknown_topology(keys, &next.node) {
            return Some(why);
        }
        if !self.reaches_a_matching_term(&next.node) {
            return Some(NoScaleUp::PreferenceOutlastsTerms);
        }
        let stated = &next.launchable.as_ref()?.choices.stated;
        unstated_label(self.pod.placement, stated).map(NoScaleUp::UnstatedLabel)
    }

    /// Karpenter tries each required term together with the heaviest preference. Only the last term
    /// is ever tried without that.
    fn reaches_a_matching_term(self, node: &Node) -> bool {
        let terms = &self.pod.placement.terms;
        let heaviest = self.preferred.iter().rev().max_by_key(|preference| preference.weight);
        let (Some(last), Some(heaviest)) = (terms.last(), heaviest) else { return true };
        let matches = |term: &Term| node_match::matches(self.pod, node, term);
        let is_preferred = heaviest.preference.is_empty() || matches(&heaviest.preference);
        matches(last) || is_preferred && terms.iter().any(matches)
    }

    fn refusal_at_zero(self, node: &Node) -> Option<NoScaleUp> {
        let is_needed = |name: &&Str| {
            if *name == EPHEMERAL_STORAGE {
                return self.need.get(name) > Quantity::ZERO;
            }
            let mut without = node.clone();
            Arc::make_mut(&mut without.profile).labels.retain(|key, _| key != *name);
            filters::placement(self.pod, &without).is_err()
        };
        let mut unknown = node.open.as_ref()?.unknown_at_zero.iter();
        unknown.find(is_needed).cloned().map(NoScaleUp::UnknownAtZero)
    }
}

fn unknown_topology<'a>(mut keys: impl Iterator<Item = &'a str>, node: &Node) -> Option<NoScaleUp> {
    let key = keys.find(|key| domains::of(node, key).is_empty())?;
    Some(NoScaleUp::UnknownTopology(key.into()))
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

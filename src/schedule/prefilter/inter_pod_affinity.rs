//! Pod affinity and anti-affinity: the pod's own, and other pods' against it.

use std::collections::BTreeMap;

use crate::cluster::rules::Rules;
use crate::k8s::{Str, meta::Key, node::Node, pod::Pod, pod_affinity::AffinityTerm};
use crate::schedule::rejection::{Cause, Rejection};
use crate::schedule::{domains, occupancy::BoundPod, pod_info::PodInfo, scenario::Scenario};

/// By topology key and value, one pod that is there.
#[derive(Default)]
pub struct Domains<'a>(BTreeMap<&'a Str, BTreeMap<&'a Str, &'a Key>>);

impl<'a> Domains<'a> {
    fn add(&mut self, key: &'a Str, node: &'a Node, pod: &'a Key) {
        if let Some(value) = node.label(key) {
            self.0.entry(key).or_default().entry(value).or_insert(pod);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a Str> {
        self.0.keys().copied()
    }

    /// A pod that shares a topology domain with the node, whichever domain a next node comes up in.
    pub fn beside(&self, node: &Node) -> Option<(&'a Str, &'a Key)> {
        self.0.iter().find_map(|(key, taken)| {
            let options = domains::of(node, key);
            let holders: Option<Vec<_>> =
                options.into_iter().map(|value| taken.get(value)).collect();
            Some((*key, **holders?.first()?))
        })
    }
}

pub struct InterPodAffinity<'a> {
    pub terms: &'a [AffinityTerm],
    matches_itself: bool,
    wanted: Domains<'a>,
    pub avoided: Domains<'a>,
    pub forbidden: Domains<'a>,
}

fn selects(rules: &Rules, term: &AffinityTerm, home: &Str, key: &Key, pod: &Pod) -> bool {
    let is_in_scope = || match &term.namespace_selector {
        _ if term.namespaces.contains(&key.namespace) => true,
        Some(selector) => selector.matches(&rules.namespace(&key.namespace).labels),
        None => term.namespaces.is_empty() && *home == key.namespace,
    };
    term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels))
        && is_in_scope()
}

impl<'a> InterPodAffinity<'a> {
    pub fn new(scenario: &'a Scenario, pod_info: &'a PodInfo) -> Self {
        let occupancy = scenario.occupancy;
        let rules = &occupancy.view.rules;
        let details = pod_info.pod.details();
        let home = &pod_info.key.namespace;
        let terms = &details.affinity;
        let meets_all = |key, pod| terms.iter().all(|term| selects(rules, term, home, key, pod));
        let [mut wanted, mut avoided, mut forbidden] = <[Domains; 3]>::default();
        for other in occupancy.repelling(&scenario.absent) {
            for term in &other.pod.details().anti_affinity {
                if selects(rules, term, &other.key.namespace, &pod_info.key, &pod_info.pod) {
                    forbidden.add(&term.topology_key, other.node, other.key);
                }
            }
        }
        if !terms.is_empty() || !details.anti_affinity.is_empty() {
            for other in occupancy.all(&scenario.absent) {
                if meets_all(other.key, other.pod) {
                    terms
                        .iter()
                        .for_each(|term| wanted.add(&term.topology_key, other.node, other.key));
                }
                for term in &details.anti_affinity {
                    if selects(rules, term, home, other.key, other.pod) {
                        avoided.add(&term.topology_key, other.node, other.key);
                    }
                }
            }
        }
        Self {
            terms,
            matches_itself: meets_all(&pod_info.key, &pod_info.pod),
            wanted,
            avoided,
            forbidden,
        }
    }

    /// Whether no pod affinity or anti-affinity applies to the pod, so every node passes.
    pub fn is_idle(&self) -> bool {
        self.terms.is_empty() && self.avoided.0.is_empty() && self.forbidden.0.is_empty()
    }

    pub fn has_wanted_pod(&self) -> bool {
        !self.wanted.0.is_empty()
    }

    /// `home` is the namespace of the pod that has the affinity.
    pub fn wants(&self, rules: &Rules, home: &Str, other: &BoundPod) -> bool {
        !self.terms.is_empty()
            && self.terms.iter().all(|term| selects(rules, term, home, other.key, other.pod))
    }

    pub fn unmet(&self, term: &AffinityTerm, node: &Node) -> Option<Rejection> {
        let key = &term.topology_key;
        let options = domains::of(node, key);
        if options.is_empty() {
            return Some(Rejection::NoTopologyLabel {
                key: key.clone(),
                cause: Cause::PodAffinity,
            });
        }
        let is_met = self.wanted.0.get(key).is_some_and(|with_pods| {
            domains::is_any_zone(node, key)
                || options.iter().any(|value| with_pods.contains_key(value))
        });
        // The first pod of a group that wants to be together may go anywhere.
        if is_met || self.matches_itself && self.wanted.0.is_empty() {
            return None;
        }
        Some(Rejection::PodAffinity {
            key: key.clone(),
            selector: term.label_selector.clone().map(Box::new),
        })
    }
}

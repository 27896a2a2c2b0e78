//! What a pod asks of the pods around it.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::selector::{LabelSelector, Relation, Requirement};
use super::{Str, json::nullable, map::Labels};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AffinityTerm {
    /// Absent, it selects no pod.
    pub label_selector: Option<LabelSelector>,
    #[serde(deserialize_with = "nullable")]
    pub namespaces: Vec<Str>,
    pub namespace_selector: Option<LabelSelector>,
    pub topology_key: Str,
    #[serde(deserialize_with = "nullable")]
    match_label_keys: Vec<Str>,
    #[serde(deserialize_with = "nullable")]
    mismatch_label_keys: Vec<Str>,
}

impl AffinityTerm {
    /// As the API server stores it for a pod with these labels.
    pub fn for_pod(mut self, labels: &Labels) -> Self {
        narrow(&mut self.label_selector, &self.match_label_keys, Relation::In, labels);
        narrow(&mut self.label_selector, &self.mismatch_label_keys, Relation::NotIn, labels);
        self
    }

    pub fn crosses_namespaces(&self) -> bool {
        !self.namespaces.is_empty() || self.namespace_selector.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: i64,
    pub topology_key: Str,
    when_unsatisfiable: Str,
    pub label_selector: Option<LabelSelector>,
    pub min_domains: Option<usize>,
    node_affinity_policy: Option<Str>,
    node_taints_policy: Option<Str>,
    #[serde(deserialize_with = "nullable")]
    match_label_keys: Vec<Str>,
}

impl SpreadConstraint {
    pub fn for_pod(mut self, labels: &Labels) -> Self {
        narrow(&mut self.label_selector, &self.match_label_keys, Relation::In, labels);
        self
    }

    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable != "ScheduleAnyway"
    }

    pub fn honours_affinity(&self) -> bool {
        self.node_affinity_policy.as_deref() != Some("Ignore")
    }

    pub fn honours_taints(&self) -> bool {
        self.node_taints_policy.as_deref() == Some("Honor")
    }
}

fn narrow(selector: &mut Option<LabelSelector>, keys: &[Str], relation: Relation, own: &Labels) {
    let Some(LabelSelector { match_expressions, .. }) = selector else { return };
    let known = match_expressions.iter().filter(|known| known.operator == relation);
    let mut merged: BTreeSet<Str> = known.map(|known| known.key.clone()).collect();
    for key in keys {
        if let Some(value) = own.get(key)
            && merged.insert(key.clone())
        {
            match_expressions.push(Requirement::new(key, relation, vec![value.clone()]));
        }
    }
}

//! Works out each policy's status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::{rules::MAX_POD_POLICIES, view::View};
use crate::decide::{
    advice::warm_slot_problem, advice::warm_slot_without_overflow, finding::Denial, grants::Grants,
    guard::Enforcement, plan::Plan,
};
use crate::k8s::limit_range::Scope;
use crate::k8s::text::printable;
use crate::k8s::{Str, meta::Key};
use crate::policy::status::{Condition, PolicyStatus};
use crate::policy::{Origin, Policy, PolicyId, namespace::Namespace};
use crate::simulate::daemons;

const MAX_LISTED: usize = 50;

#[derive(Default)]
struct Findings {
    namespaces: u32,
    hidden_defaults: BTreeSet<String>,
    refused: BTreeSet<String>,
    warnings: BTreeSet<String>,
}

/// For every policy, ClusterPodPolicies first. Generations and times are left to the writer.
pub fn statuses(view: &View) -> Vec<(Key, PolicyStatus)> {
    let rules = &view.rules;
    let mut found = BTreeMap::<Key, Findings>::new();
    for namespace in
        rules.namespaces.values().filter(|namespace| !rules.settings.is_system(&namespace.name))
    {
        for policy in rules.sources(namespace).policies {
            let namespace_of_policy = match policy.id.origin {
                Origin::ClusterPodPolicy => Str::default(),
                Origin::PodPolicy => namespace.name.clone(),
                Origin::NamespaceAnnotations | Origin::NamespaceLabels | Origin::WhatIf => continue,
            };
            let key = Key { namespace: namespace_of_policy, name: policy.id.name.clone() };
            found.entry(key).or_default().examine(&policy, namespace, view);
        }
    }
    for daemon in &view.fleet.daemons {
        for enforcement in [Enforcement::Enforced, Enforcement::IncludingWarn] {
            let denials = daemons::denials(daemon, rules, enforcement);
            for PolicyId { name, .. } in denials.iter().filter_map(Denial::reserving_policy) {
                let is_enforced = rules
                    .cluster_policies
                    .by_name
                    .get(name)
                    .is_some_and(|policy| policy.is_enforced());
                if is_enforced == (enforcement == Enforcement::Enforced) {
                    let key = Key { namespace: Str::default(), name: name.clone() };
                    found.entry(key).or_default().refused.insert(daemon.key.to_string());
                }
            }
        }
    }

    let cluster_wide = rules.cluster_policies.by_name.iter();
    let cluster_wide = cluster_wide
        .map(|(name, policy)| (Key { namespace: Str::default(), name: name.clone() }, policy));
    let all =
        cluster_wide.chain(rules.pod_policies.iter().map(|(key, policy)| (key.clone(), policy)));
    all.map(|(key, policy)| {
        let surplus = rules.is_surplus(&key).then(|| {
            format!("only a namespace's first {MAX_POD_POLICIES} PodPolicies by name count")
        });
        let status =
            found.remove(&key).unwrap_or_default().into_status(policy.problem.clone().or(surplus));
        (key, status)
    })
    .collect()
}

impl Findings {
    fn examine(&mut self, policy: &Arc<Policy>, namespace: &Namespace, view: &View) {
        self.namespaces += 1;
        for limit in view.rules.limits(&namespace.name).of(Scope::Container) {
            for rule in &policy.spec.resources {
                for (field, ours, theirs) in [
                    ("defaultRequests", &rule.default_requests, &limit.default_request),
                    ("defaultLimits", &rule.default_limits, &limit.default_limit),
                ] {
                    let hidden = ours.keys().filter(|resource| theirs.has(resource));
                    let range = format!("LimitRange {}/{}", namespace.name, limit.range);
                    self.hidden_defaults.extend(
                        hidden.map(|resource| format!("{field}.{resource} is hidden by {range}")),
                    );
                }
            }
        }
        let alone = std::slice::from_ref(policy);
        let grants = Grants::new(alone, namespace);
        let mut findings = Vec::new();
        self.warnings.extend(grants.problem.clone());
        // The remaining checks hardly depend on the namespace, so they run only for the first.
        if self.namespaces == 1 {
            match Plan::new(alone, &grants, &mut findings) {
                Ok(plan) => findings.extend(
                    warm_slot_without_overflow(&plan, &view.fleet)
                        .or_else(|| warm_slot_problem(&plan, &view.fleet)),
                ),
                Err(denial) => self.warnings.extend([denial.to_string()]),
            }
            self.warnings.extend(findings.iter().map(ToString::to_string));
        }
    }

    fn into_status(self, mut problem: Option<String>) -> PolicyStatus {
        problem.iter_mut().for_each(printable);
        let refused = self.refused.first().map(|first| match self.refused.len() {
            1 => format!("refuses DaemonSet {first}"),
            count => format!("refuses {count} DaemonSets"),
        });
        let notes = [
            problem.as_ref(),
            refused.as_ref(),
            self.hidden_defaults.first(),
            self.warnings.first(),
        ];
        PolicyStatus {
            summary: notes.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join("; "),
            conditions: vec![Condition::valid(problem.as_deref())],
            matched_namespaces: self.namespaces,
            hidden_defaults: listed(self.hidden_defaults),
            refused_daemon_sets: listed(self.refused),
            warnings: listed(self.warnings),
            observed_generation: 0,
        }
    }
}

fn listed(all: BTreeSet<String>) -> Vec<String> {
    let more = (all.len() > MAX_LISTED).then(|| format!("and {} more", all.len() - MAX_LISTED));
    let mut lines: Vec<_> = all.into_iter().take(MAX_LISTED).chain(more).collect();
    lines.iter_mut().for_each(printable);
    lines
}

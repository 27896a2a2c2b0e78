//! The nodes that some pod of a namespace can go to.

use crate::cluster::{fleet::NodeInfo, rules::Rules, view::View};
use crate::decide::{self, finding::Reason, grants::Grants, guard::Enforcement, request::Request};
use crate::k8s::pod::{Placement, Pod};
use crate::k8s::selector::Relation;
use crate::k8s::{map::Labels, toleration::Taint, toleration::deciding};
use crate::schedule::{constraints::Constraints, node_match};

pub struct Reach<'a> {
    pub namespace: &'a str,
    rules: &'a Rules,
    /// The placements of a pod with no labels, and of one pod for each policy's `podSelector`.
    placements: Vec<Placement>,
}

impl<'a> Reach<'a> {
    pub fn of(view: &'a View, name: &'a str) -> Self {
        let rules = &view.rules;
        let namespace = &view.rules.namespace(name);
        let mut all_labels = vec![Labels::default()];
        for selector in rules
            .sources(namespace)
            .policies
            .iter()
            .filter_map(|policy| policy.spec.pod_selector.as_ref())
        {
            let mut labels = selector.match_labels.clone();
            for requirement in &selector.match_expressions {
                if matches!(requirement.operator, Relation::In | Relation::Exists) {
                    labels.insert(
                        &requirement.key,
                        requirement.values.first().cloned().unwrap_or_default(),
                    );
                }
            }
            all_labels.push(labels);
        }
        let mut placements = Vec::new();
        for labels in all_labels {
            let mut pod = Pod::default();
            pod.meta.labels = labels;
            let decision = decide::decide(
                view,
                Request { pod: &pod, namespace, user: "", is_manifest: false },
            );
            if decision.denial.as_ref().is_some_and(|denial| denial.reason() != Reason::Fit) {
                continue;
            }
            let mut placement = decision.result.map(|spec| spec.placement).unwrap_or_default();
            let policies = Enforcement::Enforced.pick(&decision.policies);
            let grants = Grants::new(&policies, namespace);
            // Count only tolerations from administrators, so that a project's own cannot reveal
            // other projects' nodes.
            let given = grants.given.iter().filter(|grant| grant.source.is_administrators());
            placement.tolerations =
                given.map(|grant| grant.toleration.clone()).chain(grants.allowed.clone()).collect();
            placements.push(placement);
        }
        Self { namespace: name, rules, placements }
    }

    /// A taint that marks no project's nodes, such as a GPU pool's, is any pod's to tolerate.
    pub fn includes(&self, info: &NodeInfo) -> bool {
        let is_closed = |taint: &Taint| {
            taint.keeps_pods_out()
                && (self.rules.is_projects_taint(taint)
                    || taint.key.starts_with("node-role.kubernetes.io/")
                    || taint.key == "CriticalAddonsOnly")
        };
        self.placements.iter().any(|placement| {
            let mut closed = info.node.profile.taints.iter().filter(|taint| is_closed(taint));
            closed.all(|taint| deciding(&placement.tolerations, taint).is_some())
                && node_match::affinity(Constraints::new(placement, &[]), &info.node).is_ok()
        })
    }
}

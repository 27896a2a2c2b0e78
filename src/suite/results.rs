//! Runs cases, and keeps count of the policies that they exercise.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::format::Case;
use super::verify::{Difference, verify};
use crate::cluster::view::View;
use crate::decide::{decision::Decision, finding::Finding};
use crate::policy::{Origin, PolicyId};
use crate::simulate::{dry_run::DryRun, pod_request::PodRequest};

pub struct CaseResult {
    pub name: String,
    pub differences: Vec<Difference>,
}

pub struct SuiteResult {
    pub name: String,
    pub cases: Vec<CaseResult>,
}

#[derive(Default)]
pub struct Results {
    pub suites: Vec<SuiteResult>,
    /// A line for each object in a case's file that may make pods, and was not read.
    pub not_judged: Vec<String>,
    policies: BTreeSet<String>,
    exercised: BTreeSet<String>,
}

impl CaseResult {
    pub fn passed(&self) -> bool {
        self.differences.is_empty()
    }
}

impl SuiteResult {
    pub fn failed(&self) -> usize {
        self.cases.iter().filter(|case| !case.passed()).count()
    }
}

fn full_name(policy: &PolicyId, namespace: &str) -> String {
    if policy.origin == Origin::PodPolicy {
        format!("{policy} in {namespace}")
    } else {
        policy.to_string()
    }
}

/// Those that select the pod, and those that act on it by reserving a taint.
fn acting(decision: &Decision) -> impl Iterator<Item = &PolicyId> {
    let predicted = decision.findings.iter().filter_map(|finding| match finding {
        Finding::WouldDeny(denial) => Some(denial.as_ref()),
        _ => None,
    });
    let reserving =
        predicted.chain(&decision.denial).filter_map(|denial| denial.reserving_policy());
    decision.policies.iter().map(|policy| &policy.id).chain(reserving)
}

impl Results {
    pub fn total(&self) -> usize {
        self.suites.iter().map(|suite| suite.cases.len()).sum()
    }

    pub fn failed(&self) -> usize {
        self.suites.iter().map(SuiteResult::failed).sum()
    }

    pub fn unexercised(&self) -> Vec<&str> {
        self.policies.difference(&self.exercised).map(String::as_str).collect()
    }

    pub fn expect_policies_of(&mut self, view: &View) {
        for policy in view.rules.cluster_policies.by_name.values() {
            self.policies.insert(policy.to_string());
        }
        for (key, policy) in view.rules.pod_policies.iter() {
            self.policies.insert(full_name(&policy.id, &key.namespace));
        }
    }

    pub fn run(
        &mut self,
        case: &Case,
        pod_requests: Vec<PodRequest>,
        view: &View,
    ) -> Result<CaseResult> {
        let mut result = CaseResult { name: case.name.clone(), differences: Vec::new() };
        for pod_request in pod_requests {
            let mut pod_request = pod_request.placed_in(case.namespace.as_deref(), "default");
            pod_request.user = case.user.clone().unwrap_or(pod_request.user);
            // A mistyped namespace has no policy, and would pass every case that expects no change.
            let rules = &view.rules;
            let namespace = &pod_request.namespace;
            let is_known = rules.namespaces.contains_key(namespace)
                || namespace == "default"
                || rules.settings.is_system(namespace);
            ensure!(is_known, "namespace {namespace} is not in the suite's state");

            let run = DryRun::of(&pod_request, view)?;
            self.exercised.extend(acting(&run.decision).map(|policy| full_name(policy, namespace)));
            result.differences.extend(verify(&case.expect, &pod_request, &run, view));
        }
        Ok(result)
    }
}

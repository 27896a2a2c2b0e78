//! The audit of a whole state, grouped by owner.

use std::collections::BTreeMap;

use serde::Serialize;

use super::auditor::{Auditor, UnknownFit};
use super::setup;
use super::violation::{Violation, ViolationKind};
use crate::cluster::{view::View, workloads::Workloads};
use crate::schedule::uncertainty::NO_POOLS;
use crate::{k8s::Str, report::drivers::MissingDriver};

#[derive(Serialize)]
pub struct AuditFinding {
    pub kind: ViolationKind,
    pub namespace: Str,
    /// As KIND/NAME. A bare pod is its own.
    pub owner: String,
    /// Whether the pod has no controller, so that nothing would recreate it.
    pub bare: bool,
    pub pods: Vec<Str>,
    pub message: String,
    pub remedy: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    pub findings: Vec<AuditFinding>,
    /// The number of pods with each kind of violation.
    pub totals: BTreeMap<ViolationKind, usize>,
    /// What was left out, each with the reason.
    pub not_judged: Vec<String>,
}

/// What `explain` takes: one of Kubernetes' own workloads, or else the pod.
fn explain_target(owner: &str, pod: Option<&Str>) -> String {
    let is_built_in =
        ["Deployment/", "ReplicaSet/", "StatefulSet/", "DaemonSet/", "Job/", "CronJob/"]
            .iter()
            .any(|kind| owner.starts_with(kind));
    match pod {
        Some(name) if !is_built_in => format!("pod/{name}"),
        Some(_) | None => owner.to_lowercase(),
    }
}

fn remedy(kind: ViolationKind, namespace: &str, owner: &str, pod: Option<&Str>) -> String {
    let bare = owner.starts_with("Pod/");
    match kind {
        ViolationKind::Misplaced if bare => "save its work and create it again".to_owned(),
        ViolationKind::Misplaced => format!("podberth repair --evict -n {namespace}"),
        ViolationKind::MissingToleration => format!("podberth repair -n {namespace}"),
        ViolationKind::Trespassing => "create it again without the toleration or nodeName, or allow that with allowedTolerations in a ClusterPodPolicy".to_owned(),
        ViolationKind::WouldBeDenied => "change its manifest, or what the message names, before it next restarts".to_owned(),
        ViolationKind::WouldBeKeptOff => "nothing, unless it needs those nodes: then give its namespace allowedTolerations in a ClusterPodPolicy".to_owned(),
        ViolationKind::WouldBeResized => "check that it works at that size, or change its manifest or policy".to_owned(),
        ViolationKind::WebhookDown => "podberth status".to_owned(),
        ViolationKind::ResizeStuck => format!("podberth explain {} -n {namespace}", explain_target("", pod)),
        ViolationKind::NeverFits | ViolationKind::OutOfMemory | ViolationKind::ClampedAndPending | ViolationKind::GrownAndPending => format!("podberth explain {} -n {namespace}", explain_target(owner, pod)),
        ViolationKind::QuotaFilledByGrowth => "raise the quota, or set sizing.maxMemory in a policy and restart the workloads that have grown".to_owned(),
        ViolationKind::DaemonSetLeftOut => "add the toleration to its template".to_owned(),
        ViolationKind::DriverMissing => "run the driver's DaemonSet on that node, with a toleration if a taint keeps it off".to_owned(),
        ViolationKind::BadPolicy => "correct the policy, or the namespace's label".to_owned(),
        ViolationKind::BadShape => "correct the NodeShape, or import the pool again".to_owned(),
    }
}

impl Audit {
    /// Adds a finding that the webhook is down. `cause` is the API server's error.
    pub fn note_outage(&mut self, cause: &str) {
        let kind = ViolationKind::WebhookDown;
        let finding = AuditFinding {
            kind,
            namespace: Str::default(),
            owner: "MutatingWebhookConfiguration/podberth".to_owned(),
            bare: false,
            pods: Vec::new(),
            message: format!("pods are not being reviewed: {cause}"),
            remedy: remedy(kind, "", "", None),
        };
        self.findings.insert(0, finding);
        self.totals.insert(kind, 0);
    }

    /// What was left out, in one line.
    pub fn caveat(&self) -> String {
        match &self.not_judged[..] {
            [] => String::new(),
            [only] => format!("Not all was judged: {only}."),
            [first, rest @ ..] => format!("Not all was judged: {first}; and {} more.", rest.len()),
        }
    }

    /// `skipped` is what could not be read of the cluster.
    pub fn of(
        view: &View,
        workloads: &Workloads,
        skipped: &[String],
        namespace: Option<&str>,
    ) -> Self {
        let is_asked = |own: &Str| namespace.is_none_or(|asked| asked == own);
        let mut auditor = Auditor::new(view, workloads);
        for ((key, kind), workload) in
            workloads.controllers.iter().filter(|((key, _), _)| is_asked(&key.namespace))
        {
            auditor.add_workload(key, kind, workload);
        }
        let mut grouped = BTreeMap::new();
        let mut add = |namespace: &Str,
                       owner: String,
                       Violation { kind, message },
                       pod: Option<&Str>| {
            let bare = owner.starts_with("Pod/");
            let finding =
                grouped.entry((namespace.clone(), owner.clone(), kind)).or_insert_with(|| {
                    let remedy = remedy(kind, namespace, &owner, pod);
                    AuditFinding {
                        kind,
                        namespace: namespace.clone(),
                        owner,
                        bare,
                        pods: Vec::new(),
                        message: message.clone(),
                        remedy,
                    }
                });
            match pod {
                Some(name) => finding.pods.push(name.clone()),
                None if finding.message != message => finding.message += &format!("; {message}"),
                None => {}
            }
        };
        for (key, pod) in workloads.pods.iter().filter(|(key, _)| is_asked(&key.namespace)) {
            let mut violations = auditor.judge_pod(key, pod);
            if let Some(missing) = MissingDriver::of(view, workloads, key, pod) {
                let message = format!("it cannot start, since {missing}");
                violations.push(Violation { kind: ViolationKind::DriverMissing, message });
            }
            for violation in violations {
                let owner =
                    auditor.owner_of(key, pod).unwrap_or_else(|| format!("Pod/{}", key.name));
                add(&key.namespace, owner, violation, Some(&key.name));
            }
        }
        for ((key, kind), violation) in auditor.of_workloads() {
            add(&key.namespace, format!("{kind}/{}", key.name), violation, None);
        }
        for (namespace, owner, violation) in
            setup::flaws(view).into_iter().filter(|(own, ..)| is_asked(own))
        {
            add(&namespace, owner, violation, None);
        }
        let (findings, mut totals): (Vec<_>, _) =
            (grouped.into_values().collect(), BTreeMap::new());
        for finding in &findings {
            *totals.entry(finding.kind).or_default() += finding.pods.len();
        }
        let mut not_judged = skipped.to_vec();
        if !view.known_kinds.contains("Pod") {
            not_judged.push("the cluster's state has no pods".to_owned());
        }
        if view.fleet.variants.is_empty() {
            not_judged.push(NO_POOLS.to_owned());
        } else {
            for (why, UnknownFit { count, example }) in auditor.unknown_fits() {
                let others =
                    if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
                not_judged.push(format!("the fit of {example}{others} is not known: {why}"));
            }
        }
        let own = view.rules.pod_policies.iter().filter(|(key, _)| is_asked(&key.namespace));
        let policies =
            view.rules.cluster_policies.by_name.values().chain(own.map(|(_, policy)| policy));
        for policy in policies.filter(|policy| !policy.is_enforced()) {
            not_judged.push(format!(
                "{policy} has mode: Warn; to audit it, give it to --with without that"
            ));
        }
        Self { findings, totals, not_judged }
    }
}

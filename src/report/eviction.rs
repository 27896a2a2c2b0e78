//! What a taint would do to the pods that are running.

use foldhash::HashMap;
use serde::Serialize;

use super::drivers::{self, DriverAtRisk};
use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::toleration::{Effect, Taint, Toleration, deciding};
use crate::k8s::{Str, meta::Key, node::Basis, node::Node, pod::Pod, selector::LabelSelector};
use crate::schedule::occupancy::Occupancy;
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{evaluate::evaluate, verdict::Verdict};
use crate::simulate::pod_request::PodRequest;
use crate::simulate::replacement::{NoReplacement, replacement};

/// What becomes of an evicted pod.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// Nothing brings it back.
    Lost,
    /// It had already finished.
    Finished,
    /// Its replacement tolerates the taint.
    Tolerated,
    /// Its replacement tolerates the taint for a time, so it may land here and be evicted again.
    Timed,
    /// Its replacement must go to other nodes.
    Elsewhere,
    /// Its replacement fits no node.
    Stranded,
    /// Whether its replacement fits a node is not known.
    Unknown,
    /// Its DaemonSet no longer runs on the node.
    Withdrawn,
    /// podberth would deny its replacement.
    Denied,
    /// The kubelet keeps a static pod running, and makes its mirror again.
    Static,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EvictedPod {
    pub namespace: Str,
    pub name: Str,
    pub node: Str,
    pub after_seconds: i64,
    pub controller: Option<String>,
    pub fate: Fate,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub taint: String,
    pub nodes: Vec<Str>,
    /// Deployments of system namespaces, podberth's included, that would be left with no node.
    pub stranded_system_deployments: Vec<String>,
    /// CSI drivers whose node plugin may not tolerate the taint.
    pub drivers_at_risk: Vec<DriverAtRisk>,
    pub evicted: Vec<EvictedPod>,
    /// How many pods on those nodes stay.
    pub staying: usize,
}

/// `after` is the view with the taint set.
pub fn preview(
    before: &View,
    after: &View,
    workloads: &Workloads,
    taint: &Taint,
    selector: &LabelSelector,
) -> Preview {
    let is_selected = |node: &&Node| selector.matches_with(|key| node.label(key));
    let nodes = before.fleet.nodes.iter().map(|node| &**node).filter(is_selected);
    let before = Occupancy::empty(before, workloads);
    let after = Occupancy::empty(after, workloads);
    let nodes: Vec<_> = nodes.map(|node| node.name.clone()).collect();
    let mut preview = Preview {
        taint: taint.to_string(),
        drivers_at_risk: drivers::kept_off_by(before.view, workloads, taint, &nodes),
        nodes,
        stranded_system_deployments: stranded_system_deployments(&before, &after),
        evicted: Vec::new(),
        staying: 0,
    };
    let mut by_replica_set = HashMap::default();
    for (key, pod) in workloads.pods.iter().filter(|(_, pod)| !pod.meta.is_deleting()) {
        let Some(node) = before.view.fleet.node(&pod.spec.placement.node_name).filter(is_selected)
        else {
            continue;
        };
        let Some(after_seconds) = time_left(&pod.spec.placement.tolerations, taint) else {
            preview.staying += 1;
            continue;
        };
        let controller = pod.meta.controller();
        let fate = match controller {
            Some(owner)
                if owner.kind == "ReplicaSet"
                    && !pod.finished
                    && workloads.owner(&key.namespace, owner).is_some() =>
            {
                *by_replica_set
                    .entry((&key.namespace, &owner.name))
                    .or_insert_with(|| fate(&after, key, pod, taint))
            }
            Some(_) | None => fate(&after, key, pod, taint),
        };
        preview.evicted.push(EvictedPod {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            node: node.name.clone(),
            after_seconds,
            controller: controller.map(|owner| format!("{}/{}", owner.kind, owner.name)),
            fate,
        });
    }
    preview
}

/// The system Deployments that the taint leaves with no node. A `NoSchedule` taint counts too,
/// since it strands their pods at the next restart.
fn stranded_system_deployments(before: &Occupancy, after: &Occupancy) -> Vec<String> {
    let mut stranded = Vec::new();
    for ((key, kind), workload) in &before.workloads.controllers {
        if kind != "Deployment"
            || workload.replicas == 0
            || !before.view.rules.settings.is_system(&key.namespace)
        {
            continue;
        }
        let next = PodRequest::created(kind.clone(), key.clone(), workload.pod.clone());
        if may_have_a_node(&next, before) && !may_have_a_node(&next, after) {
            stranded.push(key.to_string());
        }
    }
    stranded
}

/// Whether the replacement pod may find a node. A pool that is known only from its record does not
/// count, since it may have been deleted.
fn may_have_a_node(next: &PodRequest, nodes: &Occupancy) -> bool {
    let pod_info = next.admitted(nodes.view, &next.decide(nodes.view));
    let scenario = Scenario::new(nodes, Extent::Reachable);
    let evaluation = evaluate(&pod_info, &scenario);
    let mut holders =
        evaluation.candidates.iter().filter(|candidate| !candidate.verdict.is_permanent());
    evaluation.verdict == Verdict::Unknown
        || holders.any(|candidate| candidate.info.node.basis != Basis::Recorded)
}

/// Seconds until eviction, if it comes at all.
fn time_left(tolerations: &[Toleration], taint: &Taint) -> Option<i64> {
    if taint.effect != Effect::NoExecute {
        return None;
    }
    match deciding(tolerations, taint) {
        Some(toleration) => toleration.seconds.map(|seconds| seconds.max(0)),
        None => Some(0),
    }
}

fn fate(after: &Occupancy, key: &Key, pod: &Pod, taint: &Taint) -> Fate {
    let next = match replacement(key, pod, after.workloads) {
        Ok(next) => next,
        Err(NoReplacement::Static) => return Fate::Static,
        Err(NoReplacement::Finished) => return Fate::Finished,
        Err(NoReplacement::Bare | NoReplacement::OwnerGivesUp) => return Fate::Lost,
    };
    let decision = next.decide(after.view);
    if decision.denial.is_some() {
        return Fate::Denied;
    }
    let pod_info = next.admitted(after.view, &decision);
    let toleration = deciding(&pod_info.pod.spec.placement.tolerations, taint);
    if toleration.is_none() && pod.meta.is_daemon_pod() {
        return Fate::Withdrawn;
    }
    match (evaluate(&pod_info, &Scenario::new(after, Extent::FirstFit)).verdict, toleration) {
        (Verdict::Never, _) => Fate::Stranded,
        (Verdict::Unknown, _) => Fate::Unknown,
        (_, Some(Toleration { seconds: None, .. })) => Fate::Tolerated,
        (_, Some(_)) => Fate::Timed,
        (_, None) => Fate::Elsewhere,
    }
}

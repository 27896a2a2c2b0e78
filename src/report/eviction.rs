//! What a NoExecute taint would do to the pods that are running.

use serde::Serialize;

use crate::cluster::fleet::{Class, NodeInfo};
use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::toleration::{Effect, Taint, Toleration, deciding};
use crate::k8s::{Str, meta::Key, node::Node, pod::Pod, pod::Spec, selector::LabelSelector};
use crate::schedule::{
    feasible::FeasibleNodes, filters, filters::node_resources::Demand, instance_types::Types,
    pod_info::PodInfo, unknown, unknown::Unbounded,
};
use crate::simulate::submission::Submission;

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
    /// Its replacement fits no other node.
    Stranded,
    /// Its replacement must go to other nodes, and which of them have its device is not known.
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
pub struct Eviction {
    pub namespace: Str,
    pub name: Str,
    pub node: Str,
    pub after_seconds: i64,
    pub controller: Option<String>,
    pub fate: Fate,
}

#[derive(Serialize)]
pub struct Preview {
    pub taint: String,
    pub nodes: Vec<Str>,
    pub evicted: Vec<Eviction>,
    /// How many pods on those nodes stay.
    pub staying: usize,
}

/// The nodes of one class that do not get the taint. There is at least one.
struct OtherNodes<'a> {
    class: &'a Class,
    members: Vec<&'a NodeInfo>,
}

pub fn preview(
    view: &View,
    workloads: &Workloads,
    taint: &Taint,
    selector: &LabelSelector,
) -> Preview {
    let is_selected = |node: &Node| selector.matches_with(|key| node.label(key));
    let nodes = view
        .fleet
        .nodes
        .iter()
        .filter(|node| is_selected(node))
        .map(|node| node.name.clone())
        .collect();
    let mut others = Vec::new();
    for class in &view.fleet.classes {
        let members = class.members.iter().map(|index| &view.fleet.node_infos[*index]);
        let members: Vec<_> = members.filter(|info| !is_selected(&info.node)).collect();
        if !members.is_empty() {
            others.push(OtherNodes { class, members });
        }
    }
    let mut preview = Preview { taint: taint.to_string(), nodes, evicted: Vec::new(), staying: 0 };
    for (key, pod) in workloads.pods.iter().filter(|(_, pod)| !pod.meta.is_deleting()) {
        let Some(node) =
            view.fleet.node(&pod.spec.placement.node_name).filter(|node| is_selected(node))
        else {
            continue;
        };
        let Some(after_seconds) = time_left(&pod.spec.placement.tolerations, taint) else {
            preview.staying += 1;
            continue;
        };
        preview.evicted.push(Eviction {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            node: node.name.clone(),
            after_seconds,
            controller: pod.meta.controller().map(|owner| format!("{}/{}", owner.kind, owner.name)),
            fate: fate(view, workloads, key, pod, taint, &others),
        });
    }
    preview
}

/// Seconds until eviction, if it comes at all.
fn time_left(tolerations: &[Toleration], taint: &Taint) -> Option<i64> {
    match deciding(tolerations, taint) {
        _ if taint.effect != Effect::NoExecute => None,
        Some(toleration) => toleration.seconds.map(|seconds| seconds.max(0)),
        None => Some(0),
    }
}

fn fate(
    view: &View,
    workloads: &Workloads,
    key: &Key,
    pod: &Pod,
    taint: &Taint,
    others: &[OtherNodes],
) -> Fate {
    match pod.meta.controller() {
        _ if pod.meta.claims_to_be_mirror() => return Fate::Static,
        _ if pod.finished => return Fate::Finished,
        None => return Fate::Lost,
        Some(_) => {}
    }
    let replacement = Submission::replacing(key, pod, workloads);
    let decision = replacement.decide(view);
    let result = decision.result.as_ref().unwrap_or(&replacement.pod.spec);
    match deciding(&result.placement.tolerations, taint) {
        _ if decision.denial.is_some() => Fate::Denied,
        Some(Toleration { seconds: None, .. }) => Fate::Tolerated,
        Some(_) => Fate::Timed,
        None if pod.meta.is_daemon_pod() => Fate::Withdrawn,
        None => without_the_nodes(view, &key.namespace, &replacement.pod, result, others),
    }
}

/// `spec` is the replacement's, as admission leaves it.
fn without_the_nodes(
    view: &View,
    namespace: &Str,
    replacement: &Pod,
    spec: &Spec,
    others: &[OtherNodes],
) -> Fate {
    match unknown::of_pod(view, spec, &replacement.meta.labels) {
        Some(Unbounded::DeviceClaim) => return Fate::Unknown,
        Some(_) => return Fate::Elsewhere,
        None => {}
    }
    let (volumes, need) = (view.storage.tied(namespace, &spec.claims), spec.sizes.requested());
    let (pod, demand) = (PodInfo::new(&spec.placement, &volumes), Demand::exactly(&need));
    let is_per_node = pod.singles_out_nodes(&view.fleet.identity_labels);
    let holds_it = |info: &&NodeInfo| {
        demand.is_met_by(&info.room)
            && filters::placement(pod, &info.node).is_ok()
            && Types::of(&view.fleet, pod, info).is_none_or(|types| types.best(demand).is_some())
    };
    for OtherNodes { class, members } in others {
        if demand.is_met_by(&class.most)
            && (is_per_node || filters::placement(pod, &members[0].node).is_ok())
            && members.iter().any(holds_it)
        {
            return Fate::Elsewhere;
        }
    }
    match unknown::of_pools(&FeasibleNodes::new(&view.fleet, pod)) {
        Some(_) => Fate::Elsewhere,
        None => Fate::Stranded,
    }
}

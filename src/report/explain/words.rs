//! Words that every reader gets, such as a rejection on one node with its arithmetic.

use super::context::Hold;
use crate::cluster::{fleet::NodeInfo, view::View};
use crate::k8s::amounts::{PODS, Resource};
use crate::k8s::units::{Unit, readable};
use crate::k8s::{pod::Pod, quantity::Quantity};
use crate::report::notice;
use crate::schedule::{cycle::Cycle, offer::Room, rejection::Rejection, wording::Audience};

/// What the pod asks for, the node's room as a sum, and how far the first is above the second.
fn against_room(cycle: &Cycle, info: &NodeInfo, resource: Resource) -> [String; 3] {
    let need = cycle.pod_info.need.cpu_and_memory[resource];
    let room = Room::on(info, resource, cycle.scenario.headroom[resource]);
    let terms = [
        (room.daemon_sets, "DaemonSets"),
        (room.static_pods, "static pods"),
        (room.headroom, "headroom"),
    ];
    let unit = Unit::of(
        resource.name(),
        need,
        room.left,
        &[room.allocatable, room.daemon_sets, room.static_pods],
    );
    [
        unit.up(need),
        unit.sum((room.allocatable, "allocatable"), &terms, room.left),
        unit.excess(need, room.left),
    ]
}

pub fn fits(cycle: &Cycle, info: &NodeInfo) -> String {
    let sum = |resource| {
        let [need, room, _] = against_room(cycle, info, resource);
        format!("{resource} {need} of {room}")
    };
    Resource::ALL.map(sum).join("; ")
}

fn too_small(cycle: &Cycle, info: &NodeInfo, resource: &str, room: Quantity) -> String {
    if let Some(main) = Resource::named(resource) {
        let [need, room, excess] = against_room(cycle, info, main);
        return format!("{resource} {need} is more than {room}, by {excess}");
    }
    let need = cycle.pod_info.need.get(resource);
    let unit = Unit::of(resource, need, room, &[]);
    match room {
        _ if resource == PODS => "its DaemonSets take all its pod slots".to_owned(),
        Quantity::ZERO => format!("it has no {resource}"),
        _ => format!(
            "{resource} {} is more than the {} that a node has",
            unit.up(need),
            unit.down(room)
        ),
    }
}

fn full(cycle: &Cycle, info: &NodeInfo, resource: &str, free: Quantity) -> String {
    let name = &info.node.name;
    let need = cycle.pod_info.need.get(resource);
    let all = info.node.allocatable.get(resource);
    if resource == PODS {
        return format!("node {name} already has its most pods, {}", readable(PODS, all));
    }
    let unit = Unit::of(resource, need, free, &[all]);
    let sum = unit.sum((all, "allocatable"), &[(all - free, "in use")], free);
    let noun = if resource == Resource::Cpu.name() { "CPU" } else { resource };
    format!(
        "it is {} {noun} short: it asks for {}, and node {name} has {sum} free",
        unit.excess(need, free),
        unit.up(need)
    )
}

pub fn on_node(
    rejection: &Rejection,
    cycle: &Cycle,
    info: &NodeInfo,
    audience: Audience,
) -> String {
    if let Rejection::TooSmall { resource, room } = rejection {
        too_small(cycle, info, resource, *room)
    } else if let Rejection::Full { resource, free } = rejection {
        full(cycle, info, resource, *free)
    } else if let Rejection::TransientTaint(taint) = rejection {
        format!("node {} has the transient taint {taint}", info.node.name)
    } else {
        rejection.in_words(&cycle.pod_info.pod.spec.placement, audience)
    }
}

/// For a pod that has a node.
pub fn on_its_node(view: &View, pod: &Pod, breaks_policy: bool) -> String {
    let node = &pod.spec.placement.node_name;
    let mut place = if pod.finished {
        format!("It has ended, on node {node}.")
    } else if breaks_policy {
        format!("It is on node {node}, and breaks its policy.")
    } else {
        format!("It is on node {node}.")
    };
    if let Some((container, reason)) = pod.details().status.waiting.as_deref() {
        place +=
            &format!(" It has not started: container {container} waits, with reason {reason}.");
    }
    match notice::resize_stuck(view, pod) {
        Some(stuck) => format!("{place} {}", stuck.message),
        None => place,
    }
}

/// The summary and the advice for a pod that names a scheduler which has never answered.
pub fn no_scheduler(pod: &Pod) -> [String; 2] {
    let name = &pod.spec.scheduler_name;
    [
        format!("It will not start until scheduler {name} runs: that has never answered."),
        format!("start scheduler {name}, or remove the pod's schedulerName"),
    ]
}

pub const UNANSWERED: &str = "The scheduler has not answered yet.";
pub const CHECK_SCHEDULER: &str = "if that lasts, check that kube-scheduler is running";

pub fn declined(why: &str) -> String {
    format!(
        "It needs a new node, and the autoscaler has declined to add one: {}.",
        why.trim_end_matches('.')
    )
}

pub const MEND_DECLINE: &str = "mend what the autoscaler names, in the pod or in its pool";

/// The summary and the advice for a pod that is held back from the scheduler.
pub fn held(hold: &Hold, namespace: &str) -> [String; 2] {
    match hold {
        Hold::Suspended => [
            "Its Job is suspended, and makes no pod until it is resumed.".to_owned(),
            "set the Job's spec.suspend to false".to_owned(),
        ],
        Hold::Queued { queue, workload: Some(workload), condition } => {
            let says = condition.as_deref().unwrap_or("nothing yet").trim_end_matches('.');
            [
                format!("It waits in Kueue's queue {queue}, and its Workload says: {says}."),
                format!(
                    "wait for the queue, or see more with: kubectl describe workload {workload} -n {namespace}"
                ),
            ]
        }
        Hold::Queued { queue, .. } | Hold::WillBeQueued { queue } => [
            format!("It waits in Kueue's queue {queue}, and podberth sees no Workload for it."),
            format!("see the queue with: kubectl describe localqueue {queue} -n {namespace}"),
        ],
    }
}

//! Events about a pod's size. No sentence here names another namespace.

use crate::cluster::view::View;
use crate::decide::finding::Finding;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::meta::{Key, annotation};
use crate::k8s::{pod::Pod, quantity::Quantity, text::printable, units::readable};
use crate::simulate::successor::as_authored;

/// The variant's name is the Event's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub enum EventReason {
    // The most urgent first.
    OutOfMemory,
    NotReplaced,
    Replaced,
    Undersized,
    NeverFits,
    ResizeStuck,
    Waiting,
    Clamped,
    Resized,
}

#[derive(Clone)]
pub struct PodNotice {
    pub reason: EventReason,
    pub message: String,
}

impl PodNotice {
    /// The message may quote a tenant's pod, and may be kept for a while, so it is cut at once.
    pub fn new(reason: EventReason, mut message: String) -> Self {
        printable(&mut message);
        message.shrink_to_fit();
        Self { reason, message }
    }
}

/// None for a pod that has its author's sizes.
pub fn resized(view: &View, key: &Key, pod: &Pod) -> Option<PodNotice> {
    pod.meta.annotations.get(annotation::ORIGINAL_RESOURCES)?;
    let authored = as_authored(view, key, pod);
    let asked = &authored.pod.spec.sizes;
    let given = &pod.spec.sizes;
    let names = given.containers.iter().map(|container| container.name.as_str()).chain(["the pod"]);
    let mut changes = Vec::new();
    for (name, (old, new)) in names.zip(asked.requirements().zip(given.requirements())) {
        for resource in Resource::ALL.map(Resource::name) {
            if old.span(resource) != new.span(resource) {
                changes.push(format!(
                    "{resource} of {name} {}",
                    old.span(resource).change_to(new.span(resource))
                ));
            }
        }
    }
    changes.first()?;
    changes.truncate(4);

    // Deciding again gives the arithmetic, unless the cluster has moved on since.
    let decision = authored.decide(view);
    let mut sums = Vec::new();
    if decision.result.as_ref().is_some_and(|again| again.sizes.effective() == given.effective()) {
        let explains =
            |finding: &&Finding| finding.is_routine() || finding.clamped_resource().is_some();
        sums.extend(decision.findings.iter().filter(explains).take(4).map(ToString::to_string));
    }
    let has_own_figures =
        decision.findings.iter().any(|finding| matches!(finding, Finding::NodeShare { .. }));
    let what = match (sums.is_empty(), has_own_figures) {
        (true, _) => changes.join("; "),
        (false, true) => format!("{} ({})", changes.join("; "), sums.join("; ")),
        (false, false) => sums.join("; "),
    };
    Some(if pod.meta.annotations.get(annotation::CLAMPED).is_some() {
        let message = format!(
            "podberth shrank this pod so that it fits a node: {what}. If it needs more, ask an administrator for a larger node."
        );
        PodNotice::new(EventReason::Clamped, message)
    } else {
        let policies = pod.meta.annotations.get(annotation::POLICIES).unwrap_or("its policies");
        let message = format!("podberth resized this pod under {policies:.200}: {what}.");
        PodNotice::new(EventReason::Resized, message)
    })
}

/// None unless the kubelet has put off or refused a resize.
pub fn resize_stuck(view: &View, pod: &Pod) -> Option<PodNotice> {
    let status = &pod.details().status;
    if status.resize_pending.is_none() || pod.finished {
        return None;
    }
    let wanted = pod.spec.sizes.requested().cpu_and_memory;
    let running = status.running_size(&pod.spec.sizes).cpu_and_memory;
    let mut resources: Vec<_> = Resource::ALL
        .into_iter()
        .filter(|resource| wanted[*resource] > running[*resource])
        .collect();
    if resources.is_empty() {
        resources = Resource::ALL.to_vec();
    }
    let listed = |amounts: PerResource<Quantity>| {
        let each = resources.iter().map(|resource| {
            format!(
                "{resource} {}",
                readable(resource.name(), amounts[*resource].floor(resource.step()))
            )
        });
        each.collect::<Vec<_>>().join(" and ")
    };
    let node = view
        .fleet
        .index_of(&pod.spec.placement.node_name)
        .map(|index| &view.fleet.node_infos[index]);
    let allows = node
        .map(|info| {
            format!(
                ", and an empty node of its size allows at most {}",
                listed(info.room.cpu_and_memory)
            )
        })
        .unwrap_or_default();
    let (cannot, fix) = if status.is_resize_infeasible() {
        ("can never", "Ask for less, or create the pod again so that it may get a larger node.")
    } else {
        ("cannot yet", "Wait for other pods to leave the node, or ask for less.")
    };
    let message = format!(
        "Its node {cannot} resize this pod to {}: it still runs at {}{allows}. {fix}",
        listed(wanted),
        listed(running)
    );
    Some(PodNotice::new(EventReason::ResizeStuck, message))
}

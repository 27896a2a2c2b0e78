//! Takes back a wrong cut: a running pod that outgrows its lowered request gets its author's again.

use serde_json::{Value, json};

use super::{progress::Restore, steps::PodState};
use crate::k8s::resources::Role;
use crate::k8s::{pod::Pod, quantity::Quantity, units::readable};
use crate::report::notice::{EventReason, PodNotice};
use crate::simulate::successor;
use crate::sizing::{container::SizedContainer, usage::Overuse};

#[derive(Default)]
pub struct RestorePlan {
    /// The overuses of containers whose request a learned size lowered. A clamped or
    /// forced request is not restored.
    pub overuses: Vec<Overuse>,
    /// For `pods/resize`.
    pub patch: Option<Value>,
    /// Why one of them cannot be resized.
    pub obstacle: Option<&'static str>,
}

pub fn plan(state: PodState, measured: &[Overuse]) -> RestorePlan {
    let PodState { view, key, pod, .. } = state;
    let mut plan = RestorePlan::default();
    if pod.finished || state.is_deleted || pod.meta.is_deleting() {
        return plan;
    }
    let sizes = &pod.spec.sizes;
    let own = successor::unlearnt_sizes(view, &successor::as_authored(view, key, pod));
    let mut requests = Vec::new();
    for container in successor::sized_containers(view, key, pod) {
        if let Some(overuse) = measured.iter().find(|overuse| overuse.container == container.name)
            && let Some(own) = container.memory(&own).request
            && container.memory(sizes).request.is_some_and(|given| given < own)
        {
            plan.overuses.push(overuse.clone());
            match resize_obstacle(pod, &container) {
                Some(obstacle) => plan.obstacle = Some(obstacle),
                None => requests.push((container, own)),
            }
        }
    }
    plan.patch = resize_patch(pod, &requests);
    plan
}

/// Why the container's memory request cannot be changed in place.
pub fn resize_obstacle(pod: &Pod, container: &SizedContainer) -> Option<&'static str> {
    if pod.details().restarted_by_resize.contains(&container.name) {
        Some("its resizePolicy would restart it")
    } else if role(pod, container) == Some(Role::Init) {
        Some("an init container cannot be resized")
    } else {
        None
    }
}

/// None for pod-level resources.
fn role(pod: &Pod, container: &SizedContainer) -> Option<Role> {
    Some(pod.spec.sizes.containers.get(container.index?)?.role)
}

/// A patch for `pods/resize` that sets these memory requests. None if there are none.
pub fn resize_patch(pod: &Pod, requests: &[(SizedContainer, Quantity)]) -> Option<Value> {
    let mut containers = Vec::new();
    let mut sidecars = Vec::new();
    let mut spec = json!({});
    for (container, request) in requests {
        let resources = json!({"requests": {"memory": request}});
        let named = json!({"name": container.name, "resources": resources});
        match role(pod, container) {
            Some(Role::Regular) => containers.push(named),
            Some(Role::Sidecar | Role::Init) => sidecars.push(named),
            None => spec["resources"] = resources,
        }
    }
    for (field, list) in [("containers", containers), ("initContainers", sidecars)] {
        if !list.is_empty() {
            spec[field] = list.into();
        }
    }
    (!requests.is_empty()).then(|| json!({"metadata": {"uid": pod.details().uid}, "spec": spec}))
}

/// `state` has the pod as it is after the resize.
pub fn notice(state: PodState, restore: &Restore) -> PodNotice {
    let pod = state.pod;
    let status = &pod.details().status;
    let shown = |amount: Quantity| readable("memory", amount);
    let usage =
        |Overuse { container, used }: &Overuse| format!("{container} uses {}", shown(*used));
    let uses: Vec<_> = restore.overuses.iter().take(4).map(usage).collect();
    let wanted = pod.spec.sizes.requested().cpu_and_memory.memory;
    let outcome = match &restore.failure {
        Some(cause) => format!(
            "podberth could not give the request back: {cause:.300}. Create the pod again to get a larger one"
        ),
        None if status.resize_pending.is_some() => {
            "podberth asked for its author's request again, but its node has no room for that now"
                .to_owned()
        }
        None if status.running_size(&pod.spec.sizes).cpu_and_memory.memory < wanted => {
            "podberth has asked its node for its author's request again, which restarts nothing"
                .to_owned()
        }
        None => format!(
            "It has its author's request back, with no restart: the pod now requests {}",
            shown(wanted)
        ),
    };
    let message = format!(
        "podberth lowered this pod's memory request too far: {}. {outcome}.",
        uses.join(", ")
    );
    PodNotice::new(EventReason::Undersized, message)
}

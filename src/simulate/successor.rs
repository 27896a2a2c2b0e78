//! A stored pod's group, what its author asked for, and what the group's next pod gets.

use super::{pod_request::PodRequest, replacement::next_pod};
use crate::cluster::view::View;
use crate::decide::{self, decision::Decision, guard::Enforcement, originals};
use crate::k8s::{Str, meta::Key, pod::Pod, resources::PodResources};
use crate::policy::size_record::SizeGroup;
use crate::policy::spec::{PolicySpec, SizingMode, SizingSpec};
use crate::policy::{Origin, Policy};
use crate::sizing::evidence::{Shortage, SizeRecords};
use crate::sizing::meter::{PodRates, Rate};
use crate::sizing::{container::SizedContainer, group, mode::SizingPlan};

/// Whether podberth never sizes the pod, whatever its policies say.
pub fn is_exempt(view: &View, key: &Key, pod: &Pod) -> bool {
    view.rules.settings.is_system(&key.namespace)
        || pod.meta.is_daemon_pod()
        || pod.meta.claims_to_be_mirror()
}

/// None if the pod's size is not to be learnt. A policy with `mode: Warn` only advises.
pub fn group_of(view: &View, key: &Key, pod: &Pod) -> Option<(SizeGroup, SizingMode)> {
    if is_exempt(view, key, pod) {
        return None;
    }
    let namespace = view.rules.namespaces.get(&key.namespace)?;
    let all = view.rules.sources_for(namespace, &pod.meta.labels).policies;
    let enforced = Enforcement::Enforced.pick(&all);
    let enforced_plan = SizingPlan::new(&enforced);
    let plan = enforced_plan.or_else(|| SizingPlan::new(&all))?;
    let mode = match plan.mode_for(&pod.meta) {
        SizingMode::Off => return None,
        _ if enforced_plan.is_none() => SizingMode::Advise,
        mode => mode,
    };
    Some((group::of_pod(&pod.meta, plan.group_by), mode))
}

/// The sizes that a stored pod had before podberth changed them.
pub fn authored_sizes(view: &View, key: &Key, pod: &Pod) -> PodResources {
    let limits = || view.rules.limits(&key.namespace);
    let mut sizes =
        originals::restored(&pod.meta.annotations, &pod.spec.sizes, limits).into_owned();
    sizes.default_requests();
    sizes
}

pub fn sized_containers(view: &View, key: &Key, pod: &Pod) -> Vec<SizedContainer> {
    SizedContainer::all(&pod.meta, &authored_sizes(view, key, pod))
}

/// The pod as it would be sent again, with its author's sizes.
pub fn as_authored(view: &View, key: &Key, pod: &Pod) -> PodRequest {
    let mut again = next_pod(key, pod, None);
    again.pod.spec.sizes = authored_sizes(view, key, pod);
    again
}

/// The sizes that a decision gives the pod.
pub fn sizes_after(decision: Decision, pod_request: &PodRequest) -> PodResources {
    decision.result.map_or_else(|| pod_request.pod.spec.sizes.clone(), |spec| spec.sizes)
}

/// The sizes that the pod would get if nothing had been learnt.
pub fn unlearnt_sizes(view: &View, pod_request: &PodRequest) -> PodResources {
    let unlearnt = View { size_records: SizeRecords::default(), ..view.clone() };
    sizes_after(pod_request.decide(&unlearnt), pod_request)
}

/// The view as it is once the pod's kills are recorded in this group.
pub fn after_kills(view: &View, key: &Key, pod: &Pod, group: &SizeGroup) -> View {
    let mut view = view.clone();
    for container in sized_containers(&view, key, pod) {
        for kill in &pod.details().status.kills {
            if let Some(shortage) = Shortage::of(kill, &container, &pod.spec.sizes) {
                view.size_records.assume(&key.namespace, group.id(), &container, shortage);
            }
        }
    }
    view
}

/// The group that the pod has, or would have once sizing is turned on.
pub fn any_group_of(view: &View, key: &Key, pod: &Pod) -> SizeGroup {
    let namespace = view.rules.namespace(&key.namespace);
    let all = view.rules.sources_for(&namespace, &pod.meta.labels).policies;
    let enforced = Enforcement::Enforced.pick(&all);
    let plan = SizingPlan::new(&enforced).or_else(|| SizingPlan::new(&all));
    group::of_pod(&pod.meta, plan.and_then(|plan| plan.group_by))
}

/// The decision on the pod if its policies had this sizing mode.
pub fn under_mode(view: &View, pod_request: &PodRequest, mode: SizingMode) -> Decision {
    let namespace = view.rules.namespace(&pod_request.namespace);
    let all = view.rules.sources_for(&namespace, &pod_request.pod.meta.labels).policies;
    let mut sizing = SizingSpec { mode: Some(mode), ..SizingSpec::default() };
    if SizingPlan::new(&Enforcement::Enforced.pick(&all)).is_none()
        && let Some(plan) = SizingPlan::new(&all)
    {
        sizing.group_by = plan.group_by.cloned();
        sizing.max_memory = plan.max_memory.map(|bound| bound.value);
    }
    let spec = PolicySpec { sizing: Some(Box::new(sizing)), ..PolicySpec::default() };
    let tried = Policy::new(Origin::WhatIf, "sizing".into(), spec);
    decide::decide_with(view, pod_request.request(&namespace), Some(tried))
}

/// The name of the pool that the pod runs on. Empty if it has no node.
pub fn pool_of(view: &View, pod: &Pod) -> Str {
    let node = view.fleet.index_of(&pod.spec.placement.node_name);
    node.map(|node| view.fleet.variant_of(&view.fleet.node_infos[node]).name.clone())
        .unwrap_or_default()
}

pub fn rates(view: &View, key: &Key, pod: &Pod) -> PodRates {
    let rate = |sizes: &PodResources| Rate::from(sizes.requested().cpu_and_memory);
    let authored = as_authored(view, key, pod);
    let given = rate(&pod.spec.sizes);
    // With no record, no mode makes a difference.
    let has_record =
        view.size_records.get(&key.namespace, any_group_of(view, key, pod).id()).is_some();
    let under = |mode| {
        if has_record && pod.check_size().is_ok() {
            rate(&sizes_after(under_mode(view, &authored, mode), &authored))
        } else {
            given
        }
    };
    PodRates {
        pool: pool_of(view, pod),
        asked: rate(&authored.pod.spec.sizes),
        given,
        under_grow: under(SizingMode::Grow),
        under_auto: under(SizingMode::Auto),
        under_full: under(SizingMode::Full),
    }
}

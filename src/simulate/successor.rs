//! A stored pod's group, what its author asked for, and what the group's next pod gets.

use crate::cluster::{size_records::Learned, view::View};
use crate::decide::plan::SizingPlan;
use crate::decide::{self, decision::Decision, guard::Enforcement, originals};
use crate::k8s::pod_status::{Kill, KillReason};
use crate::k8s::{amounts::Resource, meta::Key, pod::Pod, resources::PodResources};
use crate::policy::size_record::SizeGroup;
use crate::policy::spec::{PolicySpec, SizingMode, SizingSpec};
use crate::policy::{Origin, Policy};
use crate::simulate::{pod_request::PodRequest, replacement::next_pod};

/// None if no policy asks for the pod's size to be learnt. A policy with `mode: Warn` only advises.
pub fn group_of(view: &View, key: &Key, pod: &Pod) -> Option<(SizeGroup, SizingMode)> {
    let meta = &pod.meta;
    if view.rules.settings.is_system(&key.namespace)
        || meta.is_daemon_pod()
        || meta.claims_to_be_mirror()
    {
        return None;
    }
    let all =
        view.rules.sources_for(view.rules.namespaces.get(&key.namespace)?, &meta.labels).policies;
    let enforced = Enforcement::Enforced.pick(&all);
    Some(match SizingPlan::new(&enforced) {
        Some(plan) => (SizeGroup::of(meta, plan.group_by), plan.mode.value),
        None => (SizeGroup::of(meta, SizingPlan::new(&all)?.group_by), SizingMode::Advise),
    })
}

/// The pod as it would be sent again, with its author's sizes.
pub fn as_authored(view: &View, key: &Key, pod: &Pod) -> PodRequest {
    let mut again = next_pod(key, pod, None);
    let limits = || view.rules.limits(&key.namespace);
    again.pod.spec.sizes =
        originals::restored(&pod.meta.annotations, &pod.spec.sizes, limits).into_owned();
    again
}

/// What a kill adds to its container's record. None if it gives no figure.
pub fn lesson(kill: &Kill, sizes: &PodResources) -> Option<Learned> {
    let container = &sizes.containers[kill.container_in(sizes)?];
    let mut learned = Learned { container: container.name.clone(), ..Learned::default() };
    match (kill.reason, kill.limit_in(sizes)) {
        (KillReason::Evicted, _) => learned.evicted_at = kill.used?,
        (KillReason::OomKilled, Some(limit)) => learned.killed_at = limit,
        // With no limit it was the node that ran out, and the kernel quotes no use.
        (KillReason::OomKilled, None) => {
            learned.evicted_at =
                container.resources.requests.amount(Resource::Memory.name())?.scale(2, 1);
        }
    }
    Some(learned)
}

/// The view as it is once the pod's kills are recorded.
pub fn after_kills(view: &View, key: &Key, pod: &Pod) -> View {
    let mut view = view.clone();
    if let Some((group, _)) = group_of(&view, key, pod) {
        for learned in
            pod.details().status.kills.iter().filter_map(|kill| lesson(kill, &pod.spec.sizes))
        {
            view.size_records = view.size_records.with_kill(&key.namespace, group.id(), learned);
        }
    }
    view
}

/// The decision on the pod if its sizing mode were `Auto`.
pub fn under_auto(view: &View, pod_request: &PodRequest) -> Decision {
    let namespace = view.rules.namespace(&pod_request.namespace);
    let all = view.rules.sources_for(&namespace, &pod_request.pod.meta.labels).policies;
    let mut sizing = SizingSpec { mode: Some(SizingMode::Auto), ..SizingSpec::default() };
    if SizingPlan::new(&Enforcement::Enforced.pick(&all)).is_none()
        && let Some(plan) = SizingPlan::new(&all)
    {
        (sizing.group_by, sizing.max_memory) =
            (plan.group_by.cloned(), plan.max_memory.map(|bound| bound.value));
    }
    let spec = PolicySpec { sizing: Some(Box::new(sizing)), ..PolicySpec::default() };
    let tried = Policy::new(Origin::ClusterPodPolicy, "auto".into(), spec);
    decide::decide_with(view, pod_request.request(&namespace), Some(tried))
}

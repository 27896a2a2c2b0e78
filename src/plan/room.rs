//! Holds a group's sizes to the room that its pods can reach.

use super::recommend::{Recommendation, total};
use crate::cluster::{rules::in_namespace, view::View, workloads::Workloads};
use crate::decide::{guard, guard::Enforcement, plan::FitPlan};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{meta::Key, pod::Pod, quantity::Quantity, units::readable};
use crate::policy::values::Headroom;
use crate::schedule::filters::node_resources::Demand;
use crate::schedule::uncertainty::{self, Uncertainty};
use crate::schedule::{constraints::Constraints, feasible::FeasibleNodes};
use crate::simulate::replacement::next_pod;

pub fn template<'a>(workloads: &'a Workloads, entry: &Recommendation) -> Option<&'a Pod> {
    let key = Key { namespace: entry.namespace.clone(), name: entry.group.clone() };
    Some(&workloads.controllers.get(&(key, entry.kind.clone()))?.pod)
}

/// Its workload's next pod, or one of its pods that runs.
fn sample<'a>(workloads: &'a Workloads, entry: &Recommendation) -> Option<&'a Pod> {
    let is_alike = |pod: &&Pod| {
        !entry.labels.is_empty()
            && entry.labels.iter().all(|(key, value)| pod.meta.labels.get(key) == Some(value))
    };
    let running =
        || in_namespace(&workloads.pods, &entry.namespace).map(|(_, pod)| pod).find(is_alike);
    template(workloads, entry).or_else(running)
}

/// The group's pod as its policies leave it. Where all that is known is its labels, it may have
/// tolerated any taint that is open to it.
fn admitted(
    view: &View,
    workloads: &Workloads,
    entry: &Recommendation,
) -> (Pod, PerResource<Headroom>) {
    let key = Key { namespace: entry.namespace.clone(), name: entry.group.clone() };
    let sample = sample(workloads, entry);
    let mut blank = Pod::default();
    blank.meta.labels = entry.labels.clone();
    let pod_request = next_pod(&key, sample.unwrap_or(&blank), None);
    let decision = pod_request.decide(view);
    let mut pod = pod_request.pod;
    if let Some(result) = decision.result {
        pod.spec = result;
    }
    if sample.is_none() {
        pod.spec.placement =
            guard::widest(view, &key.namespace, &decision.policies, &pod.spec.placement);
    }
    (pod, FitPlan::new(&Enforcement::Enforced.pick(&decision.policies)).headroom())
}

/// `group` is the containers of one group.
pub fn cap(view: &View, workloads: &Workloads, group: &mut [Recommendation]) {
    let Some(first) = group.iter().position(|entry| entry.recommended.is_some()) else { return };
    let (pod, headroom) = admitted(view, workloads, &group[first]);
    let spec = &pod.spec;
    let volumes = view.storage.tied(&group[first].namespace, &spec.claims);
    let feasible = FeasibleNodes::new(&view.fleet, Constraints::new(&spec.placement, &volumes));
    let mut need = spec.sizes.requested();
    need.cpu_and_memory = PerResource::from_fn(|resource| total(group, resource));
    let is_in_doubt = !feasible.holds(Demand::exactly(&need))
        && Uncertainty::of(view, &feasible, spec, Demand::exactly(&need)).is_some();
    if is_in_doubt
        || feasible.is_empty()
        || uncertainty::of_pod(view, spec, &pod.meta.labels).is_some()
    {
        return group[first].notes.push(
            "not every node that it may reach has a known size, so the room is not judged"
                .to_owned(),
        );
    }
    let most = feasible.most();
    for resource in Resource::ALL {
        let room = headroom[resource]
            .leaves(most.cpu_and_memory[resource], resource)
            .less(spec.sizes.overhead_of(resource));
        need.cpu_and_memory[resource] = need.cpu_and_memory[resource].min(room);
        // An init container has the pod to itself. The others share it, and the largest gives way.
        let (alone, together): (Vec<_>, Vec<_>) = group.iter_mut().partition(|entry| entry.init);
        for entry in alone {
            lower(entry, resource, room);
        }
        let sum: Quantity = together.iter().filter_map(|entry| entry.request(resource)).sum();
        if let Some(largest) = together.into_iter().max_by_key(|entry| entry.sized(resource)) {
            let others = sum - largest.request(resource).unwrap_or_default();
            lower(largest, resource, room.less(others));
        }
    }
    if !feasible.holds(Demand::exactly(&need)) {
        group[first].notes.push("no one node that it can reach has all of that".to_owned());
    }
}

fn lower(entry: &mut Recommendation, resource: Resource, room: Quantity) {
    let Some(wanted) = entry.sized(resource).filter(|wanted| *wanted > room) else { return };
    let left = room.floor(resource.step());
    let [wanted, shown] = [wanted, left].map(|amount| readable(resource.name(), amount));
    entry.notes.push(format!("it needs {resource} {wanted}, but the largest node that it can reach leaves it {shown}: it needs a larger pool"));
    match (&mut entry.recommended, resource) {
        (size, _) if left == Quantity::ZERO => *size = None,
        (Some(size), Resource::Memory) => size.memory = left,
        (Some(size), Resource::Cpu) => size.cpu = Some(left),
        (None, _) => {}
    }
}

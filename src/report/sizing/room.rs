//! Holds a group's sizes to the room that its pods can reach.

use super::recommend::Recommendation;
use crate::cluster::{rules::in_namespace, view::View, workloads::Workloads};
use crate::decide::{guard::Enforcement, plan::FitPlan};
use crate::k8s::{amounts::Resource, meta::Key, pod::Pod, quantity::Quantity, units::readable};
use crate::schedule::filters::node_resources::Demand;
use crate::schedule::{feasible::FeasibleNodes, pod_info::PodInfo, unknown};
use crate::simulate::submission::Submission;

pub fn template<'a>(workloads: &'a Workloads, entry: &Recommendation) -> Option<&'a Pod> {
    let key = Key { namespace: entry.namespace.clone(), name: entry.group.clone() };
    Some(&workloads.controllers.get(&(key, entry.kind.clone()))?.pod)
}

/// Its workload's next pod, or one of its pods that runs, or else a pod with its labels.
fn sample(workloads: &Workloads, entry: &Recommendation) -> Pod {
    let is_alike = |pod: &&Pod| {
        !entry.labels.is_empty()
            && entry.labels.iter().all(|(key, value)| pod.meta.labels.get(key) == Some(value))
    };
    let running =
        || in_namespace(&workloads.pods, &entry.namespace).map(|(_, pod)| pod).find(is_alike);
    template(workloads, entry).or_else(running).cloned().unwrap_or_else(|| {
        let mut blank = Pod::default();
        blank.meta.labels = entry.labels.clone();
        blank
    })
}

/// `group` is the containers of one group.
pub fn cap(view: &View, workloads: &Workloads, group: &mut [Recommendation]) {
    let Some(first) = group.iter().position(|entry| entry.recommended.is_some()) else { return };
    let key = Key { namespace: group[first].namespace.clone(), name: group[first].group.clone() };
    let submission = Submission::of_stored(&key, "Pod", &sample(workloads, &group[first]));
    let decision = submission.decide(view);
    let spec = decision.result.as_ref().unwrap_or(&submission.pod.spec);
    let volumes = view.storage.tied(&key.namespace, &spec.claims);
    let feasible = FeasibleNodes::new(&view.fleet, PodInfo::new(&spec.placement, &volumes));
    if unknown::of_pod(view, spec, &submission.pod.meta.labels).is_some()
        || unknown::of_pools(&feasible).is_some()
        || feasible.is_empty()
    {
        return group[first]
            .notes
            .push("it can reach no node of a known size, so the room is not judged".to_owned());
    }
    let (most, headroom) =
        (feasible.most(), FitPlan::new(&Enforcement::Enforced.pick(&decision.policies)).headroom());
    let mut need = spec.sizes.requested();
    for resource in Resource::ALL {
        let sized = |entry: &Recommendation| {
            entry.recommended.and_then(|size| {
                if resource == Resource::Memory { Some(size.memory) } else { size.cpu }
            })
        };
        let room = headroom[resource]
            .leaves(most.main[resource], resource)
            .less(spec.sizes.overhead_of(resource));
        let total: Quantity =
            group.iter().filter_map(|entry| sized(entry).or(entry.requested[resource])).sum();
        need.main[resource] = total.min(room);
        let Some(largest) =
            group.iter_mut().max_by_key(|entry| sized(entry)).filter(|_| total > room)
        else {
            continue;
        };
        let Some(wanted) = sized(largest) else { continue };
        let left = wanted.less(total - room).floor(resource.step());
        let [wanted, shown] = [wanted, left].map(|amount| readable(resource.name(), amount));
        largest.notes.push(format!("it needs {resource} {wanted}, but the largest node that it can reach leaves it {shown}: it needs a larger pool"));
        match (&mut largest.recommended, resource) {
            (size, _) if left == Quantity::ZERO => *size = None,
            (Some(size), Resource::Memory) => size.memory = left,
            (Some(size), Resource::Cpu) => size.cpu = Some(left),
            (None, _) => {}
        }
    }
    if !feasible.holds(Demand::exactly(&need)) {
        group[first].notes.push("no one node that it can reach has all of that".to_owned());
    }
}

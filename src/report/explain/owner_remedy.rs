//! Remedies that lie with the pod's controller, or with the one node that it must go to.

use super::{change::Change, remedy::Remedy, subject::Subject};
use crate::cluster::rules::in_namespace;
use crate::k8s::Str;
use crate::k8s::meta::{Key, Owner};
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{cycle::Cycle, evaluate::Evaluation, evaluate::evaluate};
use crate::schedule::{preemption, verdict::Verdict};

const MAX_TRIES: usize = 16;
/// Higher priorities are Kubernetes' own.
const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;

/// For a rollout whose new pod waits for the place of an old one, which waits for the new one.
pub fn unblock_rollout(subject: &Subject) -> Option<Remedy> {
    let (deployment, old_pods) = stalled_rollout(subject)?;
    let mut node = None;
    // The controller picks the pod that goes, so the remedy must work whichever that is.
    for old in old_pods.into_iter().take(MAX_TRIES) {
        let mut scenario = Scenario { extent: Extent::FirstFit, ..subject.scenario.clone() };
        scenario.absent.insert(old.clone());
        let evaluation = evaluate(&subject.pod_info, &scenario);
        if evaluation.verdict != Verdict::Fits {
            return None;
        }
        node = evaluation.candidates.first().map(|best| best.index);
    }
    Some(Remedy::of(Change::AllowUnavailable { deployment }, node?))
}

/// The pod's Deployment and its old pods, if it is in a rollout that stops none of those first.
fn stalled_rollout<'a>(subject: &Subject<'a>) -> Option<(Str, Vec<&'a Key>)> {
    let workloads = subject.scenario.occupancy.workloads;
    let namespace = &subject.pod_request.namespace;
    let name = match subject.stored {
        Some(pod) => &workloads.lineage(namespace, pod).nth(1)?.name,
        None if subject.pod_request.kind == "Deployment" => &subject.pod_request.name,
        None => return None,
    };
    let key = Key { namespace: namespace.clone(), name: name.clone() };
    if !workloads.controllers.get(&(key, "Deployment".into()))?.keeps_every_replica {
        return None;
    }
    let is_its = |owner: &Owner| owner.kind == "Deployment" && owner.name == *name;
    let mut placed = Vec::new();
    for (key, pod) in in_namespace(&workloads.pods, namespace) {
        let is_placed = !pod.is_unbound() && !pod.finished && !pod.meta.is_deleting();
        if is_placed && workloads.lineage(namespace, pod).any(is_its) {
            placed.push((key, &pod.meta.controller()?.name));
        }
    }
    // The new ReplicaSet is the one that lacks a pod.
    let first = (Key { namespace: namespace.clone(), name: name.clone() }, Str::default());
    let named_after = workloads.controllers.range(first..).take_while(|((set, _), _)| {
        set.namespace == *namespace && set.name.starts_with(name.as_str())
    });
    let mut sets = named_after.filter(|(_, set)| set.owner.as_ref().is_some_and(is_its));
    let ((new, _), _) = sets.find(|((key, _), set)| {
        placed.iter().filter(|(_, owner)| **owner == key.name).count() < set.replicas
    })?;
    let old = placed.into_iter().filter(|(_, owner)| **owner != new.name);
    Some((name.clone(), old.map(|(key, _)| key).collect()))
}

/// The lowest priority at which the scheduler clears the pod's node for it.
pub fn raise_priority(cycle: &Cycle, evaluation: &Evaluation) -> Option<Remedy> {
    let Cycle { scenario, pod_info, .. } = cycle;
    let workloads = scenario.occupancy.workloads;
    let fleet = &cycle.view().fleet;
    if !evaluation.pod_wide.is_empty() || !pod_info.pod.spec.placement.node_name.is_empty() {
        return None;
    }
    let crowded = evaluation.candidates.iter().filter(|near| near.verdict == Verdict::NotNow);
    let neighbours = crowded.flat_map(|near| cycle.pods_on(near.index));
    let mut priorities: Vec<_> = neighbours.map(|other| workloads.priority(other.pod)).collect();
    let own = workloads.priority(&pod_info.pod);
    priorities.retain(|other| (own..HIGHEST_USER_PRIORITY).contains(other));
    priorities.sort_unstable();
    priorities.dedup();
    for highest_victim in priorities.into_iter().take(MAX_TRIES) {
        let classes = workloads.priority_classes.iter().filter(|(_, class)| {
            (highest_victim + 1..=HIGHEST_USER_PRIORITY).contains(&class.value)
                && class.preemption_policy.as_deref() != Some("Never")
        });
        let class = classes.min_by_key(|(_, class)| class.value);
        let priority = class.map_or(highest_victim + 1, |(_, class)| class.value);
        let class = class.map(|(name, _)| name.clone());
        let mut raised = (*pod_info).clone();
        let details = raised.pod.details_mut();
        details.priority = Some(priority);
        details.priority_class = class.clone().unwrap_or_default();
        details.never_preempts = false;
        if let Some(node) = preemption::node(&raised, scenario, evaluation) {
            let index = fleet.index_of(&node)?;
            return Some(Remedy::of(Change::RaisePriority { priority, class, node }, index));
        }
    }
    None
}

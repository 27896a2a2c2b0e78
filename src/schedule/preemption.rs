//! Whether the scheduler can make room by evicting pods of lower priority.

use super::{candidate::Candidate, evaluate::Evaluation, verdict::Verdict};
use super::{cycle::Cycle, pod_info::PodInfo, scenario::Scenario};
use crate::k8s::Str;

/// A limit on the tries, since each may look at every pod.
const MAX_TRIES: usize = 100;

/// A node that takes the pod once its pods of lower priority are gone.
pub fn node(pod_info: &PodInfo, scenario: &Scenario, evaluation: &Evaluation) -> Option<Str> {
    let occupancy = scenario.occupancy;
    let workloads = occupancy.workloads;
    let fleet = &occupancy.view.fleet;
    let priority = workloads.priority(&pod_info.pod);
    let class_policy = workloads
        .priority_class(&pod_info.pod)
        .and_then(|class| class.preemption_policy.as_deref());
    if priority <= occupancy.lowest_priority
        || pod_info.pod.details().never_preempts
        || class_policy == Some("Never")
    {
        return None;
    }
    let crowded =
        evaluation.candidates.iter().filter(|candidate| candidate.verdict == Verdict::NotNow);
    let cycle = Cycle::new(pod_info, scenario);
    let mut tries = 0;
    for &index in crowded.flat_map(|candidate| &fleet.variant_of(&candidate.info).members) {
        let mut trial = scenario.clone();
        let victims = cycle.pods_on(index).filter(|other| workloads.priority(other.pod) < priority);
        trial.absent.extend(victims.map(|victim| victim.key.clone()));
        let has_room =
            occupancy.free_on(index, &trial.absent).is_some_and(|free| free.holds(&pod_info.need));
        let info = &fleet.node_infos[index];
        if trial.absent.len() == scenario.absent.len()
            || !has_room
            || Candidate::new(&cycle, index).verdict.is_permanent()
        {
            continue;
        }
        if Candidate::new(&Cycle::new(pod_info, &trial), index).verdict == Verdict::Fits {
            return Some(info.node.name.clone());
        }
        tries += 1;
        if tries == MAX_TRIES {
            break;
        }
    }
    None
}

//! Whether the scheduler can make room by evicting pods of lower priority.

use super::{cycle::Cycle, occupancy::Occupancy, subject::Subject};
use crate::k8s::{Str, amounts::Amounts};

/// Each try may look at every pod.
const MAX_TRIES: usize = 100;

/// A node, among those given, that takes the pod once its pods of lower priority are gone.
pub fn node(
    occupancy: &Occupancy,
    subject: &Subject,
    nodes: impl Iterator<Item = usize>,
) -> Option<Str> {
    let (workloads, infos) = (occupancy.workloads, &occupancy.view.fleet.node_infos);
    let class_policy =
        workloads.priority_class(&subject.pod).and_then(|class| class.preemption_policy.as_deref());
    if subject.pod.details().never_preempts || class_policy == Some("Never") {
        return None;
    }
    let priority = workloads.priority(&subject.pod);
    let without_victims = |index| {
        let victims = occupancy
            .on(index, &subject.absent)
            .filter(|other| workloads.priority(other.pod) < priority);
        let mut absent = subject.absent.clone();
        absent.extend(victims.map(|victim| victim.key.clone()));
        let has_room = |free: Amounts| free.holds(&subject.need);
        (absent.len() > subject.absent.len()
            && occupancy.free_on(index, &absent).is_some_and(has_room))
        .then_some((index, absent))
    };
    for (index, absent) in nodes.filter_map(without_victims).take(MAX_TRIES) {
        let trial = Subject { absent, ..subject.clone() };
        if Cycle::new(occupancy, &trial).obstacles(index, &infos[index]).is_empty() {
            return Some(infos[index].node.name.clone());
        }
    }
    None
}

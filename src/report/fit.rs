//! Whether a pod would wait for ever, in one sentence. `check` and `audit` show this.

use crate::k8s::{amounts::Amounts, units::Unit};
use crate::schedule::filters::node_resources::Demand;
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::uncertainty::{Unbounded, Uncertainty};
use crate::schedule::{cycle::Cycle, feasible::FeasibleNodes, occupancy::Occupancy};
use crate::schedule::{evaluate::Evaluation, evaluate::evaluate, verdict::Verdict};
use crate::schedule::{pod_info::PodInfo, rejection::Rejection, wording::Audience};

/// Whether a node, live or next, will ever take a pod.
pub enum PermanentFit {
    Fits,
    Never(String),
    Unknown(String),
}

pub fn permanent(pod_info: &PodInfo, empty_nodes: &Occupancy) -> PermanentFit {
    let scenario = Scenario::new(empty_nodes, Extent::FirstFit);
    let evaluation = evaluate(pod_info, &scenario);
    match (evaluation.verdict, &evaluation.uncertainty) {
        (
            Verdict::Unknown,
            Some(
                why @ (Uncertainty::NoPools
                | Uncertainty::Unbounded(Unbounded::DeviceClaim | Unbounded::Fargate)),
            ),
        ) => PermanentFit::Unknown(why.to_string()),
        (Verdict::Unknown, Some(why)) => {
            PermanentFit::Unknown(format!("no known node holds it, but {why}"))
        }
        (Verdict::Never, uncertainty) => {
            let mut why =
                why_never(&Cycle::new(pod_info, &scenario), &evaluation, Audience::Administrator);
            if let Some(doubt) = uncertainty.as_ref().filter(|doubt| doubt.is_remote()) {
                why += &format!("; but {doubt}");
            }
            PermanentFit::Never(why)
        }
        _ => PermanentFit::Fits,
    }
}

/// It names no pool, so that a tenant may read it.
pub fn why_never(cycle: &Cycle, evaluation: &Evaluation, audience: Audience) -> String {
    let need = &cycle.pod_info.need;
    let placement = &cycle.pod_info.pod.spec.placement;
    let in_words = |rejection: &Rejection| rejection.in_words(placement, audience);
    if let Some(rejection) = evaluation.pod_wide.iter().find(|rejection| rejection.is_permanent()) {
        return in_words(rejection);
    }
    let feasible = FeasibleNodes::new(&cycle.view().fleet, cycle.pod());
    if feasible.is_empty() {
        return "it can reach no known pool".to_owned();
    }
    if !feasible.holds(Demand::exactly(need)) {
        return shortfall(&feasible, need);
    }
    let rejections = evaluation.candidates.iter().flat_map(|candidate| &candidate.rejections);
    let mut beyond_placement = rejections
        .filter(|rejection| rejection.is_permanent() && !rejection.is_of_placement_or_size());
    match beyond_placement.next() {
        Some(rejection) => format!("on each node that has the room, {}", in_words(rejection)),
        None => shortfall(&feasible, need),
    }
}

fn shortfall(feasible: &FeasibleNodes, need: &Amounts) -> String {
    let is_estimate =
        feasible.candidates(Demand::exactly(&Amounts::default())).any(|offer| offer.is_estimate);
    let most = feasible.most();
    let mark = if is_estimate { " (estimated)" } else { "" };
    let Some(resource) = most.lacks(need) else {
        return format!("no one node that it can reach has all that it asks for{mark}");
    };
    let need = need.get(resource);
    let most = most.get(resource);
    let unit = Unit::of(resource, need, most, &[]);
    format!(
        "it asks for {resource} {}, and no node that it can reach has more than {}{mark}",
        unit.up(need),
        unit.down(most)
    )
}

//! Will this pod fit? Every report and every Event takes its answer from here.

use super::filters::node_resources::Demand;
use super::rejection::{Cause, Rejection};
use super::scenario::{Extent, Scenario};
use super::shortlist::{distinct, shortlist};
use super::uncertainty::{self, Uncertainty};
use super::{candidate::Candidate, verdict::Verdict};
use super::{ceiling::ScaleUp, cycle::Cycle, feasible::FeasibleNodes, pod_info::PodInfo};
use crate::k8s::node::Basis;

/// How many pools of each sort are tried for a pod that can reach none.
const NEAR_POOLS: usize = 8;

pub struct Evaluation<'a> {
    pub verdict: Verdict,
    /// What stops the pod before any node is looked at.
    pub pod_wide: Vec<Rejection>,
    /// The nearest first.
    pub candidates: Vec<Candidate<'a>>,
    /// As the scheduler gives them: the first filter that fails on each node.
    pub causes: Vec<Cause>,
    /// Why the known nodes may not be the whole answer.
    pub uncertainty: Option<Uncertainty>,
}

impl Evaluation<'_> {
    /// Whether the pod waits, and a new node would end that.
    pub fn counts_on_scale_up(&self) -> bool {
        matches!(self.verdict, Verdict::AfterScaleUp | Verdict::NotNow)
            && self.pod_wide.is_empty()
            && self.candidates.iter().any(|candidate| candidate.may_scale_up)
    }
}

/// Whether the verdict is `never` or `unknown` does not depend on the scenario's running pods.
pub fn evaluate<'a>(pod_info: &'a PodInfo, scenario: &'a Scenario<'a>) -> Evaluation<'a> {
    let cycle = Cycle::new(pod_info, scenario);
    let view = cycle.view();
    let pod = &pod_info.pod;
    let feasible = FeasibleNodes::new(&view.fleet, cycle.pod());
    let mut candidates = Vec::new();
    let mut causes_on_nodes = Vec::new();
    for pool in pools_to_try(&cycle, &feasible) {
        let Some(best) = best_in_pool(&cycle, &feasible, pool, &mut causes_on_nodes) else {
            continue;
        };
        let is_enough = best.verdict == Verdict::Fits && scenario.extent == Extent::FirstFit;
        candidates.push(best);
        if is_enough {
            break;
        }
    }
    candidates.sort_by_key(Candidate::rank);

    let mut verdict = candidates.first().map_or(Verdict::Never, |best| best.verdict);
    let mut uncertainty =
        uncertainty::of_pod(view, &pod.spec, &pod.meta.labels).map(Uncertainty::Unbounded);
    if uncertainty.is_none() && verdict.is_permanent() {
        uncertainty = Uncertainty::of(view, &feasible, &pod.spec, Demand::exactly(&pod_info.need));
    }
    if let Some(uncertainty) = &uncertainty {
        verdict = uncertainty.verdict();
        mark_growing_pools(&feasible, &mut candidates);
    }
    if verdict >= Verdict::Unknown
        && let Some(placement) = &pod_info.once_ungated
    {
        let mut ungated = PodInfo { once_ungated: None, ..pod_info.clone() };
        ungated.pod.spec.placement = placement.clone();
        let scenario = Scenario { extent: Extent::FirstFit, ..scenario.clone() };
        let later = evaluate(&ungated, &scenario);
        if later.verdict < verdict {
            verdict = later.verdict;
            uncertainty = later.uncertainty;
        }
    }
    let pod_wide = cycle.pod_wide_rejections();
    verdict = verdict.worst_of(Verdict::of(&pod_wide));
    if verdict.is_permanent() {
        verdict = Verdict::Never;
    }

    let mut causes: Vec<_> = pod_wide.iter().map(Rejection::cause).collect();
    if causes.is_empty() && verdict != Verdict::Fits {
        let nearest = candidates.first().map_or(&[][..], |best| &best.rejections);
        causes.extend(nearest.first().map(Rejection::cause));
        causes.extend(
            nearest.iter().map(Rejection::cause).filter(|cause| *cause == Cause::PoolAtMaximum),
        );
        causes_on_nodes.sort_unstable();
        causes.extend(causes_on_nodes);
    }
    let mut seen = foldhash::HashSet::default();
    causes.retain(|cause| seen.insert(*cause));
    Evaluation { verdict, pod_wide, candidates, causes, uncertainty }
}

fn pools_to_try(cycle: &Cycle, feasible: &FeasibleNodes) -> Vec<usize> {
    let fleet = feasible.fleet;
    if cycle.scenario.extent == Extent::AllPools {
        return (0..fleet.variants.len()).collect();
    }
    let mut pools: Vec<_> = feasible.pool_indexes().collect();
    if pools.is_empty() {
        let listed = shortlist(fleet, feasible.pod.placement, |_| false);
        for classes in [&listed, &fleet.untainted] {
            pools.extend(classes.iter().take(NEAR_POOLS).map(|class| fleet.sample(*class).variant));
        }
        pools.extend(0..fleet.variants.len().min(NEAR_POOLS));
    }
    distinct(pools)
}

/// The nodes of one pool to try the pod on, live nodes first.
fn nodes_to_try(cycle: &Cycle, feasible: &FeasibleNodes, pool: usize) -> Vec<usize> {
    let scenario = cycle.scenario;
    let fleet = feasible.fleet;
    if scenario.extent == Extent::AllPools {
        return fleet.variants[pool].members.clone();
    }
    if !cycle.only_minds_room() {
        let named: Vec<_> =
            feasible.named_nodes().filter(|node| fleet.node_infos[*node].variant == pool).collect();
        return if named.is_empty() {
            fleet.variants[pool].members.clone()
        } else {
            distinct(named)
        };
    }
    let pods = &scenario.occupancy.workloads.pods;
    let vacated =
        scenario.absent.iter().filter_map(|key| Some(&pods.get(key)?.spec.placement.node_name));
    let changed = vacated.chain(&scenario.settled).filter_map(|name| fleet.index_of(name));
    let mut nodes = scenario.occupancy.roomiest(pool).to_vec();
    nodes.extend(changed.filter(|node| fleet.node_infos[*node].variant == pool));
    distinct(nodes)
}

fn best_in_pool<'a>(
    cycle: &Cycle<'a>,
    feasible: &FeasibleNodes,
    pool: usize,
    causes_on_nodes: &mut Vec<Cause>,
) -> Option<Candidate<'a>> {
    let mut best = None::<Candidate>;
    let mut may_scale_up = false;
    for index in nodes_to_try(cycle, feasible, pool) {
        let candidate = Candidate::new(cycle, index);
        if candidate.verdict == Verdict::Fits && cycle.scenario.extent == Extent::FirstFit {
            return Some(candidate);
        }
        may_scale_up |= candidate.may_scale_up;
        if candidate.info.node.basis == Basis::Live {
            let cause = candidate.rejections.first().map(Rejection::cause);
            causes_on_nodes.extend(cause.filter(|cause| !causes_on_nodes.contains(cause)));
        } else if best.as_ref().is_some_and(|best| {
            best.info.node.basis == Basis::Live && best.verdict <= Verdict::NotNow
        }) {
            // Skip the next node if a live node can take the pod now or later: the live one explains more.
            continue;
        }
        if best.as_ref().is_none_or(|best| candidate.rank() < best.rank()) {
            best = Some(candidate);
        }
    }
    let mut best = best?;
    let scale_up = ScaleUp {
        view: cycle.view(),
        groups: &cycle.scenario.occupancy.workloads.autoscaler_groups,
        pod: cycle.pod(),
        need: &cycle.pod_info.need,
    };
    let variant = &feasible.fleet.variants[pool];
    let ceiling = scale_up.ceiling(variant);
    best.is_at_ceiling = ceiling.is_some();
    best.may_scale_up = may_scale_up && !best.is_at_ceiling;
    best.will_scale_up = best.may_scale_up && scale_up.will_grow(variant);
    if let Some(ceiling) = ceiling
        && matches!(best.verdict, Verdict::AfterScaleUp | Verdict::NotNow)
    {
        best.verdict = Verdict::NotNow;
        best.rejections.push(ceiling);
    }
    Some(best)
}

/// Changes a pool's verdict to `Unknown` if only its present machines rule the pod out, and its
/// next node may be any machine.
fn mark_growing_pools(feasible: &FeasibleNodes, candidates: &mut [Candidate]) {
    let growing = uncertainty::growing_pools(feasible);
    let may_differ = |rejection: &Rejection| {
        !rejection.is_permanent()
            || matches!(
                rejection.cause(),
                Cause::Resources | Cause::Selector | Cause::VolumeAffinity
            )
    };
    for candidate in candidates.iter_mut() {
        let group = feasible.fleet.variant_of(&candidate.info).pool;
        if candidate.verdict.is_permanent()
            && candidate.rejections.iter().all(may_differ)
            && growing.iter().any(|variant| variant.pool == group)
        {
            candidate.verdict = Verdict::Unknown;
        }
    }
    candidates.sort_by_key(Candidate::rank);
}

impl Uncertainty {
    fn verdict(&self) -> Verdict {
        if self.is_remote() { Verdict::Never } else { Verdict::Unknown }
    }
}

//! The fit rule: whether a pod fits a node that it can reach, and what to do if not.

use super::{lowered_limit, shrink::Shrink, sizing::Sizing};
use crate::decide::finding::{Denial, Finding, NoCandidate, RuledOut, Shortfall};
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::toleration::{Taint, deciding};
use crate::k8s::{node::Basis, quantity::Quantity, resources::PodResources, size_bound};
use crate::policy::spec::FitMode;
use crate::schedule::filters::{self, node_resources::Demand};
use crate::schedule::{
    feasible::FeasibleNodes, offer::Offer, uncertainty, uncertainty::Doubt, wording::Audience,
};

/// The percentage of its request that a pod may lose and still count as a near miss, unless the
/// policy has a `maxShrinkPercent`.
const NEAR_MISS_PERCENT: u8 = 25;

/// How many pools a clamp tries. Each needs more shrinking than the last, so later ones seldom work.
const MAX_POOLS_TRIED: usize = 16;

/// The pool that a pod is too large for.
pub struct Clamp<'a> {
    offer: Offer<'a>,
    shortfall: Shortfall,
}

impl<'a> Clamp<'a> {
    fn to(best: Offer<'a>, feasible: &FeasibleNodes<'a>, demand: Demand) -> Self {
        Self::exactly_to(feasible.lowest_near(best, demand), demand)
    }

    fn exactly_to(offer: Offer<'a>, demand: Demand) -> Self {
        Self {
            shortfall: Shortfall {
                asked: demand.need.cpu_and_memory,
                rooms: offer.rooms,
                pool: offer.title(),
            },
            offer,
        }
    }

    pub fn report(&self, sizing: &Sizing, result: &PodResources, findings: &mut Vec<Finding>) {
        let now = result.effective();
        let Shortfall { asked, rooms, pool } = &self.shortfall;
        let mut larger = self.larger_pool(sizing, &now).map(Box::new);
        for resource in self.shortfall.resources() {
            let from = asked[resource];
            let to = now.cpu_and_memory[resource];
            let room = rooms[resource];
            findings.push(Finding::Clamped {
                resource,
                from,
                to,
                room,
                pool: pool.clone(),
                larger: larger.take(),
            });
        }
        warn_of_record(&self.offer, findings);
    }

    /// The largest pool that would have spared the pod some of its loss, and what rules it out.
    fn larger_pool(&self, sizing: &Sizing, clamped: &Amounts) -> Option<RuledOut> {
        let feasible = sizing.widest();
        let is_anothers = |taint: &Taint| {
            sizing.view.rules.is_projects_taint(taint)
                && deciding(&feasible.pod.placement.tolerations, taint).is_none()
        };
        let fleet = feasible.fleet;
        let resource = self.shortfall.resources().next()?;
        for info in fleet.largest.iter().map(|class| fleet.sample(*class)) {
            if info.room.cpu_and_memory[resource].band_floor()
                <= self.offer.room(resource)
                    + self.offer.rooms[resource].headroom
                    + self.offer.rooms[resource].long_running
            {
                continue;
            }
            if info.node.profile.taints.iter().any(is_anothers) {
                continue;
            }
            if info.launchable.is_some() && filters::placement(feasible.pod, &info.node).is_ok() {
                continue;
            }
            let outcome = filters::placement(feasible.pod, &info.node)
                .and(Demand::exactly(clamped).check(&info.room));
            if let Err(rejection) = outcome {
                let why = rejection.in_words(feasible.pod.placement, Audience::Administrator);
                return Some(RuledOut { pool: fleet.title_of(info), why });
            }
        }
        None
    }
}

pub fn warn_of_record(offer: &Offer, findings: &mut Vec<Finding>) {
    if offer.variant.basis == Basis::Recorded {
        findings.push(Finding::ReliesOnRecord(offer.variant.title()));
    }
}

fn modes(sizing: &Sizing) -> PerResource<FitMode> {
    let opts_out = sizing.meta.opts_out_of_fit();
    PerResource::from_fn(|resource| match sizing.plan.fit.modes[resource] {
        Some(mode) if mode.value == FitMode::Deny || !opts_out => mode.value,
        _ => FitMode::Ignore,
    })
}

pub fn apply<'a>(
    sizing: &Sizing<'a>,
    sizes: &mut PodResources,
    findings: &mut Vec<Finding>,
) -> Result<Option<Clamp<'a>>, Denial> {
    let modes = modes(sizing);
    let feasible = sizing.widest();
    if modes == PerResource::default() {
        return Ok(None);
    }
    let need = sizes.effective();
    let mut demand = Demand { headroom: sizing.plan.fit.headroom(), ..Demand::exactly(&need) };
    if fits(feasible, demand, findings) {
        return Ok(None);
    }
    if let Some(why) = sizing.unbounded.clone().or_else(|| uncertainty::of_pools(feasible)) {
        findings.push(Finding::NoKnownBound { need: need.cpu_and_memory, why });
        return Ok(None);
    }
    // The mildest mode that finds a node decides: a clamp that works needs no warning or denial.
    let exact = demand;
    for step in [&[FitMode::Trim, FitMode::Clamp][..], &[FitMode::Warn], &[FitMode::Deny]] {
        if !step.contains(&modes.memory) && !step.contains(&modes.cpu) {
            continue;
        }
        for resource in Resource::ALL {
            demand.flexible[resource] |= step.contains(&modes[resource]);
        }
        let ranked = feasible.ranked(demand);
        let Some(best) = ranked.first() else { continue };
        match step {
            [FitMode::Warn] => {
                findings.push(Finding::FitsNoNode(Clamp::to(*best, feasible, demand).shortfall))
            }
            [FitMode::Deny] => {
                deny(Clamp::to(*best, feasible, demand).shortfall, sizing, exact, findings)?
            }
            _ => return clamp(&ranked, sizing, demand, sizes, findings),
        }
        return Ok(None);
    }
    deny_on_its_resources_alone(sizing, demand, modes, findings)?;
    findings.push(Finding::NoCandidate(why_no_candidate(feasible, demand)));
    Ok(None)
}

fn fits(feasible: &FeasibleNodes, demand: Demand, findings: &mut Vec<Finding>) -> bool {
    let mut recorded = None;
    for offer in feasible.candidates(demand) {
        if offer.variant.basis != Basis::Recorded {
            return true;
        }
        recorded.get_or_insert(offer);
    }
    let Some(offer) = recorded else { return false };
    warn_of_record(&offer, findings);
    true
}

/// Fails if the pod is short of a resource whose mode is Deny, and no other node may hold it.
fn deny(
    shortfall: Shortfall,
    sizing: &Sizing,
    exact: Demand,
    findings: &mut Vec<Finding>,
) -> Result<(), Denial> {
    let modes = shortfall.resources().filter_map(|resource| sizing.plan.fit.modes[resource]);
    let Some(mode) = modes.into_iter().find(|mode| mode.value == FitMode::Deny) else {
        return Ok(());
    };
    match sizing.doubt(exact) {
        Some(doubt) => findings.push(Finding::MayFitElsewhere { shortfall, doubt }),
        None => {
            return Err(Denial::FitsNoNode {
                policy: mode.source.id.clone(),
                shortfall: Box::new(shortfall),
            });
        }
    }
    Ok(())
}

/// Checks only the resources whose mode is Deny, so that a pod cannot avoid the denial by also
/// asking for too much of another resource.
fn deny_on_its_resources_alone(
    sizing: &Sizing,
    demand: Demand,
    modes: PerResource<FitMode>,
    findings: &mut Vec<Finding>,
) -> Result<(), Denial> {
    let feasible = sizing.widest();
    let mut need = Amounts::default();
    for resource in Resource::ALL {
        if modes[resource] == FitMode::Deny {
            need.cpu_and_memory[resource] = demand.need.cpu_and_memory[resource];
        }
    }
    let alone = Demand { need: &need, ..demand };
    let exact = Demand { flexible: PerResource::default(), ..alone };
    match feasible.ranked(alone).first() {
        Some(best) if feasible.candidates(exact).next().is_none() => {
            deny(Clamp::to(*best, feasible, alone).shortfall, sizing, exact, findings)
        }
        _ => Ok(()),
    }
}

/// Tries each pool in turn, until the pod can and may shrink to one.
fn clamp<'a>(
    ranked: &[Offer<'a>],
    sizing: &Sizing<'a>,
    demand: Demand,
    sizes: &mut PodResources,
    findings: &mut Vec<Finding>,
) -> Result<Option<Clamp<'a>>, Denial> {
    if let Some((clamp, smaller)) = size_that_starts(sizing, demand, sizes) {
        *sizes = smaller;
        return Ok(Some(clamp));
    }
    let mut first_failure = None;
    let mut tried = Vec::new();
    for best in ranked {
        if tried.contains(&best.variant.pool) {
            continue;
        }
        let clamp = Clamp::to(*best, sizing.widest(), demand);
        let outcome = match sizing.no_scale_up(best, demand.need) {
            Some(why) => Err(format!("it would still wait, since {why}")),
            None => shrunk(sizes, &clamp.shortfall, sizing),
        };
        let failure = match outcome {
            Ok(smaller) => match objection(&clamp.shortfall, &smaller, sizing, demand)? {
                Some(objection) => objection,
                None => {
                    *sizes = smaller;
                    return Ok(Some(clamp));
                }
            },
            Err(cause) => Finding::CannotShrink { cause, shortfall: clamp.shortfall },
        };
        first_failure.get_or_insert(failure);
        tried.push(best.variant.pool);
        if tried.len() == MAX_POOLS_TRIED {
            break;
        }
    }
    findings.extend(first_failure);
    Ok(None)
}

/// If no pool will grow, clamps the pod to what a live node has left beside its long-running pods.
/// A pod that asked for the whole room would stay Pending behind even one small pod.
fn size_that_starts<'a>(
    sizing: &Sizing<'a>,
    demand: Demand,
    sizes: &PodResources,
) -> Option<(Clamp<'a>, PodResources)> {
    let feasible = sizing.widest();
    let fit = &sizing.plan.fit;
    let long_running = sizing.view.long_running()?;
    if !feasible.growing_pools(sizing.view, demand).is_empty() {
        return None;
    }
    let clamp = Clamp::exactly_to(feasible.beside(long_running, demand)?, demand);
    let smaller = shrunk(sizes, &clamp.shortfall, sizing).ok()?;
    let now = smaller.effective().cpu_and_memory;
    for resource in clamp.shortfall.resources() {
        let mut bound = fit.max_shrink_percent.map_or(NEAR_MISS_PERCENT, |bound| bound.value);
        if fit.modes[resource].is_none_or(|mode| mode.value != FitMode::Trim) {
            bound = bound.min(NEAR_MISS_PERCENT);
        }
        if percent_lost(demand.need.cpu_and_memory[resource], now[resource]) > bound {
            return None;
        }
    }
    Some((clamp, smaller))
}

/// Fails with the reason that the pod cannot live with so little.
fn shrunk(
    sizes: &PodResources,
    shortfall: &Shortfall,
    sizing: &Sizing,
) -> Result<PodResources, String> {
    if let Some(why) = size_bound::fixed_by_owner(sizing.meta) {
        return Err(why.to_owned());
    }
    let mut smaller = sizes.clone();
    for resource in shortfall.resources() {
        let budget = shortfall.rooms[resource].left - sizes.overhead_of(resource);
        if budget <= Quantity::ZERO {
            return Err(format!("there is no {resource} left to give it"));
        }
        Shrink::new(resource, budget, sizing, sizes).apply(&mut smaller)?;
    }
    lowered_limit::setting_in_the_way(sizes, &smaller).map_or(Ok(smaller), Err)
}

/// Returns a doubt if other projects' DaemonSets are why the pod must shrink so far. Any tenant can
/// start a DaemonSet, so that must not decide how small another project's pods get.
fn doubt_of_foreign_daemons(
    shortfall: &Shortfall,
    sizing: &Sizing,
    demand: Demand,
) -> Option<Doubt> {
    let mut classes = sizing.widest().foreign_daemons(sizing.namespace, demand);
    let is_the_cause = classes.any(|(offer, foreign)| {
        shortfall.resources().all(|resource| {
            let without = offer.room(resource) + foreign[resource];
            let given = shortfall.rooms[resource].left;
            let would_fit = without >= shortfall.asked[resource];
            foreign[resource] > Quantity::ZERO
                && (would_fit || percent_lost(without, given) > NEAR_MISS_PERCENT)
        })
    });
    is_the_cause.then_some(Doubt::ForeignDaemons)
}

/// How much of `from` is lost by lowering it to `to`, as a percentage rounded up.
fn percent_lost(from: Quantity, to: Quantity) -> u8 {
    let asked = from.millis().max(1);
    let lost = from.less(to).millis();
    u8::try_from((lost * 100 + asked - 1) / asked).unwrap_or(100)
}

/// Why the pod must not shrink to `smaller`, if there is a reason. Fails if its policy denies it for that.
fn objection(
    shortfall: &Shortfall,
    smaller: &PodResources,
    sizing: &Sizing,
    demand: Demand,
) -> Result<Option<Finding>, Denial> {
    let fit = &sizing.plan.fit;
    let now = smaller.effective().cpu_and_memory;
    let bound = fit.max_shrink_percent.map_or(NEAR_MISS_PERCENT, |bound| bound.value);
    for resource in shortfall.resources() {
        let percent = percent_lost(shortfall.asked[resource], now[resource]);
        if percent <= bound {
            continue;
        }
        let shortfall = shortfall.clone();
        if fit.modes[resource].is_some_and(|mode| mode.value == FitMode::Trim) {
            return Ok(Some(Finding::TooLargeToTrim { shortfall, percent, bound }));
        }
        let exact = Demand { flexible: PerResource::default(), ..demand };
        if let Some(doubt) =
            sizing.doubt(exact).or_else(|| doubt_of_foreign_daemons(&shortfall, sizing, demand))
        {
            return Ok(Some(Finding::MayFitElsewhere { shortfall, doubt }));
        }
        if let Some(source) = fit.max_shrink_percent.map(|bound| bound.source) {
            let policy = source.id.clone();
            let shortfall = Box::new(shortfall);
            return Err(Denial::ShrinksTooFar {
                policy,
                shortfall,
                to: now[resource],
                percent,
                bound,
            });
        }
    }
    Ok(None)
}

fn why_no_candidate(feasible: &FeasibleNodes, demand: Demand) -> NoCandidate {
    if feasible.is_empty() {
        return NoCandidate::OutOfReach;
    }
    let mut most = feasible.most();
    let mut fixed = demand.need.clone();
    for resource in Resource::ALL {
        most.cpu_and_memory[resource] =
            demand.headroom[resource].leaves(most.cpu_and_memory[resource], resource);
        if demand.flexible[resource] {
            fixed.cpu_and_memory[resource] = Quantity::ZERO;
        }
    }
    if let Some(name) = most.lacks(&fixed) {
        return NoCandidate::TooLittle {
            resource: name.into(),
            asked: fixed.get(name),
            most: most.get(name),
        };
    }
    let asked: Vec<_> =
        fixed.to_list().iter().map(|(name, amount)| format!("{name} {amount}")).collect();
    NoCandidate::NotTogether(asked.join(", "))
}

//! The fit rule: whether a pod fits a node that it can reach, and what to do if not.

use std::cmp::Reverse;

use super::{shrink::Shrink, sizing::Sizing};
use crate::decide::finding::{Denial, Finding, NoCandidate, Shortfall};
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::{meta::annotation, node::Basis, quantity::Quantity, resources::PodResources};
use crate::policy::spec::FitMode;
use crate::schedule::{feasible::FeasibleNodes, filters::node_resources::Demand, offer::Offer};

/// The pool that a pod is too large for.
pub struct Clamp<'a> {
    offer: Offer<'a>,
    shortfall: Shortfall,
}

impl Clamp<'_> {
    pub fn report(&self, result: &PodResources, findings: &mut Vec<Finding>) {
        let (now, Shortfall { asked, rooms, pool }) = (result.effective().main, &self.shortfall);
        for resource in self.shortfall.resources() {
            let (from, to, room) = (asked[resource], now[resource], rooms[resource]);
            findings.push(Finding::Clamped { resource, from, to, room, pool: pool.clone() });
        }
        warn_of_record(&self.offer, findings);
    }
}

pub fn warn_of_record(offer: &Offer, findings: &mut Vec<Finding>) {
    if offer.pool.basis == Basis::Recorded {
        findings.push(Finding::ReliesOnRecord(offer.pool.title()));
    }
}

fn modes(sizing: &Sizing) -> PerResource<FitMode> {
    let asked = sizing.meta.annotations.get(annotation::FIT);
    let opts_out = asked.is_some_and(|value| value.eq_ignore_ascii_case("ignore"));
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
    let (modes, feasible) = (modes(sizing), &sizing.feasible);
    if modes == PerResource::default() {
        return Ok(None);
    }
    let need = sizes.effective();
    let mut demand = Demand { headroom: sizing.plan.fit.headroom(), ..Demand::exactly(&need) };
    if fits(feasible, demand, findings) {
        return Ok(None);
    }
    if let Some(pool) = feasible.unbounded_pool() {
        findings.push(Finding::NoKnownBound { need: need.main, pool: pool.name.clone() });
        return Ok(None);
    }
    // The mildest mode that finds a node decides: a clamp that works needs no warning or denial.
    for mode in [FitMode::Clamp, FitMode::Warn, FitMode::Deny] {
        if modes.memory != mode && modes.cpu != mode {
            continue;
        }
        for resource in Resource::ALL {
            demand.flexible[resource] |= modes[resource] == mode;
        }
        let ranked = ranked(feasible, demand);
        let Some(best) = ranked.first() else { continue };
        match mode {
            FitMode::Clamp => return clamp(ranked, sizing, sizes, findings),
            FitMode::Deny => deny(&best.shortfall, sizing)?,
            _ => findings.push(Finding::FitsNoNode(best.shortfall.clone())),
        }
        return Ok(None);
    }
    deny_on_its_resources_alone(sizing, demand, modes)?;
    findings.push(Finding::NoCandidate(why_no_candidate(feasible, demand)));
    Ok(None)
}

fn fits(feasible: &FeasibleNodes, demand: Demand, findings: &mut Vec<Finding>) -> bool {
    let mut recorded = None;
    for offer in feasible.candidates(demand) {
        if offer.pool.basis != Basis::Recorded {
            return true;
        }
        recorded.get_or_insert(offer);
    }
    let Some(offer) = recorded else { return false };
    warn_of_record(&offer, findings);
    true
}

/// Fails if the pod is short of a resource whose mode is Deny.
fn deny(shortfall: &Shortfall, sizing: &Sizing) -> Result<(), Denial> {
    for resource in shortfall.resources() {
        if let Some(mode) = sizing.plan.fit.modes[resource]
            && mode.value == FitMode::Deny
        {
            let (policy, shortfall) = (mode.source.id.clone(), Box::new(shortfall.clone()));
            return Err(Denial::FitsNoNode { policy, shortfall });
        }
    }
    Ok(())
}

/// Asking for too much of something else as well must not get a pod past a Deny.
fn deny_on_its_resources_alone(
    sizing: &Sizing,
    demand: Demand,
    modes: PerResource<FitMode>,
) -> Result<(), Denial> {
    let mut need = Amounts::default();
    for resource in Resource::ALL {
        if modes[resource] == FitMode::Deny {
            need.main[resource] = demand.need.main[resource];
        }
    }
    let alone = Demand { need: &need, ..demand };
    if sizing
        .feasible
        .candidates(Demand { flexible: PerResource::default(), ..alone })
        .next()
        .is_some()
    {
        return Ok(());
    }
    match ranked(&sizing.feasible, alone).first() {
        Some(best) => deny(&best.shortfall, sizing),
        None => Ok(()),
    }
}

/// The pools that have candidates, the one that needs the least shrinking first.
fn ranked<'a>(feasible: &FeasibleNodes<'a>, demand: Demand) -> Vec<Clamp<'a>> {
    let asked = demand.need.main;
    let mut offers = feasible.offers(demand);
    offers.sort_by_key(|offer| {
        let kept = |resource: Resource| match offer.room(resource) {
            room if asked[resource] <= room => asked[resource],
            room => room.floor(resource.step()),
        };
        (Reverse(Resource::ALL.map(kept)), offer.pool.basis)
    });
    let clamp = |offer: Offer<'a>| Clamp {
        shortfall: Shortfall { asked, rooms: offer.rooms, pool: offer.pool.title() },
        offer,
    };
    offers.into_iter().map(clamp).collect()
}

fn clamp<'a>(
    ranked: Vec<Clamp<'a>>,
    sizing: &Sizing,
    sizes: &mut PodResources,
    findings: &mut Vec<Finding>,
) -> Result<Option<Clamp<'a>>, Denial> {
    let mut first_failure = None;
    for clamp in ranked {
        match shrunk(sizes, &clamp.shortfall, sizing) {
            Ok(smaller) => {
                within_max_shrink(&clamp.shortfall, &smaller, sizing)?;
                *sizes = smaller;
                return Ok(Some(clamp));
            }
            Err(cause) => {
                first_failure
                    .get_or_insert(Finding::CannotShrink { cause, shortfall: clamp.shortfall });
            }
        }
    }
    findings.extend(first_failure);
    Ok(None)
}

fn shrunk(
    sizes: &PodResources,
    shortfall: &Shortfall,
    sizing: &Sizing,
) -> Result<PodResources, String> {
    let mut smaller = sizes.clone();
    for resource in shortfall.resources() {
        let budget = shortfall.rooms[resource].left - sizes.overhead_of(resource);
        if budget <= Quantity::ZERO {
            return Err(format!("there is no {resource} left to give it"));
        }
        Shrink::new(resource, budget, sizing, sizes).apply(&mut smaller)?;
    }
    Ok(smaller)
}

/// Rounded up.
fn percent_lost(from: Quantity, to: Quantity) -> u8 {
    let (asked, lost) = (from.millis().max(1), from.less(to).millis());
    u8::try_from((lost * 100 + asked - 1) / asked).unwrap_or(100)
}

fn within_max_shrink(
    shortfall: &Shortfall,
    smaller: &PodResources,
    sizing: &Sizing,
) -> Result<(), Denial> {
    let Some(bound) = sizing.plan.fit.max_shrink_percent else { return Ok(()) };
    let now = smaller.effective().main;
    for resource in shortfall.resources() {
        let percent = percent_lost(shortfall.asked[resource], now[resource]);
        if percent > bound.value {
            return Err(Denial::ShrinksTooFar {
                policy: bound.source.id.clone(),
                shortfall: Box::new(shortfall.clone()),
                to: now[resource],
                percent,
                bound: bound.value,
            });
        }
    }
    Ok(())
}

fn why_no_candidate(feasible: &FeasibleNodes, demand: Demand) -> NoCandidate {
    if feasible.pools().next().is_none() {
        return NoCandidate::OutOfReach;
    }
    let (mut most, mut fixed) = (feasible.most(), demand.need.clone());
    for resource in Resource::ALL {
        most.main[resource] = demand.headroom[resource].leaves(most.main[resource], resource);
        if demand.flexible[resource] {
            fixed.main[resource] = Quantity::ZERO;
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

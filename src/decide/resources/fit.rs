//! The fit rule: whether a pod fits a node that it can reach, and what to do if not.

use std::{cmp::Reverse, fmt::Write};

use super::Sizing;
use super::shrink::Shrink;
use crate::cluster::reach::{Demand, FeasibleNodes, Offer};
use crate::decide::{Denial, Reason, Remarks};
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::{meta::annotation, node::Basis, quantity::Quantity, resources::PodResources};
use crate::policy::spec::FitMode;

/// A pod that asks a pool for more than it has.
pub struct Clamp<'a> {
    offer: Offer<'a>,
    asked: PerResource<Quantity>,
}

impl Clamp<'_> {
    fn short(&self) -> impl Iterator<Item = Resource> {
        Resource::ALL.into_iter().filter(|each| self.asked[*each] > self.offer.room(*each))
    }

    fn shortfall(&self) -> String {
        let part = |each| {
            format!("{each} {} is more than {}", self.asked[each], self.offer.arithmetic(each))
        };
        format!(
            "{} on {}",
            self.short().map(part).collect::<Vec<_>>().join(", and "),
            self.offer.pool
        )
    }

    pub fn report(&self, result: &PodResources, remarks: &mut Remarks) {
        let now = result.effective().main;
        for resource in self.short() {
            let (from, to, sum) =
                (self.asked[resource], now[resource], self.offer.arithmetic(resource));
            // `format!` would grow its text several times, and this is the commonest warning.
            let mut warning = String::with_capacity(256);
            let _ = write!(warning, "{resource} {from} -> {to}: {sum} on {}", self.offer.pool);
            remarks.warnings.push(warning);
            remarks.clamped[resource] = true;
        }
        warn_of_record(&self.offer, remarks);
    }
}

pub fn warn_of_record(offer: &Offer, remarks: &mut Remarks) {
    if offer.pool.basis == Basis::Recorded {
        let pool = offer.pool;
        remarks.warnings.push(format!(
            "the pod relies on {pool}, which has no node now and may have been deleted"
        ));
    }
}

fn modes(sizing: &Sizing) -> PerResource<FitMode> {
    let opts_out = sizing
        .meta
        .annotations
        .get(annotation::FIT)
        .is_some_and(|value| value.eq_ignore_ascii_case("ignore"));
    PerResource::from_fn(|resource| match sizing.plan.fit.modes[resource].map(|mode| mode.value) {
        Some(mode) if mode == FitMode::Deny || !opts_out => mode,
        _ => FitMode::Ignore,
    })
}

pub fn apply<'a>(
    sizing: &Sizing<'a>,
    sizes: &mut PodResources,
    remarks: &mut Remarks,
) -> Result<Option<Clamp<'a>>, Denial> {
    let (modes, reach) = (modes(sizing), &sizing.reach);
    if modes == PerResource::default() {
        return Ok(None);
    }
    let need = sizes.effective();
    let demand = Demand {
        need: &need,
        headroom: sizing.plan.fit.headroom(),
        flexible: PerResource::default(),
    };
    let mut only_recorded = None;
    for offer in reach.candidates(demand) {
        if offer.pool.basis != Basis::Recorded {
            return Ok(None);
        }
        only_recorded.get_or_insert(offer);
    }
    if let Some(offer) = only_recorded {
        warn_of_record(&offer, remarks);
        return Ok(None);
    }
    if let Some(pool) = reach.unbounded_pool() {
        let (name, PerResource { memory, cpu }) = (&pool.name, need.main);
        remarks.warnings.push(format!(
            "no known node has memory {memory} and cpu {cpu}, but Karpenter pool {name} may grow one; a NodeShape would bound it"
        ));
        return Ok(None);
    }

    // The mildest mode that finds a node decides: a clamp that works needs no warning or denial.
    let mut demand = demand;
    for mode in [FitMode::Clamp, FitMode::Warn, FitMode::Deny] {
        if Resource::ALL.iter().all(|each| modes[*each] != mode) {
            continue;
        }
        demand.flexible = PerResource::from_fn(|each| demand.flexible[each] || modes[each] == mode);
        let ranked = ranked(reach, demand);
        let Some(best) = ranked.first() else { continue };
        match mode {
            FitMode::Clamp => return clamp(ranked, sizing, sizes, remarks),
            FitMode::Deny => deny(best, sizing)?,
            _ => remarks.warnings.push(format!("the pod fits no node: {}", best.shortfall())),
        }
        return Ok(None);
    }
    // Asking for too much of something else as well must not get a pod past a Deny.
    let main = PerResource::from_fn(|each| {
        if modes[each] == FitMode::Deny { need.main[each] } else { Quantity::ZERO }
    });
    let need = &Amounts { main, ..Amounts::default() };
    if reach
        .candidates(Demand { need, flexible: PerResource::default(), ..demand })
        .next()
        .is_none()
    {
        ranked(reach, Demand { need, ..demand })
            .first()
            .map_or(Ok(()), |best| deny(best, sizing))?;
    }
    remarks.warnings.push(format!("the pod was not resized: {}", why_no_candidate(reach, demand)));
    Ok(None)
}

/// Fails if the pod is short of a resource whose mode is Deny.
fn deny(best: &Clamp, sizing: &Sizing) -> Result<(), Denial> {
    let mut settings = best.short().filter_map(|resource| sizing.plan.fit.modes[resource]);
    settings.find(|mode| mode.value == FitMode::Deny).map_or(Ok(()), |mode| {
        let (source, shortfall) = (mode.source, best.shortfall());
        Err(Reason::Fit
            .because(format!("the pod fits no node, and {source} denies that: {shortfall}")))
    })
}

/// The pools that have candidates, the one that needs the least shrinking first.
fn ranked<'a>(reach: &FeasibleNodes<'a>, demand: Demand) -> Vec<Clamp<'a>> {
    let asked = demand.need.main;
    let mut offers = reach.offers(demand);
    offers.sort_by_key(|offer| {
        let kept = |each: Resource| match offer.room(each) {
            room if asked[each] <= room => asked[each],
            room => room.floor(each.step()),
        };
        (Reverse(Resource::ALL.map(kept)), offer.pool.basis)
    });
    offers.into_iter().map(|offer| Clamp { offer, asked }).collect()
}

fn clamp<'a>(
    ranked: Vec<Clamp<'a>>,
    sizing: &Sizing,
    sizes: &mut PodResources,
    remarks: &mut Remarks,
) -> Result<Option<Clamp<'a>>, Denial> {
    let mut failure = None;
    for clamp in ranked {
        let mut smaller = sizes.clone();
        let shrunk = clamp.short().try_for_each(|resource| {
            let budget = clamp.offer.room(resource) - sizes.overhead_of(resource);
            if budget <= Quantity::ZERO {
                return Err(format!("there is no {resource} left to give it"));
            }
            Shrink::new(resource, budget, sizing, sizes).apply(&mut smaller)
        });
        match shrunk {
            Ok(()) => {
                within_max_shrink(&clamp, &smaller, sizing)?;
                *sizes = smaller;
                return Ok(Some(clamp));
            }
            Err(cause) => drop(failure.get_or_insert((clamp, cause))),
        }
    }
    if let Some((clamp, cause)) = failure {
        remarks.warnings.push(format!(
            "the pod fits no node and cannot shrink, as {cause}: {}",
            clamp.shortfall()
        ));
    }
    Ok(None)
}

fn within_max_shrink(clamp: &Clamp, smaller: &PodResources, sizing: &Sizing) -> Result<(), Denial> {
    let Some(bound) = sizing.plan.fit.max_shrink_percent else { return Ok(()) };
    let now = smaller.effective().main;
    for resource in clamp.short() {
        let (asked, lost) =
            (clamp.asked[resource].millis(), (clamp.asked[resource] - now[resource]).millis());
        if lost * 100 > asked * i128::from(bound.value) {
            let percent = (lost * 100 + asked - 1) / asked;
            return Err(Reason::Fit.because(format!(
                "{}; shrinking to {} would lose {percent}%, and {} has maxShrinkPercent {}",
                clamp.shortfall(),
                now[resource],
                bound.source,
                bound.value
            )));
        }
    }
    Ok(())
}

fn why_no_candidate(reach: &FeasibleNodes, demand: Demand) -> String {
    if reach.pools().next().is_none() {
        return "no node or NodeShape matches its selector, affinity and tolerations".to_owned();
    }
    let mut most = reach.most();
    most.main = PerResource::from_fn(|each| demand.headroom[each].leaves(most.main[each], each));
    let main = PerResource::from_fn(|each| {
        if demand.flexible[each] { Quantity::ZERO } else { demand.need.main[each] }
    });
    let fixed = Amounts { main, ..demand.need.clone() };
    match most.lacks(&fixed) {
        Some(name) => format!(
            "it asks for {name} {}, and no node it can reach has more than {}",
            fixed.get(name),
            most.get(name)
        ),
        None => {
            let asked: Vec<_> =
                fixed.to_list().iter().map(|(name, amount)| format!("{name} {amount}")).collect();
            format!("no one node that it can reach has all of {}", asked.join(", "))
        }
    }
}

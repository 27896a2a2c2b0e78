//! Adds up, second by second, what a pod reserves and uses.

use jiff::Timestamp;

use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{Str, quantity::Quantity};
use crate::policy::size_totals::{ResourceSeconds, SizeTotals};

/// MiB, and millicores.
#[derive(Clone, Copy, Default)]
pub struct Rate(PerResource<u32>);

impl From<PerResource<Quantity>> for Rate {
    fn from(amounts: PerResource<Quantity>) -> Self {
        let steps = |resource: Resource| amounts[resource].count(resource.step());
        Self(PerResource::from_fn(|resource| steps(resource).try_into().unwrap_or(0)))
    }
}

impl Rate {
    fn times(self, seconds: u64) -> ResourceSeconds {
        PerResource::from_fn(|resource| u64::from(self.0[resource]).saturating_mul(seconds))
    }
}

/// What a pod requests, and would request under each mode.
#[derive(Clone, Default)]
pub struct PodRates {
    pub pool: Str,
    pub asked: Rate,
    pub given: Rate,
    pub under_grow: Rate,
    pub under_auto: Rate,
    pub under_full: Rate,
}

pub struct PodMeter {
    pub rates: PodRates,
    /// By its last reading.
    pub used: Option<Rate>,
    pub counted_until: Timestamp,
}

impl PodMeter {
    pub fn count_until(&mut self, now: Timestamp, totals: &mut TotalsByPool) {
        let Ok(seconds @ 1..) = u64::try_from(now.as_second() - self.counted_until.as_second())
        else {
            return;
        };
        self.counted_until = now;
        let rates = &self.rates;
        let more = SizeTotals {
            asked: rates.asked.times(seconds),
            given: rates.given.times(seconds),
            used: self.used.unwrap_or_default().times(seconds),
            under_grow: rates.under_grow.times(seconds),
            under_auto: rates.under_auto.times(seconds),
            under_full: rates.under_full.times(seconds),
            pod_seconds: seconds,
            sampled_seconds: if self.used.is_some() { seconds } else { 0 },
            ..SizeTotals::default()
        };
        totals.add(&rates.pool, more);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TotalsByPool(pub Vec<(Str, SizeTotals)>);

impl TotalsByPool {
    pub fn add(&mut self, pool: &Str, more: SizeTotals) {
        match self.0.iter_mut().find(|(known, _)| known == pool) {
            Some((_, totals)) => totals.add(more),
            None => {
                // There is one such list for each run, and nearly all have one pool, so no spare room is allocated.
                self.0.reserve_exact(1);
                self.0.push((pool.clone(), more));
            }
        }
    }

    pub fn add_all(&mut self, more: &Self) {
        more.0.iter().for_each(|(pool, totals)| self.add(pool, *totals));
    }
}

//! What a group reserved and used, and what became of its pods, by day. `podberth savings` adds
//! these up. Doc comments on fields become the CRD's descriptions.

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{Str, json::is_default};

/// The longest time that a record has totals for.
pub const MAX_DAYS: i32 = 30;

/// MiB times seconds, and millicores times seconds.
pub type ResourceSeconds = PerResource<u64>;

/// GiB-hours, and core-hours.
pub fn in_hours(seconds: ResourceSeconds) -> PerResource<f64> {
    PerResource {
        memory: seconds.memory as f64 / 1024.0 / 3600.0,
        cpu: seconds.cpu as f64 / 1000.0 / 3600.0,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DayTotals {
    /// The day, in UTC.
    #[schemars(with = "String")]
    pub date: Date,
    /// The pool that the pods ran on. Empty for pods that had no node.
    #[schemars(with = "String")]
    pub pool: Str,
    /// Memory is in MiB-seconds, and CPU in millicore-seconds.
    pub totals: SizeTotals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SizeTotals {
    /// The requests that the pods' authors gave them.
    #[serde(skip_serializing_if = "is_default")]
    pub asked: ResourceSeconds,
    /// The requests that they got.
    #[serde(skip_serializing_if = "is_default")]
    pub given: ResourceSeconds,
    /// What they used while they were sampled.
    #[serde(skip_serializing_if = "is_default")]
    pub used: ResourceSeconds,
    /// The requests that they would have got under Grow, from what was known as each started.
    #[serde(skip_serializing_if = "is_default")]
    pub under_grow: ResourceSeconds,
    /// The same under Auto.
    #[serde(skip_serializing_if = "is_default")]
    pub under_auto: ResourceSeconds,
    /// The same under Full.
    #[serde(skip_serializing_if = "is_default")]
    pub under_full: ResourceSeconds,
    /// For how long the pods held a node.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_seconds: u64,
    /// For how much of that their use is known.
    #[serde(skip_serializing_if = "is_default")]
    pub sampled_seconds: u64,
    /// The tasks that ended.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: u64,
    /// Those of them that had fewer than three readings.
    #[serde(skip_serializing_if = "is_default")]
    pub unsampled_runs: u64,
    /// How often a container ran out of memory.
    #[serde(skip_serializing_if = "is_default")]
    pub kills: u64,
    /// The retries that then succeeded at a larger size.
    #[serde(skip_serializing_if = "is_default")]
    pub rescued: u64,
    /// The pods that outgrew a lowered request.
    #[serde(skip_serializing_if = "is_default")]
    pub cuts_taken_back: u64,
    /// The pods with a lowered request that were killed or evicted.
    #[serde(skip_serializing_if = "is_default")]
    pub lowered_and_killed: u64,
    /// The grown pods that waited over a minute for a node.
    #[serde(skip_serializing_if = "is_default")]
    pub grown_and_waited: u64,
}

impl SizeTotals {
    fn parts(&mut self) -> impl Iterator<Item = &mut u64> {
        let amounts = [
            &mut self.asked,
            &mut self.given,
            &mut self.used,
            &mut self.under_grow,
            &mut self.under_auto,
            &mut self.under_full,
        ];
        amounts.into_iter().flat_map(|both| [&mut both.memory, &mut both.cpu]).chain([
            &mut self.pod_seconds,
            &mut self.sampled_seconds,
            &mut self.runs,
            &mut self.unsampled_runs,
            &mut self.kills,
            &mut self.rescued,
            &mut self.cuts_taken_back,
            &mut self.lowered_and_killed,
            &mut self.grown_and_waited,
        ])
    }

    pub fn add(&mut self, mut more: Self) {
        for (own, more) in self.parts().zip(more.parts()) {
            *own = own.saturating_add(*more);
        }
    }

    pub fn harms(&self) -> u64 {
        self.cuts_taken_back
            .saturating_add(self.lowered_and_killed)
            .saturating_add(self.grown_and_waited)
    }

    /// Whether no group could have this in one day: over a PiB, a million cores, or ten million
    /// of anything that is counted.
    pub fn is_absurd(&self) -> bool {
        const DAY_SECONDS: u64 = 86_400;
        let amounts =
            [self.asked, self.given, self.used, self.under_grow, self.under_auto, self.under_full];
        let is_too_much = |both: &ResourceSeconds| {
            Resource::ALL.iter().any(|resource| both[*resource] > DAY_SECONDS << 30)
        };
        let counts =
            [self.runs, self.kills, self.rescued, self.harms(), self.pod_seconds / DAY_SECONDS];
        amounts.iter().any(is_too_much)
            || counts.iter().any(|count| *count > 10_000_000)
            || self.sampled_seconds > self.pod_seconds
            || self.unsampled_runs > self.runs
    }
}

//! `recommend`'s use of the rule that turns peaks into a size, and how it would have done.

use serde::Serialize;

use super::history::PastRun;
use crate::k8s::{quantity::Quantity, units::readable};
use crate::sizing::rule::{arithmetic, limit_after_kill, request_for};

const CPU_STEP: Quantity = Quantity::from_millis(10);
const CPU_MARGIN_PERCENT: i128 = 15;
/// Under `--margin`, what a killed pod is taken to have needed of its limit.
const OOM_PERCENT: i128 = 125;
const DAY: i64 = 86_400;

#[derive(Clone, Copy)]
pub struct Rule {
    /// The percentage to add to the largest peak, in place of the rule of learned sizes.
    pub margin: Option<u16>,
    /// A group with fewer runs gets no size.
    pub min_pods: u16,
}

/// How the rule would have done, had each pod been sized from all the pods before it.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backtest {
    pub pods: usize,
    pub over: usize,
    /// The total memory request of the tested pods that had one.
    pub requested: Quantity,
    pub sized: Quantity,
}

/// All that a size is made of.
#[derive(Clone, Copy, Default)]
pub struct PastUse {
    pub largest: Quantity,
    /// Zero if none was killed.
    pub killed_at: Quantity,
    pub runs: usize,
}

impl PastUse {
    pub fn with(mut self, run: &PastRun) -> Self {
        self.largest = self.largest.max(run.peak.unwrap_or_default());
        if run.was_oom_killed {
            self.killed_at = self.killed_at.max(run.peak.max(run.memory_limit).unwrap_or_default());
        }
        if run.peak.is_some() {
            self.runs += (run.seconds() / DAY).max(1) as usize;
        }
        self
    }

    /// The memory that was needed: the largest peak or, if that is more, 125% of the limit at an OOM kill.
    fn need(self) -> Quantity {
        self.largest.max(self.killed_at.scale(OOM_PERCENT, 100))
    }
}

impl Rule {
    pub fn memory(self, evidence: PastUse) -> Quantity {
        let size = match self.margin {
            Some(margin) => evidence.need().scale(100 + i128::from(margin), 100),
            None => request_for(evidence.largest, evidence.runs)
                .max(limit_after_kill(evidence.killed_at)),
        };
        size.ceil(Quantity::MI).max(Quantity::MI)
    }

    pub fn arithmetic(self, evidence: PastUse) -> String {
        let size = self.memory(evidence);
        let PastUse { largest, killed_at, runs } = evidence;
        let shown = |amount| readable("memory", amount);
        let sum = match self.margin {
            Some(margin) if evidence.need() > largest => format!(
                "{} that an OOM-killed pod needed (its limit or peak + 25%) + {margin}%",
                shown(evidence.need())
            ),
            Some(margin) => format!("{} at the largest peak + {margin}%", shown(largest)),
            None if size > request_for(largest, runs) || largest == Quantity::ZERO => {
                format!("twice the {} at which a pod was OOM-killed", shown(killed_at))
            }
            None => arithmetic(largest, runs),
        };
        format!("memory {sum} = {}", shown(size))
    }

    /// `runs` come oldest first.
    pub fn backtest(self, runs: &[&PastRun]) -> Backtest {
        let mut outcome = Backtest::default();
        let mut earlier = PastUse::default();
        for run in runs {
            let need = PastUse::default().with(run).need();
            if need > Quantity::ZERO && earlier.runs >= self.min_pods.into() {
                outcome.pods += 1;
                outcome.over += usize::from(need > self.memory(earlier));
                if let Some(request) = run.requests.memory {
                    outcome.requested += request;
                    outcome.sized += self.memory(earlier);
                }
            }
            earlier = earlier.with(run);
        }
        outcome
    }
}

/// What 95% of the pods stay under, and the request for that. Too little CPU only slows a pod.
pub fn cpu(runs: &[&PastRun]) -> Option<(Quantity, Quantity)> {
    let mut used: Vec<_> = runs.iter().filter_map(|run| run.cpu).collect();
    used.sort_unstable();
    let high = *used.get((used.len() * 95).div_ceil(100).checked_sub(1)?)?;
    Some((high, high.scale(100 + CPU_MARGIN_PERCENT, 100).ceil(CPU_STEP).max(CPU_STEP)))
}

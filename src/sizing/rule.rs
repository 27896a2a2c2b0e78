//! The arithmetic that turns kills and peaks into a size.

use super::evidence::{CpuEvidence, Evidence, MIN_RUNS, Shortage};
use crate::k8s::{quantity::Quantity, resources::RequestAndLimit};
use crate::policy::size_record::MAX_PEAKS;

/// Without `maxMemory`, a request or limit grows to at most this many times its author's.
pub const MAX_GROWTH: i128 = 4;
/// A request is lowered to no less than its author's divided by this.
const MAX_CUT: i128 = 4;
const CPU_PERCENT_WITH_MARGIN: i128 = 115;
const MIN_CPU: Quantity = Quantity::from_millis(50);

/// The request for a container whose largest of `runs` peaks is `largest`.
pub fn request_for(largest: Quantity, runs: usize) -> Quantity {
    let runs = runs.clamp(1, MAX_PEAKS) as i128;
    let with_margin = largest.scale(11 * runs + 20, 10 * runs);
    (with_margin + cushion(largest)).ceil(Quantity::MI).max(Quantity::MI)
}

fn cushion(largest: Quantity) -> Quantity {
    largest.scale(4, 1).min(Quantity::MI.scale(512, 1))
}

/// The sum of `request_for`, in words.
pub fn arithmetic(largest: Quantity, runs: usize) -> String {
    let shown = largest.ceil(Quantity::MI);
    let cushion = cushion(largest).ceil(Quantity::MI);
    let divisor = runs.min(MAX_PEAKS);
    format!("{shown} at the largest of {runs} peaks x (1.1 + 2/{divisor}) + {cushion}")
}

pub fn limit_after_kill(killed_at: Quantity) -> Quantity {
    killed_at.scale(2, 1)
}

/// The request that the peaks call for, and never under a quarter of `own` or under a size that
/// was too small. None if there are too few peaks.
pub fn lowered_request(own: Quantity, evidence: &Evidence) -> Option<Quantity> {
    if evidence.runs < MIN_RUNS {
        return None;
    }
    let Shortage { killed_at, evicted_at } = evidence.shortage;
    let floor = own.scale(1, MAX_CUT).ceil(Quantity::MI).max(killed_at).max(evicted_at);
    Some(request_for(evidence.largest, evidence.runs.into()).max(floor))
}

/// The request that the peaks call for, if one of them was above `own`.
pub fn raised_request(own: Quantity, evidence: &Evidence) -> Option<Quantity> {
    (evidence.runs >= MIN_RUNS && evidence.largest > own)
        .then(|| request_for(evidence.largest, evidence.runs.into()))
}

pub fn cpu_with_margin(cpu: CpuEvidence) -> Quantity {
    cpu.usual().scale(CPU_PERCENT_WITH_MARGIN, 100)
}

/// The CPU request that the means call for, and never under 50m or a quarter of `own`.
pub fn lowered_cpu(own: Quantity, cpu: CpuEvidence) -> Quantity {
    let quarter = Quantity::from_millis((own.millis() + MAX_CUT - 1) / MAX_CUT);
    cpu_with_margin(cpu).max(MIN_CPU).max(quarter)
}

/// The least mean that calls for this request.
pub fn cpu_mean_for(request: Quantity) -> Quantity {
    Quantity::from_millis(
        (request.millis() * 100 + CPU_PERCENT_WITH_MARGIN - 1) / CPU_PERCENT_WITH_MARGIN,
    )
}

/// A container's memory as its author gave it, which has a request.
#[derive(Clone, Copy, PartialEq)]
pub struct MemorySize {
    pub request: Quantity,
    pub limit: Option<Quantity>,
}

impl MemorySize {
    /// None for a container with no request, which is only advised.
    pub fn of(RequestAndLimit { request, limit }: RequestAndLimit) -> Option<Self> {
        let request = request.filter(|request| *request > Quantity::ZERO)?;
        Some(Self { request, limit })
    }

    /// The figure in which growth is reported: the limit or, if there is none, the request.
    pub fn most(self) -> Quantity {
        self.limit.unwrap_or(self.request)
    }

    /// The limit doubles after a kill, and the request keeps its ratio to it. An eviction raises
    /// the request. Neither passes `cap`, and neither goes down.
    pub fn grown(self, shortage: Shortage, cap: Self) -> Self {
        let doubled = limit_after_kill(shortage.killed_at);
        let limit = self.limit.map(|limit| doubled.min(cap.most()).max(limit));
        let request = self.request_beside(limit).max(shortage.evicted_at).min(cap.request);
        let request = request.min(limit.unwrap_or(request)).max(self.request);
        Self { request, limit }
    }

    /// The request that has the same ratio to a new limit.
    fn request_beside(self, limit: Option<Quantity>) -> Quantity {
        match (self.limit, limit) {
            (Some(old), Some(new)) if new > old && old == self.request => new,
            (Some(old), Some(new)) if new > old => {
                self.request.scale(new.millis(), old.millis().max(1)).ceil(Quantity::MI)
            }
            _ => self.request,
        }
    }

    /// The most that it may grow to.
    pub fn cap(self, max_memory: Option<Quantity>) -> Self {
        let most = |own: Quantity| max_memory.unwrap_or(own.scale(MAX_GROWTH, 1));
        Self { request: most(self.request), limit: self.limit.map(most) }
    }

    /// `step` of `steps` of the way to a larger size, in whole MiB.
    pub fn towards(self, larger: Self, step: i128, steps: i128) -> Self {
        if step >= steps {
            return larger;
        }
        let between = |from: Quantity, to: Quantity| {
            (from + (to - from).scale(step, steps)).floor(Quantity::MI).max(from)
        };
        Self {
            request: between(self.request, larger.request),
            limit: self.limit.zip(larger.limit).map(|(from, to)| between(from, to)),
        }
    }
}

impl From<MemorySize> for RequestAndLimit {
    fn from(MemorySize { request, limit }: MemorySize) -> Self {
        Self { request: Some(request), limit }
    }
}

//! What has been done about one pod. It only saves work: the Events and SizeRecords themselves
//! list what they tell of, so a new leader that starts with none of this repeats nothing.

use jiff::{SignedDuration, Timestamp};

use super::cluster_api::PendingEvent;
use crate::k8s::Str;
use crate::metrics::ClampOutcome;
use crate::report::notice::EventReason;
use crate::sizing::usage::{Overuse, Usage};

/// An Event about a resize at admission is news for this long.
pub const RESIZE_NEWS_LASTS: SignedDuration = SignedDuration::from_mins(10);
const MAX_OCCURRENCES: usize = 32;

#[derive(Clone, Default)]
pub struct Progress {
    /// The ids of the kills that are in its group's record.
    pub recorded_kills: Vec<Str>,
    /// The ids of the kills that have an Event, written or pending.
    pub reported_kills: Vec<Str>,
    /// Measured, and not yet recorded.
    pub usage: Vec<Usage>,
    /// Measured, and not yet acted on.
    pub overuses: Vec<Overuse>,
    pub restore: Option<Box<Restore>>,
    /// Set when a quota needs the memory that podberth added to the pod's request.
    pub must_return_growth: bool,
    pub resize_reported_at: Option<Timestamp>,
    pub wait: Option<Wait>,
    /// The resize that the kubelet has put off, once that has an Event.
    pub reported_stuck_resize: Option<Str>,
    pub replace: Option<ReplaceAttempts>,
    /// The outcomes of the pod's clamp that the metrics have already counted.
    pub clamp_outcomes: Vec<ClampOutcome>,
    /// At most one for each reason.
    pub events: Vec<PendingEvent>,
    /// Set after a request that failed.
    pub backoff: Option<Backoff>,
}

/// A request that podberth has tried to give back, and that has no Event yet.
#[derive(Clone)]
pub struct Restore {
    pub overuses: Vec<Overuse>,
    pub at: Timestamp,
    /// Why the request could not be restored.
    pub failure: Option<String>,
}

/// The scheduler has refused the pod.
#[derive(Clone)]
pub struct Wait {
    pub since: Timestamp,
    pub is_judged: bool,
    /// The last half hour of the wait that has an Event, counted from 0.
    pub reported_period: Option<i64>,
}

#[derive(Clone)]
pub struct ReplaceAttempts {
    pub first: Timestamp,
    pub backoff: Backoff,
    /// The kind of eviction blocker that an Event has already reported.
    pub reported_blocker: Option<&'static str>,
}

/// Pauses that double, from two seconds up to a minute.
#[derive(Clone, Copy)]
pub struct Backoff {
    pause: SignedDuration,
    pub until: Timestamp,
}

impl Backoff {
    pub fn after(last: Option<Self>, now: Timestamp) -> Self {
        let pause = last.map_or(SignedDuration::from_secs(2), |last| last.pause * 2);
        let pause = pause.min(SignedDuration::from_secs(60));
        Self { pause, until: now + pause }
    }
}

impl Progress {
    pub fn event(&self, reason: EventReason) -> Option<&PendingEvent> {
        self.events.iter().find(|event| event.notice.reason == reason)
    }

    /// The new words replace those of a pending Event of the same reason.
    pub fn add_event(&mut self, mut event: PendingEvent) {
        if let Some(older) = self.take_event(event.notice.reason) {
            event.since = older.since;
            event.occurrences.retain(|new| !older.occurrences.contains(new));
            event.occurrences.splice(..0, older.occurrences);
            event.occurrences.drain(..event.occurrences.len().saturating_sub(MAX_OCCURRENCES));
        }
        self.events.push(event);
    }

    pub fn take_event(&mut self, reason: EventReason) -> Option<PendingEvent> {
        let position = self.events.iter().position(|event| event.notice.reason == reason)?;
        Some(self.events.remove(position))
    }

    /// Whether forgetting it would lose nothing and repeat nothing.
    pub fn is_blank(&self, now: Timestamp) -> bool {
        self.recorded_kills.is_empty()
            && self.reported_kills.is_empty()
            && self.usage.is_empty()
            && self.overuses.is_empty()
            && self.restore.is_none()
            && !self.must_return_growth
            && self.resize_reported_at.is_none_or(|at| now.duration_since(at) > RESIZE_NEWS_LASTS)
            && self.wait.is_none()
            && self.reported_stuck_resize.is_none()
            && self.clamp_outcomes.is_empty()
            && self.events.is_empty()
    }
}

//! How many Events on pods may be written: so many a minute in a namespace, and so many in all.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use crate::controller::events::{MAX_IN_ALL, MAX_PER_NAMESPACE};
use crate::k8s::Str;

const MINUTE: SignedDuration = SignedDuration::from_secs(60);
/// The rest of a minute's Events come evenly, so that a storm never uses up what a quiet namespace needs.
const BURST: f64 = 30.0;
const PER_SECOND: f64 = (MAX_IN_ALL as f64 - BURST) / 60.0;

#[derive(Default)]
pub struct EventBudget {
    /// By namespace, when each Event of the last minute was written.
    written: BTreeMap<Str, VecDeque<Timestamp>>,
    /// How much of the burst was used up at `counted_at`.
    spent: f64,
    counted_at: Timestamp,
}

impl EventBudget {
    pub fn advance_to(&mut self, now: Timestamp) {
        let seconds = now.duration_since(self.counted_at).as_secs_f64().max(0.0);
        self.spent = (self.spent - seconds * PER_SECOND).max(0.0);
        self.counted_at = now;
        self.written.retain(|_, times| {
            times.retain(|time| now.duration_since(*time) < MINUTE);
            !times.is_empty()
        });
    }

    /// How many the namespace has had in the last minute. None if it may have no more just now.
    pub fn recent_use(&self, namespace: &Str) -> Option<usize> {
        let count = self.written.get(namespace).map_or(0, VecDeque::len);
        (count < MAX_PER_NAMESPACE && self.spent + 1.0 <= BURST).then_some(count)
    }

    pub fn take(&mut self, namespace: &Str) {
        self.spent += 1.0;
        self.written.entry(namespace.clone()).or_default().push_back(self.counted_at);
    }

    /// Returns one Event to the budget, when the Event turned out to be stored already.
    pub fn give_back(&mut self, namespace: &Str) {
        self.spent = (self.spent - 1.0).max(0.0);
        self.written.get_mut(namespace).and_then(VecDeque::pop_back);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::pods::queue::{FairQueue, PodId, Task};
    use crate::report::notice::EventReason;

    /// Each Event that is written in a minute, with the tenth of a second at which it is.
    fn written_in_a_minute(due: &[(String, i64)]) -> Vec<(Str, i64)> {
        let at = |tenth: i64| Timestamp::from_millisecond(100 * tenth).unwrap();
        let mut queue = FairQueue::default();
        for (number, (namespace, tenth)) in due.iter().enumerate() {
            let pod = PodId { namespace: namespace.into(), uid: number.to_string().into() };
            queue.set(&pod, Task::WriteEvent(EventReason::NeverFits), Some(at(*tenth)));
        }
        let mut budget = EventBudget::default();
        let mut written = Vec::new();
        for tenth in 0..600 {
            budget.advance_to(at(tenth));
            while let Some((pod, _)) = queue.start_turn(at(tenth), |own, _| budget.recent_use(own))
            {
                budget.take(&pod.namespace);
                queue.end_turn(&pod.namespace);
                written.push((pod.namespace, tenth));
            }
        }
        written
    }

    #[test]
    fn a_storm_keeps_to_the_limits_and_holds_up_no_quiet_namespace() {
        let mut due: Vec<_> =
            (0..10_000).map(|index| (format!("busy-{}", index % 100), 0)).collect();
        due.push(("quiet".to_owned(), 50));
        let written = written_in_a_minute(&due);
        assert!((MAX_IN_ALL - 5..=MAX_IN_ALL).contains(&written.len()), "{}", written.len());
        assert!(written.iter().any(|(namespace, tenth)| namespace == "quiet" && *tenth < 60));
        assert_eq!(
            written_in_a_minute(&vec![("busy".to_owned(), 0); 100]).len(),
            MAX_PER_NAMESPACE
        );
    }
}

//! Runs that are not worth a write of their own, and wait for their group's next.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{meter::TotalsByPool, usage::Usage};
use crate::k8s::Str;
use crate::policy::size_record::SizeGroupId;

/// The limit for each map in `HeldBack`. A full map is cleared, since most of its groups never run again.
const MAX_HELD: usize = 2_000;
const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Identifies the pods of one group whose authors ask for the same resources.
pub type KindOfWork = (SizeGroupId, u64);

#[derive(Default)]
pub struct HeldBack {
    /// A group that may never come again gets a record only with its second run.
    first_runs: BTreeMap<(Str, KindOfWork), Box<Usage>>,
    /// Runs that had no reading are written once an hour. This has when that last was.
    unsampled: BTreeMap<(Str, KindOfWork), (Timestamp, TotalsByPool)>,
}

impl HeldBack {
    /// What is to be recorded, now that a run has ended.
    pub fn pass(
        &mut self,
        key: (Str, KindOfWork),
        mut usage: Usage,
        may_be_one_off: bool,
        now: Timestamp,
    ) -> Vec<Usage> {
        if may_be_one_off && !usage.was_killed && !self.first_runs.contains_key(&key) {
            if self.first_runs.len() >= MAX_HELD {
                self.first_runs.clear();
            }
            self.first_runs.insert(key, Box::new(usage));
            return Vec::new();
        }
        if self.unsampled.len() >= MAX_HELD {
            self.unsampled.clear();
        }
        let first = self.first_runs.remove(&key);
        let is_news = !usage.containers.is_empty()
            || usage.was_killed
            || usage.is_live
            || usage.has_survived_grown;
        match self.unsampled.get_mut(&key) {
            Some((written, totals)) if !is_news && now.duration_since(*written) < HOUR => {
                totals.add_all(&usage.totals);
                return Vec::new();
            }
            Some((written, totals)) => {
                usage.totals.add_all(&std::mem::take(totals));
                *written = now;
            }
            None if is_news => {}
            None => drop(self.unsampled.insert(key, (now, TotalsByPool::default()))),
        }
        first.map(|first| *first).into_iter().chain([usage]).collect()
    }
}

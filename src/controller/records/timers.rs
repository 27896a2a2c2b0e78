//! Times how long each change has lasted on each node. A restart resets the timers, which
//! only delays a write.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::fleet::NodeInfo;
use crate::k8s::Str;

#[derive(Default)]
pub struct Timers {
    settle: Duration,
    now: Timestamp,
    /// By node and change: since when, and when it was last seen.
    running: HashMap<(Str, String), (Timestamp, Timestamp)>,
}

impl Timers {
    pub fn new(settle: Duration) -> Self {
        Self { settle, ..Self::default() }
    }

    /// A change that the last round did not see starts again from nothing.
    pub fn start_round(&mut self, now: Timestamp) {
        let last = std::mem::replace(&mut self.now, now);
        self.running.retain(|_, (_, seen)| *seen == last);
    }

    pub fn clear(&mut self) {
        self.running.clear();
    }

    /// Whether the change, which all these nodes show now, has held long enough on one of them.
    pub fn has_held(&mut self, change: &str, nodes: &[&NodeInfo]) -> bool {
        let mut has_held = false;
        for info in nodes {
            let key = (info.node.name.clone(), change.to_owned());
            let (since, seen) = self.running.entry(key).or_insert((self.now, self.now));
            *seen = self.now;
            has_held |= Duration::try_from(self.now.duration_since(*since))
                .is_ok_and(|held| held >= self.settle);
        }
        has_held
    }
}

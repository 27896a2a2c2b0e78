//! Bounds the log lines about pods.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const LINES_PER_SECOND: u64 = 20;

/// Keeps a storm of pods from flooding the log, or waiting on it.
pub struct LogLimit {
    start: Instant,
    second: AtomicU64,
    lines: AtomicU64,
}

impl Default for LogLimit {
    fn default() -> Self {
        Self { start: Instant::now(), second: AtomicU64::new(0), lines: AtomicU64::new(0) }
    }
}

impl LogLimit {
    pub fn allows(&self) -> bool {
        let second = self.start.elapsed().as_secs();
        if self.second.load(Relaxed) != second {
            self.second.store(second, Relaxed);
            self.lines.store(0, Relaxed);
        }
        self.lines.load(Relaxed) < LINES_PER_SECOND
            && self.lines.fetch_add(1, Relaxed) < LINES_PER_SECOND
    }
}

//! Which connection has been idle longest, and so gives way when there are too many.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use tokio::{sync::Notify, time::Instant};

const BUSY: u64 = u64::MAX;

pub struct Activity {
    epoch: Instant,
    /// In microseconds after the epoch.
    idle_since: AtomicU64,
    pub must_close: Notify,
}

impl Activity {
    pub fn set_busy(&self) {
        self.idle_since.store(BUSY, Relaxed);
    }

    pub fn set_idle(&self) {
        self.idle_since.store(self.epoch.elapsed().as_micros() as u64, Relaxed);
    }
}

pub struct Connections {
    epoch: Instant,
    open: Vec<Weak<Activity>>,
}

impl Connections {
    pub fn new() -> Self {
        Self { epoch: Instant::now(), open: Vec::new() }
    }

    pub fn add(&mut self) -> Arc<Activity> {
        let activity = Arc::new(Activity {
            epoch: self.epoch,
            idle_since: AtomicU64::new(0),
            must_close: Notify::new(),
        });
        activity.set_idle();
        self.open.retain(|other| other.strong_count() > 0);
        self.open.push(Arc::downgrade(&activity));
        activity
    }

    /// False if every one is answering a request.
    pub fn close_idlest(&self) -> bool {
        let idle = self
            .open
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|connection| connection.idle_since.load(Relaxed) != BUSY);
        let Some(idlest) = idle.min_by_key(|connection| connection.idle_since.load(Relaxed)) else {
            return false;
        };
        idlest.set_busy();
        idlest.must_close.notify_one();
        true
    }
}

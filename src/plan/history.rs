//! What each pod used, those that are long gone included.

use std::collections::BTreeMap;

use crate::k8s::{Str, amounts::PerResource, map::Labels, meta::Key, quantity::Quantity};

/// One container of one pod.
#[derive(Clone, Default)]
pub struct PastRun {
    /// None if it was never scraped.
    pub peak: Option<Quantity>,
    /// The most that its processes held, without the page cache.
    pub peak_rss: Option<Quantity>,
    /// The 95th percentile of its CPU use.
    pub cpu: Option<Quantity>,
    pub scrapes: u64,
    /// In Unix seconds.
    pub first_seen: Option<i64>,
    pub last_seen: Option<i64>,
    /// The sum of its memory samples, in bytes.
    pub sum: f64,
    /// Its last memory sample.
    pub last: Option<Quantity>,
    pub requests: PerResource<Option<Quantity>>,
    /// The highest memory limit under which it was OOM-killed.
    pub memory_limit: Option<Quantity>,
    pub was_oom_killed: bool,
    /// An init container that is no sidecar.
    pub is_init: bool,
}

impl PastRun {
    pub fn seconds(&self) -> i64 {
        self.last_seen.zip(self.first_seen).map_or(0, |(last, first)| (last - first).max(0))
    }

    /// Whether it ends at its peak, well above its mean, as a leak does.
    pub fn is_rising(&self) -> bool {
        let Some(peak) = self.peak else { return false };
        if self.scrapes < 10 {
            return false;
        }
        let mean = Quantity::whole((self.sum / self.scrapes as f64) as i128);
        self.last >= Some(peak.scale(99, 100)) && mean < peak.scale(95, 100)
    }
}

/// A kind and a name.
pub type Controller = (Str, Str);

#[derive(Default)]
pub struct PastPod {
    pub containers: BTreeMap<Str, PastRun>,
    pub owner: Option<Controller>,
    pub labels: Labels,
    pub annotations: Labels,
}

#[derive(Default)]
pub struct History {
    /// How long a time it covers.
    pub window_seconds: i64,
    pub pods: BTreeMap<Key, PastPod>,
    /// By namespace: a ReplicaSet's Deployment, or a Job's CronJob.
    pub parents: BTreeMap<(Str, Controller), Controller>,
}

//! What the leader's tasks share while it holds the Lease.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use kube::Client;

use super::ledger::Ledger;
use crate::cluster::view::View;
use crate::k8s::{Str, meta::Key, pod::Pod};
use crate::metrics::Metrics;
use crate::policy::spec::SizingMode;
use crate::simulate::successor;
use crate::sizing::runs::{Fact, Observation, Runs};
use crate::source::{api, kinds, latest::Latest};

const MAX_OBSERVATIONS_PER_NAMESPACE: usize = 500;
const MAX_OBSERVATIONS: usize = 5_000;

/// The pods that keep being killed, each with its uid and when to look at it next.
pub type KillLoops = BTreeMap<Key, (Str, Timestamp)>;

pub struct Leadership {
    pub client: Client,
    pub latest: Arc<Latest>,
    pub metrics: Arc<Metrics>,
    ledger: Mutex<Ledger>,
    learning: Mutex<Learning>,
}

#[derive(Default)]
pub struct Learning {
    pub runs: Runs,
    /// By namespace, kills first.
    pub unwritten: BTreeMap<Str, VecDeque<Observation>>,
    pub kill_loops: KillLoops,
}

impl Learning {
    pub fn queue(&mut self, mut observation: Observation, metrics: &Metrics) {
        // An oversized pod is read again at its turn, so that a tenant cannot fill the memory.
        observation.pod.take_if(|pod| {
            pod.check_size().is_err() || pod.meta.annotations.bytes > Some(32 << 10)
        });
        let in_all: usize = self.unwritten.values().map(VecDeque::len).sum();
        let queue = self.unwritten.entry(observation.key.namespace.clone()).or_default();
        if observation.facts.iter().any(|fact| matches!(fact, Fact::Kill(_))) {
            queue.push_front(observation);
        } else {
            queue.push_back(observation);
        }
        if queue.len() > MAX_OBSERVATIONS_PER_NAMESPACE
            || in_all >= MAX_OBSERVATIONS && queue.len() > 1
        {
            queue.pop_back();
            metrics.size_facts_dropped.inc();
        }
    }
}

/// Whether the same request may well work in a moment.
pub fn is_transient(error: &kube::Error) -> bool {
    api::status_code(error).is_none_or(|code| code == 409 || code == 429 || code >= 500)
}

impl Leadership {
    pub fn new(
        client: Client,
        latest: Arc<Latest>,
        metrics: Arc<Metrics>,
        told_until: Option<Timestamp>,
    ) -> Self {
        Self {
            client,
            latest,
            metrics,
            ledger: Mutex::new(Ledger::new(told_until)),
            learning: Mutex::default(),
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn learning(&self) -> MutexGuard<'_, Learning> {
        self.learning.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn sight(&self, view: &View, key: &Key, pod: &Arc<Pod>, is_deleted: bool) {
        let now = Timestamp::now();
        let kills = self.ledger().sight(view, (key, pod), is_deleted, now, &self.metrics);
        let Some((group, mode)) = successor::group_of(view, key, pod) else { return };
        let mut learning = self.learning();
        if let Some(observation) = learning.runs.sight(
            (key, pod),
            group,
            is_deleted,
            &kills,
            &view.size_records,
            now.as_second(),
        ) {
            learning.queue(observation, &self.metrics);
        }
        // Between two kills a pod with no readiness probe is ready for a moment, so that is left to the evictor.
        let is_looping = pod.details().status.kills.iter().any(|kill| kill.restarts >= 2);
        if is_looping
            && mode > SizingMode::Advise
            && !is_deleted
            && !pod.finished
            && pod.meta.controller().is_some()
        {
            learning.kill_loops.entry(key.clone()).or_insert((pod.details().uid.clone(), now));
        } else {
            learning.kill_loops.remove(key);
        }
    }

    /// None if it is gone, or another pod has its name.
    pub async fn read_pod(&self, key: &Key, uid: &Str) -> kube::Result<Option<Pod>> {
        let raw =
            api::of(&self.client, &kinds::pod::KIND, &key.namespace).get_opt(&key.name).await?;
        Ok(raw
            .and_then(|raw| kinds::pod::read(raw.json()).ok())
            .filter(|pod| pod.details().uid == *uid))
    }
}

//! One term as the leader. It has a thread and a client of its own, so that no tenant's pods can
//! hold up a review or the renewal of the Lease.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures::{StreamExt, stream::FuturesUnordered};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;

use super::reconciler::{Reconciler, ReconcilerOptions};
use super::{kube_api::KubeApi, quota_watch, record_store, sampler};
use crate::controller::priority;
use crate::metrics::Metrics;
use crate::source::{api, latest::Latest, pod_cache::PodUpdate};

/// Each turn is for a different namespace, and spends most of its time waiting for the API server.
const TURNS_AT_ONCE: usize = 16;
const POLL: Duration = Duration::from_millis(100);
const TIDY_PERIOD: Duration = Duration::from_secs(2);

/// What the Lease is to say.
#[derive(Clone, Copy, Default)]
pub struct TermStatus {
    /// Every kill before this time has its Event.
    pub reported_until: Option<Timestamp>,
    /// Set while samples are too far apart for a run to count.
    pub sample_gap: Option<SignedDuration>,
}

pub struct LeaderTerm {
    pub config: kube::Config,
    pub latest: Arc<Latest>,
    pub metrics: Arc<Metrics>,
    pub options: ReconcilerOptions,
    /// The last leader's `reported_until`.
    pub inherited: Option<Timestamp>,
    pub updates: mpsc::Receiver<PodUpdate>,
    pub status: watch::Sender<TermStatus>,
}

impl LeaderTerm {
    /// The work goes on until this future is dropped. It resolves only if that fails.
    pub async fn run(self) -> Result<()> {
        let (mut outcome, ended) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("pods".to_owned()).spawn(move || {
            priority::lower_for_this_thread();
            let result = runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = outcome.closed() => Ok(()),
                    result = self.work() => result,
                }
            });
            let _ = outcome.send(result);
        })?;
        ended.await?
    }

    async fn work(self) -> Result<()> {
        let Self { mut config, latest, metrics, options, inherited, mut updates, status } = self;
        // A disruption budget answers 429, which kube would else retry until the turn times out.
        config.default_retry = false;
        let api = KubeApi { client: api::client(config)?, latest };
        let reconciler = &Reconciler::new(api, options, inherited, Arc::clone(&metrics));
        let observe = async {
            while let Some(update) = updates.recv().await {
                reconciler.observe(&update);
            }
        };
        let tidy = async {
            loop {
                let reported_until = reconciler.tidy();
                status.send_modify(|status| status.reported_until = reported_until);
                sleep(TIDY_PERIOD).await;
            }
        };
        let on_round = |gap| status.send_modify(|status| status.sample_gap = gap);
        tokio::select! {
            () = observe => {}
            () = take_turns(reconciler) => {}
            () = tidy => {}
            () = sampler::keep_sampling(reconciler, &metrics, on_round) => {}
            () = sampler::keep_up_with_policies(reconciler) => {}
            () = quota_watch::keep_relieving_quotas(reconciler) => {}
            () = record_store::keep_deleting_expired(&reconciler.api.client) => {}
        }
        Ok(())
    }
}

async fn take_turns(reconciler: &Reconciler<KubeApi>) {
    let mut turns = FuturesUnordered::new();
    loop {
        while turns.len() < TURNS_AT_ONCE
            && let Some(turn) = reconciler.next_turn()
        {
            turns.push(reconciler.take_turn(turn));
        }
        tokio::select! {
            // Yield, or turns that make no request would keep this thread from reading the watch's updates.
            Some(()) = turns.next() => tokio::task::yield_now().await,
            () = sleep(POLL) => {}
        }
    }
}

//! Runs the work on pods in whichever replica holds the Lease.

mod lease;

use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::{mpsc, watch};
use tracing::info;

use super::pods::reconciler::ReconcilerOptions;
use super::pods::term::{LeaderTerm, TermStatus};
use crate::metrics::Metrics;
use crate::source::pod_cache::{self, PodUpdate};
use crate::source::{api, latest::Latest};
use lease::Election;

pub struct Leader {
    pub config: kube::Config,
    pub latest: Arc<Latest>,
    pub metrics: Arc<Metrics>,
    /// Where the pod cache is to send what it sees.
    pub updates: watch::Sender<Option<mpsc::Sender<PodUpdate>>>,
    pub options: ReconcilerOptions,
}

impl Leader {
    /// Resigns once `stopping` resolves.
    pub async fn run(self, stopping: impl Future<Output = ()>) -> Result<()> {
        let namespace = self.latest.ready().await.rules.settings.own_namespace().to_owned();
        let mut election = Election::new(&api::client(self.config.clone())?, &namespace);
        tokio::select! {
            () = stopping => {}
            failed = self.serve_terms(&mut election) => return failed,
        }
        self.step_down();
        election.resign().await;
        std::future::pending().await
    }

    async fn serve_terms(&self, election: &mut Election) -> Result<()> {
        loop {
            let inherited = election.win().await;
            info!("this replica leads");
            let (sender, updates) = mpsc::channel(8);
            let (status, latest_status) = watch::channel(TermStatus::default());
            let term = LeaderTerm {
                config: self.config.clone(),
                latest: Arc::clone(&self.latest),
                metrics: Arc::clone(&self.metrics),
                options: self.options,
                inherited,
                updates,
                status,
            };
            self.updates.send_replace(Some(sender));
            self.metrics.leader.set(1);
            let status_to_publish = || {
                let mut status = *latest_status.borrow();
                // While the watch is down, a kill may go unseen.
                if self.metrics.watch(pod_cache::NAME).healthy.get() != 1 {
                    status.reported_until = None;
                }
                status
            };
            tokio::select! {
                () = election.keep(status_to_publish) => {}
                ended = term.run() => { ended?; bail!("the work on pods ended") }
            }
            self.step_down();
            info!("this replica no longer leads");
        }
    }

    fn step_down(&self) {
        self.updates.send_replace(None);
        self.metrics.leader.set(0);
    }
}

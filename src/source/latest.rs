//! Where the view is published.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

use crate::cluster::{node_load::PodTotals, rules::Rules, view::View};

/// How long after a change a pod may still arrive at `/validate` that `/mutate` placed before it.
const RECENT: Duration = Duration::from_secs(5);
const MAX_RECENT: usize = 128;

/// The latest view, for any thread to read without waiting.
#[derive(Default)]
pub struct Latest {
    view: ArcSwapOption<View>,
    changes: tokio::sync::watch::Sender<()>,
    /// Rules that a change has replaced, each with the time of that. Oldest first.
    replaced: Mutex<VecDeque<(Instant, Rules)>>,
    /// From the pod cache.
    pod_totals: Mutex<Option<PodTotals>>,
}

impl Latest {
    /// There is none until every watch has synced.
    pub fn get(&self) -> Option<Arc<View>> {
        self.view.load_full()
    }

    pub fn set(&self, view: View) {
        self.store(view);
        self.changes.send_replace(());
        drop(self.replaced());
    }

    fn store(&self, mut view: View) {
        if let Some(totals) = &*self.pod_totals.lock().unwrap_or_else(PoisonError::into_inner) {
            view.pod_totals = Some(totals.clone());
        }
        self.view.store(Some(Arc::new(view)));
    }

    /// Pods come and go all the time, so this wakes nobody. It runs on the same thread as `set`.
    pub fn set_pod_totals(&self, totals: PodTotals) {
        *self.pod_totals.lock().unwrap_or_else(PoisonError::into_inner) = Some(totals);
        if let Some(view) = self.get() {
            self.store(View::clone(&view));
        }
    }

    /// Waits for the first view.
    pub async fn ready(&self) -> Arc<View> {
        let mut changes = self.changes();
        loop {
            if let Some(view) = self.get() {
                return view;
            }
            let _ = changes.changed().await;
        }
    }

    /// The rules that were recently replaced, after dropping any that are too old.
    fn replaced(&self) -> MutexGuard<'_, VecDeque<(Instant, Rules)>> {
        let mut replaced = self.replaced.lock().unwrap_or_else(PoisonError::into_inner);
        while replaced.len() > MAX_RECENT
            || replaced.front().is_some_and(|(when, _)| when.elapsed() > RECENT)
        {
            replaced.pop_front();
        }
        replaced
    }

    pub fn keep_replaced(&self, rules: Rules) {
        self.replaced().push_back((Instant::now(), rules));
    }

    /// The rules of the last few seconds, the current ones included.
    pub fn recent_rules(&self) -> Vec<Rules> {
        let mut recent: Vec<_> = self.replaced().iter().map(|(_, rules)| rules.clone()).collect();
        recent.extend(self.get().map(|view| view.rules.clone()));
        recent
    }

    pub fn changes(&self) -> tokio::sync::watch::Receiver<()> {
        self.changes.subscribe()
    }
}

//! Fills the view: from files, from one listing of a cluster, or from watches.

pub mod api;
pub mod documents;
pub mod snapshot;
pub mod state;
pub mod watch;

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use crate::cluster::View;

/// The latest view, for any thread to read without waiting.
#[derive(Default)]
pub struct Latest {
    view: ArcSwapOption<View>,
    changes: tokio::sync::watch::Sender<()>,
}

impl Latest {
    /// There is none until every watch has synced.
    pub fn get(&self) -> Option<Arc<View>> {
        self.view.load_full()
    }

    pub fn set(&self, view: View) {
        self.view.store(Some(Arc::new(view)));
        self.changes.send_replace(());
    }

    pub fn changes(&self) -> tokio::sync::watch::Receiver<()> {
        self.changes.subscribe()
    }
}

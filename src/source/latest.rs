//! Where the view is published.

use std::sync::Arc;

use arc_swap::ArcSwapOption;

use crate::cluster::view::View;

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

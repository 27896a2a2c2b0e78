//! A certificate from files that something else renews.

use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tracing::{info, warn};

use super::{identity::Identity, pair::Pair};

/// Polling sees Kubernetes' symlink swap, which a watch on the file would miss.
const POLL: Duration = Duration::from_secs(2);

pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Files {
    fn read(&self) -> Result<Pair> {
        let text = |path: &Path| {
            let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
            anyhow::Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
        };
        Ok(Pair { certificate: text(&self.certificate)?, key: text(&self.key)? })
    }

    /// Loads the pair unless it is the one in use.
    pub fn load(&self, identity: &Identity, in_use: &Pair) -> Result<Pair> {
        let pair = self.read()?;
        if pair != *in_use || !identity.is_set() {
            identity.set(&pair).with_context(|| {
                format!("{} and {}", self.certificate.display(), self.key.display())
            })?;
            info!(file = %self.certificate.display(), "loaded the certificate");
        }
        Ok(pair)
    }

    pub async fn keep_loaded(self, identity: Arc<Identity>, mut in_use: Pair) -> Result<()> {
        let mut last_problem = String::new();
        loop {
            tokio::time::sleep(POLL).await;
            let problem = self.load(&identity, &in_use).map(|pair| in_use = pair).err();
            let problem = problem.map(|error| format!("{error:#}")).unwrap_or_default();
            if !problem.is_empty() && problem != last_problem {
                warn!(cause = problem, "keeping the last good certificate");
            }
            last_problem = problem;
        }
    }
}

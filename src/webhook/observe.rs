//! Makes a decision seen: in metrics, the log, and an Event. None holds a pod's env or args.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use tracing::{debug, info};

use super::{Webhook, answer::Route, review::Review};
use crate::controller::events::Notice;
use crate::decide::{Decision, printable};
use crate::k8s::{amounts::Resource, pod::Pod};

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
    fn allows(&self) -> bool {
        let second = self.start.elapsed().as_secs();
        if self.second.load(Relaxed) != second {
            self.second.store(second, Relaxed);
            self.lines.store(0, Relaxed);
        }
        self.lines.load(Relaxed) < LINES_PER_SECOND
            && self.lines.fetch_add(1, Relaxed) < LINES_PER_SECOND
    }
}

impl Webhook {
    pub(super) fn observe(&self, route: Route, review: &Review<Pod>, decision: &Decision) {
        let Decision { denial, remarks, patch, .. } = decision;
        if let Some(denial) = denial {
            self.metrics.denial(denial.reason).inc();
        }
        for resource in Resource::ALL.into_iter().filter(|each| remarks.clamped[*each]) {
            self.metrics.clamps[resource].inc();
        }
        // Why a pod is unreadable may quote any part of it, so that goes to its creator alone.
        let Some(pod) = &review.object else { return };

        let (namespace, name, dry_run) =
            (review.namespace().as_str(), pod.meta.name_or_prefix(), review.dry_run);
        let reason = match denial {
            Some(_) => "Denied",
            None if remarks.clamped.memory || remarks.clamped.cpu => "Clamped",
            None if !remarks.warnings.is_empty() => "Warned",
            None => {
                return debug!(
                    namespace,
                    pod = name,
                    dry_run,
                    patched = !patch.is_empty(),
                    "admitted"
                );
            }
        };
        let message = || {
            let mut text = denial
                .as_ref()
                .map_or_else(|| remarks.warnings.join("; "), |denial| denial.message.clone());
            printable(&mut text);
            text
        };
        if self.log_limit.allows() {
            let name = &name[..name.floor_char_boundary(253)];
            info!(namespace, pod = name, dry_run, detail = message(), "{}", reason.to_lowercase());
        }
        // A controller reports a refusal by /validate itself, and a bare pod's creator saw all this.
        if let (Route::Mutate, false, Some((_, notices)), Some(owner)) =
            (route, dry_run, &self.cluster, pod.meta.controller())
        {
            let notice = Notice {
                namespace: namespace.into(),
                owner: owner.clone(),
                reason,
                message: message(),
            };
            if notices.try_send(notice).is_err() {
                self.metrics.events_dropped.inc();
            }
        }
    }
}

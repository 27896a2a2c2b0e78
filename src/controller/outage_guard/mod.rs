//! Maintains the webhooks that make the API server refuse a pod while podberth cannot place or check it.
//!
//! The chart creates their configuration with no webhooks, so no deploy tool owns the
//! webhooks, and an uninstall removes them.

mod conditions;
mod entries;
mod exemptions;
mod scopes;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingWebhook, ValidatingWebhookConfiguration,
};
use kube::{Api, Client, ResourceExt, api::Patch};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::{lost_a_race, patch_params};
use crate::cluster::rules::Rules;
use crate::k8s::Str;
use crate::metrics::Metrics;
use crate::source::published::{self, guard_name};
use crate::source::{api, latest::Latest, watch::follow_one};

/// The chart's webhook from which the guard's webhooks copy their `clientConfig` and system namespaces.
const TEMPLATE: &str = "pods.podberth.io";
const PERIOD: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(5);
/// The API server compiles the entries again at each write.
const SHORTEST_REST: Duration = Duration::from_millis(200);

pub struct OutageGuard {
    pub client: Client,
    /// The name of the chart's validating configuration.
    pub configuration: String,
    pub latest: Arc<Latest>,
    pub metrics: Arc<Metrics>,
}

#[derive(PartialEq)]
enum GuardState {
    Current,
    /// The chart's entry has no `caBundle` at the moment.
    NoTemplate,
    /// Another replica, with other flags or of another release, keeps undoing this one's writes.
    Contested,
}

/// What this replica wrote last, so that it does not fight another for the guard.
#[derive(Default)]
struct LastWrite {
    hasher: RandomState,
    /// A hash of the entries and the settings.
    content: u64,
    /// Set once that content has been written twice: the time before which it is not written again.
    rests_until: Option<Instant>,
}

impl LastWrite {
    fn is_resting(&self, content: u64) -> bool {
        self.content == content && self.rests_until.is_some_and(|until| Instant::now() < until)
    }

    fn record(&mut self, content: u64) {
        self.rests_until = (self.content == content).then(|| Instant::now() + PERIOD);
        self.content = content;
    }
}

impl OutageGuard {
    pub async fn run(self) -> Result<()> {
        let resource = api::resource(api::ADMISSION, "ValidatingWebhookConfiguration");
        let watch = |name: &str| follow_one(&self.client, &resource, "", name);
        let mut edits = futures::stream::select(
            watch(&self.configuration),
            watch(&guard_name(&self.configuration)),
        );
        let mut changes = self.latest.changes();
        let mut last_write = LastWrite::default();
        let mut done_for = None;
        let mut is_failing = false;
        // Use a fixed deadline, because a relative timeout would start again at each change of the view.
        let mut next_check = Instant::now() + PERIOD;
        loop {
            tokio::select! {
                _ = changes.changed() => {}
                _ = edits.next() => done_for = None,
                () = sleep_until(next_check) => {
                    done_for = None;
                    next_check = Instant::now() + RETRY;
                }
            }
            // Skip a stale view: a replica that has lost its watches would undo another replica's writes.
            let Some(view) = self.latest.get().filter(|view| !view.is_stale) else { continue };
            let daemons = view.fleet.daemons.iter();
            let with_daemon_sets: BTreeSet<_> =
                daemons.map(|daemon| daemon.key.namespace.clone()).collect();
            let inputs = Some((view.revision, with_daemon_sets.clone()));
            let rules = view.rules.clone();
            drop(view);
            if done_for == inputs {
                continue;
            }
            done_for = inputs;

            let reconciled = self.reconcile(&rules, &with_daemon_sets, &mut last_write);
            let outcome = timeout(4 * RETRY, reconciled).await;
            let pause = match outcome.context("the API server does not answer").flatten() {
                Ok(state) => {
                    is_failing = false;
                    self.metrics.guard_current.set((state == GuardState::Current).into());
                    if state == GuardState::Contested { RETRY } else { PERIOD }
                }
                Err(error) if error.downcast_ref().is_some_and(lost_a_race) => SHORTEST_REST,
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        warn!(
                            cause = api::describe(&*error),
                            "cannot keep the outage guard current"
                        );
                    }
                    self.metrics.guard_current.set(0);
                    RETRY
                }
            };
            next_check = Instant::now() + pause;
            sleep(SHORTEST_REST).await;
        }
    }

    async fn reconcile(
        &self,
        rules: &Rules,
        with_daemon_sets: &BTreeSet<Str>,
        last_write: &mut LastWrite,
    ) -> Result<GuardState> {
        let api = Api::<ValidatingWebhookConfiguration>::all(self.client.clone());
        let name = guard_name(&self.configuration);
        let (Some(chart), Some(guard)) =
            (api.get_opt(&self.configuration).await?, api.get_opt(&name).await?)
        else {
            anyhow::bail!(
                "the ValidatingWebhookConfigurations {} and {name} must both exist",
                self.configuration
            );
        };
        // A sync may have reset caBundle. It is back in a moment, and the stored entries still work.
        let is_template = |entry: &&ValidatingWebhook| {
            entry.name == TEMPLATE && entry.client_config.ca_bundle.is_some()
        };
        let template = chart.webhooks.iter().flatten().find(is_template);
        let state = if template.is_some() { GuardState::Current } else { GuardState::NoTemplate };
        let stored = guard.webhooks.as_deref().unwrap_or_default();
        let wanted = match template {
            Some(template) => entries::all(rules, with_daemon_sets, template)?,
            None => stored.to_vec(),
        };
        let settings = published::annotation(&rules.settings);
        if wanted == stored && guard.annotations().get(published::ANNOTATION) == Some(&settings) {
            return Ok(state);
        }

        let annotations = json!({published::ANNOTATION: settings});
        let mut patch: Value =
            json!({"metadata": {"annotations": annotations}, "webhooks": wanted});
        let content = last_write.hasher.hash_one(patch.to_string());
        // Do not repeat a write too soon, unless the guard is empty. No replica empties the guard, so a
        // deploy tool did that, and the webhooks must be restored at once.
        if last_write.is_resting(content) && !stored.is_empty() {
            return Ok(if wanted == stored { state } else { GuardState::Contested });
        }
        patch["metadata"]["resourceVersion"] = json!(guard.resource_version());
        api.patch(&name, &patch_params(), &Patch::Merge(patch)).await?;
        last_write.record(content);
        info!(configuration = name, "updated the outage guard");
        Ok(state)
    }
}

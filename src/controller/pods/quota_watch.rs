//! Watches for controllers whose pods a quota refuses.

use std::{collections::BTreeMap, time::Duration};

use futures::StreamExt;
use tokio::time::Instant;
use tracing::warn;

use super::quota_relief::{SpareGrowth, missing_memory};
use super::{cluster_api::ClusterApi, kube_api::KubeApi, reconciler::Reconciler};
use crate::k8s::{Str, event::Event, quantity::Quantity};
use crate::source::watch::{Update, follow};
use crate::source::{api, feed::Feed, kinds};

/// Each refusal costs a list of its namespace's pods, and a resize takes a moment to free the quota.
const PAUSE: Duration = Duration::from_secs(20);
const AT_ONCE: usize = 8;

pub async fn keep_relieving_quotas(reconciler: &Reconciler<KubeApi>) {
    let events = api::of(&reconciler.api.client, &kinds::event::KIND, "");
    let feed =
        Feed { fields: "reason=FailedCreate".to_owned(), ..Feed::whole(&kinds::event::KIND) };
    let updates = follow(move || std::future::ready(Ok(events.clone())), feed.params());
    let mut is_listing = true;
    let mut looked_at = BTreeMap::<Str, Instant>::new();
    let refusals = updates.filter_map(|update| {
        let mut refusal = None;
        match update {
            Update::ListStarted => is_listing = true,
            Update::ListEnded => is_listing = false,
            // A listed Event may be an hour old. A controller that is still refused writes another.
            Update::Applied(raw) if !is_listing => {
                let namespace = raw.key().namespace;
                looked_at.retain(|_, time| time.elapsed() < PAUSE);
                if !looked_at.contains_key(&namespace)
                    && reconciler.api.view().size_records.has_any_in(&namespace)
                    && let Ok(event) = serde_json::from_str::<Event>(raw.json())
                    && let Some(missing) = missing_memory(&event.message)
                {
                    looked_at.insert(namespace.clone(), Instant::now());
                    refusal = Some((namespace, missing));
                }
            }
            Update::Applied(_) | Update::Deleted(_) | Update::Failed(_) => {}
        }
        std::future::ready(refusal)
    });
    refusals
        .for_each_concurrent(AT_ONCE, |(namespace, missing)| {
            relieve(reconciler, namespace, missing)
        })
        .await;
}

async fn relieve(reconciler: &Reconciler<KubeApi>, namespace: Str, missing: Quantity) {
    let view = reconciler.api.view();
    let feed = Feed { namespace: namespace.clone(), ..Feed::whole(&kinds::pod::KIND) };
    let mut grown = Vec::new();
    let listed = feed.list(&reconciler.api.client, |raw| {
        if let Ok(pod) = kinds::pod::read(raw.json()) {
            grown.extend(SpareGrowth::of(&view, &raw.key(), &pod));
        }
    });
    match listed.await {
        Ok(_) => reconciler.relieve_quota(&namespace, grown, missing),
        Err(error) => {
            warn!(%namespace, %error, "cannot tell whether grown pods have filled its quota")
        }
    }
}

//! Samples memory use in the namespaces that ask for sizing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tracing::{info, warn};

use super::{cluster_api::ClusterApi, kube_api::KubeApi, reconciler::Reconciler};
use crate::k8s::{Str, meta::Key};
use crate::sizing::runs::{MAX_READING_AGE, longest_gap};
use crate::source::{api, feed::Feed, kinds, pod_cache::PodUpdate, pod_metrics};
use crate::{metrics::Metrics, policy::Policy};

const AT_ONCE: usize = 8;
const REQUEST_TIME: Duration = Duration::from_secs(10);
const POLICY_POLL: Duration = Duration::from_secs(1);

/// Calls `on_round` with how far apart the readings are, if that is too far for a run to count.
pub async fn keep_sampling(
    reconciler: &Reconciler<KubeApi>,
    metrics: &Metrics,
    on_round: impl Fn(Option<SignedDuration>),
) {
    let period = reconciler.options.sample_period;
    let mut ticks = interval(period.unsigned_abs());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut was_available = None;
    loop {
        ticks.tick().await;
        let started = Timestamp::now();
        let samples =
            stream::iter(reconciler.sampled_namespaces()).map(|own| sample(reconciler, own));
        let outcomes: Vec<_> = samples.buffer_unordered(AT_ONCE).collect().await;
        let failure = outcomes.iter().find_map(|outcome| outcome.as_ref().err());
        if !outcomes.is_empty()
            && was_available.replace(failure.is_none()) != Some(failure.is_none())
        {
            metrics.usage_available.set(failure.is_none().into());
            match failure {
                Some(cause) => warn!(
                    cause,
                    "cannot read metrics.k8s.io: pods still grow after a kill, and no peak is learnt"
                ),
                None => info!("sampling memory use from metrics.k8s.io"),
            }
        }
        let round = Timestamp::now().duration_since(started);
        let newest = outcomes.into_iter().flatten().flatten().max();
        let age = newest.map(|newest| started.duration_since(newest));
        let too_old = age.filter(|age| *age > MAX_READING_AGE.max(period));
        on_round(if round > longest_gap(period) { Some(round) } else { too_old });
    }
}

/// Returns the time of the newest reading.
async fn sample(
    reconciler: &Reconciler<KubeApi>,
    namespace: Str,
) -> Result<Option<Timestamp>, String> {
    let mut newest = None;
    let read = pod_metrics::read(&reconciler.api.client, &namespace, |name, reading| {
        newest = newest.max(Some(reading.at));
        reconciler.add_reading(&Key { namespace: namespace.clone(), name }, &reading);
    });
    let outcome = match timeout(REQUEST_TIME, read).await {
        Ok(outcome) => outcome.map_err(|error| api::describe(&error)),
        Err(_) => Err("it does not answer".to_owned()),
    };
    reconciler.end_sample(&namespace, outcome.is_ok());
    outcome.map(|()| newest)
}

/// The watch shows a pod only when it changes. So when a namespace's sizing changes, as when a
/// member turns on `Grow` after a kill, its pods are looked at again.
pub async fn keep_up_with_policies(reconciler: &Reconciler<KubeApi>) {
    let view = reconciler.api.view();
    let mut known: BTreeMap<Str, Vec<Arc<Policy>>> = view.rules.sizing_policies().collect();
    let mut revision = view.revision;
    drop(view);
    loop {
        sleep(POLICY_POLL).await;
        let view = reconciler.api.view();
        if std::mem::replace(&mut revision, view.revision) == view.revision {
            continue;
        }
        let before = std::mem::replace(&mut known, view.rules.sizing_policies().collect());
        drop(view);
        for namespace in before.keys().filter(|namespace| !known.contains_key(*namespace)) {
            reconciler.stop_sampling(namespace);
        }
        let changed =
            known.iter().filter(|(namespace, policies)| before.get(*namespace) != Some(policies));
        stream::iter(changed)
            .for_each_concurrent(AT_ONCE, |(own, _)| observe_all(reconciler, own))
            .await;
    }
}

async fn observe_all(reconciler: &Reconciler<KubeApi>, namespace: &Str) {
    let feed = Feed { namespace: namespace.clone(), ..Feed::whole(&kinds::pod::KIND) };
    let listed = feed.list(&reconciler.api.client, |raw| {
        if let Ok(pod) = kinds::pod::read(raw.json()) {
            reconciler.observe(&PodUpdate::Pod {
                key: raw.key(),
                pod: Arc::new(pod),
                is_deleted: false,
            });
        }
    });
    if let Err(error) = listed.await {
        warn!(%namespace, %error, "its new sizing applies to each pod only once that changes");
    }
}

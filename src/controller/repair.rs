//! Carries out `repair`'s plan. Each action is checked again, against the cluster as it is by then.

use std::time::Duration;

use anyhow::Result;
use hyper::{Request, header::CONTENT_TYPE};
use kube::Client;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::evict::{dry_run_replacement, evict};
use crate::cluster::{settings::Settings, view::View, workloads::Workloads};
use crate::decide::{patch::Patch, validate};
use crate::k8s::{meta::Key, pod::Pod};
use crate::report::audit::repair::{Action, ActionResult, Verb, outcome_of};
use crate::report::audit::violation;
use crate::report::eviction_check::{Allowances, EvictionBlocker, Replicas, may_evict};
use crate::report::question::Question;
use crate::schedule::{constraints::Constraints, node_match, occupancy::Occupancy};
use crate::source::state::{Loader, State};
use crate::source::{api, family, feed::Coverage, question::ask};

const POLL: Duration = Duration::from_millis(500);
/// A PodDisruptionBudget's status lags a moment behind its pods.
const BUDGET_TIME: Duration = Duration::from_secs(5);
/// Long enough for the lock of a run that died to become stale.
const LOCK_TIME: Duration = Duration::from_secs(30);
/// Tolerations are added from one reading of the cluster for this long, or five times what it took.
const FRESH_TIME: Duration = Duration::from_secs(2);

pub struct Repairer {
    client: Client,
    settings: Settings,
    allowances: Allowances,
    /// How long a replacement may take.
    patience: Duration,
    /// The last reading, and until when it serves.
    state: Option<(State, Instant)>,
}

type ResultAndDetail = (ActionResult, String);

impl Repairer {
    pub fn new(
        client: Client,
        settings: Settings,
        allowances: Allowances,
        patience: Duration,
    ) -> Self {
        Self { client, settings, allowances, patience, state: None }
    }

    pub async fn carry_out(&mut self, action: &mut Action) {
        (action.result, action.detail) = match self.attempt(action).await {
            Ok(report) => report,
            Err(error) => (ActionResult::Failed, api::describe(&*error)),
        };
    }

    async fn attempt(&mut self, action: &Action) -> Result<ResultAndDetail> {
        let (state, serves_until) = match self.state.take() {
            Some((state, until))
                if action.action == Verb::AddToleration && Instant::now() < until =>
            {
                (state, until)
            }
            Some(_) | None => {
                let mut loader = Loader::new(&self.settings, Coverage::Everything);
                let started = Instant::now();
                loader.add_cluster(&self.client, |_| {}).await?;
                (loader.finish("default"), Instant::now() + FRESH_TIME.max(started.elapsed() * 5))
            }
        };
        let key = action.key();
        let State { view, workloads, .. } = &state;
        let is_same = |pod: &&Pod| {
            pod.details().uid == action.uid && violation::is_placed_and_sized(view, &key, pod)
        };
        let report = match (workloads.pods.get(&key).filter(is_same), action.action) {
            (None, _) => Ok(outcome_of(&EvictionBlocker::Gone)),
            (Some(pod), Verb::AddToleration) => self.tolerate(view, &key, pod).await,
            (Some(pod), Verb::Evict) => self.move_pod(view, workloads, &key, pod).await,
        };
        self.state = Some((state, serves_until));
        report
    }

    async fn tolerate(&self, view: &View, key: &Key, pod: &Pod) -> Result<ResultAndDetail> {
        let mut admitted = pod.spec.clone();
        admitted.placement.tolerations = violation::admitted_tolerations(view, key, pod);
        let mut patch: Vec<Value> =
            serde_json::from_slice(Patch::between(pod, &pod.spec, &admitted).json())?;
        if patch.is_empty() {
            return Ok((ActionResult::Skipped, "it lacks no toleration now".to_owned()));
        }
        patch.insert(0, json!({"op": "test", "path": "/metadata/uid", "value": pod.details().uid}));
        let request =
            Request::patch(format!("/api/v1/namespaces/{}/pods/{}", key.namespace, key.name))
                .header(CONTENT_TYPE, "application/json-patch+json")
                .body(serde_json::to_vec(&patch)?)?;
        self.client.request_text(request).await?;
        let added = admitted
            .placement
            .tolerations
            .iter()
            .filter(|given| !pod.spec.placement.tolerations.contains(given));
        Ok((ActionResult::Done, added.map(ToString::to_string).collect::<Vec<_>>().join(", ")))
    }

    async fn move_pod(
        &self,
        view: &View,
        workloads: &Workloads,
        key: &Key,
        pod: &Pod,
    ) -> Result<ResultAndDetail> {
        if violation::misplacement(view, key, pod).is_none() {
            return Ok((ActionResult::Skipped, "it is not misplaced now".to_owned()));
        }
        let occupancy = Occupancy::with_running_pods(view, workloads);
        if let Err(blocker) =
            may_evict(&occupancy, &Replicas::of(workloads), key, pod, self.allowances)
        {
            return Ok(outcome_of(&blocker));
        }
        match dry_run_replacement(&self.client, key, pod).await? {
            Err(blocker) => return Ok(outcome_of(&blocker)),
            Ok(Some(next)) if could_return(view, key, pod, &next) => {
                return Ok(outcome_of(&EvictionBlocker::Unplaced));
            }
            // A quota refused the dry run, so the replacement's placement is unknown. Check that podberth is
            // answering, and so will place the replacement.
            Ok(None)
                if ask::<IgnoredAny>(&self.client, &key.namespace, &Question::Status)
                    .await?
                    .is_err() =>
            {
                return Ok(outcome_of(&EvictionBlocker::Unplaced));
            }
            Ok(_) => {}
        }
        if let Err(blocker) = self.evict_patiently(key, pod).await? {
            return Ok(outcome_of(&blocker));
        }
        let Some((new_key, new)) = self.await_replacement(workloads, key, pod).await? else {
            return Ok((
                ActionResult::Failed,
                format!("it was evicted, and no replacement was up within {:?}", self.patience),
            ));
        };
        let detail =
            format!("replaced by {} on node {}", new_key.name, new.spec.placement.node_name);
        if violation::misplacement(view, &new_key, &new).is_some() {
            return Ok((
                ActionResult::Failed,
                format!("{detail}, which is misplaced too: is the webhook running?"),
            ));
        }
        Ok((ActionResult::Done, detail))
    }

    async fn evict_patiently(&self, key: &Key, pod: &Pod) -> Result<Result<(), EvictionBlocker>> {
        let started = Instant::now();
        loop {
            match evict(&self.client, key, pod, self.allowances).await? {
                Err(EvictionBlocker::Budget) if started.elapsed() < BUDGET_TIME => {}
                Err(EvictionBlocker::Locked) if started.elapsed() < LOCK_TIME => {}
                outcome => return Ok(outcome),
            }
            sleep(POLL).await;
        }
    }

    /// Waits for a new pod of the same owner to have a node, and to be ready if the old one was.
    async fn await_replacement(
        &self,
        before: &Workloads,
        key: &Key,
        old: &Pod,
    ) -> Result<Option<(Key, Pod)>> {
        let owner_uid = |pod: &Pod| pod.meta.controller().map(|owner| owner.uid.clone());
        let is_replacement = |(key, new): &(Key, Pod)| {
            owner_uid(new) == owner_uid(old)
                && before.pods.get(key).is_none_or(|known| known.details().uid != new.details().uid)
                && !new.spec.placement.node_name.is_empty()
                && (new.details().status.is_ready || !old.details().status.is_ready)
        };
        let deadline = Instant::now() + self.patience;
        while Instant::now() < deadline {
            sleep(POLL).await;
            let family = family::read(&self.client, &key.namespace, old, None).await?;
            let found = family.pods.into_iter().find(is_replacement);
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

/// Whether the webhook missed the replacement, as it may where a namespace admits unplaced pods.
fn could_return(view: &View, key: &Key, old: &Pod, next: &Pod) -> bool {
    let old_node = view.fleet.node(&old.spec.placement.node_name);
    old_node
        .is_some_and(|node| node_match::accepts(Constraints::new(&next.spec.placement, &[]), node))
        || validate::placement(view, &view.rules.namespace(&key.namespace), next).is_err()
}

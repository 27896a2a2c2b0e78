//! Carries out `repair`'s plan. Each step checks the pod's uid, so a second run is safe.

use std::time::Duration;

use anyhow::Result;
use hyper::{Request, header::CONTENT_TYPE};
use kube::Client;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::{meta::Key, pod::Pod};
use crate::report::audit::breach::{self, Kind};
use crate::report::audit::repair::{Action, Outcome, Verb, is_sibling, why_not_evict};
use crate::schedule::now::occupancy::Occupancy;
use crate::source::{api, feed::Feed, kinds};

const POLL: Duration = Duration::from_millis(500);
/// A budget's status trails its pods by a moment.
const BUDGET_TIME: Duration = Duration::from_secs(5);

pub struct Repairer<'a> {
    pub client: Client,
    pub view: &'a View,
    pub workloads: Workloads,
    /// How long a replacement may take.
    pub patience: Duration,
    /// Evicted pods that were not replaced well, and whose siblings therefore stay.
    pub unreplaced: Vec<(Key, Pod)>,
}

impl Repairer<'_> {
    pub async fn carry_out(&mut self, action: &mut Action) {
        let key = action.key();
        let Some(pod) = self.workloads.pods.get(&key).cloned() else { return };
        let outcome = match action.action {
            Verb::AddToleration => self.tolerate(action, &pod).await,
            Verb::Evict => self.move_pod(&key, &pod).await,
        };
        (action.result, action.detail) =
            outcome.unwrap_or_else(|error| (Outcome::Failed, api::describe(&*error)));
    }

    async fn send(
        &self,
        method: &str,
        key: &Key,
        subresource: &str,
        body: &Value,
    ) -> kube::Result<Value> {
        let path = format!("/api/v1/namespaces/{}/pods/{}{subresource}", key.namespace, key.name);
        let content =
            if method == "PATCH" { "application/json-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content);
        self.client
            .request(request.body(body.to_string().into_bytes()).map_err(kube::Error::HttpError)?)
            .await
    }

    async fn tolerate(&self, action: &Action, pod: &Pod) -> Result<(Outcome, String)> {
        let mut patch =
            vec![json!({"op": "test", "path": "/metadata/uid", "value": pod.details().uid})];
        if pod.spec.placement.tolerations.is_empty() {
            patch.push(json!({"op": "add", "path": "/spec/tolerations", "value": []}));
        }
        // The first toleration that matches a taint decides how long the pod may stay.
        patch.extend(
            action
                .tolerations
                .iter()
                .map(|added| json!({"op": "add", "path": "/spec/tolerations/0", "value": added})),
        );
        self.send("PATCH", &action.key(), "", &patch.into()).await?;
        let added: Vec<_> = action.tolerations.iter().map(ToString::to_string).collect();
        Ok((Outcome::Done, added.join(", ")))
    }

    async fn move_pod(&mut self, key: &Key, pod: &Pod) -> Result<(Outcome, String)> {
        if let Some((other, _)) = self
            .unreplaced
            .iter()
            .find(|(other, gone)| other.namespace == key.namespace && is_sibling(pod, gone))
        {
            return Ok((Outcome::Skipped, format!("{} was not replaced well", other.name)));
        }
        // Earlier replacements have taken room since the plan was made.
        if let Some(why) = why_not_evict(&Occupancy::new(self.view, &self.workloads), key, pod) {
            return Ok((Outcome::Skipped, why));
        }
        if !self.evict(key, pod).await? {
            return Ok((
                Outcome::Blocked,
                "a PodDisruptionBudget allows no eviction now".to_owned(),
            ));
        }
        self.unreplaced.push((key.clone(), pod.clone()));
        let Some((new_key, new)) = self.replacement(key, pod).await? else {
            return Ok((
                Outcome::Failed,
                format!("it was evicted, and no replacement was up within {:?}", self.patience),
            ));
        };
        let is_misplaced = breach::of(self.view, &new_key, &new)
            .iter()
            .any(|breach| breach.kind == Kind::Misplaced);
        let detail =
            format!("replaced by {} on node {}", new_key.name, new.spec.placement.node_name);
        self.workloads.pods.insert(new_key, new);
        if is_misplaced {
            return Ok((
                Outcome::Failed,
                format!("{detail}, which is misplaced too: is the webhook running?"),
            ));
        }
        self.unreplaced.pop();
        Ok((Outcome::Done, detail))
    }

    /// False if a budget refuses.
    async fn evict(&self, key: &Key, pod: &Pod) -> kube::Result<bool> {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"name": key.name, "namespace": key.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.details().uid}},
        });
        let deadline = Instant::now() + BUDGET_TIME;
        while Instant::now() < deadline {
            // The client itself retries a 429 for a while.
            match timeout(2 * BUDGET_TIME, self.send("POST", key, "/eviction", &eviction)).await {
                Ok(Ok(_)) => return Ok(true),
                Ok(Err(error)) if !api::has_code(&error, 429) => return Err(error),
                _ => sleep(POLL).await,
            }
        }
        Ok(false)
    }

    /// Waits for a new pod of the same owner to have a node, and to be ready if the old one was.
    async fn replacement(&self, key: &Key, old: &Pod) -> Result<Option<(Key, Pod)>> {
        let feed = Feed { namespace: key.namespace.clone(), ..Feed::whole(&kinds::pod::KIND) };
        let deadline = Instant::now() + self.patience;
        while Instant::now() < deadline {
            sleep(POLL).await;
            let mut found = None;
            let listed = feed.list(&self.client, |raw| {
                let (key, Ok(new)) = (raw.key(), kinds::pod::read(raw.json())) else { return };
                let is_new = self
                    .workloads
                    .pods
                    .get(&key)
                    .is_none_or(|known| known.details().uid != new.details().uid);
                let is_up = !new.spec.placement.node_name.is_empty()
                    && (new.details().is_ready || !old.details().is_ready);
                if is_new && is_up && is_sibling(old, &new) {
                    found = Some((key, new));
                }
            });
            listed.await?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

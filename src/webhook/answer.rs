//! From a request to its answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::http::{HeaderValue, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use kube::api::ListParams;
use tracing::{debug, error};

use super::body::{self, Received};
use super::refusal::{Refusal, not_a_review};
use super::state::{Route, Webhook};
use super::{observe, policies, question, question::Asked, response};
use crate::cluster::view::View;
use crate::decide::finding::{Denial, Finding};
use crate::decide::{self, cost, decision::Decision, request, validate};
use crate::k8s::review::{Operation, Review};
use crate::k8s::{Str, json::decode, node::WireNode};
use crate::k8s::{meta::annotation, names, pod::Pod, unread};
use crate::metrics::{Outcome, RefusalCause};
use crate::policy::namespace::Namespace;
use crate::source::{api, kinds};

const LOOKUP_TIME: Duration = Duration::from_secs(2);
/// How long this replica waits to see a change that the replica which mutated the pod has seen.
const CATCH_UP_TIME: Duration = Duration::from_secs(1);
/// A tenant can change its PodPolicies all the time, and each try costs about as much as a review.
const MAX_EARLIER_RULES: usize = 16;

/// How far a request got on one thread.
enum ReviewProgress {
    Answered(Vec<u8>),
    Question(Box<Asked>),
    /// The review must be worked out again, in the lane for costly ones.
    TooCostly,
}

#[derive(Clone, Copy, PartialEq)]
enum Thread {
    ForOrdinaryReviews,
    InLane,
}

pub async fn handle(webhook: &Arc<Webhook>, route: Route, request: Request) -> Response {
    let answered = read_and_answer(webhook, route, request).await;
    match answered {
        Ok(json) => {
            let mut response = Response::new(json.into());
            response
                .headers_mut()
                .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            response
        }
        Err(refusal) => {
            // The message may quote the body, so only its kind is logged.
            debug!(cause = ?refusal.0, "refused a request");
            webhook.metrics.refusal(refusal.0).inc();
            refusal.into_response()
        }
    }
}

async fn read_and_answer(
    webhook: &Arc<Webhook>,
    route: Route,
    request: Request,
) -> Result<Vec<u8>, Refusal> {
    let started = Instant::now();
    let body = body::read(request, &webhook.budget).await?;
    let mut progress = ReviewProgress::TooCostly;
    if !body.is_large() {
        progress = webhook.answer(route, &body, started, Thread::ForOrdinaryReviews).await?;
    }
    if let ReviewProgress::TooCostly = progress {
        progress = Box::pin(answer_in_lane(webhook, route, body, started)).await?;
    }
    match progress {
        ReviewProgress::Answered(answer) => Ok(answer),
        ReviewProgress::Question(asked) => Ok(Box::pin(question::answer(webhook, *asked)).await),
        ReviewProgress::TooCostly => {
            Err(Refusal(RefusalCause::Busy, "the review is too costly".into()))
        }
    }
}

async fn answer_in_lane(
    webhook: &Arc<Webhook>,
    route: Route,
    body: Received,
    started: Instant,
) -> Result<ReviewProgress, Refusal> {
    let namespace = body.namespace();
    let bytes = body.len();
    let runtime = tokio::runtime::Handle::current();
    let shared = Arc::clone(webhook);
    let work = move || runtime.block_on(shared.answer(route, &body, started, Thread::InLane));
    webhook.costly_reviews.run(&namespace, bytes, work).await?
}

impl Webhook {
    async fn answer(
        &self,
        route: Route,
        body: &Received,
        started: Instant,
        thread: Thread,
    ) -> Result<ReviewProgress, Refusal> {
        let text = body.text()?;
        let view = || {
            self.latest.get().ok_or_else(|| {
                Refusal(RefusalCause::NotReady, "the watches have not synced yet".to_owned())
            })
        };
        if route == Route::ValidatePolicy {
            if thread == Thread::ForOrdinaryReviews {
                return Ok(ReviewProgress::TooCostly);
            }
            return policies::answer(text, &*view()?).map(ReviewProgress::Answered);
        }
        let unread = if route == Route::Mutate { unread::BY_MUTATE } else { unread::BY_VALIDATE };
        let lean = unread::emptied(text, unread);
        let (mut review, mut problem) = Review::with_pod(&lean).map_err(not_a_review)?;
        // A resize goes through the rules for sizes, as a new pod does.
        if review.pod_operation() == Some(Operation::Resize) {
            (review, problem) = Review::with_pod(text).map_err(not_a_review)?;
        }
        let view = view()?;
        if route == Route::Mutate
            && let Some(asked) = Asked::of(&review, &view)
        {
            return Ok(ReviewProgress::Question(Box::new(asked)));
        }
        if thread == Thread::ForOrdinaryReviews
            && let Some(pod) = &review.object
            && cost::is_high(&view, review.namespace(), pod)
        {
            return Ok(ReviewProgress::TooCostly);
        }
        let (outcome, decision) = self.judge(route, &review, problem, &view).await?;
        let warnings = decision.warnings();
        observe::decision(self, route, &review, &decision, &warnings);
        let answer = response::body(&review, &decision, &warnings);
        let metrics =
            if route == Route::Mutate { &self.metrics.mutate } else { &self.metrics.validate };
        metrics.observe(outcome, started.elapsed().as_secs_f64());
        Ok(ReviewProgress::Answered(answer))
    }

    async fn judge(
        &self,
        route: Route,
        review: &Review<'_, Pod>,
        problem: Option<String>,
        view: &View,
    ) -> Result<(Outcome, Decision), Refusal> {
        let operation = review.pod_operation();
        let name = review.namespace();
        if operation
            .is_none_or(|operation| route == Route::Mutate && operation != Operation::Create)
        {
            return Ok((Outcome::Skipped, Decision::default()));
        }
        if view.rules.settings.is_system(name) {
            return Ok((Outcome::Unchanged, Decision::default()));
        }
        // Where taints are restricted, `/validate` denies a pod that it cannot read. The API server has found
        // the pod valid, so admitting it unchecked would bypass the restriction.
        let guards = route == Route::Validate && view.rules.restricts_taints();
        let Some(pod) = &review.object else {
            let problem = problem.unwrap_or_else(|| "the request has no object".to_owned());
            return Ok((
                Outcome::Unreadable,
                undecided(format!("cannot read this pod: {problem}"), guards),
            ));
        };
        let fetched;
        let namespace = match view.rules.namespaces.get(name) {
            Some(known) => known,
            None => {
                fetched = Box::pin(self.fetch_namespace(name, view)).await?;
                &fetched
            }
        };
        let request = request::Request { pod, namespace, user: review.user(), is_manifest: false };
        let is_new = operation == Some(Operation::Create);
        let with_new_node;
        let view = match request.target_node() {
            // Look up an unknown node on both routes, because `/validate` sees a new pod
            // only once the outage guard selects it.
            Some(node)
                if is_new
                    && view.rules.restricts_taints()
                    && !view.node_taints.contains_key(node) =>
            {
                with_new_node = Box::pin(self.with_node(node, view)).await?;
                &with_new_node
            }
            Some(_) | None => view,
        };
        let before = review.old_object.as_deref();
        let must_deny = guards || namespace.is_required();
        let (outcome, decision) = catching_panics(must_deny, || match (route, operation) {
            (Route::Mutate, _) => decide::decide(view, request),
            (_, Some(Operation::Resize)) => decide::resize::judge(view, request, before),
            (_, Some(Operation::Update)) => validate::update(view, request, before),
            _ => validate::new_pod(view, request),
        });
        let has_met_mutate =
            route == Route::Validate || pod.meta.annotations.get(annotation::POLICIES).is_some();
        if is_new
            && has_met_mutate
            && decision.denial.as_ref().is_some_and(Denial::is_about_placement)
            && request.exemption(view).is_none()
            && let Some(other) = Box::pin(self.view_that_placed(view, request)).await
        {
            let namespace = &other.rules.namespace(name);
            return Ok(catching_panics(must_deny, || match route {
                Route::Mutate => decide::decide(&other, request::Request { namespace, ..request }),
                _ => Decision::default(),
            }));
        }
        Ok((outcome, decision))
    }

    /// Finds a view with the rules under which `/mutate` placed the pod, since a policy or label may change
    /// between two reviews of one pod.
    async fn view_that_placed(&self, view: &View, request: request::Request<'_>) -> Option<View> {
        let mut changes = self.latest.changes();
        let deadline = Instant::now() + CATCH_UP_TIME;
        let mut tried = vec![view.rules.clone()];
        loop {
            for rules in self.latest.recent_rules().into_iter().rev() {
                let namespace = &request.namespace.name;
                if tried.iter().any(|known| known.places_like_in(&rules, namespace)) {
                    continue;
                }
                let other = View { rules, ..view.clone() };
                if validate::was_placed_under(&other, view, request) {
                    return Some(other);
                }
                if tried.len() == MAX_EARLIER_RULES || Instant::now() > deadline {
                    return None;
                }
                tried.push(other.rules);
            }
            self.cluster.as_ref()?;
            tokio::time::timeout_at(deadline.into(), changes.changed()).await.ok()?.ok()?;
        }
    }

    /// For a node that joined so recently that the watch has not shown it.
    async fn with_node(&self, name: &Str, view: &View) -> Result<View, Refusal> {
        let mut view = view.clone();
        let Some(client) = self.client_to_look_up(name) else {
            return Ok(view);
        };
        let nodes = api::of(client, &kinds::node::KIND, "");
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        let Ok(Ok(listed)) = tokio::time::timeout(LOOKUP_TIME, nodes.list(&named)).await else {
            return Err(Refusal(RefusalCause::NotReady, format!("cannot look up node {name}")));
        };
        for wire in listed.items.iter().filter_map(|raw| decode::<WireNode>(raw.json()).ok()) {
            let node = wire.into_node(&view.rules.settings.conventions);
            view.node_taints.insert(name.clone(), node.profile.taints.as_slice().into());
        }
        Ok(view)
    }

    /// None with no cluster, and for a name that no object can have.
    fn client_to_look_up(&self, name: &str) -> Option<&kube::Client> {
        let (client, _) = self.cluster.as_ref()?;
        names::is_object_name(name).then_some(client)
    }

    /// For a namespace created so recently that the watch has not shown it.
    async fn fetch_namespace(&self, name: &str, view: &View) -> Result<Namespace, Refusal> {
        let Some(client) = self.client_to_look_up(name) else {
            return Ok(Namespace::bare(name));
        };
        let found = tokio::time::timeout(
            LOOKUP_TIME,
            api::of(client, &kinds::namespace::KIND, "").get_opt(name),
        )
        .await;
        let namespace = match found {
            Ok(Ok(Some(raw))) => kinds::namespace::read(raw.json(), &view.rules.settings),
            Ok(Ok(None)) => Ok(Namespace::bare(name)),
            Ok(Err(error)) => Err(api::describe(&error)),
            Err(_) => Err("the API server does not answer".to_owned()),
        };
        namespace.map_err(|cause| {
            Refusal(RefusalCause::NotReady, format!("cannot look up namespace {name}: {cause}"))
        })
    }
}

fn undecided(why: String, must_deny: bool) -> Decision {
    match must_deny {
        true => Decision::denied(Denial::Policy(format!("podberth {why}"))),
        false => Decision::found(Finding::Undecided(why)),
    }
}

/// Turns a panic into an answer, as the failure policy would have it.
fn catching_panics(must_deny: bool, decide: impl FnOnce() -> Decision) -> (Outcome, Decision) {
    match catch_unwind(AssertUnwindSafe(decide)) {
        Ok(decision) if decision.denial.is_some() => (Outcome::Denied, decision),
        Ok(decision) if decision.patch.is_empty() => (Outcome::Unchanged, decision),
        Ok(decision) => (Outcome::Patched, decision),
        Err(_) => {
            error!("the decision panicked");
            (
                Outcome::Panicked,
                undecided("failed on this pod with an internal error".to_owned(), must_deny),
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_panic_still_answers_with_the_uid() {
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u-1"}}).to_string();
        let (review, _) = Review::with_pod(&body).unwrap();
        for must_deny in [false, true] {
            let (_, decision) = catching_panics(must_deny, || panic!("a fault"));
            let answer: Value =
                serde_json::from_slice(&response::body(&review, &decision, &decision.warnings()))
                    .unwrap();
            assert_eq!(answer["response"]["uid"], "u-1");
            assert_eq!(answer["response"]["allowed"], !must_deny);
            assert!(answer.to_string().contains("internal error"));
        }
    }
}

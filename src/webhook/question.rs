//! Answers a command's question. See `source::question` for how one arrives.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::state::Webhook;
use crate::cluster::view::View;
use crate::k8s::meta::{Annotations, annotation};
use crate::k8s::{Str, json::decode, pod::Pod, review::Review};
use crate::report::question::{self, Question, ReplicaHealth};
use crate::source::question::ANSWER_MARK;

/// Under the chart's `timeoutSeconds`, so that the caller learns why it got no answer.
const DEADLINE: Duration = Duration::from_millis(2500);

/// A question, without the review that carried it.
pub struct Asked {
    uid: String,
    api_version: Str,
    namespace: Str,
    text: String,
    view: Arc<View>,
}

impl Asked {
    pub fn of(review: &Review<'_, Pod>, view: &Arc<View>) -> Option<Self> {
        if !review.dry_run {
            return None;
        }
        let text = review.object.as_ref()?.meta.annotations.get(annotation::QUESTION)?;
        Some(Self {
            uid: review.uid.to_string(),
            api_version: review.api_version.clone(),
            namespace: review.namespace().clone(),
            text: text.to_owned(),
            view: Arc::clone(view),
        })
    }
}

/// It may look at every node, so it takes its turn off the threads that answer reviews.
pub async fn answer(webhook: &Webhook, asked: Asked) -> Vec<u8> {
    let Asked { uid, api_version, namespace, text, view } = asked;
    let metrics = &webhook.metrics;
    let figures = (metrics.certificate_expiry.get(), metrics.guard_current.get() == 1);
    let asker = namespace.clone();
    let bytes = text.len();
    let work = move || work_out(&view, &namespace, &text, figures);
    let answer = match timeout(DEADLINE, webhook.questions.run(&asker, bytes, work)).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(refusal)) => Err(format!("podberth cannot answer: {}", refusal.1)),
        Err(_) => Err("podberth had no time for this question: ask again".to_owned()),
    };
    let status = json!({"code": 403, "reason": "Forbidden", "message": format!("{ANSWER_MARK}{}", json!(answer))});
    let response = json!({"uid": uid, "allowed": false, "status": status});
    json!({"apiVersion": api_version, "kind": "AdmissionReview", "response": response})
        .to_string()
        .into_bytes()
}

fn work_out(
    view: &View,
    namespace: &Str,
    question: &str,
    (certificate_expiry, is_guard_current): (i64, bool),
) -> Result<Value, String> {
    fn value(answer: impl Serialize) -> Result<Value, String> {
        serde_json::to_value(answer).map_err(|error| error.to_string())
    }
    // The API server checks the size of annotations only after it has called podberth.
    if question.len() > Annotations::MAX_BYTES {
        return Err("the question is over the limit of 256 KiB".to_owned());
    }
    match decode(question)
        .map_err(|cause| format!("this podberth does not know that question: {cause}"))?
    {
        Question::Status => value(ReplicaHealth {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            is_view_stale: view.is_stale,
            knows_pods: view.pod_totals.is_some(),
            is_guard_current,
            unreadable_kinds: view.unreadable_kinds.keys().map(ToString::to_string).collect(),
            certificate_expiry,
            learns_sizes: view.rules.sizing_policies().next().is_some(),
        }),
        Question::Explain { pod, is_stored, owner, context } => {
            value(question::explain(view, namespace, &pod, is_stored, owner, context)?)
        }
        Question::Capacity => value(question::capacity(view, namespace)),
        Question::Choices(options) => value(question::choices(view, namespace, &options)?),
    }
}

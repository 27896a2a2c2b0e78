//! Asks the webhook through the API server: a dry run carries the question, and its refusal the answer.
//! So whoever may create pods in a namespace may ask about it, and podberth needs no login.

use anyhow::{Context, Result, anyhow, bail};
use http_body_util::BodyExt;
use hyper::{Request, header::CONTENT_TYPE, header::WARNING};
use kube::Client;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::api;
use crate::k8s::{meta::annotation, names};

/// Only a dry run with this label reaches the chart's `ask.podberth.io` entry.
const LABEL: &str = "podberth.io/ask";
/// A refusal that starts so carries an answer.
pub const ANSWER_MARK: &str = "podberth answers: ";

pub struct ServerDryRun {
    pub warnings: Vec<String>,
    /// The pod as it would be stored, or the refusal's code and message.
    pub outcome: Result<Value, (u16, String)>,
}

pub async fn dry_run(client: &Client, namespace: &str, pod: &Value) -> Result<ServerDryRun> {
    names::check_name(namespace).map_err(|problem| anyhow!("namespace: {problem}"))?;
    let request = Request::post(format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"))
        .header(CONTENT_TYPE, "application/json")
        .body(serde_json::to_vec(pod)?.into())?;
    let sent = client.send(request).await;
    let (head, body) = sent
        .map_err(|error| anyhow!("cannot reach the API server: {}", api::describe(&error)))?
        .into_parts();
    let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes())
        .with_context(|| format!("the API server answered {}", head.status))?;
    // Each is `299 - "text"`.
    let text = |header: &hyper::header::HeaderValue| {
        let whole = String::from_utf8_lossy(header.as_bytes());
        serde_json::from_str(whole.splitn(3, ' ').nth(2)?).ok()
    };
    let warnings = head.headers.get_all(WARNING).iter().filter_map(text).collect();
    let refusal = (head.status.as_u16(), body["message"].as_str().unwrap_or_default().to_owned());
    Ok(ServerDryRun {
        warnings,
        outcome: if head.status.is_success() { Ok(body) } else { Err(refusal) },
    })
}

/// Whether the request was refused for the caller's credentials or RBAC permissions, and not for the pod.
pub fn is_for_lack_of_rights((code, message): &(u16, String)) -> bool {
    *code == 401 || *code == 403 && message.contains("cannot create resource \"pods\"")
}

#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    #[error("podberth does not answer, and podberth status says why: {0}")]
    CallFailed(String),
    #[error("asking podberth takes the right to create pods in the namespace: {0}")]
    Forbidden(String),
    #[error("the question did not reach podberth: {0}")]
    Refused(String),
    #[error("no webhook answered: podberth is not installed, or is older than this command")]
    NotAsked,
}

pub async fn ask<T: DeserializeOwned>(
    client: &Client,
    namespace: &str,
    question: &impl Serialize,
) -> Result<Result<T, NoAnswer>> {
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": "podberth-question-",
            "labels": {LABEL: "true"},
            "annotations": {annotation::QUESTION: serde_json::to_string(question)?},
        },
        "spec": {"containers": [{"name": "question", "image": "podberth-question"}]},
    });
    let Err(refusal) = dry_run(client, namespace, &pod).await?.outcome else {
        return Ok(Err(NoAnswer::NotAsked));
    };
    let message = refusal.1.clone();
    if let Some((_, answer)) = message.split_once(ANSWER_MARK) {
        return match serde_json::from_str::<Result<T, String>>(answer)
            .context("cannot read podberth's answer")?
        {
            Ok(answer) => Ok(Ok(answer)),
            Err(problem) => bail!("{problem}"),
        };
    }
    Ok(Err(
        if let Some((_, cause)) = message.split_once("failed calling webhook \"ask.podberth.io\": ")
        {
            NoAnswer::CallFailed(cause.to_owned())
        } else if is_for_lack_of_rights(&refusal) {
            NoAnswer::Forbidden(message)
        } else if message.contains("violates PodSecurity") || message.contains("quota") {
            // These checks run after every mutating webhook, so the API server did not call podberth.
            NoAnswer::NotAsked
        } else {
            NoAnswer::Refused(message)
        },
    ))
}

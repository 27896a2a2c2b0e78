//! `check --server`: the API server's own dry run, with every webhook, quota and Pod Security.

use anyhow::{Result, bail, ensure};
use kube::Client;
use serde_json::{Map, Value, json};

use super::checked::Checked;
use crate::k8s::review::Operation;
use crate::report::{explain::explained_pod::ExplainedPod, fit::PermanentFit, question::Question};
use crate::schedule::verdict::Verdict;
use crate::simulate::pod_request::PodRequest;
use crate::source::question::{self, ServerDryRun};
use crate::source::snapshot;

pub async fn check(client: &Client, pod_request: &PodRequest) -> Result<Checked> {
    let title = pod_request.title();
    let namespace = &pod_request.namespace;
    let mut sent = pod_request.json().clone();
    ensure!(
        pod_request.operation == Some(Operation::Create),
        "{title}: the API server's dry run takes only new pods"
    );
    // Only the DaemonSet controller's own pods are left alone, and this request is not from it.
    ensure!(
        pod_request.kind != "DaemonSet",
        "{title}: a dry run cannot stand in for the DaemonSet controller; check it with --state"
    );
    if let Some(meta) = sent["metadata"].as_object_mut() {
        meta.remove("resourceVersion");
    }
    let mut run = question::dry_run(client, namespace, &sent).await?;
    if matches!(run.outcome, Err((409, _))) {
        sent["metadata"]["generateName"] = sent["metadata"]["name"].take();
        run = question::dry_run(client, namespace, &sent).await?;
    }
    let ServerDryRun { warnings, outcome } = run;
    let (pod, message, fit) = match outcome {
        Err(refusal) if question::is_for_lack_of_rights(&refusal) => bail!("{}", refusal.1),
        Err((_, message)) => (sent.clone(), Some(message), None),
        Ok(pod) => {
            let fit = fit(client, namespace, &pod).await?;
            (pod, None, Some(fit))
        }
    };
    let shown = [scheduling_fields(&sent), scheduling_fields(&pod)];
    Ok(Checked {
        title,
        allowed: message.is_none(),
        codes: Vec::new(),
        fit,
        message,
        patch: None,
        pod,
        reason: None,
        warnings,
        notes: Vec::new(),
        is_changed: shown[0] != shown[1],
        shown,
        why_unchanged: "the API server changes neither its placement nor its size",
    })
}

async fn fit(client: &Client, namespace: &str, admitted: &Value) -> Result<PermanentFit> {
    let mut pod = snapshot::of_pod(admitted.clone());
    // It is Pending only because it is a dry run.
    pod["status"] = Value::Null;
    let asked =
        Question::Explain { pod, is_stored: true, owner: None, context: Default::default() };
    Ok(match question::ask::<ExplainedPod>(client, namespace, &asked).await? {
        Err(cause) => PermanentFit::Unknown(cause.to_string()),
        Ok(ExplainedPod { verdict: Verdict::Never, summary, .. }) => PermanentFit::Never(summary),
        Ok(ExplainedPod { verdict: Verdict::Unknown, summary, .. }) => {
            PermanentFit::Unknown(summary)
        }
        Ok(_) => PermanentFit::Fits,
    })
}

/// The API server's many defaults would bury the change.
fn scheduling_fields(pod: &Value) -> Value {
    let spec = &pod["spec"];
    let mut shown = Map::new();
    for field in ["nodeSelector", "affinity", "imagePullSecrets", "resources"] {
        shown.extend(spec.get(field).map(|value| (field.to_owned(), value.clone())));
    }
    let is_default = |toleration: &&Value| {
        ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"]
            .iter()
            .any(|key| toleration["key"] == *key)
    };
    let tolerations: Vec<_> = spec["tolerations"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|toleration| !is_default(toleration))
        .collect();
    if !tolerations.is_empty() {
        shown.insert("tolerations".to_owned(), json!(tolerations));
    }
    for field in ["initContainers", "containers"] {
        let sized = |container: &Value| json!({"name": container["name"], "resources": container.get("resources").unwrap_or(&json!({}))});
        shown.extend(
            spec[field].as_array().map(|all| (field.to_owned(), all.iter().map(sized).collect())),
        );
    }
    json!({"spec": shown})
}

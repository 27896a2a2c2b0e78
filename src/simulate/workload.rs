//! The pod that a workload's controller would create.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::operators;
use crate::cluster::kueue::QUEUE_LABEL;
use crate::k8s::meta::Meta;
use crate::k8s::scale::{Scale, ScaleSpec};
use crate::k8s::{json::decode_value, pod::Pod, pod_details::PodDetails, toleration::Toleration};

/// Where the object keeps its pod template, if it has one.
pub fn template_path(object: &Value) -> Option<&'static str> {
    ["/spec/template", "/spec/jobTemplate/spec/template", "/template"].into_iter().find(|path| {
        object.pointer(path).is_some_and(|template| template["spec"].get("containers").is_some())
    })
}

pub fn first_pod(workload: &Value, path: &str, name: &str) -> Value {
    let template = workload.pointer(path).cloned().unwrap_or_default();
    let mut meta = template["metadata"].as_object().cloned().unwrap_or_default();
    let mut spec =
        template.get("spec").unwrap_or(&template).as_object().cloned().unwrap_or_default();
    label(
        &mut meta,
        operators::labels(workload, path, name).iter().map(|(key, value)| (*key, value.as_str())),
    );
    meta.insert("generateName".to_owned(), format!("{name}-").into());
    if let Some(namespace) = workload["metadata"].get("namespace") {
        meta.insert("namespace".to_owned(), namespace.clone());
    }
    // Another group's kind of the same name has another controller.
    let is_built_in = !workload["apiVersion"].as_str().is_some_and(|version| version.contains('.'));
    let kind = if is_built_in { workload["kind"].as_str() } else { None };
    match kind {
        Some("DaemonSet") => {
            let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": true});
            meta.insert("ownerReferences".to_owned(), json!([owner]));
            tolerate_node_conditions(&mut spec);
        }
        Some("Job" | "CronJob") => {
            label(&mut meta, [("job-name", name), ("batch.kubernetes.io/job-name", name)]);
            if workload["metadata"]["labels"].get(QUEUE_LABEL).is_some() {
                label(&mut meta, [("kueue.x-k8s.io/podset", "main")]);
            }
        }
        Some("StatefulSet") => {
            let index = workload["spec"]["ordinals"]["start"].as_u64().unwrap_or(0).to_string();
            let pod_name = format!("{name}-{index}");
            label(
                &mut meta,
                [
                    ("statefulset.kubernetes.io/pod-name", pod_name.as_str()),
                    ("apps.kubernetes.io/pod-index", index.as_str()),
                ],
            );
            for (volume, claim, _) in claim_templates(workload) {
                if let Some(volumes) = field(&mut spec, "volumes", json!([])).as_array_mut() {
                    volumes.retain(|own| own["name"] != volume);
                    volumes.push(
                        json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}),
                    );
                }
            }
        }
        _ => {}
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec})
}

/// A StatefulSet's: each volume's name, its first pod's claim, and the template for that.
fn claim_templates(workload: &Value) -> impl Iterator<Item = (&str, String, &Value)> {
    let set = workload["metadata"]["name"].as_str().unwrap_or_default();
    let index = workload["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    let templates = workload["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    templates.filter_map(move |template| {
        let volume = template["metadata"]["name"].as_str()?;
        Some((volume, format!("{volume}-{set}-{index}"), template))
    })
}

/// A pod with all that reports read of it. `workload` is the object that makes it.
pub fn read_pod(json: &Value, workload: &Value) -> Result<Pod, String> {
    let mut pod: Pod = decode_value(json)?;
    pod.meta.template_of = top_owner(workload).map(Into::into);
    if let Some(kind) = workload["kind"].as_str()
        && let Ok(spec) = ScaleSpec::deserialize(&workload["spec"])
    {
        pod.meta.template_scale = Scale::of(kind, &spec);
    }
    let mut details: PodDetails = decode_value(json)?;
    details.queue = workload["metadata"]["labels"][QUEUE_LABEL].as_str().map(Into::into);
    details.is_suspended = workload["kind"] == "Job" && workload["spec"]["suspend"] == true;
    for (_, claim, template) in claim_templates(workload) {
        details.claim_templates.push((claim.into(), decode_value(template)?));
    }
    Ok(pod.with_details(details))
}

/// The owner by which the workload's pods are grouped, as KIND/NAME.
fn top_owner(workload: &Value) -> Option<String> {
    let kind = workload["kind"].as_str().filter(|kind| *kind != "Pod")?;
    let meta: Meta = decode_value(&workload["metadata"]).ok()?;
    Some(match (kind, meta.controller()) {
        ("ReplicaSet" | "Job", Some(owner))
            if ["Deployment", "Rollout", "CronJob"].contains(&owner.kind.as_str()) =>
        {
            format!("{}/{}", owner.kind, owner.name)
        }
        _ => format!("{kind}/{}", meta.name_or_prefix()),
    })
}

/// The field, made `empty` if it is absent or null.
fn field<'a>(object: &'a mut Map<String, Value>, name: &str, empty: Value) -> &'a mut Value {
    let value = object.entry(name).or_insert(Value::Null);
    if value.is_null() {
        *value = empty;
    }
    value
}

fn label<'a>(meta: &mut Map<String, Value>, added: impl IntoIterator<Item = (&'a str, &'a str)>) {
    for (key, value) in added {
        if let Some(labels) = field(meta, "labels", json!({})).as_object_mut() {
            labels.insert(key.to_owned(), value.into());
        }
    }
}

fn tolerate_node_conditions(spec: &mut Map<String, Value>) {
    let on_host_network = spec.get("hostNetwork") == Some(&Value::Bool(true));
    if let Some(own) = field(spec, "tolerations", json!([])).as_array_mut() {
        for added in Toleration::of_daemon_pod(on_host_network).map(|toleration| json!(toleration))
        {
            if !own.contains(&added) {
                own.push(added);
            }
        }
    }
}

//! The pod that a workload's controller would create.

use serde_json::{Map, Value, json};

use crate::k8s::toleration::Toleration;

/// Where the object keeps its pod template, if it has one.
pub fn template_path(object: &Value) -> Option<&'static str> {
    ["/spec/template", "/spec/jobTemplate/spec/template", "/template"].into_iter().find(|path| {
        object.pointer(path).is_some_and(|template| template["spec"].get("containers").is_some())
    })
}

pub fn first_pod(workload: &Value, path: &str, name: &str) -> Value {
    let template = workload.pointer(path).cloned().unwrap_or_default();
    let mut meta = template["metadata"].as_object().cloned().unwrap_or_default();
    let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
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
            label(&mut meta, [("job-name", name), ("batch.kubernetes.io/job-name", name)])
        }
        Some("StatefulSet") => {
            let index = workload["spec"]["ordinals"]["start"].as_u64().unwrap_or(0).to_string();
            let pod_name = format!("{name}-{index}");
            label(
                &mut meta,
                [
                    ("statefulset.kubernetes.io/pod-name", &pod_name),
                    ("apps.kubernetes.io/pod-index", &index),
                ],
            );
        }
        _ => {}
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec})
}

/// The field, made `empty` if it is absent or null.
fn field<'a>(object: &'a mut Map<String, Value>, name: &str, empty: Value) -> &'a mut Value {
    let value = object.entry(name).or_insert(Value::Null);
    if value.is_null() {
        *value = empty;
    }
    value
}

fn label(meta: &mut Map<String, Value>, added: [(&str, &str); 2]) {
    if let Some(labels) = field(meta, "labels", json!({})).as_object_mut() {
        labels.extend(added.map(|(key, value)| (key.to_owned(), value.into())));
    }
}

fn tolerate_node_conditions(spec: &mut Map<String, Value>) {
    let on_host_network = spec.get("hostNetwork") == Some(&Value::Bool(true));
    if let Some(own) = field(spec, "tolerations", json!([])).as_array_mut() {
        for added in Toleration::of_daemon_pod(on_host_network).map(|each| json!(each)) {
            if !own.contains(&added) {
                own.push(added);
            }
        }
    }
}

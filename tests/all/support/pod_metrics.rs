//! `metrics.k8s.io`, served by the real API server: a CRD of that name stands in for metrics-server.

use serde_json::{Value, json};

use super::api::Api;
use super::objects::{Build, object};
use super::{eventually, text};

const GROUP: &str = "/apis/metrics.k8s.io/v1beta1";

pub fn install(api: &Api) {
    let schema = "openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}";
    api.create(
        &object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "pods.metrics.k8s.io")
            .meta("annotations: {api-approved.kubernetes.io: unapproved}")
            .spec(
                "group: metrics.k8s.io, scope: Namespaced, names: {plural: pods, kind: PodMetrics}",
            )
            .spec(&format!(
                "versions: [{{name: v1beta1, served: true, storage: true, schema: {{{schema}}}}}]"
            )),
    );
    eventually(200, || api.get(&format!("{GROUP}/pods")).status);
}

/// One scrape of a pod's container `c0`.
pub fn report(api: &Api, pod: &Value, memory: &str, cpu: &str) {
    let name = text(&pod["metadata"]["name"]);
    let all = format!("{GROUP}/namespaces/{}/pods", text(&pod["metadata"]["namespace"]));
    let mut reading = object("metrics.k8s.io/v1beta1", "PodMetrics", name);
    reading["timestamp"] = json!(jiff::Timestamp::now());
    reading["containers"] = json!([{"name": "c0", "usage": {"memory": memory, "cpu": cpu}}]);
    if api.call("PATCH", &format!("{all}/{name}"), reading.to_string()).status == 404 {
        api.post(&all, &reading).json();
    }
}

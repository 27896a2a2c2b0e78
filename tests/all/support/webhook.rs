//! Another mutating webhook, which gives every pod one fixed patch.

use axum::{Router, body::Bytes, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::https;
use super::objects::{Build, object};

/// Serves it, and returns its configuration, for the pods labelled `hook: NAME`.
pub fn patching(name: &str, patch: &Value) -> Value {
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let answer = async move |body: Bytes| {
        let mut review: Value = serde_json::from_slice(&body).unwrap();
        review["response"] = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        ([("content-type", "application/json")], review.to_string())
    };
    let (url, certificate) = https::serve(|_| Router::new().route("/", post(answer)));
    let client = json!({"url": url, "caBundle": BASE64_STANDARD.encode(certificate)});
    object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name).with(&format!(
        "webhooks: [{{name: {name}.example.org, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {client},
         objectSelector: {{matchLabels: {{hook: {name}}}}}, rules: [{{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}}]}}]"
    ))
}

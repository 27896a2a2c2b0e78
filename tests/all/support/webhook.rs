//! Another mutating webhook, which gives every pod one fixed patch.

use std::sync::Arc;

use axum::{Router, body::Bytes, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use serde_json::{Value, json};

use super::api::RUNTIME;
use super::objects::{Build, object};

/// Serves it, and returns its configuration, for the pods labelled `hook: NAME`.
pub fn patching(name: &str, patch: &Value) -> Value {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let key = pair.signing_key.serialize_der().try_into().unwrap();
    let config =
        config.with_no_client_auth().with_single_cert(vec![pair.cert.der().clone()], key).unwrap();
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let answer = async move |body: Bytes| {
        let mut review: Value = serde_json::from_slice(&body).unwrap();
        review["response"] = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        ([("content-type", "application/json")], review.to_string())
    };
    let service = TowerToHyperService::new(Router::new().route("/", post(answer)).with_state(()));
    let socket = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let client = json!({"url": format!("https://{}/", socket.local_addr().unwrap()), "caBundle": BASE64_STANDARD.encode(pair.cert.pem())});
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = socket.accept().await {
            if let Ok(stream) = tls.accept(stream).await {
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service.clone()),
                );
            }
        }
    });
    object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name).with(&format!(
        "webhooks: [{{name: {name}.example.org, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {client},
         objectSelector: {{matchLabels: {{hook: {name}}}}}, rules: [{{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}}]}}]"
    ))
}

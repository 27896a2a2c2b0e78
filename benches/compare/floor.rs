//! The least that a webhook on this stack can do: skip over the pod, and give a fixed answer.

use std::sync::Arc;

use axum::{Router, body::Bytes, http::header::CONTENT_TYPE, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde::Deserialize;

use crate::work::PATCH;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: &'a str,
}

/// Serves with `tls/tls.crt` and `tls/tls.key` until it is killed.
#[tokio::main]
pub async fn serve(address: &str) {
    let patch: &str = BASE64_STANDARD.encode(PATCH).leak();
    let answer = async move |body: Bytes| {
        let uid = serde_json::from_slice::<Review>(&body).unwrap().request.uid;
        let response = format!(
            r#"{{"uid":"{uid}","allowed":true,"patchType":"JSONPatch","patch":"{patch}"}}"#
        );
        let review = format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{response}}}"#
        );
        ([(CONTENT_TYPE, "application/json")], review)
    };
    let service =
        TowerToHyperService::new(Router::new().route("/mutate", post(answer)).with_state(()));
    let builder = rustls::ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ));
    let (chain, key) = (
        CertificateDer::from_pem_file("tls/tls.crt").unwrap(),
        PrivateKeyDer::from_pem_file("tls/tls.key").unwrap(),
    );
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![chain], key);
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let socket = tokio::net::TcpListener::bind(address).await.unwrap();
    while let Ok((stream, _)) = socket.accept().await {
        stream.set_nodelay(true).unwrap();
        let (tls, service) = (tls.clone(), service.clone());
        tokio::spawn(async move {
            if let Ok(stream) = tls.accept(stream).await {
                let _ = hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            }
        });
    }
}

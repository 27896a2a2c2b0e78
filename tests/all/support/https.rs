//! Stand-ins for other services, on loopback.

use std::sync::Arc;

use axum::Router;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};

use super::api::RUNTIME;

/// Serves the routes that are made for its URL. Returns that URL, and the certificate to trust.
pub fn serve(routes: impl FnOnce(&str) -> Router) -> (String, String) {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let key = pair.signing_key.serialize_der().try_into().unwrap();
    let config =
        config.with_no_client_auth().with_single_cert(vec![pair.cert.der().clone()], key).unwrap();
    let socket = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}", socket.local_addr().unwrap());
    let service = TowerToHyperService::new(routes(&url).with_state(()));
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
    (url, pair.cert.pem())
}

//! The serving certificate, which can be replaced while connections stay open.

use std::sync::Arc;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use prometheus_client::metrics::gauge::Gauge;
use rustls::server::WebPkiClientVerifier;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::{ServerConfig, crypto::aws_lc_rs, sign::CertifiedKey};

use super::client_ca::Verifier;
use super::{authority, pair::Pair};

#[derive(Debug)]
pub struct Identity {
    current: ArcSwapOption<CertifiedKey>,
    expiry: Gauge,
}

impl Identity {
    pub fn new(expiry: Gauge) -> Self {
        Self { current: ArcSwapOption::empty(), expiry }
    }

    /// A bad pair leaves the last good one in place.
    pub fn set(&self, pair: &Pair) -> Result<()> {
        let loaded = pair.load()?;
        let facts =
            authority::Facts::of(&pair.certificate).context("the certificate is not X.509")?;
        self.current.store(Some(Arc::new(loaded)));
        self.expiry.set(facts.expires);
        Ok(())
    }

    pub fn is_set(&self) -> bool {
        self.current.load().is_some()
    }

    pub fn server_config(self: Arc<Self>, clients: Option<Verifier>) -> Result<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let mut config = builder
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
            .with_cert_resolver(self);
        // Offer only HTTP/1.1, which is all that the API server uses when it calls a Service.
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}

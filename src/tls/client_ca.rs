//! Requires the API server's client certificate.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::server::{WebPkiClientVerifier, danger::ClientCertVerifier};
use rustls::{RootCertStore, crypto::aws_lc_rs};

pub type Verifier = Arc<dyn ClientCertVerifier>;

pub fn verifier(path: &Path) -> Result<Verifier> {
    let read = || {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_file_iter(path)? {
            roots.add(certificate?)?;
        }
        anyhow::Ok(
            WebPkiClientVerifier::builder_with_provider(
                roots.into(),
                aws_lc_rs::default_provider().into(),
            )
            .build()?,
        )
    };
    read().with_context(|| format!("cannot take a client CA from {}", path.display()))
}

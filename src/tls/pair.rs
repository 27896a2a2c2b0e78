//! A certificate with its key.

use anyhow::{Context, Result};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{crypto::aws_lc_rs, sign::CertifiedKey};

/// A certificate chain and its key, in PEM.
#[derive(Clone, Default, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

impl Pair {
    /// Fails unless both parse and belong together.
    pub fn load(&self) -> Result<CertifiedKey> {
        let chain = CertificateDer::pem_slice_iter(self.certificate.as_bytes())
            .collect::<Result<Vec<_>, _>>();
        let chain = chain
            .ok()
            .filter(|chain| !chain.is_empty())
            .context("the certificate is not whole PEM")?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .ok()
            .context("the key is not whole PEM")?;
        CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider())
            .context("the key is not this certificate's")
    }
}

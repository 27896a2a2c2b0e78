//! podberth's own CA and serving certificate, and when each is renewed. Time is an argument.
//!
//! A CA is replaced in three steps, so that the API server always trusts what any replica serves:
//! the next CA joins the bundle; after an overlap it signs a new leaf; the old one leaves the
//! bundle when it expires.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use x509_parser::extensions::GeneralName;

use super::pair::Pair;

/// Certificates start this early, for an API server whose clock is behind.
const BACKDATE: i64 = 300;
const LONGEST_OVERLAP: i64 = 3600;

/// What the renewal rules need of a certificate. Times are Unix seconds.
pub struct Facts {
    issued: i64,
    pub expires: i64,
    names: Vec<String>,
    subject: Vec<u8>,
    issuer: Vec<u8>,
}

impl Facts {
    pub fn of(pem: &str) -> Option<Self> {
        let mut blocks =
            x509_parser::pem::Pem::iter_from_buffer(pem.as_bytes()).map_while(Result::ok);
        let block = blocks.find(|block| block.label == "CERTIFICATE")?;
        let certificate = block.parse_x509().ok()?;
        let names = certificate
            .subject_alternative_name()
            .ok()?
            .into_iter()
            .flat_map(|names| &names.value.general_names);
        let names = names.filter_map(|name| {
            if let GeneralName::DNSName(name) = name { Some((*name).to_owned()) } else { None }
        });
        Some(Self {
            issued: certificate.validity().not_before.timestamp() + BACKDATE,
            expires: certificate.validity().not_after.timestamp(),
            names: names.collect(),
            subject: certificate.subject().as_raw().to_vec(),
            issuer: certificate.issuer().as_raw().to_vec(),
        })
    }

    fn usable(pair: &Pair, now: i64) -> Option<Self> {
        Self::of(&pair.certificate).filter(|facts| now < facts.expires && pair.load().is_ok())
    }

    fn is_due(&self, now: i64) -> bool {
        (now - self.issued) * 3 >= (self.expires - self.issued) * 2
    }
}

pub struct CertificateSpec {
    /// DNS names and IP addresses.
    pub names: Vec<String>,
    pub ca_lifetime: Duration,
    pub leaf_lifetime: Duration,
}

/// All that the replicas share. What is absent is empty.
#[derive(Clone, Default, PartialEq)]
pub struct Keyring {
    pub leaf: Pair,
    ca: Pair,
    next_ca: Pair,
    previous_ca: String,
}

impl Keyring {
    /// The keys of the Secret. Users store this format.
    fn entries(&mut self) -> [(&'static str, &mut String); 7] {
        [
            ("tls.crt", &mut self.leaf.certificate),
            ("tls.key", &mut self.leaf.key),
            ("ca.crt", &mut self.ca.certificate),
            ("ca.key", &mut self.ca.key),
            ("next-ca.crt", &mut self.next_ca.certificate),
            ("next-ca.key", &mut self.next_ca.key),
            ("previous-ca.crt", &mut self.previous_ca),
        ]
    }

    pub fn from_entries(entry: impl Fn(&str) -> Option<String>) -> Self {
        let mut keyring = Self::default();
        keyring
            .entries()
            .into_iter()
            .for_each(|(name, text)| *text = entry(name).unwrap_or_default());
        keyring
    }

    pub fn to_entries(&self) -> BTreeMap<&'static str, String> {
        self.clone()
            .entries()
            .into_iter()
            .map(|(name, text)| (name, std::mem::take(text)))
            .collect()
    }

    /// What the API server must trust.
    pub fn bundle(&self) -> String {
        [&*self.ca.certificate, &self.next_ca.certificate, &self.previous_ca].concat()
    }

    /// The keyring as it should be now. `is_published` says that the API server has its bundle.
    pub fn renewed(&self, spec: &CertificateSpec, now: i64, is_published: bool) -> Result<Self> {
        let mut new = self.clone();
        if Facts::of(&new.previous_ca).is_none_or(|facts| facts.expires <= now) {
            new.previous_ca.clear();
        }
        let overlap = (spec.ca_lifetime.as_secs() as i64 / 8).min(LONGEST_OVERLAP);
        match (Facts::usable(&new.ca, now), Facts::usable(&new.next_ca, now)) {
            (None, None) => (new.ca, new.next_ca) = (new_ca(spec, now)?, Pair::default()),
            (None, Some(_)) => new.ca = std::mem::take(&mut new.next_ca),
            (Some(_), Some(next)) if is_published && now >= next.issued + overlap => {
                new.previous_ca =
                    std::mem::replace(&mut new.ca, std::mem::take(&mut new.next_ca)).certificate;
            }
            (Some(ca), None) if ca.is_due(now) => new.next_ca = new_ca(spec, now)?,
            _ => {}
        }
        let ca = Facts::of(&new.ca.certificate)
            .ok_or_else(|| anyhow::anyhow!("the CA cannot be read"))?;
        let dns_names = spec.names.iter().filter(|name| name.parse::<std::net::IpAddr>().is_err());
        let serves = |leaf: Facts| {
            // A leaf that ends with its CA gains nothing from being renewed.
            let is_due = leaf.is_due(now) && leaf.expires < ca.expires;
            !is_due
                && leaf.issuer == ca.subject
                && dns_names.clone().all(|name| leaf.names.contains(name))
        };
        if !Facts::usable(&new.leaf, now).is_some_and(serves) {
            new.leaf = new_leaf(spec, &new.ca, now, ca.expires)?;
        }
        Ok(new)
    }
}

fn params(
    common_name: String,
    names: &[String],
    now: i64,
    expires: i64,
) -> Result<CertificateParams> {
    let at = |seconds: i64| {
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.unsigned_abs())
    };
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = at(now - BACKDATE);
    params.not_after = at(expires);
    Ok(params)
}

fn new_ca(spec: &CertificateSpec, now: i64) -> Result<Pair> {
    let key = KeyPair::generate()?;
    // The name tells one CA from the next, even within a second.
    let tag: String =
        key.public_key_raw().iter().skip(1).take(4).map(|byte| format!("{byte:02x}")).collect();
    let mut params =
        params(format!("podberth-ca-{tag}"), &[], now, now + spec.ca_lifetime.as_secs() as i64)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    Ok(Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

fn new_leaf(spec: &CertificateSpec, ca: &Pair, now: i64, ca_expires: i64) -> Result<Pair> {
    let issuer = Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key)?)?;
    let expires = ca_expires.min(now + spec.leaf_lifetime.as_secs() as i64);
    let mut params = params("podberth".to_owned(), &spec.names, now, expires)?;
    let key = KeyPair::generate()?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    Ok(Pair { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

/// A certificate for loopback that lives as long as the process needs it.
pub fn throwaway(now: i64) -> Result<Keyring> {
    let year = Duration::from_secs(365 * 86_400);
    let spec = CertificateSpec {
        names: vec!["localhost".to_owned(), "127.0.0.1".to_owned()],
        ca_lifetime: year,
        leaf_lifetime: year,
    };
    Keyring::default().renewed(&spec, now, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: i64 = 1_800_000_000;

    fn spec_for(name: &str) -> CertificateSpec {
        let days = |count| Duration::from_secs(count * DAY as u64);
        CertificateSpec {
            names: vec![name.to_owned()],
            ca_lifetime: days(90),
            leaf_lifetime: days(20),
        }
    }

    fn trusts(bundle: &str, leaf: &Pair, now: i64) -> bool {
        let leaf = Facts::of(&leaf.certificate).unwrap();
        let mut cas = bundle.split_inclusive("-----END CERTIFICATE-----\n").filter_map(Facts::of);
        now < leaf.expires && cas.any(|ca| ca.subject == leaf.issuer && now < ca.expires)
    }

    #[test]
    fn a_replica_or_bundle_that_is_one_step_behind_still_works() {
        let spec = spec_for("podberth.podberth.svc");
        let mut old = Keyring::default().renewed(&spec, START, false).unwrap();
        let mut cas = std::collections::HashSet::new();
        for now in (1..200).map(|day| START + day * DAY) {
            let new = old.renewed(&spec, now, true).unwrap();
            assert!(trusts(&old.bundle(), &new.leaf, now) && trusts(&new.bundle(), &old.leaf, now));
            cas.insert(new.ca.certificate.clone());
            old = new;
        }
        assert_eq!(cas.len(), 4);
    }

    #[test]
    fn the_next_ca_waits_until_it_is_published() {
        let spec = spec_for("a");
        let first = Keyring::default().renewed(&spec, START, false).unwrap();
        let staged = first.renewed(&spec, START + 61 * DAY, true).unwrap();
        assert!(staged.renewed(&spec, START + 70 * DAY, false).unwrap().ca == first.ca);
        assert!(staged.renewed(&spec, START + 70 * DAY, true).unwrap().ca == staged.next_ca);
    }

    #[test]
    fn the_secrets_keys_keep_their_meaning() {
        let Keyring { leaf, ca, next_ca, previous_ca } =
            Keyring::from_entries(|name| Some(name.to_owned()));
        assert_eq!(
            [leaf, ca, next_ca].map(|pair| [pair.certificate, pair.key]),
            [["tls.crt", "tls.key"], ["ca.crt", "ca.key"], ["next-ca.crt", "next-ca.key"]]
        );
        assert_eq!(previous_ca, "previous-ca.crt");
    }

    #[test]
    fn damage_and_a_new_name_cost_only_the_leaf() {
        let first = Keyring::default().renewed(&spec_for("a"), START, false).unwrap();
        let stored = first.to_entries();
        assert!(Keyring::from_entries(|name| stored.get(name).cloned()) == first);
        let torn =
            Keyring::from_entries(|name| stored.get(name).filter(|_| name != "tls.key").cloned());
        for (keyring, name) in [(&torn, "a"), (&first, "b")] {
            let new = keyring.renewed(&spec_for(name), START + 1, true).unwrap();
            assert!(new.ca == first.ca && new.leaf != first.leaf && new.leaf.load().is_ok());
        }
    }
}

//! Prometheus' query API, by URL or through the API server.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::BodyExt;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{Request, StatusCode, Uri};
use kube::{Client, Config};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Deserialize;

use super::{api, documents::with_text};
use crate::k8s::{Str, names};

pub struct Prometheus {
    client: Client,
    /// What comes before `/api/v1/query`.
    prefix: String,
    pub timeout: Duration,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

#[derive(Deserialize)]
pub struct Sample {
    #[serde(rename = "metric")]
    pub labels: BTreeMap<Str, Str>,
    value: (f64, Str),
}

impl Sample {
    pub fn value(&self) -> Option<f64> {
        self.value.1.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0)
    }
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    /// From the API server, where it cannot reach the Service.
    message: Option<String>,
    /// VictoriaMetrics sets this when the result is incomplete.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Sample>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "a query is over Prometheus' sample limit even when split: raise --query.max-samples, or give -n"
)]
pub struct TooManySamples;

/// How Prometheus, Thanos, Mimir and VictoriaMetrics say that a query is too large.
const LIMIT_ERRORS: [&str; 9] = [
    "too many samples",
    "exceeded series limit",
    "exceeded chunks limit",
    "err-mimir-max-",
    "the query exceeded the",
    "the query hit the",
    "-search.max",
    "cannot select more than",
    "not enough memory for processing",
];

/// `NAME: VALUE` or `NAME=VALUE`.
pub fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once([':', '=']).context("write a header as 'NAME: VALUE'")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

fn percent_decoded(text: &str) -> String {
    let escaped = text.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    form_urlencoded::parse(escaped.as_bytes()).map(|(decoded, _)| decoded).collect()
}

impl Prometheus {
    pub fn at(
        url: &str,
        token_file: Option<&Path>,
        ca_file: Option<&Path>,
        timeout: Duration,
    ) -> Result<Self> {
        let url = url
            .trim()
            .trim_end_matches('/')
            .parse()
            .ok()
            .filter(|url: &Uri| matches!(url.scheme_str(), Some("http" | "https")));
        let mut config = Config::new(url.context(
            "--prometheus takes a URL such as http://localhost:9090, or svc/NAMESPACE/NAME:PORT",
        )?);
        config.default_retry = false;
        let authority = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
        if let Some((account, _)) = authority.rsplit_once('@') {
            ensure!(token_file.is_none(), "give a password in the URL or --token-file, not both");
            let (user, password) = account.split_once(':').unwrap_or((account, ""));
            config.auth_info.username = Some(percent_decoded(user));
            config.auth_info.password = Some(percent_decoded(password).into());
            config.cluster_url =
                config.cluster_url.to_string().replacen(&format!("{account}@"), "", 1).parse()?;
        }
        if let Some(path) = token_file {
            config.auth_info.token =
                Some(with_text(path, |_, text| Ok(text.trim().to_owned()))?.into());
        }
        if let Some(path) = ca_file {
            let pem = with_text(path, |_, text| Ok(text.to_owned()))?;
            let roots: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
                .flatten()
                .map(|root| root.to_vec())
                .collect();
            ensure!(!roots.is_empty(), "{} has no PEM certificate", path.display());
            config.root_cert = Some(roots);
        }
        Ok(Self {
            client: Client::try_from(config)?,
            prefix: String::new(),
            timeout,
            headers: Vec::new(),
        })
    }

    /// `service` is NAMESPACE/NAME:PORT.
    pub fn behind(client: Client, service: &str, timeout: Duration) -> Result<Self> {
        let is_valid = |(namespace, name): &(&str, &str)| {
            name.split(':').chain([*namespace]).all(names::is_object_name)
        };
        let (namespace, name) = service
            .split_once('/')
            .filter(is_valid)
            .context("write a Service as svc/NAMESPACE/NAME:PORT")?;
        Ok(Self {
            client,
            prefix: format!("/api/v1/namespaces/{namespace}/services/{name}/proxy"),
            timeout,
            headers: Vec::new(),
        })
    }

    pub async fn query(&self, query: &str, time: i64) -> Result<Vec<Sample>> {
        let arguments = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", query)
            .append_pair("time", &time.to_string())
            .finish();
        let mut request = Request::get(format!("{}/api/v1/query?{arguments}", self.prefix))
            .body(Vec::new().into())?;
        request.headers_mut().extend(self.headers.iter().cloned());
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            kube::Result::<_>::Ok((head.status, body.collect().await?.to_bytes()))
        };
        let (status, body) = tokio::time::timeout(self.timeout, exchange)
            .await
            .map_err(|_| {
                anyhow!(
                    "Prometheus timed out after {:?}: raise --timeout, or give -n",
                    self.timeout
                )
            })?
            .map_err(|error| anyhow!("cannot reach Prometheus: {}", api::describe(&error)))?;
        ensure!(
            ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status),
            "Prometheus refused the query with {status}: a URL needs --token-file, and a Service the right to get services/proxy"
        );
        let start = || String::from_utf8_lossy(&body[..body.len().min(200)]).into_owned();
        match serde_json::from_slice(&body).ok() {
            Some(Answer { error: Some(error), .. })
                if LIMIT_ERRORS.iter().any(|words| error.contains(words)) =>
            {
                Err(TooManySamples.into())
            }
            Some(Answer { error: Some(error), .. }) => {
                Err(anyhow!("Prometheus answered {status}: {error}"))
            }
            Some(Answer { data: Some(data), warnings, is_partial, .. }) => {
                ensure!(
                    warnings.is_empty() && !is_partial,
                    "Prometheus gave a partial result, which may lack a peak: {}",
                    warnings.join("; ")
                );
                Ok(data.result)
            }
            Some(Answer { message: Some(message), .. }) => {
                Err(anyhow!("cannot reach Prometheus: {message}"))
            }
            _ => Err(anyhow!("the answer is not Prometheus': {status} {}", start())),
        }
    }
}

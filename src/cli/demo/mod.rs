//! `podberth demo`: the real server and a real client, on loopback.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use super::options::runtime;
use super::page::{self, Page};
use super::{pod_report::PodReport, savings};
use crate::cluster::settings::Settings;
use crate::report::savings::{Savings, SavingsScope};
use crate::simulate::pod_request::PodRequest;
use crate::source::documents;
use crate::source::state::{Loader, State};
use crate::source::{feed::Coverage, pod_requests};
use crate::tls::authority;
use crate::webhook::{listener::Listener, state::Webhook};

const SCENE: &str = "\
The cluster has a \"16GiB\" node tainted customer=acme, a 32GiB one tainted customer=globex, a 300Mi
DaemonSet, and a policy that reserves the taint key. The last pod named build ran out of memory at
1Gi. Namespace acme has three labels:
  dedicated.podberth.io/customer: acme
  podberth.io/fit: trim
  podberth.io/sizing: grow";

/// The end of the day that records.yaml has figures for.
const RECORDED_UNTIL: &str = "2026-03-02T23:59:59Z";

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Print only the savings of the built-in records, as one HTML page
    #[arg(long)]
    savings_page: bool,
}

impl DemoArgs {
    pub fn run(self) -> Result<()> {
        let state = load(include_str!("records.yaml"), Coverage::Everything)?;
        let scope =
            SavingsScope { namespace: None, days: 1, mode: None, now: RECORDED_UNTIL.parse()? };
        let of_a_day = Savings::of(&state.view, &state.workloads.size_records, scope);
        if self.savings_page {
            return page::emit(&savings::html::page(&of_a_day));
        }
        review_pods()?;
        savings::text(&of_a_day).emit()
    }
}

fn load(yaml: &str, coverage: Coverage) -> Result<State> {
    let mut loader = Loader::new(&Settings::default(), coverage);
    let parsed = documents::parse("the demo", yaml)?;
    parsed.documents.iter().try_for_each(|document| loader.add(document))?;
    Ok(loader.finish("default"))
}

fn review_pods() -> Result<()> {
    let pod_requests = pod_requests::Found::in_documents(
        &documents::parse("pods.yaml", include_str!("pods.yaml"))?.documents,
    )?
    .pods;

    let keyring = authority::throwaway(jiff::Timestamp::now().as_second())?;
    let webhook = Webhook::new(None);
    webhook.latest.set(load(include_str!("cluster.yaml"), Coverage::Webhook)?.view);
    webhook.identity.set(&keyring.leaf)?;
    let socket = std::net::TcpListener::bind("127.0.0.1:0")?;
    let url = format!("https://{}", socket.local_addr()?);

    let mut page = Page::default();
    page.line(
        page::BOLD,
        format_args!("podberth is serving {url}/mutate with a throwaway certificate."),
    );
    SCENE.lines().for_each(|line| page.line(page::PLAIN, line));
    runtime()?.block_on(async {
        tokio::spawn(Listener::for_reviews(&webhook, None)?.serve(socket));
        let mut config = kube::Config::new(url.parse()?);
        config.root_cert =
            Some(vec![CertificateDer::from_pem_slice(keyring.bundle().as_bytes())?.to_vec()]);
        let client = kube::Client::try_from(config)?;
        for pod_request in &pod_requests {
            show(pod_request, &send(&client, pod_request).await?, &mut page)?;
        }
        page.gap();
        page.line(
            page::DIM,
            "With made-up records of one day under mode Full, podberth savings says:",
        );
        page.emit()
    })
}

async fn send(client: &kube::Client, pod_request: &PodRequest) -> Result<Value> {
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": pod_request.name,
            "kind": {"version": "v1", "kind": "Pod"},
            "operation": "CREATE",
            "namespace": pod_request.namespace,
            "object": pod_request.json(),
        },
    });
    let request = axum::http::Request::post("/mutate").body(review.to_string().into_bytes())?;
    let mut answer: Value =
        client.request(request).await.context("the demo's server did not answer")?;
    Ok(answer["response"].take())
}

fn show(pod_request: &PodRequest, response: &Value, page: &mut Page) -> Result<()> {
    let mut after = pod_request.json().clone();
    if let Some(patch) = response["patch"].as_str() {
        json_patch::patch(
            &mut after,
            &serde_json::from_slice::<json_patch::Patch>(&BASE64_STANDARD.decode(patch)?)?,
        )?;
    }
    let warnings: Option<Vec<String>> = serde_json::from_value(response["warnings"].clone())?;
    let account = PodReport {
        title: pod_request.title(),
        denial: response["status"]["message"].as_str(),
        why_unchanged: "the webhook sent no patch",
        warnings: &warnings.unwrap_or_default(),
        notes: &[],
        before: pod_request.json(),
        after: &after,
    };
    account.write(page)
}

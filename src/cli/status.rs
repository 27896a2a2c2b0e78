//! `podberth status`

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::options::{ClusterOptions, ExitStatus, runtime};
use super::page::{self, Format, Page};
use crate::report::question::{Question, ReplicaHealth};
use crate::source::installation::{Installation, Replica};
use crate::source::question::{NoAnswer, ask};

const APPLY_CRDS: &str = "podberth crds | kubectl apply --server-side --force-conflicts -f -";

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The namespace for the dry-run pod that tests the webhook
    #[arg(short, long)]
    namespace: Option<String>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Serialize)]
struct Problem {
    code: &'static str,
    message: String,
    fix: String,
}

fn problem(code: &'static str, message: impl ToString, fix: impl ToString) -> Problem {
    Problem { code, message: message.to_string(), fix: fix.to_string() }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    is_reviewing: bool,
    /// Of the replica that answered.
    health: Option<ReplicaHealth>,
    /// The API server's own words, where its call failed.
    call_error: Option<String>,
    #[serde(flatten)]
    installation: Installation,
    /// The likeliest cause first.
    problems: Vec<Problem>,
}

impl StatusArgs {
    pub fn run(self) -> Result<ExitStatus> {
        ensure!(
            self.cluster.is_live()? && self.cluster.with.is_empty(),
            "status asks a live cluster: give neither --state nor --with"
        );
        let report = runtime()?.block_on(self.look())?;
        match self.output {
            Format::Json => page::emit_json(&report),
            Format::Text => text(&report).emit(),
        }?;
        Ok(ExitStatus::fine_if(report.is_reviewing))
    }

    async fn look(&self) -> Result<Report> {
        let client = self.cluster.connect().await?;
        let installation =
            Installation::read(&client, self.cluster.flags.settings().own_namespace()).await?;
        let mut answer = Err(NoAnswer::NotAsked);
        if installation.has_configuration != Some(false) {
            let first = self.namespace.as_deref().unwrap_or(&installation.namespace);
            // The first call to a replica that has just started may be slow, and is no firewall.
            for _ in 0..3 {
                answer = ask(&client, first, &Question::Status).await?;
                if !matches!(answer, Err(NoAnswer::CallFailed(_))) {
                    break;
                }
            }
            if self.namespace.is_none() && matches!(answer, Err(NoAnswer::Forbidden(_))) {
                answer = ask(&client, client.default_namespace(), &Question::Status).await?;
            }
        }
        let mut call_error = None;
        let mut problems = Vec::new();
        match &answer {
            Ok(health) => problems = flaws(health, &installation),
            Err(cause @ NoAnswer::Forbidden(_)) => {
                bail!("{cause}; give your own namespace with -n")
            }
            Err(NoAnswer::CallFailed(cause)) => {
                problems.push(likely_cause(cause, &installation));
                call_error = Some(cause.clone());
            }
            Err(cause @ NoAnswer::Refused(_)) => problems.push(problem(
                "refused",
                cause,
                "mend what it names, or try another namespace with -n",
            )),
            Err(NoAnswer::NotAsked) if installation.has_configuration == Some(true) => {
                problems.push(problem("not-asked", "the API server did not pass the dry run on: the chart is older than this command, or its webhooks were edited", "helm upgrade podberth"));
            }
            Err(NoAnswer::NotAsked) => problems.push(problem(
                "not-installed",
                "the API server calls no podberth",
                "install the chart",
            )),
        }
        Ok(Report {
            is_reviewing: answer.is_ok(),
            health: answer.ok(),
            call_error,
            installation,
            problems,
        })
    }
}

fn missing_crds(installation: &Installation) -> Option<Problem> {
    let kinds = &installation.missing_crds;
    (!kinds.is_empty()).then(|| {
        problem(
            "missing-crd",
            format!("the cluster lacks the CRD of {}", kinds.join(", ")),
            APPLY_CRDS,
        )
    })
}

fn likely_cause(error: &str, installation: &Installation) -> Problem {
    let namespace = &installation.namespace;
    let logs = format!("kubectl -n {namespace} logs deploy/podberth");
    let has_ready_replica = installation.replicas.iter().flatten().any(|replica| replica.is_ready);
    // A replica that is reached shows a bad certificate, whatever its pod's status says.
    if error.contains("x509") || error.contains("tls:") {
        return problem(
            "certificate",
            "the API server and podberth do not trust each other's certificates",
            format!("see why caBundle is not current, or check clientCA: {logs}"),
        );
    }
    if let Some(rights) = installation.missing_rights.as_ref().filter(|rights| !rights.is_empty()) {
        return problem(
            "missing-right",
            format!("podberth may not list {}, so it never gets ready", rights.join(", ")),
            "restore its ClusterRole and binding with helm upgrade",
        );
    }
    if !has_ready_replica && let Some(problem) = missing_crds(installation) {
        return problem;
    }
    let Some(replicas) = &installation.replicas else {
        return problem(
            "unreachable",
            "the API server cannot reach podberth, and you may not look at its pods",
            "have an administrator run podberth status",
        );
    };
    let said = replicas
        .iter()
        .find_map(|replica| replica.problem.as_ref())
        .map(|text| format!(": {text}"))
        .unwrap_or_default();
    if replicas.is_empty() {
        problem(
            "no-replica",
            format!("namespace {namespace} has no podberth pod"),
            format!(
                "scale it up, or see why it has none: kubectl -n {namespace} describe deploy,rs"
            ),
        )
    } else if replicas.iter().all(|replica| replica.node.is_none()) {
        problem(
            "no-node",
            format!("no node takes a podberth pod{said}"),
            "keep one node untainted, or set the chart's tolerations and nodeSelector",
        )
    } else if !has_ready_replica {
        problem("not-ready", format!("no replica is ready{said}"), logs)
    } else {
        problem(
            "firewall",
            "a replica is ready, and the API server's call does not reach it",
            "if its node is only busy, run this again; else let the control plane reach the pods' port in the firewall and any NetworkPolicy, or set the chart's port or hostNetwork",
        )
    }
}

/// What is wrong though pods are reviewed.
fn flaws(health: &ReplicaHealth, installation: &Installation) -> Vec<Problem> {
    let logs = format!("kubectl -n {} logs deploy/podberth", installation.namespace);
    let mut found: Vec<_> = missing_crds(installation).into_iter().collect();
    if health.is_view_stale {
        found.push(problem(
            "stale-view",
            "podberth cannot watch the cluster, and answers from its last view",
            &logs,
        ));
    }
    if !health.unreadable_kinds.is_empty() {
        found.push(problem(
            "unreadable-kind",
            format!(
                "podberth may not list, or cannot read, every {}",
                health.unreadable_kinds.join(", ")
            ),
            "restore its ClusterRole with helm upgrade, or see which object its log names",
        ));
    }
    if !health.is_guard_current {
        found.push(problem(
            "outage-guard",
            "the outage guard is not current, so an outage may let pods in unplaced",
            &logs,
        ));
    }
    if health.certificate_expiry < Timestamp::now().as_second() + 7 * 86_400 {
        found.push(problem("certificate", "the certificate expires within a week", &logs));
    }
    if health.learns_sizes && !installation.has_metrics_api {
        found.push(problem(
            "no-metrics",
            "metrics.k8s.io does not answer: pods still grow after a kill, and no peak is learnt",
            "install or mend metrics-server",
        ));
    }
    if let Some(seconds) = installation.sample_gap_seconds {
        let what = format!(
            "samples of memory use are {seconds} seconds apart, so no run counts and no request is newly lowered"
        );
        found.push(problem(
            "slow-metrics",
            &what,
            "give metrics-server more CPU, or a lower --metric-resolution",
        ));
    }
    let nodes: Vec<_> = installation
        .replicas
        .iter()
        .flatten()
        .filter(|replica| replica.is_ready)
        .map(|replica| &replica.node)
        .collect();
    if !nodes.is_empty() && nodes.iter().all(|node| *node == nodes[0]) {
        found.push(problem(
            "one-node",
            "every ready replica is on one node, so losing that node holds up projects' pods",
            "run two replicas, and keep two nodes that they can use",
        ));
    }
    found
}

fn text(report: &Report) -> Page {
    let mut page = Page::default();
    match &report.health {
        Some(health) => {
            page.line(
                page::GOOD,
                format_args!(
                    "podberth {} is reviewing pods: a dry run reached it through the API server.",
                    health.version
                ),
            );
            let expiry = Timestamp::from_second(health.certificate_expiry).unwrap_or_default();
            page.line(
                page::PLAIN,
                format_args!("Its certificate is valid until {}.", expiry.strftime("%Y-%m-%d")),
            );
        }
        None => page.line(page::BAD, "podberth is not reviewing pods."),
    }
    for Problem { message, fix, .. } in &report.problems {
        page.line(
            page::NOTICE,
            format_args!(
                "{}: {message}.",
                if report.is_reviewing { "But" } else { "Likely cause" }
            ),
        );
        page.line(page::PLAIN, format_args!("  Fix: {fix}"));
    }
    if let Some(error) = &report.call_error {
        page.line(page::DIM, format_args!("The API server says: {error}"));
    }
    let row = |Replica { name, node, is_ready, .. }: &Replica| {
        vec![
            name.to_string(),
            node.as_deref().unwrap_or("none").to_owned(),
            if *is_ready { "yes" } else { "no" }.to_owned(),
        ]
    };
    match &report.installation.replicas {
        Some(replicas) if replicas.is_empty() => {}
        Some(replicas) => page.table(&["REPLICA", "NODE", "READY"], replicas.iter().map(row)),
        None => page.line(page::DIM, "You may not list its pods, so its replicas were not judged."),
    }
    page
}

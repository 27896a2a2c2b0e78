//! `podberth check`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::options::{ClusterOptions, ExitStatus};
use super::page::{self, Page, remark};
use super::pod_report::PodReport;
use crate::decide::finding::Finding;
use crate::simulate::{dry_run::DryRun, submission::Submission};
use crate::source::{feed::Scope, state::State, submissions};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    /// What changes, with the arithmetic
    Diff,
    /// A JSON Patch for each pod, one to a line
    Patch,
    /// The resulting pods
    Yaml,
    /// Verdict, warnings, patch and result for each pod
    Json,
}

#[derive(clap::Args)]
pub struct Check {
    /// Files or folders of Pods, workloads or AdmissionReviews; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Check the pods in this namespace, whichever they name
    #[arg(short, long)]
    namespace: Option<String>,
    /// What to print
    #[arg(short, long, default_value = "diff")]
    output: Output,
    #[command(flatten)]
    cluster: ClusterOptions,
}

/// A mistyped namespace would otherwise pass as one with no policy.
pub fn remark_on_unknown_namespaces(submissions: &[Submission], state: &State) {
    let names: BTreeSet<_> = submissions.iter().map(|submission| &submission.namespace).collect();
    for name in names.into_iter().filter(|name| !state.view.rules.namespaces.contains_key(*name)) {
        remark(format_args!(
            "namespace {name} is not in the cluster's state, so it is taken to have no labels"
        ));
    }
}

impl Check {
    pub fn run(self) -> Result<ExitStatus> {
        let submissions = submissions::in_paths(&self.files)?;
        let state = self.cluster.load(Scope::Webhook)?;
        let submissions: Vec<_> = submissions
            .into_iter()
            .map(|each| each.placed_in(self.namespace.as_deref(), &state.default_namespace))
            .collect();
        remark_on_unknown_namespaces(&submissions, &state);
        let runs = submissions
            .iter()
            .map(|submission| DryRun::of(submission, &state.view))
            .collect::<Result<Vec<_>>>()?;

        if matches!(self.output, Output::Patch | Output::Yaml) {
            for (submission, run) in submissions.iter().zip(&runs) {
                for text in run.decision.warnings().into_iter().chain(run.decision.message()) {
                    remark(format_args!("{}: {text}", submission.title()));
                }
            }
        }
        match self.output {
            Output::Diff => diff(&submissions, &runs)?.emit(),
            Output::Patch => {
                page::emit(&runs.iter().map(|run| format!("{}\n", run.patch)).collect::<String>())
            }
            Output::Yaml => {
                page::emit_yaml(runs.iter().filter(|run| run.is_allowed()).map(|run| &run.after))
            }
            Output::Json => page::emit_json(&runs.iter().map(entry).collect::<Vec<_>>()),
        }?;
        Ok(ExitStatus::fine_if(runs.iter().all(DryRun::is_allowed)))
    }
}

fn entry(run: &DryRun) -> serde_json::Value {
    json!({
        "allowed": run.is_allowed(),
        "message": run.decision.message(),
    "reason": run.decision.denial.as_ref().map(|denial| <&str>::from(denial.reason())),
    "warnings": run.decision.warnings(),
    "codes": run.decision.findings.iter().map(Finding::code).collect::<Vec<_>>(),
        "patch": run.patch,
        "pod": run.after,
    })
}

fn diff(submissions: &[Submission], runs: &[DryRun]) -> Result<Page> {
    let mut page = Page::default();
    for (submission, run) in submissions.iter().zip(runs) {
        let usual = if run.decision.policies.is_empty() {
            "no policy selects it"
        } else {
            "its policies change nothing"
        };
        let message = run.decision.message();
        let account = PodReport {
            title: submission.title(),
            denial: message.as_deref(),
            why_unchanged: run.exemption.unwrap_or(usual),
            warnings: &run.decision.warnings(),
            notes: &run.decision.notes(),
            before: &run.before,
            after: &run.after,
        };
        account.write(&mut page)?;
    }
    Ok(page)
}

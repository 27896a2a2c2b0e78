//! `podberth check`

mod checked;
mod server;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::options::{ClusterOptions, ExitStatus, runtime};
use super::page::{self, Page, remark};
use super::pod_report::PodReport;

use crate::decide::finding::Finding;
use crate::k8s::review::Operation;
use crate::report::fit::{self, PermanentFit};
use crate::schedule::occupancy::Occupancy;
use crate::simulate::{dry_run::DryRun, pod_request::PodRequest};
use crate::source::{feed::Coverage, pod_requests::Found, state::State};
use checked::Checked;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum CheckOutput {
    /// What changes, with the arithmetic
    Diff,
    /// A JSON Patch for each pod, one to a line
    Patch,
    /// The resulting pods
    Yaml,
    /// Verdict, warnings, patch and result for each pod
    Json,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    /// A pod that would stay Pending for good
    NeverFits,
    /// A pod of which it is not known whether it fits
    Unknown,
    Warning,
    /// An object, such as a custom resource, in which no pod template was found
    Skipped,
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Files or folders of Pods, workloads or AdmissionReviews; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Check the pods in this namespace, whichever they name
    #[arg(short, long)]
    namespace: Option<String>,
    /// Exit 1 for these too, and not only for a denial
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    /// Use the API server's own dry run, as is done anyway where the cluster cannot be listed
    #[arg(long, conflicts_with_all = ["state", "with"])]
    server: bool,
    /// Leave pods with no change and no warning out of the diff
    #[arg(long)]
    hide_unchanged: bool,
    /// What to print
    #[arg(short, long, default_value = "diff")]
    output: CheckOutput,
    #[command(flatten)]
    cluster: ClusterOptions,
}

/// A mistyped namespace would otherwise pass as one with no policy.
pub fn remark_on_unknown_namespaces(pod_requests: &[PodRequest], state: &State) {
    let names: BTreeSet<_> =
        pod_requests.iter().map(|pod_request| &pod_request.namespace).collect();
    for name in names.into_iter().filter(|name| !state.view.rules.namespaces.contains_key(*name)) {
        remark(format_args!(
            "namespace {name} is not in the cluster's state, so it is taken to have no labels"
        ));
    }
}

impl CheckArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let mut found = Found::in_paths(&self.files)?;
        if found.skipped.is_empty() || !self.fail_on.contains(&FailOn::Skipped) {
            found = found.with_a_pod(&self.files)?;
        }
        let Found { pods: pod_requests, skipped, settings, .. } = found;
        skipped.iter().for_each(remark);
        for (file, object) in settings {
            if !self
                .cluster
                .state
                .iter()
                .chain(&self.cluster.with)
                .any(|path| file.starts_with(path))
            {
                remark(format_args!(
                    "{object} is not used: to use it, add --with {}",
                    file.display()
                ));
            }
        }
        let state =
            if self.server { None } else { self.cluster.load_if_allowed(Coverage::NewPods)? };
        let all = match state {
            Some(state) => self.by_own_decision(pod_requests, state)?,
            None => runtime()?.block_on(self.by_server(pod_requests))?,
        };
        let count =
            |has_it: fn(&Checked) -> bool| all.iter().filter(|checked| has_it(checked)).count();
        let stuck = count(|checked| matches!(checked.fit, Some(PermanentFit::Never(_))));
        let unknown = count(|checked| matches!(checked.fit, Some(PermanentFit::Unknown(_))));
        let denied = count(|checked| !checked.allowed);
        let warned = count(|checked| !checked.warnings.is_empty());
        let changed = count(|checked| checked.is_changed);

        if matches!(self.output, CheckOutput::Patch | CheckOutput::Yaml) {
            for Checked { title, warnings, message, .. } in &all {
                warnings
                    .iter()
                    .chain(message)
                    .for_each(|text| remark(format_args!("{title}: {text}")));
            }
        }
        match self.output {
            CheckOutput::Diff => {
                let mut page = diff(&all, self.hide_unchanged)?;
                let unknown = match unknown {
                    0 => String::new(),
                    pods => format!(", {pods} not known to fit"),
                };
                page.gap();
                page.line(page::BOLD, format_args!("{}: {changed} changed, {denied} denied, {warned} with a warning, {stuck} that will never fit{unknown}; {} skipped", page::count(all.len(), "pod"), page::count(skipped.len(), "object")));
                page.emit()
            }
            CheckOutput::Patch => {
                let lines: Option<String> = all
                    .iter()
                    .map(|checked| Some(format!("{}\n", checked.patch.as_ref()?)))
                    .collect();
                page::emit(&lines.context("the API server's dry run gives no patch: use -o yaml")?)
            }
            CheckOutput::Yaml => page::emit_yaml(
                all.iter().filter(|checked| checked.allowed).map(|checked| &checked.pod),
            ),
            CheckOutput::Json => page::emit_json(&all),
        }?;
        let counts = [
            (FailOn::NeverFits, stuck),
            (FailOn::Unknown, unknown),
            (FailOn::Warning, warned),
            (FailOn::Skipped, skipped.len()),
        ];
        let fails = counts.iter().any(|(what, count)| *count > 0 && self.fail_on.contains(what));
        Ok(ExitStatus::fine_if(denied == 0 && !fails))
    }

    async fn by_server(&self, pod_requests: Vec<PodRequest>) -> Result<Vec<Checked>> {
        ensure!(self.cluster.is_live()?, "--server needs a live cluster");
        let client = self.cluster.connect().await?;
        let mut all = Vec::new();
        for pod_request in pod_requests {
            let pod_request =
                pod_request.placed_in(self.namespace.as_deref(), client.default_namespace());
            let checked = server::check(&client, &pod_request).await?;
            if let Some(PermanentFit::Never(why) | PermanentFit::Unknown(why)) = &checked.fit {
                remark(format_args!("{}: {why}", checked.title));
            }
            all.push(checked);
        }
        Ok(all)
    }

    fn by_own_decision(
        &self,
        pod_requests: Vec<PodRequest>,
        mut state: State,
    ) -> Result<Vec<Checked>> {
        let placed = pod_requests
            .into_iter()
            .map(|pod| pod.placed_in(self.namespace.as_deref(), &state.default_namespace));
        let pod_requests: Vec<_> = placed.collect();
        remark_on_unknown_namespaces(&pod_requests, &state);
        // Only a clamp and growth depend on the running pods, and listing them all takes long.
        let needs_pods = |pod_request: &PodRequest| {
            let findings = pod_request.decide(&state.view).findings;
            findings
                .iter()
                .any(|finding| matches!(finding, Finding::Clamped { .. } | Finding::Grown { .. }))
        };
        if self.cluster.is_live()? && pod_requests.iter().any(needs_pods) {
            state = self.cluster.read(Coverage::Everything)?;
        }
        let empty_nodes = Occupancy::empty(&state.view, &state.workloads);
        pod_requests.iter().map(|pod_request| check(pod_request, &empty_nodes)).collect()
    }
}

fn check(pod_request: &PodRequest, empty_nodes: &Occupancy) -> Result<Checked> {
    let view = empty_nodes.view;
    let title = pod_request.title();
    let DryRun { decision, exemption, patch, before, after } = DryRun::of(pod_request, view)?;
    let allowed = decision.denial.is_none();
    // A DaemonSet that matches no node creates no pod, so nothing stays Pending.
    let is_judged = allowed
        && pod_request.operation == Some(Operation::Create)
        && !pod_request.pod.meta.is_daemon_pod();
    let fit =
        is_judged.then(|| fit::permanent(&pod_request.admitted(view, &decision), empty_nodes));
    match &fit {
        Some(PermanentFit::Never(why)) => remark(format_args!("{title} will never fit: {why}")),
        // With no pools, that has been said once for all.
        Some(PermanentFit::Unknown(why)) if !view.fleet.variants.is_empty() => {
            remark(format_args!("{title} is not known to fit: {why}"));
        }
        Some(PermanentFit::Fits | PermanentFit::Unknown(_)) | None => {}
    }
    let usual = if decision.policies.is_empty() {
        "no policy selects it"
    } else {
        "its policies change nothing"
    };
    Ok(Checked {
        title,
        allowed,
        codes: decision.codes().collect(),
        fit,
        message: decision.message(),
        is_changed: !patch.is_empty(),
        patch: Some(patch),
        pod: after.clone(),
        reason: decision.denial.as_ref().map(|denial| denial.reason().into()),
        warnings: decision.warnings(),
        notes: decision.notes(),
        shown: [before, after],
        why_unchanged: exemption.unwrap_or(usual),
    })
}

fn diff(all: &[Checked], hides_unchanged: bool) -> Result<Page> {
    let mut page = Page::default();
    for Checked {
        title,
        allowed,
        message,
        warnings,
        notes,
        shown: [before, after],
        is_changed,
        why_unchanged,
        ..
    } in all
    {
        if hides_unchanged && *allowed && !is_changed && warnings.is_empty() && notes.is_empty() {
            continue;
        }
        PodReport {
            title: title.clone(),
            denial: message.as_deref(),
            why_unchanged,
            warnings,
            notes,
            before,
            after,
        }
        .write(&mut page)?;
    }
    Ok(page)
}

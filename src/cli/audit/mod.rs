//! `podberth audit`

mod html;

use anyhow::Result;

use super::options::{ClusterOptions, ExitStatus};
use super::page::{self, FormatOrHtml, Page, count};
use crate::report::{audit::findings, capacity};
use crate::schedule::occupancy::Occupancy;
use crate::source::{feed::Coverage, question::NoAnswer};

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Only this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: FormatOrHtml,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl AuditArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let state = self.cluster.load(Coverage::Everything)?;
        let namespace = self.namespace.as_deref();
        let pods = state.pods_in(namespace)?;
        let mut audit =
            findings::Audit::of(&state.view, &state.workloads, &state.skipped, namespace);
        match self.cluster.probe(&state)? {
            Some(NoAnswer::CallFailed(cause)) => audit.note_outage(&cause),
            Some(cause @ (NoAnswer::Forbidden(_) | NoAnswer::Refused(_))) => {
                audit
                    .not_judged
                    .push(format!("whether podberth reviews pods is not known: {cause}"));
            }
            Some(NoAnswer::NotAsked) | None => {}
        }
        match self.output {
            FormatOrHtml::Text => text(&audit, pods).emit(),
            FormatOrHtml::Json => page::emit_json(&audit),
            FormatOrHtml::Html => page::emit(&html::page(
                &capacity::of(&Occupancy::with_running_pods(&state.view, &state.workloads), None),
                &audit,
                pods,
            )),
        }?;
        Ok(ExitStatus::fine_if(audit.findings.is_empty()))
    }
}

fn text(audit: &findings::Audit, pods: usize) -> Page {
    let mut page = Page::default();
    let is_clean = audit.findings.is_empty() && audit.not_judged.is_empty();
    let style = if is_clean { page::GOOD } else { page::BOLD };
    page.line(
        style,
        format_args!("{} among {}.", count(audit.findings.len(), "finding"), count(pods, "pod")),
    );
    if !audit.not_judged.is_empty() {
        page.line(page::NOTICE, audit.caveat());
    }
    if !audit.totals.is_empty() {
        let row = |(kind, pods): (_, &usize)| {
            let owners = audit.findings.iter().filter(|finding| finding.kind == kind).count();
            vec![format!("{kind}"), owners.to_string(), pods.to_string()]
        };
        page.table(
            &["KIND", "OWNERS", "PODS"],
            audit.totals.iter().map(|(kind, pods)| row((*kind, pods))),
        );
    }
    for same in audit.findings.chunk_by(|a, b| (&a.namespace, &a.owner) == (&b.namespace, &b.owner))
    {
        let bare = if same[0].bare { " (bare: nothing brings it back)" } else { "" };
        page.gap();
        page.line(
            page::BOLD,
            format!("{} {}{bare}", same[0].namespace, same[0].owner).trim_start(),
        );
        for finding in same {
            let pods = if finding.bare || finding.pods.is_empty() {
                String::new()
            } else {
                format!(" ({})", count(finding.pods.len(), "pod"))
            };
            page.spans([
                (page::NOTICE, format!("  {}{pods}: ", finding.kind)),
                (page::PLAIN, finding.message.clone()),
            ]);
            page.line(page::PLAIN, format_args!("    Fix: {}", finding.remedy));
        }
    }
    page
}

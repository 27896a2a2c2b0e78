//! `podberth preview-taint`

use anyhow::{Result, ensure};

use super::options::{ClusterOptions, ExitStatus};
use super::page::{self, Format, Page, count};
use crate::k8s::selector::LabelSelector;
use crate::k8s::toleration::{Effect, Taint};
use crate::report::eviction::{self, EvictedPod, Fate};
use crate::{simulate::taint, source::feed::Coverage};

#[derive(clap::Args)]
pub struct PreviewTaintArgs {
    /// The taint, as KEY=VALUE:EFFECT
    taint: Taint,
    /// The nodes that would get it, as kubectl selects them
    #[arg(short = 'l', long)]
    selector: LabelSelector,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl PreviewTaintArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let state = self.cluster.load(Coverage::Everything)?;
        let after = taint::applied(&state.view, state.inventory, &self.taint, &self.selector);
        let preview =
            eviction::preview(&state.view, &after, &state.workloads, &self.taint, &self.selector);
        ensure!(!preview.nodes.is_empty(), "no node matches the selector");
        let status = ExitStatus::fine_if(preview.stranded_system_deployments.is_empty());
        if self.output == Format::Json {
            return page::emit_json(&preview).map(|()| status);
        }
        let mut page = Page::default();
        if status != ExitStatus::Fine {
            let stranded = preview.stranded_system_deployments.join(", ");
            page.line(
                page::BAD,
                format_args!(
                    "Do not set this taint: it would leave no node for Deployment {stranded}."
                ),
            );
            page.line(page::PLAIN, "Keep one node untainted, or first give each of them a toleration. podberth's is the chart value `tolerations`.");
            page.gap();
        }
        for at_risk in &preview.drivers_at_risk {
            page.line(
                page::BAD,
                format_args!(
                    "These nodes may lose the storage driver {}: DaemonSet {} runs just where that is, and does not tolerate the taint. A pod with one of its volumes would be bound there and never start.",
                    at_risk.driver,
                    at_risk.daemon_sets.join(" or "),
                ),
            );
        }
        if !state.view.known_kinds.contains("Deployment") {
            page::remark(
                "the cluster's state has no Deployments, so it is not judged whether system Deployments keep a node",
            );
        }
        let nodes = count(preview.nodes.len(), "node");
        let evicted = count(preview.evicted.len(), "pod");
        page.line(
            page::BOLD,
            format_args!(
                "{} on {nodes} would evict {evicted} and leave {}.",
                self.taint, preview.staying
            ),
        );
        if self.taint.effect != Effect::NoExecute {
            page.line(page::PLAIN, "Only a NoExecute taint evicts.");
        }
        if !preview.evicted.is_empty() {
            page.table(
                &["POD", "NODE", "WHEN", "CONTROLLER", "THEN"],
                preview.evicted.iter().map(row),
            );
        }
        let lost = preview
            .evicted
            .iter()
            .filter(|pod| {
                matches!(pod.fate, Fate::Lost | Fate::Denied | Fate::Stranded | Fate::Withdrawn)
            })
            .count();
        if lost > 0 {
            page.line(page::BAD, format_args!("{} would not come back.", count(lost, "pod")));
        }
        page.emit().map(|()| status)
    }
}

fn row(eviction: &EvictedPod) -> Vec<String> {
    let fate = match eviction.fate {
        Fate::Lost if eviction.controller.is_some() => "gone: its owner will not replace it",
        Fate::Lost => "gone: it has no controller",
        Fate::Finished => "gone: it had finished",
        Fate::Tolerated => "comes back tolerated",
        Fate::Elsewhere => "comes back on other nodes only",
        Fate::Timed => "comes back, and may be evicted again",
        Fate::Stranded => "its replacement stays Pending: it fits no other node",
        Fate::Unknown => "not judged: whether its replacement fits a node is not known",
        Fate::Withdrawn => "gone: its DaemonSet leaves the node",
        Fate::Denied => "podberth would deny its replacement",
        Fate::Static => "keeps running: only its mirror is deleted",
    };
    vec![
        format!("{}/{}", eviction.namespace, eviction.name),
        eviction.node.to_string(),
        if eviction.after_seconds == 0 {
            "at once".to_owned()
        } else {
            format!("after {}s", eviction.after_seconds)
        },
        eviction.controller.clone().unwrap_or_else(|| "none".to_owned()),
        fate.to_owned(),
    ]
}

//! `podberth preview-taint`

use anyhow::{Result, ensure};

use super::options::ClusterOptions;
use super::page::{self, Format, Page, count};
use crate::k8s::selector::LabelSelector;
use crate::k8s::toleration::{Effect, Taint};
use crate::report::eviction::{self, Eviction, Fate};
use crate::source::feed::Scope;

#[derive(clap::Args)]
pub struct PreviewTaint {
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

impl PreviewTaint {
    pub fn run(self) -> Result<()> {
        let state = self.cluster.load(Scope::Everything)?;
        let preview = eviction::preview(&state.view, &state.workloads, &self.taint, &self.selector);
        ensure!(!preview.nodes.is_empty(), "no node matches the selector");
        if self.output == Format::Json {
            return page::emit_json(&preview);
        }
        let mut page = Page::default();
        let (nodes, evicted) =
            (count(preview.nodes.len(), "node"), count(preview.evicted.len(), "pod"));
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
            .filter(|each| {
                matches!(each.fate, Fate::Lost | Fate::Denied | Fate::Stranded | Fate::Withdrawn)
            })
            .count();
        if lost > 0 {
            page.line(page::BAD, format_args!("{} would not come back.", count(lost, "pod")));
        }
        page.emit()
    }
}

fn row(eviction: &Eviction) -> Vec<String> {
    let fate = match eviction.fate {
        Fate::Lost => "gone: it has no controller",
        Fate::Finished => "gone: it had finished",
        Fate::Tolerated => "comes back tolerated",
        Fate::Elsewhere => "comes back on other nodes only",
        Fate::Timed => "comes back, and may be evicted again",
        Fate::Stranded => "its replacement stays Pending: it fits no other node",
        Fate::Unknown => "not judged: its replacement needs a device through a claim",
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

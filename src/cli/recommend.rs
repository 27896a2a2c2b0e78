//! `podberth recommend`

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use hyper::header::{HeaderName, HeaderValue};

use super::options::{ClusterOptions, duration, runtime};
use super::page::{self, Page, count, remark};
use crate::k8s::{Str, quantity::Quantity, units::readable, well_known::label_key};
use crate::plan::recommend::{self, Recommendation};
use crate::plan::{from_records, history::History, patch, policy, room, rule::Rule};
use crate::source::{feed::Coverage, history::Ask, prometheus, prometheus::Prometheus};

const BAR_WIDTH: usize = 30;

#[derive(Clone, Copy, clap::ValueEnum)]
enum RecommendOutput {
    Text,
    Json,
    /// ClusterPodPolicies, to review and apply
    Policy,
    /// A patch of each workload's own manifest, for kustomize or kubectl patch
    Patch,
}

#[derive(clap::Args)]
pub struct RecommendArgs {
    /// Prometheus' URL, or svc/NAMESPACE/NAME:PORT to go through the API server. Without it, SizeRecords are read
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    /// Only the series that have this label, to pick one cluster of several (repeatable)
    #[arg(long = "match", value_name = "LABEL=VALUE", value_parser = matcher, requires = "prometheus")]
    matches: Vec<(String, String)>,
    /// A header for each query, such as 'X-Scope-OrgID: team' (repeatable)
    #[arg(long, value_name = "NAME: VALUE", value_parser = prometheus::header, requires = "prometheus")]
    header: Vec<(HeaderName, HeaderValue)>,
    /// A file with a bearer token for that URL
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The PEM CA of that URL
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// How far back to look
    #[arg(long, value_name = "TIME", default_value = "14d", value_parser = duration)]
    window: Duration,
    /// How long one query may take
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    timeout: Duration,
    /// Group the pods that have this label by its value, and not by their owner
    #[arg(long, value_name = "LABEL", value_parser = label_key, requires = "prometheus")]
    group_by: Option<Str>,
    /// Only this namespace. It then needs permissions in that namespace alone
    #[arg(short, long)]
    namespace: Option<String>,
    /// Recommend the largest peak plus this percentage, in place of podberth's usual formula
    #[arg(long, value_name = "PERCENT")]
    margin: Option<u16>,
    /// Give no size for a group with fewer runs: a run is a pod, or one day of it
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    min_pods: u16,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: RecommendOutput,
    #[command(flatten)]
    cluster: ClusterOptions,
}

fn matcher(text: &str) -> Result<(String, String)> {
    let is_name = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let pair = text.split_once('=').filter(|(label, _)| is_name(label));
    let (label, value) =
        pair.context("write a Prometheus label and its value, as in cluster=prod")?;
    Ok((label.to_owned(), value.trim_matches('"').to_owned()))
}

impl RecommendArgs {
    pub fn run(self) -> Result<()> {
        ensure!(
            (60..=400 * 86_400).contains(&self.window.as_secs()),
            "--window must be from 1m to 400d"
        );
        let rule = Rule { margin: self.margin, min_pods: self.min_pods };
        let mut entries = Vec::new();
        if let Some(url) = &self.prometheus {
            entries = recommend::all(
                &runtime()?.block_on(self.history(url))?,
                self.group_by.as_deref(),
                rule,
            );
        }
        let loaded = if self.prometheus.is_some() {
            self.cluster.load(Coverage::Everything)
        } else {
            let state = self.cluster.load_records(self.namespace.as_deref());
            state.inspect(|state| state.skipped.iter().for_each(remark))
        };
        let state = match loaded {
            Err(error) if self.prometheus.is_some() && !self.cluster.names_a_cluster() => {
                remark(format_args!("the sizes are not checked against any node's room: {error}"));
                None
            }
            state => Some(state?),
        };
        if let Some(state) = &state {
            if self.prometheus.is_none() {
                entries = from_records::all(
                    &state.view,
                    &state.workloads,
                    self.namespace.as_deref(),
                    rule,
                );
                ensure!(
                    !entries.is_empty(),
                    "there is no SizeRecord: label a namespace podberth.io/sizing=advise and let its pods run, or give --prometheus"
                );
            }
            entries
                .chunk_by_mut(Recommendation::is_with)
                .for_each(|group| room::cap(&state.view, &state.workloads, group));
        }
        match self.output {
            RecommendOutput::Text => text(&entries).emit(),
            RecommendOutput::Json => page::emit_json(&entries),
            RecommendOutput::Patch => {
                let patches = entries.chunk_by(Recommendation::is_with).filter_map(patch::of_group);
                page::emit_yaml(patches.filter_map(|patch| patch.map_err(remark).ok()))
            }
            RecommendOutput::Policy => {
                for Recommendation { namespace, group, container, notes, .. } in &entries {
                    remark(format_args!(
                        "{namespace}/{group}, container {container}: {}",
                        notes.join("; ")
                    ));
                }
                let from_flags = self.cluster.flags.settings();
                let policies = policy::all(
                    &entries,
                    state.as_ref().map(|state| &state.workloads),
                    state.as_ref().map_or(&from_flags, |state| &state.view.rules.settings),
                );
                page::emit_yaml(
                    policies.into_iter().filter_map(|policy| policy.map_err(remark).ok()),
                )
            }
        }
    }

    async fn history(&self, url: &str) -> Result<History> {
        let mut prometheus = match url.strip_prefix("svc/") {
            Some(service) => {
                Prometheus::behind(self.cluster.connect().await?, service, self.timeout)?
            }
            None => Prometheus::at(
                url,
                self.token_file.as_deref(),
                self.ca_file.as_deref(),
                self.timeout,
            )?,
        };
        prometheus.headers.clone_from(&self.header);
        let to = jiff::Timestamp::now().as_second();
        let ask = Ask {
            namespace: self.namespace.as_deref(),
            label: self.group_by.as_deref(),
            matches: &self.matches,
            from: to - self.window.as_secs() as i64,
            to,
        };
        ask.read(&prometheus, super::progress::of_queries()).await
    }
}

fn text(entries: &[Recommendation]) -> Page {
    let mut page = Page::default();
    let shown = |resource, amount: Option<Quantity>| {
        amount.map_or("none".to_owned(), |amount| readable(resource, amount))
    };
    let size =
        |memory, cpu| format!("memory {}, cpu {}", shown("memory", memory), shown("cpu", cpu));
    for entry in entries {
        let Recommendation { namespace, kind, group, container, requested, .. } = entry;
        page.gap();
        page.line(
            page::BOLD,
            format_args!(
                "{namespace}/{group} ({kind}), container {container}: {}, {}",
                count(entry.pods, "pod"),
                count(entry.oom_kills, "OOM kill")
            ),
        );
        match entry.recommended {
            Some(new) => page.line(
                page::GOOD,
                format_args!(
                    "  Request {}{}. It is now {}.",
                    size(Some(new.memory), new.cpu),
                    new.memory_limit
                        .map(|limit| format!(", with a memory limit of {limit}"))
                        .unwrap_or_default(),
                    size(requested.memory, requested.cpu)
                ),
            ),
            None => page.line(
                page::NOTICE,
                format_args!(
                    "  No size. It now requests {}.",
                    size(requested.memory, requested.cpu)
                ),
            ),
        }
        entry.notes.iter().for_each(|note| page.line(page::PLAIN, format_args!("  {note}")));
        if let Some(test) = &entry.backtest {
            let saved =
                (test.requested - test.sized).scale(100, test.requested.millis().max(1)).millis();
            let saving = match saved {
                _ if test.requested == Quantity::ZERO => String::new(),
                0.. => format!(", and {saved}% of the requested memory would have been saved"),
                _ => format!(", and they would have requested {}% more memory", -saved),
            };
            page.line(
                page::PLAIN,
                format_args!(
                    "  Sized from the pods before it, {} of {} would have gone over{saving}.",
                    test.over,
                    count(test.pods, "later pod")
                ),
            );
        }
        if let Some(most) = entry.histogram.iter().map(|bucket| bucket.pods).max() {
            let rows = entry.histogram.iter().map(|bucket| {
                vec![
                    format!("{}Mi", bucket.up_to.count(Quantity::MI)),
                    bucket.pods.to_string(),
                    "█".repeat((bucket.pods * BAR_WIDTH).div_ceil(most.max(1))),
                ]
            });
            page.table(&["PEAK UP TO", "PODS", ""], rows);
        }
    }
    page
}

//! `podberth explain`

use std::path::Path;

use anyhow::{Context, Result};

use super::check::remark_on_unknown_namespaces;
use super::options::{ClusterOptions, ExitStatus};
use super::page::{self, Format, Page};
use crate::k8s::{Str, meta::Key};
use crate::report::explain::{Explanation, PoolVerdict, Usage, Verdict};
use crate::report::settings::Setting;
use crate::source::{feed::Scope, submissions};

#[derive(clap::Args)]
pub struct Explain {
    /// The name of a pod in the cluster, or a file of Pods or workloads; - is standard input
    #[arg(value_name = "POD|FILE")]
    target: String,
    /// The pod's namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl Explain {
    pub fn run(self) -> Result<ExitStatus> {
        let path = Path::new(&self.target);
        let has_extension =
            path.extension().is_some_and(|each| each == "yaml" || each == "yml" || each == "json");
        let is_file = self.target == "-" || has_extension || path.exists() && !path.is_dir();
        let submissions = is_file.then(|| submissions::in_paths(&[path])).transpose()?;
        let state = self.cluster.load(Scope::Everything)?;
        let explanations = match submissions {
            Some(submissions) => {
                let submissions: Vec<_> = submissions
                    .into_iter()
                    .map(|each| each.placed_in(self.namespace.as_deref(), &state.default_namespace))
                    .collect();
                remark_on_unknown_namespaces(&submissions, &state);
                let usage = Usage::new(&state.view, &state.workloads.pods, |_, _| false);
                submissions
                    .iter()
                    .map(|each| Explanation::of_new(each, &state.view, &state.workloads, &usage))
                    .collect()
            }
            None => {
                let namespace = self.namespace.map_or(state.default_namespace.clone(), Str::from);
                let key = Key {
                    namespace,
                    name: self.target.trim_start_matches("pods/").trim_start_matches("pod/").into(),
                };
                let pod = state.workloads.pods.get(&key).with_context(|| {
                    format!("there is no file {} and no pod {key}", self.target)
                })?;
                vec![Explanation::of_stored(&key, pod, &state.view, &state.workloads)]
            }
        };
        match self.output {
            Format::Json => page::emit_json(&explanations)?,
            Format::Text => {
                explanations.iter().fold(Page::default(), |page, each| write(each, page)).emit()?
            }
        }
        Ok(ExitStatus::fine_if(explanations.iter().all(|each| each.verdict != Verdict::Denied)))
    }
}

fn write(explanation: &Explanation, mut page: Page) -> Page {
    let requests: Vec<_> =
        explanation.requests.iter().map(|(name, amount)| format!("{name} {amount}")).collect();
    let or = |list: &[String], nothing: &str| {
        if list.is_empty() { nothing.to_owned() } else { list.join(", ") }
    };
    page.gap();
    page.line(
        page::BOLD,
        format_args!("{} requests {}", explanation.pod, or(&requests, "nothing")),
    );
    page.line(
        page::PLAIN,
        format_args!("Sources, strongest first: {}", or(&explanation.sources, "none")),
    );
    if !explanation.settings.is_empty() {
        let row = |each: &Setting| {
            vec![
                each.name.clone(),
                each.value.clone(),
                each.source.clone(),
                each.overrides.join(", "),
            ]
        };
        page.table(
            &["SETTING", "VALUE", "FROM", "OVERRIDES"],
            explanation.settings.iter().map(row),
        );
    }
    explanation.warnings.iter().for_each(|warning| page.line(page::NOTICE, warning));
    if !explanation.pools.is_empty() {
        page.gap();
        let row = |each: &PoolVerdict| {
            vec![each.title.clone(), words(each.verdict).to_owned(), each.reason.clone()]
        };
        page.table(&["POOL", "VERDICT", "WHY"], explanation.pools.iter().map(row));
    }
    page.gap();
    let style = match explanation.verdict {
        Verdict::Fits | Verdict::AfterScaleUp => page::GOOD,
        Verdict::NotNow | Verdict::Unknown => page::NOTICE,
        _ => page::BAD,
    };
    page.line(style, &explanation.summary);
    for (index, remedy) in explanation.remedy.iter().enumerate() {
        page.line(
            page::PLAIN,
            format_args!("{} {remedy}.", if index == 0 { "Fix:" } else { "Or:" }),
        );
    }
    page
}

fn words(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Fits => "fits",
        Verdict::AfterScaleUp => "after scale-up",
        Verdict::NotNow => "not now",
        Verdict::Unknown => "unknown",
        Verdict::Never => "too small",
        Verdict::Unreachable => "out of reach",
        Verdict::Denied => "denied",
    }
}

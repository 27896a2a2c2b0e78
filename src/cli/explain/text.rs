//! An explanation for a person to read.

use std::collections::BTreeMap;

use crate::cli::page::{self, Page, count};
use crate::k8s::units::readable;
use crate::report::explain::explained_pod::{ExplainedPod, PoolVerdict};
use crate::report::settings::Setting;
use crate::schedule::verdict::Verdict;

const NEAREST: usize = 5;

fn listed(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

pub fn by_cause(explanations: &[ExplainedPod], page: &mut Page) {
    let mut groups = BTreeMap::<_, BTreeMap<_, Vec<&ExplainedPod>>>::new();
    for each in explanations {
        groups.entry(each.causes.first()).or_default().entry(&each.summary).or_default().push(each);
    }
    for (cause, by_summary) in groups {
        let pods = by_summary.values().map(Vec::len).sum();
        page.gap();
        page.line(
            page::BOLD,
            format_args!(
                "{}: {}",
                cause.map_or("no cause found".to_owned(), ToString::to_string),
                count(pods, "pod")
            ),
        );
        for alike in by_summary.values() {
            let more = if alike.len() > 1 {
                format!(" and {} more", alike.len() - 1)
            } else {
                String::new()
            };
            page.line(
                page::PLAIN,
                format_args!(
                    "  {}{more}: {}",
                    alike[0].pod.trim_start_matches("Pod "),
                    alike[0].summary
                ),
            );
            if let Some(advice) = alike[0].advice.first() {
                page.line(page::PLAIN, format_args!("    Fix: {advice}."));
            }
            if !alike[0].not_judged.is_empty() {
                page.line(
                    page::NOTICE,
                    format_args!("    Not judged: {}.", listed(&alike[0].not_judged)),
                );
            }
        }
    }
}

pub fn write(explanation: &ExplainedPod, all_pools: bool, page: &mut Page) {
    let or = |list: &[String], nothing: &str| {
        if list.is_empty() { nothing.to_owned() } else { list.join(", ") }
    };
    let style = match explanation.verdict {
        Verdict::Fits | Verdict::AfterScaleUp => page::GOOD,
        Verdict::NotNow | Verdict::Unknown => page::NOTICE,
        _ => page::BAD,
    };
    page.gap();
    if let Some(kill) = &explanation.last_kill {
        let namespace = explanation.pod.split([' ', '/']).nth(1).unwrap_or_default();
        page.spans([
            (page::BOLD, format!("Pod {namespace}/{}: ", kill.pod)),
            (page::BAD, kill.message.clone()),
        ]);
    }
    page.spans([
        (page::BOLD, format!("{}: ", explanation.pod)),
        (style, explanation.summary.clone()),
    ]);
    for (index, advice) in explanation.advice.iter().enumerate() {
        page.line(
            page::PLAIN,
            format_args!("{} {advice}.", if index == 0 { "Fix:" } else { "Or:" }),
        );
    }
    if let Some(message) = &explanation.scheduler {
        page.line(page::PLAIN, format_args!("The scheduler says: {message}"));
    }
    explanation
        .events
        .iter()
        .for_each(|event| page.line(page::PLAIN, format_args!("Event {event}")));
    explanation.warnings.iter().for_each(|warning| page.line(page::NOTICE, warning));
    pools(&explanation.pools, if all_pools { usize::MAX } else { NEAREST }, page);
    // It is gone, has failed or got no answer, so neither its size nor its policies were looked at.
    if explanation.requests.is_empty()
        && explanation.pools.is_empty()
        && explanation.sources.is_empty()
    {
        return;
    }

    let requests: Vec<_> = explanation
        .requests
        .iter()
        .map(|(name, amount)| format!("{name} {}", readable(name, *amount)))
        .collect();
    page.gap();
    page.line(page::PLAIN, format_args!("It requests {}.", or(&requests, "nothing")));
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
    if !explanation.not_judged.is_empty() {
        page.line(page::NOTICE, format_args!("Not judged: {}.", listed(&explanation.not_judged)));
    }
}

fn pools(pools: &[PoolVerdict], most: usize, page: &mut Page) {
    if pools.is_empty() {
        return;
    }
    let (nearest, rest) = pools.split_at(most.min(pools.len()));
    let row = |each: &PoolVerdict| {
        vec![each.title.clone(), words(each.verdict).to_owned(), each.reason.clone()]
    };
    page.gap();
    page.table(&["POOL", "VERDICT", "WHY"], nearest.iter().map(row));
    if !rest.is_empty() {
        let sums: Vec<_> = rest
            .chunk_by(|a, b| a.verdict == b.verdict)
            .map(|same| format!("{} {}", same.len(), words(same[0].verdict)))
            .collect();
        page.line(
            page::DIM,
            format_args!(
                "  and {}: {}. --all lists them.",
                count(rest.len(), "more pool"),
                sums.join(", ")
            ),
        );
    }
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

//! `podberth savings`

pub mod html;
mod words;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::options::{ClusterOptions, duration};
use super::page::{self, FormatOrHtml, Page};
use crate::policy::{size_totals::MAX_DAYS, spec::SizingMode};
use crate::report::savings::{Savings, SavingsRow, SavingsScope};

#[derive(clap::Args)]
pub struct SavingsArgs {
    /// Only this namespace. It then needs permissions in that namespace alone
    #[arg(short, long)]
    namespace: Option<String>,
    /// How far back to look, in whole days of UTC, today included. At most 30d
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = duration)]
    since: Duration,
    /// Show what the pods would have reserved under this sizing mode
    #[arg(long, ignore_case = true, value_parser = mode())]
    mode: Option<SizingMode>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: FormatOrHtml,
    #[command(flatten)]
    cluster: ClusterOptions,
}

fn mode() -> impl TypedValueParser<Value = SizingMode> {
    PossibleValuesParser::new(["off", "advise", "grow", "auto", "full"])
        .try_map(|name| name.parse())
}

impl SavingsArgs {
    pub fn run(self) -> Result<()> {
        let days = self.since.as_secs().div_ceil(86_400) as i32;
        ensure!((1..=MAX_DAYS).contains(&days), "--since must be from 1d to {MAX_DAYS}d");
        let namespace = self.namespace.as_deref();
        let state = self.cluster.load_records(namespace)?;
        let scope = SavingsScope { namespace, days, mode: self.mode, now: jiff::Timestamp::now() };
        let mut savings = Savings::of(&state.view, &state.workloads.size_records, scope);
        savings.left_out.extend(state.skipped);
        match self.output {
            FormatOrHtml::Text => text(&savings).emit(),
            FormatOrHtml::Json => page::emit_json(&savings),
            FormatOrHtml::Html => page::emit(&html::page(&savings)),
        }
    }
}

fn cells(savings: &Savings, row: &SavingsRow) -> Vec<String> {
    let figures = &row.figures;
    vec![
        format!("{} {}", row.namespace, row.group),
        words::amounts(figures.reserved.memory),
        words::amounts(figures.reserved.cpu),
        figures.kills.to_string(),
        figures.rescued.to_string(),
        words::harms(savings, figures),
    ]
}

pub fn text(savings: &Savings) -> Page {
    let mut page = Page::default();
    words::summary(savings).iter().for_each(|sentence| page.line(page::BOLD, sentence));
    if savings.total.is_some() {
        for (title, rows) in [("NAMESPACE", &savings.namespaces), ("GROUP", &savings.top_groups)] {
            page.gap();
            let header = [
                title,
                "GIB-HOURS ASKED / GIVEN / USED",
                "CORE-HOURS",
                "KILLS",
                "RESCUED",
                "HARMED",
            ];
            page.table(&header, rows.iter().map(|row| cells(savings, row)));
        }
        page.gap();
        page.table(
            &["POOL", "FILLED BY", "NODE-HOURS FREED"],
            savings.pools.iter().map(words::pool_cells),
        );
        page.line(page::DIM, format_args!("  {}", words::PACKING));
    }
    if !savings.harmed_groups.is_empty() {
        page.gap();
        page.line(page::BAD, "Harmed:");
        for row in &savings.harmed_groups {
            page.line(
                page::PLAIN,
                format_args!("  {} {}: {}.", row.namespace, row.group, words::harm(&row.figures)),
            );
        }
    }
    let not_measured = words::not_measured(savings);
    if !not_measured.is_empty() {
        page.gap();
        page.line(page::NOTICE, "Not measured:");
        not_measured.iter().for_each(|line| page.line(page::PLAIN, format_args!("  {line}")));
    }
    page
}

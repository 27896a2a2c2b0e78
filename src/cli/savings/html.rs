//! The savings as one page, with bars for each namespace and group.

use maud::{Markup, html};

use super::words;
use crate::cli::html::document;
use crate::cli::page::plain;
use crate::k8s::amounts::Resource;
use crate::report::savings::{Savings, SavingsRow};

pub fn page(savings: &Savings) -> String {
    let body = html! {
        h1 { "What learned sizes changed" }
        @for sentence in words::summary(savings) { p.lead { (sentence) } }
        @if savings.total.is_some() {
            h2 { "Namespaces" }
            p { i.key.asked {} "asked" i.key.given {} "given" i.key.used {} "used" }
            div.pools { (table(savings, "Namespace", &savings.namespaces)) }
            h2 { "The groups that changed most" }
            (table(savings, "Group", &savings.top_groups))
            h2 { "Nodes" }
            div.pools { table {
                tr { th { "Pool" } th { "Filled by" } th { "Node-hours freed" } }
                @for pool in &savings.pools { tr { @for cell in words::pool_cells(pool) { td { (plain(cell)) } } } }
            } }
            p { small { (words::PACKING) } }
        }
        @if !savings.harmed_groups.is_empty() {
            h2 { "Harmed" }
            div.pools { table {
                @for row in &savings.harmed_groups { tr { td { (name(row)) } td { (words::harm(&row.figures)) } } }
            } }
        }
        h2 { "Not measured" }
        ul { @for line in words::not_measured(savings) { li { (plain(line)) } } }
    };
    document("podberth savings", &body)
}

fn name(row: &SavingsRow) -> String {
    plain(format!("{} {}", row.namespace, row.group))
}

/// The bars of one column share a scale.
fn table(savings: &Savings, title: &str, rows: &[SavingsRow]) -> Markup {
    let bars = |resource: Resource, row: &SavingsRow, longest: f64| {
        let reserved = row.figures.reserved[resource];
        let parts = [
            ("asked", Some(reserved.asked)),
            ("given", Some(reserved.given)),
            ("used", reserved.used),
        ];
        html! {
            td.bars {
                @for (class, hours) in parts {
                    div class=(class) style={ "width:" (format!("{:.1}", 100.0 * hours.unwrap_or(0.0) / longest)) "%" } {}
                }
            }
            td.number { (words::amounts(reserved)) }
        }
    };
    let longest = Resource::ALL.map(|resource| {
        let all = rows.iter().map(|row| row.figures.reserved[resource]);
        let hours =
            all.flat_map(|reserved| [reserved.asked, reserved.given, reserved.used.unwrap_or(0.0)]);
        (resource, hours.fold(f64::MIN_POSITIVE, f64::max))
    });
    html! {
        table {
            tr {
                th { (title) } th { "Memory" } th.number { "GiB-hours" } th { "CPU" } th.number { "Core-hours" }
                th.number { "Kills" } th.number { "Rescued" } th.number { "Harmed" }
            }
            @for row in rows {
                tr {
                    td { (name(row)) }
                    @for (resource, longest) in longest { (bars(resource, row, longest)) }
                    td.number { (row.figures.kills) } td.number { (row.figures.rescued) } td.number { (words::harms(savings, &row.figures)) }
                }
            }
        }
    }
}

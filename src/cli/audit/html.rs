//! The audit as one page: a bar for each pool, then the findings.

use maud::{Markup, html};

use crate::cli::html::document;
use crate::cli::page::{count, plain};
use crate::k8s::quantity::Quantity;
use crate::report::audit::findings::{Audit, AuditFinding};
use crate::report::capacity::PoolCapacity;

const PODS_NAMED: usize = 3;

fn gib(amount: Quantity) -> String {
    let tenths = amount.scale(10, 1).count(Quantity::whole(1 << 30));
    format!("{}.{} GiB", tenths / 10, tenths % 10)
}

pub fn page(pools: &[PoolCapacity], audit: &Audit, pods: usize) -> String {
    let totals: Vec<_> = audit
        .totals
        .iter()
        .map(|(kind, pods)| format!("{kind}: {}", count(*pods, "pod")))
        .collect();
    let body = html! {
        h1 { (count(audit.findings.len(), "finding")) " among " (count(pods, "pod")) }
        p { (totals.join(" · ")) }
        p { (plain(audit.caveat())) }
        h2 { "Memory of " (count(pools.len(), "pool")) }
        p { i.key.daemons {} "daemon pods" i.key.pods {} "other pods" i.key.free {} "free" }
        div.pools { table {
            tr {
                th { "Pool" } th.number { "Nodes" } th { "Requested" } th.number { "Free" }
                th.number { "Largest pod now" } th.number { "Pending" }
            }
            @for pool in pools { (pool_row(pool)) }
        } }
        h2 { "Findings" }
        table {
            tr { th { "Kind" } th { "Owner" } th { "What is wrong" } th { "Fix" } }
            @for finding in &audit.findings { (finding_row(finding)) }
        }
    };
    document("podberth audit", &body)
}

fn finding_row(finding: &AuditFinding) -> Markup {
    let (named, rest) = finding.pods.split_at(finding.pods.len().min(PODS_NAMED));
    html! {
        tr {
            td.kind { (finding.kind) }
            td {
                (plain(&finding.namespace)) " " (plain(&finding.owner)) br;
                small {
                    @if finding.bare { "bare: nothing brings it back" } @else { (plain(named.join(", "))) }
                    @if !rest.is_empty() { " and " (rest.len()) " more" }
                }
            }
            td { (plain(&finding.message)) }
            td { (plain(&finding.remedy)) }
        }
    }
}

fn pool_row(pool: &PoolCapacity) -> Markup {
    html! {
        tr {
            td { (plain(&pool.title)) }
            td.number { (pool.nodes) }
            @if let Some(usage) = &pool.usage && pool.nodes > 0 {
                @let daemons = usage.by_daemons.memory;
                @let parts = [("daemons", daemons), ("pods", usage.requested.memory - daemons), ("free", usage.free.memory)];
                td { div.bar {
                    @for (class, size) in parts {
                        span class=(class) style={ "flex:" (size.count(Quantity::MI)) } title={ (class) ": " (gib(size)) } {}
                    }
                } }
                td.number { (gib(usage.free.memory)) }
                td.number { (gib(usage.largest_pod.memory)) }
            } @else {
                td colspan="3" { small { "room for " (gib(pool.room.highest.memory)) " on a node (" (pool.known()) ")" } }
            }
            td.number { @if let Some(usage) = &pool.usage { (usage.pending) } }
        }
    }
}

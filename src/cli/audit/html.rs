//! The audit as one page: a bar for each pool, then the findings.

use std::fmt::{Display, Write};

use anyhow::Result;

use crate::cli::page::{count, plain};
use crate::k8s::quantity::Quantity;
use crate::report::{audit::findings::Audit, capacity::PoolCapacity};

const PODS_NAMED: usize = 3;

fn text(value: impl Display) -> String {
    quick_xml::escape::escape(plain(value)).into_owned()
}

fn gib(amount: Quantity) -> String {
    let tenths = amount.scale(10, 1).count(Quantity::whole(1 << 30));
    format!("{}.{} GiB", tenths / 10, tenths % 10)
}

pub fn page(pools: &[PoolCapacity], audit: &Audit, pods: usize) -> Result<String> {
    let totals: Vec<_> = audit
        .totals
        .iter()
        .map(|(kind, pods)| format!("{kind}: {}", count(*pods, "pod")))
        .collect();
    let mut html = format!(
        r#"<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>podberth audit</title><style>{}</style>
<h1>{} among {}</h1><p>{}</p><p>{}</p>
<h2>Memory of {}</h2>
<p><i class="key daemons"></i>daemon pods<i class="key pods"></i>other pods<i class="key free"></i>free</p>
<div class="pools"><table><tr><th>Pool<th class="number">Nodes<th>Requested<th class="number">Free<th class="number">Largest pod now<th class="number">Pending</tr>
"#,
        include_str!("page.css"),
        count(audit.findings.len(), "finding"),
        count(pods, "pod"),
        totals.join(" · "),
        text(audit.caveat()),
        count(pools.len(), "pool")
    );
    for pool in pools {
        pool_row(pool, &mut html)?;
    }
    html += "</table></div>\n<h2>Findings</h2><table><tr><th>Kind<th>Owner<th>What is wrong<th>Fix</tr>\n";
    for finding in &audit.findings {
        let mut names =
            finding.pods.iter().take(PODS_NAMED).map(text).collect::<Vec<_>>().join(", ");
        if finding.pods.len() > PODS_NAMED {
            write!(names, " and {} more", finding.pods.len() - PODS_NAMED)?;
        }
        let note = if finding.bare { "bare: nothing brings it back" } else { &names };
        let [namespace, owner, message, remedy] =
            [&*finding.namespace, &finding.owner, &finding.message, &finding.remedy].map(text);
        writeln!(
            html,
            r#"<tr><td class="kind">{}<td>{namespace} {owner}<br><small>{note}</small><td>{message}<td>{remedy}</tr>"#,
            finding.kind
        )?;
    }
    Ok(html + "</table></html>\n")
}

fn pool_row(pool: &PoolCapacity, html: &mut String) -> Result<()> {
    write!(html, r#"<tr><td>{}<td class="number">{}"#, text(&pool.title), pool.nodes)?;
    match pool.usage.as_ref().filter(|_| pool.nodes > 0) {
        Some(usage) => {
            *html += r#"<td><div class="bar">"#;
            let (daemons, requested) = (usage.by_daemons.memory, usage.requested.memory);
            for (class, size) in
                [("daemons", daemons), ("pods", requested - daemons), ("free", usage.free.memory)]
            {
                write!(
                    html,
                    r#"<span class="{class}" style="flex:{}" title="{class}: {}"></span>"#,
                    size.count(Quantity::MI),
                    gib(size)
                )?;
            }
            write!(
                html,
                r#"</div><td class="number">{}<td class="number">{}"#,
                gib(usage.free.memory),
                gib(usage.largest_pod.memory)
            )?;
        }
        None => write!(
            html,
            r#"<td colspan="3"><small>room for {} on a node ({})</small>"#,
            gib(pool.room.highest.memory),
            pool.known()
        )?,
    }
    let pending = pool.usage.as_ref().map(|usage| usage.pending.to_string()).unwrap_or_default();
    Ok(writeln!(html, r#"<td class="number">{pending}</tr>"#)?)
}

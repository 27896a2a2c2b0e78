//! The sentences and cells that the text and the page share.

use crate::cli::page::count;
use crate::report::savings::{PoolSavings, ReservedHours, Savings, SavingsFigures};

const NAMESPACES_NAMED: usize = 10;
pub const PACKING: &str = "Node-hours assume ideal packing, and that pods with no record always requested what they do now.";

pub fn hours(amount: f64) -> String {
    let decimals = match amount.abs() {
        100.0.. | 0.0 => 0,
        1.0.. => 1,
        _ => 3,
    };
    format!("{amount:.decimals$}")
}

/// Asked, given and used.
pub fn amounts(reserved: ReservedHours) -> String {
    let used = reserved.used.map_or("?".to_owned(), hours);
    format!("{} / {} / {used}", hours(reserved.asked), hours(reserved.given))
}

fn counted(number: u64, noun: &str) -> String {
    count(number as usize, noun)
}

fn change(reserved: ReservedHours, resource: &str) -> String {
    if reserved.asked <= 0.0 {
        return format!("{} {resource}", if reserved.given > 0.0 { "more" } else { "the same" });
    }
    match (100.0 * (reserved.given / reserved.asked - 1.0)).round() as i64 {
        0 => format!("the same {resource}"),
        percent @ ..0 => format!("{}% less {resource}", -percent),
        percent => format!("{percent}% more {resource}"),
    }
}

/// Three sentences, or a note that there are no figures.
pub fn summary(savings: &Savings) -> Vec<String> {
    let period = if savings.days == 1 {
        "Today".to_owned()
    } else {
        format!("In the {} days since {}", savings.days, savings.since)
    };
    let Some(total) = &savings.total else {
        return vec![format!(
            "{period}, no SizeRecord has any figures, so nothing is known. In a namespace with the label podberth.io/sizing, figures arrive when a task ends, and hourly for a service."
        )];
    };
    let (reserved, that) = match &savings.mode {
        Some(mode) => (format!("under {mode}, pods would have reserved"), "would have"),
        None => ("pods reserved".to_owned(), "has"),
    };
    let memory = change(total.reserved.memory, "memory");
    let cpu = change(total.reserved.cpu, "CPU");
    let nodes = match savings.node_hours_freed() {
        None => "No pool that they ran on is known to shrink, so no node is counted as freed."
            .to_owned(),
        Some(freed) if freed < 0.0 => {
            format!("With ideal packing, that {that} added {} node-hours.", hours(-freed))
        }
        Some(freed) => {
            format!("With ideal packing, that {that} freed {} node-hours.", hours(freed))
        }
    };
    let outcomes = format!(
        "{} ran out of memory {}, {} then succeeded at a larger size, and a learned size harmed {}.",
        if savings.mode.is_some() { "As they really ran, containers" } else { "Containers" },
        counted(total.kills, "time"),
        counted(total.rescued, "run"),
        counted(total.harms(), "pod"),
    );
    if let Some(mode) = &savings.mode
        && ["Auto", "Full"].contains(&mode.as_str())
        && total.reserved.memory.used.is_none()
    {
        let unknown = format!(
            "{period}, no pod's use was sampled, so what {mode} would have saved is not known."
        );
        return vec![
            unknown,
            "Sampling needs metrics-server: see podberth status.".to_owned(),
            outcomes,
        ];
    }
    vec![
        format!("{period}, {reserved} {memory} and {cpu}, against what their authors asked for."),
        nodes,
        outcomes,
    ]
}

/// The cell for how many pods a learned size harmed. A replay of another mode cannot tell.
pub fn harms(savings: &Savings, figures: &SavingsFigures) -> String {
    if savings.mode.is_some() { "?".to_owned() } else { figures.harms().to_string() }
}

pub fn harm(figures: &SavingsFigures) -> String {
    let parts = [
        (figures.cuts_taken_back, "outgrew a lowered request"),
        (figures.lowered_and_killed, "had a lowered request and ran out of memory"),
        (figures.grown_and_waited, "had grown and waited for a node"),
    ];
    let told = parts.iter().filter(|(pods, _)| *pods > 0);
    told.map(|(pods, what)| format!("{} {what}", counted(*pods, "pod")))
        .collect::<Vec<_>>()
        .join("; ")
}

pub fn pool_cells(pool: &PoolSavings) -> Vec<String> {
    let freed = match (pool.filled_by, pool.node_hours_freed) {
        (None, _) => "not counted: its nodes are not known".to_owned(),
        (_, None) => "not counted: nothing says that it can shrink".to_owned(),
        (_, Some(freed)) => hours(freed),
    };
    vec![pool.pool.to_string(), pool.filled_by.unwrap_or("?").to_owned(), freed]
}

pub fn not_measured(savings: &Savings) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(total) = &savings.total {
        if total.runs > 0 {
            let percent = 100.0 * total.unsampled_runs as f64 / total.runs as f64;
            lines.push(format!(
                "{percent:.0}% of {} had too few samples to count.",
                counted(total.runs, "run")
            ));
        }
        lines.extend(
            total
                .sampled_percent
                .map(|percent| format!("Use is known for {percent:.0}% of the pods' time.")),
        );
        if let Some(mode) = &savings.mode {
            lines.push(format!("Kills and rescues are those of the pods as they really ran. Any harm that {mode} would have done is not known."));
        }
        lines.push(
            "A Job or pod whose name never comes again has no record, unless it ran out of memory."
                .to_owned(),
        );
    }
    let unknown = &savings.namespaces_without_records;
    if !unknown.is_empty() {
        let (named, rest) = unknown.split_at(unknown.len().min(NAMESPACES_NAMED));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        lines.push(format!(
            "No figures for {}: {}{more}.",
            count(unknown.len(), "namespace"),
            named.join(", ")
        ));
    }
    lines.extend(savings.left_out.iter().map(|why| format!("Left out: {why}.")));
    lines
}

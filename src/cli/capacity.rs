//! `podberth capacity`

use std::path::PathBuf;

use anstyle::AnsiColor;
use anyhow::Result;
use serde::Serialize;

use super::options::ClusterOptions;
use super::overview::{self, amount};
use super::page::{self, Format, Page, count};
use crate::cluster::pools::autoscaler::{UnknownGroup, unknown_groups};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{node::Basis, quantity::Quantity};
use crate::report::capacity::{self, PoolCapacity, Range};
use crate::report::usage::{self, NamespaceUsage};
use crate::report::{question::Question, reach::Reach};
use crate::schedule::occupancy::Occupancy;
use crate::source::feed::Coverage;

const BAR_WIDTH: i128 = 60;
const MANY_POOLS: usize = 8;

#[derive(clap::Args)]
#[command(
    after_help = "Several --context, or several snapshots as --state, are compared per instance type."
)]
pub struct CapacityArgs {
    /// Only the pools that this namespace's pods can reach
    #[arg(short, long)]
    namespace: Option<String>,
    /// Compare the --state paths as separate clusters, as is always done for snapshots
    #[arg(long)]
    compare: bool,
    /// Show each pool's arithmetic even if there are many, and every namespace
    #[arg(long)]
    all: bool,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Serialize)]
struct Cluster {
    name: String,
    pools: Vec<PoolCapacity>,
    #[serde(rename = "unknownGroups")]
    unknown_groups: Vec<UnknownGroup>,
    namespaces: Vec<NamespaceUsage>,
}

impl CapacityArgs {
    pub fn run(self) -> Result<()> {
        let clusters = self.clusters()?;
        if self.output == Format::Json {
            return page::emit_json(&serde_json::json!({"clusters": clusters}));
        }
        let mut page = Page::default();
        match &clusters[..] {
            [only] if only.pools.is_empty() && self.namespace.is_some() => {
                page.line(page::PLAIN, "The namespace's pods can reach no known pool.");
            }
            [only] if only.pools.is_empty() => page.line(
                page::PLAIN,
                "There are no nodes and no NodeShapes. `podberth import pools` declares pools.",
            ),
            [only] => {
                if self.all || only.pools.len() <= MANY_POOLS {
                    only.pools.iter().for_each(|pool| describe(pool, &mut page));
                } else {
                    overview::pools(&only.pools, &mut page);
                }
                overview::namespaces(&only.namespaces, self.all, &mut page);
            }
            several => compare(several, &mut page),
        }
        for cluster in &clusters {
            for same in cluster.unknown_groups.chunk_by(|a, b| a.command == b.command) {
                let names: Vec<_> = same.iter().map(|group| group.name.as_str()).collect();
                page.gap();
                page.line(
                    page::NOTICE,
                    format_args!(
                        "The autoscaler has groups that podberth has no shape for: {}",
                        names.join(", ")
                    ),
                );
                page.line(page::PLAIN, format_args!("  {}", same[0].command));
            }
        }
        page.emit()
    }

    fn clusters(&self) -> Result<Vec<Cluster>> {
        let ClusterOptions { state, context, .. } = &self.cluster;
        let read = |name: String, state: Vec<PathBuf>, context: Vec<String>| {
            let cluster = ClusterOptions { state, context, ..self.cluster.clone() };
            let namespace = self.namespace.as_deref();
            let Some(state) = cluster.load_if_allowed(Coverage::Everything)? else {
                let pools = cluster.ask(namespace, &Question::Capacity)?;
                return Ok((
                    Vec::new(),
                    Cluster { name, pools, unknown_groups: Vec::new(), namespaces: Vec::new() },
                ));
            };
            state.pods_in(namespace)?;
            let occupancy = Occupancy::with_running_pods(&state.view, &state.workloads);
            let reach = namespace.map(|name| Reach::of(&state.view, name));
            let pools = capacity::of(&occupancy, reach.as_ref());
            let mut namespaces = usage::of_namespaces(&occupancy);
            let mut unknown_groups =
                unknown_groups(&state.workloads.autoscaler_groups, &state.view.fleet);
            if let Some(own) = namespace {
                namespaces.retain(|usage| usage.name == own);
                unknown_groups.clear();
            }
            anyhow::Ok((state.snapshots, Cluster { name, pools, unknown_groups, namespaces }))
        };
        let mut clusters = context
            .iter()
            .map(|name| Ok(read(name.clone(), Vec::new(), vec![name.clone()])?.1))
            .collect::<Result<Vec<_>>>()?;
        if !self.compare && (!state.is_empty() || context.is_empty()) {
            let names: Vec<_> = state.iter().map(|path| path.display().to_string()).collect();
            let (snapshots, together) = read(names.join(", "), state.clone(), Vec::new())?;
            // Two clusters' snapshots merged into one would describe neither.
            if snapshots.len() < 2 {
                clusters.push(together);
                return Ok(clusters);
            }
            let shared = state.iter().filter(|path| !path.is_dir() && !snapshots.contains(path));
            for path in &snapshots {
                clusters.push(
                    read(
                        path.display().to_string(),
                        [path].into_iter().chain(shared.clone()).cloned().collect(),
                        Vec::new(),
                    )?
                    .1,
                );
            }
            return Ok(clusters);
        }
        for path in state {
            clusters.push(read(path.display().to_string(), vec![path.clone()], Vec::new())?.1);
        }
        Ok(clusters)
    }
}

fn spread(range: Option<Range>, resource: Resource) -> String {
    let Some(Range { lowest, highest }) = range else { return "unknown".to_owned() };
    let lowest = amount(resource, lowest[resource]);
    let highest = amount(resource, highest[resource]);
    if lowest == highest { lowest } else { format!("{lowest} to {highest}") }
}

fn daemons_total(pool: &PoolCapacity) -> PerResource<Quantity> {
    PerResource::from_fn(|resource| {
        pool.daemon_sets.iter().map(|daemon_set| daemon_set.requests[resource]).sum()
    })
}

fn describe(pool: &PoolCapacity, page: &mut Page) {
    let growth = if pool.open_ended { ", and larger ones may be added" } else { "" };
    let types = pool
        .instance_types
        .map(|types| format!(", {}", count(types, "instance type")))
        .unwrap_or_default();
    page.gap();
    page.line(
        page::BOLD,
        format_args!(
            "{}: {}{types}{growth} ({})",
            pool.title,
            count(pool.nodes, "node"),
            pool.known()
        ),
    );
    if pool.allocatable.highest.memory == Quantity::ZERO {
        return page.line(page::NOTICE, "  Its size is not known, so its pods are not clamped. A NodeShape or --catalog gives it.");
    }
    let ranged = |name: &str, range| {
        vec![name.to_owned(), spread(range, Resource::Memory), spread(range, Resource::Cpu)]
    };
    let fixed = |name: &str, each| ranged(name, Some(Range { lowest: each, highest: each }));
    let mut rows = vec![
        ranged("capacity", pool.capacity),
        ranged("- reserved", pool.reserved),
        ranged("allocatable", Some(pool.allocatable)),
    ];
    for daemon in &pool.daemon_sets {
        let title = match daemon.name.as_str() {
            "" => "- other namespaces' DaemonSets".to_owned(),
            name => format!("- DaemonSet {}/{name}", daemon.namespace),
        };
        let mut row = fixed(&title, daemon.requests);
        let is_partial = pool.basis == Basis::Live && daemon.nodes < pool.nodes;
        let remarks = [
            (daemon.requests == PerResource::default()).then(|| "requests nothing".to_owned()),
            is_partial.then(|| format!("on {} of the nodes", daemon.nodes)),
        ];
        row.push(remarks.into_iter().flatten().collect::<Vec<_>>().join(", "));
        rows.push(row);
    }
    rows.extend(
        (pool.static_pods != PerResource::default())
            .then(|| fixed("- static pods", pool.static_pods)),
    );
    rows.push(ranged("room", Some(pool.room)));
    if pool.nodes > 0
        && let Some(usage) = &pool.usage
    {
        rows.push(fixed("requested on all nodes", usage.requested));
        rows.push(fixed("free on all nodes", usage.free));
        rows.push(fixed("largest pod that starts now", usage.largest_pod));
    }
    page.table(&["", "MEMORY", "CPU", ""], rows);
    if let Some(pending) = pool.usage.as_ref().map(|usage| usage.pending).filter(|pods| *pods > 0) {
        page.line(page::NOTICE, format_args!("  {} can reach it", count(pending, "Pending pod")));
    }
    if pool.instance_types.is_none() {
        bar(pool, page);
    }
    for contradiction in &pool.contradictions {
        page.line(page::NOTICE, format_args!("  {contradiction}"));
    }
}

/// Where the memory of the pool's smallest node goes.
fn bar(pool: &PoolCapacity, page: &mut Page) {
    let allocatable = pool.allocatable.lowest.memory;
    let room = pool.room.lowest.memory;
    let whole = pool.capacity.map_or(allocatable, |range| range.lowest.memory).max(allocatable);
    let free = match &pool.usage {
        Some(usage) if pool.nodes > 0 => usage.free.memory.scale(1, pool.nodes as i128).min(room),
        Some(_) | None => room,
    };
    let parts = [
        (AnsiColor::Red, "░", "reserved", whole - allocatable),
        (AnsiColor::Yellow, "▒", "DaemonSets and static pods", allocatable - room),
        (AnsiColor::Blue, "▓", "pods", room - free),
        (
            AnsiColor::Green,
            "█",
            if pool.nodes > 0 && pool.usage.is_some() { "free" } else { "room" },
            free,
        ),
    ];
    let of = |scale: i128, part: Quantity| {
        (2 * scale * part.millis() + whole.millis()) / (2 * whole.millis())
    };
    let mut cells = vec![(page::PLAIN, "  ".to_owned())];
    let mut legend = Vec::new();
    let mut drawn = Quantity::ZERO;
    for (colour, glyph, name, size) in parts.into_iter().filter(|part| part.3 > Quantity::ZERO) {
        let width = of(BAR_WIDTH, drawn + size) - of(BAR_WIDTH, drawn);
        cells.push((colour.on_default(), glyph.repeat(width as usize)));
        legend.push((colour.on_default(), format!("  {glyph} {name} {}%", of(100, size))));
        drawn += size;
    }
    page.spans(cells);
    page.spans(legend);
}

fn compare(clusters: &[Cluster], page: &mut Page) {
    let mut pools: Vec<_> = clusters
        .iter()
        .flat_map(|cluster| cluster.pools.iter().map(move |pool| (cluster, pool)))
        .collect();
    pools.sort_by_key(|(_, pool)| (pool.instance_type.is_none(), &pool.instance_type));
    for same_type in pools.chunk_by(|a, b| a.1.instance_type == b.1.instance_type) {
        page.gap();
        page.line(
            page::BOLD,
            same_type[0].1.instance_type.as_deref().unwrap_or("No instance type"),
        );
        let row = |(cluster, pool): &(&Cluster, &PoolCapacity)| {
            let memory = |range| spread(range, Resource::Memory);
            vec![
                cluster.name.clone(),
                pool.name.to_string(),
                pool.nodes.to_string(),
                memory(pool.capacity),
                memory(Some(pool.allocatable)),
                amount(Resource::Memory, daemons_total(pool).memory),
                memory(Some(pool.room)),
                spread(Some(pool.room), Resource::Cpu),
            ]
        };
        page.table(
            &[
                "CLUSTER",
                "POOL",
                "NODES",
                "CAPACITY",
                "ALLOCATABLE",
                "DAEMONSETS",
                "ROOM",
                "CPU ROOM",
            ],
            same_type.iter().map(row),
        );
    }
}

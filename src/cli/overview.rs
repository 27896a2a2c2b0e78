//! One row for each pool and each namespace.

use super::page::{self, Page, count};
use crate::k8s::{amounts::Resource, quantity::Quantity};
use crate::report::{capacity::PoolCapacity, usage::NamespaceUsage};

const LARGEST_NAMESPACES: usize = 10;

/// Memory in whole MiB, so that the lines can be added up by eye. JSON has it to the byte.
pub fn amount(resource: Resource, amount: Quantity) -> String {
    match resource {
        Resource::Memory => format!("{}Mi", amount.count(Quantity::MI)),
        Resource::Cpu => format!("{}m", amount.millis()),
    }
}

pub fn pools(pools: &[PoolCapacity], page: &mut Page) {
    let memory = |size| amount(Resource::Memory, size);
    let row = |pool: &PoolCapacity| {
        let mut row = vec![
            pool.title.clone(),
            pool.known().to_owned(),
            pool.nodes.to_string(),
            memory(pool.room.highest.memory),
        ];
        if let Some(usage) = &pool.usage {
            row.extend(
                [usage.requested, usage.free, usage.largest_pod]
                    .map(|amounts| memory(amounts.memory)),
            );
            row.push(usage.pending.to_string());
        }
        row
    };
    page.table(
        &["POOL", "KNOWN", "NODES", "ROOM", "REQUESTED", "FREE", "LARGEST NOW", "PENDING"],
        pools.iter().map(row),
    );
    pools
        .iter()
        .flat_map(|pool| &pool.contradictions)
        .for_each(|line| page.line(page::NOTICE, line));
    page.line(page::DIM, "These are memory. --all shows each pool's arithmetic and CPU.");
}

pub fn namespaces(namespaces: &[NamespaceUsage], all: bool, page: &mut Page) {
    let is_shown = |(index, usage): &(usize, &NamespaceUsage)| {
        all || *index < LARGEST_NAMESPACES || usage.pending > 0
    };
    let row = |(_, usage): (usize, &NamespaceUsage)| {
        let [memory, cpu] =
            Resource::ALL.map(|resource| amount(resource, usage.requested[resource]));
        vec![usage.name.to_string(), usage.pods.to_string(), memory, cpu, usage.pending.to_string()]
    };
    let rows: Vec<_> = namespaces.iter().enumerate().filter(is_shown).map(row).collect();
    let hidden = namespaces.len() - rows.len();
    if !rows.is_empty() {
        page.gap();
        page.table(&["NAMESPACE", "PODS", "MEMORY", "CPU", "PENDING"], rows);
    }
    if hidden > 0 {
        page.line(
            page::DIM,
            format_args!("  and {}. --all lists them.", count(hidden, "smaller namespace")),
        );
    }
}

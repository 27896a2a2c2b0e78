//! Where each pool's memory and CPU go.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::reach::Reach;
use super::usage::{self, PoolUsage};
use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::pools::pool::PoolVariant;
use crate::k8s::amounts::PerResource;
use crate::k8s::{Str, node::Basis, quantity::Quantity, well_known::INSTANCE_TYPE};
use crate::schedule::occupancy::Occupancy;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Range {
    pub lowest: PerResource<Quantity>,
    pub highest: PerResource<Quantity>,
}

impl Range {
    fn over(amounts: impl Iterator<Item = PerResource<Quantity>>) -> Option<Self> {
        amounts.map(|amount| Self { lowest: amount, highest: amount }).reduce(|a, b| Self {
            lowest: PerResource::from_fn(|resource| a.lowest[resource].min(b.lowest[resource])),
            highest: PerResource::from_fn(|resource| a.highest[resource].max(b.highest[resource])),
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DaemonUse {
    pub namespace: Str,
    pub name: Str,
    /// The most that it takes on one node.
    pub requests: PerResource<Quantity>,
    /// How many of the pool's nodes it lands on.
    pub nodes: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolCapacity {
    pub name: Str,
    pub title: String,
    pub instance_type: Option<Str>,
    pub basis: Basis,
    pub open_ended: bool,
    pub estimated: bool,
    /// For a Karpenter NodePool, how many types it allows.
    pub instance_types: Option<usize>,
    pub max_nodes: Option<u32>,
    /// Where the pool's nodes differ from its declared shape. Nodes that are starting or leaving are ignored.
    pub contradictions: Vec<String>,
    pub nodes: usize,
    /// Unknown for a shape that gives only its allocatable, as is `reserved`.
    pub capacity: Option<Range>,
    pub reserved: Option<Range>,
    pub allocatable: Range,
    pub daemon_sets: Vec<DaemonUse>,
    pub static_pods: PerResource<Quantity>,
    pub room: Range,
    pub usage: Option<PoolUsage>,
}

/// A row for each instance type of each pool, and one for all of a Karpenter NodePool.
pub fn of(occupancy: &Occupancy, reach: Option<&Reach>) -> Vec<PoolCapacity> {
    let fleet = &*occupancy.view.fleet;
    let pending = usage::pending_by_pool(occupancy);
    let of_pool = |pool: &PoolVariant, infos: &[NodeInfo]| {
        let in_reach = infos.iter().filter(|info| reach.is_none_or(|reach| reach.includes(info)));
        let infos: Vec<_> = in_reach.cloned().collect();
        let usage =
            usage::of_pool(occupancy, &infos, pending.get(&pool.pool).copied().unwrap_or(0));
        let mut row = PoolCapacity { usage, ..of_pool(pool, &infos, fleet)? };
        if let Some(reach) = reach {
            row.nodes = infos.iter().filter(|info| info.node.basis == Basis::Live).count();
            row.keep_to(reach.namespace);
        }
        Some(row)
    };
    let is_node_pool =
        |pool: &&PoolVariant| fleet.members(pool).any(|info| info.launchable.is_some());
    let node_pools: BTreeMap<_, _> =
        fleet.variants.iter().filter(is_node_pool).map(|variant| (variant.pool, variant)).collect();
    let mut rows = Vec::new();
    for pool in fleet.variants.iter().filter(|variant| !node_pools.contains_key(&variant.pool)) {
        rows.extend(of_pool(pool, &fleet.present(pool).cloned().collect::<Vec<_>>()));
    }
    for (group, pool) in node_pools {
        let members = fleet
            .variants
            .iter()
            .filter(|other| other.pool == group)
            .flat_map(|other| fleet.members(other));
        let infos: Vec<_> = members.flat_map(NodeInfo::each_type).collect();
        let nodes = infos.iter().filter(|info| info.node.basis == Basis::Live).count();
        let only_type =
            if infos.len() == 1 { infos[0].node.label(INSTANCE_TYPE).cloned() } else { None };
        let infos = if infos.is_empty() { fleet.members(pool).cloned().collect() } else { infos };
        let types = fleet
            .members(pool)
            .filter_map(|info| Some(info.launchable.as_ref()?.choices.allowed.count_ones(..)))
            .sum();
        let title = format!("NodePool {}", pool.name);
        let basis = Basis::Found;
        rows.extend(of_pool(pool, &infos).map(|row| PoolCapacity {
            title,
            basis,
            nodes,
            instance_type: only_type,
            instance_types: Some(types),
            ..row
        }));
    }
    rows.sort_by(|a, b| (&a.name, &a.instance_type).cmp(&(&b.name, &b.instance_type)));
    rows
}

impl PoolCapacity {
    /// Other namespaces' DaemonSets become one entry with no name.
    fn keep_to(&mut self, namespace: &str) {
        self.contradictions.clear();
        let others: Vec<_> =
            self.daemon_sets.extract_if(.., |daemon| daemon.namespace != namespace).collect();
        if let Some(nodes) = others.iter().map(|daemon| daemon.nodes).max() {
            let requests = PerResource::from_fn(|resource| {
                others.iter().map(|daemon| daemon.requests[resource]).sum()
            });
            self.daemon_sets.push(DaemonUse {
                namespace: Str::default(),
                name: Str::default(),
                requests,
                nodes,
            });
        }
    }

    /// How the size is known, in a word or two.
    pub fn known(&self) -> &'static str {
        match (self.basis, self.estimated) {
            (Basis::Live, _) => "live",
            (Basis::Declared, false) => "declared",
            (Basis::Declared, true) => "declared, estimated",
            (Basis::Found, false) => "found",
            (Basis::Found, true) => "found, estimated",
            (Basis::Recorded, _) => "recorded",
        }
    }
}

fn of_pool(pool: &PoolVariant, infos: &[NodeInfo], fleet: &Fleet) -> Option<PoolCapacity> {
    let node_infos = infos.iter();
    // How the pool is known stands beside its title.
    let mut title = fleet.title_of(infos.first()?);
    title.is_estimate = false;
    let measured = node_infos
        .clone()
        .map(|info| &info.node)
        .filter(|node| node.capacity.memory > Quantity::ZERO);
    let mut charges = BTreeMap::<usize, Vec<PerResource<Quantity>>>::new();
    for charge in node_infos.clone().flat_map(|info| &info.overhead.charges) {
        charges.entry(charge.daemon).or_default().push(charge.cost);
    }
    let daemon_use = |(daemon, costs): (usize, Vec<_>)| {
        let key = fleet.daemons[daemon].key.clone();
        let nodes = costs.len();
        let requests = Range::over(costs.into_iter())?.highest;
        Some(DaemonUse { namespace: key.namespace, name: key.name, requests, nodes })
    };
    let over = |amount: fn(&NodeInfo) -> PerResource<Quantity>| {
        Range::over(node_infos.clone().map(amount))
    };
    Some(PoolCapacity {
        name: pool.name.clone(),
        title: title.to_string(),
        instance_type: node_infos.clone().next()?.node.label(INSTANCE_TYPE).cloned(),
        basis: pool.basis,
        instance_types: None,
        max_nodes: pool.max_nodes,
        open_ended: pool.open_ended.is_some(),
        estimated: node_infos.clone().any(|info| info.is_estimate),
        contradictions: super::shapes::contradictions(fleet, pool),
        nodes: pool.live_nodes,
        capacity: Range::over(measured.clone().map(|node| node.capacity)),
        reserved: Range::over(measured.map(|node| {
            PerResource::from_fn(|resource| {
                node.capacity[resource].less(node.allocatable.cpu_and_memory[resource])
            })
        })),
        allocatable: over(|info| info.node.allocatable.cpu_and_memory)?,
        daemon_sets: charges.into_iter().filter_map(daemon_use).collect(),
        static_pods: over(|info| info.overhead.static_pods)?.highest,
        room: over(|info| info.room.cpu_and_memory)?,
        usage: None,
    })
}

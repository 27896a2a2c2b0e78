//! Where each pool's memory and CPU go.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::pools::pool::Pool;
use crate::k8s::amounts::PerResource;
use crate::k8s::{Str, node::Basis, quantity::Quantity, well_known::INSTANCE_TYPE};

#[derive(Clone, Copy, Serialize)]
pub struct Range {
    pub lowest: PerResource<Quantity>,
    pub highest: PerResource<Quantity>,
}

impl Range {
    fn over(amounts: impl Iterator<Item = PerResource<Quantity>>) -> Option<Self> {
        amounts.map(|each| Self { lowest: each, highest: each }).reduce(|a, b| Self {
            lowest: PerResource::from_fn(|each| a.lowest[each].min(b.lowest[each])),
            highest: PerResource::from_fn(|each| a.highest[each].max(b.highest[each])),
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DaemonUse {
    pub namespace: Str,
    pub name: Str,
    /// The most that it takes on one node.
    pub requests: PerResource<Quantity>,
    /// How many of the pool's nodes it lands on.
    pub nodes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolCapacity {
    pub name: Str,
    #[serde(skip)]
    pub title: String,
    pub instance_type: Option<Str>,
    pub basis: Basis,
    pub open_ended: bool,
    pub estimated: bool,
    /// Where its settled nodes differ from its declared shape.
    pub contradictions: Vec<String>,
    pub nodes: usize,
    /// Unknown for a shape that gives only its allocatable, as is `reserved`.
    pub capacity: Option<Range>,
    pub reserved: Option<Range>,
    pub allocatable: Range,
    pub daemon_sets: Vec<DaemonUse>,
    pub static_pods: PerResource<Quantity>,
    pub room: Range,
}

pub fn of(fleet: &Fleet) -> Vec<PoolCapacity> {
    let mut pools: Vec<_> = fleet.pools.iter().filter_map(|pool| of_pool(pool, fleet)).collect();
    pools.sort_by(|a, b| (&a.name, &a.instance_type).cmp(&(&b.name, &b.instance_type)));
    pools
}

fn of_pool(pool: &Pool, fleet: &Fleet) -> Option<PoolCapacity> {
    let node_infos = fleet.present(pool);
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
        let (nodes, requests) = (costs.len(), Range::over(costs.into_iter())?.highest);
        Some(DaemonUse { namespace: key.namespace, name: key.name, requests, nodes })
    };
    let over = |amount: fn(&NodeInfo) -> PerResource<Quantity>| {
        Range::over(node_infos.clone().map(amount))
    };
    Some(PoolCapacity {
        name: pool.name.clone(),
        title: fleet.title_of(node_infos.clone().next()?).to_string(),
        instance_type: node_infos.clone().next()?.node.label(INSTANCE_TYPE).cloned(),
        basis: pool.basis,
        open_ended: pool.open_ended.is_some(),
        estimated: node_infos.clone().any(|info| info.is_estimate),
        contradictions: super::shapes::contradictions(fleet, pool),
        nodes: pool.live_nodes,
        capacity: Range::over(measured.clone().map(|node| node.capacity)),
        reserved: Range::over(measured.map(|node| {
            PerResource::from_fn(|each| node.capacity[each].less(node.allocatable.main[each]))
        })),
        allocatable: over(|info| info.node.allocatable.main)?,
        daemon_sets: charges.into_iter().filter_map(daemon_use).collect(),
        static_pods: over(|info| info.overhead.static_pods)?.highest,
        room: over(|info| info.room.main)?,
    })
}

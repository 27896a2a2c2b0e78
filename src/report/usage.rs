//! What pods request now, and what is left, by pool and by namespace.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cluster::{fleet::NodeInfo, pools::pool::PoolIndex};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{Str, node::Basis, quantity::Quantity};
use crate::schedule::occupancy::{Absent, Occupancy};
use crate::schedule::{constraints::Constraints, feasible::FeasibleNodes};

/// Over all of a pool's live nodes.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolUsage {
    pub allocatable: PerResource<Quantity>,
    pub requested: PerResource<Quantity>,
    /// The part of that which daemon pods and static pods request.
    pub by_daemons: PerResource<Quantity>,
    pub free: PerResource<Quantity>,
    /// What is free on the node with most free memory, among those that are neither starting nor leaving.
    pub largest_pod: PerResource<Quantity>,
    /// The Pending pods that can reach the pool.
    pub pending: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct NamespaceUsage {
    pub name: Str,
    pub pods: usize,
    pub requested: PerResource<Quantity>,
    pub pending: usize,
}

fn add(total: &mut PerResource<Quantity>, more: PerResource<Quantity>) {
    Resource::ALL.into_iter().for_each(|resource| total[resource] += more[resource]);
}

pub fn pending_by_pool(occupancy: &Occupancy) -> BTreeMap<PoolIndex, usize> {
    let view = occupancy.view;
    let mut pending = BTreeMap::new();
    for (key, pod) in occupancy.workloads.pods.iter().filter(|(_, pod)| pod.is_unbound()) {
        let volumes = view.storage.tied(&key.namespace, &pod.spec.claims);
        let feasible =
            FeasibleNodes::new(&view.fleet, Constraints::new(&pod.spec.placement, &volumes));
        for group in feasible.pools().map(|variant| variant.pool).collect::<BTreeSet<_>>() {
            *pending.entry(group).or_default() += 1;
        }
    }
    pending
}

/// None for a state that has no pods.
pub fn of_pool(occupancy: &Occupancy, infos: &[NodeInfo], pending: usize) -> Option<PoolUsage> {
    let mut usage = PoolUsage { pending, ..PoolUsage::default() };
    let nobody = Absent::default();
    for info in infos.iter().filter(|info| info.node.basis == Basis::Live) {
        let index = occupancy.view.fleet.index_of(&info.node.name)?;
        let free = occupancy.free_on(index, &nobody)?;
        add(&mut usage.allocatable, info.node.allocatable.cpu_and_memory);
        add(&mut usage.free, free.cpu_and_memory);
        if !occupancy.workloads.is_read
            && let Some(totals) = &occupancy.view.pod_totals
        {
            add(&mut usage.requested, totals.bound.on(&info.node.name).cpu_and_memory);
            add(&mut usage.by_daemons, info.overhead.daemon_sets);
            add(&mut usage.by_daemons, info.overhead.static_pods);
        }
        for bound in occupancy.on(index, &nobody) {
            add(&mut usage.requested, bound.held.cpu_and_memory);
            if bound.pod.meta.daemon_set().is_some() || bound.pod.meta.claims_to_be_mirror() {
                add(&mut usage.by_daemons, bound.held.cpu_and_memory);
            }
        }
        if info.node.is_settled()
            && free.pods > Quantity::ZERO
            && free.cpu_and_memory.memory > usage.largest_pod.memory
        {
            usage.largest_pod = free.cpu_and_memory;
        }
    }
    occupancy.has_pods().then_some(usage)
}

/// The most memory first.
pub fn of_namespaces(occupancy: &Occupancy) -> Vec<NamespaceUsage> {
    let mut by_name = BTreeMap::<&Str, NamespaceUsage>::new();
    for (key, pod) in occupancy.workloads.pods.iter().filter(|(_, pod)| !pod.finished) {
        let usage = by_name.entry(&key.namespace).or_default();
        if pod.spec.placement.node_name.is_empty() {
            usage.pending += 1;
        } else {
            usage.pods += 1;
            add(&mut usage.requested, pod.details().status.held(&pod.spec.sizes).cpu_and_memory);
        }
    }
    let mut all: Vec<_> = by_name
        .into_iter()
        .map(|(name, usage)| NamespaceUsage { name: name.clone(), ..usage })
        .collect();
    all.sort_by_key(|usage| std::cmp::Reverse(usage.requested.memory));
    all
}

//! How many pods a workload may have at once, and how many of a given size the nodes would hold.

use std::{collections::BTreeMap, sync::Arc};

use super::sizing::Sizing;
use crate::cluster::fleet::NodeInfo;
use crate::cluster::node_load::{PodLoad, WorkloadId};
use crate::k8s::amounts::{Amounts, Resource};
use crate::k8s::scale::{Scale, Surge};
use crate::k8s::{Str, node::Basis, pod::Spec, quantity::Quantity, well_known::HOSTNAME};
use crate::schedule::{filters::node_resources::Demand, node_match::untolerated};

/// How many anti-affinity and spread rules are checked. A pod may have hundreds, and each costs a
/// pass over the nodes.
const MAX_SEPARATIONS: usize = 4;

/// The pods of a Deployment, an Argo Rollout, a StatefulSet or a ReplicaSet.
pub struct Siblings<'a> {
    /// The workload's existing pods.
    pub pods: &'a [Arc<PodLoad>],
    /// The number of replicas, at the autoscaler's maximum if there is one.
    pub replicas: u32,
    /// `replicas` plus a rollout's surge.
    pub most_at_once: u32,
}

impl<'a> Siblings<'a> {
    /// None for a pod that is not a replica. A Job's pods are not replicas, since they can run one
    /// after another.
    pub fn of(sizing: &Sizing<'a>) -> Option<Self> {
        let Sizing { view, meta, namespace, .. } = *sizing;
        if !meta.is_replica() {
            return None;
        }
        let workload = meta.top_owner()?;
        let id = WorkloadId::new(namespace, &workload);
        let pods = view.pod_totals.as_ref().map_or(&[][..], |totals| totals.replicas_of(id));
        let counted = Scale { replicas: pods.len().max(1) as u32, surge: Surge::USUAL };
        let mut scale =
            meta.template_scale.or(view.scale_of(namespace, &workload)).unwrap_or(counted);
        for autoscaler in view.horizontal_autoscalers_in(namespace) {
            if autoscaler.target.is(&workload) {
                scale.replicas = scale.replicas.max(autoscaler.max_replicas);
            }
        }
        Some(Self {
            pods,
            replicas: scale.replicas.max(1),
            most_at_once: scale.with_surge().max(1),
        })
    }

    /// What its pods take of a quota on memory.
    pub fn usage(&self, quota_name: &str) -> Quantity {
        let of_pod = |pod: &Arc<PodLoad>| {
            if quota_name.starts_with("limits.") { pod.memory_limit } else { pod.requests.memory }
        };
        self.pods.iter().map(of_pod).sum()
    }
}

/// A rule that keeps replicas apart, among the nodes that share a value of one label.
struct Separation {
    topology_key: Str,
    /// None for an anti-affinity, which allows one pod in each domain.
    max_skew: Option<u32>,
}

/// One node, or one that its pool may add.
struct NodeSpace {
    /// What other workloads leave of its memory.
    memory: Quantity,
    /// How many replicas it would hold if memory were no object.
    most_pods: u32,
    /// Its domain under each separation.
    domains: Vec<usize>,
}

pub struct PlacesForReplicas {
    nodes: Vec<NodeSpace>,
    separations: Vec<Separation>,
}

impl PlacesForReplicas {
    /// None if a pool in reach grows without a known bound.
    pub fn new(sizing: &Sizing, spec: &Spec, replicas: &Siblings, demand: Demand) -> Option<Self> {
        let Sizing { view, feasible, .. } = sizing;
        let mut nodes_to_come = BTreeMap::new();
        for variant in feasible.growing_pools(view, demand) {
            let live_nodes = view.fleet.pools[variant.pool.0].live_nodes as u32;
            let spare = variant.max_nodes?.saturating_sub(live_nodes);
            nodes_to_come.insert(variant.pool, spare.min(replicas.most_at_once));
        }
        let mut others =
            view.pod_totals.as_ref().map(|totals| totals.bound.clone()).unwrap_or_default();
        replicas.pods.iter().for_each(|pod| others.remove(pod));

        let separations = separations(spec);
        let mut domain_numbers = BTreeMap::new();
        let mut nodes = Vec::new();
        for info in feasible.nodes() {
            let copies = if info.node.basis == Basis::Live {
                u32::from(untolerated(feasible.pod, &info.node.transient_taints).is_none())
            } else {
                nodes_to_come.remove(&view.fleet.variant_of(info).pool).unwrap_or(0)
            };
            let free = free_on(info, &others.on(&info.node.name), demand);
            let mut most_pods = pods_held_by(&free, demand.need);
            if spec.has_host_port {
                most_pods = most_pods.min(1);
            }
            for _ in 0..copies {
                let mut domain_of = |separation: &Separation| {
                    let key = &separation.topology_key;
                    let shared = if key == HOSTNAME { None } else { info.node.label(key) };
                    // Otherwise the node is a domain of its own, which its position tells from all others.
                    let value = shared.ok_or(nodes.len());
                    let next = domain_numbers.len();
                    *domain_numbers.entry(value).or_insert(next)
                };
                let domains = separations.iter().map(&mut domain_of).collect();
                nodes.push(NodeSpace { memory: free.cpu_and_memory.memory, most_pods, domains });
            }
        }
        Some(Self { nodes, separations })
    }

    /// How many replicas with this memory request would have a place.
    pub fn count(&self, request: Quantity) -> u32 {
        let on_node = |node: &NodeSpace| times(node.memory, request).min(node.most_pods);
        let mut places = total(self.nodes.iter().map(on_node));
        for (index, separation) in self.separations.iter().enumerate() {
            let mut by_domain = BTreeMap::<usize, u32>::new();
            for node in &self.nodes {
                let held = by_domain.entry(node.domains[index]).or_default();
                *held = held.saturating_add(on_node(node));
            }
            let emptiest = by_domain.values().copied().min().unwrap_or(0);
            let most = separation.max_skew.map_or(1, |skew| emptiest.saturating_add(skew));
            places = places.min(total(by_domain.values().map(|held| most.min(*held))));
        }
        places
    }
}

/// The pod's anti-affinity and spread rules. Each is taken to select the pod's own siblings, which
/// errs towards less growth.
fn separations(spec: &Spec) -> Vec<Separation> {
    let mut all = Vec::new();
    for key in spec.anti_affinity.iter().filter_map(|term| term["topologyKey"].as_str()) {
        all.push(Separation { topology_key: key.into(), max_skew: None });
    }
    for (key, max_skew) in &spec.spread {
        all.push(Separation { topology_key: key.clone(), max_skew: Some(*max_skew) });
    }
    all.truncate(MAX_SEPARATIONS);
    all
}

fn free_on(info: &NodeInfo, held_by_others: &Amounts, demand: Demand) -> Amounts {
    let mut free = info.node.allocatable.clone();
    free.take(held_by_others);
    free.lower_to(&info.room);
    for resource in Resource::ALL {
        let kept_free = demand.headroom[resource].of(info.room.cpu_and_memory[resource], resource);
        free.cpu_and_memory[resource] = free.cpu_and_memory[resource].less(kept_free);
    }
    free
}

/// How many pods that each need `need` fit in `free`, counting every resource but memory.
fn pods_held_by(free: &Amounts, need: &Amounts) -> u32 {
    let others = need.iter().filter(|(name, _)| *name != Resource::Memory.name());
    others.map(|(name, amount)| times(free.get(name), amount)).min().unwrap_or(u32::MAX)
}

/// How often `part` goes into `whole`.
fn times(whole: Quantity, part: Quantity) -> u32 {
    if part <= Quantity::ZERO { u32::MAX } else { whole.count(part).try_into().unwrap_or(u32::MAX) }
}

fn total(counts: impl Iterator<Item = u32>) -> u32 {
    counts.fold(0, u32::saturating_add)
}

//! Ranks instance types by how well pods of one size fill them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cluster::{fleet::Fleet, overhead::Daemon};
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::node::{Basis, Node};
use crate::k8s::well_known::{ARCH, Conventions, INSTANCE_TYPE, OS, is_platform_label};
use crate::k8s::{Str, map::Labels, map::ResourceList, quantity::Quantity};
use crate::machine::{instance_type::InstanceType, reservation::Machine, reservation::Provider};

use crate::simulate::overhead;

/// The kubelet's own default.
const MAX_PODS: u16 = 110;
/// With no prices: on all three clouds a vCPU costs about as much as this many MiB.
const MIB_PER_CPU: f64 = 8192.0;
/// One more pod a node matters only while they are few.
const FEW_PODS: i128 = 8;

pub struct MachineQuestion<'a> {
    pub machine: Machine,
    pub size: PerResource<Quantity>,
    pub gpus: u16,
    pub pods: Option<u32>,
    pub daemons: &'a [Daemon],
    /// What a node of any type has.
    pub labels: Labels,
    /// By lower-case name.
    pub prices: &'a BTreeMap<String, f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Packing {
    pub instance_type: Str,
    pub pods_per_node: u32,
    pub stranded_memory: Quantity,
    pub stranded_cpu: Quantity,
    /// An estimate.
    pub allocatable: ResourceList,
    pub daemon_sets: PerResource<Quantity>,
    pub nodes: Option<u32>,
    pub cost_per_pod: Option<f64>,
    /// A size within a tenth of the pod's, at which a node holds one more.
    pub near_miss: Option<PerResource<Quantity>>,
    #[serde(skip)]
    weight_per_pod: f64,
}

/// The platform's labels that every live node has, which its own DaemonSets select.
pub fn platform_labels(provider: Provider, fleet: Option<&Fleet>) -> Labels {
    let nodes = fleet.iter().flat_map(|fleet| &fleet.node_infos).map(|info| &info.node);
    let mut live = nodes.filter(|node| node.basis == Basis::Live);
    let mut labels = live
        .next()
        .map(|node| node.profile.labels.filtered(|key| is_platform_label(key)))
        .unwrap_or_default();
    live.for_each(|node| labels.retain(|key, _| node.label(key).is_some()));
    if matches!(provider, Provider::Aks | Provider::AksLegacy) {
        labels.insert("kubernetes.azure.com/mode", "user".into());
        labels.fill_from(
            &[("kubernetes.azure.com/cluster".into(), "cluster".into())].into_iter().collect(),
        );
    }
    labels
}

impl MachineQuestion<'_> {
    fn room(&self, one: &InstanceType, allocatable: &Amounts) -> Amounts {
        let mut labels = self.labels.clone();
        for (keys, value) in [
            ([OS, "beta.kubernetes.io/os"], "linux"),
            ([ARCH, "beta.kubernetes.io/arch"], one.architecture()),
            ([INSTANCE_TYPE, "beta.kubernetes.io/instance-type"], &one.name),
        ] {
            keys.iter().for_each(|key| labels.insert(key, value.into()));
        }
        let node = Node::new(
            one.name.clone(),
            Basis::Declared,
            &labels,
            Vec::new(),
            &allocatable.to_list(),
            &Conventions::default(),
        );
        overhead::room(&node, self.daemons)
    }

    fn pack(&self, one: &InstanceType) -> Option<Packing> {
        let estimate = self.machine.estimate(Some(one)).ok()?;
        let slots = Quantity::whole(estimate.max_pods.unwrap_or(MAX_PODS).into());
        let allocatable =
            Amounts { cpu_and_memory: estimate.allocatable, pods: slots, other: estimate.devices };
        let room = self.room(one, &allocatable);
        let by_size = |resource: Resource| {
            (self.size[resource] > Quantity::ZERO)
                .then(|| room.cpu_and_memory[resource].count(self.size[resource]))
        };
        let most = room
            .pods
            .count(Quantity::ONE)
            .min(one.gpus.checked_div(self.gpus).map_or(i128::MAX, i128::from));
        let count = Resource::ALL.into_iter().filter_map(by_size).fold(most, i128::min);
        let pods_per_node = u32::try_from(count).ok().filter(|count| *count > 0)?;

        let smaller = PerResource::from_fn(|resource| {
            self.size[resource]
                .min(room.cpu_and_memory[resource].scale(1, count + 1).floor(resource.step()))
        });
        let is_near = Resource::ALL
            .into_iter()
            .all(|resource| smaller[resource] >= self.size[resource].scale(9, 10));
        let stranded =
            |resource| room.cpu_and_memory[resource] - self.size[resource].scale(count, 1);
        let nodes = self.pods.map(|pods| pods.div_ceil(pods_per_node));
        let nodes_per_pod =
            nodes.zip(self.pods).map_or(1.0 / f64::from(pods_per_node), |(nodes, pods)| {
                f64::from(nodes) / f64::from(pods)
            });
        Some(Packing {
            instance_type: one.name.clone(),
            pods_per_node,
            stranded_memory: stranded(Resource::Memory),
            stranded_cpu: stranded(Resource::Cpu),
            daemon_sets: PerResource::from_fn(|resource| {
                allocatable.cpu_and_memory[resource] - room.cpu_and_memory[resource]
            }),
            allocatable: allocatable.to_list(),
            nodes,
            cost_per_pod: self
                .prices
                .get(&one.name.to_lowercase())
                .map(|price| price * nodes_per_pod),
            near_miss: (is_near && count < most.min(FEW_PODS)).then_some(smaller),
            weight_per_pod: (f64::from(one.memory_mib) + MIB_PER_CPU * f64::from(one.cpus))
                * nodes_per_pod,
        })
    }

    /// The cheapest for each pod first. Types with no price follow, by how much machine each pod takes.
    pub fn rank<'a>(&self, types: impl Iterator<Item = &'a InstanceType>) -> Vec<Packing> {
        let is_suited = |one: &&InstanceType| (self.gpus > 0) == one.device().is_some();
        let mut packings: Vec<_> =
            types.filter(is_suited).filter_map(|one| self.pack(one)).collect();
        let cost = |packing: &Packing| packing.cost_per_pod.unwrap_or(f64::INFINITY);
        packings.sort_by(|a, b| {
            let by_cost =
                cost(a).total_cmp(&cost(b)).then(a.weight_per_pod.total_cmp(&b.weight_per_pod));
            by_cost.then_with(|| {
                (a.pods_per_node, &a.instance_type).cmp(&(b.pods_per_node, &b.instance_type))
            })
        });
        packings
    }
}

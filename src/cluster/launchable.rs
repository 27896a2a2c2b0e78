//! A next node that may be of any of several instance types. Each type's room is worked out when it
//! is asked for, since a hundred pools of all types would be 140,000 nodes.

use super::pools::found::TypeChoices;
use crate::k8s::amounts::{Amounts, EPHEMERAL_STORAGE, PerResource};
use crate::k8s::{Str, map::ResourceList, quantity::Quantity};
use crate::machine::index::TypeSet;
use crate::machine::instance_type::InstanceType;
use crate::machine::karpenter::{Prediction, memory_ceiling, predict};

pub struct Launchable {
    pub choices: TypeChoices,
    pub daemons: Vec<TypeDaemon>,
}

/// A DaemonSet that lands on the pool, or that some version of Karpenter charges to it.
pub struct TypeDaemon {
    /// An index into the fleet's daemons.
    pub daemon: usize,
    pub cost: PerResource<Quantity>,
    /// The types that it lands on, unless that is all.
    pub only_on: Option<TypeSet>,
}

impl TypeDaemon {
    fn lands_on(&self, index: usize) -> bool {
        self.only_on.as_ref().is_none_or(|types| types.contains(index))
    }
}

/// Which DaemonSets a type is charged.
#[derive(Clone, Copy, PartialEq)]
pub enum DaemonCharge {
    /// Those that land on it, as Karpenter counts from 1.14.
    ByType,
    /// All of the pool's, as Karpenter counts up to 1.13. Every version launches a node for a pod
    /// that fits beside these.
    WholePool,
}

pub struct TypeRoom<'a> {
    pub instance_type: &'a InstanceType,
    pub prediction: Prediction,
    pub daemon_sets: PerResource<Quantity>,
    /// Devices are left out.
    pub room: Amounts,
}

/// What AWS counts for each type, and the catalogue does not.
const UNCOUNTED: [&str; 5] = [
    EPHEMERAL_STORAGE,
    "vpc.amazonaws.com/pod-eni",
    "vpc.amazonaws.com/efa",
    "vpc.amazonaws.com/PrivateIPv4Address",
    "aws.amazon.com/neuroncore",
];

impl Launchable {
    pub fn daemons_on(&self, index: usize) -> impl Iterator<Item = &TypeDaemon> {
        self.daemons.iter().filter(move |daemon| daemon.lands_on(index))
    }

    pub fn room(&self, index: usize) -> TypeRoom<'_> {
        self.room_beside(DaemonCharge::ByType, index)
    }

    pub fn room_beside(&self, charge: DaemonCharge, index: usize) -> TypeRoom<'_> {
        let instance_type = &self.choices.index.types[index];
        let mut prediction = predict(instance_type, &self.choices.kubelet);
        if let Some(real) = self.choices.measured.get(&index) {
            prediction.allocatable.memory = prediction.allocatable.memory.min(*real);
        }
        let mut daemon_sets = PerResource::<Quantity>::default();
        let mut pods = prediction.pods;
        let is_charged =
            |daemon: &&TypeDaemon| charge == DaemonCharge::WholePool || daemon.lands_on(index);
        for daemon in self.daemons.iter().filter(is_charged) {
            daemon_sets.memory += daemon.cost.memory;
            daemon_sets.cpu += daemon.cost.cpu;
            pods = pods.less(Quantity::ONE);
        }
        let cpu_and_memory = PerResource::from_fn(|resource| {
            prediction.allocatable[resource].less(daemon_sets[resource])
        });
        TypeRoom {
            instance_type,
            prediction,
            daemon_sets,
            room: Amounts { cpu_and_memory, pods, ..Amounts::default() },
        }
    }

    /// How much the type has of a resource other than memory, CPU and pods.
    fn amount(&self, index: usize, name: &str) -> Quantity {
        let mut overlays =
            self.choices.overlays.iter().rev().filter(|(types, _)| types.contains(index));
        if let Some(added) = overlays.find_map(|(_, capacity)| capacity.amount(name)) {
            return added;
        }
        match self.choices.index.types[index].device() {
            Some((own, count)) if own == name => count,
            _ if name == EPHEMERAL_STORAGE => {
                self.choices.kubelet.ephemeral_storage.unwrap_or(Quantity::MAX)
            }
            _ if UNCOUNTED.contains(&name) => Quantity::MAX,
            _ => Quantity::ZERO,
        }
    }

    pub fn devices(&self, index: usize) -> ResourceList {
        let added =
            self.choices.overlays.iter().flat_map(|(_, capacity)| capacity.keys().map(Str::as_str));
        let own = self.choices.index.types[index].device().map(|(name, _)| name);
        let amounts = UNCOUNTED
            .into_iter()
            .chain(own)
            .chain(added)
            .map(|name| (Str::from(name), self.amount(index, name)));
        amounts.filter(|(_, amount)| *amount > Quantity::ZERO).collect()
    }

    pub fn has_devices(&self, index: usize, need: &Amounts) -> bool {
        need.other.iter().all(|(name, amount)| self.amount(index, name) >= *amount)
    }

    /// Of each resource, the most that any type has. Only the largest few are worked out.
    pub fn most(&self, allowed: &TypeSet) -> Amounts {
        let types = &self.choices.index.types;
        let mut most = Amounts::default();
        let mut most_cpus = 0;
        let mut devices = Amounts::default();
        for index in allowed.ones() {
            let one = &types[index];
            if one.cpus >= most_cpus || memory_ceiling(one) > most.cpu_and_memory.memory {
                most.raise_to(&self.room(index).room);
                most_cpus = most_cpus.max(one.cpus);
            }
            let is_overlaid = self.choices.overlays.iter().any(|(types, _)| types.contains(index));
            if devices.other.is_empty() || one.device().is_some() || is_overlaid {
                devices.raise_to(&Amounts { other: self.devices(index), ..Amounts::default() });
            }
        }
        most.other = devices.other;
        most.pods = Quantity::MAX;
        most
    }
}

//! A next node that may be of any of several instance types. Each type's room is worked out when it
//! is asked for, since a hundred pools of all types would be 140,000 nodes.

use std::collections::BTreeMap;

use super::pools::found::TypeChoices;
use crate::k8s::amounts::{Amounts, EPHEMERAL_STORAGE, PerResource};
use crate::k8s::quantity::Quantity;
use crate::machine::index::TypeSet;
use crate::machine::instance_type::InstanceType;
use crate::machine::karpenter::{Prediction, memory_ceiling, predict};

pub struct Launchable {
    pub choices: TypeChoices,
    pub daemons: Vec<TypeDaemon>,
}

/// A DaemonSet that lands on the pool.
pub struct TypeDaemon {
    /// An index into the fleet's daemons.
    pub daemon: usize,
    pub cost: PerResource<Quantity>,
    /// The types that it lands on, unless that is all.
    pub only_on: Option<TypeSet>,
}

pub struct TypeRoom<'a> {
    pub instance_type: &'a InstanceType,
    pub prediction: Prediction,
    pub daemon_sets: PerResource<Quantity>,
    /// Devices are left out.
    pub room: Amounts,
}

/// What AWS counts for each type, and the catalogue does not.
pub const UNCOUNTED: [&str; 5] = [
    EPHEMERAL_STORAGE,
    "vpc.amazonaws.com/pod-eni",
    "vpc.amazonaws.com/efa",
    "vpc.amazonaws.com/PrivateIPv4Address",
    "aws.amazon.com/neuroncore",
];

impl Launchable {
    pub fn daemons_on(&self, index: usize) -> impl Iterator<Item = &TypeDaemon> {
        self.daemons
            .iter()
            .filter(move |daemon| daemon.only_on.as_ref().is_none_or(|types| types.contains(index)))
    }

    pub fn room(&self, index: usize) -> TypeRoom<'_> {
        let instance_type = &self.choices.index.types[index];
        let prediction = predict(instance_type, &self.choices.kubelet);
        let (mut daemon_sets, mut pods) = (PerResource::<Quantity>::default(), prediction.pods);
        for daemon in self.daemons_on(index) {
            daemon_sets.memory += daemon.cost.memory;
            daemon_sets.cpu += daemon.cost.cpu;
            pods = pods.less(Quantity::ONE);
        }
        let main = PerResource::from_fn(|resource| {
            prediction.allocatable[resource].less(daemon_sets[resource])
        });
        TypeRoom {
            instance_type,
            prediction,
            daemon_sets,
            room: Amounts { main, pods, ..Amounts::default() },
        }
    }

    pub fn has_devices(&self, index: usize, need: &Amounts) -> bool {
        let device = self.choices.index.types[index].device();
        need.other.iter().all(|(name, amount)| {
            *amount == Quantity::ZERO
                || UNCOUNTED.contains(&name.as_str())
                || device.is_some_and(|(own, count)| own == name && count >= *amount)
        })
    }

    /// Of each resource, the most that any type has. Only the largest few are worked out.
    pub fn most(&self, allowed: &TypeSet) -> Amounts {
        let (types, mut most) = (&self.choices.index.types, Amounts::default());
        let (mut most_cpus, mut devices) = (0, BTreeMap::new());
        for index in allowed.ones() {
            let one = &types[index];
            if one.cpus >= most_cpus || memory_ceiling(one) > most.main.memory {
                most.raise_to(&self.room(index).room);
                most_cpus = most_cpus.max(one.cpus);
            }
            if let Some((name, count)) = one.device() {
                devices.insert(name, count.max(devices.get(name).copied().unwrap_or_default()));
            }
        }
        let uncounted = UNCOUNTED.map(|name| (name, Quantity::MAX));
        most.other = devices
            .into_iter()
            .chain(uncounted)
            .map(|(name, count)| (name.into(), count))
            .collect();
        most.pods = Quantity::MAX;
        most
    }
}

//! What a pool can give a pod, and the arithmetic of it.

use std::fmt;

use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::pools::pool::{PoolTitle, PoolVariant};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{Str, quantity::Quantity};
use crate::policy::values::Headroom;

/// One resource of one node: its allocatable, what is subtracted from that, and what is left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    pub allocatable: Quantity,
    pub daemon_sets: Quantity,
    pub static_pods: Quantity,
    /// What long-running pods request. Counted only where a pod is sized to start beside them.
    pub long_running: Quantity,
    pub headroom: Quantity,
    pub left: Quantity,
}

impl Room {
    pub fn on(info: &NodeInfo, resource: Resource, headroom: Headroom) -> Self {
        let room = info.room.cpu_and_memory[resource];
        let headroom = headroom.of(room, resource);
        Self {
            allocatable: info.node.allocatable.cpu_and_memory[resource],
            daemon_sets: info.overhead.daemon_sets[resource],
            static_pods: info.overhead.static_pods[resource],
            long_running: Quantity::ZERO,
            headroom,
            left: room.less(headroom),
        }
    }
}

impl fmt::Display for Room {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} allocatable", self.allocatable)?;
        for (amount, what) in [
            (self.daemon_sets, "DaemonSets"),
            (self.static_pods, "static pods"),
            (self.long_running, "long-running pods"),
            (self.headroom, "headroom"),
        ] {
            if amount > Quantity::ZERO {
                write!(f, " - {amount} {what}")?;
            }
        }
        if self.left != self.allocatable {
            write!(f, " = {}", self.left)?;
        }
        Ok(())
    }
}

/// What some of a pool's nodes can all give.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub variant: &'a PoolVariant,
    pub rooms: PerResource<Room>,
    pub is_estimate: bool,
    /// The instance type, where the room is Karpenter's prediction for it.
    pub predicted_for: Option<&'a Str>,
}

impl<'a> Offer<'a> {
    pub fn of(info: &NodeInfo, fleet: &'a Fleet, headroom: PerResource<Headroom>) -> Self {
        let rooms = PerResource::from_fn(|resource| Room::on(info, resource, headroom[resource]));
        Self {
            variant: fleet.variant_of(info),
            rooms,
            is_estimate: info.is_estimate,
            predicted_for: None,
        }
    }

    pub fn beside(mut self, long_running: PerResource<Quantity>) -> Self {
        for resource in Resource::ALL {
            self.rooms[resource].long_running = long_running[resource];
            self.rooms[resource].left = self.room(resource).less(long_running[resource]);
        }
        self
    }

    pub fn room(&self, resource: Resource) -> Quantity {
        self.rooms[resource].left
    }

    /// What a pod keeps here of what it asks for, memory first.
    pub fn kept(&self, asked: PerResource<Quantity>) -> [Quantity; 2] {
        Resource::ALL.map(|resource| match self.room(resource) {
            room if asked[resource] <= room => asked[resource],
            room => room.floor(resource.step()),
        })
    }

    /// The lower room of each resource. The one with less memory gives the name.
    pub fn merge(self, other: Self) -> Self {
        let (mut lower, higher) = if other.room(Resource::Memory) < self.room(Resource::Memory) {
            (other, self)
        } else {
            (self, other)
        };
        if higher.room(Resource::Cpu) < lower.room(Resource::Cpu) {
            lower.rooms.cpu = higher.rooms.cpu;
        }
        lower
    }

    pub fn title(&self) -> PoolTitle {
        let mut title = self.variant.title();
        title.is_estimate = self.is_estimate;
        if let Some(name) = self.predicted_for {
            title.instance_type = Some(name.clone());
        }
        title
    }
}

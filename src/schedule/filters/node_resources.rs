//! Whether a node has what the pod requests.

use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::policy::values::Headroom;
use crate::schedule::rejection::Rejection;

#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub need: &'a Amounts,
    pub headroom: PerResource<Headroom>,
    /// The resources of which any amount will do, because the pod can be resized.
    pub flexible: PerResource<bool>,
}

impl<'a> Demand<'a> {
    pub fn exactly(need: &'a Amounts) -> Self {
        Self { need, headroom: PerResource::default(), flexible: PerResource::default() }
    }

    /// Whether a node with this room, and no other pod, holds the pod.
    pub fn check(&self, room: &Amounts) -> Result<(), Rejection<'a>> {
        for resource in Resource::ALL {
            let room = self.headroom[resource].leaves(room.main[resource], resource);
            if !self.flexible[resource] && self.need.main[resource] > room {
                return Err(Rejection::TooSmall { resource: resource.name(), room });
            }
        }
        match room.lacks_beyond_main(self.need) {
            Some(resource) => Err(Rejection::TooSmall { resource, room: room.get(resource) }),
            None => Ok(()),
        }
    }

    pub fn is_met_by(&self, room: &Amounts) -> bool {
        self.check(room).is_ok()
    }
}

pub fn filter<'a>(demand: Demand<'a>, room: &Amounts, free: &Amounts) -> Result<(), Rejection<'a>> {
    let short = free.lacks(demand.need);
    // What is free can be more than the room, where a DaemonSet's pod is not on the node.
    if short.is_some() || demand.headroom != PerResource::default() {
        demand.check(room)?;
    }
    match short {
        Some(resource) => Err(Rejection::Full { resource, free: free.get(resource) }),
        None => Ok(()),
    }
}

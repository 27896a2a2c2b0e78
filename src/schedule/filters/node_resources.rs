//! Whether a node has what the pod requests.

use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::quantity::Quantity;
use crate::policy::values::Headroom;
use crate::schedule::attempt::Attempt;
use crate::schedule::{attempt::OnNode, rejection::Rejection};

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
    pub fn check(&self, room: &Amounts) -> Result<(), Rejection> {
        match self.shortage(room) {
            Some((resource, room)) => Err(Rejection::TooSmall { resource: resource.into(), room }),
            None => Ok(()),
        }
    }

    pub fn is_met_by(&self, room: &Amounts) -> bool {
        self.shortage(room).is_none()
    }

    /// The first resource of which the node has too little, and how much that is.
    fn shortage(&self, room: &Amounts) -> Option<(&'a str, Quantity)> {
        for resource in Resource::ALL {
            let room = self.headroom[resource].leaves(room.cpu_and_memory[resource], resource);
            if !self.flexible[resource] && self.need.cpu_and_memory[resource] > room {
                return Some((resource.name(), room));
            }
        }
        room.lacks_beyond_cpu_and_memory(self.need).map(|resource| (resource, room.get(resource)))
    }
}

/// Rejects a next node that still stands for many instance types, which means that the pod accepts
/// none of them.
pub fn instance_type(attempt: &Attempt) -> Result<(), Rejection> {
    match attempt.on_node {
        Some(on_node) if on_node.info.launchable.is_some() => Err(Rejection::NoInstanceType),
        Some(_) | None => Ok(()),
    }
}

/// Checks the node's room, then what is free on it. The room also allows for DaemonSet pods that
/// have yet to arrive.
pub fn filter(attempt: &Attempt) -> Result<(), Rejection> {
    let Some(OnNode { cycle, index, info }) = attempt.on_node else { return Ok(()) };
    let need = &cycle.pod_info.need;
    Demand { headroom: cycle.scenario.headroom, ..Demand::exactly(need) }.check(&info.room)?;
    let free = cycle.free(index, info);
    match free.lacks(need) {
        Some(resource) => {
            Err(Rejection::Full { resource: resource.into(), free: free.get(resource) })
        }
        None => Ok(()),
    }
}

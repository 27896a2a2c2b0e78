//! Why a learned size is what it is, for the findings that tell of it.

use std::fmt;

use thiserror::Error;

use crate::k8s::{Str, quantity::Quantity, resources::RequestAndLimit};
use crate::schedule::offer::Room;
use crate::sizing::{evidence::CpuEvidence, rule};

#[derive(Clone, Debug, PartialEq)]
pub struct MemoryChange {
    pub container: Str,
    pub from: RequestAndLimit,
    pub to: RequestAndLimit,
}

impl fmt::Display for MemoryChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "memory of {} {}", self.container, self.from.change_to(self.to))
    }
}

/// The request that a group's peaks call for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PeakSum {
    pub largest: Quantity,
    pub runs: u8,
    /// Whether the container got more than that.
    pub is_at_floor: bool,
}

impl fmt::Display for PeakSum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&rule::arithmetic(self.largest, self.runs.into()))?;
        if self.is_at_floor {
            f.write_str(" is less, but a request keeps a quarter of its author's, what a LimitRange needs, and what once was too little")?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Error)]
pub enum Growth {
    #[error("a pod of its group was killed at {0}, and the next gets up to twice that")]
    Killed(Quantity),
    #[error(
        "a pod of its group was ended when its node ran out of memory, and the next requests up to {0}"
    )]
    Evicted(Quantity),
    #[error("its group uses more than it requests: {0}")]
    Peaks(PeakSum),
}

#[derive(Clone, Debug, PartialEq, Error)]
pub enum GrowthBound {
    #[error("sizing.maxMemory is {0}")]
    MaxMemory(Quantity),
    #[error("growth stops at {0}, four times what its author gave it")]
    FourTimes(Quantity),
    #[error("no node that it can reach has more than {0}")]
    Room(Box<Room>),
    #[error("{0}")]
    LimitRange(String),
    #[error("ResourceQuota {0} has no more left")]
    Quota(Str),
    #[error(
        "ResourceQuota {quota} has no more for all {pods} pods that its workload may have at once, and room for one other pod"
    )]
    QuotaOfReplicas { quota: Str, pods: u32 },
    #[error("the nodes have no more for all {0} pods that its workload may have at once")]
    RoomOfReplicas(u32),
    #[error("a larger pod of its group found no node in the last day")]
    FoundNoNode,
    #[error("Kueue has counted the size in its Job's template")]
    Kueue,
}

/// A group's CPU use, and the request that a container got from it.
pub struct CpuSum(pub CpuEvidence, pub Quantity);

impl fmt::Display for CpuSum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(cpu, given) = *self;
        write!(f, "{} at the 90th percentile of {} runs' means + 15%", cpu.usual(), cpu.runs)?;
        if given > rule::cpu_with_margin(cpu) {
            f.write_str(" is less, but a request keeps 50m, a quarter of its author's, and what a LimitRange needs")?;
        }
        Ok(())
    }
}

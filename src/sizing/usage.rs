//! What is measured of running pods, on its way to a SizeRecord.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::meter::TotalsByPool;
use crate::k8s::{Str, amounts::PerResource, quantity::Quantity};

const MIN_READINGS: u32 = 3;

/// What one pod's containers used at one moment.
pub struct Reading {
    pub at: Timestamp,
    pub containers: Vec<ContainerReading>,
}

pub struct ContainerReading {
    pub name: Str,
    pub memory: Quantity,
    pub cpu: Option<Quantity>,
}

impl Reading {
    /// That of the containers which `is_meant` picks by name. CPU is none if one of them has none.
    pub fn total(&self, is_meant: impl Fn(&Str) -> bool) -> PerResource<Option<Quantity>> {
        let parts = || self.containers.iter().filter(|container| is_meant(&container.name));
        let memory = parts().map(|part| part.memory).reduce(|sum, more| sum + more);
        PerResource { memory, cpu: parts().map(|part| part.cpu).sum() }
    }

    /// False for amounts that no machine has, and for a working set of nothing.
    pub fn is_sane(&self) -> bool {
        let is_sane = |container: &ContainerReading| {
            (Quantity::MILLI..Quantity::whole(1 << 47)).contains(&container.memory)
                && container
                    .cpu
                    .is_none_or(|cpu| (Quantity::ZERO..Quantity::whole(10_000)).contains(&cpu))
        };
        !self.containers.is_empty() && self.containers.iter().all(is_sane)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ContainerUse {
    pub peak: Quantity,
    pub cpu_peak: Quantity,
    cpu_sum: Quantity,
    readings: u32,
    lacks_cpu: bool,
}

impl ContainerUse {
    pub fn add(&mut self, memory: Quantity, cpu: Option<Quantity>) {
        self.peak = self.peak.max(memory);
        self.cpu_peak = self.cpu_peak.max(cpu.unwrap_or_default());
        self.cpu_sum += cpu.unwrap_or_default();
        self.readings = self.readings.saturating_add(1);
        self.lacks_cpu |= cpu.is_none();
    }

    pub fn has_enough_readings(self) -> bool {
        self.readings >= MIN_READINGS
    }

    pub fn cpu_mean(self) -> Option<Quantity> {
        (!self.lacks_cpu).then(|| self.cpu_sum.scale(1, self.readings.max(1).into()))
    }
}

/// What some use counts for in a record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Worth {
    /// It goes on, was killed or was seen too little, so it can only raise the largest peak.
    #[default]
    PeakOnly,
    Run,
    PartOfDay {
        since: Timestamp,
        sampled_seconds: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// By the container's name.
    pub containers: BTreeMap<Str, ContainerUse>,
    pub worth: Worth,
    /// Whether the pod still runs.
    pub is_live: bool,
    pub was_killed: bool,
    /// A grown task has succeeded, or a grown service has run for a while with no kill.
    pub has_survived_grown: bool,
    pub totals: TotalsByPool,
}

/// A container that uses more than the request to which it was lowered.
#[derive(Clone, Debug, PartialEq)]
pub struct Overuse {
    pub container: Str,
    pub used: Quantity,
}

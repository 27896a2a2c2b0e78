//! What keeps a pod from starting, on one node or on all.

use serde::Serialize;

use crate::k8s::{Str, meta::Key, pod_details::HostPort, quantity::Quantity, toleration::Taint};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    Resources,
    Selector,
    Taint,
    HostPort,
    PodAffinity,
    PodAntiAffinity,
    TopologySpread,
    VolumeMissing,
    VolumeAffinity,
    VolumeInUse,
    VolumeLimit,
    Quota,
    Gate,
    PoolAtMaximum,
    Scheduler,
    DeviceClaim,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    NodeName(Str),
    Selector {
        key: Str,
        value: Str,
    },
    NodeAffinity {
        terms: String,
    },
    NoInstanceType,
    Taint(Taint),
    PassingTaint(Taint),
    HostPort {
        port: HostPort,
        holder: Key,
        is_daemon: bool,
    },
    /// Even with no other pod on it, the node has too little.
    TooSmall {
        resource: Str,
        room: Quantity,
    },
    Full {
        resource: Str,
        free: Quantity,
    },
    VolumeMissing {
        claim: Str,
        why: &'static str,
    },
    VolumeAffinity {
        claim: Str,
        needs: String,
    },
    VolumeInUse {
        claim: Str,
        holder: Key,
    },
    VolumeLimit {
        driver: Str,
        limit: usize,
        attached: usize,
        own: usize,
    },
    NoTopologyLabel {
        key: Str,
        cause: Cause,
    },
    Skew {
        key: Str,
        domain: Str,
        pods: i64,
        least: i64,
        max_skew: i64,
    },
    /// A pod that matches its own terms may start a new group once the old one is gone.
    PodAffinity {
        key: Str,
        selector: String,
        matches_itself: bool,
    },
    /// `is_own` tells the pod's own term from that of the other pod.
    PodAntiAffinity {
        key: Str,
        other: Key,
        is_own: bool,
    },
    Quota {
        name: Str,
        resource: Str,
        asked: Quantity,
        used: Quantity,
        hard: Quantity,
    },
    QuotaNeedsValue {
        name: Str,
        resource: Str,
    },
    Gate(Vec<Str>),
    PoolAtMaximum(u32),
    /// A NodePool has too little of this limit left for any type that holds the pod.
    PoolAtLimit(&'static str),
}

impl Obstacle {
    pub fn cause(&self) -> Cause {
        match self {
            Self::NodeName(_)
            | Self::Selector { .. }
            | Self::NodeAffinity { .. }
            | Self::NoInstanceType => Cause::Selector,
            Self::Taint(_) | Self::PassingTaint(_) => Cause::Taint,
            Self::HostPort { .. } => Cause::HostPort,
            Self::TooSmall { .. } | Self::Full { .. } => Cause::Resources,
            Self::VolumeMissing { .. } => Cause::VolumeMissing,
            Self::VolumeAffinity { .. } => Cause::VolumeAffinity,
            Self::VolumeInUse { .. } => Cause::VolumeInUse,
            Self::VolumeLimit { .. } => Cause::VolumeLimit,
            Self::NoTopologyLabel { cause, .. } => *cause,
            Self::Skew { .. } => Cause::TopologySpread,
            Self::PodAffinity { .. } => Cause::PodAffinity,
            Self::PodAntiAffinity { .. } => Cause::PodAntiAffinity,
            Self::Quota { .. } | Self::QuotaNeedsValue { .. } => Cause::Quota,
            Self::Gate(_) => Cause::Gate,
            Self::PoolAtMaximum(_) | Self::PoolAtLimit(_) => Cause::PoolAtMaximum,
        }
    }

    /// Whether it stays, whichever pods leave and however long the pod waits.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::HostPort { is_daemon, .. } => *is_daemon,
            Self::VolumeLimit { limit, own, .. } => own > limit,
            Self::PodAffinity { matches_itself, .. } => !matches_itself,
            Self::Quota { asked, hard, .. } => asked > hard,
            Self::PassingTaint(_)
            | Self::Full { .. }
            | Self::VolumeInUse { .. }
            | Self::Skew { .. }
            | Self::PodAntiAffinity { .. }
            | Self::Gate(_)
            | Self::PoolAtMaximum(_)
            | Self::PoolAtLimit(_) => false,
            _ => true,
        }
    }
}

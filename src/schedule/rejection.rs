//! What keeps a pod from starting, on one node or on all.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::k8s::{Str, meta::Key, pod_details::HostPort, quantity::Quantity, toleration::Taint};
use crate::k8s::{amounts::Resource, selector::LabelSelector, volume::Topology};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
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
    Gang,
    NodeFeatures,
    Autoscaler,
    Queue,
}

/// Why a claim keeps its pod off every node. The text follows the claim's name.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ClaimProblem {
    #[error("does not exist")]
    Missing,
    #[error("is being deleted")]
    Deleting,
    #[error("has lost its volume")]
    Lost,
    #[error("names a volume, and is not bound to it")]
    NotBoundToItsVolume,
    #[error("is bound to a volume that does not exist")]
    VolumeMissing,
    #[error("is not bound, and has no StorageClass that exists")]
    NoClass,
    #[error("is not bound yet")]
    NotBoundYet,
}

/// Why an autoscaler adds no node for a pod. It may still go to a node that is added for another
/// pod, so none of these is permanent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoScaleUp {
    #[error("Karpenter adds no node for a pod that selects on {0}")]
    RestrictedLabel(Str),
    #[error("Karpenter adds no node for the label {0}, which the NodePool does not state")]
    UnstatedLabel(Str),
    #[error("Karpenter adds no node under an anti-affinity on {0}, which the NodePool lacks")]
    UnknownTopology(Str),
    #[error(
        "Karpenter drops required node affinity terms before a preference, and so adds no node for it"
    )]
    PreferenceOutlastsTerms,
    #[error(
        "Karpenter before 1.14 charges more DaemonSets, and adds no node for more than {resource} {room}"
    )]
    OlderKarpenter { resource: Resource, room: Quantity },
    #[error("the Cluster Autoscaler does not know that a group with no node has {0}")]
    UnknownAtZero(Str),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    NodeName(Str),
    Selector {
        key: Str,
        value: Str,
    },
    NodeAffinity,
    NoInstanceType,
    Taint(Taint),
    TransientTaint(Taint),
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
        why: ClaimProblem,
    },
    VolumeAffinity {
        claim: Str,
        topology: Arc<Topology>,
    },
    NoFreeVolume {
        claim: Str,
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
    /// No pod that the selector matches is in the node's domain yet.
    PodAffinity {
        key: Str,
        selector: Option<Box<LabelSelector>>,
    },
    /// `is_own` is true if the anti-affinity term is this pod's, and false if it is the other pod's.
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
    NoScaleUp(NoScaleUp),
}

impl Rejection {
    pub fn cause(&self) -> Cause {
        match self {
            Self::NodeName(_)
            | Self::Selector { .. }
            | Self::NodeAffinity
            | Self::NoInstanceType => Cause::Selector,
            Self::Taint(_) | Self::TransientTaint(_) => Cause::Taint,
            Self::HostPort { .. } => Cause::HostPort,
            Self::TooSmall { .. } | Self::Full { .. } => Cause::Resources,
            Self::VolumeMissing { .. } => Cause::VolumeMissing,
            Self::VolumeAffinity { .. } | Self::NoFreeVolume { .. } => Cause::VolumeAffinity,
            Self::VolumeInUse { .. } => Cause::VolumeInUse,
            Self::VolumeLimit { .. } => Cause::VolumeLimit,
            Self::NoTopologyLabel { cause, .. } => *cause,
            Self::Skew { .. } => Cause::TopologySpread,
            Self::PodAffinity { .. } => Cause::PodAffinity,
            Self::PodAntiAffinity { .. } => Cause::PodAntiAffinity,
            Self::Quota { .. } | Self::QuotaNeedsValue { .. } => Cause::Quota,
            Self::Gate(_) => Cause::Gate,
            Self::PoolAtMaximum(_) | Self::PoolAtLimit(_) => Cause::PoolAtMaximum,
            Self::NoScaleUp(_) => Cause::Autoscaler,
        }
    }

    pub fn is_of_placement_or_size(&self) -> bool {
        matches!(self.cause(), Cause::Selector | Cause::Taint | Cause::Resources)
            || matches!(self, Self::VolumeAffinity { .. })
    }

    /// Whether the rejection stays, whichever pods leave and however long the pod waits.
    pub fn is_permanent(&self) -> bool {
        match self {
            Self::HostPort { is_daemon, .. } => *is_daemon,
            Self::VolumeLimit { limit, own, .. } => own > limit,
            Self::Quota { asked, hard, .. } => asked > hard,
            Self::VolumeMissing { why, .. } => {
                !matches!(why, ClaimProblem::NotBoundYet | ClaimProblem::NotBoundToItsVolume)
            }
            Self::PodAffinity { selector, .. } => selector.is_none(),
            Self::TransientTaint(_)
            | Self::Full { .. }
            | Self::VolumeInUse { .. }
            | Self::Skew { .. }
            | Self::PodAntiAffinity { .. }
            | Self::Gate(_)
            | Self::PoolAtMaximum(_)
            | Self::PoolAtLimit(_)
            | Self::NoScaleUp(_) => false,
            Self::NodeName(_)
            | Self::Selector { .. }
            | Self::NodeAffinity
            | Self::NoInstanceType
            | Self::Taint(_)
            | Self::TooSmall { .. }
            | Self::VolumeAffinity { .. }
            | Self::NoFreeVolume { .. }
            | Self::NoTopologyLabel { .. }
            | Self::QuotaNeedsValue { .. } => true,
        }
    }
}

//! One pod against one node, with every filter.

use std::borrow::Cow;

use super::attempt::{Attempt, OnNode};
use super::autoscaler;
use super::{cycle::Cycle, filters, instance_types::Types, rejection::Rejection, verdict::Verdict};
use crate::cluster::fleet::NodeInfo;
use crate::k8s::{amounts::Amounts, node::Basis};

/// The node of one pool that comes closest.
pub struct Candidate<'a> {
    pub index: usize,
    pub info: Cow<'a, NodeInfo>,
    pub verdict: Verdict,
    pub rejections: Vec<Rejection>,
    /// Whether a new node of the pool would take the pod.
    pub may_scale_up: bool,
    /// Whether, besides, an autoscaler is known to add that node.
    pub will_scale_up: bool,
    /// Whether the pool is at its maximum size, or at a limit.
    pub is_at_ceiling: bool,
    /// How far the pod is from fitting, in millionths of what it asks for.
    distance: i128,
}

impl<'a> Candidate<'a> {
    pub fn new(cycle: &Cycle<'a>, index: usize) -> Self {
        let info = node_info(cycle, index);
        let need = &cycle.pod_info.need;
        let mut rejections = filters::rejections(&Attempt {
            pod: cycle.pod(),
            node: &info.node,
            on_node: Some(OnNode { cycle, index, info: &info }),
        });
        if rejections.is_empty() && info.node.basis != Basis::Live {
            let next = &cycle.view().fleet.node_infos[index];
            rejections.extend(autoscaler::refusal(cycle, next).map(Rejection::NoScaleUp));
        }
        let mut distance = 0;
        for rejection in &rejections {
            if let Rejection::TooSmall { resource, room: have }
            | Rejection::Full { resource, free: have } = rejection
            {
                let need = need.get(resource);
                distance += (need - *have).scale(1_000_000, need.millis().max(1)).millis();
            } else if !matches!(rejection, Rejection::Taint(_)) {
                distance += 1_000_000;
            }
        }
        let may_scale_up = rejections.is_empty() && info.node.basis != Basis::Live;
        let verdict = if may_scale_up { Verdict::AfterScaleUp } else { Verdict::of(&rejections) };
        Self {
            index,
            info,
            verdict,
            rejections,
            may_scale_up,
            will_scale_up: false,
            is_at_ceiling: false,
            distance,
        }
    }

    pub fn rank(&self) -> (Verdict, usize, i128) {
        (self.verdict, self.rejections.len(), self.distance)
    }
}

/// The node as the pod would find it. A DaemonSet's own pod is not charged for that DaemonSet.
fn node_info<'a>(cycle: &Cycle<'a>, index: usize) -> Cow<'a, NodeInfo> {
    let fleet = &cycle.view().fleet;
    let pod_info = cycle.pod_info;
    let info = as_launched(cycle, &fleet.node_infos[index]);
    if let Some(name) = pod_info.pod.meta.daemon_set()
        && let Some(own) = fleet.daemons.iter().position(|daemon| {
            daemon.key.namespace == pod_info.key.namespace && daemon.key.name == *name
        })
        && let Some(refunded) = info.without_daemon(own, fleet)
    {
        return Cow::Owned(refunded);
    }
    info
}

/// The node itself or, if it may be of many types, the smallest that holds the pod, or else the largest.
fn as_launched<'a>(cycle: &Cycle<'a>, info: &'a NodeInfo) -> Cow<'a, NodeInfo> {
    let (Some(launchable), Some(types)) =
        (&info.launchable, Types::of(&cycle.view().fleet, cycle.pod(), info))
    else {
        return Cow::Borrowed(info);
    };
    let need = &cycle.pod_info.need;
    let plain =
        Amounts { cpu_and_memory: need.cpu_and_memory, pods: need.pods, ..Amounts::default() };
    let with_devices = || types.allowed.ones().filter(|index| launchable.has_devices(*index, need));
    let smallest = with_devices().rev().find(|index| launchable.room(*index).room.holds(&plain));
    if smallest.is_some() && !types.are_enough_for(need) {
        // Karpenter's `minValues` needs more types that fit than there are, so a type that is too small sets the room.
        let too_small = with_devices().find(|index| !launchable.room(*index).room.holds(&plain));
        return too_small
            .map_or(Cow::Borrowed(info), |index| Cow::Owned(info.as_type(launchable, index)));
    }
    match smallest.or_else(|| with_devices().next()).or(types.allowed.minimum()) {
        Some(index) => Cow::Owned(info.as_type(launchable, index)),
        None => Cow::Borrowed(info),
    }
}

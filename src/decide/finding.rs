//! What a decision found, as values. Their text is made only where it is shown.

use std::fmt;

use strum::IntoStaticStr;
use thiserror::Error;

use super::size_change::{CpuSum, Growth, GrowthBound, MemoryChange, PeakSum};
use crate::cluster::pools::pool::PoolTitle;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::meta::annotation::{ALLOW_LIST, NODE_SHARE, SIZING};
use crate::k8s::toleration::{Taint, Toleration};
use crate::k8s::{Str, quantity::Quantity};
use crate::policy::{PolicyId, values::Share};
use crate::schedule::offer::Room;
use crate::schedule::uncertainty::{Doubt, Unbounded};
use crate::sizing::evidence::CpuEvidence;

/// The variant's name, in kebab case, is its code.
#[derive(Clone, Debug, PartialEq, Error, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Finding {
    #[error(
        "namespace {namespace} has podberth.io/fit={value}, which is ignored: use trim, clamp, warn, deny or ignore"
    )]
    BadFitLabel { namespace: Str, value: Str },
    #[error(
        "namespace {namespace} has podberth.io/sizing={value}, which is ignored: use off, advise, grow, auto or full"
    )]
    BadSizingLabel { namespace: Str, value: Str },
    #[error(
        "the annotation {SIZING}={0:.64} keeps the pod's size as it is: use off, advise, grow, auto or full"
    )]
    BadSizingAnnotation(String),
    #[error("{policy} wants {dropped}, which is left out: no node can also have {kept}")]
    PlacementLeftOut { policy: PolicyId, dropped: String, kept: String },
    #[error(
        "a toleration with no key would reach nodes that are dedicated to other projects, so the pod got a node affinity that keeps it off them"
    )]
    KeptOffDedicatedNodes,
    #[error("node {node} has taint {taint} but not the label: kubectl label node {node} {label}")]
    NodeLacksLabel { node: Str, taint: String, label: String },
    #[error("NodeShape {shape} has taint {taint} but not the label: add {label} to it")]
    ShapeLacksLabel { shape: Str, taint: String, label: String },
    #[error("{node} has taint {taint}, which {given} does not cover: change the taint, or set effect: {:?} in a policy", taint.effect)]
    TaintEffectDiffers { node: Str, taint: Taint, given: Toleration },
    #[error(
        "{policy}: label {key} must be on the warm nodes alone, but every node has it, so each takes only one pod"
    )]
    WarmLabelEverywhere { policy: PolicyId, key: Str },
    #[error(
        "{policy}: label {key} must be on the warm nodes alone, but {node} has it too, so its pool takes only one pod"
    )]
    WarmLabelElsewhere { policy: PolicyId, key: Str, node: Str },
    #[error("{policy}: no pool has the warm label {key}={value}")]
    WarmLabelMissing { policy: PolicyId, key: Str, value: Str },
    #[error(
        "{policy}: warmSlot cannot be applied, since Karpenter would add no node for the other pods; in its place, give nodeAffinity one required term for the warm nodes and one for the NodePool"
    )]
    WarmSlotUnderKarpenter { policy: PolicyId },
    #[error("{0}, so the kubelet will refuse it")]
    NodeNameConflict(NodeNameConflict),

    #[error("{resource} {from} -> {to}: {room} on {pool}{}", Suffix(larger))]
    Clamped {
        resource: Resource,
        from: Quantity,
        to: Quantity,
        room: Room,
        pool: PoolTitle,
        larger: Option<Box<RuledOut>>,
    },
    #[error("{resource} is back up to {to}: with what another webhook changed, the pod fits")]
    Restored { resource: Resource, to: Quantity },
    #[error(
        "the pod fits no node and was left as it is, since it would lose {percent}% and Trim takes at most {bound}%: {shortfall}"
    )]
    TooLargeToTrim { shortfall: Shortfall, percent: u8, bound: u8 },
    #[error("the pod fits no known node and was left as it is, since {doubt}: {shortfall}")]
    MayFitElsewhere { shortfall: Shortfall, doubt: Doubt },
    #[error(
        "the memory limit of {container} is now {limit}, but {setting} still tells it to use more"
    )]
    StillToldToUseMore { container: Str, limit: Quantity, setting: &'static str },
    #[error(
        "{} requires {wanted}, but the volume of claim {claim} needs {needed}, and no known node has both",
        listed(policies)
    )]
    VolumeConflict { policies: Vec<PolicyId>, wanted: String, claim: Str, needed: String },
    #[error(
        "VerticalPodAutoscaler {autoscaler} set {resource} {from}, which podberth changed to {to}: set its {} to that, or it will go on evicting the pod",
        if to < from { "maxAllowed" } else { "minAllowed" }
    )]
    OverrodeAutoscaler { autoscaler: Str, resource: Resource, from: Quantity, to: Quantity },
    #[error("the pod relies on {0}, which has no node now and may have been deleted")]
    ReliesOnRecord(PoolTitle),
    #[error("no known node has memory {} and cpu {}, but {why}", need.memory, need.cpu)]
    NoKnownBound { need: PerResource<Quantity>, why: Unbounded },
    #[error("the pod fits no node: {0}")]
    FitsNoNode(Shortfall),
    #[error("the pod's node is too small for this resize: {0}")]
    OutgrowsNode(Shortfall),
    #[error("the pod fits no node and cannot shrink, as {cause}: {shortfall}")]
    CannotShrink { cause: String, shortfall: Shortfall },
    #[error("the pod was not resized: {0}")]
    NoCandidate(NoCandidate),

    #[error("{change}: {why}")]
    Grown { change: Box<MemoryChange>, why: Growth },
    #[error("{change}: {peaks}")]
    SizedDown { change: Box<MemoryChange>, peaks: PeakSum },
    #[error("cpu request of {container} {from} -> {to}: {}", CpuSum(*cpu, *to))]
    CpuLowered { container: Str, from: Quantity, to: Quantity, cpu: CpuEvidence },
    #[error("{container} ran out of memory and would get {wanted}, but {bound}")]
    GrowthStopped { container: Str, wanted: Quantity, bound: GrowthBound },

    #[error("the policies' {resource} sizes were not applied: {objection}")]
    SizesNotApplied { resource: Str, objection: String },
    #[error("{policy} was not applied to the {resource} of {container}: {objection}")]
    RuleNotApplied { policy: PolicyId, resource: Str, container: Str, objection: String },
    /// Arithmetic that is worth showing in a dry run, and no cause for a warning.
    #[error("{resource} {each}: {sum}")]
    NodeShare { resource: Resource, each: Quantity, sum: ShareSum },
    #[error("nodeShare leaves no {resource}: {sum}")]
    ShareTooSmall { resource: Resource, sum: ShareSum },
    #[error(
        "a pod has one nodeShare, so {left_out} is left out and its containers split {used} evenly"
    )]
    SecondShare { left_out: Share, used: Share },
    #[error(
        "nodeShare {0} was not applied: the pod can reach no node of a known size; declare a NodeShape, or select an instance type"
    )]
    NoNodeForShare(Share),
    #[error("{NODE_SHARE} is ignored: {0}")]
    BadShareAnnotation(String),

    #[error("mode: Warn would deny this pod: {0}")]
    WouldDeny(Box<Denial>),
    #[error("{} (mode: Warn) would {change}", listed(policies))]
    WouldChange { policies: Vec<PolicyId>, change: String },
    #[error("{} (mode: Warn) would warn: {finding}", listed(policies))]
    WouldWarn { policies: Vec<PolicyId>, finding: Box<Finding> },
    #[error("{0} is left out: the pod's annotations would be over 256Ki")]
    AnnotationLeftOut(&'static str),
    #[error("left the pod as it is: {0}")]
    Undecided(String),
}

/// A larger pool that a clamped pod cannot go to. If that is a surprise, podberth's view is wrong.
#[derive(Clone, Debug, PartialEq, Error)]
#[error("{pool} is larger, but {why}")]
pub struct RuledOut {
    pub pool: PoolTitle,
    pub why: String,
}

struct Suffix<'a>(&'a Option<Box<RuledOut>>);

impl fmt::Display for Suffix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(larger) => write!(f, "; {larger}"),
            None => Ok(()),
        }
    }
}

fn listed(policies: &[PolicyId]) -> String {
    policies.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

impl Finding {
    pub fn code(&self) -> &'static str {
        self.into()
    }

    pub fn clamped_resource(&self) -> Option<Resource> {
        if let Self::Clamped { resource, .. } = self { Some(*resource) } else { None }
    }

    /// Whether the finding only reports a learned size or a node share, so the pod's owner has
    /// nothing to fix.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::Grown { .. }
                | Self::SizedDown { .. }
                | Self::CpuLowered { .. }
                | Self::NodeShare { .. }
        )
    }

    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::NodeShare { .. })
    }
}

const HOW_TO_ALLOW: &str =
    "an administrator can allow it with allowedTolerations in a ClusterPodPolicy";

/// The variant's name, in kebab case, is its code.
#[derive(Clone, Debug, PartialEq, Error, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Denial {
    /// The namespace lacks a policy or label that it needs, or what was sent cannot be judged.
    #[error("{0}")]
    Policy(String),
    #[error("{asker} asks for nodes with {own}, but {policy} requires {wanted}")]
    Conflict { asker: String, own: String, policy: PolicyId, wanted: String },
    #[error("{0}")]
    NodeNameConflict(NodeNameConflict),
    #[error("the pod fits no node, and {policy} denies that: {shortfall}")]
    FitsNoNode { policy: PolicyId, shortfall: Box<Shortfall> },
    #[error("the pod's node is too small for this resize, and {policy} denies that: {shortfall}")]
    OutgrowsNode { policy: PolicyId, shortfall: Box<Shortfall> },
    #[error(
        "{shortfall}; shrinking to {to} would lose {percent}%, and {policy} has maxShrinkPercent {bound}"
    )]
    ShrinksTooFar {
        policy: PolicyId,
        shortfall: Box<Shortfall>,
        to: Quantity,
        percent: u8,
        bound: u8,
    },
    #[error(
        "{route}, which {policy} reserves, and namespace {namespace} was not given or allowed that; {HOW_TO_ALLOW}"
    )]
    ReservedTaint { route: Box<WayToNode>, policy: PolicyId, namespace: Str },
    #[error(
        "toleration {toleration} reaches nodes that are dedicated to another project, and namespace {namespace} was not given or allowed that; {HOW_TO_ALLOW}"
    )]
    DedicatedTaint { toleration: Box<Toleration>, policy: Option<PolicyId>, namespace: Str },
    #[error(
        "nodeName {node} is dedicated to another project, and namespace {namespace} was not given or allowed that; {HOW_TO_ALLOW}"
    )]
    DedicatedNode { node: Str, namespace: Str },
    /// The controller chose the node, whose name may name the other project.
    #[error(
        "this DaemonSet's pod is for a node that is dedicated to another project, and namespace {namespace} was not given or allowed that; narrow the DaemonSet's tolerations or nodeSelector, or {HOW_TO_ALLOW}"
    )]
    DaemonOnDedicatedNode { namespace: Str },
    #[error(
        "the pod has a toleration with no key, and its policies send it only to nodes that are dedicated to another project; namespace {namespace} was not given or allowed that; {HOW_TO_ALLOW}"
    )]
    PlacedOnDedicatedNodes { namespace: Str },
    #[error(
        "the pod lacks the placement that {0} gives it: the call to podberth's /mutate failed, or another webhook undid it. Create the pod again"
    )]
    Unplaced(PolicyId),
    #[error(
        "the pod lacks the placement that keeps it off other projects' nodes: the call to podberth's /mutate failed, or another webhook undid it. Create the pod again"
    )]
    NotKeptOff,
    #[error("toleration {toleration} is not in the {ALLOW_LIST} of namespace {namespace}")]
    OffAllowList { toleration: Toleration, namespace: Str },
    #[error("{0}")]
    BadAllowList(String),
    /// The pod is past a stated limit.
    #[error("{0}")]
    Limit(String),
}

/// A denial's kind, as in the metric's label.
#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Policy,
    Conflict,
    Fit,
    ReservedTaint,
    AllowList,
    Limit,
    Unplaced,
}

impl Denial {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Policy(_) => Reason::Policy,
            Self::Conflict { .. } | Self::NodeNameConflict(_) => Reason::Conflict,
            Self::FitsNoNode { .. } | Self::OutgrowsNode { .. } | Self::ShrinksTooFar { .. } => {
                Reason::Fit
            }
            Self::ReservedTaint { .. }
            | Self::DedicatedTaint { .. }
            | Self::DedicatedNode { .. }
            | Self::PlacedOnDedicatedNodes { .. }
            | Self::DaemonOnDedicatedNode { .. } => Reason::ReservedTaint,
            Self::Unplaced(_) | Self::NotKeptOff => Reason::Unplaced,
            Self::OffAllowList { .. } | Self::BadAllowList(_) => Reason::AllowList,
            Self::Limit(_) => Reason::Limit,
        }
    }

    pub fn is_about_fit(&self) -> bool {
        self.reason() == Reason::Fit
    }

    /// Whether other policies or labels could have placed the pod as it is.
    pub fn is_about_placement(&self) -> bool {
        use Reason::{Conflict, Policy, ReservedTaint, Unplaced};
        matches!(self.reason(), Policy | Conflict | ReservedTaint | Unplaced)
    }

    /// The policy whose reserved taint is the cause. It need not select the pod.
    pub fn reserving_policy(&self) -> Option<&PolicyId> {
        match self {
            Self::ReservedTaint { policy, .. } => Some(policy),
            Self::DedicatedTaint { policy, .. } => policy.as_ref(),
            _ => None,
        }
    }
}

/// How a pod would get to a reserved node.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum WayToNode {
    #[error("toleration {0} reaches taint {1}")]
    Toleration(Toleration, Str),
    /// The taint's value may name another project, so only its key is shown.
    #[error("nodeName {} has taint {}", .0, .1.key)]
    NodeName(Str, Taint),
}

#[derive(Clone, Debug, PartialEq, Error)]
#[error("the pod names node {node}, but {policy} requires {wanted}")]
pub struct NodeNameConflict {
    pub node: Str,
    pub policy: PolicyId,
    pub wanted: String,
}

#[derive(Clone, Debug, PartialEq, Error)]
pub enum NoCandidate {
    #[error("no node or NodeShape matches its selector, affinity and tolerations")]
    OutOfReach,
    #[error("it asks for {resource} {asked}, and no node it can reach has more than {most}")]
    TooLittle { resource: Str, asked: Quantity, most: Quantity },
    #[error("no one node that it can reach has all of {0}")]
    NotTogether(String),
}

#[derive(Clone, Debug, PartialEq, Error)]
#[error("{share} of {room} on {pool}, less {rest} for the rest of the pod")]
pub struct ShareSum {
    pub share: Share,
    pub room: Room,
    pub pool: PoolTitle,
    pub rest: Quantity,
}

/// A pod that asks a pool for more than it has.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub asked: PerResource<Quantity>,
    pub rooms: PerResource<Room>,
    pub pool: PoolTitle,
}

impl Shortfall {
    pub fn resources(&self) -> impl Iterator<Item = Resource> {
        let is_short = |resource: &Resource| self.asked[*resource] > self.rooms[*resource].left;
        Resource::ALL.into_iter().filter(is_short)
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, resource) in self.resources().enumerate() {
            let asked = self.asked[resource];
            let room = self.rooms[resource];
            let joint = if index == 0 { "" } else { ", and " };
            write!(f, "{joint}{resource} {asked} is more than {room}")?;
        }
        write!(f, " on {}", self.pool)
    }
}

//! A node agent may reach other projects' dedicated pools, whose names and machines are not for its author.
//!
//! No `match` here has a `_`, so a new finding does not compile until it is said whether it names a pool.

use super::finding::{Denial, Finding};
use crate::cluster::pools::pool::PoolTitle;
use crate::k8s::Str;
use crate::schedule::uncertainty::{Doubt, Unbounded};

const WITHHELD: Str = Str::new_static("(name withheld)");

fn withhold(pool: &mut PoolTitle) {
    pool.name = WITHHELD;
    pool.instance_type = None;
}

pub fn withhold_pool_names(findings: &mut [Finding], denial: Option<&mut Denial>) {
    for finding in findings {
        withhold_in_finding(finding);
    }
    if let Some(denial) = denial {
        withhold_in_denial(denial);
    }
}

fn withhold_in_finding(finding: &mut Finding) {
    match finding {
        Finding::Clamped { pool, larger, .. } => {
            withhold(pool);
            *larger = None;
        }
        Finding::ReliesOnRecord(pool) => withhold(pool),
        Finding::MayFitElsewhere { shortfall, doubt } => {
            withhold(&mut shortfall.pool);
            withhold_in_doubt(doubt);
        }
        Finding::TooLargeToTrim { shortfall, .. }
        | Finding::CannotShrink { shortfall, .. }
        | Finding::FitsNoNode(shortfall)
        | Finding::OutgrowsNode(shortfall) => withhold(&mut shortfall.pool),
        Finding::NodeShare { sum, .. } | Finding::ShareTooSmall { sum, .. } => {
            withhold(&mut sum.pool);
        }
        Finding::NoKnownBound { why, .. } => withhold_in_unbounded(why),
        Finding::WouldDeny(denial) => withhold_in_denial(denial),
        Finding::WouldWarn { finding, .. } => withhold_in_finding(finding),

        // These name only a node that the pod itself or its policies ask for.
        Finding::NodeLacksLabel { .. }
        | Finding::ShapeLacksLabel { .. }
        | Finding::TaintEffectDiffers { .. }
        | Finding::WarmLabelElsewhere { .. }
        | Finding::NodeNameConflict(_) => {}

        Finding::BadFitLabel { .. }
        | Finding::BadSizingLabel { .. }
        | Finding::BadSizingAnnotation(_)
        | Finding::PlacementLeftOut { .. }
        | Finding::KeptOffDedicatedNodes
        | Finding::WarmLabelEverywhere { .. }
        | Finding::WarmLabelMissing { .. }
        | Finding::WarmSlotUnderKarpenter { .. }
        | Finding::Restored { .. }
        | Finding::StillToldToUseMore { .. }
        | Finding::VolumeConflict { .. }
        | Finding::OverrodeAutoscaler { .. }
        | Finding::NoCandidate(_)
        | Finding::Grown { .. }
        | Finding::SizedDown { .. }
        | Finding::CpuLowered { .. }
        | Finding::GrowthStopped { .. }
        | Finding::SizesNotApplied { .. }
        | Finding::RuleNotApplied { .. }
        | Finding::SecondShare { .. }
        | Finding::NoNodeForShare(_)
        | Finding::BadShareAnnotation(_)
        | Finding::WouldChange { .. }
        | Finding::AnnotationLeftOut(_)
        | Finding::Undecided(_) => {}
    }
}

fn withhold_in_denial(denial: &mut Denial) {
    match denial {
        Denial::FitsNoNode { shortfall, .. }
        | Denial::OutgrowsNode { shortfall, .. }
        | Denial::ShrinksTooFar { shortfall, .. } => withhold(&mut shortfall.pool),
        Denial::Policy(_)
        | Denial::Conflict { .. }
        | Denial::NodeNameConflict(_)
        | Denial::ReservedTaint { .. }
        | Denial::DedicatedTaint { .. }
        | Denial::DedicatedNode { .. }
        | Denial::DaemonOnDedicatedNode { .. }
        | Denial::PlacedOnDedicatedNodes { .. }
        | Denial::Unplaced(_)
        | Denial::NotKeptOff
        | Denial::OffAllowList { .. }
        | Denial::BadAllowList(_)
        | Denial::Limit(_) => {}
    }
}

fn withhold_in_unbounded(why: &mut Unbounded) {
    match why {
        Unbounded::Karpenter(name)
        | Unbounded::Named(name)
        | Unbounded::UnknownSize(name)
        | Unbounded::UnknownType(name, _) => *name = WITHHELD,
        Unbounded::Gke | Unbounded::Fargate | Unbounded::DeviceClaim => {}
    }
}

fn withhold_in_doubt(doubt: &mut Doubt) {
    match doubt {
        Doubt::Zone(pool, _) | Doubt::Label(pool) | Doubt::Device(pool) => withhold(pool),
        Doubt::UnsizedNode(name) => *name = WITHHELD,
        Doubt::StaleView | Doubt::UnreadableKind(_) | Doubt::ForeignDaemons => {}
    }
}

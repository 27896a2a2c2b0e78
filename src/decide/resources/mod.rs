//! Sets a pod's resources and fits it, so that a second pass finds nothing to do.

mod fit;
mod node_share;
mod set;
mod shrink;
mod sizing;

use super::finding::{Denial, Finding};
use super::{plan::Plan, request::Admission};
use crate::k8s::{amounts::Resource, pod::Spec};
use crate::schedule::feasible::FeasibleNodes;
use sizing::Sizing;

/// Sizes settle in a round or two. The bound is there so that no input can loop.
const MAX_ROUNDS: usize = 8;

pub fn apply(
    plan: &Plan,
    admission: &Admission,
    spec: &mut Spec,
    findings: &mut Vec<Finding>,
) -> Result<(), Denial> {
    let (rules, arrived) = (&plan.resource_rules, &admission.arrived.sizes);
    let has_fit = Resource::ALL.iter().any(|resource| plan.fit.modes[*resource].is_some());
    // The API server validates only after this, and will refuse a negative size by itself.
    if (rules.is_empty() && !has_fit) || spec.sizes.has_negative() {
        return Ok(());
    }
    rules.within_limits(&spec.sizes)?;
    let sizing = Sizing {
        plan,
        meta: &admission.request.pod.meta,
        limits: admission.view.rules.limits(&admission.request.namespace.name),
        feasible: FeasibleNodes::new(&admission.view.fleet, &spec.placement),
        wanted: spec.sizes.containers.iter().map(|container| rules.wanted(container)).collect(),
    };
    let sizes = &mut spec.sizes;
    set::apply(&sizing, sizes, findings);
    let clamp = fit::apply(&sizing, sizes, findings)?;
    // A forced value comes back on each pass, and beside containers that are already smaller
    // its clamp can come out a little differently. Go on to where that ends.
    if !rules.is_empty() && sizes != arrived {
        let mut seen = vec![arrived.clone()];
        while seen.len() <= MAX_ROUNDS && !seen.contains(sizes) {
            seen.push(sizes.clone());
            set::apply(&sizing, sizes, &mut Vec::new());
            fit::apply(&sizing, sizes, &mut Vec::new())?;
        }
    }
    if let Some(offer) = clamp
        && sizes != arrived
    {
        offer.report(sizes, findings);
    }
    Ok(())
}

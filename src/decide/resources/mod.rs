//! Sets a pod's resources and fits it, so that a second pass finds nothing to do.

mod fit;
mod growth_bounds;
mod learned;
mod lowered_limit;
mod node_share;
mod replicas;
mod set;
mod shrink;
mod sizing;

use super::finding::{Denial, Finding};
use super::{plan::Plan, request::Admission};
use crate::cluster::storage::TiedClaim;
use crate::k8s::pod::{Placement, Spec};
use crate::k8s::{amounts::Resource, size_bound};
use crate::schedule::{constraints::Constraints, feasible::FeasibleNodes, uncertainty};
use sizing::Sizing;

/// Sizes settle in a round or two. The bound is there so that no input can loop.
const MAX_ROUNDS: usize = 8;

/// `later` is the placement that a gated pod may yet be given.
pub fn apply(
    plan: &Plan,
    admission: &Admission,
    volumes: &[TiedClaim],
    later: Option<&Placement>,
    spec: &mut Spec,
    findings: &mut Vec<Finding>,
) -> Result<(), Denial> {
    let rules = &plan.resource_rules;
    let arrived = &admission.arrived.sizes;
    let has_fit = Resource::ALL.iter().any(|resource| plan.fit.modes[*resource].is_some());
    // The API server validates only after this, and will refuse a negative size by itself.
    if (rules.is_empty() && !has_fit && plan.sizing.is_none()) || spec.sizes.has_negative() {
        return Ok(());
    }
    rules.within_limits(&spec.sizes)?;
    let view = admission.view;
    let meta = &admission.request.pod.meta;
    if *admission.original != spec.sizes {
        spec.sizes = admission.original.clone();
    }
    let feasible =
        |placement| FeasibleNodes::new(&view.fleet, Constraints::new(placement, volumes));
    let sizing = Sizing {
        plan,
        meta,
        namespace: &admission.request.namespace.name,
        view,
        limits: view.rules.limits(&admission.request.namespace.name),
        feasible: feasible(&spec.placement),
        feasible_later: later.map(feasible),
        unbounded: uncertainty::of_pod(view, spec, &meta.labels),
        counted_by_kueue: meta.is_counted_by_kueue().then(|| spec.sizes.effective()),
        has_claims: !spec.claims.is_empty(),
        preferred: &spec.preferred,
        anti_affinity: &spec.anti_affinity,
        wanted: spec.sizes.containers.iter().map(|container| rules.wanted(container)).collect(),
    };
    let sizes = &mut spec.sizes;
    set::apply(&sizing, sizes, findings);
    learned::apply(&sizing, admission, sizes, findings);
    let clamp = fit::apply(&sizing, sizes, findings)?;
    // Repeat until the sizes stop changing. Each pass sets a forced value again, and its clamp can
    // come out a little differently once the other containers are smaller.
    if !rules.is_empty() && sizes != admission.original {
        let mut seen = vec![admission.original.clone()];
        while seen.len() <= MAX_ROUNDS && !seen.contains(sizes) {
            seen.push(sizes.clone());
            set::apply(&sizing, sizes, &mut Vec::new());
            fit::apply(&sizing, sizes, &mut Vec::new())?;
        }
    }
    if sizes == arrived {
        return Ok(());
    }
    if let Some(clamp) = &clamp {
        clamp.report(&sizing, sizes, findings);
    }
    if admission.original != arrived {
        let original = admission.original.effective().cpu_and_memory;
        let before = arrived.effective().cpu_and_memory;
        let now = sizes.effective().cpu_and_memory;
        for resource in Resource::ALL {
            if before[resource] < now[resource] && now[resource] == original[resource] {
                findings.push(Finding::Restored { resource, to: now[resource] });
            }
        }
    }
    if let Some(name) = size_bound::vertical_autoscaler(meta) {
        let before = admission.original.effective().cpu_and_memory;
        let now = sizes.effective().cpu_and_memory;
        for resource in
            Resource::ALL.into_iter().filter(|resource| before[*resource] != now[*resource])
        {
            findings.push(Finding::OverrodeAutoscaler {
                autoscaler: name.into(),
                resource,
                from: before[resource],
                to: now[resource],
            });
        }
    }
    lowered_limit::warn(admission.original, sizes, spec.memory_volume, findings);
    Ok(())
}

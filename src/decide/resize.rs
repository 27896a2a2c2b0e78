//! `pods/resize` may not undo a forced value, exceed a node share, or outgrow its node under `Deny`.

use std::sync::Arc;

use super::decision::Decision;
use super::finding::{Denial, Finding, Reason, Shortfall};
use super::guard::{Enforcement, foreign_taints};
use super::plan::FitPlan;
use super::request::{Admission, Request};
use super::resource_rules::{Amount, ResourceRules, RuleValue};
use super::{apply, grants::Grants, plan::Plan, resources, secrecy};
use crate::cluster::view::View;
use crate::k8s::amounts::Resource;
use crate::k8s::{Str, pod::Pod, quantity::Quantity, resources::PodResources};
use crate::policy::{Policy, spec::FitMode};
use crate::schedule::offer::Offer;

/// Judges only what the resize changes, against what admission would make of the new size.
pub fn judge(view: &View, request: Request, before: Option<&Pod>) -> Decision {
    let Request { pod, namespace, .. } = request;
    let Some(before) = before else { return Decision::default() };
    if request.exemption(view).is_some() {
        return Decision::default();
    }
    let sources = view.rules.sources_for(namespace, &pod.meta.labels);
    let enforcement = Enforcement::Enforced;
    let policies = enforcement.pick(&sources.policies);
    let mut arrived = pod.spec.clone();
    // Clear the node name: a node share comes from the nodes that the pod could reach, not the one it is on.
    arrived.placement.node_name = Str::default();
    let admission =
        Admission { view, request, arrived: &arrived, original: &arrived.sizes, sources: &sources };
    let mut decision = judge_sizes(&admission, &policies, before);
    let taints = view.node_taints.get(&pod.spec.placement.node_name);
    let foreign = foreign_taints(&view.rules, namespace, enforcement);
    if taints.is_some_and(|taints| foreign.among(taints).is_some()) {
        secrecy::withhold_pool_names(&mut decision.findings, decision.denial.as_mut());
    }
    Decision { policies: sources.policies, ..decision }
}

fn judge_sizes(admission: &Admission, policies: &[Arc<Policy>], before: &Pod) -> Decision {
    let view = admission.view;
    let pod = admission.request.pod;
    let old = &before.spec.sizes;
    let new = &pod.spec.sizes;
    let held = old.effective().cpu_and_memory;
    let asked = new.effective().cpu_and_memory;
    let mut findings = Vec::new();
    let admitted = match admitted_sizes(admission, policies, &mut findings) {
        Err(denial)
            if denial.reason() == Reason::Fit
                && Resource::ALL.iter().any(|resource| asked[*resource] > held[*resource]) =>
        {
            return Decision::denied(denial);
        }
        outcome => outcome.ok(),
    };
    let rules = ResourceRules::new(policies);
    for resource in Resource::ALL {
        // Where the rules give no size today, the pod is held to the one that it has.
        let is_applied = !findings.iter().any(|finding| leaves_unset(finding, resource));
        let admitted = if is_applied { admitted.as_ref().unwrap_or(old) } else { old };
        if let Some(message) = objection(&rules, resource, [old, new, admitted]) {
            return Decision::denied(Denial::Policy(message));
        }
    }
    against_own_node(view, pod, before, &FitPlan::new(policies))
}

/// A running pod cannot move, so a larger node elsewhere is no help to it.
fn against_own_node(view: &View, pod: &Pod, before: &Pod, fit: &FitPlan) -> Decision {
    let Some(node) = view.fleet.index_of(&pod.spec.placement.node_name) else {
        return Decision::default();
    };
    let offer = Offer::of(&view.fleet.node_infos[node], &view.fleet, fit.headroom());
    let held = before.spec.sizes.effective().cpu_and_memory;
    let asked = pod.spec.sizes.effective().cpu_and_memory;
    let mut decision = Decision::default();
    for resource in Resource::ALL {
        let Some(mode) = fit.modes[resource] else { continue };
        if asked[resource] <= held[resource] || asked[resource] <= offer.room(resource) {
            continue;
        }
        let shortfall = Shortfall { asked, rooms: offer.rooms, pool: offer.title() };
        match mode.value {
            FitMode::Deny => {
                return Decision::denied(Denial::OutgrowsNode {
                    policy: mode.source.id.clone(),
                    shortfall: Box::new(shortfall),
                });
            }
            FitMode::Trim | FitMode::Clamp | FitMode::Warn if !pod.meta.opts_out_of_fit() => {
                decision = Decision::found(Finding::OutgrowsNode(shortfall));
            }
            FitMode::Trim | FitMode::Clamp | FitMode::Warn | FitMode::Ignore => {}
        }
    }
    decision
}

/// The sizes that admission would give the pod today. If its placement would now be denied, it is
/// sized for the placement that it has.
fn admitted_sizes(
    admission: &Admission,
    policies: &[Arc<Policy>],
    findings: &mut Vec<Finding>,
) -> Result<PodResources, Denial> {
    let mut result = admission.arrived.clone();
    match apply::policies(admission, policies, Enforcement::Enforced, &mut result, findings) {
        Err(denial) if denial.reason() != Reason::Fit => {
            let namespace = admission.request.namespace;
            let grants = Grants::new(policies, namespace);
            let volumes = admission.view.storage.tied(&namespace.name, &result.claims);
            result = admission.arrived.clone();
            let plan = Plan::new(policies, &grants, findings)?;
            resources::apply(&plan, admission, &volumes, None, &mut result, findings)?;
        }
        outcome => outcome?,
    }
    Ok(result.sizes)
}

fn leaves_unset(finding: &Finding, resource: Resource) -> bool {
    match finding {
        Finding::NoNodeForShare(_) => true,
        Finding::ShareTooSmall { resource: own, .. } => *own == resource,
        Finding::RuleNotApplied { resource: own, .. }
        | Finding::SizesNotApplied { resource: own, .. } => own == resource.name(),
        _ => false,
    }
}

fn objection(
    rules: &ResourceRules,
    resource: Resource,
    sizes: [&PodResources; 3],
) -> Option<String> {
    let [old, new, admitted] = sizes.map(|sizes| &sizes.containers);
    let mut share = None;
    for ((old, container), admitted) in old.iter().zip(new).zip(admitted) {
        let Some(targets) = rules.wanted(container).remove(resource.name()) else { continue };
        let [old, new, admitted] =
            [old, container, admitted].map(|container| container.resources.span(resource.name()));
        let fields = [
            ("request", targets.request, [old.request, new.request, admitted.request]),
            ("limit", targets.limit, [old.limit, new.limit, admitted.limit]),
        ];
        for (field, rule, [old, new, admitted]) in fields {
            let Some(RuleValue { amount, source, .. }) = rule else { continue };
            let is_fine = match amount {
                Amount::Fixed(forced) => [old, admitted, Some(forced)].contains(&new),
                Amount::Share(_) => {
                    new == old
                        || new.unwrap_or(Quantity::MAX)
                            <= old.max(admitted).unwrap_or(Quantity::MAX)
                }
            };
            if !is_fine {
                return Some(format!(
                    "{source} sets the {resource} {field} of {} to {amount}, and a resize may not change that",
                    container.name
                ));
            }
        }
        if targets.share().is_some() {
            share = share.or(targets.request);
        }
    }
    // A node share also caps the pod's total request, so a resize of any other container is held to it too.
    let [old, new, admitted] = sizes.map(|sizes| sizes.effective().cpu_and_memory[resource]);
    if new <= old.max(admitted) {
        return None;
    }
    let RuleValue { amount, source, .. } = share?;
    Some(format!(
        "{source} gives the pod {amount}, and a resize may not raise its {resource} to {new}"
    ))
}

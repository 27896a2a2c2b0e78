//! Takes one pod through a set of policies: places it, sizes it, and checks where it may go.

use std::sync::Arc;

use super::finding::{Denial, Finding};
use super::guard::{Enforcement, Guard, NodeAccess};
use super::{advice, keep_off, place, resources, secrecy};
use super::{grants::Grants, plan::Plan, request::Admission};
use crate::k8s::pod::Spec;
use crate::{policy::Policy, schedule::constraints::Constraints};

/// `spec` starts as the pod arrived. On a denial it is left as far as it got.
pub fn policies(
    admission: &Admission,
    policies: &[Arc<Policy>],
    enforcement: Enforcement,
    spec: &mut Spec,
    findings: &mut Vec<Finding>,
) -> Result<(), Denial> {
    let Admission { view, request, sources, .. } = *admission;
    let namespace = request.namespace;
    let grants = Grants::new(policies, namespace);
    let guard = Guard { rules: &view.rules, namespace, grants: &grants, enforcement };
    if request.exemption(view).is_some() {
        return guard.check(&NodeAccess::of(view, request, spec));
    }
    if let Some(problem) = sources.problem.as_ref().or(grants.problem.as_ref()) {
        return Err(Denial::Policy(problem.clone()));
    }
    let mut plan = None;
    if !policies.is_empty() {
        let plan = plan.insert(Plan::new(policies, &grants, findings)?);
        if let Some(finding) = advice::warm_slot_without_overflow(plan, &view.fleet) {
            plan.warm_slot = None;
            findings.push(finding);
        }
        place::apply(plan, &view.rules, spec)?;
    }
    if !spec.is_node_agent && keep_off::apply(view, namespace, enforcement, &mut spec.placement)? {
        if plan.as_ref().is_some_and(|plan| place::contradicts(plan, &spec.placement)) {
            return Err(Denial::PlacedOnDedicatedNodes { namespace: namespace.name.clone() });
        }
        findings.push(Finding::KeptOffDedicatedNodes);
    }
    if let Some(plan) = &plan {
        advice::on_placement(plan, admission, &spec.placement, findings)?;
        let volumes = view.storage.tied(&namespace.name, &spec.claims);
        let constraints = Constraints::new(&spec.placement, &volumes);
        findings.extend(advice::on_volumes(plan, admission, constraints));
        let later =
            spec.gated.then(|| guard.with_all_that_may_be_given(&view.fleet, &spec.placement));
        let mut sized = resources::apply(plan, admission, &volumes, later.as_ref(), spec, findings);
        if let Err(Denial::FitsNoNode { .. } | Denial::ShrinksTooFar { .. }) = sized {
            // Check access first: a denial for size quotes a node's figures, and a pod that may not
            // use the node must not learn them.
            guard.check(&NodeAccess::of(view, request, spec))?;
        }
        if guard.may_visit_other_projects(spec) {
            secrecy::withhold_pool_names(findings, sized.as_mut().err());
        }
        sized?;
    }
    guard.check(&NodeAccess::of(view, request, spec))
}

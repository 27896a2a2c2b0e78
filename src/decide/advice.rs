//! Notices nodes that are set up so that a placement cannot work, and says what mends them.

use super::plan::{Plan, Sourced};
use super::{Admission, Denial, Reason, Remarks};
use crate::cluster::{fleet::Fleet, grants::Grant};
use crate::k8s::node::{Basis, Node, is_identity_label};
use crate::k8s::pod::Placement;
use crate::k8s::toleration::{Operator, deciding};
use crate::policy::Origin;

pub fn on_placement(
    plan: &Plan,
    admission: &Admission,
    placement: &Placement,
    remarks: &mut Remarks,
) -> Result<(), Denial> {
    let fleet = &admission.view.fleet;
    for grant in
        plan.grants.given.iter().filter(|grant| grant.toleration.operator() == Operator::Equal)
    {
        remarks.warnings.extend(unlabelled(fleet, grant));
        remarks.warnings.extend(other_effect(fleet, grant, placement));
    }
    remarks.warnings.extend(warm_slot_problem(plan, fleet));
    if placement.node_name.is_empty() {
        return Ok(());
    }
    let Some(node) = fleet.node(&placement.node_name) else { return Ok(()) };
    let unmet = plan
        .constraints
        .iter()
        .filter(|each| !each.value.terms().iter().any(|term| node.matches(term)));
    let is_strict =
        admission.request.namespace.legacy.as_ref().is_some_and(|legacy| legacy.binds_node_name);
    for Sourced { value, source } in unmet.filter(|_| node.obstacle(placement).is_some()) {
        let wanted = crate::k8s::selector::describe(&value.terms());
        let message = format!("the pod names node {}, but {source} requires {wanted}", node.name);
        if is_strict && source.origin == Origin::NamespaceAnnotations {
            return Err(Reason::Conflict.because(message));
        }
        remarks.warnings.push(format!("{message}, so the kubelet will refuse it"));
    }
    Ok(())
}

/// One node of each class that has the granted taint. A mere record is nothing that one could mend.
fn tainted<'a>(fleet: &'a Fleet, grant: &Grant) -> impl Iterator<Item = &'a Node> + use<'a> {
    let classes = fleet.by_taint.get(&grant.toleration.key, &grant.toleration.value);
    classes
        .iter()
        .map(|class| &*fleet.sample(*class).node)
        .filter(|node| node.basis != Basis::Recorded)
}

fn unlabelled(fleet: &Fleet, grant: &Grant) -> Option<String> {
    let (key, value) = grant.node_label.as_ref()?;
    let (taint_key, taint_value) = (&grant.toleration.key, &grant.toleration.value);
    // With a nodeLabel, several pools may share the taint on purpose, each with its own value.
    let is_meant = |node: &Node| key != taint_key && node.label(key).is_some();
    let node = tainted(fleet, grant).find(|node| !node.has_label(key, value) && !is_meant(node))?;
    let name = &node.name;
    Some(match node.basis {
        Basis::Live => format!(
            "node {name} has taint {taint_key}={taint_value} but not the label: kubectl label node {name} {key}={value}"
        ),
        _ => format!(
            "NodeShape {name} has taint {taint_key}={taint_value} but not the label: add {key}={value} to it"
        ),
    })
}

fn other_effect(fleet: &Fleet, grant: &Grant, placement: &Placement) -> Option<String> {
    let given = &grant.toleration;
    tainted(fleet, grant).find_map(|node| {
        let mut namesakes = node.profile.taints.iter().filter(|taint| taint.key == given.key && taint.value == given.value);
        let taint = namesakes.find(|taint| taint.keeps_pods_out() && deciding(&placement.tolerations, taint).is_none())?;
        Some(format!(
            "{} has taint {taint}, which {given} does not cover: change the taint, or set effect: {:?} in a policy",
            node.name, taint.effect
        ))
    })
}

/// The warm label's key must be on the warm nodes alone, or others would take only one pod too.
pub fn warm_slot_problem(plan: &Plan, fleet: &Fleet) -> Option<String> {
    let Sourced { value: slot, source } = plan.warm_slot?;
    let (key, value) = (&slot.key, &slot.value);
    if is_identity_label(key) {
        return Some(format!(
            "{source}: label {key} must be on the warm nodes alone, but every node has it, so each takes only one pod"
        ));
    }
    let own_pool = plan.placement_of(source);
    let mut classes: Vec<usize> = fleet.by_label.with_any_value(key).flatten().copied().collect();
    classes.sort_unstable();
    let mut carriers = classes.iter().map(|class| &fleet.sample(*class).node);
    match carriers.find(|node| {
        node.label(key) != Some(value) || own_pool.iter().any(|term| node.matches(term))
    }) {
        Some(node) => Some(format!(
            "{source}: label {key} must be on the warm nodes alone, but {} has it too, so its pool takes only one pod",
            node.name
        )),
        None if classes.is_empty() => {
            Some(format!("{source}: no pool has the warm label {key}={value}"))
        }
        None => None,
    }
}

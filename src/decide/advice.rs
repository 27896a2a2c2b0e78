//! Notices nodes that are set up so that a placement cannot work.

use super::finding::{Denial, Finding, NodeNameConflict};
use super::plan::Plan;
use super::{grants::Grant, request::Admission};
use crate::cluster::{fleet::Fleet, pools::pool::PoolVariant, storage::TiedClaim};
use crate::k8s::node::{Basis, Node};
use crate::k8s::pod::Placement;
use crate::k8s::selector::{self, Requirement, Term, multiply};
use crate::k8s::toleration::{Operator, Taint, Toleration, deciding};
use crate::policy::Origin;
use crate::policy::Sourced;
use crate::schedule::{constraints::Constraints, feasible::FeasibleNodes};
use crate::schedule::{filters, node_match};

pub fn on_placement(
    plan: &Plan,
    admission: &Admission,
    placement: &Placement,
    findings: &mut Vec<Finding>,
) -> Result<(), Denial> {
    let fleet = &admission.view.fleet;
    for grant in &plan.grants.given {
        if grant.toleration.operator() == Operator::Equal {
            findings.extend(unlabelled(fleet, grant));
            findings.extend(other_effect(fleet, grant, placement));
        }
    }
    findings.extend(warm_slot_problem(plan, fleet));
    if placement.node_name.is_empty() {
        return Ok(());
    }
    let Some(node) = fleet.node(&placement.node_name) else { return Ok(()) };
    if filters::placement(Constraints::new(placement, &[]), node).is_ok() {
        return Ok(());
    }
    let legacy = admission.request.namespace.legacy.as_ref();
    let is_strict = legacy.is_some_and(|legacy| legacy.binds_node_name);
    for Sourced { value, source } in &plan.constraints {
        if matches_any(node, &value.terms()) {
            continue;
        }
        let wanted = selector::describe(&value.terms());
        let conflict =
            NodeNameConflict { node: node.name.clone(), policy: source.id.clone(), wanted };
        if is_strict && source.id.origin == Origin::NamespaceAnnotations {
            return Err(Denial::NodeNameConflict(conflict));
        }
        findings.push(Finding::NodeNameConflict(conflict));
    }
    Ok(())
}

pub fn matches_any(node: &Node, terms: &[Term]) -> bool {
    node_match::matches_any(Constraints::new(&Placement::default(), &[]), node, terms)
}

/// Warns if a policy sends the pod to nodes that cannot attach one of its volumes.
pub fn on_volumes(plan: &Plan, admission: &Admission, pod: Constraints) -> Option<Finding> {
    if pod.volumes.is_empty() || plan.constraints.is_empty() {
        return None;
    }
    let has_node = |placement, volumes| {
        !FeasibleNodes::new(&admission.view.fleet, Constraints::new(placement, volumes)).is_empty()
    };
    let contradicts =
        |claim: &&TiedClaim| multiply(&plan.together, &claim.topology.all_terms()).is_empty();
    let any_taint = vec![Toleration { operator: Operator::Exists, ..Toleration::default() }];
    let own = Placement { tolerations: any_taint, ..admission.arrived.placement.clone() };
    let claim = match pod.volumes.iter().find(contradicts) {
        Some(claim) => claim,
        None if has_node(pod.placement, pod.volumes) || !has_node(pod.placement, &[]) => {
            return None;
        }
        // The pod's own selector is no policy's fault.
        None if !has_node(&own, pod.volumes)
            && (!own.selector.is_empty() || !own.terms.is_empty()) =>
        {
            return None;
        }
        None => pod
            .volumes
            .iter()
            .find(|claim| !has_node(pod.placement, std::slice::from_ref(claim)))?,
    };
    let mut policies: Vec<_> =
        plan.constraints.iter().map(|constraint| constraint.source.id.clone()).collect();
    policies.dedup();
    Some(Finding::VolumeConflict {
        policies,
        wanted: selector::describe(&plan.together),
        claim: claim.name.clone(),
        needed: selector::describe(&claim.topology.all_terms()),
    })
}

/// One node of each class that has the granted taint. Recorded shapes are skipped, since there is
/// no node or declared shape to fix.
fn tainted<'a>(fleet: &'a Fleet, grant: &Grant) -> impl Iterator<Item = &'a Node> + use<'a> {
    let classes = fleet.by_taint.get(&grant.toleration.key, &grant.toleration.value);
    let nodes = classes.iter().map(|class| &*fleet.sample(*class).node);
    nodes.filter(|node| node.basis != Basis::Recorded)
}

fn unlabelled(fleet: &Fleet, grant: &Grant) -> Option<Finding> {
    let (key, value) = grant.node_label.as_ref()?;
    let given = &grant.toleration;
    let lacks_label = |node: &&Node| match node.label(key) {
        // With a nodeLabel, several pools may share the taint on purpose, each with its own value.
        Some(other) => other != value && *key == given.key,
        None => !matches_any(node, &[Term::of(Requirement::equals(key, value))]),
    };
    let node = tainted(fleet, grant).find(lacks_label)?;
    let taint = format!("{}={}", given.key, given.value);
    let label = format!("{key}={value}");
    Some(match node.basis {
        Basis::Live => Finding::NodeLacksLabel { node: node.name.clone(), taint, label },
        _ => Finding::ShapeLacksLabel { shape: node.name.clone(), taint, label },
    })
}

fn other_effect(fleet: &Fleet, grant: &Grant, placement: &Placement) -> Option<Finding> {
    let given = &grant.toleration;
    let is_uncovered = |taint: &&Taint| {
        (&taint.key, &taint.value) == (&given.key, &given.value)
            && taint.keeps_pods_out()
            && deciding(&placement.tolerations, taint).is_none()
    };
    tainted(fleet, grant).find_map(|node| {
        let taint = node.profile.taints.iter().find(is_uncovered)?.clone();
        Some(Finding::TaintEffectDiffers { node: node.name.clone(), taint, given: given.clone() })
    })
}

/// Warns if the warm label's key is on no node, or on nodes other than the warm ones. Those would
/// be limited to one pod too.
pub fn warm_slot_problem(plan: &Plan, fleet: &Fleet) -> Option<Finding> {
    let Sourced { value: slot, source } = plan.warm_slot?;
    let policy = source.id.clone();
    let key = slot.key.clone();
    let value = slot.value.clone();
    if fleet.identity_labels.contains(&key) {
        return Some(Finding::WarmLabelEverywhere { policy, key });
    }
    let mut classes: Vec<usize> = fleet.by_label.with_any_value(&key).flatten().copied().collect();
    if classes.is_empty() {
        return Some(Finding::WarmLabelMissing { policy, key, value });
    }
    classes.sort_unstable();
    let own_pool = plan.placement_of(source);
    let mut nodes = classes.iter().map(|class| &fleet.sample(*class).node);
    let node =
        nodes.find(|node| node.label(&key) != Some(&value) || matches_any(node, &own_pool))?;
    // Only an administrator's policy gets the node's name. Otherwise a project could name any
    // label, and so learn the names of other projects' nodes.
    let node = if source.is_administrators() { node.name.clone() } else { "another node".into() };
    Some(Finding::WarmLabelElsewhere { policy, key, node })
}

/// Set if the pods that miss the warm slot would go to a NodePool. Karpenter launches no node for a
/// pod with an anti-affinity on a label that its NodePool lacks, so those pods would wait for ever.
pub fn warm_slot_without_overflow(plan: &Plan, fleet: &Fleet) -> Option<Finding> {
    let Sourced { value: slot, source } = plan.warm_slot?;
    let placement = Placement {
        terms: plan.together.iter().filter(|term| !term.is_empty()).cloned().collect(),
        tolerations: plan.grants.given.iter().map(|grant| grant.toleration.clone()).collect(),
        ..Placement::default()
    };
    let is_overflow = |pool: &PoolVariant| {
        let grows = pool.members.len() > pool.live_nodes || pool.open_ended.is_some();
        grows
            && pool.is_karpenters()
            && fleet.members(pool).any(|info| info.node.label(&slot.key).is_none())
    };
    let feasible = FeasibleNodes::new(fleet, Constraints::new(&placement, &[]));
    let has_node_pool = feasible.pools().any(is_overflow);
    has_node_pool.then(|| Finding::WarmSlotUnderKarpenter { policy: source.id.clone() })
}

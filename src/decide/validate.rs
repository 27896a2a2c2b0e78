//! Judges the final pod, after all webhooks.

use super::finding::{Denial, Finding};
use super::guard::{Enforcement, Guard, NodeAccess, foreign_taints};
use super::{decision::Decision, grants::Grants, plan::Plan, request::Request};
use super::{keep_off, place, tolerate};
use crate::cluster::{rules::Rules, view::View};
use crate::k8s::pod::{Placement, Pod, Spec};
use crate::k8s::toleration::Toleration;
use crate::policy::namespace::Namespace;

/// Whether a new pod may go where it asks to, and has all that `/mutate` would have given it.
pub fn new_pod(view: &View, request: Request) -> Decision {
    let decision = access(view, request);
    if decision.denial.is_none()
        && request.exemption(view).is_none()
        && let Err(denial) = placement(view, request.namespace, request.pod)
    {
        return Decision::denied(denial);
    }
    decision
}

/// Whether the pod may go where it asks to.
pub fn access(view: &View, request: Request) -> Decision {
    judge(view, request, &NodeAccess::of(view, request, &request.pod.spec))
}

/// Judges only the tolerations that the update adds. `before` is the stored pod.
pub fn update(view: &View, request: Request, before: Option<&Pod>) -> Decision {
    let spec = &request.pod.spec;
    let had = before.map_or(&[][..], |before| &before.spec.placement.tolerations);
    let added = tolerate::added(had, &spec.placement.tolerations);
    // A running pod has its nodeName from the scheduler.
    let access = NodeAccess::of_template(spec, request.is_daemon_pod());
    let decision = judge(view, request, &NodeAccess { tolerations: &added, ..access });
    if decision.denial.is_none()
        && let Some(toleration) = added_keyless_trespass(view, request, added)
    {
        return Decision::denied(Denial::DedicatedTaint {
            toleration: Box::new(toleration),
            policy: None,
            namespace: request.namespace.name.clone(),
        });
    }
    decision
}

/// A toleration with no key that an update adds, if it opens another project's nodes to the pod. It
/// must be refused, since a stored pod's affinity cannot be changed to keep the pod off them.
fn added_keyless_trespass(
    view: &View,
    Request { pod, namespace, .. }: Request,
    mut added: Vec<Toleration>,
) -> Option<Toleration> {
    added.retain(|toleration| toleration.key.is_empty());
    let first = added.first()?.clone();
    if pod.spec.is_node_agent || view.rules.settings.is_system(&namespace.name) {
        return None;
    }
    let own = &pod.spec.placement;
    let trespasses = match view.node_taints.get(&own.node_name) {
        Some(taints) => {
            foreign_taints(&view.rules, namespace, Enforcement::Enforced).among(taints).is_some()
        }
        None => {
            keep_off::is_needed(view, namespace, &Placement { tolerations: added, ..own.clone() })
        }
    };
    trespasses.then_some(first)
}

/// Whether `/mutate` placed this pod under `other`, a view of a moment before or after this one.
/// The tolerations that it gave are then not held against the pod.
pub fn was_placed_under(other: &View, view: &View, request: Request) -> bool {
    let pod = request.pod;
    let Some(namespace) = other.rules.namespaces.get(&request.namespace.name) else { return false };
    let sources = other.rules.sources_for(namespace, &pod.meta.labels);
    let policies = Enforcement::Enforced.pick(&sources.policies);
    let grants = Grants::new(&policies, namespace);
    let mut own = pod.spec.placement.tolerations.clone();
    for grant in grants.given.iter().filter(|grant| grant.source.is_administrators()) {
        own.retain(|toleration| *toleration != grant.toleration);
    }
    let access = NodeAccess { tolerations: &own, ..NodeAccess::of(view, request, &pod.spec) };
    placement(other, namespace, pod).is_ok() && judge(view, request, &access).denial.is_none()
}

fn judge(view: &View, request: Request, access: &NodeAccess) -> Decision {
    let Request { pod, namespace, .. } = request;
    if view.rules.settings.is_system(&namespace.name) {
        return Decision::default();
    }
    let sources = view.rules.sources_for(namespace, &pod.meta.labels);
    let check = |enforcement: Enforcement| {
        let policies = enforcement.pick(&sources.policies);
        let grants = &Grants::new(&policies, namespace);
        Guard { rules: &view.rules, namespace, grants, enforcement }.check(access)
    };
    if let Err(denial) = check(Enforcement::Enforced) {
        return Decision::denied(denial);
    }
    if view.rules.cluster_policies.has_warning_reservations
        && let Err(denial) = check(Enforcement::IncludingWarn)
    {
        return Decision::found(Finding::WouldDeny(Box::new(denial)));
    }
    Decision::default()
}

/// Fails if `/mutate` would have placed the new pod otherwise, or denied it: that call was missed.
pub fn placement(view: &View, namespace: &Namespace, pod: &Pod) -> Result<(), Denial> {
    placement_of_policies(&view.rules, namespace, pod)?;
    if !pod.spec.is_node_agent && keep_off::is_needed(view, namespace, &pod.spec.placement) {
        return Err(Denial::NotKeptOff);
    }
    Ok(())
}

fn placement_of_policies(rules: &Rules, namespace: &Namespace, pod: &Pod) -> Result<(), Denial> {
    if namespace.admits_unplaced_pods() {
        return Ok(());
    }
    let sources = rules.sources_for(namespace, &pod.meta.labels);
    let policies = Enforcement::Enforced.pick(&sources.policies);
    let grants = Grants::new(&policies, namespace);
    if let Some(problem) = sources.problem.as_ref().or(grants.problem.as_ref()) {
        return Err(Denial::Policy(problem.clone()));
    }
    let Some(strongest) = policies.iter().find(|policy| policy.spec.places_pods()) else {
        return Ok(());
    };
    let mut plan = Plan::new(&policies, &grants, &mut Vec::new())?;
    if is_placed_by(&plan, rules, &pod.spec)? {
        return Ok(());
    }
    // `/mutate` leaves the warm slot out where a NodePool takes the overflow, and pools come and go.
    if plan.warm_slot.take().is_some() && is_placed_by(&plan, rules, &pod.spec)? {
        return Ok(());
    }
    Err(Denial::Unplaced(strongest.id.clone()))
}

fn is_placed_by(plan: &Plan, rules: &Rules, own: &Spec) -> Result<bool, Denial> {
    let mut placed = Spec {
        placement: own.placement.clone(),
        preferred: own.preferred.clone(),
        anti_affinity: own.anti_affinity.clone(),
        runtime_class: own.runtime_class.clone(),
        ..Spec::default()
    };
    place::apply(plan, rules, &mut placed)?;
    Ok(placed.placement == own.placement
        && placed.preferred.len() == own.preferred.len()
        && placed.anti_affinity.len() == own.anti_affinity.len())
}

//! The smallest changes that let a pod start. Each is proved by admitting and scheduling it again.

use serde::Serialize;

use super::change::Change;

use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::kueue::is_kueues_gate;
use crate::decide::{self, finding::Reason};
use crate::k8s::amounts::{EPHEMERAL_STORAGE, Resource};
use crate::k8s::{Str, node::Basis, node::Node, quantity::Quantity};
use crate::policy::spec::{Fit, FitMode, PolicySpec};
use crate::policy::{Origin, Policy};
use crate::schedule::rejection::{Cause, NoScaleUp, Rejection};
use crate::schedule::{candidate::Candidate, evaluate::Evaluation, uncertainty};
use crate::schedule::{cycle::Cycle, pod_info::PodInfo, scenario::Scenario};
use crate::simulate::pod_request::PodRequest;

const POOLS_TRIED: usize = 8;
const MAX_CHANGES: usize = 6;
const OFFERED: usize = 3;
pub const DELETE_STATEFUL_POD: &str =
    "delete the pod: its replacement fits, and its StatefulSet does not replace a pod that waits";

#[derive(Serialize)]
pub struct Remedy {
    pub text: String,
    /// None, if creating the pod again is enough.
    pub changes: Vec<Change>,
    /// The node that it was proved on, by its index in the fleet.
    #[serde(skip)]
    pub node: usize,
}

impl Remedy {
    pub fn of(change: Change, node: usize) -> Self {
        Self { text: change.to_string(), changes: vec![change], node }
    }

    pub fn cost(&self) -> i128 {
        self.changes.iter().map(Change::cost).sum()
    }
}

pub struct Search<'a> {
    pub scenario: &'a Scenario<'a>,
    /// The pod before its policies.
    pub pod_request: &'a PodRequest,
    pub pod_info: &'a PodInfo,
}

impl<'a> Search<'a> {
    /// One remedy for each of the nearest pools that has any, the smallest first.
    pub fn remedies(&self, evaluation: &Evaluation) -> Vec<Remedy> {
        let view = self.scenario.occupancy.view;
        let pod = &self.pod_info.pod;
        // Nothing can be proved for a pod whose nodes are not known.
        if uncertainty::of_pod(view, &pod.spec, &pod.meta.labels).is_some() {
            return Vec::new();
        }
        let fleet = &view.fleet;
        let can_exist =
            |near: &&Candidate| near.info.node.basis == Basis::Live || !near.is_at_ceiling;
        let mut found = Vec::new();
        for near in evaluation.candidates.iter().filter(can_exist).take(POOLS_TRIED) {
            let Some(changes) = self.changes_for(near.index) else { continue };
            // Waiting for the autoscaler is advice, and no change.
            if changes.is_empty() && near.rejections.is_empty() {
                continue;
            }
            let mut text = self.text_of(&changes);
            if near.info.node.basis != Basis::Live {
                text += &format!("; {} can then add a node for it", fleet.title_of(&near.info));
            }
            found.push(Remedy { text, changes, node: near.index });
        }
        found.sort_by_key(Remedy::cost);
        found
    }

    fn text_of(&self, changes: &[Change]) -> String {
        let controller = self.pod_info.pod.meta.controller();
        let is_stateful = controller.is_some_and(|owner| owner.kind == "StatefulSet");
        if changes.is_empty() && is_stateful {
            return DELETE_STATEFUL_POD.to_owned();
        } else if changes.is_empty() && controller.is_some() {
            return "delete the pod: its policies now make its replacement fit".to_owned();
        } else if changes.is_empty() {
            return "create the pod again: its policies now make it fit".to_owned();
        }
        let parts: Vec<_> = changes.iter().map(|change| self.in_words(change)).collect();
        let mut text = parts.join(", and ");
        if is_stateful && changes.iter().any(Change::is_edit) {
            text +=
                ", and then delete the pod, which its StatefulSet does not replace while it waits";
        }
        text
    }

    fn in_words(&self, change: &Change) -> String {
        let Change::LowerRequest { resource, from, .. } = change else { return change.to_string() };
        let mut each = self.pod_info.pod.spec.sizes.requirements();
        let is_a_sum = !each.any(|one| one.requests.amount(resource) == Some(*from));
        format!("{change}{}", if is_a_sum { " for the pod as a whole" } else { "" })
    }

    /// Whether `Clamp` with no bound would shrink the pod so that the node can hold it.
    pub fn would_be_clamped(&self, resource: Resource, node: usize) -> bool {
        let mut fit = Fit { max_shrink_percent: Some(100), ..Fit::default() };
        match resource {
            Resource::Memory => fit.memory = Some(FitMode::Clamp),
            Resource::Cpu => fit.cpu = Some(FitMode::Clamp),
        }
        let spec = PolicySpec { fit: Some(Box::new(fit)), ..PolicySpec::default() };
        let view = self.scenario.occupancy.view;
        let tried = Policy::new(Origin::WhatIf, Str::default(), spec);
        let namespace = view.rules.namespace(&self.pod_request.namespace);
        let decision = decide::decide_with(view, self.pod_request.request(&namespace), Some(tried));
        let pod_info = self.pod_request.admitted(view, &decision);
        decision.denial.is_none()
            && !Candidate::new(&Cycle::new(&pod_info, self.scenario), node).verdict.is_permanent()
    }

    /// None if podberth would deny the changed pod.
    fn changed(&self, changes: &[Change]) -> Option<(PodInfo, Scenario<'a>)> {
        let mut pod_request = self.pod_request.clone();
        changes.iter().for_each(|change| change.edit(&mut pod_request.pod));
        let view = self.scenario.occupancy.view;
        let decision = pod_request.decide(view);
        let is_for_size =
            decision.denial.as_ref().is_some_and(|denial| denial.reason() == Reason::Fit);
        // A pod that is denied for its size is where the search starts.
        if decision.denial.is_some() && !(is_for_size && changes.is_empty()) {
            return None;
        }
        let mut pod_info =
            PodInfo { is_new: self.pod_info.is_new, ..pod_request.admitted(view, &decision) };
        let mut scenario = self.scenario.clone();
        if !is_for_size {
            scenario.headroom = Default::default();
        }
        changes.iter().for_each(|change| change.arrange(&mut pod_info, &mut scenario));
        Some((pod_info, scenario))
    }

    fn changes_for(&self, node: usize) -> Option<Vec<Change>> {
        let mut changes = Vec::new();
        // Limit the steps, not the changes: a lower request replaces an earlier one, and a policy
        // may undo each.
        for _ in 0..=MAX_CHANGES {
            let (pod_info, scenario) = self.changed(&changes)?;
            let cycle = Cycle::new(&pod_info, &scenario);
            let Candidate { info, mut rejections, .. } = Candidate::new(&cycle, node);
            rejections.extend(cycle.pod_wide_rejections());
            let is_dealt_with = |rejection: &Rejection| match rejection {
                Rejection::Quota { .. } => self
                    .against(rejection, &cycle, node, &info)
                    .is_some_and(|raise| changes.contains(&raise)),
                // Kueue lifts its own gate, and removing it would pass the queue by.
                Rejection::Gate(gates) => gates.iter().all(|gate| is_kueues_gate(gate)),
                _ => false,
            };
            let Some(rejection) = rejections.iter().find(|own| !is_dealt_with(own)) else {
                return Some(changes);
            };
            // Give up if a change comes up twice, which means that a policy undoes it.
            let change = self
                .against(rejection, &cycle, node, &info)
                .filter(|change| !changes.contains(change))?;
            if let Change::LowerRequest { resource, .. } = &change {
                changes.retain(|earlier| !matches!(earlier, Change::LowerRequest { resource: same, .. } if same == resource));
            }
            changes.push(change);
        }
        None
    }

    fn against(
        &self,
        rejection: &Rejection,
        cycle: &Cycle,
        index: usize,
        info: &NodeInfo,
    ) -> Option<Change> {
        let view = cycle.view();
        let pod_info = cycle.pod_info;
        let lower = |resource: &Str, to: Quantity| {
            let step = Resource::named(resource)
                .map(Resource::step)
                .or((resource == EPHEMERAL_STORAGE).then_some(Quantity::MI))?;
            let from = self.pod_info.need.get(resource);
            let to = to.floor(step);
            (to > Quantity::ZERO && to < pod_info.need.get(resource))
                .then(|| Change::LowerRequest { resource: resource.clone(), from, to })
        };
        let movable = || {
            cycle.pods_on(index).filter(|other| {
                other.pod.meta.daemon_set().is_none()
                    && !other.pod.meta.claims_to_be_mirror()
                    && !cycle.is_needed_by_affinity(other)
            })
        };
        // The DaemonSet controller writes that affinity, and the pod is of no use on another node.
        if pod_info.pod.meta.is_daemon_pod()
            && pod_info.pod.spec.placement.daemon_node().is_some_and(|own| *own != info.node.name)
        {
            return None;
        }
        Some(match rejection {
            Rejection::NodeName(_) => Change::RemoveNodeName,
            Rejection::Selector { key, value } => misspelt(&view.fleet, &info.node, key, value)
                .unwrap_or(Change::RemoveSelector { key: key.clone() }),
            Rejection::NodeAffinity => Change::RemoveNodeAffinity,
            Rejection::Taint(taint) => {
                let tolerate = Change::Tolerate { taint: taint.clone() };
                if view.rules.is_restricted(taint)
                    && self.changed(std::slice::from_ref(&tolerate)).is_none()
                {
                    Change::GrantToleration { taint: taint.clone() }
                } else {
                    tolerate
                }
            }
            Rejection::TransientTaint(_) => Change::Uncordon { node: info.node.name.clone() },
            Rejection::HostPort { port, .. } => Change::RemoveHostPort { port: port.port },
            Rejection::TooSmall { resource, room } => {
                let free = cycle.free(index, info).get(resource);
                lower(resource, if free >= room.scale(1, 2) { free.min(*room) } else { *room })?
            }
            Rejection::Full { resource, free } => {
                let keeps_half = *free >= self.pod_info.need.get(resource).scale(1, 2);
                let short = pod_info.need.get(resource) - *free;
                let enough = movable()
                    .filter(|other| other.held.get(resource) >= short)
                    .min_by_key(|other| other.held.get(resource));
                let victim =
                    enough.or_else(|| movable().max_by_key(|other| other.held.get(resource)));
                let delete = victim.map(|victim| Change::delete(victim.key));
                if keeps_half {
                    lower(resource, *free).or(delete)?
                } else {
                    delete.or(lower(resource, *free))?
                }
            }
            Rejection::VolumeInUse { holder: other, .. }
            | Rejection::PodAntiAffinity { other, is_own: false, .. } => Change::delete(other),
            Rejection::VolumeLimit { .. } => {
                Change::delete(movable().max_by_key(|other| other.pod.spec.claims.len())?.key)
            }
            Rejection::Skew { key, .. }
            | Rejection::NoTopologyLabel { key, cause: Cause::TopologySpread } => {
                Change::RelaxSpread { key: key.clone() }
            }
            Rejection::PodAffinity { .. } | Rejection::NoTopologyLabel { .. } => {
                Change::RelaxPodAffinity
            }
            Rejection::PodAntiAffinity { .. } => Change::RelaxPodAntiAffinity,
            Rejection::NoScaleUp(why) => match why {
                NoScaleUp::OlderKarpenter { resource, room } => {
                    lower(&resource.name().into(), *room)?
                }
                NoScaleUp::RestrictedLabel(key) | NoScaleUp::UnstatedLabel(key) => {
                    if pod_info.pod.spec.placement.selector.has(key) {
                        Change::RemoveSelector { key: key.clone() }
                    } else {
                        Change::RemoveNodeAffinity
                    }
                }
                NoScaleUp::UnknownTopology(_) => Change::RelaxPodAntiAffinity,
                NoScaleUp::PreferenceOutlastsTerms => Change::RemovePreferredNodeAffinity,
                NoScaleUp::UnknownAtZero(_) => return None,
            },
            Rejection::Gate(gates) => Change::RemoveGates {
                gates: gates.iter().filter(|gate| !is_kueues_gate(gate)).cloned().collect(),
            },
            Rejection::Quota { name, resource, asked, used, .. } => Change::RaiseQuota {
                name: name.clone(),
                resource: resource.clone(),
                to: *used + *asked,
            },
            _ => return None,
        })
    }
}

/// The label of this node that a selector was meant to be, if no node has what it says.
fn misspelt(fleet: &Fleet, node: &Node, key: &Str, value: &Str) -> Option<Change> {
    if !fleet.by_label.get(key, value).is_empty() || fleet.with_identity(value).next().is_some() {
        return None;
    }
    let is_near = |typed: &str, real: &str| {
        let typed = typed.to_lowercase();
        let real = real.to_lowercase();
        strsim::damerau_levenshtein(&typed, &real) <= (real.len() / 4).min(2)
            || real.ends_with(&format!("/{typed}"))
    };
    let (new_key, new_value) = node.labels().find(|(real_key, real_value)| {
        *real_key == key && is_near(value, real_value)
            || *real_value == value && is_near(key, real_key)
    })?;
    Some(Change::CorrectSelector {
        key: key.clone(),
        value: value.clone(),
        new_key: new_key.clone(),
        new_value: new_value.clone(),
    })
}

/// The first few remedies that differ in kind.
pub fn offered(mut remedies: Vec<Remedy>) -> Vec<Remedy> {
    let mut seen = Vec::new();
    remedies.retain(|remedy| {
        let kinds: Vec<_> = remedy.changes.iter().map(std::mem::discriminant).collect();
        let is_new = !seen.contains(&kinds);
        seen.push(kinds);
        is_new
    });
    remedies.truncate(OFFERED);
    remedies
}

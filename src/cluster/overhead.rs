//! What DaemonSets and static pods take from a node before any other pod gets there.

use std::borrow::Cow;

use super::guard::{Enforcement, Guard, NodeAccess};
use super::{Settings, grants::Grants, object::DaemonSet, rules::Rules};
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{Str, map::Labels, meta::Key, node::Node, quantity::Quantity};

/// A daemon pod or static pod that is on a node.
#[derive(Debug, PartialEq)]
pub struct OverheadPod {
    pub node: Str,
    /// In the pod's own namespace. A static pod has none.
    pub daemon_set: Option<Str>,
    pub cost: Amounts,
}

impl OverheadPod {
    pub fn of(pod: Pod, namespace: &str, settings: &Settings) -> Option<Self> {
        let Spec { placement, mut sizes, .. } = pod.spec;
        let daemon_set = pod.meta.daemon_set().cloned();
        let counts =
            daemon_set.is_some() || pod.meta.claims_to_be_mirror() && settings.is_system(namespace);
        if !counts || pod.finished || placement.node_name.is_empty() || sizes.has_negative() {
            return None;
        }
        sizes.default_requests();
        Some(Self { node: placement.node_name, daemon_set, cost: sizes.effective() })
    }
}

/// When a DaemonSet's template is charged to the nodes that it lands on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChargedOn {
    Everywhere,
    /// It has no pod now, so only on pools where it ran before.
    WhereItRan,
    /// Its pods are gated or refused.
    Nowhere,
}

pub struct Daemon {
    pub key: Key,
    pub labels: Labels,
    pub template: Spec,
    pub cost: Amounts,
    pub is_system: bool,
    pub charged_on: ChargedOn,
}

impl Daemon {
    pub fn new(key: &Key, set: &DaemonSet, has_bound_pod: bool, rules: &Rules) -> Self {
        let template = rules.defaulted(&key.namespace, &set.template).into_owned();
        let mut daemon = Self {
            key: key.clone(),
            labels: set.labels.clone(),
            cost: template.sizes.effective(),
            template,
            is_system: rules.settings.is_system(&key.namespace),
            charged_on: ChargedOn::Everywhere,
        };
        let is_refused = |guard: &Guard, access: &NodeAccess| {
            guard.violations(access).next().is_some() || guard.off_allow_list(access).is_some()
        };
        if daemon.template.gated || daemon.judge(rules, Enforcement::Enforced, is_refused) {
            daemon.charged_on = ChargedOn::Nowhere;
        } else if !daemon.is_system && !has_bound_pod && set.has_ready_pod == Some(false) {
            daemon.charged_on = ChargedOn::WhereItRan;
        }
        daemon
    }

    /// Puts the pods that this would create before the guard. System pods are never judged.
    pub fn judge<T: Default>(
        &self,
        rules: &Rules,
        enforcement: Enforcement,
        verdict: impl Fn(&Guard, &NodeAccess) -> T,
    ) -> T {
        if self.is_system {
            return T::default();
        }
        let namespace = &rules.namespace(&self.key.namespace);
        let policies = enforcement.pick(&rules.sources(namespace).selecting(&self.labels).policies);
        let guard =
            Guard { rules, namespace, grants: &Grants::new(&policies, namespace), enforcement };
        let Spec { placement, sizes, .. } = &self.template;
        verdict(
            &guard,
            &NodeAccess { tolerations: &placement.tolerations, node: None, sizes, is_daemon: true },
        )
    }

    pub fn lands_on(&self, node: &Node) -> bool {
        self.charged_on != ChargedOn::Nowhere && node.obstacle(&self.template.placement).is_none()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonCost {
    /// An index into the fleet's daemons.
    pub daemon: usize,
    pub cost: PerResource<Quantity>,
    /// What its pod on the node requests, if it has one.
    pub running: Option<PerResource<Quantity>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeOverhead {
    pub charges: Vec<DaemonCost>,
    pub static_pods: PerResource<Quantity>,
}

impl NodeOverhead {
    pub fn daemons(&self, resource: Resource) -> Quantity {
        self.charges.iter().map(|charge| charge.cost[resource]).sum()
    }

    /// Works out a node's room. `pods` are those on it, each with its daemon unless it is static.
    /// `templates` are the daemons that land on it, in the order in which they get their share.
    pub fn settle<'a>(
        node: &Node,
        pods: impl Iterator<Item = (Option<usize>, &'a Amounts)>,
        templates: impl Iterator<Item = (usize, &'a Amounts)>,
    ) -> (Self, Amounts) {
        let (mut overhead, mut room) = (Self::default(), node.allocatable.clone());
        let mut running: Vec<(usize, Cow<Amounts>)> = Vec::new();
        // The kubelet refuses a pod that is larger than its node.
        for (daemon, cost) in pods.filter(|(_, cost)| node.allocatable.holds(cost)) {
            match (daemon, running.iter_mut().find(|(known, _)| Some(*known) == daemon)) {
                // During a rollout two pods overlap, but only for a moment.
                (_, Some((_, largest))) => largest.to_mut().raise_to(cost),
                (Some(daemon), None) => running.push((daemon, Cow::Borrowed(cost))),
                (None, None) => {
                    room.take(cost);
                    overhead.static_pods =
                        PerResource::from_fn(|each| overhead.static_pods[each] + cost.main[each]);
                }
            }
        }
        for (daemon, cost) in &running {
            room.take(cost);
            overhead.charges.push(DaemonCost {
                daemon: *daemon,
                cost: cost.main,
                running: Some(cost.main),
            });
        }
        for (daemon, cost) in templates {
            let place = running.iter().position(|(known, _)| *known == daemon);
            let mut extra = Cow::Borrowed(cost);
            if let Some(place) = place {
                extra.to_mut().take(&running[place].1);
            }
            // One that cannot run here must not shrink other people's pods.
            if !room.holds(&extra) {
                continue;
            }
            room.take(&extra);
            match place.map(|place| &mut overhead.charges[place].cost) {
                Some(charged) => {
                    *charged = PerResource::from_fn(|each| charged[each] + extra.main[each])
                }
                None => {
                    overhead.charges.push(DaemonCost { daemon, cost: cost.main, running: None })
                }
            }
        }
        overhead.charges.sort_by_key(|charge| charge.daemon);
        (overhead, room)
    }
}

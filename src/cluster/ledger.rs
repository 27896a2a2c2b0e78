//! What DaemonSets and static pods take from a node before any other pod gets there.

use std::borrow::Cow;

use super::guard::{Claim, Guard, Stance};
use super::{Settings, grants::Grants, object::DaemonSet, rules::Rules};
use crate::k8s::amounts::{Amounts, Both, Resource};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{Str, map::Labels, meta::Key, node::Node, quantity::Quantity};

/// A daemon pod or static pod that is on a node.
#[derive(Debug, PartialEq)]
pub struct Resident {
    pub node: Str,
    /// In the pod's own namespace. A static pod has none.
    pub daemon_set: Option<Str>,
    pub cost: Amounts,
}

impl Resident {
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
pub enum Standing {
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
    pub standing: Standing,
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
            standing: Standing::Everywhere,
        };
        let is_refused = |guard: &Guard, claim: &Claim| {
            guard.breaches(claim).next().is_some() || guard.off_allow_list(claim).is_some()
        };
        if daemon.template.gated || daemon.judge(rules, Stance::Enforced, is_refused) {
            daemon.standing = Standing::Nowhere;
        } else if !daemon.is_system && !has_bound_pod && set.has_ready_pod == Some(false) {
            daemon.standing = Standing::WhereItRan;
        }
        daemon
    }

    /// Puts the pods that this would create before the guard. System pods are never judged.
    pub fn judge<T: Default>(
        &self,
        rules: &Rules,
        stance: Stance,
        verdict: impl Fn(&Guard, &Claim) -> T,
    ) -> T {
        if self.is_system {
            return T::default();
        }
        let namespace = &rules.namespace(&self.key.namespace);
        let policies = stance.pick(&rules.sources(namespace).selecting(&self.labels).policies);
        let guard = Guard { rules, namespace, grants: &Grants::new(&policies, namespace), stance };
        let Spec { placement, sizes, .. } = &self.template;
        verdict(
            &guard,
            &Claim { tolerations: &placement.tolerations, node: None, sizes, is_daemon: true },
        )
    }

    pub fn lands_on(&self, node: &Node) -> bool {
        self.standing != Standing::Nowhere && node.obstacle(&self.template.placement).is_none()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    /// An index into the fleet's daemons.
    pub daemon: usize,
    pub cost: Both<Quantity>,
    /// What its pod on the node requests, if it has one.
    pub running: Option<Both<Quantity>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bill {
    pub charges: Vec<Charge>,
    pub static_pods: Both<Quantity>,
}

impl Bill {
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
        let (mut bill, mut room) = (Self::default(), node.allocatable.clone());
        let mut running: Vec<(usize, Cow<Amounts>)> = Vec::new();
        // The kubelet refuses a pod that is larger than its node.
        for (daemon, cost) in pods.filter(|(_, cost)| node.allocatable.holds(cost)) {
            match (daemon, running.iter_mut().find(|(known, _)| Some(*known) == daemon)) {
                // During a rollout two pods overlap, but only for a moment.
                (_, Some((_, largest))) => largest.to_mut().raise_to(cost),
                (Some(daemon), None) => running.push((daemon, Cow::Borrowed(cost))),
                (None, None) => {
                    room.take(cost);
                    bill.static_pods = Both::each(|each| bill.static_pods[each] + cost.main[each]);
                }
            }
        }
        for (daemon, cost) in &running {
            room.take(cost);
            bill.charges.push(Charge {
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
            match place.map(|place| &mut bill.charges[place].cost) {
                Some(charged) => *charged = Both::each(|each| charged[each] + extra.main[each]),
                None => bill.charges.push(Charge { daemon, cost: cost.main, running: None }),
            }
        }
        bill.charges.sort_by_key(|charge| charge.daemon);
        (bill, room)
    }
}

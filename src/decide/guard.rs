//! Keeps pods off reserved and dedicated nodes, and holds them to a namespace's allow-list.

use std::cell::LazyCell;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use super::finding::{Denial, WayToNode};
use super::{grants::Grants, request::Request};
use crate::cluster::{dedications::ForeignTaints, fleet::Fleet, rules::Rules, view::View};
use crate::k8s::toleration::{Effect, Operator, Taint, Toleration};
use crate::k8s::{Str, pod::Placement, pod::Spec, resources::PodResources};
use crate::policy::{Origin, Policy, namespace::Namespace};

/// Whether policies with `mode: Warn` count.
#[derive(Clone, Copy, PartialEq)]
pub enum Enforcement {
    Enforced,
    IncludingWarn,
}

impl Enforcement {
    pub fn counts(self, policy: &Policy) -> bool {
        self == Self::IncludingWarn || policy.is_enforced()
    }

    pub fn pick(self, policies: &[Arc<Policy>]) -> Vec<Arc<Policy>> {
        policies.iter().filter(|policy| self.counts(policy)).cloned().collect()
    }
}

/// What a pod asks for.
pub struct NodeAccess<'a> {
    pub tolerations: &'a [Toleration],
    /// The node that the pod names, and its taints, if it is known.
    pub node: Option<(&'a Str, &'a Arc<[Taint]>)>,
    /// The taints of the node that a DaemonSet's pod is made for.
    pub daemon_node_taints: &'a [Taint],
    pub sizes: &'a PodResources,
    pub is_daemon: bool,
    /// A node agent, or the mirror of a pod that the node runs anyway.
    pub belongs_on_any_node: bool,
}

impl<'a> NodeAccess<'a> {
    pub fn of(view: &'a View, request: Request, spec: &'a Spec) -> Self {
        let mut access = Self::of_spec(view, spec, request.is_daemon_pod());
        access.belongs_on_any_node |= request.is_mirror_pod();
        access
    }

    pub fn of_spec(view: &'a View, spec: &'a Spec, is_daemon: bool) -> Self {
        let name = &spec.placement.node_name;
        let mut access = Self::of_template(spec, is_daemon);
        if !name.is_empty() {
            access.node = view.node_taints.get_key_value(name);
        }
        if is_daemon
            && let Some(name) = spec.placement.daemon_node()
            && let Some(taints) = view.node_taints.get(name)
        {
            access.daemon_node_taints = taints;
        }
        access
    }

    /// For a pod that is not aimed at a node yet.
    pub fn of_template(spec: &'a Spec, is_daemon: bool) -> Self {
        Self {
            tolerations: &spec.placement.tolerations,
            node: None,
            daemon_node_taints: &[],
            sizes: &spec.sizes,
            is_daemon,
            belongs_on_any_node: spec.is_node_agent,
        }
    }
}

/// The dedicated taints that belong to other projects. A taint is the namespace's own even if the
/// policy that gives it selects only some of the namespace's pods.
pub fn foreign_taints(
    rules: &Rules,
    namespace: &Namespace,
    enforcement: Enforcement,
) -> ForeignTaints {
    let mut permitted = allow_list(namespace).to_vec();
    for policy in enforcement.pick(&rules.sources(namespace).policies).chunks(1) {
        permitted.extend(Grants::new(policy, namespace).by_administrators().cloned());
    }
    ForeignTaints {
        dedications: Arc::clone(&rules.dedications),
        permitted,
        includes_warn: enforcement == Enforcement::IncludingWarn,
    }
}

pub fn allow_list(namespace: &Namespace) -> &[Toleration] {
    namespace.legacy.as_ref().map_or(&[], |legacy| &legacy.allow_list)
}

/// The placement, with every toleration that a pod under these policies may have.
pub fn widest(
    view: &View,
    namespace: &str,
    policies: &[Arc<Policy>],
    placement: &Placement,
) -> Placement {
    let namespace = &view.rules.namespace(namespace);
    let enforcement = Enforcement::Enforced;
    let policies = enforcement.pick(policies);
    let grants = &Grants::new(&policies, namespace);
    Guard { rules: &view.rules, namespace, grants, enforcement }
        .with_all_that_may_be_given(&view.fleet, placement)
}

pub struct Guard<'a> {
    pub rules: &'a Rules,
    pub namespace: &'a Namespace,
    pub grants: &'a Grants<'a>,
    pub enforcement: Enforcement,
}

impl<'a> Guard<'a> {
    /// Every toleration that an administrator's policies or the namespace's allow-list give or allow.
    fn permitted(&self) -> impl Iterator<Item = &'a Toleration> {
        self.grants.by_administrators().chain(allow_list(self.namespace))
    }

    fn foreign_taints(&self) -> ForeignTaints {
        foreign_taints(self.rules, self.namespace, self.enforcement)
    }

    /// Judges only the part of a toleration that touches `key`, one effect at a time.
    fn permits(&self, toleration: &Toleration, key: &Str) -> bool {
        Effect::EACH.into_iter().filter(|effect| toleration.effect.includes(*effect)).all(
            |effect| {
                let part = Toleration { key: key.clone(), effect, ..toleration.clone() };
                self.permitted().any(|permitted| permitted.covers(&part))
            },
        )
    }

    /// The placement, with every toleration that a queue could add before it lifts the pod's gate.
    pub fn with_all_that_may_be_given(&self, fleet: &Fleet, placement: &Placement) -> Placement {
        let mut widest = placement.clone();
        widest.tolerations.extend(self.permitted().cloned());
        if allow_list(self.namespace).is_empty() {
            let foreign = self.foreign_taints();
            let is_reserved = |key: &Str| {
                let mut holders =
                    self.rules.cluster_policies.reservations.get(key).into_iter().flatten();
                holders.any(|policy| self.enforcement.counts(policy))
            };
            for key in fleet.by_taint.keys().filter(|key| !is_reserved(key)) {
                let toleration = Toleration { key: key.clone(), ..Toleration::default() };
                if self.rules.dedications.values(key).is_none() {
                    widest
                        .tolerations
                        .push(Toleration { operator: Operator::Exists, ..toleration });
                    continue;
                }
                for value in fleet.by_taint.values(key) {
                    if foreign.get(key, value).is_none() {
                        widest
                            .tolerations
                            .push(Toleration { value: value.clone(), ..toleration.clone() });
                    }
                }
            }
        }
        widest
    }

    /// Whether the pod is a node agent that a toleration with no key may take to another project's node.
    pub fn may_visit_other_projects(&self, spec: &Spec) -> bool {
        let is_own_keyless = |toleration: &Toleration| {
            toleration.key.is_empty()
                && !self.permitted().any(|permitted| permitted.covers(toleration))
        };
        spec.is_node_agent
            && !self.rules.dedications.is_empty()
            && spec.placement.tolerations.iter().any(is_own_keyless)
    }

    /// A toleration that names another project's taint. A DaemonSet's pod is judged by its node instead.
    fn dedicated_taint(&self, access: &NodeAccess) -> Option<Denial> {
        if access.is_daemon {
            return None;
        }
        let foreign = LazyCell::new(|| self.foreign_taints());
        for toleration in access.tolerations {
            let key = &toleration.key;
            let Some(values) = self.rules.dedications.values(key) else { continue };
            // Nearly always it is the toleration that podberth gave.
            if self.permitted().any(|permitted| permitted.spans_target_of(toleration)) {
                continue;
            }
            let dedication = if toleration.operator() == Operator::Equal {
                foreign.get(key, &toleration.value)
            } else {
                let mut reached = values.keys().filter(|value| toleration.matches(key, value));
                reached.find_map(|value| foreign.get(key, value))
            };
            if let Some(dedication) = dedication
                && !is_from_kubernetes(toleration, access)
            {
                return Some(Denial::DedicatedTaint {
                    toleration: Box::new(toleration.clone()),
                    policy: dedication.policy.clone(),
                    namespace: self.namespace.name.clone(),
                });
            }
        }
        None
    }

    /// A pod that is aimed at another project's node. The taint's effect does not matter.
    fn dedicated_node(&self, access: &NodeAccess) -> Option<Denial> {
        let taints = access.node.map_or(access.daemon_node_taints, |(_, taints)| taints);
        if access.belongs_on_any_node || taints.is_empty() || self.rules.dedications.is_empty() {
            return None;
        }
        self.foreign_taints().among(taints)?;
        let namespace = self.namespace.name.clone();
        Some(match access.node {
            Some((node, _)) => Denial::DedicatedNode { node: node.clone(), namespace },
            None => Denial::DaemonOnDedicatedNode { namespace },
        })
    }

    pub fn check(&self, access: &NodeAccess) -> Result<(), Denial> {
        match self.denials(access).next() {
            Some(denial) => Err(denial),
            None => Ok(()),
        }
    }

    /// Every reason to refuse the pod.
    pub fn denials(&'a self, access: &'a NodeAccess) -> impl Iterator<Item = Denial> {
        self.reserved_taints(access)
            .chain(self.dedicated_taint(access))
            .chain(self.dedicated_node(access))
            .chain(self.off_allow_list(access))
    }

    fn reserved_taints(&'a self, access: &'a NodeAccess) -> impl Iterator<Item = Denial> {
        let reservations = &self.rules.cluster_policies.reservations;
        let chosen =
            access.tolerations.iter().filter(|toleration| !is_from_kubernetes(toleration, access));
        let by_toleration = chosen.flat_map(move |toleration| {
            let key = Included(&toleration.key);
            let touched = reservations.range::<Str, _>(if toleration.key.is_empty() {
                (Unbounded, Unbounded)
            } else {
                (key, key)
            });
            let refused = touched.filter(move |(key, _)| !self.permits(toleration, key));
            refused.map(move |(key, holders)| {
                (WayToNode::Toleration(toleration.clone(), key.clone()), holders)
            })
        });
        let by_name = access.node.into_iter().flat_map(move |(name, taints)| {
            let refused = taints
                .iter()
                .filter(|taint| !self.permitted().any(|permitted| permitted.tolerates(taint)));
            refused.filter_map(move |taint| {
                Some((
                    WayToNode::NodeName(name.clone(), taint.clone()),
                    reservations.get(&taint.key)?,
                ))
            })
        });
        by_toleration.chain(by_name).flat_map(move |(route, holders)| {
            let holders = holders.iter().filter(|policy| self.enforcement.counts(policy));
            holders.map(move |policy| Denial::ReservedTaint {
                route: Box::new(route.clone()),
                policy: policy.id.clone(),
                namespace: self.namespace.name.clone(),
            })
        })
    }

    /// Why the namespace's legacy allow-list refuses the pod.
    fn off_allow_list(&self, access: &NodeAccess) -> Option<Denial> {
        if access.tolerations.is_empty() {
            return None;
        }
        let legacy = self.namespace.legacy.as_ref()?;
        if legacy.allow_list.is_empty() {
            return legacy.allow_list_problem.clone().map(Denial::BadAllowList);
        }
        let requested = access.sizes.effective().other;
        let is_fine = |toleration: &Toleration| {
            // The ExtendedResourceToleration plugin adds one of these for each device.
            let is_for_device = (toleration.operator, toleration.effect)
                == (Operator::Exists, Effect::NoSchedule)
                && toleration.key.contains('/')
                && requested.has(&toleration.key);
            let mut given = self.grants.given.iter();
            is_for_device
                || is_from_kubernetes(toleration, access)
                || legacy.allow_list.iter().any(|entry| entry.covers(toleration))
                || given.any(|grant| {
                    matches!(
                        grant.source.id.origin,
                        Origin::ClusterPodPolicy | Origin::NamespaceLabels
                    ) && grant.toleration.covers(toleration)
                })
        };
        let stray = access.tolerations.iter().find(|toleration| !is_fine(toleration))?;
        Some(Denial::OffAllowList {
            toleration: stray.clone(),
            namespace: self.namespace.name.clone(),
        })
    }
}

fn is_from_kubernetes(toleration: &Toleration, access: &NodeAccess) -> bool {
    toleration.is_api_server_default() || access.is_daemon && toleration.is_for_node_condition()
}

//! Which policies apply to a pod, and what Kubernetes itself gives it before they do.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashMapExt};

use super::{dedications::Dedications, settings::Settings};
use crate::k8s::limit_range::{Limit, Limits};
use crate::k8s::pod::{RuntimeClass, Spec};
use crate::k8s::selector::{LabelSelector, Relation};
use crate::k8s::{Str, map::Labels, meta::Key, toleration::Taint};
use crate::policy::{Origin, Policy, namespace::Namespace, spec::Dedicated};

/// The most PodPolicies that count in one namespace. More would let one project slow down the others' pods.
pub const MAX_POD_POLICIES: usize = 16;

type Shared<K, V> = Arc<BTreeMap<K, Arc<V>>>;

#[derive(Clone, Default)]
pub struct Rules {
    pub settings: Arc<Settings>,
    pub namespaces: imbl::OrdMap<Str, Arc<Namespace>>,
    pub limits: Shared<Key, Vec<Limit>>,
    pub runtime_classes: Shared<Str, RuntimeClass>,
    pub pod_policies: Shared<Key, Policy>,
    pub cluster_policies: Arc<PolicyIndex>,
    pub dedications: Arc<Dedications>,
}

/// The policies that apply in a namespace.
#[derive(Default)]
pub struct Sources {
    /// Strongest first.
    pub policies: Vec<Arc<Policy>>,
    /// Set if the namespace asks for a policy that it cannot have.
    pub problem: Option<String>,
    /// A value of the fit label that means nothing.
    pub bad_fit_label: Option<Str>,
}

pub fn in_namespace<'a, V>(
    map: &'a BTreeMap<Key, V>,
    namespace: &Str,
) -> impl Iterator<Item = (&'a Key, &'a V)> + use<'a, V> {
    let first = Key { namespace: namespace.clone(), name: Str::default() };
    map.range(&first..).take_while(move |(key, _)| key.namespace == first.namespace)
}

impl Rules {
    /// The namespace as it is known, or one with no labels.
    pub fn namespace(&self, name: &str) -> Arc<Namespace> {
        self.namespaces.get(name).cloned().unwrap_or_else(|| Arc::new(Namespace::bare(name)))
    }

    /// All but the system namespaces.
    pub fn project_namespaces(&self) -> impl Iterator<Item = &Arc<Namespace>> {
        self.namespaces.values().filter(|namespace| !self.settings.is_system(&namespace.name))
    }

    /// The namespaces in which some policy asks for sizes to be learnt.
    pub fn sizing_policies(&self) -> impl Iterator<Item = (Str, Vec<Arc<Policy>>)> {
        self.project_namespaces().filter_map(|namespace| {
            let mut policies = self.sources(namespace).policies;
            policies.retain(|policy| policy.spec.sizing.is_some());
            (!policies.is_empty()).then(|| (namespace.name.clone(), policies))
        })
    }

    pub fn find_dedications(&self) -> Dedications {
        let mut all = Dedications::default();
        let mut reads_namespace_labels = false;
        for policy in self.cluster_policies.by_name.values() {
            all.tolerated_keys
                .extend(policy.spec.tolerations.iter().map(|entry| entry.key.clone()));
            for entry in &policy.spec.dedicated {
                if entry.value_from_namespace_label.is_some() {
                    reads_namespace_labels = true;
                } else {
                    all.add(entry, &entry.value.clone().unwrap_or_default(), Some(policy));
                }
            }
        }
        for namespace in self.project_namespaces() {
            let labels = namespace.placing_labels();
            all.tolerated_keys
                .extend(labels.filter_map(|label| Some(label.split_once('/')?.1.into())));
            for (key, value) in namespace.dedicated_taints() {
                all.add(&Dedicated { key: key.into(), ..Dedicated::default() }, value, None);
            }
            if !reads_namespace_labels {
                continue;
            }
            for policy in self.sources(namespace).policies {
                for entry in &policy.spec.dedicated {
                    if policy.id.origin == Origin::ClusterPodPolicy
                        && let Some(label) = &entry.value_from_namespace_label
                        && let Some(value) = namespace.labels.get(label)
                    {
                        all.add(entry, value, Some(&policy));
                    }
                }
            }
        }
        all
    }

    /// Whether the taint is reserved or dedicated, so that not every project may tolerate it.
    pub fn is_restricted(&self, taint: &Taint) -> bool {
        self.cluster_policies.reservations.contains_key(&taint.key)
            || self.dedications.get(&taint.key, &taint.value).is_some()
    }

    /// Whether the taint marks some project's nodes, which the others are not told of.
    pub fn is_projects_taint(&self, taint: &Taint) -> bool {
        self.cluster_policies.reservations.contains_key(&taint.key)
            || self.dedications.values(&taint.key).is_some()
            || self.dedications.tolerated_keys.contains(&taint.key)
    }

    /// Whether both are known to have the same policies and namespaces, without comparing them.
    pub fn places_like(&self, other: &Self) -> bool {
        self.namespaces.ptr_eq(&other.namespaces)
            && Arc::ptr_eq(&self.pod_policies, &other.pod_policies)
            && Arc::ptr_eq(&self.cluster_policies, &other.cluster_policies)
    }

    /// Like `places_like`, but for the pods of one namespace.
    pub fn places_like_in(&self, other: &Self, namespace: &Str) -> bool {
        self.namespaces.get(namespace) == other.namespaces.get(namespace)
            && Arc::ptr_eq(&self.cluster_policies, &other.cluster_policies)
            && Arc::ptr_eq(&self.dedications, &other.dedications)
            && in_namespace(&self.pod_policies, namespace)
                .map(|(_, policy)| Arc::as_ptr(policy))
                .eq(in_namespace(&other.pod_policies, namespace)
                    .map(|(_, policy)| Arc::as_ptr(policy)))
    }

    pub fn restricts_taints(&self) -> bool {
        !self.cluster_policies.reservations.is_empty() || !self.dedications.is_empty()
    }

    pub fn limits(&self, namespace: &Str) -> Limits<'_> {
        Limits(
            in_namespace(&self.limits, namespace).flat_map(|(_, limits)| limits.iter()).collect(),
        )
    }

    /// A spec as it reaches a webhook. For a pod that came from the API server this changes nothing.
    pub fn defaulted<'a>(&self, namespace: &Str, spec: &'a Spec) -> Cow<'a, Spec> {
        let mut spec = Cow::Borrowed(spec);
        let limits = self.limits(namespace);
        if spec.sizes.may_lack_requests() {
            spec.to_mut().sizes.default_requests();
        }
        if !limits.0.is_empty() {
            limits.apply_defaults(&mut spec.to_mut().sizes);
        }
        if let Some(class) = self.runtime_classes.get(&spec.runtime_class) {
            class.apply(spec.to_mut());
        }
        spec
    }

    /// Whether the namespace has too many other PodPolicies for this one to count.
    pub fn is_surplus(&self, pod_policy: &Key) -> bool {
        let counted =
            in_namespace(&self.pod_policies, &pod_policy.namespace).take(MAX_POD_POLICIES);
        counted.filter(|(key, _)| *key != pod_policy).count() == MAX_POD_POLICIES
    }

    pub fn sources(&self, namespace: &Namespace) -> Sources {
        self.gather(namespace, None)
    }

    /// Those of the namespace's sources that select a pod with these labels.
    pub fn sources_for(&self, namespace: &Namespace, pod_labels: &Labels) -> Sources {
        self.gather(namespace, Some(pod_labels))
    }

    fn gather(&self, namespace: &Namespace, pod_labels: Option<&Labels>) -> Sources {
        let mut sources = Sources::default();
        let policies = &mut sources.policies;
        policies.extend(namespace.label_policy(&mut sources.bad_fit_label).map(Arc::new));
        if let Some(legacy) = namespace.legacy.as_ref().and_then(|legacy| legacy.policy.as_ref()) {
            sources.problem.clone_from(&legacy.problem);
            policies.push(Arc::clone(legacy));
        }
        policies.extend(self.cluster_policies.selecting(&namespace.labels, pod_labels).cloned());
        match self.cluster_policies.named_by(namespace) {
            Ok(named) => policies.extend(named.cloned()),
            Err(problem) => sources.problem = Some(problem),
        }
        let own = in_namespace(&self.pod_policies, &namespace.name).take(MAX_POD_POLICIES);
        policies.extend(own.map(|(_, policy)| Arc::clone(policy)));

        let selects =
            |selector: &LabelSelector| pod_labels.is_none_or(|labels| selector.matches(labels));
        policies.retain(|policy| {
            policy.problem.is_none() && policy.spec.pod_selector.as_ref().is_none_or(selects)
        });
        policies.sort_by(|a, b| b.strength().cmp(&a.strength()));
        policies.dedup_by(|a, b| a.id == b.id);
        sources
    }
}

#[derive(Default)]
struct ByValue {
    any: Vec<Arc<Policy>>,
    exact: HashMap<Str, Vec<Arc<Policy>>>,
}

#[derive(Default)]
struct ByLabel(BTreeMap<Str, ByValue>);

impl ByLabel {
    /// Indexes the policy under each of the label's values or, if none is listed, under any value.
    fn file(&mut self, (key, values): (&Str, &[Str]), policy: &Arc<Policy>) {
        let filed = self.0.entry(key.clone()).or_default();
        if values.is_empty() {
            filed.any.push(Arc::clone(policy));
        }
        for value in values {
            filed.exact.entry(value.clone()).or_default().push(Arc::clone(policy));
        }
    }

    fn under<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a Arc<Policy>> {
        let filed = labels.iter().filter_map(|(key, value)| Some((self.0.get(key)?, value)));
        filed.flat_map(|(filed, value)| {
            filed.any.iter().chain(filed.exact.get(value).into_iter().flatten())
        })
    }
}

/// ClusterPodPolicies, each filed under one label that its namespaces, or else its pods, must have.
#[derive(Default)]
pub struct PolicyIndex {
    pub by_name: BTreeMap<Str, Arc<Policy>>,
    /// Each reserved taint key, and the policies that reserve it.
    pub reservations: BTreeMap<Str, Vec<Arc<Policy>>>,
    pub has_warning_reservations: bool,
    by_namespace_label: ByLabel,
    by_pod_label: ByLabel,
    /// Every policy that is indexed by a pod label, for lookups that have no pod.
    for_some_pods: Vec<Arc<Policy>>,
    unfiled: Vec<Arc<Policy>>,
}

impl PolicyIndex {
    pub fn new(by_name: BTreeMap<Str, Arc<Policy>>) -> Self {
        let mut index = Self::default();
        // Filing under the rarest label keeps apart policies that also share a common one.
        let mut uses = HashMap::<(&Str, &[Str]), usize>::new();
        let selectors = by_name.values().flat_map(|policy| {
            policy.spec.namespace_selector.iter().chain(&policy.spec.pod_selector)
        });
        selectors.flat_map(needed_labels).for_each(|label| *uses.entry(label).or_default() += 1);

        for policy in by_name.values() {
            for key in &policy.spec.reserved_taints {
                index.reservations.entry(key.clone()).or_default().push(Arc::clone(policy));
                index.has_warning_reservations |= !policy.is_enforced();
            }
            index.has_warning_reservations |=
                !policy.is_enforced() && !policy.spec.dedicated.is_empty();
            let Some(selector) = &policy.spec.namespace_selector else { continue };
            let rarity = |label: &(&Str, &[Str])| (label.1.is_empty(), uses[label]);
            let of_namespace = needed_labels(selector).min_by_key(rarity);
            let of_pod = policy.spec.pod_selector.iter().flat_map(needed_labels).min_by_key(rarity);
            match (of_namespace, of_pod) {
                (Some(label), _) if of_pod.is_none_or(|other| rarity(&label) <= rarity(&other)) => {
                    index.by_namespace_label.file(label, policy)
                }
                (_, Some(label)) => {
                    index.by_pod_label.file(label, policy);
                    index.for_some_pods.push(Arc::clone(policy));
                }
                _ => index.unfiled.push(Arc::clone(policy)),
            }
        }
        Self { by_name, ..index }
    }

    /// The policies that select the namespace, less some that cannot select the pod.
    fn selecting<'a>(
        &'a self,
        labels: &'a Labels,
        pod_labels: Option<&'a Labels>,
    ) -> impl Iterator<Item = &'a Arc<Policy>> {
        let for_any_pod = if pod_labels.is_none() { &self.for_some_pods[..] } else { &[] };
        let for_this_pod =
            pod_labels.into_iter().flat_map(|labels| self.by_pod_label.under(labels));
        let filed = self
            .by_namespace_label
            .under(labels)
            .chain(for_any_pod)
            .chain(for_this_pod)
            .chain(&self.unfiled);
        let selects = |selector: &LabelSelector| selector.matches(labels);
        filed.filter(move |policy| policy.spec.namespace_selector.as_ref().is_some_and(selects))
    }

    fn named_by(&self, namespace: &Namespace) -> Result<Option<&Arc<Policy>>, String> {
        let Some(name) = namespace.named_policy() else { return Ok(None) };
        let leaves_out = |selector: &LabelSelector| !selector.matches(&namespace.labels);
        let flaw = match self.by_name.get(name) {
            None => "does not exist".to_owned(),
            Some(policy) => match &policy.problem {
                Some(problem) => format!("is invalid: {problem}"),
                None if policy.spec.namespace_selector.as_ref().is_some_and(leaves_out) => {
                    "has a namespaceSelector that leaves this namespace out".to_owned()
                }
                None => return Ok(Some(policy)),
            },
        };
        Err(format!("namespace {} names ClusterPodPolicy/{name}, which {flaw}", namespace.name))
    }
}

/// Each label that a selector needs, with the values it may have: none for any.
fn needed_labels(selector: &LabelSelector) -> impl Iterator<Item = (&Str, &[Str])> {
    let exact = selector.match_labels.iter().map(|(key, value)| (key, std::slice::from_ref(value)));
    let present = selector
        .match_expressions
        .iter()
        .filter(|requirement| matches!(requirement.operator, Relation::In | Relation::Exists));
    exact.chain(present.map(|requirement| (&requirement.key, requirement.values.as_slice())))
}

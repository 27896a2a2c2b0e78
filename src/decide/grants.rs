//! The tolerations that a pod's policies give it.

use std::sync::Arc;

use crate::k8s::Str;
use crate::k8s::selector::Term;
use crate::k8s::toleration::{Effect, Toleration};
use crate::policy::spec::{Dedicated, PolicyToleration};
use crate::policy::{Policy, namespace::Namespace};

pub struct Grant<'a> {
    pub source: &'a Policy,
    pub toleration: Toleration,
    /// For `dedicated`: the node label that goes with it.
    pub node_label: Option<(Str, Str)>,
}

#[derive(Default)]
pub struct Grants<'a> {
    /// Added to the pod, strongest source first.
    pub given: Vec<Grant<'a>>,
    /// Each `dedicated` whose nodes a stronger policy rules out. Its toleration is not added, since
    /// the pod could not use those nodes.
    pub outranked: Vec<Grant<'a>>,
    /// Not added, but the pod may bring them.
    pub allowed: Vec<Toleration>,
    /// Set if a toleration needs a namespace label that is missing.
    pub problem: Option<String>,
}

impl<'a> Grants<'a> {
    /// `policies` come strongest first.
    pub fn new(policies: &'a [Arc<Policy>], namespace: &Namespace) -> Self {
        let mut grants = Self::default();
        let mut dedicated_keys: Vec<&Str> = Vec::new();
        for (rank, source) in policies.iter().enumerate() {
            let spec = &source.spec;
            for entry in &spec.dedicated {
                // Skip a `dedicated` whose key a stronger policy has used, unless the two agree. Then it is
                // kept, so that its node label is still required if the stronger policy has a warm slot.
                if !dedicated_keys.contains(&&entry.key) || grants.agrees_with(entry, namespace) {
                    grants.give(source, &entry.toleration(), namespace, |value| {
                        Some(entry.label(value))
                    });
                    if grants.given.split_last().is_some_and(|(last, earlier)| {
                        is_ruled_out(last, earlier, &policies[..rank])
                    }) {
                        grants.outranked.extend(grants.given.pop());
                    }
                }
            }
            dedicated_keys.extend(spec.dedicated.iter().map(|entry| &entry.key));
            for entry in &spec.tolerations {
                grants.give(source, entry, namespace, |_| None);
            }
            let allowed = spec.allowed_tolerations.iter();
            grants
                .allowed
                .extend(allowed.filter_map(|entry| resolve(entry, Effect::Every, namespace).ok()));
        }
        grants
    }

    /// The tolerations that an administrator's sources give or allow.
    pub fn by_administrators(&self) -> impl Iterator<Item = &Toleration> {
        let given = self.given.iter().filter(|grant| grant.source.is_administrators());
        given.map(|grant| &grant.toleration).chain(&self.allowed)
    }

    fn agrees_with(&self, entry: &Dedicated, namespace: &Namespace) -> bool {
        resolve(&entry.toleration(), Effect::NoExecute, namespace).is_ok_and(|toleration| {
            let label = Some(entry.label(&toleration.value));
            self.given
                .iter()
                .any(|grant| grant.toleration == toleration && grant.node_label == label)
        })
    }

    fn give(
        &mut self,
        source: &'a Policy,
        entry: &PolicyToleration,
        namespace: &Namespace,
        node_label: impl Fn(&Str) -> Option<(Str, Str)>,
    ) {
        match resolve(entry, Effect::NoExecute, namespace) {
            Ok(toleration) => self.given.push(Grant {
                source,
                node_label: node_label(&toleration.value),
                toleration,
            }),
            Err(label) => {
                let name = &namespace.name;
                let key = &entry.key;
                self.problem.get_or_insert_with(|| {
                    format!("namespace {name} has no label {label}, from which {source} takes the value of {key}")
                });
            }
        }
    }
}

/// Whether no node has both the grant's label and what stronger sources require.
fn is_ruled_out(grant: &Grant, earlier: &[Grant], stronger: &[Arc<Policy>]) -> bool {
    let Some((key, value)) = &grant.node_label else { return false };
    let labels = earlier
        .iter()
        .filter_map(|other| other.node_label.as_ref())
        .map(|(key, value)| (key, value));
    let mut labels =
        labels.chain(stronger.iter().flat_map(|policy| policy.spec.node_selector.iter()));
    let excludes = |term: &Term| term.on(key).any(|requirement| !requirement.accepts(Some(value)));
    labels.find(|(other, _)| *other == key).is_some_and(|(_, other)| other != value)
        || stronger
            .iter()
            .flat_map(|policy| &policy.spec.node_affinity.required)
            .any(|required| required.terms.iter().all(excludes))
}

/// Fails with the name of the missing label.
fn resolve<'e>(
    entry: &'e PolicyToleration,
    default_effect: Effect,
    namespace: &Namespace,
) -> Result<Toleration, &'e Str> {
    let value = match &entry.value_from_namespace_label {
        Some(label) => namespace.labels.get(label).ok_or(label)?.clone(),
        None => entry.value.clone().unwrap_or_default(),
    };
    Ok(entry.with_value(value, default_effect))
}

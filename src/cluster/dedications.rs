//! The taints that an administrator's `dedicated` gives to one project, and so keeps from the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::k8s::Str;
use crate::k8s::toleration::{Effect, Taint, Toleration};
use crate::policy::{Policy, PolicyId, spec::Dedicated};

#[derive(Clone, Debug, PartialEq)]
pub struct Dedication {
    /// None for a namespace's label, whose name is not for other tenants to see.
    pub policy: Option<PolicyId>,
    pub is_enforced: bool,
    /// The labels by which the project's own pods select its nodes, each as a key and a value.
    pub node_labels: Vec<(Str, Str)>,
    /// The effect that the taint is said to have.
    pub effect: Effect,
}

#[derive(Default, PartialEq)]
pub struct Dedications {
    /// By the taint's key, then its value.
    by_taint: BTreeMap<Str, BTreeMap<Str, Dedication>>,
    /// The keys that an administrator's source only tolerates. They keep nobody off, but their
    /// values still name projects.
    pub tolerated_keys: BTreeSet<Str>,
}

impl Dedications {
    /// `value` is the taint's, which the entry may take from a namespace's label.
    pub fn add(&mut self, entry: &Dedicated, value: &Str, policy: Option<&Policy>) {
        let new = Dedication {
            policy: policy.map(|policy| policy.id.clone()),
            is_enforced: policy.is_none_or(Policy::is_enforced),
            node_labels: Vec::new(),
            effect: entry.effect.unwrap_or(Effect::NoExecute),
        };
        let values = self.by_taint.entry(entry.key.clone()).or_default();
        let known = values.entry(value.clone()).or_insert_with(|| new.clone());
        if known.is_enforced && !new.is_enforced {
            return;
        }
        if new.is_enforced && !known.is_enforced {
            *known = new;
        } else if known.effect != new.effect {
            known.effect = Effect::Every;
        }
        let label = entry.label(value);
        if !known.node_labels.contains(&label) {
            known.node_labels.reserve_exact(1);
            known.node_labels.push(label);
        }
    }

    pub fn get(&self, key: &str, value: &str) -> Option<&Dedication> {
        self.by_taint.get(key)?.get(value)
    }

    pub fn values(&self, key: &str) -> Option<&BTreeMap<Str, Dedication>> {
        self.by_taint.get(key)
    }

    /// Each dedication, with its taint's key and value.
    pub fn all(&self) -> impl Iterator<Item = (&Str, &Str, &Dedication)> {
        self.by_taint.iter().flat_map(|(key, values)| {
            values.iter().map(move |(value, dedication)| (key, value, dedication))
        })
    }

    pub fn enforced_keys(&self) -> impl Iterator<Item = &Str> {
        self.by_taint
            .keys()
            .filter(|key| self.by_taint[*key].values().any(|dedication| dedication.is_enforced))
    }

    pub fn is_empty(&self) -> bool {
        self.by_taint.is_empty()
    }
}

/// The dedicated taints that one namespace was neither given nor allowed. By default there are none.
#[derive(Default)]
pub struct ForeignTaints {
    pub dedications: Arc<Dedications>,
    /// All that administrators give or allow to any pod of the namespace.
    pub permitted: Vec<Toleration>,
    /// Whether a dedication with `mode: Warn` counts.
    pub includes_warn: bool,
}

impl ForeignTaints {
    pub fn is_permitted(&self, key: &str, value: &str) -> bool {
        self.permitted.iter().any(|permitted| permitted.matches(key, value))
    }

    /// The dedication of this taint, if it is another project's.
    pub fn get(&self, key: &str, value: &str) -> Option<&Dedication> {
        let dedication = self.dedications.get(key, value)?;
        let counts = dedication.is_enforced || self.includes_warn;
        (counts && !self.is_permitted(key, value)).then_some(dedication)
    }

    pub fn contains(&self, taint: &Taint) -> bool {
        self.get(&taint.key, &taint.value).is_some()
    }

    /// The first of a node's taints that is another project's.
    pub fn among<'a>(&self, taints: &'a [Taint]) -> Option<&'a Taint> {
        taints.iter().find(|taint| self.contains(taint))
    }
}

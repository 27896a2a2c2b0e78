//! The tolerations that a namespace may have, which the guard admits without asking podberth.
//!
//! A match condition cannot see a namespace's labels, so these list the namespaces by name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::conditions::{KEY, RestrictedKeys, is_daemon_pod};
use super::scopes::{Expression, expressions};
use crate::cluster::rules::Rules;
use crate::decide::grants::Grants;
use crate::decide::guard::{Enforcement, allow_list};
use crate::k8s::Str;
use crate::k8s::selector::{LabelSelector, Relation};
use crate::k8s::toleration::{Effect, Operator, Toleration};
use crate::policy::namespace::Namespace;

/// The API server refuses an expression of over 100,000 characters, and is slow to compile one near that.
const MAX_EXPRESSION_BYTES: usize = 48 << 10;
/// etcd stores at most 1.5 MiB of the webhook configuration, which the guard's other webhooks share.
const MAX_SELECTOR_BYTES: usize = 256 << 10;

/// One toleration that some pods may have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Exemption {
    /// Conditions on the pod, all of which must hold.
    pods: Vec<String>,
    /// Conditions on its toleration `t`. None at all means every toleration.
    toleration: Vec<String>,
    /// Whether it holds in every namespace, those yet to come included.
    is_everywhere: bool,
    /// A DaemonSet's pod is never placed, so the webhooks that check placement can ignore this exemption.
    is_for_daemons: bool,
}

#[derive(Default)]
pub struct Exemptions<'a> {
    /// The namespaces in which any pod may have any toleration. A selector leaves these out.
    pub unrestricted: Vec<&'a Str>,
    /// In CEL, true for a toleration `t` that the pod may have.
    pub is_allowed: Option<String>,
    /// In CEL, true for a pod that may have every toleration, and so may set `nodeName` to any node.
    pub may_name_any_node: Option<String>,
    /// The namespaces in which a pod that needs placement may have an exempt toleration.
    pub namespaces: Vec<&'a Str>,
}

impl<'a> Exemptions<'a> {
    /// The exemptions that fit the size limits, the most used first. In an outage, a pod that needs
    /// any other exemption is refused.
    pub fn of(rules: &'a Rules, keys: &RestrictedKeys, with_daemon_sets: &BTreeSet<Str>) -> Self {
        let mut all = BTreeMap::<Exemption, BTreeSet<&Str>>::new();
        for namespace in rules.project_namespaces() {
            let has_daemon_sets = with_daemon_sets.contains(&namespace.name);
            for exemption in of_namespace(rules, keys, namespace, has_daemon_sets) {
                all.entry(exemption).or_default().insert(&namespace.name);
            }
        }
        let mut all: Vec<_> = all.into_iter().collect();
        all.sort_by_key(|(_, names)| Reverse(names.len()));

        let mut found = Self::default();
        let mut namespaces = BTreeSet::new();
        let mut bytes = 0;
        for (exemption, names) in all {
            let Exemption { mut pods, toleration, is_everywhere, is_for_daemons } = exemption;
            let listed = json!(names).to_string();
            if !is_for_daemons {
                namespaces.extend(names.iter().copied());
            }
            if pods.is_empty() && toleration.is_empty() && !is_everywhere {
                if listed.len() <= MAX_SELECTOR_BYTES {
                    found.unrestricted.extend(names);
                }
                continue;
            }
            let is_there = format!("request.namespace in {listed}");
            pods.insert(0, if is_everywhere { "true".to_owned() } else { is_there });
            let is_for_any = toleration.is_empty();
            let condition = [pods, toleration].concat().join(" && ");
            let cost = if is_for_any { 2 * condition.len() } else { condition.len() };
            if bytes + cost > MAX_EXPRESSION_BYTES {
                continue;
            }
            bytes += cost;
            if is_for_any {
                add_alternative(&mut found.may_name_any_node, &condition);
            }
            add_alternative(&mut found.is_allowed, &condition);
        }
        found.namespaces = namespaces.into_iter().collect();
        found
    }
}

fn add_alternative(expression: &mut Option<String>, condition: &str) {
    match expression {
        Some(expression) => *expression += &format!(" || {condition}"),
        None => *expression = Some(condition.to_owned()),
    }
}

fn of_namespace(
    rules: &Rules,
    keys: &RestrictedKeys,
    namespace: &Namespace,
    has_daemon_sets: bool,
) -> Vec<Exemption> {
    let mut found = Vec::new();
    let mut add = |permitted: &Toleration, mut pods: Vec<String>, is_everywhere, is_for_daemons| {
        if is_for_daemons {
            pods.push(is_daemon_pod());
        }
        if let Some(toleration) = covered_by(permitted, keys) {
            found.push(Exemption { pods, toleration, is_everywhere, is_for_daemons });
        }
    };
    for permitted in allow_list(namespace) {
        add(permitted, Vec::new(), false, false);
    }
    for only in Enforcement::Enforced.pick(&rules.sources(namespace).policies).chunks(1) {
        let spec = &only[0].spec;
        if !only[0].is_administrators() {
            continue;
        }
        let pods: Vec<_> = expressions(spec.pod_selector.as_ref()).iter().map(pod_meets).collect();
        let is_everywhere = spec.namespace_selector == Some(LabelSelector::default())
            && spec.allowed_tolerations.iter().all(|own| own.value_from_namespace_label.is_none());
        let grants = Grants::new(only, namespace);
        for permitted in &grants.allowed {
            add(permitted, pods.clone(), is_everywhere, false);
        }
        // In any other namespace, an outage refuses a pod that is given a toleration, because it lacks its placement.
        if has_daemon_sets || namespace.admits_unplaced_pods() {
            for grant in &grants.given {
                add(&grant.toleration, pods.clone(), false, !namespace.admits_unplaced_pods());
            }
        }
    }
    found
}

/// Conditions that a toleration `t` is no wider than this one. None if this one opens no restricted key.
fn covered_by(permitted: &Toleration, keys: &RestrictedKeys) -> Option<Vec<String>> {
    let key = &permitted.key;
    let mut conditions = Vec::new();
    if !key.is_empty() {
        keys.all().find(|restricted| *restricted == key)?;
        // If any value of the only restricted key is allowed, a toleration with no key gains nothing more.
        let opens_the_only_key = permitted.operator == Operator::Exists && keys.all().count() == 1;
        if !opens_the_only_key {
            conditions.push(format!("{KEY} == {}", json!(key)));
        }
    }
    if permitted.operator != Operator::Exists {
        conditions.push("t.?operator.orValue('') in ['', 'Equal']".to_owned());
        conditions.push(format!("t.?value.orValue('') == {}", json!(permitted.value)));
    }
    // The effect and the seconds matter only for reserved taints. A dedicated taint is matched by key and value.
    let is_reserved = keys.reserved.iter().any(|reserved| key.is_empty() || *reserved == key);
    if is_reserved && permitted.effect != Effect::Every {
        conditions.push(format!("t.?effect.orValue('') == {}", json!(permitted.effect)));
    }
    if is_reserved && let Some(seconds) = permitted.seconds {
        conditions.push(format!("has(t.tolerationSeconds) && t.tolerationSeconds <= {seconds}"));
    }
    Some(conditions)
}

fn pod_meets(Expression { key, operator, values }: &Expression) -> String {
    // No label can have the value `?`.
    let value = format!("object.metadata.?labels[?{}].orValue('?')", json!(key));
    match operator {
        Relation::In => format!("{value} in {}", json!(values)),
        Relation::NotIn => format!("!({value} in {})", json!(values)),
        Relation::Exists => format!("{value} != '?'"),
        Relation::DoesNotExist => format!("{value} == '?'"),
        // A policy whose pod selector uses `Gt` or `Lt` is invalid.
        Relation::Gt | Relation::Lt => "false".to_owned(),
    }
}

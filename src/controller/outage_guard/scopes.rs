//! The pods that policies place, as few selectors as possible. The API server tries each on every pod.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::rules::Rules;
use crate::k8s::Str;
use crate::k8s::selector::{LabelSelector, Relation};
use crate::policy::Policy;
use crate::policy::namespace::{NAME_LABEL, Namespace, POLICY_LABEL};

/// Past this many scopes, or this size, those with the fewest values are replaced by a list of namespace names.
const MAX_SCOPES: usize = 48;
const MAX_SCOPES_BYTES: usize = 128 << 10;
/// A PodPolicy with a larger pod selector guards its whole namespace, so that projects
/// cannot make the guard too large to store.
const MAX_PROJECTS_SELECTOR_BYTES: usize = 512;

/// The pods that meet all of `pods`, in the namespaces that meet all of `namespaces`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodScope {
    pub namespaces: Vec<Expression>,
    pub pods: Vec<Expression>,
}

/// One requirement of a label selector.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expression {
    pub key: Str,
    pub operator: Relation,
    pub values: BTreeSet<Str>,
}

impl Expression {
    pub fn new(key: &str, operator: Relation, values: impl IntoIterator<Item = Str>) -> Self {
        Self { key: key.into(), operator, values: values.into_iter().collect() }
    }

    /// About its size as JSON.
    fn bytes(&self) -> usize {
        40 + self.key.len() + self.values.iter().map(|value| 3 + value.len()).sum::<usize>()
    }

    fn accepts(&self, namespace: &Namespace) -> bool {
        let label = namespace.labels.get(&self.key);
        let is_listed = label.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Relation::In => is_listed,
            Relation::NotIn => !is_listed,
            Relation::Exists => label.is_some(),
            Relation::DoesNotExist => label.is_none(),
            // A policy whose namespace selector uses `Gt` or `Lt` is invalid.
            Relation::Gt | Relation::Lt => false,
        }
    }
}

impl PodScope {
    fn bytes(&self) -> usize {
        self.namespaces.iter().chain(&self.pods).map(Expression::bytes).sum()
    }
}

pub fn expressions(selector: Option<&LabelSelector>) -> Vec<Expression> {
    let mut all = Vec::new();
    if let Some(selector) = selector {
        for (key, value) in selector.match_labels.iter() {
            all.push(Expression::new(key, Relation::In, [value.clone()]));
        }
        for requirement in &selector.match_expressions {
            all.push(Expression::new(
                &requirement.key,
                requirement.operator,
                requirement.values.clone(),
            ));
        }
    }
    all.sort();
    all
}

/// The pods that a ClusterPodPolicy applies to.
fn scope_of(policy: &Policy) -> PodScope {
    let namespaces = match &policy.spec.namespace_selector {
        Some(selector) => expressions(Some(selector)),
        None => vec![Expression::new(POLICY_LABEL, Relation::In, [policy.id.name.clone()])],
    };
    PodScope { namespaces, pods: expressions(policy.spec.pod_selector.as_ref()) }
}

pub fn whole_namespaces(expression: Expression) -> PodScope {
    PodScope { namespaces: vec![expression], pods: Vec::new() }
}

fn named(names: impl IntoIterator<Item = Str>) -> PodScope {
    whole_namespaces(Expression::new(NAME_LABEL, Relation::In, names))
}

fn places_pods(policy: &Policy) -> bool {
    policy.is_enforced() && policy.spec.places_pods()
}

pub fn of_placed_pods(rules: &Rules) -> Vec<PodScope> {
    let policies = &rules.cluster_policies.by_name;
    let mut of_administrators: BTreeSet<_> = policies
        .values()
        .filter(|policy| places_pods(policy))
        .map(|policy| scope_of(policy))
        .collect();
    if of_administrators.contains(&PodScope::default()) {
        return vec![PodScope::default()];
    }
    for namespace in rules.project_namespaces() {
        for label in namespace.placing_labels() {
            of_administrators.insert(whole_namespaces(Expression::new(
                label,
                Relation::Exists,
                [],
            )));
        }
        // Where the namespace names a policy that it cannot have, its pods are denied.
        let is_denied =
            namespace.named_policy().is_some() && rules.sources(namespace).problem.is_some();
        if is_denied || namespace.legacy.as_ref().is_some_and(|legacy| legacy.policy.is_some()) {
            of_administrators.insert(named([namespace.name.clone()]));
        }
    }
    let mut of_projects = Vec::new();
    for (key, policy) in rules.pod_policies.iter() {
        if !places_pods(policy) || rules.is_surplus(key) {
            continue;
        }
        let mut pods = expressions(policy.spec.pod_selector.as_ref());
        if pods.iter().map(Expression::bytes).sum::<usize>() > MAX_PROJECTS_SELECTOR_BYTES {
            pods.clear();
        }
        of_projects.push(PodScope { pods, ..named([key.namespace.clone()]) });
    }
    // The two sets are limited apart, so that many PodPolicies cannot make an administrator's scope wider.
    let mut scopes = bounded(of_administrators.into_iter().collect(), rules);
    scopes.extend(bounded(of_projects, rules));
    merged(scopes)
}

/// An Eviction has none of its pod's labels. So an outage refuses it in each namespace where it would refuse some new pod.
/// These are the namespaces of the scopes that select only some pods.
pub fn of_evictions(scopes: &[PodScope]) -> Vec<PodScope> {
    let partial = scopes.iter().filter(|scope| !scope.pods.is_empty());
    merged(partial.map(|scope| PodScope { pods: Vec::new(), ..scope.clone() }).collect())
}

/// Shrinks the scopes to fit the limits. The result may select more pods in the same namespaces, and no other namespace.
fn bounded(scopes: Vec<PodScope>, rules: &Rules) -> Vec<PodScope> {
    let mut kept = merged(scopes);
    if take_surplus(&mut kept.clone(), 1).is_empty() {
        return kept;
    }
    let mut surplus = take_surplus(&mut kept, 2);
    surplus.iter_mut().for_each(|scope| scope.pods.clear());
    kept.extend(merged(surplus));
    let surplus = take_surplus(&mut kept, 1);
    let is_selected = |namespace: &Namespace| {
        let selects = |scope: &PodScope| {
            scope.namespaces.iter().all(|expression| expression.accepts(namespace))
        };
        surplus.iter().any(selects)
    };
    let selected = rules.project_namespaces().filter(|namespace| is_selected(namespace));
    let names: Vec<_> = selected.map(|namespace| namespace.name.clone()).collect();
    if !names.is_empty() {
        kept.push(named(names));
    }
    kept
}

/// Takes out the scopes that do not fit the limits, each divided by `divisor`.
fn take_surplus(scopes: &mut Vec<PodScope>, divisor: usize) -> Vec<PodScope> {
    let mut count = 0;
    let mut bytes = 0;
    let is_surplus = |scope: &mut PodScope| {
        if count >= MAX_SCOPES / divisor || bytes + scope.bytes() > MAX_SCOPES_BYTES / divisor {
            return true;
        }
        count += 1;
        bytes += scope.bytes();
        false
    };
    scopes.extract_if(.., is_surplus).collect()
}

/// Joins the scopes that differ only in the values of one `In`. Those that list most come first.
fn merged(mut scopes: Vec<PodScope>) -> Vec<PodScope> {
    let most = scopes.iter().map(|scope| scope.namespaces.len() + scope.pods.len()).max();
    for position in 0..most.unwrap_or(0) {
        let mut by_rest = BTreeMap::<PodScope, BTreeSet<Str>>::new();
        for mut scope in scopes {
            let mut values =
                listed_at(&mut scope, position).map(std::mem::take).unwrap_or_default();
            by_rest.entry(scope).or_default().append(&mut values);
        }
        scopes = Vec::new();
        for (mut scope, values) in by_rest {
            if let Some(listed) = listed_at(&mut scope, position) {
                *listed = values;
            }
            scopes.push(scope);
        }
    }
    let listed = |scope: &PodScope| -> usize {
        scope.namespaces.iter().chain(&scope.pods).map(|expression| expression.values.len()).sum()
    };
    scopes.sort_by_key(|scope| (!scope.pods.is_empty(), std::cmp::Reverse(listed(scope))));
    scopes
}

fn listed_at(scope: &mut PodScope, position: usize) -> Option<&mut BTreeSet<Str>> {
    let expression = scope.namespaces.iter_mut().chain(&mut scope.pods).nth(position)?;
    (expression.operator == Relation::In).then_some(&mut expression.values)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::property_tests::states::{load, object};

    fn placing(kind: &str, name: &str, mut spec: Value) -> Value {
        spec["nodeSelector"] = json!({"pool": "a"});
        object("podberth.io/v1", kind, name, spec)
    }

    #[test]
    fn past_the_limit_each_namespace_with_a_policy_is_covered_and_no_other() {
        let labels = |number| json!({format!("a{}", number % 20): format!("v{number}"), format!("b{number}"): "x"});
        let mut objects = vec![object("v1", "Namespace", "stranger", json!({}))];
        for number in 0..200 {
            let spec = json!({"namespaceSelector": {"matchLabels": labels(number)}});
            objects.push(placing("ClusterPodPolicy", &format!("p{number}"), spec));
            let mut namespace = object("v1", "Namespace", &format!("n{number}"), json!({}));
            namespace["metadata"]["labels"] = labels(number);
            objects.push(namespace);
        }
        let rules = load(&objects).view.rules;
        let scopes = of_placed_pods(&rules);
        assert!(scopes.len() <= MAX_SCOPES + 1);
        for namespace in rules.namespaces.values() {
            let selects = |scope: &PodScope| {
                scope.namespaces.iter().all(|expression| expression.accepts(namespace))
            };
            assert_eq!(scopes.iter().any(selects), namespace.name.starts_with('n'));
        }
    }

    #[test]
    fn a_projects_long_selector_takes_no_room() {
        let values: Vec<_> = (0..200).map(|number| format!("{number:060}")).collect();
        let selector =
            json!({"matchExpressions": [{"key": "k", "operator": "In", "values": values}]});
        let state = load(&[placing("PodPolicy", "p", json!({"podSelector": selector}))]);
        assert_eq!(of_placed_pods(&state.view.rules), [named(["t".into()])]);
    }
}

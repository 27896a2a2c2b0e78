//! Builds the webhooks of the guard's ValidatingWebhookConfiguration from the rules.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use serde_json::{Value, json};

use super::conditions::{self, RestrictedKeys};
use super::exemptions::Exemptions;
use super::scopes::{self, Expression, PodScope};
use crate::cluster::rules::Rules;
use crate::k8s::{Str, selector::Relation};
use crate::policy::namespace::{NAME_LABEL, REQUIRED_LABEL};

const OUTSIDE_SYSTEM: &str = "outside-system-namespaces";
const PODS: &str = "pods";
const EVICTIONS: &str = "pods/eviction";

struct Entry {
    name: String,
    resources: &'static [&'static str],
    operations: &'static [&'static str],
    scope: PodScope,
    condition: String,
}

/// `template` is the chart's webhook, which supplies the `clientConfig` and the system namespaces.
pub fn all(
    rules: &Rules,
    with_daemon_sets: &BTreeSet<Str>,
    template: &ValidatingWebhook,
) -> serde_json::Result<Vec<ValidatingWebhook>> {
    let keys = RestrictedKeys::of(rules);
    let mut entries = Vec::new();
    let mut exemptions = Exemptions::default();
    if keys.all().next().is_some() {
        exemptions = Exemptions::of(rules, &keys, with_daemon_sets);
        entries.push(for_taints(&keys, &exemptions));
    }

    let needs_placement = conditions::needs_placement(&keys, &exemptions.namespaces);
    let is_held_eviction = conditions::is_anothers_eviction(rules);
    let mut placed = scopes::of_placed_pods(rules);
    for scope in &mut placed {
        scope.namespaces.push(Expression::new(REQUIRED_LABEL, Relation::NotIn, ["false".into()]));
    }
    let mut evicted = scopes::of_evictions(&placed);
    let required = Expression::new(REQUIRED_LABEL, Relation::In, ["true".into()]);
    evicted.push(scopes::whole_namespaces(required));

    for (index, scope) in placed.into_iter().enumerate() {
        let mut entry = Entry {
            name: format!("placement-{}", index + 1),
            resources: &[PODS],
            operations: &["CREATE"],
            scope,
            condition: needs_placement.clone(),
        };
        // Use one webhook for both pods and evictions, so that a long list of namespaces is stored once.
        if entry.scope.pods.is_empty() {
            entry.resources = &[PODS, EVICTIONS];
            entry.condition = format!(
                "request.?subResource.orValue('') == 'eviction' ? {is_held_eviction} : {needs_placement}"
            );
        }
        entries.push(entry);
    }
    for (index, scope) in evicted.into_iter().enumerate() {
        entries.push(Entry {
            name: format!("evictions-{}", index + 1),
            resources: &[EVICTIONS],
            operations: &["CREATE"],
            scope,
            condition: is_held_eviction.clone(),
        });
    }
    entries.iter().map(|entry| entry.as_stored(template)).collect()
}

fn for_taints(keys: &RestrictedKeys, exemptions: &Exemptions) -> Entry {
    let Exemptions { unrestricted, is_allowed, may_name_any_node, .. } = exemptions;
    let mut scope = PodScope::default();
    if !unrestricted.is_empty() {
        let names = unrestricted.iter().copied().cloned();
        scope.namespaces.push(Expression::new(NAME_LABEL, Relation::NotIn, names));
    }
    Entry {
        name: "taints".to_owned(),
        resources: &[PODS],
        operations: &["CREATE", "UPDATE"],
        scope,
        condition: conditions::could_trespass(
            keys,
            is_allowed.as_deref(),
            may_name_any_node.as_deref(),
        ),
    }
}

impl Entry {
    /// It has every field that the API server defaults, so that it equals what is stored.
    fn as_stored(&self, template: &ValidatingWebhook) -> serde_json::Result<ValidatingWebhook> {
        let selector_of_chart = template.namespace_selector.iter();
        let mut namespaces: Vec<_> = selector_of_chart
            .flat_map(|selector| selector.match_expressions.iter().flatten())
            .filter(|expression| expression.key != REQUIRED_LABEL)
            .map(|expression| json!(expression))
            .collect();
        namespaces.extend(self.scope.namespaces.iter().map(requirement));
        let outside_system =
            template.match_conditions.iter().flatten().find(|known| known.name == OUTSIDE_SYSTEM);
        let mut conditions: Vec<_> = outside_system.iter().map(|known| json!(known)).collect();
        conditions.push(json!({"name": "needs-podberth", "expression": self.condition}));
        serde_json::from_value(json!({
            "name": format!("{}.guard.podberth.io", self.name),
            "failurePolicy": "Fail",
            "matchPolicy": "Equivalent",
            "sideEffects": "None",
            "admissionReviewVersions": template.admission_review_versions,
            "timeoutSeconds": template.timeout_seconds,
            "clientConfig": template.client_config,
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": self.resources, "operations": self.operations, "scope": "Namespaced"}],
            "namespaceSelector": selector(namespaces),
            "objectSelector": selector(self.scope.pods.iter().map(requirement).collect()),
            "matchConditions": conditions,
        }))
    }
}

fn requirement(Expression { key, operator, values }: &Expression) -> Value {
    json!({"key": key, "operator": operator, "values": (!values.is_empty()).then_some(values)})
}

fn selector(requirements: Vec<Value>) -> Value {
    json!({"matchExpressions": (!requirements.is_empty()).then_some(requirements)})
}

//! Compares a dry run with what a case expects.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::format::Expectation;
use crate::cluster::view::View;
use crate::k8s::quantity::Quantity;
use crate::schedule::{constraints::Constraints, feasible::FeasibleNodes};
use crate::simulate::{dry_run::DryRun, pod_request::PodRequest};

/// One way in which a pod is not as expected.
pub struct Difference {
    pub what: &'static str,
    pub pod: String,
    pub expected: Shown,
    pub actual: Shown,
}

pub enum Shown {
    Lines(Vec<String>),
    Object(Value),
}

fn line(text: impl Into<String>) -> Shown {
    Shown::Lines(vec![text.into()])
}

pub fn verify(
    expect: &Expectation,
    pod_request: &PodRequest,
    run: &DryRun,
    view: &View,
) -> Vec<Difference> {
    let difference =
        |what, expected, actual| Difference { what, pod: pod_request.title(), expected, actual };
    let message = run.decision.message();
    let part = expect.message.as_deref().unwrap_or_default();
    if expect.is_allowed() != run.is_allowed()
        || !message.as_deref().unwrap_or_default().contains(part)
    {
        let expected = if expect.is_allowed() {
            line("allowed")
        } else {
            line(format!("denied: ...{part}..."))
        };
        let actual = message.map_or(line("allowed"), |message| line(format!("denied: {message}")));
        return vec![difference("the verdict", expected, actual)];
    }
    let mut all = Vec::new();
    if let Some(texts) = &expect.warnings {
        let warnings = run.decision.warnings();
        let is_said = |text: &String| warnings.iter().any(|warning| warning.contains(text));
        if !texts.iter().all(is_said) || texts.is_empty() != warnings.is_empty() {
            let expected = texts.iter().map(|text| format!("...{text}...")).collect();
            all.push(difference("the warnings", Shown::Lines(expected), Shown::Lines(warnings)));
        }
    }
    if let Some(codes) = &expect.codes {
        let sorted =
            |codes: Vec<String>| BTreeSet::from_iter(codes).into_iter().collect::<Vec<_>>();
        let expected = sorted(codes.clone());
        let actual = sorted(run.decision.codes().map(str::to_owned).collect());
        if expected != actual {
            all.push(difference("the codes", Shown::Lines(expected), Shown::Lines(actual)));
        }
    }
    match (expect.unchanged, run.patch.is_empty()) {
        (Some(true), false) => {
            all.push(difference(
                "the pod",
                Shown::Object(run.before.clone()),
                Shown::Object(run.after.clone()),
            ));
        }
        (Some(false), true) => all.push(difference("the pod", line("changed"), line("unchanged"))),
        _ => {}
    }
    if let Some(expected) = expect.pod.clone().map(Value::Object) {
        let actual = seen_as(&expected, &run.after, false);
        if actual != expected {
            all.push(difference("the pod", Shown::Object(expected), Shown::Object(actual)));
        }
    }
    if let Some(names) = &expect.pools {
        let spec = run.decision.result.as_ref().unwrap_or(&pod_request.pod.spec);
        let volumes = view.storage.tied(&pod_request.namespace, &spec.claims);
        let feasible = FeasibleNodes::new(&view.fleet, Constraints::new(&spec.placement, &volumes));
        let reached: BTreeSet<_> = feasible.pools().map(|pool| pool.name.to_string()).collect();
        let expected: BTreeSet<_> = names.iter().cloned().collect();
        if reached != expected {
            let lines = |names: BTreeSet<String>| Shown::Lines(names.into_iter().collect());
            all.push(difference("the pools", lines(expected), lines(reached)));
        }
    }
    all
}

/// `actual` cut down to what `expected` speaks of. It equals `expected` exactly if that is met.
fn seen_as(expected: &Value, actual: &Value, is_quantity: bool) -> Value {
    let quantity = |value| if is_quantity { Quantity::deserialize(value).ok() } else { None };
    match (expected, actual) {
        (Value::Object(fields), Value::Null) if fields.is_empty() => expected.clone(),
        (Value::Array(items), Value::Null) if items.is_empty() => expected.clone(),
        (Value::Object(fields), Value::Object(_) | Value::Null) if !fields.is_empty() => {
            let field = |(name, wanted): (&String, &Value)| {
                let holds_quantities =
                    is_quantity || ["requests", "limits", "overhead"].contains(&name.as_str());
                (name.clone(), seen_as(wanted, &actual[name], holds_quantities))
            };
            let is_shown =
                |(name, seen): &(String, Value)| !seen.is_null() || fields[name].is_null();
            fields.iter().map(field).filter(is_shown).collect()
        }
        (Value::Array(items), Value::Array(all)) if !items.is_empty() => {
            let counterpart = |wanted: &Value| {
                let namesake = || {
                    all.iter()
                        .find(|item| wanted.get("name").is_some() && item["name"] == wanted["name"])
                };
                let met = all.iter().find(|item| seen_as(wanted, item, false) == *wanted);
                met.or_else(namesake).map(|item| seen_as(wanted, item, false))
            };
            items.iter().map(counterpart).collect::<Option<_>>().unwrap_or_else(|| actual.clone())
        }
        _ if quantity(expected).is_some() && quantity(expected) == quantity(actual) => {
            expected.clone()
        }
        _ => actual.clone(),
    }
}

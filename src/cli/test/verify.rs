//! Compares a dry run with what a case expects.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::suite::Expectation;
use crate::cli::dry_run::{DryRun, Submission};
use crate::cli::page::{self, Page};
use crate::cluster::{View, reach::FeasibleNodes};
use crate::k8s::quantity::Quantity;

/// Writes each way in which the run differs, and returns whether there was none.
pub fn verify(
    expect: &Expectation,
    submission: &Submission,
    run: &DryRun,
    view: &View,
    page: &mut Page,
) -> Result<bool> {
    let mut passed = true;
    let mut differs = |what: &str, expected: String, actual: String| {
        page.line(
            page::PLAIN,
            format_args!("  {what} of {} (- expected, + actual):", submission.title()),
        );
        page.diff(&expected, &actual);
        passed = false;
    };
    let lines = |texts: &mut dyn Iterator<Item = &str>| {
        let all: String = texts.map(|text| format!("{text}\n")).collect();
        if all.is_empty() { "none\n".to_owned() } else { all }
    };
    let verdict =
        run.message().map_or("allowed\n".to_owned(), |message| format!("denied: {message}\n"));
    let part = expect.message.as_deref().unwrap_or_default();
    if expect.is_allowed() != run.is_allowed()
        || !verdict.trim_start_matches("denied: ").contains(part)
    {
        let expected = if expect.is_allowed() {
            "allowed\n".to_owned()
        } else {
            format!("denied: ...{part}...\n")
        };
        differs("the verdict", expected, verdict);
        return Ok(false);
    }
    let warnings = &run.decision.remarks.warnings;
    if let Some(texts) = &expect.warnings {
        let is_said = |text: &String| warnings.iter().any(|warning| warning.contains(text));
        if !texts.iter().all(is_said) || texts.is_empty() != warnings.is_empty() {
            let expected: Vec<_> = texts.iter().map(|text| format!("...{text}...")).collect();
            differs(
                "the warnings",
                lines(&mut expected.iter().map(String::as_str)),
                lines(&mut warnings.iter().map(String::as_str)),
            );
        }
    }
    match (expect.unchanged, run.patch.is_empty()) {
        (Some(true), false) => {
            differs("the pod", page::yaml(&run.before)?, page::yaml(&run.after)?)
        }
        (Some(false), true) => differs("the pod", "changed\n".to_owned(), "unchanged\n".to_owned()),
        _ => {}
    }
    if let Some(expected) = expect.pod.clone().map(Value::Object) {
        let actual = seen_as(&expected, &run.after, false);
        if actual != expected {
            differs("the pod", page::yaml(&expected)?, page::yaml(&actual)?);
        }
    }
    if let Some(names) = &expect.pools {
        let spec = run.decision.result.as_ref().unwrap_or(&submission.pod.spec);
        let reached: BTreeSet<_> = FeasibleNodes::new(&view.fleet, &spec.placement)
            .pools()
            .map(|pool| pool.name.as_str())
            .collect();
        let expected: BTreeSet<_> = names.iter().map(String::as_str).collect();
        if reached != expected {
            differs("the pools", lines(&mut expected.into_iter()), lines(&mut reached.into_iter()));
        }
    }
    Ok(passed)
}

/// `actual` cut down to what `expected` speaks of. It equals `expected` exactly if that is met.
fn seen_as(expected: &Value, actual: &Value, is_quantity: bool) -> Value {
    let quantity = |value| Quantity::deserialize(value).ok().filter(|_| is_quantity);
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
                        .find(|each| wanted.get("name").is_some() && each["name"] == wanted["name"])
                };
                let met = all.iter().find(|each| seen_as(wanted, each, false) == *wanted);
                met.or_else(namesake).map(|each| seen_as(wanted, each, false))
            };
            items.iter().map(counterpart).collect::<Option<_>>().unwrap_or_else(|| actual.clone())
        }
        _ if quantity(expected).is_some() && quantity(expected) == quantity(actual) => {
            expected.clone()
        }
        _ => actual.clone(),
    }
}

//! Gives a pod its tolerations, node selector, affinity, warm slot and pull secrets.

use serde_json::json;

use super::plan::{Constraint, Plan};
use super::{finding::Denial, tolerate};
use crate::cluster::rules::Rules;
use crate::k8s::Str;
use crate::k8s::pod::{Placement, Spec};
use crate::k8s::selector::{Preference, Requirement, Term, Unknown, satisfiable};
use crate::policy::Sourced;
use crate::policy::spec::{OnConflict, WarmScope, WarmSlot};
use crate::policy::{Policy, namespace::POLICY_LABEL};

const MAX_TOLERATIONS: usize = 1000;
const MAX_TERMS: usize = 256;
const MAX_SELECTOR_ENTRIES: usize = 10_000;

pub fn apply(plan: &Plan, rules: &Rules, spec: &mut Spec) -> Result<(), Denial> {
    within_limits(&spec.placement)?;
    settle_conflicts(plan, rules, spec)?;
    let placement = &mut spec.placement;
    for grant in &plan.grants.given {
        tolerate::add(&mut placement.tolerations, &grant.toleration);
    }

    let warm_source = plan.warm_slot.map(|slot| slot.source);
    for Sourced { value, source } in &plan.constraints {
        match value {
            _ if warm_source.is_some_and(|warm| warm.id == source.id) => {}
            Constraint::Label(key, value) => placement.selector.insert(key, value.clone()),
            Constraint::Affinity(terms) => require(placement, terms)?,
        }
    }
    if let Some(Sourced { value: slot, source }) = plan.warm_slot {
        offer_warm_slot(slot, source, plan.placement_of(source), spec)?;
    }
    for policy in plan.policies {
        for preference in &policy.spec.node_affinity.preferred {
            add_once(&mut spec.preferred, preference);
        }
        for secret in &policy.spec.image_pull_secrets {
            add_once(&mut spec.pull_secrets, secret);
        }
    }
    within_limits(&spec.placement)
}

fn add_once<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) {
    if !list.contains(item) {
        list.push(item.clone());
    }
}

/// Denies a pod with too many tolerations, affinity terms or selector values. Each is matched
/// against every pool, and all projects share the webhook's time.
pub fn within_limits(placement: &Placement) -> Result<(), Denial> {
    let requirements = placement.terms.iter().flat_map(Term::requirements);
    let entries = placement.selector.len()
        + requirements.map(|requirement| requirement.values.len().max(1)).sum::<usize>();
    for (count, max, what) in [
        (placement.tolerations.len(), MAX_TOLERATIONS, "tolerations"),
        (placement.terms.len(), MAX_TERMS, "node affinity terms"),
        (entries, MAX_SELECTOR_ENTRIES, "values in its node selector and affinity"),
    ] {
        if count > max {
            return Err(Denial::Limit(format!(
                "with its policies the pod has {count} {what}, and the limit is {max}"
            )));
        }
    }
    Ok(())
}

/// ANDs `options` into each of the pod's terms. Appending them would let the pod escape.
pub fn require(placement: &mut Placement, options: &[Term]) -> Result<(), Denial> {
    let narrow = |own: Term| {
        // Leave an empty term empty: it matches no node, and with a requirement added it would match some.
        if own.is_empty() || options.iter().any(|option| own.contains(option)) {
            return vec![own];
        }
        options.iter().map(|option| own.and(option)).collect()
    };
    let own = std::mem::take(&mut placement.terms);
    placement.terms =
        if own.is_empty() { options.to_vec() } else { own.into_iter().flat_map(narrow).collect() };
    within_limits(placement)
}

/// Counting pods at admission would race, so the scheduler keeps the count: all selected pods
/// repel each other on the warm nodes, which form one topology domain.
fn offer_warm_slot(
    slot: &WarmSlot,
    source: &Policy,
    mut options: Vec<Term>,
    spec: &mut Spec,
) -> Result<(), Denial> {
    let warm = Term::of(Requirement::equals(&slot.key, &slot.value));
    if !options.is_empty() {
        options.push(warm.clone());
        require(&mut spec.placement, &options)?;
    }
    add_once(
        &mut spec.preferred,
        &Preference { weight: 100, preference: warm, unknown: Unknown::new() },
    );
    let mut repel = json!({"labelSelector": source.spec.pod_selector, "topologyKey": slot.key});
    // A PodPolicy selects pods of one namespace only, so its two scopes are the same.
    if slot.scope == WarmScope::Cluster && source.is_administrators() {
        repel["namespaceSelector"] = match &source.spec.namespace_selector {
            Some(selector) => json!(selector),
            None => json!({"matchLabels": {POLICY_LABEL: source.id.name}}),
        };
    }
    add_once(&mut spec.anti_affinity, &repel);
    Ok(())
}

struct Conflict {
    key: Str,
    /// What the pod asks of that label.
    own: String,
}

/// Finds a label on which the pod's own demands rule out all of `options`.
fn conflict(placement: &Placement, options: &[Term]) -> Option<Conflict> {
    let anything = [Term::default()];
    let own_terms = placement.terms.iter().filter(|term| !term.is_empty());
    let own_terms = own_terms.chain(if placement.terms.is_empty() { &anything[..] } else { &[] });
    let mut first = None;
    for (own, option) in own_terms.flat_map(|own| options.iter().map(move |option| (own, option))) {
        let clash = option.requirements().find_map(|Requirement { key, .. }| {
            let selected = placement.selector.get(key);
            if own.is_empty() && option.on(key).all(|requirement| requirement.accepts(selected)) {
                return None;
            }
            let selected = selected.map(|value| Requirement::equals(key, value));
            let asked = selected.iter().chain(own.on(key));
            asked.clone().next()?;
            (!satisfiable(asked.clone().chain(option.on(key))))
                .then(|| Conflict { key: key.clone(), own: words(asked) })
        });
        first.get_or_insert(clash?);
    }
    first
}

fn words<'a>(requirements: impl Iterator<Item = &'a Requirement>) -> String {
    requirements.map(ToString::to_string).collect::<Vec<_>>().join(" and ")
}

/// Whether no node can meet both the placement and the policies.
pub fn contradicts(plan: &Plan, placement: &Placement) -> bool {
    culprit(plan, placement).is_some()
}

/// A conflict with the policies, and the constraint that causes it.
fn culprit<'a>(
    plan: &'a Plan,
    placement: &Placement,
) -> Option<(Conflict, &'a Sourced<'a, Constraint<'a>>)> {
    let joint = conflict(placement, &plan.together)?;
    let mut constraints = plan.constraints.iter();
    constraints
        .find_map(|constraint| Some((conflict(placement, &constraint.value.terms())?, constraint)))
        .or_else(|| {
            // No single constraint conflicts with the pod, only their combination. Blame one that
            // uses the label, preferring one whose policy may override the pod.
            let mentions = |each: &&Sourced<Constraint>| {
                each.value.terms().iter().any(|term| term.on(&joint.key).next().is_some())
            };
            let suspects = plan.constraints.iter().filter(mentions);
            let suspect = suspects
                .min_by_key(|constraint| constraint.source.spec.on_conflict == OnConflict::Deny)?;
            Some((joint, suspect))
        })
}

fn settle_conflicts(plan: &Plan, rules: &Rules, spec: &mut Spec) -> Result<(), Denial> {
    let placement = &mut spec.placement;
    // Each round removes one label key from the pod's placement or denies the pod, so the loop ends.
    while let Some((Conflict { key, own }, Sourced { value, source })) = culprit(plan, placement) {
        let class = rules.runtime_classes.get(&spec.runtime_class);
        // The API server refuses a pod whose RuntimeClass's selector has been overwritten.
        let is_fixed = class.is_some_and(|class| class.scheduling.node_selector.has(&key));
        if is_fixed || source.spec.on_conflict == OnConflict::Deny {
            let asker = if is_fixed {
                format!("RuntimeClass {}", spec.runtime_class)
            } else {
                "the pod".to_owned()
            };
            let terms = value.terms();
            let wanted: Vec<_> = terms
                .iter()
                .map(|term| words(term.on(&key)))
                .filter(|text| !text.is_empty())
                .collect();
            let wanted = wanted.join(" or ");
            return Err(Denial::Conflict { asker, own, policy: source.id.clone(), wanted });
        }
        forget(placement, &key);
    }
    Ok(())
}

fn forget(placement: &mut Placement, key: &str) {
    placement.selector.retain(|own, _| own != key);
    let mut matches_anything = false;
    for term in placement.terms.iter_mut().filter(|term| !term.is_empty()) {
        term.labels.retain(|requirement| requirement.key != key);
        term.fields.retain(|requirement| requirement.key != key);
        matches_anything |= term.is_empty();
    }
    if matches_anything {
        placement.terms.clear();
    }
}

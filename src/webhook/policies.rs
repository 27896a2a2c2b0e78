//! Refuses an invalid policy or shape when it is applied. The CRDs' own rules cannot say all.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::refusal::{Refusal, not_a_review};
use super::response;
use crate::cluster::rules::{MAX_POD_POLICIES, in_namespace};
use crate::cluster::view::View;
use crate::decide::{advice::warm_slot_without_overflow, grants::Grants, plan::Plan};
use crate::decide::{decision::Decision, finding::Denial};
use crate::k8s::meta::Key;
use crate::k8s::review::{Operation, Review};
use crate::policy::{API_VERSION, Policy, namespace::Namespace};
use crate::source::{kinds, store::Store};

pub fn answer(body: &str, view: &View) -> Result<Vec<u8>, Refusal> {
    let review = Review::<&RawValue>::parse(body).map_err(not_a_review)?;
    let decision =
        Decision { denial: problem(&review, view).map(Denial::Policy), ..Decision::default() };
    Ok(response::body(&review, &decision, &[]))
}

fn problem(review: &Review<&RawValue>, view: &View) -> Option<String> {
    let kind = kinds::ALL
        .iter()
        .find(|kind| kind.name == review.kind.kind && kind.api_version == API_VERSION)?;
    let namespace = if kind.is_namespaced { review.namespace.clone() } else { "".into() };
    let key = Key { namespace, name: review.name.clone() };
    if review.operation()? == Operation::Create
        && in_namespace(&view.rules.pod_policies, &key.namespace)
            .nth(MAX_POD_POLICIES - 1)
            .is_some()
    {
        let namespace = key.namespace;
        return Some(format!(
            "namespace {namespace} already has {MAX_POD_POLICIES} PodPolicies, which is the limit"
        ));
    }
    let flaw = |object: &RawValue| {
        let mut store = Store::new(Arc::clone(&view.rules.settings));
        if let Err(flaw) = (kind.set)(&mut store, &key, Some(object.get())) {
            return Some(flaw.to_string());
        }
        unworkable_warm_slot(store.cluster_policies.values().next()?, view)
    };
    let new = flaw(review.object.as_deref()?)?;
    // An old flaw must not block an update that only removes a finalizer.
    let old = review.old_object.as_ref().and_then(|old| flaw(old));
    (old.as_ref() != Some(&new)).then_some(new)
}

/// Where the pool depends on the namespace, as under a PodPolicy, each pod is judged instead.
fn unworkable_warm_slot(policy: &Arc<Policy>, view: &View) -> Option<String> {
    let alone = std::slice::from_ref(policy);
    let namespace = Namespace::bare("");
    let grants = Grants::new(alone, &namespace);
    if grants.problem.is_some() {
        return None;
    }
    let plan = Plan::new(alone, &grants, &mut Vec::new()).ok()?;
    warm_slot_without_overflow(&plan, &view.fleet).map(|finding| finding.to_string())
}

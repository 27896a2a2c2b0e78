//! Refuses an invalid policy or shape when it is applied. The CRDs' own rules cannot say all.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::refusal::{Refusal, not_a_review};
use super::response;
use crate::cluster::rules::{MAX_POD_POLICIES, in_namespace};
use crate::cluster::view::View;
use crate::decide::{decision::Decision, finding::Denial};
use crate::k8s::meta::Key;
use crate::k8s::review::{Operation, Review};
use crate::policy::API_VERSION;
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
        (kind.set)(&mut store, &key, Some(object.get())).err().map(|flaw| flaw.to_string())
    };
    let new = flaw(review.object.as_deref()?)?;
    // An old flaw must not block an update that only removes a finalizer.
    let old = review.old_object.as_ref().and_then(|old| flaw(old));
    (old.as_ref() != Some(&new)).then_some(new)
}

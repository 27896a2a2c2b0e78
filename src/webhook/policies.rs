//! Refuses an invalid policy or shape when it is applied. The CRDs' own rules cannot say all.

use serde_json::value::RawValue;

use super::review::{Operation, Review};
use super::{Refusal, answer::not_a_review};
use crate::cluster::object::{Kind, Object};
use crate::cluster::{View, rules, rules::MAX_POD_POLICIES};
use crate::decide::{Decision, Reason};
use crate::k8s::meta::Key;
use crate::policy::API_VERSION;

pub fn answer(body: &str, view: &View) -> Result<Vec<u8>, Refusal> {
    let review = Review::<&RawValue>::parse(body).map_err(not_a_review)?;
    let denial = problem(&review, view).map(|problem| Reason::Policy.because(problem));
    Ok(review.answer(&denial.map(Decision::denied).unwrap_or_default()))
}

fn problem(review: &Review<&RawValue>, view: &View) -> Option<String> {
    let kind = Kind::named(&review.kind.kind).filter(|kind| kind.api_version() == API_VERSION)?;
    let key = Key { namespace: review.namespace.clone(), name: review.name.clone() };
    let flaw =
        |object: &RawValue| match Object::decode(kind, &key, object.get(), &view.rules.settings) {
            Ok(Object::Policy(policy, _)) => policy.problem,
            other => other.err(),
        };
    let others = rules::in_namespace(&view.rules.pod_policies, &key.namespace)
        .take(MAX_POD_POLICIES)
        .count();
    match review.operation()? {
        Operation::Create if kind == Kind::PodPolicy && others == MAX_POD_POLICIES => {
            Some(format!(
                "namespace {} already has {MAX_POD_POLICIES} PodPolicies, which is the limit",
                key.namespace
            ))
        }
        // An old flaw must not block an update that only removes a finalizer.
        _ => flaw(review.object.as_deref()?).filter(|new| {
            review.old_object.as_ref().and_then(|old| flaw(old)).as_ref() != Some(new)
        }),
    }
}

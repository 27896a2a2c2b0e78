//! The decision. It does no I/O and reads no clock, and the webhook and every command call it.

pub mod advice;
mod apply;
pub mod cost;
pub mod decision;
pub mod finding;
pub mod grants;
pub mod guard;
pub mod keep_off;
pub mod originals;
pub mod patch;
mod place;
pub mod plan;
mod pointer;
pub mod request;
pub mod resize;
mod resource_rules;
mod resources;
mod secrecy;
pub mod size_change;
pub mod tolerate;
pub mod validate;
mod warn_mode;

use std::sync::Arc;

use crate::{cluster::view::View, policy::Policy};

use decision::Decision;
use finding::Finding;
use guard::Enforcement;
use request::{Admission, Request};

/// Decides on a pod that is being created.
pub fn decide(view: &View, request: Request) -> Decision {
    decide_with(view, request, None)
}

/// The same with one more policy, stronger than all others, to see what that would do.
pub fn decide_with(view: &View, request: Request, tried: Option<Policy>) -> Decision {
    let Request { pod, namespace, .. } = request;
    let mut decision = Decision::default();
    if view.rules.settings.is_system(&namespace.name) {
        return decision;
    }
    let mut sources = view.rules.sources_for(namespace, &pod.meta.labels);
    if let Some(policy) = tried {
        sources.policies.insert(0, Arc::new(policy));
    }
    let arrived = request.arrived(view);
    let limits = || view.rules.limits(&namespace.name);
    let original = originals::restored(&pod.meta.annotations, &arrived.sizes, limits);
    let admission =
        Admission { view, request, arrived: &arrived, original: &original, sources: &sources };
    let findings = &mut decision.findings;
    if let Some(value) = sources.bad_fit_label.clone() {
        findings.push(Finding::BadFitLabel { namespace: namespace.name.clone(), value });
    }

    if let Some(value) = namespace.bad_sizing_label().cloned() {
        findings.push(Finding::BadSizingLabel { namespace: namespace.name.clone(), value });
    }

    let enforced = Enforcement::Enforced.pick(&sources.policies);
    let mut result = arrived.as_ref().clone();
    match apply::policies(&admission, &enforced, Enforcement::Enforced, &mut result, findings) {
        Ok(()) => {
            warn_mode::predict(&admission, &result, findings);
            decision.patch = patch::annotated(&admission, &result, &enforced, findings);
        }
        Err(denial) => decision = Decision::denied(denial),
    }
    Decision { result: Some(result), policies: sources.policies, ..decision }
}

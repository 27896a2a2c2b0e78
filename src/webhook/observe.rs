//! Makes a decision seen: in metrics, the log, and an Event. None holds a pod's env or args.

use tracing::{debug, info};

use super::state::{Route, Webhook};
use crate::controller::events::Notice;
use crate::decide::decision::Decision;
use crate::decide::finding::Finding;
use crate::k8s::{meta::Owner, pod::Pod, review::Operation, review::Review, text::printable};

pub fn decision(
    webhook: &Webhook,
    route: Route,
    review: &Review<Pod>,
    decision: &Decision,
    warnings: &[String],
) {
    let metrics = &webhook.metrics;
    if let Some(denial) = &decision.denial {
        metrics.denial(denial.reason()).inc();
    }
    for resource in decision.clamped() {
        metrics.clamps[resource].inc();
    }
    if route == Route::Mutate {
        let has = |is_it: fn(&Finding) -> bool| u64::from(decision.findings.iter().any(is_it));
        metrics.would_deny.inc_by(has(|finding| matches!(finding, Finding::WouldDeny(_))));
        metrics.would_change.inc_by(has(|finding| matches!(finding, Finding::WouldChange { .. })));
    }
    // Why a pod is unreadable may quote any part of it, so that goes to its creator alone.
    let Some(pod) = &review.object else { return };

    let namespace = review.namespace().as_str();
    let name = pod.meta.name_or_prefix();
    let dry_run = review.dry_run;
    let reason = if decision.denial.is_some() {
        "Denied"
    } else if decision.clamped().next().is_some() {
        "Clamped"
    } else if !decision.findings.iter().all(Finding::is_routine) {
        "Warned"
    } else {
        return debug!(
            namespace,
            pod = name,
            dry_run,
            patched = !decision.patch.is_empty(),
            "admitted"
        );
    };
    let message = || {
        let mut text = decision.message().unwrap_or_else(|| warnings.join("; "));
        printable(&mut text);
        text
    };
    if webhook.log_limit.allows() {
        let name = &name[..name.floor_char_boundary(253)];
        info!(namespace, pod = name, dry_run, detail = message(), "{}", reason.to_lowercase());
    }
    let about = match (route, review.pod_operation()) {
        // A controller reports a refusal by `/validate` itself, and a bare pod's creator has seen the response.
        (Route::Mutate, _) => pod.meta.controller().cloned(),
        // A queue that cannot ungate a pod says so only in its own log.
        (_, Some(Operation::Update)) if decision.denial.is_some() => {
            let gated = review.old_object.as_ref().filter(|old| old.spec.gated);
            gated.map(|old| Owner::pod(&old.meta.name, &old.meta.uid))
        }
        _ => None,
    };
    if !dry_run
        && let Some((_, notices)) = &webhook.cluster
        && let Some(owner) = about
    {
        let notice = Notice { namespace: namespace.into(), owner, reason, message: message() };
        if notices.try_send(notice).is_err() {
            metrics.events_dropped.inc();
        }
    }
}

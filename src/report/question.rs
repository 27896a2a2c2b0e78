//! What a project's member may ask the webhook, and its answers. They are about that project alone.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::capacity::{self, PoolCapacity};
use super::choices::{self, ChoiceOptions, PoolChoices};
use super::explain::explanation::Explanation;
use super::notice::{self, Prospect};
use super::post_mortem::{JobState, PostMortem};
use super::{reach::Reach, settings::settings};
use crate::cluster::{view::View, workloads::Workloads};
use crate::decide::validate;
use crate::k8s::{Str, amounts::PODS, meta::Key, meta::annotation};
use crate::schedule::{occupancy::Occupancy, rejection::Cause, verdict::Verdict};
use crate::simulate::pod_request::{PodRequest, as_stored};
use crate::simulate::workload::read_pod;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Question {
    Status,
    /// `owner` is the workload that a pod which is not stored would belong to, as KIND/NAME.
    Explain {
        pod: Value,
        is_stored: bool,
        owner: Option<String>,
        #[serde(default)]
        job: JobState,
    },
    Capacity,
    Choices(ChoiceOptions),
}

/// One replica's own word on its health.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaHealth {
    pub version: String,
    pub is_view_stale: bool,
    pub knows_pods: bool,
    pub is_guard_current: bool,
    pub unreadable_kinds: Vec<String>,
    /// In Unix seconds.
    pub certificate_expiry: i64,
    pub learns_sizes: bool,
}

pub fn capacity(view: &View, namespace: &str) -> Vec<PoolCapacity> {
    let no_pods = Workloads::default();
    capacity::of(&Occupancy::with_totals(view, &no_pods), Some(&Reach::of(view, namespace)))
}

pub fn choices(
    view: &View,
    namespace: &str,
    options: &ChoiceOptions,
) -> Result<Vec<PoolChoices>, String> {
    choices::all(&view.fleet, options, Some(&Reach::of(view, namespace)))
}

/// The pod is whatever the caller says, so it is held to the namespace's rules like any other.
pub fn explain(
    view: &View,
    namespace: &Str,
    pod: &Value,
    is_stored: bool,
    owner: Option<String>,
    job: JobState,
) -> Result<Explanation, String> {
    let mut pod = read_pod(pod, &Value::Null)?;
    pod.check_size()?;
    pod.meta.template_of = owner.map(Into::into);
    let key = Key { namespace: namespace.clone(), name: pod.meta.name_or_prefix().into() };
    let (mut pod_request, rules) = (
        PodRequest::created("Pod".into(), key.clone(), pod.clone()),
        &view.rules.namespace(namespace),
    );
    pod_request.user.clear();
    let node = &pod.spec.placement.node_name;
    if is_stored {
        pod_request.pod.spec.placement.node_name = Str::default();
    }
    let decision = pod_request.decide(view);
    let pod_info =
        if is_stored { as_stored(view, &key, &pod) } else { pod_request.admitted(view, &decision) };
    let denial = if is_stored {
        validate::access(view, pod_request.request(rules)).message()
    } else {
        decision.message()
    };

    let mut all = Explanation::blank(pod_request.title(), Verdict::Fits);
    all.sources = decision.policies.iter().map(ToString::to_string).collect();
    all.settings = settings(&decision.policies, rules, &pod_info.pod.spec.sizes);
    all.requests = pod_info.need.to_list().filtered(|name| name != PODS);
    if is_stored {
        all.last_kill = PostMortem::of_last_kill(view, &key, &pod, job);
        all.scheduler =
            pod.details().status.refusal().and_then(|condition| condition.message.clone());
        if pod.meta.annotations.get(annotation::ORIGINAL_RESOURCES).is_some() {
            all.warnings.extend(notice::resized(view, &key, &pod).map(|notice| notice.message));
        }
    } else {
        all.warnings = [decision.warnings(), decision.notes()].concat();
    }
    if is_stored && !node.is_empty() {
        all.summary = format!("It is on node {node}.");
        all.note_how_it_runs(view, &pod);
    } else if let Some(denial) = denial {
        (all.verdict, all.summary) = (Verdict::Denied, format!("podberth denies it: {denial}"));
    } else {
        let no_pods = Workloads::default();
        let mut prospect = Prospect::of(&pod_info, &Occupancy::with_totals(view, &no_pods));
        let details = pod.details();
        let needs_other_pods = [
            (!details.host_ports.is_empty(), Cause::HostPort),
            (!details.affinity.is_empty(), Cause::PodAffinity),
            (!details.anti_affinity.is_empty(), Cause::PodAntiAffinity),
            (!details.spread.is_empty(), Cause::TopologySpread),
            (!pod.spec.claims.is_empty(), Cause::VolumeLimit),
        ];
        all.not_judged = needs_other_pods
            .into_iter()
            .filter(|(has_it, _)| *has_it)
            .map(|(_, cause)| cause)
            .collect();
        if prospect.verdict == Verdict::Fits
            && (all.scheduler.is_some() || view.pod_totals.is_none())
        {
            prospect.verdict = Verdict::Unknown;
            prospect.summary = "A node is large enough for this pod, and podberth cannot tell what else holds it up.".to_owned();
        }
        (all.verdict, all.summary, all.causes) =
            (prospect.verdict, prospect.summary, prospect.causes);
        all.advice.extend(prospect.fix);
    }
    Ok(all)
}

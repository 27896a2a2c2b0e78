//! What a project's member may ask the webhook, and its answers. They are about that project alone.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::capacity::{self, PoolCapacity};
use super::choices::{self, ChoiceOptions, PoolChoices};
use super::explain::{explained_pod::ExplainedPod, for_member, subject::Subject};
use super::{explain::context::PodContext, reach::Reach};
use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::{Str, meta::Key};
use crate::schedule::occupancy::Occupancy;
use crate::schedule::scenario::{Extent, Scenario};
use crate::simulate::{pod_request::PodRequest, workload::read_pod};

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
        context: PodContext,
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

/// Explains a pod that the caller sends. It may be made up, so it is checked against the
/// namespace's rules like a new pod.
pub fn explain(
    view: &View,
    namespace: &Str,
    pod: &Value,
    is_stored: bool,
    owner: Option<String>,
    context: PodContext,
) -> Result<ExplainedPod, String> {
    let mut pod = read_pod(pod, &Value::Null)?;
    pod.check_size()?;
    let key = Key { namespace: namespace.clone(), name: pod.meta.name_or_prefix().into() };
    pod.meta.template_of = owner.map(Into::into);
    let no_pods = Workloads::default();
    let occupancy = Occupancy::with_totals(view, &no_pods);
    let scenario = Scenario::new(&occupancy, Extent::Reachable);
    if is_stored {
        return Ok(for_member::explain(Subject {
            context,
            ..Subject::stored_pod(&key, &pod, scenario)
        }));
    }
    let mut pod_request = PodRequest::created("Pod".into(), key, pod);
    // Do not treat the pod as created by the DaemonSet controller: anyone can write that owner reference.
    pod_request.user.clear();
    Ok(for_member::explain(Subject { context, ..Subject::new_pod(&pod_request, scenario) }))
}

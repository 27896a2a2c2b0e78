//! What the objects around a pod say of it. The webhook keeps none of those, so a member's command
//! works this out and sends it with the pod.

use serde::{Deserialize, Serialize};

use crate::cluster::kueue::{QUEUE_LABEL, is_kueues_gate};
use crate::cluster::workloads::Workloads;
use crate::k8s::{Str, event::Autoscaler, meta::Key, pod::Pod, text::printable};
use crate::{report::post_mortem::JobState, simulate::pod_request::PodRequest};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodContext {
    pub job: JobState,
    pub hold: Option<Hold>,
    /// Why it adds no node, if that is the last thing that it wrote on the pod.
    declined_by_karpenter: Option<String>,
    declined_by_cluster_autoscaler: Option<String>,
}

/// Why a pod is not yet the scheduler's to place.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    /// Its Job is suspended, and is in no queue.
    Suspended,
    /// Kueue holds it. `workload` is absent if Kueue has made none, or it cannot be read.
    Queued { queue: Str, workload: Option<Str>, condition: Option<String> },
    /// Kueue will hold it once it is created, for as long as the queue has no quota for it.
    WillBeQueued { queue: Str },
}

impl Hold {
    /// `kind` and `key` are the pod's own, or those of the workload whose template it is.
    fn of(workloads: &Workloads, kind: &Str, key: &Key, pod: &Pod) -> Option<Self> {
        let details = pod.details();
        let admission = workloads.kueue.admissions.get(&(key.clone(), kind.clone()));
        let queue = admission.map(|admission| &admission.queue).or(queue_of(pod)).cloned();
        let Some(queue) = queue else { return details.is_suspended.then_some(Self::Suspended) };
        let is_gated = details.gates.iter().any(|gate| is_kueues_gate(gate));
        if is_gated || details.is_suspended {
            let workload = admission.map(|admission| admission.workload.clone());
            let condition = admission.and_then(|admission| admission.condition.clone());
            return Some(Self::Queued { queue, workload, condition });
        }
        let is_new = kind != "Pod" || details.uid.is_empty() && details.status.scheduled.is_none();
        (is_new && admission.is_none()).then_some(Self::WillBeQueued { queue })
    }
}

pub fn queue_of(pod: &Pod) -> Option<&Str> {
    pod.details().queue.as_ref().or(pod.meta.labels.get(QUEUE_LABEL))
}

impl PodContext {
    pub fn of_new(workloads: &Workloads, pod_request: &PodRequest) -> Self {
        let hold = Hold::of(workloads, &pod_request.kind, &pod_request.key(), &pod_request.pod);
        Self { hold, ..Self::default() }
    }

    pub fn of_stored(workloads: &Workloads, key: &Key, pod: &Pod) -> Self {
        let declined_by = |autoscaler| {
            let own = workloads
                .events_of(key, pod)
                .filter(|event| event.autoscaler() == Some(autoscaler));
            let last = own.max_by_key(|event| (&event.last_timestamp, event.promises_a_node()))?;
            let mut message = last.message.clone();
            printable(&mut message);
            (!last.promises_a_node()).then_some(message)
        };
        Self {
            job: JobState::of(workloads, key, pod),
            hold: Hold::of(workloads, &"Pod".into(), key, pod),
            declined_by_karpenter: declined_by(Autoscaler::Karpenter),
            declined_by_cluster_autoscaler: declined_by(Autoscaler::ClusterAutoscaler),
        }
    }

    pub fn declined_by(&self, autoscaler: Autoscaler) -> Option<&str> {
        match autoscaler {
            Autoscaler::Karpenter => self.declined_by_karpenter.as_deref(),
            Autoscaler::ClusterAutoscaler => self.declined_by_cluster_autoscaler.as_deref(),
        }
    }
}

//! What the objects around a pod say of it. The webhook keeps none of those, so a member's command
//! works this out and sends it with the pod.

use serde::{Deserialize, Serialize};

use crate::cluster::workloads::Workloads;
use crate::k8s::{event::Autoscaler, meta::Key, pod::Pod, text::printable};
use crate::report::post_mortem::JobState;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodContext {
    pub job: JobState,
    /// Why it adds no node, if that is the last thing that it wrote on the pod.
    declined_by_karpenter: Option<String>,
    declined_by_cluster_autoscaler: Option<String>,
}

impl PodContext {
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

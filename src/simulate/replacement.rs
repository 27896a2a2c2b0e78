//! Whether a pod that is evicted comes back, and as what.

use super::pod_request::PodRequest;
use crate::cluster::workloads::Workloads;
use crate::k8s::{meta::Key, pod::Pod};

#[derive(Clone, Copy, PartialEq)]
pub enum NoReplacement {
    Bare,
    Finished,
    /// The kubelet keeps a static pod running.
    Static,
    /// Its owner is being deleted, or is a Job with no retry to spare.
    OwnerGivesUp,
}

/// An operator's pod is taken to come back as it is.
pub fn replacement(
    key: &Key,
    pod: &Pod,
    workloads: &Workloads,
) -> Result<PodRequest, NoReplacement> {
    if pod.meta.claims_to_be_mirror() {
        return Err(NoReplacement::Static);
    }
    if pod.finished {
        return Err(NoReplacement::Finished);
    }
    let owner = pod.meta.controller().ok_or(NoReplacement::Bare)?;
    let workload = workloads.owner(&key.namespace, owner);
    if workload.is_some_and(|workload| !workload.replaces_pods || workload.is_last_try(pod)) {
        return Err(NoReplacement::OwnerGivesUp);
    }
    Ok(next_pod(key, pod, workload.map(|workload| &workload.pod)))
}

/// The pod as it would be sent again. Its owner's `template` has none of podberth's changes.
pub fn next_pod(key: &Key, pod: &Pod, template: Option<&Pod>) -> PodRequest {
    let Some(template) = template else {
        let mut again = pod.clone();
        again.spec.placement.node_name = Default::default();
        return PodRequest::created("Pod".into(), key.clone(), again);
    };
    let mut next = template.clone();
    // A StatefulSet's pod comes back with its own claims and index.
    if pod.meta.controller().is_some_and(|owner| owner.kind == "StatefulSet") {
        next.spec.claims.clone_from(&pod.spec.claims);
        for key in ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"] {
            if let Some(value) = pod.meta.labels.get(key) {
                next.meta.labels.insert(key, value.clone());
            }
        }
    }
    PodRequest::created("Pod".into(), key.clone(), next)
}

/// The template from which a StatefulSet would make a waiting pod again. It does not do so by
/// itself, so the pod may be older than the template.
pub fn stateful_template<'a>(key: &Key, pod: &Pod, workloads: &'a Workloads) -> Option<&'a Pod> {
    let owner = pod.meta.controller().filter(|owner| owner.kind == "StatefulSet")?;
    let set = workloads.owner(&key.namespace, owner)?;
    let index: u64 = key.name.rsplit('-').next()?.parse().ok()?;
    (pod.is_unbound() && index >= set.partition).then_some(&set.pod)
}

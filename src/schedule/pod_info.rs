//! The pod that is being scheduled.

use serde::Deserialize;

use crate::k8s::amounts::Amounts;
use crate::k8s::pod::{Placement, Pod, Spec};
use crate::k8s::{meta::Key, pod_affinity::AffinityTerm};

#[derive(Clone)]
pub struct PodInfo {
    pub key: Key,
    pub pod: Pod,
    pub need: Amounts,
    /// Whether it is yet to be created, and so must pass its namespace's quotas.
    pub is_new: bool,
    /// For a gated pod: its placement with every toleration that a queue may give it.
    pub once_ungated: Option<Placement>,
}

impl PodInfo {
    /// `spec` is the pod's own, or what admission makes of it.
    pub fn new(key: Key, pod: &Pod, spec: Spec, is_new: bool) -> Self {
        let mut pod = pod.clone();
        // Admission only adds terms, after the pod's own.
        for term in spec.anti_affinity.iter().skip(pod.spec.anti_affinity.len()) {
            pod.details_mut().anti_affinity.extend(AffinityTerm::deserialize(term));
        }
        pod.spec = spec;
        pod.spec.sizes.default_requests();
        let need = pod.spec.sizes.effective();
        Self { key, pod, need, is_new, once_ungated: None }
    }
}

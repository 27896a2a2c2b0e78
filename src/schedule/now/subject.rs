//! The pod that is being scheduled.

use serde::Deserialize;

use super::occupancy::Absent;
use crate::k8s::amounts::{Amounts, PerResource};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{Str, meta::Key, pod_affinity::AffinityTerm};
use crate::policy::values::Headroom;

#[derive(Clone)]
pub struct Subject {
    pub key: Key,
    pub pod: Pod,
    pub need: Amounts,
    /// The scheduler knows nothing of headroom, so this is set only where podberth denies for it.
    pub headroom: PerResource<Headroom>,
    pub absent: Absent,
    /// Nodes whose passing taints are taken to be gone.
    pub settled: Vec<Str>,
}

impl Subject {
    /// `spec` is the pod's own, or what admission makes of it.
    pub fn new(key: Key, pod: &Pod, spec: Spec) -> Self {
        let mut pod = pod.clone();
        let added = spec.anti_affinity.iter().filter(|term| !pod.spec.anti_affinity.contains(term));
        let added: Vec<_> = added.filter_map(|term| AffinityTerm::deserialize(term).ok()).collect();
        pod.details_mut().anti_affinity.extend(added);
        pod.spec = spec;
        pod.spec.sizes.default_requests();
        let need = pod.spec.sizes.effective();
        Self {
            key,
            pod,
            need,
            headroom: PerResource::default(),
            absent: Absent::default(),
            settled: Vec::new(),
        }
    }
}

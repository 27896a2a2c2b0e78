//! What reports read and the webhook does not: every pod, and what makes pods.

use std::collections::BTreeMap;

use crate::k8s::{Str, meta::Key, meta::Owner, pod::Pod};

#[derive(Default)]
pub struct Workloads {
    pub pods: BTreeMap<Key, Pod>,
    /// By name, then kind.
    pub controllers: BTreeMap<(Key, Str), Workload>,
    pub autoscaler_groups: Vec<AutoscalerGroup>,
}

pub struct AutoscalerGroup {
    /// The cloud's name for it.
    pub name: Str,
    pub max_nodes: Option<u32>,
}

/// A Deployment, Job or the like.
pub struct Workload {
    /// The pod that it would create next.
    pub pod: Pod,
}

impl Workloads {
    pub fn owner(&self, namespace: &Str, owner: &Owner) -> Option<&Workload> {
        // Another group's kind of the same name is another kind.
        if !matches!(owner.api_version.as_str(), "" | "v1" | "apps/v1" | "batch/v1") {
            return None;
        }
        let key = Key { namespace: namespace.clone(), name: owner.name.clone() };
        self.controllers.get(&(key, owner.kind.clone()))
    }
}

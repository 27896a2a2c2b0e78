//! Kueue's queues and flavors, and what it has said of each Job or pod.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::k8s::toleration::{Taint, Toleration};
use crate::k8s::{Str, map::Labels, meta::Key};

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

/// Only Kueue may lift these.
pub fn is_kueues_gate(gate: &str) -> bool {
    gate.starts_with("kueue.x-k8s.io/")
}

#[derive(Default)]
pub struct Kueue {
    /// The Workloads that have not finished, by the name and kind of each owner.
    pub admissions: BTreeMap<(Key, Str), QueueStatus>,
    /// The name of each LocalQueue's ClusterQueue.
    pub local_queues: BTreeMap<Key, Str>,
    pub cluster_queues: BTreeMap<Str, Vec<ResourceGroup>>,
    pub flavors: BTreeMap<Str, Flavor>,
}

/// What a Workload's status says.
#[derive(Clone)]
pub struct QueueStatus {
    pub workload: Str,
    pub queue: Str,
    /// The condition that says most about why it waits, in words.
    pub condition: Option<String>,
    /// Empty until it has quota.
    pub flavors: Vec<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceGroup {
    pub covered_resources: Vec<Str>,
    /// In the order in which Kueue tries them.
    pub flavors: Vec<FlavorName>,
}

#[derive(Deserialize)]
pub struct FlavorName {
    pub name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flavor {
    /// Kueue adds these to the pod's node selector.
    pub node_labels: Labels,
    /// Kueue passes the flavor over for a template that does not tolerate these.
    pub node_taints: Vec<Taint>,
    /// Kueue adds these to the pod.
    pub tolerations: Vec<Toleration>,
}

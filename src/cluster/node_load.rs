//! What pods hold, added up for each node and for each workload.

use std::sync::Arc;

use super::settings::Settings;
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::map::ResourceList;
use crate::k8s::{Str, pod::Pod, quantity::Quantity, text::stable_hash};

/// A pod that asks for more kinds of device than this is counted by its memory and CPU alone.
const MAX_DEVICE_KINDS: usize = 16;

/// Tells a Deployment or StatefulSet from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WorkloadId(u64);

impl WorkloadId {
    /// `workload` is KIND/NAME.
    pub fn new(namespace: &str, workload: &str) -> Self {
        Self(stable_hash([namespace, workload]))
    }
}

/// What one pod holds of its node and of its quota.
#[derive(PartialEq)]
pub struct PodLoad {
    /// Empty while the pod has no node.
    pub node: Str,
    pub requests: PerResource<Quantity>,
    pub memory_limit: Quantity,
    /// Its other requests, such as GPUs.
    devices: Option<Box<ResourceList>>,
    /// Set for a replica.
    workload: Option<WorkloadId>,
    /// A pod of a system namespace, a Deployment or a StatefulSet. Daemon pods and static pods
    /// are not, since a node's room allows for them already.
    pub is_long_running: bool,
}

impl PodLoad {
    /// None for a pod that has ended, or that has no node and is no replica.
    pub fn of(namespace: &str, pod: &Pod, settings: &Settings) -> Option<Self> {
        let Pod { meta, spec, .. } = pod;
        let node = spec.placement.node_name.clone();
        if pod.finished || node.is_empty() && !meta.is_replica() {
            return None;
        }
        let held = pod.details().status.held(&spec.sizes);
        let has_devices = (1..=MAX_DEVICE_KINDS).contains(&held.other.len());
        let is_in_room = meta.daemon_set().is_some() || meta.claims_to_be_mirror();
        let stays = meta.is_replica() || settings.is_system(namespace);
        let owner = if meta.is_replica() { meta.top_owner() } else { None };
        Some(Self {
            is_long_running: stays && !is_in_room && !node.is_empty() && !meta.is_deleting(),
            node,
            requests: held.cpu_and_memory,
            memory_limit: spec.sizes.total(Resource::Memory).limit.unwrap_or_default(),
            devices: has_devices.then(|| Box::new(held.other)),
            workload: owner.map(|owner| WorkloadId::new(namespace, &owner)),
        })
    }

    fn amounts(&self) -> Amounts {
        Amounts {
            cpu_and_memory: self.requests,
            pods: Quantity::ONE,
            other: self.devices.as_deref().cloned().unwrap_or_default(),
        }
    }
}

/// What pods hold, by node. Every rollout changes it, so it is a persistent map, which is cheap to copy.
#[derive(Clone, Default)]
pub struct NodeLoad(imbl::HashMap<Str, Amounts>);

impl NodeLoad {
    fn add(&mut self, pod: &PodLoad) {
        let held = self.0.entry(pod.node.clone()).or_default();
        let mut added = pod.amounts();
        added.give(held);
        added.other.fill_from(&held.other);
        *held = added;
    }

    pub fn remove(&mut self, pod: &PodLoad) {
        let Some(held) = self.0.get_mut(&pod.node) else { return };
        held.take(&pod.amounts());
        held.other.retain(|_, amount| *amount > Quantity::ZERO);
        if held.pods == Quantity::ZERO {
            self.0.remove(&pod.node);
        }
    }

    pub fn on(&self, node: &str) -> Amounts {
        self.0.get(node).cloned().unwrap_or_default()
    }
}

#[derive(Clone, Default)]
pub struct PodTotals {
    pub long_running: NodeLoad,
    /// Every pod that holds a node.
    pub bound: NodeLoad,
    replicas: imbl::HashMap<WorkloadId, Arc<Vec<Arc<PodLoad>>>>,
}

impl PodTotals {
    pub fn add(&mut self, pod: &Arc<PodLoad>) {
        if !pod.node.is_empty() {
            self.bound.add(pod);
        }
        if pod.is_long_running {
            self.long_running.add(pod);
        }
        if let Some(workload) = pod.workload {
            Arc::make_mut(self.replicas.entry(workload).or_default()).push(Arc::clone(pod));
        }
    }

    pub fn remove(&mut self, pod: &Arc<PodLoad>) {
        self.bound.remove(pod);
        if pod.is_long_running {
            self.long_running.remove(pod);
        }
        if let Some(workload) = pod.workload
            && let Some(replicas) = self.replicas.get_mut(&workload)
        {
            Arc::make_mut(replicas).retain(|replica| !Arc::ptr_eq(replica, pod));
            if replicas.is_empty() {
                self.replicas.remove(&workload);
            }
        }
    }

    pub fn replicas_of(&self, workload: WorkloadId) -> &[Arc<PodLoad>] {
        self.replicas.get(&workload).map_or(&[], |replicas| replicas)
    }
}

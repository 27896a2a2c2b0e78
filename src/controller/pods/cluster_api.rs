//! All that the reconciler reads and writes. The simulation gives it a cluster of its own.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::meta::{Key, Owner};
use crate::k8s::{Str, pod::Pod, resources::PodResources};
use crate::policy::size_record::{SizeGroup, SizeRecord};
use crate::report::eviction_check::{Allowances, EvictionBlocker};
use crate::report::notice::PodNotice;

/// What podberth may do to a pod that is down, and whose replacement would be better off.
pub const ALLOWANCES: Allowances = Allowances {
    delete_local_data: false,
    allow_downtime: true,
    is_pod_down: true,
    max_family_bytes: Some(8 << 20),
};

/// An Event that has yet to be written. An object has one for each reason.
#[derive(Clone)]
pub struct PendingEvent {
    /// The pod, or its owner.
    pub about: Owner,
    pub notice: PodNotice,
    /// The ids of what the Event reports, such as each kill. The stored Event lists them,
    /// so none counts twice.
    pub occurrences: Vec<Str>,
    pub since: Timestamp,
}

pub enum Replacement {
    Evicted,
    Blocked(EvictionBlocker),
    /// The webhook would not give the new pod the size that was expected, or not yet.
    NoBetter,
}

pub trait ClusterApi {
    fn now(&self) -> Timestamp;

    fn view(&self) -> Arc<View>;

    async fn pod(&self, key: &Key) -> Result<Option<Pod>>;

    /// The pod's Job, without its pods.
    async fn job(&self, key: &Key, pod: &Pod) -> Result<Workloads>;

    /// The pod's Events, and nothing else.
    async fn events(&self, key: &Key) -> Result<Workloads>;

    /// The pod's controllers, and all their pods.
    async fn family(&self, key: &Key, pod: &Pod) -> Result<Result<Workloads, EvictionBlocker>>;

    /// Gives `change` the record's name and the record, or a new one, and writes what differs.
    async fn update_record(
        &self,
        namespace: &Str,
        group: &SizeGroup,
        change: impl FnOnce(&Str, &mut SizeRecord),
    ) -> Result<()>;

    /// False if the stored Event tells of all its occurrences already.
    async fn write_event(&self, namespace: &Str, event: &PendingEvent) -> Result<bool>;

    /// `patch` is a strategic merge patch for `pods/resize`.
    async fn resize(&self, key: &Key, patch: Value) -> Result<()>;

    /// Evicts the pod, if a dry run of its replacement gets sizes that are better.
    async fn replace(
        &self,
        key: &Key,
        pod: &Pod,
        is_better: impl Fn(&PodResources) -> bool,
    ) -> Result<Replacement>;
}

//! The workload that a horizontal or vertical pod autoscaler acts on.

use serde::Deserialize;

use super::{Str, amounts::PerResource, meta::Meta};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ScaleTarget {
    kind: Str,
    name: Str,
}

impl ScaleTarget {
    /// `workload` is the pod's top owner, as KIND/NAME.
    pub fn is(&self, workload: &str) -> bool {
        workload.split_once('/') == Some((&self.kind, &self.name))
    }

    /// Whether the autoscaler may act on this pod. If its target is a custom resource, which may
    /// own pods through any workload, it is taken to cover every pod but a Job's.
    pub fn may_cover(&self, pod: &Meta, workload: &str) -> bool {
        let traceable = ["Deployment", "ReplicaSet", "StatefulSet", "Rollout", "Job", "CronJob"];
        let is_controller =
            pod.controller().is_some_and(|own| own.kind == self.kind && own.name == self.name);
        let is_batch = workload.starts_with("Job/") || workload.starts_with("CronJob/");
        let is_custom_kind = !traceable.contains(&self.kind.as_str()) && self.kind != "DaemonSet";
        self.is(workload) || is_controller || is_custom_kind && !is_batch
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HorizontalAutoscaler {
    pub target: ScaleTarget,
    pub max_replicas: u32,
    /// The resources on whose utilisation it scales. Utilisation is use over request, so a new
    /// request would change the number of replicas.
    pub scales_on: PerResource<bool>,
}

//! A group's sizes as a strategic merge patch of its workload's manifest.

use serde_json::{Value, json};

use super::recommend::Recommendation;
use crate::sizing::container::POD_LEVEL;

/// None if the group has no recommended size. An error says why a group that has one gets no patch.
pub fn of_group(group: &[Recommendation]) -> Option<Result<Value, String>> {
    let Recommendation { namespace, kind, group: name, .. } =
        group.iter().find(|entry| entry.recommended.is_some())?;
    let mut pod_spec = json!({});
    for entry in group {
        let Some(size) = entry.recommended else { continue };
        if entry.container == POD_LEVEL {
            pod_spec["resources"] = size.resources();
            continue;
        }
        let list = &mut pod_spec
            [if entry.init || entry.is_sidecar { "initContainers" } else { "containers" }];
        let mut containers = list.as_array().cloned().unwrap_or_default();
        containers.push(json!({"name": entry.container, "resources": size.resources()}));
        *list = containers.into();
    }
    let template = json!({"template": {"spec": pod_spec}});
    let (api_version, spec) = match kind.as_str() {
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => ("apps/v1", template),
        "Job" => ("batch/v1", template),
        "CronJob" => ("batch/v1", json!({"jobTemplate": {"spec": template}})),
        _ => {
            return Some(Err(format!(
                "{namespace}/{name} gets no patch: set its size in the tool that makes its pods"
            )));
        }
    };
    let metadata = json!({"name": name, "namespace": namespace});
    Some(Ok(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})))
}

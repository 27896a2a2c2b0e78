//! The Events that say why a pod has not started.

use serde::Deserialize;

use super::{Str, json::nullable};

const FAILED_CREATE: &str = "FailedCreate";
/// Why a pod that has a node does not start.
const OF_KUBELET: [&str; 7] = [
    "FailedMount",
    "FailedMapVolume",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "NetworkNotReady",
    "InspectFailed",
    "Failed",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Autoscaler {
    Karpenter,
    ClusterAutoscaler,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub involved_object: Reference,
    #[serde(deserialize_with = "nullable")]
    pub reason: Str,
    #[serde(deserialize_with = "nullable")]
    pub message: String,
    source: Source,
    /// In RFC 3339, which sorts as text.
    pub last_timestamp: Option<Str>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: Str,
    pub name: Str,
    pub uid: Str,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Source {
    component: Str,
}

impl Event {
    pub fn is_relevant(&self) -> bool {
        let is_refused_update = self.is_podberths() && self.reason == "Denied";
        let holds_up_a_pod = is_refused_update || OF_KUBELET.contains(&self.reason.as_str());
        self.reason == FAILED_CREATE
            || self.autoscaler().is_some()
            || holds_up_a_pod && self.involved_object.kind == "Pod"
    }

    /// The autoscaler that says here whether it adds a node.
    pub fn autoscaler(&self) -> Option<Autoscaler> {
        match self.reason.as_str() {
            "TriggeredScaleUp" | "NotTriggerScaleUp" | "FailedScaleUp" => {
                Some(Autoscaler::ClusterAutoscaler)
            }
            "Nominated" => Some(Autoscaler::Karpenter),
            "FailedScheduling" if self.source.component == "karpenter" => {
                Some(Autoscaler::Karpenter)
            }
            _ => None,
        }
    }

    pub fn promises_a_node(&self) -> bool {
        matches!(self.reason.as_str(), "TriggeredScaleUp" | "Nominated")
    }

    /// An earlier object may have had the same name. A snapshot has no UIDs.
    pub fn is_about(&self, uid: &str) -> bool {
        uid.is_empty() || ["", uid].contains(&self.involved_object.uid.as_str())
    }

    pub fn is_podberths(&self) -> bool {
        self.source.component == "podberth"
    }

    /// Whether the message is safe to pass on. A refusal or a kubelet may quote any field of the pod,
    /// so only an autoscaler's and a ResourceQuota's are.
    pub fn is_shareable(&self) -> bool {
        let is_of_quota = ["forbidden: exceeded quota: ", "forbidden: failed quota: "]
            .iter()
            .any(|words| self.message.contains(words));
        self.autoscaler().is_some() || self.reason == FAILED_CREATE && is_of_quota
    }
}

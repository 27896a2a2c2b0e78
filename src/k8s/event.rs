//! The Events that say why a pod has not started.

use serde::Deserialize;

use super::{Str, json::nullable};

const FAILED_CREATE: &str = "FailedCreate";
const OF_AUTOSCALER: [&str; 4] =
    ["TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp", "Nominated"];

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
        self.reason == FAILED_CREATE
            || OF_AUTOSCALER.contains(&self.reason.as_str())
            || self.reason == "FailedScheduling" && self.source.component == "karpenter"
    }

    pub fn is_podberths(&self) -> bool {
        self.source.component == "podberth"
    }

    /// Whether the message is safe to pass on. A refusal may quote any field of the pod, so only a
    /// ResourceQuota's is.
    pub fn is_shareable(&self) -> bool {
        let is_of_quota = ["forbidden: exceeded quota: ", "forbidden: failed quota: "]
            .iter()
            .any(|words| self.message.contains(words));
        self.is_relevant() && (self.reason != FAILED_CREATE || is_of_quota)
    }
}

//! What podberth says about a policy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How podberth sees this policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the spec that this describes.
    pub observed_generation: i64,
    /// The condition Valid says whether the policy is in use, or why it is skipped.
    pub conditions: Vec<Condition>,
    /// How many namespaces the policy applies to.
    pub matched_namespaces: u32,
    /// Defaults that never apply, because a LimitRange sets its own first.
    pub hidden_defaults: Vec<String>,
    /// DaemonSets whose pods this policy's reservedTaints refuse, or would refuse if enforced.
    pub refused_daemon_sets: Vec<String>,
    /// What else keeps the policy from working as meant.
    pub warnings: Vec<String>,
    /// The above in one line.
    pub summary: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// Valid.
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False.
    pub status: String,
    /// Accepted or Invalid.
    pub reason: String,
    /// Why the policy is invalid.
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: String,
}

const VALID: &str = "Valid";

impl Condition {
    pub fn valid(problem: Option<&str>) -> Self {
        let (status, reason) =
            if problem.is_some() { ("False", "Invalid") } else { ("True", "Accepted") };
        Self {
            kind: VALID.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: problem.unwrap_or_default().to_owned(),
            last_transition_time: String::new(),
        }
    }
}

impl PolicyStatus {
    pub fn says_invalid(&self) -> bool {
        self.conditions
            .iter()
            .any(|condition| condition.kind == VALID && condition.status == "False")
    }
}

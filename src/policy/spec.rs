//! The spec of a ClusterPodPolicy or PodPolicy. Doc comments on fields become the CRD's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Headroom, Share};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::map::{Labels, ResourceList};
use crate::k8s::names::{LabelKey, LabelKeyOrEmpty, LabelValue, ObjectName};
use crate::k8s::selector::{LabelSelector, Preference, Term};
use crate::k8s::toleration::{Effect, Operator, Toleration};
use crate::k8s::{Str, pod::SecretName, quantity::Quantity};

/// The fields that a PodPolicy lacks.
pub const ADMINISTRATORS_FIELDS: [&str; 3] =
    ["namespaceSelector", "reservedTaints", "allowedTolerations"];

/// Where the selected pods go and how large they may be.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.warmSlot) || has(self.podSelector)",
    "message": "warmSlot needs a podSelector",
}]))]
pub struct PolicySpec {
    /// The namespaces that this applies to: {} for all. If absent, only those whose
    /// podberth.io/policy label names this policy.
    pub namespace_selector: Option<LabelSelector>,
    /// The pods that this applies to. If absent, all.
    pub pod_selector: Option<LabelSelector>,
    /// Among policies of one kind the higher priority is stronger, then the later name.
    pub priority: i32,
    /// Enforce (the default), or Warn to change and deny nothing and say what would happen.
    pub mode: Mode,
    /// Tolerations to add. The operator defaults to Equal and the effect to NoExecute.
    #[schemars(length(max = 64))]
    pub tolerations: Vec<PolicyToleration>,
    /// Taints to tolerate, each with the node selector that keeps the pod on those nodes.
    #[schemars(length(max = 64))]
    pub dedicated: Vec<Dedicated>,
    /// Labels that the pod's node must have.
    pub node_selector: Labels,
    /// Required terms are ANDed into each of the pod's terms. Preferred terms are added.
    pub node_affinity: NodeAffinity,
    /// For a pod whose own selector or affinity contradicts this policy: Deny (the default), or
    /// Replace to drop the pod's constraint on that label.
    pub on_conflict: OnConflict,
    /// Lets one of the selected pods at a time run on always-on nodes. Needs a podSelector.
    pub warm_slot: Option<WarmSlot>,
    /// Pull secrets to add, whatever the pod's service account.
    #[schemars(length(max = 64))]
    pub image_pull_secrets: Vec<SecretName>,
    /// Taint keys that no pod in the cluster may tolerate beyond what an administrator gave or
    /// allowed it.
    #[schemars(with = "Vec<LabelKey>", length(max = 64))]
    pub reserved_taints: Vec<Str>,
    /// Tolerations of reserved taints that the selected pods may have. They are not added, and an
    /// absent effect means every effect.
    #[schemars(length(max = 64))]
    pub allowed_tolerations: Vec<PolicyToleration>,
    /// Requests and limits to default or force. Of two rules the later is stronger.
    #[schemars(length(max = 64))]
    pub resources: Vec<ResourceRule>,
    /// What to do with a pod that is too large for every node that it can reach.
    pub fit: Option<Box<Fit>>,
    /// Learns the selected pods' memory sizes from their kills and their use.
    pub sizing: Option<Box<SizingSpec>>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SizingSpec {
    /// Advise (the default) keeps SizeRecords. Grow also gives more to a container that ran out of
    /// memory. Auto also lowers memory requests to what the group uses. Full also lowers CPU
    /// requests, and raises a memory request that is too low. "Off", in quotes, does nothing.
    /// A PodPolicy may pick a lower mode than an administrator's.
    pub mode: Option<SizingMode>,
    /// Pods that have all of these labels and annotations, with the same values, are one group.
    pub group_by: Option<GroupBy>,
    /// The most that a container may grow to. If absent, four times what its author gave it.
    pub max_memory: Option<Quantity>,
}

// Each does all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, JsonSchema, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum SizingMode {
    Off,
    Advise,
    Grow,
    Auto,
    Full,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupBy {
    /// The keys of pod labels.
    #[schemars(with = "Vec<LabelKey>", length(max = 8))]
    pub labels: Vec<Str>,
    /// The keys of pod annotations whose values have at most 253 bytes.
    #[schemars(with = "Vec<LabelKey>", length(max = 8))]
    pub annotations: Vec<Str>,
}

impl PolicySpec {
    /// Whether it has a say in which nodes a pod goes to.
    pub fn places_pods(&self) -> bool {
        !self.tolerations.is_empty()
            || !self.dedicated.is_empty()
            || !self.node_selector.is_empty()
            || self.node_affinity != NodeAffinity::default()
            || self.warm_slot.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum OnConflict {
    #[default]
    Deny,
    Replace,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.value) || !has(self.valueFromNamespaceLabel)",
        "message": "give value or valueFromNamespaceLabel, not both",
    },
    {
        "rule": "has(self.operator) && self.operator == 'Exists' ? (!has(self.value) || self.value == '') && !has(self.valueFromNamespaceLabel) : has(self.key) && self.key != ''",
        "message": "operator Exists takes no value, and an empty key needs operator Exists",
    },
    {
        "rule": "!has(self.tolerationSeconds) || !has(self.effect) || self.effect == 'NoExecute'",
        "message": "tolerationSeconds needs effect NoExecute",
    },
]))]
pub struct PolicyToleration {
    /// The taint's key. Empty, with Exists, for every key.
    #[schemars(with = "LabelKeyOrEmpty")]
    pub key: Str,
    /// Equal (the default) or Exists.
    pub operator: Option<Operator>,
    /// The taint's value.
    #[schemars(with = "Option<LabelValue>")]
    pub value: Option<Str>,
    /// Takes the value from this label of the pod's namespace. If it is missing the pod is denied.
    #[schemars(with = "Option<LabelKey>")]
    pub value_from_namespace_label: Option<Str>,
    /// The taint's effect, or "" for every effect.
    pub effect: Option<Effect>,
    /// How long the pod may stay on a node with this NoExecute taint. If absent, for ever.
    pub toleration_seconds: Option<i64>,
}

impl PolicyToleration {
    pub fn with_value(&self, value: Str, default_effect: Effect) -> Toleration {
        Toleration {
            key: self.key.clone(),
            operator: self.operator.unwrap_or(Operator::Equal),
            value,
            effect: self.effect.unwrap_or(default_effect),
            seconds: self.toleration_seconds,
        }
    }
}

impl From<Toleration> for PolicyToleration {
    fn from(toleration: Toleration) -> Self {
        Self {
            key: toleration.key,
            operator: Some(toleration.operator),
            value: Some(toleration.value),
            value_from_namespace_label: None,
            effect: Some(toleration.effect),
            toleration_seconds: toleration.seconds,
        }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.value) || !has(self.valueFromNamespaceLabel)",
    "message": "give value or valueFromNamespaceLabel, not both",
}]))]
pub struct Dedicated {
    /// The taint's key.
    #[schemars(with = "LabelKey")]
    pub key: Str,
    /// The taint's value.
    #[schemars(with = "Option<LabelValue>")]
    pub value: Option<Str>,
    /// Takes the value from this label of the pod's namespace. If it is missing the pod is denied.
    #[schemars(with = "Option<LabelKey>")]
    pub value_from_namespace_label: Option<Str>,
    /// The taint's effect: NoExecute by default, or "" for every effect.
    pub effect: Option<Effect>,
    /// The nodes' label, where it differs from their taint.
    pub node_label: Option<NodeLabel>,
}

impl Dedicated {
    pub fn toleration(&self) -> PolicyToleration {
        PolicyToleration {
            key: self.key.clone(),
            value: self.value.clone(),
            value_from_namespace_label: self.value_from_namespace_label.clone(),
            effect: self.effect,
            ..PolicyToleration::default()
        }
    }

    /// The label to select, given the taint's value.
    pub fn label(&self, taint_value: &Str) -> (Str, Str) {
        match &self.node_label {
            Some(NodeLabel { key, value }) => {
                (key.clone(), value.as_ref().unwrap_or(taint_value).clone())
            }
            None => (self.key.clone(), taint_value.clone()),
        }
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeLabel {
    /// The label's key.
    #[schemars(with = "LabelKey")]
    pub key: Str,
    /// The label's value. If absent, the taint's.
    #[schemars(with = "Option<LabelValue>")]
    pub value: Option<Str>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NodeAffinity {
    /// The nodes that the pod may go to.
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<RequiredAffinity>,
    /// The nodes that the scheduler should prefer.
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    #[schemars(length(max = 16))]
    pub preferred: Vec<Preference>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequiredAffinity {
    /// A node must match one of these.
    #[serde(rename = "nodeSelectorTerms")]
    #[schemars(length(min = 1, max = 16))]
    pub terms: Vec<Term>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WarmSlot {
    /// The key of a label that the warm nodes have, and no others.
    #[schemars(with = "LabelKey")]
    pub key: Str,
    /// That label's value.
    #[schemars(with = "LabelValue")]
    pub value: Str,
    /// One slot for each Namespace (the default), or one for the Cluster.
    #[serde(default)]
    pub scope: WarmScope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum WarmScope {
    #[default]
    Namespace,
    Cluster,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ResourceRule {
    /// Names of containers, init containers included. If absent, every regular container.
    #[schemars(with = "Option<Vec<ObjectName>>", length(min = 1, max = 64))]
    pub containers: Option<Vec<Str>>,
    /// Requests for a container that has none.
    pub default_requests: ResourceList,
    /// Limits for a container that has none.
    pub default_limits: ResourceList,
    /// Requests to set always. A lower limit is raised with them.
    pub requests: ResourceList,
    /// Limits to set always. A higher request is lowered with them.
    pub limits: ResourceList,
    /// Sizes these containers so that the whole pod takes this part of a node's room, such as 1/4.
    pub node_share: Option<Share>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Fit {
    /// For too much memory: Trim, Clamp, Warn, Deny or Ignore (the default).
    pub memory: Option<FitMode>,
    /// For too much CPU: Trim, Clamp, Warn, Deny or Ignore (the default).
    pub cpu: Option<FitMode>,
    /// Kept free on each node: a quantity, or a percentage of the room such as 2%.
    pub headroom: PerResource<Option<Headroom>>,
    /// The most that a pod may lose. Past it, Trim leaves the pod as it is and Clamp denies it. For
    /// Trim the default is 25.
    #[schemars(range(max = 100))]
    pub max_shrink_percent: Option<u8>,
}

impl Fit {
    pub fn mode(&self, resource: Resource) -> Option<FitMode> {
        PerResource { memory: self.memory, cpu: self.cpu }[resource]
    }
}

// In order of strictness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
pub enum FitMode {
    #[default]
    Ignore,
    Trim,
    Clamp,
    Warn,
    Deny,
}

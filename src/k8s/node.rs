//! Nodes: live ones, and those that a pool could add.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::amounts::{Amounts, EPHEMERAL_STORAGE, PODS, PerResource};
use super::map::{Labels, ResourceList};
use super::meta::{Annotations, annotation};
use super::selector::Requirement;
use super::toleration::{Effect, Taint};
use super::well_known::{
    Conventions, INSTANCE_TYPE, KARPENTER_POOL, ZONE, is_identity_label, is_zone_label,
};
use super::{Str, meta::Meta, quantity::Quantity};

/// How podberth knows of a node, most trusted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Live,
    Declared,
    /// In a provisioner's own objects.
    Found,
    Recorded,
}

/// A pool that its nodes name in a label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    pub name: Str,
    pub karpenter: bool,
    pub instance_type: Option<Str>,
}

/// What many nodes have in common, stored once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeProfile {
    pub labels: Labels,
    /// Temporary taints are left out.
    pub taints: Vec<Taint>,
    /// The label that names the pool, and its value.
    pub pool_label: Option<(Str, Str)>,
}

/// Equal for the nodes that share one stored profile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ProfileId(usize);

impl NodeProfile {
    pub fn pool(&self) -> Option<PoolId> {
        let (key, name) = self.pool_label.as_ref()?;
        let instance_type = self.labels.get(INSTANCE_TYPE).cloned();
        Some(PoolId { name: name.clone(), karpenter: key == KARPENTER_POOL, instance_type })
    }
}

/// What is still to be chosen for a node that does not exist yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenLabels {
    /// The zones that the node may come up in. Empty means any zone.
    pub zones: Vec<Str>,
    /// Bounds on labels that its provisioner picks.
    pub requirements: Vec<Requirement>,
    /// Whether it may be any machine within those bounds.
    pub any_machine: bool,
    /// The labels and resources of which the Cluster Autoscaler knows nothing while the pool has no node.
    pub unknown_at_zero: Vec<Str>,
}

/// What Cluster API or OpenShift made a node for.
#[derive(Clone, Debug, PartialEq)]
pub struct MachineRef {
    pub cluster: Option<Str>,
    /// The name of the Machine or of its owner. Either starts with its group's name.
    pub name: Str,
}

impl MachineRef {
    fn of(annotations: &Annotations) -> Option<Box<Self>> {
        let name = annotation::MACHINE.iter().find_map(|key| annotations.get(key))?;
        let name = name.rsplit('/').next()?.into();
        Some(Box::new(Self {
            cluster: annotations.get(annotation::CLUSTER_NAME).map(Str::from),
            name,
        }))
    }
}

/// A live node, or a pool's next one.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: Str,
    pub basis: Basis,
    pub profile: Arc<NodeProfile>,
    /// The labels of which each node has its own value.
    pub identity: Labels,
    /// None for a live node.
    pub open: Option<Box<OpenLabels>>,
    pub transient_taints: Vec<Taint>,
    pub is_ready: bool,
    pub machine: Option<Box<MachineRef>>,
    pub allocatable: Amounts,
    pub capacity: PerResource<Quantity>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WireNode {
    metadata: Meta,
    spec: WireNodeSpec,
    status: WireNodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeSpec {
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeStatus {
    allocatable: ResourceList,
    capacity: ResourceList,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCondition {
    r#type: Str,
    status: Str,
}

impl WireNode {
    pub fn into_node(self, conventions: &Conventions) -> Node {
        let Self { metadata, spec: WireNodeSpec { mut taints, unschedulable }, status } = self;
        if unschedulable || metadata.is_deleting() {
            let key = "node.kubernetes.io/unschedulable".into();
            taints.push(Taint { key, value: Str::default(), effect: Effect::NoSchedule });
        }
        let allocatable =
            if status.allocatable.is_empty() { &status.capacity } else { &status.allocatable };
        // A manifest has no conditions, and stands for a ready node.
        let is_unready =
            |condition: &WireCondition| condition.r#type == "Ready" && condition.status != "True";
        Node {
            capacity: Amounts::from(&status.capacity).cpu_and_memory,
            machine: MachineRef::of(&metadata.annotations),
            is_ready: !status.conditions.iter().any(is_unready),
            ..Node::new(
                metadata.name,
                Basis::Live,
                &metadata.labels,
                taints,
                allocatable,
                conventions,
            )
        }
    }
}

impl Node {
    pub fn new(
        name: Str,
        basis: Basis,
        labels: &Labels,
        mut taints: Vec<Taint>,
        allocatable: &ResourceList,
        conventions: &Conventions,
    ) -> Self {
        taints.sort();
        taints.dedup();
        let transient_taints =
            taints.extract_if(.., |taint| conventions.is_transient(taint)).collect();
        taints.shrink_to_fit();
        // A kubelet always reports these resources. A hand-written node that omits them is taken to
        // have enough.
        let mut amounts = Amounts::from(allocatable);
        if !allocatable.has(PODS) {
            amounts.pods = Quantity::MAX;
        }
        if basis != Basis::Live && !allocatable.has(EPHEMERAL_STORAGE) {
            amounts.other.insert(EPHEMERAL_STORAGE, Quantity::MAX);
        }
        let profile = NodeProfile {
            labels: labels.filtered(|key| !is_identity_label(key)),
            taints,
            pool_label: conventions.pool_label(labels),
        };
        let mut node = Self {
            name,
            basis,
            profile: Arc::new(profile),
            identity: labels.filtered(|key| is_identity_label(key)),
            open: None,
            transient_taints,
            is_ready: true,
            machine: None,
            allocatable: amounts,
            capacity: PerResource::default(),
        };
        if basis != Basis::Live {
            let zones = node.zone().cloned().into_iter().collect();
            node.open = Some(Box::new(OpenLabels { zones, ..OpenLabels::default() }));
        }
        node
    }

    pub fn label(&self, key: &str) -> Option<&Str> {
        self.profile.labels.get(key).or_else(|| self.identity.get(key))
    }

    pub fn labels(&self) -> impl Iterator<Item = (&Str, &Str)> + Clone {
        self.profile.labels.iter().chain(self.identity.iter())
    }

    pub fn zone(&self) -> Option<&Str> {
        let copy = || self.labels().find(|(key, _)| is_zone_label(key) && key.ends_with("/zone"));
        self.label(ZONE).or_else(|| Some(copy()?.1))
    }

    /// Whether it is live, and neither starting nor leaving.
    pub fn is_settled(&self) -> bool {
        self.basis == Basis::Live && self.is_ready && self.transient_taints.is_empty()
    }

    pub fn has_size(&self) -> bool {
        self.allocatable.cpu_and_memory.memory > Quantity::ZERO
    }

    pub fn profile_id(&self) -> ProfileId {
        ProfileId(Arc::as_ptr(&self.profile).addr())
    }

    /// The same node, with these labels kept out of its profile.
    pub fn with_identity(&self, is_identity: impl Fn(&str) -> bool) -> Self {
        let labels: Labels =
            self.labels().map(|(key, value)| (key.clone(), value.clone())).collect();
        let profile = NodeProfile {
            labels: labels.filtered(|key| !is_identity(key)),
            ..NodeProfile::clone(&self.profile)
        };
        Self {
            profile: Arc::new(profile),
            identity: labels.filtered(|key| is_identity(key)),
            ..self.clone()
        }
    }
}

//! Nodes, what their well-known labels and taints mean, and which pods they admit.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::amounts::{Amounts, EPHEMERAL_STORAGE, PODS, PerResource};
use super::map::{Labels, ResourceList};
use super::toleration::{Effect, Taint};
use super::{Str, meta::Meta, quantity::Quantity};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const KARPENTER_POOL: &str = "karpenter.sh/nodepool";
const POOL_LABELS: [&str; 6] = [
    KARPENTER_POOL,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
];

/// Whether each node has its own value for this label.
pub fn is_identity_label(key: &str) -> bool {
    matches!(
        key,
        HOSTNAME | "alpha.eksctl.io/instance-id" | "k3s.io/hostname" | "k3s.io/internal-ip"
    )
}

/// The standard zone labels, and the copies that clouds and their disk drivers add.
pub fn is_zone_label(key: &str) -> bool {
    key == "failure-domain.beta.kubernetes.io/zone"
        || key.starts_with("topology.") && (key.ends_with("/zone") || key.ends_with("/zone-id"))
}

/// Whether Karpenter picks this label's value anew for each node that it adds to a pool.
pub fn is_machine_label(key: &str) -> bool {
    let machine = [
        INSTANCE_TYPE,
        "beta.kubernetes.io/instance-type",
        "kubernetes.io/arch",
        "beta.kubernetes.io/arch",
        "karpenter.sh/capacity-type",
    ];
    let providers = ["karpenter.k8s.aws/", "karpenter.azure.com/"];
    is_zone_label(key)
        || machine.contains(&key)
        || providers.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether a taint comes and goes with a node's condition, start-up or removal.
pub fn is_transient_taint(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("", key));
    match prefix {
        "" => matches!(
            name,
            "ToBeDeletedByClusterAutoscaler" | "DeletionCandidateOfClusterAutoscaler"
        ),
        "node.kubernetes.io" => matches!(
            name,
            "not-ready"
                | "unreachable"
                | "unschedulable"
                | "memory-pressure"
                | "disk-pressure"
                | "pid-pressure"
                | "network-unavailable"
                | "out-of-service"
        ),
        "node.cloudprovider.kubernetes.io" => matches!(name, "uninitialized" | "shutdown"),
        "cloud.google.com" => name == "impending-node-termination",
        "karpenter.sh" => matches!(name, "unregistered" | "disrupted" | "disruption"),
        "ignore-taint.cluster-autoscaler.kubernetes.io"
        | "startup-taint.cluster-autoscaler.kubernetes.io"
        | "status-taint.cluster-autoscaler.kubernetes.io" => true,
        // Cilium's start-up taint, and those of the EBS, EFS and Azure disk drivers.
        _ => name == "agent-not-ready",
    }
}

/// How podberth knows of a node, most trusted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Live,
    Declared,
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
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeProfile {
    pub labels: Labels,
    /// Transient taints are left out.
    pub taints: Vec<Taint>,
}

impl NodeProfile {
    pub fn pool_label(&self) -> Option<(&'static str, &Str)> {
        POOL_LABELS
            .into_iter()
            .find_map(|key| Some((key, self.labels.get(key).filter(|name| !name.is_empty())?)))
    }

    pub fn pool(&self) -> Option<PoolId> {
        let (key, name) = self.pool_label()?;
        let instance_type = self.labels.get(INSTANCE_TYPE).cloned();
        Some(PoolId { name: name.clone(), karpenter: key == KARPENTER_POOL, instance_type })
    }
}

/// A live node, or one that a NodeShape says could exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: Str,
    pub basis: Basis,
    pub profile: Arc<NodeProfile>,
    pub identity: Labels,
    pub transient_taints: Vec<Taint>,
    pub allocatable: Amounts,
    pub capacity: PerResource<Quantity>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WireNode {
    metadata: Meta,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    allocatable: ResourceList,
    capacity: ResourceList,
}

impl WireNode {
    pub fn into_node(self, is_transient: impl Fn(&str) -> bool) -> Node {
        let Self { metadata, spec: WireSpec { mut taints, unschedulable }, status } = self;
        if unschedulable || metadata.is_deleting() {
            let key = "node.kubernetes.io/unschedulable".into();
            taints.push(Taint { key, value: Str::default(), effect: Effect::NoSchedule });
        }
        let allocatable =
            if status.allocatable.is_empty() { &status.capacity } else { &status.allocatable };
        Node {
            capacity: Amounts::from(&status.capacity).main,
            ..Node::new(
                metadata.name,
                Basis::Live,
                &metadata.labels,
                taints,
                allocatable,
                is_transient,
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
        is_transient: impl Fn(&str) -> bool,
    ) -> Self {
        taints.sort();
        taints.dedup();
        let transient_taints = taints.extract_if(.., |taint| is_transient(&taint.key)).collect();
        taints.shrink_to_fit();
        // A kubelet always reports these. What is written by hand and omits them has enough.
        let mut amounts = Amounts::from(allocatable);
        if !allocatable.has(PODS) {
            amounts.pods = Quantity::MAX;
        }
        if basis != Basis::Live && !allocatable.has(EPHEMERAL_STORAGE) {
            amounts.other.insert(EPHEMERAL_STORAGE, Quantity::MAX);
        }
        Self {
            name,
            basis,
            profile: Arc::new(NodeProfile {
                labels: labels.filtered(|key| !is_identity_label(key)),
                taints,
            }),
            identity: labels.filtered(|key| is_identity_label(key)),
            transient_taints,
            allocatable: amounts,
            capacity: PerResource::default(),
        }
    }

    pub fn label(&self, key: &str) -> Option<&Str> {
        self.profile.labels.get(key).or_else(|| self.identity.get(key))
    }

    /// A shape that names no zone may come up in any.
    pub fn leaves_open(&self, key: &str) -> bool {
        self.basis != Basis::Live && is_zone_label(key) && self.label(key).is_none()
    }
}

//! What the labels and taints of clouds, autoscalers and drivers mean.

use wildmatch::WildMatch;

use super::{Str, map::Labels, names, toleration::Taint};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const GKE_POOL: &str = "cloud.google.com/gke-nodepool";
pub const KARPENTER_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
/// Karpenter gives a node these once it has started.
pub const KARPENTER_LATE_LABELS: [&str; 2] =
    ["karpenter.sh/registered", "karpenter.sh/initialized"];
/// Stands for a pool label on a machine group whose nodes have none. Only its record has it.
pub const MACHINE_GROUP: &str = "podberth.io/machine-group";
const POOL_LABELS: [&str; 12] = [
    KARPENTER_POOL,
    GKE_POOL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
    "hypershift.openshift.io/nodePool",
    MACHINE_GROUP,
];

/// Whether each node has its own value for this label.
pub fn is_identity_label(key: &str) -> bool {
    matches!(
        key,
        HOSTNAME
            | "alpha.eksctl.io/instance-id"
            | "k3s.io/hostname"
            | "k3s.io/internal-ip"
            | "doks.digitalocean.com/node-id"
    )
}

/// The standard zone labels, and the copies that clouds and their disk drivers add.
pub fn is_zone_label(key: &str) -> bool {
    key == "failure-domain.beta.kubernetes.io/zone"
        || key.starts_with("topology.") && (key.ends_with("/zone") || key.ends_with("/zone-id"))
}

/// Whether the label follows from the machine and its place, which a provisioner picks for each node.
pub fn is_machine_label(key: &str) -> bool {
    let machine = [
        INSTANCE_TYPE,
        "beta.kubernetes.io/instance-type",
        ARCH,
        OS,
        "beta.kubernetes.io/os",
        "node.kubernetes.io/windows-build",
        "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/region",
        "beta.kubernetes.io/arch",
        CAPACITY_TYPE,
    ];
    let providers = [
        "karpenter.k8s.aws/",
        "karpenter.azure.com/",
        "eks.amazonaws.com/instance-",
        "kubernetes.azure.com/sku-",
    ];
    is_zone_label(key)
        || machine.contains(&key)
        || providers.iter().any(|prefix| key.starts_with(prefix))
}

/// Whether the platform or an agent gives a node this label, which a pool's description leaves out.
pub fn is_platform_label(key: &str) -> bool {
    match key.split_once('/').unwrap_or_default() {
        ("cloud.google.com", name) => {
            let is_described =
                matches!(name, "gke-nodepool" | "gke-spot" | "gke-preemptible" | "gke-accelerator");
            name.starts_with("gke-") && !is_described
        }
        ("kubernetes.azure.com", name) => {
            !matches!(name, "agentpool" | "scalesetpriority" | "accelerator")
        }
        ("eks.amazonaws.com", name) => name == "capacityType",
        ("node-role.kubernetes.io", name) => name == "worker",
        (prefix, _) => matches!(
            prefix,
            "iam.gke.io" | "node.openshift.io" | "feature.node.kubernetes.io" | "nvidia.com"
        ),
    }
}

/// Whether a taint comes and goes with a node's condition, start-up or removal.
fn is_transient_taint(Taint { key, value, .. }: &Taint) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("", key));
    match prefix {
        "" => matches!(
            name,
            "NodeWithImpairedVolumes"
                | "ToBeDeletedByClusterAutoscaler"
                | "DeletionCandidateOfClusterAutoscaler"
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
        "eks.amazonaws.com" => name == "nodegroup" && value == "unschedulable",
        "cni.istio.io" => name == "not-ready",
        "node.cluster.x-k8s.io" => name == "uninitialized",
        "weave.works" => name == "kured-node-reboot",
        "readiness.k8s.io" | "aws-node-termination-handler" => true,
        "cloud.google.com" => name == "impending-node-termination",
        "karpenter.sh" => matches!(name, "unregistered" | "disrupted" | "disruption"),
        "ignore-taint.cluster-autoscaler.kubernetes.io"
        | "startup-taint.cluster-autoscaler.kubernetes.io"
        | "status-taint.cluster-autoscaler.kubernetes.io" => true,
        // Cilium's start-up taint, and those of the EBS, EFS and Azure disk drivers.
        _ => name == "agent-not-ready",
    }
}

/// What a cluster's administrator adds to the lists here.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    pub transient_taints: Vec<WildMatch>,
    pub pool_labels: Vec<Str>,
}

pub fn label_key(key: &str) -> Result<Str, String> {
    names::check_key(key).map(|()| key.into())
}

impl Conventions {
    pub fn is_transient(&self, taint: &Taint) -> bool {
        is_transient_taint(taint)
            || self.transient_taints.iter().any(|glob| glob.matches(&taint.key))
    }

    /// The label that names the pool, and its value.
    pub fn pool_label(&self, labels: &Labels) -> Option<(Str, Str)> {
        let mut keys = POOL_LABELS.into_iter().chain(self.pool_labels.iter().map(Str::as_str));
        keys.find_map(|key| match labels.get(key) {
            Some(name) if !name.is_empty() => Some((key.into(), name.clone())),
            _ => None,
        })
    }
}

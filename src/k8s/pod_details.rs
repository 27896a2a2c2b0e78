//! The parts of a pod that only reports read.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use super::pod_affinity::{AffinityTerm, SpreadConstraint};
use super::pod_status::PodStatus;
use super::volume::ClaimDetails;
use super::{Str, map::Labels, selector::LabelSelector};

const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WirePodDetails")]
pub struct PodDetails {
    pub uid: Str,
    pub created: Option<Timestamp>,
    pub status: PodStatus,
    pub restart_policy: RestartPolicy,
    /// Whether the Job controller has yet to count how it ended.
    pub is_tracked_by_job: bool,
    /// The containers that a resize of their memory would restart.
    pub restarted_by_resize: Vec<Str>,
    pub is_on_host_network: bool,
    pub host_ports: Vec<HostPort>,
    /// The required terms and constraints only.
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub spread: Vec<SpreadConstraint>,
    /// Whether any term, preferred ones included, looks at other namespaces.
    pub crosses_namespaces: bool,
    pub priority: Option<i32>,
    pub priority_class: Str,
    pub never_preempts: bool,
    pub has_deadline: bool,
    pub gates: Vec<Str>,
    /// For a template: the Kueue queue that its workload names.
    pub queue: Option<Str>,
    /// For a Job's template: whether the Job is suspended.
    pub is_suspended: bool,
    /// Generic ephemeral volumes, by the volume's name.
    pub ephemeral: Vec<(Str, ClaimDetails)>,
    /// The claims from its StatefulSet's `volumeClaimTemplates`, by the claim's name.
    pub claim_templates: Vec<(Str, ClaimDetails)>,
    /// Whether it mounts a disk with no claim.
    pub has_inline_disk: bool,
    /// The drivers of its inline CSI volumes.
    pub inline_drivers: Vec<Str>,
    /// Its `emptyDir` and `hostPath` volumes, whose data stays behind if the pod moves.
    pub local_volumes: Vec<Str>,
    /// Whether it is scheduled together with other pods, or not at all.
    pub is_in_gang: bool,
    /// Whether it uses something that only a node which declares that feature can run.
    pub needs_node_features: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum RestartPolicy {
    OnFailure,
    Never,
    #[default]
    #[serde(other)]
    Always,
}

impl PodDetails {
    /// Roughly the memory that these take. A spread constraint also keeps a count for each node.
    pub fn bytes(&self) -> usize {
        const ENTRY: usize = 64;
        let mut entries = self.host_ports.len() + self.gates.len() + self.status.entries();
        entries += self.local_volumes.len() + self.inline_drivers.len();
        entries += 2 * (self.ephemeral.len() + self.claim_templates.len());
        for term in self.affinity.iter().chain(&self.anti_affinity) {
            entries += 4 + term.namespaces.len();
            let selectors = term.label_selector.iter().chain(&term.namespace_selector);
            entries += selectors.map(LabelSelector::entries).sum::<usize>();
        }
        for constraint in &self.spread {
            entries += 16 + constraint.label_selector.as_ref().map_or(0, LabelSelector::entries);
        }
        ENTRY * entries
    }

    /// Applies `matchLabelKeys` for labels that the pod's controller adds.
    pub fn narrow_to(&mut self, labels: &Labels) {
        for term in self.affinity.iter_mut().chain(&mut self.anti_affinity) {
            *term = std::mem::take(term).for_pod(labels);
        }
        for constraint in &mut self.spread {
            *constraint = std::mem::take(constraint).for_pod(labels);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostPort {
    pub port: i32,
    protocol: Str,
    /// None for every address.
    address: Option<Str>,
}

impl HostPort {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePodDetails {
    metadata: Option<WireMeta>,
    spec: WireSpecDetails,
    status: Option<PodStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMeta {
    creation_timestamp: Option<Timestamp>,
    uid: Option<Str>,
    generation: Option<i64>,
    finalizers: Option<Vec<Str>>,
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpecDetails {
    containers: Option<Vec<WireContainerDetails>>,
    init_containers: Option<Vec<WireContainerDetails>>,
    restart_policy: Option<RestartPolicy>,
    host_network: Option<bool>,
    host_users: Option<bool>,
    workload_ref: Option<IgnoredAny>,
    scheduling_group: Option<IgnoredAny>,
    affinity: Option<WireAffinityDetails>,
    topology_spread_constraints: Option<Vec<SpreadConstraint>>,
    priority: Option<i32>,
    priority_class_name: Option<Str>,
    preemption_policy: Option<Str>,
    active_deadline_seconds: Option<IgnoredAny>,
    scheduling_gates: Option<Vec<WireGate>>,
    volumes: Option<Vec<WireVolumeDetails>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireGate {
    name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainerDetails {
    name: Option<Str>,
    resize_policy: Option<Vec<WireResizePolicy>>,
    restart_policy: Option<Str>,
    restart_policy_rules: Option<Vec<WireRestartRule>>,
    ports: Option<Vec<WirePort>>,
}

impl WireContainerDetails {
    fn is_restarted_by_resize(&self) -> bool {
        let restarts = |policy: &WireResizePolicy| {
            policy.resource_name == "memory" && policy.restart_policy == "RestartContainer"
        };
        self.resize_policy.iter().flatten().any(restarts)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireResizePolicy {
    resource_name: Str,
    restart_policy: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireRestartRule {
    action: Str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePort {
    container_port: Option<i32>,
    host_port: Option<i32>,
    protocol: Option<Str>,
    #[serde(rename = "hostIP")]
    host_ip: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireAffinityDetails {
    pod_affinity: Option<WireTerms>,
    pod_anti_affinity: Option<WireTerms>,
}

#[derive(Default, Deserialize)]
struct WireTerms {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Vec<AffinityTerm>>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Option<Vec<WirePreference>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePreference {
    pod_affinity_term: AffinityTerm,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireVolumeDetails {
    name: Str,
    ephemeral: Option<WireEphemeral>,
    empty_dir: Option<IgnoredAny>,
    host_path: Option<IgnoredAny>,
    csi: Option<WireCsi>,
    #[serde(alias = "awsElasticBlockStore", alias = "azureDisk", alias = "cinder")]
    #[serde(alias = "iscsi", alias = "rbd", alias = "vsphereVolume")]
    gce_persistent_disk: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireEphemeral {
    volume_claim_template: ClaimDetails,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCsi {
    driver: Str,
}

fn host_ports(spec: &mut WireSpecDetails) -> Vec<HostPort> {
    // An init container's ports are given up before the pod runs.
    let init = spec.init_containers.take().into_iter().flatten();
    let sidecars = init.filter(|container| container.restart_policy.as_deref() == Some("Always"));
    let running = spec.containers.take().into_iter().flatten().chain(sidecars);
    let mut found = Vec::new();
    for wire in running.flat_map(|container| container.ports.unwrap_or_default()) {
        let implied = if spec.host_network == Some(true) { wire.container_port } else { None };
        if let Some(port) = wire.host_port.filter(|port| *port > 0).or(implied) {
            found.push(HostPort {
                port,
                protocol: wire.protocol.filter(|name| !name.is_empty()).unwrap_or("TCP".into()),
                address: wire.host_ip.filter(|address| !matches!(address.as_str(), "" | "0.0.0.0")),
            });
        }
    }
    found
}

impl From<WirePodDetails> for PodDetails {
    fn from(WirePodDetails { metadata, mut spec, status }: WirePodDetails) -> Self {
        let WireMeta { uid, labels, creation_timestamp, generation, finalizers } =
            metadata.unwrap_or_default();
        let mut status = status.unwrap_or_default();
        // Any resize raises the generation, so a pod at generation 1 has never been resized.
        if generation == Some(1) {
            status.kills.iter_mut().for_each(|kill| kill.may_predate_resize = false);
        }
        let containers = spec.containers.iter().chain(&spec.init_containers).flatten();
        let restarted = containers.clone().filter(|container| container.is_restarted_by_resize());
        let restarted_by_resize =
            restarted.filter_map(|container| container.name.clone()).collect();
        let mut restart_rules =
            containers.flat_map(|container| container.restart_policy_rules.iter().flatten());
        let needs_node_features = restart_rules.any(|rule| rule.action == "RestartAllContainers")
            || spec.host_network == Some(true) && spec.host_users == Some(false);
        let is_in_gang = spec.workload_ref.is_some()
            || spec.scheduling_group.is_some()
            || ["scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name"]
                .iter()
                .any(|key| labels.has(key));
        let mut details = Self {
            host_ports: host_ports(&mut spec),
            needs_node_features,
            is_in_gang,
            ..Self::default()
        };
        let WireAffinityDetails { pod_affinity, pod_anti_affinity } =
            spec.affinity.unwrap_or_default();
        for (wire, terms) in
            [(pod_affinity, &mut details.affinity), (pod_anti_affinity, &mut details.anti_affinity)]
        {
            let WireTerms { required, preferred } = wire.unwrap_or_default();
            terms.extend(required.into_iter().flatten().map(|term| term.for_pod(&labels)));
            let preferred =
                preferred.iter().flatten().map(|preference| &preference.pod_affinity_term);
            details.crosses_namespaces |=
                preferred.chain(&*terms).any(AffinityTerm::crosses_namespaces);
        }
        for volume in spec.volumes.into_iter().flatten() {
            if volume.empty_dir.is_some() || volume.host_path.is_some() {
                details.local_volumes.push(volume.name.clone());
            }
            details.inline_drivers.extend(volume.csi.map(|csi| csi.driver));
            details.has_inline_disk |= volume.gce_persistent_disk.is_some();
            details
                .ephemeral
                .extend(volume.ephemeral.map(|source| (volume.name, source.volume_claim_template)));
        }
        let spread = spec.topology_spread_constraints.into_iter().flatten();
        Self {
            uid: uid.unwrap_or_default(),
            created: creation_timestamp,
            status,
            restart_policy: spec.restart_policy.unwrap_or_default(),
            is_tracked_by_job: finalizers.iter().flatten().any(|name| name == JOB_TRACKING),
            restarted_by_resize,
            is_on_host_network: spec.host_network == Some(true),
            spread: spread
                .filter(SpreadConstraint::is_required)
                .map(|constraint| constraint.for_pod(&labels))
                .collect(),
            priority: spec.priority,
            priority_class: spec.priority_class_name.unwrap_or_default(),
            never_preempts: spec.preemption_policy.as_deref() == Some("Never"),
            has_deadline: spec.active_deadline_seconds.is_some(),
            gates: spec.scheduling_gates.into_iter().flatten().map(|gate| gate.name).collect(),
            ..details
        }
    }
}

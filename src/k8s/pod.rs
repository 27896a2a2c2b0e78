//! The parts of a pod that the decision reads. The rest is skipped, not parsed.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::image::ImageId;
use super::json::{Object, nullable};
use super::map::{Labels, ResourceList};
use super::memory_setting::Scan;
use super::meta::{Meta, annotation};
use super::pod_details::PodDetails;
use super::resources::{Container, PodResources, Requirements, Role};
use super::selector::{Preference, Term};
use super::{Str, names, quantity::Quantity, toleration::Toleration};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Object<WirePod>")]
pub struct Pod {
    pub meta: Meta,
    pub spec: Spec,
    pub parents: Parents,
    /// Succeeded or failed, and so holding nothing on its node.
    pub finished: bool,
    /// Read apart, and only for reports.
    details: Option<Arc<PodDetails>>,
}

impl Pod {
    pub fn with_details(self, details: PodDetails) -> Self {
        Self { details: Some(Arc::new(details)), ..self }
    }

    pub fn details(&self) -> &PodDetails {
        static NONE: LazyLock<PodDetails> = LazyLock::new(PodDetails::default);
        self.details.as_deref().unwrap_or(&NONE)
    }

    pub fn details_mut(&mut self) -> &mut PodDetails {
        Arc::make_mut(self.details.get_or_insert_default())
    }

    /// Roughly the memory that it takes, and so the work of trying it on one node.
    pub fn bytes(&self) -> usize {
        let labels = self.meta.labels.iter().map(|(key, value)| 48 + key.len() + value.len());
        labels.sum::<usize>()
            + 128 * self.meta.owner_references.len()
            + self.spec.bytes()
            + self.details().bytes()
    }

    /// Fails for a tenant's pod or template that is too large to keep in memory, or to try on every node.
    pub fn check_size(&self) -> Result<(), String> {
        const MAX_BYTES: usize = 64 << 10;
        if self.bytes() > MAX_BYTES {
            return Err(
                "its labels, placement, volumes and resources are over the limit of 64 KiB"
                    .to_owned(),
            );
        }
        Ok(())
    }

    /// A volume whose data an eviction would lose, unless the pod's annotations say that it may.
    pub fn local_data(&self) -> Option<&Str> {
        let annotations = &self.meta.annotations;
        if annotations.get(annotation::SAFE_TO_EVICT) == Some("true") {
            return None;
        }
        let listed = annotations.get(annotation::SAFE_VOLUMES).unwrap_or_default();
        let safe: BTreeSet<_> = listed.split(',').map(str::trim).collect();
        self.details().local_volumes.iter().find(|volume| !safe.contains(volume.as_str()))
    }

    /// Whether it waits for a node.
    pub fn is_unbound(&self) -> bool {
        self.spec.placement.node_name.is_empty() && !self.finished && !self.meta.is_deleting()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    pub placement: Placement,
    pub preferred: Vec<Preference>,
    pub anti_affinity: Vec<Value>,
    pub pull_secrets: Vec<SecretName>,
    pub sizes: PodResources,
    pub runtime_class: Str,
    pub gated: bool,
    pub scheduler_name: Str,
    /// The names of its PersistentVolumeClaims.
    pub claims: Vec<Str>,
    /// Whether it asks for a device through dynamic resource allocation.
    pub has_device_claim: bool,
    /// The size limit of its largest memory-backed emptyDir.
    pub memory_volume: Option<Quantity>,
    /// Whether it uses its host, as a network plugin or a log shipper does: `hostNetwork`,
    /// `hostPID`, a `hostPort`, a `hostPath` volume or a privileged container.
    pub is_node_agent: bool,
    pub has_host_port: bool,
    /// Of each required spread constraint, the topology key and `maxSkew`.
    pub spread: Vec<(Str, u32)>,
}

impl Spec {
    /// Roughly the memory that it takes. Its author can make that megabytes.
    pub fn bytes(&self) -> usize {
        const ENTRY: usize = 64;
        let Placement { selector, terms, tolerations, .. } = &self.placement;
        let preferred = self.preferred.iter().map(|preference| &preference.preference);
        let requirements = terms.iter().chain(preferred).flat_map(Term::requirements);
        let lists = self.sizes.requirements().flat_map(|own| [&own.requests, &own.limits]);
        let names = (selector.keys())
            .chain(tolerations.iter().map(|toleration| &toleration.key))
            .chain(
                requirements
                    .flat_map(|requirement| requirement.values.iter().chain([&requirement.key])),
            )
            .chain(lists.flat_map(ResourceList::keys))
            .chain(self.sizes.containers.iter().map(|container| &container.name))
            .chain(self.pull_secrets.iter().map(|secret| &secret.name))
            .chain(&self.claims);
        names.map(|name| ENTRY + name.len()).sum::<usize>()
            + ENTRY * terms.len()
            + self.anti_affinity.iter().map(|term| 8 * term.to_string().len()).sum::<usize>()
    }
}

/// What decides the nodes that a pod may go to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub node_name: Str,
    pub selector: Labels,
    /// Required node affinity: any one term will do, and none at all means any node.
    pub terms: Vec<Term>,
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    /// The node that the DaemonSet controller made this pod for. It writes that as the only term.
    pub fn daemon_node(&self) -> Option<&Str> {
        self.terms.first()?.fields.first()?.values.first()
    }
}

/// Which objects the pod's JSON has. A patch must create the others before it adds to them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parents {
    pub metadata: bool,
    pub affinity: bool,
    pub node_affinity: bool,
    pub required: bool,
    pub anti_affinity: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("additionalProperties" = false, "required" = ["name"]))]
pub struct SecretName {
    /// A Secret in the pod's namespace.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "names::ObjectName")]
    pub name: Str,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: super::selector::Unknown,
}

/// What a RuntimeClass adds to its pods before any webhook sees them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    overhead: Overhead,
    pub scheduling: Scheduling,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    pod_fixed: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    pub node_selector: Labels,
    tolerations: Vec<Toleration>,
}

impl RuntimeClass {
    pub fn apply(&self, spec: &mut Spec) {
        spec.sizes.overhead.fill_from(&self.overhead.pod_fixed);
        spec.placement.selector.fill_from(&self.scheduling.node_selector);
        for toleration in &self.scheduling.tolerations {
            if !spec.placement.tolerations.iter().any(|own| own.covers(toleration)) {
                spec.placement.tolerations.push(toleration.clone());
            }
        }
    }
}

#[derive(Deserialize)]
struct WirePod {
    metadata: Option<Object<Meta>>,
    spec: Object<WirePodSpec>,
    status: Option<WirePodPhase>,
}

#[derive(Deserialize)]
struct WirePodPhase {
    phase: Option<Str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePodSpec {
    containers: Option<Vec<Object<WireContainer>>>,
    init_containers: Option<Vec<Object<WireContainer>>>,
    resources: Option<Object<Requirements>>,
    #[serde(default)]
    overhead: ResourceList,
    node_name: Option<Str>,
    #[serde(default)]
    node_selector: Labels,
    affinity: Option<Object<WireAffinity>>,
    tolerations: Option<Vec<Toleration>>,
    image_pull_secrets: Option<Vec<SecretName>>,
    runtime_class_name: Option<Str>,
    scheduling_gates: Option<Vec<IgnoredAny>>,
    scheduler_name: Option<Str>,
    resource_claims: Option<Vec<IgnoredAny>>,
    volumes: Option<Vec<WirePodVolume>>,
    host_network: Option<bool>,
    #[serde(rename = "hostPID")]
    host_pid: Option<bool>,
    topology_spread_constraints: Option<Vec<WireSpread>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSpread {
    topology_key: Option<Str>,
    max_skew: Option<i32>,
    when_unsatisfiable: Option<Str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePodVolume {
    persistent_volume_claim: Option<WireClaimSource>,
    empty_dir: Option<WireEmptyDir>,
    host_path: Option<IgnoredAny>,
    #[serde(default, rename = "downwardAPI")]
    downward_api: Scan,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireClaimSource {
    claim_name: Option<Str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireEmptyDir {
    medium: Option<Str>,
    size_limit: Option<Quantity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireContainer {
    name: Option<Str>,
    image: Option<ImageId>,
    restart_policy: Option<Str>,
    #[serde(default)]
    command: Scan,
    #[serde(default)]
    args: Scan,
    #[serde(default)]
    env: Scan,
    resources: Option<Object<Requirements>>,
    ports: Option<Vec<WireHostPort>>,
    security_context: Option<WireSecurityContext>,
    startup_probe: Option<IgnoredAny>,
    liveness_probe: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireHostPort {
    host_port: Option<i32>,
}

#[derive(Deserialize)]
struct WireSecurityContext {
    privileged: Option<bool>,
}

impl WireContainer {
    fn is_privileged(&self) -> bool {
        self.security_context.as_ref().is_some_and(|context| context.privileged == Some(true))
    }

    fn has_host_port(&self) -> bool {
        self.ports.iter().flatten().any(|port| port.host_port.unwrap_or(0) > 0)
    }
}

impl WirePodSpec {
    /// On the host's network, the API server makes each port a host port.
    fn has_host_port(&self) -> bool {
        let is_on_host = self.host_network == Some(true);
        let mut containers = self.containers.iter().flatten();
        containers.any(|Object(wire)| wire.has_host_port() || is_on_host && wire.ports.is_some())
    }

    fn uses_its_host(&self) -> bool {
        let mut containers = self.containers.iter().chain(&self.init_containers).flatten();
        self.host_network == Some(true)
            || self.host_pid == Some(true)
            || self.volumes.iter().flatten().any(|volume| volume.host_path.is_some())
            || containers.any(|Object(wire)| wire.is_privileged() || wire.has_host_port())
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireAffinity {
    node_affinity: Option<Object<WireNodeAffinity>>,
    pod_anti_affinity: Option<Object<WireAntiAffinity>>,
}

#[derive(Default, Deserialize)]
struct WireNodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Object<WireRequired>>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Option<Vec<Preference>>,
}

#[derive(Default, Deserialize)]
struct WireRequired {
    #[serde(rename = "nodeSelectorTerms")]
    terms: Option<Vec<Term>>,
}

#[derive(Default, Deserialize)]
struct WireAntiAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Vec<Value>>,
}

/// Unwraps an optional object, and notes whether it was there.
fn noting<T: Default>(object: Option<Object<T>>, present: &mut bool) -> T {
    *present = object.is_some();
    object.unwrap_or_default().0
}

fn container(Object(wire): Object<WireContainer>, is_init: bool) -> Container {
    let role = match (is_init, wire.restart_policy.as_deref()) {
        (true, Some("Always")) => Role::Sidecar,
        (true, _) => Role::Init,
        (false, _) => Role::Regular,
    };
    let is_privileged = wire.is_privileged();
    let mut has_resources = false;
    let resources = noting(wire.resources, &mut has_resources);
    let memory_setting = wire.command.largest.max(wire.args.largest).max(wire.env.largest);
    Container {
        name: wire.name.unwrap_or_default(),
        role,
        resources,
        has_resources,
        image: wire.image,
        is_privileged,
        is_killed_if_slow: wire.startup_probe.is_some() || wire.liveness_probe.is_some(),
        reads_cpu_request: wire.env.names_cpu_request || wire.args.names_cpu_request,
        memory_setting,
        heap_percent: wire
            .command
            .heap_percent
            .max(wire.args.heap_percent)
            .max(wire.env.heap_percent),
        size_variables: wire.env.size_variables,
    }
}

impl From<Object<WirePod>> for Pod {
    fn from(Object(WirePod { metadata, spec: Object(spec), status }): Object<WirePod>) -> Self {
        let is_node_agent = spec.uses_its_host();
        let has_host_port = spec.has_host_port();
        let mut spread = Vec::new();
        for constraint in spec.topology_spread_constraints.unwrap_or_default() {
            if constraint.when_unsatisfiable.as_deref() != Some("ScheduleAnyway") {
                let max_skew = constraint.max_skew.unwrap_or(1).unsigned_abs();
                spread.extend(constraint.topology_key.map(|key| (key, max_skew)));
            }
        }
        let mut parents = Parents::default();
        let meta = noting(metadata, &mut parents.metadata);
        let affinity = noting(spec.affinity, &mut parents.affinity);
        let node_affinity = noting(affinity.node_affinity, &mut parents.node_affinity);
        let required = noting(node_affinity.required, &mut parents.required);
        let anti_affinity = noting(affinity.pod_anti_affinity, &mut parents.anti_affinity);
        let init =
            spec.init_containers.unwrap_or_default().into_iter().map(|wire| container(wire, true));
        let regular =
            spec.containers.unwrap_or_default().into_iter().map(|wire| container(wire, false));
        let phase = status.and_then(|status| status.phase);
        let mut containers: Vec<_> = init.chain(regular).collect();
        let mut claims = Vec::new();
        let mut memory_volume = None;
        for volume in spec.volumes.unwrap_or_default() {
            if volume.downward_api.names_cpu_request
                && let Some(first) = containers.first_mut()
            {
                first.reads_cpu_request = true;
            }
            claims.extend(volume.persistent_volume_claim.and_then(|source| source.claim_name));
            if let Some(WireEmptyDir { medium: Some(medium), size_limit }) = volume.empty_dir
                && medium == "Memory"
            {
                memory_volume = memory_volume.max(size_limit);
            }
        }
        let spec = Spec {
            claims,
            memory_volume,
            is_node_agent,
            has_host_port,
            spread,
            scheduler_name: spec.scheduler_name.unwrap_or_default(),
            has_device_claim: spec.resource_claims.is_some_and(|claims| !claims.is_empty()),
            placement: Placement {
                node_name: spec.node_name.unwrap_or_default(),
                selector: spec.node_selector,
                terms: required.terms.unwrap_or_default(),
                tolerations: spec.tolerations.unwrap_or_default(),
            },
            preferred: node_affinity.preferred.unwrap_or_default(),
            anti_affinity: anti_affinity.required.unwrap_or_default(),
            pull_secrets: spec.image_pull_secrets.unwrap_or_default(),
            sizes: PodResources {
                containers,
                pod_level: spec.resources.map(|level| level.0),
                overhead: spec.overhead,
            },
            runtime_class: spec.runtime_class_name.unwrap_or_default(),
            gated: spec.scheduling_gates.is_some_and(|gates| !gates.is_empty()),
        };
        Self {
            meta,
            spec,
            parents,
            details: None,
            finished: matches!(phase.as_deref(), Some("Succeeded" | "Failed")),
        }
    }
}

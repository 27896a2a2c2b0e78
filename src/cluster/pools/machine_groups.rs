//! Cluster API's and OpenShift's groups of Machines.

use std::sync::Arc;

use serde_json::Value;

use super::found::FoundPool;
use crate::cluster::settings::Settings;
use crate::k8s::amounts::{Amounts, EPHEMERAL_STORAGE, PODS};
use crate::k8s::json::decode_value;
use crate::k8s::map::{Labels, ResourceList};
use crate::k8s::node::{Basis, MachineRef, Node};
use crate::k8s::well_known::{ARCH, MACHINE_GROUP, OS};
use crate::k8s::{Str, quantity::Quantity, toleration::Taint};
use crate::machine::instance_type::NVIDIA_GPU;
use crate::machine::reservation::{Machine, Provider};

pub const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";
const OPENSHIFT: &str = "machine.openshift.io";
/// Cluster API passes only these labels of a Machine on to its node.
const SYNCED_DOMAINS: [&str; 3] =
    ["node-role.kubernetes.io", "node-restriction.kubernetes.io", "node.cluster.x-k8s.io"];

#[derive(Debug, PartialEq)]
pub struct MachineGroup {
    pub name: Str,
    cluster: Option<Str>,
    is_openshift: bool,
    pub has_ready_machines: bool,
    /// Its replicas, if it is not autoscaled.
    max_nodes: u32,
    taints: Vec<Taint>,
    /// Empty if they are not known.
    zones: Vec<Str>,
    /// What its annotations say, which overrides its template's status.
    own: MachineTemplate,
    /// Labels that reach its nodes, and that the autoscaler does not read.
    unannounced_labels: Vec<Str>,
    /// The name of its infrastructure template.
    pub template: Str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineTemplate {
    capacity: ResourceList,
    labels: Labels,
}

impl MachineTemplate {
    pub fn read(status: &Value) -> Result<Self, String> {
        let mut labels = Labels::default();
        for (label, field) in [(ARCH, "architecture"), (OS, "operatingSystem")] {
            if let Some(value) = status["nodeInfo"][field].as_str() {
                labels.insert(label, value.into());
            }
        }
        Ok(Self {
            capacity: decode_value(&status["capacity"])
                .map_err(|cause| format!("status.capacity: {cause}"))?,
            labels,
        })
    }
}

fn listed(text: Option<&str>) -> impl Iterator<Item = &str> {
    text.into_iter().flat_map(|text| text.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

/// A failure domain is a zone's name only on the large clouds.
fn zones(spec: &Value) -> Vec<Str> {
    let machine = &spec["template"]["spec"];
    let provider = &machine["providerSpec"]["value"];
    let mut written = vec![&provider["placement"]["availabilityZone"], &provider["zone"]];
    let kind = machine["infrastructureRef"]["kind"].as_str().unwrap_or_default();
    if ["AWS", "Azure", "GCP"].iter().any(|cloud| kind.starts_with(cloud)) {
        written.push(&machine["failureDomain"]);
        written.extend(spec["failureDomains"].as_array().into_iter().flatten());
    }
    written
        .into_iter()
        .filter_map(Value::as_str)
        .filter(|zone| !zone.is_empty())
        .map(Str::from)
        .collect()
}

impl MachineGroup {
    /// None for a MachineSet that belongs to a MachineDeployment, whose annotations it copies.
    pub fn read(name: &Str, object: &Value, is_openshift: bool) -> Result<Option<Self>, String> {
        let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        if owners.any(|owner| owner["kind"] == "MachineDeployment") {
            return Ok(None);
        }
        let annotations: Labels = decode_value(&object["metadata"]["annotations"])
            .map_err(|cause| format!("metadata.annotations.{cause}"))?;
        let annotation = |domain: &str, name: &str| {
            annotations.get(&format!("{domain}/{name}")).map(Str::as_str)
        };
        let mut own = MachineTemplate::default();
        let gpu = annotation(CAPACITY, "gpu-type").unwrap_or(NVIDIA_GPU);
        for (resource, domain, name, unit) in [
            ("cpu", OPENSHIFT, "vCPU", ""),
            ("memory", OPENSHIFT, "memoryMb", "Mi"),
            (gpu, OPENSHIFT, "GPU", ""),
            (PODS, OPENSHIFT, "maxPods", ""),
            ("cpu", CAPACITY, "cpu", ""),
            ("memory", CAPACITY, "memory", ""),
            (EPHEMERAL_STORAGE, CAPACITY, "ephemeral-disk", ""),
            (gpu, CAPACITY, "gpu-count", ""),
            (PODS, CAPACITY, "maxPods", ""),
        ] {
            if let Some(amount) = annotation(domain, name) {
                own.capacity.insert(
                    resource,
                    format!("{amount}{unit}")
                        .parse()
                        .map_err(|cause| format!("{domain}/{name}: {cause}"))?,
                );
            }
        }
        let template = &object["spec"]["template"];
        let labels = if is_openshift {
            &template["spec"]["metadata"]["labels"]
        } else {
            &template["metadata"]["labels"]
        };
        let is_synced = |key: &Str| {
            SYNCED_DOMAINS
                .iter()
                .any(|domain| key.split('/').next().is_some_and(|own| own.ends_with(domain)))
        };
        own.labels = decode_value::<Labels>(labels)?.filtered(|key| is_openshift || is_synced(key));
        let mut unannounced_labels =
            if is_openshift { Vec::new() } else { own.labels.keys().cloned().collect() };
        for label in listed(annotation(CAPACITY, "labels")) {
            let (key, value) = label.split_once('=').unwrap_or((label, ""));
            unannounced_labels.retain(|other| other != key);
            own.labels.insert(key, value.into());
        }
        let mut taints =
            decode_value::<Option<Vec<Taint>>>(&template["spec"]["taints"])?.unwrap_or_default();
        for taint in listed(annotation(CAPACITY, "taints")) {
            taints.push(taint.parse().map_err(|cause| format!("{CAPACITY}/taints: {cause}"))?);
        }
        let most = ["cluster.x-k8s.io", OPENSHIFT]
            .iter()
            .find_map(|domain| annotation(domain, "cluster-api-autoscaler-node-group-max-size"));
        let max_nodes = match most {
            Some(most) => most.parse().map_err(|cause| format!("the group's max-size: {cause}"))?,
            None => decode_value::<Option<u32>>(&object["spec"]["replicas"])?.unwrap_or(0),
        };
        Ok(Some(Self {
            name: name.clone(),
            cluster: object["spec"]["clusterName"].as_str().map(Str::from),
            is_openshift,
            has_ready_machines: object["status"]["readyReplicas"].as_u64() > Some(0),
            max_nodes,
            taints,
            zones: zones(&object["spec"]),
            own,
            unannounced_labels,
            template: template["spec"]["infrastructureRef"]["name"]
                .as_str()
                .unwrap_or_default()
                .into(),
        }))
    }

    /// Whether the group may belong to this cluster. A management cluster also holds other clusters' groups.
    pub fn is_for(&self, cluster: Option<&Str>) -> bool {
        self.cluster.is_none() || cluster.is_none() || self.cluster.as_ref() == cluster
    }

    pub fn owns(&self, machine: &MachineRef) -> bool {
        machine
            .name
            .strip_prefix(self.name.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    }

    /// Puts a node that has no pool label into this group's pool.
    pub fn adopt(&self, node: &mut Node) {
        if node.profile.pool_label.is_none() {
            Arc::make_mut(&mut node.profile).pool_label =
                Some((MACHINE_GROUP.into(), self.name.clone()));
        }
    }

    pub fn found(&self, template: Option<&MachineTemplate>, settings: &Settings) -> FoundPool {
        let MachineTemplate { mut capacity, mut labels } = self.own.clone();
        if let Some(template) = template {
            capacity.fill_from(&template.capacity);
            labels.fill_from(&template.labels);
        }
        if !labels.has(OS) {
            labels.insert(OS, "linux".into());
        }
        let allocatable = self.allocatable(&capacity).unwrap_or_default();
        let mut node = Node::new(
            self.name.clone(),
            Basis::Found,
            &labels,
            self.taints.clone(),
            &allocatable,
            &settings.conventions,
        );
        node.capacity = Amounts::from(&capacity).cpu_and_memory;
        if let Some(open) = &mut node.open {
            if open.zones.is_empty() {
                open.zones.clone_from(&self.zones);
            }
            open.unknown_at_zero.clone_from(&self.unannounced_labels);
            if !capacity.has(EPHEMERAL_STORAGE) {
                open.unknown_at_zero.push(EPHEMERAL_STORAGE.into());
            }
        }
        self.adopt(&mut node);
        FoundPool { node, max_nodes: Some(self.max_nodes), types: None }
    }

    /// An estimate. The autoscaler takes all of the memory for allocatable, which no node has.
    fn allocatable(&self, capacity: &ResourceList) -> Option<ResourceList> {
        let memory = capacity.amount("memory")?;
        let cpu = capacity.amount("cpu")?;
        let estimate =
            Machine { memory: Some(memory), cpu: Some(cpu), ..Machine::of(Provider::Openshift) }
                .estimate(None)
                .ok()?;
        let mut allocatable = capacity.clone();
        // The autoscaler keeps 100m of a new node for kube-proxy, which is less than OpenShift reserves.
        let for_kube_proxy = Quantity::MILLI.scale(100, 1);
        let left =
            if self.is_openshift { estimate.allocatable.cpu } else { cpu.less(for_kube_proxy) };
        allocatable.insert("cpu", left);
        // kubeadm reserves nothing but the eviction threshold.
        let reserved = if self.is_openshift { estimate.reserved.memory } else { Quantity::ZERO };
        allocatable
            .insert("memory", estimate.capacity.memory - estimate.eviction.memory - reserved);
        Some(allocatable)
    }
}

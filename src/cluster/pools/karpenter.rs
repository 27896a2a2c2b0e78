//! Karpenter's NodePools, on AWS, on Azure and in EKS Auto Mode.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::found::{FoundPool, StatedLabels, TypeChoices};
use crate::cluster::settings::Settings;
use crate::k8s::amounts::{EPHEMERAL_STORAGE, PerResource};
use crate::k8s::json::decode_value;
use crate::k8s::map::{Labels, ResourceList};
use crate::k8s::node::{Basis, Node, OpenLabels};
use crate::k8s::selector::{Relation, Requirement};
use crate::k8s::well_known::{CAPACITY_TYPE, KARPENTER_POOL, OS, ZONE, is_machine_label};
use crate::k8s::{Str, quantity::Quantity, toleration::Taint};
use crate::machine::index::TypeSet;
use crate::machine::instance_type::{Cloud, InstanceType};
use crate::machine::karpenter::{Eviction, Kubelet};

/// Every AKS node has these, and AKS's own DaemonSets select them.
const AKS_LABELS: [&str; 3] =
    ["kubernetes.azure.com/cluster", "kubernetes.azure.com/mode", "kubernetes.azure.com/os-sku"];

const AKS_PRIORITY_LABELS: [&str; 2] =
    ["kubernetes.azure.com/priority", "kubernetes.azure.com/scalesetpriority"];
const CAPACITY_TYPES: [&str; 3] = ["on-demand", "spot", "reserved"];

#[derive(Debug, PartialEq)]
pub struct NodePool {
    labels: Labels,
    requirements: Vec<Requirement>,
    min_values: Vec<(Str, usize)>,
    taints: Vec<Taint>,
    startup_taints: Vec<Taint>,
    /// The kind and the name of its NodeClass.
    pub class: (Str, Str),
    limits: ResourceList,
    grows: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateSpec {
    requirements: Vec<WireRequirement>,
    taints: Vec<Taint>,
    startup_taints: Vec<Taint>,
    node_class_ref: ClassRef,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClassRef {
    kind: Str,
    name: Str,
}

#[derive(Deserialize)]
struct WireRequirement {
    key: Str,
    operator: Str,
    #[serde(default)]
    values: Vec<Str>,
    #[serde(rename = "minValues")]
    min_values: Option<usize>,
}

impl WireRequirement {
    /// Kubernetes has no Gte or Lte, but its numbers are whole.
    fn read(self) -> Result<Requirement, String> {
        let (operator, shift) = match self.operator.as_str() {
            "Gte" => (Relation::Gt, -1),
            "Lte" => (Relation::Lt, 1),
            other => {
                return Ok(Requirement::new(&self.key, decode_value(&other.into())?, self.values));
            }
        };
        let bound = self
            .values
            .first()
            .and_then(|bound| bound.parse::<i64>().ok())
            .ok_or("Gte and Lte need a whole number")?;
        Ok(Requirement::new(
            &self.key,
            operator,
            vec![bound.saturating_add(shift).to_string().into()],
        ))
    }
}

impl NodePool {
    pub fn read(object: &Value) -> Result<Self, String> {
        let (spec, template) = (&object["spec"], &object["spec"]["template"]);
        let at = |path: &'static str| move |cause| format!("spec.{path}: {cause}");
        let wire: TemplateSpec = decode_value(&template["spec"]).map_err(at("template.spec"))?;
        let min_values = wire
            .requirements
            .iter()
            .filter_map(|bound| Some((bound.key.clone(), bound.min_values?)))
            .collect();
        let requirements =
            wire.requirements.into_iter().map(WireRequirement::read).collect::<Result<_, _>>();
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let is_broken = conditions
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "False");
        Ok(Self {
            labels: decode_value(&template["metadata"]["labels"])
                .map_err(at("template.metadata.labels"))?,
            requirements: requirements.map_err(at("template.spec.requirements"))?,
            min_values,
            taints: wire.taints,
            startup_taints: wire.startup_taints,
            class: (wire.node_class_ref.kind, wire.node_class_ref.name),
            limits: decode_value(&spec["limits"]).map_err(at("limits"))?,
            grows: !is_broken
                && spec["replicas"].is_null()
                && object["metadata"]["deletionTimestamp"].is_null(),
        })
    }

    pub fn left_of_limits(&self, status: &Value) -> Result<ResourceList, String> {
        let used: ResourceList = decode_value(&status["resources"])
            .map_err(|cause| format!("status.resources: {cause}"))?;
        let left = |(name, limit): (&Str, &Quantity)| {
            (name.clone(), limit.less(used.amount(name).unwrap_or_default()))
        };
        Ok(self.limits.iter().map(left).collect())
    }

    /// The node with the pool's start-up taints among its transient ones, if it has any.
    pub fn while_starting(&self, node: &Node) -> Option<Node> {
        let is_for_startup =
            |taint: &Taint| self.startup_taints.iter().any(|startup| startup.key == taint.key);
        if !node.profile.taints.iter().any(is_for_startup) {
            return None;
        }
        let mut node = node.clone();
        let taints = &mut Arc::make_mut(&mut node.profile).taints;
        node.transient_taints.extend(taints.extract_if(.., |taint| is_for_startup(taint)));
        Some(node)
    }

    /// A NodeClass that is not known has Karpenter's defaults.
    pub fn found(
        &self,
        name: &Str,
        class: Option<&NodeClass>,
        overlays: &[&NodeOverlay],
        settings: &Settings,
    ) -> FoundPool {
        let mut labels = self.labels.clone();
        let mut requirements = self.requirements.clone();
        requirements.extend(labels.iter().map(|(key, value)| Requirement::equals(key, value)));
        labels.insert(KARPENTER_POOL, name.clone());
        let os = Str::from(if class.is_some_and(|class| class.is_windows) {
            "windows"
        } else {
            "linux"
        });
        if requirements.iter().filter(|bound| bound.key == OS).all(|bound| bound.accepts(Some(&os)))
        {
            labels.insert(OS, os);
        }
        let mut kubelet = class.map_or(Some(Kubelet::default()), |class| class.kubelet.clone());
        let cloud = match self.class.0.as_str() {
            "EC2NodeClass" => Some(Cloud::Aws),
            "NodeClass" => {
                labels.insert("eks.amazonaws.com/compute-type", "auto".into());
                kubelet = Some(Kubelet {
                    is_auto_mode: true,
                    reserves_by_max_pods: true,
                    ..Kubelet::default()
                });
                Some(Cloud::Aws)
            }
            "AKSNodeClass" => {
                requirements.extend(
                    AKS_LABELS.map(|key| Requirement::new(key, Relation::Exists, Vec::new())),
                );
                let may_be = |kind: &str| {
                    self.requirements.iter().all(|bound| {
                        bound.key != CAPACITY_TYPE || bound.accepts(Some(&kind.into()))
                    })
                };
                let kinds = [("spot", "spot"), ("on-demand", "regular")]
                    .into_iter()
                    .filter(|(kind, _)| may_be(kind));
                let priorities: Vec<_> = kinds.map(|(_, priority)| Str::from(priority)).collect();
                requirements.extend(
                    AKS_PRIORITY_LABELS
                        .map(|key| Requirement::new(key, Relation::In, priorities.clone())),
                );
                Some(Cloud::Azure)
            }
            _ => None,
        };
        let listed =
            requirements.iter().find(|bound| bound.key == ZONE && bound.operator == Relation::In);
        let zones = listed.map(|bound| bound.values.clone()).unwrap_or_default();
        let mut stated = requirements.clone();
        let own_labels = labels.iter().filter(|(key, _)| *key != OS);
        stated.extend(own_labels.map(|(key, value)| Requirement::equals(key, value)));
        // Each of its nodes has these two labels, whether or not the NodePool mentions them.
        requirements.extend([
            Requirement::new(CAPACITY_TYPE, Relation::In, CAPACITY_TYPES.map(Str::from).into()),
            Requirement::new(ZONE, Relation::Exists, Vec::new()),
        ]);
        let mut node = Node::new(
            name.clone(),
            Basis::Found,
            &labels,
            self.taints.clone(),
            &ResourceList::default(),
            &settings.conventions,
        );
        let open = OpenLabels { zones, requirements, any_machine: true, ..OpenLabels::default() };
        node.open = Some(Box::new(open));
        let types = cloud.zip(kubelet).map(|(cloud, kubelet)| {
            let mut choices = TypeChoices::new(settings.catalogue.of(cloud), &node, kubelet);
            choices.stated = StatedLabels(stated);
            choices.min_values.clone_from(&self.min_values);
            choices.overlays =
                overlays.iter().filter_map(|overlay| overlay.for_pool(&node, &choices)).collect();
            self.within_limits(choices)
        });
        FoundPool { node, max_nodes: (!self.grows).then_some(0), types }
    }

    /// Karpenter launches no type whose capacity alone is over a limit.
    fn within_limits(&self, mut choices: TypeChoices) -> TypeChoices {
        if self.limits.is_empty() {
            return choices;
        }
        for (index, one) in choices.index.types.iter().enumerate() {
            if limit_passed_by(one, &self.limits).is_some() {
                choices.allowed.remove(index);
            }
        }
        choices
    }
}

/// The first of these limits that one node of the type would pass.
pub fn limit_passed_by(one: &InstanceType, limits: &ResourceList) -> Option<&'static str> {
    let capacity =
        [("cpu", one.cpu()), ("memory", one.memory().scale(925, 1000)), ("nodes", Quantity::ONE)];
    let is_over = |(name, amount): &(&str, Quantity)| {
        limits.amount(name).is_some_and(|limit| *amount > limit)
    };
    capacity.into_iter().chain(one.device()).find(is_over).map(|(name, _)| name)
}

/// Tells Karpenter of extended resources that some types have.
#[derive(Debug, PartialEq)]
pub struct NodeOverlay {
    requirements: Vec<Requirement>,
    capacity: ResourceList,
    pub weight: i64,
}

impl NodeOverlay {
    pub fn read(spec: &Value) -> Result<Self, String> {
        let wire: Option<Vec<WireRequirement>> = decode_value(&spec["requirements"])?;
        Ok(Self {
            requirements: wire
                .into_iter()
                .flatten()
                .map(WireRequirement::read)
                .collect::<Result<_, _>>()?,
            capacity: decode_value(&spec["capacity"])?,
            weight: spec["weight"].as_i64().unwrap_or(0),
        })
    }

    fn for_pool(&self, node: &Node, choices: &TypeChoices) -> Option<(TypeSet, ResourceList)> {
        let mut types = choices.index.all();
        for requirement in &self.requirements {
            let label = node.label(&requirement.key);
            if (label.is_some() || !is_machine_label(&requirement.key))
                && !requirement.accepts(label)
            {
                return None;
            }
            choices.index.narrow(&mut types, requirement);
        }
        Some((types, self.capacity.clone()))
    }
}

/// What pods may have of an EC2NodeClass's disk: Karpenter keeps 1Gi and a tenth back.
fn ephemeral_storage(spec: &Value, wire: &WireKubelet, family: &str) -> Option<Quantity> {
    if family.is_empty()
        || family.starts_with("windows")
        || family == "custom"
        || !spec["instanceStorePolicy"].is_null()
    {
        return None;
    }
    let disks = spec["blockDeviceMappings"].as_array().map_or(&[][..], Vec::as_slice);
    let device = if family.starts_with("bottlerocket") { "/dev/xvdb" } else { "/dev/xvda" };
    let root = disks
        .iter()
        .find(|disk| disk["rootVolume"] == true)
        .or(disks.iter().find(|disk| disk["deviceName"] == device));
    let size = match root {
        Some(disk) => decode_value(&disk["ebs"]["volumeSize"]).ok()?,
        None if disks.is_empty() => Quantity::whole(20 << 30),
        None => return None,
    };
    let reserved = wire.kube_reserved.amount(EPHEMERAL_STORAGE).unwrap_or(Quantity::whole(1 << 30))
        + wire.system_reserved.amount(EPHEMERAL_STORAGE).unwrap_or_default();
    let has_own_threshold = wire.eviction_hard.has("nodefs.available");
    Some(size.less(reserved + if has_own_threshold { Quantity::ZERO } else { size.scale(1, 10) }))
}

/// An EC2NodeClass or an AKSNodeClass.
#[derive(Debug, PartialEq)]
pub struct NodeClass {
    /// None if it has an expression in place of a number, which podberth does not work out.
    kubelet: Option<Kubelet>,
    is_windows: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireKubelet {
    max_pods: Option<u16>,
    pods_per_core: Option<u16>,
    kube_reserved: ResourceList,
    system_reserved: ResourceList,
    eviction_hard: Labels,
}

impl NodeClass {
    pub fn read(spec: &Value) -> Self {
        let mut terms = spec["amiSelectorTerms"].as_array().into_iter().flatten();
        let family =
            spec["amiFamily"].as_str().or_else(|| terms.find_map(|term| term["alias"].as_str()));
        let family = family.unwrap_or_default().to_lowercase();
        let is_windows = family.starts_with("windows");
        let is_bottlerocket = family.starts_with("bottlerocket");
        let kubelet = || {
            let wire =
                decode_value::<Option<WireKubelet>>(&spec["kubelet"]).ok()?.unwrap_or_default();
            let eviction = match wire.eviction_hard.get("memory.available") {
                None => None,
                Some(text) => Some(Eviction::parse(text)?),
            };
            let of_azure = spec["maxPods"].as_u64().and_then(|pods| pods.try_into().ok());
            Some(Kubelet {
                max_pods: wire.max_pods.or(of_azure).or(is_windows.then_some(110)),
                pods_per_core: if is_bottlerocket { None } else { wire.pods_per_core },
                reserves_by_max_pods: is_bottlerocket || is_windows,
                is_auto_mode: false,
                ephemeral_storage: ephemeral_storage(spec, &wire, &family),
                kube_reserved: PerResource::from_fn(|resource| {
                    wire.kube_reserved.amount(resource.name())
                }),
                system_reserved: PerResource::from_fn(|resource| {
                    wire.system_reserved.amount(resource.name())
                }),
                eviction,
            })
        };
        Self { kubelet: kubelet(), is_windows }
    }
}

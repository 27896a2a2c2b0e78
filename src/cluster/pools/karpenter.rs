//! Karpenter's NodePools, on AWS, on Azure and in EKS Auto Mode.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::found::{FoundPool, TypeChoices};
use crate::cluster::settings::Settings;
use crate::k8s::amounts::PerResource;
use crate::k8s::json::decode_value;
use crate::k8s::map::{Labels, ResourceList};
use crate::k8s::node::{Basis, Node, OpenLabels};
use crate::k8s::selector::{Relation, Requirement};
use crate::k8s::well_known::{KARPENTER_POOL, OS, ZONE};
use crate::k8s::{Str, quantity::Quantity, toleration::Taint};
use crate::machine::instance_type::{Cloud, InstanceType};
use crate::machine::karpenter::{Eviction, Kubelet};

/// Every AKS node has these, and AKS's own DaemonSets select them.
const AKS_LABELS: [&str; 3] =
    ["kubernetes.azure.com/cluster", "kubernetes.azure.com/mode", "kubernetes.azure.com/os-sku"];

#[derive(Debug, PartialEq)]
pub struct NodePool {
    labels: Labels,
    requirements: Vec<Requirement>,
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
        let requirements =
            wire.requirements.into_iter().map(WireRequirement::read).collect::<Result<_, _>>();
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let is_broken = conditions
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "False");
        Ok(Self {
            labels: decode_value(&template["metadata"]["labels"])
                .map_err(at("template.metadata.labels"))?,
            requirements: requirements.map_err(at("template.spec.requirements"))?,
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

    /// The node with the pool's start-up taints among its temporary ones, if it has any.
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
    pub fn found(&self, name: &Str, class: Option<&NodeClass>, settings: &Settings) -> FoundPool {
        let (mut labels, mut requirements) = (self.labels.clone(), self.requirements.clone());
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
                Some(Cloud::Azure)
            }
            _ => None,
        };
        let listed =
            requirements.iter().find(|bound| bound.key == ZONE && bound.operator == Relation::In);
        let zones = listed.map(|bound| bound.values.clone()).unwrap_or_default();
        let mut node = Node::new(
            name.clone(),
            Basis::Found,
            &labels,
            self.taints.clone(),
            &ResourceList::default(),
            &settings.conventions,
        );
        node.open = Some(Box::new(OpenLabels { zones, requirements, any_machine: true }));
        let types = cloud.zip(kubelet).map(|(cloud, kubelet)| {
            self.within_limits(TypeChoices::new(settings.catalogue.of(cloud), &node, kubelet))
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
    let capacity = [("cpu", one.cpu()), ("memory", one.memory().scale(925, 1000))];
    let is_over = |(name, amount): &(&str, Quantity)| {
        limits.amount(name).is_some_and(|limit| *amount > limit)
    };
    capacity.into_iter().chain(one.device()).find(is_over).map(|(name, _)| name)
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
        let (is_windows, is_bottlerocket) =
            (family.starts_with("windows"), family.starts_with("bottlerocket"));
        let kubelet = || {
            let wire =
                decode_value::<Option<WireKubelet>>(&spec["kubelet"]).ok()?.unwrap_or_default();
            let eviction = match wire.eviction_hard.get("memory.available") {
                None => None,
                Some(text) => Some(match text.strip_suffix('%') {
                    // To the kubelet, 100% turns the threshold off.
                    Some("100") => Eviction::Fixed(Quantity::ZERO),
                    Some(percent) => Eviction::Percent(percent.parse().ok()?),
                    None => Eviction::Fixed(text.parse().ok()?),
                }),
            };
            let of_azure = spec["maxPods"].as_u64().and_then(|pods| pods.try_into().ok());
            Some(Kubelet {
                max_pods: wire.max_pods.or(of_azure).or(is_windows.then_some(110)),
                pods_per_core: if is_bottlerocket { None } else { wire.pods_per_core },
                reserves_by_max_pods: is_bottlerocket || is_windows,
                is_auto_mode: false,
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

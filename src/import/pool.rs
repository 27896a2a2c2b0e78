//! A pool as any of the clouds' tools describes it, and the NodeShapes that it makes.

use serde_json::{Value, json};

use crate::k8s::well_known::{ARCH, Conventions, INSTANCE_TYPE, OS};
use crate::k8s::{Str, amounts::PerResource, map::Labels, quantity::Quantity, toleration::Taint};
use crate::machine::catalogue::Catalogue;
use crate::machine::reservation::{Machine, Provider};
use crate::machine::{instance_type::InstanceType, karpenter::Eviction};
use crate::policy::API_VERSION;
use crate::policy::shape::{Shape, ShapeSpec};

pub struct Described {
    pub name: String,
    pub machine: Machine,
    pub instance_types: Vec<Str>,
    pub labels: Labels,
    /// As `kubectl taint` takes them.
    pub taints: Vec<String>,
    pub zones: Vec<Str>,
    pub max_nodes: Option<u32>,
    /// What the kubelet keeps back, where the pool sets that itself.
    pub reservations: Reservations,
    pub taints_arm_nodes: bool,
    /// A setting that changes its nodes, and that podberth cannot work out.
    pub unusable_setting: Option<String>,
}

/// Each takes the place of the platform's own figure.
#[derive(Default)]
pub struct Reservations {
    pub kube: PerResource<Option<Quantity>>,
    pub system: PerResource<Option<Quantity>>,
    pub eviction: Option<Eviction>,
}

impl Reservations {
    fn are_the_platforms(&self) -> bool {
        self.kube == PerResource::default()
            && self.system == PerResource::default()
            && self.eviction.is_none()
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// YAML makes a number or a boolean of what a tool takes as text.
pub fn text(value: &Value) -> Str {
    match value {
        Value::String(text) => text.into(),
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        _ => Str::default(),
    }
}

pub fn texts(list: &Value) -> Vec<Str> {
    items(list).iter().map(text).collect()
}

/// Google's APIs write a number as a string, and some scripts write 30 as 30.0.
pub fn number<T: std::str::FromStr>(value: &Value) -> Option<T> {
    let text = text(value);
    text.strip_suffix(".0").unwrap_or(&text).parse().ok()
}

impl Described {
    pub fn new(provider: Provider, name: &Value, labels: &Value) -> Self {
        let written = labels.as_object().into_iter().flatten();
        let mut labels: Labels = written.map(|(key, value)| (key.into(), text(value))).collect();
        labels.insert(OS, "linux".into());
        let name = text(name).into();
        let machine = Machine::of(provider);
        Self {
            name,
            machine,
            instance_types: Vec::new(),
            labels,
            taints: Vec::new(),
            zones: Vec::new(),
            max_nodes: None,
            reservations: Reservations::default(),
            taints_arm_nodes: true,
            unusable_setting: None,
        }
    }

    pub fn label(&mut self, key: &str, value: &str) {
        self.labels.insert(key, value.into());
    }

    /// None if it is unset. One that is set and is no quantity, such as 5%, makes the pool unusable.
    pub fn quantity(&mut self, setting: &str, value: &Value, unit: &str) -> Option<Quantity> {
        let written = text(value);
        let amount = format!("{written}{unit}").parse().ok();
        if amount.is_none() && !written.is_empty() {
            self.unusable_setting = Some(format!("{setting}: {written}"));
        }
        amount
    }

    /// A quantity, or a percentage of the node's memory.
    pub fn set_eviction(&mut self, setting: &str, value: &Value) {
        let written = text(value);
        self.reservations.eviction = Eviction::parse(&written);
        if self.reservations.eviction.is_none() && !written.is_empty() {
            self.unusable_setting = Some(format!("{setting}: {written}"));
        }
    }

    pub fn label_with_name(&mut self, key: &str) {
        self.labels.insert(key, self.name.as_str().into());
    }

    /// From objects with a key, a value and an effect, which GKE and EKS spell as NO_SCHEDULE.
    pub fn add_taints(&mut self, list: &Value) {
        for taint in items(list) {
            let effect = match text(&taint["effect"]).as_str() {
                "NO_SCHEDULE" => "NoSchedule".into(),
                "NO_EXECUTE" => "NoExecute".into(),
                "PREFER_NO_SCHEDULE" => "PreferNoSchedule".into(),
                _ => text(&taint["effect"]),
            };
            self.taints.push(format!("{}={}:{effect}", text(&taint["key"]), text(&taint["value"])));
        }
    }

    /// One for each of its instance types.
    pub fn shapes(&self, catalogue: &Catalogue) -> Result<Vec<Value>, String> {
        if self.name.is_empty() {
            return Err("it has no name yet".to_owned());
        }
        if let Some(setting) = &self.unusable_setting {
            return Err(format!("podberth cannot work out what {setting} does to its nodes"));
        }
        if self.instance_types.iter().all(Str::is_empty) {
            return Err(
                "it names no instance type, as when a launch template or a selector gives it"
                    .to_owned(),
            );
        }
        self.instance_types
            .iter()
            .map(|name| {
                self.shape(&catalogue.find(self.machine.provider.clouds(), name)?, catalogue)
            })
            .collect()
    }

    fn shape(&self, known: &InstanceType, catalogue: &Catalogue) -> Result<Value, String> {
        let mut machine =
            Machine { instance_type: Some(known.name.clone()), ..self.machine.clone() };
        // The cluster's podberth may lack what --catalog added here.
        if catalogue.added().contains(known) {
            machine.memory = Some(known.memory());
            machine.cpu = Some(known.cpu());
            machine.max_pods = machine.max_pods.or(known.eni_pods);
            machine.gpus = machine.gpus.or((known.gpus > 0).then_some(known.gpus));
        }
        let mut allocatable = None;
        if !self.reservations.are_the_platforms() {
            let mut estimate = machine.estimate(Some(known))?;
            let Reservations { kube, system, eviction } = &self.reservations;
            if let Some(threshold) = eviction {
                estimate.eviction.memory = threshold.of(estimate.capacity.memory);
            }
            estimate.allocatable = PerResource::from_fn(|resource| {
                let reserved = kube[resource].unwrap_or(estimate.reserved[resource])
                    + system[resource].unwrap_or_default();
                estimate.capacity[resource].less(reserved + estimate.eviction[resource])
            });
            allocatable = Some(estimate.allocatable_list());
        }
        let mut labels = self.labels.clone();
        let mut written = self.taints.clone();
        labels.insert(ARCH, known.architecture().into());
        let has_gpus = machine.gpus.unwrap_or(known.gpus) > 0;
        match machine.provider {
            Provider::Aks | Provider::AksLegacy if has_gpus => {
                labels.insert("kubernetes.azure.com/accelerator", "nvidia".into());
                labels.insert("accelerator", "nvidia".into());
            }
            Provider::Gke => {
                written.extend(has_gpus.then(|| "nvidia.com/gpu=present:NoSchedule".to_owned()));
                written.extend(
                    (known.is_arm && self.taints_arm_nodes)
                        .then(|| format!("{ARCH}=arm64:NoSchedule")),
                );
                let series = known.name.split('-').next().filter(|series| *series != "custom");
                labels.insert("cloud.google.com/machine-family", series.unwrap_or("n1").into());
            }
            _ => {}
        }
        let mut taints = Vec::<Taint>::new();
        for text in written {
            let taint: Taint = text.parse().map_err(|cause| format!("taint {text:?}: {cause}"))?;
            // A node has one taint of a key and effect, and the pool's own comes first.
            if !taints.iter().any(|other| (&other.key, other.effect) == (&taint.key, taint.effect))
            {
                taints.push(taint);
            }
        }
        if allocatable.is_some() {
            labels.insert(INSTANCE_TYPE, known.name.clone());
        }
        let spec = ShapeSpec {
            labels,
            taints,
            machine: allocatable.is_none().then_some(machine),
            allocatable,
            zones: self.zones.clone(),
            max_nodes: self.max_nodes,
            ..ShapeSpec::default()
        };
        let name = if self.instance_types.len() > 1 {
            format!("{}-{}", self.name, known.name)
        } else {
            self.name.clone()
        };
        let name =
            name.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        let name = name.trim_matches('-');
        let shape = json!({"apiVersion": API_VERSION, "kind": "NodeShape", "metadata": {"name": name}, "spec": spec});
        Shape::read(name.into(), &shape, &Conventions::default(), catalogue)?;
        Ok(shape)
    }
}

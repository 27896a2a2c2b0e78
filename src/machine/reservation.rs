//! What each provider keeps back on a node, for a machine that has not been rented yet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::catalogue::Catalogue;
use super::instance_type::{Cloud, InstanceType, NVIDIA_GPU};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::quantity::Quantity;
use crate::k8s::{Str, json::is_default, map::ResourceList, names::LabelValue};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Provider {
    Aks,
    AksLegacy,
    Gke,
    Eks,
    Openshift,
}

impl Provider {
    /// The node label that names a pool there.
    pub fn pool_label(self) -> &'static str {
        match self {
            Self::Aks | Self::AksLegacy => "kubernetes.azure.com/agentpool",
            Self::Gke => "cloud.google.com/gke-nodepool",
            Self::Eks => "eks.amazonaws.com/nodegroup",
            Self::Openshift => "hypershift.openshift.io/nodePool",
        }
    }

    pub fn clouds(self) -> &'static [Cloud] {
        match self {
            Self::Aks | Self::AksLegacy => &[Cloud::Azure],
            Self::Gke => &[Cloud::Gcp],
            Self::Eks => &[Cloud::Aws],
            Self::Openshift => &[Cloud::Aws, Cloud::Azure, Cloud::Gcp],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.instanceType) || (has(self.memory) && has(self.cpu))",
        "message": "give instanceType, or memory and cpu",
    },
    {
        "rule": "self.provider != 'eks' || has(self.maxPods) || has(self.instanceType)",
        "message": "eks needs instanceType, or maxPods, the instance type's ENI pod limit",
    },
]))]
pub struct Machine {
    /// Whose reservations apply. aks-legacy is AKS before 1.29.
    pub provider: Provider,
    /// A type in the catalogue, which then gives the memory, the vCPUs, the GPUs and on eks the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<LabelValue>")]
    pub instance_type: Option<Str>,
    /// The machine's nominal memory, such as 16Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// The number of vCPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Quantity>,
    /// The most pods on a node. eks needs it or an instance type; aks assumes 250, its maximum.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_pods: Option<u16>,
    /// The memory that such a node reports. If absent, 92.5% of nominal, which is a lower bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Quantity>,
    /// For gke: a shared-core E2 machine.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_core: bool,
    /// NVIDIA GPUs that are attached, in place of those of the instance type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u16>,
}

/// A machine with all that its reservations depend on.
struct KnownMachine {
    provider: Provider,
    memory: Quantity,
    cpu: Quantity,
    max_pods: Option<u16>,
    capacity: Option<Quantity>,
    shared_core: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    pub capacity: PerResource<Quantity>,
    pub reserved: PerResource<Quantity>,
    pub eviction: PerResource<Quantity>,
    pub allocatable: PerResource<Quantity>,
    /// How each reservation was worked out.
    pub rule: PerResource<String>,
    /// Whether the capacity was assumed, so that a real node has more.
    pub lower_bound: bool,
    pub nominal_memory: Quantity,
    pub max_pods: Option<u16>,
    /// GPUs and the like.
    pub devices: ResourceList,
}

const MAX_CPUS: i128 = 10_000;
const AKS_MAX_PODS: u16 = 250;
/// Rates are in hundredths of a percent.
const MEMORY_RATES: [i128; 5] = [2500, 2000, 1000, 600, 200];
const AKS_CPU_RATES: [i128; 4] = [600, 400, 200, 100];
const GKE_CPU_RATES: [i128; 4] = [600, 100, 50, 25];
const CPU_BREAKS: [i128; 3] = [1000, 2000, 4000];

/// A size of which each band is charged at its own rate.
pub struct Banded {
    size: i128,
    breaks: &'static [i128],
    rates: &'static [i128],
    unit: &'static str,
}

impl Banded {
    /// Each band's width and rate.
    fn bands(&self) -> impl Iterator<Item = (i128, i128)> {
        let starts = [0].iter().chain(self.breaks);
        let ends = self.breaks.iter().chain([&i128::MAX]);
        let widths = starts.zip(ends).map(|(start, end)| self.size.min(*end) - start);
        widths.zip(self.rates.iter().copied()).filter(|(width, _)| *width > 0)
    }

    pub fn total(&self) -> i128 {
        self.bands().map(|(width, rate)| width * rate).sum::<i128>() / 10_000
    }

    fn spelt_out(&self) -> (i128, String) {
        let words = self
            .bands()
            .map(|(width, rate)| format!("{}% of {width}{}", rate as f64 / 100.0, self.unit));
        (self.total(), words.collect::<Vec<_>>().join(" + "))
    }
}

pub fn aks_legacy_memory(mib: i128) -> Banded {
    Banded { size: mib, breaks: &[4096, 8192, 16_384, 131_072], rates: &MEMORY_RATES, unit: "Mi" }
}

/// Fitted to real nodes. The GiB breaks in GKE's documentation are off by up to 163Mi.
fn gke_memory(mib: i128) -> Banded {
    Banded { size: mib, breaks: &[4000, 8000, 16_000, 128_000], rates: &MEMORY_RATES, unit: "Mi" }
}

pub fn aks_cpu(cpu: Quantity) -> Banded {
    Banded { size: cpu.millis(), breaks: &CPU_BREAKS, rates: &AKS_CPU_RATES, unit: "m" }
}

/// EKS has the same.
pub fn gke_cpu(cpu: Quantity) -> Banded {
    Banded { size: cpu.millis(), breaks: &CPU_BREAKS, rates: &GKE_CPU_RATES, unit: "m" }
}

impl Machine {
    pub fn of(provider: Provider) -> Self {
        Self {
            provider,
            instance_type: None,
            memory: None,
            cpu: None,
            max_pods: None,
            capacity: None,
            shared_core: false,
            gpus: None,
        }
    }

    /// A name that the catalogue lacks is no error where the machine is described in full.
    pub fn look_up(&self, catalogue: &Catalogue) -> Result<Option<InstanceType>, String> {
        let Some(name) = &self.instance_type else { return Ok(None) };
        match catalogue.find(self.provider.clouds(), name) {
            Err(_) if self.memory.is_some() && self.cpu.is_some() => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn estimate(&self, known: Option<&InstanceType>) -> Result<Estimate, String> {
        let memory = self.memory.or(known.map(InstanceType::memory));
        let cpu = self.cpu.or(known.map(InstanceType::cpu));
        let (memory, cpu) = memory.zip(cpu).ok_or("give instanceType, or memory and cpu")?;
        if self.max_pods == Some(0) {
            return Err("the most pods on a node must be at least 1".to_owned());
        }
        // EKS reserves by the type's ENI limit, however many pods the kubelet takes.
        let eni_pods = if self.provider == Provider::Eks {
            known.and_then(|known| known.eni_pods)
        } else {
            None
        };
        let shared_core = self.shared_core
            || self.provider == Provider::Gke && known.is_some_and(|known| known.shared_core);
        let sized = KnownMachine {
            provider: self.provider,
            memory,
            cpu,
            max_pods: eni_pods.or(self.max_pods),
            capacity: self.capacity,
            shared_core,
        };
        let attached = self.gpus.map(|count| (NVIDIA_GPU, Quantity::whole(count.into())));
        let device = attached.or(known.and_then(InstanceType::device));
        let devices = device.into_iter().map(|(name, count)| (name.into(), count)).collect();
        Ok(Estimate { max_pods: self.max_pods.or(eni_pods), devices, ..sized.estimate()? })
    }
}

impl Estimate {
    pub fn allocatable_list(&self) -> ResourceList {
        let mut list = self.devices.clone();
        list.insert("memory", self.allocatable.memory);
        list.insert("cpu", self.allocatable.cpu);
        if let Some(pods) = self.max_pods {
            list.insert("pods", Quantity::whole(pods.into()));
        }
        list
    }
}

impl KnownMachine {
    fn estimate(&self) -> Result<Estimate, String> {
        self.check()?;
        let memory = self.reserved_mib()?;
        let cpu = self.reserved_millicores();
        let assumed = || self.memory.scale(925, 1000).floor(Quantity::KI);
        let capacity = PerResource { memory: self.capacity.unwrap_or_else(assumed), cpu: self.cpu };
        let reserved = PerResource {
            memory: Quantity::MI.scale(memory.0, 1),
            cpu: Quantity::from_millis(cpu.0),
        };
        let eviction_mib = if self.provider == Provider::AksLegacy { 750 } else { 100 };
        let eviction =
            PerResource { memory: Quantity::MI.scale(eviction_mib, 1), cpu: Quantity::ZERO };
        let allocatable = PerResource::from_fn(|resource| {
            capacity[resource] - reserved[resource] - eviction[resource]
        });
        if let Some(resource) =
            Resource::ALL.into_iter().find(|resource| allocatable[*resource] <= Quantity::ZERO)
        {
            let hint =
                if resource == Resource::Memory { "; memory needs a unit, as in 16Gi" } else { "" };
            let size = PerResource { memory: self.capacity.unwrap_or(self.memory), cpu: self.cpu }
                [resource];
            return Err(format!(
                "a machine with {size} of {resource} has none left for pods{hint}"
            ));
        }
        if capacity.memory > self.memory {
            return Err(format!(
                "a capacity of {} is more than the machine's {}",
                capacity.memory, self.memory
            ));
        }
        let rule = PerResource { memory: memory.1, cpu: cpu.1 };
        Ok(Estimate {
            capacity,
            reserved,
            eviction,
            allocatable,
            rule,
            lower_bound: self.capacity.is_none(),
            nominal_memory: self.memory,
            max_pods: self.max_pods,
            devices: ResourceList::default(),
        })
    }

    fn check(&self) -> Result<(), String> {
        if self.cpu > Quantity::whole(MAX_CPUS) {
            return Err(format!(
                "cpu is a number of vCPUs, at most {MAX_CPUS}, and not {}",
                self.cpu
            ));
        }
        if self.shared_core && self.provider != Provider::Gke {
            return Err("only gke has shared cores".to_owned());
        }
        Ok(())
    }

    /// Providers work from the nominal size, not from the capacity that the node reports.
    fn reserved_mib(&self) -> Result<(i128, String), String> {
        let nominal = self.memory.count(Quantity::MI);
        Ok(match self.provider {
            Provider::AksLegacy => aks_legacy_memory(nominal).spelt_out(),
            Provider::Aks => {
                let pods = i128::from(self.max_pods.unwrap_or(AKS_MAX_PODS));
                let rule =
                    format!("the lesser of 20Mi x {pods} pods + 50Mi and 25% of {nominal}Mi");
                ((20 * pods + 50).min(nominal / 4), rule)
            }
            Provider::Gke if nominal < 1024 => (255, "fixed below 1Gi".to_owned()),
            Provider::Gke => gke_memory(nominal).spelt_out(),
            Provider::Eks => {
                let pods = self.max_pods.ok_or(
                    "eks needs the most pods on a node: the instance type's ENI pod limit",
                )?;
                (11 * i128::from(pods) + 255, format!("11Mi x {pods} pods + 255Mi"))
            }
            // The automatic sizing, which is the default from 4.21. It goes by whole GiB.
            Provider::Openshift => {
                let above = (nominal / 1024).clamp(8, 128) - 8;
                (1024 * ((150 + 6 * above) / 100), format!("1Gi + 6% of {above}Gi, in whole GiB"))
            }
        })
    }

    fn reserved_millicores(&self) -> (i128, String) {
        match self.provider {
            Provider::Aks | Provider::AksLegacy => aks_cpu(self.cpu).spelt_out(),
            Provider::Gke if self.shared_core => (1060, "fixed on shared cores".to_owned()),
            Provider::Gke | Provider::Eks => gke_cpu(self.cpu).spelt_out(),
            Provider::Openshift => (500, "fixed".to_owned()),
        }
    }
}

//! What each provider keeps back on a node, for a machine that has not been rented yet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::quantity::Quantity;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    Aks,
    AksLegacy,
    Gke,
    Eks,
    Openshift,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.provider != 'eks' || has(self.maxPods)",
    "message": "eks needs maxPods, the instance type's ENI pod limit",
}]))]
pub struct Machine {
    /// Whose reservations apply. aks-legacy is AKS before 1.29.
    #[arg(long)]
    pub provider: Provider,
    /// The machine's nominal memory, such as 16Gi.
    #[arg(long)]
    pub memory: Quantity,
    /// The number of vCPUs.
    #[arg(long)]
    pub cpu: Quantity,
    /// The most pods on a node. eks needs it; aks assumes 250, its maximum.
    #[arg(long)]
    #[schemars(range(min = 1))]
    pub max_pods: Option<u16>,
    /// The memory that such a node reports. If absent, 92.5% of nominal, which is a lower bound.
    #[arg(long)]
    pub capacity: Option<Quantity>,
    /// For gke: a shared-core E2 machine.
    #[arg(long)]
    #[serde(default)]
    pub shared_core: bool,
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
}

const MAX_CPUS: i128 = 10_000;
const AKS_MAX_PODS: u16 = 250;
/// Rates are in hundredths of a percent.
const MEMORY_RATES: [i128; 5] = [2500, 2000, 1000, 600, 200];
const AKS_CPU_RATES: [i128; 4] = [600, 400, 200, 100];
const GKE_CPU_RATES: [i128; 4] = [600, 100, 50, 25];
const CPU_BREAKS: [i128; 3] = [1000, 2000, 4000];

/// Charges each band of `size` at its own rate, and spells the sum out.
fn banded(size: i128, breaks: &[i128], rates: &[i128], unit: &str) -> (i128, String) {
    let starts = [0].iter().chain(breaks);
    let ends = breaks.iter().chain([&i128::MAX]);
    let bands = starts.zip(ends).map(|(start, end)| size.min(*end) - start).zip(rates);
    let bands: Vec<_> = bands.filter(|(width, _)| *width > 0).collect();
    let words =
        bands.iter().map(|(width, rate)| format!("{}% of {width}{unit}", **rate as f64 / 100.0));
    let total = bands.iter().map(|(width, rate)| width * **rate).sum::<i128>() / 10_000;
    (total, words.collect::<Vec<_>>().join(" + "))
}

impl Machine {
    pub fn estimate(&self) -> Result<Estimate, String> {
        self.check()?;
        let (memory, cpu) = (self.reserved_mib()?, self.reserved_millicores());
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
            Resource::ALL.into_iter().find(|each| allocatable[*each] <= Quantity::ZERO)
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
        })
    }

    fn check(&self) -> Result<(), String> {
        if self.cpu > Quantity::whole(MAX_CPUS) {
            return Err(format!(
                "cpu is a number of vCPUs, at most {MAX_CPUS}, and not {}",
                self.cpu
            ));
        }
        if self.max_pods == Some(0) {
            return Err("the most pods on a node must be at least 1".to_owned());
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
            Provider::AksLegacy => {
                banded(nominal, &[4096, 8192, 16_384, 131_072], &MEMORY_RATES, "Mi")
            }
            Provider::Aks => {
                let pods = i128::from(self.max_pods.unwrap_or(AKS_MAX_PODS));
                let rule =
                    format!("the lesser of 20Mi x {pods} pods + 50Mi and 25% of {nominal}Mi");
                ((20 * pods + 50).min(nominal / 4), rule)
            }
            Provider::Gke if nominal < 1024 => (255, "fixed below 1Gi".to_owned()),
            // Fitted to real nodes. The GiB breaks in GKE's documentation are off by up to 163Mi.
            Provider::Gke => banded(nominal, &[4000, 8000, 16_000, 128_000], &MEMORY_RATES, "Mi"),
            Provider::Eks => {
                let pods = self.max_pods.ok_or(
                    "eks needs the most pods on a node: the instance type's ENI pod limit",
                )?;
                (11 * i128::from(pods) + 255, format!("11Mi x {pods} pods + 255Mi"))
            }
            Provider::Openshift => (1024, "fixed".to_owned()),
        })
    }

    fn reserved_millicores(&self) -> (i128, String) {
        let millicores = self.cpu.millis();
        match self.provider {
            Provider::Aks | Provider::AksLegacy => {
                banded(millicores, &CPU_BREAKS, &AKS_CPU_RATES, "m")
            }
            Provider::Gke if self.shared_core => (1060, "fixed on shared cores".to_owned()),
            Provider::Gke | Provider::Eks => banded(millicores, &CPU_BREAKS, &GKE_CPU_RATES, "m"),
            Provider::Openshift => (500, "fixed".to_owned()),
        }
    }
}

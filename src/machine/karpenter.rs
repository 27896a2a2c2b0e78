//! What Karpenter predicts that a node will offer. It launches nothing for a larger pod, so this
//! counts, and not the few percent more that the node then has.

use super::instance_type::{Cloud, InstanceType};
use super::reservation::{aks_cpu, aks_legacy_memory, gke_cpu};
use crate::k8s::amounts::PerResource;
use crate::k8s::quantity::Quantity;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Eviction {
    Fixed(Quantity),
    /// Of the capacity.
    Percent(Quantity),
}

impl Eviction {
    /// As the kubelet's `evictionHard` writes it: 500Mi or 5%.
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.strip_suffix('%') {
            // To the kubelet, 100% turns the threshold off.
            Some("100") => Self::Fixed(Quantity::ZERO),
            Some(percent) => Self::Percent(percent.parse().ok()?),
            None => Self::Fixed(text.parse().ok()?),
        })
    }

    pub fn of(self, capacity: Quantity) -> Quantity {
        match self {
            Self::Fixed(amount) => amount,
            Self::Percent(percent) => capacity.scale(percent.millis(), 100_000).ceil(Quantity::ONE),
        }
    }
}

/// What a NodeClass changes of the defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kubelet {
    pub max_pods: Option<u16>,
    pub pods_per_core: Option<u16>,
    /// On Bottlerocket and Windows the reservation follows the most pods, and not the ENI limit.
    pub reserves_by_max_pods: bool,
    pub is_auto_mode: bool,
    pub kube_reserved: PerResource<Option<Quantity>>,
    pub system_reserved: PerResource<Option<Quantity>>,
    pub eviction: Option<Eviction>,
    /// What pods may have of the root disk. None if that is not known.
    pub ephemeral_storage: Option<Quantity>,
}

pub struct Prediction {
    pub capacity: PerResource<Quantity>,
    pub allocatable: PerResource<Quantity>,
    pub pods: Quantity,
}

const AUTO_MODE_PODS: i128 = 110;
const AKS_PODS: i128 = 250;

fn mib(count: i128) -> Quantity {
    Quantity::whole(count << 20)
}

/// No type with this nominal memory or less has more allocatable.
pub fn memory_ceiling(one: &InstanceType) -> Quantity {
    mib((i64::from(one.memory_mib) * 925 / 1000 + 1).into())
}

pub fn predict(one: &InstanceType, kubelet: &Kubelet) -> Prediction {
    let nominal =
        i64::from(one.memory_mib) - if one.cloud == Cloud::Aws && one.is_arm { 64 } else { 0 };
    let capacity = PerResource { memory: mib((nominal * 925 / 1000).into()), cpu: one.cpu() };
    let eni_pods = one.eni_pods.map_or(AKS_PODS, i128::from);
    let mut pods = kubelet.max_pods.map_or(eni_pods, i128::from);
    if let Some(per_core) = kubelet.pods_per_core.filter(|pods| *pods > 0) {
        pods = pods.min(i128::from(per_core) * i128::from(one.cpus));
    }
    if kubelet.is_auto_mode {
        pods = pods.min(AUTO_MODE_PODS);
    }
    let (memory, cpu, eviction) = match one.cloud {
        Cloud::Azure => {
            (aks_legacy_memory(one.memory_mib.into()).total(), aks_cpu(one.cpu()).total(), 750)
        }
        _ if kubelet.reserves_by_max_pods => (11 * pods + 255, gke_cpu(one.cpu()).total(), 100),
        _ => (11 * eni_pods + 255, gke_cpu(one.cpu()).total(), 100),
    };
    let usual = PerResource { memory: mib(memory), cpu: Quantity::from_millis(cpu) };
    let mut allocatable = PerResource::from_fn(|resource| {
        let reserved = kubelet.kube_reserved[resource].unwrap_or(usual[resource]);
        capacity[resource].less(reserved + kubelet.system_reserved[resource].unwrap_or_default())
    });
    let threshold = kubelet.eviction.map_or(mib(eviction), |own| own.of(capacity.memory));
    allocatable.memory = allocatable.memory.less(threshold);
    Prediction { capacity, allocatable, pods: Quantity::whole(pods) }
}

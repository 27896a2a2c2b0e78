//! One size of machine.

use crate::k8s::{Str, quantity::Quantity};

pub const NVIDIA_GPU: &str = "nvidia.com/gpu";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cloud {
    #[default]
    Aws,
    Azure,
    Gcp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceType {
    pub cloud: Cloud,
    pub name: Str,
    pub cpus: u32,
    /// Nominal.
    pub memory_mib: u32,
    pub is_arm: bool,
    pub shared_core: bool,
    /// On AWS, the pods that its network interfaces have addresses for.
    pub eni_pods: Option<u16>,
    pub gpus: u16,
    /// The rest is known on AWS alone, and spelt as in Karpenter's labels.
    pub gpu_maker: Str,
    pub gpu_name: Str,
    pub gpu_memory_mib: Str,
    pub neuron_devices: u16,
    pub hypervisor: Str,
    pub cpu_maker: Str,
    pub local_nvme_gb: Str,
}

impl InstanceType {
    pub fn memory(&self) -> Quantity {
        Quantity::MI.scale(self.memory_mib.into(), 1)
    }

    pub fn cpu(&self) -> Quantity {
        Quantity::whole(self.cpus.into())
    }

    pub fn architecture(&self) -> &'static str {
        if self.is_arm { "arm64" } else { "amd64" }
    }

    /// The extended resource that its accelerators are, and how many it has.
    pub fn device(&self) -> Option<(&'static str, Quantity)> {
        let (name, count) = match self.gpu_maker.as_str() {
            _ if self.gpus == 0 => ("aws.amazon.com/neuron", self.neuron_devices),
            "amd" => ("amd.com/gpu", self.gpus),
            "habana" => ("habana.ai/gaudi", self.gpus),
            _ => (NVIDIA_GPU, self.gpus),
        };
        (count > 0).then_some((name, Quantity::whole(count.into())))
    }

    /// The name less its size: r5, n2-highmem, or Es_v3.
    pub fn family(&self) -> String {
        match self.cloud {
            Cloud::Aws => self.name.split('.').next().unwrap_or_default().to_owned(),
            Cloud::Gcp => self.name.split('-').take(2).collect::<Vec<_>>().join("-"),
            Cloud::Azure => {
                let name = self.name.trim_start_matches("Standard_");
                let (size, version) = name.split_at(name.find('_').unwrap_or(name.len()));
                size.replace(|letter: char| letter.is_ascii_digit() || letter == '-', "") + version
            }
        }
    }
}

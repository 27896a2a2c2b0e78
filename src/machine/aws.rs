//! EC2's instance types.

use serde_json::Value;

use super::instance_type::{Cloud, InstanceType};
use crate::k8s::Str;

pub fn built_in() -> Vec<InstanceType> {
    include_str!("aws.csv")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(of_row)
        .collect()
}

fn of_row(line: &str) -> Option<InstanceType> {
    let mut cells = line.split(',');
    let mut next = || cells.next().unwrap_or_default();
    Some(InstanceType {
        cloud: Cloud::Aws,
        name: next().into(),
        cpus: next().parse().ok()?,
        memory_mib: next().parse().ok()?,
        is_arm: next() == "arm64",
        eni_pods: next().parse().ok(),
        hypervisor: next().into(),
        cpu_maker: next().into(),
        local_nvme_gb: next().into(),
        gpus: next().parse().unwrap_or(0),
        gpu_maker: next().into(),
        gpu_name: next().into(),
        gpu_memory_mib: next().into(),
        neuron_devices: next().parse().unwrap_or(0),
        shared_core: false,
    })
}

/// An item of `aws ec2 describe-instance-types`.
pub fn read(item: &Value) -> Option<InstanceType> {
    let number = |path: &str| item.pointer(path)?.as_u64();
    let label = |path: &str| match item.pointer(path) {
        Some(Value::String(text)) => Str::from(text.to_lowercase().replace(' ', "-")),
        Some(Value::Number(number)) => number.to_string().into(),
        _ => Str::default(),
    };
    let count = |path: &str| number(path).and_then(|count| count.try_into().ok()).unwrap_or(0);
    let card = number("/NetworkInfo/DefaultNetworkCardIndex").unwrap_or(0);
    let interfaces = number(&format!("/NetworkInfo/NetworkCards/{card}/MaximumNetworkInterfaces"))
        .or(number("/NetworkInfo/MaximumNetworkInterfaces"))?;
    let pods = interfaces
        .checked_mul(number("/NetworkInfo/Ipv4AddressesPerInterface")?.checked_sub(1)?)?
        .checked_add(2)?;
    let has_nvme = label("/InstanceStorageInfo/NvmeSupport") != "unsupported";
    let architectures = item["ProcessorInfo"]["SupportedArchitectures"].as_array();
    Some(InstanceType {
        cloud: Cloud::Aws,
        name: item["InstanceType"].as_str()?.into(),
        cpus: number("/VCpuInfo/DefaultVCpus")?.try_into().ok()?,
        memory_mib: number("/MemoryInfo/SizeInMiB")?.try_into().ok()?,
        is_arm: architectures.is_some_and(|all| all.iter().any(|name| name == "arm64")),
        eni_pods: Some(pods.try_into().ok()?),
        hypervisor: label("/Hypervisor"),
        cpu_maker: label("/ProcessorInfo/Manufacturer"),
        local_nvme_gb: if has_nvme {
            label("/InstanceStorageInfo/TotalSizeInGB")
        } else {
            Str::default()
        },
        gpus: count("/GpuInfo/Gpus/0/Count"),
        gpu_maker: label("/GpuInfo/Gpus/0/Manufacturer"),
        gpu_name: label("/GpuInfo/Gpus/0/Name"),
        gpu_memory_mib: label("/GpuInfo/Gpus/0/MemoryInfo/SizeInMiB"),
        neuron_devices: count("/NeuronInfo/NeuronDevices/0/Count"),
        shared_core: false,
    })
}

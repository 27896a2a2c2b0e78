//! AKS node pools, from `az aks nodepool list` and from Terraform.

use serde_json::Value;

use super::pool::{Described, items, number, text, texts};
use crate::k8s::{quantity::Quantity, well_known::OS};
use crate::machine::reservation::Provider;

const PRIORITY: &str = "kubernetes.azure.com/scalesetpriority";

pub fn of_cli(pool: &Value) -> Described {
    let fields = [
        "vmSize",
        "nodeLabels",
        "nodeTaints",
        "maxPods",
        "maxCount",
        "count",
        "availabilityZones",
        "scaleSetPriority",
        "osType",
        "orchestratorVersion",
    ];
    let mut described = described(pool, fields.map(|field| &pool[field]));
    let scale = &pool["virtualMachinesProfile"]["scale"];
    let profiles: Vec<_> = items(&scale["manual"])
        .iter()
        .chain(items(&scale["autoscale"]))
        .chain([&scale["autoscale"]])
        .filter(|profile| profile["size"].is_string())
        .collect();
    if !profiles.is_empty() {
        described.instance_types = profiles.iter().map(|profile| text(&profile["size"])).collect();
        described.max_nodes = profiles
            .iter()
            .map(|profile| number::<u32>(&profile["maxCount"]).or(number(&profile["count"])))
            .sum();
    }
    let kubelet = &pool["kubeletConfig"];
    described.reservations.kube.memory =
        described.quantity("kubeReserved", &kubelet["kubeReserved"]["memoryMB"], "Mi");
    described.reservations.kube.cpu =
        described.quantity("kubeReserved", &kubelet["kubeReserved"]["cpuMillicores"], "m");
    described.set_eviction(
        "hardEvictionThreshold",
        &kubelet["hardEvictionThreshold"]["memoryAvailable"],
    );
    if let Some(profile) = pool["gpuInstanceProfile"].as_str() {
        described.unusable_setting = Some(format!("gpuInstanceProfile: {profile}"));
    }
    described
}

pub fn of_terraform(pool: &Value) -> Described {
    let fields = [
        "vm_size",
        "node_labels",
        "node_taints",
        "max_pods",
        "max_count",
        "node_count",
        "zones",
        "priority",
        "os_type",
        "orchestrator_version",
    ];
    let mut described = described(pool, fields.map(|field| &pool[field]));
    if let Some(profile) = pool["gpu_instance"].as_str().filter(|profile| !profile.is_empty()) {
        described.unusable_setting = Some(format!("gpu_instance: {profile}"));
    }
    if pool["only_critical_addons_enabled"] == true {
        described.taints.push("CriticalAddonsOnly=true:NoSchedule".to_owned());
    }
    described
}

fn described(
    pool: &Value,
    [size, labels, taints, max_pods, max_count, count, zones, priority, os, version]: [&Value; 10],
) -> Described {
    let minor = text(version).split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
    let provider =
        if minor.is_some_and(|minor| minor < 29) { Provider::AksLegacy } else { Provider::Aks };
    let mut described = Described::new(provider, &pool["name"], labels);
    described.instance_types = vec![text(size)];
    described.taints = texts(taints).into_iter().map(String::from).collect();
    // Terraform writes 0 for what is unset.
    described.machine.max_pods = number(max_pods).filter(|pods| *pods > 0);
    described.max_nodes = number(max_count).filter(|most| *most > 0).or(number(count));
    described.zones = texts(zones);
    described.label_with_name("agentpool");
    described.label_with_name("kubernetes.azure.com/agentpool");
    if let Some(mode) = pool["mode"].as_str() {
        described.label("kubernetes.azure.com/mode", &mode.to_lowercase());
    }
    if os == "Windows" {
        described.label(OS, "windows");
        described.reservations.system.memory = Some(Quantity::whole(2 << 30));
    }
    if priority == "Spot" {
        described.label(PRIORITY, "spot");
        described.label("kubernetes.azure.com/priority", "spot");
        described.taints.push(format!("{PRIORITY}=spot:NoSchedule"));
    }
    described
}

//! EKS node groups, from `aws eks describe-nodegroup`, from eksctl's file and from Terraform.

use serde_json::Value;

use super::pool::{Described, items, number, text, texts};
use crate::k8s::{amounts::Resource, well_known::OS};
use crate::machine::reservation::Provider;

const NODE_GROUP: &str = "eks.amazonaws.com/nodegroup";
const CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";

pub fn of_cli(group: &Value) -> Described {
    let fields = ["nodegroupName", "instanceTypes", "taints", "capacityType", "amiType"];
    managed(group, fields.map(|field| &group[field]), &group["scalingConfig"]["maxSize"])
}

pub fn of_terraform(group: &Value) -> Described {
    let fields = ["node_group_name", "instance_types", "taint", "capacity_type", "ami_type"];
    managed(group, fields.map(|field| &group[field]), &group["scaling_config"][0]["max_size"])
}

fn managed(
    group: &Value,
    [name, types, taints, capacity_type, image]: [&Value; 5],
    max_size: &Value,
) -> Described {
    let mut described = named(name, &group["labels"], image);
    described.instance_types = texts(types);
    described.max_nodes = number(max_size);
    described.add_taints(taints);
    described.label_with_name(NODE_GROUP);
    described.label(CAPACITY_TYPE, capacity_type.as_str().unwrap_or("ON_DEMAND"));
    described
}

fn named(name: &Value, labels: &Value, image: &Value) -> Described {
    let mut described = Described::new(Provider::Eks, name, labels);
    if text(image).to_lowercase().starts_with("windows") {
        described.label(OS, "windows");
    }
    described
}

pub fn of_eksctl(config: &Value) -> Vec<Described> {
    let mut all = Vec::new();
    for group in items(&config["nodeGroups"]) {
        let mut described = of_eksctl_group(group, config);
        let mix = &group["instancesDistribution"];
        // A group that mixes the two has nodes of either.
        match (
            number(&mix["onDemandBaseCapacity"]).unwrap_or(0),
            number(&mix["onDemandPercentageAboveBaseCapacity"]).unwrap_or(100),
        ) {
            (0_u32, 0_u32) => described.label("node-lifecycle", "spot"),
            (_, 100) => described.label("node-lifecycle", "on-demand"),
            _ => {}
        }
        all.push(described);
    }
    for group in items(&config["managedNodeGroups"]) {
        let mut described = of_eksctl_group(group, config);
        described.label_with_name(NODE_GROUP);
        described.label(CAPACITY_TYPE, if group["spot"] == true { "SPOT" } else { "ON_DEMAND" });
        all.push(described);
    }
    all
}

fn of_eksctl_group(group: &Value, config: &Value) -> Described {
    let mut described = named(&group["name"], &group["labels"], &group["amiFamily"]);
    described.instance_types =
        [&group["instanceTypes"], &group["instancesDistribution"]["instanceTypes"]]
            .into_iter()
            .flat_map(texts)
            .collect();
    if described.instance_types.is_empty()
        && group["instanceSelector"].is_null()
        && group["launchTemplate"].is_null()
    {
        // This is eksctl's default.
        described.instance_types.push(group["instanceType"].as_str().unwrap_or("m5.large").into());
    }
    described.add_taints(&group["taints"]);
    for (key, rest) in group["taints"].as_object().into_iter().flatten() {
        described.taints.push(format!("{key}={}", text(rest)));
    }
    described.machine.max_pods = number(&group["maxPodsPerNode"]).filter(|pods| *pods > 0);
    let kubelet = &group["kubeletExtraConfig"];
    for resource in Resource::ALL {
        described.reservations.kube[resource] =
            described.quantity("kubeReserved", &kubelet["kubeReserved"][resource.name()], "");
        described.reservations.system[resource] =
            described.quantity("systemReserved", &kubelet["systemReserved"][resource.name()], "");
    }
    described.set_eviction("evictionHard", &kubelet["evictionHard"]["memory.available"]);
    described.max_nodes = number(&group["maxSize"]);
    described.zones = texts(&group["availabilityZones"]);
    described.label_with_name("alpha.eksctl.io/nodegroup-name");
    if let Some(cluster) = config["metadata"]["name"].as_str() {
        described.label("alpha.eksctl.io/cluster-name", cluster);
    }
    described
}

//! GKE node pools, from `gcloud container node-pools list` and from Terraform.

use serde_json::Value;

use super::pool::{Described, number, text, texts};
use crate::k8s::well_known::{GKE_POOL, OS};
use crate::machine::reservation::Provider;

const SANDBOX: &str = "sandbox.gke.io/runtime";

pub fn of_cli(pool: &Value) -> Described {
    let config = &pool["config"];
    let scaling = &pool["autoscaling"];
    let mut described = described(pool, config, &config["machineType"], &config["imageType"]);
    described.add_taints(&config["taints"]);
    add_features(
        &mut described,
        &config["workloadMetadataConfig"]["mode"],
        &config["sandboxConfig"]["type"],
    );
    described.machine.max_pods = number(&pool["maxPodsConstraint"]["maxPodsPerNode"]);
    described.zones = texts(&pool["locations"]);
    set_max_nodes(&mut described, &scaling["totalMaxNodeCount"], &scaling["maxNodeCount"]);
    described.taints_arm_nodes = config["taintConfig"]["architectureTaintBehavior"] != "NONE";
    let gpu = &config["accelerators"][0];
    partition(&mut described, &gpu["gpuPartitionSize"]);
    attach(
        &mut described,
        &gpu["acceleratorType"],
        &gpu["acceleratorCount"],
        &gpu["gpuSharingConfig"]["maxSharedClientsPerGpu"],
    );
    described
}

pub fn of_terraform(pool: &Value) -> Described {
    let config = &pool["node_config"][0];
    let scaling = &pool["autoscaling"][0];
    let mut described = described(pool, config, &config["machine_type"], &config["image_type"]);
    described.add_taints(&config["taint"]);
    add_features(
        &mut described,
        &config["workload_metadata_config"][0]["mode"],
        &config["sandbox_config"][0]["sandbox_type"],
    );
    described.machine.max_pods = number(&pool["max_pods_per_node"]).filter(|pods| *pods > 0);
    described.zones = texts(&pool["node_locations"]);
    set_max_nodes(&mut described, &scaling["total_max_node_count"], &scaling["max_node_count"]);
    described.taints_arm_nodes = config["taint_config"][0]["architecture_taint_behavior"] != "NONE";
    let gpu = &config["guest_accelerator"][0];
    partition(&mut described, &gpu["gpu_partition_size"]);
    attach(
        &mut described,
        &gpu["type"],
        &gpu["count"],
        &gpu["gpu_sharing_config"][0]["max_shared_clients_per_gpu"],
    );
    described
}

fn described(pool: &Value, config: &Value, machine_type: &Value, image: &Value) -> Described {
    let mut described = Described::new(Provider::Gke, &pool["name"], &config["labels"]);
    described.instance_types = vec![text(machine_type)];
    described.label_with_name(GKE_POOL);
    for kind in ["spot", "preemptible"].into_iter().filter(|kind| config[kind] == true) {
        described.label(&format!("cloud.google.com/gke-{kind}"), "true");
    }
    if text(image).to_lowercase().starts_with("windows") {
        described.label(OS, "windows");
        described.taints.push("node.kubernetes.io/os=windows:NoSchedule".to_owned());
    }
    described
}

fn add_features(described: &mut Described, metadata_mode: &Value, sandbox: &Value) {
    if metadata_mode == "GKE_METADATA" {
        described.label("iam.gke.io/gke-metadata-server-enabled", "true");
    }
    if text(sandbox).eq_ignore_ascii_case("gvisor") {
        described.label(SANDBOX, "gvisor");
        described.taints.push(format!("{SANDBOX}=gvisor:NoSchedule"));
    }
}

/// Where the zones are not given, a maximum for each says nothing of the whole.
fn set_max_nodes(described: &mut Described, total: &Value, per_zone: &Value) {
    let in_all_zones = number::<u32>(per_zone)
        .and_then(|most| most.checked_mul(described.zones.len().try_into().ok()?));
    described.max_nodes =
        [number(total), in_all_zones].into_iter().flatten().find(|most| *most > 0);
}

/// A partition's name starts with how many of a GPU's seven slices it takes.
fn partition(described: &mut Described, size: &Value) {
    let parts = match text(size).as_str() {
        "" => return,
        "1g.5gb" | "1g.10gb" | "1g.18gb" | "1g.23gb" => 7,
        "2g.10gb" | "2g.20gb" | "2g.35gb" => 3,
        "3g.20gb" | "3g.40gb" | "3g.71gb" => 2,
        "7g.40gb" | "7g.80gb" | "7g.141gb" => 1,
        other => {
            return described.unusable_setting = Some(format!("the GPU partition size {other}"));
        }
    };
    described.machine.gpus = Some(parts);
    described.label("cloud.google.com/gke-gpu-partition-size", &text(size));
}

fn attach(described: &mut Described, kind: &Value, count: &Value, sharers: &Value) {
    if let Some(count) = number::<u16>(count).filter(|count| *count > 0) {
        let parts = described.machine.gpus.unwrap_or(1);
        described.machine.gpus =
            Some(count.saturating_mul(parts).saturating_mul(number(sharers).unwrap_or(1).max(1)));
        described.label("cloud.google.com/gke-accelerator", &text(kind));
    }
}

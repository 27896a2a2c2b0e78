//! The pools in `terraform show -json`, of a state or a plan.

use serde_json::Value;

use super::pool::{Described, items};
use super::{aks, eks, gke};

pub fn pools(output: &Value) -> Vec<Described> {
    let mut modules =
        vec![&output.get("planned_values").unwrap_or(&output["values"])["root_module"]];
    let mut pools = Vec::new();
    let mut inline = Vec::new();
    while let Some(module) = modules.pop() {
        modules.extend(items(&module["child_modules"]));
        for resource in
            items(&module["resources"]).iter().filter(|resource| resource["mode"] != "data")
        {
            let values = &resource["values"];
            match resource["type"].as_str().unwrap_or_default() {
                "azurerm_kubernetes_cluster" => {
                    pools.extend(items(&values["default_node_pool"]).iter().map(aks::of_terraform))
                }
                "azurerm_kubernetes_cluster_node_pool" => pools.push(aks::of_terraform(values)),
                "google_container_cluster" => {
                    inline.extend(items(&values["node_pool"]).iter().map(gke::of_terraform))
                }
                "google_container_node_pool" => pools.push(gke::of_terraform(values)),
                "aws_eks_node_group" => pools.push(eks::of_terraform(values)),
                _ => {}
            }
        }
    }
    // A cluster's state also lists the pools that are resources of their own.
    inline.retain(|pool| !pools.iter().any(|other| other.name == pool.name));
    pools.extend(inline);
    pools
}

//! The Cluster Autoscaler's status, which lists its groups, those at zero included.

use serde_json::Value;

use crate::cluster::workloads::AutoscalerGroup;
use crate::k8s::meta::Key;
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::Store;

pub static KIND: Kind = Kind {
    name: "ConfigMap",
    api_version: "v1",
    is_namespaced: true,
    need: Need::One { namespace: "kube-system", name: "cluster-autoscaler-status" },
    snapshot: &[("data", Fields(&[("status", All)]))],
    set,
};

fn set(store: &mut Store, _: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let (Some(workloads), Some(object)) = (&mut store.workloads, decoded::<Value>(json)?) else {
        return Ok(());
    };
    let text = object["data"]["status"].as_str().unwrap_or_default();
    let status: Value = serde_saphyr::from_str(text).unwrap_or_default();
    let mut groups = Vec::new();
    for group in status["nodeGroups"].as_array().into_iter().flatten() {
        let max_nodes = group["health"]["maxSize"].as_u64().and_then(|most| most.try_into().ok());
        groups.extend(
            group["name"].as_str().map(|name| AutoscalerGroup { name: name.into(), max_nodes }),
        );
    }
    // Before 1.30 the status was free text.
    if groups.is_empty() {
        let names = text.lines().filter_map(|line| line.trim().strip_prefix("Name:"));
        groups.extend(
            names.map(|name| AutoscalerGroup { name: name.trim().into(), max_nodes: None }),
        );
    }
    workloads.autoscaler_groups = groups;
    Ok(())
}

//! Kueue's Workloads, queues and ResourceFlavors.

use serde_json::Value;

use crate::cluster::{kueue::QueueStatus, workloads::Workloads};
use crate::k8s::json::decode_value;
use crate::k8s::meta::{Key, Meta};
use crate::k8s::{Str, text::printable};
use crate::source::kind::{Flaw, Keep, Keep::All, Keep::Fields, Kind, Need, pruned};
use crate::source::store::Store;

macro_rules! kind {
    ($item:ident, $name:literal, $is_namespaced:literal, $snapshot:expr, $add:expr) => {
        pub static $item: Kind = Kind {
            name: $name,
            api_version: "kueue.x-k8s.io/v1beta2",
            is_namespaced: $is_namespaced,
            need: Need::Reports,
            snapshot: $snapshot,
            set: |store, key, json| set(store, key, json, $add),
        };
    };
}

const WORKLOAD_STATUS: Keep = Fields(&[
    ("conditions", Fields(&[("type", All), ("status", All), ("message", All)])),
    ("admission", Fields(&[("podSetAssignments", Fields(&[("flavors", All)]))])),
]);
const RESOURCE_GROUPS: Keep =
    Fields(&[("coveredResources", All), ("flavors", Fields(&[("name", All)]))]);

kind!(
    WORKLOAD,
    "Workload",
    true,
    &[("spec", Fields(&[("queueName", All)])), ("status", WORKLOAD_STATUS)],
    add_workload
);
kind!(LOCAL_QUEUE, "LocalQueue", true, &[("spec", Fields(&[("clusterQueue", All)]))], add_queue);
kind!(
    CLUSTER_QUEUE,
    "ClusterQueue",
    false,
    &[("spec", Fields(&[("resourceGroups", RESOURCE_GROUPS)]))],
    add_cluster_queue
);
kind!(FLAVOR, "ResourceFlavor", false, &[("spec", All)], add_flavor);

type Add = fn(&mut Workloads, &Key, &Value) -> Result<(), String>;

fn set(store: &mut Store, key: &Key, json: Option<&str>, add: Add) -> Result<(), Flaw> {
    if let Some(workloads) = &mut store.workloads
        && let Some(object) = pruned(json)?
    {
        add(workloads, key, &object)?;
    }
    Ok(())
}

fn text(value: &Value) -> Str {
    value.as_str().unwrap_or_default().into()
}

pub fn add_workload(workloads: &mut Workloads, key: &Key, object: &Value) -> Result<(), String> {
    let status = &object["status"];
    let find = |(name, state): (&str, &str)| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let found = conditions.find(|own| own["type"] == name && own["status"] == state)?;
        let mut words = format!("{name} is {state}: {}", text(&found["message"]));
        printable(&mut words);
        Some(words)
    };
    if find(("Finished", "True")).is_some() {
        return Ok(());
    }
    let most_telling_first = [
        ("Admitted", "True"),
        ("QuotaReserved", "False"),
        ("Admitted", "False"),
        ("QuotaReserved", "True"),
    ];
    let pod_sets = status["admission"]["podSetAssignments"].as_array().into_iter().flatten();
    let by_resource = pod_sets.filter_map(|pod_set| pod_set["flavors"].as_object());
    let mut flavors: Vec<_> = by_resource.flat_map(|flavors| flavors.values().map(text)).collect();
    flavors.sort();
    flavors.dedup();
    let admission = QueueStatus {
        workload: key.name.clone(),
        queue: text(&object["spec"]["queueName"]),
        condition: most_telling_first.into_iter().find_map(find),
        flavors,
    };
    for owner in decode_value::<Meta>(&object["metadata"])?.owner_references {
        let owner_key = Key { namespace: key.namespace.clone(), name: owner.name };
        workloads.kueue.admissions.insert((owner_key, owner.kind), admission.clone());
    }
    Ok(())
}

fn add_queue(workloads: &mut Workloads, key: &Key, object: &Value) -> Result<(), String> {
    workloads.kueue.local_queues.insert(key.clone(), text(&object["spec"]["clusterQueue"]));
    Ok(())
}

fn add_cluster_queue(workloads: &mut Workloads, key: &Key, object: &Value) -> Result<(), String> {
    let groups: Option<_> = decode_value(&object["spec"]["resourceGroups"])?;
    workloads.kueue.cluster_queues.insert(key.name.clone(), groups.unwrap_or_default());
    Ok(())
}

fn add_flavor(workloads: &mut Workloads, key: &Key, object: &Value) -> Result<(), String> {
    let flavor: Option<_> = decode_value(&object["spec"])?;
    workloads.kueue.flavors.insert(key.name.clone(), flavor.unwrap_or_default());
    Ok(())
}

//! CSINodes, for the drivers that a node has and how many volumes each attaches.

use serde_json::Value;

use crate::k8s::meta::Key;
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::Store;

pub static KIND: Kind = Kind {
    name: "CSINode",
    api_version: "storage.k8s.io/v1",
    is_namespaced: false,
    need: Need::Reports,
    snapshot: &[("spec", Fields(&[("drivers", Fields(&[("name", All), ("allocatable", All)]))]))],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    if let Some(workloads) = &mut store.workloads
        && let Some(object) = decoded::<Value>(json)?
    {
        let with_limit = |driver: &Value| {
            let limit =
                driver["allocatable"]["count"].as_u64().and_then(|count| count.try_into().ok());
            Some((driver["name"].as_str()?.into(), limit))
        };
        let drivers = object["spec"]["drivers"].as_array().into_iter().flatten();
        workloads.csi_drivers.insert(key.name.clone(), drivers.filter_map(with_limit).collect());
    }
    Ok(())
}

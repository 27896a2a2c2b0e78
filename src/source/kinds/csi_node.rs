//! CSINodes, for how many volumes a node can attach.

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
        let limit = |driver: &Value| {
            Some((
                driver["name"].as_str()?.into(),
                driver["allocatable"]["count"].as_u64()?.try_into().ok()?,
            ))
        };
        let drivers = object["spec"]["drivers"].as_array().into_iter().flatten();
        workloads.attach_limits.insert(key.name.clone(), drivers.filter_map(limit).collect());
    }
    Ok(())
}

//! DeviceClasses, which may hand out an extended resource that no node lists.

use serde_json::Value;

use crate::k8s::{Str, meta::Key};
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::{Store, keys_of, put_shared};

pub static KIND: Kind = Kind {
    name: "DeviceClass",
    api_version: "resource.k8s.io/v1",
    is_namespaced: false,
    need: Need::Optional(|store| keys_of(store.view.device_classes.keys())),
    snapshot: &[("spec", Fields(&[("extendedResourceName", All)]))],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let class = decoded::<Value>(json)?.unwrap_or_default();
    let resource = class["spec"]["extendedResourceName"].as_str().map(Str::from);
    if put_shared(&mut store.view.device_classes, &key.name, resource) {
        store.view_changed();
    }
    Ok(())
}

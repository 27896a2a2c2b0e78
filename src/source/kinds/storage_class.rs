//! StorageClasses.

use crate::k8s::meta::Key;
use crate::source::kind::{Flaw, Keep::All, Kind, Need, decoded};
use crate::source::store::{Store, keys_of, put_shared};

pub static KIND: Kind = Kind {
    name: "StorageClass",
    api_version: "storage.k8s.io/v1",
    is_namespaced: false,
    need: Need::Optional(|store| keys_of(store.view.storage.classes.keys())),
    snapshot: &[("provisioner", All), ("allowedTopologies", All), ("volumeBindingMode", All)],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    if put_shared(&mut store.view.storage.classes, &key.name, decoded(json)?) {
        store.view_changed();
    }
    Ok(())
}

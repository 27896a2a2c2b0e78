//! PersistentVolumeClaims.

use crate::k8s::meta::Key;
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::{Store, put_persistent};

pub static KIND: Kind = Kind {
    name: "PersistentVolumeClaim",
    api_version: "v1",
    is_namespaced: true,
    need: Need::Optional(|store| store.view.storage.claims.keys().cloned().collect()),
    snapshot: &[
        ("spec", Fields(&[("volumeName", All), ("storageClassName", All), ("accessModes", All)])),
        ("status", Fields(&[("phase", All)])),
    ],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    if put_persistent(&mut store.view.storage.claims, key, decoded(json)?) {
        store.view_changed();
    }
    Ok(())
}

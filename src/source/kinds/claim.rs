//! PersistentVolumeClaims.

use crate::k8s::meta::Key;
use crate::source::kind::{CLAIM_SPEC, Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::{Store, put_persistent};

pub static KIND: Kind = Kind {
    name: "PersistentVolumeClaim",
    api_version: "v1",
    is_namespaced: true,
    need: Need::Optional(|store| store.view.storage.claims.keys().cloned().collect()),
    snapshot: &[CLAIM_SPEC, ("status", Fields(&[("phase", All)]))],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    if put_persistent(&mut store.view.storage.claims, key, decoded(json)?) {
        store.view_changed();
    }
    if let Some(workloads) = &mut store.workloads
        && let Some(details) = decoded(json)?
    {
        workloads.claims.insert(key.clone(), details);
    }
    Ok(())
}

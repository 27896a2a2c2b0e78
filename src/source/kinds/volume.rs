//! PersistentVolumes.

use crate::k8s::{meta::Key, volume::ClaimDetails, volume::WireVolume};
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::{Store, keys_of, put_persistent};

pub static KIND: Kind = Kind {
    name: "PersistentVolume",
    api_version: "v1",
    is_namespaced: false,
    need: Need::Optional(|store| keys_of(store.view.storage.volumes.keys())),
    snapshot: &[
        (
            "spec",
            Fields(&[
                ("nodeAffinity", All),
                ("csi", Fields(&[("driver", All)])),
                ("storageClassName", All),
                ("accessModes", All),
                ("capacity", All),
            ]),
        ),
        ("status", Fields(&[("phase", All)])),
    ],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let topology =
        decoded::<WireVolume>(json)?.map(|wire| store.shared_topology(wire.into_topology()));
    if put_persistent(&mut store.view.storage.volumes, &key.name, topology) {
        store.view_changed();
    }
    if let Some(workloads) = &mut store.workloads
        && let Some(details) = decoded::<ClaimDetails>(json)?
        && details.phase == "Available"
    {
        workloads.available_volumes.insert(key.name.clone(), details);
    }
    Ok(())
}

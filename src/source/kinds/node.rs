//! Nodes.

use crate::k8s::{meta::Key, node::WireNode};
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::{Store, keys_of, put};

pub static KIND: Kind = Kind {
    name: "Node",
    api_version: "v1",
    is_namespaced: false,
    need: Need::Required(|store| keys_of(store.inventory.nodes.keys())),
    snapshot: &[
        ("spec", Fields(&[("taints", All), ("unschedulable", All)])),
        ("status", Fields(&[("allocatable", All), ("capacity", All)])),
    ],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let node = decoded::<WireNode>(json)?.map(|wire| {
        let node = wire.into_node(|taint| store.settings().is_transient(taint));
        store.with_shared_profile(node)
    });
    if put(&mut store.inventory.nodes, &key.name, node) {
        store.room_changed();
    }
    Ok(())
}

//! Nodes.

use crate::k8s::{meta::Key, node::WireNode};
use crate::source::kind::{CONDITIONS, Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::{Store, keys_of};

pub static KIND: Kind = Kind {
    name: "Node",
    api_version: "v1",
    is_namespaced: false,
    need: Need::Required(|store| keys_of(store.inventory.nodes.keys())),
    snapshot: &[
        ("spec", Fields(&[("taints", All), ("unschedulable", All)])),
        ("status", Fields(&[("allocatable", All), ("capacity", All), CONDITIONS])),
    ],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let node = decoded::<WireNode>(json)?.map(|wire| wire.into_node(&store.settings().conventions));
    store.set_node(&key.name, node);
    Ok(())
}

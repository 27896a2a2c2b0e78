//! NodeShapes.

use std::sync::Arc;

use crate::k8s::meta::Key;
use crate::policy::{API_VERSION, shape::Shape};
use crate::source::kind::{Flaw, Keep::All, Kind, Need, pruned};
use crate::source::store::{Store, keys_of, put};

pub static KIND: Kind = Kind {
    name: "NodeShape",
    api_version: API_VERSION,
    is_namespaced: false,
    need: Need::Required(|store| keys_of(store.inventory.shapes.keys())),
    snapshot: &[("spec", All)],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let Some(object) = pruned(json)? else {
        if put(&mut store.inventory.shapes, &key.name, None) {
            store.room_changed();
        }
        return Ok(());
    };
    let settings = store.settings();
    let shape = Shape::read(key.name.clone(), &object, &settings.conventions, &settings.catalogue)?;
    let problem = shape.unknown_type.clone();
    if put(&mut store.inventory.shapes, &key.name, Some(Arc::new(shape))) {
        store.room_changed();
    }
    // A NodeShape from a cluster has a resourceVersion or, in a snapshot, a status. If it is invalid, it is
    // treated as that cluster treats it, and is not an error in the file.
    let is_known =
        object["metadata"].get("resourceVersion").is_some() || object.get("status").is_some();
    match problem {
        Some(problem) => Err(Flaw::Invalid { problem, is_known }),
        None => Ok(()),
    }
}

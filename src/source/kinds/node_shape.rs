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
    let conventions = &store.settings().conventions;
    let shape = pruned(json)?
        .map(|object| Shape::read(key.name.clone(), &object, conventions))
        .transpose()?;
    if put(&mut store.inventory.shapes, &key.name, shape.map(Arc::new)) {
        store.room_changed();
    }
    Ok(())
}

//! RuntimeClasses.

use crate::k8s::meta::Key;
use crate::source::kind::{Flaw, Keep::All, Kind, Need, decoded};
use crate::source::store::{Store, keys_of, put_shared};

pub static KIND: Kind = Kind {
    name: "RuntimeClass",
    api_version: "node.k8s.io/v1",
    is_namespaced: false,
    need: Need::Required(|store| keys_of(store.view.rules.runtime_classes.keys())),
    snapshot: &[("overhead", All), ("scheduling", All)],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    if put_shared(&mut store.view.rules.runtime_classes, &key.name, decoded(json)?) {
        store.rules_changed();
        store.room_changed();
    }
    Ok(())
}

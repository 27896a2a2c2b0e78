//! LimitRanges.

use crate::k8s::{limit_range::LimitRange, meta::Key};
use crate::source::kind::{Flaw, Keep::All, Kind, Need, decoded};
use crate::source::store::{Store, put_shared};

pub static KIND: Kind = Kind {
    name: "LimitRange",
    api_version: "v1",
    is_namespaced: true,
    need: Need::Required(|store| store.view.rules.limits.keys().cloned().collect()),
    snapshot: &[("spec", All)],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let limits = decoded(json)?.map(LimitRange::into_limits);
    if put_shared(&mut store.view.rules.limits, key, limits) {
        store.namespace_changed(&key.namespace);
    }
    Ok(())
}

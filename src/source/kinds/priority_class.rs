//! PriorityClasses.

use crate::k8s::meta::Key;
use crate::source::kind::{Flaw, Keep::All, Kind, Need, decoded};
use crate::source::store::Store;

pub static KIND: Kind = Kind {
    name: "PriorityClass",
    api_version: "scheduling.k8s.io/v1",
    is_namespaced: false,
    need: Need::Reports,
    snapshot: &[("value", All), ("globalDefault", All), ("preemptionPolicy", All)],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    if let Some(workloads) = &mut store.workloads
        && let Some(class) = decoded(json)?
    {
        workloads.priority_classes.insert(key.name.clone(), class);
    }
    Ok(())
}

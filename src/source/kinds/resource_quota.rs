//! ResourceQuotas.

use crate::k8s::meta::Key;
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::Store;

pub static KIND: Kind = Kind {
    name: "ResourceQuota",
    api_version: "v1",
    is_namespaced: true,
    need: Need::Reports,
    snapshot: &[("spec", All), ("status", Fields(&[("used", All)]))],
    set,
};

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    if let Some(workloads) = &mut store.workloads
        && let Some(quota) = decoded(json)?
    {
        workloads.quotas.insert(key.clone(), quota);
    }
    Ok(())
}

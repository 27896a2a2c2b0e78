//! The Events that say why a pod has not been created, given a node or started.

use crate::k8s::{event::Event, meta::Key};
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::Store;

pub static KIND: Kind = Kind {
    name: "Event",
    api_version: "v1",
    is_namespaced: true,
    need: Need::Reports,
    snapshot: &[
        ("involvedObject", Fields(&[("kind", All), ("name", All)])),
        ("reason", All),
        ("message", All),
        ("source", Fields(&[("component", All)])),
        ("lastTimestamp", All),
    ],
    set,
};

/// A field selector has no "or", so this leaves out the reasons of which a cluster has most.
pub const FIELDS: &str = "reason!=Scheduled,reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started,reason!=Killing,reason!=SuccessfulCreate";

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    if let Some(workloads) = &mut store.workloads
        && let Some(event) = decoded::<Event>(json)?
    {
        workloads.add_event(&key.namespace, event);
    }
    Ok(())
}

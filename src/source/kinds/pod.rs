//! Pods. The webhook keeps only what daemon pods and static pods request.

use std::sync::Arc;

use crate::cluster::{node_load::PodLoad, overhead::OverheadPod};
use crate::k8s::{json::decode, meta::Key, pod::Pod};
use crate::source::kind::{Flaw, Keep, Keep::All, Keep::Fields, Kind, Need, POD_SPEC, decoded};
use crate::source::store::{Store, put};

pub static KIND: Kind = Kind {
    name: "Pod",
    api_version: "v1",
    is_namespaced: true,
    need: Need::Required(|store| store.inventory.overhead_pods.keys().cloned().collect()),
    snapshot: &[POD_SPEC, STATUS],
    set,
};

const STATE: Keep = Fields(&[
    ("running", Fields(&[])),
    ("waiting", Fields(&[("reason", All)])),
    (
        "terminated",
        Fields(&[("reason", All), ("exitCode", All), ("finishedAt", All), ("containerID", All)]),
    ),
]);
const CONTAINER_STATUS: Keep = Fields(&[
    ("name", All),
    ("resources", All),
    ("allocatedResources", All),
    ("restartCount", All),
    ("state", STATE),
    ("lastState", STATE),
]);
const STATUS: (&str, Keep) = (
    "status",
    Fields(&[
        ("phase", All),
        ("reason", All),
        ("message", Keep::EvictionMessage),
        ("conditions", Keep::PodConditions),
        ("nominatedNodeName", All),
        ("resources", All),
        ("allocatedResources", All),
        ("containerStatuses", CONTAINER_STATUS),
        ("initContainerStatuses", CONTAINER_STATUS),
    ]),
);

/// With all that reports read of it.
pub fn read(json: &str) -> Result<Pod, String> {
    Ok(decode::<Pod>(json)?.with_details(decode(json)?))
}

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let pod = if store.workloads.is_some() { json.map(read).transpose()? } else { decoded(json)? };
    let overhead =
        pod.as_ref().and_then(|pod| OverheadPod::of(pod, &key.namespace, store.settings()));
    if put(&mut store.inventory.overhead_pods, key, overhead) {
        store.room_changed();
    }
    let Some(pod) = pod else { return Ok(()) };
    if let Some(loads) = &mut store.pod_loads {
        let load = PodLoad::of(&key.namespace, &pod, &store.view.rules.settings);
        put(loads, key, load.map(Arc::new));
    }
    if let Some(workloads) = &mut store.workloads {
        workloads.pods.insert(key.clone(), pod);
    }
    Ok(())
}

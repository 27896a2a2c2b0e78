//! DaemonSets.

use serde::Deserialize;
use serde_json::Value;

use super::workload;
use crate::cluster::overhead::DaemonSet;
use crate::k8s::meta::Key;
use crate::simulate::workload::read_pod;
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, POD_TEMPLATE, decoded};
use crate::source::store::{Store, put};

pub static KIND: Kind = Kind {
    name: "DaemonSet",
    api_version: "apps/v1",
    is_namespaced: true,
    need: Need::Required(|store| store.inventory.daemon_sets.keys().cloned().collect()),
    snapshot: &[
        ("spec", Fields(&[POD_TEMPLATE])),
        ("status", Fields(&[("numberReady", All), ("desiredNumberScheduled", All)])),
    ],
    set,
};

#[derive(Deserialize)]
struct WireDaemonSet {
    spec: WireDaemonSetSpec,
    status: Option<WireDaemonSetStatus>,
}

#[derive(Deserialize)]
struct WireDaemonSetSpec {
    template: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireDaemonSetStatus {
    number_ready: Option<i64>,
    desired_number_scheduled: Option<i64>,
}

fn read(
    WireDaemonSet { spec: WireDaemonSetSpec { template }, status }: WireDaemonSet,
) -> Result<DaemonSet, String> {
    let template =
        read_pod(&template, &Value::Null).map_err(|cause| format!("spec.template.{cause}"))?;
    if template.spec.sizes.has_negative() {
        return Err("spec.template: a request or limit is negative".to_owned());
    }
    template.check_size()?;
    let has_ready_pod = match status {
        Some(WireDaemonSetStatus { number_ready: Some(ready), .. }) => Some(ready > 0),
        Some(WireDaemonSetStatus { desired_number_scheduled: Some(_), .. }) => Some(false),
        _ => None,
    };
    let host_ports = template.details().host_ports.clone();
    Ok(DaemonSet {
        host_ports,
        labels: template.meta.labels,
        template: template.spec,
        has_ready_pod,
    })
}

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let daemon_set = decoded(json)?.map(read).transpose()?;
    if put(&mut store.inventory.daemon_sets, key, daemon_set) {
        store.rules_changed();
        store.room_changed();
    }
    workload::set(&KIND, store, key, json)
}

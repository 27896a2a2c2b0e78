//! Kubernetes' own controllers of pods, for the pod that each would create next.

use serde_json::Value;

use crate::cluster::workloads::Workload;
use crate::k8s::{json::decode_value, meta::Key};
use crate::simulate::workload::{first_pod, template_path};
use crate::source::kind::{Flaw, Keep::Fields, Kind, Need, POD_TEMPLATE, decoded};
use crate::source::store::Store;

macro_rules! kind {
    ($item:ident, $name:literal, $api_version:literal) => {
        pub static $item: Kind = Kind {
            name: $name,
            api_version: $api_version,
            is_namespaced: true,
            need: Need::Reports,
            snapshot: &[(
                "spec",
                Fields(&[
                    POD_TEMPLATE,
                    ("jobTemplate", Fields(&[("spec", Fields(&[POD_TEMPLATE]))])),
                ]),
            )],
            set: |store, key, json| set(&$item, store, key, json),
        };
    };
}

kind!(DEPLOYMENT, "Deployment", "apps/v1");
kind!(REPLICA_SET, "ReplicaSet", "apps/v1");
kind!(STATEFUL_SET, "StatefulSet", "apps/v1");
kind!(JOB, "Job", "batch/v1");
kind!(CRON_JOB, "CronJob", "batch/v1");

pub fn set(kind: &Kind, store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let Some(workloads) = &mut store.workloads else { return Ok(()) };
    let Some(mut object) = decoded::<Value>(json)? else { return Ok(()) };
    let Some(path) = template_path(&object) else { return Ok(()) };
    // The items of a list leave these out.
    (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
    let pod = decode_value(&first_pod(&object, path, &key.name))?;
    workloads.controllers.insert((key.clone(), kind.name.into()), Workload { pod });
    Ok(())
}

//! Kubernetes' own controllers of pods, for the pod that each would create next.

use serde::Deserialize;
use serde_json::Value;

use crate::cluster::workloads::Workload;
use crate::k8s::json::{decode, decode_value};
use crate::k8s::meta::{Key, Meta};
use crate::k8s::scale::{Scale, ScaleSpec};
use crate::simulate::workload::{first_pod, read_pod, template_path};
use crate::source::kind::{
    CLAIM_SPEC, CONDITIONS, Flaw, Keep::All, Keep::Fields, Kind, Need, POD_TEMPLATE, decoded,
};
use crate::source::store::{Store, put_persistent};

macro_rules! kind {
    ($item:ident, $name:literal, $api_version:literal, $need:expr) => {
        pub static $item: Kind = Kind {
            name: $name,
            api_version: $api_version,
            is_namespaced: true,
            need: $need,
            snapshot: &[
                (
                    "spec",
                    Fields(&[
                        POD_TEMPLATE,
                        (
                            "volumeClaimTemplates",
                            Fields(&[("metadata", Fields(&[("name", All)])), CLAIM_SPEC]),
                        ),
                        ("jobTemplate", Fields(&[("spec", Fields(&[POD_TEMPLATE]))])),
                        ("replicas", All),
                        ("suspend", All),
                        ("strategy", All),
                        ("updateStrategy", All),
                        ("ordinals", All),
                        ("parallelism", All),
                        ("completions", All),
                        ("backoffLimit", All),
                        ("backoffLimitPerIndex", All),
                        ("podFailurePolicy", Fields(&[])),
                    ]),
                ),
                (
                    "status",
                    Fields(&[CONDITIONS, ("active", All), ("failed", All), ("succeeded", All)]),
                ),
            ],
            set: |store, key, json| set(&$item, store, key, json),
        };
    };
}

kind!(DEPLOYMENT, "Deployment", "apps/v1", Need::Optional(|store| keys(&store.view.deployments)));
kind!(REPLICA_SET, "ReplicaSet", "apps/v1", Need::Reports);
kind!(
    STATEFUL_SET,
    "StatefulSet",
    "apps/v1",
    Need::Optional(|store| keys(&store.view.stateful_sets))
);
kind!(JOB, "Job", "batch/v1", Need::Reports);
kind!(CRON_JOB, "CronJob", "batch/v1", Need::Reports);

fn keys(scales: &imbl::OrdMap<Key, Scale>) -> Vec<Key> {
    scales.keys().cloned().collect()
}

/// All that the webhook keeps of a Deployment or StatefulSet.
fn set_scale(kind: &Kind, store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    #[derive(Deserialize)]
    struct Scaled {
        spec: Option<ScaleSpec>,
    }
    let scales = match kind.name {
        "Deployment" => &mut store.view.deployments,
        "StatefulSet" => &mut store.view.stateful_sets,
        _ => return Ok(()),
    };
    let spec = decoded::<Scaled>(json)?.map(|object| object.spec.unwrap_or_default());
    if put_persistent(scales, key, spec.and_then(|spec| Scale::of(kind.name, &spec))) {
        store.view_changed();
    }
    Ok(())
}

pub fn read(kind: &Kind, key: &Key, json: &str) -> Result<Option<Workload>, String> {
    let mut object: Value = decode(json)?;
    let Some(path) = template_path(&object) else { return Ok(None) };
    // The items of a list leave these out.
    object["apiVersion"] = kind.api_version.into();
    object["kind"] = kind.name.into();
    let pod = read_pod(&first_pod(&object, path, &key.name), &object)?;
    let meta: Meta = decode_value(&object["metadata"])?;
    let spec = &object["spec"];
    let status = &object["status"];
    let has_condition = |name: &str| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == name && condition["status"] == "True")
    };
    let is_job = kind.name == JOB.name;
    let has_failed = is_job && (has_condition("Failed") || has_condition("FailureTarget"));
    let is_finished = has_failed || is_job && has_condition("Complete");
    // An eviction counts against `backoffLimit`, so the Job needs one spare retry for each pod.
    let failures = status["failed"].as_u64().unwrap_or(0) + status["active"].as_u64().unwrap_or(1);
    let retries = spec["backoffLimit"].as_u64().unwrap_or(6) >= failures
        && spec["podFailurePolicy"].is_null();
    let replaces_pods = !meta.is_deleting() && (!is_job || retries);
    let mut replicas = spec["replicas"].as_u64().or(spec["parallelism"].as_u64()).unwrap_or(1);
    if let Some(completions) = spec["completions"].as_u64() {
        replicas =
            replicas.min(completions.saturating_sub(status["succeeded"].as_u64().unwrap_or(0)));
    }
    let replicas = usize::try_from(replicas).unwrap_or(usize::MAX);
    Ok(Some(Workload {
        pod,
        owner: meta.controller().cloned(),
        is_finished,
        has_failed,
        replaces_pods,
        retries_per_index: spec["backoffLimitPerIndex"].as_u64(),
        replicas,
        keeps_every_replica: kind.name == DEPLOYMENT.name
            && ScaleSpec::deserialize(spec).is_ok_and(|spec| spec.keeps_every_replica()),
        partition: spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0),
    }))
}

pub fn set(kind: &Kind, store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    set_scale(kind, store, key, json)?;
    if let (Some(workloads), Some(json)) = (&mut store.workloads, json)
        && let Some(workload) = read(kind, key, json)?
    {
        workloads.controllers.insert((key.clone(), kind.name.into()), workload);
    }
    Ok(())
}

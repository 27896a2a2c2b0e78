//! Horizontal and vertical pod autoscalers, which a learned size must not work against.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::meta::Key;
use crate::k8s::pod_autoscaler::{HorizontalAutoscaler, ScaleTarget};
use crate::source::kind::{Flaw, Keep::All, Keep::Fields, Kind, Need, decoded};
use crate::source::store::{Store, put_persistent};

/// A target reference longer than this cannot name a real object, so it is ignored.
const MAX_TARGET_BYTES: usize = 1024;

pub static HORIZONTAL: Kind = Kind {
    name: "HorizontalPodAutoscaler",
    api_version: "autoscaling/v2",
    is_namespaced: true,
    need: Need::Optional(|store| store.view.horizontal_autoscalers.keys().cloned().collect()),
    snapshot: &[(
        "spec",
        Fields(&[
            ("scaleTargetRef", All),
            ("maxReplicas", All),
            ("metrics", Fields(&[("resource", All), ("containerResource", All)])),
        ]),
    )],
    set: set_horizontal,
};

pub static VERTICAL: Kind = Kind {
    name: "VerticalPodAutoscaler",
    api_version: "autoscaling.k8s.io/v1",
    is_namespaced: true,
    need: Need::Optional(|store| store.view.vertical_autoscalers.keys().cloned().collect()),
    snapshot: &[("spec", Fields(&[("targetRef", All), ("updatePolicy", All)]))],
    set: set_vertical,
};

fn target(reference: &Value) -> Option<ScaleTarget> {
    if reference.to_string().len() > MAX_TARGET_BYTES {
        return None;
    }
    ScaleTarget::deserialize(reference).ok()
}

fn horizontal(spec: &Value) -> Option<HorizontalAutoscaler> {
    let metrics = spec["metrics"].as_array().into_iter().flatten();
    let sources = metrics.flat_map(|metric| [&metric["resource"], &metric["containerResource"]]);
    let scales_on = |resource: Resource| {
        let is_its_utilisation = |source: &Value| {
            source["name"] == resource.name() && source["target"]["type"] == "Utilization"
        };
        // With no metric, it scales on CPU.
        sources.clone().any(is_its_utilisation)
            || resource == Resource::Cpu && sources.clone().next().is_none()
    };
    Some(HorizontalAutoscaler {
        target: target(&spec["scaleTargetRef"])?,
        max_replicas: u32::deserialize(&spec["maxReplicas"]).unwrap_or(0),
        scales_on: PerResource::from_fn(scales_on),
    })
}

fn set_horizontal(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let autoscaler = decoded::<Value>(json)?.and_then(|object| horizontal(&object["spec"]));
    if put_persistent(&mut store.view.horizontal_autoscalers, key, autoscaler.map(Arc::new)) {
        store.view_changed();
    }
    Ok(())
}

fn set_vertical(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let sets_sizes = |object: &Value| object["spec"]["updatePolicy"]["updateMode"] != "Off";
    let target =
        decoded(json)?.filter(sets_sizes).and_then(|object| target(&object["spec"]["targetRef"]));
    if put_persistent(&mut store.view.vertical_autoscalers, key, target.map(Arc::new)) {
        store.view_changed();
    }
    Ok(())
}

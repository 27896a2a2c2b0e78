//! Trims objects to what podberth reads, so that a snapshot can be shared.

use serde_json::{Map, Value, json};

use super::documents::SNAPSHOT_FIELD;
use crate::cluster::object::{Kind, Object};
use crate::k8s::meta::annotation;
use crate::policy::status::Condition;

/// The fields to keep: nothing else gets through, whatever Kubernetes adds later.
enum Keep {
    All,
    Fields(&'static [(&'static str, Keep)]),
    Annotations,
}

use Keep::{All, Annotations, Fields};

const OWNER: Keep =
    Fields(&[("apiVersion", All), ("kind", All), ("name", All), ("controller", All)]);
const META: (&str, Keep) = (
    "metadata",
    Fields(&[
        ("name", All),
        ("namespace", All),
        ("labels", All),
        ("annotations", Annotations),
        ("ownerReferences", OWNER),
        ("deletionTimestamp", All),
    ]),
);
const CONTAINER: Keep = Fields(&[("name", All), ("restartPolicy", All), ("resources", All)]);
const POD_SPEC: (&str, Keep) = (
    "spec",
    Fields(&[
        ("containers", CONTAINER),
        ("initContainers", CONTAINER),
        ("resources", All),
        ("overhead", All),
        ("nodeName", All),
        ("nodeSelector", All),
        ("affinity", All),
        ("tolerations", All),
        ("runtimeClassName", All),
        ("schedulingGates", All),
    ]),
);

fn kept_of(kind: Kind) -> Keep {
    match kind {
        Kind::Namespace => Fields(&[META]),
        Kind::Node => Fields(&[
            META,
            ("spec", Fields(&[("taints", All), ("unschedulable", All)])),
            ("status", Fields(&[("allocatable", All), ("capacity", All)])),
        ]),
        Kind::DaemonSet => Fields(&[
            META,
            ("spec", Fields(&[("template", Fields(&[META, POD_SPEC]))])),
            ("status", Fields(&[("numberReady", All), ("desiredNumberScheduled", All)])),
        ]),
        Kind::Pod => Fields(&[META, POD_SPEC, ("status", Fields(&[("phase", All)]))]),
        Kind::RuntimeClass => Fields(&[META, ("overhead", All), ("scheduling", All)]),
        Kind::LimitRange | Kind::ClusterPodPolicy | Kind::PodPolicy | Kind::NodeShape => {
            Fields(&[META, ("spec", All)])
        }
    }
}

fn pick(value: Value, keep: &Keep) -> Value {
    match (value, keep) {
        (Value::Array(items), Fields(_)) => {
            items.into_iter().map(|item| pick(item, keep)).collect()
        }
        (Value::Object(mut object), Fields(fields)) => {
            let picked = fields
                .iter()
                .filter_map(|(name, keep)| Some((*name, pick(object.remove(*name)?, keep))));
            picked.filter(|(name, value)| *name != "annotations" || *value != json!({})).collect()
        }
        (Value::Object(object), Annotations) => object
            .into_iter()
            .filter(|(key, _)| annotation::INPUTS.contains(&key.as_str()))
            .collect::<Map<_, _>>()
            .into(),
        (value, _) => value,
    }
}

/// `decoded` is the same object as the webhook reads it.
pub fn trim(kind: Kind, object: Value, decoded: &Object) -> Value {
    let mut object = pick(object, &kept_of(kind));
    object["apiVersion"] = kind.api_version().into();
    object["kind"] = kind.name().into();
    // With this mark a file's policy is skipped as in the cluster, and is no error.
    if let Object::Policy(policy, _) = decoded
        && let Some(problem) = &policy.problem
    {
        object["status"] = json!({"conditions": [Condition::valid(Some(problem))]});
    }
    object
}

/// The snapshot's List, less its items.
pub fn heading() -> Value {
    json!({"apiVersion": "v1", "kind": "List", SNAPSHOT_FIELD: {"version": 1}})
}

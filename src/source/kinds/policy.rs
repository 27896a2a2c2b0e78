//! ClusterPodPolicies and PodPolicies.

use std::sync::Arc;

use serde::Deserialize;

use crate::cluster::view::Reported;
use crate::k8s::meta::Key;
use crate::policy::{API_VERSION, Origin, Policy, status::PolicyStatus};
use crate::source::kind::{Flaw, Keep::All, Kind, Need, pruned};
use crate::source::store::{Store, keys_of, put, put_shared};

pub static CLUSTER: Kind = Kind {
    name: "ClusterPodPolicy",
    api_version: API_VERSION,
    is_namespaced: false,
    need: Need::Required(|store| keys_of(store.cluster_policies.keys())),
    snapshot: &[("spec", All)],
    set,
};

pub static NAMESPACED: Kind = Kind {
    name: "PodPolicy",
    api_version: API_VERSION,
    is_namespaced: true,
    need: Need::Required(|store| store.view.rules.pod_policies.keys().cloned().collect()),
    snapshot: &[("spec", All)],
    set,
};

pub fn kind_of(key: &Key) -> &'static Kind {
    if key.namespace.is_empty() { &CLUSTER } else { &NAMESPACED }
}

fn set(store: &mut Store, key: &Key, json: Option<&str>) -> Result<(), Flaw> {
    let origin =
        if key.namespace.is_empty() { Origin::ClusterPodPolicy } else { Origin::PodPolicy };
    let object = pruned(json)?;
    let policy = object.as_ref().map(|object| Policy::read(origin, key.name.clone(), object));
    let reported = object.map(|object| Reported {
        generation: object["metadata"]["generation"].as_i64().unwrap_or_default(),
        resource_version: object["metadata"]["resourceVersion"].as_str().unwrap_or_default().into(),
        status: PolicyStatus::deserialize(&object["status"]).unwrap_or_default(),
    });
    let problem = policy.as_ref().and_then(|policy| policy.problem.clone());
    let is_known = reported.as_ref().is_some_and(|reported| reported.status.says_invalid());

    if put_shared(&mut store.view.reported, key, reported) {
        store.rules_changed();
    }
    if origin == Origin::PodPolicy {
        if put_shared(&mut store.view.rules.pod_policies, key, policy) {
            store.rules_changed();
        }
    } else if put(&mut store.cluster_policies, &key.name, policy.map(Arc::new)) {
        store.cluster_policies_changed();
    }
    match problem {
        Some(problem) => Err(Flaw::Invalid { problem, is_known }),
        None => Ok(()),
    }
}

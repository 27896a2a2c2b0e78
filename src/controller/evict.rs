//! Evicts one pod, once the cluster itself says that its workload can spare it and will replace it.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, DynamicObject, EvictParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::timeout;
use tracing::warn;

use super::{lost_a_race, post_params};
use crate::k8s::{json::decode_value, meta::Key, pod::Pod, quota::QuotaExcess};
use crate::report::eviction_check::{Allowances, EvictionBlocker, Replicas};
use crate::schedule::quota;
use crate::simulate::workload::{first_pod, template_path};
use crate::source::{api, family};

const LOCK: &str = "podberth-eviction";
/// How long a holder keeps the lock before it gives up.
const LOCKED_TIME: Duration = Duration::from_secs(8);
/// A lock of this age was left by a run that died.
const STALE_LOCK: SignedDuration = SignedDuration::from_secs(20);

/// Creates the pod's replacement as a server-side dry run. Gives `None` if only a ResourceQuota refuses the
/// replacement, and evicting the old pod would free enough of that quota.
pub async fn dry_run_replacement(
    client: &Client,
    key: &Key,
    pod: &Pod,
) -> Result<Result<Option<Pod>, EvictionBlocker>> {
    let owner = pod.meta.controller().context("the pod has no owner")?;
    let owners = Api::<DynamicObject>::namespaced_with(
        client.clone(),
        &key.namespace,
        &api::resource(&owner.api_version, &owner.kind),
    );
    let workload = json!(owners.get(&owner.name).await?);
    let mut next = first_pod(
        &workload,
        template_path(&workload).context("its owner has no pod template")?,
        &owner.name,
    );
    next["metadata"]["ownerReferences"] = json!([{"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid, "controller": true}]);
    next["metadata"]["name"] = Value::Null;
    let pods = Api::<DynamicObject>::namespaced_with(
        client.clone(),
        &key.namespace,
        &api::resource("v1", "Pod"),
    );
    match pods
        .create(&PostParams { dry_run: true, ..post_params() }, &serde_json::from_value(next)?)
        .await
    {
        Ok(admitted) => Ok(Ok(Some(decode_value(&json!(admitted)).map_err(anyhow::Error::msg)?))),
        Err(kube::Error::Api(status)) if fits_quota_once_freed(&status.message, pod) => {
            Ok(Ok(None))
        }
        Err(kube::Error::Api(status)) => Ok(Err(EvictionBlocker::Refused(status.message))),
        Err(error) => Err(error.into()),
    }
}

/// Quota is the last step of admission, so its refusal says that all the others passed.
fn fits_quota_once_freed(message: &str, old: &Pod) -> bool {
    let fits = |excess: &QuotaExcess| {
        excess.used.less(quota::usage(excess.resource, &old.spec.sizes)) + excess.requested
            <= excess.hard
    };
    QuotaExcess::all_in(message).is_some_and(|all| all.iter().all(fits))
}

/// One try. It waits neither for the lock nor for a disruption budget.
pub async fn evict(
    client: &Client,
    key: &Key,
    pod: &Pod,
    allowances: Allowances,
) -> Result<Result<(), EvictionBlocker>> {
    let leases = Api::<Lease>::namespaced(client.clone(), &key.namespace);
    // Take the lock. Without it, two callers could each see the other's pod as ready, and evict both.
    let Some(lock) = lock(&leases, key, pod).await? else {
        return Ok(Err(EvictionBlocker::Locked));
    };
    let outcome = timeout(LOCKED_TIME, evict_if_spare(client, key, pod, allowances)).await;
    // The eviction stands all the same, and the lock soon counts as stale.
    if let Err(error) = unlock(&leases, &lock).await {
        warn!(namespace = %key.namespace, cause = api::describe(&error), "cannot delete the Lease {LOCK}");
    }
    outcome.context("the API server does not answer")?
}

async fn evict_if_spare(
    client: &Client,
    key: &Key,
    pod: &Pod,
    allowances: Allowances,
) -> Result<Result<(), EvictionBlocker>> {
    let workloads = family::read(client, &key.namespace, pod, allowances.max_family_bytes).await?;
    let uid = &pod.details().uid;
    let Some(current) = workloads
        .pods
        .get(key)
        .filter(|current| current.details().uid == *uid && !current.meta.is_deleting())
    else {
        return Ok(Err(EvictionBlocker::Gone));
    };
    // It may have got a node, or have recovered, since it was found to be down.
    let is_down = current.is_unbound() || current.details().status.is_in_kill_loop();
    if allowances.is_pod_down && !is_down {
        return Ok(Err(EvictionBlocker::Gone));
    }
    if let Some(annotation) = current.meta.eviction_mark() {
        return Ok(Err(EvictionBlocker::Marked(annotation)));
    }
    if let Err(blocker) = Replicas::of(&workloads).can_spare(key, current, allowances) {
        return Ok(Err(blocker));
    }
    let preconditions = Some(Preconditions { uid: Some(uid.to_string()), resource_version: None });
    let params = EvictParams {
        delete_options: Some(DeleteParams { preconditions, ..DeleteParams::default() }),
        ..EvictParams::default()
    };
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(client.clone(), &key.namespace);
    match pods.evict(&key.name, &params).await {
        Ok(_) => Ok(Ok(())),
        Err(error) if api::has_code(&error, 429) => Ok(Err(EvictionBlocker::Budget)),
        Err(error) if lost_a_race(&error) => Ok(Err(EvictionBlocker::Gone)),
        Err(error) => Err(error.into()),
    }
}

/// None if another run holds it.
async fn lock(leases: &Api<Lease>, key: &Key, pod: &Pod) -> kube::Result<Option<Lease>> {
    // The lock of a run that dies then goes with the pod.
    let owner = OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Pod".to_owned(),
        name: key.name.to_string(),
        uid: pod.details().uid.to_string(),
        ..OwnerReference::default()
    };
    let metadata = ObjectMeta {
        name: Some(LOCK.to_owned()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    let wanted = Lease { metadata, spec: None };
    if let Some(held) = leases.get_opt(LOCK).await? {
        if !held.finalizers().is_empty() || !is_stale(leases, &held).await? {
            return Ok(None);
        }
        unlock(leases, &held).await?;
    }
    match leases.create(&post_params(), &wanted).await {
        Err(error) if api::has_code(&error, 409) => Ok(None),
        created => created.map(Some),
    }
}

/// Whether the lock is older than `STALE_LOCK`. The local clock may be wrong, so the current time is taken
/// from a dry run on the API server.
async fn is_stale(leases: &Api<Lease>, held: &Lease) -> kube::Result<bool> {
    let metadata = ObjectMeta { generate_name: Some(format!("{LOCK}-")), ..ObjectMeta::default() };
    let params = PostParams { dry_run: true, ..post_params() };
    let probe = leases.create(&params, &Lease { metadata, spec: None }).await?;
    let (Some(now), Some(created)) = (probe.creation_timestamp(), held.creation_timestamp()) else {
        return Ok(false);
    };
    Ok(now.0.duration_since(created.0) > STALE_LOCK)
}

async fn unlock(leases: &Api<Lease>, held: &Lease) -> kube::Result<()> {
    let preconditions = Some(Preconditions { uid: held.uid(), resource_version: None });
    match leases.delete(LOCK, &DeleteParams { preconditions, ..DeleteParams::default() }).await {
        Err(error) if !lost_a_race(&error) => Err(error),
        Ok(_) | Err(_) => Ok(()),
    }
}

//! Writes SizeRecords, and deletes those that are no longer used.

use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use kube::api::{Api, DeleteParams, DynamicObject};
use serde_json::json;
use tokio::time::sleep;
use tracing::warn;

use crate::controller::{lost_a_race, post_params};
use crate::k8s::{Str, meta::Key};
use crate::policy::API_VERSION;
use crate::policy::size_record::{SizeGroup, SizeRecord};
use crate::sizing::evidence::SizeRecords;
use crate::source::kinds::size_record::{self, KIND};
use crate::source::{api, feed::Feed};

const MAX_PER_NAMESPACE: usize = 1_000;
/// How many SizeRecords a full namespace deletes at once, so that they are not listed for each new group.
const DELETED_AT_ONCE: usize = 50;
const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);
const EXPIRY_PERIOD: Duration = Duration::from_secs(3_600);

struct RecordUse {
    last_seen: Timestamp,
    runs_and_kills: u32,
    key: Key,
}

fn records(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &api::resource(API_VERSION, KIND.name))
}

pub async fn update(
    client: &Client,
    known: &SizeRecords,
    namespace: &Str,
    group: &SizeGroup,
    change: impl FnOnce(&Str, &mut SizeRecord),
) -> Result<()> {
    let api = records(client, namespace);
    let name = match known.get(namespace, group.id()) {
        Some((name, _)) => name.clone(),
        None => group.record_name().into(),
    };
    let stored = api.get_opt(&name).await?;
    // Never overwrite a SizeRecord that cannot be read, since a later release may have written it.
    let read = stored.as_ref().map(|object| size_record::read(&object.data.to_string()));
    let read = read.transpose().map_err(|cause| anyhow!("{name} cannot be read: {cause}"))?;
    // Start afresh if someone has changed the SizeRecord's `spec.group`.
    let before = read.filter(|record| record.spec.group == *group);
    let mut record = before.clone().unwrap_or_default();
    record.spec.group = group.clone();
    change(&name, &mut record);
    if before.as_ref() == Some(&record) {
        return Ok(());
    }
    if let Some(object) = stored {
        api.replace(&name, &post_params(), &object.data(json!(record))).await?;
        return Ok(());
    }
    if known.count_in(namespace) >= MAX_PER_NAMESPACE {
        let unused = by_last_use(client, namespace).await?;
        let surplus = (unused.len() + DELETED_AT_ONCE).saturating_sub(MAX_PER_NAMESPACE);
        delete(client, &unused[..surplus.min(2 * DELETED_AT_ONCE)]).await?;
    }
    let object = DynamicObject::new(&name, &api::resource(API_VERSION, KIND.name));
    api.create(&post_params(), &object.data(json!(record))).await?;
    Ok(())
}

/// The namespace's SizeRecords, least recently used first. Leaves out any that podberth has never written to,
/// since it must not delete those.
async fn by_last_use(client: &Client, namespace: &str) -> Result<Vec<RecordUse>> {
    let feed = Feed { namespace: namespace.into(), ..Feed::whole(&KIND) };
    let mut all = Vec::new();
    let listed = feed.list(client, |raw| {
        if let Ok(SizeRecord { status, .. }) = size_record::read(raw.json())
            && let Some(last_seen) = status.last_seen
        {
            let runs_and_kills = status.runs.saturating_add(status.kills);
            all.push(RecordUse { last_seen, runs_and_kills, key: raw.key() });
        }
    });
    listed.await?;
    // Within one day, a one-off goes before a group that keeps coming.
    all.sort_by_key(|used| {
        (used.last_seen.as_second() / 86_400, used.runs_and_kills, used.last_seen)
    });
    Ok(all)
}

async fn delete(client: &Client, all: &[RecordUse]) -> Result<()> {
    for RecordUse { key, .. } in all {
        match records(client, &key.namespace).delete(&key.name, &DeleteParams::default()).await {
            Err(error) if !lost_a_race(&error) => return Err(error.into()),
            Ok(_) | Err(_) => {}
        }
    }
    Ok(())
}

async fn delete_expired(client: &Client) -> Result<()> {
    let mut unused = by_last_use(client, "").await?;
    unused.retain(|used| Timestamp::now().duration_since(used.last_seen) > LIFETIME);
    delete(client, &unused).await
}

pub async fn keep_deleting_expired(client: &Client) {
    loop {
        if let Err(error) = delete_expired(client).await {
            warn!(
                cause = api::describe(&*error),
                "cannot delete the SizeRecords that are no longer used"
            );
        }
        sleep(EXPIRY_PERIOD).await;
    }
}

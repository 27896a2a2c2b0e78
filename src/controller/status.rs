//! Writes each policy's status.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::{Client, api::Patch};
use serde_json::json;
use tracing::warn;

use super::{lost_a_race, next_round, patch_params};
use crate::cluster::view::View;
use crate::report::status::statuses;
use crate::source::{api, kinds, latest::Latest};

/// A change to nodes alone alters a status too seldom to be worth a round of its own.
const PERIOD: Duration = Duration::from_secs(30);
/// A longer round would write from a view that has gone out of date.
const MAX_WRITES: usize = 200;

pub async fn run(client: Client, latest: Arc<Latest>) -> Result<()> {
    let mut changes = latest.changes();
    let mut done: Option<(u64, Instant)> = None;
    loop {
        next_round(&mut changes, PERIOD).await;
        // Skip a stale view: a replica that has lost its watches would undo another replica's writes.
        let Some(view) = latest.get().filter(|view| !view.is_stale) else { continue };
        if done.is_some_and(|(revision, when)| revision == view.revision && when.elapsed() < PERIOD)
        {
            continue;
        }
        done = Some((view.revision, Instant::now()));
        if let Err(error) = write(&client, view).await {
            warn!(cause = api::describe(&error), "cannot write a policy's status");
        }
    }
}

async fn write(client: &Client, view: Arc<View>) -> kube::Result<()> {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let outdated = statuses(&view).into_iter().filter_map(|(key, mut status)| {
        let reported = view.reported.get(&key)?;
        status.observed_generation = reported.generation;
        for condition in &mut status.conditions {
            let unchanged =
                reported.status.conditions.iter().find(|old| old.status == condition.status);
            condition.last_transition_time =
                unchanged.map_or(&now, |old| &old.last_transition_time).clone();
        }
        // The version keeps a replica whose view lags from writing over a newer status.
        let metadata = json!({"resourceVersion": reported.resource_version});
        (status != reported.status).then(|| (key, json!({"metadata": metadata, "status": status})))
    });
    let outdated: Vec<_> = outdated.take(MAX_WRITES).collect();
    drop(view);
    for (key, patch) in outdated {
        let api = api::of(client, kinds::policy::kind_of(&key), &key.namespace);
        match api.patch_status(&key.name, &patch_params(), &Patch::Merge(patch)).await {
            Err(error) if !lost_a_race(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

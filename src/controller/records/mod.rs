//! Records each labelled pool as a NodeShape, so that a pool at zero is known after a restart.

mod learn;
mod plan;
mod timers;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Preconditions};
use kube::{Api, Client};
use serde_json::json;
use tracing::{info, warn};

use super::{lost_a_race, next_round, post_params};
use crate::policy::API_VERSION;
use crate::source::{api, latest::Latest};
use plan::{Recorder, Write};

const LABEL: &str = "podberth.io/recorded";

pub async fn run(
    client: Client,
    latest: Arc<Latest>,
    lifetime: Duration,
    settle: Duration,
) -> Result<()> {
    let resource = api::resource(API_VERSION, "NodeShape");
    let shapes = Api::<DynamicObject>::all_with(client, &resource);
    let mut changes = latest.changes();
    let mut recorder = Recorder::new(lifetime, settle);
    loop {
        next_round(&mut changes, (lifetime.min(settle) / 4).min(Duration::from_secs(60))).await;
        // Skip a stale view: a replica that has lost its watches would undo another replica's writes.
        let Some(view) = latest.get().filter(|view| !view.is_stale) else {
            recorder.forget_timers();
            continue;
        };
        let writes = recorder.writes(&view, Timestamp::now());
        drop(view);
        for write in writes {
            match apply(&shapes, &resource, &write).await {
                Ok(()) => {}
                Err(error) if lost_a_race(&error) => {}
                Err(error) => {
                    warn!(shape = %write.name, cause = api::describe(&error), "cannot write a pool's record")
                }
            }
        }
    }
}

async fn apply(
    shapes: &Api<DynamicObject>,
    resource: &ApiResource,
    write: &Write,
) -> kube::Result<()> {
    let name = &write.name;
    let version = write.version.clone().map(String::from);
    let Some(spec) = &write.spec else {
        let preconditions = Some(Preconditions { resource_version: version, uid: None });
        shapes.delete(name, &DeleteParams { preconditions, ..DeleteParams::default() }).await?;
        info!(shape = %name, "deleted a pool's record");
        return Ok(());
    };
    let mut object = DynamicObject::new(name, resource).data(json!({"spec": spec}));
    object.metadata.labels = Some([(LABEL.to_owned(), "true".to_owned())].into());
    object.metadata.resource_version = version;
    let what = match write.version {
        Some(_) => shapes.replace(name, &post_params(), &object).await.map(|_| "updated")?,
        None => shapes.create(&post_params(), &object).await.map(|_| "created")?,
    };
    info!(shape = %name, "{what} a pool's record");
    Ok(())
}

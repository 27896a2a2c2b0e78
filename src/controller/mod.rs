//! What podberth writes to the cluster, all of it off the request path. The work in `pods` is one
//! replica's. Each replica does all the rest, with optimistic writes.

pub mod audit;
pub mod certificate;
pub mod events;
mod evict;
pub mod leader;
pub mod outage_guard;
pub mod pods;
pub mod priority;
pub mod records;
pub mod repair;
pub mod status;

use std::time::Duration;

use kube::api::{PatchParams, PostParams};
use tokio::sync::watch::Receiver;
use tokio::time::{sleep, timeout};

const FIELD_MANAGER: &str = "podberth";

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() }
}

/// Waits for the view to change, or at most `longest`, and then for a burst to end.
async fn next_round(changes: &mut Receiver<()>, longest: Duration) {
    let _ = timeout(longest, changes.changed()).await;
    sleep(Duration::from_secs(1)).await;
    changes.mark_unchanged();
}

/// Another replica wrote first, or the object is gone. The next round starts from there.
fn lost_a_race(error: &kube::Error) -> bool {
    [404, 409].into_iter().any(|code| crate::source::api::has_code(error, code))
}

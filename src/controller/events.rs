//! Tells a pod's owner what happened, since only the pod's direct creator sees a warning.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::{Api, Client};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::mpsc;
use tracing::debug;

use super::post_params;
use crate::k8s::{Str, meta::Owner};
use crate::source::api;

const QUEUE: usize = 256;
/// An owner hears of each reason at most once in this time.
const QUIET: Duration = Duration::from_secs(60);
/// The most Events within `QUIET`. The limit for a namespace keeps one project from using up the total.
pub const MAX_PER_NAMESPACE: usize = 20;
pub const MAX_IN_ALL: usize = 300;

pub struct Notice {
    pub namespace: Str,
    pub owner: Owner,
    pub reason: &'static str,
    pub message: String,
}

pub fn channel() -> (mpsc::Sender<Notice>, mpsc::Receiver<Notice>) {
    mpsc::channel(QUEUE)
}

#[derive(Debug, PartialEq)]
enum Turn {
    Send,
    Repeat,
    OverLimit,
}

#[derive(Default)]
struct Limiter {
    /// By namespace: each owner's uid, the reason, and when it was sent.
    sent: HashMap<Str, Vec<(Str, &'static str, Instant)>>,
}

impl Limiter {
    fn turn(&mut self, notice: &Notice, now: Instant) -> Turn {
        self.sent.retain(|_, sent| {
            sent.retain(|(_, _, when)| now - *when < QUIET);
            !sent.is_empty()
        });
        let in_all: usize = self.sent.values().map(Vec::len).sum();
        let sent = self.sent.entry(notice.namespace.clone()).or_default();
        if sent.iter().any(|(uid, reason, _)| *uid == notice.owner.uid && *reason == notice.reason)
        {
            return Turn::Repeat;
        }
        if sent.len() >= MAX_PER_NAMESPACE || in_all >= MAX_IN_ALL {
            return Turn::OverLimit;
        }
        sent.push((notice.owner.uid.clone(), notice.reason, now));
        Turn::Send
    }
}

pub async fn run(
    client: Client,
    mut notices: mpsc::Receiver<Notice>,
    dropped: Counter,
) -> Result<()> {
    let mut limiter = Limiter::default();
    while let Some(notice) = notices.recv().await {
        match limiter.turn(&notice, Instant::now()) {
            Turn::Repeat => {}
            Turn::OverLimit => {
                dropped.inc();
            }
            Turn::Send => {
                let events = Api::namespaced(client.clone(), &notice.namespace);
                if let Err(error) = events.create(&post_params(), &event(notice)).await {
                    debug!(cause = api::describe(&error), "cannot write an Event");
                    dropped.inc();
                }
            }
        }
    }
    Ok(())
}

pub fn event(Notice { namespace, owner, reason, message }: Notice) -> Event {
    let now = Some(Time(jiff::Timestamp::now()));
    Event {
        metadata: ObjectMeta {
            generate_name: Some("podberth-".to_owned()),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some(owner.api_version.into()),
            kind: Some(owner.kind.into()),
            name: Some(owner.name.into()),
            namespace: Some(namespace.into()),
            uid: Some(owner.uid.into()),
            ..ObjectReference::default()
        },
        type_: Some("Warning".to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(message),
        source: Some(EventSource { component: Some("podberth".to_owned()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(namespace: &str, owner: usize) -> Notice {
        let owner = serde_json::from_value(serde_json::json!({"uid": owner.to_string()})).unwrap();
        Notice { namespace: namespace.into(), owner, reason: "Clamped", message: String::new() }
    }

    #[test]
    fn a_busy_project_silences_neither_the_others_nor_itself_for_long() {
        let mut limiter = Limiter::default();
        let start = Instant::now();
        let sent =
            (0..1000).filter(|owner| limiter.turn(&notice("busy", *owner), start) == Turn::Send);
        assert_eq!(sent.count(), MAX_PER_NAMESPACE);
        assert_eq!(limiter.turn(&notice("busy", 0), start), Turn::Repeat);
        assert_eq!(limiter.turn(&notice("calm", 0), start), Turn::Send);
        assert_eq!(limiter.turn(&notice("busy", 0), start + QUIET), Turn::Send);
    }
}

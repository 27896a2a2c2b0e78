//! Keeps the view current from watches.

use std::collections::HashSet;
use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use futures::stream::{self, BoxStream, SelectAll, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::api::{self, Feed, Raw};
use super::{Latest, state::Pods};
use crate::cluster::object::{Kind, Object};
use crate::cluster::{Settings, store::Store};
use crate::k8s::meta::Key;
use crate::metrics::Metrics;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// After working out the room, rest this many times as long, up to `LONGEST_REST`. The aim is less
/// than 1% of the time under churn, so that too few reviews meet it to move their 99th percentile.
const REST_FACTOR: u32 = 150;
const LONGEST_REST: Duration = Duration::from_secs(3);

pub type Update = watcher::Result<Event<Raw>>;

/// A watch that never ends. After an error it lists afresh: a quiet watch that merely resumed
/// would give no sign that it is current again.
pub fn follow(api: Api<Raw>, config: watcher::Config) -> BoxStream<'static, Update> {
    let mut retry = Duration::ZERO;
    let mut last_attempt = Instant::now();
    let attempt = move || {
        let was_healthy = last_attempt.elapsed() > 4 * SLOWEST_RETRY;
        let pause = if was_healthy { FIRST_RETRY } else { retry };
        (retry, last_attempt) = ((pause * 2).clamp(FIRST_RETRY, SLOWEST_RETRY), Instant::now());
        let until_error =
            stream::unfold(Some(watcher(api.clone(), config.clone()).boxed()), async |updates| {
                let mut updates = updates?;
                let update = updates.next().await?;
                let rest = update.is_ok().then_some(updates);
                Some((update, rest))
            });
        stream::once(sleep(pause)).filter_map(async |()| None).chain(until_error)
    };
    stream::repeat_with(attempt).flatten().boxed()
}

struct Watched {
    feed: Feed,
    /// While a listing is under way: what it has shown so far.
    listed: Option<HashSet<Key>>,
    is_current: bool,
}

pub struct Watches {
    client: Client,
    store: Store,
    latest: Arc<Latest>,
    metrics: Arc<Metrics>,
    watched: Vec<Watched>,
    updates: SelectAll<BoxStream<'static, (usize, Update)>>,
}

impl Watches {
    pub fn new(
        client: Client,
        settings: Arc<Settings>,
        latest: Arc<Latest>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let mut watches = Self {
            client,
            store: Store::new(settings),
            latest,
            metrics,
            watched: Vec::new(),
            updates: SelectAll::new(),
        };
        Feed::all(Pods::Overhead).into_iter().for_each(|feed| watches.start(feed));
        watches
    }

    fn start(&mut self, feed: Feed) {
        if self.watched.iter().any(|known| known.feed == feed) {
            return;
        }
        let config = watcher::Config::default()
            .labels(&feed.labels)
            .fields(feed.fields)
            .page_size(feed.page_size());
        let (index, updates) =
            (self.watched.len(), follow(api::of(&self.client, feed.kind, &feed.namespace), config));
        self.updates.push(updates.map(move |update| (index, update)).boxed());
        self.watched.push(Watched { feed, listed: None, is_current: false });
    }

    pub async fn run(mut self) -> Result<()> {
        let (mut is_ready, mut changed) = (false, false);
        let mut rested = Instant::now();
        loop {
            let has_room_to_work_out = is_ready && self.store.fleet_is_stale();
            tokio::select! {
                biased;
                () = sleep_until(rested), if has_room_to_work_out => {
                    let started = Instant::now();
                    self.publish_room();
                    rested = Instant::now() + (started.elapsed() * REST_FACTOR).min(LONGEST_REST);
                }
                update = self.updates.next() => {
                    let Some((index, update)) = update else { bail!("the watches ended") };
                    changed |= self.apply(index, update);
                }
                // Only once nothing is waiting, so that a burst makes one view.
                () = std::future::ready(()), if is_ready && changed => {
                    self.latest.set(self.store.quick_view());
                    changed = false;
                }
            }
            if !is_ready && self.watched.iter().all(|each| each.is_current) {
                is_ready = true;
                self.publish_room();
                info!(nodes = self.store.quick_view().fleet.nodes.len(), "every watch has synced");
            }
        }
    }

    fn publish_room(&mut self) {
        self.latest.set(self.store.view());
        self.metrics.room_rebuilds.inc();
    }

    /// Returns whether the store changed.
    fn apply(&mut self, index: usize, update: Update) -> bool {
        let kind = self.watched[index].feed.kind;
        match update {
            Ok(Event::Init) => self.watched[index].listed = Some(HashSet::new()),
            Ok(Event::InitApply(raw) | Event::Apply(raw)) => {
                if let Some(listed) = &mut self.watched[index].listed {
                    listed.insert(raw.key());
                }
                return self.keep(kind, &raw);
            }
            Ok(Event::Delete(raw)) => return self.store.set(kind, &raw.key(), None),
            Ok(Event::InitDone) => {
                self.set_current(index, true);
                return self.drop_unlisted(index);
            }
            Err(error) => {
                warn!(feed = %self.watched[index].feed, cause = api::describe(&error), "a watch failed and will start again");
                self.metrics.watch(kind).errors.inc();
                self.set_current(index, false);
            }
        }
        false
    }

    fn keep(&mut self, kind: Kind, raw: &Raw) -> bool {
        let key = raw.key();
        if kind == Kind::Namespace && self.store.settings().is_system(&key.name) {
            self.start(Feed::static_pods(key.name.clone()));
        }
        let object =
            Object::decode(kind, &key, raw.json(), self.store.settings()).inspect_err(|cause| {
                warn!(kind = kind.name(), %key, cause, "skipping an object that cannot be read");
                self.metrics.watch(kind).undecodable.inc();
            });
        self.store.set(kind, &key, object.ok())
    }

    /// Removes what was deleted while the watch was down.
    fn drop_unlisted(&mut self, index: usize) -> bool {
        let listed = self.watched[index].listed.take().unwrap_or_default();
        let Feed { kind, namespace, .. } = &self.watched[index].feed;
        // Daemon pods and each namespace's static pods come from separate feeds.
        let is_ours = |key: &Key| match *kind == Kind::Pod && self.store.is_static_pod(key) {
            true => key.namespace == *namespace,
            false => namespace.is_empty(),
        };
        let mut gone = self.store.keys(*kind);
        gone.retain(|key| is_ours(key) && !listed.contains(key));
        gone.iter().fold(false, |changed, key| self.store.set(*kind, key, None) | changed)
    }

    fn set_current(&mut self, index: usize, is_current: bool) {
        self.watched[index].is_current = is_current;
        let kind = self.watched[index].feed.kind;
        let mut lagging = self.watched.iter().filter(|each| !each.is_current);
        self.metrics.view_stale.set(lagging.clone().next().is_some().into());
        self.metrics.watch(kind).healthy.set((!lagging.any(|each| each.feed.kind == kind)).into());
    }
}

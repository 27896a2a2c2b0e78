//! Keeps the view current from watches.

use std::collections::HashSet;
use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use futures::FutureExt;
use futures::stream::{self, AbortHandle, BoxStream, SelectAll, StreamExt};
use kube::api::{ApiResource, ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::api::{self, Raw};
use super::feed::{Coverage, Feed};
use super::kind::{Flaw, Kind, Need};
use super::{kinds, latest::Latest, listing, store::Store};
use crate::cluster::settings::Settings;
use crate::k8s::meta::Key;
use crate::metrics::Metrics;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// After working out the room, rest this many times as long, up to `LONGEST_REST`. The aim is less
/// than 1% of the time under churn, so that too few reviews meet it to move their 99th percentile.
const REST_FACTOR: u32 = 150;
const LONGEST_REST: Duration = Duration::from_secs(3);

/// The API server ends each watch after this, so a healthy connection is never silent for longer.
const WATCH_SECONDS: u32 = 20;
const SILENCE: Duration = Duration::from_secs(24);
const CONNECT_TIME: Duration = Duration::from_secs(10);
const PROBE_PERIOD: Duration = Duration::from_secs(5);
const PROBE_TIME: Duration = Duration::from_secs(10);

/// A network that drops packets gives no error, so every list, watch and write gets a deadline.
pub fn with_deadlines(mut config: kube::Config) -> kube::Config {
    config.connect_timeout = Some(CONNECT_TIME);
    config.read_timeout = Some(SILENCE);
    config.reset_reader_on_write = true;
    config
}

/// Gives an item each time that the API server does not answer. A watch that times out only resumes.
fn silences(client: Client) -> BoxStream<'static, ()> {
    let next = async |client: Client| loop {
        sleep(PROBE_PERIOD).await;
        if tokio::time::timeout(PROBE_TIME, client.apiserver_version()).await.is_err() {
            return Some(((), client));
        }
    };
    stream::unfold(client, next).boxed()
}

pub enum Update {
    ListStarted,
    Applied(Raw),
    Deleted(Raw),
    ListEnded,
    Failed(kube::Error),
}

/// A watch that never ends. After an error it lists afresh: a quiet watch that merely resumed
/// would give no sign that it is current again. kube's own watcher holds a whole page.
pub fn follow<F>(
    api: impl Fn() -> F + Send + 'static,
    params: ListParams,
) -> BoxStream<'static, Update>
where
    F: Future<Output = kube::Result<Api<Raw>>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(1);
    let work = async move {
        let mut pause = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let Err(error) = match api().await {
                Ok(api) => list_and_watch(api, &params, &sender).await,
                Err(error) => Err(error),
            };
            let _ = sender.send(Update::Failed(error)).await;
            if started.elapsed() > 4 * SLOWEST_RETRY {
                pause = FIRST_RETRY;
            }
            sleep(pause).await;
            pause = (pause * 2).min(SLOWEST_RETRY);
        }
    };
    stream::select(stream::poll_fn(move |context| receiver.poll_recv(context)), stream::once(work))
        .boxed()
}

/// Like `follow`, for one named object.
pub fn follow_one(
    client: &Client,
    resource: &ApiResource,
    namespace: &str,
    name: &str,
) -> BoxStream<'static, Update> {
    let api = api::of_resource(client, resource.clone(), namespace);
    follow(
        move || std::future::ready(Ok(api.clone())),
        ListParams::default().fields(&format!("metadata.name={name}")),
    )
}

async fn list_and_watch(
    api: Api<Raw>,
    params: &ListParams,
    updates: &mpsc::Sender<Update>,
) -> kube::Result<Infallible> {
    // The receiver is dropped together with this future, so sending cannot fail.
    let send = |update| updates.send(update).map(drop);
    send(Update::ListStarted).await;
    let client = api.clone().into_client();
    let mut version = listing::list(&client, api.resource_url(), params.clone(), |raw| {
        send(Update::Applied(raw))
    })
    .await?;
    send(Update::ListEnded).await;
    let params = WatchParams {
        label_selector: params.label_selector.clone(),
        field_selector: params.field_selector.clone(),
        ..WatchParams::default().timeout(WATCH_SECONDS)
    };
    loop {
        let mut events = api.watch(&params, &version).await?.boxed();
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Added(raw) | WatchEvent::Modified(raw) => {
                    version = raw.resource_version().unwrap_or(version);
                    send(Update::Applied(raw)).await;
                }
                WatchEvent::Deleted(raw) => {
                    version = raw.resource_version().unwrap_or(version);
                    send(Update::Deleted(raw)).await;
                }
                WatchEvent::Bookmark(bookmark) => version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            }
        }
    }
}

fn held(kind: &Kind, store: &Store) -> HashSet<Key> {
    match kind.need {
        Need::Required(keys) | Need::Optional(keys) => keys(store).into_iter().collect(),
        Need::Reports | Need::One { .. } => HashSet::new(),
    }
}

struct Watched {
    feed: Feed,
    /// While a listing is under way: what the store held before, and the listing has not shown yet.
    unlisted: HashSet<Key>,
    /// The objects that could not be read.
    unreadable: HashSet<Key>,
    state: FeedState,
    /// None once its namespace is gone. The next feed to start then takes its place.
    closer: Option<AbortHandle>,
}

#[derive(Clone, Copy, PartialEq)]
enum FeedState {
    Lagging,
    Current,
    /// An optional kind that the cluster does not have, and so has none of.
    Absent,
    /// An optional kind that podberth may not read.
    Forbidden,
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
        let mut store = Store::new(settings);
        store.view.is_stale = true;
        let mut watches =
            Self { client, store, latest, metrics, watched: Vec::new(), updates: SelectAll::new() };
        for feed in Feed::all(Coverage::Webhook) {
            watches.start(feed);
        }
        watches
    }

    fn start(&mut self, feed: Feed) {
        let new = Watched {
            feed,
            unlisted: HashSet::new(),
            unreadable: HashSet::new(),
            state: FeedState::Lagging,
            closer: None,
        };
        if let Some(closed) = self.watched.iter().position(|watched| watched.closer.is_none()) {
            self.watched[closed] = new;
            self.open(closed);
        } else {
            self.watched.push(new);
            self.open(self.watched.len() - 1);
        }
    }

    /// The position of the open watch of a system namespace's pods.
    fn static_pods_of(&self, namespace: &str) -> Option<usize> {
        self.watched.iter().position(|Watched { feed, closer, .. }| {
            feed.is_of_pods() && feed.namespace == namespace && closer.is_some()
        })
    }

    fn close(&mut self, index: usize) {
        let watched = &mut self.watched[index];
        if let Some(closer) = watched.closer.take() {
            closer.abort();
        }
        watched.unlisted = held(watched.feed.kind, &self.store);
        self.drop_unlisted(index);
        self.set_state(index, FeedState::Absent);
    }

    /// Lists everything afresh, on new connections.
    fn restart(&mut self) {
        warn!("the API server does not answer, so the view is stale until it does");
        self.updates.clear();
        for index in 0..self.watched.len() {
            if self.watched[index].closer.is_some() {
                self.set_state(index, FeedState::Lagging);
                self.open(index);
            }
        }
    }

    fn open(&mut self, index: usize) {
        let feed = &self.watched[index].feed;
        let params = feed.params();
        let client = self.client.clone();
        let kind = feed.kind;
        let namespace = feed.namespace.clone();
        let api = move || {
            let client = client.clone();
            let namespace = namespace.clone();
            async move { api::served(&client, kind, &namespace).await }
        };
        let (updates, closer) = stream::abortable(follow(api, params));
        self.watched[index].closer = Some(closer);
        self.updates.push(updates.map(move |update| (index, update)).boxed());
    }

    pub async fn run(mut self) -> Result<()> {
        let mut is_ready = false;
        let mut rested = Instant::now();
        let mut silences = silences(self.client.clone());
        loop {
            let has_room_to_work_out = is_ready && self.store.fleet_is_stale();
            tokio::select! {
                biased;
                () = sleep_until(rested), if has_room_to_work_out => {
                    let started = Instant::now();
                    self.publish_room();
                    rested = Instant::now() + (started.elapsed() * REST_FACTOR).min(LONGEST_REST);
                }
                Some(()) = silences.next() => {
                    if !self.store.view.is_stale {
                        self.restart();
                    }
                }
                update = self.updates.next() => {
                    let Some((index, update)) = update else { bail!("the watches ended") };
                    let before = is_ready.then(|| self.store.rules().clone());
                    self.apply(index, update);
                    if let Some(before) = before
                        && !before.places_like(self.store.rules())
                    {
                        self.latest.keep_replaced(before);
                    }
                }
                // Only once nothing is waiting, so that a burst makes one view.
                () = std::future::ready(()), if is_ready && self.store.has_news() => {
                    self.latest.set(self.store.quick_view());
                }
            }
            if !is_ready && self.watched.iter().all(|watched| watched.state != FeedState::Lagging) {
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

    fn apply(&mut self, index: usize, update: Update) {
        let watched = &mut self.watched[index];
        let kind = watched.feed.kind;
        match update {
            Update::ListStarted => {
                watched.unlisted = held(kind, &self.store);
                watched.unlisted.extend(watched.unreadable.iter().cloned());
            }
            Update::Applied(raw) => {
                watched.unlisted.remove(&raw.key());
                watched.unreadable.remove(&raw.key());
                self.keep(index, &raw);
            }
            Update::Deleted(raw) => {
                watched.unreadable.remove(&raw.key());
                self.remove(kind, &raw.key());
            }
            Update::ListEnded => {
                self.drop_unlisted(index);
                self.set_state(index, FeedState::Current);
            }
            Update::Failed(error) => self.failed(index, &error),
        }
        if kind.describes().is_some() {
            // Two groups have a kind named MachineSet.
            let mut feeds =
                self.watched.iter().filter(|watched| watched.feed.kind.name == kind.name);
            let is_readable = feeds.all(|watched| {
                watched.state != FeedState::Forbidden && watched.unreadable.is_empty()
            });
            self.store.set_readable(kind.name, kind.describes(), is_readable);
        }
    }

    fn failed(&mut self, index: usize, error: &kube::Error) {
        let Watched { feed, state, unlisted, .. } = &mut self.watched[index];
        let new = match (feed.kind.need, api::status_code(error)) {
            (Need::Optional(_), Some(404)) => FeedState::Absent,
            (Need::Optional(_), Some(403)) => FeedState::Forbidden,
            _ => FeedState::Lagging,
        };
        if new == FeedState::Lagging {
            warn!(%feed, cause = api::describe(error), "a watch failed and will start again");
            self.metrics.watch(feed.kind.name).errors.inc();
        } else {
            if new == FeedState::Forbidden && *state != new {
                warn!(%feed, "may not read this kind, so a pod that it could matter to is at most trimmed");
            }
            *unlisted = held(feed.kind, &self.store);
            self.drop_unlisted(index);
        }
        self.set_state(index, new);
    }

    fn keep(&mut self, index: usize, raw: &Raw) {
        let kind = self.watched[index].feed.kind;
        let key = raw.key();
        if kind.name == kinds::namespace::KIND.name
            && self.store.settings().is_system(&key.name)
            && self.static_pods_of(&key.name).is_none()
        {
            self.start(Feed::static_pods(key.name.clone()));
        }
        if let Err(Flaw::Unreadable(cause)) = (kind.set)(&mut self.store, &key, Some(raw.json())) {
            warn!(kind = kind.name, %key, cause, "skipping an object that cannot be read");
            self.metrics.watch(kind.name).undecodable.inc();
            self.remove(kind, &key);
            self.watched[index].unreadable.insert(key);
        }
    }

    fn remove(&mut self, kind: &Kind, key: &Key) {
        // Removing an object parses nothing, so it cannot fail.
        let _ = (kind.set)(&mut self.store, key, None);
        if kind.name == kinds::namespace::KIND.name
            && let Some(index) = self.static_pods_of(&key.name)
        {
            self.close(index);
        }
    }

    /// Removes what was deleted while the watch was down.
    fn drop_unlisted(&mut self, index: usize) {
        let feed = self.watched[index].feed.clone();
        for key in std::mem::take(&mut self.watched[index].unlisted) {
            self.watched[index].unreadable.remove(&key);
            // Daemon pods and each namespace's static pods come from separate feeds.
            let is_static = feed.is_of_pods()
                && self
                    .store
                    .inventory
                    .overhead_pods
                    .get(&key)
                    .is_some_and(|pod| pod.daemon_set.is_none());
            let is_ours =
                if is_static { key.namespace == feed.namespace } else { feed.namespace.is_empty() };
            if is_ours {
                self.remove(feed.kind, &key);
            }
        }
    }

    fn set_state(&mut self, index: usize, state: FeedState) {
        self.watched[index].state = state;
        let kind = self.watched[index].feed.kind.name;
        let has = |state| {
            self.watched
                .iter()
                .any(|watched| watched.feed.kind.name == kind && watched.state == state)
        };
        self.metrics
            .watch(kind)
            .healthy
            .set((!has(FeedState::Lagging) && !has(FeedState::Forbidden)).into());
        self.store.set_known(kind, !has(FeedState::Forbidden));

        let is_stale = self.watched.iter().any(|watched| watched.state == FeedState::Lagging);
        self.metrics.view_stale.set(is_stale.into());
        if std::mem::replace(&mut self.store.view.is_stale, is_stale) != is_stale {
            self.store.view_changed();
        }
    }
}

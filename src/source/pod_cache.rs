//! One watch of every pod. It keeps about two hundred bytes of each, and shows each to the leader.

use std::collections::{BTreeMap, HashMap, VecDeque, hash_map};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::StreamExt;
use kube::Client;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::watch::{Update, follow};
use super::{api, feed::Feed, kinds, latest::Latest};
use crate::cluster::node_load::{PodLoad, PodTotals};
use crate::cluster::settings::Settings;
use crate::k8s::{meta::Key, pod::Pod};
use crate::metrics::Metrics;

/// Its `kind` in the metrics of watches.
pub const NAME: &str = "PodCache";
const PUBLISH_PERIOD: Duration = Duration::from_millis(200);

pub enum PodUpdate {
    ListStarted,
    Pod { key: Key, pod: Arc<Pod>, is_deleted: bool },
    ListEnded,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Holders {
    tenants: u16,
    /// Pods of a system namespace, or on the host's network.
    trusted: u16,
}

/// The addresses of running pods. It is empty while they are not known.
#[derive(Default)]
pub struct PodAddresses(RwLock<HashMap<IpAddr, Holders>>);

impl PodAddresses {
    pub fn is_tenants(&self, address: IpAddr) -> bool {
        let all = self.0.read().unwrap_or_else(PoisonError::into_inner);
        all.get(&address.to_canonical())
            .is_some_and(|holders| holders.tenants > 0 && holders.trusted == 0)
    }

    fn count(&self, pod: &CachedPod, change: i16) {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for address in pod.addresses.into_iter().flatten() {
            let holders = all.entry(address).or_default();
            let count = if pod.is_tenants { &mut holders.tenants } else { &mut holders.trusted };
            *count = count.saturating_add_signed(change);
            if let hash_map::Entry::Occupied(entry) = all.entry(address)
                && *entry.get() == Holders::default()
            {
                entry.remove();
            }
        }
    }
}

/// A pod that holds a node, or a replica that waits for one.
#[derive(PartialEq)]
struct CachedPod {
    load: Arc<PodLoad>,
    addresses: [Option<IpAddr>; 2],
    is_tenants: bool,
    /// The listing that last showed it.
    listing: u32,
}

impl CachedPod {
    fn of(key: &Key, pod: &Pod, settings: &Settings, listing: u32) -> Option<Self> {
        let details = pod.details();
        Some(Self {
            load: Arc::new(PodLoad::of(&key.namespace, pod, settings)?),
            addresses: [0, 1].map(|family| details.status.addresses.get(family).copied()),
            is_tenants: !details.is_on_host_network && !settings.is_system(&key.namespace),
            listing,
        })
    }
}

pub struct PodCache {
    pub client: Client,
    pub latest: Arc<Latest>,
    pub metrics: Arc<Metrics>,
    pub addresses: Arc<PodAddresses>,
    /// Set while this replica leads.
    pub leader: watch::Receiver<Option<mpsc::Sender<PodUpdate>>>,
}

#[derive(Default)]
struct Pods {
    /// By a keyed hash of each one's namespace and name.
    by_name: BTreeMap<u64, CachedPod>,
    hasher: RandomState,
    totals: PodTotals,
    listing: u32,
    has_news: bool,
}

impl Pods {
    fn set(&mut self, id: u64, new: Option<CachedPod>, addresses: &PodAddresses) {
        if self.by_name.get(&id) == new.as_ref() {
            return;
        }
        self.has_news = true;
        if let Some(old) = self.by_name.remove(&id) {
            self.totals.remove(&old.load);
            addresses.count(&old, -1);
        }
        if let Some(new) = new {
            self.totals.add(&new.load);
            addresses.count(&new, 1);
            self.by_name.insert(id, new);
        }
    }

    fn drop_unlisted(&mut self, addresses: &PodAddresses) {
        let unlisted = self.by_name.iter().filter(|(_, pod)| pod.listing != self.listing);
        for id in unlisted.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.set(id, None, addresses);
        }
    }

    /// Forgets every pod's IP addresses. An address may pass unseen to another pod, whose
    /// connections must not then be refused.
    fn forget_addresses(&mut self, addresses: &PodAddresses) {
        for pod in self.by_name.values_mut() {
            addresses.count(pod, -1);
            pod.addresses = [None; 2];
        }
    }
}

/// Pods that were killed and then deleted while this replica did not lead. The leader may have
/// been dead by then, and no listing will show them.
#[derive(Default)]
struct RecentlyKilled(VecDeque<(Instant, PodUpdate)>);

impl RecentlyKilled {
    const MAX_PODS: usize = 256;
    /// Far longer than a change of leader takes.
    const MAX_AGE: Duration = Duration::from_secs(120);

    fn keep_if_lost(&mut self, update: PodUpdate) {
        if let PodUpdate::Pod { pod, is_deleted: true, .. } = &update
            && !pod.details().status.kills.is_empty()
            && pod.bytes() + pod.meta.annotations.bytes.unwrap_or(0) < 32 << 10
        {
            self.0.push_back((Instant::now(), update));
            self.0.drain(..self.0.len().saturating_sub(Self::MAX_PODS));
        }
    }

    fn take(&mut self) -> Vec<PodUpdate> {
        let recent = self.0.drain(..).filter(|(deleted, _)| deleted.elapsed() < Self::MAX_AGE);
        recent.map(|(_, update)| update).collect()
    }
}

impl PodCache {
    pub async fn run(mut self) -> Result<()> {
        let settings = Arc::clone(&self.latest.ready().await.rules.settings);
        let mut pods = Pods::default();
        let metrics = self.metrics.watch(NAME);
        let mut recently_killed = RecentlyKilled::default();
        let mut is_listed = false;
        let mut next_publication = Instant::now();
        let mut updates = self.follow();
        let mut leader = self.leader.borrow_and_update().clone();
        loop {
            let update = tokio::select! {
                biased;
                () = sleep_until(next_publication), if is_listed && pods.has_news => {
                    self.latest.set_pod_totals(pods.totals.clone());
                    pods.has_news = false;
                    next_publication = Instant::now() + PUBLISH_PERIOD;
                    continue;
                }
                Ok(()) = self.leader.changed() => {
                    leader = self.leader.borrow_and_update().clone();
                    // A new leader must see every pod once.
                    if let Some(leader) = &leader {
                        for update in recently_killed.take() {
                            let _ = leader.send(update).await;
                        }
                        updates = self.follow();
                    }
                    continue;
                }
                update = updates.next() => update,
            };
            let for_leader = match update {
                None => bail!("the watch of pods ended"),
                Some(Update::ListStarted) => {
                    pods.listing += 1;
                    PodUpdate::ListStarted
                }
                Some(Update::ListEnded) => {
                    pods.drop_unlisted(&self.addresses);
                    if !is_listed {
                        info!(pods = pods.by_name.len(), "the pod cache has synced");
                    }
                    is_listed = true;
                    pods.has_news = true;
                    metrics.healthy.set(1);
                    PodUpdate::ListEnded
                }
                Some(Update::Failed(error)) => {
                    warn!(
                        cause = api::describe(&error),
                        "the watch of all pods failed, so no client is refused for its address until it is back"
                    );
                    pods.forget_addresses(&self.addresses);
                    metrics.errors.inc();
                    metrics.healthy.set(0);
                    continue;
                }
                Some(ref update @ (Update::Applied(ref raw) | Update::Deleted(ref raw))) => {
                    let key = raw.key();
                    let is_deleted = matches!(update, Update::Deleted(_));
                    let pod = kinds::pod::read(raw.json()).ok();
                    let stored = if is_deleted { None } else { pod.as_ref() };
                    let cached =
                        stored.and_then(|pod| CachedPod::of(&key, pod, &settings, pods.listing));
                    pods.set(pods.hasher.hash_one(&key), cached, &self.addresses);
                    let Some(pod) = pod else {
                        metrics.undecodable.inc();
                        continue;
                    };
                    PodUpdate::Pod { key, pod: Arc::new(pod), is_deleted }
                }
            };
            if let Some(leader) = &leader {
                // This fails only once the leader has stepped down.
                let _ = leader.send(for_leader).await;
            } else {
                recently_killed.keep_if_lost(for_leader);
            }
        }
    }

    fn follow(&self) -> futures::stream::BoxStream<'static, Update> {
        let api = api::of(&self.client, &kinds::pod::KIND, "");
        follow(move || std::future::ready(Ok(api.clone())), Feed::whole(&kinds::pod::KIND).params())
    }
}

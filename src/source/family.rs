//! Reads one pod's family: its controller, that one's Deployment and other ReplicaSets, and their pods.

use anyhow::{Result, ensure};
use kube::Client;

use super::{api::Raw, feed::Feed, kind::Kind, kinds};
use crate::cluster::workloads::{Workload, Workloads};
use crate::k8s::{Str, names, pod::Pod};
use kinds::workload::{DEPLOYMENT, JOB, REPLICA_SET, STATEFUL_SET};

struct FamilyReader<'a> {
    client: &'a Client,
    namespace: &'a Str,
    family: Workloads,
    bytes: usize,
    max_bytes: usize,
}

/// Fails if their JSON is over `max_bytes`, since a tenant decides how large that is.
pub async fn read(
    client: &Client,
    namespace: &Str,
    pod: &Pod,
    max_bytes: Option<usize>,
) -> Result<Workloads> {
    let Some(owner) = pod.meta.controller() else { return Ok(Workloads::default()) };
    let max_bytes = max_bytes.unwrap_or(usize::MAX);
    let mut reader =
        FamilyReader { client, namespace, family: Workloads::default(), bytes: 0, max_bytes };
    let kinds = [&REPLICA_SET, &STATEFUL_SET, &JOB];
    if let Some(kind) = kinds.into_iter().find(|kind| owner.kind == kind.name) {
        reader.add_named(kind, &owner.name).await?;
    }
    let parent = reader.family.owner(namespace, owner).and_then(|own| own.owner.clone());
    if let Some(parent) = parent.filter(|parent| parent.kind == DEPLOYMENT.name) {
        reader.add_named(&DEPLOYMENT, &parent.name).await?;
        let is_its_own =
            |set: &Workload| set.owner.as_ref().is_some_and(|owner| owner.uid == parent.uid);
        reader.add_controllers(reader.feed(&REPLICA_SET), is_its_own).await?;
    }
    // Last, so that they are the freshest.
    reader.add_pods().await?;
    ensure!(reader.bytes <= max_bytes, FamilyTooLarge { max_mib: max_bytes >> 20 });
    Ok(reader.family)
}

#[derive(Debug, thiserror::Error)]
#[error("its workload's pods are over {max_mib} MiB")]
pub struct FamilyTooLarge {
    pub max_mib: usize,
}

/// Only the pod's Job, if it has one.
pub async fn read_job(client: &Client, namespace: &Str, pod: &Pod) -> Result<Workloads> {
    let family = Workloads::default();
    let mut reader = FamilyReader { client, namespace, family, bytes: 0, max_bytes: usize::MAX };
    if let Some(job) = pod.meta.controller().filter(|owner| owner.kind == JOB.name) {
        reader.add_named(&JOB, &job.name).await?;
    }
    Ok(reader.family)
}

impl FamilyReader<'_> {
    fn feed(&self, kind: &'static Kind) -> Feed {
        Feed { namespace: self.namespace.clone(), ..Feed::whole(kind) }
    }

    /// Counts the object, and says whether it may still be kept.
    fn charge(&mut self, raw: &Raw) -> bool {
        self.bytes += raw.json().len();
        self.bytes <= self.max_bytes
    }

    async fn add_named(&mut self, kind: &'static Kind, name: &str) -> Result<()> {
        // An owner reference may hold any text, and that must not become part of a selector.
        if !names::is_object_name(name) {
            return Ok(());
        }
        let named = Feed { fields: format!("metadata.name={name}"), ..self.feed(kind) };
        self.add_controllers(named, |_| true).await
    }

    async fn add_controllers(
        &mut self,
        feed: Feed,
        is_wanted: impl Fn(&Workload) -> bool,
    ) -> Result<()> {
        let kind = feed.kind;
        let client = self.client;
        let add = |raw: Raw| {
            let key = raw.key();
            if let Ok(Some(workload)) = kinds::workload::read(kind, &key, raw.json())
                && is_wanted(&workload)
                && self.charge(&raw)
            {
                self.family.controllers.insert((key, kind.name.into()), workload);
            }
        };
        feed.list(client, add).await.map(drop)
    }

    async fn add_pods(&mut self) -> Result<()> {
        let feed = self.feed(&kinds::pod::KIND);
        let client = self.client;
        let add = |raw: Raw| {
            if let Ok(pod) = kinds::pod::read(raw.json())
                && let Some(owner) = pod.meta.controller()
                && self.family.owner(self.namespace, owner).is_some()
                && self.charge(&raw)
            {
                self.family.pods.insert(raw.key(), pod);
            }
        };
        feed.list(client, add).await.map(drop)
    }
}

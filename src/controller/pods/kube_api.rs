//! The reconciler's requests to a real API server.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Event};
use kube::{Api, Client, ResourceExt, api::ListParams, api::Patch};
use serde_json::Value;

use super::cluster_api::{ALLOWANCES, ClusterApi, PendingEvent, Replacement};
use super::record_store;
use crate::cluster::{view::View, workloads::Workloads};
use crate::controller::events::{Notice, event};
use crate::controller::evict::{dry_run_replacement, evict};
use crate::controller::{patch_params, post_params};
use crate::k8s::{Str, meta::Key, pod::Pod, resources::PodResources};
use crate::policy::size_record::{SizeGroup, SizeRecord};
use crate::report::{eviction_check::EvictionBlocker, notice::EventReason};
use crate::source::{api, family, kinds, latest::Latest};

/// On an Event: the occurrences that its count stands for, the latest last.
const OCCURRENCES: &str = "podberth.io/occurrences";
const MAX_OCCURRENCES: usize = 32;
const MAX_EVENTS_READ: u32 = 50;

pub struct KubeApi {
    pub client: Client,
    pub latest: Arc<Latest>,
}

impl ClusterApi for KubeApi {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    /// This replica leads only once it has a view, so the default is never used.
    fn view(&self) -> Arc<View> {
        self.latest.get().unwrap_or_default()
    }

    async fn pod(&self, key: &Key) -> Result<Option<Pod>> {
        let raw =
            api::of(&self.client, &kinds::pod::KIND, &key.namespace).get_opt(&key.name).await?;
        Ok(raw.and_then(|raw| kinds::pod::read(raw.json()).ok()))
    }

    async fn job(&self, key: &Key, pod: &Pod) -> Result<Workloads> {
        family::read_job(&self.client, &key.namespace, pod).await
    }

    async fn events(&self, key: &Key) -> Result<Workloads> {
        let of_pod = ListParams::default()
            .fields(&format!("involvedObject.kind=Pod,involvedObject.name={}", key.name))
            .limit(MAX_EVENTS_READ);
        let listed =
            api::of(&self.client, &kinds::event::KIND, &key.namespace).list(&of_pod).await?;
        let mut workloads = Workloads::default();
        for event in listed.items.iter().flat_map(|raw| serde_json::from_str(raw.json())) {
            workloads.add_event(&key.namespace, event);
        }
        Ok(workloads)
    }

    async fn family(&self, key: &Key, pod: &Pod) -> Result<Result<Workloads, EvictionBlocker>> {
        match family::read(&self.client, &key.namespace, pod, ALLOWANCES.max_family_bytes).await {
            Ok(family) => Ok(Ok(family)),
            Err(error) => {
                let family::FamilyTooLarge { max_mib } = error.downcast()?;
                Ok(Err(EvictionBlocker::TooLarge(max_mib)))
            }
        }
    }

    async fn update_record(
        &self,
        namespace: &Str,
        group: &SizeGroup,
        change: impl FnOnce(&Str, &mut SizeRecord),
    ) -> Result<()> {
        record_store::update(&self.client, &self.view().size_records, namespace, group, change)
            .await
    }

    /// Its name comes from its object and its reason, so a new leader finds what the last one wrote.
    async fn write_event(&self, namespace: &Str, pending: &PendingEvent) -> Result<bool> {
        let PendingEvent { about, notice, occurrences, .. } = pending;
        let reason = <&str>::from(notice.reason);
        let name = format!("podberth-{}-{}", about.uid, reason.to_lowercase());
        let mut new = event(Notice {
            namespace: namespace.clone(),
            owner: about.clone(),
            reason,
            message: notice.message.clone(),
        });
        new.metadata.name = Some(name.clone());
        new.metadata.generate_name = None;
        new.count = Some(occurrences.len() as i32);
        new.annotations_mut().insert(OCCURRENCES.to_owned(), occurrences.join(" "));
        if matches!(notice.reason, EventReason::Resized | EventReason::Replaced) {
            new.type_ = Some("Normal".to_owned());
        }
        let events = Api::<Event>::namespaced(self.client.clone(), namespace);
        match events.create(&post_params(), &new).await {
            Ok(_) => return Ok(true),
            Err(error) if api::has_code(&error, 409) => {}
            Err(error) => return Err(error.into()),
        }

        let old = events.get(&name).await?;
        let stored = old.annotations().get(OCCURRENCES).into_iter();
        let mut all: Vec<_> = stored.flat_map(|listed| listed.split(' ')).collect();
        let added: Vec<_> =
            occurrences.iter().map(Str::as_str).filter(|own| !all.contains(own)).collect();
        if added.is_empty() {
            return Ok(false);
        }
        new.count = Some(old.count.unwrap_or(1).saturating_add(added.len() as i32));
        all.extend(added);
        let kept = all[all.len().saturating_sub(MAX_OCCURRENCES)..].join(" ");
        new.annotations_mut().insert(OCCURRENCES.to_owned(), kept);
        new.metadata.resource_version = old.resource_version();
        new.first_timestamp = old.first_timestamp;
        events.replace(&name, &post_params(), &new).await?;
        Ok(true)
    }

    async fn resize(&self, key: &Key, patch: Value) -> Result<()> {
        let pods = Api::<core::Pod>::namespaced(self.client.clone(), &key.namespace);
        pods.patch_subresource("resize", &key.name, &patch_params(), &Patch::Strategic(patch))
            .await?;
        Ok(())
    }

    async fn replace(
        &self,
        key: &Key,
        pod: &Pod,
        is_better: impl Fn(&PodResources) -> bool,
    ) -> Result<Replacement> {
        let outcome = match dry_run_replacement(&self.client, key, pod).await? {
            Ok(Some(next)) if !is_better(&next.spec.sizes) => return Ok(Replacement::NoBetter),
            Ok(_) => evict(&self.client, key, pod, ALLOWANCES).await?,
            Err(blocker) => Err(blocker),
        };
        Ok(outcome.map_or_else(Replacement::Blocked, |()| Replacement::Evicted))
    }
}

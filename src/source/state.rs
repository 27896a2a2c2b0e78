//! A cluster read once, from files or from its API.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

use super::feed::{Coverage, Feed};
use super::published::{self, Lookup};
use super::{documents::Document, folder};
use super::{kind::Flaw, kinds, store::Store};
use crate::cluster::settings::{PublishedSettings, Settings};
use crate::cluster::{inventory::Inventory, view::View, workloads::Workloads};
use crate::k8s::Str;

pub const SETTINGS_FORBIDDEN: &str = "the webhook's settings may not be read from ValidatingWebhookConfiguration podberth-guard, so only the flags given here count";

pub struct State {
    pub view: View,
    /// What the view's fleet was worked out from.
    pub inventory: Inventory,
    /// Empty unless everything was asked for.
    pub workloads: Workloads,
    /// Empty files, forbidden kinds, and objects that the webhook would skip, each with the reason.
    pub skipped: Vec<String>,
    /// The files that `podberth snapshot` wrote.
    pub snapshots: Vec<PathBuf>,
    /// The namespace that a pod is in if it names none.
    pub default_namespace: Str,
}

impl State {
    /// Counts the pods. Fails for an unknown namespace, so that a typing error does not
    /// look like an empty one.
    pub fn pods_in(&self, namespace: Option<&str>) -> Result<usize> {
        let Some(name) = namespace else { return Ok(self.workloads.pods.len()) };
        let pods = self.workloads.pods.keys().filter(|key| key.namespace == name).count();
        let has_workload = self.workloads.controllers.keys().any(|(key, _)| key.namespace == name);
        ensure!(
            pods > 0 || has_workload || self.view.rules.namespaces.contains_key(name),
            "there is no namespace {name}"
        );
        Ok(pods)
    }
}

pub struct Loader {
    store: Store,
    scope: Coverage,
    has_published_settings: bool,
    skipped: Vec<String>,
    snapshots: Vec<PathBuf>,
}

impl Loader {
    pub fn new(settings: &Settings, scope: Coverage) -> Self {
        let mut store = Store::new(Arc::new(settings.clone()));
        if scope != Coverage::Webhook {
            store.workloads = Some(Workloads { is_read: true, ..Workloads::default() });
        }
        store.pod_loads = Some(Default::default());
        Self {
            store,
            scope,
            has_published_settings: false,
            skipped: Vec::new(),
            snapshots: Vec::new(),
        }
    }

    /// Takes in a document of a kind that podberth reads, and passes over any other.
    pub fn add(&mut self, document: &Document) -> Result<()> {
        let Some((kind, key)) = kinds::identify(document)? else { return Ok(()) };
        match (kind.set)(&mut self.store, &key, Some(&document.json)) {
            Ok(()) => {}
            // A dump may hold a policy that its cluster skips, and must then give that cluster's answers.
            Err(Flaw::Invalid { problem, is_known: true }) => {
                self.skipped.push(format!("{}/{} is skipped: {problem}", kind.name, key.name));
            }
            Err(flaw) => return Err(document.error(flaw)),
        }
        self.store.set_known(kind.name, true);
        Ok(())
    }

    pub fn finish(mut self, default_namespace: &str) -> State {
        if let Some(pods) = self.store.pod_loads.take()
            && self.store.view.known_kinds.contains("Pod")
        {
            let totals = self.store.view.pod_totals.insert(Default::default());
            pods.values().for_each(|pod| totals.add(pod));
        }
        State {
            view: self.store.view(),
            inventory: self.store.inventory,
            workloads: self.store.workloads.unwrap_or_default(),
            skipped: self.skipped,
            snapshots: self.snapshots,
            default_namespace: default_namespace.into(),
        }
    }

    pub fn add_paths(&mut self, paths: &[PathBuf]) -> Result<()> {
        let mut files = Vec::new();
        for path in paths {
            let read = folder::read(path, |error| {
                self.skipped.push(format!("a file is skipped: {error:#}"));
                Ok(())
            })?;
            let mut is_kubernetes = false;
            for (own_path, mut file) in read {
                is_kubernetes |=
                    file.documents.is_empty() || file.documents.iter().any(Document::is_object);
                if let Some(published) = file.settings.take() {
                    self.use_published(published);
                }
                let is_in_folder = own_path != *path;
                files.push((own_path, file, is_in_folder));
            }
            ensure!(is_kubernetes, "{}: there is no Kubernetes object here", path.display());
        }
        // Only now, since the settings say how an object is read.
        for (path, file, is_in_folder) in files {
            if file.documents.is_empty() && !file.has_list && !is_in_folder {
                self.skipped.push(format!("{} is empty", path.display()));
            }
            let is_of_first_release = file.is_snapshot && file.complete_kinds.is_empty();
            if is_of_first_release && self.scope == Coverage::Everything {
                self.skipped.push(format!(
                    "{} is from release 0.1.0, whose snapshots have no pod's ports, volumes, spread or conditions, so those are not judged; take a new one",
                    path.display()
                ));
            }
            self.snapshots.extend(file.is_snapshot.then_some(path));
            for kind in kinds::ALL
                .iter()
                .filter(|kind| file.unreadable_kinds.iter().any(|name| name == kind.name))
            {
                self.store.set_readable(kind.name, kind.describes(), false);
                self.skipped
                    .push(format!("not every {} could be read for this snapshot", kind.name));
            }
            for kind in kinds::among(&file.complete_kinds) {
                self.store.set_known(kind, true);
            }
            for mut document in file.documents {
                if is_of_first_release {
                    // With no conditions, a Pending pod would pass for one that no scheduler has seen.
                    document.json =
                        document.json.replace(r#""phase":"Pending""#, r#""phase":"Unknown""#);
                }
                match self.add(&document) {
                    Err(error) if is_in_folder && !document.may_be_policy() => {
                        self.skip(&document, &error)
                    }
                    added => added?,
                }
            }
        }
        Ok(())
    }

    fn skip(&mut self, document: &Document, error: &anyhow::Error) {
        self.skipped.push(format!("an object is skipped: {error:#}"));
        if let Ok(Some((kind, _))) = kinds::identify(document) {
            self.store.set_readable(kind.name, kind.describes(), false);
        }
    }

    /// Applies only the first published settings that are read: the cluster's, and not those of a later file.
    fn use_published(&mut self, published: PublishedSettings) {
        if std::mem::replace(&mut self.has_published_settings, true) {
            return;
        }
        let settings = Arc::make_mut(&mut self.store.view.rules.settings);
        if published.lacks_instance_types && settings.catalog_files.is_empty() {
            self.skipped.push(
                "the webhook's catalog is too large to publish: give it with --catalog".to_owned(),
            );
        }
        settings.fill_from(published);
    }

    /// Returns the settings that the cluster is then read with.
    pub async fn add_webhook_settings(&mut self, client: &kube::Client) -> Result<Arc<Settings>> {
        match published::read(client).await? {
            Lookup::Found(published) => self.use_published(published),
            Lookup::NotPublished => {}
            Lookup::Forbidden => self.skipped.push(SETTINGS_FORBIDDEN.to_owned()),
        }
        Ok(Arc::clone(&self.store.view.rules.settings))
    }

    /// What a member may read of one namespace, and a group's next size depends on.
    pub async fn add_namespace(&mut self, client: &kube::Client, namespace: &str) -> Result<()> {
        const KINDS: [&str; 9] = [
            "SizeRecord",
            "PodPolicy",
            "LimitRange",
            "ResourceQuota",
            "HorizontalPodAutoscaler",
            "Deployment",
            "StatefulSet",
            "Job",
            "CronJob",
        ];
        for kind in kinds::ALL.iter().filter(|kind| KINDS.contains(&kind.name)) {
            let feed = Feed { namespace: namespace.into(), ..Feed::whole(kind) };
            let listed = feed.list(client, |raw| {
                if let Err(flaw) = (kind.set)(&mut self.store, &raw.key(), Some(raw.json())) {
                    self.skipped.push(format!("{}/{} is skipped: {flaw}", kind.name, raw.key()));
                }
            });
            let refusal = listed.await?;
            self.skipped.extend(refusal);
        }
        Ok(())
    }

    pub async fn add_cluster(
        &mut self,
        client: &kube::Client,
        mut on_object: impl FnMut(&Feed),
    ) -> Result<()> {
        self.add_webhook_settings(client).await?;
        let mut feeds = Feed::all(self.scope);
        if self.scope != Coverage::Everything {
            self.store.pod_loads = None;
        }
        while let Some(feed) = feeds.pop() {
            let kind = feed.kind;
            let mut is_readable = true;
            let listed = feed.list(client, |raw| {
                on_object(&feed);
                let key = raw.key();
                if kind.name == kinds::namespace::KIND.name
                    && self.scope != Coverage::Everything
                    && self.store.settings().is_system(&key.name)
                {
                    feeds.push(Feed::static_pods(key.name.clone()));
                }
                if let Err(flaw) = (kind.set)(&mut self.store, &key, Some(raw.json())) {
                    is_readable &= !matches!(flaw, Flaw::Unreadable(_));
                    self.skipped.push(format!("{}/{key} is skipped: {flaw}", kind.name));
                }
            });
            let refusal = listed.await?;
            self.store.set_known(kind.name, refusal.is_none());
            self.store.set_readable(kind.name, kind.describes(), is_readable && refusal.is_none());
            self.skipped.extend(refusal);
        }
        Ok(())
    }
}

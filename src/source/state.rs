//! A cluster read once, from files or from its API.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::api::{self, Feed};
use super::documents::{self, Document};
use crate::cluster::object::{Kind, Object};
use crate::cluster::{Settings, View, store::Store};
use crate::k8s::{Str, meta::Key, pod::Pod};
use crate::policy::{API_VERSION, GROUP};

pub const SUITE_KIND: &str = "TestSuite";

/// Which pods a command needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Pods {
    /// Daemon pods and static pods, for the room.
    Overhead,
    All,
}

pub struct State {
    pub view: View,
    /// Empty unless all pods were asked for.
    pub pods: BTreeMap<Key, Pod>,
    /// Empty files, and objects that the webhook would skip, each with the reason.
    pub skipped: Vec<String>,
    /// The files that `podberth snapshot` wrote.
    pub snapshots: Vec<PathBuf>,
    /// The namespace that a pod is in if it names none.
    pub default_namespace: Str,
}

pub struct Loader {
    store: Store,
    wanted: Pods,
    pods: BTreeMap<Key, Pod>,
    skipped: Vec<String>,
    snapshots: Vec<PathBuf>,
}

impl Loader {
    pub fn new(settings: &Settings, wanted: Pods) -> Self {
        Self {
            store: Store::new(Arc::new(settings.clone())),
            wanted,
            pods: BTreeMap::new(),
            skipped: Vec::new(),
            snapshots: Vec::new(),
        }
    }

    fn keep(&mut self, kind: Kind, key: &Key, object: Object) {
        match &object {
            Object::Pod(pod) if self.wanted == Pods::All => {
                drop(self.pods.insert(key.clone(), pod.clone()))
            }
            Object::Policy(policy, _) => {
                self.skipped.extend(
                    policy
                        .problem
                        .as_ref()
                        .map(|problem| format!("{policy} is skipped: {problem}")),
                );
            }
            _ => {}
        }
        self.store.set(kind, key, Some(object));
    }

    /// Takes in a document of a kind that podberth reads, and passes over any other.
    pub fn add(&mut self, document: &Document) -> Result<()> {
        let Some((kind, key)) = identify(document)? else { return Ok(()) };
        let object = Object::decode(kind, &key, &document.json, self.store.settings());
        let object = object.map_err(|cause| document.error(cause))?;
        // A dump may hold a policy that its cluster skips, and must then give that cluster's answers.
        if let Object::Policy(policy, reported) = &object
            && let Some(problem) =
                policy.problem.as_ref().filter(|_| !reported.status.says_invalid())
        {
            return Err(document.error(problem));
        }
        self.keep(kind, &key, object);
        Ok(())
    }

    pub fn finish(mut self, default_namespace: &str) -> State {
        State {
            view: self.store.view(),
            pods: self.pods,
            skipped: self.skipped,
            snapshots: self.snapshots,
            default_namespace: default_namespace.into(),
        }
    }

    pub fn add_paths(&mut self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            let mut is_kubernetes = false;
            for path in documents::files_in(path)? {
                let file = documents::read(&path)?;
                if file.documents.is_empty() {
                    self.skipped.push(format!("{} is empty", path.display()));
                }
                self.snapshots.extend(file.is_snapshot.then_some(path));
                is_kubernetes |=
                    file.documents.is_empty() || file.documents.iter().any(Document::is_object);
                file.documents.iter().try_for_each(|document| self.add(document))?;
            }
            ensure!(is_kubernetes, "{}: there is no Kubernetes object here", path.display());
        }
        Ok(())
    }

    pub async fn add_cluster(&mut self, client: &kube::Client) -> Result<()> {
        let mut feeds = Feed::all(self.wanted);
        while let Some(feed) = feeds.pop() {
            let settings = self.store.settings().clone();
            api::list(client, &feed, |raw| {
                let (kind, key) = (feed.kind, raw.key());
                if kind == Kind::Namespace
                    && self.wanted == Pods::Overhead
                    && settings.is_system(&key.name)
                {
                    feeds.push(Feed::static_pods(key.name.clone()));
                }
                match Object::decode(kind, &key, raw.json(), &settings) {
                    Ok(object) => self.keep(kind, &key, object),
                    Err(cause) => {
                        self.skipped.push(format!("{} {key} is skipped: {cause}", kind.name()))
                    }
                }
            })
            .await
            .map_err(|error| anyhow!("cannot list {feed}: {}", api::describe(&error)))?;
        }
        Ok(())
    }
}

/// A document's kind and key, if it is of a kind that podberth reads.
pub fn identify(document: &Document) -> Result<Option<(Kind, Key)>> {
    let Some(kind) = kind_of(document).map_err(|cause| document.error(cause))? else {
        return Ok(None);
    };
    let Key { namespace, name } = document.key.clone();
    let namespace = match (kind.is_namespaced(), namespace.is_empty()) {
        (true, true) => "default".into(),
        (true, false) => namespace,
        (false, _) => Str::default(),
    };
    match (name.is_empty(), kind) {
        (false, _) => Ok(Some((kind, Key { namespace, name }))),
        // A pod that has only a generateName is on no node yet.
        (true, Kind::Pod) => Ok(None),
        (true, _) => Err(document.error("metadata.name is missing, or needs quotes")),
    }
}

/// A near miss is an error, since a policy that is passed over in silence protects nothing.
fn kind_of(document: &Document) -> Result<Option<Kind>, String> {
    let Document { api_version, kind, .. } = document;
    let claims_to_be_ours = api_version.starts_with(GROUP);
    let alike = Kind::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(kind));
    match alike {
        _ if !document.is_object() => Ok(None),
        _ if kind.is_empty() => Err("kind is missing".to_owned()),
        Some(known) if known.name() == kind && known.api_version() == api_version => {
            Ok(Some(known))
        }
        // Longhorn has a Node and OpenKruise a DaemonSet, each in a group of its own.
        Some(known)
            if claims_to_be_ours
                || known == Kind::ClusterPodPolicy
                || !api_version.contains('.') =>
        {
            Err(format!("expected apiVersion {} and kind {}", known.api_version(), known.name()))
        }
        None if claims_to_be_ours && kind != SUITE_KIND => Err(format!(
            "{API_VERSION} has ClusterPodPolicy, PodPolicy, NodeShape and {SUITE_KIND}, and no {kind}"
        )),
        _ => Ok(None),
    }
}

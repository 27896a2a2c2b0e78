//! Puts the real decision and the real reconciler into the model.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::{rc::Rc, sync::Arc};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::cluster::{Life, ModelCluster, ModelPod};
use super::objects::{self, mib};
use super::scenario::{Controller, Mebibytes, Story};
use crate::cluster::{node_load::PodLoad, view::View, workloads::Workloads};
use crate::controller::pods::cluster_api::{ALLOWANCES, ClusterApi, PendingEvent, Replacement};
use crate::controller::pods::quota_relief::SpareGrowth;
use crate::k8s::{Str, meta::Key, pod::Pod, quantity::Quantity, resources::PodResources};
use crate::policy::size_record::{SizeGroup, SizeRecord};
use crate::report::eviction_check::{EvictionBlocker, Replicas};
use crate::report::notice::EventReason;
use crate::simulate::pod_request::PodRequest;
use crate::source::{kinds, pod_cache::PodUpdate, store::Store};

/// What an Event said that an app's next pod would get.
struct Promise {
    mib: u32,
    is_of_request: bool,
    asked: Mebibytes,
    /// The cluster's count of changes at the time.
    changes: u64,
}

/// What podberth's watches hold, and what it has written.
pub struct Installed {
    store: Store,
    view: Option<Arc<View>>,
    /// By uid.
    pods: BTreeMap<u32, (Key, Arc<Pod>)>,
    loads: BTreeMap<u32, Arc<PodLoad>>,
    /// Those that the reconciler has yet to see.
    pub updates: Vec<PodUpdate>,
    pub records: BTreeMap<Key, SizeRecord>,
    /// Each Event's object, reason and occurrence.
    events: BTreeSet<(Str, EventReason, Str)>,
    /// By app.
    promises: BTreeMap<usize, Promise>,
    /// By pod, the cluster's count of changes when its last Event about a kill was worded.
    worded_at: BTreeMap<u32, u64>,
}

fn key(namespace: &str, name: &str) -> Key {
    Key { namespace: namespace.into(), name: name.into() }
}

fn in_mib(amount: &str) -> u32 {
    amount.parse::<Quantity>().unwrap().count(Quantity::MI) as u32
}

impl Installed {
    pub fn new(story: &Story) -> Self {
        let mut installed = Self {
            store: Store::default(),
            view: None,
            pods: BTreeMap::new(),
            loads: BTreeMap::new(),
            updates: Vec::new(),
            records: BTreeMap::new(),
            events: BTreeSet::new(),
            promises: BTreeMap::new(),
            worded_at: BTreeMap::new(),
        };
        kinds::watched().for_each(|kind| installed.store.set_known(kind, true));
        installed.store.view.pod_totals = Some(Default::default());
        for project in &story.projects {
            let mode = format!("{:?}", project.mode).to_lowercase();
            let namespace =
                json!({"metadata": {"name": project.name, "labels": {"podberth.io/sizing": mode}}});
            installed.set("Namespace", &key("", &project.name), Some(namespace));
        }
        for (pool, size) in story.pools.iter().enumerate() {
            if size.min_nodes < size.max_nodes {
                let shape = objects::node_shape(pool, size.max_nodes);
                installed.set("NodeShape", &key("", &format!("pool{pool}")), Some(shape));
            }
        }
        for app in story.apps.iter().filter(|app| app.is_service()) {
            let key = key(&story.projects[app.project].name, &app.name);
            let workload = json!({"spec": {"replicas": app.replicas}});
            installed.set(&format!("{:?}", app.controller), &key, Some(workload));
        }
        installed
    }

    fn set(&mut self, kind: &str, key: &Key, object: Option<Value>) {
        let kind = kinds::ALL.iter().find(|known| known.name == kind).unwrap();
        let json = object.map(|object| object.to_string());
        if let Err(flaw) = (kind.set)(&mut self.store, key, json.as_deref()) {
            panic!("{} {key}: {flaw}", kind.name);
        }
        self.view = None;
    }

    pub fn view(&mut self) -> Arc<View> {
        Arc::clone(self.view.get_or_insert_with(|| Arc::new(self.store.view())))
    }

    pub fn spare_growth_in(&mut self, namespace: &str) -> Vec<SpareGrowth> {
        let view = self.view();
        let own = self.pods.values().filter(|(key, _)| key.namespace == namespace);
        own.filter_map(|(key, pod)| SpareGrowth::of(&view, key, pod)).collect()
    }

    /// What a new leader's watch starts with.
    pub fn list_pods(&mut self) {
        self.updates = vec![PodUpdate::ListStarted];
        for (key, pod) in self.pods.values().cloned() {
            self.updates.push(PodUpdate::Pod { key, pod, is_deleted: false });
        }
        self.updates.push(PodUpdate::ListEnded);
    }
}

impl ModelCluster {
    pub fn publish_node(&mut self, node: usize) {
        let Some(podberth) = &mut self.podberth else { return };
        let object = self.nodes.get(&node).map(|pool| objects::node(node, *pool));
        podberth.set("Node", &key("", &objects::node_name(node)), object);
    }

    pub fn publish_pod(&mut self, model: &ModelPod, is_deleted: bool) {
        if self.podberth.is_none() {
            return;
        }
        let pod = Arc::new(kinds::pod::read(&self.pod_json(model).to_string()).unwrap());
        let pod_key = key(self.namespace_of(model.app), &model.name);
        let project = self.story.apps[model.app].project;
        let used = self.requested_by(project);
        let Some(podberth) = &mut self.podberth else { return };
        podberth.view = None;
        if let Some(hard) = self.story.projects[project].quota_mib {
            let quota = json!({"spec": {"hard": {"requests.memory": mib(hard)}}, "status": {"used": {"requests.memory": mib(used)}}});
            podberth.set("ResourceQuota", &key(&pod_key.namespace, "quota"), Some(quota));
        }
        let load = PodLoad::of(&pod_key.namespace, &pod, podberth.store.settings());
        let totals = podberth.store.view.pod_totals.as_mut().unwrap();
        if let Some(old) = podberth.loads.remove(&model.uid) {
            totals.remove(&old);
        }
        podberth.pods.remove(&model.uid);
        if !is_deleted {
            podberth.pods.insert(model.uid, (pod_key.clone(), Arc::clone(&pod)));
            if let Some(load) = load.map(Arc::new) {
                totals.add(&load);
                podberth.loads.insert(model.uid, load);
            }
        }
        podberth.updates.push(PodUpdate::Pod { key: pod_key, pod, is_deleted });
    }

    /// The pod after the webhook's patch.
    pub fn admitted(&mut self, mut pod: ModelPod) -> ModelPod {
        let Some(view) = self.podberth.as_mut().map(Installed::view) else { return pod };
        let mut json = self.pod_json(&pod);
        let sent = kinds::pod::read(&json.to_string()).unwrap();
        let request =
            PodRequest::created("Pod".into(), key(self.namespace_of(pod.app), &pod.name), sent);
        let decision = request.decide(&view);
        assert_eq!(decision.message(), None);
        let patch: json_patch::Patch = serde_json::from_slice(decision.patch.json()).unwrap();
        json_patch::patch(&mut json, &patch).unwrap();
        let resources = &json["spec"]["containers"][0]["resources"];
        let memory = |field: &str| in_mib(resources[field]["memory"].as_str().unwrap());
        pod.memory = Mebibytes { request: memory("requests"), limit: memory("limits") };
        pod.cpu =
            resources["requests"]["cpu"].as_str().unwrap().parse::<Quantity>().unwrap().millis()
                as u32;
        pod.annotations = json["metadata"]["annotations"].take();
        pod
    }

    pub fn check_promise(&mut self, pod: &ModelPod) {
        let promise =
            self.podberth.as_mut().and_then(|podberth| podberth.promises.remove(&pod.app));
        let Some(promise) = promise else { return };
        let given = if promise.is_of_request { pod.memory.request } else { pod.memory.limit };
        if given == promise.mib {
            self.tally.promises_kept += 1;
        } else if promise.changes != self.changes || promise.asked != pod.release.memory {
            self.tally.promises_overtaken += 1;
        } else {
            println!("{} was promised {}Mi, and got {given}Mi", pod.name, promise.mib);
            self.tally.promises_broken += 1;
        }
    }

    /// Reads an Event as its owner would, for "… gets 512Mi".
    fn note_promise(&mut self, event: &PendingEvent) {
        let message = &event.notice.message;
        let Some((_, figures)) = message.split_once(" gets ") else { return };
        let Some(pod) = event.about.uid.parse().ok().and_then(|uid| self.pods.get(&uid)) else {
            return;
        };
        let figure = figures.split([' ', ',']).next().unwrap().trim_end_matches('.');
        let promise = Promise {
            mib: in_mib(figure),
            is_of_request: matches!(pod.life, Life::Evicted { .. }),
            asked: pod.release.memory,
            changes: self.podberth.as_ref().unwrap().worded_at[&pod.uid],
        };
        let app = pod.app;
        self.installed().promises.insert(app, promise);
    }

    pub fn installed(&mut self) -> &mut Installed {
        self.podberth.as_mut().unwrap()
    }

    fn family(&mut self, key: &Key, pod: &Pod) -> Workloads {
        let mut family = Workloads::default();
        let Some(model) = self.pods.get(&uid_of(pod)) else { return family };
        let app = &self.story.apps[model.app];
        let newest = self.revisions[model.app].len() - 1;
        let owners = match app.controller {
            Controller::Deployment => 0..=newest,
            Controller::StatefulSet => newest..=newest,
            Controller::CronJob | Controller::Script => model.owner..=model.owner,
        };
        let mut objects: Vec<_> =
            owners.map(|owner| self.controller_json(model.app, owner)).collect();
        if app.controller == Controller::Deployment {
            let template = &objects[newest]["spec"]["template"];
            objects.push(json!({"kind": "Deployment", "metadata": {"name": app.name}, "spec": {"replicas": app.replicas, "template": template}}));
        }
        for object in objects {
            let kind = kinds::ALL.iter().find(|kind| object["kind"] == kind.name).unwrap();
            let key = self::key(&key.namespace, object["metadata"]["name"].as_str().unwrap());
            let workload = kinds::workload::read(kind, &key, &object.to_string()).unwrap().unwrap();
            family.controllers.insert((key, kind.name.into()), workload);
        }
        let stored = &self.podberth.as_ref().unwrap().pods;
        for sibling in self.pods_of(model.app) {
            let (key, pod) = &stored[&sibling.uid];
            family.pods.insert(key.clone(), Pod::clone(pod));
        }
        family
    }
}

fn uid_of(pod: &Pod) -> u32 {
    pod.details().uid.parse().unwrap()
}

pub struct ModelApi(pub Rc<RefCell<ModelCluster>>);

impl ClusterApi for ModelApi {
    fn now(&self) -> Timestamp {
        self.0.borrow().now
    }

    fn view(&self) -> Arc<View> {
        self.0.borrow_mut().installed().view()
    }

    async fn pod(&self, key: &Key) -> Result<Option<Pod>> {
        let mut cluster = self.0.borrow_mut();
        let stored = cluster.installed().pods.values().find(|(own, _)| own == key);
        Ok(stored.map(|(_, pod)| Pod::clone(pod)))
    }

    async fn job(&self, key: &Key, pod: &Pod) -> Result<Workloads> {
        // The reconciler asks this just before it words the Event, which may be written later.
        let mut cluster = self.0.borrow_mut();
        let changes = cluster.changes;
        cluster.installed().worded_at.insert(uid_of(pod), changes);
        Ok(if pod.meta.is_replica() { Workloads::default() } else { cluster.family(key, pod) })
    }

    /// The simulation's autoscaler writes none.
    async fn events(&self, _: &Key) -> Result<Workloads> {
        Ok(Workloads::default())
    }

    async fn family(&self, key: &Key, pod: &Pod) -> Result<Result<Workloads, EvictionBlocker>> {
        Ok(Ok(self.0.borrow_mut().family(key, pod)))
    }

    async fn update_record(
        &self,
        namespace: &Str,
        group: &SizeGroup,
        change: impl FnOnce(&Str, &mut SizeRecord),
    ) -> Result<()> {
        let key = key(namespace, &group.record_name());
        let mut record = self.0.borrow_mut().installed().records.remove(&key).unwrap_or_default();
        record.spec.group = group.clone();
        let lessons = |record: &SizeRecord| -> Vec<_> {
            let entries = record.spec.containers.iter();
            entries
                .map(|entry| {
                    (
                        entry.killed_at,
                        entry.evicted_at,
                        entry.ceiling,
                        entry.peaks.len(),
                        entry.largest(),
                    )
                })
                .collect()
        };
        let before = lessons(&record);
        change(&key.name, &mut record);
        record.spec.check().unwrap();
        let mut cluster = self.0.borrow_mut();
        cluster.changes += u64::from(lessons(&record) != before);
        let podberth = cluster.installed();
        podberth.store.view.size_records.set(&key, Some(&record.spec));
        podberth.view = None;
        podberth.records.insert(key, record);
        Ok(())
    }

    async fn write_event(&self, _: &Str, event: &PendingEvent) -> Result<bool> {
        let mut cluster = self.0.borrow_mut();
        let mut is_news = false;
        for occurrence in &event.occurrences {
            let id = (event.about.uid.clone(), event.notice.reason, occurrence.clone());
            is_news |= cluster.installed().events.insert(id);
        }
        if is_news && event.notice.reason == EventReason::OutOfMemory {
            cluster.note_promise(event);
        }
        Ok(is_news)
    }

    async fn resize(&self, _: &Key, patch: Value) -> Result<()> {
        let mut cluster = self.0.borrow_mut();
        let uid = patch["metadata"]["uid"].as_str().unwrap().parse()?;
        let request = in_mib(
            patch["spec"]["containers"][0]["resources"]["requests"]["memory"].as_str().unwrap(),
        );
        let pod = &cluster.pods[&uid];
        if request < pod.memory.request {
            cluster.tally.growth_returned += 1;
        } else {
            ensure!(cluster.quota_allows(pod.app, request - pod.memory.request), "exceeded quota");
            cluster.tally.requests_restored += 1;
        }
        // The scheduler counts the new request even while the kubelet defers it.
        cluster.change_pod(uid, |pod| {
            pod.memory.request = request;
            pod.is_resized = true;
        });
        Ok(())
    }

    async fn replace(
        &self,
        key: &Key,
        pod: &Pod,
        is_better: impl Fn(&PodResources) -> bool,
    ) -> Result<Replacement> {
        let mut cluster = self.0.borrow_mut();
        let Some(old) = cluster.pods.get(&uid_of(pod)).cloned() else {
            return Ok(Replacement::Blocked(EvictionBlocker::Gone));
        };
        let app = cluster.story.apps[old.app].clone();
        let is_stateful = app.controller == Controller::StatefulSet;
        let owner = if is_stateful { cluster.revisions[old.app].len() - 1 } else { old.owner };
        let template = cluster.template(old.app, owner, old.ordinal);
        let next = cluster.admitted(template);
        if !cluster.quota_allows(old.app, next.memory.request.saturating_sub(old.memory.request)) {
            return Ok(Replacement::Blocked(EvictionBlocker::Refused("exceeded quota".to_owned())));
        }
        if !is_better(&kinds::pod::read(&cluster.pod_json(&next).to_string()).unwrap().spec.sizes) {
            return Ok(Replacement::NoBetter);
        }
        let family = cluster.family(key, pod);
        if let Err(blocker) = Replicas::of(&family).can_spare(key, pod, ALLOWANCES) {
            return Ok(Replacement::Blocked(blocker));
        }
        // A budget of one pod holds an unready pod too, once another is down.
        if app.has_budget && old.node.is_some() && cluster.ready_pods(old.app) + 1 < app.replicas {
            return Ok(Replacement::Blocked(EvictionBlocker::Budget));
        }
        cluster.tally.evictions_by_podberth += 1;
        cluster.tally.healthy_pods_evicted += u64::from(old.is_ready());
        cluster.count_failure(old.uid);
        cluster.delete_pod(old.uid);
        Ok(Replacement::Evicted)
    }
}

//! A small model of Kubernetes: its objects, the API server's admission, and the scheduler. It
//! shares no code with podberth's own model of scheduling.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::podberth::Installed;
use super::scenario::{App, Controller, Mebibytes, NODE_MIB, NODE_MILLICORES, Release, Story};
use crate::policy::size_totals::ResourceSeconds;

const SCALE_UP_TIME: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    New,
    Refused(Timestamp),
    Running,
    /// A service's container has been killed, and waits to restart.
    Crashing,
    Succeeded,
    Killed,
    Evicted {
        used: u32,
    },
}

#[derive(Clone, Debug)]
pub struct ModelPod {
    pub uid: u32,
    pub name: String,
    pub app: usize,
    /// The number of its Job, or of its revision.
    pub owner: usize,
    pub ordinal: u32,
    pub release: Release,
    pub memory: Mebibytes,
    /// Its CPU request, in millicores.
    pub cpu: u32,
    /// Those that podberth added.
    pub annotations: serde_json::Value,
    pub node: Option<usize>,
    pub life: Life,
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    /// How much of its work a Job's pod has done, in hundredths of a step.
    pub work_done: usize,
    pub kills: u32,
    pub last_kill: Option<Timestamp>,
    pub is_resized: bool,
}

impl ModelPod {
    pub fn has_ended(&self) -> bool {
        matches!(self.life, Life::Succeeded | Life::Killed | Life::Evicted { .. })
    }

    pub fn is_ready(&self) -> bool {
        self.life == Life::Running
    }
}

/// A ReplicaSet, or one version of a StatefulSet.
#[derive(Clone, Copy)]
pub struct Revision {
    pub release: Release,
    pub replicas: u32,
}

#[derive(Clone, Copy)]
pub struct ModelJob {
    pub app: usize,
    pub release: Release,
    pub steps: usize,
    pub failures: u32,
    pub has_succeeded: bool,
}

impl ModelJob {
    pub const BACKOFF_LIMIT: u32 = 2;

    pub fn has_failed(&self) -> bool {
        self.failures > Self::BACKOFF_LIMIT
    }
}

/// What is counted of one run of a story.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub kills: u64,
    pub evictions_by_kubelets: u64,
    pub evictions_by_podberth: u64,
    pub healthy_pods_evicted: u64,
    pub requests_restored: u64,
    pub growth_returned: u64,
    /// Of pods that stay within their author's request.
    pub innocent_pods_evicted: u64,
    pub reserved: ResourceSeconds,
    /// The same for the apps whose every pod is of a group that has a record.
    pub reserved_by_groups: ResourceSeconds,
    pub node_seconds: u64,
    pub promises_kept: u64,
    /// The next pod got another size, and the cluster had changed in between.
    pub promises_overtaken: u64,
    pub promises_broken: u64,
}

pub struct ModelCluster {
    pub story: Story,
    pub now: Timestamp,
    /// By number, each node's pool.
    pub nodes: BTreeMap<usize, usize>,
    pub pods: BTreeMap<u32, ModelPod>,
    /// By app, oldest first.
    pub revisions: Vec<Vec<Revision>>,
    pub jobs: Vec<ModelJob>,
    pub podberth: Option<Installed>,
    /// By project, the MiB that its quota lacked for the last pod that it refused.
    pub quota_refusals: BTreeMap<usize, u32>,
    pub tally: Tally,
    /// Goes up with each change to a pod or a node, and each new kill, ceiling, run or peak in a SizeRecord.
    pub changes: u64,
    last_number: u32,
}

impl ModelCluster {
    pub fn new(story: &Story, now: Timestamp, podberth: Option<Installed>) -> Self {
        let first = |app: &App| vec![Revision { release: app.release, replicas: 0 }];
        let mut cluster = Self {
            story: story.clone(),
            now,
            nodes: BTreeMap::new(),
            pods: BTreeMap::new(),
            revisions: story.apps.iter().map(first).collect(),
            jobs: Vec::new(),
            podberth,
            quota_refusals: BTreeMap::new(),
            tally: Tally::default(),
            changes: 0,
            last_number: 0,
        };
        for (pool, size) in story.pools.iter().enumerate() {
            (0..size.min_nodes).for_each(|_| cluster.add_node(pool));
        }
        cluster
    }

    pub fn advance_to(&mut self, now: Timestamp) {
        let seconds = now.duration_since(self.now).as_secs() as u64;
        self.now = now;
        self.tally.node_seconds += self.nodes.len() as u64 * seconds;
        for pod in self.pods.values().filter(|pod| pod.node.is_some() && !pod.has_ended()) {
            let has_record = self.story.apps[pod.app].controller != Controller::Script;
            for total in [&mut self.tally.reserved]
                .into_iter()
                .chain(has_record.then_some(&mut self.tally.reserved_by_groups))
            {
                total.memory += u64::from(pod.memory.request) * seconds;
                total.cpu += u64::from(pod.cpu) * seconds;
            }
        }
    }

    fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &ModelPod> {
        self.pods.values().filter(|pod| !pod.has_ended())
    }

    pub fn pods_of(&self, app: usize) -> impl Iterator<Item = &ModelPod> {
        self.live_pods().filter(move |pod| pod.app == app)
    }

    pub fn ready_pods(&self, app: usize) -> u32 {
        self.pods_of(app).filter(|pod| pod.is_ready()).count() as u32
    }

    pub fn pods_on(&self, node: usize) -> impl Iterator<Item = &ModelPod> {
        self.live_pods().filter(move |pod| pod.node == Some(node))
    }

    pub fn requested_on(&self, node: usize) -> u32 {
        self.pods_on(node).map(|pod| pod.memory.request).sum()
    }

    pub fn requested_by(&self, project: usize) -> u32 {
        let own = self.live_pods().filter(|pod| self.story.apps[pod.app].project == project);
        own.map(|pod| pod.memory.request).sum()
    }

    pub fn quota_allows(&self, app: usize, more_mib: u32) -> bool {
        let project = self.story.apps[app].project;
        let quota = self.story.projects[project].quota_mib;
        quota.is_none_or(|hard| self.requested_by(project) + more_mib <= hard)
    }

    /// The pod that a controller would send.
    pub fn template(&self, app: usize, owner: usize, ordinal: u32) -> ModelPod {
        let is_service = self.story.apps[app].is_service();
        let release =
            if is_service { self.revisions[app][owner].release } else { self.jobs[owner].release };
        let mut pod = ModelPod {
            uid: self.last_number + 1,
            name: String::new(),
            app,
            owner,
            ordinal,
            release,
            memory: release.memory,
            cpu: release.cpu,
            annotations: serde_json::Value::Null,
            node: None,
            life: Life::New,
            created: self.now,
            started: None,
            work_done: 0,
            kills: 0,
            last_kill: None,
            is_resized: false,
        };
        pod.name = self.pod_name(&pod);
        pod
    }

    /// A quota may refuse it.
    pub fn create_pod(&mut self, app: usize, owner: usize, ordinal: u32) {
        let pod = self.admitted(self.template(app, owner, ordinal));
        if self.quota_allows(app, pod.memory.request) {
            self.check_promise(&pod);
            let uid = self.next_number();
            self.pods.insert(uid, pod);
            self.change_pod(uid, |_| {});
        } else if let Some(hard) = self.story.projects[self.story.apps[app].project].quota_mib {
            let project = self.story.apps[app].project;
            self.quota_refusals
                .insert(project, self.requested_by(project) + pod.memory.request - hard);
        }
    }

    pub fn change_pod(&mut self, uid: u32, change: impl FnOnce(&mut ModelPod)) {
        change(self.pods.get_mut(&uid).unwrap());
        self.changes += 1;
        self.publish_pod(&self.pods[&uid].clone(), false);
    }

    pub fn delete_pod(&mut self, uid: u32) {
        let pod = self.pods.remove(&uid).unwrap();
        self.changes += 1;
        self.publish_pod(&pod, true);
    }

    fn add_node(&mut self, pool: usize) {
        let node = self.next_number() as usize;
        self.nodes.insert(node, pool);
        self.changes += 1;
        self.publish_node(node);
    }

    fn nodes_in(&self, pool: usize) -> impl Iterator<Item = usize> {
        self.nodes.iter().filter(move |(_, own)| **own == pool).map(|(node, _)| *node)
    }

    pub fn remove_empty_nodes(&mut self) {
        for (node, pool) in self.nodes.clone() {
            let is_spare = self.nodes_in(pool).count() > self.story.pools[pool].min_nodes;
            if is_spare && self.pods_on(node).next().is_none() {
                self.nodes.remove(&node);
                self.changes += 1;
                self.publish_node(node);
            }
        }
    }

    fn pool_of(&self, pod: &ModelPod) -> usize {
        self.story.projects[self.story.apps[pod.app].project].pool
    }

    /// The emptiest node that takes the pod, as the scheduler's default scoring has it.
    fn best_node(&self, pod: &ModelPod) -> Option<usize> {
        let keeps_apart = self.story.apps[pod.app].keeps_apart;
        let takes_it = |node: &usize| {
            self.requested_on(*node) + pod.memory.request <= NODE_MIB
                && self.pods_on(*node).map(|other| other.cpu).sum::<u32>() + pod.cpu
                    <= NODE_MILLICORES
                && !(keeps_apart && self.pods_on(*node).any(|other| other.app == pod.app))
        };
        self.nodes_in(self.pool_of(pod))
            .filter(takes_it)
            .min_by_key(|node| self.requested_on(*node))
    }

    /// The scheduler, and the autoscaler.
    pub fn schedule(&mut self) {
        let now = self.now;
        let waiting: Vec<_> = self.live_pods().filter(|pod| pod.node.is_none()).cloned().collect();
        for pod in waiting {
            let pool = self.pool_of(&pod);
            if let Life::Refused(since) = pod.life
                && now.duration_since(since) >= SCALE_UP_TIME
                && self.nodes_in(pool).count() < self.story.pools[pool].max_nodes
                && pod.memory.request <= NODE_MIB
                && self.best_node(&pod).is_none()
            {
                self.add_node(pool);
            }
            match self.best_node(&pod) {
                Some(node) => self.change_pod(pod.uid, |pod| {
                    pod.node = Some(node);
                    pod.life = Life::Running;
                    pod.started = Some(now);
                }),
                None if pod.life == Life::New => {
                    self.change_pod(pod.uid, |pod| pod.life = Life::Refused(now));
                }
                None => {}
            }
        }
    }
}

//! Plays one story from its first step to its last.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};

use super::cluster::{ModelCluster, ModelJob, Revision, Tally};
use super::kubelet::Weather;
use super::podberth::{Installed, ModelApi};
use super::scenario::{Happening, STEP, Story};
use crate::controller::pods::reconciler::{Reconciler, ReconcilerOptions};
use crate::k8s::amounts::PerResource;
use crate::k8s::{Str, meta::Key, quantity::Quantity};
use crate::report::savings::{Savings, SavingsScope};
use crate::sizing::usage::{ContainerReading, Reading};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// The seconds after a step's start at which everyone acts.
const BEATS: [i64; 14] = [0, 5, 15, 30, 60, 90, 150, 240, 360, 660, 720, 1000, 1060, 1200];
/// Use is sampled at this second of each step.
const SAMPLE_TIME: i64 = 3_600;

pub struct Ending {
    /// By app, its ready pods or its finished Jobs.
    pub achieved: Vec<u32>,
    pub tally: Tally,
    /// The GiB-hours and core-hours that `savings` says were given, to the groups that the model counts.
    pub given_by_savings: Option<PerResource<f64>>,
}

struct Playing {
    cluster: Rc<RefCell<ModelCluster>>,
    leader: Option<Reconciler<ModelApi>>,
    metrics_fail_until: usize,
    metrics_lag_until: usize,
    last_readings: Vec<(Key, Reading)>,
}

pub fn play(story: &Story, with_podberth: bool) -> Ending {
    let cluster = ModelCluster::new(story, START, with_podberth.then(|| Installed::new(story)));
    let mut playing = Playing {
        cluster: Rc::new(RefCell::new(cluster)),
        leader: None,
        metrics_fail_until: 0,
        metrics_lag_until: 0,
        last_readings: Vec::new(),
    };
    playing.elect_leader();
    for (step, happenings) in story.happenings.iter().enumerate() {
        playing.play_step(step, happenings);
    }
    let mut cluster = playing.cluster.borrow_mut();
    let scope = SavingsScope { namespace: None, days: 30, mode: None, now: cluster.now };
    let given_by_savings = cluster.podberth.as_mut().and_then(|podberth| {
        podberth.records.retain(|_, record| !record.spec.group.may_be_one_off());
        let total = Savings::of(&podberth.view(), &podberth.records, scope).total?;
        Some(PerResource::from_fn(|resource| total.reserved[resource].given))
    });
    let achieved = |app: usize| {
        let finished = cluster.jobs.iter().filter(|job| job.app == app && job.has_succeeded);
        if story.apps[app].is_service() { cluster.ready_pods(app) } else { finished.count() as u32 }
    };
    Ending {
        achieved: (0..story.apps.len()).map(achieved).collect(),
        tally: cluster.tally,
        given_by_savings,
    }
}

impl Playing {
    fn elect_leader(&mut self) {
        let inherited = self.leader.take().and_then(|leader| leader.tidy());
        if let Some(podberth) = &mut self.cluster.borrow_mut().podberth {
            podberth.list_pods();
            let options = ReconcilerOptions { sample_period: STEP, may_evict: true };
            let api = ModelApi(Rc::clone(&self.cluster));
            self.leader = Some(Reconciler::new(api, options, inherited, Arc::default()));
        }
    }

    fn play_step(&mut self, step: usize, happenings: &[Happening]) {
        let set_time = |playing: &Self, seconds| {
            playing
                .cluster
                .borrow_mut()
                .advance_to(START + STEP * step as i32 + SignedDuration::from_secs(seconds));
        };
        set_time(self, 0);
        let mut weather = Weather::at(step);
        if step > 0 {
            self.cluster.borrow_mut().end_step(&weather);
            self.reconcile();
        }
        for happening in happenings {
            self.apply(*happening, &mut weather);
        }
        let mut quiet_beats = 0;
        for seconds in BEATS {
            set_time(self, seconds);
            let before = self.cluster.borrow().changes;
            self.beat(&mut weather);
            let cluster = self.cluster.borrow();
            let is_quiet =
                cluster.changes == before && cluster.live_pods().all(|pod| pod.node.is_some());
            quiet_beats = if is_quiet { quiet_beats + 1 } else { 0 };
            if quiet_beats > 2 {
                break;
            }
        }
        set_time(self, SAMPLE_TIME);
        self.sample(&weather);
        self.reconcile();
        self.leader.as_ref().map(Reconciler::tidy);
    }

    fn apply(&mut self, happening: Happening, weather: &mut Weather) {
        let mut cluster = self.cluster.borrow_mut();
        match happening {
            Happening::Rollout { app, release } => {
                cluster.revisions[app].push(Revision { release, replicas: 0 })
            }
            Happening::Job { app, release, steps } => {
                cluster.jobs.push(ModelJob {
                    app,
                    release,
                    steps,
                    failures: 0,
                    has_succeeded: false,
                });
            }
            Happening::Spike { app, mib } => {
                weather.spikes.extend(cluster.pods_of(app).next().map(|pod| (pod.uid, mib)));
            }
            Happening::MetricsFail { steps } => self.metrics_fail_until = weather.step + steps,
            Happening::MetricsLag { steps } => self.metrics_lag_until = weather.step + steps,
            Happening::NewLeader => {
                drop(cluster);
                self.elect_leader();
            }
        }
    }

    fn beat(&self, weather: &mut Weather) {
        let mut cluster = self.cluster.borrow_mut();
        cluster.run_controllers();
        cluster.schedule();
        cluster.run_kubelets(weather);
        drop(cluster);
        self.reconcile();
    }

    /// Shows the leader all that has changed, and lets it do all that is due.
    fn reconcile(&self) {
        let Some(leader) = &self.leader else { return };
        let refusals = std::mem::take(&mut self.cluster.borrow_mut().quota_refusals);
        for (project, missing) in refusals {
            let namespace = self.cluster.borrow().story.projects[project].name.as_str().into();
            let grown =
                self.cluster.borrow_mut().installed().spare_growth_in(Str::as_str(&namespace));
            leader.relieve_quota(&namespace, grown, Quantity::MI.scale(missing.into(), 1));
        }
        loop {
            let updates = std::mem::take(&mut self.cluster.borrow_mut().installed().updates);
            updates.iter().for_each(|update| leader.observe(update));
            let Some(turn) = leader.next_turn() else { return };
            leader.take_turn(turn).now_or_never().unwrap();
        }
    }

    fn sample(&mut self, weather: &Weather) {
        let Some(leader) = &self.leader else { return };
        if weather.step >= self.metrics_lag_until {
            let cluster = self.cluster.borrow();
            self.last_readings.clear();
            for pod in cluster.live_pods().filter(|pod| pod.is_ready()) {
                let key = Key {
                    namespace: cluster.namespace_of(pod.app).into(),
                    name: pod.name.as_str().into(),
                };
                let used = ContainerReading {
                    name: "main".into(),
                    memory: Quantity::MI.scale(cluster.wanted_by(pod, weather).into(), 1),
                    cpu: Some(Quantity::from_millis(cluster.cpu_of(pod, weather).1.into())),
                };
                let reading = Reading { at: cluster.now, containers: vec![used] };
                self.last_readings.push((key, reading));
            }
        }
        let has_worked = weather.step >= self.metrics_fail_until;
        if has_worked {
            self.last_readings.iter().for_each(|(key, reading)| leader.add_reading(key, reading));
        }
        for namespace in leader.sampled_namespaces() {
            leader.end_sample(&namespace, has_worked);
        }
    }
}

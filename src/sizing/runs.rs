//! Turns readings of running pods into runs, and says when there is something to record.
//!
//! A task's run is its pod's life, or one day of it. A service's replicas share one run, which is
//! handed on each hour and made up into days in the record, so that it survives a change of leader.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::container::{POD_LEVEL, SizedContainer};
use super::evidence::{Evidence, SizeRecords};
use crate::k8s::pod_details::RestartPolicy;
use crate::k8s::{Str, meta::Key, pod::Pod, quantity::Quantity, text::stable_hash};
use crate::policy::size_record::{SizeGroup, SizeGroupId};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// metrics-server scrapes once a minute by default, and needs two scrapes for a new pod.
pub const MAX_READING_AGE: SignedDuration = SignedDuration::from_secs(150);
const MIN_READINGS: u32 = 3;
/// No machine has this much memory, so such a reading is a fault.
const ABSURD: Quantity = Quantity::whole(1 << 47);
const MAX_FIRST_RUNS: usize = 4_000;

/// What one pod's containers used at one moment.
pub struct Reading {
    pub at: Timestamp,
    pub memory: Vec<(Str, Quantity)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ContainerUse {
    pub peak: Quantity,
    readings: u32,
}

impl ContainerUse {
    pub fn has_enough_readings(self) -> bool {
        self.readings >= MIN_READINGS
    }
}

/// What some use counts for in a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Worth {
    /// It goes on, was killed or was seen too little, so it can only raise the largest peak.
    PeakOnly,
    Run,
    PartOfDay {
        since: Timestamp,
        sampled_seconds: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    /// By the container's name.
    pub containers: BTreeMap<Str, ContainerUse>,
    pub worth: Worth,
    /// Whether the pod still runs.
    pub is_live: bool,
    pub was_killed: bool,
}

/// A container that uses more than the request to which it was lowered.
#[derive(Clone, Debug, PartialEq)]
pub struct Overuse {
    pub container: Str,
    pub used: Quantity,
}

/// Tells the pods of one group whose authors ask for the same from all others.
type KindOfWork = (SizeGroupId, u64);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum RunId {
    /// By the pod's uid.
    Task(Str),
    Service(KindOfWork),
}

struct SampledPod {
    uid: Str,
    run: RunId,
    started: Timestamp,
    /// When it was first seen to run. No reading is expected before.
    running_since: Option<Timestamp>,
    last_reading: Option<Timestamp>,
    /// The containers that request less than their author asked, with that request.
    lowered: Vec<(Str, Quantity)>,
    /// The listing of all pods that last showed it.
    listing: u32,
}

struct Run {
    work: KindOfWork,
    may_be_one_off: bool,
    containers: Vec<SizedContainer>,
    /// The names of its pods.
    pods: BTreeSet<Str>,
    since: Timestamp,
    last_round: Timestamp,
    /// For how long samples have failed, lacked one of its pods, or come too far apart.
    unsampled: SignedDuration,
    used: BTreeMap<Str, ContainerUse>,
    /// The peaks that have been handed on.
    reported: BTreeMap<Str, Quantity>,
    was_killed: bool,
}

#[derive(Default)]
struct NamespaceRuns {
    /// By name.
    pods: BTreeMap<Str, SampledPod>,
    runs: BTreeMap<RunId, Run>,
}

pub struct Runs {
    sample_period: SignedDuration,
    by_namespace: BTreeMap<Str, NamespaceRuns>,
    first_runs: FirstRuns,
}

/// A group that may never come again gets a record only with its second run. These are the first.
#[derive(Default)]
struct FirstRuns(BTreeMap<(Str, KindOfWork), Usage>);

impl FirstRuns {
    /// What is to be recorded, now that a run has ended.
    fn pass(
        &mut self,
        namespace: &Str,
        run: &Run,
        usage: Usage,
        records: &SizeRecords,
    ) -> Vec<Usage> {
        let has_record = usage.was_killed || records.get(namespace, run.work.0).is_some();
        if !has_record && usage.containers.is_empty() {
            return Vec::new();
        }
        let key = (namespace.clone(), run.work);
        match self.0.remove(&key) {
            Some(first) => vec![first, usage],
            None if has_record || !run.may_be_one_off => vec![usage],
            None => {
                if self.0.len() >= MAX_FIRST_RUNS {
                    self.0.clear();
                }
                self.0.insert(key, usage);
                Vec::new()
            }
        }
    }
}

impl Runs {
    pub fn new(sample_period: SignedDuration) -> Self {
        Self { sample_period, by_namespace: BTreeMap::new(), first_runs: FirstRuns::default() }
    }

    /// The namespaces that have a pod to sample.
    pub fn namespaces(&self) -> impl Iterator<Item = &Str> {
        self.by_namespace.keys()
    }

    /// Starts to sample a pod that has a node.
    pub fn start(
        &mut self,
        key: &Key,
        pod: &Pod,
        group: &SizeGroup,
        containers: Vec<SizedContainer>,
        now: Timestamp,
    ) {
        let details = pod.details();
        let asked: Vec<_> = containers.iter().map(|own| format!("{:?}", own.asked)).collect();
        let work = (group.id(), stable_hash(asked.iter().map(String::as_str)));
        let is_service =
            details.restart_policy == RestartPolicy::Always && pod.meta.controller().is_some();
        let id = if is_service { RunId::Service(work) } else { RunId::Task(details.uid.clone()) };
        let started = details.status.started.map_or(now, |started| started.min(now));
        let mut lowered = Vec::new();
        for container in &containers {
            if let Some(given) = container.memory(&pod.spec.sizes).request
                && container.asked.request.is_some_and(|asked| given < asked)
            {
                lowered.push((container.name.clone(), given));
            }
        }
        // What a task did before podberth saw it counts as not sampled.
        let since = if is_service || now.duration_since(started) > DAY { now } else { started };
        let namespace = self.by_namespace.entry(key.namespace.clone()).or_default();
        namespace.remove(&key.name);
        let run = namespace.runs.entry(id.clone()).or_insert_with(|| Run {
            work,
            may_be_one_off: group.may_be_one_off(),
            containers,
            pods: BTreeSet::new(),
            since,
            last_round: since,
            unsampled: SignedDuration::ZERO,
            used: BTreeMap::new(),
            reported: BTreeMap::new(),
            was_killed: false,
        });
        run.pods.insert(key.name.clone());
        let sampled = SampledPod {
            uid: details.uid.clone(),
            run: id,
            started,
            running_since: None,
            last_reading: None,
            lowered,
            listing: 0,
        };
        namespace.pods.insert(key.name.clone(), sampled);
    }

    /// Takes note of a pod's status. False if the pod is not being sampled.
    pub fn update(&mut self, key: &Key, pod: &Pod, listing: u32, now: Timestamp) -> bool {
        let details = pod.details();
        let Some(NamespaceRuns { pods, runs }) = self.by_namespace.get_mut(&key.namespace) else {
            return false;
        };
        let Some(sampled) = pods.get_mut(&key.name).filter(|own| own.uid == details.uid) else {
            return false;
        };
        sampled.listing = listing;
        if details.status.is_running {
            sampled.running_since.get_or_insert(now);
        }
        if let Some(run) = runs.get_mut(&sampled.run) {
            let mut kills = details.status.kills.iter();
            run.was_killed |= kills.any(|kill| kill.at.is_none_or(|at| at >= run.since));
        }
        true
    }

    /// Stops sampling a pod, and returns what is to be recorded.
    pub fn end(
        &mut self,
        key: &Key,
        uid: &Str,
        records: &SizeRecords,
        now: Timestamp,
    ) -> Vec<Usage> {
        let Some(namespace) = self.by_namespace.get_mut(&key.namespace) else { return Vec::new() };
        if namespace.pods.get(&key.name).is_none_or(|sampled| sampled.uid != *uid) {
            return Vec::new();
        }
        let ended = namespace.remove(&key.name);
        if namespace.pods.is_empty() {
            self.by_namespace.remove(&key.namespace);
        }
        let Some((id, mut run)) = ended else { return Vec::new() };
        run.end_round(true, self.sample_period, now);
        let usage = Usage { is_live: false, ..run.hand_on(&id, now) };
        self.first_runs.pass(&key.namespace, &run, usage, records)
    }

    /// Drops the pods that went while the watch was down.
    pub fn keep_listed(&mut self, listing: u32) {
        self.by_namespace.retain(|_, namespace| {
            let unlisted = namespace.pods.iter().filter(|(_, pod)| pod.listing != listing);
            for name in unlisted.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                namespace.remove(&name);
            }
            !namespace.pods.is_empty()
        });
    }

    /// Drops a pod whose end the watch did not show.
    pub fn forget_pod(&mut self, key: &Key, uid: &Str) {
        if let Some(namespace) = self.by_namespace.get_mut(&key.namespace)
            && namespace.pods.get(&key.name).is_some_and(|sampled| sampled.uid == *uid)
        {
            namespace.remove(&key.name);
        }
    }

    pub fn forget_namespace(&mut self, namespace: &Str) {
        self.by_namespace.remove(namespace);
    }

    /// Returns the pod's uid and its containers that have outgrown a lowered request, if any have.
    pub fn add_reading(
        &mut self,
        key: &Key,
        reading: &Reading,
        now: Timestamp,
    ) -> Option<(Str, Vec<Overuse>)> {
        let NamespaceRuns { pods, runs } = self.by_namespace.get_mut(&key.namespace)?;
        let sampled = pods.get_mut(&key.name)?;
        let run = runs.get_mut(&sampled.run)?;
        // The same reading is served until the next scrape, and may be of an earlier pod of this name.
        let is_new = reading.at > sampled.last_reading.unwrap_or(sampled.started);
        let is_sane = reading.at <= now + MAX_READING_AGE
            && reading.memory.iter().all(|(_, used)| *used > Quantity::ZERO && *used < ABSURD);
        if !is_new || !is_sane || reading.memory.is_empty() {
            return None;
        }
        sampled.last_reading = Some(reading.at);
        let mut overuses = Vec::new();
        for SizedContainer { name, .. } in &run.containers {
            let parts = reading.memory.iter().filter(|(own, _)| own == name || name == POD_LEVEL);
            let used = parts.map(|(_, used)| *used).sum::<Quantity>().ceil(Quantity::MI);
            if used == Quantity::ZERO {
                continue;
            }
            let so_far = run.used.entry(name.clone()).or_default();
            so_far.peak = so_far.peak.max(used);
            so_far.readings = so_far.readings.saturating_add(1);
            let is_outgrown = |(own, request): &(Str, Quantity)| own == name && used > *request;
            if let Some(position) = sampled.lowered.iter().position(is_outgrown) {
                sampled.lowered.remove(position);
                overuses.push(Overuse { container: name.clone(), used });
            }
        }
        (!overuses.is_empty()).then(|| (sampled.uid.clone(), overuses))
    }

    /// Ends one sample of a namespace. Returns what is to be recorded, each with a pod's name and uid.
    pub fn end_round(
        &mut self,
        namespace: &Str,
        has_worked: bool,
        records: &SizeRecords,
        now: Timestamp,
    ) -> Vec<(Str, Str, Vec<Usage>)> {
        let mut due = Vec::new();
        let Some(NamespaceRuns { pods, runs }) = self.by_namespace.get_mut(namespace) else {
            return due;
        };
        let max_age = MAX_READING_AGE.max(self.sample_period);
        let is_sampled = |pod: &SampledPod| {
            let last_sign = pod.last_reading.or(pod.running_since);
            last_sign.is_none_or(|at| now.duration_since(at) <= max_age)
        };
        for (id, run) in runs {
            let mut own_pods = run.pods.iter().filter_map(|name| pods.get(name));
            let is_complete = has_worked && own_pods.all(is_sampled);
            run.end_round(is_complete, self.sample_period, now);
            let longest = if matches!(id, RunId::Service(_)) { HOUR } else { DAY };
            let usage = if now.duration_since(run.since) >= longest {
                let usage = run.hand_on(id, now);
                self.first_runs.pass(namespace, run, usage, records)
            } else {
                Vec::from_iter(
                    run.new_peaks(records.get(namespace, run.work.0).map(|(_, all)| all)),
                )
            };
            if !usage.is_empty()
                && let Some((name, pod)) =
                    run.pods.first().and_then(|name| pods.get_key_value(name))
            {
                due.push((name.clone(), pod.uid.clone(), usage));
            }
        }
        due
    }
}

impl NamespaceRuns {
    /// Returns the pod's run, if it was the last pod of that.
    fn remove(&mut self, name: &Str) -> Option<(RunId, Run)> {
        let id = self.pods.remove(name)?.run;
        let run = self.runs.get_mut(&id)?;
        run.pods.remove(name);
        if run.pods.is_empty() { self.runs.remove_entry(&id) } else { None }
    }
}

impl Run {
    fn end_round(&mut self, is_complete: bool, period: SignedDuration, now: Timestamp) {
        let gap = now.duration_since(self.last_round).max(SignedDuration::ZERO);
        let covered = if is_complete { gap.min(longest_gap(period)) } else { SignedDuration::ZERO };
        self.unsampled += gap - covered;
        self.last_round = now;
    }

    /// Returns the use so far, and starts afresh.
    fn hand_on(&mut self, id: &RunId, now: Timestamp) -> Usage {
        let length = now.duration_since(self.since);
        let worth = match id {
            RunId::Service(_) => Worth::PartOfDay {
                since: self.since,
                sampled_seconds: (length - self.unsampled).as_secs().try_into().unwrap_or(0),
            },
            RunId::Task(_) if !self.was_killed && self.unsampled * 10 <= length => Worth::Run,
            RunId::Task(_) => Worth::PeakOnly,
        };
        self.since = now;
        self.unsampled = SignedDuration::ZERO;
        self.reported.clear();
        Usage {
            containers: std::mem::take(&mut self.used),
            worth,
            is_live: true,
            was_killed: std::mem::take(&mut self.was_killed),
        }
    }

    /// The use so far, if a peak is over a tenth above the record's running peak.
    fn new_peaks(&mut self, record: Option<&[Evidence]>) -> Option<Usage> {
        if record.is_none() && self.may_be_one_off {
            return None;
        }
        let has_risen = |container: &SizedContainer| {
            let evidence = Evidence::find(record.unwrap_or_default(), container);
            let recorded = evidence.map(|evidence| evidence.running_peak).unwrap_or_default();
            let known =
                self.reported.get(&container.name).map_or(recorded, |own| recorded.max(*own));
            self.used.get(&container.name).is_some_and(|used| used.peak > known.scale(11, 10))
        };
        if !self.containers.iter().any(has_risen) {
            return None;
        }
        self.reported = self.used.iter().map(|(name, used)| (name.clone(), used.peak)).collect();
        let containers = self.used.clone();
        Some(Usage { containers, worth: Worth::PeakOnly, is_live: true, was_killed: false })
    }
}

/// Of a longer time between two samples, the rest counts as not sampled.
pub fn longest_gap(sample_period: SignedDuration) -> SignedDuration {
    (sample_period * 2).max(SignedDuration::from_secs(60))
}

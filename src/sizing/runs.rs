//! Turns readings of running pods into runs, and says when there is something to record.
//!
//! A task's run is its pod's life, or one day of it. A service's replicas share one run, which is
//! handed on each hour and made up into days in the record, so that it survives a change of leader.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::container::{POD_LEVEL, SizedContainer};
use super::evidence::{Evidence, SizeRecords};
use super::held_back::{HeldBack, KindOfWork};
use super::meter::{PodMeter, PodRates, TotalsByPool};
use super::usage::{ContainerUse, Overuse, Reading, Usage, Worth};
use crate::k8s::amounts::PerResource;
use crate::k8s::pod_details::RestartPolicy;
use crate::k8s::{Str, meta::Key, pod::Pod, quantity::Quantity, text::stable_hash};
use crate::policy::{size_record::SizeGroup, size_totals::SizeTotals};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// metrics-server scrapes once a minute by default, and needs two scrapes for a new pod.
pub const MAX_READING_AGE: SignedDuration = SignedDuration::from_secs(150);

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
    meter: PodMeter,
    is_grown: bool,
    has_succeeded: bool,
}

struct Run {
    work: KindOfWork,
    may_be_one_off: bool,
    containers: Vec<SizedContainer>,
    /// The names of its pods.
    pods: BTreeSet<Str>,
    since: Timestamp,
    /// When it is next handed on.
    until: Timestamp,
    totals: TotalsByPool,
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
    held_back: HeldBack,
}

impl Runs {
    pub fn new(sample_period: SignedDuration) -> Self {
        Self { sample_period, by_namespace: BTreeMap::new(), held_back: HeldBack::default() }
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
        rates: PodRates,
        now: Timestamp,
    ) {
        let details = pod.details();
        let asked: Vec<_> =
            containers.iter().map(|own| format!("{:?}", (own.asked, own.asked_cpu))).collect();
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
        let is_grown = containers.iter().any(|container| {
            let given = container.memory(&pod.spec.sizes);
            given.limit.or(given.request) > container.asked.limit.or(container.asked.request)
        });
        // Every leader works out the same times, so a new one counts from where the last one handed on.
        let period = id.period();
        let origin = if is_service { own_second(&key.namespace, group) } else { started };
        let into_period = now.duration_since(origin).as_secs().rem_euclid(period.as_secs());
        let period_start = now - SignedDuration::from_secs(into_period);
        // What a task did before podberth saw it counts as not sampled.
        let since = if is_service { now } else { period_start };
        let namespace = self.by_namespace.entry(key.namespace.clone()).or_default();
        namespace.remove(&key.name);
        let run = namespace.runs.entry(id.clone()).or_insert_with(|| Run {
            work,
            may_be_one_off: group.may_be_one_off(),
            containers,
            pods: BTreeSet::new(),
            since,
            until: period_start + period,
            totals: TotalsByPool::default(),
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
            meter: PodMeter { rates, used: None, counted_until: started.max(period_start) },
            is_grown,
            has_succeeded: false,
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
        sampled.has_succeeded = details.status.has_succeeded;
        if details.status.is_running {
            sampled.running_since.get_or_insert(now);
        }
        if let Some(run) = runs.get_mut(&sampled.run) {
            // A resize changes what it reserves.
            sampled.meter.count_until(now, &mut run.totals);
            sampled.meter.rates.given = pod.spec.sizes.requested().cpu_and_memory.into();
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
        let Some(sampled) = namespace.pods.get(&key.name).filter(|sampled| sampled.uid == *uid)
        else {
            return Vec::new();
        };
        let pool = sampled.meter.rates.pool.clone();
        let has_succeeded_grown = sampled.is_grown && sampled.has_succeeded;
        let ended = namespace.remove(&key.name);
        if namespace.pods.is_empty() {
            self.by_namespace.remove(&key.namespace);
        }
        let Some((id, mut run)) = ended else { return Vec::new() };
        run.end_round(true, self.sample_period, now);
        if let RunId::Task(_) = id {
            let is_sampled = run.used.values().any(|used| used.has_enough_readings());
            run.totals.add(
                &pool,
                SizeTotals {
                    runs: 1,
                    unsampled_runs: (!is_sampled).into(),
                    ..SizeTotals::default()
                },
            );
        }
        let usage = Usage {
            is_live: false,
            has_survived_grown: has_succeeded_grown,
            ..run.hand_on(&id, now)
        };
        run.pass(usage, &key.namespace, &mut self.held_back, records, now)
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
        if !is_new || reading.at > now + MAX_READING_AGE || !reading.is_sane() {
            return None;
        }
        sampled.last_reading = Some(reading.at);
        let whole = reading.total(|_| true);
        sampled.meter.used =
            Some(PerResource::from_fn(|resource| whole[resource].unwrap_or_default()).into());
        let mut overuses = Vec::new();
        for SizedContainer { name, .. } in &run.containers {
            let total = reading.total(|own| own == name || name == POD_LEVEL);
            let Some(used) = total.memory.map(|used| used.ceil(Quantity::MI)) else { continue };
            run.used.entry(name.clone()).or_default().add(used, total.cpu);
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
            let mut is_complete = has_worked;
            let mut is_grown = true;
            for name in &run.pods {
                let Some(pod) = pods.get_mut(name) else { continue };
                if !is_sampled(pod) {
                    is_complete = false;
                    pod.meter.used = None;
                }
                is_grown &= pod.is_grown;
                pod.meter.count_until(now, &mut run.totals);
            }
            run.end_round(is_complete, self.sample_period, now);
            let usage = if now >= run.until {
                let mut usage = run.hand_on(id, now);
                usage.has_survived_grown =
                    is_grown && !usage.was_killed && matches!(id, RunId::Service(_));
                run.pass(usage, namespace, &mut self.held_back, records, now)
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
    /// Removes the pod. Returns its run if no other pod is left in that run.
    fn remove(&mut self, name: &Str) -> Option<(RunId, Run)> {
        let id = self.pods.remove(name)?.run;
        let run = self.runs.get_mut(&id)?;
        run.pods.remove(name);
        if run.pods.is_empty() { self.runs.remove_entry(&id) } else { None }
    }
}

impl RunId {
    fn period(&self) -> SignedDuration {
        if matches!(self, Self::Service(_)) { HOUR } else { DAY }
    }
}

/// Each service is handed on at its own second of the hour, so that the writes are spread out.
fn own_second(namespace: &str, group: &SizeGroup) -> Timestamp {
    let second = stable_hash([namespace, &group.to_string()]) % 3_600;
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second as i64)
}

impl Run {
    fn pass(
        &self,
        usage: Usage,
        namespace: &Str,
        held_back: &mut HeldBack,
        records: &SizeRecords,
        now: Timestamp,
    ) -> Vec<Usage> {
        let may_be_one_off = self.may_be_one_off && records.get(namespace, self.work.0).is_none();
        held_back.pass((namespace.clone(), self.work), usage, may_be_one_off, now)
    }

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
        let periods_over = now.duration_since(self.until).as_secs() / id.period().as_secs();
        self.until += SignedDuration::from_secs((periods_over + 1) * id.period().as_secs());
        self.unsampled = SignedDuration::ZERO;
        self.reported.clear();
        Usage {
            containers: std::mem::take(&mut self.used),
            worth,
            is_live: true,
            was_killed: std::mem::take(&mut self.was_killed),
            has_survived_grown: false,
            totals: std::mem::take(&mut self.totals),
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
        Some(Usage { containers, is_live: true, ..Usage::default() })
    }
}

/// The longest time between two samples that counts as sampled. Any time beyond it counts as not sampled.
pub fn longest_gap(sample_period: SignedDuration) -> SignedDuration {
    (sample_period * 2).max(SignedDuration::from_secs(60))
}

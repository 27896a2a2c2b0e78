//! What the leader holds in memory: each pod's progress, the runs that go on, and the queue.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};

use super::cluster_api::PendingEvent;
use super::progress::{Progress, RESIZE_NEWS_LASTS, Wait};
use super::queue::{FairQueue, PodId, Task};
use super::steps::{self, PATIENCE, PodState};
use super::{event_budget::EventBudget, kept_pods::KeptPods};
use crate::k8s::meta::{Key, annotation};
use crate::k8s::{Str, pod::Pod};
use crate::metrics::{ClampOutcome, Metrics};
use crate::report::notice::EventReason;
use crate::simulate::successor;
use crate::sizing::runs::Runs;
use crate::sizing::usage::{Overuse, Usage};

/// A kubelet's clock and its report of a kill may both be late.
const SLACK: SignedDuration = SignedDuration::from_mins(5);
/// The furthest that `reported_until` may lag. Events expire, so if one namespace's backlog held it back
/// further, a new leader would report every other namespace's kills again.
const MAX_BACKLOG: SignedDuration = SignedDuration::from_mins(45);
/// The watch's last update of a pod may come this long after a request has found the pod gone.
const LAST_WORD_TIME: SignedDuration = SignedDuration::from_secs(60);
const MAX_UNRECORDED_USAGE: usize = 16;
const POD_TASKS: [Task; 3] = [Task::Urgent, Task::Replace, Task::Routine];

pub struct TrackedPod {
    pub name: Str,
    pub progress: Progress,
    /// When it was found to be deleted.
    pub gone_since: Option<Timestamp>,
    /// Goes up with each update from the watch.
    pub version: u64,
    /// The time of its oldest kill that has no stored Event.
    unreported_kill: Option<Timestamp>,
    /// The listing of all pods that last showed it.
    listing: u32,
}

pub struct Tracker {
    pub pods: BTreeMap<PodId, TrackedPod>,
    pub queue: FairQueue,
    pub kept: KeptPods,
    pub runs: Runs,
    budget: EventBudget,
    /// By namespace, when the next eviction may be tried. Attempts are spaced out because each lists pods.
    pub replace_rests_until: BTreeMap<Str, Timestamp>,
    /// Up to when the last leader had reported every kill. It holds until every pod has been seen.
    inherited: Option<Timestamp>,
    listing: u32,
    has_seen_all: bool,
    metrics: Arc<Metrics>,
}

impl Tracker {
    pub fn new(inherited: Option<Timestamp>, runs: Runs, metrics: Arc<Metrics>) -> Self {
        Self {
            pods: BTreeMap::new(),
            queue: FairQueue::default(),
            kept: KeptPods::default(),
            runs,
            budget: EventBudget::default(),
            replace_rests_until: BTreeMap::new(),
            inherited,
            listing: 0,
            has_seen_all: false,
            metrics,
        }
    }

    pub fn start_listing(&mut self) {
        self.listing += 1;
        self.has_seen_all = false;
    }

    pub fn end_listing(&mut self, now: Timestamp) {
        for tracked in self.pods.values_mut().filter(|tracked| tracked.listing != self.listing) {
            tracked.gone_since.get_or_insert(now);
        }
        self.runs.keep_listed(self.listing);
        self.inherited = None;
        self.has_seen_all = true;
    }

    /// The time up to which every kill has its Event. None until every pod has been seen.
    pub fn reported_until(&self, now: Timestamp) -> Option<Timestamp> {
        let oldest = self.pods.values().filter_map(|tracked| tracked.unreported_kill).min();
        self.has_seen_all.then(|| oldest.unwrap_or(now).clamp(now - MAX_BACKLOG, now))
    }

    fn track(&mut self, id: &PodId, name: &Str) -> &mut TrackedPod {
        self.pods.entry(id.clone()).or_insert_with(|| TrackedPod {
            name: name.clone(),
            progress: Progress::default(),
            gone_since: None,
            version: 0,
            unreported_kill: None,
            listing: self.listing,
        })
    }

    /// Takes in a pod from the watch. `pod` is the one in `state`.
    pub fn observe(&mut self, state: PodState, pod: &Arc<Pod>) {
        let PodState { key, now, .. } = state;
        let id = PodId { namespace: key.namespace.clone(), uid: pod.details().uid.clone() };
        let usage = self.follow_run(state);
        let is_quiet = steps::is_uneventful(pod) || !steps::has_policy(state.view, &key.namespace);
        if is_quiet && usage.is_empty() && !self.pods.contains_key(&id) {
            return;
        }
        let Self { inherited, listing, .. } = *self;
        let metrics = Arc::clone(&self.metrics);
        let tracked = self.track(&id, &key.name);
        tracked.listing = listing;
        tracked.version += 1;
        tracked.gone_since = state.is_deleted.then_some(now);
        tracked.progress.usage.extend(usage);
        catch_up(&mut tracked.progress, state, inherited);
        count_clamp_outcomes(&mut tracked.progress, state, inherited, &metrics);
        self.schedule(&id, state, pod);
    }

    /// Returns what is to be recorded, if the pod's run has ended.
    fn follow_run(&mut self, state: PodState) -> Vec<Usage> {
        let PodState { view, key, pod, now, .. } = state;
        let is_sampled = self.runs.update(key, pod, self.listing, now);
        let has_a_node = !pod.spec.placement.node_name.is_empty();
        let is_running = has_a_node && !pod.finished && !state.is_deleted;
        if is_running && let Some((group, _)) = successor::group_of(view, key, pod) {
            if !is_sampled {
                let containers = successor::sized_containers(view, key, pod);
                self.runs.start(
                    key,
                    pod,
                    &group,
                    containers,
                    successor::rates(view, key, pod),
                    now,
                );
                self.runs.update(key, pod, self.listing, now);
            }
            return Vec::new();
        }
        self.runs.end(key, &pod.details().uid, &view.size_records, now)
    }

    /// Queues the steps that the pod needs, and takes out those that it no longer does.
    pub fn schedule(&mut self, id: &PodId, state: PodState, pod: &Arc<Pod>) {
        let Some(tracked) = self.pods.get_mut(id) else { return };
        let progress = &tracked.progress;
        let all = steps::of(state, progress);
        for task in POD_TASKS {
            let due = all.iter().filter(|(step, _)| step.task() == task).map(|(_, due)| *due).min();
            let is_due = |time: Option<Timestamp>| time.is_some_and(|time| time <= state.now);
            // A task that is due already keeps its place.
            if !(is_due(due) && is_due(self.queue.due(id, task))) {
                self.queue.set(id, task, due);
            }
        }
        let unreported = steps::kills_not_in(&progress.reported_kills, pod).next();
        let pending = progress.event(EventReason::OutOfMemory).map(|event| event.since);
        tracked.unreported_kill = pending.or(unreported.map(|kill| kill.at.unwrap_or(state.now)));

        self.kept.take(id);
        if state.is_deleted && !all.is_empty() {
            let is_kept = self.kept.keep(id, pod, true);
            self.metrics.size_facts_dropped.inc_by((!is_kept).into());
        } else if all.iter().any(|(_, due)| *due <= state.now) {
            self.kept.keep(id, pod, false);
        }
    }

    pub fn add_usage(&mut self, id: &PodId, name: &Str, usage: Vec<Usage>, now: Timestamp) {
        let unrecorded = &mut self.track(id, name).progress.usage;
        if unrecorded.len() >= MAX_UNRECORDED_USAGE {
            self.metrics.size_facts_dropped.inc();
            return;
        }
        unrecorded.extend(usage);
        self.queue.set(id, Task::Routine, Some(now));
    }

    pub fn add_overuses(&mut self, id: &PodId, name: &Str, overuses: Vec<Overuse>, now: Timestamp) {
        self.track(id, name).progress.overuses.extend(overuses);
        self.queue.set(id, Task::Urgent, Some(now));
    }

    pub fn ask_for_growth_back(&mut self, id: &PodId, name: &Str, now: Timestamp) {
        self.track(id, name).progress.must_return_growth = true;
        self.queue.set(id, Task::Urgent, Some(now));
    }

    pub fn add_event(&mut self, id: &PodId, event: PendingEvent, now: Timestamp) {
        let task = Task::WriteEvent(event.notice.reason);
        let Some(tracked) = self.pods.get_mut(id) else { return };
        tracked.progress.add_event(event);
        self.queue.set(id, task, self.queue.due(id, task).or(Some(now)));
    }

    /// Notes that an Event is stored, or is given up.
    pub fn remove_event(&mut self, id: &PodId, reason: EventReason) {
        let Some(tracked) = self.pods.get_mut(id) else { return };
        tracked.progress.take_event(reason);
        if reason == EventReason::OutOfMemory && self.queue.due(id, Task::Urgent).is_none() {
            tracked.unreported_kill = None;
        }
    }

    pub fn start_turn(&mut self, now: Timestamp) -> Option<(PodId, Task)> {
        self.budget.advance_to(now);
        let recent_use = |namespace: &Str, task| match task {
            Task::WriteEvent(_) => self.budget.recent_use(namespace),
            Task::Replace
                if self.replace_rests_until.get(namespace).is_some_and(|end| now < *end) =>
            {
                None
            }
            Task::Urgent | Task::Replace | Task::Routine => Some(0),
        };
        let (id, task) = self.queue.start_turn(now, recent_use)?;
        if let Task::WriteEvent(_) = task {
            self.budget.take(&id.namespace);
        }
        Some((id, task))
    }

    /// For a turn that wrote no Event after all.
    pub fn refund_event(&mut self, namespace: &Str) {
        self.budget.give_back(namespace);
    }

    /// Notes that the API server no longer has the pod.
    pub fn note_gone(&mut self, id: &PodId, now: Timestamp) {
        if let Some(tracked) = self.pods.get_mut(id) {
            tracked.gone_since.get_or_insert(now);
        }
    }

    /// Forgets the pods of which there is nothing more to remember.
    pub fn forget_finished(&mut self, now: Timestamp) {
        self.replace_rests_until.retain(|_, end| now < *end);
        let mut forgotten = Vec::new();
        for (id, tracked) in &mut self.pods {
            let events = &mut tracked.progress.events;
            let before = events.len();
            events.retain(|event| !is_too_old(event, now));
            self.metrics.events_dropped.inc_by((before - events.len()) as u64);
            let has_work = POD_TASKS.iter().any(|task| self.queue.due(id, *task).is_some());
            let is_over = match tracked.gone_since {
                Some(since) => {
                    now.duration_since(since) > LAST_WORD_TIME
                        && events.is_empty()
                        && !self.kept.has(id)
                }
                None => !has_work && tracked.progress.is_blank(now),
            };
            if is_over && !self.queue.is_in_turn(id) {
                let key = Key { namespace: id.namespace.clone(), name: tracked.name.clone() };
                forgotten.push((id.clone(), key, tracked.gone_since.is_some()));
            }
        }
        for (id, key, is_gone) in forgotten {
            self.pods.remove(&id);
            self.kept.take(&id);
            POD_TASKS.into_iter().for_each(|task| self.queue.set(&id, task, None));
            if is_gone {
                self.runs.forget_pod(&key, &id.uid);
            }
        }
    }
}

/// Whether to drop a pending Event. Otherwise an Event about a deleted pod would stay queued for as long as
/// its namespace is over its budget.
fn is_too_old(event: &PendingEvent, now: Timestamp) -> bool {
    let lasts = match event.notice.reason {
        EventReason::Clamped | EventReason::Resized => RESIZE_NEWS_LASTS,
        _ => SignedDuration::from_hours(24),
    };
    now.duration_since(event.since) > lasts
}

/// Drops from the progress what the pod no longer shows, and adds what the last leader did.
fn catch_up(progress: &mut Progress, state: PodState, inherited: Option<Timestamp>) {
    let PodState { view, key, pod, .. } = state;
    let kills = &pod.details().status.kills;
    for done in [&mut progress.recorded_kills, &mut progress.reported_kills] {
        done.retain(|id| kills.iter().any(|kill| kill.id == *id));
    }
    if let Some(inherited) = inherited {
        let is_sized = successor::group_of(view, key, pod).is_some();
        for kill in kills.iter().filter(|kill| kill.at.is_some_and(|at| at < inherited - SLACK)) {
            progress.reported_kills.push(kill.id.clone());
            progress.recorded_kills.extend(is_sized.then(|| kill.id.clone()));
        }
    }
    match steps::refused_since(state, progress) {
        Some(since) => {
            progress.wait.get_or_insert(Wait { since, is_judged: false, reported_period: None });
        }
        None => {
            progress.wait = None;
            progress.take_event(EventReason::Waiting);
            progress.take_event(EventReason::NeverFits);
        }
    }
    if pod.details().status.resize_pending.is_none() {
        progress.reported_stuck_resize = None;
        progress.take_event(EventReason::ResizeStuck);
    }
}

/// Counts each outcome of a clamped pod once, unless the last leader will have.
pub fn count_clamp_outcomes(
    progress: &mut Progress,
    state: PodState,
    inherited: Option<Timestamp>,
    metrics: &Metrics,
) {
    let PodState { pod, now, .. } = state;
    if pod.meta.annotations.get(annotation::CLAMPED).is_none() {
        return;
    }
    let status = &pod.details().status;
    let mut outcomes = Vec::new();
    if !pod.spec.placement.node_name.is_empty() && (status.is_running || pod.finished) {
        outcomes.push((ClampOutcome::Started, status.started));
    }
    outcomes.extend(status.kills.first().map(|first| (ClampOutcome::Killed, first.at)));
    if let Some(since) = steps::refused_since(state, progress)
        && since + PATIENCE <= now
    {
        outcomes.push((ClampOutcome::Pending, Some(since + PATIENCE)));
    }
    for (outcome, at) in outcomes {
        if !progress.clamp_outcomes.contains(&outcome) {
            progress.clamp_outcomes.push(outcome);
            let is_news = inherited.zip(at).is_none_or(|(counted_until, at)| at >= counted_until);
            metrics.clamped_pods(outcome).inc_by(is_news.into());
        }
    }
}

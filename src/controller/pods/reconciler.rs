//! Takes one turn: reads the pod, works out which steps are due, and takes them.

use std::cell::{RefCell, RefMut};
use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tracing::{debug, warn};

use super::cluster_api::{ClusterApi, PendingEvent};
use super::progress::{Backoff, Progress, Restore, Wait};
use super::queue::{PodId, Task};
use super::quota_relief::{self, SpareGrowth};
use super::steps::{self, PATIENCE, PodState, REPEAT, Step};
use super::tracker::{Tracker, count_clamp_outcomes};
use super::{record, replace, restore};
use crate::cluster::workloads::Workloads;
use crate::k8s::meta::{Key, Owner};
use crate::k8s::{Str, quantity::Quantity};
use crate::metrics::Metrics;
use crate::policy::size_totals::SizeTotals;
use crate::report::explain::for_member;
use crate::report::notice::{self, EventReason, PodNotice};
use crate::report::post_mortem::{JobState, PostMortem};
use crate::schedule::occupancy::Occupancy;
use crate::sizing::{runs::Runs, usage::Reading};
use crate::source::{api, pod_cache::PodUpdate};

#[derive(Clone, Copy)]
pub struct ReconcilerOptions {
    pub sample_period: SignedDuration,
    pub may_evict: bool,
}

/// One task of one pod, whose namespace has no other turn until this is taken.
pub struct PodTurn {
    id: PodId,
    task: Task,
}

/// It lives on one thread. Its tracker is never borrowed across a request.
pub struct Reconciler<Api> {
    pub api: Api,
    pub options: ReconcilerOptions,
    tracker: RefCell<Tracker>,
    metrics: Arc<Metrics>,
    /// So that a lasting failure is logged once.
    last_failure: RefCell<String>,
}

/// Whether the same request may well work in a moment.
fn is_transient(error: &anyhow::Error) -> bool {
    match api::status_code(&**error) {
        Some(code) => code == 409 || code == 429 || code >= 500,
        None => error.chain().any(|cause| cause.is::<kube::Error>()),
    }
}

impl<Api: ClusterApi> Reconciler<Api> {
    /// `inherited` is the time up to which the last leader had reported every kill.
    pub fn new(
        api: Api,
        options: ReconcilerOptions,
        inherited: Option<Timestamp>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let runs = Runs::new(options.sample_period);
        let tracker = RefCell::new(Tracker::new(inherited, runs, Arc::clone(&metrics)));
        Self { api, options, tracker, metrics, last_failure: RefCell::default() }
    }

    fn tracker(&self) -> RefMut<'_, Tracker> {
        self.tracker.borrow_mut()
    }

    pub fn observe(&self, update: &PodUpdate) {
        let now = self.api.now();
        match update {
            PodUpdate::ListStarted => self.tracker().start_listing(),
            PodUpdate::ListEnded => self.tracker().end_listing(now),
            PodUpdate::Pod { key, pod, is_deleted } => {
                let state =
                    PodState { view: &self.api.view(), key, pod, is_deleted: *is_deleted, now };
                self.tracker().observe(state, pod);
            }
        }
    }

    pub fn sampled_namespaces(&self) -> Vec<Str> {
        self.tracker().runs.namespaces().cloned().collect()
    }

    pub fn stop_sampling(&self, namespace: &Str) {
        self.tracker().runs.forget_namespace(namespace);
    }

    pub fn add_reading(&self, key: &Key, reading: &Reading) {
        let now = self.api.now();
        let mut tracker = self.tracker();
        if let Some((uid, overuses)) = tracker.runs.add_reading(key, reading, now) {
            let id = PodId { namespace: key.namespace.clone(), uid };
            tracker.add_overuses(&id, &key.name, overuses, now);
        }
    }

    /// Call it after each sample of a namespace, also one that failed.
    pub fn end_sample(&self, namespace: &Str, has_worked: bool) {
        let now = self.api.now();
        let records = &self.api.view().size_records;
        let mut tracker = self.tracker();
        for (name, uid, usage) in tracker.runs.end_round(namespace, has_worked, records, now) {
            tracker.add_usage(&PodId { namespace: namespace.clone(), uid }, &name, usage, now);
        }
    }

    /// Forgets what is done with. Returns the time up to which every kill has been reported.
    pub fn tidy(&self) -> Option<Timestamp> {
        let now = self.api.now();
        let mut tracker = self.tracker();
        tracker.forget_finished(now);
        tracker.reported_until(now)
    }

    /// Call it when a quota has refused a pod, with the namespace's grown pods.
    pub fn relieve_quota(&self, namespace: &Str, grown: Vec<SpareGrowth>, missing: Quantity) {
        for SpareGrowth { name, uid, .. } in quota_relief::enough_of(grown, missing) {
            let id = PodId { namespace: namespace.clone(), uid };
            self.tracker().ask_for_growth_back(&id, &name, self.api.now());
        }
    }

    pub fn next_turn(&self) -> Option<PodTurn> {
        let (id, task) = self.tracker().start_turn(self.api.now())?;
        Some(PodTurn { id, task })
    }

    pub async fn take_turn(&self, PodTurn { id, task }: PodTurn) {
        match task {
            Task::WriteEvent(reason) => self.write_event(&id, reason).await,
            Task::Urgent | Task::Replace | Task::Routine => self.reconcile(&id, task).await,
        }
        self.tracker().queue.end_turn(&id.namespace);
    }

    fn progress(&self, id: &PodId) -> Progress {
        self.tracker().pods.get(id).map(|tracked| tracked.progress.clone()).unwrap_or_default()
    }

    fn update(&self, id: &PodId, change: impl FnOnce(&mut Progress)) {
        if let Some(tracked) = self.tracker().pods.get_mut(id) {
            change(&mut tracked.progress);
        }
    }

    fn retry_later(&self, id: &PodId, task: Task) {
        let backoff = Backoff::after(self.progress(id).backoff, self.api.now());
        self.update(id, |progress| progress.backoff = Some(backoff));
        self.tracker().queue.set(id, task, Some(backoff.until));
    }

    async fn write_event(&self, id: &PodId, reason: EventReason) {
        let Some(event) = self.progress(id).event(reason).cloned() else {
            return self.tracker().refund_event(&id.namespace);
        };
        match self.api.write_event(&id.namespace, &event).await {
            Ok(true) => {}
            Ok(false) => self.tracker().refund_event(&id.namespace),
            Err(error) if is_transient(&error) => {
                self.tracker().refund_event(&id.namespace);
                return self.retry_later(id, Task::WriteEvent(reason));
            }
            Err(error) => {
                debug!(cause = api::describe(&*error), "cannot write an Event");
                self.metrics.events_dropped.inc();
            }
        }
        self.tracker().remove_event(id, reason);
    }

    async fn reconcile(&self, id: &PodId, task: Task) {
        let tracked =
            self.tracker().pods.get(id).map(|own| (own.name.clone(), own.version, own.gone_since));
        let Some((name, version, gone_since)) = tracked else { return };
        let key = &Key { namespace: id.namespace.clone(), name };
        let kept = self.tracker().kept.take(id);
        let pod = match kept {
            Some(pod) => pod,
            None if gone_since.is_some() => return,
            None => match self.api.pod(key).await {
                Ok(Some(pod)) if pod.details().uid == id.uid => Arc::new(pod),
                Ok(_) => return self.tracker().note_gone(id, self.api.now()),
                Err(_) => return self.retry_later(id, task),
            },
        };
        let view = &self.api.view();
        let is_deleted = gone_since.is_some();
        let state = PodState { view, key, pod: &pod, is_deleted, now: self.api.now() };
        let mut backoff = None;
        for (step, due) in steps::of(state, &self.progress(id)) {
            if step.task() == task
                && due <= state.now
                && self.take_step(id, state, step).await.is_err()
            {
                backoff = Some(Backoff::after(self.progress(id).backoff, self.api.now()));
                break;
            }
        }
        self.update(id, |progress| {
            if backoff.is_some() || progress.backoff.is_some_and(|old| old.until <= state.now) {
                progress.backoff = backoff;
            }
        });
        // An update that came meanwhile has queued what it calls for.
        let mut tracker = self.tracker();
        if tracker.pods.get(id).is_some_and(|tracked| tracked.version == version) {
            tracker.schedule(id, PodState { now: self.api.now(), ..state }, &pod);
        }
    }

    /// Fails only if the step is worth trying again.
    async fn take_step(&self, id: &PodId, state: PodState<'_>, step: Step) -> Result<()> {
        match step {
            Step::RecordKills | Step::RecordUsage => self.record(id, state).await?,
            Step::ReportKills => self.report_kills(id, state).await,
            Step::RestoreRequests => self.restore_requests(id, state).await?,
            Step::ReturnGrowth => self.return_growth(id, state).await?,
            Step::ReportUndersized => {
                if let Some(restore) = self.progress(id).restore {
                    self.report(
                        id,
                        state,
                        restore::notice(state, &restore),
                        &restore.overuses[0].container,
                    );
                }
                self.update(id, |progress| progress.restore = None);
            }
            Step::Replace => self.replace(id, state).await,
            Step::ReportWait => self.report_wait(id, state).await,
            Step::ReportStuckResize => {
                let resize = steps::stuck_resize(state.pod);
                if let Some((notice, resize)) =
                    notice::resize_stuck(state.view, state.pod).zip(resize.as_ref())
                {
                    self.report(id, state, notice, resize);
                }
                self.update(id, |progress| progress.reported_stuck_resize = resize);
            }
            Step::ReportResize => {
                if let Some(notice) = notice::resized(state.view, state.key, state.pod) {
                    self.report(id, state, notice, "admission");
                }
                self.update(id, |progress| progress.resize_reported_at = Some(state.now));
            }
        }
        Ok(())
    }

    /// Queues an Event on the pod.
    fn report(&self, id: &PodId, state: PodState, notice: PodNotice, occurrence: &str) {
        let about = Owner::pod(&state.key.name, &id.uid);
        let event =
            PendingEvent { about, notice, occurrences: vec![occurrence.into()], since: state.now };
        self.tracker().add_event(id, event, state.now);
    }

    fn warn_once(&self, key: &Key, error: &anyhow::Error, what: &str) {
        let cause = api::describe(&**error);
        if self.last_failure.replace(cause.clone()) != cause {
            warn!(pod = %key, cause, "{what}");
        }
    }

    async fn record(&self, id: &PodId, state: PodState<'_>) -> Result<()> {
        let Progress { recorded_kills, usage, .. } = self.progress(id);
        let kills: Vec<_> = steps::kills_not_in(&recorded_kills, state.pod).collect();
        match record::write(&self.api, state, &kills, &usage).await {
            Err(error) if is_transient(&error) => return Err(error),
            Err(error) => {
                self.metrics.size_facts_dropped.inc();
                self.warn_once(state.key, &error, "cannot write a SizeRecord: is its CRD applied?");
            }
            Ok(added) => added.0.iter().for_each(|(_, totals)| self.metrics.sizing.add(totals)),
        }
        self.update(id, |progress| {
            progress.recorded_kills.extend(kills.iter().map(|kill| kill.id.clone()));
            progress.usage.drain(..usage.len().min(progress.usage.len()));
        });
        Ok(())
    }

    async fn report_kills(&self, id: &PodId, state: PodState<'_>) {
        let PodState { view, key, pod, .. } = state;
        let mut job = JobState::Unknown;
        if !pod.details().is_tracked_by_job || !pod.finished {
            // Without the Job, the Event only says what happens if that retries.
            job = JobState::of(&self.api.job(key, pod).await.unwrap_or_default(), key, pod);
        }
        let reported = self.progress(id).reported_kills;
        let kills: Vec<_> = steps::kills_not_in(&reported, pod).collect();
        let Some(last) = kills.last() else { return };
        let message = PostMortem::of(view, key, pod, last, job).message;
        for kill in &kills {
            self.report(
                id,
                state,
                PodNotice::new(EventReason::OutOfMemory, message.clone()),
                &kill.id,
            );
        }
        self.update(id, |progress| {
            progress.reported_kills.extend(kills.iter().map(|kill| kill.id.clone()))
        });
    }

    async fn restore_requests(&self, id: &PodId, state: PodState<'_>) -> Result<()> {
        let measured = self.progress(id).overuses;
        let plan = restore::plan(state, &measured);
        let mut failure = plan.obstacle.map(str::to_owned);
        if let Some(patch) = plan.patch {
            match self.api.resize(state.key, patch).await {
                Err(error) if is_transient(&error) => return Err(error),
                Err(error) => failure = Some(api::describe(&*error)),
                Ok(()) => drop(self.metrics.requests_restored.inc()),
            }
        }
        self.update(id, |progress| {
            progress.overuses.retain(|overuse| !measured.contains(overuse));
            if !plan.overuses.is_empty() {
                let counts = SizeTotals { cuts_taken_back: 1, ..SizeTotals::default() };
                progress.usage.push(record::outcome(state, counts));
                let at = state.now;
                progress.restore = Some(Box::new(Restore { overuses: plan.overuses, at, failure }));
            }
        });
        Ok(())
    }

    async fn return_growth(&self, id: &PodId, state: PodState<'_>) -> Result<()> {
        if let Some(spare) = SpareGrowth::of(state.view, state.key, state.pod) {
            match self.api.resize(state.key, spare.patch.clone()).await {
                Err(error) if is_transient(&error) => return Err(error),
                Err(error) => self.warn_once(
                    state.key,
                    &error,
                    "cannot give a pod's growth back to its quota",
                ),
                Ok(()) => self.report(id, state, spare.notice(), "quota"),
            }
        }
        self.update(id, |progress| progress.must_return_growth = false);
        Ok(())
    }

    async fn replace(&self, id: &PodId, state: PodState<'_>) {
        let outcome = replace::attempt(&self.api, state, self.options.may_evict).await;
        let now = self.api.now();
        let rest = now.duration_since(state.now) * 4;
        self.tracker().replace_rests_until.insert(id.namespace.clone(), now + rest);
        let mut attempts = replace::count_attempt(self.progress(id).replace, now);
        match outcome {
            Ok(outcome) => {
                if outcome.is_evicted() {
                    self.metrics.kill_loop_evictions.inc();
                }
                if let Some(event) = outcome.into_event(state, &mut attempts) {
                    self.tracker().add_event(id, event, now);
                }
            }
            Err(error) => {
                self.warn_once(state.key, &error, "cannot evict a pod that needs another size")
            }
        }
        self.update(id, |progress| progress.replace = Some(attempts));
    }

    async fn report_wait(&self, id: &PodId, state: PodState<'_>) {
        let PodState { view, key, pod, now, .. } = state;
        let Some(since) = steps::refused_since(state, &self.progress(id)) else { return };
        let waited = now.duration_since(since);
        let mut events = Workloads::default();
        // By now an autoscaler has said what it does.
        if waited >= PATIENCE && view.fleet.variants.iter().any(|pool| pool.is_described) {
            events = self.api.events(key).await.unwrap_or_default();
        }
        let notice = for_member::event(&Occupancy::with_totals(view, &events), key, pod);
        // Counted from the refusal, so that every leader gives a repeat the same number.
        let period = waited.as_secs() / REPEAT.as_secs();
        if notice.reason == EventReason::NeverFits || waited >= PATIENCE {
            self.report(id, state, notice, &period.to_string());
        }
        let reported_period = (waited >= PATIENCE).then_some(period);
        self.update(id, |progress| {
            let is_counted =
                progress.wait.as_ref().is_some_and(|wait| wait.reported_period.is_some());
            if reported_period == Some(0) && !is_counted && steps::is_grown(state) {
                let counts = SizeTotals { grown_and_waited: 1, ..SizeTotals::default() };
                progress.usage.push(record::outcome(state, counts));
            }
            progress.wait = Some(Wait { since, is_judged: true, reported_period });
            count_clamp_outcomes(progress, state, None, &self.metrics);
        });
    }
}

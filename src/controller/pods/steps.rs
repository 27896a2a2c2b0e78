//! What is to be said, learnt and done about a pod, and when. It asks only how things are, and
//! never what has changed, so a lost update or a new policy costs nothing.

use jiff::{SignedDuration, Timestamp};

use super::progress::{Progress, RESIZE_NEWS_LASTS};
use super::queue::Task;
use crate::cluster::view::View;
use crate::k8s::meta::{Key, annotation};
use crate::k8s::{Str, pod::Pod, pod_status::Kill};
use crate::policy::spec::SizingMode;
use crate::simulate::successor;

/// A pod that waits less than this for a node or a resize gets no Event, unless waiting cannot help.
pub const PATIENCE: SignedDuration = SignedDuration::from_secs(60);
/// Events expire after an hour, so one about a pod that still waits is repeated.
pub const REPEAT: SignedDuration = SignedDuration::from_mins(30);
/// A task's pod often waits for others to end, and evicting it uses up one of its retries.
const PATIENCE_WITH_TASKS: SignedDuration = SignedDuration::from_mins(10);
/// How long the Job controller or the kubelet has to show what it made of something.
const ANSWER_TIME: SignedDuration = SignedDuration::from_secs(10);

/// In the order in which they are taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    RecordKills,
    ReportKills,
    RestoreRequests,
    ReturnGrowth,
    ReportUndersized,
    Replace,
    RecordUsage,
    ReportWait,
    ReportStuckResize,
    ReportResize,
}

impl Step {
    pub fn task(self) -> Task {
        match self {
            Self::RecordKills | Self::ReportKills | Self::RestoreRequests | Self::ReturnGrowth => {
                Task::Urgent
            }
            Self::Replace => Task::Replace,
            Self::ReportUndersized
            | Self::RecordUsage
            | Self::ReportWait
            | Self::ReportStuckResize
            | Self::ReportResize => Task::Routine,
        }
    }
}

#[derive(Clone, Copy)]
pub struct PodState<'a> {
    pub view: &'a View,
    pub key: &'a Key,
    pub pod: &'a Pod,
    pub is_deleted: bool,
    pub now: Timestamp,
}

/// Each step that the pod needs, with the time at which it is due.
pub fn of(state: PodState, progress: &Progress) -> Vec<(Step, Timestamp)> {
    let PodState { view, key, pod, now, .. } = state;
    let mut steps = Vec::new();
    let mut add = |step, due: Option<Timestamp>| steps.extend(due.map(|due| (step, due)));
    let has_policy = has_policy(view, &key.namespace);
    let mode = successor::group_of(view, key, pod).map_or(SizingMode::Off, |(_, mode)| mode);
    if mode >= SizingMode::Advise {
        add(Step::RecordKills, kills_not_in(&progress.recorded_kills, pod).next().map(|_| now));
    }
    if has_policy {
        add(Step::ReportKills, kill_report_time(state, progress));
    }
    add(Step::RestoreRequests, (!progress.overuses.is_empty()).then_some(now));
    add(Step::ReturnGrowth, progress.must_return_growth.then_some(now));
    add(Step::ReportUndersized, undersized_report_time(state, progress));
    if mode >= SizingMode::Grow {
        add(Step::Replace, replace_time(state, progress));
    }
    add(Step::RecordUsage, (!progress.usage.is_empty()).then_some(now));
    if has_policy && !state.is_deleted {
        add(Step::ReportWait, wait_report_time(state, progress));
        add(Step::ReportStuckResize, stuck_resize_report_time(state, progress));
        add(Step::ReportResize, is_resize_news(state, progress).then_some(now));
    }
    if let Some(backoff) = progress.backoff {
        steps.iter_mut().for_each(|(_, due)| *due = backoff.until.max(*due));
    }
    steps
}

/// Whether nothing has happened to the pod that could call for a step. Most pods are such.
pub fn is_uneventful(pod: &Pod) -> bool {
    let status = &pod.details().status;
    status.kills.is_empty()
        && status.refusal().is_none()
        && status.resize_pending.is_none()
        && !is_resized(pod)
}

pub fn has_policy(view: &View, namespace: &str) -> bool {
    let rules = &view.rules;
    !rules.settings.is_system(namespace)
        && !rules.sources(&rules.namespace(namespace)).policies.is_empty()
}

fn is_resized(pod: &Pod) -> bool {
    pod.meta.annotations.get(annotation::ORIGINAL_RESOURCES).is_some()
}

pub fn kills_not_in<'a>(done: &'a [Str], pod: &'a Pod) -> impl Iterator<Item = &'a Kill> {
    pod.details().status.kills.iter().filter(|kill| !done.contains(&kill.id))
}

fn kill_report_time(state: PodState, progress: &Progress) -> Option<Timestamp> {
    let PodState { pod, now, .. } = state;
    let kill = kills_not_in(&progress.reported_kills, pod).next()?;
    // Until the Job controller has counted the pod, the Job does not show whether it will retry.
    match kill.at {
        Some(at)
            if at <= now
                && pod.finished
                && pod.details().is_tracked_by_job
                && !state.is_deleted =>
        {
            Some(at + ANSWER_TIME)
        }
        Some(_) | None => Some(now),
    }
}

fn undersized_report_time(state: PodState, progress: &Progress) -> Option<Timestamp> {
    let restore = progress.restore.as_ref()?;
    let is_answered = restore.failure.is_some()
        || state.is_deleted
        || state.pod.details().status.resize_pending.is_some();
    Some(if is_answered { state.now } else { restore.at + ANSWER_TIME })
}

/// Since when the scheduler has refused the pod, if it still waits.
pub fn refused_since(state: PodState, progress: &Progress) -> Option<Timestamp> {
    let PodState { pod, now, .. } = state;
    if !pod.is_unbound() || state.is_deleted {
        return None;
    }
    let first_seen = progress.wait.as_ref().map(|wait| wait.since);
    let since = pod.details().status.refusal()?.last_transition_time.or(first_seen);
    Some(since.unwrap_or(now).min(now))
}

/// Whether the pod requests more memory than its author asked for.
pub fn is_grown(PodState { view, key, pod, .. }: PodState) -> bool {
    let asked = successor::authored_sizes(view, key, pod).effective().cpu_and_memory.memory;
    pod.spec.sizes.requested().cpu_and_memory.memory > asked
}

fn replace_time(state: PodState, progress: &Progress) -> Option<Timestamp> {
    let PodState { pod, now, .. } = state;
    if state.is_deleted || pod.finished || pod.meta.is_deleting() {
        return None;
    }
    let due = if pod.details().status.is_in_kill_loop() {
        now
    } else {
        let since = refused_since(state, progress)?;
        if !is_grown(state) {
            return None;
        }
        since + if pod.meta.is_replica() { PATIENCE } else { PATIENCE_WITH_TASKS }
    };
    Some(progress.replace.as_ref().map_or(due, |attempts| attempts.backoff.until.max(due)))
}

/// When to report on a pod that the scheduler has refused. The first check is due at once, because a pod that
/// can never fit is reported without delay.
fn wait_report_time(state: PodState, progress: &Progress) -> Option<Timestamp> {
    let since = refused_since(state, progress)?;
    Some(match progress.wait.as_ref().filter(|wait| wait.is_judged) {
        None => state.now,
        Some(wait) => match wait.reported_period {
            None => since + PATIENCE,
            Some(period) => since + SignedDuration::from_secs((period + 1) * REPEAT.as_secs()),
        },
    })
}

/// The resize that the kubelet has put off, in a form that changes with the resize or its answer.
pub fn stuck_resize(pod: &Pod) -> Option<Str> {
    let reason = pod.details().status.resize_pending.as_ref()?.reason.as_str();
    let wanted = pod.spec.sizes.requested().cpu_and_memory;
    Some(format!("{reason:.16}/{}/{}", wanted.memory, wanted.cpu).into())
}

fn stuck_resize_report_time(state: PodState, progress: &Progress) -> Option<Timestamp> {
    let PodState { pod, now, .. } = state;
    let status = &pod.details().status;
    let condition = status.resize_pending.as_ref()?;
    if progress.reported_stuck_resize == stuck_resize(pod) {
        return None;
    }
    match condition.last_transition_time {
        Some(since) if !status.is_resize_infeasible() => Some(since.min(now) + PATIENCE),
        Some(_) | None => Some(now),
    }
}

fn is_resize_news(state: PodState, progress: &Progress) -> bool {
    let PodState { pod, now, .. } = state;
    let is_new = |created| now.duration_since(created) < RESIZE_NEWS_LASTS;
    is_resized(pod)
        && progress.resize_reported_at.is_none()
        && pod.details().created.is_none_or(is_new)
}

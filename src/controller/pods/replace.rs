//! Evicts a pod that is down because of its size, where its replacement would be better off: one
//! that keeps being killed, or one that podberth grew and that finds no node. A resize in place
//! rescues neither.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tracing::info;

use super::cluster_api::{ALLOWANCES, ClusterApi, PendingEvent, Replacement};
use super::progress::{Backoff, ReplaceAttempts};
use super::{record, steps::PodState};
use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::amounts::Resource;
use crate::k8s::meta::Owner;
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{pod::Pod, quantity::Quantity, units::readable};
use crate::report::eviction_check::{EvictionBlocker, Replicas, has_a_place, may_evict};
use crate::report::notice::{EventReason, PodNotice};
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{evaluate::evaluate, occupancy::Occupancy, verdict::Verdict};
use crate::simulate::{pod_request::as_stored, successor};
use crate::sizing::{container::SizedContainer, rule::MemorySize};

/// A sibling pod that is being replaced is soon ready, so it is reported as a blocker only after this long.
const SIBLING_TIME: SignedDuration = SignedDuration::from_mins(5);
/// How long a grown pod waits for a node that should be added, or should have room.
const SCALE_UP_TIME: SignedDuration = SignedDuration::from_mins(15);
/// A smaller size is looked for in this many steps, down to the author's.
const STEPS_BACK: i128 = 4;

pub enum ReplaceOutcome {
    /// No other size is to be had, or not yet.
    NoBetter,
    /// This and `Blocked` carry the memory request and limit that a replacement pod gets.
    Evicted(RequestAndLimit),
    Blocked(RequestAndLimit, EvictionBlocker),
}

pub async fn attempt(
    api: &impl ClusterApi,
    state: PodState<'_>,
    may_evict: bool,
) -> Result<ReplaceOutcome> {
    let PodState { view, key, pod, .. } = state;
    if view.is_stale || view.pod_totals.is_none() || pod.check_size().is_err() {
        return Ok(ReplaceOutcome::NoBetter);
    }
    let view = &successor::after_kills(view, key, pod, &successor::any_group_of(view, key, pod));
    let authored = successor::as_authored(view, key, pod);
    let next = successor::sizes_after(authored.decide(view), &authored);
    let is_better = |next: &PodResources| {
        if pod.is_unbound() {
            request(next) < request(&pod.spec.sizes)
        } else {
            has_higher_limit(next, pod)
        }
    };
    if !pod.is_unbound() && !is_better(&next) {
        return Ok(ReplaceOutcome::NoBetter);
    }
    let memory = next.total(Resource::Memory);
    let family =
        if may_evict { api.family(key, pod).await? } else { Err(EvictionBlocker::NotAllowed) };
    if pod.is_unbound() {
        let no_pods = Workloads::default();
        let occupancy = Occupancy::with_totals(view, family.as_ref().unwrap_or(&no_pods));
        if !is_waiting_pointless(state, &occupancy) {
            return Ok(ReplaceOutcome::NoBetter);
        }
        if !is_better(&next) || !starts_now(state, &occupancy, next) {
            // Store smaller requests as ceilings in the SizeRecord, for the next attempt to use.
            if let Some(requests) = smaller_requests_that_start(state, &occupancy) {
                record::set_ceilings(api, state, &requests).await?;
            }
            return Ok(ReplaceOutcome::NoBetter);
        }
    }
    let checked = family.and_then(|family| check(view, state, &family));
    let replacement = match checked {
        Ok(()) => api.replace(key, pod, is_better).await?,
        Err(blocker) => Replacement::Blocked(blocker),
    };
    Ok(match replacement {
        Replacement::Evicted => ReplaceOutcome::Evicted(memory),
        Replacement::NoBetter | Replacement::Blocked(EvictionBlocker::Gone) => {
            ReplaceOutcome::NoBetter
        }
        Replacement::Blocked(blocker) => ReplaceOutcome::Blocked(memory, blocker),
    })
}

fn check(view: &View, state: PodState, family: &Workloads) -> Result<(), EvictionBlocker> {
    let occupancy = Occupancy::with_totals(view, family);
    may_evict(&occupancy, &Replicas::of(family), state.key, state.pod, ALLOWANCES)
}

fn request(sizes: &PodResources) -> Quantity {
    sizes.requested().cpu_and_memory.memory
}

/// Whether a container that is down after a kill would get a limit that is over 5% higher.
fn has_higher_limit(next: &PodResources, pod: &Pod) -> bool {
    pod.details().status.kills.iter().filter(|kill| !kill.has_recovered).any(|kill| {
        let container = next.containers.iter().find(|container| container.name == kill.container);
        let new = container.and_then(|container| next.limit_of(container, Resource::Memory));
        kill.limit_in(&pod.spec.sizes).zip(new).is_some_and(|(old, new)| new > old.scale(21, 20))
    })
}

/// Whether the pod has been unschedulable for too long, or no node would take it, now or after a scale-up.
fn is_waiting_pointless(state: PodState, occupancy: &Occupancy) -> bool {
    let PodState { view, key, pod, now, .. } = state;
    let since = pod.details().status.refusal().and_then(|refusal| refusal.last_transition_time);
    since.is_some_and(|since| now.duration_since(since) > SCALE_UP_TIME)
        || has_a_place(occupancy, &as_stored(view, key, pod), key).is_err()
}

fn starts_now(state: PodState, occupancy: &Occupancy, sizes: PodResources) -> bool {
    let mut resized = state.pod.clone();
    resized.spec.sizes = sizes;
    let scenario = Scenario::new(occupancy, Extent::FirstFit);
    evaluate(&as_stored(state.view, state.key, &resized), &scenario).verdict == Verdict::Fits
}

/// For each container that a learned size has grown, the most with which the pod would start.
fn smaller_requests_that_start(
    state: PodState,
    occupancy: &Occupancy,
) -> Option<Vec<(SizedContainer, Quantity)>> {
    let PodState { view, key, pod, .. } = state;
    let own_sizes = successor::unlearnt_sizes(view, &successor::as_authored(view, key, pod));
    let mut grown = Vec::new();
    for container in successor::sized_containers(view, key, pod) {
        if let Some(own) = MemorySize::of(container.memory(&own_sizes))
            && let Some(given) = MemorySize::of(container.memory(&pod.spec.sizes))
            && own.request < given.request
        {
            grown.push((container, own, given));
        }
    }
    grown.first()?;
    for step in (0..STEPS_BACK).rev() {
        let mut sizes = pod.spec.sizes.clone();
        let mut requests = Vec::new();
        for (container, own, given) in &grown {
            let smaller = own.towards(*given, step, STEPS_BACK);
            container.set(Resource::Memory, smaller.into(), &mut sizes);
            requests.push((container.clone(), smaller.request));
        }
        if starts_now(state, occupancy, sizes) {
            return Some(requests);
        }
    }
    None
}

pub fn count_attempt(earlier: Option<ReplaceAttempts>, now: Timestamp) -> ReplaceAttempts {
    let backoff = Backoff::after(earlier.as_ref().map(|attempts| attempts.backoff), now);
    match earlier {
        Some(attempts) => ReplaceAttempts { backoff, ..attempts },
        None => ReplaceAttempts { first: now, backoff, reported_blocker: None },
    }
}

impl ReplaceOutcome {
    pub fn is_evicted(&self) -> bool {
        matches!(self, Self::Evicted(_))
    }

    /// None if there is no news.
    pub fn into_event(
        self,
        state: PodState,
        attempts: &mut ReplaceAttempts,
    ) -> Option<PendingEvent> {
        let PodState { key, pod, now, .. } = state;
        let uid = &pod.details().uid;
        let trouble = if pod.is_unbound() {
            "found no node at the size that podberth had grown it to"
        } else {
            "kept running out of memory"
        };
        let (about, notice, occurrence) = match self {
            Self::NoBetter => return None,
            Self::Evicted(memory) => {
                info!(pod = %key, "evicted a pod that {trouble}");
                let message = format!(
                    "podberth evicted pod {}, which {trouble}. Its replacement gets {}.",
                    key.name,
                    in_words(memory)
                );
                (
                    pod.meta.controller()?.clone(),
                    PodNotice::new(EventReason::Replaced, message),
                    uid.clone(),
                )
            }
            Self::Blocked(memory, blocker) => {
                let is_passing = matches!(
                    blocker,
                    EvictionBlocker::SiblingNotReady { .. }
                        | EvictionBlocker::EarlierPodNotReady(_)
                );
                let kind = <&str>::from(&blocker);
                if is_passing && now.duration_since(attempts.first) < SIBLING_TIME
                    || attempts.reported_blocker.replace(kind) == Some(kind)
                {
                    return None;
                }
                info!(pod = %key, %blocker, "a pod {trouble}, and is not evicted");
                let message = format!(
                    "This pod {trouble}. A new one would get {}, but podberth does not evict it: {blocker}. {}",
                    in_words(memory),
                    advice(&blocker, state)
                );
                (
                    Owner::pod(&key.name, uid),
                    PodNotice::new(EventReason::NotReplaced, message),
                    kind.into(),
                )
            }
        };
        Some(PendingEvent { about, notice, occurrences: vec![occurrence], since: now })
    }
}

fn in_words(memory: RequestAndLimit) -> String {
    let request = readable("memory", memory.request.unwrap_or_default());
    match memory.limit {
        Some(limit) => {
            format!("a memory request of {request} and a limit of {}", readable("memory", limit))
        }
        None => format!("a memory request of {request}"),
    }
}

/// What the pod's owner can do.
fn advice(blocker: &EvictionBlocker, state: PodState) -> String {
    use EvictionBlocker::*;
    let pod = format!("{} -n {}", state.key.name, state.key.namespace);
    match blocker {
        Bare => format!("Run kubectl delete pod {pod}, and create it again."),
        NotReplaced(_) => format!(
            "If its owner will make another, run kubectl delete pod {pod}. Or else run it again."
        ),
        LocalData(_) => format!("If that data may be lost, run kubectl delete pod {pod}."),
        SiblingNotReady { .. } | EarlierPodNotReady(_) => {
            format!(
                "See why the others are not ready, with kubectl get pods -n {}.",
                state.key.namespace
            )
        }
        Denied(_) | NoPlace(_) | Refused(_) | Unplaced => format!("See podberth explain {pod}."),
        Marked(_) | OnlyReplica(_) | Budget | Locked | TooLarge(_) | NotAllowed | Gone => {
            format!("To replace it yourself, run kubectl delete pod {pod}.")
        }
    }
}

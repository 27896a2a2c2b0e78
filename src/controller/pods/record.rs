//! Puts a pod's kills and use into its group's SizeRecord, with a summary for people.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{cluster_api::ClusterApi, steps::PodState};
use crate::decide::{decision::Decision, finding::Finding};
use crate::k8s::amounts::Resource;
use crate::k8s::pod_status::{Kill, KillReason};
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{Str, meta::Key, quantity::Quantity, text::printable, units::readable};
use crate::policy::size_record::{KilledPod, SizeGroup, SizeRecord};
use crate::policy::size_totals::SizeTotals;
use crate::policy::spec::SizingMode;
use crate::simulate::{pod_request::PodRequest, successor};
use crate::sizing::container::SizedContainer;
use crate::sizing::evidence::{Evidence, Shortage};
use crate::sizing::learn::{self, SampledSize};
use crate::sizing::{group, meter::TotalsByPool, usage::Usage};

const MEMORY: &str = "memory";
const MAX_KILL_IDS: usize = 32;
const MAX_KILLED_PODS: usize = 5;
const MAX_NOTES: usize = 3;

/// All that is learnt from one pod at one time.
struct Lesson<'a> {
    state: PodState<'a>,
    group: SizeGroup,
    mode: SizingMode,
    authored: PodRequest,
    containers: Vec<SizedContainer>,
    kills: &'a [&'a Kill],
    usage: &'a [Usage],
}

/// Returns what was added to the record's totals.
pub async fn write(
    api: &impl ClusterApi,
    state: PodState<'_>,
    kills: &[&Kill],
    usage: &[Usage],
) -> Result<TotalsByPool> {
    let PodState { view, key, pod, .. } = state;
    let mut added = TotalsByPool::default();
    let Some((group, mode)) = successor::group_of(view, key, pod) else { return Ok(added) };
    let authored = successor::as_authored(view, key, pod);
    let containers = successor::sized_containers(view, key, pod);
    let lesson = Lesson { state, group, mode, authored, containers, kills, usage };
    // The image's record comes first: the next attempt may be created at any moment, under another name.
    for container in &lesson.containers {
        if lesson.shortages(container).next().is_some()
            && let Some(image) = group::of_image(&lesson.group, container.image)
        {
            let change = |_: &Str, record: &mut SizeRecord| lesson.add_to_image(container, record);
            api.update_record(&key.namespace, &image, change).await?;
        }
    }
    let change = |name: &Str, record: &mut SizeRecord| added = lesson.add_to(name, record);
    api.update_record(&key.namespace, &lesson.group, change).await?;
    Ok(added)
}

/// For `Progress::usage`: something that became of the pod, to be counted in its record.
pub fn outcome(state: PodState, counts: SizeTotals) -> Usage {
    let mut usage = Usage::default();
    usage.totals.add(&successor::pool_of(state.view, state.pod), counts);
    usage
}

/// Keeps the group's next pods at or under these requests for a day.
pub async fn set_ceilings(
    api: &impl ClusterApi,
    state: PodState<'_>,
    requests: &[(SizedContainer, Quantity)],
) -> Result<()> {
    let PodState { view, key, pod, now, .. } = state;
    let Some((group, _)) = successor::group_of(view, key, pod) else { return Ok(()) };
    let change = |_: &Str, record: &mut SizeRecord| {
        for (container, request) in requests {
            learn::set_ceiling(
                learn::entry_for(&mut record.spec, container),
                *request,
                to_the_second(now),
            );
        }
        mark_as_seen(record, now);
    };
    api.update_record(&key.namespace, &group, change).await
}

impl Lesson<'_> {
    fn shortages<'a>(
        &'a self,
        container: &'a SizedContainer,
    ) -> impl Iterator<Item = (&'a Kill, Shortage)> {
        let sizes = &self.state.pod.spec.sizes;
        self.kills
            .iter()
            .filter_map(move |kill| Some((*kill, Shortage::of(kill, container, sizes)?)))
    }

    fn id_in_record(&self, kill: &Kill) -> Str {
        format!("{:.8}/{}", self.state.pod.details().uid.as_str(), kill.id).into()
    }

    /// Counts the kills that the record lacks, and returns their ids.
    fn count_kills(&self, record: &mut SizeRecord) -> Vec<Str> {
        let status = &mut record.status;
        let mut new = Vec::new();
        for kill in self.kills {
            let id = self.id_in_record(kill);
            if !status.kill_ids.contains(&id) {
                status.kills = status.kills.saturating_add(1);
                status.kill_ids.push(id);
                new.push(kill.id.clone());
            }
        }
        status.kill_ids.drain(..status.kill_ids.len().saturating_sub(MAX_KILL_IDS));
        new
    }

    fn add_to_image(&self, container: &SizedContainer, record: &mut SizeRecord) {
        self.count_kills(record);
        let entry = learn::entry_for(&mut record.spec, &container.of_any_name());
        self.shortages(container).for_each(|(_, shortage)| learn::add_kill(entry, shortage));
        record.status.asked = in_short(container.asked);
        mark_as_seen(record, self.state.now);
    }

    /// `name` is the record's. Returns what was added to its totals.
    fn add_to(&self, name: &Str, record: &mut SizeRecord) -> TotalsByPool {
        let PodState { view, key, pod, .. } = self.state;
        let now = to_the_second(self.state.now);
        let own = successor::unlearnt_sizes(view, &self.authored);
        let new_kills = self.count_kills(record);
        learn::lift_old_ceilings(&mut record.spec, now);
        for container in &self.containers {
            let cpu = |sizes| container.amounts(Resource::Cpu, sizes).request;
            let size = SampledSize {
                own: container.memory(&own),
                given: container.memory(&pod.spec.sizes),
                lowered_cpu: cpu(&pod.spec.sizes)
                    .filter(|given| cpu(&own).is_some_and(|own| *given < own)),
            };
            for usage in self.usage {
                if let Some(used) = usage.containers.get(&container.name) {
                    let entry = learn::entry_for(&mut record.spec, container);
                    learn::set_asked_cpu(entry, container.asked_cpu);
                    learn::add_usage(entry, size, usage, *used, now);
                }
            }
            for (_, shortage) in
                self.shortages(container).filter(|(kill, _)| new_kills.contains(&kill.id))
            {
                learn::add_kill(learn::entry_for(&mut record.spec, container), shortage);
            }
        }

        let mut learnt = view.clone();
        let record_key = Key { namespace: key.namespace.clone(), name: name.clone() };
        learnt.size_records.set(&record_key, Some(&record.spec));
        let decision = match self.mode {
            SizingMode::Advise => successor::under_mode(&learnt, &self.authored, SizingMode::Auto),
            _ => self.authored.decide(&learnt),
        };
        let next = decision.result.as_ref().map_or(&own, |spec| &spec.sizes);
        if let Some(kill) = self.kills.iter().rfind(|kill| new_kills.contains(&kill.id)) {
            self.add_killed_pod(record, kill, &self.authored.decide(&learnt));
        }
        self.summarise(record, &decision, next);
        if record.spec.containers.iter().any(|entry| !entry.cpu.is_empty()) {
            let full = successor::under_mode(&learnt, &self.authored, SizingMode::Full);
            let cpu = |sizes: &PodResources| sizes.requested().cpu_and_memory.cpu;
            let lowered =
                full.result.map(|spec| cpu(&spec.sizes)).filter(|lowered| *lowered < cpu(&own));
            record.status.cpu_under_full = lowered.map(|cpu| cpu.to_string()).unwrap_or_default();
        }
        mark_as_seen(record, now);
        self.add_totals(record, &own, new_kills.len() as u64)
    }

    /// `own` is the pod's sizes with no record.
    fn add_totals(&self, record: &mut SizeRecord, own: &PodResources, kills: u64) -> TotalsByPool {
        let PodState { view, pod, now, .. } = self.state;
        let status = &mut record.status;
        let mut counts = SizeTotals { kills, ..SizeTotals::default() };
        if kills > 0 {
            let given = pod.spec.sizes.total(Resource::Memory);
            let own = own.total(Resource::Memory);
            counts.lowered_and_killed = (given.request < own.request).into();
            // Count only a first attempt as awaiting a retry. A pod that restarts in place, or that is itself
            // a retry, is the same piece of work.
            let is_first_try =
                pod.finished && given.limit <= own.limit && given.request <= own.request;
            status.awaiting_retry =
                status.awaiting_retry.saturating_add(is_first_try.into()).max(1);
        }
        if status.awaiting_retry > 0 && self.usage.iter().any(|usage| usage.has_survived_grown) {
            status.awaiting_retry -= 1;
            counts.rescued = 1;
        }
        let mut added = TotalsByPool::default();
        if counts != SizeTotals::default() {
            added.add(&successor::pool_of(view, pod), counts);
        }
        self.usage.iter().for_each(|usage| added.add_all(&usage.totals));
        learn::add_totals(&mut status.days, &added, now);
        added
    }

    /// So that `explain` can answer for the pod once it is gone.
    fn add_killed_pod(&self, record: &mut SizeRecord, kill: &Kill, next: &Decision) {
        let PodState { key, pod, now, .. } = self.state;
        let index = kill.container_in(&pod.spec.sizes);
        let is_killed = |own: &&SizedContainer| own.index.is_none() || own.index == index;
        let Some(container) = self.containers.iter().find(is_killed) else { return };
        let sampled = self.usage.iter().filter_map(|usage| usage.containers.get(&container.name));
        let next =
            next.result.as_ref().map_or(container.asked, |spec| container.memory(&spec.sizes));
        let killed_pods = &mut record.status.killed_pods;
        killed_pods.retain(|known| known.pod != key.name);
        killed_pods.push(KilledPod {
            pod: key.name.to_string(),
            container: container.name.to_string(),
            evicted: kill.reason == KillReason::Evicted,
            at: kill.at.unwrap_or(to_the_second(now)),
            asked: container.asked.into(),
            given: container.memory(&pod.spec.sizes).into(),
            peak: sampled.map(|used| used.peak).max().max(kill.used),
            next: in_short(next),
        });
        killed_pods.drain(..killed_pods.len().saturating_sub(MAX_KILLED_PODS));
    }

    fn summarise(&self, record: &mut SizeRecord, decision: &Decision, next: &PodResources) {
        let entries: Vec<_> = record.spec.containers.iter().map(Evidence::from).collect();
        let is_stop = |finding: &&Finding| matches!(finding, Finding::GrowthStopped { .. });
        let mut notes =
            Vec::from_iter(decision.findings.iter().find(is_stop).map(ToString::to_string));
        let mut peak = Quantity::ZERO;
        let mut runs = 0;
        for container in &self.containers {
            let Some(evidence) = Evidence::find(&entries, container) else { continue };
            peak += evidence.largest;
            runs = runs.max(evidence.runs);
            notes.extend(note_on(container, evidence, container.memory(next)));
        }
        // Skip the summary if every container in the SizeRecord was written by hand, since this pod's size
        // would be mistaken for theirs.
        if record.spec.containers.iter().all(|entry| entry.asked.is_none()) {
            return;
        }
        notes.truncate(MAX_NOTES);
        let status = &mut record.status;
        status.runs = runs.into();
        status.peak = if peak > Quantity::ZERO { readable(MEMORY, peak) } else { String::new() };
        status.asked = in_short(self.authored.pod.spec.sizes.total(Resource::Memory));
        status.next = in_short(next.total(Resource::Memory));
        status.note = notes.join("; ");
    }
}

fn note_on(
    container: &SizedContainer,
    evidence: &Evidence,
    next: RequestAndLimit,
) -> Option<String> {
    let name = &container.name;
    if evidence.is_rising {
        Some(format!("the peaks of {name} keep rising, as a leak's do"))
    } else if next.limit.is_some_and(|limit| evidence.largest > limit.scale(19, 20)) {
        Some(format!("{name} has used over 95% of its limit"))
    } else if next.request.is_none() {
        Some(format!("{name} has no memory request, so it is only advised"))
    } else {
        None
    }
}

/// Notes when the group was last seen, only to the day, so that this alone causes few writes.
fn mark_as_seen(record: &mut SizeRecord, now: Timestamp) {
    let status = &mut record.status;
    status.group = record.spec.group.to_string();
    printable(&mut status.group);
    if status
        .last_seen
        .is_none_or(|seen| now.duration_since(seen).abs() >= SignedDuration::from_hours(24))
    {
        status.last_seen = Some(to_the_second(now));
    }
}

fn to_the_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// "1Gi" for a request that is the limit too, and else "1Gi/2Gi".
fn in_short(RequestAndLimit { request, limit }: RequestAndLimit) -> String {
    let shown = |amount: Option<Quantity>| {
        amount.map_or("none".to_owned(), |amount| readable(MEMORY, amount))
    };
    if request == limit { shown(request) } else { format!("{}/{}", shown(request), shown(limit)) }
}

//! How a kill or a run changes a SizeRecord.

use jiff::{SignedDuration, Timestamp};

use super::runs::{Fact, Peaks};
use crate::cluster::{size_records::SizeRecords, view::View};
use crate::decide::{decision::Decision, finding::Finding};
use crate::k8s::pod_status::Kill;
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{Str, meta::Key, pod::Pod, quantity::Quantity, units::readable};
use crate::policy::size_record::{ContainerRecord, MAX_CONTAINERS, MAX_PEAKS, SizeRecord};
use crate::policy::spec::SizingMode;
use crate::simulate::successor::{self, as_authored};

const MEMORY: &str = "memory";
const CALM_RUNS: u16 = 10;
const MAX_KILL_IDS: usize = 32;

/// `name` is the record's, and `key` the pod's.
pub fn learn(
    record: &mut SizeRecord,
    name: &Str,
    facts: &[Fact],
    (key, pod): (&Key, &Pod),
    view: &View,
    now: Timestamp,
) {
    let authored = as_authored(view, key, pod);
    let unlearnt = View { size_records: SizeRecords::default(), ..view.clone() };
    let own = authored
        .decide(&unlearnt)
        .result
        .map_or_else(|| authored.pod.spec.sizes.clone(), |spec| spec.sizes);
    for fact in facts {
        match fact {
            Fact::Kill(kill) => add_kill(record, kill, pod),
            Fact::PeaksSoFar(peaks) => {
                for (name, peak) in peaks {
                    if let Some(container) = container(record, name, pod)
                        && Some(*peak) > container.largest()
                    {
                        container.running_peak = Some(*peak);
                    }
                }
            }
            Fact::RunEnded { peaks, is_partial, was_killed } => {
                add_run(record, peaks, (*is_partial, *was_killed), &own, pod)
            }
        }
    }

    let mut learnt = view.clone();
    learnt
        .size_records
        .set(&Key { namespace: key.namespace.clone(), name: name.clone() }, Some(&record.spec));
    let decision = match successor::group_of(view, key, pod) {
        Some((_, SizingMode::Advise)) => successor::under_auto(&learnt, &authored),
        Some(_) | None => authored.decide(&learnt),
    };
    let note = note(record, &decision, pod);
    let (containers, status) = (&record.spec.containers, &mut record.status);
    let peak: Quantity = containers.iter().filter_map(ContainerRecord::largest).sum();
    status.group = record.spec.group.to_string();
    status.runs =
        containers.iter().map(|container| container.peaks.len() as u32).max().unwrap_or(0);
    status.peak = if peak > Quantity::ZERO { readable(MEMORY, peak) } else { String::new() };
    status.asked = in_short(&authored.pod.spec.sizes);
    status.next = in_short(decision.result.as_ref().map_or(&own, |spec| &spec.sizes));
    status.note = note;
    if status
        .last_seen
        .is_none_or(|seen| now.duration_since(seen).abs() >= SignedDuration::from_hours(24))
    {
        status.last_seen = Timestamp::from_second(now.as_second()).ok();
    }
}

/// None for a name that the pod does not have. A full record gives up a container that the pod lacks.
fn container<'a>(
    record: &'a mut SizeRecord,
    name: &Str,
    pod: &Pod,
) -> Option<&'a mut ContainerRecord> {
    let is_in_pod = |name: &Str| pod.spec.sizes.containers.iter().any(|own| own.name == *name);
    let all = &mut record.spec.containers;
    if is_in_pod(name) && all.iter().all(|known| known.name != *name) {
        if all.len() >= MAX_CONTAINERS {
            all.remove(all.iter().position(|known| !is_in_pod(&known.name))?);
        }
        all.push(ContainerRecord { name: name.clone(), ..ContainerRecord::default() });
    }
    all.iter_mut().find(|known| known.name == *name)
}

fn add_peak(container: &mut ContainerRecord, peak: Quantity) {
    // A run whose end was missed would else leave its peak there for ever.
    let running = container.running_peak.take().unwrap_or_default();
    container.peaks.push(peak.max(running).ceil(Quantity::MI));
    if container.peaks.len() > MAX_PEAKS {
        container.peaks.remove(0);
    }
}

fn add_kill(record: &mut SizeRecord, kill: &Kill, pod: &Pod) {
    let id: Str = format!("{:.8}/{}", pod.details().uid.as_str(), kill.id).into();
    let status = &mut record.status;
    if status.kill_ids.contains(&id) {
        return;
    }
    status.kills = status.kills.saturating_add(1);
    status.kill_ids.push(id);
    status.kill_ids.drain(..status.kill_ids.len().saturating_sub(MAX_KILL_IDS));

    let Some(lesson) = successor::lesson(kill, &pod.spec.sizes) else { return };
    let Some(container) = container(record, &lesson.container, pod) else { return };
    let given = |amount: Quantity| (amount > Quantity::ZERO).then(|| amount.ceil(Quantity::MI));
    container.killed_at = container.killed_at.max(given(lesson.killed_at));
    container.evicted_at = container.evicted_at.max(given(lesson.evicted_at));
    container.calm_runs = 0;
    if let Some(used) = kill.used.and_then(given) {
        add_peak(container, used);
    }
}

/// `own` is what the pod would have with no record.
fn add_run(
    record: &mut SizeRecord,
    peaks: &Peaks,
    (is_partial, was_killed): (bool, bool),
    own: &PodResources,
    pod: &Pod,
) {
    for (name, peak) in peaks {
        let Some(container) = container(record, name, pod) else { continue };
        // Of a run that was seen in part, only a new highest says anything.
        if !is_partial
            || Some(*peak) > container.peaks.iter().copied().max() && !container.peaks.is_empty()
        {
            add_peak(container, *peak);
        }
        if container.killed_at.or(container.evicted_at).is_none() {
            continue;
        }
        let own = own.containers.iter().find(|own| own.name == *name);
        let RequestAndLimit { request, limit } =
            own.map(|own| own.resources.span(MEMORY)).unwrap_or_default();
        let enough = if container.evicted_at.is_some() { request } else { limit.or(request) };
        if was_killed || Some(*peak) >= enough {
            container.calm_runs = 0;
        } else if !is_partial {
            container.calm_runs = container.calm_runs.saturating_add(1).min(CALM_RUNS);
        }
        // A second kill shows that the samples miss its spikes, or that those are rare.
        if container.calm_runs >= CALM_RUNS && container.forgotten_kills == 0 {
            (container.killed_at, container.evicted_at) = (None, None);
            (container.calm_runs, container.forgotten_kills) = (0, 1);
        }
    }
}

/// "1Gi" for a request that is the limit too, and else "1Gi/2Gi".
fn in_short(sizes: &PodResources) -> String {
    let shown = |amount: Option<Quantity>| {
        amount.map_or("none".to_owned(), |amount| readable(MEMORY, amount))
    };
    match sizes.containers_total(MEMORY) {
        RequestAndLimit { request, limit } if request == limit => shown(request),
        RequestAndLimit { request, limit } => format!("{}/{}", shown(request), shown(limit)),
    }
}

fn note(record: &SizeRecord, next: &Decision, pod: &Pod) -> String {
    let stopped =
        next.findings.iter().find(|finding| matches!(finding, Finding::GrowthStopped { .. }));
    let mut notes: Vec<_> = stopped.iter().map(ToString::to_string).collect();
    let sizes = next.result.as_ref().map_or(&pod.spec.sizes, |spec| &spec.sizes);
    for container in &record.spec.containers {
        let (name, own) =
            (&container.name, sizes.containers.iter().find(|own| own.name == container.name));
        let Some(RequestAndLimit { request, limit }) = own.map(|own| own.resources.span(MEMORY))
        else {
            continue;
        };
        if container.is_rising() {
            notes.push(format!("the peaks of {name} keep rising, as a leak's do"));
        } else if limit.is_some_and(|limit| container.largest() > Some(limit.scale(19, 20))) {
            notes.push(format!("{name} has used over 95% of its limit"));
        } else if request.is_none() {
            notes.push(format!("{name} has no memory request, so it is only advised"));
        }
    }
    notes.truncate(3);
    notes.join("; ")
}

//! How a kill or a run changes a SizeRecord.

use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use super::container::{EntryKey, SizedContainer};
use super::evidence::Shortage;
use super::usage::{ContainerUse, Usage, Worth};
use super::{meter::TotalsByPool, rule};
use crate::k8s::{quantity::Quantity, resources::RequestAndLimit};
use crate::policy::size_record::{
    ContainerRecord, GrowthCeiling, MAX_CONTAINERS, MAX_PEAKS, RecordSpec, ServiceDay,
};
use crate::policy::size_totals::{DayTotals, MAX_DAYS};

/// A kill is forgotten after this many runs in a row in which the size without a SizeRecord was enough.
const CALM_RUNS: u16 = 10;
/// The runs needed if a forgotten kill has happened again, since the samples evidently miss the spikes.
const CALM_RUNS_AFTER_RELAPSE: u16 = 50;
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// A live pod reports at least once a day, so a running peak that is older has no such pod.
const RUNNING_PEAK_LASTS: SignedDuration = SignedDuration::from_hours(48);

/// The container's entry, which is made if it has none. A full record gives up its oldest.
pub fn entry_for<'a>(
    record: &'a mut RecordSpec,
    container: &SizedContainer,
) -> &'a mut ContainerRecord {
    let entries = &mut record.containers;
    let position = match container.entry_among(entries.iter().map(EntryKey::from)) {
        Some(position) if entries[position].asked.is_some() => position,
        // An item with no `asked` was written by hand, for any size. Keep it, and start
        // this size from a copy.
        for_any_size => {
            let start = for_any_size.map(|position| entries[position].clone()).unwrap_or_default();
            if entries.len() >= MAX_CONTAINERS {
                entries.remove(entries.iter().position(|entry| entry.asked.is_some()).unwrap_or(0));
            }
            entries.push(ContainerRecord {
                name: container.name.clone(),
                named_after_pod: container.named_after_pod,
                ..start
            });
            entries.len() - 1
        }
    };
    let entry = &mut entries[position];
    entry.asked = Some(container.asked.into());
    entry
}

fn if_given(amount: Quantity) -> Option<Quantity> {
    (amount > Quantity::ZERO).then_some(amount)
}

pub fn add_kill(entry: &mut ContainerRecord, shortage: Shortage) {
    entry.killed_at = entry.killed_at.max(if_given(shortage.killed_at));
    entry.evicted_at = entry.evicted_at.max(if_given(shortage.evicted_at));
    entry.calm_runs = 0;
}

pub fn set_ceiling(entry: &mut ContainerRecord, request: Quantity, now: Timestamp) {
    if entry.ceiling.is_none_or(|ceiling| request < ceiling.request) {
        entry.ceiling = Some(GrowthCeiling { request, since: now });
    }
}

/// Removes ceilings on growth that are over a day old, since the nodes may have room again.
pub fn lift_old_ceilings(record: &mut RecordSpec, now: Timestamp) {
    for entry in &mut record.containers {
        entry.ceiling.take_if(|ceiling| now.duration_since(ceiling.since) > DAY);
    }
}

/// The memory of one container that was sampled.
#[derive(Clone, Copy)]
pub struct SampledSize {
    /// As it would be with no record.
    pub own: RequestAndLimit,
    pub given: RequestAndLimit,
    /// Its CPU request, if podberth has lowered that.
    pub lowered_cpu: Option<Quantity>,
}

/// A container that reached a lowered request may have been held to it by a busy node. Its run
/// then calls for at least that request, so that a cut never leads to another.
fn cpu_mean(used: ContainerUse, size: SampledSize) -> Option<Quantity> {
    let mean = used.cpu_mean()?;
    Some(match size.lowered_cpu {
        Some(request) if used.cpu_peak >= request.scale(9, 10) => {
            mean.max(rule::cpu_mean_for(request))
        }
        Some(_) | None => mean,
    })
}

/// Stores the author's CPU request. If it has changed, the CPU history is cleared, so the
/// new request applies.
pub fn set_asked_cpu(entry: &mut ContainerRecord, asked: Option<Quantity>) {
    if entry.asked_cpu.is_some() && entry.asked_cpu != asked {
        entry.cpu.clear();
    }
    entry.asked_cpu = asked;
}

pub fn add_totals(days: &mut Vec<DayTotals>, more: &TotalsByPool, now: Timestamp) {
    /// Enough for a group that runs on four pools each day.
    const MAX_ROWS: usize = 4 * MAX_DAYS as usize;
    let date = TimeZone::UTC.to_datetime(now).date();
    days.retain(|day| date.duration_since(day.date) < DAY * MAX_DAYS);
    for (pool, totals) in &more.0 {
        match days.iter_mut().rfind(|day| day.date == date && day.pool == *pool) {
            Some(day) => day.totals.add(*totals),
            None => days.push(DayTotals { date, pool: pool.clone(), totals: *totals }),
        }
    }
    days.drain(..days.len().saturating_sub(MAX_ROWS));
}

pub fn add_usage(
    entry: &mut ContainerRecord,
    size: SampledSize,
    usage: &Usage,
    used: ContainerUse,
    now: Timestamp,
) {
    let peak = used.peak;
    let worth = if used.has_enough_readings() { usage.worth } else { Worth::PeakOnly };
    if usage.is_live || worth == Worth::PeakOnly {
        raise_running_peak(entry, peak, usage.is_live, now);
    }
    // The container needed a raised limit, which came from its image's SizeRecord or a forgotten kill. Unless
    // a kill is recorded, record one at half that limit, so that later pods get the limit too.
    if let (Some(own), Some(given)) = (size.own.limit, size.given.limit)
        && own < peak
        && own < given
    {
        entry.killed_at = entry.killed_at.or(Some(given.scale(1, 2).ceil(Quantity::MI)));
    }
    if usage.was_killed || !is_calm(entry, peak, size.own) {
        entry.calm_runs = 0;
    }
    match worth {
        Worth::PeakOnly => {}
        Worth::Run => add_run(entry, peak, cpu_mean(used, size), size.own, now),
        Worth::PartOfDay { since, sampled_seconds } => {
            let first = ServiceDay { since, cpu: Some(Quantity::ZERO), ..ServiceDay::default() };
            let today = entry.today.get_or_insert(first);
            let before = i128::from(today.sampled_seconds);
            let more = i128::from(sampled_seconds);
            let weighted = |(old, new): (Quantity, Quantity)| {
                (old.scale(before, 1) + new.scale(more, 1)).scale(1, (before + more).max(1))
            };
            today.cpu = today.cpu.zip(cpu_mean(used, size)).map(weighted);
            today.sampled_seconds = today.sampled_seconds.saturating_add(sampled_seconds);
            today.peak = today.peak.max(peak);
            today.killed |= usage.was_killed;
            end_day_if_over(entry, size.own, now);
        }
    }
}

fn raise_running_peak(entry: &mut ContainerRecord, peak: Quantity, is_live: bool, now: Timestamp) {
    // Compare a live pod only with the running peak, since a higher past peak may be dropped while it runs.
    let known = if is_live { entry.running_peak } else { entry.largest() }.unwrap_or_default();
    let is_confirmed_lately =
        entry.running_peak_seen.is_some_and(|seen| now.duration_since(seen) < DAY / 2);
    if peak > known {
        entry.running_peak = Some(peak);
        entry.running_peak_seen = Some(now);
    } else if is_live && peak >= known.scale(9, 10) && !is_confirmed_lately {
        entry.running_peak_seen = Some(now);
    }
}

/// A day counts as a run if nine tenths of it were sampled.
fn end_day_if_over(entry: &mut ContainerRecord, own: RequestAndLimit, now: Timestamp) {
    let Some(day) = entry.today.take_if(|day| now.duration_since(day.since) >= DAY) else { return };
    if i64::from(day.sampled_seconds) * 10 >= now.duration_since(day.since).as_secs() * 9 {
        add_run(entry, day.peak, day.cpu, own, now);
    }
    if day.killed {
        entry.calm_runs = 0;
    }
}

fn add_run(
    entry: &mut ContainerRecord,
    peak: Quantity,
    cpu: Option<Quantity>,
    own: RequestAndLimit,
    now: Timestamp,
) {
    let mut recorded = peak;
    if entry.running_peak_seen.is_none_or(|seen| now.duration_since(seen) > RUNNING_PEAK_LASTS) {
        entry.running_peak_seen = None;
        if let Some(running) = entry.running_peak.take()
            && entry.peaks.iter().all(|known| *known < running)
        {
            recorded = recorded.max(running);
        }
    }
    entry.peaks.push(recorded);
    entry.cpu.extend(cpu);
    for runs in [&mut entry.peaks, &mut entry.cpu] {
        runs.drain(..runs.len().saturating_sub(MAX_PEAKS));
    }

    if entry.killed_at.is_none() && entry.evicted_at.is_none() {
        return;
    }
    entry.calm_runs = if is_calm(entry, peak, own) { entry.calm_runs.saturating_add(1) } else { 0 };
    let needed = if entry.forgotten_kills == 0 { CALM_RUNS } else { CALM_RUNS_AFTER_RELAPSE };
    if entry.calm_runs >= needed {
        entry.killed_at = None;
        entry.evicted_at = None;
        entry.calm_runs = 0;
        entry.forgotten_kills = entry.forgotten_kills.saturating_add(1);
    }
}

/// Whether the size that the container has with no record would have been enough.
fn is_calm(entry: &ContainerRecord, peak: Quantity, own: RequestAndLimit) -> bool {
    let enough = if entry.evicted_at.is_some() { own.request } else { own.limit.or(own.request) };
    enough.is_some_and(|enough| peak < enough)
}

//! What learned sizes reserved, saved, rescued and harmed, added up from SizeRecords.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp, civil::Date, tz::TimeZone};
use serde::Serialize;

use crate::cluster::view::View;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{Str, meta::Key, node::Basis, quantity::Quantity};
use crate::policy::size_record::SizeRecord;
use crate::policy::size_totals::{ResourceSeconds, SizeTotals, in_hours};
use crate::policy::spec::SizingMode;

const TOP_GROUPS: usize = 10;
/// A usual node has this many GiB for each core. It only ranks the groups.
const GIB_A_CORE: f64 = 4.0;

#[derive(Clone, Copy)]
pub struct SavingsScope<'a> {
    pub namespace: Option<&'a str>,
    /// How many days count, today included.
    pub days: i32,
    /// In place of the modes that the pods ran under.
    pub mode: Option<SizingMode>,
    pub now: Timestamp,
}

/// GiB-hours, or core-hours.
#[derive(Clone, Copy, Serialize)]
pub struct ReservedHours {
    pub asked: f64,
    pub given: f64,
    /// While the pods were sampled. None if they never were.
    pub used: Option<f64>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SavingsFigures {
    pub reserved: PerResource<ReservedHours>,
    pub kills: u64,
    pub rescued: u64,
    pub cuts_taken_back: u64,
    pub lowered_and_killed: u64,
    pub grown_and_waited: u64,
    pub runs: u64,
    pub unsampled_runs: u64,
    /// The share of the pods' time for which their use is known. None if no pod ran.
    pub sampled_percent: Option<f64>,
}

#[derive(Clone, Serialize)]
pub struct SavingsRow {
    pub namespace: Str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(flatten)]
    pub figures: SavingsFigures,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolSavings {
    pub pool: Str,
    /// The resource that fills its nodes first. None if their size is not known.
    pub filled_by: Option<&'static str>,
    /// Negative if nodes were added. None if the pool is not known to shrink.
    pub node_hours_freed: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Savings {
    pub since: Date,
    pub days: i32,
    /// Set for a what-if.
    pub mode: Option<String>,
    /// None if no record has a figure for those days.
    pub total: Option<SavingsFigures>,
    pub namespaces: Vec<SavingsRow>,
    /// The groups whose requests changed most.
    pub top_groups: Vec<SavingsRow>,
    pub harmed_groups: Vec<SavingsRow>,
    pub pools: Vec<PoolSavings>,
    pub namespaces_without_records: Vec<Str>,
    /// Each record that does not count, with the reason.
    pub left_out: Vec<String>,
}

fn given_under(mode: Option<SizingMode>, totals: &SizeTotals) -> ResourceSeconds {
    match mode {
        None => totals.given,
        Some(SizingMode::Off | SizingMode::Advise) => totals.asked,
        Some(SizingMode::Grow) => totals.under_grow,
        Some(SizingMode::Auto) => totals.under_auto,
        Some(SizingMode::Full) => totals.under_full,
    }
}

impl SavingsFigures {
    fn of(totals: &SizeTotals, mode: Option<SizingMode>) -> Self {
        let reserved = |resource| ReservedHours {
            asked: in_hours(totals.asked)[resource],
            given: in_hours(given_under(mode, totals))[resource],
            used: (totals.sampled_seconds > 0).then(|| in_hours(totals.used)[resource]),
        };
        Self {
            reserved: PerResource::from_fn(reserved),
            kills: totals.kills,
            rescued: totals.rescued,
            cuts_taken_back: totals.cuts_taken_back,
            lowered_and_killed: totals.lowered_and_killed,
            grown_and_waited: totals.grown_and_waited,
            runs: totals.runs,
            unsampled_runs: totals.unsampled_runs,
            sampled_percent: (totals.pod_seconds > 0)
                .then(|| 100.0 * totals.sampled_seconds as f64 / totals.pod_seconds as f64),
        }
    }

    pub fn harms(&self) -> u64 {
        self.cuts_taken_back + self.lowered_and_killed + self.grown_and_waited
    }

    /// How much its requests changed, and then how large they are.
    fn weight(&self) -> (f64, f64) {
        let PerResource { memory, cpu } = self.reserved;
        let change =
            (memory.asked - memory.given).abs() + GIB_A_CORE * (cpu.asked - cpu.given).abs();
        (change, memory.asked + GIB_A_CORE * cpu.asked)
    }
}

/// The rows whose requests changed most come first.
fn sort_by_weight(rows: &mut [SavingsRow]) {
    rows.sort_by(|a, b| {
        b.figures.weight().partial_cmp(&a.figures.weight()).unwrap_or(std::cmp::Ordering::Equal)
    });
}

impl Savings {
    pub fn of(view: &View, records: &BTreeMap<Key, SizeRecord>, scope: SavingsScope) -> Self {
        let today = TimeZone::UTC.to_datetime(scope.now).date();
        let since = today.saturating_sub(SignedDuration::from_hours(24) * (scope.days - 1));
        let is_asked = |namespace: &Str| scope.namespace.is_none_or(|asked| asked == namespace);
        let mut by_namespace = BTreeMap::<&Str, SizeTotals>::new();
        let mut by_pool = BTreeMap::<&Str, SizeTotals>::new();
        let mut first_day = today;
        let mut groups = Vec::new();
        let mut left_out = Vec::new();
        for (key, record) in records.iter().filter(|(key, _)| is_asked(&key.namespace)) {
            let days = || record.status.days.iter().filter(|day| day.date >= since);
            // Leave out a record with impossible totals or future dates. Tomorrow is allowed, since
            // the leader's clock may be ahead.
            if let Some(day) = days().find(|day| {
                day.totals.is_absurd() || day.date.yesterday().is_ok_and(|before| before > today)
            }) {
                left_out.push(format!(
                    "SizeRecord {key} has figures for {} that cannot be true",
                    day.date
                ));
                continue;
            }
            let mut totals = SizeTotals::default();
            for day in days() {
                totals.add(day.totals);
                by_pool.entry(&day.pool).or_default().add(day.totals);
                first_day = first_day.min(day.date);
            }
            if totals != SizeTotals::default() {
                by_namespace.entry(&key.namespace).or_default().add(totals);
                groups.push(SavingsRow {
                    namespace: key.namespace.clone(),
                    group: record.spec.group.to_string(),
                    figures: SavingsFigures::of(&totals, scope.mode),
                });
            }
        }
        sort_by_weight(&mut groups);
        let total = by_namespace.values().copied().reduce(|mut sum, more| {
            sum.add(more);
            sum
        });
        let hours =
            TimeZone::UTC.to_datetime(scope.now).duration_since(first_day.into()).as_secs_f64()
                / 3600.0;
        let nodes = PoolNodes::by_name(view);
        let mut pools = Vec::new();
        for (pool, totals) in by_pool.iter().filter(|(_, totals)| totals.pod_seconds > 0) {
            pools.push(
                nodes
                    .get(pool)
                    .unwrap_or(&PoolNodes::default())
                    .savings(pool, totals, scope.mode, hours),
            );
        }
        let has_no_figures = |name: &&Str| {
            is_asked(name)
                && !view.rules.settings.is_system(name)
                && !by_namespace.contains_key(name)
        };
        let namespace_row = |(namespace, totals): (&&Str, &SizeTotals)| SavingsRow {
            namespace: (*namespace).clone(),
            group: String::new(),
            figures: SavingsFigures::of(totals, scope.mode),
        };
        let mut namespaces: Vec<_> = by_namespace.iter().map(namespace_row).collect();
        sort_by_weight(&mut namespaces);
        Self {
            since,
            days: scope.days,
            mode: scope.mode.map(|mode| format!("{mode:?}")),
            total: total.map(|total| SavingsFigures::of(&total, scope.mode)),
            namespaces,
            harmed_groups: groups.iter().filter(|row| row.figures.harms() > 0).cloned().collect(),
            top_groups: groups.into_iter().take(TOP_GROUPS).collect(),
            pools,
            namespaces_without_records: view
                .rules
                .namespaces
                .keys()
                .filter(has_no_figures)
                .cloned()
                .collect(),
            left_out,
        }
    }

    /// None if no pool is known to shrink.
    pub fn node_hours_freed(&self) -> Option<f64> {
        self.pools.iter().filter_map(|pool| pool.node_hours_freed).reduce(|sum, more| sum + more)
    }
}

/// In GiB, and cores.
#[derive(Default)]
struct PoolNodes {
    /// Of its largest node.
    room: PerResource<f64>,
    /// What its pods request now, those with no record included.
    requested: PerResource<f64>,
    may_shrink: bool,
}

impl PoolNodes {
    fn by_name(view: &View) -> BTreeMap<&Str, Self> {
        let in_units = |amounts: PerResource<Quantity>| PerResource {
            memory: amounts.memory.count(Quantity::MI) as f64 / 1024.0,
            cpu: amounts.cpu.millis() as f64 / 1000.0,
        };
        let mut pools = BTreeMap::<_, Self>::new();
        for info in &view.fleet.node_infos {
            let variant = view.fleet.variant_of(info);
            let pool = pools.entry(&variant.name).or_default();
            pool.may_shrink |= variant.is_described;
            if info.node.basis != Basis::Live && view.fleet.pools[variant.pool.0].live_nodes > 0 {
                continue;
            }
            let room = in_units(info.room.cpu_and_memory);
            let held = view
                .pod_totals
                .as_ref()
                .map(|totals| totals.bound.on(&info.node.name))
                .unwrap_or_default();
            for resource in Resource::ALL {
                pool.room[resource] = pool.room[resource].max(room[resource]);
                // A node's room already allows for its daemon pods.
                let by_daemons = info.node.allocatable.cpu_and_memory[resource]
                    .less(info.room.cpu_and_memory[resource]);
                let mut by_pods = held.cpu_and_memory;
                by_pods[resource] = by_pods[resource].less(by_daemons);
                pool.requested[resource] += in_units(by_pods)[resource];
            }
        }
        pools
    }

    /// `hours` is the time that the totals cover. The pods with no record are taken to have
    /// requested, all that time, whatever of the pool's present requests the totals do not explain.
    fn savings(
        &self,
        pool: &Str,
        totals: &SizeTotals,
        mode: Option<SizingMode>,
        hours: f64,
    ) -> PoolSavings {
        if self.room.memory <= 0.0 || self.room.cpu <= 0.0 {
            return PoolSavings { pool: pool.clone(), filled_by: None, node_hours_freed: None };
        }
        let node_hours = |seconds: ResourceSeconds| {
            PerResource::from_fn(|resource| {
                let by_others =
                    (self.requested[resource] * hours - in_hours(totals.given)[resource]).max(0.0);
                (in_hours(seconds)[resource] + by_others) / self.room[resource]
            })
        };
        let before = node_hours(totals.asked);
        let after = node_hours(given_under(mode, totals));
        let freed = before.memory.max(before.cpu) - after.memory.max(after.cpu);
        let filled_by = if after.cpu > after.memory { Resource::Cpu } else { Resource::Memory };
        PoolSavings {
            pool: pool.clone(),
            filled_by: Some(filled_by.name()),
            node_hours_freed: self.may_shrink.then_some(freed),
        }
    }
}

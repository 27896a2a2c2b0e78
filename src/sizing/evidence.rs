//! SizeRecords as admission reads them: by group, with only the figures that the rules take.

use std::{collections::BTreeMap, sync::Arc};

use super::container::{EntryKey, SizedContainer};
use super::group;
use crate::k8s::pod_status::{Kill, KillReason};
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{Str, meta::Key, quantity::Quantity};
use crate::policy::size_record::{
    AskedMemory, ContainerRecord, RecordSpec, SizeGroup, SizeGroupId,
};

/// One entry of a record. An amount is zero where the entry has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    name: Str,
    named_after_pod: bool,
    asked: Option<AskedMemory>,
    pub runs: u8,
    pub largest: Quantity,
    pub running_peak: Quantity,
    pub shortage: Shortage,
    pub ceiling: Quantity,
    pub is_rising: bool,
    /// None with too few runs.
    pub cpu: Option<CpuEvidence>,
}

/// In millicores, which keeps 20,000 records small.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuEvidence {
    pub runs: u8,
    /// The 90th percentile of the runs' means.
    usual: u32,
    /// The author's request in those runs, or zero for any.
    asked: u32,
}

/// With fewer runs no request is lowered.
pub const MIN_RUNS: u8 = 3;

impl CpuEvidence {
    fn of(entry: &ContainerRecord) -> Option<Self> {
        let runs = u8::try_from(entry.cpu.len()).ok().filter(|runs| *runs >= MIN_RUNS)?;
        let mut means = entry.cpu.clone();
        means.sort_unstable();
        let rank = (9 * means.len()).div_ceil(10);
        let millis = |amount: Quantity| u32::try_from(amount.millis()).ok();
        Some(Self {
            runs,
            usual: millis(means[rank - 1])?,
            asked: millis(entry.asked_cpu.unwrap_or_default())?,
        })
    }

    pub fn usual(self) -> Quantity {
        Quantity::from_millis(self.usual.into())
    }

    pub fn is_about(self, asked: Option<Quantity>) -> bool {
        self.asked == 0 || asked == Some(Quantity::from_millis(self.asked.into()))
    }
}

/// The sizes that were too small. Each is zero if there was none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shortage {
    pub killed_at: Quantity,
    pub evicted_at: Quantity,
}

impl Shortage {
    /// The size that a kill shows was too small. None if another container was killed, or
    /// the kill gives no size.
    pub fn of(kill: &Kill, container: &SizedContainer, sizes: &PodResources) -> Option<Self> {
        let is_its_own = container.index.is_none() || container.index == kill.container_in(sizes);
        if !is_its_own || kill.may_predate_resize {
            return None;
        }
        let given = container.memory(sizes);
        let mut shortage = Self::default();
        match (kill.reason, kill.limit_in(sizes)) {
            (KillReason::Evicted, _) => shortage.evicted_at = kill.used?,
            // A larger pod does not help a container that has a lower limit of its own.
            (KillReason::OomKilled, Some(limit)) if container.index.is_none() => {
                shortage.killed_at = given.limit.filter(|of_pod| *of_pod <= limit)?;
            }
            (KillReason::OomKilled, Some(limit)) => shortage.killed_at = limit,
            // OOM-killed with no limit: the node ran out of memory. The use is unknown,
            // so assume twice the request.
            (KillReason::OomKilled, None) => shortage.evicted_at = given.request?.scale(2, 1),
        }
        Some(shortage.max(Self::default()))
    }

    /// The larger of each, in whole MiB.
    pub fn max(self, other: Self) -> Self {
        Self {
            killed_at: self.killed_at.max(other.killed_at).ceil(Quantity::MI),
            evicted_at: self.evicted_at.max(other.evicted_at).ceil(Quantity::MI),
        }
    }
}

impl From<&ContainerRecord> for Evidence {
    fn from(entry: &ContainerRecord) -> Self {
        let shortage = Shortage {
            killed_at: entry.killed_at.unwrap_or_default(),
            evicted_at: entry.evicted_at.unwrap_or_default(),
        };
        Self {
            name: entry.name.clone(),
            named_after_pod: entry.named_after_pod,
            asked: entry.asked,
            runs: entry.peaks.len().try_into().unwrap_or(u8::MAX),
            largest: entry.largest().unwrap_or_default(),
            running_peak: entry.running_peak.unwrap_or_default(),
            shortage: shortage.max(Shortage::default()),
            ceiling: entry.ceiling.map(|ceiling| ceiling.request).unwrap_or_default(),
            is_rising: entry.is_rising(),
            cpu: CpuEvidence::of(entry),
        }
    }
}

impl Evidence {
    fn key(&self) -> EntryKey<'_> {
        EntryKey { name: &self.name, named_after_pod: self.named_after_pod, asked: self.asked }
    }

    pub fn find<'a>(entries: &'a [Self], container: &SizedContainer) -> Option<&'a Self> {
        entries.get(container.entry_among(entries.iter().map(Self::key))?)
    }
}

#[derive(Clone, Default)]
pub struct SizeRecords {
    /// By namespace, group and name. Of two records for one group the first by name counts.
    by_group: imbl::OrdMap<(Str, SizeGroupId, Str), Arc<[Evidence]>>,
    groups: imbl::OrdMap<Key, SizeGroupId>,
}

impl SizeRecords {
    pub fn set(&mut self, key: &Key, spec: Option<&RecordSpec>) {
        let Key { namespace, name } = key.clone();
        if let Some(old) = self.groups.remove(key) {
            self.by_group.remove(&(namespace.clone(), old, name.clone()));
        }
        if let Some(spec) = spec {
            let group = spec.group.id();
            let entries = spec.containers.iter().map(Evidence::from).collect();
            self.groups.insert(key.clone(), group);
            self.by_group.insert((namespace, group, name), entries);
        }
    }

    /// The record's name and its entries.
    pub fn get(&self, namespace: &str, group: SizeGroupId) -> Option<(&Str, &[Evidence])> {
        let ((own_namespace, own_group, name), entries) =
            self.by_group.get_next(&(namespace.into(), group, Str::default()))?;
        (own_namespace == namespace && *own_group == group).then_some((name, entries))
    }

    /// From the group's own record or, if it has none, from that of the container's image.
    pub fn evidence(
        &self,
        namespace: &str,
        group: &SizeGroup,
        container: &SizedContainer,
    ) -> Option<&Evidence> {
        if let Some((_, entries)) = self.get(namespace, group.id()) {
            return Evidence::find(entries, container);
        }
        let (_, entries) = self.get(namespace, group::of_image(group, container.image)?.id())?;
        Evidence::find(entries, &container.of_any_name())
    }

    /// Adds a kill to the group's evidence, as its record will have it.
    pub fn assume(
        &mut self,
        namespace: &Str,
        group: SizeGroupId,
        container: &SizedContainer,
        shortage: Shortage,
    ) {
        let (name, known) = self.get(namespace, group).unzip();
        let known = known.unwrap_or_default();
        let mut entry = Evidence::find(known, container).cloned().unwrap_or_default();
        entry.name = container.name.clone();
        entry.asked = Some(container.asked.into());
        entry.shortage = entry.shortage.max(shortage);
        let entries = [&[entry], known].concat();
        let key = (namespace.clone(), group, name.cloned().unwrap_or_default());
        self.by_group.insert(key, entries.into());
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.groups.keys()
    }

    /// Whether the namespace has any, which spares most pods the work of finding their group.
    pub fn has_any_in(&self, namespace: &str) -> bool {
        let first = (namespace.into(), SizeGroupId::FIRST, Str::default());
        self.by_group.get_next(&first).is_some_and(|((own, ..), _)| own == namespace)
    }

    /// The largest memory request and limit of any group in the namespace. A group's figure is the sum over
    /// its containers, each at the size that its author last gave it.
    pub fn largest_asked_in(&self, namespace: &str) -> RequestAndLimit {
        let first = (namespace.into(), SizeGroupId::FIRST, Str::default());
        let mut largest = RequestAndLimit::default();
        for (_, entries) in
            self.by_group.range(first..).take_while(|((own, ..), _)| own == namespace)
        {
            let latest: BTreeMap<_, _> =
                entries.iter().filter_map(|entry| Some((&entry.name, entry.asked?))).collect();
            largest.request = largest
                .request
                .max(Some(latest.values().filter_map(|asked| asked.request.or(asked.limit)).sum()));
            largest.limit =
                largest.limit.max(Some(latest.values().filter_map(|asked| asked.limit).sum()));
        }
        largest
    }

    pub fn count_in(&self, namespace: &Str) -> usize {
        let first = Key { namespace: namespace.clone(), name: Str::default() };
        self.groups.range(first..).take_while(|(key, _)| key.namespace == *namespace).count()
    }
}

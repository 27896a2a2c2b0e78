//! Gives containers the memory that their group's SizeRecord calls for, as far as the bounds allow.

use super::sizing::Sizing;
use crate::cluster::{size_records::Learned, view::Describes};
use crate::decide::finding::{Finding, Growth, GrowthBound, MemoryChange};
use crate::decide::plan::SizingPlan;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::limit_range::{Scope, exceeds_ratio};
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{quantity::Quantity, size_bound};
use crate::policy::size_record::{self, MIN_PEAKS, SizeGroup};
use crate::policy::spec::SizingMode;
use crate::schedule::{filters::node_resources::Demand, offer::Room, quota, uncertainty};

const MEMORY: &str = "memory";

/// One container that has a record.
struct RecordedContainer<'a> {
    index: usize,
    learned: &'a Learned,
    own: RequestAndLimit,
    /// Before any bound.
    wanted: RequestAndLimit,
    cap: Quantity,
}

impl RecordedContainer<'_> {
    /// No bound takes a container below what its author gave it.
    fn under(&self, ceiling: Quantity) -> RequestAndLimit {
        let bounded = |own: Option<Quantity>, wanted: Option<Quantity>| {
            wanted.map(|wanted| wanted.min(ceiling.min(self.cap).max(own.unwrap_or_default())))
        };
        RequestAndLimit {
            request: bounded(self.own.request, self.wanted.request),
            limit: bounded(self.own.limit, self.wanted.limit),
        }
    }

    fn most_wanted(&self) -> Quantity {
        self.wanted.request.max(self.wanted.limit).unwrap_or_default()
    }
}

pub fn apply(sizing: &Sizing, sizes: &mut PodResources, findings: &mut Vec<Finding>) {
    let Some(plan) = sizing.plan.sizing.filter(|plan| plan.mode.value > SizingMode::Advise) else {
        return;
    };
    let (view, meta) = (sizing.view, sizing.meta);
    let Some((_, record)) =
        view.size_records.get(sizing.namespace, SizeGroup::of(meta, plan.group_by).id())
    else {
        return;
    };
    if sizes.pod_level.is_some()
        || size_bound::vertical_autoscaler(meta).is_some()
        || size_bound::fixed_by_owner(meta).is_some()
        || view.unreadable_kinds.values().any(|describes| *describes == Describes::SizeBounds)
    {
        return;
    }
    let targets: Vec<_> =
        record.iter().filter_map(|learned| target(sizing, plan, sizes, learned)).collect();
    if targets.is_empty() {
        return;
    }
    let grows = |target: &RecordedContainer| {
        target.wanted.request > target.own.request || target.wanted.limit > target.own.limit
    };
    let room = if targets.iter().any(grows) { room(sizing, sizes) } else { None };
    let bounds = Bounds { sizing, asked: sizes, targets: &targets, room };
    let Some((result, obstacle)) = bounds.largest() else { return };
    for target in &targets {
        report(target, plan, &result, obstacle.as_ref(), findings);
    }
    *sizes = result;
}

fn target<'a>(
    sizing: &Sizing,
    plan: SizingPlan,
    sizes: &PodResources,
    learned: &'a Learned,
) -> Option<RecordedContainer<'a>> {
    let index =
        sizes.containers.iter().position(|container| container.name == learned.container)?;
    let container = &sizes.containers[index];
    let (own, forced) = (
        container.resources.span(MEMORY),
        sizing.wanted[index].get(MEMORY).copied().unwrap_or_default(),
    );
    let request = own.request.filter(|request| *request > Quantity::ZERO)?;
    let (killed_at, evicted_at) =
        (learned.killed_at.ceil(Quantity::MI), learned.evicted_at.ceil(Quantity::MI));

    let mut wanted = own;
    if forced.limit.is_none() {
        wanted.limit = own.limit.map(|limit| limit.max(killed_at.scale(2, 1)));
    }
    let floor = killed_at.max(evicted_at);
    wanted.request = if own.request == own.limit { wanted.limit } else { Some(request.max(floor)) };
    if plan.mode.value == SizingMode::Auto
        && usize::from(learned.runs) >= MIN_PEAKS
        && !sizes.is_guaranteed()
    {
        let most =
            if killed_at > Quantity::ZERO { wanted.limit.unwrap_or(request) } else { request };
        let by_peaks = size_record::request_for(learned.largest, learned.runs.into()).min(most);
        let least = least_request(sizing, wanted.limit).min(most).max(floor);
        let new = by_peaks.max(least);
        if container.memory_setting.is_none_or(|setting| setting.amount <= new.scale(9, 10)) {
            wanted.request = Some(new);
        }
    }
    wanted.request = wanted.request.min(wanted.limit.or(wanted.request));

    // Utilisation is use over request, so a new request would change the number of replicas.
    let scales_on_it = || {
        size_record::top_owner(sizing.meta)
            .is_some_and(|owner| sizing.view.scales_on_memory(sizing.namespace, &owner))
    };
    if wanted.request != own.request && (forced.request.is_some() || scales_on_it()) {
        if sizes.is_guaranteed() {
            return None;
        }
        wanted.request = own.request;
    }
    let cap = plan.max_memory.map_or(own.limit.unwrap_or(request).scale(4, 1), |bound| bound.value);
    (wanted != own).then_some(RecordedContainer { index, learned, own, wanted, cap })
}

/// The lowest request that the namespace's LimitRanges take beside this limit.
fn least_request(sizing: &Sizing, limit: Option<Quantity>) -> Quantity {
    let mut least = sizing.limits.container_minimum(MEMORY).unwrap_or_default();
    if let (Some(limit), Some(ratio)) = (limit, sizing.limits.ratio(Scope::Container, MEMORY)) {
        let mut by_ratio = limit.scale(1000, ratio.millis().max(1)).ceil(Quantity::MI);
        if exceeds_ratio(limit, by_ratio, ratio) {
            by_ratio += Quantity::MI;
        }
        least = least.max(by_ratio);
    }
    least
}

/// The most memory with which the pod is known to start. None if a node of any size may come.
fn room(sizing: &Sizing, sizes: &PodResources) -> Option<Room> {
    let (feasible, mut need) = (&sizing.feasible, sizes.effective());
    need.cpu_and_memory.memory = Quantity::MAX;
    let demand = Demand {
        need: &need,
        headroom: sizing.plan.fit.headroom(),
        flexible: PerResource { memory: true, cpu: false },
    };
    if sizing.unbounded.is_some() || uncertainty::of_pools(feasible).is_some() {
        return None;
    }
    // A pod whose CPU is yet to be clamped still has a node.
    let any_cpu = Demand { flexible: PerResource { memory: true, cpu: true }, ..demand };
    let offer_for =
        |demand| feasible.most_that_starts(sizing.view, sizing.view.long_running.as_ref(), demand);
    Some(offer_for(demand).or_else(|| offer_for(any_cpu))?.rooms.memory)
}

struct Bounds<'a> {
    sizing: &'a Sizing<'a>,
    asked: &'a PodResources,
    targets: &'a [RecordedContainer<'a>],
    room: Option<Room>,
}

impl Bounds<'_> {
    /// The largest sizes that pass, and what stops larger ones. None if even those with no growth fail.
    fn largest(&self) -> Option<(PodResources, Option<GrowthBound>)> {
        let in_full = self.under(Quantity::MAX);
        let Some(mut obstacle) = self.obstacle(&in_full) else { return Some((in_full, None)) };
        let most = self.targets.iter().map(RecordedContainer::most_wanted).max()?;
        let (mut passes, mut fails) = (0, most.ceil(Quantity::MI).count(Quantity::MI));
        if self.obstacle(&self.under(Quantity::ZERO)).is_some() {
            return None;
        }
        while passes + 1 < fails {
            let middle = passes.midpoint(fails);
            match self.obstacle(&self.under(Quantity::MI.scale(middle, 1))) {
                Some(nearer) => (fails, obstacle) = (middle, nearer),
                None => passes = middle,
            }
        }
        Some((self.under(Quantity::MI.scale(passes, 1)), Some(obstacle)))
    }

    fn under(&self, ceiling: Quantity) -> PodResources {
        let mut sizes = self.asked.clone();
        for target in self.targets {
            sizes.containers[target.index].resources.set(MEMORY, target.under(ceiling));
        }
        // A request that has risen to its limit must not make the pod Guaranteed.
        if sizes.is_guaranteed()
            && !self.asked.is_guaranteed()
            && let Some(target) =
                self.targets.iter().find(|target| target.own.request != target.own.limit)
        {
            let mut span = target.under(ceiling);
            span.request =
                span.request.map(|request| request.less(Quantity::MI)).max(target.own.request);
            sizes.containers[target.index].resources.set(MEMORY, span);
        }
        sizes
    }

    fn obstacle(&self, sizes: &PodResources) -> Option<GrowthBound> {
        let Sizing { limits, view, namespace, .. } = self.sizing;
        for target in self.targets {
            let new = sizes.containers[target.index].resources.span(MEMORY);
            if new == target.own {
                continue;
            }
            if let Some(objection) = limits.container_objection(MEMORY, new) {
                return Some(GrowthBound::LimitRange(objection));
            }
            if let Some(room) = self.room
                && new.limit > target.own.limit.max(Some(room.left))
            {
                return Some(GrowthBound::Room(Box::new(room)));
            }
        }
        let requested = |sizes: &PodResources| sizes.effective().cpu_and_memory[Resource::Memory];
        if let Some(room) = self.room
            && requested(sizes) > room.left.max(requested(self.asked))
        {
            return Some(GrowthBound::Room(Box::new(room)));
        }
        if sizes != self.asked
            && let Some(objection) = limits.pod_objection(MEMORY, sizes)
        {
            return Some(GrowthBound::LimitRange(objection));
        }
        // A review lacks what a quota's scopes ask about, so every quota is taken to count the pod.
        for (name, quota) in view.quotas_in(namespace) {
            for resource in [MEMORY, "requests.memory", "limits.memory"] {
                let Some(hard) = quota.hard.amount(resource) else { continue };
                let used = quota.used.as_ref().and_then(|used| used.amount(resource));
                let left = hard.less(used.unwrap_or_default());
                if quota::usage(resource, sizes) > left.max(quota::usage(resource, self.asked)) {
                    return Some(GrowthBound::Quota(name.clone()));
                }
            }
        }
        None
    }
}

fn report(
    target: &RecordedContainer,
    plan: SizingPlan,
    result: &PodResources,
    obstacle: Option<&GrowthBound>,
    findings: &mut Vec<Finding>,
) {
    let RecordedContainer { learned, own, wanted, cap, .. } = *target;
    let (container, to) =
        (learned.container.clone(), result.containers[target.index].resources.span(MEMORY));
    let change = || Box::new(MemoryChange { container: container.clone(), from: own, to });
    if to.request > own.request || to.limit > own.limit {
        let why = if learned.killed_at >= learned.evicted_at || to.limit > own.limit {
            Growth::Killed(learned.killed_at)
        } else {
            Growth::Evicted(learned.evicted_at)
        };
        findings.push(Finding::Grown { change: change(), why });
    }
    if to.request < own.request {
        findings.push(Finding::SizedDown {
            change: change(),
            largest: learned.largest,
            runs: learned.runs,
        });
    }
    let (most, given) = if wanted.limit > own.limit {
        (wanted.limit, to.limit)
    } else {
        (wanted.request, to.request)
    };
    let (Some(most), Some(given)) = (most, given) else { return };
    let bound = match obstacle {
        _ if most <= given => return,
        Some(obstacle) if given < cap => obstacle.clone(),
        _ if most <= cap => return,
        _ if plan.max_memory.is_some() => GrowthBound::MaxMemory(cap),
        _ => GrowthBound::FourTimes(cap),
    };
    findings.push(Finding::GrowthStopped { container, wanted: most, bound });
}

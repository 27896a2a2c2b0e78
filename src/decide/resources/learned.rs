//! Gives containers the sizes that their group's SizeRecord calls for, as far as the bounds allow.

use super::{growth_bounds::GrowthBounds, sizing::Sizing};
use crate::cluster::view::Describes;
use crate::decide::finding::Finding;
use crate::decide::size_change::{Growth, GrowthBound, MemoryChange, PeakSum};
use crate::decide::{request::Admission, resource_rules::Targets};
use crate::k8s::amounts::Resource;
use crate::k8s::limit_range::{Scope, exceeds_ratio};
use crate::k8s::resources::{Container, PodResources, RequestAndLimit};
use crate::k8s::{meta::annotation, quantity::Quantity, size_bound};
use crate::policy::spec::SizingMode;
use crate::sizing::container::SizedContainer;
use crate::sizing::evidence::{Evidence, Shortage};
use crate::sizing::{group, rule, rule::MemorySize};

/// One container that has evidence.
struct LearnedSize<'a> {
    container: SizedContainer,
    evidence: &'a Evidence,
    /// The container's size before any learned size is applied.
    own: MemorySize,
    /// The size that its OOM kills and evictions call for.
    wanted: MemorySize,
    /// `wanted`, capped at `maxMemory` or, without that, at four times `own`.
    capped: MemorySize,
    /// The request that its peaks call for, if it may be lowered.
    by_peaks: Option<Quantity>,
}

/// What the pod as a whole allows.
struct Freedom {
    max_memory: Option<Quantity>,
    is_guaranteed: bool,
    /// Set if a HorizontalPodAutoscaler scales on memory utilisation, which a new request would change.
    keeps_requests: bool,
    may_lower: bool,
    may_raise_by_peaks: bool,
}

pub fn apply(
    sizing: &Sizing,
    admission: &Admission,
    sizes: &mut PodResources,
    findings: &mut Vec<Finding>,
) {
    let Sizing { view, meta, namespace, .. } = *sizing;
    let Some(plan) = sizing.plan.sizing else { return };
    if let Some(value) = meta.annotations.get(annotation::SIZING)
        && value.parse::<SizingMode>().is_err()
    {
        findings.push(Finding::BadSizingAnnotation(value.to_owned()));
    }
    let mode = plan.mode_for(meta);
    if mode < SizingMode::Grow || !view.size_records.has_any_in(namespace) {
        return;
    }
    let group = group::of_pod(meta, plan.group_by);
    let mut recorded = Vec::new();
    for container in SizedContainer::all(meta, admission.original) {
        if let Some(evidence) = view.size_records.evidence(namespace, &group, &container) {
            recorded.push((container, evidence));
        }
    }
    if recorded.is_empty()
        || view.has_vertical_autoscaler(namespace, meta)
        || size_bound::fixed_by_owner(meta).is_some()
        || view.unreadable_kinds.values().any(|describes| *describes == Describes::SizeBounds)
    {
        return;
    }
    let is_guaranteed = sizes.is_guaranteed();
    // A privileged container may start other containers, whose use is missing from its metrics.
    let is_measured = !sizes.containers.iter().any(|container| container.is_privileged);
    let freedom = Freedom {
        max_memory: plan.max_memory.map(|bound| bound.value),
        is_guaranteed,
        keeps_requests: is_autoscaled_on(Resource::Memory, sizing),
        may_lower: mode >= SizingMode::Auto && is_measured && !is_guaranteed,
        may_raise_by_peaks: mode >= SizingMode::Full,
    };
    if mode >= SizingMode::Full && freedom.may_lower {
        lower_cpu(sizing, &recorded, sizes, findings);
    }
    let learned: Vec<_> = recorded
        .into_iter()
        .filter_map(|(container, evidence)| {
            LearnedSize::new(sizing, &freedom, sizes, container, evidence)
        })
        .collect();
    let search = GrowthSearch::new(sizing, admission, sizes, &learned);
    let Some((result, obstacle)) = search.largest() else { return };
    for one in &learned {
        one.report(&freedom, &result, obstacle.as_ref(), findings);
    }
    *sizes = result;
}

fn is_autoscaled_on(resource: Resource, sizing: &Sizing) -> bool {
    let Some(workload) = sizing.meta.top_owner() else { return false };
    sizing.view.horizontal_autoscalers_in(sizing.namespace).any(|autoscaler| {
        autoscaler.scales_on[resource] && autoscaler.target.may_cover(sizing.meta, &workload)
    })
}

/// What the pod's policies force on one resource of a container.
fn forced<'a>(resource: Resource, sizing: &Sizing<'a>, container: &SizedContainer) -> Targets<'a> {
    let rules = container.index.and_then(|index| sizing.wanted[index].get(resource.name()));
    rules.copied().unwrap_or_default()
}

/// The lowest request that the API server takes beside this limit.
fn least_request(
    resource: Resource,
    sizing: &Sizing,
    container: &SizedContainer,
    sizes: &PodResources,
    limit: Option<Quantity>,
) -> Quantity {
    if container.index.is_none() {
        return sizes.containers_total(resource.name()).request.unwrap_or_default();
    }
    let limits = &sizing.limits;
    let mut least = limits.container_minimum(resource.name()).unwrap_or_default();
    if let (Some(limit), Some(ratio)) = (limit, limits.ratio(Scope::Container, resource.name())) {
        let mut by_ratio = limit.scale(1000, ratio.millis().max(1)).ceil(resource.step());
        if exceeds_ratio(limit, by_ratio, ratio) {
            by_ratio += resource.step();
        }
        least = least.max(by_ratio);
    }
    least
}

fn lower_cpu(
    sizing: &Sizing,
    recorded: &[(SizedContainer, &Evidence)],
    sizes: &mut PodResources,
    findings: &mut Vec<Finding>,
) {
    const CPU: Resource = Resource::Cpu;
    if is_autoscaled_on(CPU, sizing)
        || sizes.containers.iter().any(|container| container.reads_cpu_request)
    {
        return;
    }
    let mut lowered = sizes.clone();
    let mut changes = Vec::new();
    for (container, evidence) in recorded {
        let own = container.amounts(CPU, sizes);
        // Samples miss what a start-up needs, and such a probe kills a container that starts slowly.
        let is_killed_if_slow = container.parts(sizes).iter().any(|part| part.is_killed_if_slow);
        if let Some(cpu) = evidence.cpu
            && let Some(from) = own.request
            && cpu.is_about(container.asked_cpu)
            && !is_killed_if_slow
            && forced(CPU, sizing, container).request.is_none()
        {
            let to = rule::lowered_cpu(from, cpu)
                .max(least_request(CPU, sizing, container, sizes, own.limit));
            if to < from {
                container.set(CPU, RequestAndLimit { request: Some(to), ..own }, &mut lowered);
                changes.push(Finding::CpuLowered {
                    container: container.name.clone(),
                    from,
                    to,
                    cpu,
                });
            }
        }
    }
    if sizing.limits.pod_objection(CPU.name(), &lowered).is_none() {
        *sizes = lowered;
        findings.append(&mut changes);
    }
}

/// The memory that a setting such as `-Xmx` or `-XX:MaxRAMPercentage` tells the program to use.
fn heap(container: &Container, sizes: &PodResources) -> Quantity {
    // With no limit, the share is of the node.
    let whole = sizes.limit_of(container, Resource::Memory).unwrap_or(Quantity::MAX);
    let by_share = whole.scale(container.heap_percent.unwrap_or(0).into(), 100);
    container.memory_setting.map_or(by_share, |setting| setting.amount.max(by_share))
}

impl<'a> LearnedSize<'a> {
    /// None if the record changes nothing.
    fn new(
        sizing: &Sizing,
        freedom: &Freedom,
        sizes: &PodResources,
        container: SizedContainer,
        evidence: &'a Evidence,
    ) -> Option<Self> {
        let own = MemorySize::of(container.memory(sizes))?;
        let forced = forced(Resource::Memory, sizing, &container);
        let keeps_request = freedom.keeps_requests || forced.request.is_some();
        if keeps_request && freedom.is_guaranteed {
            return None;
        }
        let mut shortage = evidence.shortage;
        if freedom.may_raise_by_peaks
            && let Some(request) = rule::raised_request(own.request, evidence)
        {
            // Treat the higher request like an eviction, which raises the request and not the limit.
            shortage.evicted_at = shortage.evicted_at.max(request);
        }
        let within = |mut cap: MemorySize| {
            if keeps_request {
                cap.request = own.request;
            }
            if forced.limit.is_some() {
                cap.limit = own.limit;
            }
            own.grown(shortage, cap)
        };
        let wanted = within(own.cap(Some(Quantity::MAX)));
        let capped = within(own.cap(freedom.max_memory));

        let mut by_peaks = None;
        if freedom.may_lower && !keeps_request {
            let heaps: Quantity = container.parts(sizes).iter().map(|part| heap(part, sizes)).sum();
            by_peaks = rule::lowered_request(own.request, evidence)
                .filter(|request| *request < capped.request && heaps <= request.scale(9, 10));
        }
        (wanted != own || by_peaks.is_some()).then_some(Self {
            container,
            evidence,
            own,
            wanted,
            capped,
            by_peaks,
        })
    }

    fn report(
        &self,
        freedom: &Freedom,
        result: &PodResources,
        obstacle: Option<&GrowthBound>,
        findings: &mut Vec<Finding>,
    ) {
        let Self { own, wanted, capped, evidence, .. } = *self;
        let Some(given) = MemorySize::of(self.container.memory(result)) else { return };
        let container = self.container.name.clone();
        let change = Box::new(MemoryChange {
            container: container.clone(),
            from: own.into(),
            to: given.into(),
        });
        let Shortage { killed_at, evicted_at } = evidence.shortage;
        let Evidence { largest, runs, .. } = *evidence;
        let by_shortage = own.grown(evidence.shortage, wanted);
        if given.most() > own.most() || given.request > own.request {
            let why = if given.limit > own.limit {
                Growth::Killed(killed_at)
            } else if given.request > by_shortage.request {
                Growth::Peaks(PeakSum { largest, runs, is_at_floor: false })
            } else if killed_at >= evicted_at {
                Growth::Killed(killed_at)
            } else {
                Growth::Evicted(evicted_at)
            };
            findings.push(Finding::Grown { change: change.clone(), why });
        }
        if given.request < own.request {
            let is_at_floor = given.request > rule::request_for(largest, runs.into());
            findings
                .push(Finding::SizedDown { change, peaks: PeakSum { largest, runs, is_at_floor } });
        }

        let figure =
            |size: MemorySize| if wanted.limit == own.limit { size.request } else { size.most() };
        if by_shortage == own || figure(wanted) <= figure(given) {
            return;
        }
        let bound = match (obstacle, freedom.max_memory) {
            (Some(obstacle), _) if figure(given) < figure(capped) => obstacle.clone(),
            _ if figure(wanted) <= figure(capped) => return,
            (_, Some(most)) => GrowthBound::MaxMemory(most),
            (_, None) => GrowthBound::FourTimes(figure(capped)),
        };
        findings.push(Finding::GrowthStopped { container, wanted: figure(wanted), bound });
    }
}

/// Finds how far all the containers can grow together. Each gets the same fraction of the growth
/// that it wants.
struct GrowthSearch<'a> {
    sizing: &'a Sizing<'a>,
    own: &'a PodResources,
    learned: &'a [LearnedSize<'a>],
    /// The container that grows most gains one MiB with each step.
    steps: i128,
    bounds: GrowthBounds<'a>,
}

impl<'a> GrowthSearch<'a> {
    fn new(
        sizing: &'a Sizing,
        admission: &'a Admission,
        own: &'a PodResources,
        learned: &'a [LearnedSize],
    ) -> Self {
        let gain = |one: &LearnedSize| {
            (one.capped.most() - one.own.most()).max(one.capped.request - one.own.request)
        };
        let most = learned.iter().map(gain).max().unwrap_or_default();
        let steps = most.ceil(Quantity::MI).count(Quantity::MI);
        let bounds = GrowthBounds::new(sizing, admission.arrived, own, steps > 0);
        Self { sizing, own, learned, steps, bounds }
    }

    /// The largest sizes that pass, and what stops larger ones. None if even those with no growth fail.
    fn largest(&self) -> Option<(PodResources, Option<GrowthBound>)> {
        let in_full = self.sizes_at(self.steps);
        let Some(mut obstacle) = self.obstacle(&in_full) else { return Some((in_full, None)) };
        if self.obstacle(&self.sizes_at(0)).is_some() {
            return None;
        }
        let mut passes = 0;
        let mut fails = self.steps;
        while passes + 1 < fails {
            let middle = passes.midpoint(fails);
            if let Some(nearer) = self.obstacle(&self.sizes_at(middle)) {
                fails = middle;
                obstacle = nearer;
            } else {
                passes = middle;
            }
        }
        Some((self.sizes_at(passes), Some(obstacle)))
    }

    fn sizes_at(&self, step: i128) -> PodResources {
        let mut sizes = self.own.clone();
        for one in self.learned {
            let mut size = one.own.towards(one.capped, step, self.steps);
            if let Some(by_peaks) = one.by_peaks {
                let least = least_request(
                    Resource::Memory,
                    self.sizing,
                    &one.container,
                    self.own,
                    size.limit,
                );
                size.request = size.request.min(by_peaks.max(least));
            }
            one.container.set(Resource::Memory, size.into(), &mut sizes);
        }
        // A request that has risen to its limit must not make the pod Guaranteed.
        if sizes.is_guaranteed()
            && !self.own.is_guaranteed()
            && let Some(one) =
                self.learned.iter().find(|one| Some(one.own.request) != one.own.limit)
            && let Some(mut size) = MemorySize::of(one.container.memory(&sizes))
        {
            size.request = size.request.less(Quantity::MI).max(one.own.request);
            one.container.set(Resource::Memory, size.into(), &mut sizes);
        }
        sizes
    }

    fn obstacle(&self, sizes: &PodResources) -> Option<GrowthBound> {
        for one in self.learned {
            let size = MemorySize::of(one.container.memory(sizes))?;
            let ceiling = one.evidence.ceiling;
            if ceiling > Quantity::ZERO && size.request > ceiling.max(one.own.request) {
                return Some(GrowthBound::FoundNoNode);
            }
            let is_container = one.container.index.is_some();
            if let Some(bound) = self.bounds.on_container(one.own, size, is_container) {
                return Some(bound);
            }
        }
        self.bounds.on_pod(sizes)
    }
}

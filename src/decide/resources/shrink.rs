//! Lowers one resource of a pod to a budget, and keeps the pod valid.

use super::sizing::Sizing;
use crate::k8s::amounts::Resource;
use crate::k8s::limit_range::{Scope, exceeds_ratio};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::{Container, Peak, PodResources, RequestAndLimit, Requirements, Role};

pub struct Shrink<'a> {
    resource: Resource,
    /// What the containers may request together.
    budget: Quantity,
    /// Only a Guaranteed container with whole CPUs gets cores of its own.
    keeps_whole_cpus: bool,
    sizing: &'a Sizing<'a>,
}

impl<'a> Shrink<'a> {
    pub fn new(
        resource: Resource,
        budget: Quantity,
        sizing: &'a Sizing,
        sizes: &PodResources,
    ) -> Self {
        // The containers must stay within a pod-level request that is itself rounded down.
        let has_pod_request = sizes.pod_span(resource.name()).request.is_some();
        let grain = if has_pod_request { resource.step() } else { grain(resource) };
        let keeps_whole_cpus = resource == Resource::Cpu && sizes.is_guaranteed();
        Self { resource, budget: budget.floor(grain), keeps_whole_cpus, sizing }
    }

    /// Takes the largest containers down to a common level, so that small sidecars keep their size.
    pub fn apply(&self, sizes: &mut PodResources) -> Result<(), String> {
        if let Some(level) = self.level(sizes) {
            for (index, container) in sizes.containers.iter_mut().enumerate() {
                if container.role != Role::Init {
                    self.lower_container(index, container, level)?;
                }
            }
        }
        self.cap(sizes)
    }

    /// The highest request that a container may keep, if some cannot keep theirs.
    fn level(&self, sizes: &PodResources) -> Option<Quantity> {
        let request = |each: &Container| {
            Some((each.role, each.resources.requests.amount(self.resource.name())?))
        };
        let requests: Vec<_> = sizes.containers.iter().filter_map(request).collect();
        let fits = |level: Quantity| {
            Peak::of(requests.iter().map(|(role, own)| (*role, level.min(*own)))) <= self.budget
        };
        if fits(Quantity::MAX) {
            return None;
        }
        let grain = grain(self.resource);
        let at = |count: i128| Quantity::from_millis(grain.millis() * count);
        // Start the search at the budget less all the other requests: the largest container can
        // keep that much.
        let mut others = Quantity::ZERO;
        let mut largest = Quantity::ZERO;
        for (_, own) in &requests {
            others += largest.min(*own);
            largest = largest.max(*own);
        }
        let mut low = self.budget.less(others).count(grain);
        let mut high = self.budget.count(grain);
        if !fits(at(low + 1)) {
            high = low;
        }
        while low < high {
            let middle = (low + high + 1) >> 1;
            (low, high) = if fits(at(middle)) { (middle, high) } else { (low, middle - 1) };
        }
        Some(at(low))
    }

    /// Brings init containers and the pod-level request within the budget.
    pub fn cap(&self, sizes: &mut PodResources) -> Result<(), String> {
        let name = self.resource.name();
        let mut sidecars = Quantity::ZERO;
        for (index, container) in sizes.containers.iter_mut().enumerate() {
            match container.role {
                Role::Init => self.lower_container(index, container, self.budget - sidecars)?,
                Role::Sidecar => {
                    sidecars += container.resources.requests.amount(name).unwrap_or_default()
                }
                Role::Regular => break,
            }
        }
        let pod_ratio = self.sizing.limits.ratio(Scope::Pod, name);
        if let Some(level) = &mut sizes.pod_level {
            self.lower(level, self.budget, false, pod_ratio)?;
        }
        let pod_limit = sizes.pod_span(name).limit;
        let is_over_ratio =
            pod_ratio.is_some() && self.sizing.limits.pod_objection(name, sizes).is_some();
        for Container { role, resources, .. } in &mut sizes.containers {
            let mut span = resources.span(name);
            match pod_limit {
                Some(_) if *role == Role::Regular && span.limit > pod_limit => {
                    span.limit = pod_limit
                }
                None if is_over_ratio => span = self.within_ratio(span, pod_ratio),
                _ => continue,
            }
            resources.set(name, span);
        }
        self.sizing.limits.pod_objection(name, sizes).map_or(Ok(()), Err)
    }

    fn lower_container(
        &self,
        index: usize,
        container: &mut Container,
        ceiling: Quantity,
    ) -> Result<(), String> {
        let name = self.resource.name();
        let limits = &self.sizing.limits;
        let pins_limit =
            self.sizing.wanted[index].get(name).is_some_and(|wanted| wanted.pins_limit());
        let resources = &mut container.resources;
        let lowered =
            self.lower(resources, ceiling, pins_limit, limits.ratio(Scope::Container, name))?;
        let objection = lowered.and_then(|span| limits.container_objection(name, span));
        objection.map_or(Ok(()), Err)
    }

    /// Returns the new request and limit, if the request was above the ceiling.
    fn lower(
        &self,
        resources: &mut Requirements,
        ceiling: Quantity,
        pins_limit: bool,
        ratio: Option<Quantity>,
    ) -> Result<Option<RequestAndLimit>, String> {
        let name = self.resource.name();
        let own = resources.span(name);
        if own.request <= Some(ceiling.max(Quantity::ZERO)) {
            return Ok(None);
        }
        // Rounding down must not cross a minimum that the ceiling itself meets.
        let minimum =
            self.sizing.limits.container_minimum(name).filter(|minimum| *minimum <= ceiling);
        let mut request = Some(ceiling.floor(self.resource.step())).max(minimum);
        if self.keeps_whole_cpus
            && own.request.is_some_and(|cpus| cpus == cpus.floor(Quantity::ONE))
        {
            request = Some(ceiling.floor(Quantity::ONE));
        }
        if request <= Some(Quantity::ZERO) {
            return Err(format!("there is no {name} left to give it"));
        }
        // Keeping an equal limit equal keeps the pod's QoS class.
        let limit = if own.limit == own.request && !pins_limit { request } else { own.limit };
        let span = self.within_ratio(RequestAndLimit { request, limit }, ratio);
        resources.set(name, span);
        Ok(Some(span))
    }

    fn within_ratio(&self, span: RequestAndLimit, ratio: Option<Quantity>) -> RequestAndLimit {
        let (Some(request), Some(limit), Some(ratio)) = (span.request, span.limit, ratio) else {
            return span;
        };
        if !exceeds_ratio(limit, request, ratio) {
            return span;
        }
        let step = self.resource.step();
        let highest = request.scale(ratio.millis(), Quantity::ONE.millis()).floor(step);
        let highest = if exceeds_ratio(highest, request, ratio) { highest - step } else { highest };
        RequestAndLimit { limit: Some(highest.max(request).min(limit)), ..span }
    }
}

/// The smallest amount that the scheduler tells apart.
fn grain(resource: Resource) -> Quantity {
    match resource {
        Resource::Memory => Quantity::ONE,
        Resource::Cpu => Quantity::MILLI,
    }
}

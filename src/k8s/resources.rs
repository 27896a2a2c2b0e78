//! A pod's requests and limits, and what they add up to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::amounts::{Amounts, PerResource, Resource};
use super::memory_setting::{MemorySetting, SizeVariable};
use super::{Str, image::ImageId, map::ResourceList, quantity::Quantity};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub requests: ResourceList,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub limits: ResourceList,
}

/// The request and the limit of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RequestAndLimit {
    pub request: Option<Quantity>,
    pub limit: Option<Quantity>,
}

impl RequestAndLimit {
    /// "1Gi -> 2Gi" where both moved alike, and else each that moved.
    pub fn change_to(self, new: Self) -> String {
        let shown = |amount: Option<Quantity>| {
            amount.map_or("none".to_owned(), |amount| amount.to_string())
        };
        let [request, limit] = [(self.request, new.request), (self.limit, new.limit)]
            .map(|(old, new)| (old != new).then(|| format!("{} -> {}", shown(old), shown(new))));
        match (request, limit) {
            (Some(request), Some(limit)) if request == limit => request,
            (Some(request), Some(limit)) => format!("request {request} and limit {limit}"),
            (Some(request), None) => format!("request {request}"),
            (None, Some(limit)) => format!("limit {limit}"),
            (None, None) => "unchanged".to_owned(),
        }
    }
}

impl Requirements {
    pub fn span(&self, resource: &str) -> RequestAndLimit {
        RequestAndLimit {
            request: self.requests.amount(resource),
            limit: self.limits.amount(resource),
        }
    }

    pub fn set(&mut self, resource: &str, span: RequestAndLimit) {
        for (list, amount) in [(&mut self.requests, span.request), (&mut self.limits, span.limit)] {
            match amount {
                Some(amount) => list.insert(resource, amount),
                None => list.retain(|name, _| name != resource),
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Init,
    /// An init container with `restartPolicy: Always`, which keeps running.
    Sidecar,
    Regular,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub name: Str,
    pub role: Role,
    pub resources: Requirements,
    /// Whether the JSON has a `resources` object for a patch to add to.
    pub has_resources: bool,
    pub image: Option<ImageId>,
    pub is_privileged: bool,
    /// It has a startup or liveness probe.
    pub is_killed_if_slow: bool,
    /// It is told its own CPU request, or that of another container of its pod.
    pub reads_cpu_request: bool,
    pub memory_setting: Option<MemorySetting>,
    /// The share of its limit that a setting gives its heap.
    pub heap_percent: Option<u8>,
    pub size_variables: Vec<SizeVariable>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodResources {
    /// Init containers in their order, then the regular ones.
    pub containers: Vec<Container>,
    pub pod_level: Option<Requirements>,
    pub overhead: ResourceList,
}

/// The most of one resource that containers hold at any time, fed in their order.
#[derive(Default)]
pub struct Peak {
    running: Quantity,
    starting: Quantity,
}

impl Peak {
    pub fn of(amounts: impl Iterator<Item = (Role, Quantity)>) -> Quantity {
        let mut peak = Self::default();
        amounts.for_each(|(role, amount)| peak.add(role, amount));
        peak.total()
    }

    fn add(&mut self, role: Role, amount: Quantity) {
        match role {
            Role::Init => self.starting = self.starting.max(self.running + amount),
            Role::Sidecar | Role::Regular => self.running += amount,
        }
    }

    fn total(&self) -> Quantity {
        self.running.max(self.starting)
    }
}

impl PodResources {
    /// Each container's, then the pod's own.
    pub fn requirements(&self) -> impl Iterator<Item = &Requirements> {
        self.containers.iter().map(|container| &container.resources).chain(&self.pod_level)
    }

    pub fn requirements_mut(&mut self) -> impl Iterator<Item = &mut Requirements> {
        self.containers
            .iter_mut()
            .map(|container| &mut container.resources)
            .chain(&mut self.pod_level)
    }

    /// What the containers need together, if any of them names the resource.
    pub fn containers_total(&self, resource: &str) -> RequestAndLimit {
        let total = |list: fn(&Requirements) -> &ResourceList| {
            let containers = self.containers.iter();
            let amounts = containers.filter_map(|container| {
                Some((container.role, list(&container.resources).amount(resource)?))
            });
            let mut amounts = amounts.peekable();
            amounts.peek().is_some().then(|| Peak::of(amounts))
        };
        RequestAndLimit { request: total(|own| &own.requests), limit: total(|own| &own.limits) }
    }

    pub fn pod_span(&self, resource: &str) -> RequestAndLimit {
        self.pod_level.as_ref().map(|level| level.span(resource)).unwrap_or_default()
    }

    /// The pod's own request and limit or, where it has none, its containers' together.
    pub fn total(&self, resource: Resource) -> RequestAndLimit {
        let own = self.pod_span(resource.name());
        let containers = self.containers_total(resource.name());
        RequestAndLimit {
            request: own.request.or(containers.request),
            limit: own.limit.or(containers.limit),
        }
    }

    pub fn overhead_of(&self, resource: Resource) -> Quantity {
        self.overhead.amount(resource.name()).unwrap_or_default()
    }

    /// What the scheduler must find room for.
    pub fn effective(&self) -> Amounts {
        let mut main = PerResource::<Peak>::default();
        let mut other = BTreeMap::<&Str, Peak>::new();
        for container in &self.containers {
            for (name, amount) in container.resources.requests.iter() {
                match Resource::named(name) {
                    Some(resource) => main[resource].add(container.role, *amount),
                    None => other.entry(name).or_default().add(container.role, *amount),
                }
            }
        }
        let pod_requests = self.pod_level.iter().flat_map(|level| level.requests.keys());
        for name in pod_requests.chain(self.overhead.keys()) {
            if Resource::named(name).is_none() {
                other.entry(name).or_default();
            }
        }
        let total = |name: &str, peak: &Peak| {
            let request = self.pod_span(name).request.unwrap_or(peak.total());
            let total = request + self.overhead.amount(name).unwrap_or_default();
            // The scheduler counts whole units of everything but CPU.
            if name == Resource::Cpu.name() { total } else { total.ceil(Quantity::ONE) }
        };
        Amounts {
            cpu_and_memory: PerResource::from_fn(|resource| {
                total(resource.name(), &main[resource])
            }),
            pods: Quantity::ONE,
            other: other.iter().map(|(name, peak)| (Str::clone(name), total(name, peak))).collect(),
        }
    }

    /// Like `effective`, but for a manifest, in which a missing request defaults to the limit.
    pub fn requested(&self) -> Amounts {
        if !self.may_lack_requests() {
            return self.effective();
        }
        let mut defaulted = self.clone();
        defaulted.default_requests();
        defaulted.effective()
    }

    pub fn may_lack_requests(&self) -> bool {
        let lacks = |each: &Requirements| each.limits.keys().any(|name| !each.requests.has(name));
        self.pod_level.is_some()
            || self.containers.iter().any(|container| lacks(&container.resources))
    }

    /// The API server's defaulting: a missing request comes from the limit.
    pub fn default_requests(&mut self) {
        for Container { resources, .. } in &mut self.containers {
            resources.requests.fill_from(&resources.limits);
        }
        Resource::ALL.into_iter().for_each(|resource| self.default_pod_request(resource.name()));
        if let Some(level) = &mut self.pod_level {
            level.requests.fill_from(&level.limits);
        }
    }

    /// With any pod-level limit, a missing pod-level request comes from the containers.
    pub fn default_pod_request(&mut self, resource: &str) {
        let lacks =
            |level: &Requirements| !level.limits.is_empty() && !level.requests.has(resource);
        if self.pod_level.as_ref().is_some_and(lacks)
            && Resource::named(resource).is_some()
            && let Some(total) = self.containers_total(resource).request
            && let Some(level) = &mut self.pod_level
        {
            level.requests.insert(resource, total);
        }
    }

    /// Whether it has the QoS class Guaranteed.
    pub fn is_guaranteed(&self) -> bool {
        let is_fixed = |own: &Requirements| {
            Resource::ALL.iter().all(|resource| {
                let RequestAndLimit { request, limit } = own.span(resource.name());
                limit > Some(Quantity::ZERO) && request == limit
            })
        };
        match &self.pod_level {
            Some(pod_level) if *pod_level != Requirements::default() => is_fixed(pod_level),
            Some(_) | None => {
                self.containers.iter().all(|container| is_fixed(&container.resources))
            }
        }
    }

    /// The container's own limit, or the pod's if that is lower.
    pub fn limit_of(&self, container: &Container, resource: Resource) -> Option<Quantity> {
        let limits = [
            container.resources.limits.amount(resource.name()),
            self.pod_span(resource.name()).limit,
        ];
        limits.into_iter().flatten().min()
    }

    pub fn has_negative(&self) -> bool {
        let all = self.requirements();
        let lists = all.flat_map(|own| [&own.requests, &own.limits]).chain([&self.overhead]);
        lists.flat_map(ResourceList::iter).any(|(_, amount)| *amount < Quantity::ZERO)
    }

    /// Why the API server would refuse these containers under this pod's own request and limit.
    pub fn pod_level_objection(&self, resource: &str) -> Option<String> {
        let pod = self.pod_span(resource);
        let bound = pod.request.into_iter().chain(pod.limit).min()?;
        let total = self.containers_total(resource).request.unwrap_or_default();
        if total > bound {
            return Some(format!(
                "the containers would ask for {total}, and the pod as a whole for {bound}"
            ));
        }
        let regular = self.containers.iter().filter(|container| container.role == Role::Regular);
        let highest =
            regular.filter_map(|container| container.resources.limits.amount(resource)).max()?;
        let limit = pod.limit.filter(|limit| highest > *limit)?;
        Some(format!("a container's limit of {highest} would exceed the pod's {limit}"))
    }
}

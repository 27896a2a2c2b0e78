//! What is sized as one, and which entry of a SizeRecord is about it.

use crate::k8s::amounts::Resource;
use crate::k8s::meta::{Meta, annotation};
use crate::k8s::resources::{Container, PodResources, RequestAndLimit, Role};
use crate::k8s::{Str, image::ImageId, quantity::Quantity};
use crate::policy::size_record::{AskedMemory, ContainerRecord, MAX_CONTAINERS, RecordSpec};

const MEMORY: &str = "memory";
const CPU: &str = "cpu";
/// No container can have either of these names.
pub const POD_LEVEL: &str = "(pod)";
const ANY_NAME: &str = "(any)";

/// What an entry of a SizeRecord says of the container that it is about.
#[derive(Clone, Copy)]
pub struct EntryKey<'a> {
    pub name: &'a str,
    pub named_after_pod: bool,
    pub asked: Option<AskedMemory>,
}

impl<'a> From<&'a ContainerRecord> for EntryKey<'a> {
    fn from(entry: &'a ContainerRecord) -> Self {
        Self { name: &entry.name, named_after_pod: entry.named_after_pod, asked: entry.asked }
    }
}

/// A container or, for a pod that has pod-level memory, the pod as a whole.
#[derive(Clone, Debug, PartialEq)]
pub struct SizedContainer {
    pub name: Str,
    /// Nextflow and Flyte give a container its pod's name, which no later pod has.
    pub named_after_pod: bool,
    /// Its place among the pod's containers. None for the pod as a whole.
    pub index: Option<usize>,
    pub image: Option<ImageId>,
    /// The memory that its author gave it.
    pub asked: RequestAndLimit,
    pub asked_cpu: Option<Quantity>,
    /// The memory of all the pod's containers together.
    asked_by_pod: RequestAndLimit,
}

impl SizedContainer {
    /// `authored` is the pod's resources before podberth changed them.
    pub fn all(meta: &Meta, authored: &PodResources) -> Vec<Self> {
        let asked_by_pod = authored.containers_total(MEMORY);
        let pod_level = authored.pod_span(MEMORY);
        if pod_level.limit.is_some() || pod_level.request.is_some() && asked_by_pod.limit.is_none()
        {
            let main = authored.containers.iter().find(|own| own.role == Role::Regular);
            return vec![Self {
                name: POD_LEVEL.into(),
                named_after_pod: false,
                index: None,
                image: main.and_then(|main| main.image),
                asked: pod_level,
                asked_cpu: authored.pod_span(CPU).request,
                asked_by_pod,
            }];
        }
        let sized = |(index, container): (usize, &Container)| Self {
            name: container.name.clone(),
            named_after_pod: is_named_after_pod(&container.name, meta),
            index: Some(index),
            image: container.image,
            asked: container.resources.span(MEMORY),
            asked_cpu: container.resources.span(CPU).request,
            asked_by_pod,
        };
        // A record has room for only so many, and the regular containers come last.
        let first = authored.containers.len().saturating_sub(MAX_CONTAINERS);
        authored.containers.iter().enumerate().skip(first).map(sized).collect()
    }

    /// The container as an image's SizeRecord names it. There, only the image and the
    /// size identify a container.
    pub fn of_any_name(&self) -> Self {
        Self { name: ANY_NAME.into(), named_after_pod: false, ..self.clone() }
    }

    /// The containers whose memory this stands for.
    pub fn parts<'a>(&self, sizes: &'a PodResources) -> &'a [Container] {
        match self.index {
            Some(index) => sizes.containers.get(index..=index).unwrap_or_default(),
            None => &sizes.containers,
        }
    }

    pub fn amounts(&self, resource: Resource, sizes: &PodResources) -> RequestAndLimit {
        match self.index.and_then(|index| sizes.containers.get(index)) {
            Some(container) => container.resources.span(resource.name()),
            None => sizes.pod_span(resource.name()),
        }
    }

    pub fn memory(&self, sizes: &PodResources) -> RequestAndLimit {
        self.amounts(Resource::Memory, sizes)
    }

    pub fn set(&self, resource: Resource, new: RequestAndLimit, sizes: &mut PodResources) {
        let requirements = match self.index {
            Some(index) => sizes.containers.get_mut(index).map(|own| &mut own.resources),
            None => sizes.pod_level.as_mut(),
        };
        if let Some(requirements) = requirements {
            requirements.set(resource.name(), new);
        }
    }

    /// The position of this container among a SizeRecord's containers. A match on its author's size is
    /// preferred to a hand-written item that applies to any size.
    pub fn entry_among<'a>(&self, entries: impl Iterator<Item = EntryKey<'a>>) -> Option<usize> {
        let mut for_any_size = None;
        for (position, entry) in entries.enumerate() {
            if entry.name != self.name && !(entry.named_after_pod && self.named_after_pod) {
                continue;
            }
            match entry.asked {
                Some(asked) if self.asks_for(asked) => return Some(position),
                Some(_) => {}
                None => for_any_size = for_any_size.or(Some(position)),
            }
        }
        for_any_size
    }

    pub fn entry_in<'a>(&self, record: &'a RecordSpec) -> Option<&'a ContainerRecord> {
        record.containers.get(self.entry_among(record.containers.iter().map(EntryKey::from))?)
    }

    fn asks_for(&self, asked: AskedMemory) -> bool {
        let mut own = if asked.whole_pod { self.asked_by_pod } else { self.asked };
        if asked.whole_pod {
            own.request = own.request.map(|request| request.floor(Quantity::MI));
            own.limit = own.limit.map(|limit| limit.floor(Quantity::MI));
        }
        own.limit == asked.limit && own.request.or(own.limit) == asked.request.or(asked.limit)
    }
}

fn is_named_after_pod(name: &str, meta: &Meta) -> bool {
    name == meta.name
        || meta.generate_name.strip_suffix('-') == Some(name)
        || meta.controller().is_some_and(|owner| owner.name == name)
        || meta.annotations.get(annotation::PRIMARY_CONTAINER) == Some(name)
}

impl From<RequestAndLimit> for AskedMemory {
    fn from(RequestAndLimit { request, limit }: RequestAndLimit) -> Self {
        Self { request, limit, whole_pod: false }
    }
}

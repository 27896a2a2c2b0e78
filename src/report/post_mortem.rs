//! Why a pod ran out of memory, and what its successor gets.

use serde::{Deserialize, Serialize};

use super::explain::advice::larger_type;
use crate::cluster::{view::View, workloads::Workloads};
use crate::decide::{finding::Finding, size_change::GrowthBound};
use crate::k8s::amounts::Resource;
use crate::k8s::pod_details::RestartPolicy;
use crate::k8s::pod_status::{Kill, KillReason};
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{Str, meta::Key, meta::annotation, pod::Pod, quantity::Quantity, units::readable};
use crate::policy::size_record::{AskedMemory, KilledPod, SizeGroup, SizeRecord};
use crate::policy::spec::SizingMode;
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{evaluate::evaluate, occupancy::Occupancy};
use crate::simulate::{pod_request::as_stored, successor};
use crate::sizing::{container::SizedContainer, group};

const MEMORY: &str = "memory";

#[derive(Clone, Serialize, Deserialize)]
pub struct PostMortem {
    pub pod: Str,
    pub container: Str,
    pub reason: KillReason,
    pub limit: Option<Quantity>,
    /// The author's limit or, with none, request.
    pub asked: Option<Quantity>,
    /// Whether podberth gave it less than that.
    pub lowered: bool,
    /// It names nothing outside the pod's namespace.
    pub message: String,
}

/// What is known of the Job that made a pod.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum JobState {
    #[default]
    Unknown,
    Retries,
    /// The Job, or this pod's index, has used its retries.
    Failed,
    Complete,
}

impl JobState {
    pub fn of(workloads: &Workloads, key: &Key, pod: &Pod) -> Self {
        match pod.meta.controller().and_then(|owner| workloads.owner(&key.namespace, owner)) {
            None => Self::Unknown,
            Some(job) if job.has_failed || pod.finished && job.is_last_try(pod) => Self::Failed,
            Some(job) if job.is_finished => Self::Complete,
            Some(_) => Self::Retries,
        }
    }
}

/// Whether there will be a pod after this one.
enum NextPod {
    Comes,
    IfJobRetries,
    /// The Job, named here, has failed.
    JobFailed(Str),
    IfRunAgain,
    /// The kubelet restarts the container, in the same pod.
    IfReplaced,
}

impl NextPod {
    fn of(pod: &Pod, job: JobState) -> Self {
        let job_name =
            pod.meta.controller().filter(|owner| owner.kind == "Job").map(|job| &job.name);
        let restarts = pod.details().restart_policy != RestartPolicy::Never;
        match (job_name, job) {
            (Some(name), JobState::Failed) => Self::JobFailed(name.clone()),
            (Some(_), JobState::Complete) => Self::IfRunAgain,
            _ if restarts && !pod.finished => Self::IfReplaced,
            (Some(_), JobState::Retries) if pod.finished => Self::Comes,
            (Some(_), _) => Self::IfJobRetries,
            (None, _) if pod.meta.is_replica() => Self::Comes,
            (None, _) => Self::IfRunAgain,
        }
    }

    /// The words before "gets 2Gi". `is_known_again` is false if only its name tells its group.
    fn subject(&self, is_known_again: bool) -> String {
        let again = if is_known_again {
            "If it is run again, it"
        } else {
            "Under another name it would be a new group, unless sizing.groupBy says otherwise. Under this name, a new pod"
        };
        match self {
            Self::Comes => "The next pod".to_owned(),
            Self::IfJobRetries => "If the Job retries, its new pod".to_owned(),
            Self::JobFailed(name) => {
                format!("Job {name} has failed, and makes no new pod. {again}")
            }
            Self::IfRunAgain => again.to_owned(),
            Self::IfReplaced => {
                "This pod keeps its size when it restarts. A pod that replaces it".to_owned()
            }
        }
    }
}

fn shown(amount: Option<Quantity>) -> String {
    amount.map_or("none".to_owned(), |amount| readable(MEMORY, amount))
}

/// One kill of one pod.
struct KillReport<'a> {
    view: &'a View,
    key: &'a Key,
    pod: &'a Pod,
    kill: &'a Kill,
    /// The container's place in the pod. None if the kill names none of several.
    index: Option<usize>,
    /// The limit at which it was killed, if it was and that is known.
    limit: Option<Quantity>,
}

impl PostMortem {
    pub fn of_last_kill(view: &View, key: &Key, pod: &Pod, job: JobState) -> Option<Self> {
        Some(Self::of(view, key, pod, pod.details().status.kills.last()?, job))
    }

    pub fn of(view: &View, key: &Key, pod: &Pod, kill: &Kill, job: JobState) -> Self {
        let sizes = &pod.spec.sizes;
        let index = kill.container_in(sizes);
        let report = KillReport { view, key, pod, kill, index, limit: kill.limit_in(sizes) };
        let authored = successor::authored_sizes(view, key, pod);
        let asked = report.memory(&authored);
        let lowered = match (report.figure(sizes), report.figure(&authored)) {
            (Some(given), Some(asked)) => given < asked,
            _ => false,
        };
        let message =
            [report.facts(), report.podberths_part(&authored), report.outlook(job, lowered)]
                .concat();
        Self {
            pod: key.name.clone(),
            container: report.container(),
            reason: kill.reason,
            limit: report.limit,
            asked: asked.limit.or(asked.request),
            lowered,
            message,
        }
    }

    /// For a pod that is gone, from its group's record.
    pub fn of_recorded(killed: &KilledPod, record: &SizeRecord) -> Self {
        let KilledPod { pod, container, at, asked, given, .. } = killed;
        let size = |memory: &AskedMemory| {
            format!("a request of {} and a limit of {}", shown(memory.request), shown(memory.limit))
        };
        let what = if killed.evicted {
            format!(
                "The pod was evicted at {at}, when its node ran low on memory. Container {container}"
            )
        } else {
            format!("Container {container} ran out of memory at {at}. It")
        };
        let peak = match killed.peak {
            Some(peak) => format!("It was seen to use {}.", readable(MEMORY, peak)),
            None => "Its use was never sampled.".to_owned(),
        };
        let figure = |memory: &AskedMemory| memory.limit.or(memory.request);
        Self {
            pod: pod.into(),
            container: container.into(),
            reason: if killed.evicted { KillReason::Evicted } else { KillReason::OomKilled },
            limit: given.limit,
            asked: figure(asked),
            lowered: figure(given).zip(figure(asked)).is_some_and(|(given, asked)| given < asked),
            message: format!(
                "{what} asked for {}, and had {}. {peak} Just after that, a new pod of {} would get {}.",
                size(asked),
                size(given),
                record.spec.group,
                killed.next,
            ),
        }
    }
}

impl KillReport<'_> {
    fn container(&self) -> Str {
        let containers = &self.pod.spec.sizes.containers;
        self.index.map_or(self.kill.container.clone(), |index| containers[index].name.clone())
    }

    fn memory(&self, sizes: &PodResources) -> RequestAndLimit {
        let whole_pod = sizes.total(Resource::Memory);
        let Some(own) = self.index.and_then(|index| sizes.containers.get(index)) else {
            return whole_pod;
        };
        RequestAndLimit {
            request: own.resources.requests.amount(MEMORY).or(sizes.pod_span(MEMORY).request),
            limit: sizes.limit_of(own, Resource::Memory),
        }
    }

    /// The memory figure that matters for this kill: the limit if the container had one and was
    /// OOM-killed, or else the request.
    fn figure(&self, sizes: &PodResources) -> Option<Quantity> {
        let memory = self.memory(sizes);
        let had_limit = self.memory(&self.pod.spec.sizes).limit.is_some();
        if self.kill.reason == KillReason::OomKilled && had_limit {
            memory.limit
        } else {
            memory.request
        }
    }

    /// Describes the kill, saying no more than the pod's status shows.
    fn facts(&self) -> String {
        let container = self.container();
        let had = self.memory(&self.pod.spec.sizes);
        let request = shown(had.request);
        match (self.kill.reason, self.limit) {
            (KillReason::Evicted, _) => {
                format!("The pod was evicted when its node ran low on memory{}", self.quoted_uses())
            }
            (KillReason::OomKilled, None) if had.limit.is_some() => format!(
                "Container {container} ran out of memory, perhaps before a resize, and now runs with a limit of {}",
                shown(had.limit)
            ),
            (KillReason::OomKilled, None) => format!(
                "Container {container} was killed when its node ran out of memory, with no limit and a request of {request}"
            ),
            // The kernel's kills look the same, whether the container or the node ran out.
            (KillReason::OomKilled, Some(limit)) if had.request.is_some_and(|own| own < limit) => {
                format!(
                    "Container {container} ran out of memory, either when its node did or at its limit of {}",
                    shown(Some(limit.ceil(Quantity::MI)))
                )
            }
            (KillReason::OomKilled, Some(limit)) => {
                format!(
                    "Container {container} ran out of memory at its limit of {}",
                    shown(Some(limit.ceil(Quantity::MI)))
                )
            }
        }
    }

    fn quoted_uses(&self) -> String {
        let sizes = &self.pod.spec.sizes;
        let mut uses = Vec::new();
        for kill in self.pod.details().status.kills.iter().filter(|kill| kill.id == self.kill.id) {
            let report = KillReport { kill, index: kill.container_in(sizes), ..*self };
            let request = shown(report.memory(sizes).request);
            let Some(used) = kill.used else { return format!(", with a request of {request}") };
            let name = report.container();
            let name = if name.is_empty() { "it" } else { &name };
            let used = shown(Some(used.ceil(Quantity::MI)));
            uses.push(format!("{name} was using {used}, with a request of {request}"));
        }
        format!(": {}", uses[uses.len().saturating_sub(4)..].join("; "))
    }

    fn is_clamped(&self) -> bool {
        self.pod.meta.annotations.get(annotation::CLAMPED).is_some()
    }

    fn podberths_part(&self, authored: &PodResources) -> String {
        let given = self.figure(&self.pod.spec.sizes);
        let change = match (self.figure(authored), given) {
            (asked, _) if asked == given => return ", which podberth did not change.".to_owned(),
            (None, _) | (_, None) => return ", which a policy set.".to_owned(),
            (Some(asked), Some(given)) if given > asked => "raised that",
            _ if self.is_clamped() => "lowered that to fit a node",
            _ => "lowered that",
        };
        format!("; its author asked for {}, and podberth {change}.", shown(self.figure(authored)))
    }

    /// What a later pod gets. That comes from deciding on such a pod.
    fn outlook(&self, job: JobState, was_lowered: bool) -> String {
        let Self { view, key, pod, .. } = *self;
        if successor::is_exempt(view, key, pod) {
            return " podberth never sizes such a pod: if it needs more, raise that in its manifest.".to_owned();
        }
        let authored = successor::as_authored(view, key, pod);
        let group = successor::any_group_of(view, key, pod);
        let learnt = successor::after_kills(view, key, pod, &group);
        let containers = successor::sized_containers(view, key, pod);
        let sized = containers.iter().find(|own| own.index.is_none() || own.index == self.index);
        let decision = authored.decide(&learnt);
        let stopped = decision.findings.iter().find_map(|finding| match finding {
            Finding::GrowthStopped { container, wanted, bound } if *container == sized?.name => {
                Some((*wanted, bound.clone()))
            }
            _ => None,
        });
        let next = self.figure(&successor::sizes_after(decision, &authored));
        let died_at = match self.kill.reason {
            KillReason::OomKilled => self.limit.or(self.figure(&pod.spec.sizes)),
            KillReason::Evicted => self.figure(&pod.spec.sizes),
        };
        let is_more =
            |figure: Option<Quantity>| figure.unwrap_or_default() > died_at.unwrap_or_default();
        let grow_would_help = || {
            let decision = successor::under_mode(&learnt, &authored, SizingMode::Grow);
            is_more(self.figure(&successor::sizes_after(decision, &authored)))
        };
        let ending = match stopped {
            _ if is_more(next) || self.kill.may_predate_resize => ".".to_owned(),
            Some((wanted, bound @ GrowthBound::Room(_))) => {
                format!(", as {bound}: {}.", self.larger_node(wanted))
            }
            Some((_, bound)) => format!(", as {bound}."),
            None if was_lowered && self.is_clamped() => {
                let asked = self.figure(&authored.pod.spec.sizes).unwrap_or_default();
                format!(" too: use less, or {}.", self.larger_node(asked))
            }
            None if grow_would_help() => {
                " too: ask for more, or have podberth grow it with sizing mode Grow.".to_owned()
            }
            None => " too: raise that in its manifest or its policy.".to_owned(),
        };
        let subject =
            NextPod::of(pod, job).subject(!is_more(next) || is_known_again(&group, sized));
        let evidence =
            sized.and_then(|own| view.size_records.evidence(&key.namespace, &group, own));
        let is_rising = evidence.is_some_and(|evidence| evidence.is_rising);
        let leak = if is_rising { " Its use keeps rising, as a leak's does." } else { "" };
        format!(" {subject} gets {}{ending}{leak}", shown(next))
    }

    fn larger_node(&self, memory: Quantity) -> String {
        match self.larger_machine(memory) {
            Some(machine) => format!("ask an administrator for a larger node, such as {machine}"),
            None => "ask an administrator for a larger node".to_owned(),
        }
    }

    /// The smallest instance type that would hold the pod with this much memory, in the instance family
    /// of the node that comes closest to fitting it.
    fn larger_machine(&self, memory: Quantity) -> Option<String> {
        self.pod.check_size().ok()?;
        let mut pod_info = as_stored(self.view, self.key, self.pod);
        pod_info.need.cpu_and_memory.memory = pod_info.need.cpu_and_memory.memory.max(memory);
        let no_pods = Workloads::default();
        let occupancy = Occupancy::empty(self.view, &no_pods);
        let scenario = Scenario::new(&occupancy, Extent::Reachable);
        larger_type(self.view, &pod_info, evaluate(&pod_info, &scenario).candidates.first()?)
    }
}

/// Whether podberth would recognise the same work, and so find its kills, if it ran under another name.
fn is_known_again(group: &SizeGroup, container: Option<&SizedContainer>) -> bool {
    let image = container.and_then(|container| container.image);
    !group.may_be_one_off() || group::of_image(group, image).is_some()
}

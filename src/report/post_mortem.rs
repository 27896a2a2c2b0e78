//! Why a pod ran out of memory, and what its successor gets.

use serde::{Deserialize, Serialize};

use super::explain::advice::larger_type;
use crate::cluster::{view::View, workloads::Workloads};
use crate::decide::finding::{Finding, GrowthBound};
use crate::k8s::amounts::Resource;
use crate::k8s::pod_status::{Kill, KillReason};
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{Str, meta::Key, meta::annotation, pod::Pod, quantity::Quantity, units::readable};
use crate::policy::spec::SizingMode;
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{evaluate::evaluate, occupancy::Occupancy};
use crate::simulate::pod_request::as_stored;
use crate::simulate::successor;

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

fn memory_of(sizes: &PodResources, container: Option<usize>) -> RequestAndLimit {
    match container.and_then(|index| sizes.containers.get(index)) {
        Some(own) => RequestAndLimit {
            request: own.resources.requests.amount(MEMORY),
            limit: sizes.limit_of(own, Resource::Memory),
        },
        None => sizes.containers_total(MEMORY),
    }
}

fn shown(amount: Option<Quantity>) -> String {
    amount.map_or("none".to_owned(), |amount| readable(MEMORY, amount))
}

impl PostMortem {
    pub fn of_last_kill(view: &View, key: &Key, pod: &Pod) -> Option<Self> {
        Some(Self::of(view, key, pod, pod.details().status.kills.last()?))
    }

    pub fn of(view: &View, key: &Key, pod: &Pod, kill: &Kill) -> Self {
        let (sizes, authored) = (&pod.spec.sizes, successor::as_authored(view, key, pod));
        let index = kill.container_in(sizes);
        let container =
            index.map_or(kill.container.clone(), |index| sizes.containers[index].name.clone());
        let (had, asked) = (memory_of(sizes, index), memory_of(&authored.pod.spec.sizes, index));
        let limit = kill.limit_in(sizes).or(had.limit);
        let is_at_limit = kill.reason == KillReason::OomKilled && limit.is_some();
        // A limit ends one container. When a node runs out, what counts is the request.
        let figure = |span: RequestAndLimit| if is_at_limit { span.limit } else { span.request };

        let mut message = match (kill.reason, kill.used) {
            _ if is_at_limit => {
                format!("Container {container} ran out of memory at its limit of {}", shown(limit))
            }
            (KillReason::OomKilled, _) => format!(
                "Container {container} was killed when its node ran out of memory, with no limit and a request of {}",
                shown(had.request)
            ),
            (KillReason::Evicted, Some(used)) => format!(
                "The pod was evicted when its node ran low on memory: {} was using {}, with a request of {}",
                if container.is_empty() { "it" } else { &container },
                shown(Some(used.ceil(Quantity::MI))),
                shown(had.request)
            ),
            (KillReason::Evicted, None) => format!(
                "The pod was evicted when its node ran low on memory, with a request of {}",
                shown(had.request)
            ),
        };
        let lowered = figure(had).is_some() && figure(had) < figure(asked);
        let is_clamped = pod.meta.annotations.get(annotation::CLAMPED).is_some();
        message += &match figure(asked) {
            own if own == figure(had) => ", which podberth did not change.".to_owned(),
            None => ", which a policy set.".to_owned(),
            own if lowered && is_clamped => format!(
                "; its author asked for {}, and podberth lowered that to fit a node.",
                shown(own)
            ),
            own if lowered => {
                format!("; its author asked for {}, and podberth lowered that.", shown(own))
            }
            own => format!("; its author asked for {}, and podberth raised that.", shown(own)),
        };

        let decision = authored.decide(&successor::after_kills(view, key, pod));
        let next = decision.result.as_ref().map_or(asked, |spec| memory_of(&spec.sizes, index));
        let stopped = decision.findings.iter().find_map(|finding| {
            let Finding::GrowthStopped { container: own, wanted, bound } = finding else {
                return None;
            };
            (*own == container).then_some((*wanted, bound))
        });
        let mode = successor::group_of(view, key, pod).map(|(_, mode)| mode);
        let larger_node = |wanted| match larger_machine(view, key, pod, wanted) {
            Some(machine) => format!("ask an administrator for a larger node, such as {machine}"),
            None => "ask an administrator for a larger node".to_owned(),
        };
        let (gets, died_at) = (shown(figure(next)), if is_at_limit { limit } else { had.request });
        message += &match stopped {
            _ if figure(next) > died_at => format!(" The next pod gets {gets}."),
            Some((wanted, bound @ GrowthBound::Room(_))) => {
                format!(" The next pod gets {gets}, as {bound}: {}.", larger_node(wanted))
            }
            Some((_, bound)) => format!(" The next pod gets {gets}, as {bound}."),
            None if lowered && is_clamped => format!(
                " The next pod gets {gets} too: use less, or {}.",
                larger_node(figure(asked).unwrap_or_default())
            ),
            None if mode > Some(SizingMode::Advise) || lowered => {
                format!(" The next pod gets {gets} too: raise that in its manifest or its policy.")
            }
            None => format!(
                " The next pod gets {gets} too: ask for more, or have podberth grow it with sizing mode Grow."
            ),
        };
        let has_filled_each_size =
            stopped.is_some() && figure(had) > figure(asked).map(|own| own.scale(2, 1));
        if has_filled_each_size || has_rising_peaks(view, key, pod, &container) {
            message += " Its use keeps rising, as a leak's does.";
        }
        Self {
            pod: key.name.clone(),
            container,
            reason: kill.reason,
            limit,
            asked: asked.limit.or(asked.request),
            lowered,
            message,
        }
    }
}

fn has_rising_peaks(view: &View, key: &Key, pod: &Pod, container: &Str) -> bool {
    let record = successor::group_of(view, key, pod)
        .and_then(|(group, _)| view.size_records.get(&key.namespace, group.id()));
    record.is_some_and(|(_, all)| {
        all.iter().any(|learned| learned.container == *container && learned.is_rising)
    })
}

/// The smallest instance type of the pod's own family that would hold it with this much memory.
fn larger_machine(view: &View, key: &Key, pod: &Pod, memory: Quantity) -> Option<String> {
    pod.check_size().ok()?;
    let (mut pod_info, no_pods) = (as_stored(view, key, pod), Workloads::default());
    pod_info.need.cpu_and_memory.memory = pod_info.need.cpu_and_memory.memory.max(memory);
    let occupancy = Occupancy::empty(view, &no_pods);
    let scenario = Scenario::new(&occupancy, Extent::Reachable);
    larger_type(view, &pod_info, evaluate(&pod_info, &scenario).candidates.first()?)
}

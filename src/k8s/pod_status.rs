//! What the scheduler and the kubelet say of a pod.

use std::{collections::BTreeMap, net::IpAddr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::amounts::{Amounts, Resource};
use super::resources::{PodResources, Requirements};
use super::{Str, json::nullable, map::ResourceList, quantity::Quantity};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WirePodStatus")]
pub struct PodStatus {
    pub is_pending: bool,
    pub is_running: bool,
    pub has_succeeded: bool,
    pub is_ready: bool,
    pub started: Option<Timestamp>,
    pub scheduled: Option<PodCondition>,
    pub resize_pending: Option<PodCondition>,
    pub nominated_node: Str,
    pub addresses: Vec<IpAddr>,
    /// The OOM kills and memory evictions that the status still shows, oldest first.
    pub kills: Vec<Kill>,
    /// A container that ended with exit code 137 and no word on why. Memory is one possible cause.
    pub unexplained_kill: Option<Str>,
    /// While the pod is Pending on a node: the first container that waits, and the kubelet's reason.
    pub waiting: Option<Box<(Str, Str)>>,
    /// By container, what the kubelet has given it.
    allocated: BTreeMap<Str, ResourceList>,
    /// The same for the pod as a whole.
    allocated_to_pod: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodCondition {
    r#type: Str,
    status: Str,
    #[serde(deserialize_with = "nullable")]
    pub reason: Str,
    pub message: Option<String>,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum KillReason {
    #[serde(rename = "OOMKilled")]
    OomKilled,
    Evicted,
}

/// One time that a container ran out of memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Kill {
    /// Empty for an eviction that names no container.
    pub container: Str,
    pub reason: KillReason,
    /// Tells it from the pod's other kills. The containers that one eviction names share it.
    pub id: Str,
    pub at: Option<Timestamp>,
    /// The limit that the kubelet had applied. During a resize it differs from the spec's.
    pub applied_limit: Option<Quantity>,
    /// The use that an eviction quotes.
    pub used: Option<Quantity>,
    pub restarts: u32,
    /// Whether the container has been started again since, and still runs or has completed.
    pub has_recovered: bool,
    /// The container runs again, and its limit may have been changed since the kill.
    pub may_predate_resize: bool,
}

impl Kill {
    /// The container's index. A pod's only container is meant where the kubelet names none.
    pub fn container_in(&self, sizes: &PodResources) -> Option<usize> {
        if self.container.is_empty() && sizes.containers.len() == 1 {
            return Some(0);
        }
        sizes.containers.iter().position(|container| container.name == self.container)
    }

    /// The limit at which it was killed. None if it had none, or that is not known.
    pub fn limit_in(&self, sizes: &PodResources) -> Option<Quantity> {
        if self.may_predate_resize {
            return None;
        }
        let container = &sizes.containers[self.container_in(sizes)?];
        self.applied_limit.or(sizes.limit_of(container, Resource::Memory))
    }
}

impl PodStatus {
    /// How many kills and amounts it holds.
    pub fn entries(&self) -> usize {
        let allocated = self.allocated.values().chain([&self.allocated_to_pod]);
        self.kills.len() + allocated.map(ResourceList::len).sum::<usize>()
    }

    /// The scheduler's condition, if that found no node.
    pub fn refusal(&self) -> Option<&PodCondition> {
        self.scheduled.as_ref().filter(|condition| condition.reason == "Unschedulable")
    }

    pub fn is_resize_infeasible(&self) -> bool {
        self.resize_pending.as_ref().is_some_and(|condition| condition.reason == "Infeasible")
    }

    /// Whether the pod keeps being OOM-killed. A kill stays in the status for weeks, so it counts
    /// only while its container is down.
    pub fn is_in_kill_loop(&self) -> bool {
        !self.is_ready && self.kills.iter().any(|kill| kill.restarts >= 2 && !kill.has_recovered)
    }

    /// The requests at which the pod runs, whatever a resize has asked for since.
    pub fn running_size(&self, sizes: &PodResources) -> Amounts {
        let reason = "Infeasible".into();
        let resize_pending = Some(PodCondition { reason, ..PodCondition::default() });
        Self { resize_pending, ..self.clone() }.held(sizes)
    }

    /// What the pod holds on its node. During a resize that is the larger of old and new.
    pub fn held(&self, sizes: &PodResources) -> Amounts {
        if self.allocated.is_empty() && self.allocated_to_pod.is_empty() {
            return sizes.requested();
        }
        let mut sizes = sizes.clone();
        sizes.default_requests();
        for container in &mut sizes.containers {
            let Some(allocated) = self.allocated.get(&container.name) else { continue };
            if self.is_resize_infeasible() {
                container.resources.requests = allocated.clone();
            }
            raise(&mut container.resources.requests, allocated);
        }
        if let Some(pod_level) = &mut sizes.pod_level {
            let allocated = self.allocated_to_pod.filtered(|name| pod_level.requests.has(name));
            if self.is_resize_infeasible() {
                pod_level.requests.retain(|name, _| !allocated.has(name));
            }
            raise(&mut pod_level.requests, &allocated);
        }
        sizes.effective()
    }
}

fn raise(list: &mut ResourceList, other: &ResourceList) {
    for (name, amount) in other.iter() {
        list.insert(name, list.amount(name).unwrap_or_default().max(*amount));
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePodStatus {
    phase: Option<Str>,
    reason: Option<Str>,
    message: Option<String>,
    start_time: Option<Timestamp>,
    conditions: Option<Vec<PodCondition>>,
    nominated_node_name: Option<Str>,
    #[serde(rename = "podIPs")]
    pod_ips: Option<Vec<WireAddress>>,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
    container_statuses: Option<Vec<WireContainerStatus>>,
    init_container_statuses: Option<Vec<WireContainerStatus>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireAddress {
    ip: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireContainerStatus {
    name: Str,
    resources: Option<Requirements>,
    allocated_resources: ResourceList,
    restart_count: u32,
    state: Option<WireState>,
    last_state: Option<WireState>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireState {
    running: Option<IgnoredAny>,
    waiting: Option<WireWaiting>,
    terminated: Option<WireTermination>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireWaiting {
    reason: Option<Str>,
}

impl WireState {
    fn is_healthy(&self) -> bool {
        let reason = self.terminated.as_ref().and_then(|ended| ended.reason.as_deref());
        self.running.is_some() || reason == Some("Completed")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireTermination {
    reason: Option<Str>,
    exit_code: Option<i32>,
    finished_at: Option<Timestamp>,
    #[serde(rename = "containerID")]
    container_id: Option<String>,
}

/// Collects the container's OOM kills. Exit code 137 alone is no proof, so the reason must be `OOMKilled`.
fn oom_kills(container: &WireContainerStatus, kills: &mut Vec<Kill>) {
    let states = [&container.last_state, &container.state].into_iter().flatten();
    for ended in states.filter_map(|state| state.terminated.as_ref()) {
        if ended.reason.as_deref() != Some("OOMKilled") {
            continue;
        }
        let id: Str = match &ended.container_id {
            Some(id) => id[id.ceil_char_boundary(id.len().saturating_sub(16))..].into(),
            None => format!("{}@{}", container.name, ended.finished_at.unwrap_or_default()).into(),
        };
        // A container's state and its last state may be one kill.
        if kills.last().is_none_or(|known| known.id != id) {
            let limits = container.resources.as_ref().map(|resources| &resources.limits);
            let has_recovered = container.state.as_ref().is_some_and(WireState::is_healthy);
            kills.push(Kill {
                container: container.name.clone(),
                reason: KillReason::OomKilled,
                id,
                at: ended.finished_at,
                applied_limit: limits.and_then(|limits| limits.amount(Resource::Memory.name())),
                used: None,
                restarts: container.restart_count,
                has_recovered,
                // Only a kubelet that can resize reports a container's resources.
                may_predate_resize: has_recovered && limits.is_some(),
            });
        }
    }
}

const MAX_EVICTED_CONTAINERS: usize = 32;
const LOW_ON_MEMORY: &str = "The node was low on resource: memory.";

/// Each container that is over its request, with its use, the largest last. The kubelet writes
/// `Container c was using 1629324Ki, request is …`. An empty name stands for the whole pod.
fn quoted_uses(message: &str) -> Vec<(&str, Quantity)> {
    let mut uses = Vec::new();
    for sentence in message.split(". ") {
        if let Some((subject, rest)) = sentence.split_once(" was using ")
            && let Some(Ok(used)) = rest.split(',').next().map(str::parse)
        {
            uses.push((subject.strip_prefix("Container ").unwrap_or_default(), used));
        }
    }
    if uses.iter().any(|(name, _)| !name.is_empty()) {
        uses.retain(|(name, _)| !name.is_empty());
    }
    uses.sort_by_key(|(_, used)| *used);
    uses.split_off(uses.len().saturating_sub(MAX_EVICTED_CONTAINERS))
}

/// As much of a pod's `status.message` as podberth reads.
pub fn eviction_message(message: &str) -> Option<String> {
    if !message.contains("low on resource: memory") {
        return None;
    }
    let mut kept = format!("{LOW_ON_MEMORY} ");
    for (name, used) in quoted_uses(message) {
        kept += &match name {
            "" => format!("Pod was using {used}. "),
            _ => format!("Container {name} was using {used}. "),
        };
    }
    Some(kept)
}

impl From<WirePodStatus> for PodStatus {
    fn from(wire: WirePodStatus) -> Self {
        let mut status = Self {
            is_pending: wire.phase.as_deref() == Some("Pending"),
            is_running: wire.phase.as_deref() == Some("Running"),
            has_succeeded: wire.phase.as_deref() == Some("Succeeded"),
            started: wire.start_time,
            nominated_node: wire.nominated_node_name.unwrap_or_default(),
            addresses: wire.pod_ips.iter().flatten().flat_map(|pod| pod.ip.parse()).collect(),
            ..Self::default()
        };
        if let Some(Requirements { requests, .. }) = wire.resources {
            status.allocated_to_pod = requests;
            raise(&mut status.allocated_to_pod, &wire.allocated_resources);
        }
        // The pod may have been unready long before its eviction.
        let mut disrupted = None;
        for condition in wire.conditions.into_iter().flatten() {
            match condition.r#type.as_str() {
                "Ready" => status.is_ready = condition.status == "True",
                "DisruptionTarget" => disrupted = condition.last_transition_time,
                "PodResizePending" => status.resize_pending = Some(condition),
                "PodScheduled" => status.scheduled = Some(condition),
                _ => {}
            }
        }
        let containers = [wire.container_statuses, wire.init_container_statuses];
        for container in containers.into_iter().flatten().flatten() {
            oom_kills(&container, &mut status.kills);
            let states = [&container.last_state, &container.state].into_iter().flatten();
            let last_end = states.filter_map(|state| state.terminated.as_ref()).next_back();
            if last_end.is_some_and(|ended| {
                ended.exit_code == Some(137) && ended.reason.as_deref() == Some("Error")
            }) {
                status.unexplained_kill = Some(container.name.clone());
            }
            // With PodInitializing, it only waits for the container before it.
            if status.is_pending
                && status.waiting.is_none()
                && let Some(WireState { waiting: Some(waiting), .. }) = &container.state
                && let Some(reason) = &waiting.reason
                && reason != "PodInitializing"
            {
                status.waiting = Some(Box::new((container.name.clone(), reason.clone())));
            }
            if let Some(Requirements { mut requests, .. }) = container.resources {
                raise(&mut requests, &container.allocated_resources);
                status.allocated.insert(container.name, requests);
            }
        }
        status.kills.sort_by_key(|kill| kill.at);
        if wire.reason.as_deref() == Some("Evicted")
            && let Some(message) = wire.message.as_deref().and_then(eviction_message)
        {
            let eviction = |container: &str, used| Kill {
                container: container.into(),
                reason: KillReason::Evicted,
                id: "evicted".into(),
                at: disrupted,
                applied_limit: None,
                used,
                restarts: 0,
                has_recovered: false,
                may_predate_resize: false,
            };
            let uses = quoted_uses(&message);
            status.kills.extend(uses.iter().map(|(name, used)| eviction(name, Some(*used))));
            status.kills.extend(uses.is_empty().then(|| eviction("", None)));
        }
        status
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn status(json: Value) -> PodStatus {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn an_old_kill_and_a_failed_probe_are_no_kill_loop() {
        let killed = json!({"terminated": {"reason": "OOMKilled"}});
        for (state, is_loop) in [("running", false), ("waiting", true)] {
            let container = json!({"restartCount": 2, "lastState": killed, "state": {state: {}}});
            let status = status(json!({"containerStatuses": [container]}));
            assert_eq!(status.is_in_kill_loop(), is_loop);
        }
    }

    #[test]
    fn an_init_container_that_was_killed_and_then_completed_is_no_kill_loop() {
        let container = json!({
            "restartCount": 2,
            "lastState": {"terminated": {"reason": "OOMKilled"}},
            "state": {"terminated": {"reason": "Completed"}},
        });
        assert!(!status(json!({"initContainerStatuses": [container]})).is_in_kill_loop());
    }

    #[test]
    fn an_eviction_is_not_dated_by_an_earlier_loss_of_readiness() {
        let conditions = json!([
            {"type": "DisruptionTarget", "lastTransitionTime": "2026-01-02T00:00:00Z"},
            {"type": "Ready", "status": "False", "lastTransitionTime": "2026-01-01T00:00:00Z"},
        ]);
        let evicted = status(
            json!({"reason": "Evicted", "message": LOW_ON_MEMORY, "conditions": conditions}),
        );
        assert_eq!(evicted.kills[0].at, "2026-01-02T00:00:00Z".parse().ok());
    }
}

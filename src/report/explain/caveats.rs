//! What could not be judged, and the cluster's own Events about a pod.

use crate::k8s::{Str, meta::Key, node::Node, pod::Pod, quantity::Quantity, volume::Binding};
use crate::schedule::uncertainty::{self, Unbounded};
use crate::schedule::{occupancy::Occupancy, pod_info::PodInfo, rejection::Cause};

pub fn has_own_scheduler(pod: &Pod) -> bool {
    !matches!(pod.spec.scheduler_name.as_str(), "" | "default-scheduler")
}

/// Whether the pod asks for something of which nobody has said how much the node has.
fn is_uncounted(pod_info: &PodInfo, node: &Node) -> bool {
    let mut asked = pod_info.need.other.iter().filter(|(_, amount)| **amount > Quantity::ZERO);
    asked.any(|(name, _)| node.allocatable.get(name) == Quantity::MAX)
}

/// `best` is the node that would take the pod.
pub fn not_judged(occupancy: &Occupancy, pod_info: &PodInfo, best: Option<&Node>) -> Vec<Cause> {
    let view = occupancy.view;
    let pod = &pod_info.pod;
    let is_new = pod_info.is_new;
    let lacks = |kind| !view.known_kinds.contains(kind);
    let details = pod.details();
    // `serve` keeps only totals, and no claim's details.
    let no_pods = lacks("Pod") || !occupancy.workloads.is_read;
    let has_volumes = !pod.spec.claims.is_empty() || !details.ephemeral.is_empty();
    let is_bound = |name: &Str| {
        let claim = view.storage.claim(&pod_info.key.namespace, name);
        claim.is_some_and(|(_, claim)| matches!(claim.binding, Binding::Bound { .. }))
    };
    let has_unbound = !details.ephemeral.is_empty() || !pod.spec.claims.iter().all(is_bound);
    let has_bound = pod.spec.claims.iter().any(is_bound);
    let no_claims = lacks("PersistentVolumeClaim");
    let no_topology =
        no_claims || has_bound && lacks("PersistentVolume") || has_unbound && lacks("StorageClass");
    let is_claimed =
        uncertainty::of_pod(view, &pod.spec, &pod.meta.labels) == Some(Unbounded::DeviceClaim);
    let gaps = [
        (Cause::Resources, best.is_some_and(|node| is_uncounted(pod_info, node))),
        (Cause::HostPort, !details.host_ports.is_empty() && no_pods),
        (Cause::PodAffinity, !details.affinity.is_empty() && no_pods),
        (Cause::PodAntiAffinity, !details.anti_affinity.is_empty() && no_pods),
        (Cause::TopologySpread, !details.spread.is_empty() && no_pods),
        (Cause::VolumeMissing, has_volumes && no_claims),
        (Cause::VolumeAffinity, has_volumes && no_topology),
        (Cause::VolumeInUse, details.has_inline_disk || has_volumes && (no_claims || no_pods)),
        (
            Cause::VolumeLimit,
            details.has_inline_disk || has_volumes && (no_topology || no_pods || lacks("CSINode")),
        ),
        (Cause::Quota, is_new && lacks("ResourceQuota")),
        (Cause::Scheduler, has_own_scheduler(pod) && (is_new || !details.status.is_pending)),
        (Cause::DeviceClaim, is_claimed),
        (Cause::Gang, details.is_in_gang),
        (Cause::NodeFeatures, details.needs_node_features),
    ];
    gaps.into_iter().filter(|(_, is_gap)| *is_gap).map(|(cause, _)| cause).collect()
}

/// The Events of the object, and of the controllers under it.
pub fn events(occupancy: &Occupancy, kind: &Str, key: &Key, uid: &str) -> Vec<String> {
    let mut found = Vec::new();
    let workloads = occupancy.workloads;
    // A controller's children are named after it.
    let first = (key.clone(), Str::default());
    let is_in_reach = |((object, _), _): &(&(Key, Str), _)| {
        object == key
            || kind != "Pod"
                && object.namespace == key.namespace
                && object.name.starts_with(key.name.as_str())
    };
    for ((object, object_kind), events) in workloads.events.range(first..).take_while(is_in_reach) {
        let owner = workloads
            .controllers
            .get(&(object.clone(), object_kind.clone()))
            .and_then(|child| child.owner.as_ref());
        let is_own = object == key && object_kind == kind;
        if !is_own && !owner.is_some_and(|owner| owner.kind == *kind && owner.name == key.name) {
            continue;
        }
        let current = events.values().filter(|event| event.is_about(uid));
        found.extend(current.map(|event| format!("{}: {}", event.reason, event.message)));
    }
    found
}

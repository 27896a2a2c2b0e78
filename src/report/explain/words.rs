//! An obstacle in words, with its arithmetic.

use crate::cluster::fleet::NodeInfo;
use crate::k8s::amounts::{PODS, Resource};
use crate::k8s::quantity::Quantity;
use crate::k8s::units::{Unit, readable};
use crate::schedule::now::{obstacle::Obstacle, subject::Subject};
use crate::schedule::offer::Room;

/// What the pod asks for, the node's room as a sum, and how far the first is above the second.
fn against_room(subject: &Subject, info: &NodeInfo, resource: Resource) -> [String; 3] {
    let (need, room) =
        (subject.need.main[resource], Room::on(info, resource, subject.headroom[resource]));
    let terms = [
        (room.daemon_sets, "DaemonSets"),
        (room.static_pods, "static pods"),
        (room.headroom, "headroom"),
    ];
    let unit = Unit::of(
        resource.name(),
        need,
        room.left,
        &[room.allocatable, room.daemon_sets, room.static_pods],
    );
    [
        unit.up(need),
        unit.sum((room.allocatable, "allocatable"), &terms, room.left),
        unit.excess(need, room.left),
    ]
}

pub fn fits(subject: &Subject, info: &NodeInfo) -> String {
    if let Some(resource) = info.room.lacks(&subject.need) {
        let excess = too_small(subject, info, resource, info.room.get(resource));
        return format!(
            "only while node {} lacks some of its daemon pods: {excess}",
            info.node.name
        );
    }
    let sum = |resource| {
        let [need, room, _] = against_room(subject, info, resource);
        format!("{resource} {need} of {room}")
    };
    Resource::ALL.map(sum).join("; ")
}

fn too_small(subject: &Subject, info: &NodeInfo, resource: &str, room: Quantity) -> String {
    if let Some(main) = Resource::named(resource) {
        let [need, room, excess] = against_room(subject, info, main);
        return format!("{resource} {need} is more than {room}, by {excess}");
    }
    let need = subject.need.get(resource);
    let unit = Unit::of(resource, need, room, &[]);
    match room {
        _ if resource == PODS => "its DaemonSets take all its pod slots".to_owned(),
        Quantity::ZERO => format!("it has no {resource}"),
        _ => format!(
            "{resource} {} is more than the {} that a node has",
            unit.up(need),
            unit.down(room)
        ),
    }
}

fn full(subject: &Subject, info: &NodeInfo, resource: &str, free: Quantity) -> String {
    let (name, need, all) =
        (&info.node.name, subject.need.get(resource), info.node.allocatable.get(resource));
    if resource == PODS {
        return format!("node {name} already has its most pods, {}", readable(PODS, all));
    }
    let unit = Unit::of(resource, need, free, &[all]);
    let sum = unit.sum((all, "allocatable"), &[(all - free, "in use")], free);
    let noun = if resource == Resource::Cpu.name() { "CPU" } else { resource };
    format!(
        "it is {} {noun} short: it asks for {}, and node {name} has {sum} free",
        unit.excess(need, free),
        unit.up(need)
    )
}

pub fn on_node(obstacle: &Obstacle, subject: &Subject, info: &NodeInfo) -> String {
    let node = &info.node.name;
    match obstacle {
        Obstacle::TooSmall { resource, room } => too_small(subject, info, resource, *room),
        Obstacle::Full { resource, free } => full(subject, info, resource, *free),
        Obstacle::PassingTaint(taint) => format!("node {node} has the temporary taint {taint}"),
        Obstacle::HostPort { port, holder, .. } => format!("host port {port} is taken by {holder}"),
        Obstacle::VolumeLimit { driver, limit, attached, own } => {
            format!(
                "node {node} attaches at most {limit} volumes of {driver}: it has {attached}, and the pod has {own}"
            )
        }
        other => anywhere(other),
    }
}

pub fn anywhere(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::NodeName(name) => format!("the pod names node {name}"),
        Obstacle::Selector { key, value } => format!("it lacks the label {key}={value}"),
        Obstacle::NodeAffinity { terms } => format!("it does not match the affinity {terms}"),
        Obstacle::NoInstanceType => "it allows no instance type that the pod selects".to_owned(),
        Obstacle::Taint(taint) => format!("the pod does not tolerate {taint}"),
        Obstacle::VolumeMissing { claim, why } => format!("claim {claim} {why}"),
        Obstacle::VolumeAffinity { claim, needs } => {
            format!("the volume of claim {claim} needs {needs}")
        }
        Obstacle::VolumeInUse { claim, holder } => {
            format!("claim {claim} is ReadWriteOncePod, and {holder} has it")
        }
        Obstacle::NoTopologyLabel { key, cause } => {
            format!("it lacks the label {key}, which the pod's {cause} needs")
        }
        Obstacle::Skew { key, domain, pods, least, max_skew } => {
            format!(
                "{key}={domain} would have {pods} of its kind against {least} elsewhere, and maxSkew is {max_skew}"
            )
        }
        Obstacle::PodAffinity { key, selector, .. } => {
            format!("no pod with {selector} shares its {key}")
        }
        Obstacle::PodAntiAffinity { key, other, is_own: true } => {
            format!("the pod's anti-affinity keeps it from the {key} of {other}")
        }
        Obstacle::PodAntiAffinity { key, other, .. } => {
            format!("the anti-affinity of {other} keeps it from that pod's {key}")
        }
        Obstacle::Quota { name, resource, asked, used, hard } => {
            let left = hard.less(*used);
            let unit = Unit::of(resource, *asked, left, &[*hard, *used]);
            let sum = unit.sum((*hard, "allowed"), &[(*used, "used")], left);
            format!("it needs {resource} {}, and ResourceQuota {name} has {sum}", unit.up(*asked))
        }
        Obstacle::QuotaNeedsValue { name, resource } => {
            format!("ResourceQuota {name} makes every container state {resource}")
        }
        Obstacle::Gate(gates) => format!("it has scheduling gates: {}", gates.join(", ")),
        Obstacle::PoolAtMaximum(most) => format!("the pool is at its maximum size, {most}"),
        Obstacle::PoolAtLimit(resource) => {
            format!("the NodePool has too little of its {resource} limit left for a new node")
        }
        other => other.cause().to_string(),
    }
}

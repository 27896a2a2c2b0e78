//! Declared shapes that their pool's nodes contradict. Nodes that are starting or leaving are ignored.

use crate::cluster::{fleet::Fleet, pools::pool::PoolVariant};
use crate::k8s::{amounts::Resource, node::Node, well_known::is_zone_label};
use crate::policy::{is_extended_resource, shape::Shape};

pub fn contradictions(fleet: &Fleet, pool: &PoolVariant) -> Vec<String> {
    let nodes: Vec<_> =
        fleet.members(pool).map(|info| &*info.node).filter(|node| node.is_settled()).collect();
    let mut found = Vec::new();
    if nodes.is_empty() {
        return found;
    }
    for shape in pool.declared() {
        let name = &shape.node.name;
        found.extend(
            differences(shape, &nodes).into_iter().map(|what| format!("NodeShape {name} {what}")),
        );
    }
    found
}

/// How the nodes differ from the shape. A difference counts only if every node shows it.
fn differences(shape: &Shape, nodes: &[&Node]) -> Vec<String> {
    let declared = &shape.node;
    let mut found = Vec::new();
    for (resource, amount) in declared.allocatable.iter() {
        let most =
            nodes.iter().map(|node| node.allocatable.get(resource)).max().unwrap_or_default();
        // An estimate is a lower bound, and may be a tenth below the real figure.
        let slack =
            if shape.spec.machine.is_some() { most.scale(85, 100) } else { most.band_floor() };
        let differs = match Resource::named(resource) {
            Some(_) => most < amount.band_floor() || amount < slack,
            None => is_extended_resource(resource) && most != amount,
        };
        if differs {
            found.push(format!("has {resource} {amount}, and its nodes have {most}"));
        }
    }
    for (key, value) in shape.spec.labels.iter() {
        if !is_zone_label(key) && !nodes.iter().any(|node| node.label(key) == Some(value)) {
            found.push(format!("has the label {key}={value}, and its nodes do not"));
        }
    }
    for taint in &declared.profile.taints {
        if !nodes.iter().any(|node| node.profile.taints.contains(taint)) {
            found.push(format!("has the taint {taint}, and its nodes do not"));
        }
    }
    for taint in
        nodes[0].profile.taints.iter().filter(|taint| !declared.profile.taints.contains(taint))
    {
        if nodes.iter().all(|node| node.profile.taints.contains(taint)) {
            found.push(format!("lacks the taint {taint}, which its nodes have"));
        }
    }
    found
}

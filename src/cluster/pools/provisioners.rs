//! Asks each provisioner for its pools, and for what it knows of the live nodes.

use std::sync::Arc;

use foldhash::HashMap;

use super::{found::FoundPool, machine_groups::MachineGroup};
use crate::cluster::{inventory::Inventory, settings::Settings};
use crate::k8s::node::{Node, NodeProfile};
use crate::k8s::{meta::Key, well_known::KARPENTER_POOL};

fn machine_groups(inventory: &Inventory) -> impl Iterator<Item = (&Key, &MachineGroup)> {
    let cluster = inventory.nodes.values().find_map(|node| node.machine.as_ref()?.cluster.as_ref());
    let all = inventory.machine_groups.iter().map(|((_, key), group)| (key, group));
    all.filter(move |(_, group)| group.is_for(cluster))
}

pub fn pools(inventory: &Inventory, settings: &Settings, live: &[Arc<Node>]) -> Vec<FoundPool> {
    let mut found = Vec::new();
    let mut overlays: Vec<_> = inventory.node_overlays.values().collect();
    overlays.sort_by_key(|overlay| overlay.weight);
    for (name, pool) in &inventory.node_pools {
        found.push(pool.found(name, inventory.node_classes.get(&pool.class), &overlays, settings));
    }
    let groups: Vec<_> = machine_groups(inventory).collect();
    let mut labelled = HashMap::default();
    for node in live {
        if !groups.is_empty()
            && let Some(group) = owner(&groups, node)
        {
            labelled.insert(&group.name, &node.profile.pool_label);
        }
    }
    for (key, group) in &groups {
        // Skip a group that has ready Machines but no node here: it adds its nodes to another cluster.
        if group.has_ready_machines
            && !labelled.contains_key(&group.name)
            && !inventory.nodes.is_empty()
        {
            continue;
        }
        let wanted = Key { namespace: key.namespace.clone(), name: group.template.clone() };
        let template = inventory.machine_templates.range((wanted.clone(), "")..).next();
        let mut pool = group.found(
            template.filter(|((key, _), _)| *key == wanted).map(|(_, template)| template),
            settings,
        );
        // Its nodes may have a pool label that the group does not mention.
        if let Some(label) = labelled.get(&group.name) {
            Arc::make_mut(&mut pool.node.profile).pool_label.clone_from(label);
        }
        found.push(pool);
    }
    found
}

/// The group that owns the node. If several match, the longest name wins: worker-large-x7k2p
/// belongs to worker-large, not worker.
fn owner<'a>(groups: &[(&Key, &'a MachineGroup)], node: &Node) -> Option<&'a MachineGroup> {
    let machine = node.machine.as_ref()?;
    groups
        .iter()
        .map(|(_, group)| *group)
        .filter(|group| group.owns(machine))
        .max_by_key(|group| group.name.len())
}

/// The live nodes that have a size, each in its group's pool and with its start-up taints set apart.
pub fn live_nodes(inventory: &Inventory) -> Vec<Arc<Node>> {
    let groups: Vec<_> = machine_groups(inventory).collect();
    let mut profiles = foldhash::HashSet::<Arc<NodeProfile>>::default();
    let mut nodes = Vec::with_capacity(inventory.nodes.len());
    // Skip nodes that have yet to report a size, which would make their whole pool look empty.
    for node in inventory.nodes.values().filter(|node| node.has_size()) {
        let node_pool = node.profile.pool_label.as_ref().filter(|(key, _)| key == KARPENTER_POOL);
        let mut changed =
            node_pool.and_then(|(_, name)| inventory.node_pools.get(name)?.while_starting(node));
        if let Some(group) = owner(&groups, node) {
            group.adopt(changed.get_or_insert_with(|| Node::clone(node)));
        }
        let Some(mut changed) = changed else {
            nodes.push(Arc::clone(node));
            continue;
        };
        match profiles.get(&changed.profile) {
            Some(shared) => changed.profile = Arc::clone(shared),
            None => profiles.extend([Arc::clone(&changed.profile)]),
        }
        nodes.push(Arc::new(changed));
    }
    nodes
}

/// A declared shape with no pool label, and a machine group's name, is that group's.
pub fn as_declared(inventory: &Inventory, shape: &Node) -> Node {
    let mut node = shape.clone();
    if let Some(group) = inventory.machine_groups.values().find(|group| group.name == shape.name) {
        group.adopt(&mut node);
    }
    node
}

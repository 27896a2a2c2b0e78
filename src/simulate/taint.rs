//! The cluster after `kubectl taint`.

use std::sync::Arc;

use foldhash::HashMap;

use super::overhead;
use crate::cluster::{inventory::Inventory, view::View};
use crate::k8s::node::{Basis, Node};
use crate::k8s::{selector::LabelSelector, toleration::Taint};

/// The view after the selected nodes are tainted. A recorded NodeShape follows its nodes, so it gets the
/// taint too. The next node of a declared or discovered pool does not.
pub fn applied(
    view: &View,
    mut inventory: Inventory,
    taint: &Taint,
    selector: &LabelSelector,
) -> View {
    let is_selected = |node: &Node| selector.matches_with(|key| node.label(key));
    let is_transient = view.rules.settings.conventions.is_transient(taint);
    let mut profiles = HashMap::default();
    let mut set_taint = |node: &mut Node| {
        if is_transient {
            return node.transient_taints.push(taint.clone());
        }
        let tainted = profiles.entry(Arc::clone(&node.profile)).or_insert_with_key(|profile| {
            let mut profile = Arc::clone(profile);
            let taints = &mut Arc::make_mut(&mut profile).taints;
            taints.retain(|old| (&old.key, old.effect) != (&taint.key, taint.effect));
            taints.push(taint.clone());
            taints.sort();
            profile
        });
        node.profile = Arc::clone(tainted);
    };
    let mut after = view.clone();
    for node in inventory.nodes.values_mut().filter(|node| is_selected(node)) {
        set_taint(Arc::make_mut(node));
        after.node_taints.insert(node.name.clone(), node.profile.taints.as_slice().into());
    }
    for shape in inventory.shapes.values_mut() {
        if shape.node.basis == Basis::Recorded && is_selected(&shape.node) {
            set_taint(&mut Arc::make_mut(shape).node);
        }
    }
    after.fleet = Arc::new(overhead::fleet(&inventory, &after.rules));
    after
}

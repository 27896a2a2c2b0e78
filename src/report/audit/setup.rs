//! Policies, shapes and DaemonSets that cannot do what they were meant to.

use super::violation::{Violation, ViolationKind};
use crate::cluster::{overhead::Daemon, view::View};
use crate::decide::{grants::Grants, guard::Enforcement};
use crate::k8s::Str;
use crate::k8s::toleration::{Taint, deciding};
use crate::report::{shapes::contradictions, status::statuses};
use crate::schedule::node_match;

/// Each flaw, with the namespace and the KIND/NAME of its object.
pub fn flaws(view: &View) -> Vec<(Str, String, Violation)> {
    let fleet = &view.fleet;
    let mut found = Vec::new();
    let mut add = |namespace: &Str, owner, kind, message| {
        found.push((namespace.clone(), owner, Violation { kind, message }))
    };
    for (key, status) in statuses(view) {
        let kind = if key.namespace.is_empty() { "ClusterPodPolicy" } else { "PodPolicy" };
        let invalid = status.conditions.into_iter().filter(|condition| condition.status == "False");
        for message in invalid.map(|condition| condition.message).chain(status.warnings) {
            add(&key.namespace, format!("{kind}/{}", key.name), ViolationKind::BadPolicy, message);
        }
    }
    for namespace in view
        .rules
        .namespaces
        .values()
        .filter(|namespace| !view.rules.settings.is_system(&namespace.name))
    {
        if let Some(message) = view.rules.sources(namespace).problem {
            add(
                &namespace.name,
                format!("Namespace/{}", namespace.name),
                ViolationKind::BadPolicy,
                message,
            );
        }
    }
    for pool in &fleet.variants {
        for message in contradictions(fleet, pool) {
            add(&Str::default(), format!("Pool/{}", pool.name), ViolationKind::BadShape, message);
        }
    }
    for daemon in fleet.daemons.iter().filter(|daemon| !daemon.is_system) {
        if let Some(taint) = refusing_taint(view, daemon) {
            let message = format!(
                "its pods are refused on the nodes with taint {taint}, which are dedicated to another project; narrow its tolerations, or give its namespace allowedTolerations"
            );
            let owner = format!("DaemonSet/{}", daemon.key.name);
            add(&daemon.key.namespace, owner, ViolationKind::WouldBeDenied, message);
        }
        if let Some(taint) = missed_taint(view, daemon) {
            let message = format!("it does not tolerate {taint}, which its project's nodes have");
            add(
                &daemon.key.namespace,
                format!("DaemonSet/{}", daemon.key.name),
                ViolationKind::DaemonSetLeftOut,
                message,
            );
        }
    }
    found
}

/// Another project's taint, on a node for which the DaemonSet's controller would make a pod.
fn refusing_taint<'a>(view: &'a View, daemon: &Daemon) -> Option<&'a Taint> {
    view.fleet.node_infos.iter().find_map(|info| {
        let taint = daemon.refused_on.among(&info.node.profile.taints)?;
        daemon.is_meant_for(&info.node, None).then_some(taint)
    })
}

/// A taint that the namespace's other pods are given a toleration of. Daemon pods are never changed.
fn missed_taint<'a>(view: &'a View, daemon: &Daemon) -> Option<&'a Taint> {
    let namespace = view.rules.namespace(&daemon.key.namespace);
    let policies =
        Enforcement::Enforced.pick(&view.rules.sources_for(&namespace, &daemon.labels).policies);
    let given = Grants::new(&policies, &namespace).given;
    let is_missed = |taint: &&Taint| {
        taint.keeps_pods_out()
            && given.iter().any(|grant| grant.toleration.tolerates(taint))
            && deciding(&daemon.template.placement.tolerations, taint).is_none()
    };
    let nodes = (0..view.fleet.classes.len()).map(|class| &view.fleet.sample(class).node);
    let wanted = nodes.filter(|node| node_match::accepts(daemon.constraints(), node));
    wanted.flat_map(|node| &node.profile.taints).find(is_missed)
}

//! Which DaemonSets get their pods admitted, and on which nodes.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::cluster::overhead::{ChargedOn, Daemon, DaemonSet};
use crate::cluster::rules::Rules;
use crate::cluster::{dedications::ForeignTaints, inventory::Inventory};
use crate::decide::finding::Denial;
use crate::decide::grants::Grants;
use crate::decide::guard::{Enforcement, Guard, NodeAccess, foreign_taints};
use crate::k8s::{Str, amounts::Amounts, map::Labels, meta::Key, node::Node, pod::Spec};
use crate::schedule::{constraints::Constraints, filters};

/// Each template is tried on each node. Past this, a project's DaemonSets count only by their running pods.
const MAX_BYTES_PER_NAMESPACE: usize = 128 << 10;

/// System namespaces first: they have first call on a node.
pub fn all(inventory: &Inventory, rules: &Rules) -> Vec<Daemon> {
    let mut with_bound_pod = HashSet::default();
    for (key, pod) in &inventory.overhead_pods {
        if let Some(name) = &pod.daemon_set
            && inventory.nodes.contains_key(&pod.node)
        {
            with_bound_pod.insert((&key.namespace, name));
        }
    }
    let mut daemons = Vec::new();
    let mut bytes_by_namespace = HashMap::<&Str, usize>::default();
    for (key, set) in &inventory.daemon_sets {
        let has_bound_pod = with_bound_pod.contains(&(&key.namespace, &key.name));
        let mut daemon = daemon(key, set, has_bound_pod, rules);
        let bytes = bytes_by_namespace.entry(&key.namespace).or_default();
        *bytes += set.template.bytes();
        if !daemon.is_system && *bytes > MAX_BYTES_PER_NAMESPACE {
            daemon.charged_on = ChargedOn::Nowhere;
        }
        daemons.push(daemon);
    }
    if !inventory.knows_daemon_sets {
        daemons.extend(known_by_their_pods(inventory, rules));
    }
    daemons.sort_by_key(|daemon| !daemon.is_system);
    daemons
}

/// For a state that has pods and no DaemonSets. Each is charged only where its pod runs.
fn known_by_their_pods(inventory: &Inventory, rules: &Rules) -> impl Iterator<Item = Daemon> {
    let mut keys = BTreeSet::new();
    for (key, pod) in &inventory.overhead_pods {
        if let Some(name) = &pod.daemon_set {
            keys.insert(Key { namespace: key.namespace.clone(), name: name.clone() });
        }
    }
    keys.into_iter().map(|key| Daemon {
        is_system: rules.settings.is_system(&key.namespace),
        key,
        labels: Labels::default(),
        template: Spec::default(),
        host_ports: Vec::new(),
        cost: Amounts::default(),
        charged_on: ChargedOn::WhereItsPodRuns,
        refused_on: ForeignTaints::default(),
    })
}

fn daemon(key: &Key, set: &DaemonSet, has_bound_pod: bool, rules: &Rules) -> Daemon {
    let template = rules.defaulted(&key.namespace, &set.template).into_owned();
    let mut daemon = Daemon {
        key: key.clone(),
        labels: set.labels.clone(),
        host_ports: set.host_ports.clone(),
        cost: template.sizes.effective(),
        template,
        is_system: rules.settings.is_system(&key.namespace),
        charged_on: ChargedOn::Everywhere,
        refused_on: ForeignTaints::default(),
    };
    if !daemon.is_system && !daemon.template.is_node_agent && !rules.dedications.is_empty() {
        let namespace = rules.namespace(&key.namespace);
        daemon.refused_on = foreign_taints(rules, &namespace, Enforcement::Enforced);
    }
    if daemon.template.gated || !denials(&daemon, rules, Enforcement::Enforced).is_empty() {
        daemon.charged_on = ChargedOn::Nowhere;
    } else if !daemon.is_system && !has_bound_pod && set.has_ready_pod == Some(false) {
        daemon.charged_on = ChargedOn::WhereItRan;
    }
    daemon
}

/// Every reason that the DaemonSet's pods are refused. System pods are never judged.
pub fn denials(daemon: &Daemon, rules: &Rules, enforcement: Enforcement) -> Vec<Denial> {
    if daemon.is_system {
        return Vec::new();
    }
    let namespace = &rules.namespace(&daemon.key.namespace);
    let policies = enforcement.pick(&rules.sources_for(namespace, &daemon.labels).policies);
    let guard = Guard { rules, namespace, grants: &Grants::new(&policies, namespace), enforcement };
    let access = NodeAccess::of_template(&daemon.template, true);
    guard.denials(&access).collect()
}

impl Daemon {
    pub fn constraints(&self) -> Constraints<'_> {
        Constraints::new(&self.template.placement, &[])
    }

    pub fn has_template_that_counts(&self) -> bool {
        matches!(self.charged_on, ChargedOn::Everywhere | ChargedOn::WhereItRan)
    }

    /// `zone` is where a next node is taken to come up.
    pub fn lands_on(&self, node: &Node, zone: Option<&Str>) -> bool {
        self.is_meant_for(node, zone) && self.refused_on.among(&node.profile.taints).is_none()
    }

    /// Whether its controller would make a pod for the node, which podberth may yet refuse.
    pub fn is_meant_for(&self, node: &Node, zone: Option<&Str>) -> bool {
        self.has_template_that_counts()
            && filters::placement(Constraints { zone, ..self.constraints() }, node).is_ok()
    }
}

//! Holds the cluster's objects as they come and go, and makes views of them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::cluster::inventory::{IdentityLabels, Inventory};
use crate::cluster::node_load::PodLoad;
use crate::cluster::rules::{PolicyIndex, Rules, in_namespace};
use crate::cluster::{settings::Settings, view::Describes, view::View, workloads::Workloads};
use crate::k8s::node::{Node, NodeProfile};
use crate::k8s::{Str, meta::Key, volume::Topology};
use crate::{policy::Policy, simulate::overhead};

#[derive(Default)]
pub struct Store {
    pub view: View,
    pub inventory: Inventory,
    pub cluster_policies: BTreeMap<Str, Arc<Policy>>,
    /// Kept only for reports.
    pub workloads: Option<Workloads>,
    /// `serve` has these from its pod cache instead.
    pub pod_loads: Option<BTreeMap<Key, Arc<PodLoad>>>,
    profiles: HashSet<Arc<NodeProfile>>,
    topologies: HashSet<Arc<Topology>>,
    has_news: bool,
    stale_labels: bool,
    stale_index: bool,
    stale_dedications: bool,
    stale_fleet: bool,
}

/// Sets or removes an entry, and says whether that changed anything. A heartbeat does not.
pub fn put<K: Ord + Clone, V: PartialEq>(
    map: &mut BTreeMap<K, V>,
    key: &K,
    value: Option<V>,
) -> bool {
    if map.get(key) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    };
    true
}

/// Like `put`, for a map that views share: it is copied only for a real change.
pub fn put_shared<K: Ord + Clone, V: PartialEq>(
    map: &mut Arc<BTreeMap<K, Arc<V>>>,
    key: &K,
    value: Option<V>,
) -> bool {
    map.get(key).map(Arc::as_ref) != value.as_ref()
        && put(Arc::make_mut(map), key, value.map(Arc::new))
}

/// Like `put`, for a map of which a view copies only what changes.
pub fn put_persistent<K: Ord + Clone, V: PartialEq + Clone>(
    map: &mut imbl::OrdMap<K, V>,
    key: &K,
    value: Option<V>,
) -> bool {
    if map.get(key) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    };
    true
}

/// The stored copy of a value.
fn shared<T: Eq + std::hash::Hash>(stored: &mut HashSet<Arc<T>>, value: Arc<T>) -> Arc<T> {
    if let Some(known) = stored.get(&value) {
        return Arc::clone(known);
    }
    stored.insert(Arc::clone(&value));
    value
}

/// The keys of cluster-wide objects.
pub fn keys_of<'a>(names: impl Iterator<Item = &'a Str>) -> Vec<Key> {
    names.map(|name| Key { namespace: Str::default(), name: name.clone() }).collect()
}

impl Store {
    pub fn new(settings: Arc<Settings>) -> Self {
        let view = View { rules: Rules { settings, ..Rules::default() }, ..View::default() };
        Self { view, ..Self::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.view.rules.settings
    }

    pub fn view_changed(&mut self) {
        self.has_news = true;
    }

    pub fn rules_changed(&mut self) {
        self.view.revision += 1;
        self.view_changed();
    }

    /// A namespace's rules decide what its DaemonSets cost, and so the room.
    pub fn namespace_changed(&mut self, namespace: &Str) {
        self.rules_changed();
        self.stale_dedications = true;
        self.stale_fleet |= in_namespace(&self.inventory.daemon_sets, namespace).next().is_some();
    }

    /// ClusterPodPolicies decide which DaemonSets a reserved taint refuses, so the room is recomputed too.
    pub fn cluster_policies_changed(&mut self) {
        self.rules_changed();
        self.stale_index = true;
        self.stale_dedications = true;
        self.stale_fleet = true;
    }

    pub fn room_changed(&mut self) {
        self.stale_fleet = true;
    }

    pub fn set_known(&mut self, kind: &'static str, is_known: bool) {
        if self.view.known_kinds.contains(kind) != is_known {
            if kind == "DaemonSet" {
                self.inventory.knows_daemon_sets = is_known;
                self.room_changed();
            } else if kind == "NodePool" {
                self.inventory.knows_node_pools = is_known;
                self.room_changed();
            }
            let known = Arc::make_mut(&mut self.view.known_kinds);
            if is_known {
                known.insert(kind)
            } else {
                known.remove(kind)
            };
            self.view_changed();
        }
    }

    pub fn set_readable(
        &mut self,
        kind: &'static str,
        describes: Option<Describes>,
        is_readable: bool,
    ) {
        let Some(describes) = describes else { return };
        if self.view.unreadable_kinds.contains_key(kind) == is_readable {
            put(
                Arc::make_mut(&mut self.view.unreadable_kinds),
                &kind,
                (!is_readable).then_some(describes),
            );
            self.view_changed();
        }
    }

    pub fn set_node(&mut self, name: &Str, node: Option<Node>) {
        let node = node.map(|node| self.with_shared_profile(&node));
        let taints = node.as_ref().map(|node| node.profile.taints.as_slice().into());
        self.has_news |= put_persistent(&mut self.view.node_taints, name, taints);
        let labels_of = |node: &Arc<Node>| (node.profile_id(), node.identity.clone());
        self.stale_labels |=
            self.inventory.nodes.get(name).map(labels_of) != node.as_ref().map(labels_of);
        self.stale_fleet |= put(&mut self.inventory.nodes, name, node);
    }

    fn with_shared_profile(&mut self, node: &Node) -> Arc<Node> {
        let mut node = node.with_identity(|key| self.inventory.identity_labels.contains(key));
        node.profile = shared(&mut self.profiles, node.profile);
        Arc::new(node)
    }

    /// Finds the labels whose value differs on each node, which would keep nodes from sharing a profile.
    fn find_identity_labels(&mut self) {
        let found = IdentityLabels::of(self.inventory.nodes.values());
        if found != self.inventory.identity_labels {
            self.inventory.identity_labels = found;
            self.profiles.clear();
            for (name, node) in std::mem::take(&mut self.inventory.nodes) {
                let node = self.with_shared_profile(&node);
                self.inventory.nodes.insert(name, node);
            }
        }
    }

    pub fn shared_topology(&mut self, topology: Topology) -> Arc<Topology> {
        if self.topologies.len() == self.topologies.capacity() {
            self.topologies.retain(|topology| Arc::strong_count(topology) > 1);
        }
        shared(&mut self.topologies, Arc::new(topology))
    }

    /// Whether `quick_view` would differ from the last.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn fleet_is_stale(&self) -> bool {
        self.stale_fleet
    }

    /// The rules with the policies indexed. Their dedications may lag.
    pub fn rules(&mut self) -> &Rules {
        if std::mem::take(&mut self.stale_index) {
            let index = PolicyIndex::new(self.cluster_policies.clone());
            self.view.rules.cluster_policies = Arc::new(index);
        }
        &self.view.rules
    }

    /// A view with current rules, and the room as it was last worked out.
    pub fn quick_view(&mut self) -> View {
        if std::mem::take(&mut self.stale_dedications) {
            let dedications = self.rules().find_dedications();
            if dedications != *self.view.rules.dedications {
                self.view.rules.dedications = Arc::new(dedications);
                self.stale_fleet = true;
            }
        }
        self.has_news = false;
        self.view.clone()
    }

    pub fn view(&mut self) -> View {
        let rules = self.quick_view().rules;
        if std::mem::take(&mut self.stale_fleet) {
            if std::mem::take(&mut self.stale_labels) {
                self.find_identity_labels();
            }
            self.view.fleet = Arc::new(overhead::fleet(&self.inventory, &rules));
            self.profiles.retain(|profile| Arc::strong_count(profile) > 1);
        }
        self.view.clone()
    }
}

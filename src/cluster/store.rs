//! Holds the cluster's objects as they come and go, and makes views of them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::fleet::{Fleet, Inventory};
use super::object::{Kind, Object};
use super::overhead::OverheadPod;
use super::rules::{PolicyIndex, Rules};
use super::{Settings, View};
use crate::k8s::{Str, meta::Key, node::Node, node::NodeProfile};
use crate::policy::Policy;

#[derive(Default)]
pub struct Store {
    view: View,
    inventory: Inventory,
    cluster_policies: BTreeMap<Str, Arc<Policy>>,
    profiles: HashSet<Arc<NodeProfile>>,
    stale_index: bool,
    stale_fleet: bool,
}

/// Sets or removes an entry, and says whether that changed anything.
fn put<K: Ord + Clone, V: PartialEq>(map: &mut BTreeMap<K, V>, key: &K, value: Option<V>) -> bool {
    let changed = map.get(key) != value.as_ref();
    match value {
        Some(value) if changed => drop(map.insert(key.clone(), value)),
        Some(_) => {}
        None => drop(map.remove(key)),
    }
    changed
}

/// Like `put`, for a map that views share: it is copied only for a real change.
fn put_shared<K: Ord + Clone, V: PartialEq>(
    map: &mut Arc<BTreeMap<K, Arc<V>>>,
    key: &K,
    value: Option<V>,
) -> bool {
    map.get(key).map(Arc::as_ref) != value.as_ref()
        && put(Arc::make_mut(map), key, value.map(Arc::new))
}

impl Store {
    pub fn new(settings: Arc<Settings>) -> Self {
        let view = View { rules: Rules { settings, ..Rules::default() }, ..View::default() };
        Self { view, ..Self::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.view.rules.settings
    }

    /// Stores an object, or removes it. Returns whether anything that podberth reads changed,
    /// which a status heartbeat does not.
    pub fn set(&mut self, kind: Kind, key: &Key, object: Option<Object>) -> bool {
        macro_rules! expect {
            ($variant:ident) => {
                if let Some(Object::$variant(inner)) = object { Some(inner) } else { None }
            };
        }
        let rules = &mut self.view.rules;
        let changed = match kind {
            Kind::Namespace => put_shared(&mut rules.namespaces, &key.name, expect!(Namespace)),
            Kind::LimitRange => put_shared(&mut rules.limits, key, expect!(Limits)),
            Kind::RuntimeClass => {
                put_shared(&mut rules.runtime_classes, &key.name, expect!(RuntimeClass))
            }
            Kind::DaemonSet => put(&mut self.inventory.daemon_sets, key, expect!(DaemonSet)),
            Kind::NodeShape => {
                put(&mut self.inventory.shapes, &key.name, expect!(Shape).map(Arc::new))
            }
            Kind::Pod => {
                let pod = expect!(Pod)
                    .and_then(|pod| OverheadPod::of(pod, &key.namespace, &rules.settings));
                put(&mut self.inventory.overhead_pods, key, pod)
            }
            Kind::Node => {
                let node = expect!(Node).map(|node| Arc::new(self.share_profile(node)));
                put(&mut self.inventory.nodes, &key.name, node)
            }
            Kind::ClusterPodPolicy | Kind::PodPolicy => return self.set_policy(key, object),
        };
        if changed {
            self.view.revision +=
                u64::from(!matches!(kind, Kind::Node | Kind::NodeShape | Kind::Pod));
            self.stale_fleet |= match kind {
                Kind::Namespace => self.has_daemon_sets(&key.name),
                Kind::LimitRange => self.has_daemon_sets(&key.namespace),
                _ => true,
            };
        }
        changed
    }

    fn set_policy(&mut self, key: &Key, object: Option<Object>) -> bool {
        let (policy, reported) = match object {
            Some(Object::Policy(policy, reported)) => (Some(policy), Some(reported)),
            _ => (None, None),
        };
        let mut changed = put_shared(&mut self.view.reported, key, reported);
        if key.namespace.is_empty() {
            // These decide which DaemonSets a reserved taint refuses, and so the room.
            if put(&mut self.cluster_policies, &key.name, policy.map(Arc::new)) {
                (changed, self.stale_index, self.stale_fleet) = (true, true, true);
            }
        } else {
            changed |= put_shared(&mut self.view.rules.pod_policies, key, policy);
        }
        self.view.revision += u64::from(changed);
        changed
    }

    fn has_daemon_sets(&self, namespace: &Str) -> bool {
        super::rules::in_namespace(&self.inventory.daemon_sets, namespace).next().is_some()
    }

    fn share_profile(&mut self, mut node: Node) -> Node {
        match self.profiles.get(&node.profile) {
            Some(shared) => node.profile = Arc::clone(shared),
            None => drop(self.profiles.insert(Arc::clone(&node.profile))),
        }
        node
    }

    /// The keys of all that is held of a kind.
    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        fn named<V>(map: &BTreeMap<Str, V>) -> Vec<Key> {
            map.keys().map(|name| Key { namespace: Str::default(), name: name.clone() }).collect()
        }
        let (rules, inventory) = (&self.view.rules, &self.inventory);
        match kind {
            Kind::Namespace => named(&rules.namespaces),
            Kind::Node => named(&inventory.nodes),
            Kind::RuntimeClass => named(&rules.runtime_classes),
            Kind::ClusterPodPolicy => named(&self.cluster_policies),
            Kind::NodeShape => named(&inventory.shapes),
            Kind::DaemonSet => inventory.daemon_sets.keys().cloned().collect(),
            Kind::Pod => inventory.overhead_pods.keys().cloned().collect(),
            Kind::LimitRange => rules.limits.keys().cloned().collect(),
            Kind::PodPolicy => rules.pod_policies.keys().cloned().collect(),
        }
    }

    pub fn is_static_pod(&self, key: &Key) -> bool {
        self.inventory.overhead_pods.get(key).is_some_and(|pod| pod.daemon_set.is_none())
    }

    pub fn fleet_is_stale(&self) -> bool {
        self.stale_fleet
    }

    /// A view with current rules, and the room as it was last worked out.
    pub fn quick_view(&mut self) -> View {
        if std::mem::take(&mut self.stale_index) {
            self.view.rules.cluster_policies =
                Arc::new(PolicyIndex::new(self.cluster_policies.clone()));
        }
        self.view.clone()
    }

    pub fn view(&mut self) -> View {
        if std::mem::take(&mut self.stale_fleet) {
            let rules = self.quick_view().rules;
            self.view.fleet = Arc::new(Fleet::new(&self.inventory, &rules));
            self.profiles.retain(|profile| Arc::strong_count(profile) > 1);
        }
        self.quick_view()
    }
}

//! Every node that exists or could, with its room, in classes that a pod is judged against at once.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashMapExt};

use super::overhead::{Daemon, DaemonSet, NodeOverhead, OverheadPod};
use super::pools::Pool;
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::node::{Basis, HOSTNAME, Node, NodeProfile};
use crate::k8s::{Str, meta::Key};
use crate::policy::shape::Shape;

/// The objects that a fleet is worked out from.
#[derive(Default)]
pub struct Inventory {
    pub nodes: BTreeMap<Str, Arc<Node>>,
    pub shapes: BTreeMap<Str, Arc<Shape>>,
    pub daemon_sets: BTreeMap<Key, DaemonSet>,
    pub overhead_pods: BTreeMap<Key, OverheadPod>,
}

/// A node and what it can offer a pod, headroom aside.
#[derive(Clone)]
pub struct NodeInfo {
    pub node: Arc<Node>,
    pub pool: usize,
    pub room: Amounts,
    pub overhead: Arc<NodeOverhead>,
}

/// The nodes of one pool that have the same labels and taints, and differ only in room.
pub struct Class {
    pub members: Vec<usize>,
    /// Of each resource, the least and the most room that a member has.
    pub least: Amounts,
    pub most: Amounts,
    pub tightest: PerResource<usize>,
}

/// Classes by a key and its value.
#[derive(Default)]
pub struct Postings(HashMap<Str, HashMap<Str, Vec<usize>>>);

impl Postings {
    fn add(&mut self, key: &Str, value: &Str, class: usize) {
        self.0.entry(key.clone()).or_default().entry(value.clone()).or_default().push(class);
    }

    pub fn get(&self, key: &str, value: &str) -> &[usize] {
        self.0.get(key).and_then(|values| values.get(value)).map_or(&[], Vec::as_slice)
    }

    pub fn with_any_value(&self, key: &str) -> impl Iterator<Item = &[usize]> {
        self.0.get(key).into_iter().flat_map(|values| values.values().map(Vec::as_slice))
    }
}

#[derive(Default)]
pub struct Fleet {
    /// Live nodes by name, those that report no size yet included.
    pub nodes: Vec<Arc<Node>>,
    /// Live nodes by name, then shapes.
    pub node_infos: Vec<NodeInfo>,
    pub classes: Vec<Class>,
    pub pools: Vec<Pool>,
    /// System namespaces first: they have first call on a node.
    pub daemons: Vec<Daemon>,
    /// All shapes, the outranked ones included.
    pub shapes: BTreeMap<Str, Arc<Shape>>,
    pub by_label: Postings,
    pub by_taint: Postings,
    /// Classes with no taint that keeps pods out.
    pub untainted: Vec<usize>,
    pub has_open_ended_pool: bool,
    /// Sorted, each with the index of its node.
    hostnames: Vec<(Str, usize)>,
}

impl Fleet {
    pub fn new(
        inventory: &Inventory,
        pools: Vec<Pool>,
        daemons: Vec<Daemon>,
        node_infos: Vec<NodeInfo>,
    ) -> Self {
        let mut fleet = Self {
            nodes: inventory.nodes.values().cloned().collect(),
            has_open_ended_pool: pools.iter().any(|pool| pool.open_ended),
            pools,
            daemons,
            node_infos,
            shapes: inventory.shapes.clone(),
            ..Self::default()
        };
        fleet.classify();
        fleet
    }

    pub fn pool_of(&self, info: &NodeInfo) -> &Pool {
        &self.pools[info.pool]
    }

    fn classify(&mut self) {
        let mut known = HashMap::<(*const NodeProfile, usize), usize>::new();
        for (index, NodeInfo { node, pool, room, .. }) in self.node_infos.iter().enumerate() {
            self.hostnames.extend(node.label(HOSTNAME).map(|name| (name.clone(), index)));
            let class =
                *known.entry((Arc::as_ptr(&node.profile), *pool)).or_insert(self.classes.len());
            if let Some(class) = self.classes.get_mut(class) {
                for resource in Resource::ALL
                    .into_iter()
                    .filter(|each| room.main[*each] < class.least.main[*each])
                {
                    class.tightest[resource] = index;
                }
                class.least.lower_to(room);
                class.most.raise_to(room);
                class.members.push(index);
                continue;
            }
            let (least, most) = (room.clone(), room.clone());
            self.classes.push(Class {
                members: vec![index],
                least,
                most,
                tightest: PerResource::from_fn(|_| index),
            });
            let NodeProfile { labels, taints } = &*node.profile;
            labels.iter().for_each(|(key, value)| self.by_label.add(key, value, class));
            taints.iter().for_each(|taint| self.by_taint.add(&taint.key, &taint.value, class));
            if !taints.iter().any(|taint| taint.keeps_pods_out()) {
                self.untainted.push(class);
            }
        }
        self.hostnames.sort();
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        let index = self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()?;
        Some(&self.nodes[index])
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        let wanted = (Basis::Live, name);
        self.node_infos
            .binary_search_by(|info| (info.node.basis, info.node.name.as_str()).cmp(&wanted))
            .ok()
    }

    pub fn indexes_with_hostname<'a>(&'a self, hostname: &'a Str) -> impl Iterator<Item = usize> {
        let from = &self.hostnames[self.hostnames.partition_point(|(name, _)| name < hostname)..];
        from.iter().take_while(move |(name, _)| name == hostname).map(|(_, info)| *info)
    }

    /// A node that stands for its whole class in all but room and identity.
    pub fn sample(&self, class: usize) -> &NodeInfo {
        &self.node_infos[self.classes[class].members[0]]
    }

    pub fn members<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a NodeInfo> + Clone {
        pool.members.iter().map(|index| &self.node_infos[*index])
    }
}

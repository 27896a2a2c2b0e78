//! Every node that exists or could, with its room, in classes that a pod is judged against at once.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashMapExt, HashSet};

use super::overhead::{ChargedOn, Daemon, NodeOverhead, OverheadPod};
use super::pools::{Pool, Pools};
use super::{object::DaemonSet, rules::Rules};
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::node::{Basis, HOSTNAME, Node, NodeProfile};
use crate::k8s::{Str, meta::Key, quantity::Quantity};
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
pub struct NodeInfo {
    pub node: Arc<Node>,
    pub pool: usize,
    pub room: Amounts,
    pub overhead: Arc<NodeOverhead>,
}

impl NodeInfo {
    /// The node as one of this daemon's own pods finds it, if the daemon is charged here.
    pub fn apart_from(&self, daemon: usize, fleet: &Fleet) -> Option<Self> {
        let mut overhead = NodeOverhead::clone(&self.overhead);
        let place = overhead.charges.iter().position(|charge| charge.daemon == daemon)?;
        let (charge, mut room) = (overhead.charges.remove(place), self.room.clone());
        room.give(&Amounts { main: charge.cost, ..fleet.daemons[daemon].cost.clone() });
        Some(Self {
            node: Arc::clone(&self.node),
            pool: self.pool,
            room,
            overhead: Arc::new(overhead),
        })
    }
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
    pub fn new(inventory: &Inventory, rules: &Rules) -> Self {
        // A node that has registered but reported nothing would make its whole pool look empty.
        let sized =
            inventory.nodes.values().filter(|node| node.allocatable.main.memory > Quantity::ZERO);
        let Pools { pools, nodes, .. } = Pools::new(sized, &inventory.shapes);
        let mut fleet = Self {
            nodes: inventory.nodes.values().cloned().collect(),
            has_open_ended_pool: pools.iter().any(|pool| pool.open_ended),
            pools,
            daemons: daemons(inventory, rules),
            shapes: inventory.shapes.clone(),
            ..Self::default()
        };
        fleet.node_infos = OverheadFinder::new(&fleet, inventory).node_infos(nodes);
        fleet.classify();
        fleet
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

fn daemons(inventory: &Inventory, rules: &Rules) -> Vec<Daemon> {
    let on_nodes =
        inventory.overhead_pods.iter().filter(|(_, pod)| inventory.nodes.contains_key(&pod.node));
    let bound: HashSet<_> = on_nodes
        .filter_map(|(key, pod)| Some((&key.namespace, pod.daemon_set.as_ref()?)))
        .collect();
    let prepare = |(key, set): (&Key, _)| {
        Daemon::new(key, set, bound.contains(&(&key.namespace, &key.name)), rules)
    };
    let mut daemons: Vec<_> = inventory.daemon_sets.iter().map(prepare).collect();
    daemons.sort_by_key(|daemon| !daemon.is_system);
    daemons
}

/// Finds what is charged to each node.
struct OverheadFinder<'a> {
    fleet: &'a Fleet,
    daemon_index: HashMap<(&'a str, &'a str), usize>,
    pods_on: HashMap<&'a str, Vec<(Option<usize>, &'a Amounts)>>,
    /// Which daemons can tell two nodes of one profile apart.
    per_node: Vec<bool>,
}

impl<'a> OverheadFinder<'a> {
    fn new(fleet: &'a Fleet, inventory: &'a Inventory) -> Self {
        let daemons = fleet.daemons.iter().enumerate();
        let daemon_index: HashMap<_, _> =
            daemons.map(|(index, each)| ((&*each.key.namespace, &*each.key.name), index)).collect();
        let mut pods_on = HashMap::<_, Vec<_>>::new();
        for (key, pod) in &inventory.overhead_pods {
            let owner = pod
                .daemon_set
                .as_ref()
                .map(|name| daemon_index.get(&(&*key.namespace, &**name)).copied());
            // A pod whose DaemonSet is gone, or never existed, is an ordinary pod.
            if owner != Some(None) {
                pods_on.entry(&*pod.node).or_default().push((owner.flatten(), &pod.cost));
            }
        }
        let per_node = fleet
            .daemons
            .iter()
            .map(|daemon| daemon.template.placement.singles_out_nodes())
            .collect();
        Self { fleet, daemon_index, pods_on, per_node }
    }

    fn node_infos(&self, nodes: Vec<(Arc<Node>, usize)>) -> Vec<NodeInfo> {
        let daemons = &self.fleet.daemons;
        // For each profile in a pool: the daemons that may be charged, and the last overhead to share.
        let mut seen =
            HashMap::<(*const NodeProfile, usize), (Vec<usize>, Arc<NodeOverhead>)>::new();
        let info = |(node, pool): (Arc<Node>, usize)| {
            let (landing, last_overhead) = seen
                .entry((Arc::as_ptr(&node.profile), pool))
                .or_insert_with(|| (self.landing(&node, &self.fleet.pools[pool]), Arc::default()));
            let templates = landing
                .iter()
                .filter(|index| !self.per_node[**index] || daemons[**index].lands_on(&node));
            let templates = templates.map(|index| (*index, &daemons[*index].cost));
            let (overhead, room) = if node.basis == Basis::Live {
                NodeOverhead::settle(
                    &node,
                    self.pods_on.get(&*node.name).into_iter().flatten().copied(),
                    templates,
                )
            } else {
                let recalled = self.recalled(&node, &self.fleet.pools[pool]);
                NodeOverhead::settle(
                    &node,
                    recalled.iter().map(|(daemon, cost)| (*daemon, cost)),
                    templates,
                )
            };
            if overhead != **last_overhead {
                *last_overhead = Arc::new(overhead);
            }
            NodeInfo { node, pool, room, overhead: Arc::clone(last_overhead) }
        };
        nodes.into_iter().map(info).collect()
    }

    fn landing(&self, node: &Node, pool: &Pool) -> Vec<usize> {
        let ran = |daemon: &Daemon| {
            pool.records()
                .flat_map(|record| &record.daemon_sets)
                .any(|each| each.key() == daemon.key)
        };
        let counts = |(index, daemon): &(usize, &Daemon)| {
            (self.per_node[*index] || daemon.lands_on(node))
                && (daemon.charged_on == ChargedOn::Everywhere || ran(daemon))
        };
        self.fleet.daemons.iter().enumerate().filter(counts).map(|(index, _)| index).collect()
    }

    /// The pods that a pool's nodes had, and a new one would have again.
    fn recalled(&self, node: &Node, pool: &Pool) -> Vec<(Option<usize>, Amounts)> {
        let pod = |main, pods| Amounts { main, pods, ..Amounts::default() };
        let daemons = pool.records().flat_map(|record| &record.daemon_sets).filter_map(|each| {
            let index = *self.daemon_index.get(&(&*each.namespace, &*each.name))?;
            self.fleet.daemons[index]
                .lands_on(node)
                .then(|| (Some(index), pod(each.requests, Quantity::ONE)))
        });
        let most_static =
            |resource| pool.records().map(|record| record.static_pods[resource]).max();
        let static_pods = pod(
            PerResource::from_fn(|resource| most_static(resource).unwrap_or_default()),
            Quantity::ZERO,
        );
        daemons.chain([(None, static_pods)]).collect()
    }
}

//! What DaemonSets and static pods take from each node before any other pod gets there.

use std::{borrow::Cow, sync::Arc};

use foldhash::{HashMap, HashMapExt};

use super::daemons::{self, lands_on};
use crate::cluster::fleet::{Fleet, Inventory, NodeInfo};
use crate::cluster::overhead::{ChargedOn, Daemon, DaemonCost, NodeOverhead};
use crate::cluster::pools::{Pool, Pools};
use crate::cluster::rules::Rules;
use crate::k8s::amounts::{Amounts, PerResource};
use crate::k8s::node::{Basis, Node, NodeProfile};
use crate::k8s::quantity::Quantity;
use crate::schedule::pod_info::PodInfo;

pub fn fleet(inventory: &Inventory, rules: &Rules) -> Fleet {
    // A node that has registered but reported nothing would make its whole pool look empty.
    let sized =
        inventory.nodes.values().filter(|node| node.allocatable.main.memory > Quantity::ZERO);
    let Pools { pools, nodes, .. } = Pools::new(sized, &inventory.shapes);
    let daemons = daemons::all(inventory, rules);
    let node_infos = OverheadFinder::new(&daemons, &pools, inventory).node_infos(nodes);
    Fleet::new(inventory, pools, daemons, node_infos)
}

/// The node as one of this daemon's own pods finds it, if the daemon is charged there.
pub fn without_daemon(info: &NodeInfo, daemon: usize, fleet: &Fleet) -> Option<NodeInfo> {
    let mut overhead = NodeOverhead::clone(&info.overhead);
    let position = overhead.charges.iter().position(|charge| charge.daemon == daemon)?;
    let cost = overhead.charges.remove(position).cost;
    overhead.daemon_sets =
        PerResource::from_fn(|resource| overhead.daemon_sets[resource] - cost[resource]);
    let mut room = info.room.clone();
    room.give(&Amounts { main: cost, ..fleet.daemons[daemon].cost.clone() });
    Some(NodeInfo { room, overhead: Arc::new(overhead), ..info.clone() })
}

/// Finds what is charged to each node.
struct OverheadFinder<'a> {
    daemons: &'a [Daemon],
    pools: &'a [Pool],
    daemon_index: HashMap<(&'a str, &'a str), usize>,
    pods_on: HashMap<&'a str, Vec<(Option<usize>, &'a Amounts)>>,
    /// Which daemons can tell two nodes of one profile apart.
    per_node: Vec<bool>,
}

impl<'a> OverheadFinder<'a> {
    fn new(daemons: &'a [Daemon], pools: &'a [Pool], inventory: &'a Inventory) -> Self {
        let daemon_index: HashMap<_, _> = daemons
            .iter()
            .enumerate()
            .map(|(index, each)| ((&*each.key.namespace, &*each.key.name), index))
            .collect();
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
        let per_node = daemons
            .iter()
            .map(|daemon| PodInfo::new(&daemon.template.placement).singles_out_nodes())
            .collect();
        Self { daemons, pools, daemon_index, pods_on, per_node }
    }

    fn node_infos(&self, nodes: Vec<(Arc<Node>, usize)>) -> Vec<NodeInfo> {
        let daemons = self.daemons;
        // For each profile in a pool: the daemons that may be charged, and the last overhead to share.
        let mut seen =
            HashMap::<(*const NodeProfile, usize), (Vec<usize>, Arc<NodeOverhead>)>::new();
        let info = |(node, pool): (Arc<Node>, usize)| {
            let (landing, last_overhead) = seen
                .entry((Arc::as_ptr(&node.profile), pool))
                .or_insert_with(|| (self.landing(&node, &self.pools[pool]), Arc::default()));
            let templates = landing
                .iter()
                .filter(|index| !self.per_node[**index] || lands_on(&daemons[**index], &node));
            let templates = templates.map(|index| (*index, &daemons[*index].cost));
            let (overhead, room) = if node.basis == Basis::Live {
                charge(
                    &node,
                    self.pods_on.get(&*node.name).into_iter().flatten().copied(),
                    templates,
                )
            } else {
                let recalled = self.recalled(&node, &self.pools[pool]);
                charge(&node, recalled.iter().map(|(daemon, cost)| (*daemon, cost)), templates)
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
            (self.per_node[*index] || lands_on(daemon, node))
                && (daemon.charged_on == ChargedOn::Everywhere || ran(daemon))
        };
        self.daemons.iter().enumerate().filter(counts).map(|(index, _)| index).collect()
    }

    /// The pods that a pool's nodes had, and a new one would have again.
    fn recalled(&self, node: &Node, pool: &Pool) -> Vec<(Option<usize>, Amounts)> {
        let pod = |main, pods| Amounts { main, pods, ..Amounts::default() };
        let daemons = pool.records().flat_map(|record| &record.daemon_sets).filter_map(|each| {
            let index = *self.daemon_index.get(&(&*each.namespace, &*each.name))?;
            lands_on(&self.daemons[index], node)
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

/// Works out a node's room. `pods` are those on it, each with its daemon unless it is static.
/// `templates` are the daemons that land on it, in the order in which they get their share.
fn charge<'a>(
    node: &Node,
    pods: impl Iterator<Item = (Option<usize>, &'a Amounts)>,
    templates: impl Iterator<Item = (usize, &'a Amounts)>,
) -> (NodeOverhead, Amounts) {
    let (mut overhead, mut room) = (NodeOverhead::default(), node.allocatable.clone());
    let mut running: Vec<(usize, Cow<Amounts>)> = Vec::new();
    // The kubelet refuses a pod that is larger than its node.
    for (daemon, cost) in pods.filter(|(_, cost)| node.allocatable.holds(cost)) {
        match (daemon, running.iter_mut().find(|(known, _)| Some(*known) == daemon)) {
            // During a rollout two pods overlap, but only for a moment.
            (_, Some((_, largest))) => largest.to_mut().raise_to(cost),
            (Some(daemon), None) => running.push((daemon, Cow::Borrowed(cost))),
            (None, None) => {
                room.take(cost);
                overhead.static_pods =
                    PerResource::from_fn(|each| overhead.static_pods[each] + cost.main[each]);
            }
        }
    }
    for (daemon, cost) in &running {
        room.take(cost);
        overhead.charges.push(DaemonCost {
            daemon: *daemon,
            cost: cost.main,
            running: Some(cost.main),
        });
    }
    for (daemon, cost) in templates {
        let place = running.iter().position(|(known, _)| *known == daemon);
        let mut extra = Cow::Borrowed(cost);
        if let Some(place) = place {
            extra.to_mut().take(&running[place].1);
        }
        // One that cannot run here must not shrink other people's pods.
        if !room.holds(&extra) {
            continue;
        }
        room.take(&extra);
        match place.map(|place| &mut overhead.charges[place].cost) {
            Some(charged) => {
                *charged = PerResource::from_fn(|each| charged[each] + extra.main[each])
            }
            None => overhead.charges.push(DaemonCost { daemon, cost: cost.main, running: None }),
        }
    }
    overhead.charges.sort_by_key(|charge| charge.daemon);
    overhead.daemon_sets = PerResource::from_fn(|resource| {
        overhead.charges.iter().map(|charge| charge.cost[resource]).sum()
    });
    (overhead, room)
}

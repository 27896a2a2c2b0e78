//! What DaemonSets and static pods take from each node before any other pod gets there.

use std::{borrow::Cow, sync::Arc};

use foldhash::HashMap;

use super::daemons;
use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::launchable::{Launchable, TypeDaemon};
use crate::cluster::overhead::{ChargedOn, Daemon, DaemonCost, NodeOverhead};
use crate::cluster::pools::{
    found::TypeChoices, found::is_satisfied, next_node::PoolNode, pool::PoolVariant, sort::Pools,
};
use crate::cluster::{inventory::Inventory, rules::Rules};
use crate::k8s::amounts::{Amounts, PerResource};
use crate::k8s::node::{Node, ProfileId};
use crate::k8s::well_known::{KARPENTER_LATE_LABELS, is_zone_label};
use crate::k8s::{Str, quantity::Quantity, selector::Requirement};
use crate::schedule::{instance_types, node_match};

/// Bounds what a tenant's DaemonSet can add to the work.
const MAX_ZONES: usize = 16;

pub fn fleet(inventory: &Inventory, rules: &Rules) -> Fleet {
    let Pools { pools, members, .. } = Pools::new(inventory, &rules.settings);
    let daemons = daemons::all(inventory, rules);
    let node_infos = OverheadFinder::new(&daemons, &pools, inventory).node_infos(members);
    Fleet::new(inventory, rules, pools, daemons, node_infos)
}

/// What a node that does not exist would have left, once the DaemonSets that run had their share.
pub fn room(node: &Node, daemons: &[Daemon]) -> Amounts {
    let lands = |(_, daemon): &(usize, &Daemon)| {
        daemon.charged_on == ChargedOn::Everywhere && daemon.lands_on(node, None)
    };
    let templates =
        daemons.iter().enumerate().filter(lands).map(|(index, daemon)| (index, &daemon.cost));
    charge(node, std::iter::empty(), templates).1
}

/// A pod on a node: its daemon, unless it is static, and what it requests.
type PodCost<'a> = (Option<usize>, &'a Amounts);

/// Finds what is charged to each node.
struct OverheadFinder<'a> {
    daemons: &'a [Daemon],
    pools: &'a [PoolVariant],
    daemon_index: HashMap<(&'a str, &'a str), usize>,
    pods_on: HashMap<&'a str, Vec<PodCost<'a>>>,
    /// Which daemons can tell two nodes of one profile apart.
    per_node: Vec<bool>,
    /// The zones that daemons name.
    zones: Vec<&'a Str>,
}

impl<'a> OverheadFinder<'a> {
    fn new(daemons: &'a [Daemon], pools: &'a [PoolVariant], inventory: &'a Inventory) -> Self {
        let mut daemon_index = HashMap::default();
        let mut per_node = Vec::new();
        let mut zones = Vec::new();
        for (index, daemon) in daemons.iter().enumerate() {
            daemon_index.insert((&*daemon.key.namespace, &*daemon.key.name), index);
            per_node.push(daemon.constraints().singles_out_nodes(&inventory.identity_labels));
            zones.extend(daemon.constraints().values_for(is_zone_label));
        }
        zones.sort();
        zones.dedup();
        zones.truncate(MAX_ZONES);
        let mut pods_on = HashMap::<_, Vec<_>>::default();
        for (key, pod) in &inventory.overhead_pods {
            let daemon = match &pod.daemon_set {
                None => None,
                Some(name) => match daemon_index.get(&(&*key.namespace, &**name)) {
                    Some(index) => Some(*index),
                    None if pod.is_of_system => None,
                    // Treat a pod whose DaemonSet does not exist as an ordinary pod,
                    // since any tenant can write an owner reference.
                    None => continue,
                },
            };
            pods_on.entry(&*pod.node).or_default().push((daemon, &pod.cost));
        }
        Self { daemons, pools, daemon_index, pods_on, per_node, zones }
    }

    fn node_infos(&self, members: Vec<PoolNode>) -> Vec<NodeInfo> {
        let mut landing = HashMap::<(ProfileId, usize), Vec<usize>>::default();
        let mut infos = Vec::with_capacity(members.len());
        let mut shared = Arc::<NodeOverhead>::default();
        for member in members {
            let node = &member.node;
            let variant = &self.pools[member.variant];
            if let Some(choices) = &member.types {
                let launchable = self.launchable(node, choices);
                let room = launchable.most(&choices.allowed);
                let launchable = Some(Arc::new(launchable));
                let PoolNode { node, variant, is_estimate, .. } = member;
                infos.push(NodeInfo {
                    node,
                    variant,
                    room,
                    overhead: Arc::default(),
                    is_estimate,
                    launchable,
                });
                continue;
            }
            let (overhead, room) = if node.open.is_some() {
                self.of_next(&member)
            } else {
                let may_land = |index: &usize| {
                    self.per_node[*index] || self.daemons[*index].lands_on(node, None)
                };
                let for_profile = landing
                    .entry((node.profile_id(), member.variant))
                    .or_insert_with(|| self.charged_in(variant).filter(may_land).collect());
                let lands = |index: &&usize| {
                    !self.per_node[**index] || self.daemons[**index].lands_on(node, None)
                };
                let templates = for_profile
                    .iter()
                    .filter(lands)
                    .map(|index| (*index, &self.daemons[*index].cost));
                charge(node, self.pods_on(&node.name), templates)
            };
            // Neighbours by name are mostly of one pool, and charged the same.
            if overhead != *shared {
                shared = Arc::new(overhead);
            }
            let PoolNode { node, variant, is_estimate, .. } = member;
            infos.push(NodeInfo {
                node,
                variant,
                room,
                overhead: Arc::clone(&shared),
                is_estimate,
                launchable: None,
            });
        }
        infos
    }

    fn pods_on(&self, node: &str) -> impl Iterator<Item = PodCost<'a>> {
        self.pods_on.get(node).into_iter().flatten().copied()
    }

    /// The daemons whose templates count in this pool, where they land.
    fn charged_in(&self, variant: &PoolVariant) -> impl Iterator<Item = usize> {
        let counts = move |index: &usize| {
            let daemon = &self.daemons[*index];
            let mut ran = variant.records().flat_map(|record| &record.daemon_sets);
            daemon.charged_on == ChargedOn::Everywhere
                || ran.any(|recorded| recorded.key() == daemon.key)
        };
        (0..self.daemons.len()).filter(counts)
    }

    fn launchable(&self, node: &Node, choices: &TypeChoices) -> Launchable {
        let own_zones = node.open.iter().flat_map(|open| &open.zones);
        let zone = own_zones.chain(self.zones.iter().copied()).next();
        let mut daemons = Vec::new();
        // Karpenter charges every DaemonSet that could land, whether or not it runs anywhere.
        for (index, daemon) in self.daemons.iter().enumerate() {
            let only_on = if daemon.is_meant_for(node, zone) {
                match instance_types::allowed(daemon.constraints(), node, choices) {
                    Cow::Borrowed(_) => None,
                    Cow::Owned(types) => Some(types),
                }
            } else if is_charged_to_whole_pool(daemon, node, choices) {
                Some(choices.index.none())
            } else {
                continue;
            };
            daemons.push(TypeDaemon { daemon: index, cost: daemon.cost.cpu_and_memory, only_on });
        }
        Launchable { choices: choices.clone(), daemons }
    }

    /// A node comes up in one zone, so it is charged one zone's daemons: those that leave the most.
    fn of_next(&self, member: &PoolNode) -> (NodeOverhead, Amounts) {
        let node = &member.node;
        let variant = &self.pools[member.variant];
        let recorded = self.recorded_pods(variant);
        let in_zone = |zone: Option<&Str>| {
            let lands = |index: &usize| self.daemons[*index].lands_on(node, zone);
            let mut pods: Vec<_> = match &member.like {
                Some(live) => self.pods_on(live).collect(),
                None => recorded.iter().map(|(daemon, cost)| (*daemon, cost)).collect(),
            };
            let comes_again = |index: &usize| {
                self.daemons[*index].charged_on == ChargedOn::WhereItsPodRuns || lands(index)
            };
            pods.retain(|(daemon, _)| daemon.as_ref().is_none_or(comes_again));
            let templates = self
                .charged_in(variant)
                .filter(lands)
                .map(|index| (index, &self.daemons[index].cost));
            charge(node, pods.into_iter(), templates)
        };
        let zones = match &node.open {
            Some(open) if !open.zones.is_empty() && !self.zones.is_empty() => {
                open.zones.iter().collect()
            }
            _ => self.zones.clone(),
        };
        let charged = zones.into_iter().map(|zone| in_zone(Some(zone)));
        charged.max_by_key(|(_, room)| room.cpu_and_memory.memory).unwrap_or_else(|| in_zone(None))
    }

    /// The pods that a pool's nodes had, and a new one would have again.
    fn recorded_pods(&self, variant: &PoolVariant) -> Vec<(Option<usize>, Amounts)> {
        let mut pods = Vec::new();
        let mut static_pods = Amounts::default();
        for record in variant.records() {
            static_pods
                .raise_to(&Amounts { cpu_and_memory: record.static_pods, ..Amounts::default() });
            for daemon in &record.daemon_sets {
                if let Some(index) = self.daemon_index.get(&(&*daemon.namespace, &*daemon.name)) {
                    pods.push((
                        Some(*index),
                        Amounts {
                            cpu_and_memory: daemon.requests,
                            pods: Quantity::ONE,
                            ..Amounts::default()
                        },
                    ));
                }
            }
        }
        pods.push((None, static_pods));
        pods
    }
}

/// Up to 1.13 Karpenter charges a DaemonSet unless the NodePool itself rules it out, whatever the
/// type, the OS or the zone. One that waits for Karpenter's late labels takes room all the same.
fn is_charged_to_whole_pool(daemon: &Daemon, node: &Node, choices: &TypeChoices) -> bool {
    let may_be_met = |requirement: &Requirement| {
        choices.stated.allow(requirement)
            || KARPENTER_LATE_LABELS.contains(&requirement.key.as_str())
    };
    daemon.has_template_that_counts()
        && node_match::untolerated(daemon.constraints(), &node.profile.taints).is_none()
        && is_satisfied(&daemon.template.placement, may_be_met)
}

/// Works out a node's room. `pods` are those on it, each with its daemon unless it is static.
/// `templates` are the daemons that land on it, in the order in which they get their share.
fn charge<'a>(
    node: &Node,
    pods: impl Iterator<Item = (Option<usize>, &'a Amounts)>,
    templates: impl Iterator<Item = (usize, &'a Amounts)>,
) -> (NodeOverhead, Amounts) {
    let mut overhead = NodeOverhead::default();
    let mut room = node.allocatable.clone();
    let mut running: Vec<(usize, Cow<Amounts>)> = Vec::new();
    // The kubelet refuses a pod that is larger than its node.
    for (daemon, cost) in pods.filter(|(_, cost)| node.allocatable.holds(cost)) {
        match (daemon, running.iter_mut().find(|(known, _)| Some(*known) == daemon)) {
            // During a rollout two pods overlap, but only for a moment.
            (_, Some((_, largest))) => largest.to_mut().raise_to(cost),
            (Some(daemon), None) => running.push((daemon, Cow::Borrowed(cost))),
            (None, None) => {
                room.take(cost);
                overhead.static_pods = PerResource::from_fn(|resource| {
                    overhead.static_pods[resource] + cost.cpu_and_memory[resource]
                });
            }
        }
    }
    for (daemon, cost) in &running {
        room.take(cost);
        overhead.charges.push(DaemonCost {
            daemon: *daemon,
            cost: cost.cpu_and_memory,
            running: Some(cost.cpu_and_memory),
        });
    }
    for (daemon, cost) in templates {
        let place = running.iter().position(|(known, _)| *known == daemon);
        let mut extra = Cow::Borrowed(cost);
        if let Some(place) = place {
            extra.to_mut().take(&running[place].1);
        }
        // Skip a DaemonSet that does not fit on this node, so that it does not shrink other people's pods.
        if !room.holds(&extra) {
            continue;
        }
        room.take(&extra);
        match place.map(|place| &mut overhead.charges[place].cost) {
            Some(charged) => {
                *charged = PerResource::from_fn(|resource| {
                    charged[resource] + extra.cpu_and_memory[resource]
                })
            }
            None => overhead.charges.push(DaemonCost {
                daemon,
                cost: cost.cpu_and_memory,
                running: None,
            }),
        }
    }
    overhead.charges.sort_by_key(|charge| charge.daemon);
    overhead.daemon_sets = PerResource::from_fn(|resource| {
        overhead.charges.iter().map(|charge| charge.cost[resource]).sum()
    });
    (overhead, room)
}

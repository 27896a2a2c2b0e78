//! Every node that exists or could, with its room, in classes that a pod is judged against at once.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::inventory::{IdentityLabels, Inventory};
use super::launchable::{Launchable, TypeDaemon, TypeRoom};
use super::overhead::{Daemon, DaemonCost, NodeOverhead};
use super::pools::pool::{OpenEnded, Pool, PoolIndex, PoolTitle, PoolVariant};
use super::rules::Rules;
use crate::k8s::amounts::{Amounts, PerResource};
use crate::k8s::node::{Basis, Node};
use crate::k8s::well_known::{INSTANCE_TYPE, is_machine_label, is_zone_label};
use crate::k8s::{Str, quantity::Quantity};
use crate::policy::shape::Shape;

/// How many of the largest classes are kept, to name one that a clamped pod could not reach.
const LARGEST: usize = 32;

/// A node and what it can offer a pod, headroom aside.
#[derive(Clone)]
pub struct NodeInfo {
    pub node: Arc<Node>,
    pub variant: usize,
    pub room: Amounts,
    pub overhead: Arc<NodeOverhead>,
    pub is_estimate: bool,
    /// For a next node of many possible types. `room` is then the most that any of them has.
    pub launchable: Option<Arc<Launchable>>,
}

impl NodeInfo {
    /// The next node as one of its possible types, with that type's labels and room.
    pub fn as_type(&self, launchable: &Launchable, index: usize) -> Self {
        let TypeRoom { instance_type, prediction, daemon_sets, mut room } = launchable.room(index);
        room.other = launchable.devices(index);
        let mut node = Node::clone(&self.node);
        node.capacity = prediction.capacity;
        node.allocatable = Amounts {
            cpu_and_memory: prediction.allocatable,
            pods: prediction.pods,
            other: room.other.clone(),
        };
        let labels = launchable.choices.index.labels(instance_type).into_iter().collect();
        Arc::make_mut(&mut node.profile).labels.fill_from(&labels);
        let charge = |landed: &TypeDaemon| DaemonCost {
            daemon: landed.daemon,
            cost: landed.cost,
            running: None,
        };
        let charges = launchable.daemons_on(index).map(charge).collect();
        let overhead = Arc::new(NodeOverhead { charges, daemon_sets, ..NodeOverhead::default() });
        Self {
            node: Arc::new(node),
            variant: self.variant,
            room,
            overhead,
            is_estimate: self.is_estimate,
            launchable: None,
        }
    }

    /// The node as one of this daemon's own pods finds it, if the daemon is charged there.
    pub fn without_daemon(&self, daemon: usize, fleet: &Fleet) -> Option<Self> {
        let mut overhead = NodeOverhead::clone(&self.overhead);
        let position = overhead.charges.iter().position(|charge| charge.daemon == daemon)?;
        let cost = overhead.charges.remove(position).cost;
        overhead.daemon_sets =
            PerResource::from_fn(|resource| overhead.daemon_sets[resource] - cost[resource]);
        let mut room = self.room.clone();
        room.give(&Amounts { cpu_and_memory: cost, ..fleet.daemons[daemon].cost.clone() });
        Some(Self { room, overhead: Arc::new(overhead), ..self.clone() })
    }

    /// The node itself or, for a next node of many possible instance types, one node for each type.
    pub fn each_type(&self) -> Vec<Self> {
        match &self.launchable {
            Some(types) => {
                types.choices.allowed.ones().map(|index| self.as_type(types, index)).collect()
            }
            None => vec![self.clone()],
        }
    }
}

/// How suitable a node is as the basis of a node share, best first. Only the best rank in reach is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ShareRank {
    Usual,
    /// Far below most of its pool, or still to get its labels.
    Odd,
    Recorded,
    /// Its pool has had another instance type since.
    Superseded,
}

/// The nodes of one pool that have the same labels, taints and CPU, and about the same memory.
pub struct Class {
    /// The most memory first.
    pub members: Vec<usize>,
    /// Of each resource, the most room that a member has.
    pub most: Amounts,
    pub share_rank: ShareRank,
}

/// Classes or nodes by a key and its value.
#[derive(Default)]
pub struct Postings(HashMap<Str, HashMap<Str, Vec<usize>>>);

impl Postings {
    fn add(&mut self, key: &Str, value: &Str, class: usize) {
        self.0.entry(key.clone()).or_default().entry(value.clone()).or_default().push(class);
    }

    pub fn get(&self, key: &str, value: &str) -> &[usize] {
        self.0.get(key).and_then(|values| values.get(value)).map_or(&[], Vec::as_slice)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Str> {
        self.0.keys()
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &Str> {
        self.0.get(key).into_iter().flat_map(HashMap::keys)
    }

    pub fn with_any_value(&self, key: &str) -> impl Iterator<Item = &[usize]> {
        self.0.get(key).into_iter().flat_map(|values| values.values().map(Vec::as_slice))
    }
}

#[derive(Default)]
pub struct Fleet {
    /// Live nodes by name, those that report no size yet included.
    pub nodes: Vec<Arc<Node>>,
    /// Nodes that report no size, and whose pool has no other node of their type.
    pub unsized_nodes: Vec<Arc<Node>>,
    /// Live nodes by name, then each pool's next.
    pub node_infos: Vec<NodeInfo>,
    /// One for each of `node_infos`.
    pub share_ranks: Vec<ShareRank>,
    pub classes: Vec<Class>,
    pub variants: Vec<PoolVariant>,
    /// By `PoolIndex`.
    pub pools: Vec<Pool>,
    /// Those of system namespaces come first, since they get a node's resources before the others.
    pub daemons: Vec<Daemon>,
    /// All shapes, the outranked ones included.
    pub shapes: BTreeMap<Str, Arc<Shape>>,
    pub identity_labels: IdentityLabels,
    pub by_label: Postings,
    pub by_taint: Postings,
    /// Classes with no taint that keeps pods out.
    pub untainted: Vec<usize>,
    /// Classes with no reserved taint, the most memory first.
    pub largest: Vec<usize>,
    pub has_open_ended_pool: bool,
    pub gke_provisions: bool,
    /// Whether the API server runs the ExtendedResourceToleration plugin, as GKE's, EKS's and AKS's do.
    pub tolerates_devices: bool,
    /// Whether a next node may be any machine.
    any_machine: bool,
    /// Other labels that a next node may get without having them yet.
    open_labels: HashSet<Str>,
    /// Sorted: an identity label's value, and the node that has it.
    by_identity: Vec<(Str, usize)>,
}

/// Puts memory sizes into bands about 3% wide. Two close sizes may still fall into neighbouring bands.
fn size_band(memory: Quantity) -> (u32, i128) {
    let shift = memory.millis().max(1).ilog2().saturating_sub(5);
    (shift, memory.millis() >> shift)
}

impl Fleet {
    pub fn new(
        inventory: &Inventory,
        rules: &Rules,
        pools: Vec<PoolVariant>,
        daemons: Vec<Daemon>,
        node_infos: Vec<NodeInfo>,
    ) -> Self {
        let is_unknown = |node: &&Arc<Node>| {
            let name = node.profile.pool_label.as_ref().map(|(_, name)| name);
            let is_like = |pool: &PoolVariant| {
                let types = pool.instance_type().zip(node.label(INSTANCE_TYPE));
                Some(&pool.name) == name && types.is_none_or(|(known, own)| known == own)
            };
            !node.has_size() && !pools.iter().any(is_like)
        };
        let mut fleet = Self {
            nodes: inventory.nodes.values().cloned().collect(),
            unsized_nodes: inventory.nodes.values().filter(is_unknown).cloned().collect(),
            has_open_ended_pool: pools.iter().any(|pool| pool.open_ended.is_some()),
            pools: Pool::of(&pools),
            gke_provisions: pools.iter().any(|pool| pool.open_ended == Some(OpenEnded::Gke)),
            variants: pools,
            daemons,
            node_infos,
            shapes: inventory.shapes.clone(),
            identity_labels: inventory.identity_labels.clone(),
            ..Self::default()
        };
        fleet.classify();
        fleet.index(rules);
        fleet
    }

    fn rank_for_shares(&self) -> Vec<ShareRank> {
        // A record with no time is of a pool that has only just emptied.
        let emptied = |pool: &PoolVariant| {
            pool.records().map(|record| record.empty_since.unwrap_or(jiff::Timestamp::MAX)).max()
        };
        let mut groups = HashMap::<PoolIndex, (Vec<Quantity>, _)>::default();
        for pool in &self.variants {
            let (rooms, last_emptied) = groups.entry(pool.pool).or_default();
            match pool.basis {
                Basis::Recorded => *last_emptied = emptied(pool).max(*last_emptied),
                _ => rooms.extend(
                    self.members(pool)
                        .filter(|info| info.node.has_size())
                        .map(|info| info.room.cpu_and_memory.memory),
                ),
            }
        }
        for (rooms, _) in groups.values_mut() {
            rooms.sort_unstable();
        }
        let rank = |info: &NodeInfo| {
            let pool = self.variant_of(info);
            let (rooms, last_emptied) = &groups[&pool.pool];
            match pool.basis {
                Basis::Recorded if emptied(pool) < *last_emptied => ShareRank::Superseded,
                Basis::Recorded => ShareRank::Recorded,
                Basis::Live if pool.id.is_none() && !info.node.is_settled() => ShareRank::Odd,
                _ if rooms.get(rooms.len() / 2).is_some_and(|median| {
                    info.room.cpu_and_memory.memory < median.band_floor()
                }) =>
                {
                    ShareRank::Odd
                }
                _ => ShareRank::Usual,
            }
        };
        self.node_infos.iter().map(rank).collect()
    }

    fn classify(&mut self) {
        let mut known = HashMap::default();
        let ranks = self.rank_for_shares();
        for (index, NodeInfo { node, variant: pool, room, .. }) in
            self.node_infos.iter().enumerate()
        {
            // A next node has open labels of its own, so it is a class by itself.
            let alone = node.open.is_some().then_some(index);
            let likeness = (
                node.profile_id(),
                *pool,
                alone,
                room.cpu_and_memory.cpu,
                size_band(room.cpu_and_memory.memory),
                ranks[index],
            );
            let class = *known.entry(likeness).or_insert(self.classes.len());
            if class == self.classes.len() {
                self.classes.push(Class {
                    members: Vec::new(),
                    most: room.clone(),
                    share_rank: ranks[index],
                });
            }
            self.classes[class].most.raise_to(room);
            self.classes[class].members.push(index);
        }
        self.share_ranks = ranks;
        for class in &mut self.classes {
            class
                .members
                .sort_by_key(|index| Reverse(self.node_infos[*index].room.cpu_and_memory.memory));
        }
    }

    fn index(&mut self, rules: &Rules) {
        for (index, class) in self.classes.iter().enumerate() {
            let profile = &self.node_infos[class.members[0]].node.profile;
            for (key, value) in profile.labels.iter() {
                self.by_label.add(key, value, index);
            }
            for taint in &profile.taints {
                self.by_taint.add(&taint.key, &taint.value, index);
            }
            if !profile.taints.iter().any(|taint| taint.keeps_pods_out()) {
                self.untainted.push(index);
            }
            // Leave out reserved and dedicated nodes: a pod is not expected to reach them, and must
            // not be told of them.
            if !profile.taints.iter().any(|taint| rules.is_restricted(taint)) {
                self.largest.push(index);
            }
        }
        self.largest.sort_by_key(|class| Reverse(self.classes[*class].most.cpu_and_memory.memory));
        self.largest.dedup_by_key(|class| self.node_infos[self.classes[*class].members[0]].variant);
        self.largest.truncate(LARGEST);
        for (index, info) in self.node_infos.iter().enumerate() {
            if let Some(open) = &info.node.open {
                self.any_machine |= open.any_machine;
                let keys = open.requirements.iter().map(|bound| &bound.key);
                self.open_labels.extend(keys.filter(|key| info.node.label(key).is_none()).cloned());
            }
            let own = info.node.identity.iter();
            let written = info.node.open.iter().flat_map(|_| info.node.profile.labels.iter());
            let identity = own.chain(written.filter(|(key, _)| self.identity_labels.contains(key)));
            self.by_identity.extend(identity.map(|(_, value)| (value.clone(), index)));
        }
        self.by_identity.sort_unstable();
        let managed = [
            "cloud.google.com/gke-",
            "eks.amazonaws.com/",
            "alpha.eksctl.io/",
            "kubernetes.azure.com/",
        ];
        self.tolerates_devices =
            self.by_label.keys().any(|key| managed.iter().any(|prefix| key.starts_with(prefix)));
    }

    /// Whether `by_label` lists every class that has, or may get, this label.
    pub fn is_indexed(&self, key: &str) -> bool {
        let is_open = is_zone_label(key)
            || self.open_labels.contains(key)
            || self.any_machine && is_machine_label(key);
        !is_open && !self.identity_labels.contains(key)
    }

    pub fn variant_of(&self, info: &NodeInfo) -> &PoolVariant {
        &self.variants[info.variant]
    }

    pub fn title_of(&self, info: &NodeInfo) -> PoolTitle {
        let mut title = self.variant_of(info).title();
        title.is_estimate = info.is_estimate;
        if self.variant_of(info).basis == Basis::Found {
            title.instance_type = info.node.label(INSTANCE_TYPE).cloned();
        }
        title
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        let index = self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()?;
        Some(&self.nodes[index])
    }

    /// The index in `node_infos` of the live node with this name.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        let order =
            |info: &NodeInfo| (info.node.basis, info.node.name.as_str()).cmp(&(Basis::Live, name));
        self.node_infos.binary_search_by(order).ok()
    }

    /// The index as its pool holds it, so that one node can be borrowed as a list.
    pub fn member_index(&self, index: usize) -> &usize {
        let members = &self.variant_of(&self.node_infos[index]).members;
        &members[members.partition_point(|member| *member < index)]
    }

    /// The nodes that have this value in any identity label.
    pub fn with_identity<'a>(&'a self, value: &'a Str) -> impl Iterator<Item = usize> {
        let from =
            &self.by_identity[self.by_identity.partition_point(|(known, _)| known < value)..];
        from.iter().take_while(move |(known, _)| known == value).map(|(_, index)| *index)
    }

    /// A node that stands for its whole class in all but room and identity.
    pub fn sample(&self, class: usize) -> &NodeInfo {
        &self.node_infos[self.classes[class].members[0]]
    }

    /// The pool's live nodes and its next.
    pub fn members<'a>(
        &'a self,
        pool: &'a PoolVariant,
    ) -> impl Iterator<Item = &'a NodeInfo> + Clone {
        pool.members.iter().map(|index| &self.node_infos[*index])
    }

    /// The pool's live nodes or, with none, its next.
    pub fn present<'a>(
        &'a self,
        pool: &'a PoolVariant,
    ) -> impl Iterator<Item = &'a NodeInfo> + Clone {
        pool.members[pool.present()].iter().map(|index| &self.node_infos[*index])
    }
}

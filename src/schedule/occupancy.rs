//! The pods on each node.

use std::cmp::Reverse;
use std::{collections::BTreeMap, sync::OnceLock};

use foldhash::HashSet;

use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::{amounts::Amounts, meta::Key, node::Basis, node::Node, pod::Pod};

pub struct BoundPod<'a> {
    pub key: &'a Key,
    pub pod: &'a Pod,
    pub node: &'a Node,
    pub held: Amounts,
}

/// Pods that are taken to have left.
pub type Absent = HashSet<Key>;

pub struct Occupancy<'a> {
    pub view: &'a View,
    pub workloads: &'a Workloads,
    /// In the order of the fleet's live nodes, as is `free`. Both are empty for empty nodes.
    by_node: Vec<Vec<BoundPod<'a>>>,
    free: Vec<Amounts>,
    /// What is held by pods that are known only from the view's totals. Empty if there are none.
    unnamed: Vec<Amounts>,
    /// The pods that have a required anti-affinity, by node and position.
    repelling: Vec<(usize, usize)>,
    /// Pending pods for which the scheduler is clearing a node.
    nominated: BTreeMap<usize, Vec<BoundPod<'a>>>,
    pub lowest_priority: i32,
    /// The cached results of `roomiest`, by pool.
    roomiest: OnceLock<Vec<Vec<usize>>>,
}

impl<'a> Occupancy<'a> {
    /// Nodes that have only their DaemonSets and static pods.
    pub fn empty(view: &'a View, workloads: &'a Workloads) -> Self {
        Self {
            view,
            workloads,
            by_node: Vec::new(),
            free: Vec::new(),
            unnamed: Vec::new(),
            repelling: Vec::new(),
            nominated: BTreeMap::new(),
            lowest_priority: i32::MAX,
            roomiest: OnceLock::new(),
        }
    }

    pub fn with_running_pods(view: &'a View, workloads: &'a Workloads) -> Self {
        if workloads.pods.is_empty() {
            return Self::empty(view, workloads);
        }
        Self::with_named_pods(view, workloads)
    }

    fn with_named_pods(view: &'a View, workloads: &'a Workloads) -> Self {
        let infos = &view.fleet.node_infos;
        let mut all = Self::empty(view, workloads);
        for info in infos.iter().take_while(|info| info.node.basis == Basis::Live) {
            all.free.push(info.node.allocatable.clone());
            all.by_node.push(Vec::new());
        }
        for (key, pod) in workloads.pods.iter().filter(|(_, pod)| !pod.finished) {
            let bound_to = &pod.spec.placement.node_name;
            let details = pod.details();
            let name = if bound_to.is_empty() { &details.status.nominated_node } else { bound_to };
            let Some(index) = view.fleet.index_of(name) else { continue };
            let bound = BoundPod {
                key,
                pod,
                node: &infos[index].node,
                held: details.status.held(&pod.spec.sizes),
            };
            if bound_to.is_empty() {
                all.nominated.entry(index).or_default().push(bound);
                continue;
            }
            if !details.anti_affinity.is_empty() {
                all.repelling.push((index, all.by_node[index].len()));
            }
            all.lowest_priority = all.lowest_priority.min(workloads.priority(pod));
            all.free[index].take(&bound.held);
            all.by_node[index].push(bound);
        }
        all
    }

    /// As `serve` has it: what is free comes from the view's totals, and only the pods in
    /// `workloads` are known by name.
    pub fn with_totals(view: &'a View, workloads: &'a Workloads) -> Self {
        let Some(totals) = &view.pod_totals else { return Self::empty(view, workloads) };
        let mut all = Self::with_named_pods(view, workloads);
        for (index, free) in all.free.iter_mut().enumerate() {
            let mut unnamed = totals.bound.on(&view.fleet.node_infos[index].node.name);
            all.by_node[index].iter().for_each(|named| unnamed.take(&named.held));
            free.take(&unnamed);
            all.unnamed.push(unnamed);
        }
        all
    }

    pub fn has_pods(&self) -> bool {
        !self.free.is_empty()
    }

    /// The pods on a node, by its index in the fleet. A next node has none.
    pub fn on<'b>(
        &'b self,
        node: usize,
        absent: &'b Absent,
    ) -> impl Iterator<Item = &'b BoundPod<'a>> {
        self.by_node.get(node).into_iter().flatten().filter(|bound| !absent.contains(bound.key))
    }

    pub fn nominated_to(&self, node: usize) -> &[BoundPod<'a>] {
        self.nominated.get(&node).map_or(&[], Vec::as_slice)
    }

    pub fn all<'b>(&'b self, absent: &'b Absent) -> impl Iterator<Item = &'b BoundPod<'a>> {
        self.by_node.iter().flatten().filter(|bound| !absent.contains(bound.key))
    }

    pub fn repelling<'b>(&'b self, absent: &'b Absent) -> impl Iterator<Item = &'b BoundPod<'a>> {
        let bound_pods =
            self.repelling.iter().map(|(node, position)| &self.by_node[*node][*position]);
        bound_pods.filter(|bound| !absent.contains(bound.key))
    }

    /// None for a next node, and for empty nodes.
    pub fn free_on(&self, node: usize, absent: &Absent) -> Option<Amounts> {
        let mut free = self.free.get(node)?.clone();
        if !absent.is_empty() && self.by_node[node].iter().any(|bound| absent.contains(bound.key)) {
            free = self.view.fleet.node_infos[node].node.allocatable.clone();
            self.on(node, absent).for_each(|bound| free.take(&bound.held));
            if let Some(unnamed) = self.unnamed.get(node) {
                free.take(unnamed);
            }
        }
        Some(free)
    }

    /// The pool's nodes, skipping one if a similar one has at least as much free of every resource.
    /// A pod that only minds room fits one of these if it fits any, so it is not tried on every node.
    pub fn roomiest(&self, pool: usize) -> &[usize] {
        let fleet = &self.view.fleet;
        let free = |node: usize| self.free.get(node).unwrap_or(&fleet.node_infos[node].room);
        let outdoes = |better: usize, worse: usize| {
            let a = &fleet.node_infos[better];
            let b = &fleet.node_infos[worse];
            !self.nominated.contains_key(&better)
                && a.node.transient_taints == b.node.transient_taints
                && a.room.holds(&b.room)
                && free(better).holds(free(worse))
        };
        let by_pool = self.roomiest.get_or_init(|| {
            let mut by_pool = vec![Vec::new(); fleet.variants.len()];
            for class in &fleet.classes {
                let mut members = class.members.clone();
                let mut kept = Vec::new();
                members.sort_by_key(|node| {
                    Reverse((free(*node).cpu_and_memory.memory, free(*node).cpu_and_memory.cpu))
                });
                for node in members {
                    if !kept.iter().any(|better| outdoes(*better, node)) {
                        kept.push(node);
                    }
                }
                by_pool[fleet.node_infos[class.members[0]].variant].extend(kept);
            }
            by_pool
        });
        &by_pool[pool]
    }
}

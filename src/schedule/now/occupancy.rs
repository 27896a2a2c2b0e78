//! The pods on each node.

use foldhash::HashSet;

use crate::cluster::{view::View, workloads::Workloads};
use crate::k8s::{amounts::Amounts, meta::Key, node::Basis, node::Node, pod::Pod};

pub struct Resident<'a> {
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
    /// In the order of the fleet's live nodes.
    by_node: Vec<Vec<Resident<'a>>>,
    free: Vec<Amounts>,
    /// Those that have a required anti-affinity, by node and position.
    repelling: Vec<(usize, usize)>,
    /// Pending pods for which the scheduler is clearing a node.
    pub nominated: Vec<Resident<'a>>,
}

impl<'a> Occupancy<'a> {
    pub fn new(view: &'a View, workloads: &'a Workloads) -> Self {
        let infos = &view.fleet.node_infos;
        let live = infos.iter().take_while(|info| info.node.basis == Basis::Live);
        let mut free: Vec<_> = live.map(|info| info.node.allocatable.clone()).collect();
        let mut by_node: Vec<Vec<_>> = free.iter().map(|_| Vec::new()).collect();
        let (mut repelling, mut nominated) = (Vec::new(), Vec::new());
        for (key, pod) in workloads.pods.iter().filter(|(_, pod)| !pod.finished) {
            let (bound_to, details) = (&pod.spec.placement.node_name, pod.details());
            let name = if bound_to.is_empty() { &details.nominated_node } else { bound_to };
            let Some(index) = view.fleet.index_of(name) else { continue };
            let resident = Resident {
                key,
                pod,
                node: &infos[index].node,
                held: details.held(&pod.spec.sizes),
            };
            if bound_to.is_empty() {
                nominated.push(resident);
                continue;
            }
            if !details.anti_affinity.is_empty() {
                repelling.push((index, by_node[index].len()));
            }
            free[index].take(&resident.held);
            by_node[index].push(resident);
        }
        Self { view, workloads, by_node, free, repelling, nominated }
    }

    pub fn has_pods(&self) -> bool {
        !self.workloads.pods.is_empty()
    }

    /// Of a node by its index in the fleet. A next node has none.
    pub fn on<'b>(
        &'b self,
        node: usize,
        absent: &'b Absent,
    ) -> impl Iterator<Item = &'b Resident<'a>> {
        self.by_node
            .get(node)
            .into_iter()
            .flatten()
            .filter(|resident| !absent.contains(resident.key))
    }

    pub fn all<'b>(&'b self, absent: &'b Absent) -> impl Iterator<Item = &'b Resident<'a>> {
        self.by_node.iter().flatten().filter(|resident| !absent.contains(resident.key))
    }

    pub fn repelling<'b>(&'b self, absent: &'b Absent) -> impl Iterator<Item = &'b Resident<'a>> {
        let residents =
            self.repelling.iter().map(|(node, position)| &self.by_node[*node][*position]);
        residents.filter(|resident| !absent.contains(resident.key))
    }

    /// None for a next node, and for a state that has no pods.
    pub fn free_on(&self, node: usize, absent: &Absent) -> Option<Amounts> {
        let free = self.free.get(node).filter(|_| self.has_pods())?;
        if absent.is_empty() {
            return Some(free.clone());
        }
        let mut free = self.view.fleet.node_infos[node].node.allocatable.clone();
        self.on(node, absent).for_each(|resident| free.take(&resident.held));
        Some(free)
    }
}

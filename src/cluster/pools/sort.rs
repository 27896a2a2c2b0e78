//! Sorts live nodes and descriptions into pools.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::next_node::{Evidence, Member, NextNode, is_of_type};
use super::pool::{GroupId, OpenEnded, Pool};
use crate::cluster::{inventory::Inventory, settings::Settings};
use crate::k8s::node::{Basis, Node, PoolId};
use crate::k8s::well_known::{GKE_POOL, is_zone_label};
use crate::k8s::{Str, amounts::Resource};
use crate::policy::shape::Shape;

#[derive(Default)]
pub struct Pools {
    pub pools: Vec<Pool>,
    /// The live nodes by name, then the next ones.
    pub members: Vec<Member>,
    by_id: HashMap<PoolId, usize>,
    groups: HashMap<GroupName, GroupId>,
}

/// A pool's name, and whether it is Karpenter's.
type GroupName = (Str, bool);

fn group_name(id: &PoolId) -> GroupName {
    (id.name.clone(), id.karpenter)
}

/// What describes one pool, of any instance type.
#[derive(Default)]
struct Descriptions<'a> {
    declared: Vec<&'a Arc<Shape>>,
    records: Vec<&'a Arc<Shape>>,
}

impl Pools {
    pub fn new(inventory: &Inventory, settings: &Settings) -> Self {
        let mut pools = Self::default();
        // A node that has registered but reported nothing would make its whole pool look empty.
        let live = pools.sort_live(inventory.nodes.values().filter(|node| node.has_size()));
        let mut settled = HashMap::<GroupId, Vec<&Member>>::default();
        for member in live.iter().filter(|member| member.node.is_settled()) {
            settled.entry(pools.pools[member.pool].group).or_default().push(member);
        }

        let mut described = BTreeMap::<GroupName, Descriptions>::new();
        for shape in inventory.shapes.values() {
            let Some(id) = shape.node.profile.pool() else {
                pools.add_next(shape, None, &Evidence::default());
                continue;
            };
            let descriptions = described.entry(group_name(&id)).or_default();
            match shape.node.basis {
                Basis::Recorded => descriptions.records.push(shape),
                _ => descriptions.declared.push(shape),
            }
        }
        for (name, Descriptions { declared, records }) in &described {
            let settled = pools.groups.get(name).and_then(|group| settled.remove(group));
            let evidence =
                Evidence { settled: settled.unwrap_or_default(), records: records.clone() };
            // A record yields to what is declared, and then serves only as evidence.
            for shape in if declared.is_empty() { records } else { declared } {
                pools.add_next(shape, shape.node.profile.pool(), &evidence);
            }
        }
        pools.members.splice(..0, live);
        for (index, member) in pools.members.iter().enumerate() {
            pools.pools[member.pool].members.push(index);
        }
        for pool in &mut pools.pools {
            let descriptions = pool.id.as_ref().and_then(|id| described.get(&group_name(id)));
            let is_declared = descriptions.is_some_and(|all| !all.declared.is_empty());
            let node = &pools.members[pool.members[0]].node;
            pool.may_add_zones = pool.id.is_some() && !is_declared;
            pool.open_ended = open_ended(pool, node, is_declared, settings);
            if pool.live_nodes > 0
                && let Some(Descriptions { declared, records }) = descriptions
            {
                let all = declared.iter().chain(records).copied();
                pool.shapes = all.filter(|shape| is_of_type(&shape.node, node)).cloned().collect();
            }
        }
        pools
    }

    /// The pool of this id, which is new if there is none or if the id is not known.
    fn pool_for(&mut self, node: &Node, id: Option<PoolId>) -> usize {
        let index = self.pools.len();
        let mut group = GroupId(index);
        if let Some(id) = &id {
            let known = *self.by_id.entry(id.clone()).or_insert(index);
            if known != index {
                return known;
            }
            group = *self.groups.entry(group_name(id)).or_insert(group);
        }
        self.pools.push(Pool {
            group,
            name: id.as_ref().map_or(&node.name, |id| &id.name).clone(),
            id,
            basis: node.basis,
            open_ended: None,
            may_add_zones: false,
            members: Vec::new(),
            live_nodes: 0,
            shapes: Vec::new(),
        });
        index
    }

    /// Nodes with no pool label are a pool where their labels, taints and size agree.
    fn sort_live<'a>(&mut self, nodes: impl Iterator<Item = &'a Arc<Node>>) -> Vec<Member> {
        let mut unlabelled = HashMap::<_, Vec<(&Node, usize)>>::default();
        let mut members = Vec::new();
        for node in nodes {
            let pool = if let Some(id) = node.profile.pool() {
                self.pool_for(node, Some(id))
            } else {
                let labels = node.profile.labels.filtered(|key| !is_zone_label(key));
                let alike = unlabelled.entry((labels, &node.profile.taints)).or_default();
                let known = alike.iter().find(|(first, _)| is_of_like_size(first, node));
                known.map(|(_, pool)| *pool).unwrap_or_else(|| {
                    let pool = self.pool_for(node, None);
                    alike.push((node, pool));
                    pool
                })
            };
            self.pools[pool].live_nodes += 1;
            members.push(Member { node: Arc::clone(node), pool, like: None, is_estimate: false });
        }
        members
    }

    fn add_next(&mut self, shape: &Arc<Shape>, id: Option<PoolId>, evidence: &Evidence) {
        if shape.spec.max_nodes == Some(0) {
            return;
        }
        let NextNode { node, like, record, is_estimate } =
            evidence.next_node(&shape.node, shape.spec.machine.is_some());
        let pool = like.map_or_else(|| self.pool_for(&node, id), |live| live.pool);
        let shapes = &mut self.pools[pool].shapes;
        shapes.push(Arc::clone(shape));
        shapes.extend(record.filter(|record| record.node.name != shape.node.name).cloned());
        let like = like.map(|live| live.node.name.clone());
        self.members.push(Member { node: Arc::new(node), pool, like, is_estimate });
    }
}

fn is_of_like_size(a: &Node, b: &Node) -> bool {
    Resource::ALL
        .iter()
        .all(|resource| a.allocatable.main[*resource].is_near(b.allocatable.main[*resource]))
}

fn open_ended(
    pool: &Pool,
    node: &Node,
    is_declared: bool,
    settings: &Settings,
) -> Option<OpenEnded> {
    // Auto-provisioning names its pools so, and Autopilot its nodes.
    let is_provisioned = pool.name.starts_with("nap-") || node.name.starts_with("gk3-");
    if settings.open_ended_pools.iter().any(|glob| glob.matches(&pool.name)) {
        Some(OpenEnded::Named)
    } else if is_provisioned && node.label(GKE_POOL).is_some() {
        Some(OpenEnded::Gke)
    } else if !is_declared && pool.id.as_ref().is_some_and(|id| id.karpenter) {
        Some(OpenEnded::Karpenter)
    } else {
        None
    }
}

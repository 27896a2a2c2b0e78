//! Sorts live nodes and descriptions into pools.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::next_node::{NextNode, PoolEvidence, PoolNode, is_of_type};
use super::pool::{OpenEnded, PoolIndex, PoolVariant};
use super::{found::FoundPool, found::TypeChoices, provisioners};
use crate::cluster::{inventory::Inventory, settings::Settings};
use crate::k8s::node::{Basis, Node, PoolId};
use crate::k8s::well_known::{GKE_POOL, KARPENTER_POOL, MACHINE_GROUP, is_zone_label};
use crate::k8s::{Str, amounts::Resource};
use crate::policy::shape::Shape;

#[derive(Default)]
pub struct Pools {
    pub pools: Vec<PoolVariant>,
    /// The live nodes by name, then the next ones.
    pub members: Vec<PoolNode>,
    by_id: HashMap<PoolId, usize>,
    groups: HashMap<GroupName, PoolIndex>,
    group_count: usize,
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
    found: Vec<FoundPool>,
    records: Vec<&'a Arc<Shape>>,
}

impl Descriptions<'_> {
    fn is_bounded(&self) -> bool {
        !self.declared.is_empty() || !self.found.is_empty()
    }

    /// Whether only records are left of a NodePool or a machine group. Nothing would add its node.
    fn is_deleted(&self, inventory: &Inventory) -> bool {
        let had_provisioner = |record: &&Arc<Shape>| match &record.node.profile.pool_label {
            Some((key, _)) if key == KARPENTER_POOL => inventory.knows_node_pools,
            Some((key, _)) => key == MACHINE_GROUP,
            None => false,
        };
        !self.is_bounded() && self.records.iter().all(had_provisioner)
    }

    /// Shapes of one pool each give the whole pool's maximum.
    fn max_nodes(&self) -> Option<u32> {
        let declared = self.declared.iter().filter_map(|shape| shape.spec.max_nodes).max();
        declared.or_else(|| self.found.iter().filter_map(|found| found.max_nodes).max())
    }
}

impl Pools {
    pub fn new(inventory: &Inventory, settings: &Settings) -> Self {
        let mut pools = Self::default();
        let nodes = provisioners::live_nodes(inventory);
        let live = pools.sort_live(nodes.iter());
        let mut settled = HashMap::<PoolIndex, Vec<&PoolNode>>::default();
        for member in live.iter().filter(|member| member.node.is_settled()) {
            settled.entry(pools.pools[member.variant].pool).or_default().push(member);
        }

        let mut described = BTreeMap::<GroupName, Descriptions>::new();
        for found in provisioners::pools(inventory, settings, &nodes) {
            if let Some(id) = found.node.profile.pool() {
                described.entry(group_name(&id)).or_default().found.push(found);
            }
        }
        for shape in inventory.shapes.values() {
            let Some(id) = provisioners::as_declared(inventory, &shape.node).profile.pool() else {
                pools.add_shape(shape, &shape.node, &PoolEvidence::default());
                continue;
            };
            let descriptions = described.entry(group_name(&id)).or_default();
            match shape.node.basis {
                Basis::Recorded => descriptions.records.push(shape),
                _ => descriptions.declared.push(shape),
            }
        }
        for (name, descriptions) in &described {
            let has_nodes = pools.groups.contains_key(name);
            if !has_nodes && descriptions.is_deleted(inventory) {
                continue;
            }
            let settled = pools.groups.get(name).and_then(|group| settled.remove(group));
            let evidence = PoolEvidence {
                settled: settled.unwrap_or_default(),
                records: descriptions.records.clone(),
            };
            pools.add_next_nodes(descriptions, &evidence, inventory);
        }
        pools.members.splice(..0, live);
        for (index, member) in pools.members.iter().enumerate() {
            pools.pools[member.variant].members.push(index);
        }
        for pool in &mut pools.pools {
            let descriptions = pool.id.as_ref().and_then(|id| described.get(&group_name(id)));
            let is_bounded = descriptions.is_some_and(Descriptions::is_bounded);
            let first = &pools.members[pool.members[0]];
            pool.is_described = is_bounded || pool.basis == Basis::Declared;
            pool.may_add_zones = pool.id.is_some() && !is_bounded;
            pool.open_ended = open_ended(pool, first, is_bounded, settings);
            pool.max_nodes = descriptions.and_then(Descriptions::max_nodes);
            if pool.live_nodes > 0
                && let Some(Descriptions { declared, records, .. }) = descriptions
            {
                let all = declared.iter().chain(records).copied();
                pool.shapes =
                    all.filter(|shape| is_of_type(&shape.node, &first.node)).cloned().collect();
            }
        }
        pools
    }

    /// What is declared outranks what is found, and a record then serves only as evidence.
    fn add_next_nodes(
        &mut self,
        descriptions: &Descriptions,
        evidence: &PoolEvidence,
        inventory: &Inventory,
    ) {
        let Descriptions { declared, found, records } = descriptions;
        for shape in declared {
            let mut node = provisioners::as_declared(inventory, &shape.node);
            if let Some(found) = found.first() {
                node = with_size_of(&found.node, &node);
            }
            self.add_shape(shape, &node, evidence);
        }
        for pool in found.iter().filter(|pool| declared.is_empty() && pool.max_nodes != Some(0)) {
            let mut next = evidence.next_node(&pool.node, pool.types.is_none());
            // Auto Mode's reservation is not published.
            next.is_estimate |= pool.types.as_ref().is_some_and(|types| types.kubelet.is_auto_mode);
            let settled = evidence.settled.iter().map(|member| &*member.node);
            let real_nodes = settled.chain(evidence.records.iter().map(|record| &record.node));
            self.add_next(next, pool.types.clone().map(|types| types.measured_on(real_nodes)));
        }
        if !descriptions.is_bounded() {
            for record in records.iter() {
                self.add_shape(record, &record.node, evidence);
            }
        }
    }

    /// The pool of this id, which is new if there is none or if the id is not known.
    fn pool_for(&mut self, node: &Node, id: Option<PoolId>) -> usize {
        let index = self.pools.len();
        let mut group = PoolIndex(self.group_count);
        if let Some(id) = &id {
            let known = *self.by_id.entry(id.clone()).or_insert(index);
            if known != index {
                return known;
            }
            group = *self.groups.entry(group_name(id)).or_insert(group);
        }
        self.group_count = self.group_count.max(group.0 + 1);
        self.pools.push(PoolVariant {
            pool: group,
            name: id.as_ref().map_or(&node.name, |id| &id.name).clone(),
            id,
            basis: node.basis,
            open_ended: None,
            may_add_zones: false,
            is_described: false,
            members: Vec::new(),
            live_nodes: 0,
            max_nodes: None,
            shapes: Vec::new(),
        });
        index
    }

    /// Nodes with no pool label are a pool where their labels, taints and size agree.
    fn sort_live<'a>(&mut self, nodes: impl Iterator<Item = &'a Arc<Node>>) -> Vec<PoolNode> {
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
            members.push(PoolNode {
                node: Arc::clone(node),
                variant: pool,
                like: None,
                is_estimate: false,
                types: None,
            });
        }
        members
    }

    fn add_shape(&mut self, shape: &Arc<Shape>, described: &Node, evidence: &PoolEvidence) {
        if shape.spec.max_nodes != Some(0) {
            let pool =
                self.add_next(evidence.next_node(described, shape.spec.machine.is_some()), None);
            let shapes = &mut self.pools[pool].shapes;
            shapes.retain(|known| known.node.name != shape.node.name);
            shapes.push(Arc::clone(shape));
        }
    }

    fn add_next(&mut self, next: NextNode, types: Option<TypeChoices>) -> usize {
        let NextNode { node, like, record, is_estimate } = next;
        // Do not take the size from a live node: Karpenter uses its own prediction, whatever its nodes have.
        let like = if types.is_some() { None } else { like };
        let pool =
            like.map_or_else(|| self.pool_for(&node, node.profile.pool()), |live| live.variant);
        self.pools[pool].shapes.extend(record.cloned());
        let like = like.map(|live| live.node.name.clone());
        self.members.push(PoolNode {
            node: Arc::new(node),
            variant: pool,
            like,
            is_estimate,
            types,
        });
        pool
    }
}

/// A provisioner's template says where its nodes go, and a declared shape how large they are.
fn with_size_of(template: &Node, declared: &Node) -> Node {
    let mut node = Node {
        profile: Arc::clone(&template.profile),
        open: template.open.clone(),
        ..declared.clone()
    };
    Arc::make_mut(&mut node.profile).labels.fill_from(&declared.profile.labels);
    if let (Some(open), Some(own)) = (&mut node.open, &declared.open)
        && !own.zones.is_empty()
    {
        open.zones.clone_from(&own.zones);
    }
    node
}

fn is_of_like_size(a: &Node, b: &Node) -> bool {
    Resource::ALL.iter().all(|resource| {
        a.allocatable.cpu_and_memory[*resource].is_near(b.allocatable.cpu_and_memory[*resource])
    })
}

fn open_ended(
    pool: &PoolVariant,
    first: &PoolNode,
    is_bounded: bool,
    settings: &Settings,
) -> Option<OpenEnded> {
    let node = &first.node;
    // Auto-provisioning names its pools so, and Autopilot its nodes.
    let is_provisioned = pool.name.starts_with("nap-") || node.name.starts_with("gk3-");
    if settings.open_ended_pools.iter().any(|glob| glob.matches(&pool.name)) {
        Some(OpenEnded::Named)
    } else if is_provisioned && node.label(GKE_POOL).is_some() {
        Some(OpenEnded::Gke)
    } else if !node.has_size() && first.types.is_none() {
        Some(OpenEnded::UnknownSize)
    } else if !is_bounded && pool.is_karpenters() {
        Some(OpenEnded::Karpenter)
    } else {
        None
    }
}

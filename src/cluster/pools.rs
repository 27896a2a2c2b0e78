//! Sorts live nodes and shapes into pools.

use std::collections::{BTreeMap, HashMap};
use std::{fmt, sync::Arc};

use crate::k8s::amounts::Resource;
use crate::k8s::node::{Basis, Node, NodeProfile, PoolId, is_zone_label};
use crate::k8s::{Str, map::Labels, toleration::Taint};
use crate::policy::shape::{Record, Shape};

pub struct Pool {
    /// Its place among the fleet's pools.
    pub index: usize,
    /// The pool label's value; without one, the name of the shape or of the first node.
    pub name: Str,
    pub id: Option<PoolId>,
    pub basis: Basis,
    /// Karpenter may add a node of any size to it.
    pub open_ended: bool,
    /// Indexes into the fleet's nodes.
    pub members: Vec<usize>,
    /// The pool's records, and the declared shapes that its live nodes outrank.
    shapes: Vec<Arc<Shape>>,
}

impl Pool {
    /// What ran on the pool when it last had nodes.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.shapes.iter().filter_map(|shape| shape.spec.record.as_ref())
    }

    /// The declared shapes that the pool's live nodes outrank.
    pub fn declared(&self) -> impl Iterator<Item = &Arc<Shape>> {
        self.shapes.iter().filter(|shape| shape.node.basis == Basis::Declared)
    }

    pub fn title(&self) -> PoolTitle {
        let noun = match (self.basis, &self.id, self.members.len()) {
            (Basis::Live, None, 1) => "node",
            (Basis::Live, None, _) => "nodes like",
            (Basis::Live, Some(_), _) => "pool",
            (Basis::Declared, ..) => "declared pool",
            (Basis::Recorded, ..) => "recorded pool",
        };
        let instance_type = self.id.as_ref().and_then(|id| id.instance_type.clone());
        PoolTitle { noun, name: self.name.clone(), instance_type }
    }
}

/// How a message names a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolTitle {
    noun: &'static str,
    name: Str,
    instance_type: Option<Str>,
}

impl fmt::Display for PoolTitle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.noun, self.name)?;
        match &self.instance_type {
            Some(name) => write!(f, " ({name})"),
            None => Ok(()),
        }
    }
}

/// Whether two descriptions may be of the same nodes.
fn overlap(a: &PoolId, b: &PoolId) -> bool {
    // A Karpenter pool has many types, so a shape that names none is its upper bound, and no
    // small node that happens to be up may stand in for that.
    let is_vague = !a.karpenter && (a.instance_type.is_none() || b.instance_type.is_none());
    a.name == b.name
        && a.karpenter == b.karpenter
        && (is_vague || a.instance_type == b.instance_type)
}

#[derive(Default)]
pub struct Pools {
    pub pools: Vec<Pool>,
    /// Each node with the index of its pool: the live ones in the order given, then the shapes.
    pub nodes: Vec<(Arc<Node>, usize)>,
    by_name: HashMap<Str, Vec<usize>>,
}

/// Where the nodes of one profile go.
#[derive(Clone, Copy)]
enum Home {
    Pool(usize),
    /// Unlabelled nodes that are alike but for their size.
    Family(usize),
}

impl Pools {
    pub fn new<'a>(
        live: impl Iterator<Item = &'a Arc<Node>>,
        shapes: &BTreeMap<Str, Arc<Shape>>,
    ) -> Self {
        let mut pools = Self::default();
        pools.add_live(live);
        for basis in [Basis::Declared, Basis::Recorded] {
            shapes
                .values()
                .filter(|shape| shape.node.basis == basis)
                .for_each(|shape| pools.add_shape(shape));
        }
        // A declared shape that live nodes outrank still says that the pool has a bound.
        let declared = shapes.values().filter(|shape| shape.node.basis == Basis::Declared);
        for id in declared.filter_map(|shape| shape.node.profile.pool()).filter(|id| id.karpenter) {
            for index in pools.by_name.get(&id.name).into_iter().flatten() {
                pools.pools[*index].open_ended = false;
            }
        }
        pools
    }

    fn open(&mut self, node: &Node, id: Option<PoolId>) -> usize {
        let index = self.pools.len();
        if let Some(id) = &id {
            self.by_name.entry(id.name.clone()).or_default().push(index);
        }
        self.pools.push(Pool {
            index,
            name: id.as_ref().map_or(&node.name, |id| &id.name).clone(),
            open_ended: id.as_ref().is_some_and(|id| id.karpenter),
            id,
            basis: node.basis,
            members: Vec::new(),
            shapes: Vec::new(),
        });
        index
    }

    fn join(&mut self, node: Arc<Node>, pool: usize) {
        self.pools[pool].members.push(self.nodes.len());
        self.nodes.push((node, pool));
    }

    fn add_live<'a>(&mut self, live: impl Iterator<Item = &'a Arc<Node>>) {
        let mut homes = HashMap::<*const NodeProfile, Home>::new();
        let mut labelled = HashMap::<PoolId, usize>::new();
        let mut families = HashMap::<(Labels, &[Taint]), usize>::new();
        let mut sizes_in_family: Vec<Vec<(&Node, usize)>> = Vec::new();
        for node in live {
            let profile = &node.profile;
            let home = *homes.entry(Arc::as_ptr(profile)).or_insert_with(|| match profile.pool() {
                Some(id) => Home::Pool(
                    *labelled.entry(id.clone()).or_insert_with(|| self.open(node, Some(id))),
                ),
                None => {
                    let likeness =
                        (profile.labels.filtered(|key| !is_zone_label(key)), &profile.taints[..]);
                    Home::Family(*families.entry(likeness).or_insert_with(|| {
                        sizes_in_family.push(Vec::new());
                        sizes_in_family.len() - 1
                    }))
                }
            });
            let pool = match home {
                Home::Pool(pool) => pool,
                Home::Family(family) => self.of_like_size(node, &mut sizes_in_family[family]),
            };
            self.join(Arc::clone(node), pool);
        }
    }

    fn of_like_size<'a>(&mut self, node: &'a Node, known: &mut Vec<(&'a Node, usize)>) -> usize {
        let size = node.allocatable.main;
        let is_alike = |first: &Node| {
            Resource::ALL.iter().all(|each| first.allocatable.main[*each].is_near(size[*each]))
        };
        if let Some((_, pool)) = known.iter().find(|(first, _)| is_alike(first)) {
            return *pool;
        }
        let pool = self.open(node, None);
        known.push((node, pool));
        pool
    }

    fn add_shape(&mut self, shape: &Arc<Shape>) {
        let (id, basis) = (shape.node.profile.pool(), shape.node.basis);
        let namesakes = id.iter().filter_map(|id| self.by_name.get(&id.name)).flatten().copied();
        let with = |test: &dyn Fn(&Pool, &PoolId, &PoolId) -> bool| {
            let passes = |pool: &Pool| {
                pool.id.as_ref().zip(id.as_ref()).is_some_and(|(a, b)| test(pool, a, b))
            };
            namesakes.clone().filter(|index| passes(&self.pools[*index])).collect::<Vec<_>>()
        };
        let mut homes = with(&|pool, a, b| pool.basis < basis && overlap(a, b));
        let twin = with(&|pool, a, b| pool.basis == basis && a == b).pop();
        if homes.is_empty() {
            let pool = twin.unwrap_or_else(|| self.open(&shape.node, id));
            self.join(Arc::new(shape.node.clone()), pool);
            homes.extend((basis == Basis::Recorded).then_some(pool));
        }
        homes.into_iter().for_each(|pool| self.pools[pool].shapes.push(Arc::clone(shape)));
    }
}

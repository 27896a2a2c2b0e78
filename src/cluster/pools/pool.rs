//! Node pools, and their variants.

use std::{fmt, ops::Range, sync::Arc};

use crate::k8s::Str;
use crate::k8s::node::{Basis, PoolId};
use crate::policy::shape::{Record, Shape};

/// Equal for all the instance types of one pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolIndex(pub usize);

/// A node pool, with a variant for each instance type that it has had or may get.
#[derive(Clone, Default)]
pub struct Pool {
    pub variants: Vec<usize>,
    pub live_nodes: usize,
}

impl Pool {
    pub fn of(variants: &[PoolVariant]) -> Vec<Self> {
        let count = variants.iter().map(|variant| variant.pool.0 + 1).max().unwrap_or(0);
        let mut all = vec![Self::default(); count];
        for (index, variant) in variants.iter().enumerate() {
            all[variant.pool.0].variants.push(index);
            all[variant.pool.0].live_nodes += variant.live_nodes;
        }
        all
    }
}

/// Why a pool's next node may be larger than its known nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OpenEnded {
    Karpenter,
    Gke,
    /// `--open-ended-pool` names it.
    Named,
    /// Its description gives no size that podberth can work out.
    UnknownSize,
}

/// One instance type of one pool.
pub struct PoolVariant {
    pub pool: PoolIndex,
    /// The pool label's value; without one, the name of the shape or of the first node.
    pub name: Str,
    pub id: Option<PoolId>,
    /// Live if it has nodes, or else how it is described.
    pub basis: Basis,
    pub open_ended: Option<OpenEnded>,
    /// Nothing says in which zones it can grow: only where it has been seen.
    pub may_add_zones: bool,
    /// Whether a declared shape or a provisioner's object describes it, and not only a record.
    pub is_described: bool,
    /// Indexes into the fleet's nodes: the live ones, then the next.
    pub members: Vec<usize>,
    pub live_nodes: usize,
    /// The pool's maximum size over all its instance types, if its description gives one.
    pub max_nodes: Option<u32>,
    /// The declared shapes and the records that speak of it.
    pub shapes: Vec<Arc<Shape>>,
}

impl PoolVariant {
    /// What ran on the pool when it last had nodes.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.shapes.iter().filter_map(|shape| shape.spec.record.as_ref())
    }

    pub fn declared(&self) -> impl Iterator<Item = &Shape> {
        self.shapes.iter().map(Arc::as_ref).filter(|shape| shape.node.basis == Basis::Declared)
    }

    /// Among the members, the live nodes or, with none, the next.
    pub fn present(&self) -> Range<usize> {
        0..if self.live_nodes > 0 { self.live_nodes } else { self.members.len() }
    }

    pub fn is_karpenters(&self) -> bool {
        self.id.as_ref().is_some_and(|id| id.karpenter)
    }

    pub fn instance_type(&self) -> Option<&Str> {
        self.id.as_ref()?.instance_type.as_ref()
    }

    pub fn title(&self) -> PoolTitle {
        let noun = match (self.basis, &self.id, self.live_nodes) {
            (Basis::Live, None, 1) => "node",
            (Basis::Live, None, _) => "nodes like",
            (Basis::Live, Some(_), _) => "pool",
            (Basis::Declared, ..) => "declared pool",
            (Basis::Found, Some(PoolId { karpenter: true, .. }), _) => "NodePool",
            (Basis::Found, ..) => "machine group",
            (Basis::Recorded, ..) => "recorded pool",
        };
        PoolTitle {
            noun,
            name: self.name.clone(),
            instance_type: self.instance_type().cloned(),
            is_estimate: false,
        }
    }
}

/// How a message names a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolTitle {
    noun: &'static str,
    pub name: Str,
    pub instance_type: Option<Str>,
    pub is_estimate: bool,
}

impl fmt::Display for PoolTitle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.noun, self.name)?;
        if let Some(name) = &self.instance_type {
            write!(f, " ({name})")?;
        }
        if self.is_estimate { f.write_str(" (estimated)") } else { Ok(()) }
    }
}

//! All that sizing a pod depends on, apart from its sizes.

use std::collections::BTreeMap;

use crate::decide::{plan::Plan, resource_rules::Targets};
use crate::k8s::{limit_range::Limits, meta::Meta};
use crate::schedule::feasible::FeasibleNodes;

pub struct Sizing<'a> {
    pub plan: &'a Plan<'a>,
    pub meta: &'a Meta,
    pub limits: Limits<'a>,
    pub feasible: FeasibleNodes<'a>,
    /// For each container, what the rules want of each resource.
    pub wanted: Vec<BTreeMap<&'a str, Targets<'a>>>,
}

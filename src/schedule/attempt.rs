//! What a filter is given.

use super::{constraints::Constraints, cycle::Cycle};
use crate::{cluster::fleet::NodeInfo, k8s::node::Node};

/// One pod against one node.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub pod: Constraints<'a>,
    pub node: &'a Node,
    /// None on the webhook's fast path, where a filter passes if it needs more than `pod` and `node`.
    pub on_node: Option<OnNode<'a>>,
}

/// A cycle at one of the fleet's nodes.
#[derive(Clone, Copy)]
pub struct OnNode<'a> {
    pub cycle: &'a Cycle<'a>,
    pub index: usize,
    pub info: &'a NodeInfo,
}

impl<'a> Attempt<'a> {
    pub fn of_placement(pod: Constraints<'a>, node: &'a Node) -> Self {
        Self { pod, node, on_node: None }
    }

    /// A pod that names its node skips the scheduler, and the kubelet runs only some filters.
    pub fn through_scheduler(&self) -> Option<OnNode<'a>> {
        if self.pod.placement.node_name.is_empty() { self.on_node } else { None }
    }
}

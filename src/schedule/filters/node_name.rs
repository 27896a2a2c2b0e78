//! A pod that names its node.

use crate::k8s::node::{Basis, Node};
use crate::schedule::{pod_info::PodInfo, rejection::Rejection};

pub fn filter<'a>(pod: PodInfo<'a>, node: &'a Node) -> Result<(), Rejection<'a>> {
    let name = &pod.placement.node_name;
    if name.is_empty() || (node.basis == Basis::Live && *name == node.name) {
        return Ok(());
    }
    Err(Rejection::NodeName(name))
}

//! One file a filter, named as in kube-scheduler.

pub mod node_affinity;
mod node_name;
pub mod node_resources;
mod taint_toleration;
mod volume_binding;

use super::{pod_info::PodInfo, rejection::Rejection};
use crate::cluster::fleet::NodeInfo;
use crate::k8s::{amounts::Amounts, node::Node};
use node_resources::Demand;

type Filter = for<'a> fn(PodInfo<'a>, &'a Node) -> Result<(), Rejection<'a>>;

/// These read only the pod and the node, so what they reject stays rejected.
const PLACEMENT: [Filter; 4] =
    [node_name::filter, node_affinity::filter, taint_toleration::filter, volume_binding::filter];

/// Whether the pod may ever go on the node, size aside.
pub fn placement<'a>(pod: PodInfo<'a>, node: &'a Node) -> Result<(), Rejection<'a>> {
    PLACEMENT.iter().try_for_each(|filter| filter(pod, node))
}

/// Whether a node that the pod may go on takes it now. `free` is what its other pods leave.
pub fn now<'a>(
    pod: PodInfo<'a>,
    demand: Demand<'a>,
    info: &'a NodeInfo,
    free: &Amounts,
) -> Result<(), Rejection<'a>> {
    let resources = node_resources::filter(demand, &info.room, free);
    if resources.is_err_and(|rejection| rejection.is_lasting()) {
        return resources;
    }
    taint_toleration::temporary(pod, &info.node)?;
    resources
}

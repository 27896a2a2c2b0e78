//! One file a filter, named as in kube-scheduler.

pub mod node_affinity;
pub mod node_name;
pub mod node_resources;
pub mod taint_toleration;
pub mod volume_binding;

use super::{pod_info::PodInfo, rejection::Rejection};
use crate::k8s::node::Node;

type Filter = for<'a> fn(PodInfo<'a>, &'a Node) -> Result<(), Rejection<'a>>;

/// These read only the pod and the node, so what they reject stays rejected.
const PLACEMENT: [Filter; 4] =
    [node_name::filter, node_affinity::filter, taint_toleration::filter, volume_binding::filter];

/// Whether the pod may ever go on the node, size aside.
pub fn placement<'a>(pod: PodInfo<'a>, node: &'a Node) -> Result<(), Rejection<'a>> {
    PLACEMENT.iter().try_for_each(|filter| filter(pod, node))
}

//! Taints, a cordon among them.

use crate::k8s::node::{Basis, Node};
use crate::k8s::toleration::{Effect, Taint, deciding};
use crate::schedule::{pod_info::PodInfo, rejection::Rejection};

pub fn filter<'a>(pod: PodInfo<'a>, node: &'a Node) -> Result<(), Rejection<'a>> {
    match untolerated(pod, &node.profile.taints) {
        Some(taint) => Err(Rejection::Taint(taint)),
        None => Ok(()),
    }
}

pub fn temporary<'a>(pod: PodInfo<'a>, node: &'a Node) -> Result<(), Rejection<'a>> {
    match untolerated(pod, &node.transient_taints) {
        Some(taint) if node.basis == Basis::Live => Err(Rejection::TemporaryTaint(taint)),
        _ => Ok(()),
    }
}

fn untolerated<'a>(pod: PodInfo, taints: &'a [Taint]) -> Option<&'a Taint> {
    // A pod with a nodeName skips the scheduler, and the kubelet minds only NoExecute.
    let counts = |taint: &Taint| match pod.placement.node_name.is_empty() {
        true => taint.keeps_pods_out(),
        false => taint.effect == Effect::NoExecute,
    };
    let tolerations = &pod.placement.tolerations;
    taints.iter().find(|taint| counts(taint) && deciding(tolerations, taint).is_none())
}

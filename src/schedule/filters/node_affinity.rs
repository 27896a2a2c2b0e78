//! The node selector and required node affinity.

use crate::k8s::node::{Basis, Node};
use crate::k8s::selector::{Requirement, Term};
use crate::schedule::{pod_info::PodInfo, rejection::Rejection};

pub fn filter<'a>(pod: PodInfo<'a>, node: &'a Node) -> Result<(), Rejection<'a>> {
    for (key, value) in pod.placement.selector.iter() {
        if node.label(key) != Some(value) && !pod.is_open(node, key) {
            return Err(Rejection::Selector(key, value));
        }
    }
    let terms = &pod.placement.terms;
    if terms.is_empty() || terms.iter().any(|term| matches(pod, node, term)) {
        return Ok(());
    }
    Err(Rejection::Affinity(terms))
}

pub fn matches(pod: PodInfo, node: &Node, term: &Term) -> bool {
    let name = (node.basis == Basis::Live).then_some(&node.name);
    let holds = |label: &Requirement| {
        label.accepts(node.label(&label.key)) || pod.is_open(node, &label.key)
    };
    !term.is_empty()
        && term.labels.iter().all(holds)
        && term.fields.iter().all(|field| field.accepts(name))
}

//! A pod as the filters read it.

use crate::k8s::node::{Node, is_identity_label};
use crate::k8s::pod::Placement;
use crate::k8s::selector::Term;

#[derive(Clone, Copy)]
pub struct PodInfo<'a> {
    pub placement: &'a Placement,
    /// Picks labels that are taken to be whatever the pod wants, to ask about a node like this one.
    pub assumed: Option<fn(&str) -> bool>,
}

impl<'a> PodInfo<'a> {
    pub fn new(placement: &'a Placement) -> Self {
        Self { placement, assumed: None }
    }

    pub fn assuming(self, assumed: fn(&str) -> bool) -> Self {
        Self { assumed: Some(assumed), ..self }
    }

    pub fn is_open(&self, node: &Node, key: &str) -> bool {
        self.assumed.map_or_else(|| node.leaves_open(key), |assumed| assumed(key))
    }

    /// Whether the pod can tell two nodes of one profile apart.
    pub fn singles_out_nodes(&self) -> bool {
        let Placement { node_name, selector, terms, .. } = self.placement;
        let in_term = |term: &Term| {
            !term.fields.is_empty() || term.labels.iter().any(|label| is_identity_label(&label.key))
        };
        !node_name.is_empty()
            || selector.keys().any(|key| is_identity_label(key))
            || terms.iter().any(in_term)
    }
}

//! A pod as the filters read it.

use crate::cluster::{inventory::IdentityLabels, storage::TiedClaim};
use crate::k8s::selector::{Requirement, Term};
use crate::k8s::{Str, node::Node, pod::Placement};

/// Picks labels that are taken to be whatever the pod wants, to ask about a node like this one.
pub type Assumed<'a> = &'a dyn Fn(&Node, &str) -> bool;

#[derive(Clone, Copy)]
pub struct Constraints<'a> {
    pub placement: &'a Placement,
    pub volumes: &'a [TiedClaim<'a>],
    pub assumed: Option<Assumed<'a>>,
    /// The zone in which a next node is taken to come up.
    pub zone: Option<&'a Str>,
}

impl<'a> Constraints<'a> {
    pub fn new(placement: &'a Placement, volumes: &'a [TiedClaim<'a>]) -> Self {
        Self { placement, volumes, assumed: None, zone: None }
    }

    pub fn assuming(self, assumed: Assumed<'a>) -> Self {
        Self { assumed: Some(assumed), ..self }
    }

    /// Lists of terms. The node must match a term of each that is not empty.
    pub fn term_lists(&self) -> impl Iterator<Item = &'a [Term]> + Clone + use<'a> {
        let of_volumes = self.volumes.iter().map(|claim| &claim.topology.terms[..]);
        std::iter::once(&self.placement.terms[..]).chain(of_volumes)
    }

    pub fn requirements(&self) -> impl Iterator<Item = &'a Requirement> + Clone + use<'a> {
        let places = self.volumes.iter().flat_map(|claim| &claim.topology.place);
        self.term_lists().flatten().flat_map(|term| &term.labels).chain(places)
    }

    /// Each value that the pod names for a label whose key `is_wanted` accepts.
    pub fn values_for(
        &self,
        is_wanted: fn(&str) -> bool,
    ) -> impl Iterator<Item = &'a Str> + use<'a> {
        let selected = self.placement.selector.iter().filter(move |(key, _)| is_wanted(key));
        let required = self.requirements().filter(move |requirement| is_wanted(&requirement.key));
        selected.map(|(_, value)| value).chain(required.flat_map(|requirement| &requirement.values))
    }

    /// Whether the pod can tell two nodes of one profile apart.
    pub fn singles_out_nodes(&self, identity: &IdentityLabels) -> bool {
        !self.placement.node_name.is_empty()
            || self.placement.selector.keys().any(|key| identity.contains(key))
            || self.requirements().any(|requirement| identity.contains(&requirement.key))
            || self.term_lists().flatten().any(|term| !term.fields.is_empty())
    }
}

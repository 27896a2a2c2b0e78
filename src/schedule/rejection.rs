//! Why a pod cannot go on a node.

use std::fmt;

use crate::cluster::storage::TiedClaim;
use crate::k8s::selector::{self, Term};
use crate::k8s::{Str, quantity::Quantity, toleration::Taint};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rejection<'a> {
    NodeName(&'a Str),
    Selector(&'a Str, &'a Str),
    Affinity(&'a [Term]),
    Taint(&'a Taint),
    TemporaryTaint(&'a Taint),
    VolumeAffinity(TiedClaim<'a>),
    /// Even with no other pod on it, the node has too little.
    TooSmall {
        resource: &'a str,
        room: Quantity,
    },
    /// Other pods hold what it needs.
    Full {
        resource: &'a str,
        free: Quantity,
    },
}

impl fmt::Display for Rejection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NodeName(name) => write!(f, "the pod names node {name}"),
            Self::Selector(key, value) => write!(f, "it lacks the label {key}={value}"),
            Self::Affinity(terms) => {
                write!(f, "it does not match the affinity {}", selector::describe(terms))
            }
            Self::Taint(taint) => write!(f, "the pod does not tolerate {taint}"),
            Self::TemporaryTaint(taint) => write!(f, "it has the temporary taint {taint}"),
            Self::VolumeAffinity(TiedClaim { name, topology }) => write!(
                f,
                "the volume of claim {name} needs {}",
                selector::describe(&topology.all_terms())
            ),
            Self::TooSmall { resource, room } => write!(f, "it has room for {resource} {room}"),
            Self::Full { resource, free } => write!(f, "it has {resource} {free} free"),
        }
    }
}

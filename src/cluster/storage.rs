//! Where each claim lets a pod go.

use std::{collections::BTreeMap, sync::Arc};

use imbl::OrdMap;

use crate::k8s::volume::{Binding, Claim, StorageClass, Topology};
use crate::k8s::{Str, meta::Key};

/// Claims and volumes are many and change often, so they are in persistent maps, which are cheap to copy.
#[derive(Clone, Default)]
pub struct Storage {
    pub claims: OrdMap<Key, Claim>,
    pub volumes: OrdMap<Str, Arc<Topology>>,
    pub classes: Arc<BTreeMap<Str, Arc<StorageClass>>>,
}

/// A claim that only some nodes can attach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TiedClaim<'a> {
    pub name: &'a Str,
    pub topology: &'a Arc<Topology>,
}

impl Storage {
    pub fn claim(&self, namespace: &Str, name: &Str) -> Option<(&Key, &Claim)> {
        self.claims.get_key_value(&Key { namespace: namespace.clone(), name: name.clone() })
    }

    /// The topology of the claim's volume or, if it is unbound, of the volumes that its StorageClass makes.
    pub fn topology(&self, claim: &Claim) -> Option<&Arc<Topology>> {
        match &claim.binding {
            Binding::Bound { volume } => self.volumes.get(volume),
            Binding::Unbound { class } => self.classes.get(class).map(|class| &class.topology),
        }
    }

    /// A claim that does not exist yet, or is on its way out, ties the pod to nothing.
    pub fn tied(&self, namespace: &Str, names: &[Str]) -> Vec<TiedClaim<'_>> {
        let mut tied = Vec::new();
        let mut seen = foldhash::HashSet::default();
        for name in names {
            if let Some((key, claim)) = self.claim(namespace, name)
                && !claim.is_deleting
                && let Some(topology) = self.topology(claim)
                && !topology.is_anywhere()
                && seen.insert(topology)
            {
                tied.push(TiedClaim { name: &key.name, topology });
            }
        }
        tied
    }
}

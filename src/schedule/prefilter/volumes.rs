//! Claims that are missing, unbound or taken, and how many volumes a node can attach.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;

use crate::cluster::storage::TiedClaim;
use crate::k8s::volume::{Binding, Claim, ClaimDetails, Topology};
use crate::k8s::{Str, meta::Key, pod::Pod};
use crate::schedule::rejection::{ClaimProblem, Rejection};
use crate::schedule::{occupancy::Occupancy, pod_info::PodInfo, scenario::Scenario};

/// A claim whose class makes no volumes, and the free volumes that would do for it.
pub struct Unbound<'a> {
    pub claim: Str,
    pub volumes: Vec<TiedClaim<'a>>,
}

#[derive(Default)]
pub struct Volumes<'a> {
    /// What keeps the pod off every node.
    pub everywhere: Vec<Rejection>,
    pub tied: Vec<TiedClaim<'a>>,
    pub in_use: Option<Rejection>,
    pub unbound: Vec<Unbound<'a>>,
    pub by_driver: BTreeMap<&'a Str, BTreeSet<Key>>,
}

/// Includes the claims of generic ephemeral volumes.
pub fn claims_of<'a>(key: &'a Key, pod: &'a Pod) -> impl Iterator<Item = Key> {
    let ephemeral =
        pod.details().ephemeral.iter().map(|(volume, _)| format!("{}-{volume}", key.name).into());
    pod.spec
        .claims
        .iter()
        .cloned()
        .chain(ephemeral)
        .map(|name| Key { namespace: key.namespace.clone(), name })
}

impl<'a> Volumes<'a> {
    /// Whether the pod has no unbound claim, and no volume that counts towards a node's attach limit.
    pub fn is_idle(&self) -> bool {
        self.unbound.is_empty() && self.by_driver.is_empty()
    }

    pub fn new(scenario: &'a Scenario, pod_info: &'a PodInfo) -> Self {
        let occupancy = scenario.occupancy;
        let storage = &occupancy.view.storage;
        let details = pod_info.pod.details();
        let named = pod_info.pod.spec.claims.iter().map(|name| {
            (
                name,
                details
                    .claim_templates
                    .iter()
                    .find(|(claim, _)| claim == name)
                    .map(|(_, template)| template),
            )
        });
        let ephemeral = details.ephemeral.iter().map(|(name, template)| (name, Some(template)));
        let mut volumes = Self::default();
        for ((name, template), key) in
            named.chain(ephemeral).zip(claims_of(&pod_info.key, &pod_info.pod))
        {
            let outcome = match (storage.claims.get(&key), template) {
                (Some(claim), _) => volumes.add_stored(scenario, name, &key, claim),
                (None, Some(template)) => {
                    volumes.add_unbound(occupancy, name, &key, template, true)
                }
                (None, None) if occupancy.view.known_kinds.contains("PersistentVolumeClaim") => {
                    Err(ClaimProblem::Missing)
                }
                (None, None) => Ok(()),
            };
            volumes
                .everywhere
                .extend(outcome.err().map(|why| Rejection::VolumeMissing { claim: key.name, why }));
        }
        volumes
    }

    fn add_stored(
        &mut self,
        scenario: &'a Scenario,
        name: &'a Str,
        key: &Key,
        claim: &Claim,
    ) -> Result<(), ClaimProblem> {
        let occupancy = scenario.occupancy;
        let details = occupancy.workloads.claims.get(key).cloned().unwrap_or_default();
        if claim.is_deleting {
            return Err(ClaimProblem::Deleting);
        }
        if details.access_modes.iter().any(|mode| mode == "ReadWriteOncePod") {
            let is_holder = |other: &Key, pod: &Pod| {
                other.namespace == key.namespace && pod.spec.claims.contains(&key.name)
            };
            if let Some(holder) =
                occupancy.all(&scenario.absent).find(|other| is_holder(other.key, other.pod))
            {
                self.in_use = Some(Rejection::VolumeInUse {
                    claim: name.clone(),
                    holder: holder.key.clone(),
                });
            }
        }
        let volume = match &claim.binding {
            Binding::Bound { volume } => volume,
            Binding::Unbound { class } => {
                let details = ClaimDetails { class: Some(class.clone()), ..details };
                return self.add_unbound(occupancy, name, key, &details, false);
            }
        };
        match occupancy.view.storage.volumes.get(volume) {
            _ if details.phase == "Lost" => return Err(ClaimProblem::Lost),
            _ if details.phase == "Pending" => {
                return Err(ClaimProblem::NotBoundToItsVolume);
            }
            Some(topology) => self.add_topology(name, key, topology),
            None if occupancy.view.known_kinds.contains("PersistentVolume") => {
                return Err(ClaimProblem::VolumeMissing);
            }
            None => {}
        }
        Ok(())
    }

    /// `is_new` is for a claim that will be made with the pod, and so has had no time to be bound.
    fn add_unbound(
        &mut self,
        occupancy: &'a Occupancy,
        name: &'a Str,
        key: &Key,
        claim: &ClaimDetails,
        is_new: bool,
    ) -> Result<(), ClaimProblem> {
        let storage = &occupancy.view.storage;
        let class = match &claim.class {
            Some(name) => storage.classes.get_key_value(name),
            None => storage.classes.iter().find(|(_, class)| class.is_default),
        };
        let Some((class_name, class)) = class else {
            let is_known = occupancy.view.known_kinds.contains("StorageClass");
            return if is_known { Err(ClaimProblem::NoClass) } else { Ok(()) };
        };
        if !class.waits_for_pod && !is_new {
            self.add_topology(name, key, &class.topology);
            return Err(ClaimProblem::NotBoundYet);
        }
        if class.provisions() {
            self.add_topology(name, key, &class.topology);
            return Ok(());
        }
        if !occupancy.workloads.is_read {
            return Ok(());
        }
        let mut volumes = Vec::new();
        for (volume, offered) in &occupancy.workloads.available_volumes {
            if offered.class.as_ref() == Some(class_name)
                && offered.size >= claim.size
                && claim.access_modes.iter().all(|mode| offered.access_modes.contains(mode))
                && let Some(topology) = storage.volumes.get(volume)
            {
                volumes.push(TiedClaim { name: volume, topology });
            }
        }
        self.unbound.push(Unbound { claim: key.name.clone(), volumes });
        Ok(())
    }

    fn add_topology(&mut self, name: &'a Str, key: &Key, topology: &'a Arc<Topology>) {
        if !topology.is_anywhere() {
            self.tied.push(TiedClaim { name, topology });
        }
        self.by_driver.entry(&topology.driver).or_default().insert(key.clone());
    }
}

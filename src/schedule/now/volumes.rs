//! Claims that are missing, unbound or taken, and how many volumes a node can attach.

use std::collections::{BTreeMap, BTreeSet};

use super::{obstacle::Obstacle, occupancy::Occupancy, subject::Subject};
use crate::cluster::storage::TiedClaim;
use crate::k8s::volume::{Binding, Claim, ClaimDetails, Topology};
use crate::k8s::{Str, meta::Key, node::Node, pod::Pod};
use crate::schedule::{filters::volume_binding::attaches, pod_info::PodInfo};

/// A claim whose class makes no volumes, and the free volumes that would do for it.
struct Unbound<'a> {
    claim: Str,
    volumes: Vec<TiedClaim<'a>>,
}

#[derive(Default)]
pub struct Volumes<'a> {
    /// What keeps the pod off every node.
    pub everywhere: Vec<Obstacle>,
    pub tied: Vec<TiedClaim<'a>>,
    pub in_use: Vec<Obstacle>,
    unbound: Vec<Unbound<'a>>,
    by_driver: BTreeMap<&'a Str, BTreeSet<Key>>,
}

/// Its ephemeral volumes' too.
fn claims_of<'a>(key: &'a Key, pod: &'a Pod) -> impl Iterator<Item = Key> {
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
    pub fn new(occupancy: &'a Occupancy, subject: &'a Subject) -> Self {
        let (storage, details) = (&occupancy.view.storage, subject.pod.details());
        let named = subject.pod.spec.claims.iter().map(|name| {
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
            named.chain(ephemeral).zip(claims_of(&subject.key, &subject.pod))
        {
            let outcome = match (storage.claims.get(&key), template) {
                (Some(claim), _) => volumes.add_stored(occupancy, subject, name, &key, claim),
                (None, Some(template)) => {
                    volumes.add_unbound(occupancy, name, &key, template, true)
                }
                (None, None) if occupancy.view.known_kinds.contains("PersistentVolumeClaim") => {
                    Err("does not exist")
                }
                (None, None) => Ok(()),
            };
            volumes
                .everywhere
                .extend(outcome.err().map(|why| Obstacle::VolumeMissing { claim: key.name, why }));
        }
        volumes
    }

    fn add_stored(
        &mut self,
        occupancy: &'a Occupancy,
        subject: &Subject,
        name: &'a Str,
        key: &Key,
        claim: &Claim,
    ) -> Result<(), &'static str> {
        let details = occupancy.workloads.claims.get(key).cloned().unwrap_or_default();
        if claim.is_deleting {
            return Err("is being deleted");
        }
        if details.access_modes.iter().any(|mode| mode == "ReadWriteOncePod") {
            let mut others = occupancy.all(&subject.absent);
            let holder = others.find(|other| {
                other.key.namespace == key.namespace && other.pod.spec.claims.contains(&key.name)
            });
            self.in_use.extend(holder.map(|other| Obstacle::VolumeInUse {
                claim: name.clone(),
                holder: other.key.clone(),
            }));
        }
        let volume = match &claim.binding {
            Binding::Bound { volume } => volume,
            Binding::Unbound { class } => {
                let details = ClaimDetails { class: Some(class.clone()), ..details };
                return self.add_unbound(occupancy, name, key, &details, false);
            }
        };
        match occupancy.view.storage.volumes.get(volume) {
            _ if details.phase == "Lost" => return Err("has lost its volume"),
            _ if details.phase == "Pending" => {
                return Err("names a volume, and is not bound to it");
            }
            Some(topology) => self.add_topology(name, key, topology),
            None if occupancy.view.known_kinds.contains("PersistentVolume") => {
                return Err("is bound to a volume that does not exist");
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
    ) -> Result<(), &'static str> {
        let storage = &occupancy.view.storage;
        let class = match &claim.class {
            Some(name) => storage.classes.get_key_value(name),
            None => storage.classes.iter().find(|(_, class)| class.is_default),
        };
        let Some((class_name, class)) = class else {
            let is_known = occupancy.view.known_kinds.contains("StorageClass");
            return if is_known {
                Err("is not bound, and has no StorageClass that exists")
            } else {
                Ok(())
            };
        };
        if !class.waits_for_pod && !is_new {
            return Err("is not bound yet");
        }
        if class.provisions() {
            self.add_topology(name, key, &class.topology);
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

    fn add_topology(&mut self, name: &'a Str, key: &Key, topology: &'a Topology) {
        if !topology.is_anywhere() {
            self.tied.push(TiedClaim { name, topology });
        }
        self.by_driver.entry(&topology.driver).or_default().insert(key.clone());
    }

    /// A claim for which the node has no free volume left.
    pub fn unmatched(&self, pod: PodInfo, node: &Node) -> Option<Obstacle> {
        let mut taken = Vec::new();
        for Unbound { claim, volumes } in &self.unbound {
            match volumes
                .iter()
                .find(|volume| !taken.contains(&volume.name) && attaches(pod, node, volume))
            {
                Some(volume) => taken.push(volume.name),
                None => {
                    return Some(Obstacle::VolumeAffinity {
                        claim: claim.clone(),
                        needs: "a free volume of its class and size".to_owned(),
                    });
                }
            }
        }
        None
    }

    pub fn over_limit(
        &self,
        occupancy: &Occupancy,
        subject: &Subject,
        index: usize,
        node: &Node,
    ) -> Option<Obstacle> {
        let (limits, storage) =
            (occupancy.workloads.attach_limits.get(&node.name)?, &occupancy.view.storage);
        for (driver, own) in &self.by_driver {
            let Some(&limit) = limits.get(*driver) else { continue };
            let is_of_driver = |key: &Key| {
                storage
                    .claims
                    .get(key)
                    .and_then(|claim| storage.topology(claim))
                    .is_some_and(|topology| topology.driver == **driver)
            };
            let mounted = occupancy
                .on(index, &subject.absent)
                .flat_map(|other| claims_of(other.key, other.pod));
            let attached: BTreeSet<_> = mounted.filter(is_of_driver).collect();
            let new = own.difference(&attached).count();
            if new > 0 && attached.len() + new > limit {
                return Some(Obstacle::VolumeLimit {
                    driver: Str::clone(driver),
                    limit,
                    attached: attached.len(),
                    own: own.len(),
                });
            }
        }
        None
    }
}

//! What podberth must know of a kind to list, watch, read and snapshot it.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::store::Store;
use crate::cluster::view::Describes;
use crate::k8s::json::{decode, prune_nulls};
use crate::k8s::meta::Key;
use crate::policy::GROUP;

/// The kinds without which a learned size could do harm.
const SIZE_BOUNDS: [&str; 5] = [
    "ResourceQuota",
    "HorizontalPodAutoscaler",
    "VerticalPodAutoscaler",
    "Deployment",
    "StatefulSet",
];

pub struct Kind {
    pub name: &'static str,
    pub api_version: &'static str,
    pub is_namespaced: bool,
    pub need: Need,
    /// The fields that a snapshot keeps, besides the metadata.
    pub snapshot: &'static [(&'static str, Keep)],
    /// Reads an object's JSON into the store or, given none, removes the object.
    pub set: fn(&mut Store, &Key, Option<&str>) -> Result<(), Flaw>,
}

/// Lists what the store holds of a watched kind, so that a new listing shows what was deleted.
pub type Keys = fn(&Store) -> Vec<Key>;

#[derive(Clone, Copy)]
pub enum Need {
    /// The webhook is not ready without it.
    Required(Keys),
    /// The webhook does without it if the cluster lacks it or forbids it.
    Optional(Keys),
    /// Only reports read the kind, and they work without it.
    Reports,
    /// Like `Reports`, but only one named object of the kind is read.
    One { namespace: &'static str, name: &'static str },
}

impl Kind {
    pub fn is_watched(&self) -> bool {
        matches!(self.need, Need::Required(_) | Need::Optional(_))
    }

    /// What the fit rule cannot be sure of while some objects of the kind cannot be read.
    pub fn describes(&self) -> Option<Describes> {
        let is_provisioners = self.is_watched() && self.foreign_group().is_some();
        if is_provisioners || ["Node", "NodeShape"].contains(&self.name) {
            Some(Describes::Pools)
        } else if ["PersistentVolumeClaim", "PersistentVolume", "StorageClass"].contains(&self.name)
        {
            Some(Describes::Volumes)
        } else if SIZE_BOUNDS.contains(&self.name) {
            Some(Describes::SizeBounds)
        } else {
            None
        }
    }

    /// Its API group, if another project defines it. Any version of that is then read.
    pub fn foreign_group(&self) -> Option<&'static str> {
        let (group, _) = self.api_version.split_once('/')?;
        let is_foreign = group.contains('.') && !group.ends_with(".k8s.io") && group != GROUP;
        is_foreign.then_some(group)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    /// The store was left as it was.
    #[error("{0}")]
    Unreadable(String),
    /// The valid part of the object was stored. `is_known` means that it came from a
    /// cluster, which has the same invalid object.
    #[error("{problem}")]
    Invalid { problem: String, is_known: bool },
}

impl From<String> for Flaw {
    fn from(cause: String) -> Self {
        Self::Unreadable(cause)
    }
}

pub fn decoded<T: DeserializeOwned>(json: Option<&str>) -> Result<Option<T>, String> {
    json.map(decode).transpose()
}

/// A custom resource as the API server stores it, with no nulls.
pub fn pruned(json: Option<&str>) -> Result<Option<Value>, String> {
    let mut object = decoded(json)?;
    object.iter_mut().for_each(prune_nulls);
    Ok(object)
}

/// What a snapshot keeps of a field: nothing else gets through, whatever Kubernetes adds later.
pub enum Keep {
    All,
    Fields(&'static [(&'static str, Keep)]),
    /// These fields of each, a hash of its image, and of its env and args only the memory settings.
    Containers(&'static [(&'static str, Keep)]),
    /// Only the annotations that podberth reads.
    Annotations,
    /// Only the pod conditions that podberth reads. Only the scheduler's condition keeps its message.
    PodConditions,
    /// Of a pod's message, only what an eviction for memory quotes.
    EvictionMessage,
}

use Keep::{All, Annotations, Fields};

const OWNER: Keep =
    Fields(&[("apiVersion", All), ("kind", All), ("name", All), ("controller", All)]);
pub const META: (&str, Keep) = (
    "metadata",
    Fields(&[
        ("name", All),
        ("generateName", All),
        ("namespace", All),
        ("labels", All),
        ("annotations", Annotations),
        ("ownerReferences", OWNER),
        ("deletionTimestamp", All),
        ("generation", All),
    ]),
);
const PORT: Keep =
    Fields(&[("containerPort", All), ("hostPort", All), ("hostIP", All), ("protocol", All)]);
const CONTAINER: Keep = Keep::Containers(&[
    ("restartPolicyRules", All),
    ("name", All),
    ("restartPolicy", All),
    ("resources", All),
    ("ports", PORT),
    ("securityContext", Fields(&[("privileged", All)])),
    ("startupProbe", Fields(&[])),
    ("livenessProbe", Fields(&[])),
]);
pub const CLAIM_SPEC: (&str, Keep) = (
    "spec",
    Fields(&[
        ("volumeName", All),
        ("storageClassName", All),
        ("accessModes", All),
        ("resources", All),
    ]),
);
const VOLUME: Keep = Fields(&[
    ("name", All),
    ("persistentVolumeClaim", All),
    ("emptyDir", All),
    ("csi", Fields(&[("driver", All)])),
    ("hostPath", Fields(&[])),
    ("downwardAPI", Fields(&[("items", Fields(&[("resourceFieldRef", All)]))])),
    ("ephemeral", Fields(&[("volumeClaimTemplate", Fields(&[CLAIM_SPEC]))])),
    ("awsElasticBlockStore", Fields(&[])),
    ("azureDisk", Fields(&[])),
    ("cinder", Fields(&[])),
    ("gcePersistentDisk", Fields(&[])),
    ("iscsi", Fields(&[])),
    ("rbd", Fields(&[])),
    ("vsphereVolume", Fields(&[])),
]);
pub const POD_SPEC: (&str, Keep) = (
    "spec",
    Fields(&[
        ("containers", CONTAINER),
        ("initContainers", CONTAINER),
        ("resources", All),
        ("overhead", All),
        ("restartPolicy", All),
        ("nodeName", All),
        ("nodeSelector", All),
        ("affinity", All),
        ("tolerations", All),
        ("runtimeClassName", All),
        ("schedulingGates", All),
        ("schedulerName", All),
        ("resourceClaims", All),
        ("volumes", VOLUME),
        ("hostNetwork", All),
        ("hostPID", All),
        ("hostUsers", All),
        ("workloadRef", All),
        ("schedulingGroup", All),
        ("topologySpreadConstraints", All),
        ("priority", All),
        ("priorityClassName", All),
        ("preemptionPolicy", All),
        ("activeDeadlineSeconds", All),
    ]),
);

pub const POD_TEMPLATE: (&str, Keep) = ("template", Fields(&[META, POD_SPEC]));
pub const CONDITIONS: (&str, Keep) = ("conditions", Fields(&[("type", All), ("status", All)]));

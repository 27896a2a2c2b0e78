//! Object metadata.

use std::{borrow::Cow, fmt};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Str, json::nullable, map::Labels, scale::Scale};

/// The annotations that podberth reads or writes by name.
pub mod annotation {
    pub const FIT: &str = "podberth.io/fit";
    pub const SIZING: &str = "podberth.io/sizing";
    pub const NODE_SHARE: &str = "podberth.io/node-share";
    pub const POLICIES: &str = "podberth.io/policies";
    pub const ORIGINAL_RESOURCES: &str = "podberth.io/original-resources";
    pub const APPLIED_RESOURCES: &str = "podberth.io/applied-resources";
    /// The resources that the fit rule lowered.
    pub const CLAMPED: &str = "podberth.io/clamped";
    /// On a dry run, what a command asks podberth.
    pub const QUESTION: &str = "podberth.io/question";
    pub const MIRROR: &str = "kubernetes.io/config.mirror";
    pub const DEFAULT_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";
    pub const ALLOW_LIST: &str = "scheduler.alpha.kubernetes.io/tolerationsWhitelist";
    pub const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
    pub const OPENSHIFT_NODE_SELECTOR: &str = "openshift.io/node-selector";

    /// On a node, what names its Machine or that one's owner.
    pub const MACHINE: [&str; 3] =
        ["cluster.x-k8s.io/owner-name", "cluster.x-k8s.io/machine", "machine.openshift.io/machine"];
    pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

    pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

    pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    /// The names of local volumes whose data may be lost, with commas between them.
    pub const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    /// How often this index of an Indexed Job has failed.
    pub const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
    pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

    pub const GITLAB_JOB: &str = "job.runner.gitlab.com/name";
    pub const GITLAB_PROJECT: &str = "project.runner.gitlab.com/id";
    pub const ARGO_NODE: &str = "workflows.argoproj.io/node-name";
    /// Flyte's name for the container that runs the task.
    pub const PRIMARY_CONTAINER: &str = "primary_container_name";
    pub const KUEUE_WORKLOAD: &str = "kueue.x-k8s.io/workload";

    pub const VPA_UPDATES: &str = "vpaUpdates";
    /// This annotation holds the whole pod, so podberth keeps its key and drops its value.
    pub const LAST_APPLIED: &str = "banzaicloud.com/last-applied";

    const READ: &[&str] = &[
        VPA_UPDATES,
        QUESTION,
        GITLAB_JOB,
        GITLAB_PROJECT,
        ARGO_NODE,
        PRIMARY_CONTAINER,
        KUEUE_WORKLOAD,
        SIZING,
        CLAMPED,
        POLICIES,
        ORIGINAL_RESOURCES,
        APPLIED_RESOURCES,
        SAFE_TO_EVICT,
        SAFE_VOLUMES,
        INDEX_FAILURES,
        DO_NOT_DISRUPT,
        DEFAULT_CLASS,
        FIT,
        NODE_SHARE,
        MIRROR,
        DEFAULT_TOLERATIONS,
        ALLOW_LIST,
        NODE_SELECTOR,
        OPENSHIFT_NODE_SELECTOR,
    ];

    /// A machine group's bounds and the size of its nodes.
    fn is_for_autoscaler(key: &str) -> bool {
        match key.split_once('/') {
            Some(("capacity.cluster-autoscaler.kubernetes.io", _)) => true,
            Some(("cluster.x-k8s.io" | "machine.openshift.io", name)) => {
                name.starts_with("cluster-api-autoscaler-")
                    || ["vCPU", "memoryMb", "GPU", "maxPods"].contains(&name)
            }
            _ => false,
        }
    }

    /// What is kept of an annotation, in memory and in a snapshot.
    pub fn kept<'a>(key: &str, value: &'a str) -> Option<&'a str> {
        if key == LAST_APPLIED { Some("") } else { is_read(key).then_some(value) }
    }

    fn is_read(key: &str) -> bool {
        READ.contains(&key)
            || MACHINE.contains(&key)
            || key == CLUSTER_NAME
            || is_for_autoscaler(key)
    }
}

/// Identifies an object within its kind. The namespace is empty for a cluster-wide one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Str,
    pub name: Str,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    #[serde(deserialize_with = "nullable")]
    pub name: Str,
    #[serde(deserialize_with = "nullable")]
    pub generate_name: Str,
    #[serde(deserialize_with = "nullable")]
    pub namespace: Str,
    #[serde(deserialize_with = "nullable")]
    pub uid: Str,
    pub labels: Labels,
    pub annotations: Annotations,
    #[serde(deserialize_with = "nullable")]
    pub owner_references: Vec<Owner>,
    deletion_timestamp: Option<IgnoredAny>,
    /// For a pod that is only a template so far, its workload as KIND/NAME.
    #[serde(skip)]
    pub template_of: Option<Box<str>>,
    /// That workload's scale, as its manifest gives it.
    #[serde(skip)]
    pub template_scale: Option<Scale>,
}

impl Meta {
    /// A pod made from `generateName` has no name yet at admission.
    pub fn name_or_prefix(&self) -> &str {
        if self.name.is_empty() { &self.generate_name } else { &self.name }
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// The pod's top-level workload, as KIND/NAME. An AdmissionReview has only the pod, so a
    /// Deployment, an Argo Rollout and a CronJob are recognised by how they name what they make.
    pub fn top_owner(&self) -> Option<String> {
        if let Some(workload) = &self.template_of {
            return Some(workload.to_string());
        }
        let owner = self.controller()?;
        let (name, suffix) = owner.name.rsplit_once('-').unwrap_or_default();
        let is_label = |key: &str| self.labels.get(key).is_some_and(|hash| hash == suffix);
        let is_minutes = suffix.len() >= 8 && suffix.bytes().all(|byte| byte.is_ascii_digit());
        Some(match owner.kind.as_str() {
            "ReplicaSet" if is_label("pod-template-hash") => format!("Deployment/{name}"),
            "ReplicaSet" if is_label("rollouts-pod-template-hash") => format!("Rollout/{name}"),
            "Job" if is_minutes => format!("CronJob/{name}"),
            kind => format!("{kind}/{}", owner.name),
        })
    }

    /// Whether a ReplicaSet or a StatefulSet keeps it running.
    pub fn is_replica(&self) -> bool {
        let is_set = |owner: &Owner| owner.kind == "ReplicaSet" || owner.kind == "StatefulSet";
        let template_kind = self.template_of.as_ref().and_then(|owner| owner.split('/').next());
        matches!(template_kind, Some("Deployment" | "Rollout" | "ReplicaSet" | "StatefulSet"))
            || self.controller().is_some_and(is_set)
    }

    /// Whether Kueue has admitted its Job, and so has counted the template's size. A plain pod gets
    /// these marks only later, and is counted as it is stored.
    pub fn is_counted_by_kueue(&self) -> bool {
        self.labels.has("kueue.x-k8s.io/podset")
            || self.annotations.get(annotation::KUEUE_WORKLOAD).is_some()
    }

    /// The DaemonSet that the owner references claim. Anyone can write those.
    pub fn daemon_set(&self) -> Option<&Str> {
        let is_daemon_set = |owner: &&Owner| {
            owner.kind == "DaemonSet" && matches!(owner.api_version.as_str(), "apps/v1" | "")
        };
        self.owner_references.iter().find(is_daemon_set).map(|owner| &owner.name)
    }

    /// For a stored pod. The controllers soon release or delete one that falsely names a DaemonSet
    /// as its controller, and leave any other owner reference alone.
    pub fn is_daemon_pod(&self) -> bool {
        self.daemon_set().is_some()
            && self.controller().is_some_and(|owner| owner.kind == "DaemonSet")
    }

    pub fn opts_out_of_fit(&self) -> bool {
        self.annotations
            .get(annotation::FIT)
            .is_some_and(|value| value.eq_ignore_ascii_case("ignore"))
    }

    /// The annotation by which its owner asks that it not be evicted.
    pub fn eviction_mark(&self) -> Option<&'static str> {
        if self
            .annotations
            .get(annotation::SAFE_TO_EVICT)
            .is_some_and(|value| value.eq_ignore_ascii_case("false"))
        {
            return Some(annotation::SAFE_TO_EVICT);
        }
        // Karpenter also takes a duration there.
        let is_marked =
            self.annotations.get(annotation::DO_NOT_DISRUPT).is_some_and(|value| value != "false");
        is_marked.then_some(annotation::DO_NOT_DISRUPT)
    }

    pub fn claims_to_be_mirror(&self) -> bool {
        self.annotations.get(annotation::MIRROR).is_some()
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Str,
    pub kind: Str,
    pub name: Str,
    pub uid: Str,
    controller: Option<bool>,
}

impl Owner {
    /// A reference to a pod.
    pub fn pod(name: &Str, uid: &Str) -> Self {
        Self {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: name.clone(),
            uid: uid.clone(),
            controller: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Annotations {
    known: Labels,
    /// The other short annotations, by which a policy may group pods. A NUL ends each key and each value.
    others: String,
    /// The size of all keys and values, if there is any.
    pub bytes: Option<usize>,
}

impl Annotations {
    /// The API server refuses an object whose annotations are larger.
    pub const MAX_BYTES: usize = 256 << 10;

    pub fn get(&self, key: &str) -> Option<&str> {
        self.known.get(key).map(Str::as_str)
    }

    /// Looks up an annotation that a policy names. It is found only if its value has at most 253 bytes.
    pub fn any(&self, key: &str) -> Option<&str> {
        let mut parts = self.others.split('\0');
        while let (Some(own), value) = (parts.next(), parts.next()) {
            if own == key {
                return value;
            }
        }
        self.get(key)
    }

    fn keep_if_short(&mut self, key: &str, value: &str) {
        const MAX_KEPT_BYTES: usize = 16 << 10;
        if value.len() <= 253 && self.others.len() < MAX_KEPT_BYTES && !value.contains('\0') {
            self.others.reserve(key.len() + value.len() + 2);
            self.others.extend([key, "\0", value, "\0"]);
        }
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(transparent)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        struct AnnotationEntries;
        impl<'de> Visitor<'de> for AnnotationEntries {
            type Value = Annotations;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map")
            }
            fn visit_unit<E>(self) -> Result<Annotations, E> {
                Ok(Annotations::default())
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Annotations, A::Error> {
                let mut read = Annotations::default();
                while let Some((Text(key), value)) = map.next_entry::<Text, Option<Text>>()? {
                    let Text(value) = value.unwrap_or_default();
                    *read.bytes.get_or_insert(0) += key.len() + value.len();
                    match annotation::kept(&key, &value) {
                        Some(value) => read.known.insert(&key, value.into()),
                        None => read.keep_if_short(&key, &value),
                    }
                }
                Ok(read)
            }
        }
        deserializer.deserialize_any(AnnotationEntries)
    }
}

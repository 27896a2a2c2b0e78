//! The flags that change a decision.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::k8s::Str;
use crate::k8s::well_known::Conventions;
use crate::machine::{catalogue::Catalogue, instance_type::InstanceType};

/// The flags that change a decision. One that is not given is as the cluster's webhook has it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub system_namespaces: Vec<WildMatch>,
    pub own_namespace: Option<String>,
    pub conventions: Conventions,
    pub open_ended_pools: Vec<WildMatch>,
    pub legacy_annotations: bool,
    pub catalog_files: Vec<PathBuf>,
    /// The built-in types, and those of the files once they are read.
    pub catalogue: Arc<Catalogue>,
}

pub fn namespace_glob(pattern: &str) -> Result<WildMatch, &'static str> {
    let is_legal = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'*' | b'?');
    if !pattern.bytes().all(is_legal) {
        return Err("give one namespace name, in which * and ? are wildcards");
    }
    Ok(WildMatch::new(pattern))
}

/// The settings as `serve` publishes them and a snapshot keeps them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PublishedSettings {
    own_namespace: Option<String>,
    system_namespaces: Vec<String>,
    transient_taints: Vec<String>,
    pool_labels: Vec<Str>,
    open_ended_pools: Vec<String>,
    legacy_annotations: bool,
    /// The instance types from `--catalog`.
    pub instance_types: Vec<InstanceType>,
    /// Set if they were too many to publish.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_instance_types: bool,
}

impl Settings {
    pub fn own_namespace(&self) -> &str {
        self.own_namespace.as_deref().unwrap_or("podberth")
    }

    pub fn published(&self) -> PublishedSettings {
        let patterns = |globs: &[WildMatch]| globs.iter().map(ToString::to_string).collect();
        PublishedSettings {
            own_namespace: Some(self.own_namespace().to_owned()),
            system_namespaces: patterns(&self.system_namespaces),
            transient_taints: patterns(&self.conventions.transient_taints),
            pool_labels: self.conventions.pool_labels.clone(),
            open_ended_pools: patterns(&self.open_ended_pools),
            legacy_annotations: self.legacy_annotations,
            instance_types: self.catalogue.added().to_vec(),
            lacks_instance_types: false,
        }
    }

    /// Takes the published value of each flag that was not given.
    pub fn fill_from(&mut self, published: PublishedSettings) {
        for (own, patterns) in [
            (&mut self.system_namespaces, published.system_namespaces),
            (&mut self.conventions.transient_taints, published.transient_taints),
            (&mut self.open_ended_pools, published.open_ended_pools),
        ] {
            if own.is_empty() {
                *own = patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
            }
        }
        if self.conventions.pool_labels.is_empty() {
            self.conventions.pool_labels = published.pool_labels;
        }
        if self.catalogue.added().is_empty() {
            self.catalogue = Arc::new(Catalogue::with(published.instance_types));
        }
        self.own_namespace = self.own_namespace.take().or(published.own_namespace);
        self.legacy_annotations |= published.legacy_annotations;
    }
    pub fn is_system(&self, namespace: &str) -> bool {
        namespace == "kube-system"
            || namespace == self.own_namespace()
            || self.system_namespaces.iter().any(|glob| glob.matches(namespace))
    }
}

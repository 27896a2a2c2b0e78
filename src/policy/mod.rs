//! What users write: policies, namespace labels and annotations, and node shapes.

pub mod crd;
pub mod legacy;
pub mod namespace;
pub mod schema;
pub mod shape;
pub mod size_record;
pub mod size_totals;
pub mod spec;
pub mod status;
mod validate;
pub mod values;

use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::k8s::{Str, json};
use spec::{Mode, PolicySpec};
pub use validate::is_extended_resource;

pub const GROUP: &str = "podberth.io";
pub const API_VERSION: &str = "podberth.io/v1";

/// Where a policy comes from, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    PodPolicy,
    ClusterPodPolicy,
    NamespaceAnnotations,
    NamespaceLabels,
    /// Made up by a report, to see what it would do.
    WhatIf,
}

/// Tells a policy from all others that apply in its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PolicyId {
    pub origin: Origin,
    pub name: Str,
}

#[derive(Debug, PartialEq)]
pub struct Policy {
    pub id: PolicyId,
    pub spec: PolicySpec,
    /// Why the policy is skipped. Its spec then holds only what stays in force.
    pub problem: Option<String>,
}

/// A value, and the policy that set it.
#[derive(Clone, Copy)]
pub struct Sourced<'a, T> {
    pub value: T,
    pub source: &'a Policy,
}

/// A custom resource as it is written, so that a misspelt `spec` is an error too.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Manifest<S> {
    #[serde(default, rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(default, rename = "kind")]
    _kind: IgnoredAny,
    #[serde(default, rename = "metadata")]
    _metadata: IgnoredAny,
    #[serde(default, rename = "status")]
    _status: IgnoredAny,
    #[serde(default)]
    spec: S,
}

impl Policy {
    pub fn new(origin: Origin, name: Str, spec: PolicySpec) -> Self {
        Self { id: PolicyId { origin, name }, spec, problem: None }
    }

    /// Reads a ClusterPodPolicy or a PodPolicy.
    pub fn read(origin: Origin, name: Str, object: &Value) -> Self {
        let spec = json::decode_value::<Manifest<PolicySpec>>(object).and_then(
            |Manifest { spec, .. }| {
                validate::policy(&spec, origin == Origin::PodPolicy, &object["spec"]).map(|()| spec)
            },
        );
        match spec {
            Ok(spec) => Self::new(origin, name, spec),
            Err(problem) => {
                let spec = still_in_force(origin, &object["spec"]);
                Self { id: PolicyId { origin, name }, spec, problem: Some(problem) }
            }
        }
    }

    pub fn is_administrators(&self) -> bool {
        self.id.origin != Origin::PodPolicy
    }

    pub fn is_enforced(&self) -> bool {
        self.spec.mode == Mode::Enforce
    }

    pub fn strength(&self) -> (Origin, i32, &Str) {
        (self.id.origin, self.spec.priority, &self.id.name)
    }
}

/// A typo elsewhere in a policy must not open the nodes that it reserves.
fn still_in_force(origin: Origin, spec: &Value) -> PolicySpec {
    let keys =
        if origin == Origin::ClusterPodPolicy { spec["reservedTaints"].as_array() } else { None };
    PolicySpec {
        reserved_taints: keys
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(Str::from)
            .collect(),
        mode: Mode::deserialize(&spec["mode"]).unwrap_or_default(),
        ..PolicySpec::default()
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.id.fmt(f)
    }
}

impl fmt::Display for PolicyId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.origin {
            Origin::PodPolicy => "PodPolicy/",
            Origin::ClusterPodPolicy => "ClusterPodPolicy/",
            Origin::NamespaceAnnotations => "NamespaceAnnotations/",
            Origin::NamespaceLabels => "NamespaceLabels/",
            Origin::WhatIf => "WhatIf/",
        })?;
        f.write_str(&self.name)
    }
}

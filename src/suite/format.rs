//! The format of a test suite. Doc comments on fields become its JSON Schema's descriptions.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

use crate::cluster::settings::{Settings, namespace_glob};
use crate::k8s::well_known::label_key;
use crate::policy::API_VERSION;

/// Pods and what podberth is expected to do with them.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Suite {
    #[schemars(extend("const" = API_VERSION))]
    api_version: String,
    #[serde(rename = "kind")]
    #[schemars(extend("const" = "TestSuite"))]
    _kind: String,
    /// Its name, if it has one, stands in the report.
    #[serde(default, rename = "metadata")]
    _metadata: Map<String, Value>,
    /// Files or folders that hold the cluster, relative to this file.
    pub state: Vec<PathBuf>,
    /// The flags that the webhook runs with.
    #[serde(default)]
    settings: Flags,
    /// The pods to try.
    #[schemars(length(min = 1))]
    pub cases: Vec<Case>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Flags {
    /// As --system-namespace.
    system_namespaces: Vec<String>,
    /// As --transient-taint.
    transient_taints: Vec<String>,
    /// As --pool-label.
    pool_labels: Vec<String>,
    /// As --open-ended-pool.
    open_ended_pools: Vec<String>,
    /// As --catalog, relative to this file.
    catalogs: Vec<PathBuf>,
    /// As --legacy-annotations.
    legacy_annotations: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// What the case shows.
    pub name: String,
    /// The namespace to create the pod in. If absent, the one that it names.
    pub namespace: Option<String>,
    /// Who creates the pod.
    pub user: Option<String>,
    /// A file of Pods, workloads or AdmissionReviews, relative to this one. Each must meet `expect`.
    pub file: Option<PathBuf>,
    /// In place of `file`: a Pod, workload or AdmissionReview. With no kind it is a Pod.
    pub object: Option<Map<String, Value>>,
    /// What must happen.
    #[serde(default)]
    pub expect: Expectation,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expectation {
    /// Whether the pod is admitted. If absent, true unless there is a `message`.
    pub allowed: Option<bool>,
    /// Text that the denial's message must contain.
    pub message: Option<String>,
    /// Texts that must each be in a warning. An empty list means that there is none.
    pub warnings: Option<Vec<String>>,
    /// The codes of exactly those warnings and notes that the pod gets, or of its denial. Unlike
    /// the texts, they do not change between releases.
    pub codes: Option<Vec<String>>,
    /// Part of the resulting pod. List items may be anywhere in the list, and quantities are
    /// compared by value. Null, or an empty list or map, means that there is none.
    pub pod: Option<Map<String, Value>>,
    /// Whether podberth leaves the pod as it is.
    pub unchanged: Option<bool>,
    /// The names of exactly those pools that the resulting pod can reach.
    pub pools: Option<Vec<String>>,
}

impl Expectation {
    pub fn is_allowed(&self) -> bool {
        self.allowed.unwrap_or(self.message.is_none())
    }

    fn check(&self) -> Result<(), &'static str> {
        let Self { allowed, message, warnings, codes, pod, unchanged, pools } = self;
        let of_the_result = pod.is_some() || unchanged.is_some() || pools.is_some();
        if pod.as_ref().is_some_and(Map::is_empty)
            || message.iter().chain(warnings.iter().flatten()).any(String::is_empty)
        {
            Err("an empty pod or text would match anything")
        } else if allowed.is_none()
            && message.is_none()
            && warnings.is_none()
            && codes.is_none()
            && !of_the_result
        {
            Err(
                "the case expects nothing: give allowed, message, warnings, codes, pod, unchanged or pools",
            )
        } else if self.is_allowed() && message.is_some() {
            Err("only a denied pod has a message")
        } else if !self.is_allowed() && of_the_result {
            Err("a denied pod has no result for pod, unchanged or pools")
        } else {
            Ok(())
        }
    }
}

/// The fields that podberth may add to a pod: maps with keys of the user's choice, and the rest.
const MAPS: [&str; 5] = ["annotations", "labels", "nodeSelector", "requests", "limits"];
const FIELDS: [&str; 12] = [
    "affinity",
    "effect",
    "imagePullSecrets",
    "nodeAffinity",
    "nodeSelectorTerms",
    "podAntiAffinity",
    "preferredDuringSchedulingIgnoredDuringExecution",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "resources",
    "tolerationSeconds",
    "tolerations",
    "value",
];

/// A misspelt field is always absent, so a case that expects that could never fail.
fn check_absences(fields: &Map<String, Value>) -> Result<(), String> {
    fields.iter().filter(|(name, _)| !MAPS.contains(&name.as_str())).try_for_each(
        |(name, value)| match value {
            Value::Object(inner) if !inner.is_empty() => check_absences(inner),
            Value::Array(items) if !items.is_empty() => {
                items.iter().filter_map(Value::as_object).try_for_each(check_absences)
            }
            Value::Null | Value::Object(_) | Value::Array(_)
                if !FIELDS.contains(&name.as_str()) =>
            {
                Err(format!(
                    "`{name}` is expected to be empty, but podberth never sets a field of that name"
                ))
            }
            _ => Ok(()),
        },
    )
}

impl Suite {
    pub fn check(&self) -> Result<(), String> {
        if self.api_version != API_VERSION {
            return Err(format!("apiVersion: expected {API_VERSION}"));
        }
        if self.cases.is_empty() {
            return Err("cases: there is none".to_owned());
        }
        self.cases.iter().enumerate().try_for_each(|(index, case)| {
            let has_one_input = case.file.is_some() != case.object.is_some();
            let checked =
                if has_one_input { case.expect.check() } else { Err("give either file or object") };
            let checked = checked
                .map_err(str::to_owned)
                .and_then(|()| case.expect.pod.iter().try_for_each(check_absences));
            checked.map_err(|cause| format!("cases[{index}] ({}): {cause}", case.name))
        })
    }

    /// The command line's settings, with the suite's own added.
    pub fn settings(&self, mut settings: Settings, folder: &Path) -> Result<Settings, String> {
        for pattern in &self.settings.system_namespaces {
            settings.system_namespaces.push(
                namespace_glob(pattern)
                    .map_err(|cause| format!("settings.systemNamespaces: {cause}"))?,
            );
        }
        let globs = |patterns: &[String]| {
            patterns.iter().map(|pattern| WildMatch::new(pattern)).collect::<Vec<_>>()
        };
        settings.conventions.transient_taints.extend(globs(&self.settings.transient_taints));
        settings.open_ended_pools.extend(globs(&self.settings.open_ended_pools));
        for key in &self.settings.pool_labels {
            settings
                .conventions
                .pool_labels
                .push(label_key(key).map_err(|cause| format!("settings.poolLabels: {cause}"))?);
        }
        settings.catalog_files.extend(self.settings.catalogs.iter().map(|path| folder.join(path)));
        settings.legacy_annotations |= self.settings.legacy_annotations;
        Ok(settings)
    }
}

//! Policy with no YAML: what a namespace's labels say.

use super::legacy::Legacy;
use super::spec::{Dedicated, Fit, FitMode, PolicySpec, PolicyToleration};
use super::spec::{SizingMode, SizingSpec};
use super::{Origin, Policy};
use crate::k8s::{Str, map::Labels, meta::Meta};

const TOLERATION_PREFIX: &str = "toleration.podberth.io/";
const DEDICATED_PREFIX: &str = "dedicated.podberth.io/";
const FIT_LABEL: &str = "podberth.io/fit";
const SIZING_LABEL: &str = "podberth.io/sizing";
pub const POLICY_LABEL: &str = "podberth.io/policy";
pub const REQUIRED_LABEL: &str = "podberth.io/required";
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub name: Str,
    pub labels: Labels,
    pub legacy: Option<Box<Legacy>>,
}

impl Namespace {
    pub fn new(meta: Meta, read_legacy_annotations: bool) -> Self {
        let legacy = read_legacy_annotations.then(|| Legacy::read(&meta)).flatten().map(Box::new);
        let mut labels = meta.labels;
        // The API server sets this, and a manifest seldom does.
        labels.insert(NAME_LABEL, meta.name.clone());
        Self { name: meta.name, labels: labels.compacted(), legacy }
    }

    /// A namespace of which only the name is known.
    pub fn bare(name: &str) -> Self {
        let labels = [(NAME_LABEL.into(), name.into())].into_iter().collect();
        Self { name: name.into(), labels, legacy: None }
    }

    /// Whether a pod that podberth cannot decide on is refused.
    pub fn is_required(&self) -> bool {
        self.labels.get(REQUIRED_LABEL).is_some_and(|value| value == "true")
    }

    /// Whether its pods had better start unplaced than wait for podberth.
    pub fn admits_unplaced_pods(&self) -> bool {
        self.labels.get(REQUIRED_LABEL).is_some_and(|value| value == "false")
    }

    /// The keys of the labels that give its pods a toleration.
    pub fn placing_labels(&self) -> impl Iterator<Item = &Str> {
        let places =
            |key: &&Str| key.starts_with(TOLERATION_PREFIX) || key.starts_with(DEDICATED_PREFIX);
        self.labels.keys().filter(places)
    }

    /// Each taint's key and value.
    pub fn dedicated_taints(&self) -> impl Iterator<Item = (&str, &Str)> {
        self.labels
            .iter()
            .filter_map(|(label, value)| Some((label.strip_prefix(DEDICATED_PREFIX)?, value)))
    }

    /// A value of the sizing label that means nothing.
    pub fn bad_sizing_label(&self) -> Option<&Str> {
        self.labels.get(SIZING_LABEL).filter(|value| sizing_mode(value).is_none())
    }

    pub fn named_policy(&self) -> Option<&Str> {
        self.labels.get(POLICY_LABEL)
    }

    /// The policy that the labels amount to. It is built when asked for, since keeping one for
    /// each namespace would take more memory than all the labels do.
    pub fn label_policy(&self, bad_fit_label: &mut Option<Str>) -> Option<Policy> {
        let mut spec = PolicySpec::default();
        for (label, value) in self.labels.iter() {
            if let Some(key) = label.strip_prefix(TOLERATION_PREFIX) {
                let key = key.into();
                let value = Some(value.clone());
                spec.tolerations.push(PolicyToleration { key, value, ..Default::default() });
            } else if let Some(key) = label.strip_prefix(DEDICATED_PREFIX) {
                let key = key.into();
                let value = Some(value.clone());
                spec.dedicated.push(Dedicated { key, value, ..Default::default() });
            } else if label == FIT_LABEL {
                spec.fit = fit_mode(value)
                    .map(|mode| Box::new(Fit { memory: Some(mode), ..Fit::default() }));
                if spec.fit.is_none() {
                    *bad_fit_label = Some(value.clone());
                }
            } else if label == SIZING_LABEL
                && let mode @ Some(_) = sizing_mode(value)
            {
                spec.sizing = Some(Box::new(SizingSpec { mode, ..SizingSpec::default() }));
            }
        }
        let says_something = !spec.tolerations.is_empty()
            || !spec.dedicated.is_empty()
            || spec.fit.is_some()
            || spec.sizing.is_some();
        says_something.then(|| Policy::new(Origin::NamespaceLabels, self.name.clone(), spec))
    }
}

fn sizing_mode(value: &str) -> Option<SizingMode> {
    value.parse().ok()
}

fn fit_mode(value: &str) -> Option<FitMode> {
    use FitMode::{Clamp, Deny, Ignore, Trim, Warn};
    let modes =
        [("trim", Trim), ("clamp", Clamp), ("warn", Warn), ("deny", Deny), ("ignore", Ignore)];
    modes.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|(_, mode)| mode)
}

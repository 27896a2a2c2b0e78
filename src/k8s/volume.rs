//! Claims, volumes and storage classes, trimmed to where they let a pod go.

use std::sync::Arc;

use serde::Deserialize;

use super::json::nullable;
use super::selector::{Relation, Requirement, Term};
use super::{Str, map::ResourceList, meta::Meta, quantity::Quantity, well_known::ZONE};

const REGION: &str = "topology.kubernetes.io/region";
/// The labels that tie a volume to a place, each with the node label that it means.
const PLACE_LABELS: [(&str, &str); 4] = [
    (ZONE, ZONE),
    (REGION, REGION),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireClaim")]
pub struct Claim {
    pub binding: Binding,
    pub is_deleting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    Bound { volume: Str },
    Unbound { class: Str },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireClaim {
    metadata: Meta,
    spec: ClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    volume_name: Str,
    storage_class_name: Option<Str>,
}

impl From<WireClaim> for Claim {
    fn from(WireClaim { metadata, spec }: WireClaim) -> Self {
        let binding = if spec.volume_name.is_empty() {
            Binding::Unbound { class: spec.storage_class_name.unwrap_or_default() }
        } else {
            Binding::Bound { volume: spec.volume_name }
        };
        Self { binding, is_deleting: metadata.is_deleting() }
    }
}

/// What only reports read of a claim, of a template for one, or of a volume that could be bound.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WireClaimDetails")]
pub struct ClaimDetails {
    /// None stands for the default class.
    pub class: Option<Str>,
    pub size: Quantity,
    pub access_modes: Vec<Str>,
    pub phase: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireClaimDetails {
    spec: DetailsSpec,
    status: Option<DetailsStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DetailsSpec {
    storage_class_name: Option<Str>,
    access_modes: Option<Vec<Str>>,
    resources: Option<super::resources::Requirements>,
    capacity: ResourceList,
}

#[derive(Deserialize)]
struct DetailsStatus {
    phase: Option<Str>,
}

impl From<WireClaimDetails> for ClaimDetails {
    fn from(WireClaimDetails { spec, status }: WireClaimDetails) -> Self {
        let sizes = spec.resources.map_or(spec.capacity, |resources| resources.requests);
        Self {
            class: spec.storage_class_name,
            size: sizes.amount("storage").unwrap_or_default(),
            access_modes: spec.access_modes.unwrap_or_default(),
            phase: status.and_then(|status| status.phase).unwrap_or_default(),
        }
    }
}

/// Where a volume can be attached or made. Many volumes share one.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Topology {
    /// Node selector terms. A node must match one of them, and an empty list allows any node.
    pub terms: Vec<Term>,
    /// From a volume's zone and region labels. A node that has neither label passes.
    pub place: Vec<Requirement>,
    /// Its CSI driver or provisioner.
    pub driver: Str,
}

impl Topology {
    pub fn is_anywhere(&self) -> bool {
        self.terms.is_empty() && self.place.is_empty()
    }

    /// Both kinds of constraint as one list of terms.
    pub fn all_terms(&self) -> Vec<Term> {
        let place = Term { labels: self.place.clone(), ..Term::default() };
        if self.terms.is_empty() {
            return vec![place];
        }
        self.terms.iter().map(|term| term.and(&place)).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WireVolume {
    metadata: Meta,
    spec: VolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
    csi: Csi,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Csi {
    driver: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Required,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Required {
    node_selector_terms: Vec<Term>,
}

impl WireVolume {
    pub fn into_topology(self) -> Topology {
        let mut place = Vec::new();
        for (label, node_label) in PLACE_LABELS {
            if let Some(places) = self.metadata.labels.get(label) {
                // A regional disk joins its zones with `__`.
                let places = places.split("__").map(Str::from).collect();
                place.push(Requirement::new(node_label, Relation::In, places));
            }
        }
        let terms = self.spec.node_affinity.required.node_selector_terms;
        Topology { terms, place, driver: self.spec.csi.driver }
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "WireClass")]
pub struct StorageClass {
    pub topology: Arc<Topology>,
    /// Whether its claims are bound only once a pod has a node.
    pub waits_for_pod: bool,
    pub is_default: bool,
}

impl StorageClass {
    pub fn provisions(&self) -> bool {
        !matches!(self.topology.driver.as_str(), "" | "kubernetes.io/no-provisioner")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClass {
    metadata: Meta,
    volume_binding_mode: Option<Str>,
    provisioner: Str,
    #[serde(deserialize_with = "nullable")]
    allowed_topologies: Vec<AllowedTopology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AllowedTopology {
    match_label_expressions: Vec<AllowedValues>,
}

#[derive(Deserialize)]
struct AllowedValues {
    key: Str,
    values: Vec<Str>,
}

impl From<WireClass> for StorageClass {
    fn from(wire: WireClass) -> Self {
        let term = |topology: AllowedTopology| {
            let requirement =
                |AllowedValues { key, values }| Requirement::new(&key, Relation::In, values);
            Term {
                labels: topology.match_label_expressions.into_iter().map(requirement).collect(),
                ..Term::default()
            }
        };
        let terms = wire.allowed_topologies.into_iter().map(term).collect();
        Self {
            topology: Arc::new(Topology { terms, place: Vec::new(), driver: wire.provisioner }),
            waits_for_pod: wire.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            is_default: wire.metadata.annotations.get(super::meta::annotation::DEFAULT_CLASS)
                == Some("true"),
        }
    }
}

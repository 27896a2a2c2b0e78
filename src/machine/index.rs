//! One cloud's types by the labels that Karpenter gives their nodes, so that a review looks them up.

use std::{cmp::Reverse, sync::OnceLock};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::instance_type::{Cloud, InstanceType};
use crate::k8s::Str;
use crate::k8s::selector::{Relation, Requirement};
use crate::k8s::well_known::{ARCH, INSTANCE_TYPE};

const AWS_PREFIXES: [&str; 2] = ["karpenter.k8s.aws/instance-", "eks.amazonaws.com/instance-"];
const AZURE_PREFIXES: [&str; 2] = ["karpenter.azure.com/sku-", "kubernetes.azure.com/sku-"];
/// The facets that name a kind of machine. An unknown value of one means that the catalogue is incomplete.
const NAMING: [&str; 6] = ["name", "family", "series", "category", "generation", "version"];

/// Types by their place in the index.
pub type TypeSet = FixedBitSet;

#[derive(Debug)]
pub struct TypeIndex {
    pub cloud: Cloud,
    /// The most memory first.
    pub types: Vec<InstanceType>,
    /// By facet, which is a label less its prefix, and then by value.
    facets: OnceLock<HashMap<&'static str, HashMap<Str, TypeSet>>>,
}

/// An empty value is a label that the node lacks.
fn facets_of(one: &InstanceType) -> Vec<(&'static str, Str)> {
    let number = |number: u32| if number == 0 { Str::default() } else { number.to_string().into() };
    let family = one.family();
    let mut all = vec![
        ("name", one.name.clone()),
        ("arch", one.architecture().into()),
        ("cpu", number(one.cpus)),
        ("memory", number(one.memory_mib)),
        // Azure's provider gives a size with no GPU the count 0, and AWS's gives it no label.
        (
            "gpu-count",
            if one.cloud == Cloud::Azure {
                one.gpus.to_string().into()
            } else {
                number(one.gpus.into())
            },
        ),
    ];
    if one.cloud == Cloud::Azure {
        let version = family.rsplit_once("_v").map_or("1", |(_, version)| version);
        let (size, _) = family.split_once('_').unwrap_or((&family, ""));
        let series =
            if family.contains("_v") { format!("{size}_v{version}") } else { size.to_owned() };
        all.extend([
            ("family", family.chars().take(1).collect()),
            ("series", series.into()),
            ("version", version.into()),
        ]);
        return all;
    }
    let from_digit = family.trim_start_matches(|letter: char| !letter.is_ascii_digit());
    let category = family[..family.len() - from_digit.len()].trim_end_matches('-');
    // In u-6tb1 the first number is the memory.
    let from_generation = match from_digit.split_once("tb") {
        Some((_, rest)) if category == "u" && family.starts_with("u-") => rest,
        Some(_) | None => from_digit,
    };
    all.extend([
        ("category", category.into()),
        ("generation", from_generation.chars().take_while(char::is_ascii_digit).collect()),
        ("size", one.name.split_once('.').map_or("", |(_, size)| size).into()),
        ("family", family.as_str().into()),
        ("hypervisor", one.hypervisor.clone()),
        ("cpu-manufacturer", one.cpu_maker.clone()),
        ("local-nvme", one.local_nvme_gb.clone()),
        ("gpu-name", one.gpu_name.clone()),
        ("gpu-manufacturer", one.gpu_maker.clone()),
        ("gpu-memory", one.gpu_memory_mib.clone()),
    ]);
    all
}

impl TypeIndex {
    pub fn new(cloud: Cloud, mut types: Vec<InstanceType>) -> Self {
        types.sort_by_key(|one| Reverse((one.memory_mib, one.cpus)));
        Self { cloud, types, facets: OnceLock::new() }
    }

    fn prefixes(&self) -> [&'static str; 2] {
        if self.cloud == Cloud::Azure { AZURE_PREFIXES } else { AWS_PREFIXES }
    }

    fn facet_of<'k>(&self, label: &'k str) -> Option<&'k str> {
        match label {
            INSTANCE_TYPE | "beta.kubernetes.io/instance-type" => Some("name"),
            ARCH | "beta.kubernetes.io/arch" => Some("arch"),
            _ => self.prefixes().iter().find_map(|prefix| label.strip_prefix(prefix)),
        }
    }

    fn values_of(&self, label: &str) -> Option<&HashMap<Str, TypeSet>> {
        let facet = self.facet_of(label)?;
        let facets = self.facets.get_or_init(|| {
            let mut facets = HashMap::<_, HashMap<_, _>>::default();
            for (index, one) in self.types.iter().enumerate() {
                for (facet, value) in facets_of(one) {
                    facets
                        .entry(facet)
                        .or_default()
                        .entry(value)
                        .or_insert_with(|| self.none())
                        .insert(index);
                }
            }
            facets
        });
        facets.get(facet)
    }

    pub fn none(&self) -> TypeSet {
        TypeSet::with_capacity(self.types.len())
    }

    pub fn all(&self) -> TypeSet {
        let mut all = self.none();
        all.insert_range(..);
        all
    }

    pub fn knows_label(&self, label: &str) -> bool {
        self.values_of(label).is_some()
    }

    /// How many values of the label these types have among them.
    pub fn count_values(&self, label: &str, set: &TypeSet) -> Option<usize> {
        let values = self.values_of(label)?;
        if values.len() == self.types.len() {
            return Some(set.count_ones(..));
        }
        Some(values.values().filter(|types| !types.is_disjoint(set)).count())
    }

    /// Whether the label says which kind of machine a node is.
    pub fn is_naming_label(&self, label: &str) -> bool {
        self.facet_of(label).is_some_and(|facet| NAMING.contains(&facet))
    }

    /// Whether this names a kind of machine of which the catalogue has none.
    pub fn lacks(&self, label: &str, value: &str) -> bool {
        self.is_naming_label(label)
            && self.values_of(label).is_some_and(|values| !values.contains_key(value))
    }

    /// A requirement on a label that the catalogue lacks rules out no type.
    pub fn narrow(&self, set: &mut TypeSet, requirement: &Requirement) {
        let Some(values) = self.values_of(&requirement.key) else { return };
        let listed = requirement.values.iter().filter_map(|value| values.get(value));
        let mut accepted = self.none();
        match requirement.operator {
            Relation::NotIn => return listed.for_each(|types| set.difference_with(types)),
            Relation::In => listed.for_each(|types| accepted.union_with(types)),
            _ => {
                for (value, types) in values {
                    if requirement.accepts((!value.is_empty()).then_some(value)) {
                        accepted.union_with(types);
                    }
                }
            }
        }
        set.intersect_with(&accepted);
    }

    /// The labels of a node of this type.
    pub fn labels(&self, one: &InstanceType) -> Vec<(Str, Str)> {
        let mut labels = vec![
            (INSTANCE_TYPE.into(), one.name.clone()),
            (ARCH.into(), one.architecture().into()),
        ];
        for (facet, value) in facets_of(one).into_iter().filter(|(_, value)| !value.is_empty()) {
            labels.extend(
                self.prefixes().map(|prefix| (format!("{prefix}{facet}").into(), value.clone())),
            );
        }
        labels
    }
}

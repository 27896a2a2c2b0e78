//! What every provisioner's objects come down to.

use std::sync::Arc;

use foldhash::HashMap;

use crate::k8s::selector::{Relation, Requirement, satisfiable};
use crate::k8s::well_known::{INSTANCE_TYPE, is_machine_label};
use crate::k8s::{Str, map::ResourceList, node::Node, pod::Placement, quantity::Quantity};
use crate::machine::index::{TypeIndex, TypeSet};
use crate::machine::karpenter::Kubelet;

pub struct FoundPool {
    /// Its next node, which has no size where `types` gives it or nothing does.
    pub node: Node,
    /// Some(0) if it never grows for a pod.
    pub max_nodes: Option<u32>,
    pub types: Option<TypeChoices>,
}

/// A NodePool's labels and requirements. Karpenter knows no others, whatever its nodes get later.
#[derive(Clone, Default)]
pub struct StatedLabels(pub Vec<Requirement>);

impl StatedLabels {
    pub fn allow(&self, requirement: &Requirement) -> bool {
        let bounds = self.0.iter().filter(|bound| bound.key == requirement.key);
        if bounds.clone().next().is_some() {
            return satisfiable(bounds.chain([requirement]));
        }
        is_machine_label(&requirement.key) || requirement.accepts(None)
    }
}

/// Whether `is_met` holds for the whole node selector, and for all of some affinity term.
pub fn is_satisfied(placement: &Placement, is_met: impl Fn(&Requirement) -> bool) -> bool {
    let mut selected = placement.selector.iter();
    selected.all(|(key, value)| is_met(&Requirement::equals(key, value)))
        && (placement.terms.is_empty()
            || placement.terms.iter().any(|term| term.labels.iter().all(&is_met)))
}

/// The instance types among which Karpenter picks a pool's next node.
#[derive(Clone)]
pub struct TypeChoices {
    pub index: Arc<TypeIndex>,
    pub allowed: TypeSet,
    pub kubelet: Kubelet,
    pub stated: StatedLabels,
    /// Labels that the pool lists, with values of which the catalogue has no type.
    pub unknown: Vec<(Str, Str)>,
    /// Whether it lists its types by name.
    pub is_listed: bool,
    /// Whether it lists its types, or their families.
    pub names_families: bool,
    /// Karpenter launches nothing unless the types that hold the pod have this many values of each label.
    pub min_values: Vec<(Str, usize)>,
    /// What NodeOverlays add to some of the types, the weakest first.
    pub overlays: Vec<(TypeSet, ResourceList)>,
    /// By type: the allocatable memory of a real node, which may be below the prediction.
    pub measured: HashMap<usize, Quantity>,
}

impl TypeChoices {
    pub fn new(index: &Arc<TypeIndex>, node: &Node, kubelet: Kubelet) -> Self {
        let mut choices = Self {
            index: Arc::clone(index),
            allowed: index.all(),
            kubelet,
            stated: StatedLabels::default(),
            unknown: Vec::new(),
            is_listed: false,
            names_families: false,
            min_values: Vec::new(),
            overlays: Vec::new(),
            measured: HashMap::default(),
        };
        for requirement in node.open.iter().flat_map(|open| &open.requirements) {
            let key = &requirement.key;
            index.narrow(&mut choices.allowed, requirement);
            if requirement.operator == Relation::In && index.is_naming_label(key) {
                choices.names_families |= !key.ends_with("version");
                choices.is_listed |= key.ends_with("instance-type") || key.ends_with("sku-name");
                let unknown = requirement.values.iter().filter(|value| index.lacks(key, value));
                choices.unknown.extend(unknown.map(|value| (key.clone(), value.clone())));
            }
        }
        choices
    }

    pub fn measured_on<'a>(mut self, nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut by_name = HashMap::<&Str, Quantity>::default();
        for node in nodes {
            if let Some(name) = node.label(INSTANCE_TYPE) {
                let most = by_name.entry(name).or_default();
                *most = node.allocatable.cpu_and_memory.memory.max(*most);
            }
        }
        if !by_name.is_empty() {
            let types = self.index.types.iter().enumerate();
            self.measured =
                types.filter_map(|(index, one)| Some((index, *by_name.get(&one.name)?))).collect();
        }
        self
    }
}

//! Which of a next node's possible instance types a pod can have, and what they offer it.

use std::{borrow::Cow, sync::Arc};

use super::filters::{self, node_resources::Demand};
use super::node_match;
use super::offer::{Offer, Room};
use super::{constraints::Constraints, shortlist::named_types};
use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::launchable::{DaemonCharge, Launchable};
use crate::cluster::pools::found::TypeChoices;
use crate::k8s::amounts::{Amounts, PerResource};
use crate::k8s::selector::{Relation, Requirement};
use crate::k8s::{Str, node::Node, quantity::Quantity};
use crate::machine::index::TypeSet;
use crate::machine::instance_type::Cloud;
use crate::machine::karpenter::memory_ceiling;

/// How many unknown instance types are looked at, so that a pod which lists made-up types stays cheap.
const MAX_UNKNOWN: usize = 64;

/// The types that both the pool and the pod allow, for a pod that may go on the pool at all.
pub fn allowed<'a>(pod: Constraints, node: &Node, choices: &'a TypeChoices) -> Cow<'a, TypeSet> {
    let index = &choices.index;
    let mut allowed = Cow::Borrowed(&choices.allowed);
    for (key, value) in pod.placement.selector.iter().filter(|(key, _)| index.knows_label(key)) {
        index.narrow(allowed.to_mut(), &Requirement::equals(key, value));
    }
    for terms in pod.term_lists() {
        if !terms
            .iter()
            .flat_map(|term| &term.labels)
            .any(|requirement| index.knows_label(&requirement.key))
        {
            continue;
        }
        let mut by_any_term = index.none();
        for term in terms.iter().filter(|term| node_match::matches(pod, node, term)) {
            let mut by_term = index.all();
            for requirement in &term.labels {
                index.narrow(&mut by_term, requirement);
            }
            by_any_term.union_with(&by_term);
        }
        allowed.to_mut().intersect_with(&by_any_term);
    }
    allowed
}

pub struct Types<'a> {
    fleet: &'a Fleet,
    info: &'a NodeInfo,
    launchable: &'a Launchable,
    pub allowed: Cow<'a, TypeSet>,
    charge: DaemonCharge,
}

impl<'a> Types<'a> {
    pub fn of(fleet: &'a Fleet, pod: Constraints, info: &'a NodeInfo) -> Option<Self> {
        let launchable = info.launchable.as_deref()?;
        Some(Self {
            fleet,
            info,
            launchable,
            allowed: allowed(pod, &info.node, &launchable.choices),
            charge: DaemonCharge::ByType,
        })
    }

    /// The same types, offering only what every version of Karpenter launches a node for.
    pub fn for_every_version(self) -> Self {
        Self { charge: DaemonCharge::WholePool, ..self }
    }

    /// The most memory first, down to the last type that could have `floor`.
    fn down_to(&self, floor: Quantity) -> impl Iterator<Item = usize> {
        self.allowed.ones().take_while(move |index| {
            memory_ceiling(&self.launchable.choices.index.types[*index]) >= floor
        })
    }

    /// Whether enough types hold a pod of this size for the pool's `minValues`.
    pub fn are_enough_for(&self, need: &Amounts) -> bool {
        let choices = &self.launchable.choices;
        if choices.min_values.is_empty() {
            return true;
        }
        let mut holders = choices.index.none();
        for index in self
            .down_to(need.cpu_and_memory.memory)
            .filter(|index| self.room_on(*index, Demand::exactly(need)).is_some())
        {
            holders.insert(index);
            let is_met = |(key, least): &(Str, usize)| {
                choices.index.count_values(key, &holders).is_none_or(|count| count >= *least)
            };
            if choices.min_values.iter().all(is_met) {
                return true;
            }
        }
        false
    }

    /// What the type gives the pod, if Karpenter would launch a node for a pod of that size.
    fn offer(&self, index: usize, demand: Demand) -> Option<Offer<'a>> {
        let offer = self.room_on(index, demand)?;
        if self.launchable.choices.min_values.is_empty() {
            return Some(offer);
        }
        let [memory, cpu] = offer.kept(demand.need.cpu_and_memory);
        self.are_enough_for(&Amounts {
            cpu_and_memory: PerResource { memory, cpu },
            ..demand.need.clone()
        })
        .then_some(offer)
    }

    fn room_on(&self, index: usize, demand: Demand) -> Option<Offer<'a>> {
        let one = &self.launchable.choices.index.types[index];
        let has_too_few_cpus = !demand.flexible.cpu && one.cpu() < demand.need.cpu_and_memory.cpu;
        if has_too_few_cpus || !self.launchable.has_devices(index, demand.need) {
            return None;
        }
        let sized = self.launchable.room_beside(self.charge, index);
        let need = Amounts {
            cpu_and_memory: demand.need.cpu_and_memory,
            pods: demand.need.pods,
            ..Amounts::default()
        };
        Demand { need: &need, ..demand }.check(&sized.room).ok()?;
        let rooms = PerResource::from_fn(|resource| {
            let allocatable = sized.prediction.allocatable[resource];
            let room = sized.room.cpu_and_memory[resource];
            let headroom = demand.headroom[resource].of(room, resource);
            let daemon_sets = sized.daemon_sets[resource];
            Room {
                allocatable,
                daemon_sets,
                static_pods: Quantity::ZERO,
                long_running: Quantity::ZERO,
                headroom,
                left: room.less(headroom),
            }
        });
        let pool = self.fleet.variant_of(self.info);
        let is_estimate = self.info.is_estimate;
        Some(Offer {
            variant: pool,
            rooms,
            is_estimate,
            predicted_for: Some(&sized.instance_type.name),
        })
    }

    fn floor(demand: Demand) -> Quantity {
        if demand.flexible.memory { Quantity::ZERO } else { demand.need.cpu_and_memory.memory }
    }

    /// The type that needs the least shrinking.
    pub fn best(&self, demand: Demand) -> Option<Offer<'a>> {
        let asked = demand.need.cpu_and_memory;
        let types = &self.launchable.choices.index.types;
        let mut best: Option<(Offer, [Quantity; 2])> = None;
        for index in self.down_to(Self::floor(demand)) {
            if let Some((_, kept)) = best
                && (memory_ceiling(&types[index]) < kept[0] || kept == [asked.memory, asked.cpu])
            {
                break;
            }
            let Some(offer) = self.offer(index, demand) else { continue };
            if best.is_none_or(|(_, kept)| offer.kept(asked) > kept) {
                best = Some((offer, offer.kept(asked)));
            }
        }
        best.map(|(offer, _)| offer)
    }

    /// What all the types that meet the demand can give.
    pub fn lowest(&self, demand: Demand) -> Option<Offer<'a>> {
        self.down_to(Self::floor(demand))
            .filter_map(|index| self.offer(index, demand))
            .reduce(Offer::merge)
    }

    pub fn most(&self) -> Amounts {
        let mut most = match self.allowed {
            Cow::Borrowed(_) => self.info.room.clone(),
            Cow::Owned(_) => self.launchable.most(&self.allowed),
        };
        if !self.launchable.choices.min_values.is_empty() {
            let need = Amounts {
                cpu_and_memory: PerResource { memory: Quantity::MAX, cpu: Quantity::ZERO },
                ..Amounts::default()
            };
            let any_size =
                Demand { flexible: PerResource::from_fn(|_| true), ..Demand::exactly(&need) };
            most.cpu_and_memory.memory =
                self.best(any_size).map(|offer| offer.rooms.memory.left).unwrap_or_default();
        }
        most
    }

    /// Whether the pool's nodes have a predictable size: its types are listed by name, or are about
    /// the same size.
    pub fn have_a_size(&self, pod: Constraints) -> bool {
        let choices = &self.launchable.choices;
        let memory = |index: Option<usize>| {
            index.map_or(0, |index| u64::from(choices.index.types[index].memory_mib))
        };
        choices.is_listed
            || named_types(pod.placement).is_some()
            || memory(self.allowed.maximum()) * 4 >= memory(self.allowed.minimum()) * 3
    }

    /// A kind of machine that the pod could get, and that the catalogue lacks.
    pub fn unknown(&self, pod: Constraints) -> Option<Str> {
        let choices = &self.launchable.choices;
        let node = &self.info.node;
        let selected = pod.placement.selector.iter();
        let listed = pod.requirements().filter(|requirement| requirement.operator == Relation::In);
        let required = listed.flat_map(|requirement| {
            requirement.values.iter().map(|value| (&requirement.key, value))
        });
        let named = selected.chain(required).filter(|(key, _)| choices.index.is_naming_label(key));
        // The catalogue has only some of Azure's families, and only some sizes of those.
        if choices.index.cloud == Cloud::Azure && !choices.is_listed {
            if !choices.names_families && named.clone().all(|(key, _)| key.ends_with("version")) {
                return Some("every Azure size".into());
            }
            if self.allowed.is_clear() {
                return Some("an Azure size".into());
            }
        }
        let of_pod =
            named.filter(|(key, value)| choices.index.lacks(key, value) && !choices.is_listed);
        let could_get = |(key, value): &(&Str, &Str)| {
            let mut node = Node::clone(node);
            let is_allowed = node_match::has_label(pod, &node, key, value);
            Arc::make_mut(&mut node.profile).labels.insert(key, Str::clone(value));
            is_allowed && filters::placement(pod, &node).is_ok()
        };
        let mut all =
            choices.unknown.iter().map(|(key, value)| (key, value)).chain(of_pod).take(MAX_UNKNOWN);
        let (key, value) = all.find(could_get)?;
        let is_number = value.parse::<u32>().is_ok();
        Some(if is_number { format!("{key}={value}").into() } else { value.clone() })
    }
}

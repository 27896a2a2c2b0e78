//! The nodes that a pod can reach, and what they offer it.

use foldhash::HashSet;

use super::fleet::{Fleet, NodeInfo};
use super::pools::Pool;
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::node::{
    HOSTNAME, INSTANCE_TYPE, is_identity_label, is_machine_label, is_zone_label,
};
use crate::k8s::selector::{Relation, Requirement, Term};
use crate::k8s::toleration::Operator;
use crate::k8s::{Str, pod::Placement, quantity::Quantity};
use crate::policy::values::Headroom;

#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub need: &'a Amounts,
    pub headroom: PerResource<Headroom>,
    /// The resources of which any amount will do, because the pod can be resized.
    pub flexible: PerResource<bool>,
}

impl Demand<'_> {
    pub fn is_met_by(&self, room: &Amounts) -> bool {
        let enough = |each| {
            self.flexible[each]
                || self.need.main[each] <= self.headroom[each].leaves(room.main[each], each)
        };
        Resource::ALL.into_iter().all(enough) && room.holds_the_rest(self.need)
    }
}

/// What the candidates in one pool can all give.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub pool: &'a Pool,
    pub tightest: PerResource<&'a NodeInfo>,
    pub headroom: PerResource<Headroom>,
}

impl<'a> Offer<'a> {
    pub fn of(info: &'a NodeInfo, fleet: &'a Fleet, headroom: PerResource<Headroom>) -> Self {
        Self { pool: &fleet.pools[info.pool], tightest: PerResource::from_fn(|_| info), headroom }
    }

    pub fn room(&self, resource: Resource) -> Quantity {
        self.headroom[resource].leaves(self.tightest[resource].room.main[resource], resource)
    }

    pub fn merge(mut self, other: Self) -> Self {
        for each in Resource::ALL {
            if other.tightest[each].room.main[each] < self.tightest[each].room.main[each] {
                self.tightest[each] = other.tightest[each];
            }
        }
        self
    }

    /// How the room comes about.
    pub fn arithmetic(&self, resource: Resource) -> String {
        use std::fmt::Write;
        let NodeInfo { node, room, overhead, .. } = self.tightest[resource];
        let allocatable = node.allocatable.main[resource];
        let mut text = String::with_capacity(128);
        let _ = write!(text, "{allocatable} allocatable");
        for (amount, what) in [
            (overhead.daemons(resource), "DaemonSets"),
            (overhead.static_pods[resource], "static pods"),
            (self.headroom[resource].of(room.main[resource], resource), "headroom"),
        ] {
            if amount > Quantity::ZERO {
                let _ = write!(text, " - {amount} {what}");
            }
        }
        if self.room(resource) != allocatable {
            let _ = write!(text, " = {}", self.room(resource));
        }
        text
    }
}

#[derive(Clone, Copy)]
enum Group {
    Class(usize),
    NodeInfo(usize),
}

pub struct FeasibleNodes<'a> {
    fleet: &'a Fleet,
    groups: Vec<Group>,
    /// The pools to which Karpenter may add a node of any size for the pod.
    unbounded: Vec<usize>,
}

impl<'a> FeasibleNodes<'a> {
    pub fn new(fleet: &'a Fleet, placement: &Placement) -> Self {
        let admits = |NodeInfo { node, pool, .. }: &NodeInfo| {
            node.obstacle(placement).is_none() || fleet.pools[*pool].has_a_zone_for(node, placement)
        };
        let named = named_nodes(fleet, placement);
        let may_grow = fleet.has_open_ended_pool && named.is_none();
        let shortlisted = || shortlist(fleet, placement, is_zone_label).into_iter();
        let groups = if placement.singles_out_nodes() {
            let members = |class: usize| fleet.classes[class].members.iter().copied();
            let node_infos = named.unwrap_or_else(|| shortlisted().flat_map(members).collect());
            node_infos
                .into_iter()
                .filter(|index| admits(&fleet.node_infos[*index]))
                .map(Group::NodeInfo)
                .collect()
        } else {
            shortlisted().filter(|class| admits(fleet.sample(*class))).map(Group::Class).collect()
        };
        let mut reach = Self { fleet, groups, unbounded: Vec::new() };
        if may_grow && !reach.has_every_type_in(placement) {
            reach.unbounded = growing_pools(fleet, placement);
        }
        reach
    }

    /// Whether the pod lists its instance types and each has a known size, which is then its bound.
    fn has_every_type_in(&self, placement: &Placement) -> bool {
        named_types(placement).is_some_and(|names| {
            let known: HashSet<_> =
                self.pools().filter_map(|pool| pool.id.as_ref()?.instance_type.as_ref()).collect();
            names.iter().all(|name| known.contains(name))
        })
    }

    fn pool_of(&self, group: Group) -> &'a Pool {
        let info = match group {
            Group::Class(class) => self.fleet.sample(class),
            Group::NodeInfo(info) => &self.fleet.node_infos[info],
        };
        &self.fleet.pools[info.pool]
    }

    pub fn pools(&self) -> impl Iterator<Item = &'a Pool> {
        self.groups.iter().map(|group| self.pool_of(*group))
    }

    pub fn node_infos(&self) -> impl Iterator<Item = &'a NodeInfo> {
        let members = self.groups.iter().flat_map(|group| match group {
            Group::Class(class) => &self.fleet.classes[*class].members,
            Group::NodeInfo(info) => std::slice::from_ref(info),
        });
        members.map(|index| &self.fleet.node_infos[*index])
    }

    pub fn unbounded_pool(&self) -> Option<&'a Pool> {
        self.unbounded.first().map(|pool| &self.fleet.pools[*pool])
    }

    /// Whether this node is no bound on what its pool may give the pod.
    pub fn is_unbounded(&self, info: &NodeInfo) -> bool {
        self.unbounded.binary_search(&info.pool).is_ok()
    }

    /// The most of each resource that any one reachable node has.
    pub fn most(&self) -> Amounts {
        let mut most = Amounts::default();
        self.groups.iter().for_each(|group| {
            most.raise_to(match *group {
                Group::Class(class) => &self.fleet.classes[class].most,
                Group::NodeInfo(info) => &self.fleet.node_infos[info].room,
            })
        });
        most
    }

    /// An offer from each group that has nodes which meet the demand.
    pub fn candidates(&self, demand: Demand) -> impl Iterator<Item = Offer<'a>> {
        let fleet = self.fleet;
        let from_node = move |index: usize| {
            let info = &fleet.node_infos[index];
            demand.is_met_by(&info.room).then(|| Offer::of(info, fleet, demand.headroom))
        };
        self.groups.iter().filter_map(move |&group| match group {
            Group::NodeInfo(info) => from_node(info),
            Group::Class(class) => match &fleet.classes[class] {
                class if demand.is_met_by(&class.least) => {
                    let tightest = PerResource::from_fn(|resource| {
                        &fleet.node_infos[class.tightest[resource]]
                    });
                    Some(Offer { pool: self.pool_of(group), tightest, headroom: demand.headroom })
                }
                // Only a pod that fits some of a class and not the rest needs a look at each node.
                class if demand.is_met_by(&class.most) => {
                    class.members.iter().copied().filter_map(from_node).reduce(Offer::merge)
                }
                _ => None,
            },
        })
    }

    /// An offer from each pool that has candidates.
    pub fn offers(&self, demand: Demand) -> Vec<Offer<'a>> {
        let mut offers: Vec<_> = self.candidates(demand).collect();
        offers.sort_by_key(|offer| offer.tightest.memory.pool);
        offers.dedup_by(|next, kept| {
            let same_pool = std::ptr::eq(next.pool, kept.pool);
            if same_pool {
                *kept = kept.merge(*next);
            }
            same_pool
        });
        offers
    }
}

fn distinct(mut indexes: Vec<usize>) -> Vec<usize> {
    indexes.sort_unstable();
    indexes.dedup();
    indexes
}

fn listing(requirements: &[Requirement]) -> impl Iterator<Item = &Requirement> {
    requirements.iter().filter(|each| each.operator == Relation::In)
}

/// The nodes that the pod lists by name or hostname, if it can go to no others.
fn named_nodes(fleet: &Fleet, placement: &Placement) -> Option<Vec<usize>> {
    if !placement.node_name.is_empty() {
        return Some(fleet.index_of(&placement.node_name).into_iter().collect());
    }
    if let Some(hostname) = placement.selector.get(HOSTNAME) {
        return Some(fleet.indexes_with_hostname(hostname).collect());
    }
    let of_term = |term: &Term| -> Option<Vec<usize>> {
        if let Some(names) = listing(&term.fields).next() {
            return Some(names.values.iter().filter_map(|name| fleet.index_of(name)).collect());
        }
        let hostnames = listing(&term.labels).find(|each| each.key == HOSTNAME)?;
        Some(hostnames.values.iter().flat_map(|name| fleet.indexes_with_hostname(name)).collect())
    };
    let lists = placement.terms.iter().map(of_term).collect::<Option<Vec<_>>>()?;
    (!lists.is_empty()).then(|| distinct(lists.concat()))
}

/// The instance types that the pod lists, if it can go to no others.
fn named_types(placement: &Placement) -> Option<Vec<&Str>> {
    if let Some(name) = placement.selector.get(INSTANCE_TYPE) {
        return Some(vec![name]);
    }
    let lists = placement
        .terms
        .iter()
        .map(|term| listing(&term.labels).find(|each| each.key == INSTANCE_TYPE))
        .collect::<Option<Vec<_>>>()?;
    (!lists.is_empty()).then(|| lists.iter().flat_map(|each| &each.values).collect())
}

/// The open-ended pools that could have a node for the pod, whatever machines they have now.
fn growing_pools(fleet: &Fleet, placement: &Placement) -> Vec<usize> {
    let could_grow = |NodeInfo { node, pool, .. }: &&NodeInfo| {
        fleet.pools[*pool].open_ended
            && node.obstacle_apart_from(placement, is_machine_label).is_none()
    };
    let classes = shortlist(fleet, placement, is_machine_label).into_iter();
    let samples = classes.map(|class| fleet.sample(class));
    distinct(samples.filter(could_grow).map(|info| info.pool).collect())
}

/// The fewest classes that the indexes show to include all that the pod can reach, if the open
/// labels could have any value.
fn shortlist(fleet: &Fleet, placement: &Placement, is_open: fn(&str) -> bool) -> Vec<usize> {
    fn size(lists: &[&[usize]]) -> usize {
        lists.iter().map(|list| list.len()).sum()
    }
    let is_indexed = |key: &str| !is_identity_label(key) && !is_open(key);
    let selected = placement.selector.iter().filter(|(key, _)| is_indexed(key));
    let by_selector =
        selected.map(|(key, value)| fleet.by_label.get(key, value)).min_by_key(|list| list.len());

    let of_term = |term: &Term| {
        let lists = |each: &Requirement| {
            each.values.iter().map(|value| fleet.by_label.get(&each.key, value)).collect::<Vec<_>>()
        };
        listing(&term.labels)
            .filter(|each| is_indexed(&each.key))
            .map(lists)
            .min_by_key(|lists| size(lists))
    };
    let by_terms = placement
        .terms
        .iter()
        .map(of_term)
        .collect::<Option<Vec<_>>>()
        .filter(|all| !all.is_empty());

    let minds_taints = placement.node_name.is_empty()
        && placement.tolerations.iter().all(|each| !each.key.is_empty());
    let by_taints = minds_taints.then(|| {
        let mut lists = vec![&fleet.untainted[..]];
        for each in &placement.tolerations {
            match each.operator() {
                Operator::Equal => lists.push(fleet.by_taint.get(&each.key, &each.value)),
                _ => lists.extend(fleet.by_taint.with_any_value(&each.key)),
            }
        }
        lists
    });
    let options = [by_selector.map(|list| vec![list]), by_terms.map(|all| all.concat()), by_taints];
    match options.into_iter().flatten().min_by_key(|lists| size(lists)) {
        Some(lists) if size(&lists) < fleet.classes.len() => distinct(lists.concat()),
        _ => (0..fleet.classes.len()).collect(),
    }
}

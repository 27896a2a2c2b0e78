//! The nodes that a pod can reach, and what they offer it.

use std::cmp::Reverse;

use super::filters::{self, node_resources::Demand};
use super::node_match::{NAME_FIELD, untolerated};
use super::shortlist::{named_nodes, shortlist};
use super::{ceiling::ScaleUp, constraints::Constraints, instance_types::Types, offer::Offer};
use crate::cluster::fleet::{Fleet, NodeInfo, ShareRank};
use crate::cluster::{node_load::NodeLoad, pools::pool::PoolVariant, view::View};
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::{node::Basis, node::Node, quantity::Quantity, well_known::is_zone_label};

/// Nodes of one class, the most memory first.
#[derive(Clone, Copy)]
struct Group<'a> {
    members: &'a [usize],
    most: &'a Amounts,
    share_rank: ShareRank,
}

pub struct FeasibleNodes<'a> {
    pub fleet: &'a Fleet,
    pub pod: Constraints<'a>,
    groups: Vec<Group<'a>>,
    /// Whether the pod may take some of a group and not the rest.
    is_per_node: bool,
    /// Whether the groups are single nodes that the pod names.
    names_nodes: bool,
}

impl<'a> FeasibleNodes<'a> {
    pub fn new(fleet: &'a Fleet, pod: Constraints<'a>) -> Self {
        let is_per_node = pod.singles_out_nodes(&fleet.identity_labels);
        let mut groups = Vec::new();
        if is_per_node && let Some(named) = named_nodes(fleet, pod) {
            for index in named {
                let members = std::slice::from_ref(fleet.member_index(index));
                groups.push(Group {
                    members,
                    most: &fleet.node_infos[index].room,
                    share_rank: ShareRank::Usual,
                });
            }
            return Self { fleet, pod, groups, is_per_node, names_nodes: true };
        }
        let is_identity =
            |_: &Node, key: &str| key == NAME_FIELD || fleet.identity_labels.contains(key);
        let for_class = if is_per_node { pod.assuming(&is_identity) } else { pod };
        for index in shortlist(fleet, pod.placement, is_zone_label) {
            if filters::placement(for_class, &fleet.sample(index).node).is_ok() {
                let class = &fleet.classes[index];
                groups.push(Group {
                    members: &class.members,
                    most: &class.most,
                    share_rank: class.share_rank,
                });
            }
        }
        Self { fleet, pod, groups, is_per_node, names_nodes: false }
    }

    fn members(&self, members: &'a [usize]) -> impl DoubleEndedIterator<Item = &'a NodeInfo> {
        let infos = members.iter().map(|index| &self.fleet.node_infos[*index]);
        infos.filter(|info| !self.is_per_node || filters::placement(self.pod, &info.node).is_ok())
    }

    fn meeting(
        &self,
        group: &Group<'a>,
        demand: Demand,
    ) -> impl DoubleEndedIterator<Item = Offer<'a>> {
        let members = if demand.is_met_by(group.most) { group.members } else { &[] };
        let infos = self.members(members).filter(move |info| demand.is_met_by(&info.room));
        infos.map(move |info| Offer::of(info, self.fleet, demand.headroom))
    }

    fn types(&self, group: &Group<'a>) -> Option<Types<'a>> {
        self.fleet.node_infos[group.members[0]].launchable.as_ref()?;
        Types::of(self.fleet, self.pod, self.members(group.members).next()?)
    }

    fn roomiest(&self, group: &Group<'a>, demand: Demand) -> Option<Offer<'a>> {
        let offer = self.meeting(group, demand).next()?;
        self.types(group).map_or(Some(offer), |types| types.best(demand))
    }

    fn lowest(&self, group: &Group<'a>, demand: Demand) -> Option<Offer<'a>> {
        let offer = self.meeting(group, demand).next_back()?;
        self.types(group).map_or(Some(offer), |types| types.for_every_version().lowest(demand))
    }

    /// The pools whose next node may be of many instance types.
    pub fn launchable(&self) -> impl Iterator<Item = (&'a PoolVariant, Types<'a>)> {
        self.groups.iter().filter_map(|group| Some((self.variant_of(group), self.types(group)?)))
    }

    fn variant_of(&self, group: &Group) -> &'a PoolVariant {
        self.fleet.variant_of(&self.fleet.node_infos[group.members[0]])
    }

    /// Every pool that has a node in reach is among these, perhaps more than once.
    pub fn pool_indexes(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().map(|group| self.fleet.node_infos[group.members[0]].variant)
    }

    /// The nodes that the pod lists, if it can go to no others.
    pub fn named_nodes(&self) -> impl Iterator<Item = usize> {
        let groups = if self.names_nodes { &self.groups[..] } else { &[] };
        groups.iter().map(|group| group.members[0])
    }

    pub fn nodes(&self) -> impl Iterator<Item = &'a NodeInfo> {
        self.groups.iter().flat_map(|group| self.members(group.members))
    }

    /// A pool may come more than once.
    pub fn pools(&self) -> impl Iterator<Item = &'a PoolVariant> {
        let has_a_type =
            |group: &&Group<'a>| self.types(group).is_none_or(|types| !types.allowed.is_clear());
        let firsts = self
            .groups
            .iter()
            .filter(has_a_type)
            .filter_map(|group| self.members(group.members).next());
        firsts.map(|info| self.fleet.variant_of(info))
    }

    pub fn holds(&self, demand: Demand) -> bool {
        self.groups.iter().any(|group| self.roomiest(group, demand).is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.pools().next().is_none()
    }

    /// The most of each resource that any one of the nodes has.
    pub fn most(&self) -> Amounts {
        let mut most = Amounts::default();
        for group in &self.groups {
            if let Some(types) = self.types(group) {
                most.raise_to(&types.most());
            } else if self.is_per_node {
                self.members(group.members).for_each(|info| most.raise_to(&info.room));
            } else {
                most.raise_to(group.most);
            }
        }
        most
    }

    /// The roomiest node of each class that has one which meets the demand.
    pub fn candidates(&self, demand: Demand) -> impl Iterator<Item = Offer<'a>> {
        self.groups.iter().filter_map(move |group| self.roomiest(group, demand))
    }

    /// The candidates, the one that needs the least shrinking first.
    pub fn ranked(&self, demand: Demand) -> Vec<Offer<'a>> {
        let mut offers: Vec<_> = self.candidates(demand).collect();
        offers.sort_by_cached_key(|offer| {
            (Reverse(offer.kept(demand.need.cpu_and_memory)), offer.variant.basis)
        });
        offers
    }

    /// The pools in reach that will grow for the pod, at its smallest if it can be resized.
    pub fn growing_pools(&self, view: &View, demand: Demand) -> Vec<&'a PoolVariant> {
        let mut need = demand.need.clone();
        for resource in Resource::ALL.into_iter().filter(|resource| demand.flexible[*resource]) {
            need.cpu_and_memory[resource] = Quantity::ZERO;
        }
        let scale_up = ScaleUp { view, groups: &[], pod: self.pod, need: &need };
        self.pools().filter(|pool| scale_up.will_grow(pool)).collect()
    }

    /// The largest offer on which the pod is known to start.
    pub fn most_that_starts(
        &self,
        view: &View,
        long_running: Option<&NodeLoad>,
        demand: Demand,
    ) -> Option<Offer<'a>> {
        if let Some(long_running) = long_running
            && self.growing_pools(view, demand).is_empty()
            && let Some(offer) = self.beside(long_running, demand)
        {
            return Some(offer);
        }
        Some(self.lowest_near(*self.ranked(demand).first()?, demand))
    }

    /// The most that one live node has for the pod beside its long-running pods.
    pub fn beside(&self, long_running: &NodeLoad, demand: Demand) -> Option<Offer<'a>> {
        // Treat nodes within 2Mi of each other as equal: nodes of one type differ a little, and the
        // pod should fit them all.
        let slack = Quantity::MI.scale(2, 1);
        let mut offers = Vec::new();
        let mut most = Quantity::ZERO;
        let wanted = demand.need.cpu_and_memory;
        for group in &self.groups {
            for info in self.members(group.members) {
                if info.room.cpu_and_memory.memory + slack < most {
                    break;
                }
                if info.node.basis != Basis::Live
                    || untolerated(self.pod, &info.node.transient_taints).is_some()
                {
                    continue;
                }
                let held = long_running.on(&info.node.name);
                let mut free = info.room.clone();
                free.take(&held);
                if free.cpu_and_memory.memory + slack >= most && demand.is_met_by(&free) {
                    let offer =
                        Offer::of(info, self.fleet, demand.headroom).beside(held.cpu_and_memory);
                    most = most.max(offer.room(Resource::Memory).min(wanted.memory));
                    offers.push(offer);
                }
            }
        }
        let best = *offers.iter().max_by_key(|offer| offer.kept(wanted))?;
        let is_alike = |offer: &Offer| {
            let memory = offer.room(Resource::Memory);
            let least = best.kept(wanted)[0];
            offer.kept(wanted)[1] == best.kept(wanted)[1]
                && (memory >= least || least < wanted.memory && memory + slack >= least)
        };
        offers.into_iter().filter(is_alike).min_by_key(|offer| offer.room(Resource::Memory))
    }

    /// For each class, its best offer and what other projects' DaemonSets take there.
    pub fn foreign_daemons(
        &self,
        namespace: &str,
        demand: Demand,
    ) -> impl Iterator<Item = (Offer<'a>, PerResource<Quantity>)> {
        self.groups.iter().filter_map(move |group| {
            let info = self.members(group.members).next()?;
            let on_types = info
                .launchable
                .iter()
                .flat_map(|types| &types.daemons)
                .map(|landed| (landed.daemon, landed.cost));
            let mut foreign = PerResource::<Quantity>::default();
            for (daemon, cost) in info
                .overhead
                .charges
                .iter()
                .map(|charge| (charge.daemon, charge.cost))
                .chain(on_types)
            {
                let daemon = &self.fleet.daemons[daemon];
                if !daemon.is_system && daemon.key.namespace != namespace {
                    foreign = PerResource::from_fn(|resource| foreign[resource] + cost[resource]);
                }
            }
            Some((self.roomiest(group, demand)?, foreign))
        })
    }

    /// The lowest room within 5% of a candidate's, among its pool's nodes of any instance type. So a
    /// pod fits all that differ by a few MiB, and one crowded node sets nobody's size.
    pub fn lowest_near(&self, best: Offer<'a>, demand: Demand) -> Offer<'a> {
        let pool = best.variant.pool;
        let of_pool = || self.groups.iter().filter(|group| self.variant_of(group).pool == pool);
        // Karpenter picks a type that holds the pod, so its smaller types do not matter. Its room is
        // preferred to a live node's if it is at least 90% of that: the live node may be full or gone.
        let launched =
            of_pool().find_map(|group| self.types(group)?.for_every_version().best(demand));
        match launched {
            Some(launched) if best.predicted_for.is_some() => return launched,
            Some(launched)
                if launched.room(Resource::Memory) >= best.room(Resource::Memory).scale(9, 10) =>
            {
                return launched;
            }
            Some(_) | None => {}
        }
        let mut need = demand.need.clone();
        for resource in Resource::ALL {
            if need.cpu_and_memory[resource] > best.room(resource) {
                need.cpu_and_memory[resource] = best.room(resource).band_floor();
            }
        }
        let near = Demand { need: &need, flexible: PerResource::default(), ..demand };
        let lowest = of_pool().filter_map(|group| self.lowest(group, near));
        lowest.fold(best, Offer::merge)
    }

    /// The offer that a node share is taken from: the one with the least room, among the nodes with
    /// the best `ShareRank`.
    pub fn least(
        &self,
        demand: Demand,
        counts: impl Fn(&PoolVariant) -> bool,
    ) -> Option<Offer<'a>> {
        let lowest = |group: &Group<'a>| Some((group.share_rank, self.lowest(group, demand)?));
        let offers: Vec<_> = self
            .groups
            .iter()
            .filter(|group| counts(self.variant_of(group)))
            .filter_map(lowest)
            .collect();
        let (rank, least) = *offers.iter().min_by_key(|(rank, offer)| {
            (*rank, Resource::ALL.map(|resource| offer.room(resource)))
        })?;
        let peers = offers
            .iter()
            .filter(|(other, offer)| *other == rank && offer.variant.pool == least.variant.pool);
        Some(peers.map(|(_, offer)| *offer).fold(least, Offer::merge))
    }
}

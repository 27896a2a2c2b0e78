//! The nodes that a pod can reach, and what they offer it.

use foldhash::HashSet;

use super::filters::{self, node_resources::Demand};
use super::offer::{Offer, Room};
use super::pod_info::PodInfo;
use super::shortlist::{distinct, listing, named_nodes, shortlist};
use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::cluster::pools::Pool;
use crate::k8s::amounts::{Amounts, PerResource};
use crate::k8s::node::{INSTANCE_TYPE, is_machine_label, is_zone_label};
use crate::k8s::{Str, pod::Placement};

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
        let pod = PodInfo::new(placement);
        let admits = |info: &NodeInfo| reaches(fleet, pod, info);
        let named = named_nodes(fleet, placement);
        let may_grow = fleet.has_open_ended_pool && named.is_none();
        let shortlisted = || shortlist(fleet, placement, is_zone_label).into_iter();
        let groups = if pod.singles_out_nodes() {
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

    pub fn nodes(&self) -> impl Iterator<Item = &'a NodeInfo> {
        let members = self.groups.iter().flat_map(|group| match group {
            Group::Class(class) => &self.fleet.classes[*class].members,
            Group::NodeInfo(index) => std::slice::from_ref(index),
        });
        members.map(|index| &self.fleet.node_infos[*index])
    }

    pub fn unbounded_pool(&self) -> Option<&'a Pool> {
        self.unbounded.first().map(|pool| &self.fleet.pools[*pool])
    }

    /// Whether the pool's nodes are no bound on what it may give the pod.
    pub fn is_unbounded(&self, pool: &Pool) -> bool {
        self.unbounded.binary_search(&pool.index).is_ok()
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
                    let rooms = PerResource::from_fn(|resource| {
                        let tightest = &fleet.node_infos[class.tightest[resource]];
                        Room::on(tightest, resource, demand.headroom[resource])
                    });
                    Some(Offer { pool: self.pool_of(group), rooms })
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
        offers.sort_by_key(|offer| offer.pool.index);
        offers.dedup_by(|next, kept| {
            let same_pool = next.pool.index == kept.pool.index;
            if same_pool {
                *kept = kept.merge(*next);
            }
            same_pool
        });
        offers
    }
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
            && filters::placement(PodInfo::new(placement).assuming(is_machine_label), node).is_ok()
    };
    let classes = shortlist(fleet, placement, is_machine_label).into_iter();
    let samples = classes.map(|class| fleet.sample(class));
    distinct(samples.filter(could_grow).map(|info| info.pool).collect())
}

/// Whether the pod may go on this node, or on one like it in another of its pool's zones.
pub fn reaches(fleet: &Fleet, pod: PodInfo, info: &NodeInfo) -> bool {
    let is_declared_for_pod =
        || fleet.pool_of(info).declared().any(|shape| filters::placement(pod, &shape.node).is_ok());
    filters::placement(pod, &info.node).is_ok()
        || is_declared_for_pod()
            && filters::placement(pod.assuming(is_zone_label), &info.node).is_ok()
}

//! Pod sizes that divide a pool's nodes evenly, for a notebook profile list.

use serde::{Deserialize, Serialize};

use super::reach::Reach;
use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::selector::LabelSelector;
use crate::k8s::well_known::{INSTANCE_TYPE, is_zone_label};
use crate::k8s::{
    Str, map::Labels, map::ResourceList, node::Node, quantity::Quantity, toleration::Taint,
};
use crate::policy::values::{Headroom, Share};
use crate::{cluster::pools::pool::PoolVariant, schedule::offer::Offer};

#[derive(Serialize, Deserialize)]
pub struct ChoiceOptions {
    pub pool: Option<String>,
    pub selector: LabelSelector,
    /// By default 2% of the room, and at most 2Gi and one CPU.
    pub headroom: PerResource<Option<Headroom>>,
    /// What the rest of each pod requests.
    pub sidecars: PerResource<Quantity>,
    /// How many times the room is halved, plus one.
    pub count: u8,
    /// Whether to leave the pool's label out of the selector, since pools get renamed.
    pub by_instance_type: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub share: String,
    pub pods_per_node: u16,
    pub requests: PerResource<Quantity>,
    pub limits: PerResource<Quantity>,
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub gpus: ResourceList,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolChoices {
    pub pool: Str,
    pub title: String,
    pub node_selector: Labels,
    pub taints: Vec<Taint>,
    /// After headroom.
    pub room: PerResource<Quantity>,
    pub arithmetic: PerResource<String>,
    /// Smallest first.
    pub choices: Vec<Choice>,
}

/// Fails with the reason that there is no size to offer.
pub fn all(
    fleet: &Fleet,
    options: &ChoiceOptions,
    reach: Option<&Reach>,
) -> Result<Vec<PoolChoices>, String> {
    let is_wanted = |pool: &&PoolVariant| {
        options.pool.as_ref().is_none_or(|name| *name == pool.name)
            && fleet.members(pool).any(|info| {
                options.selector.matches_with(|key| info.node.label(key))
                    && reach.is_none_or(|reach| reach.includes(info))
            })
    };
    let wanted: Vec<_> = fleet.variants.iter().filter(is_wanted).collect();
    let pools: Vec<_> = wanted.iter().flat_map(|pool| of(pool, fleet, options, reach)).collect();
    let problem = if wanted.is_empty() {
        "no pool matches; `podberth capacity` lists them"
    } else if pools.is_empty() {
        "no matching pool has a known size to divide: a NodePool must list its instance types by name, and another pool needs a node or a NodeShape"
    } else if pools.iter().all(|pool| pool.choices.is_empty()) {
        "the sidecars and the headroom leave no room on any node"
    } else {
        return Ok(pools);
    };
    Err(problem.to_owned())
}

/// One list for the pool or, for a NodePool that names its instance types, one for each.
fn of(
    pool: &PoolVariant,
    fleet: &Fleet,
    options: &ChoiceOptions,
    reach: Option<&Reach>,
) -> Vec<PoolChoices> {
    // Only the best-ranked nodes count, as for a node share, so that one unusually small node shrinks no choice.
    let mut members = pool.members[pool.present()].to_vec();
    members.retain(|index| reach.is_none_or(|reach| reach.includes(&fleet.node_infos[*index])));
    let best = members.iter().map(|index| fleet.share_ranks[*index]).min();
    let measures = members.iter().filter(|index| Some(fleet.share_ranks[**index]) == best);
    let present: Vec<_> = measures.map(|index| fleet.node_infos[*index].clone()).collect();
    let Some(launchable) = present.iter().find(|info| info.launchable.is_some()) else {
        return of_nodes(pool, &present, fleet, options).into_iter().collect();
    };
    let is_listed = launchable.launchable.as_ref().is_some_and(|types| types.choices.is_listed);
    let types = if is_listed { launchable.each_type() } else { Vec::new() };
    types.chunks(1).filter_map(|one| of_nodes(pool, one, fleet, options)).collect()
}

fn of_nodes(
    pool: &PoolVariant,
    infos: &[NodeInfo],
    fleet: &Fleet,
    options: &ChoiceOptions,
) -> Option<PoolChoices> {
    let node_infos = infos.iter();
    let first = infos.first().filter(|info| info.node.has_size())?;
    let gpu = first.room.other.iter().find(|(name, _)| name.ends_with("/gpu"));
    let with_headroom = |headroom| {
        node_infos.clone().map(|info| Offer::of(info, fleet, headroom)).reduce(Offer::merge)
    };
    let offer = with_headroom(PerResource::default())?;
    let caps = PerResource { memory: Quantity::MI.scale(2048, 1), cpu: Quantity::ONE };
    let usual = |each: Resource| {
        Headroom::Percent(Quantity::whole(2)).of(offer.room(each), each).min(caps[each])
    };
    let offer = with_headroom(PerResource::from_fn(|resource| {
        options.headroom[resource].unwrap_or(Headroom::Fixed(usual(resource)))
    }))?;
    let room = PerResource::from_fn(|resource| offer.room(resource));

    let most_pods = node_infos.clone().map(|info| info.room.pods).min()?;
    let choice = |pods_per_node: u16| {
        let share = Share::one_in(pods_per_node);
        let requests = PerResource::from_fn(|resource| {
            (share.of(room[resource]) - options.sidecars[resource]).floor(resource.step())
        });
        let is_possible = requests.memory.min(requests.cpu) > Quantity::ZERO
            && Quantity::whole(pods_per_node.into()) <= most_pods;
        let limits = PerResource { memory: requests.memory, cpu: room.cpu };
        let gpus: ResourceList =
            gpu.iter().map(|(name, count)| (Str::clone(name), share.of(**count))).collect();
        let has_whole_gpus = gpus.iter().all(|(_, count)| count.floor(Quantity::ONE) == *count);
        (is_possible && has_whole_gpus).then(|| Choice {
            share: share.to_string(),
            pods_per_node,
            requests,
            limits,
            gpus,
        })
    };
    Some(PoolChoices {
        pool: pool.name.clone(),
        title: fleet.title_of(first).to_string(),
        taints: first.node.profile.taints.clone(),
        node_selector: selector(&first.node, options.by_instance_type),
        room,
        arithmetic: PerResource::from_fn(|resource| offer.rooms[resource].to_string()),
        choices: (0..options.count.min(10))
            .rev()
            .filter_map(|halvings| choice(1_u16.checked_shl(halvings.into())?))
            .collect(),
    })
}

/// The pool's own labels if it has them, or else all that its nodes have in common.
fn selector(node: &Node, by_instance_type: bool) -> Labels {
    let profile = &node.profile;
    match &profile.pool_label {
        _ if by_instance_type && profile.labels.has(INSTANCE_TYPE) => {
            profile.labels.filtered(|key| key == INSTANCE_TYPE)
        }
        Some((pool_key, _)) if profile.labels.has(pool_key) => {
            profile.labels.filtered(|key| key == pool_key || key == INSTANCE_TYPE)
        }
        _ => profile.labels.filtered(|key| !is_zone_label(key)),
    }
}

/// All pools' choices as one list, smallest first and GPUs last. Of sizes within a tenth of each
/// other, the one on the smaller node stays, since that is cheaper to start.
pub fn merged(pools: &[PoolChoices]) -> Vec<(&PoolChoices, &Choice)> {
    let mut all: Vec<_> = pools
        .iter()
        .flat_map(|pool| pool.choices.iter().map(move |choice| (pool, choice)))
        .collect();
    all.sort_by_key(|(pool, _)| pool.room.memory);
    let is_alike = |a: &Choice, b: &Choice| {
        let is_near = |resource: &Resource| {
            let a = a.requests[*resource];
            let b = b.requests[*resource];
            a.min(b) >= a.max(b).scale(9, 10)
        };
        a.gpus == b.gpus && Resource::ALL.iter().all(is_near)
    };
    let mut kept: Vec<(&PoolChoices, &Choice)> = Vec::new();
    for (pool, choice) in all {
        if !kept.iter().any(|(_, other)| is_alike(choice, other)) {
            kept.push((pool, choice));
        }
    }
    kept.sort_by_key(|(_, choice)| (!choice.gpus.is_empty(), choice.requests.memory));
    kept
}

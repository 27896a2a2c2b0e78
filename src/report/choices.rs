//! Pod sizes that divide a pool's nodes evenly, for a notebook profile list.

use serde::Serialize;

use crate::cluster::fleet::{Fleet, NodeInfo};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::well_known::{INSTANCE_TYPE, is_zone_label};
use crate::k8s::{Str, map::Labels, quantity::Quantity};
use crate::policy::values::{Headroom, Share};
use crate::{cluster::pools::pool::Pool, schedule::offer::Offer};

pub struct ChoiceOptions {
    /// By default 2% of the room, and at most 2Gi and one CPU.
    pub headroom: PerResource<Option<Headroom>>,
    /// What the rest of each pod requests.
    pub sidecars: PerResource<Quantity>,
    /// How many times the room is halved, plus one.
    pub count: u8,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub share: String,
    pub pods_per_node: u16,
    pub requests: PerResource<Quantity>,
    pub limits: PerResource<Quantity>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolChoices {
    pub pool: Str,
    #[serde(skip)]
    pub title: String,
    pub node_selector: Labels,
    /// After headroom.
    pub room: PerResource<Quantity>,
    #[serde(skip)]
    pub arithmetic: PerResource<String>,
    /// Smallest first.
    pub choices: Vec<Choice>,
}

pub fn of(pool: &Pool, fleet: &Fleet, options: &ChoiceOptions) -> Option<PoolChoices> {
    let node_infos = fleet.present(pool);
    let with_headroom = |headroom| {
        node_infos.clone().map(|info| Offer::of(info, fleet, headroom)).reduce(Offer::merge)
    };
    let offer = with_headroom(PerResource::default())?;
    let caps = PerResource { memory: Quantity::MI.scale(2048, 1), cpu: Quantity::ONE };
    let usual = |each: Resource| {
        Headroom::Percent(Quantity::whole(2)).of(offer.room(each), each).min(caps[each])
    };
    let offer = with_headroom(PerResource::from_fn(|each| {
        options.headroom[each].unwrap_or(Headroom::Fixed(usual(each)))
    }))?;
    let room = PerResource::from_fn(|each| offer.room(each));

    let most_pods = node_infos.clone().map(|info| info.room.pods).min()?;
    let choice = |pods_per_node: u16| {
        let share = Share::one_in(pods_per_node);
        let requests = PerResource::from_fn(|each| {
            (share.of(room[each]) - options.sidecars[each]).floor(each.step())
        });
        let is_possible = requests.memory.min(requests.cpu) > Quantity::ZERO
            && Quantity::whole(pods_per_node.into()) <= most_pods;
        let limits = PerResource { memory: requests.memory, cpu: room.cpu };
        is_possible.then(|| Choice { share: share.to_string(), pods_per_node, requests, limits })
    };
    Some(PoolChoices {
        pool: pool.name.clone(),
        title: pool.title().to_string(),
        node_selector: selector(pool, node_infos)?,
        room,
        arithmetic: PerResource::from_fn(|each| offer.rooms[each].to_string()),
        choices: (0..options.count)
            .rev()
            .filter_map(|halvings| choice(1_u16.checked_shl(halvings.into())?))
            .collect(),
    })
}

/// The pool's own labels if it has them, or else all that its nodes have in common.
fn selector<'a>(pool: &Pool, mut node_infos: impl Iterator<Item = &'a NodeInfo>) -> Option<Labels> {
    let node = &node_infos.next()?.node;
    let profile = &node.profile;
    let mut labels = match &profile.pool_label {
        Some((pool_key, _)) => {
            profile.labels.filtered(|key| key == pool_key || key == INSTANCE_TYPE)
        }
        None => profile.labels.filtered(|key| !is_zone_label(key)),
    };
    if pool.id.is_none() && pool.live_nodes == 1 && !labels.has(INSTANCE_TYPE) {
        labels.fill_from(&node.identity);
    }
    Some(labels)
}

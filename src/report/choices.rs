//! Pod sizes that divide a pool's nodes evenly, for a notebook profile list.

use serde::Serialize;

use crate::cluster::fleet::{Berth, Fleet};
use crate::cluster::{pools::Pool, reach::Offer};
use crate::k8s::amounts::{Both, Resource};
use crate::k8s::node::{INSTANCE_TYPE, is_zone_label};
use crate::k8s::{Str, map::Labels, quantity::Quantity};
use crate::policy::values::{Headroom, Share};

pub struct Terms {
    /// By default 2% of the room, and at most 2Gi and one CPU.
    pub headroom: Both<Option<Headroom>>,
    /// What the rest of each pod requests.
    pub sidecars: Both<Quantity>,
    /// How many times the room is halved, plus one.
    pub count: u8,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub share: String,
    pub pods_per_node: u16,
    pub requests: Both<Quantity>,
    pub limits: Both<Quantity>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolChoices {
    pub pool: Str,
    #[serde(skip)]
    pub title: String,
    pub node_selector: Labels,
    /// After headroom.
    pub room: Both<Quantity>,
    #[serde(skip)]
    pub arithmetic: Both<String>,
    /// Smallest first.
    pub choices: Vec<Choice>,
}

pub fn of(pool: &Pool, fleet: &Fleet, terms: &Terms) -> Option<PoolChoices> {
    let berths = fleet.members(pool);
    let mut offer = berths
        .clone()
        .map(|berth| Offer::of(berth, fleet, Both::default()))
        .reduce(Offer::merge)?;
    let caps = Both { memory: Quantity::MI.scale(2048, 1), cpu: Quantity::ONE };
    let usual = |each: Resource| {
        Headroom::Percent(Quantity::whole(2)).of(offer.room(each), each).min(caps[each])
    };
    offer.headroom =
        Both::each(|each| terms.headroom[each].unwrap_or(Headroom::Fixed(usual(each))));
    let room = Both::each(|each| offer.room(each));

    let most_pods = berths.clone().map(|berth| berth.room.pods).min()?;
    let choice = |pods_per_node: u16| {
        let share = Share::one_in(pods_per_node);
        let requests =
            Both::each(|each| (share.of(room[each]) - terms.sidecars[each]).floor(each.step()));
        let is_possible = requests.memory.min(requests.cpu) > Quantity::ZERO
            && Quantity::whole(pods_per_node.into()) <= most_pods;
        let limits = Both { memory: requests.memory, cpu: room.cpu };
        is_possible.then(|| Choice { share: share.to_string(), pods_per_node, requests, limits })
    };
    Some(PoolChoices {
        pool: pool.name.clone(),
        title: pool.to_string(),
        node_selector: selector(pool, berths)?,
        room,
        arithmetic: Both::each(|each| offer.arithmetic(each)),
        choices: (0..terms.count)
            .rev()
            .filter_map(|halvings| choice(1_u16.checked_shl(halvings.into())?))
            .collect(),
    })
}

/// The pool's own labels if it has them, or else all that its nodes have in common.
fn selector<'a>(pool: &Pool, mut berths: impl Iterator<Item = &'a Berth>) -> Option<Labels> {
    let node = &berths.next()?.node;
    let profile = &node.profile;
    let mut labels = match profile.pool_label() {
        Some((pool_key, _)) => {
            profile.labels.filtered(|key| key == pool_key || key == INSTANCE_TYPE)
        }
        None => profile.labels.filtered(|key| !is_zone_label(key)),
    };
    if pool.id.is_none() && pool.members.len() == 1 && !labels.has(INSTANCE_TYPE) {
        labels.fill_from(&node.identity);
    }
    Some(labels)
}

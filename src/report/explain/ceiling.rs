//! The pools that cannot grow for a pod just now.

use foldhash::HashMap;

use crate::cluster::pools::karpenter::limit_passed_by;
use crate::cluster::pools::pool::{GroupId, Pool};
use crate::k8s::amounts::Amounts;
use crate::report::autoscaler::is_of_pool;
use crate::schedule::instance_types::Types;
use crate::schedule::now::{cycle::Cycle, obstacle::Obstacle};

pub fn reached(cycle: &Cycle) -> HashMap<GroupId, Obstacle> {
    let (pools, mut live) =
        (&cycle.occupancy.view.fleet.pools, HashMap::<GroupId, usize>::default());
    for pool in pools {
        *live.entry(pool.group).or_default() += pool.live_nodes;
    }
    let obstacle = |pool: &Pool| match max_nodes(cycle, pool) {
        Some(most) if live[&pool.group] >= most as usize => Some(Obstacle::PoolAtMaximum(most)),
        _ => used_up_limit(cycle, pool).map(Obstacle::PoolAtLimit),
    };
    pools.iter().filter_map(|pool| Some((pool.group, obstacle(pool)?))).collect()
}

fn max_nodes(cycle: &Cycle, pool: &Pool) -> Option<u32> {
    // A pool that spans zones may be several groups.
    let groups = cycle.occupancy.workloads.autoscaler_groups.iter();
    let maxima = groups.filter(|group| is_of_pool(group, &pool.name)).map(|group| group.max_nodes);
    maxima.reduce(|a, b| Some(a?.saturating_add(b?))).flatten().or(pool.max_nodes)
}

/// The limit of a NodePool that the smallest type which holds the pod would pass, if all would pass one.
fn used_up_limit(cycle: &Cycle, pool: &Pool) -> Option<&'static str> {
    let (fleet, need) = (&cycle.occupancy.view.fleet, &cycle.subject.need);
    let left = cycle.occupancy.workloads.left_of_limits.get(&pool.name)?;
    let (info, launchable) =
        fleet.members(pool).find_map(|info| Some((info, info.launchable.as_ref()?)))?;
    let plain = Amounts { main: need.main, pods: need.pods, ..Amounts::default() };
    let mut passed = None;
    for index in Types::of(fleet, cycle.pod(), info)?.allowed.ones() {
        let sized = launchable.room(index);
        if launchable.has_devices(index, need) && sized.room.holds(&plain) {
            passed = Some(limit_passed_by(sized.instance_type, left)?);
        }
    }
    passed
}

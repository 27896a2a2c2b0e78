//! Claims that are taken or unbound, and how many volumes a node can attach.

use std::collections::BTreeSet;

use crate::k8s::{Str, meta::Key};
use crate::schedule::prefilter::volumes::{Unbound, claims_of};

use crate::schedule::{
    attempt::Attempt, attempt::OnNode, node_match::attaches, rejection::Rejection,
};

/// A `ReadWriteOncePod` claim that another pod has.
pub fn restrictions(attempt: &Attempt) -> Result<(), Rejection> {
    attempt.on_node.and_then(|on_node| on_node.cycle.volumes.in_use.clone()).map_or(Ok(()), Err)
}

/// Each claim whose class makes no volumes needs a free one that the node can attach.
pub fn free_volume(&Attempt { pod, node, on_node }: &Attempt) -> Result<(), Rejection> {
    let Some(on_node) = on_node else { return Ok(()) };
    let mut taken = Vec::new();
    for Unbound { claim, volumes } in &on_node.cycle.volumes.unbound {
        match volumes
            .iter()
            .find(|volume| !taken.contains(&volume.name) && attaches(pod, node, volume))
        {
            Some(volume) => taken.push(volume.name),
            None => return Err(Rejection::NoFreeVolume { claim: claim.clone() }),
        }
    }
    Ok(())
}

/// How many volumes of one driver a node can attach.
pub fn limits(attempt: &Attempt) -> Result<(), Rejection> {
    let Some(OnNode { cycle, index, .. }) = attempt.on_node else { return Ok(()) };
    let Some(limits) = cycle.scenario.occupancy.workloads.csi_drivers.get(&attempt.node.name)
    else {
        return Ok(());
    };
    let storage = &cycle.view().storage;
    for (driver, own) in &cycle.volumes.by_driver {
        let Some(&Some(limit)) = limits.get(*driver) else { continue };
        let is_of_driver = |key: &Key| {
            let topology = storage.claims.get(key).and_then(|claim| storage.topology(claim));
            topology.is_some_and(|topology| topology.driver == **driver)
        };
        let mounted = cycle.pods_on(index).flat_map(|other| claims_of(other.key, other.pod));
        let attached: BTreeSet<_> = mounted.filter(is_of_driver).collect();
        let new = own.difference(&attached).count();
        if new > 0 && attached.len() + new > limit {
            return Err(Rejection::VolumeLimit {
                driver: Str::clone(driver),
                limit,
                attached: attached.len(),
                own: own.len(),
            });
        }
    }
    Ok(())
}

//! Whether a pool will grow for a pod. The clamp, evictions, Events and reports all ask here.

use super::{constraints::Constraints, instance_types::Types, rejection::Rejection};
use crate::cluster::pools::{autoscaler::is_of_pool, karpenter::limit_passed_by};
use crate::cluster::{pools::pool::PoolVariant, view::View, workloads::AutoscalerGroup};
use crate::k8s::amounts::Amounts;

/// A pod's call for a new node.
#[derive(Clone, Copy)]
pub struct ScaleUp<'a> {
    pub view: &'a View,
    /// From the Cluster Autoscaler's status, which only the commands read.
    pub groups: &'a [AutoscalerGroup],
    pub pod: Constraints<'a>,
    pub need: &'a Amounts,
}

impl ScaleUp<'_> {
    /// podberth records every labelled pool, also one that no autoscaler knows. So a pool grows
    /// only if a declared shape or a provisioner's object describes it.
    pub fn will_grow(self, variant: &PoolVariant) -> bool {
        variant.is_described && self.ceiling(variant).is_none()
    }

    /// The maximum size or the limit that the pool has reached.
    pub fn ceiling(self, variant: &PoolVariant) -> Option<Rejection> {
        let fleet = &self.view.fleet;
        let pool = &fleet.pools[variant.pool.0];
        if let Some(most) = self.max_nodes(variant)
            && pool.live_nodes >= most as usize
        {
            return Some(Rejection::PoolAtMaximum(most));
        }
        let mut variants = pool.variants.iter().map(|variant| &fleet.variants[*variant]);
        variants.find_map(|variant| self.used_up_limit(variant)).map(Rejection::PoolAtLimit)
    }

    fn max_nodes(self, variant: &PoolVariant) -> Option<u32> {
        // A pool that spans zones may be several groups.
        let groups = self.groups.iter().filter(|group| is_of_pool(group, &variant.name));
        let maxima = groups.map(|group| group.max_nodes);
        maxima.reduce(|a, b| Some(a?.saturating_add(b?))).flatten().or(variant.max_nodes)
    }

    /// The limit of a NodePool that every instance type which holds the pod would pass.
    fn used_up_limit(self, variant: &PoolVariant) -> Option<&'static str> {
        let Self { view, need, .. } = self;
        let left = view.left_of_limits.get(&variant.name)?;
        let mut next_nodes = view.fleet.members(variant).skip(variant.live_nodes);
        let (info, launchable) =
            next_nodes.find_map(|info| Some((info, info.launchable.as_ref()?)))?;
        let plain =
            Amounts { cpu_and_memory: need.cpu_and_memory, pods: need.pods, ..Amounts::default() };
        let mut passed = None;
        for index in Types::of(&view.fleet, self.pod, info)?.allowed.ones() {
            let sized = launchable.room(index);
            if launchable.has_devices(index, need) && sized.room.holds(&plain) {
                passed = Some(limit_passed_by(sized.instance_type, left)?);
            }
        }
        passed
    }
}

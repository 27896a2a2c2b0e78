//! A program that is told to use more than its lowered limit is killed when it does.

use crate::decide::finding::Finding;
use crate::k8s::resources::{Container, PodResources};
use crate::k8s::{amounts::Resource, quantity::Quantity};

/// The container's own, or the pod's if that is lower.
fn limit(container: &Container, sizes: &PodResources) -> Quantity {
    let memory = Resource::Memory.name();
    let limits = [container.resources.limits.amount(memory), sizes.pod_span(memory).limit];
    limits.into_iter().flatten().min().unwrap_or(Quantity::MAX)
}

pub fn warn(
    before: &PodResources,
    after: &PodResources,
    memory_volume: Option<Quantity>,
    findings: &mut Vec<Finding>,
) {
    for (old, new) in before.containers.iter().zip(&after.containers) {
        let own = new.memory_setting.map(|setting| (setting.amount, setting.name));
        let volume = memory_volume.map(|size| (size, "a memory-backed emptyDir"));
        for (amount, setting) in own.into_iter().chain(volume) {
            let now = limit(new, after);
            if now < limit(old, before) && now < amount {
                findings.push(Finding::StillToldToUseMore {
                    container: new.name.clone(),
                    limit: now,
                    setting,
                });
            }
        }
    }
}

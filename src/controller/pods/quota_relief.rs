//! Takes back growth that has filled a quota. When the quota refuses a pod, grown replicas get their
//! authors' requests again, in place. They keep their larger limits, and so they keep running.

use serde_json::Value;

use super::restore::{resize_obstacle, resize_patch};
use crate::cluster::view::View;
use crate::k8s::meta::{Key, annotation};
use crate::k8s::{Str, pod::Pod, quantity::Quantity, quota::QuotaExcess};
use crate::report::notice::{EventReason, PodNotice};
use crate::simulate::successor;

/// What one grown pod can give back.
pub struct SpareGrowth {
    pub name: Str,
    pub uid: Str,
    pub amount: Quantity,
    /// For `pods/resize`.
    pub patch: Value,
}

impl SpareGrowth {
    /// None for a task, which ends by itself, and for a Guaranteed pod, whose QoS class cannot change.
    pub fn of(view: &View, key: &Key, pod: &Pod) -> Option<Self> {
        let Pod { meta, spec, .. } = pod;
        meta.annotations.get(annotation::ORIGINAL_RESOURCES)?;
        if !meta.is_replica()
            || pod.finished
            || meta.is_deleting()
            || spec.sizes.is_guaranteed()
            || pod.check_size().is_err()
        {
            return None;
        }
        let own = successor::unlearnt_sizes(view, &successor::as_authored(view, key, pod));
        let mut requests = Vec::new();
        let mut amount = Quantity::ZERO;
        for container in successor::sized_containers(view, key, pod) {
            if let Some(own) = container.memory(&own).request
                && let Some(given) = container.memory(&spec.sizes).request
                && own < given
                && resize_obstacle(pod, &container).is_none()
            {
                amount += given - own;
                requests.push((container, own));
            }
        }
        Some(Self {
            name: key.name.clone(),
            uid: pod.details().uid.clone(),
            amount,
            patch: resize_patch(pod, &requests)?,
        })
    }

    pub fn notice(&self) -> PodNotice {
        let message = format!(
            "A ResourceQuota had no room for another pod, so podberth took back the {} that it had added to this pod's memory request. The pod keeps its limit, and was not restarted.",
            self.amount
        );
        PodNotice::new(EventReason::Resized, message)
    }
}

/// How much a quota lacked, by the API server's refusal. None unless memory requests are all that it lacked.
pub fn missing_memory(refusal: &str) -> Option<Quantity> {
    let all = QuotaExcess::all_in(refusal)?;
    if !all.iter().all(|excess| ["memory", "requests.memory"].contains(&excess.resource)) {
        return None;
    }
    all.iter().map(|excess| (excess.used + excess.requested).less(excess.hard)).max()
}

/// The fewest pods that free `missing`. None at all if even all of them would not.
pub fn enough_of(mut grown: Vec<SpareGrowth>, missing: Quantity) -> Vec<SpareGrowth> {
    grown.sort_by_key(|pod| std::cmp::Reverse(pod.amount));
    let mut freed = Quantity::ZERO;
    for count in 0..=grown.len() {
        if freed >= missing {
            grown.truncate(count);
            return grown;
        }
        freed += grown.get(count).map(|pod| pod.amount).unwrap_or_default();
    }
    Vec::new()
}

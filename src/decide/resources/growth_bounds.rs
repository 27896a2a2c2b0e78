//! What a learned size must keep to: the nodes, the namespace's limits, and its whole workload.

use super::replicas::{PlacesForReplicas, Siblings};
use super::sizing::Sizing;
use crate::decide::size_change::GrowthBound;
use crate::k8s::amounts::PerResource;
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{pod::Spec, quantity::Quantity};
use crate::schedule::{filters::node_resources::Demand, offer::Room, quota, uncertainty};
use crate::sizing::rule::MemorySize;

const MEMORY: &str = "memory";

pub struct GrowthBounds<'a> {
    sizing: &'a Sizing<'a>,
    /// The pod's sizes before any learned size is applied.
    own: &'a PodResources,
    /// The most memory with which one pod is known to start. None if a node of any size may come.
    room: Option<Room>,
    replicas: Option<Siblings<'a>>,
    places: Option<PlacesForReplicas>,
    /// The most memory that an author has asked for in the namespace, by its SizeRecords.
    largest_in_namespace: RequestAndLimit,
}

impl<'a> GrowthBounds<'a> {
    /// The nodes are looked at only for a pod that `grows`.
    pub fn new(sizing: &'a Sizing, spec: &Spec, own: &'a PodResources, grows: bool) -> Self {
        let mut bounds = Self {
            sizing,
            own,
            room: None,
            replicas: None,
            places: None,
            largest_in_namespace: RequestAndLimit::default(),
        };
        if !grows {
            return bounds;
        }
        bounds.replicas = Siblings::of(sizing);
        if bounds.replicas.is_some() && sizing.view.quotas_in(sizing.namespace).next().is_some() {
            bounds.largest_in_namespace =
                sizing.view.size_records.largest_asked_in(sizing.namespace);
        }
        if sizing.unbounded.is_some() || uncertainty::of_pools(&sizing.feasible).is_some() {
            return bounds;
        }
        let mut need = own.effective();
        need.cpu_and_memory.memory = Quantity::MAX;
        let demand = Demand {
            need: &need,
            headroom: sizing.plan.fit.headroom(),
            flexible: PerResource { memory: true, cpu: false },
        };
        bounds.room = bounds.room_for_one(demand);
        if let Some(replicas) = &bounds.replicas {
            bounds.places = PlacesForReplicas::new(sizing, spec, replicas, demand);
        }
        bounds
    }

    fn room_for_one(&self, demand: Demand) -> Option<Room> {
        let Sizing { view, feasible, .. } = self.sizing;
        // The workload's own pods give way to their replacements.
        let mut long_running = view.long_running().cloned();
        if let (Some(load), Some(replicas)) = (&mut long_running, &self.replicas) {
            replicas.pods.iter().filter(|pod| pod.is_long_running).for_each(|pod| load.remove(pod));
        }
        let offer_for = |demand| feasible.most_that_starts(view, long_running.as_ref(), demand);
        // A pod whose CPU is yet to be clamped still has a node.
        let any_cpu = Demand { flexible: PerResource { memory: true, cpu: true }, ..demand };
        Some(offer_for(demand).or_else(|| offer_for(any_cpu))?.rooms.memory)
    }

    /// `is_container` is false for pod-level resources.
    pub fn on_container(
        &self,
        own: MemorySize,
        new: MemorySize,
        is_container: bool,
    ) -> Option<GrowthBound> {
        if new == own {
            return None;
        }
        let grows = new.most() > own.most() || new.request > own.request;
        if grows && self.sizing.counted_by_kueue.is_some() {
            return Some(GrowthBound::Kueue);
        }
        if is_container
            && let Some(objection) = self.sizing.limits.container_objection(MEMORY, new.into())
        {
            return Some(GrowthBound::LimitRange(objection));
        }
        let room = self.room?;
        (new.limit? > own.most().max(room.left)).then(|| GrowthBound::Room(Box::new(room)))
    }

    pub fn on_pod(&self, sizes: &PodResources) -> Option<GrowthBound> {
        if sizes == self.own {
            return None;
        }
        let request = sizes.effective().cpu_and_memory.memory;
        let own_request = self.own.effective().cpu_and_memory.memory;
        if let Some(room) = self.room
            && request > room.left.max(own_request)
        {
            return Some(GrowthBound::Room(Box::new(room)));
        }
        if let Some(objection) = self.sizing.limits.pod_objection(MEMORY, sizes) {
            return Some(GrowthBound::LimitRange(objection));
        }
        if let (Some(replicas), Some(places)) = (&self.replicas, &self.places)
            && request > own_request
            // Where not all of them fit at the author's size, as many as do must still fit.
            && places.count(request) < replicas.most_at_once.min(places.count(own_request))
        {
            return Some(GrowthBound::RoomOfReplicas(replicas.most_at_once));
        }
        self.quota_bound(sizes)
    }

    /// How much of a quota the workload needs, if one replica takes `usage`. Replicas never give their share
    /// back, so this includes one more pod for the namespace's other work, such as a nightly Job.
    fn quota_needed(&self, replicas: &Siblings, resource: &str, usage: Quantity) -> Quantity {
        let largest = self.largest_in_namespace;
        let known = if resource.starts_with("limits.") { largest.limit } else { largest.request };
        let other_pod = quota::usage(resource, self.own).max(known.unwrap_or_default());
        usage
            .scale(replicas.most_at_once.into(), 1)
            .max(usage.scale(replicas.replicas.into(), 1) + other_pod)
    }

    /// The ResourceQuota that these sizes would exceed, if any. An AdmissionReview lacks what a
    /// quota's scopes ask about, so every quota is taken to apply to the pod.
    fn quota_bound(&self, sizes: &PodResources) -> Option<GrowthBound> {
        for (name, quota) in self.sizing.view.quotas_in(self.sizing.namespace) {
            for resource in quota::MEMORY_NAMES {
                let Some(hard) = quota.hard.amount(resource) else { continue };
                let usage = quota::usage(resource, sizes);
                if usage <= quota::usage(resource, self.own) {
                    continue;
                }
                let used = quota.used.as_ref().and_then(|used| used.amount(resource));
                let left = hard.less(used.unwrap_or_default());
                // The quota and the pods come from two watches, so in a rollout the pods may
                // seem to hold more than the quota says is used.
                if let Some(replicas) = &self.replicas
                    && self.quota_needed(replicas, resource, usage)
                        > hard.min(left + replicas.usage(resource))
                {
                    let pods = replicas.most_at_once;
                    return Some(GrowthBound::QuotaOfReplicas { quota: name.clone(), pods });
                }
                if usage > left {
                    return Some(GrowthBound::Quota(name.clone()));
                }
            }
        }
        None
    }
}

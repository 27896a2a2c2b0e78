//! What reports read and the webhook does not: every pod, the controllers that make pods, and what
//! can keep a pod from starting.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::kueue::Kueue;
use crate::k8s::meta::{Key, Owner, annotation};
use crate::k8s::{Str, event::Event, pod::Pod, volume::ClaimDetails};
use crate::policy::size_record::SizeRecord;

#[derive(Default)]
pub struct Workloads {
    pub pods: BTreeMap<Key, Pod>,
    /// By name, then kind.
    pub controllers: BTreeMap<(Key, Str), Workload>,
    pub autoscaler_groups: Vec<AutoscalerGroup>,
    pub size_records: BTreeMap<Key, SizeRecord>,
    pub priority_classes: BTreeMap<Str, PriorityClass>,
    pub claims: BTreeMap<Key, ClaimDetails>,
    /// The volumes that no claim has.
    pub available_volumes: BTreeMap<Str, ClaimDetails>,
    /// By node: each CSI driver that it has, and the most volumes that this attaches, if there is a limit.
    pub csi_drivers: BTreeMap<Str, BTreeMap<Str, Option<usize>>>,
    /// The latest Event of each reason, by the name and kind of its object.
    pub events: BTreeMap<(Key, Str), BTreeMap<Str, Event>>,
    pub kueue: Kueue,
    /// False in `serve`, which keeps none of this.
    pub is_read: bool,
}

pub struct AutoscalerGroup {
    /// The cloud's name for it.
    pub name: Str,
    pub max_nodes: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
    pub preemption_policy: Option<Str>,
}

/// A Deployment, Job or the like.
pub struct Workload {
    /// The pod that it would create next.
    pub pod: Pod,
    pub owner: Option<Owner>,
    /// A Job that will create no more pods.
    pub is_finished: bool,
    /// A Job that has failed, or is ending its pods in order to fail.
    pub has_failed: bool,
    /// Whether an evicted pod comes back. For a Job that counts as a failure.
    pub replaces_pods: bool,
    /// An Indexed Job's `backoffLimitPerIndex`.
    pub retries_per_index: Option<u64>,
    /// How many pods it wants at once.
    pub replicas: usize,
    /// A Deployment whose rollout stops no old pod until a new one is ready.
    pub keeps_every_replica: bool,
    /// A StatefulSet's pods with a lower index than this come back as they were.
    pub partition: u64,
}

impl Workload {
    /// Whether it is an Indexed Job, and this pod is the last try of its index.
    pub fn is_last_try(&self, pod: &Pod) -> bool {
        let failures = pod.meta.annotations.get(annotation::INDEX_FAILURES);
        let failures = failures.and_then(|count| count.parse().ok()).unwrap_or(0);
        self.retries_per_index.is_some_and(|retries| failures >= retries)
    }
}

/// The key of a controller that podberth reads. Another group's kind of the same name is another kind.
pub fn controller_key(namespace: &Str, owner: &Owner) -> Option<(Key, Str)> {
    let key = Key { namespace: namespace.clone(), name: owner.name.clone() };
    matches!(owner.api_version.as_str(), "" | "v1" | "apps/v1" | "batch/v1")
        .then(|| (key, owner.kind.clone()))
}

impl Workloads {
    pub fn owner(&self, namespace: &Str, owner: &Owner) -> Option<&Workload> {
        self.controllers.get(&controller_key(namespace, owner)?)
    }

    /// The pod's controller, and that one's own: a ReplicaSet and its Deployment.
    pub fn lineage<'a>(
        &'a self,
        namespace: &Str,
        pod: &'a Pod,
    ) -> impl Iterator<Item = &'a Owner> + use<'a> {
        let parent = pod.meta.controller();
        let grandparent = parent.and_then(|owner| self.owner(namespace, owner)?.owner.as_ref());
        parent.into_iter().chain(grandparent)
    }

    pub fn add_event(&mut self, namespace: &Str, event: Event) {
        if !event.is_relevant() {
            return;
        }
        let object = Key { namespace: namespace.clone(), name: event.involved_object.name.clone() };
        let latest = self.events.entry((object, event.involved_object.kind.clone())).or_default();
        if latest.get(&event.reason).is_none_or(|old| old.last_timestamp <= event.last_timestamp) {
            latest.insert(event.reason.clone(), event);
        }
    }

    pub fn events_of<'a>(
        &'a self,
        key: &Key,
        pod: &'a Pod,
    ) -> impl Iterator<Item = &'a Event> + use<'a> {
        let by_reason = self.events.get(&(key.clone(), "Pod".into()));
        let all = by_reason.into_iter().flat_map(BTreeMap::values);
        all.filter(|event| event.is_about(&pod.details().uid))
    }

    pub fn priority_class(&self, pod: &Pod) -> Option<&PriorityClass> {
        match pod.details().priority_class.as_str() {
            "" => self.priority_classes.values().find(|class| class.global_default),
            name => self.priority_classes.get(name),
        }
    }

    pub fn priority(&self, pod: &Pod) -> i32 {
        pod.details().priority.or_else(|| Some(self.priority_class(pod)?.value)).unwrap_or(0)
    }
}

//! Whether a pod may be evicted: its workload must be able to spare it, and to replace it.

use foldhash::HashMap;

use crate::cluster::workloads::Workloads;
use crate::k8s::meta::{Key, Owner};
use crate::k8s::{Str, pod::Pod};
use crate::schedule::occupancy::Occupancy;
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{evaluate::evaluate, pod_info::PodInfo, verdict::Verdict};
use crate::simulate::replacement::{NoReplacement, replacement};

/// What an eviction may cost.
#[derive(Clone, Copy, Default)]
pub struct Allowances {
    pub delete_local_data: bool,
    /// Whether a workload's only pod may be evicted.
    pub allow_downtime: bool,
    /// Set if the pod is Pending or keeps being OOM-killed, and so serves nobody. Siblings that
    /// keep being killed too then do not block its eviction.
    pub is_pod_down: bool,
    /// How much of the pod's workload may be held in memory, to check that it can spare the pod.
    pub max_family_bytes: Option<usize>,
}

/// Why a pod is not evicted.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum EvictionBlocker {
    #[error("it is a bare pod, which nothing brings back")]
    Bare,
    #[error("{0} is not known to replace it")]
    NotReplaced(String),
    #[error("its annotation {0} asks that it not be evicted")]
    Marked(&'static str),
    #[error("volume {0} has data on the node")]
    LocalData(Str),
    #[error("it is the only pod of {0}")]
    OnlyReplica(String),
    #[error("{owner} has {ready} of its {wanted} other pods ready")]
    SiblingNotReady { owner: String, ready: usize, wanted: usize },
    #[error("{0} creates no pod while an earlier one is not ready")]
    EarlierPodNotReady(String),
    #[error("its replacement would be denied: {0}")]
    Denied(String),
    #[error("its replacement has no place: {0}")]
    NoPlace(String),
    #[error("the API server would refuse its replacement: {0}")]
    Refused(String),
    #[error("its replacement would be admitted with no placement: is the webhook running?")]
    Unplaced,
    #[error("a PodDisruptionBudget allows no eviction now")]
    Budget,
    #[error("the Lease podberth-eviction of its namespace is held, or has a finalizer")]
    Locked,
    #[error("its workload's pods are over {0} MiB, which is too much to check")]
    TooLarge(usize),
    #[error("an administrator has turned its evictions off")]
    NotAllowed,
    #[error("it is gone already")]
    Gone,
}

/// The pods of each workload. A Deployment's are those of all its ReplicaSets.
pub struct Replicas<'a> {
    workloads: &'a Workloads,
    /// By namespace, kind and name.
    counts: HashMap<(&'a Str, &'a Str, &'a Str), Count>,
}

#[derive(Clone, Copy, Default)]
struct Count {
    pods: usize,
    ready: usize,
    in_kill_loop: usize,
    /// Of a StatefulSet, the lowest ordinal that is not ready.
    first_unready: Option<u64>,
}

/// The number at the end of the name of a StatefulSet's pod.
fn ordinal(key: &Key) -> u64 {
    key.name.rsplit('-').next().and_then(|end| end.parse().ok()).unwrap_or(0)
}

impl<'a> Replicas<'a> {
    pub fn of(workloads: &'a Workloads) -> Self {
        let mut all = Self { workloads, counts: HashMap::default() };
        for (key, pod) in workloads.pods.iter().filter(|(_, pod)| !pod.finished) {
            let Some(owner) = all.owner_of(key, pod) else { continue };
            let count = all.counts.entry((&key.namespace, &owner.kind, &owner.name)).or_default();
            let status = &pod.details().status;
            if !status.is_ready || pod.meta.is_deleting() {
                count.first_unready =
                    Some(count.first_unready.unwrap_or(u64::MAX).min(ordinal(key)));
            }
            if !pod.meta.is_deleting() {
                count.pods += 1;
                count.in_kill_loop += usize::from(status.is_in_kill_loop());
                count.ready += usize::from(status.is_ready);
            }
        }
        all
    }

    /// The pod's Deployment, or else its controller. A Job is not traced to its CronJob, whose Jobs
    /// are not replicas of each other.
    pub fn owner_of(&self, key: &Key, pod: &'a Pod) -> Option<&'a Owner> {
        let mut lineage = self.workloads.lineage(&key.namespace, pod);
        let parent = lineage.next()?;
        Some(lineage.next().filter(|owner| owner.kind == "Deployment").unwrap_or(parent))
    }

    /// Passes only if the workload has all its other pods, and each is ready.
    pub fn can_spare(
        &self,
        key: &'a Key,
        pod: &'a Pod,
        allowances: Allowances,
    ) -> Result<(), EvictionBlocker> {
        let owner = self.owner_of(key, pod).ok_or(EvictionBlocker::Bare)?;
        let title = format!("{} {}", owner.kind, owner.name);
        let Some(workload) = self.workloads.owner(&key.namespace, owner) else {
            return Err(EvictionBlocker::NotReplaced(title));
        };
        let count = self.counts.get(&(&key.namespace, &owner.kind, &owner.name));
        let count = count.copied().unwrap_or_default();
        let status = &pod.details().status;
        if allowances.is_pod_down && owner.kind == "StatefulSet" {
            // Only an unready pod with a lower ordinal blocks the eviction. Later pods may be
            // missing for as long as this one is down.
            return match count.first_unready {
                Some(first) if first < ordinal(key) => {
                    Err(EvictionBlocker::EarlierPodNotReady(title))
                }
                Some(_) | None => Ok(()),
            };
        }
        if allowances.is_pod_down && pod.is_unbound() {
            return Ok(());
        }
        // A replacement that its controller has yet to create, or cannot, is not ready either.
        let wanted = count.pods.max(workload.replicas).saturating_sub(1);
        let ready = count.ready.saturating_sub(status.is_ready.into());
        let mut excused = 0;
        if allowances.is_pod_down {
            excused = count.in_kill_loop.saturating_sub(status.is_in_kill_loop().into());
        }
        if ready + excused < wanted {
            return Err(EvictionBlocker::SiblingNotReady { owner: title, ready, wanted });
        }
        if wanted == 0 && !allowances.allow_downtime {
            return Err(EvictionBlocker::OnlyReplica(title));
        }
        Ok(())
    }
}

pub fn may_evict<'a>(
    occupancy: &Occupancy,
    replicas: &Replicas<'a>,
    key: &'a Key,
    pod: &'a Pod,
    allowances: Allowances,
) -> Result<(), EvictionBlocker> {
    let Occupancy { view, workloads, .. } = *occupancy;
    let owner = pod.meta.controller().ok_or(EvictionBlocker::Bare)?;
    let next = match replacement(key, pod, workloads) {
        Ok(next) if workloads.owner(&key.namespace, owner).is_some() => next,
        Err(NoReplacement::Bare) => return Err(EvictionBlocker::Bare),
        Ok(_)
        | Err(NoReplacement::Finished | NoReplacement::Static | NoReplacement::OwnerGivesUp) => {
            return Err(EvictionBlocker::NotReplaced(format!("{} {}", owner.kind, owner.name)));
        }
    };
    if let Some(annotation) = pod.meta.eviction_mark() {
        return Err(EvictionBlocker::Marked(annotation));
    }
    if let Some(volume) = pod.local_data()
        && !allowances.delete_local_data
        && !pod.is_unbound()
    {
        return Err(EvictionBlocker::LocalData(volume.clone()));
    }
    let decision = next.decide(view);
    if let Some(message) = decision.message() {
        return Err(EvictionBlocker::Denied(message));
    }
    has_a_place(occupancy, &next.admitted(view, &decision), key)?;
    replicas.can_spare(key, pod, allowances)
}

/// Whether a pod would start, on a node or on one that will be added, once `leaving` has gone.
pub fn has_a_place(
    occupancy: &Occupancy,
    pod_info: &PodInfo,
    leaving: &Key,
) -> Result<(), EvictionBlocker> {
    let mut scenario = Scenario::new(occupancy, Extent::FirstFit);
    scenario.absent.insert(leaving.clone());
    let evaluation = evaluate(pod_info, &scenario);
    let gets_a_node = evaluation.verdict <= Verdict::NotNow
        && evaluation.pod_wide.is_empty()
        && evaluation.candidates.iter().any(|candidate| candidate.will_scale_up);
    if evaluation.verdict == Verdict::Fits || gets_a_node {
        return Ok(());
    }
    let causes: Vec<_> = evaluation.causes.iter().map(ToString::to_string).collect();
    Err(EvictionBlocker::NoPlace(if causes.is_empty() {
        "no node is known to take it".to_owned()
    } else {
        causes.join(", ")
    }))
}

//! What `repair` would do, and what it leaves alone.

use serde::Serialize;

use super::violation;
use crate::k8s::{Str, meta::Key};
use crate::report::eviction_check::{Allowances, EvictionBlocker, Replicas, may_evict};
use crate::schedule::occupancy::Occupancy;

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verb {
    AddToleration,
    Evict,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ActionResult {
    Planned,
    Done,
    Skipped,
    /// By a disruption budget, an unready sibling, or a refusal of the replacement.
    Blocked,
    Failed,
}

#[derive(Serialize)]
pub struct Action {
    pub action: Verb,
    pub namespace: Str,
    pub pod: Str,
    pub result: ActionResult,
    pub detail: String,
    #[serde(skip)]
    pub uid: Str,
}

impl Action {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.pod.clone() }
    }
}

/// What `repair` reports of a pod that it does not evict.
pub fn outcome_of(blocker: &EvictionBlocker) -> (ActionResult, String) {
    use EvictionBlocker::*;
    match blocker {
        LocalData(_) => {
            (ActionResult::Skipped, format!("{blocker}; --delete-local-data allows losing it"))
        }
        OnlyReplica(_) => {
            (ActionResult::Skipped, format!("{blocker}; --allow-downtime allows the gap"))
        }
        Bare | Gone | NotAllowed | NotReplaced(_) | Marked(_) | Denied(_) | NoPlace(_)
        | TooLarge(_) => (ActionResult::Skipped, blocker.to_string()),
        SiblingNotReady { .. }
        | EarlierPodNotReady(_)
        | Refused(_)
        | Unplaced
        | Budget
        | Locked => (ActionResult::Blocked, blocker.to_string()),
    }
}

/// Plans the repairs. Adding tolerations comes first, since it disturbs nothing, and is all that is
/// planned without `evictions`.
pub fn plan(
    occupancy: &Occupancy,
    namespace: Option<&str>,
    evictions: Option<Allowances>,
) -> Vec<Action> {
    let view = occupancy.view;
    let replicas = Replicas::of(occupancy.workloads);
    let mut actions = Vec::new();
    for (key, pod) in &occupancy.workloads.pods {
        if namespace.is_some_and(|asked| asked != key.namespace)
            || !violation::is_placed_and_sized(view, key, pod)
        {
            continue;
        }
        let mut add = |action, result, detail| {
            let Key { namespace, name } = key.clone();
            actions.push(Action {
                action,
                namespace,
                pod: name,
                result,
                detail,
                uid: pod.details().uid.clone(),
            });
        };
        if let Some(detail) = violation::lacking_tolerations(view, key, pod) {
            add(Verb::AddToleration, ActionResult::Planned, detail);
        }
        if let Some(allowances) = evictions
            && let Some(detail) = violation::misplacement(view, key, pod)
        {
            match may_evict(occupancy, &replicas, key, pod, allowances) {
                Ok(()) => add(Verb::Evict, ActionResult::Planned, detail),
                Err(blocker) => {
                    let (result, detail) = outcome_of(&blocker);
                    add(Verb::Evict, result, detail);
                }
            }
        }
    }
    actions.sort_by_key(|action| action.action == Verb::Evict);
    actions
}

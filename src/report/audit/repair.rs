//! What `repair` would do, and what it leaves alone.

use serde::Serialize;

use super::breach::{self, Kind};
use crate::cluster::rules::in_namespace;
use crate::k8s::{Str, meta::Key, pod::Pod, toleration::Toleration};
use crate::report::explain::judgement::{Judgement, Verdict};
use crate::schedule::now::{cycle::Cycle, occupancy::Occupancy, subject::Subject};
use crate::simulate::submission::Submission;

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
pub enum Outcome {
    Planned,
    Done,
    Skipped,
    /// By a PodDisruptionBudget.
    Blocked,
    Failed,
}

#[derive(Serialize)]
pub struct Action {
    pub action: Verb,
    pub namespace: Str,
    pub pod: Str,
    pub result: Outcome,
    pub detail: String,
    #[serde(skip)]
    pub tolerations: Vec<Toleration>,
}

impl Action {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.pod.clone() }
    }
}

/// Tolerations first: they disturb nothing.
pub fn plan(occupancy: &Occupancy, namespace: Option<&str>, evicts: bool) -> Vec<Action> {
    let (view, mut actions) = (occupancy.view, Vec::new());
    for (key, pod) in &occupancy.workloads.pods {
        if namespace.is_some_and(|asked| asked != key.namespace) {
            continue;
        }
        for breach in breach::of(view, key, pod) {
            let (action, tolerations, hindrance) = match breach.kind {
                Kind::MissingToleration => {
                    (Verb::AddToleration, breach::missing_tolerations(view, key, pod), None)
                }
                Kind::Misplaced if evicts => {
                    (Verb::Evict, Vec::new(), why_not_evict(occupancy, key, pod))
                }
                _ => continue,
            };
            let result = if hindrance.is_some() { Outcome::Skipped } else { Outcome::Planned };
            let (namespace, pod) = (key.namespace.clone(), key.name.clone());
            actions.push(Action {
                action,
                namespace,
                pod,
                result,
                detail: hindrance.unwrap_or(breach.message),
                tolerations,
            });
        }
    }
    actions.sort_by_key(|action| action.action == Verb::Evict);
    actions
}

pub fn is_sibling(pod: &Pod, other: &Pod) -> bool {
    pod.meta
        .controller()
        .zip(other.meta.controller())
        .is_some_and(|(a, b)| (&a.kind, &a.name) == (&b.kind, &b.name))
}

pub fn why_not_evict(occupancy: &Occupancy, key: &Key, pod: &Pod) -> Option<String> {
    let Occupancy { view, workloads, .. } = *occupancy;
    let Some(owner) = pod.meta.controller() else {
        return Some("it is a bare pod, which nothing brings back".to_owned());
    };
    let Some(workload) =
        workloads.owner(&key.namespace, owner).filter(|workload| workload.replaces_pods)
    else {
        return Some(format!("{} {} is not known to replace it", owner.kind, owner.name));
    };
    if in_namespace(&workloads.pods, &key.namespace)
        .any(|(_, other)| other.is_unbound() && is_sibling(pod, other))
    {
        return Some(format!("another pod of {} {} waits for a node", owner.kind, owner.name));
    }
    let replacement = Submission::from_template(key, pod, &workload.pod);
    let (decision, next) = (replacement.decide(view), replacement.pod);
    if let Some(message) = decision.message() {
        return Some(format!("its replacement would be denied: {message}"));
    }
    let mut subject =
        Subject::new(key.clone(), &next, decision.result.unwrap_or_else(|| next.spec.clone()));
    subject.absent.insert(key.clone());
    let judgement = Judgement::of(&Cycle::new(occupancy, &subject), false);
    let has_a_place = judgement.verdict == Verdict::Fits
        || judgement.everywhere.is_empty()
            && judgement.candidates.iter().any(|candidate| candidate.may_scale_up);
    let causes: Vec<_> = judgement.causes.iter().map(ToString::to_string).collect();
    (!has_a_place).then(|| format!("its replacement has no place: {}", causes.join(", ")))
}

//! Finds what a name on the command line stands for.

use anyhow::{Context, Result};

use crate::cluster::{rules::in_namespace, workloads::Workloads};
use crate::k8s::{Str, meta::Key, pod::Pod};
use crate::report::explain::explained_pod::ExplainedPod;
use crate::schedule::verdict::Verdict;

/// Each kind with the names that kubectl takes for it.
const KINDS: [(&str, &str); 7] = [
    ("Pod", "po"),
    ("Deployment", "deploy"),
    ("ReplicaSet", "rs"),
    ("StatefulSet", "sts"),
    ("DaemonSet", "ds"),
    ("Job", "job"),
    ("CronJob", "cj"),
];

fn kind_named(word: &str) -> Option<&'static str> {
    let word = word.split('.').next()?.to_lowercase();
    let is_it = |(kind, short): &&(&str, &str)| {
        word == *short || word.trim_end_matches('s') == kind.to_lowercase()
    };
    KINDS.iter().find(is_it).map(|(kind, _)| *kind)
}

pub enum Named<'a> {
    Stored(&'a Key, &'a Pod),
    /// The pod that a workload of this kind would create next.
    Next(&'static str, Key, &'a Pod),
    /// A pod that is gone, or a Job that has failed. No node has a bearing on either.
    Settled(Box<ExplainedPod>),
}

pub struct Target<'a> {
    pub named: Named<'a>,
    /// The workload's pod that last ran out of memory, whether or not it has ended.
    pub last_killed: Option<(&'a Key, &'a Pod)>,
}

/// A workload stands for its first Pending pod or, with none, the pod that it would create next.
pub fn find<'a>(target: &str, namespace: &Str, workloads: &'a Workloads) -> Result<Target<'a>> {
    let (word, name) = target.split_once('/').unwrap_or(("pod", target));
    let kind = kind_named(word).with_context(|| format!("there is no file {target}, and {word} is not one of pod, deploy, rs, sts, ds, job and cronjob"))?;
    let key = Key { namespace: namespace.clone(), name: name.into() };
    if kind == "Pod" {
        let named = match workloads.pods.get_key_value(&key) {
            Some((key, pod)) => Named::Stored(key, pod),
            None => gone(&key, workloads)
                .with_context(|| format!("there is no file {target} and no pod {key}"))?,
        };
        return Ok(Target { named, last_killed: None });
    }
    let workload = workloads
        .controllers
        .get(&(key.clone(), kind.into()))
        .with_context(|| format!("there is no {kind} {key}"))?;
    let is_own = |(_, pod): &(&Key, &Pod)| {
        workloads.lineage(namespace, pod).any(|owner| owner.kind == kind && owner.name == name)
    };
    let own: Vec<_> = in_namespace(&workloads.pods, namespace).filter(is_own).collect();
    let kills = own
        .iter()
        .filter_map(|(key, pod)| Some((pod.details().status.kills.last()?.at, (*key, *pod))));
    let unbound = own.iter().find(|(_, pod)| pod.is_unbound());
    let not_started = own.iter().find(|(_, pod)| pod.details().status.waiting.is_some());
    let named = match unbound.or(not_started) {
        Some((key, pod)) => Named::Stored(key, pod),
        None if workload.has_failed => {
            let summary = "It has failed, and makes no new pod.".to_owned();
            let explained = ExplainedPod {
                advice: vec![format!(
                    "delete it, and create it again: kubectl delete job {name} -n {namespace}"
                )],
                ..ExplainedPod::in_short(format!("{kind} {key}"), Verdict::Never, summary)
            };
            Named::Settled(Box::new(explained))
        }
        None => Named::Next(kind, key, &workload.pod),
    };
    Ok(Target { named, last_killed: kills.max_by_key(|(at, _)| *at).map(|(_, killed)| killed) })
}

/// A pod that ran out of memory and was deleted, if its group's record still has it.
fn gone<'a>(key: &Key, workloads: &Workloads) -> Option<Named<'a>> {
    let mut found = Vec::new();
    for (_, record) in in_namespace(&workloads.size_records, &key.namespace) {
        let own = record.status.killed_pods.iter().filter(|killed| killed.pod == key.name);
        found.extend(own.map(|killed| (killed, record)));
    }
    let (killed, record) = found.into_iter().max_by_key(|(killed, _)| killed.at)?;
    Some(Named::Settled(Box::new(ExplainedPod::of_gone(key, killed, record))))
}

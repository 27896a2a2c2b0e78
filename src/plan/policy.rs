//! A group's sizes as a ClusterPodPolicy.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{recommend::Recommendation, room::template};
use crate::cluster::{rules::in_namespace, settings::Settings, workloads::Workloads};
use crate::k8s::{Str, map::Labels};
use crate::policy::API_VERSION;

/// The group's pod labels: from its template if the cluster has that, or else from Prometheus.
fn labels_of(workloads: Option<&Workloads>, entry: &Recommendation) -> Labels {
    let of_template = workloads.and_then(|all| template(all, entry)).map(|pod| &pod.meta.labels);
    // These differ between the pods of one CronJob or StatefulSet.
    let is_of_one_pod = |key: &Str| {
        ["job-name", "pod-name", "pod-index", "controller-uid"].iter().any(|end| key.ends_with(end))
    };
    // And these between one release and the next.
    let is_of_one_release = |key: &Str| {
        let name = key.rsplit('/').next().unwrap_or_default().to_lowercase();
        ["chart", "version", "revision", "hash", "commit", "sha", "checksum"]
            .iter()
            .any(|word| name.split(['-', '_', '.']).any(|part| part == *word))
    };
    of_template
        .unwrap_or(&entry.labels)
        .filtered(|key| !is_of_one_pod(key) && !is_of_one_release(key))
}

/// Whether a workload or a pod outside the group has these labels too, with a history or not.
fn selects_others(
    workloads: &Workloads,
    entry: &Recommendation,
    is_selected: impl Fn(&Labels) -> bool,
) -> bool {
    let is_own = |kind: &str, name: &str| kind == entry.kind && name == entry.group;
    let mut others = workloads.controllers.iter().filter(|((key, kind), workload)| {
        key.namespace == entry.namespace && workload.owner.is_none() && !is_own(kind, &key.name)
    });
    let mut pods = in_namespace(&workloads.pods, &entry.namespace).map(|(_, pod)| pod);
    let is_known = template(workloads, entry).is_some();
    others.any(|(_, workload)| is_selected(&workload.pod.meta.labels))
        || is_known
            && pods.any(|pod| {
                is_selected(&pod.meta.labels)
                    && !workloads
                        .lineage(&entry.namespace, pod)
                        .any(|owner| is_own(&owner.kind, &owner.name))
            })
}

/// For each group that has a size: its policy, or why it can have none.
pub fn all(
    entries: &[Recommendation],
    workloads: Option<&Workloads>,
    settings: &Settings,
) -> Vec<Result<Value, String>> {
    let mut policies = Vec::new();
    let mut names = BTreeSet::new();
    for of_namespace in entries.chunk_by(|a, b| a.namespace == b.namespace) {
        let groups: Vec<_> = of_namespace
            .chunk_by(Recommendation::is_with)
            .map(|group| (group, labels_of(workloads, &group[0])))
            .collect();
        for (group, labels) in
            groups.iter().filter(|(group, _)| group.iter().any(|entry| entry.recommended.is_some()))
        {
            let Recommendation { namespace, group: name, kind, .. } = &group[0];
            if kind == "DaemonSet" || settings.is_system(namespace) {
                policies.push(Err(format!("{namespace}/{name} gets no policy: podberth changes no pod of a DaemonSet or a system namespace, so set the size in its manifest")));
                continue;
            }
            let selector = if kind == "label" { &group[0].selector } else { labels };
            let is_selected =
                |other: &Labels| selector.iter().all(|(key, value)| other.get(key) == Some(value));
            if selector.is_empty()
                || kind != "label"
                    && (groups.iter().any(|(other, labels)| {
                        !other[0].is_with(&group[0])
                            && (is_selected(labels) || is_selected(&other[0].labels))
                    }) || workloads
                        .is_some_and(|all| selects_others(all, &group[0], is_selected)))
            {
                policies.push(Err(format!(
                    "{namespace}/{name} gets no policy: no label is known that only its pods have"
                )));
                continue;
            }
            let mut name = format!("size-{namespace}-{name}")
                .to_lowercase()
                .replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
            name.truncate(240);
            name = name.trim_end_matches('-').to_owned();
            if !names.insert(name.clone()) {
                name += &format!("-{}", policies.len());
            }
            let rule = |entry: &Recommendation| {
                let mut rule = entry.recommended?.resources();
                rule["containers"] = json!([entry.container]);
                Some(rule)
            };
            policies.push(Ok(json!({
                "apiVersion": API_VERSION,
                "kind": "ClusterPodPolicy",
                "metadata": {"name": name},
                "spec": {
                    "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                    "podSelector": {"matchLabels": selector},
                    "resources": group.iter().filter_map(rule).collect::<Vec<_>>(),
                },
            })));
        }
    }
    policies
}

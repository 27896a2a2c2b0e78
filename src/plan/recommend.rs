//! Groups a history's pods, and sizes each group's containers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::history::{History, PastPod, PastRun};
use super::rule::{self, Backtest, PastUse, Rule};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{Str, map::Labels, quantity::Quantity};
use crate::policy::size_record::SizeGroup;
use crate::sizing::group;

const BUCKETS: i128 = 5;
pub const RETIRED: &str = "the group's pods no longer have this container";

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub memory: Quantity,
    /// Set if the limit must rise too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<Quantity>,
    /// None if Prometheus has no CPU use.
    pub cpu: Option<Quantity>,
}

impl Size {
    /// As a container's `resources`.
    pub fn resources(self) -> Value {
        let mut resources = json!({"requests": {"memory": self.memory}});
        if let Some(cpu) = self.cpu {
            resources["requests"]["cpu"] = json!(cpu);
        }
        if let Some(limit) = self.memory_limit {
            resources["limits"] = json!({"memory": limit});
        }
        resources
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    pub up_to: Quantity,
    pub pods: usize,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recommendation {
    pub namespace: Str,
    pub group: Str,
    /// The owner's kind, `label`, or `bare`.
    #[serde(default)]
    pub kind: Str,
    #[serde(default)]
    pub container: Str,
    /// Whether it runs to its end before the others start.
    #[serde(default)]
    pub init: bool,
    #[serde(skip)]
    pub is_sidecar: bool,
    #[serde(default)]
    pub pods: usize,
    /// By the latest pod.
    #[serde(default)]
    pub requested: PerResource<Option<Quantity>>,
    pub peak_memory: Option<Quantity>,
    #[serde(skip_deserializing)]
    pub histogram: Vec<Bucket>,
    #[serde(skip_deserializing)]
    pub oom_kills: usize,
    pub recommended: Option<Size>,
    /// The arithmetic, or why there is no size.
    #[serde(skip_deserializing)]
    pub notes: Vec<String>,
    #[serde(skip_deserializing)]
    pub backtest: Option<Backtest>,
    /// The labels that all the group's pods have.
    #[serde(skip)]
    pub labels: Labels,
    /// For the kind `label`, the labels that make the group. Empty if annotations have a part in that.
    #[serde(skip)]
    pub selector: Labels,
}

impl Recommendation {
    pub fn is_with(&self, other: &Self) -> bool {
        (&self.namespace, &self.kind, &self.group) == (&other.namespace, &other.kind, &other.group)
    }

    pub fn sized(&self, resource: Resource) -> Option<Quantity> {
        let size = self.recommended?;
        if resource == Resource::Memory { Some(size.memory) } else { size.cpu }
    }

    /// What it would request: its new size, or else what it does now.
    pub fn request(&self, resource: Resource) -> Option<Quantity> {
        self.sized(resource).or(self.requested[resource])
    }
}

/// What a pod of one group's containers would request.
pub fn total(group: &[Recommendation], resource: Resource) -> Quantity {
    let requests = |init| {
        group
            .iter()
            .filter(move |entry| entry.init == init)
            .filter_map(|entry| entry.request(resource))
    };
    requests(true).fold(requests(false).sum(), Quantity::max)
}

/// Its kind, its name, and the labels that select it.
pub fn titled(group: &SizeGroup) -> (Str, Str, Labels) {
    if let Some((kind, name)) = group.owner.split_once('/') {
        return (kind.into(), name.into(), Labels::default());
    }
    if !group.pod.is_empty() {
        return ("Pod".into(), group.pod.clone(), Labels::default());
    }
    let values: Vec<_> =
        group.labels.values().chain(group.annotations.values()).map(Str::as_str).collect();
    let selector = if group.annotations.is_empty() {
        group.labels.clone().into_iter().collect()
    } else {
        Labels::default()
    };
    ("label".into(), values.join("/").into(), selector)
}

fn group_of(
    history: &History,
    namespace: &Str,
    pod: &PastPod,
    label: Option<&str>,
) -> (Str, Str, Labels) {
    if let Some(key) = label
        && let Some(value) = pod.labels.get(key)
    {
        return ("label".into(), value.clone(), pod.labels.filtered(|own| own == key));
    }
    if let Some(group) =
        group::well_known(&pod.labels, |key| pod.annotations.get(key).map(Str::as_str))
    {
        return titled(&group);
    }
    let (kind, name) = match &pod.owner {
        Some(owner) => {
            history.parents.get(&(namespace.clone(), owner.clone())).unwrap_or(owner).clone()
        }
        None => ("bare".into(), "(no owner)".into()),
    };
    (kind, name, Labels::default())
}

pub fn all(history: &History, label: Option<&str>, rule: Rule) -> Vec<Recommendation> {
    let mut groups = BTreeMap::<_, (Labels, Vec<&PastPod>)>::new();
    for (key, pod) in &history.pods {
        let (kind, name, selector) = group_of(history, &key.namespace, pod, label);
        groups.entry((&key.namespace, kind, name)).or_insert((selector, Vec::new())).1.push(pod);
    }
    let mut found = Vec::new();
    for ((namespace, kind, group), (selector, pods)) in groups {
        let mut labels = pods[0].labels.clone();
        let mut containers = BTreeMap::<&Str, Vec<&PastRun>>::new();
        for pod in &pods {
            labels.retain(|key, value| pod.labels.get(key) == Some(value));
            for (name, run) in &pod.containers {
                containers.entry(name).or_default().push(run);
            }
        }
        let started =
            |pod: &&&PastPod| pod.containers.values().filter_map(|run| run.first_seen).min();
        let newest = pods.iter().max_by_key(started).map(|pod| &pod.containers);
        for (container, mut runs) in containers {
            runs.sort_by_key(|run| run.first_seen);
            let peaks: Vec<_> = runs.iter().filter_map(|run| run.peak).collect();
            let mut entry = Recommendation {
                namespace: namespace.clone(),
                group: group.clone(),
                kind: kind.clone(),
                container: container.clone(),
                init: runs.iter().any(|run| run.is_init),
                pods: runs.len(),
                peak_memory: peaks.iter().copied().max(),
                histogram: histogram(&peaks),
                oom_kills: runs.iter().filter(|run| run.was_oom_killed).count(),
                labels: labels.clone(),
                selector: selector.clone(),
                ..Recommendation::default()
            };
            if kind == "bare" || newest.is_some_and(|own| own.contains_key(container)) {
                entry.requested = PerResource::from_fn(|resource| {
                    runs.iter().rev().find_map(|run| run.requests[resource])
                });
                size(&mut entry, &runs, rule, history.window_seconds);
            } else {
                entry.notes.push(RETIRED.to_owned());
            }
            found.push(entry);
        }
    }
    found
}

pub fn too_few(evidence: PastUse, rule: Rule) -> Option<String> {
    (evidence.runs < rule.min_pods.into()).then(|| {
        format!("too few pods: {} measured, and --min-pods is {}", evidence.runs, rule.min_pods)
    })
}

pub fn give_memory(entry: &mut Recommendation, evidence: PastUse, rule: Rule, is_rising: bool) {
    let mut memory = rule.memory(evidence);
    entry.notes.push(rule.arithmetic(evidence));
    if is_rising {
        memory = memory.max(entry.requested.memory.unwrap_or_default());
        entry.notes.push("its use keeps rising, as a leak's does, so its peak is not known and its request is not lowered".to_owned());
    }
    entry.recommended = Some(Size { memory, memory_limit: None, cpu: None });
}

/// Why a service's scrapes say too little of its peak.
fn thin_history(runs: &[&PastRun], window_seconds: i64) -> Option<String> {
    const SLOWEST_SCRAPE: i64 = 600;
    const FEWEST_SCRAPES: u64 = 10;
    let scrapes = runs.iter().map(|run| run.scrapes).sum::<u64>();
    let seconds = runs.iter().map(|run| run.seconds()).sum::<i64>();
    let is_thin = scrapes < FEWEST_SCRAPES * runs.len() as u64
        || seconds / scrapes.max(1) as i64 > SLOWEST_SCRAPE
        || seconds < (window_seconds / 4).min(3_600);
    is_thin.then(|| format!("only {scrapes} scrapes of it are in the window, which is too few to know a service's peak"))
}

/// A note if most of the peak is page cache. That fills any limit, so a size that followed it would
/// rise without end.
fn mostly_page_cache(runs: &[&PastRun], evidence: PastUse) -> Option<String> {
    let resident = runs.iter().filter_map(|run| run.peak_rss).max()?;
    if evidence.killed_at > Quantity::ZERO || resident >= evidence.largest.scale(1, 2) {
        return None;
    }
    Some(format!(
        "its processes held at most {} of its peak of {}, and the rest is page cache, which grows with the limit",
        resident.ceil(Quantity::MI),
        evidence.largest.ceil(Quantity::MI)
    ))
}

fn size(entry: &mut Recommendation, runs: &[&PastRun], rule: Rule, window_seconds: i64) {
    let short = runs.iter().filter(|run| run.scrapes < 2).count();
    let evidence = runs.iter().copied().fold(PastUse::default(), PastUse::with);
    let is_service = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"]
        .contains(&entry.kind.as_str())
        && !entry.init;
    let lack = if entry.kind == "bare" {
        Some("these pods may have nothing in common: group them with --group-by LABEL".to_owned())
    } else if short * 2 > runs.len() {
        Some(format!(
            "{short} of {} pods were scraped once or never: they are shorter than the scrape interval, so their peaks are not known",
            runs.len()
        ))
    } else if let Some(cache) = mostly_page_cache(runs, evidence) {
        Some(cache)
    } else if is_service {
        too_few(evidence, rule).or_else(|| thin_history(runs, window_seconds))
    } else {
        too_few(evidence, rule)
    };
    if let Some(lack) = lack {
        return entry.notes.push(lack);
    }
    give_memory(
        entry,
        evidence,
        rule,
        is_service && runs.iter().filter(|run| run.is_rising()).count() * 2 > runs.len(),
    );
    if let (Some(size), Some((used, cpu))) = (&mut entry.recommended, rule::cpu(runs)) {
        size.cpu = Some(cpu);
        entry.notes.push(format!("cpu {used} at the 95th percentile + 15% = {cpu}"));
    }
    if short > 0 {
        entry.notes.push(format!(
            "{short} of the pods were scraped once or never, and may have used more"
        ));
    }
    entry.backtest = Some(rule.backtest(runs)).filter(|backtest| backtest.pods > 0);
}

pub fn histogram(peaks: &[Quantity]) -> Vec<Bucket> {
    let Some(most) = peaks.iter().max() else { return Vec::new() };
    let width = most.ceil(Quantity::MI.scale(BUCKETS, 1)).scale(1, BUCKETS).max(Quantity::MI);
    let bucket = |step: i128| {
        let is_in = |peak: &&Quantity| peak.ceil(width).count(width).max(1) == step;
        Bucket { up_to: width.scale(step, 1), pods: peaks.iter().filter(is_in).count() }
    };
    (1..=BUCKETS).map(bucket).collect()
}

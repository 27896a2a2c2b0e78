//! Reads a history from Prometheus: a day at a time, and in smaller parts where that is too much.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::prometheus::{Prometheus, Sample, TooManySamples};
use crate::k8s::{Str, amounts::Resource, meta::Key, quantity::Quantity};
use crate::{plan::history::History, sizing::tools::TOOLS};

const DAY: i64 = 86_400;
const HOUR: i64 = 3_600;
const SHORTEST: i64 = 300;
const NAME_ENDINGS: &str = "abcdefghijklmnopqrstuvwxyz0123456789";
/// Common pod labels to read, so that a policy can select a group when no cluster supplies its pod template.
const USUAL_LABELS: [&str; 4] =
    ["app", "component", "app.kubernetes.io/name", "app.kubernetes.io/component"];

pub struct Ask<'a> {
    pub namespace: Option<&'a str>,
    pub label: Option<&'a str>,
    /// Labels that every series must have, to pick one cluster.
    pub matches: &'a [(String, String)],
    /// In Unix seconds.
    pub from: i64,
    pub to: i64,
}

#[derive(Clone, Copy, strum::VariantArray)]
enum Topic {
    Peak,
    PeakRss,
    Scrapes,
    FirstSeen,
    LastSeen,
    Sum,
    Last,
    /// These two give the labels that say where series come from.
    KubeletTargets,
    StateTargets,
    Annotations,
    Cpu,
    Requests,
    Limit,
    OomKill,
    InitContainer,
    Owner,
    Labels,
    ReplicaSetOwner,
    JobOwner,
}

/// A span of time, and the objects whose names end in one of these characters.
#[derive(Clone, Copy)]
struct Part {
    from: i64,
    to: i64,
    endings: &'static str,
}

impl Part {
    fn halves(self) -> Option<[Self; 2]> {
        let length = self.to - self.from;
        let middle = self.from.midpoint(self.to);
        if length <= HOUR && self.endings.len() > 1 {
            let (first, second) = self.endings.split_at(self.endings.len() / 2);
            return Some([first, second].map(|endings| Self { endings, ..self }));
        }
        (length > SHORTEST).then_some([Self { to: middle, ..self }, Self { from: middle, ..self }])
    }
}

/// The values of each label on the kubelets' series, then on those of kube-state-metrics.
type ScrapeTargets = [BTreeMap<Str, BTreeSet<Str>>; 2];

/// Fails if Prometheus seems to hold several clusters: the kubelets' and kube-state-metrics' series share
/// several values of one label. Labels for a node, host, zone or replica do not count.
fn ensure_one_cluster([of_kubelets, of_state]: &ScrapeTargets) -> Result<()> {
    for (label, values) in of_kubelets {
        let is_usual = ["node", "host", "zone", "replica"].iter().any(|word| label.contains(word));
        let shared: Vec<_> = of_state
            .get(label)
            .into_iter()
            .flat_map(|other| values.intersection(other))
            .take(3)
            .map(Str::as_str)
            .collect();
        if let ([first, _, ..], false) = (&shared[..], is_usual) {
            bail!(
                "Prometheus seems to hold several clusters, which the label {label} tells apart ({}): pick one, as with --match {label}={first}",
                shared.join(", ")
            );
        }
    }
    Ok(())
}

fn annotation_keys() -> BTreeSet<&'static str> {
    TOOLS.iter().flat_map(|tool| tool.annotations).copied().collect()
}

fn series_label(key: &str) -> String {
    spelt("label_", key)
}

/// As kube-state-metrics spells a key.
fn spelt(prefix: &str, key: &str) -> String {
    let mut name = prefix.to_owned();
    let mut previous = '_';
    for letter in key.chars() {
        if letter.is_ascii_uppercase()
            && (previous.is_ascii_lowercase() || previous.is_ascii_digit())
        {
            name.push('_');
        }
        name.push(if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '_' });
        previous = letter;
    }
    name
}

impl Ask<'_> {
    fn labels(&self) -> impl Iterator<Item = &str> {
        let well_known =
            TOOLS.iter().flat_map(|tool| tool.labels.iter().chain(tool.optional_labels)).copied();
        USUAL_LABELS.into_iter().chain(well_known).chain(self.label)
    }

    fn query(&self, topic: Topic, part: Part) -> String {
        let span = format!("{}s", part.to - part.from);
        let name = match topic {
            Topic::ReplicaSetOwner => "replicaset",
            Topic::JobOwner => "job_name",
            _ => "pod",
        };
        let mut scope = match part.endings {
            NAME_ENDINGS => format!("{name}!=\"\""),
            endings => format!("{name}=~\".*[{endings}]\""),
        };
        scope.extend(self.namespace.map(|namespace| format!(",namespace={namespace:?}")));
        scope.extend(self.matches.iter().map(|(label, value)| format!(",{label}={value:?}")));
        // A row with no container is the pod's own cgroup. `max by` drops duplicate scrapes.
        let containers = format!("{scope},container!=\"\",container!=\"POD\"");
        let by = "by (namespace,pod,container)";
        let memory = format!("container_memory_working_set_bytes{{{containers}}}");
        let highest =
            |metric: &str, more: &str| format!("max_over_time({metric}{{{scope}{more}}}[{span}])");
        let owner = |metric| {
            format!("max by (namespace,{name},owner_kind,owner_name) ({})", highest(metric, ""))
        };
        let reasons = [
            "kube_pod_container_status_last_terminated_reason",
            "kube_pod_container_status_terminated_reason",
            "kube_pod_init_container_status_last_terminated_reason",
            "kube_pod_init_container_status_terminated_reason",
        ];
        let killed = reasons
            .map(|metric| format!("{} > 0", highest(metric, ",reason=\"OOMKilled\"")))
            .join(" or ");
        match topic {
            Topic::Peak => format!("max {by} (max_over_time({memory}[{span}]))"),
            Topic::PeakRss => {
                format!("max {by} (max_over_time(container_memory_rss{{{containers}}}[{span}]))")
            }
            Topic::Scrapes => format!("max {by} (count_over_time({memory}[{span}]))"),
            // To the minute. The timestamp of a bare selector is exact, and takes Prometheus many times as long.
            Topic::FirstSeen => format!("min_over_time(timestamp(max {by} ({memory}))[{span}:1m])"),
            Topic::LastSeen => format!("max_over_time(timestamp(max {by} ({memory}))[{span}:1m])"),
            Topic::Sum => format!("max {by} (sum_over_time({memory}[{span}]))"),
            Topic::Last => format!("max {by} (last_over_time({memory}[{span}]))"),
            Topic::KubeletTargets => format!(
                "count without (namespace,pod,container,id,name,image) (count_over_time({memory}[{span}]))"
            ),
            Topic::StateTargets => format!(
                "count without (namespace,pod,uid,owner_kind,owner_name,owner_is_controller) ({})",
                highest("kube_pod_owner", "")
            ),
            Topic::Annotations => {
                let keys: Vec<_> =
                    annotation_keys().iter().map(|key| spelt("annotation_", key)).collect();
                format!(
                    "max by (namespace,pod,{}) ({})",
                    keys.join(","),
                    highest("kube_pod_annotations", "")
                )
            }
            Topic::Cpu => format!(
                "quantile_over_time(0.95, max {by} (irate(container_cpu_usage_seconds_total{{{containers}}}[5m]))[{span}:1m])"
            ),
            Topic::Requests => format!(
                "max by (namespace,pod,container,resource) ({} or {})",
                highest("kube_pod_container_resource_requests", ",resource=~\"memory|cpu\""),
                highest("kube_pod_init_container_resource_requests", ",resource=~\"memory|cpu\"")
            ),
            // A later pod of the same name may have had a higher limit, and not been killed.
            Topic::Limit => format!(
                "max {by} (({} or {}) and on (namespace,pod,uid,container) ({killed}))",
                highest("kube_pod_container_resource_limits", ",resource=\"memory\""),
                highest("kube_pod_init_container_resource_limits", ",resource=\"memory\"")
            ),
            Topic::OomKill => format!("max {by} ({killed})"),
            Topic::InitContainer => format!(
                "max {by} ({})",
                highest("kube_pod_init_container_info", ",restart_policy!=\"Always\"")
            ),
            Topic::Owner => owner("kube_pod_owner"),
            Topic::ReplicaSetOwner => owner("kube_replicaset_owner"),
            Topic::JobOwner => owner("kube_job_owner"),
            Topic::Labels => {
                let labels: Vec<_> = self.labels().map(series_label).collect();
                format!(
                    "max by (namespace,pod,{}) ({})",
                    labels.join(","),
                    highest("kube_pod_labels", "")
                )
            }
        }
    }

    fn add(&self, history: &mut History, topic: Topic, part: Part, sample: &Sample) -> Option<()> {
        let label = |name: &str| sample.labels.get(name).cloned();
        let value = sample.value()?;
        let owner =
            || label("owner_kind").zip(label("owner_name")).filter(|(kind, _)| kind != "<none>");
        let namespace = label("namespace")?;
        let child = match topic {
            Topic::ReplicaSetOwner => Some((Str::from("ReplicaSet"), label("replicaset")?)),
            Topic::JobOwner => Some(("Job".into(), label("job_name")?)),
            _ => None,
        };
        if let Some(child) = child {
            return history.parents.insert((namespace, child), owner()?).map(drop);
        }
        let pod = history.pods.entry(Key { namespace, name: label("pod")? }).or_default();
        match topic {
            Topic::Owner => pod.owner = Some(owner()?),
            Topic::Annotations => {
                for key in annotation_keys() {
                    if let Some(value) = label(&spelt("annotation_", key)) {
                        pod.annotations.insert(key, value);
                    }
                }
            }
            Topic::Labels => {
                for key in self.labels() {
                    label(&series_label(key))
                        .into_iter()
                        .for_each(|value| pod.labels.insert(key, value));
                }
            }
            _ => {}
        }
        let run = pod.containers.entry(label("container")?).or_default();
        let amount =
            Some(Quantity::from_millis((value * 1000.0).round() as i128).min(Quantity::MAX));
        match topic {
            Topic::Peak => run.peak = run.peak.max(amount),
            Topic::PeakRss => run.peak_rss = run.peak_rss.max(amount),
            Topic::Scrapes => {
                (run.scrapes, run.first_seen) =
                    (run.scrapes.saturating_add(value as u64), run.first_seen.or(Some(part.to)))
            }
            Topic::FirstSeen => {
                run.first_seen = Some(run.first_seen.unwrap_or(i64::MAX).min(value as i64))
            }
            Topic::LastSeen => run.last_seen = run.last_seen.max(Some(value as i64)),
            Topic::Sum => run.sum += value,
            Topic::Last => run.last = amount,
            Topic::Cpu => run.cpu = run.cpu.max(amount),
            Topic::Requests => run.requests[Resource::named(&label("resource")?)?] = amount,
            Topic::Limit => run.memory_limit = run.memory_limit.max(amount),
            Topic::OomKill => run.was_oom_killed = true,
            Topic::InitContainer => run.is_init = true,
            _ => {}
        }
        Some(())
    }

    /// After each query, `on_query` is told how many are left.
    pub async fn read(
        &self,
        prometheus: &Prometheus,
        mut on_query: impl FnMut(usize),
    ) -> Result<History> {
        let mut parts = Vec::new();
        for from in (self.from..self.to).step_by(DAY as usize) {
            let part = Part { from, to: self.to.min(from + DAY), endings: NAME_ENDINGS };
            parts.extend(
                <Topic as strum::VariantArray>::VARIANTS.iter().map(|topic| (*topic, part)),
            );
        }
        // Oldest first, so that the latest request is the one that stays.
        parts.reverse();
        let mut history = History { window_seconds: self.to - self.from, ..History::default() };
        let mut targets = ScrapeTargets::default();
        while let Some((topic, part)) = parts.pop() {
            match (prometheus.query(&self.query(topic, part), part.to).await, part.halves()) {
                (Err(error), Some([first, second])) if error.is::<TooManySamples>() => {
                    parts.extend([(topic, second), (topic, first)]);
                }
                (samples, _) => {
                    for sample in samples? {
                        if matches!(topic, Topic::KubeletTargets | Topic::StateTargets) {
                            let values =
                                &mut targets[usize::from(matches!(topic, Topic::StateTargets))];
                            for (label, value) in sample.labels {
                                values.entry(label).or_default().insert(value);
                            }
                        } else {
                            self.add(&mut history, topic, part, &sample);
                        }
                    }
                }
            }
            on_query(parts.len());
        }
        ensure_one_cluster(&targets)?;
        self.check(&history)?;
        Ok(history)
    }

    fn check(&self, history: &History) -> Result<()> {
        let mut pods = history.pods.values();
        ensure!(
            pods.clone().any(|pod| pod.containers.values().any(|run| run.peak.is_some())),
            "the history is empty: Prometheus has no container_memory_working_set_bytes for that window and namespace. It must scrape the kubelets' cAdvisor"
        );
        if let Some(key) = self.label {
            ensure!(
                pods.any(|pod| pod.labels.has(key)),
                "kube_pod_labels has no {}: start kube-state-metrics with --metric-labels-allowlist=pods=[{key}]",
                series_label(key)
            );
        } else {
            ensure!(
                pods.any(|pod| pod.owner.is_some()),
                "no pod has an owner in kube_pod_owner: scrape kube-state-metrics, or give --group-by LABEL"
            );
        }
        Ok(())
    }
}

//! Recommendations from SizeRecords. Each is the size that the webhook gives the group's next pod.

use serde_json::json;

use super::recommend::{self, RETIRED, Recommendation, Size};
use super::rule::{PastUse, Rule};
use crate::cluster::{view::View, workloads::Workloads};
use crate::decide::{decision::Decision, finding::Finding};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::resources::{Container, PodResources, Role};
use crate::k8s::{Str, json::decode_value, meta::Key, pod::Pod};
use crate::policy::size_record::{ContainerRecord, SizeRecord};
use crate::policy::spec::SizingMode;
use crate::simulate::{pod_request::PodRequest, successor};
use crate::sizing::container::{POD_LEVEL, SizedContainer};

pub fn all(
    view: &View,
    workloads: &Workloads,
    namespace: Option<&str>,
    rule: Rule,
) -> Vec<Recommendation> {
    let mut found = Vec::new();
    for (key, record) in &workloads.size_records {
        // An image's record is skipped: its OOM kills are in the groups' own records too.
        if namespace.is_none_or(|asked| asked == key.namespace)
            && record.spec.group.image.is_empty()
        {
            found.extend(of_record(view, workloads, key, record, rule));
        }
    }
    found.sort_by(|a, b| (&a.namespace, &a.kind, &a.group).cmp(&(&b.namespace, &b.kind, &b.group)));
    found
}

/// The record's entry for each container, at the size that its author gave it last.
fn latest_entries(record: &SizeRecord) -> Vec<&ContainerRecord> {
    let mut latest: Vec<&ContainerRecord> = Vec::new();
    for entry in &record.spec.containers {
        latest.retain(|earlier| earlier.name != entry.name);
        latest.push(entry);
    }
    latest
}

/// A pod that asks for what the record's entries say, for a group whose template is not known.
fn pod_like(record: &SizeRecord) -> Pod {
    let mut pod = json!({"metadata": {"labels": record.spec.group.labels}, "spec": {}});
    let mut containers = Vec::new();
    for entry in latest_entries(record) {
        let asked = entry.asked.unwrap_or_default();
        let mut resources = json!({});
        for (field, amount) in
            [("requests", asked.request.or(asked.limit)), ("limits", asked.limit)]
        {
            if let Some(amount) = amount {
                resources[field] = json!({"memory": amount});
            }
        }
        if let Some(cpu) = entry.asked_cpu {
            resources["requests"]["cpu"] = json!(cpu);
        }
        if entry.name == POD_LEVEL {
            pod["spec"]["resources"] = resources;
            containers.push(json!({"name": "main"}));
        } else if asked.whole_pod && record.spec.containers.len() > 1 {
            // `asked` is the total of all the containers, so this one's own size is not known.
            containers.push(json!({"name": entry.name}));
        } else {
            containers.push(json!({"name": entry.name, "resources": resources}));
        }
    }
    pod["spec"]["containers"] = containers.into();
    decode_value(&pod).unwrap_or_default()
}

/// Decides on the pod as if `record` were its group's SizeRecord. The sizing mode is `Auto` if the
/// pod has that mode, and otherwise `Full`.
fn decide(view: &View, key: &Key, record: &SizeRecord, pod: &Pod) -> Decision {
    let mut view = view.clone();
    let mut spec = record.spec.clone();
    spec.group = successor::any_group_of(&view, key, pod);
    view.size_records = Default::default();
    view.size_records.set(key, Some(&spec));
    let pod_request = PodRequest::created("Pod".into(), key.clone(), pod.clone());
    let is_auto =
        successor::group_of(&view, key, pod).is_some_and(|(_, mode)| mode == SizingMode::Auto);
    successor::under_mode(
        &view,
        &pod_request,
        if is_auto { SizingMode::Auto } else { SizingMode::Full },
    )
}

fn of_record(
    view: &View,
    workloads: &Workloads,
    key: &Key,
    record: &SizeRecord,
    rule: Rule,
) -> Vec<Recommendation> {
    let (kind, group, selector) = recommend::titled(&record.spec.group);
    let workload_key = Key { namespace: key.namespace.clone(), name: group.clone() };
    let template = workloads.controllers.get(&(workload_key, kind.clone()));
    let pod = template.map_or_else(|| pod_like(record), |workload| workload.pod.clone());
    let authored = &successor::authored_sizes(view, key, &pod);
    let containers = SizedContainer::all(&pod.meta, authored);
    let decision = decide(view, key, record, &pod);
    let mut found = Vec::new();
    for latest in latest_entries(record) {
        let mut recommendation = Recommendation {
            namespace: key.namespace.clone(),
            group: group.clone(),
            kind: kind.clone(),
            container: latest.name.clone(),
            labels: selector.clone(),
            selector: selector.clone(),
            ..Recommendation::default()
        };
        let container = containers.iter().find(|own| own.name == latest.name);
        let entry = container.and_then(|container| container.entry_in(&record.spec));
        recommendation.show_history(entry.unwrap_or(latest), record);
        match (container, entry) {
            (None, _) => recommendation.notes.push(RETIRED.to_owned()),
            (Some(container), None) => {
                recommendation.show_requests(container, authored);
                recommendation
                    .notes
                    .push("it has not run since its author changed its size".to_owned());
            }
            (Some(container), Some(entry)) => {
                recommendation.show_requests(container, authored);
                recommendation.size(entry, container, &decision, rule);
            }
        }
        found.push(recommendation);
    }
    found
}

fn is_about(finding: &Finding, name: &Str) -> bool {
    match finding {
        Finding::Grown { change, .. } | Finding::SizedDown { change, .. } => {
            change.container == *name
        }
        Finding::GrowthStopped { container, .. } | Finding::CpuLowered { container, .. } => {
            container == name
        }
        _ => false,
    }
}

impl Recommendation {
    fn show_history(&mut self, entry: &ContainerRecord, record: &SizeRecord) {
        self.pods = entry.peaks.len();
        self.peak_memory = entry.largest();
        self.histogram = recommend::histogram(&entry.peaks);
        if entry.killed_at.is_some() {
            self.oom_kills = record.status.kills.max(1) as usize;
        }
    }

    fn show_requests(&mut self, container: &SizedContainer, authored: &PodResources) {
        self.init = matches!(container.parts(authored), [Container { role: Role::Init, .. }]);
        self.is_sidecar =
            matches!(container.parts(authored), [Container { role: Role::Sidecar, .. }]);
        self.requested =
            PerResource::from_fn(|resource| container.amounts(resource, authored).request);
    }

    fn size(
        &mut self,
        entry: &ContainerRecord,
        container: &SizedContainer,
        decision: &Decision,
        rule: Rule,
    ) {
        let past = PastUse {
            largest: entry.largest().max(entry.evicted_at).unwrap_or_default(),
            killed_at: entry.killed_at.unwrap_or_default(),
            runs: entry.peaks.len(),
        };
        let ran_out = entry.killed_at.is_some() || entry.evicted_at.is_some();
        if !ran_out && let Some(lack) = recommend::too_few(past, rule) {
            return self.notes.push(lack);
        }
        let given =
            decision.result.as_ref().map(|spec| container.amounts(Resource::Memory, &spec.sizes));
        match given.and_then(|given| given.request.zip(self.requested.memory)) {
            Some((memory, _)) if rule.margin.is_none() => {
                let memory_limit = given
                    .and_then(|given| given.limit)
                    .filter(|limit| Some(*limit) != container.asked.limit);
                let cpu = decision
                    .result
                    .as_ref()
                    .and_then(|spec| container.amounts(Resource::Cpu, &spec.sizes).request);
                self.recommended = Some(Size { memory, memory_limit, cpu });
                let reasons =
                    decision.findings.iter().filter(|finding| is_about(finding, &container.name));
                self.notes.extend(reasons.map(ToString::to_string));
                if self.notes.is_empty() {
                    self.notes.push("podberth would not change its size".to_owned());
                }
            }
            // The webhook gives no figure for a container with no request, or under `--margin`. So past use gives it.
            Some(_) | None => recommend::give_memory(self, past, rule, entry.is_rising()),
        }
    }
}

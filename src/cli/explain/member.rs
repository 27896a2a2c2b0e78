//! `explain` with one namespace's rights: it reads that namespace, and asks the webhook for the rest.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::Client;
use serde_json::Value;

use super::target::{self, Named, Target};
use crate::cluster::workloads::Workloads;
use crate::k8s::{Str, event::Event, meta::Key};
use crate::report::explain::remedy::DELETE_STATEFUL_POD;
use crate::report::{
    explain::context::PodContext, explain::explained_pod::ExplainedPod, question::Question,
};
use crate::schedule::verdict::Verdict;
use crate::simulate::{pod_request::PodRequest, replacement::stateful_template};
use crate::source::kinds::{self, workload};
use crate::source::question::{NoAnswer, ask};
use crate::source::{feed::Feed, snapshot};

pub struct Member<'a> {
    client: &'a Client,
    namespace: &'a Str,
    workloads: Workloads,
    /// By kind and name.
    objects: BTreeMap<(&'static str, Str), Value>,
    events: Vec<Event>,
}

async fn question(
    client: &Client,
    namespace: &str,
    title: String,
    question: &Question,
) -> Result<ExplainedPod> {
    match ask::<ExplainedPod>(client, namespace, question).await? {
        Ok(explanation) => Ok(ExplainedPod { pod: title, ..explanation }),
        Err(cause @ NoAnswer::CallFailed(_)) => {
            let summary = format!("It was not judged, since {cause}");
            Ok(ExplainedPod::in_short(title, Verdict::Unknown, summary))
        }
        Err(cause) => Err(cause.into()),
    }
}

pub async fn of_new(
    client: &Client,
    workloads: &Workloads,
    pod_request: &PodRequest,
) -> Result<ExplainedPod> {
    let owner = pod_request.pod.meta.template_of.as_deref().map(str::to_owned);
    let asked = Question::Explain {
        pod: snapshot::of_pod(pod_request.json().clone()),
        is_stored: false,
        owner,
        context: PodContext::of_new(workloads, pod_request),
    };
    question(client, &pod_request.namespace, pod_request.title(), &asked).await
}

impl<'a> Member<'a> {
    pub async fn read(client: &'a Client, namespace: &'a Str) -> Result<Self> {
        let mut member = Self {
            client,
            namespace,
            workloads: Workloads::default(),
            objects: BTreeMap::new(),
            events: Vec::new(),
        };
        for kind in [
            &kinds::pod::KIND,
            &workload::DEPLOYMENT,
            &workload::REPLICA_SET,
            &workload::STATEFUL_SET,
            &workload::JOB,
            &workload::CRON_JOB,
            &kinds::daemon_set::KIND,
            &kinds::event::KIND,
            &kinds::size_record::KIND,
            &kinds::kueue::WORKLOAD,
        ] {
            let feed = Feed { namespace: namespace.clone(), ..Feed::whole(kind) };
            let listed = feed.list(client, |raw| {
                let key = raw.key();
                let json = raw.json();
                if kind.name == kinds::event::KIND.name {
                    if let Ok(event) = serde_json::from_str::<Event>(json) {
                        member.workloads.add_event(namespace, event.clone());
                        member.events.push(event);
                    }
                    return;
                } else if kind.name == kinds::size_record::KIND.name {
                    let record = kinds::size_record::read(json).map(|record| (key, record));
                    return member.workloads.size_records.extend(record);
                } else if kind.name == kinds::kueue::WORKLOAD.name {
                    // Without its Workload, the answer says that podberth sees none.
                    let object = serde_json::from_str(json).unwrap_or_default();
                    return drop(kinds::kueue::add_workload(&mut member.workloads, &key, &object));
                } else if feed.is_of_pods() {
                    member
                        .workloads
                        .pods
                        .extend(kinds::pod::read(json).map(|pod| (key.clone(), pod)));
                } else if let Ok(Some(workload)) = workload::read(kind, &key, json) {
                    member.workloads.controllers.insert((key.clone(), kind.name.into()), workload);
                }
                let mut object: Value = serde_json::from_str(json).unwrap_or_default();
                object["apiVersion"] = kind.api_version.into();
                object["kind"] = kind.name.into();
                member.objects.insert((kind.name, key.name), object);
            });
            listed.await?.iter().for_each(crate::cli::page::remark);
        }
        Ok(member)
    }

    /// With no target, every Pending pod.
    pub async fn explain(&self, target: Option<&str>) -> Result<Vec<ExplainedPod>> {
        let Some(target) = target else {
            let mut all = Vec::new();
            for (key, _) in self.workloads.pods.iter().filter(|(_, pod)| pod.is_unbound()) {
                all.push(self.of_stored(key).await?);
            }
            return Ok(all);
        };
        let Target { named, last_killed } = target::find(target, self.namespace, &self.workloads)?;
        let mut all = Vec::new();
        match named {
            Named::Stored(key, _) => all.push(self.of_stored(key).await?),
            Named::Settled(explained) => all.push(*explained),
            Named::Next(kind, key, _) => {
                for pod_request in
                    PodRequest::of(&self.objects[&(kind, key.name)]).map_err(anyhow::Error::msg)?
                {
                    all.push(of_new(self.client, &self.workloads, &pod_request).await?);
                }
            }
        }
        if let (Some(explanation), Some((key, _))) = (all.first_mut(), last_killed) {
            explanation.last_kill = self.of_stored(key).await?.last_kill;
        }
        Ok(all)
    }

    /// Whether the pod is a StatefulSet's, and its template would give one that fits.
    async fn replacement_fits(&self, key: &Key) -> Result<bool> {
        let pod = &self.workloads.pods[key];
        let owner = stateful_template(key, pod, &self.workloads).and(pod.meta.controller());
        let Some(owner) = owner else { return Ok(false) };
        let set = &self.objects[&(workload::STATEFUL_SET.name, owner.name.clone())];
        let Some(next) = PodRequest::of(set).map_err(anyhow::Error::msg)?.pop() else {
            return Ok(false);
        };
        let verdict = of_new(self.client, &self.workloads, &next).await?.verdict;
        Ok(matches!(verdict, Verdict::Fits | Verdict::AfterScaleUp))
    }

    async fn of_stored(&self, key: &Key) -> Result<ExplainedPod> {
        let pod = snapshot::of_pod(self.objects[&("Pod", key.name.clone())].clone());
        let context = PodContext::of_stored(&self.workloads, key, &self.workloads.pods[key]);
        let asked = Question::Explain { pod, is_stored: true, owner: None, context };
        let mut explanation =
            question(self.client, self.namespace, format!("Pod {key}"), &asked).await?;
        if explanation.verdict == Verdict::Never && self.replacement_fits(key).await? {
            explanation.advice = vec![DELETE_STATEFUL_POD.to_owned()];
        }
        // With no answer, podberth's earlier Events are all that there is.
        let is_shown = |event: &&Event| {
            event.involved_object.uid == self.workloads.pods[key].details().uid
                && (event.is_relevant() || event.is_podberths() && explanation.requests.is_empty())
        };
        explanation.events = self
            .events
            .iter()
            .filter(is_shown)
            .map(|event| format!("{}: {}", event.reason, event.message))
            .collect();
        Ok(explanation)
    }
}

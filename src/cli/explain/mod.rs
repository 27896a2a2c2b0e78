//! `podberth explain`

mod member;
mod target;
mod text;

use std::path::Path;

use anyhow::Result;

use super::check::remark_on_unknown_namespaces;
use super::options::{ClusterOptions, ExitStatus, runtime};
use super::page::{self, Format, Page};
use crate::cluster::workloads::Workloads;
use crate::k8s::{Str, meta::Key, pod::Pod};
use crate::report::explain::{explained_pod::ExplainedPod, for_administrator, subject::Subject};
use crate::report::post_mortem::{JobState, PostMortem};
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{occupancy::Occupancy, verdict::Verdict};
use crate::simulate::pod_request::PodRequest;
use crate::source::{feed::Coverage, pod_requests::Found, question::NoAnswer, state::State};
use member::Member;
use target::{Named, Target};

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A pod, a workload such as deploy/api, or a file; - is standard input. Without it, every Pending pod
    #[arg(value_name = "POD|KIND/NAME|FILE")]
    target: Option<String>,
    /// The pod's namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// The Pending pods of every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["target", "namespace"])]
    all_namespaces: bool,
    /// List every pool, and not only those that come closest to fitting the pod
    #[arg(long)]
    all: bool,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

fn is_file(target: &str) -> bool {
    let path = Path::new(target);
    let has_extension = path
        .extension()
        .is_some_and(|extension| extension == "yaml" || extension == "yml" || extension == "json");
    target == "-" || has_extension || path.exists() && !path.is_dir()
}

impl ExplainArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let file = self.target.as_deref().filter(|target| is_file(target));
        let found = file.map(|path| Found::in_paths(&[path])?.with_a_pod(&[path])).transpose()?;
        found.iter().flat_map(|found| &found.skipped).for_each(page::remark);
        let pod_requests = found.map(|found| found.pods);
        let state = if self.all_namespaces {
            Some(self.cluster.load(Coverage::Everything)?)
        } else {
            self.cluster.load_if_allowed(Coverage::Everything)?
        };
        let (namespace, explanations) = match state {
            Some(state) => self.with_state(&state, pod_requests)?,
            None => runtime()?.block_on(self.as_member(pod_requests))?,
        };
        let mut page = Page::default();
        match self.output {
            Format::Json => page::emit_json(&explanations)?,
            Format::Text if explanations.is_empty() => {
                let scope = if self.all_namespaces {
                    "the cluster".to_owned()
                } else {
                    format!("namespace {namespace}")
                };
                page.line(page::PLAIN, format_args!("No pod waits for a node in {scope}."));
            }
            Format::Text if self.target.is_none() => text::by_cause(&explanations, &mut page),
            Format::Text => {
                explanations.iter().for_each(|one| text::write(one, self.all, &mut page))
            }
        }
        page.emit()?;
        Ok(ExitStatus::fine_if(explanations.iter().all(|one| one.verdict != Verdict::Denied)))
    }

    fn with_state(
        &self,
        state: &State,
        pod_requests: Option<Vec<PodRequest>>,
    ) -> Result<(Str, Vec<ExplainedPod>)> {
        let occupancy = Occupancy::with_running_pods(&state.view, &state.workloads);
        // Every pod of a queue against every pool would take their product.
        let extent =
            if self.target.is_some() || self.all { Extent::AllPools } else { Extent::Reachable };
        let scenario = || Scenario::new(&occupancy, extent);
        let namespace =
            self.namespace.as_deref().map_or(state.default_namespace.clone(), Str::from);
        let is_webhook_down = matches!(self.cluster.probe(state)?, Some(NoAnswer::CallFailed(_)));
        let of_new = |pod_request: &PodRequest| {
            for_administrator::explain(&Subject::new_pod(pod_request, scenario()), is_webhook_down)
        };
        let of_stored = |key: &Key, pod: &Pod| {
            for_administrator::explain(&Subject::stored_pod(key, pod, scenario()), is_webhook_down)
        };
        let mut explanations = Vec::new();
        if let Some(pod_requests) = pod_requests {
            let placed = pod_requests
                .into_iter()
                .map(|pod| pod.placed_in(self.namespace.as_deref(), &namespace));
            let pod_requests: Vec<_> = placed.collect();
            remark_on_unknown_namespaces(&pod_requests, state);
            explanations.extend(pod_requests.iter().map(of_new));
        } else if let Some(target) = &self.target {
            let Target { named, last_killed } = target::find(target, &namespace, &state.workloads)?;
            let mut explanation = match named {
                Named::Stored(key, pod) => of_stored(key, pod),
                Named::Next(kind, key, pod) => {
                    of_new(&PodRequest::created(kind.into(), key, pod.clone()))
                }
                Named::Settled(explained) => *explained,
            };
            if let Some((key, pod)) = last_killed {
                let job = JobState::of(&state.workloads, key, pod);
                explanation.last_kill = PostMortem::of_last_kill(&state.view, key, pod, job);
            }
            explanations.push(explanation);
        } else {
            state.pods_in(self.namespace.as_deref())?;
            let is_asked = |(key, pod): &(&Key, &Pod)| {
                pod.is_unbound() && (self.all_namespaces || key.namespace == namespace)
            };
            let waiting = state.workloads.pods.iter().filter(is_asked);
            explanations.extend(waiting.map(|(key, pod)| of_stored(key, pod)));
        }
        Ok((namespace, explanations))
    }

    async fn as_member(
        &self,
        pod_requests: Option<Vec<PodRequest>>,
    ) -> Result<(Str, Vec<ExplainedPod>)> {
        let client = self.cluster.connect().await?;
        let namespace = Str::from(self.namespace.as_deref().unwrap_or(client.default_namespace()));
        let mut explanations = Vec::new();
        if let Some(pod_requests) = pod_requests {
            for pod_request in pod_requests {
                explanations.push(
                    member::of_new(
                        &client,
                        &Workloads::default(),
                        &pod_request.placed_in(self.namespace.as_deref(), &namespace),
                    )
                    .await?,
                );
            }
        } else {
            explanations =
                Member::read(&client, &namespace).await?.explain(self.target.as_deref()).await?;
        }
        Ok((namespace, explanations))
    }
}

//! `podberth explain`

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use super::check::remark_on_unknown_namespaces;
use super::dry_run::Submission;
use super::page::{self, Format, Page};
use super::{ExitStatus, options::ClusterOptions};
use crate::decide::{self, DAEMON_SET_CONTROLLER, Request};
use crate::k8s::map::ResourceList;
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{Str, amounts::PODS, meta::Key};
use crate::policy::Policy;
use crate::report::explain::{self, PoolVerdict, Setting, Usage, Verdict};
use crate::source::state::{Pods, State};

#[derive(clap::Args)]
pub struct Explain {
    /// The name of a pod in the cluster, or a file of Pods or workloads; - is standard input
    #[arg(value_name = "POD|FILE")]
    target: String,
    /// The pod's namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    pod: String,
    verdict: Verdict,
    summary: String,
    /// Strongest first.
    sources: Vec<String>,
    settings: Vec<Setting>,
    warnings: Vec<String>,
    requests: ResourceList,
    pools: Vec<PoolVerdict>,
    #[serde(rename = "mend")]
    remedy: Vec<String>,
}

impl Explain {
    pub fn run(self) -> Result<ExitStatus> {
        let path = Path::new(&self.target);
        let has_extension =
            path.extension().is_some_and(|each| each == "yaml" || each == "yml" || each == "json");
        let is_file = self.target == "-" || has_extension || path.exists() && !path.is_dir();
        let submissions = is_file.then(|| Submission::in_paths(&[path])).transpose()?;
        let state = self.cluster.load(Pods::All)?;
        let explanations = match submissions {
            Some(submissions) => {
                let submissions: Vec<_> = submissions
                    .into_iter()
                    .map(|each| each.placed_in(self.namespace.as_deref(), &state))
                    .collect();
                remark_on_unknown_namespaces(&submissions, &state);
                let usage = Usage::new(&state.view, &state.pods, |_, _| false);
                submissions.iter().map(|each| Explanation::of_new(each, &state, &usage)).collect()
            }
            None => {
                let namespace = self.namespace.map_or(state.default_namespace.clone(), Str::from);
                let key = Key {
                    namespace,
                    name: self.target.trim_start_matches("pods/").trim_start_matches("pod/").into(),
                };
                let pod = state.pods.get(&key).with_context(|| {
                    format!("there is no file {} and no pod {key}", self.target)
                })?;
                vec![Explanation::of_stored(&key, pod, &state)]
            }
        };
        match self.output {
            Format::Json => page::emit_json(&explanations)?,
            Format::Text => {
                explanations.iter().fold(Page::default(), |page, each| each.write(page)).emit()?
            }
        }
        Ok(ExitStatus::fine_if(explanations.iter().all(|each| each.verdict != Verdict::Denied)))
    }
}

impl Explanation {
    /// A pod that is yet to be created, as podberth would admit it.
    fn of_new(submission: &Submission, state: &State, usage: &Usage) -> Self {
        let view = &state.view;
        let request = Request {
            pod: &submission.pod,
            namespace: &view.rules.namespace(&submission.namespace),
            user: &submission.user,
        };
        let mut decision = decide::decide(view, request);
        let spec = decision.result.take().unwrap_or_else(|| {
            view.rules.defaulted(&submission.namespace, &submission.pod.spec).into_owned()
        });
        let without_own_pods = submission.pod.meta.daemon_set().map(|name| {
            Usage::new(view, &state.pods, |key, pod| {
                key.namespace == submission.namespace && pod.meta.daemon_set() == Some(name)
            })
        });
        let usage = without_own_pods.as_ref().unwrap_or(usage);
        let mut all = Self::new(submission.title(), request, &decision, &spec, state, usage);
        all.warnings = [decision.remarks.warnings, decision.remarks.notes].concat();
        if let Some(denial) = decision.denial {
            all.verdict = Verdict::Denied;
            all.summary = format!("podberth denies it: {}", denial.message);
            if denial.reason != decide::Reason::Fit {
                all.pools.clear();
                all.remedy = vec![
                    "change the pod, or have an administrator change what the message names"
                        .to_owned(),
                ];
            }
        }
        all
    }

    /// A pod in the cluster, as it is: podberth changes only new pods.
    fn of_stored(key: &Key, pod: &Pod, state: &State) -> Self {
        let view = &state.view;
        let mut unbound = pod.clone();
        let node = std::mem::take(&mut unbound.spec.placement.node_name);
        unbound.spec.sizes.default_requests();
        let user = if pod.meta.daemon_set().is_some() { DAEMON_SET_CONTROLLER } else { "" };
        let request =
            Request { pod: &unbound, namespace: &view.rules.namespace(&key.namespace), user };
        let decision = decide::decide(view, request);
        let usage = Usage::new(view, &state.pods, |other, _| other == key);
        let mut all =
            Self::new(format!("Pod {key}"), request, &decision, &unbound.spec, state, &usage);
        if !node.is_empty() {
            (all.verdict, all.summary, all.remedy) =
                (Verdict::Fits, format!("It is on node {node}."), Vec::new());
        } else if let Some(result) = decision.result.filter(|_| all.verdict > Verdict::NotNow)
            && explain::pools(view, request, &result, &usage)
                .first()
                .is_some_and(|best| best.verdict <= Verdict::NotNow)
        {
            all.remedy.insert(0, "create the pod again: its policies now make it fit".to_owned());
        }
        all
    }

    fn new(
        title: String,
        request: Request,
        decision: &decide::Decision,
        spec: &Spec,
        state: &State,
        usage: &Usage,
    ) -> Self {
        let view = &state.view;
        let policies = if request.exemption(view).is_some() { &[][..] } else { &decision.policies };
        let pools = explain::pools(view, request, spec, usage);
        let best = pools.first();
        let (place, reason) = best.map_or(("", ""), |best| (&best.title, &best.reason));
        let (verdict, mut summary) = match best.map(|best| best.verdict) {
            Some(Verdict::Fits) if spec.gated => {
                (Verdict::NotNow, format!("It fits on {place}, but has scheduling gates."))
            }
            Some(verdict @ Verdict::Fits) => (verdict, format!("It fits on {place}.")),
            Some(verdict @ Verdict::AfterScaleUp) => {
                (verdict, format!("It fits once {place} has a node."))
            }
            Some(verdict @ Verdict::NotNow) => {
                (verdict, format!("It does not fit at the moment: {reason}."))
            }
            Some(verdict @ Verdict::Unknown) => {
                (verdict, format!("It fits no known node: on {place}, {reason}."))
            }
            Some(Verdict::Never) => {
                (Verdict::Never, format!("It will never fit: on {place}, {reason}."))
            }
            _ => (Verdict::Never, "It will never fit: it can reach no known pool.".to_owned()),
        };
        if verdict == Verdict::Fits && !spec.anti_affinity.is_empty() {
            summary.push_str(
                " Its pod anti-affinity, which is not judged here, may still keep it off.",
            );
        }
        let mut remedy: Vec<_> = best.and_then(|best| best.remedy.clone()).into_iter().collect();
        if verdict == Verdict::Never {
            remedy.push("declare a NodeShape for any pool at zero: one that podberth has never seen is unknown".to_owned());
        }
        let source = |policy: &Policy| {
            format!("{policy}{}", if policy.is_enforced() { "" } else { " (mode: Warn)" })
        };
        Self {
            pod: title,
            verdict,
            summary,
            sources: policies.iter().map(|policy| source(policy)).collect(),
            settings: explain::settings(policies, request.namespace, &spec.sizes),
            warnings: Vec::new(),
            requests: spec.sizes.effective().to_list().filtered(|name| name != PODS),
            pools,
            remedy,
        }
    }

    fn write(&self, mut page: Page) -> Page {
        let requests: Vec<_> =
            self.requests.iter().map(|(name, amount)| format!("{name} {amount}")).collect();
        let or = |list: &[String], nothing: &str| {
            if list.is_empty() { nothing.to_owned() } else { list.join(", ") }
        };
        page.gap();
        page.line(page::BOLD, format_args!("{} requests {}", self.pod, or(&requests, "nothing")));
        page.line(
            page::PLAIN,
            format_args!("Sources, strongest first: {}", or(&self.sources, "none")),
        );
        if !self.settings.is_empty() {
            let row = |each: &Setting| {
                vec![
                    each.name.clone(),
                    each.value.clone(),
                    each.source.clone(),
                    each.overrides.join(", "),
                ]
            };
            page.table(&["SETTING", "VALUE", "FROM", "OVERRIDES"], self.settings.iter().map(row));
        }
        self.warnings.iter().for_each(|warning| page.line(page::NOTICE, warning));
        if !self.pools.is_empty() {
            page.gap();
            let row = |each: &PoolVerdict| {
                vec![each.title.clone(), words(each.verdict).to_owned(), each.reason.clone()]
            };
            page.table(&["POOL", "VERDICT", "WHY"], self.pools.iter().map(row));
        }
        page.gap();
        let style = match self.verdict {
            Verdict::Fits | Verdict::AfterScaleUp => page::GOOD,
            Verdict::NotNow | Verdict::Unknown => page::NOTICE,
            _ => page::BAD,
        };
        page.line(style, &self.summary);
        for (index, remedy) in self.remedy.iter().enumerate() {
            page.line(
                page::PLAIN,
                format_args!("{} {remedy}.", if index == 0 { "To mend it:" } else { "Or:" }),
            );
        }
        page
    }
}

fn words(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Fits => "fits",
        Verdict::AfterScaleUp => "after scale-up",
        Verdict::NotNow => "not now",
        Verdict::Unknown => "unknown",
        Verdict::Never => "too small",
        Verdict::Unreachable => "out of reach",
        Verdict::Denied => "denied",
    }
}

//! The whole answer for one pod.

use serde::{Deserialize, Serialize};

use super::remedy::{self, Remedy, Search};
use super::{advice, caveats, words};
use crate::cluster::{rules::in_namespace, view::View};
use crate::decide::{decision::Decision, finding::Reason, guard::Enforcement, plan::FitPlan};
use crate::k8s::amounts::{PODS, Resource};
use crate::k8s::meta::{Key, annotation};
use crate::k8s::{Str, map::ResourceList, node::Basis, pod::Pod};
use crate::policy::{Policy, spec::FitMode};
use crate::report::audit::violation;
use crate::report::notice;
use crate::report::post_mortem::{JobState, PostMortem};
use crate::report::settings::{Setting, settings};
use crate::schedule::rejection::{Cause, Rejection};
use crate::schedule::{
    candidate::Candidate, evaluate::Evaluation, evaluate::evaluate, verdict::Verdict,
};
use crate::schedule::{cycle::Cycle, preemption, scenario::Scenario, wording::Audience};
use crate::simulate::pod_request::{PodRequest, as_stored};
use crate::simulate::replacement::next_pod;

#[derive(Serialize, Deserialize)]
pub struct PoolVerdict {
    pub pool: Str,
    #[serde(skip)]
    pub title: String,
    pub basis: Basis,
    pub verdict: Verdict,
    pub reason: String,
    pub causes: Vec<Cause>,
    /// What would let the pod go there.
    #[serde(rename = "mend")]
    pub remedy: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub pod: String,
    pub verdict: Verdict,
    pub summary: String,
    pub last_kill: Option<PostMortem>,
    pub causes: Vec<Cause>,
    pub not_judged: Vec<Cause>,
    /// The message of the pod's own `PodScheduled` condition.
    pub scheduler: Option<String>,
    pub events: Vec<String>,
    /// A node that the scheduler can clear of pods of lower priority.
    pub preempts_on: Option<Str>,
    /// Strongest first.
    pub sources: Vec<String>,
    pub settings: Vec<Setting>,
    pub warnings: Vec<String>,
    pub requests: ResourceList,
    pub pools: Vec<PoolVerdict>,
    /// Those that were proved.
    #[serde(skip_deserializing)]
    pub remedies: Vec<Remedy>,
    /// The remedies in words, then advice.
    #[serde(rename = "mend")]
    pub advice: Vec<String>,
}

impl Explanation {
    pub fn blank(pod: String, verdict: Verdict) -> Self {
        Self {
            pod,
            verdict,
            summary: String::new(),
            last_kill: None,
            causes: Vec::new(),
            not_judged: Vec::new(),
            scheduler: None,
            events: Vec::new(),
            preempts_on: None,
            sources: Vec::new(),
            settings: Vec::new(),
            warnings: Vec::new(),
            requests: ResourceList::default(),
            pools: Vec::new(),
            remedies: Vec::new(),
            advice: Vec::new(),
        }
    }

    /// For a pod that has a node.
    pub fn note_how_it_runs(&mut self, view: &View, pod: &Pod) {
        if pod.finished {
            self.summary = format!("It has ended, on node {}.", pod.spec.placement.node_name);
        }
        if let Some(stuck) = notice::resize_stuck(view, pod) {
            self.summary += &format!(" {}", stuck.message);
            self.requests = pod
                .details()
                .status
                .running_size(&pod.spec.sizes)
                .to_list()
                .filtered(|name| name != PODS);
        }
    }

    /// No pod that podberth places can be created until it is back.
    pub fn note_outage(&mut self) {
        self.warnings
            .insert(0, "podberth is not reviewing pods: podberth status says why".to_owned());
        if self.remedies.iter().any(|remedy| remedy.changes.is_empty()) {
            self.remedies.clear();
            self.pools.iter_mut().for_each(|pool| pool.remedy = None);
            self.advice =
                vec!["bring podberth back first, and then create the pod again".to_owned()];
        }
    }

    /// A pod that is yet to be created, as podberth would admit it.
    pub fn of_new(pod_request: &PodRequest, mut scenario: Scenario) -> Self {
        let occupancy = scenario.occupancy;
        let (view, namespace) = (occupancy.view, &pod_request.namespace);
        let mut pod_request = pod_request.clone();
        // A rollout's pods have a hash that no running pod has.
        if pod_request.kind == "Deployment" && !pod_request.pod.meta.labels.has("pod-template-hash")
        {
            let labels = [("pod-template-hash".into(), "next".into())].into_iter().collect();
            pod_request.pod.details_mut().narrow_to(&labels);
            pod_request.pod.meta.labels.fill_from(&labels);
        }
        let decision = pod_request.decide(view);
        let pod_info = pod_request.admitted(view, &decision);
        if decision.denial.is_some() {
            scenario.headroom =
                FitPlan::new(&Enforcement::Enforced.pick(&decision.policies)).headroom();
        }
        // It takes the place of its DaemonSet's pods, or of the StatefulSet's pod of its name.
        let meta = &pod_request.pod.meta;
        let own_name = meta.labels.get("statefulset.kubernetes.io/pod-name");
        let is_replaced = |(key, pod): &(&Key, &Pod)| {
            meta.daemon_set().is_some() && pod.meta.daemon_set() == meta.daemon_set()
                || Some(&key.name) == own_name
        };
        if meta.daemon_set().is_some() || own_name.is_some() {
            scenario.absent = in_namespace(&occupancy.workloads.pods, namespace)
                .filter(is_replaced)
                .map(|(key, _)| key.clone())
                .collect();
        }
        let search = Search { scenario: &scenario, pod_request: &pod_request, pod_info: &pod_info };
        let mut all = Self::new(&search, &decision);
        all.warnings = [decision.warnings(), decision.notes()].concat();
        all.events = caveats::events(occupancy, &pod_request.kind, &pod_info.key, "");
        if let Some(denial) = decision.denial {
            (all.verdict, all.summary) = (Verdict::Denied, format!("podberth denies it: {denial}"));
            if denial.reason() != Reason::Fit {
                (all.pools, all.causes, all.remedies, all.not_judged) = Default::default();
                all.advice = vec![
                    "change the pod, or have an administrator change what the message names"
                        .to_owned(),
                ];
            }
        }
        all
    }

    /// A pod in the cluster, as it is: podberth changes only new pods.
    pub fn of_stored(key: &Key, pod: &Pod, mut scenario: Scenario) -> Self {
        let occupancy = scenario.occupancy;
        let (view, details, node) = (occupancy.view, pod.details(), &pod.spec.placement.node_name);
        let mut pod_request = next_pod(key, pod, None);
        // Its placement may be that of a policy which has changed since. The template has none of that.
        if pod.meta.annotations.get(annotation::POLICIES).is_some()
            && let Some(workload) = pod
                .meta
                .controller()
                .and_then(|owner| occupancy.workloads.owner(&key.namespace, owner))
        {
            pod_request.pod.spec.placement = workload.pod.spec.placement.clone();
        }
        let pod_info = as_stored(view, key, pod);
        if !node.is_empty() {
            scenario.absent.insert(key.clone());
        }
        let search = Search { scenario: &scenario, pod_request: &pod_request, pod_info: &pod_info };
        let mut all = Self::new(&search, &pod_request.decide(view));
        all.scheduler =
            details.status.scheduled.as_ref().and_then(|condition| condition.message.clone());
        all.events = caveats::events(occupancy, &"Pod".into(), key, &details.uid);
        let job = JobState::of(occupancy.workloads, key, pod);
        all.last_kill = PostMortem::of_last_kill(view, key, pod, job);
        if !node.is_empty() {
            all.warnings = violation::of(view, key, pod)
                .into_iter()
                .map(|violation| violation.message)
                .collect();
            let breaks = if all.warnings.is_empty() { "" } else { ", and breaks its policy" };
            (all.verdict, all.summary) = (Verdict::Fits, format!("It is on node {node}{breaks}."));
            (all.causes, all.not_judged, all.remedies, all.advice, all.preempts_on) =
                Default::default();
            all.note_how_it_runs(view, pod);
        } else if details.status.is_pending
            && details.status.scheduled.is_none()
            && details.gates.is_empty()
        {
            all.note_silence(pod);
        } else if all.verdict == Verdict::Fits
            && details
                .status
                .scheduled
                .as_ref()
                .is_some_and(|condition| !condition.reason.is_empty())
        {
            all.verdict = Verdict::Unknown;
            "The scheduler refused it, and podberth finds no cause. The cluster may have changed since.".clone_into(&mut all.summary);
        }
        all
    }

    /// No scheduler has written to the pod.
    fn note_silence(&mut self, pod: &Pod) {
        let name = &pod.spec.scheduler_name;
        if caveats::has_own_scheduler(pod) {
            (self.verdict, self.summary) = (
                Verdict::Never,
                format!("It will not start until scheduler {name} runs: that has never answered."),
            );
            self.advice
                .insert(0, format!("start scheduler {name}, or remove the pod's schedulerName"));
            self.remedies.clear();
            self.advice.truncate(1);
            self.causes.insert(0, Cause::Scheduler);
        } else if self.verdict == Verdict::Fits {
            self.verdict = Verdict::NotNow;
            self.summary.push_str(" The scheduler has not answered yet.");
            self.advice.push("if that lasts, check that kube-scheduler is running".to_owned());
            self.causes.push(Cause::Scheduler);
        }
    }

    fn new(search: &Search, decision: &Decision) -> Self {
        let Search { scenario, pod_request, pod_info } = *search;
        let (occupancy, cycle) = (scenario.occupancy, Cycle::new(pod_info, scenario));
        let view = occupancy.view;
        let policies =
            if pod_request.exemption(view).is_some() { &[][..] } else { &decision.policies };
        let evaluation = evaluate(pod_info, scenario);
        let is_stuck = evaluation.verdict != Verdict::Fits;
        let remedies = if is_stuck { search.remedies(&evaluation) } else { Vec::new() };
        let pools: Vec<_> = evaluation
            .candidates
            .iter()
            .map(|near| pool_verdict(&cycle, near, &remedies))
            .collect();
        let mut summary = summary(&cycle, &evaluation, pools.first());
        let mut preempts_on = None;
        if is_stuck && evaluation.pod_wide.is_empty() {
            preempts_on = preemption::node(pod_info, scenario, &evaluation);
        }
        if let Some(node) = &preempts_on {
            summary += &format!(
                " The scheduler can make room on node {node} by preempting pods of lower priority, unless a disruption budget steers it elsewhere."
            );
        }
        let remedies = remedy::offered(remedies);
        let advice =
            if is_stuck { fixes(search, decision, &evaluation, &remedies) } else { Vec::new() };
        let best = evaluation.candidates.first().filter(|best| best.verdict <= Verdict::NotNow);
        let source = |policy: &Policy| {
            format!("{policy}{}", if policy.is_enforced() { "" } else { " (mode: Warn)" })
        };
        Self {
            summary,
            causes: evaluation.causes,
            not_judged: caveats::not_judged(occupancy, pod_info, best.map(|best| &*best.info.node)),
            preempts_on,
            sources: policies.iter().map(|policy| source(policy)).collect(),
            settings: settings(
                policies,
                &view.rules.namespace(&pod_request.namespace),
                &pod_info.pod.spec.sizes,
            ),
            requests: pod_info.need.to_list().filtered(|name| name != PODS),
            pools,
            remedies,
            advice,
            ..Self::blank(pod_request.title(), evaluation.verdict)
        }
    }
}

/// The proved remedies in words, then advice.
fn fixes(
    search: &Search,
    decision: &Decision,
    evaluation: &Evaluation,
    remedies: &[Remedy],
) -> Vec<String> {
    let mut fixes: Vec<_> = remedies.iter().map(|remedy| remedy.text.clone()).collect();
    // Where a new pod would start, nothing about the cluster needs to change.
    if let Some(again) = remedies.iter().find(|remedy| remedy.changes.is_empty()) {
        return vec![again.text.clone()];
    }
    fixes.extend(clamp_advice(search, decision, evaluation));
    let advice = advice::of(search.scenario.occupancy.view, search.pod_info, evaluation);
    if evaluation.verdict == Verdict::AfterScaleUp {
        [advice, fixes].concat()
    } else {
        [fixes, advice].concat()
    }
}

fn clamp_advice(search: &Search, decision: &Decision, evaluation: &Evaluation) -> Option<String> {
    if !evaluation.pod_wide.is_empty() || evaluation.uncertainty.is_some() {
        return None;
    }
    let best = evaluation.candidates.first()?;
    let [Rejection::TooSmall { resource, .. }] = &best.rejections[..] else { return None };
    let resource = Resource::named(resource)?;
    if decision.denial.is_some() || !search.would_be_clamped(resource, best.index) {
        return None;
    }
    let enforced = Enforcement::Enforced.pick(&decision.policies);
    match FitPlan::new(&enforced).modes[resource].map_or(FitMode::Ignore, |mode| mode.value) {
        FitMode::Clamp => None,
        FitMode::Trim => {
            Some(format!("raise fit.maxShrinkPercent, or set fit.{resource}: Clamp, in a policy"))
        }
        FitMode::Ignore | FitMode::Warn | FitMode::Deny => {
            Some(format!("set fit.{resource}: Clamp in a policy"))
        }
    }
}

fn pool_verdict(cycle: &Cycle, near: &Candidate, remedies: &[Remedy]) -> PoolVerdict {
    let (view, pod_info) = (cycle.view(), cycle.pod_info);
    let mut reasons = Vec::new();
    for rejection in &near.rejections {
        // What will pass is beside the point where something else never will.
        if !near.verdict.is_permanent() || rejection.is_permanent() {
            reasons.push(words::on_node(rejection, cycle, &near.info, Audience::Administrator));
        }
    }
    let mut remedy =
        remedies.iter().find(|remedy| remedy.node == near.index).map(|remedy| remedy.text.clone());
    if remedy.is_none() && near.verdict != Verdict::Fits {
        remedy = advice::for_pool(view, pod_info, near);
    }
    let pool = view.fleet.variant_of(&near.info);
    PoolVerdict {
        pool: pool.name.clone(),
        title: view.fleet.title_of(&near.info).to_string(),
        basis: pool.basis,
        verdict: near.verdict,
        reason: if reasons.is_empty() {
            words::fits(cycle, &near.info)
        } else {
            reasons.join("; ")
        },
        causes: near.rejections.iter().map(Rejection::cause).collect(),
        remedy,
    }
}

fn summary(cycle: &Cycle, evaluation: &Evaluation, best: Option<&PoolVerdict>) -> String {
    let placement = &cycle.pod_info.pod.spec.placement;
    let mut pod_wide = evaluation.pod_wide.iter();
    let is_only_cause =
        evaluation.verdict != Verdict::Never || pod_wide.any(Rejection::is_permanent);
    if !evaluation.pod_wide.is_empty() && is_only_cause {
        let reasons: Vec<_> = evaluation
            .pod_wide
            .iter()
            .map(|rejection| rejection.in_words(placement, Audience::Administrator))
            .collect();
        return format!("It cannot start: {}.", reasons.join("; "));
    }
    let but = evaluation.uncertainty.as_ref().map(ToString::to_string);
    let Some(PoolVerdict { title, reason, verdict, .. }) = best else {
        return format!(
            "It fits no known node, but {}.",
            but.as_deref().unwrap_or("no pool is known at all")
        );
    };
    let but = but.map(|why| format!(" But {why}.")).unwrap_or_default();
    match evaluation.verdict {
        Verdict::Fits => format!("It fits on {title}."),
        Verdict::AfterScaleUp => format!("It fits once {title} has a node."),
        Verdict::NotNow => format!("It does not fit at the moment: on {title}, {reason}."),
        Verdict::Unknown if *verdict < Verdict::Unknown => {
            format!("It is not known whether it fits: {title} has the room.{but}")
        }
        Verdict::Unknown => format!("It fits no known node: on {title}, {reason}.{but}"),
        _ if *verdict == Verdict::Never => format!("It will never fit: on {title}, {reason}.{but}"),
        _ => format!(
            "It will never fit: it can reach no known pool. On {title}, the nearest, {reason}.{but}"
        ),
    }
}

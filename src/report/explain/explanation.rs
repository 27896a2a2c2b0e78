//! The whole answer for one pod.

use std::sync::Arc;

use serde::Serialize;

use super::judgement::{Candidate, Judgement, Verdict};
use super::remedy::{self, Remedy, Search};
use super::{advice, caveats, words};
use crate::cluster::rules::in_namespace;
use crate::decide::guard::{self, Enforcement};
use crate::decide::{decision::Decision, finding::Reason, plan::FitPlan};
use crate::k8s::amounts::{PODS, Resource};
use crate::k8s::{Str, map::ResourceList, meta::Key, node::Basis, pod::Pod};
use crate::policy::{Policy, spec::FitMode};
use crate::report::audit::breach;
use crate::report::settings::{Setting, settings};
use crate::schedule::now::obstacle::{Cause, Obstacle};
use crate::schedule::now::{cycle::Cycle, occupancy::Occupancy, preemption, subject::Subject};
use crate::simulate::submission::Submission;

#[derive(Serialize)]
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub pod: String,
    pub verdict: Verdict,
    pub summary: String,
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
    pub remedies: Vec<Remedy>,
    /// The remedies in words, then advice.
    #[serde(rename = "mend")]
    pub advice: Vec<String>,
}

impl Explanation {
    /// A pod that is yet to be created, as podberth would admit it.
    pub fn of_new(submission: &Submission, occupancy: &Occupancy) -> Self {
        let (view, namespace) = (occupancy.view, &submission.namespace);
        let mut submission = submission.clone();
        // A rollout's pods have a hash that no running pod has.
        if submission.kind == "Deployment" && !submission.pod.meta.labels.has("pod-template-hash") {
            let labels = [("pod-template-hash".into(), "next".into())].into_iter().collect();
            submission.pod.details_mut().narrow_to(&labels);
            submission.pod.meta.labels.fill_from(&labels);
        }
        let mut decision = submission.decide(view);
        let spec = decision
            .result
            .take()
            .unwrap_or_else(|| view.rules.defaulted(namespace, &submission.pod.spec).into_owned());
        let key = Key { namespace: namespace.clone(), name: submission.name.clone() };
        let mut subject = Subject::new(key.clone(), &submission.pod, spec);
        if decision.denial.is_some() {
            subject.headroom =
                FitPlan::new(&Enforcement::Enforced.pick(&decision.policies)).headroom();
        }
        // It takes the place of its DaemonSet's pods, or of the StatefulSet's pod of its name.
        let meta = &submission.pod.meta;
        let own_name = meta.labels.get("statefulset.kubernetes.io/pod-name");
        let is_replaced = |(key, pod): &(&Key, &Pod)| {
            meta.daemon_set().is_some() && pod.meta.daemon_set() == meta.daemon_set()
                || Some(&key.name) == own_name
        };
        if meta.daemon_set().is_some() || own_name.is_some() {
            subject.absent = in_namespace(&occupancy.workloads.pods, namespace)
                .filter(is_replaced)
                .map(|(key, _)| key.clone())
                .collect();
        }
        let search = Search { occupancy, submission: &submission, subject: &subject, is_new: true };
        let mut all = Self::new(&search, &decision);
        all.warnings = [decision.warnings(), decision.notes()].concat();
        all.events = caveats::events(occupancy, &submission.kind, &key, "");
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
    pub fn of_stored(key: &Key, pod: &Pod, occupancy: &Occupancy) -> Self {
        let (view, details, node) = (occupancy.view, pod.details(), &pod.spec.placement.node_name);
        let submission = Submission::of_stored(key, "Pod", pod);
        let mut subject = Subject::new(key.clone(), pod, submission.pod.spec.clone());
        subject.absent.extend((!node.is_empty()).then(|| key.clone()));
        let search =
            Search { occupancy, submission: &submission, subject: &subject, is_new: false };
        let mut all = Self::new(&search, &submission.decide(view));
        all.scheduler = details.scheduled.as_ref().and_then(|condition| condition.message.clone());
        all.events = caveats::events(occupancy, &"Pod".into(), key, &details.uid);
        if !node.is_empty() {
            all.warnings =
                breach::of(view, key, pod).into_iter().map(|breach| breach.message).collect();
            let breaks = if all.warnings.is_empty() { "" } else { ", and breaks its policy" };
            (all.verdict, all.summary) = (Verdict::Fits, format!("It is on node {node}{breaks}."));
            (all.causes, all.not_judged, all.remedies, all.advice, all.preempts_on) =
                Default::default();
        } else if details.is_pending
            && details.scheduled.is_none()
            && details.gates.is_empty()
            && !occupancy.workloads.lacks_pod_details
        {
            all.note_silence(pod);
        } else if all.verdict == Verdict::Fits
            && details.scheduled.as_ref().is_some_and(|condition| !condition.reason.is_empty())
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
        let Search { occupancy, submission, subject, is_new } = *search;
        let view = occupancy.view;
        let is_exempt = submission.exemption(view).is_some();
        let policies = if is_exempt { &[][..] } else { &decision.policies };
        let mut judgement = Judgement::of(&Cycle::new(occupancy, subject), is_new);
        if subject.pod.spec.gated && judgement.verdict > Verdict::NotNow {
            judgement.verdict = judgement.verdict.min(once_let_in(search, policies));
        }
        let is_stuck = judgement.verdict != Verdict::Fits;
        let remedies = if is_stuck { search.remedies(&judgement) } else { Vec::new() };
        let pools: Vec<_> =
            judgement.candidates.iter().map(|near| pool_verdict(search, near, &remedies)).collect();
        let may_preempt = is_stuck && judgement.everywhere.is_empty();
        let preempts_on = may_preempt
            .then(|| preemption::node(occupancy, subject, judgement.crowded.iter().copied()))
            .flatten();
        let mut summary = summary(&judgement, pools.first());
        if let Some(node) = &preempts_on {
            summary += &format!(
                " The scheduler can make room on node {node} by preempting pods of lower priority, unless a disruption budget steers it elsewhere."
            );
        }

        let remedies = remedy::offered(remedies);
        let mut advice: Vec<_> = remedies.iter().map(|remedy| remedy.text.clone()).collect();
        if is_stuck {
            let at = if judgement.verdict == Verdict::AfterScaleUp { 0 } else { advice.len() };
            advice.splice(at..at, advice::of(view, subject, &judgement));
        }
        if let Some([Obstacle::TooSmall { resource, .. }]) =
            judgement.candidates.first().map(|best| &best.obstacles[..])
            && let Some(resource) =
                Resource::named(resource).filter(|_| !is_exempt && decision.denial.is_none())
            && judgement.unbounded.is_none()
            && !subject.pod.meta.opts_out_of_fit()
            && remedies.iter().all(|remedy| !remedy.changes.is_empty())
        {
            let enforced = Enforcement::Enforced.pick(policies);
            let setting = match FitPlan::new(&enforced).modes[resource].map(|mode| mode.value) {
                Some(FitMode::Clamp) => None,
                Some(FitMode::Trim) => {
                    Some(format!("raise fit.maxShrinkPercent, or set fit.{resource}: Clamp,"))
                }
                _ => Some(format!("set fit.{resource}: Clamp")),
            };
            advice.splice(
                remedies.len()..remedies.len(),
                setting.map(|setting| format!("{setting} in a policy")),
            );
        }
        let best = judgement.candidates.first().filter(|best| best.verdict <= Verdict::NotNow);
        let source = |policy: &Policy| {
            format!("{policy}{}", if policy.is_enforced() { "" } else { " (mode: Warn)" })
        };
        Self {
            pod: submission.title(),
            verdict: judgement.verdict,
            summary,
            causes: judgement.causes,
            not_judged: caveats::not_judged(
                occupancy,
                subject,
                best.map(|best| &*best.info.node),
                is_new,
            ),
            scheduler: None,
            events: Vec::new(),
            preempts_on,
            sources: policies.iter().map(|policy| source(policy)).collect(),
            settings: settings(
                policies,
                &view.rules.namespace(&submission.namespace),
                &subject.pod.spec.sizes,
            ),
            warnings: Vec::new(),
            requests: subject.need.to_list().filtered(|name| name != PODS),
            pools,
            remedies,
            advice,
        }
    }
}

/// The verdict if the queue that holds the pod at its gate gave it every toleration that it may have.
fn once_let_in(search: &Search, policies: &[Arc<Policy>]) -> Verdict {
    let (view, mut subject) = (search.occupancy.view, search.subject.clone());
    let placement = &mut subject.pod.spec.placement;
    *placement = guard::widest(view, &subject.key.namespace, policies, placement);
    Judgement::of(&Cycle::new(search.occupancy, &subject), search.is_new).verdict
}

fn pool_verdict(search: &Search, near: &Candidate, remedies: &[Remedy]) -> PoolVerdict {
    let (view, subject) = (search.occupancy.view, search.subject);
    // What will pass is beside the point where something else never will.
    let is_decisive = |obstacle: &&Obstacle| near.verdict < Verdict::Never || obstacle.is_lasting();
    let reasons: Vec<_> = near
        .obstacles
        .iter()
        .filter(is_decisive)
        .map(|obstacle| words::on_node(obstacle, subject, &near.info))
        .collect();
    let proved =
        remedies.iter().find(|remedy| remedy.node == near.index).map(|remedy| remedy.text.clone());
    let pool = view.fleet.pool_of(&near.info);
    PoolVerdict {
        pool: pool.name.clone(),
        title: view.fleet.title_of(&near.info).to_string(),
        basis: pool.basis,
        verdict: near.verdict,
        reason: if reasons.is_empty() {
            words::fits(subject, &near.info)
        } else {
            reasons.join("; ")
        },
        causes: near.obstacles.iter().map(Obstacle::cause).collect(),
        remedy: proved.or_else(|| {
            advice::for_pool(view, subject, near).filter(|_| near.verdict != Verdict::Fits)
        }),
    }
}

fn summary(judgement: &Judgement, best: Option<&PoolVerdict>) -> String {
    if !judgement.everywhere.is_empty() {
        let reasons: Vec<_> = judgement.everywhere.iter().map(words::anywhere).collect();
        return format!("It cannot start: {}.", reasons.join("; "));
    }
    let doubt = judgement.doubt.as_ref().map(ToString::to_string);
    let but = judgement.unbounded.as_ref().map(ToString::to_string);
    let but = but.filter(|_| judgement.verdict == Verdict::Unknown).or(doubt);
    let Some(PoolVerdict { title, reason, verdict, .. }) = best else {
        return format!(
            "It fits no known node, but {}.",
            but.as_deref().unwrap_or("no pool is known at all")
        );
    };
    let but = but.map(|why| format!(" But {why}.")).unwrap_or_default();
    match judgement.verdict {
        Verdict::Fits => format!("It fits on {title}."),
        Verdict::AfterScaleUp => format!("It fits once {title} has a node."),
        Verdict::NotNow => format!("It does not fit at the moment: on {title}, {reason}."),
        Verdict::Unknown => format!("It fits no known node: on {title}, {reason}.{but}"),
        _ if *verdict == Verdict::Never => format!("It will never fit: on {title}, {reason}.{but}"),
        _ => format!(
            "It will never fit: it can reach no known pool. On {title}, the nearest, {reason}.{but}"
        ),
    }
}

//! An explanation for a reader who may know the whole cluster: each pool, and proved remedies.

use super::explained_pod::{ExplainedPod, PoolVerdict};
use super::explanation::{Explanation, Standing};
use super::remedy::{self, Remedy, Search};
use super::{advice, caveats, context::Hold, flavor::FlavorConflict, subject::Subject, words};
use super::{change::Change, owner_remedy};
use crate::decide::{decision::Decision, guard::Enforcement, plan::FitPlan};
use crate::k8s::{Str, amounts::Resource, node::Basis};
use crate::policy::spec::FitMode;
use crate::report::{audit::violation, drivers::MissingDriver};
use crate::schedule::{candidate::Candidate, evaluate::Evaluation, rejection::Rejection};
use crate::schedule::{cycle::Cycle, preemption, verdict::Verdict, wording::Audience};

/// While `is_webhook_down`, no pod that podberth places can be created.
pub fn explain(subject: &Subject, is_webhook_down: bool) -> ExplainedPod {
    let explanation = &Explanation::of(subject);
    let Subject { scenario, pod_request, pod_info, .. } = subject;
    let search = Search { scenario, pod_request, pod_info };
    let cycle = Cycle::new(pod_info, scenario);
    let mut remedies = proved_remedies(&search, explanation);
    let must_wait_for_webhook =
        is_webhook_down && remedies.iter().any(|remedy| remedy.changes.is_empty());
    if must_wait_for_webhook {
        remedies.clear();
    }
    // A pod that has a node is shown the pools too.
    let shown = if subject.node().is_some() {
        explanation.evaluation.as_ref()
    } else {
        explanation.relevant_evaluation()
    };
    let candidates = shown.iter().flat_map(|evaluation| &evaluation.candidates);
    let pools: Vec<_> = candidates.map(|near| pool_verdict(&cycle, near, &remedies)).collect();
    let remedies = remedy::offered(remedies);
    let advice = if must_wait_for_webhook {
        vec!["bring podberth back first, and then create the pod again".to_owned()]
    } else {
        advice_for(&search, explanation, &remedies)
    };

    let key = &pod_info.key;
    let mut violations = Vec::new();
    if let Some(pod) = subject.stored
        && subject.node().is_some()
    {
        violations = violation::of(subject.view(), key, pod);
    }
    let preempts_on = node_to_preempt(explanation);
    let mut summary = summary(explanation, &cycle, pools.first(), !violations.is_empty());
    if let Some([Change::AllowUnavailable { .. }]) =
        remedies.first().map(|first| &first.changes[..])
    {
        summary += " Its rollout waits for it before it stops the old pod whose place it needs.";
    }
    if let (Some(node), Standing::Evaluated) = (&preempts_on, &explanation.standing) {
        summary += &format!(
            " The scheduler can make room on node {node} by preempting pods of lower priority, unless a disruption budget steers it elsewhere."
        );
    }
    let common = ExplainedPod::new(explanation, summary);
    let mut warnings = Vec::new();
    if is_webhook_down {
        warnings.push("podberth is not reviewing pods: podberth status says why".to_owned());
    }
    // The summary is about something that no queue would mend.
    if let Some(hold @ Hold::Queued { .. }) = &subject.context.hold
        && !matches!(explanation.standing, Standing::Held(_))
    {
        let [in_queue, _] = words::held(hold, &key.namespace);
        warnings.push(in_queue);
    }
    warnings.extend(violations.into_iter().map(|violation| violation.message));
    warnings.extend(common.warnings);
    let uid = subject.stored.map_or("", |pod| &pod.details().uid);
    let events = caveats::events(scenario.occupancy, &pod_request.kind, key, uid);
    ExplainedPod { warnings, events, preempts_on, pools, remedies, advice, ..common }
}

/// The evaluation, if it says that the pod does not start now.
fn stuck<'e, 'a>(explanation: &'e Explanation<'a>) -> Option<&'e Evaluation<'a>> {
    explanation.relevant_evaluation().filter(|evaluation| evaluation.verdict != Verdict::Fits)
}

fn proved_remedies(search: &Search, explanation: &Explanation) -> Vec<Remedy> {
    match (stuck(explanation), &explanation.standing) {
        (None, _) | (_, Standing::NoScheduler | Standing::Held(_)) => Vec::new(),
        (Some(evaluation), Standing::Declined(_)) => {
            let infos = &explanation.subject.view().fleet.node_infos;
            let mut remedies = search.remedies(evaluation);
            remedies.retain(|remedy| infos[remedy.node].node.basis == Basis::Live);
            remedies
        }
        (Some(evaluation), _) => {
            let mut remedies = search.remedies(evaluation);
            add_owners_remedies(explanation.subject, evaluation, &mut remedies);
            remedies
        }
    }
}

fn add_owners_remedies(subject: &Subject, evaluation: &Evaluation, remedies: &mut Vec<Remedy>) {
    if evaluation.verdict != Verdict::NotNow {
        return;
    }
    let cycle = Cycle::new(&subject.pod_info, &subject.scenario);
    if let Some(remedy) = owner_remedy::unblock_rollout(subject) {
        // An old pod that is deleted by hand comes back.
        let deletes = |change: &Change| matches!(change, Change::DeletePod { .. });
        remedies.retain(|other| !other.changes.iter().any(deletes));
        remedies.push(remedy);
    } else if cycle.is_tied_to_its_node() {
        remedies.extend(owner_remedy::raise_priority(&cycle, evaluation));
    }
    remedies.sort_by_key(Remedy::cost);
}

fn missing_driver<'a>(subject: &Subject<'a>) -> Option<MissingDriver<'a>> {
    let workloads = subject.scenario.occupancy.workloads;
    MissingDriver::of(subject.view(), workloads, &subject.pod_info.key, subject.stored?)
}

fn node_to_preempt(explanation: &Explanation) -> Option<Str> {
    let evaluation = stuck(explanation).filter(|evaluation| evaluation.pod_wide.is_empty())?;
    preemption::node(&explanation.subject.pod_info, &explanation.subject.scenario, evaluation)
}

fn advice_for(search: &Search, explanation: &Explanation, remedies: &[Remedy]) -> Vec<String> {
    let namespace = &search.pod_info.key.namespace;
    match (&explanation.standing, stuck(explanation)) {
        (Standing::Bound, _) => {
            Vec::from_iter(missing_driver(explanation.subject).map(|missing| missing.fix()))
        }
        (Standing::Held(hold), _) => {
            let [_, advice] = words::held(hold, namespace);
            vec![advice]
        }
        (Standing::FlavorConflict(conflict), _) => vec![conflict.fix(namespace)],
        (Standing::NoScheduler, _) => {
            let [_, advice] = words::no_scheduler(&search.pod_info.pod);
            vec![advice]
        }
        (Standing::Unanswered, _) => vec![words::CHECK_SCHEDULER.to_owned()],
        (Standing::Declined(_), _) => {
            let proved = remedies.iter().map(|remedy| remedy.text.clone());
            [words::MEND_DECLINE.to_owned()].into_iter().chain(proved).collect()
        }
        (Standing::Denied(denial), _) if !denial.is_about_fit() => {
            vec![
                "change the pod, or have an administrator change what the message names".to_owned(),
            ]
        }
        (_, Some(evaluation)) => fixes(search, &explanation.subject.decision, evaluation, remedies),
        (_, None) => Vec::new(),
    }
}

fn summary(
    explanation: &Explanation,
    cycle: &Cycle,
    best: Option<&PoolVerdict>,
    breaks_policy: bool,
) -> String {
    let subject = explanation.subject;
    let pod = subject.stored.unwrap_or(&subject.pod_info.pod);
    let evaluated = explanation.evaluation.as_ref();
    let on_nodes = evaluated.map(|own| summary_of_nodes(cycle, own, best)).unwrap_or_default();
    match &explanation.standing {
        Standing::Bound => {
            let place = words::on_its_node(subject.view(), pod, breaks_policy);
            match missing_driver(subject) {
                Some(missing) => format!("{place} It cannot start, since {missing}."),
                None => place,
            }
        }
        Standing::Denied(denial) => format!("podberth denies it: {denial}"),
        Standing::NoScheduler => {
            let [summary, _] = words::no_scheduler(pod);
            summary
        }
        Standing::Held(hold) => {
            let [summary, _] = words::held(hold, &subject.pod_info.key.namespace);
            summary
        }
        Standing::FlavorConflict(FlavorConflict { flavor, problem, is_final: true }) => {
            format!("It will not start under Kueue: flavor {flavor} {problem}.")
        }
        Standing::FlavorConflict(FlavorConflict { flavor, problem, is_final: false }) => {
            format!("It will not start if Kueue picks flavor {flavor}, as it does while that has quota. That flavor {problem}.")
        }
        Standing::Declined(why) => words::declined(why),
        Standing::Unanswered => format!("{on_nodes} {}", words::UNANSWERED),
        Standing::Unexplained => {
            "The scheduler refused it, and podberth finds no cause. The cluster may have changed since.".to_owned()
        }
        Standing::Evaluated | Standing::TooLarge(_) | Standing::Withheld => on_nodes,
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
    let advice = advice::of(&Cycle::new(search.pod_info, search.scenario), evaluation);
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
    let view = cycle.view();
    let mut reasons = Vec::new();
    for rejection in &near.rejections {
        // If the pod can never go on the node, leave out the temporary reasons.
        if !near.verdict.is_permanent() || rejection.is_permanent() {
            reasons.push(words::on_node(rejection, cycle, &near.info, Audience::Administrator));
        }
    }
    let mut remedy =
        remedies.iter().find(|remedy| remedy.node == near.index).map(|remedy| remedy.text.clone());
    if remedy.is_none() && near.verdict != Verdict::Fits {
        remedy = advice::for_pool(cycle, near);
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

fn summary_of_nodes(cycle: &Cycle, evaluation: &Evaluation, best: Option<&PoolVerdict>) -> String {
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

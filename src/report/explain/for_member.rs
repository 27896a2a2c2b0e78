//! An explanation for a project's member, and for an Event on the pod. No sentence here names
//! another namespace, or a pool that the pod cannot reach.

use super::explained_pod::ExplainedPod;
use super::explanation::{Explanation, Standing};
use super::{advice::larger_type, subject::Subject, words};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::{meta::Key, pod::Pod, selector::describe, units::Unit};
use crate::report::fit::why_never;
use crate::report::notice::{self, EventReason, PodNotice};
use crate::schedule::filters::node_resources::Demand;
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{cycle::Cycle, feasible::FeasibleNodes, occupancy::Occupancy};
use crate::schedule::{
    evaluate::Evaluation, rejection::Rejection, verdict::Verdict, wording::Audience,
};

struct Wording {
    summary: String,
    /// Without a capital or a full stop.
    fix: Option<String>,
}

impl Wording {
    fn new(summary: impl Into<String>, fix: &str) -> Self {
        Self { summary: summary.into(), fix: (!fix.is_empty()).then(|| fix.to_owned()) }
    }

    fn not_judged(why: &str) -> Self {
        let summary = format!("podberth does not say whether this pod fits, since {why}.");
        Self::new(summary, "have an administrator run podberth explain")
    }
}

pub fn explain(subject: Subject) -> ExplainedPod {
    let subject = &subject.for_its_namespace();
    let explanation = &Explanation::of(subject);
    let Wording { summary, fix } = wording(explanation);
    let common = ExplainedPod::new(explanation, summary);
    let key = &subject.pod_info.key;
    let resized = subject.stored.and_then(|pod| notice::resized(subject.view(), key, pod));
    let warnings =
        resized.map(|notice| notice.message).into_iter().chain(common.warnings).collect();
    ExplainedPod { warnings, advice: Vec::from_iter(fix), ..common }
}

/// The Event for a pod that the scheduler has refused.
pub fn event(occupancy: &Occupancy, key: &Key, pod: &Pod) -> PodNotice {
    let scenario = Scenario::new(occupancy, Extent::Reachable);
    let subject = &Subject::stored_pod(key, pod, scenario).for_its_namespace();
    let explanation = &Explanation::of(subject);
    let Wording { summary, fix } = match explanation.standing {
        Standing::Denied(_) => {
            Wording::not_judged("it tolerates a taint that its namespace may not")
        }
        _ => wording(explanation),
    };
    let mut sentences = vec![summary];
    sentences.extend(explanation.growth_harm().map(|harm| harm.to_string()));
    sentences.extend(fix.map(|fix| format!("{}{}.", fix[..1].to_uppercase(), &fix[1..])));
    let is_never = explanation.verdict() == Verdict::Never;
    let reason = if is_never { EventReason::NeverFits } else { EventReason::Waiting };
    PodNotice::new(reason, sentences.join(" "))
}

fn wording(explanation: &Explanation) -> Wording {
    let subject = explanation.subject;
    let pod = subject.stored.unwrap_or(&subject.pod_info.pod);
    let evaluation = match (&explanation.standing, &explanation.evaluation) {
        (Standing::Evaluated, Some(evaluation)) => evaluation,
        (Standing::Bound, _) => {
            return Wording::new(words::on_its_node(subject.view(), pod, false), "");
        }
        (Standing::Denied(denial), _) => {
            return Wording::new(format!("podberth denies it: {denial}"), "");
        }
        (Standing::TooLarge(why), _) => return Wording::not_judged(why),
        (Standing::Withheld | Standing::Evaluated | Standing::FlavorConflict(_), _) => {
            return Wording::not_judged("it may go to nodes that are dedicated to other projects");
        }
        (Standing::NoScheduler, _) => {
            let [summary, fix] = words::no_scheduler(pod);
            return Wording::new(summary, &fix);
        }
        (Standing::Held(hold), _) => {
            let [summary, fix] = words::held(hold, &subject.pod_info.key.namespace);
            return Wording::new(summary, &fix);
        }
        (Standing::Declined(why), _) => {
            return Wording::new(words::declined(why), words::MEND_DECLINE);
        }
        (Standing::Unanswered, _) => {
            let summary = format!("A node has room for this pod. {}", words::UNANSWERED);
            return Wording::new(summary, words::CHECK_SCHEDULER);
        }
        (Standing::Unexplained, _) => {
            return Wording::new(
                "A node is large enough for this pod, and podberth cannot tell what else holds it up, such as a host port or its affinity to other pods.",
                "see the scheduler's FailedScheduling Event",
            );
        }
    };
    let cycle = Cycle::new(&subject.pod_info, &subject.scenario);
    match evaluation.verdict {
        Verdict::Never | Verdict::Unreachable | Verdict::Denied => {
            let (why, fix) = never(&cycle, evaluation);
            Wording::new(format!("This pod can never be scheduled: {why}."), &fix)
        }
        Verdict::Fits => Wording::new("A node has room for this pod.", ""),
        Verdict::AfterScaleUp => Wording::new(
            "This pod waits for the autoscaler to add a node, which will have room for it.",
            "",
        ),
        Verdict::NotNow => {
            let (summary, fix) = waiting(&cycle, evaluation);
            Wording { summary, fix }
        }
        Verdict::Unknown => Wording::new(
            "No node that podberth knows is sure to hold this pod, but one that it does not know may be added.",
            "if that lasts, ask for less or have an administrator run podberth explain",
        ),
    }
}

/// Why the pod can never be scheduled, and what to do.
fn never(cycle: &Cycle, evaluation: &Evaluation) -> (String, String) {
    let view = cycle.view();
    let pod_info = cycle.pod_info;
    let need = &pod_info.need;
    let placement = &pod_info.pod.spec.placement;
    let why = why_never(cycle, evaluation, Audience::Namespace(&pod_info.key.namespace));
    let usual = "change the pod, or ask an administrator for a node that suits it".to_owned();
    if evaluation.pod_wide.iter().any(Rejection::is_permanent) {
        return (why, "mend that, or change the pod".to_owned());
    }
    let feasible = FeasibleNodes::new(&view.fleet, cycle.pod());
    if feasible.is_empty() {
        let mut wanted: Vec<_> =
            placement.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        if !placement.terms.is_empty() {
            wanted.push(describe(&placement.terms));
        }
        wanted.extend(
            cycle.pod().volumes.iter().map(|claim| format!("the zone of claim {}", claim.name)),
        );
        let why = match &wanted[..] {
            [] => "every known node has a taint that it does not tolerate".to_owned(),
            _ => format!("no known node whose taints it tolerates has {}", wanted.join(" and ")),
        };
        return (why, usual);
    }
    let demand =
        Demand { flexible: PerResource { memory: true, cpu: true }, ..Demand::exactly(need) };
    let offer = feasible.most_that_starts(view, view.long_running(), demand);
    let offer = match offer {
        Some(offer) if !feasible.holds(Demand::exactly(need)) => offer,
        Some(_) | None => return (why, usual),
    };
    let mut most = Vec::new();
    for resource in Resource::ALL
        .into_iter()
        .filter(|resource| need.cpu_and_memory[*resource] > offer.room(*resource))
    {
        most.push(format!("{resource} {}", offer.room(resource).floor(resource.step())));
    }
    let machine = evaluation.candidates.first().and_then(|best| larger_type(view, pod_info, best));
    let machine = machine.map(|name| format!(", such as {name}")).unwrap_or_default();
    (
        why,
        format!(
            "ask for at most {}, or ask an administrator for a larger node{machine}",
            most.join(" and ")
        ),
    )
}

fn waiting(cycle: &Cycle, evaluation: &Evaluation) -> (String, Option<String>) {
    let pod_info = cycle.pod_info;
    let in_words = |rejection: &Rejection| {
        rejection
            .in_words(&pod_info.pod.spec.placement, Audience::Namespace(&pod_info.key.namespace))
    };
    if let Some(rejection) = evaluation.pod_wide.first() {
        return (format!("This pod waits: {}.", in_words(rejection)), None);
    }
    let best = evaluation.candidates.first();
    let or_a_node = match best {
        Some(best) if best.will_scale_up => ", or for the autoscaler to add a node",
        Some(best) if best.is_at_ceiling => ", and its pool is at its maximum size",
        Some(_) | None => "",
    };
    match best.and_then(|best| best.rejections.first()) {
        Some(Rejection::Full { resource, free }) => {
            let need = pod_info.need.get(resource);
            let unit = Unit::of(resource, need, *free, &[]);
            let summary = format!(
                "This pod waits for other pods to end{or_a_node}: it asks for {resource} {}, and the nearest node has {} free.",
                unit.up(need),
                unit.down(*free)
            );
            (summary, Some("wait, or ask for less".to_owned()))
        }
        Some(Rejection::TransientTaint(taint)) => {
            (format!("This pod waits for a node to lose the taint {}{or_a_node}.", taint.key), None)
        }
        Some(rejection @ (Rejection::PoolAtMaximum(_) | Rejection::PoolAtLimit(_))) => (
            format!("This pod waits for a new node, but {}.", in_words(rejection)),
            Some("ask an administrator to raise that".to_owned()),
        ),
        Some(rejection @ Rejection::NoScaleUp(_)) => (
            format!("This pod waits for a new node, but {}.", in_words(rejection)),
            Some("change the pod, or have an administrator run podberth explain".to_owned()),
        ),
        Some(rejection) => (
            format!(
                "This pod waits for other pods to come or go, because of its {}.",
                rejection.cause()
            ),
            Some("see the scheduler's FailedScheduling Event".to_owned()),
        ),
        None => ("This pod waits for a node.".to_owned(), None),
    }
}

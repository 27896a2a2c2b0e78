//! What a pod's owner is told. No sentence here names another namespace, or a pool that the pod cannot reach.

use super::explain::advice::larger_type;
use super::fit::why_never;
use crate::cluster::view::View;
use crate::decide::guard::{Enforcement, foreign_taints};
use crate::decide::{finding::Finding, keep_off};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::meta::{Key, annotation};
use crate::k8s::text::printable;
use crate::k8s::{Str, toleration::Toleration};
use crate::k8s::{pod::Pod, quantity::Quantity, selector::describe, units::Unit, units::readable};
use crate::schedule::evaluate::{Evaluation, evaluate};
use crate::schedule::filters::node_resources::Demand;
use crate::schedule::rejection::{Cause, Rejection};
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{cycle::Cycle, feasible::FeasibleNodes, occupancy::Occupancy};
use crate::schedule::{pod_info::PodInfo, verdict::Verdict, wording::Audience};
use crate::simulate::pod_request::as_stored;
use crate::simulate::successor::{self, as_authored};

/// The variant's name is the Event's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub enum EventReason {
    // The most urgent first.
    OutOfMemory,
    NotReplaced,
    Replaced,
    Undersized,
    NeverFits,
    ResizeStuck,
    Waiting,
    Clamped,
    Resized,
}

#[derive(Clone)]
pub struct PodNotice {
    pub reason: EventReason,
    pub message: String,
}

impl PodNotice {
    /// The message may quote a tenant's pod, and may be kept for a while, so it is cut at once.
    pub fn new(reason: EventReason, mut message: String) -> Self {
        printable(&mut message);
        message.shrink_to_fit();
        Self { reason, message }
    }
}

/// None for a pod that has its author's sizes.
pub fn resized(view: &View, key: &Key, pod: &Pod) -> Option<PodNotice> {
    pod.meta.annotations.get(annotation::ORIGINAL_RESOURCES)?;
    let authored = as_authored(view, key, pod);
    let (asked, given) = (&authored.pod.spec.sizes, &pod.spec.sizes);
    let names = given.containers.iter().map(|container| container.name.as_str()).chain(["the pod"]);
    let mut changes = Vec::new();
    for (name, (old, new)) in names.zip(asked.requirements().zip(given.requirements())) {
        for resource in Resource::ALL.map(Resource::name) {
            if old.span(resource) != new.span(resource) {
                changes.push(format!(
                    "{resource} of {name} {}",
                    old.span(resource).change_to(new.span(resource))
                ));
            }
        }
    }
    changes.first()?;
    changes.truncate(4);

    // Deciding again gives the arithmetic, unless the cluster has moved on since.
    let decision = authored.decide(view);
    let mut sums = Vec::new();
    if decision.result.as_ref().is_some_and(|again| again.sizes.effective() == given.effective()) {
        let explains =
            |finding: &&Finding| finding.is_routine() || finding.clamped_resource().is_some();
        sums.extend(decision.findings.iter().filter(explains).take(4).map(ToString::to_string));
    }
    let has_own_figures =
        decision.findings.iter().any(|finding| matches!(finding, Finding::NodeShare { .. }));
    let what = match (sums.is_empty(), has_own_figures) {
        (true, _) => changes.join("; "),
        (false, true) => format!("{} ({})", changes.join("; "), sums.join("; ")),
        (false, false) => sums.join("; "),
    };
    Some(if pod.meta.annotations.get(annotation::CLAMPED).is_some() {
        let message = format!(
            "podberth shrank this pod so that it fits a node: {what}. If it needs more, ask an administrator for a larger node."
        );
        PodNotice::new(EventReason::Clamped, message)
    } else {
        let policies = pod.meta.annotations.get(annotation::POLICIES).unwrap_or("its policies");
        let message = format!("podberth resized this pod under {policies:.200}: {what}.");
        PodNotice::new(EventReason::Resized, message)
    })
}

/// For a pod that the scheduler has refused.
pub fn unscheduled(occupancy: &Occupancy, key: &Key, pod: &Pod) -> PodNotice {
    let mut notice = Prospect::of(&as_stored(occupancy.view, key, pod), occupancy).into_notice();
    if let Some(cause) = growth_is_why_it_waits(occupancy, key, pod) {
        notice = PodNotice::new(notice.reason, format!("{} {cause}", notice.message));
    }
    notice
}

/// Says so if the pod has no node at the size that podberth gave it, and would at its author's.
pub fn growth_is_why_it_waits(occupancy: &Occupancy, key: &Key, pod: &Pod) -> Option<String> {
    let view = occupancy.view;
    let mut authored = pod.clone();
    authored.spec.sizes = successor::authored_sizes(view, key, pod);
    let [asked, given] =
        [&authored, pod].map(|pod| pod.spec.sizes.requested().cpu_and_memory.memory);
    let fits = |pod| Prospect::of(&as_stored(view, key, pod), occupancy).verdict == Verdict::Fits;
    (asked < given && !fits(pod) && fits(&authored)).then(|| {
        format!(
            "podberth raised its memory request from {} to {}, and at its author's size it would start.",
            readable("memory", asked),
            readable("memory", given)
        )
    })
}

/// The one verdict, in words for the pod's namespace.
#[derive(Clone)]
pub struct Prospect {
    pub verdict: Verdict,
    pub causes: Vec<Cause>,
    pub summary: String,
    /// Without a capital or a full stop.
    pub fix: Option<String>,
}

impl Prospect {
    /// It leaves out other projects' nodes, even for a node agent or an old pod that can reach them.
    pub fn of(pod_info: &PodInfo, occupancy: &Occupancy) -> Self {
        if let Err(why) = pod_info.pod.check_size() {
            return Self::not_judged(&why);
        }
        let view = occupancy.view;
        let placement = &pod_info.pod.spec.placement;
        let namespace = view.rules.namespace(&pod_info.key.namespace);
        let foreign = foreign_taints(&view.rules, &namespace, Enforcement::Enforced);
        let mut targets = [&placement.node_name].into_iter().chain(placement.daemon_node());
        let is_foreign = |node: &Str| {
            view.node_taints.get(node).is_some_and(|taints| foreign.among(taints).is_some())
        };
        let names_foreign_key = |toleration: &Toleration| {
            let mut values = view.fleet.by_taint.values(&toleration.key);
            values.any(|value| {
                toleration.matches(&toleration.key, value)
                    && foreign.get(&toleration.key, value).is_some()
            })
        };
        let withheld =
            || Self::not_judged("it may go to nodes that are dedicated to other projects");
        if targets.any(is_foreign) || placement.tolerations.iter().any(names_foreign_key) {
            return withheld();
        }
        if !keep_off::is_needed(view, &namespace, placement) {
            return Self::on_any_node(pod_info, occupancy);
        }
        let mut kept_off = pod_info.clone();
        let placements = [&mut kept_off.pod.spec.placement].into_iter();
        for placement in placements.chain(&mut kept_off.once_ungated) {
            if keep_off::apply(view, &namespace, Enforcement::Enforced, placement).is_err() {
                return withheld();
            }
        }
        let prospect = Self::on_any_node(&kept_off, occupancy);
        if prospect.verdict == Verdict::Fits { prospect } else { withheld() }
    }

    fn not_judged(why: &str) -> Self {
        Self {
            verdict: Verdict::Unknown,
            causes: Vec::new(),
            summary: format!("podberth does not say whether this pod fits, since {why}."),
            fix: Some("have an administrator run podberth explain".to_owned()),
        }
    }

    fn on_any_node(pod_info: &PodInfo, occupancy: &Occupancy) -> Self {
        let scenario = Scenario::new(occupancy, Extent::Reachable);
        let (cycle, evaluation) = (Cycle::new(pod_info, &scenario), evaluate(pod_info, &scenario));
        let (summary, fix) = match evaluation.verdict {
            Verdict::Never | Verdict::Unreachable | Verdict::Denied => {
                let (why, fix) = never(&cycle, &evaluation);
                (format!("This pod can never be scheduled: {why}."), Some(fix))
            }
            Verdict::Fits => ("A node has room for this pod.".to_owned(), None),
            Verdict::AfterScaleUp => ("This pod waits for the autoscaler to add a node, which will have room for it.".to_owned(), None),
            Verdict::NotNow => waiting(&cycle, &evaluation),
            Verdict::Unknown => (
                "No node that podberth knows is sure to hold this pod, but one that it does not know may be added.".to_owned(),
                Some("if that lasts, ask for less or have an administrator run podberth explain".to_owned()),
            ),
        };
        Self { verdict: evaluation.verdict, causes: evaluation.causes, summary, fix }
    }

    /// For a pod that the scheduler has refused.
    pub fn into_notice(mut self) -> PodNotice {
        if self.verdict == Verdict::Fits {
            "A node has room for this pod, so it waits for something else, such as a host port, a device or its affinity to other pods.".clone_into(&mut self.summary);
            self.fix = Some("see the scheduler's FailedScheduling Event".to_owned());
        }
        let reason = if self.verdict == Verdict::Never {
            EventReason::NeverFits
        } else {
            EventReason::Waiting
        };
        let fix = self.fix.map(|fix| format!(" {}{}.", fix[..1].to_uppercase(), &fix[1..]));
        PodNotice::new(reason, self.summary + &fix.unwrap_or_default())
    }
}

fn never(cycle: &Cycle, evaluation: &Evaluation) -> (String, String) {
    let (view, pod_info) = (cycle.view(), cycle.pod_info);
    let (need, placement) = (&pod_info.need, &pod_info.pod.spec.placement);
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
    let Some(offer) = offer.filter(|_| !feasible.holds(Demand::exactly(need))) else {
        return (why, usual);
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

/// None unless the kubelet has put off or refused a resize.
pub fn resize_stuck(view: &View, pod: &Pod) -> Option<PodNotice> {
    let status = &pod.details().status;
    status.resize_pending.as_ref().filter(|_| !pod.finished)?;
    let (wanted, running) = (
        pod.spec.sizes.requested().cpu_and_memory,
        status.running_size(&pod.spec.sizes).cpu_and_memory,
    );
    let mut resources: Vec<_> = Resource::ALL
        .into_iter()
        .filter(|resource| wanted[*resource] > running[*resource])
        .collect();
    if resources.is_empty() {
        resources = Resource::ALL.to_vec();
    }
    let listed = |amounts: PerResource<Quantity>| {
        let each = resources.iter().map(|resource| {
            format!(
                "{resource} {}",
                readable(resource.name(), amounts[*resource].floor(resource.step()))
            )
        });
        each.collect::<Vec<_>>().join(" and ")
    };
    let node = view
        .fleet
        .index_of(&pod.spec.placement.node_name)
        .map(|index| &view.fleet.node_infos[index]);
    let allows = node
        .map(|info| {
            format!(
                ", and an empty node of its size allows at most {}",
                listed(info.room.cpu_and_memory)
            )
        })
        .unwrap_or_default();
    let (cannot, fix) = if status.is_resize_infeasible() {
        ("can never", "Ask for less, or create the pod again so that it may get a larger node.")
    } else {
        ("cannot yet", "Wait for other pods to leave the node, or ask for less.")
    };
    let message = format!(
        "Its node {cannot} resize this pod to {}: it still runs at {}{allows}. {fix}",
        listed(wanted),
        listed(running)
    );
    Some(PodNotice::new(EventReason::ResizeStuck, message))
}

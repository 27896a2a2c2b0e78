//! Where a pod stands, as values. Every reader's verdict comes from here.

use super::subject::{Disclosure, Subject};
use super::{caveats, context::Hold, flavor::FlavorConflict};
use crate::cluster::rules::in_namespace;
use crate::decide::{finding::Denial, validate};
use crate::k8s::{Str, event::Autoscaler, quantity::Quantity};
use crate::schedule::evaluate::{Evaluation, evaluate};
use crate::schedule::rejection::{Cause, Rejection};
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{pod_info::PodInfo, quota, verdict::Verdict};
use crate::simulate::successor;

pub enum Standing {
    /// It has a node.
    Bound,
    Denied(Denial),
    /// It is too large to try on the nodes.
    TooLarge(String),
    /// The answer would tell its reader of another project's nodes.
    Withheld,
    /// It names a scheduler that has never written to it.
    NoScheduler,
    /// It fits, and the scheduler has yet to write to it.
    Unanswered,
    /// A node is large enough, but the scheduler has refused it or the other pods are not known.
    Unexplained,
    /// Its Job is suspended, or Kueue has yet to let it go.
    Held(Hold),
    /// Only an administrator is told this, since flavors are not a namespace's to read.
    FlavorConflict(FlavorConflict),
    /// A new node would take it, and the autoscaler has written this about why it adds none.
    Declined(String),
    /// The evaluation says it all.
    Evaluated,
}

/// A size of podberth's own that is why the pod does not start.
#[derive(Debug, thiserror::Error)]
pub enum GrowthHarm {
    #[error(
        "podberth raised its memory request from {asked} to {given}, and at its author's size it would start."
    )]
    FindsNoNode { asked: Quantity, given: Quantity },
    #[error(
        "podberth has given the namespace's pods {added} more than their authors asked for, and without that ResourceQuota {quota} would have room."
    )]
    FillsQuota { quota: Str, added: Quantity },
}

pub struct Explanation<'a> {
    pub subject: &'a Subject<'a>,
    /// None where the reader may not be told of it.
    pub evaluation: Option<Evaluation<'a>>,
    pub standing: Standing,
}

impl<'a> Explanation<'a> {
    pub fn of(subject: &'a Subject<'a>) -> Self {
        let mut evaluation = None;
        if subject.disclosure != Disclosure::Nothing {
            evaluation = Some(evaluate(&subject.pod_info, &subject.scenario));
        }
        if subject.disclosure == Disclosure::KeptOff {
            evaluation.take_if(|evaluation| evaluation.verdict != Verdict::Fits);
        }
        let standing = standing(subject, evaluation.as_ref());
        Self { subject, evaluation, standing }
    }

    pub fn verdict(&self) -> Verdict {
        match &self.standing {
            Standing::Bound => Verdict::Fits,
            Standing::FlavorConflict(conflict) if conflict.is_final => Verdict::Never,
            Standing::FlavorConflict(_) => Verdict::Unknown,
            Standing::Denied(_) => Verdict::Denied,
            Standing::NoScheduler => Verdict::Never,
            Standing::Unanswered | Standing::Declined(_) | Standing::Held(_) => Verdict::NotNow,
            Standing::TooLarge(_) | Standing::Withheld | Standing::Unexplained => Verdict::Unknown,
            Standing::Evaluated => {
                self.evaluation.as_ref().map_or(Verdict::Unknown, |evaluation| evaluation.verdict)
            }
        }
    }

    /// The evaluation, where it has a bearing on the verdict.
    pub fn relevant_evaluation(&self) -> Option<&Evaluation<'a>> {
        match &self.standing {
            Standing::Bound | Standing::FlavorConflict(_) => None,
            Standing::Denied(denial) if !denial.is_about_fit() => None,
            Standing::Denied(_) if self.subject.disclosure != Disclosure::Everything => None,
            _ => self.evaluation.as_ref(),
        }
    }

    pub fn causes(&self) -> Vec<Cause> {
        let mut causes = match self.standing {
            Standing::NoScheduler | Standing::Unanswered => vec![Cause::Scheduler],
            Standing::Declined(_) => vec![Cause::Autoscaler],
            Standing::Held(_) | Standing::FlavorConflict(_) => vec![Cause::Queue],
            _ => Vec::new(),
        };
        causes.extend(self.relevant_evaluation().iter().flat_map(|evaluation| &evaluation.causes));
        causes
    }

    pub fn not_judged(&self) -> Vec<Cause> {
        let Some(evaluation) = self.relevant_evaluation() else { return Vec::new() };
        let Subject { scenario, pod_info, .. } = self.subject;
        let best = evaluation.candidates.first().filter(|best| best.verdict <= Verdict::NotNow);
        let best = best.map(|best| &*best.info.node);
        let mut causes = caveats::not_judged(scenario.occupancy, pod_info, best);
        if let Some(Hold::WillBeQueued { .. }) = self.subject.context.hold {
            causes.push(Cause::Queue);
        }
        causes
    }

    pub fn growth_harm(&self) -> Option<GrowthHarm> {
        let evaluation = self.relevant_evaluation()?;
        if evaluation.verdict <= Verdict::AfterScaleUp {
            return None;
        }
        let mut rejections = evaluation.pod_wide.iter();
        rejections
            .find_map(|rejection| self.fills_quota(rejection))
            .or_else(|| self.finds_no_node())
    }

    fn finds_no_node(&self) -> Option<GrowthHarm> {
        let Subject { scenario, pod_info, stored, .. } = self.subject;
        let mut spec = pod_info.pod.spec.clone();
        spec.sizes = successor::authored_sizes(self.subject.view(), &pod_info.key, (*stored)?);
        let authored = PodInfo::new(pod_info.key.clone(), &pod_info.pod, spec, false);
        let asked = authored.need.cpu_and_memory.memory;
        let given = pod_info.need.cpu_and_memory.memory;
        let scenario = Scenario { extent: Extent::FirstFit, ..scenario.clone() };
        (asked < given && evaluate(&authored, &scenario).verdict == Verdict::Fits)
            .then_some(GrowthHarm::FindsNoNode { asked, given })
    }

    fn fills_quota(&self, rejection: &Rejection) -> Option<GrowthHarm> {
        let Rejection::Quota { name, resource, asked, used, hard } = rejection else { return None };
        let Subject { scenario, pod_info, .. } = self.subject;
        let mut added = Quantity::ZERO;
        for (key, pod) in in_namespace(&scenario.occupancy.workloads.pods, &pod_info.key.namespace)
        {
            if !pod.finished {
                let authored = successor::authored_sizes(self.subject.view(), key, pod);
                added +=
                    quota::usage(resource, &pod.spec.sizes).less(quota::usage(resource, &authored));
            }
        }
        (used.less(added) + *asked <= *hard)
            .then(|| GrowthHarm::FillsQuota { quota: name.clone(), added })
    }
}

fn standing(subject: &Subject, evaluation: Option<&Evaluation>) -> Standing {
    if subject.node().is_some() {
        return Standing::Bound;
    }
    let is_for_administrator = subject.disclosure == Disclosure::Everything;
    if !is_for_administrator && let Err(why) = subject.pod_info.pod.check_size() {
        return Standing::TooLarge(why);
    }
    // A pod that is wrong by itself is no flavor's fault, unless Kueue has written that into it.
    let is_never = evaluation.is_some_and(|evaluation| evaluation.verdict == Verdict::Never);
    if is_for_administrator
        && let Some(conflict) = FlavorConflict::of(subject)
        && (subject.context.hold.is_none() || !is_never && subject.decision.denial.is_none())
    {
        return Standing::FlavorConflict(conflict);
    }
    if let Some(denial) = denial(subject) {
        return Standing::Denied(denial);
    }
    let Some(evaluation) = evaluation else { return Standing::Withheld };
    match &subject.context.hold {
        Some(Hold::WillBeQueued { .. }) | None => {}
        Some(_) if is_never => {}
        Some(hold) => return Standing::Held(hold.clone()),
    }
    if let Some(why) = declined(subject, evaluation) {
        return Standing::Declined(why.to_owned());
    }
    let fits = evaluation.verdict == Verdict::Fits;
    if let Some(pod) = subject.stored {
        let details = pod.details();
        let is_unanswered = details.status.is_pending
            && details.status.scheduled.is_none()
            && details.gates.is_empty();
        if is_unanswered && caveats::has_own_scheduler(pod) {
            return Standing::NoScheduler;
        } else if is_unanswered && fits {
            return Standing::Unanswered;
        } else if fits
            && details.status.scheduled.as_ref().is_some_and(|own| !own.reason.is_empty())
        {
            return Standing::Unexplained;
        }
    }
    if fits && !is_for_administrator && subject.view().pod_totals.is_none() {
        return Standing::Unexplained;
    }
    Standing::Evaluated
}

/// An autoscaler knows of limits that podberth does not, so its own word outranks a prediction.
fn declined<'a>(subject: &'a Subject, evaluation: &Evaluation) -> Option<&'a str> {
    if !evaluation.counts_on_scale_up() {
        return None;
    }
    let mut why = None;
    for candidate in evaluation.candidates.iter().filter(|candidate| candidate.may_scale_up) {
        let pool = subject.view().fleet.variant_of(&candidate.info);
        let autoscaler = if pool.is_karpenters() {
            Autoscaler::Karpenter
        } else {
            Autoscaler::ClusterAutoscaler
        };
        why.get_or_insert(subject.context.declined_by(autoscaler)?);
    }
    why
}

fn denial(subject: &Subject) -> Option<Denial> {
    if subject.stored.is_none() {
        return subject.decision.denial.clone();
    }
    if subject.disclosure == Disclosure::Everything {
        return None;
    }
    // Check the pod's access to nodes, since podberth has only the member's word that the pod is stored.
    let view = subject.view();
    let namespace = view.rules.namespace(&subject.pod_request.namespace);
    validate::access(view, subject.pod_request.request(&namespace)).denial
}

//! Kueue picks a ResourceFlavor without knowing the namespace's placement. This finds where the two
//! contradict each other.

use thiserror::Error;

use super::{context::queue_of, subject::Subject};
use crate::cluster::kueue::{Flavor, Kueue};
use crate::decide::finding::Denial;
use crate::k8s::pod::Placement;
use crate::k8s::toleration::{Taint, deciding};
use crate::k8s::{Str, meta::Key, quantity::Quantity};
use crate::report::fit::{self, PermanentFit};
use crate::schedule::{occupancy::Occupancy, pod_info::PodInfo};

pub struct FlavorConflict {
    pub flavor: Str,
    pub problem: FlavorProblem,
    /// False if Kueue may yet pick another flavor, which it does only while this one has no quota left.
    pub is_final: bool,
}

/// The text follows the flavor's name.
#[derive(Error, Debug)]
pub enum FlavorProblem {
    #[error("adds labels or tolerations for which podberth denies the pod: {0}")]
    Denied(Denial),
    #[error("adds a node selector with which the pod fits no node: {0}")]
    FitsNoNode(String),
    #[error(
        "has the taint {0}, which podberth tolerates only on the pod, after Kueue has judged the template"
    )]
    TaintOnTemplate(Taint),
}

impl FlavorConflict {
    pub fn of(subject: &Subject) -> Option<Self> {
        let kueue = &subject.scenario.occupancy.workloads.kueue;
        let owner = (subject.pod_request.key(), subject.pod_request.kind.clone());
        if let Some(admission) = kueue.admissions.get(&owner)
            && !admission.flavors.is_empty()
        {
            let is_ungated = subject.stored.is_some_and(|pod| !pod.spec.gated);
            return admission.flavors.iter().find_map(|name| {
                let flavor = kueue.flavors.get(name)?;
                if is_ungated && !fits_without_labels_of(flavor, subject) {
                    return None;
                }
                let problem = problem_with(subject, flavor)?;
                Some(Self { flavor: name.clone(), problem, is_final: true })
            });
        }
        subject.context.hold.as_ref()?;
        let name = queue_of(&subject.pod_request.pod)?.clone();
        let queue = Key { namespace: owner.0.namespace, name };
        let groups = kueue.cluster_queues.get(kueue.local_queues.get(&queue)?)?;
        let is_asked = |resource: &Str| subject.pod_info.need.get(resource) > Quantity::ZERO;
        let mut used = groups.iter().filter(|group| group.covered_resources.iter().any(is_asked));
        used.find_map(|group| {
            Self::among(subject, kueue, group.flavors.iter().map(|flavor| &flavor.name))
        })
    }

    /// Kueue takes the first flavor that suits the pod as Kueue sees it.
    fn among<'a>(
        subject: &Subject,
        kueue: &Kueue,
        names: impl Iterator<Item = &'a Str>,
    ) -> Option<Self> {
        let admitted = &subject.pod_info.pod.spec.placement;
        // Kueue sees a plain pod after podberth, and a Job's template before.
        let is_plain_pod = subject.pod_request.kind == "Pod";
        let seen = if is_plain_pod { admitted } else { &subject.pod_request.pod.spec.placement };
        let mut picked = None;
        let mut passed_over = None;
        for name in names {
            let flavor = kueue.flavors.get(name)?;
            let conflict = |problem| Self { flavor: name.clone(), problem, is_final: true };
            if contradicts(flavor, seen) {
                continue;
            }
            if let Some(taint) = untolerated(flavor, seen) {
                if untolerated(flavor, admitted).is_none() {
                    passed_over
                        .get_or_insert(conflict(FlavorProblem::TaintOnTemplate(taint.clone())));
                }
                continue;
            }
            let Some(problem) = problem_with(subject, flavor) else {
                return picked.map(|first| Self { is_final: false, ..first });
            };
            picked.get_or_insert(conflict(problem));
        }
        picked.or(passed_over)
    }

    pub fn fix(&self, namespace: &str) -> String {
        let flavor = &self.flavor;
        match &self.problem {
            FlavorProblem::TaintOnTemplate(taint) => format!(
                "remove {taint} from the nodeTaints of flavor {flavor}, or tolerate it in the template"
            ),
            FlavorProblem::Denied(_) | FlavorProblem::FitsNoNode(_) => format!(
                "give namespace {namespace} a ClusterQueue whose flavors suit its pods, without {flavor}, and then create the workload again"
            ),
        }
    }
}

fn contradicts(flavor: &Flavor, placement: &Placement) -> bool {
    let mut labels = flavor.node_labels.iter();
    labels.any(|(key, value)| placement.selector.get(key).is_some_and(|own| own != value))
}

fn untolerated<'a>(flavor: &'a Flavor, placement: &Placement) -> Option<&'a Taint> {
    flavor.node_taints.iter().find(|taint| {
        taint.keeps_pods_out()
            && deciding(&placement.tolerations, taint).is_none()
            && deciding(&flavor.tolerations, taint).is_none()
    })
}

fn give(flavor: &Flavor, placement: &mut Placement) {
    placement.selector.fill_from(&flavor.node_labels);
    placement.tolerations.extend_from_slice(&flavor.tolerations);
}

/// An ungated pod has its flavor's labels already.
fn fits_without_labels_of(flavor: &Flavor, subject: &Subject) -> bool {
    let mut pod_info = subject.pod_info.clone();
    pod_info.pod.spec.placement.selector.retain(|key, _| flavor.node_labels.get(key).is_none());
    matches!(on_empty_nodes(subject, pod_info), PermanentFit::Fits)
}

fn on_empty_nodes(subject: &Subject, pod_info: PodInfo) -> PermanentFit {
    let empty_nodes = Occupancy::empty(subject.view(), subject.scenario.occupancy.workloads);
    fit::permanent(&PodInfo { once_ungated: None, ..pod_info }, &empty_nodes)
}

fn problem_with(subject: &Subject, flavor: &Flavor) -> Option<FlavorProblem> {
    let view = subject.view();
    let mut pod_request = subject.pod_request.clone();
    give(flavor, &mut pod_request.pod.spec.placement);
    let decision = pod_request.decide(view);
    if let Some(denial) = &decision.denial {
        return Some(FlavorProblem::Denied(denial.clone()));
    }
    // A plain pod was sized before Kueue chose its nodes.
    let mut pod_info = subject.pod_info.clone();
    if pod_request.kind == "Pod" {
        give(flavor, &mut pod_info.pod.spec.placement);
    } else {
        pod_info = pod_request.admitted(view, &decision);
    }
    match on_empty_nodes(subject, pod_info) {
        PermanentFit::Never(why) => Some(FlavorProblem::FitsNoNode(why)),
        PermanentFit::Fits | PermanentFit::Unknown(_) => None,
    }
}

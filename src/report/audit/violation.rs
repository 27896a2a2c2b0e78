//! How a pod that exists breaks its policies.

use serde::Serialize;

use crate::cluster::view::View;
use crate::decide::finding::{Denial, Finding, Reason};
use crate::decide::guard::{Enforcement, Guard, NodeAccess, foreign_taints};
use crate::decide::tolerate;
use crate::decide::{self, grants::Grants, request::Request};
use crate::k8s::pod::{Placement, Pod};
use crate::k8s::toleration::Toleration;
use crate::k8s::{meta::Key, meta::annotation, node::Node};
use crate::report::notice;
use crate::report::post_mortem::{JobState, PostMortem};
use crate::schedule::wording::Audience;
use crate::schedule::{constraints::Constraints, node_match};
use crate::simulate::{replacement::next_pod, successor};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ViolationKind {
    Misplaced,
    Trespassing,
    MissingToleration,
    WouldBeDenied,
    WouldBeKeptOff,
    WouldBeResized,
    NeverFits,
    OutOfMemory,
    ResizeStuck,
    ClampedAndPending,
    GrownAndPending,
    QuotaFilledByGrowth,
    WebhookDown,
    DaemonSetLeftOut,
    DriverMissing,
    BadPolicy,
    BadShape,
}

#[derive(Clone)]
pub struct Violation {
    pub kind: ViolationKind,
    pub message: String,
}

/// A pod that is over, a system pod and a static pod's mirror are no policy's business. The kubelet
/// runs no pod that only claims to be a mirror.
fn is_audited(view: &View, key: &Key, pod: &Pod) -> bool {
    let meta = &pod.meta;
    let is_mirror =
        meta.claims_to_be_mirror() && meta.controller().is_some_and(|owner| owner.kind == "Node");
    !(view.rules.settings.is_system(&key.namespace)
        || pod.finished
        || meta.is_deleting()
        || is_mirror)
}

/// Whether policies place and size the pod.
pub fn is_placed_and_sized(view: &View, key: &Key, pod: &Pod) -> bool {
    is_audited(view, key, pod) && !pod.meta.is_daemon_pod()
}

/// The pod's tolerations as admission would leave them today, in its order.
pub fn admitted_tolerations(view: &View, key: &Key, pod: &Pod) -> Vec<Toleration> {
    let mut tolerations = pod.spec.placement.tolerations.clone();
    // Decide on a blank pod: the pod itself may be denied, which would hide the tolerations that
    // its policies add.
    if let Some(placement) = placement_from_policies(view, key, pod) {
        placement.tolerations.iter().for_each(|given| tolerate::add(&mut tolerations, given));
    }
    tolerations
}

pub fn lacking_tolerations(view: &View, key: &Key, pod: &Pod) -> Option<String> {
    let admitted = admitted_tolerations(view, key, pod);
    let missing =
        admitted.iter().filter(|toleration| !pod.spec.placement.tolerations.contains(toleration));
    let missing: Vec<_> = missing.map(ToString::to_string).collect();
    (!missing.is_empty()).then(|| format!("it lacks the toleration {}", missing.join(", ")))
}

/// The placement that the policies give a pod with these labels and no selector, affinity or toleration.
fn placement_from_policies(view: &View, key: &Key, pod: &Pod) -> Option<Placement> {
    let mut blank = Pod::default();
    blank.meta.labels = pod.meta.labels.clone();
    let namespace = view.rules.namespace(&key.namespace);
    let decision = decide::decide(
        view,
        Request { pod: &blank, namespace: &namespace, user: "", is_manifest: false },
    );
    let is_placed = decision.denial.is_none_or(|denial| denial.reason() == Reason::Fit);
    is_placed.then_some(decision.result?.placement)
}

fn exclusion(placement: &Placement, node: &Node) -> Option<String> {
    let rejection = node_match::affinity(Constraints::new(placement, &[]), node).err()?;
    Some(rejection.in_words(placement, Audience::Administrator))
}

pub fn of(view: &View, key: &Key, pod: &Pod) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut add = |kind, message: Option<String>| {
        found.extend(message.map(|message| Violation { kind, message }));
    };
    // Reserved taints hold for daemon pods too, as they do at admission.
    if is_audited(view, key, pod) {
        add(ViolationKind::Trespassing, trespass(view, key, pod));
    }
    if is_placed_and_sized(view, key, pod) {
        add(ViolationKind::Misplaced, misplacement(view, key, pod));
        add(ViolationKind::MissingToleration, lacking_tolerations(view, key, pod));
        add(ViolationKind::WouldBeKeptOff, keyless_toleration_violation(view, key, pod));
    }
    found
}

/// What has become of the pod, whether or not it has ended.
pub fn mishaps(view: &View, key: &Key, pod: &Pod) -> Vec<Violation> {
    let mut found = Vec::new();
    if view.rules.settings.is_system(&key.namespace) {
        return found;
    }
    if let Some(kill) = PostMortem::of_last_kill(view, key, pod, JobState::Unknown) {
        found.push(Violation { kind: ViolationKind::OutOfMemory, message: kill.message });
    }
    if let Some(stuck) = notice::resize_stuck(view, pod) {
        found.push(Violation { kind: ViolationKind::ResizeStuck, message: stuck.message });
    }
    if !pod.is_unbound() || pod.details().status.refusal().is_none() {
        return found;
    }
    if let Some(resources) = pod.meta.annotations.get(annotation::CLAMPED) {
        let message = format!(
            "podberth lowered its {resources:.32} to fit a node, and the scheduler still finds none"
        );
        found.push(Violation { kind: ViolationKind::ClampedAndPending, message });
    }
    let asked = successor::authored_sizes(view, key, pod).effective().cpu_and_memory.memory;
    let given = pod.spec.sizes.requested().cpu_and_memory.memory;
    if given > asked {
        let message = format!(
            "podberth raised its memory request from {asked} to {given}, and the scheduler finds no node"
        );
        found.push(Violation { kind: ViolationKind::GrownAndPending, message });
    }
    found
}

pub fn misplacement(view: &View, key: &Key, pod: &Pod) -> Option<String> {
    let node = view.fleet.node(&pod.spec.placement.node_name)?;
    let why = exclusion(&placement_from_policies(view, key, pod)?, node)?;
    // Decide on the pod itself too, since a policy may give way to the pod's own selector or affinity.
    let again = next_pod(key, pod, None).decide(view);
    if again.denial.is_none() {
        exclusion(&again.result?.placement, node)?;
    }
    let place = match view.fleet.index_of(&node.name) {
        Some(index) => view.fleet.title_of(&view.fleet.node_infos[index]).to_string(),
        None => format!("node {}", node.name),
    };
    Some(format!("its policies exclude {place}: {why}"))
}

fn trespass(view: &View, key: &Key, pod: &Pod) -> Option<String> {
    let rules = &view.rules;
    let enforcement = Enforcement::Enforced;
    let namespace = &rules.namespace(&key.namespace);
    let policies = enforcement.pick(&rules.sources_for(namespace, &pod.meta.labels).policies);
    let guard = Guard { rules, namespace, grants: &Grants::new(&policies, namespace), enforcement };
    let access = NodeAccess::of_spec(view, &pod.spec, pod.meta.is_daemon_pod());
    match guard.denials(&access).find(|denial| denial.reason() == Reason::ReservedTaint)? {
        // Say where the pod runs, not what it asked for: the scheduler usually set a stored pod's nodeName.
        Denial::DedicatedNode { node, .. } => {
            let taints = view.node_taints.get(&node)?;
            let taint = foreign_taints(rules, namespace, enforcement).among(taints)?;
            Some(format!(
                "it runs on node {node}, whose taint {taint} is dedicated to another project"
            ))
        }
        denial => Some(denial.to_string()),
    }
}

/// For a pod that was admitted with no affinity to keep it off other projects' nodes.
fn keyless_toleration_violation(view: &View, key: &Key, pod: &Pod) -> Option<String> {
    let own = &pod.spec.placement;
    if pod.spec.is_node_agent || !own.tolerations.iter().any(|toleration| toleration.key.is_empty())
    {
        return None;
    }
    let decision = next_pod(key, pod, None).decide(view);
    decision.findings.contains(&Finding::KeptOffDedicatedNodes).then(|| {
        "a toleration with no key lets it reach nodes that are dedicated to other projects, and its replacement would be kept off them".to_owned()
    })
}

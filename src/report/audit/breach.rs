//! How a pod that exists breaks its policies.

use serde::Serialize;

use crate::cluster::view::View;
use crate::decide::finding::Reason;
use crate::decide::guard::{Enforcement, Guard, NodeAccess};
use crate::decide::{self, grants::Grants, request::Request};
use crate::k8s::pod::{Placement, Pod};
use crate::k8s::toleration::Toleration;
use crate::k8s::{meta::Key, node::Node};
use crate::schedule::{filters::node_affinity, pod_info::PodInfo};
use crate::simulate::submission::Submission;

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
pub enum Kind {
    Misplaced,
    Trespassing,
    MissingToleration,
    WouldBeDenied,
    WouldBeResized,
    NeverFits,
    DaemonSetLeftOut,
    BadPolicy,
    BadShape,
}

#[derive(Clone)]
pub struct Breach {
    pub kind: Kind,
    pub message: String,
}

/// A static pod's mirror, a daemon pod and a pod that is over are no policy's business.
pub fn is_governed(view: &View, key: &Key, pod: &Pod) -> bool {
    let meta = &pod.meta;
    !(view.rules.settings.is_system(&key.namespace)
        || pod.finished
        || meta.is_deleting()
        || meta.daemon_set().is_some()
        || meta.claims_to_be_mirror()
            && meta.controller().is_some_and(|owner| owner.kind == "Node"))
}

/// The tolerations that admission would add to the pod today.
pub fn missing_tolerations(view: &View, key: &Key, pod: &Pod) -> Vec<Toleration> {
    let own = &pod.spec.placement.tolerations;
    let mut given = without_placement(view, key, pod, own.clone())
        .map(|placement| placement.tolerations)
        .unwrap_or_default();
    given.retain(|toleration| !own.contains(toleration));
    given
}

/// Where the policies put a pod that has these labels, and no wish of its own.
fn without_placement(
    view: &View,
    key: &Key,
    pod: &Pod,
    tolerations: Vec<Toleration>,
) -> Option<Placement> {
    let mut blank = Pod::default();
    blank.meta.labels = pod.meta.labels.clone();
    blank.spec.placement.tolerations = tolerations;
    let namespace = view.rules.namespace(&key.namespace);
    let mut decision =
        decide::decide(view, Request { pod: &blank, namespace: &namespace, user: "" });
    // A toleration of its own that is refused must not hide what it is given.
    if decision.denial.is_some() && !blank.spec.placement.tolerations.is_empty() {
        let own = std::mem::take(&mut blank.spec.placement.tolerations);
        decision = decide::decide(view, Request { pod: &blank, namespace: &namespace, user: "" });
        let given = &mut decision.result.as_mut()?.placement.tolerations;
        given.retain(|toleration| !own.iter().any(|own| own.covers(toleration)));
    }
    let is_placed = decision.denial.is_none_or(|denial| denial.reason() == Reason::Fit);
    Some(decision.result.filter(|_| is_placed)?.placement)
}

fn exclusion(placement: &Placement, node: &Node) -> Option<String> {
    node_affinity::filter(PodInfo::new(placement, &[]), node)
        .err()
        .map(|rejection| rejection.to_string())
}

pub fn of(view: &View, key: &Key, pod: &Pod) -> Vec<Breach> {
    let mut found = Vec::new();
    if !is_governed(view, key, pod) {
        return found;
    }
    let node = view.fleet.node(&pod.spec.placement.node_name);
    if let Some(node) = node
        && let Some(why) = without_placement(view, key, pod, Vec::new())
            .and_then(|wanted| exclusion(&wanted, node))
    {
        // A policy may give way to what the pod asks for itself.
        let again = Submission::of_stored(key, "Pod", pod).decide(view);
        if again.denial.is_some()
            || again.result.is_some_and(|spec| exclusion(&spec.placement, node).is_some())
        {
            let pool = view
                .fleet
                .index_of(&node.name)
                .map(|index| view.fleet.title_of(&view.fleet.node_infos[index]).to_string());
            let message = format!(
                "its policies exclude {}: {why}",
                pool.unwrap_or_else(|| format!("node {}", node.name))
            );
            found.push(Breach { kind: Kind::Misplaced, message });
        }
    }

    let namespace = view.rules.namespace(&key.namespace);
    let policies =
        Enforcement::Enforced.pick(&view.rules.sources_for(&namespace, &pod.meta.labels).policies);
    let grants = &Grants::new(&policies, &namespace);
    let guard = Guard {
        rules: &view.rules,
        namespace: &namespace,
        grants,
        enforcement: Enforcement::Enforced,
    };
    let node = view.node_taints.get_key_value(&pod.spec.placement.node_name);
    let access = NodeAccess {
        tolerations: &pod.spec.placement.tolerations,
        node,
        sizes: &pod.spec.sizes,
        is_daemon: false,
    };
    if let Some(denial) =
        guard.denials(&access).find(|denial| denial.reason() == Reason::ReservedTaint)
    {
        found.push(Breach {
            kind: Kind::Trespassing,
            message: denial.to_string().replace("nodeName ", "node "),
        });
    }

    let missing: Vec<_> =
        missing_tolerations(view, key, pod).iter().map(ToString::to_string).collect();
    if !missing.is_empty() {
        found.push(Breach {
            kind: Kind::MissingToleration,
            message: format!("it lacks the toleration {}", missing.join(", ")),
        });
    }
    found
}

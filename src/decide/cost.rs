//! Tells beforehand whether a decision may take far longer than the usual one.

use crate::cluster::{rules::in_namespace, view::View};
use crate::k8s::{Str, pod::Pod, selector::Term};

/// The most tolerations, selector values, claims and resources in a usual decision. Each is
/// compared with every pool, or with all the others.
const MAX_USUAL_ENTRIES: usize = 64;
/// A toleration with no key defeats the index of taints, so its pod is tried on every node.
const MAX_NODES_TO_SCAN: usize = 500;

pub fn is_high(view: &View, namespace: &Str, pod: &Pod) -> bool {
    let spec = &pod.spec;
    let placement = &spec.placement;
    let mut entries = placement.tolerations.len()
        + placement.selector.len()
        + entries_in(&placement.terms)
        + spec.claims.len();
    for requirements in spec.sizes.requirements() {
        entries += 1 + requirements.requests.len().max(requirements.limits.len());
    }
    let mut is_keyless = placement.tolerations.iter().any(|toleration| toleration.key.is_empty());
    for (_, policy) in in_namespace(&view.rules.pod_policies, namespace) {
        let own = &policy.spec;
        entries += 1 + own.tolerations.len() + own.dedicated.len() + own.node_selector.len();
        entries += own.resources.len();
        if let Some(required) = &own.node_affinity.required {
            entries += entries_in(&required.terms);
        }
        is_keyless |= own.tolerations.iter().any(|toleration| toleration.key.is_empty());
        if entries > MAX_USUAL_ENTRIES {
            break;
        }
    }
    entries > MAX_USUAL_ENTRIES || is_keyless && view.fleet.node_infos.len() > MAX_NODES_TO_SCAN
}

fn entries_in(terms: &[Term]) -> usize {
    let requirements = terms.iter().flat_map(Term::requirements);
    terms.len() + requirements.map(|requirement| requirement.values.len().max(1)).sum::<usize>()
}

//! `pods/resize` may not undo a forced value, exceed a node share, or pass a `Deny`.

use super::decision::Decision;
use super::finding::{Denial, Reason};
use super::request::{Admission, Request};
use super::resource_rules::{Amount, ResourceRules, RuleValue};
use super::{apply, guard::Enforcement};
use crate::cluster::view::View;
use crate::k8s::amounts::Resource;
use crate::k8s::{Str, pod::Pod, quantity::Quantity, resources::PodResources};

/// Judges only what the resize changes, against what admission would make of the new size.
pub fn judge(view: &View, request: Request, before: Option<&Pod>) -> Decision {
    let Request { pod, namespace, .. } = request;
    let Some(before) = before.filter(|_| request.exemption(view).is_none()) else {
        return Decision::default();
    };
    let sources = view.rules.sources_for(namespace, &pod.meta.labels);
    let policies = Enforcement::Enforced.pick(&sources.policies);
    let mut arrived = pod.spec.clone();
    // A share is of the nodes that the pod could reach, not of the one that it got.
    arrived.placement.node_name = Str::default();
    let admission =
        Admission { view, request, arrived: &arrived, original: &arrived.sizes, sources: &sources };
    let mut result = arrived.clone();
    let (old, new) = (&before.spec.sizes, &pod.spec.sizes);
    let (held, asked) = (old.effective().main, new.effective().main);
    let admitted = match apply::policies(
        &admission,
        &policies,
        Enforcement::Enforced,
        &mut result,
        &mut Vec::new(),
    ) {
        Ok(()) => &result.sizes,
        Err(denial)
            if denial.reason() == Reason::Fit
                && Resource::ALL.iter().any(|each| asked[*each] > held[*each]) =>
        {
            return Decision::denied(denial);
        }
        // A pod that would be denied today has no size of today's, and is held to the one that it has.
        Err(_) => old,
    };
    let rules = ResourceRules::new(&policies);
    match Resource::ALL
        .into_iter()
        .find_map(|resource| objection(&rules, resource, [old, new, admitted]))
    {
        Some(message) => Decision::denied(Denial::Policy(message)),
        None => Decision::default(),
    }
}

fn objection(
    rules: &ResourceRules,
    resource: Resource,
    sizes: [&PodResources; 3],
) -> Option<String> {
    let [old, new, admitted] = sizes.map(|sizes| &sizes.containers);
    let mut share = None;
    for ((old, container), admitted) in old.iter().zip(new).zip(admitted) {
        let Some(targets) = rules.wanted(container).remove(resource.name()) else { continue };
        let [old, new, admitted] =
            [old, container, admitted].map(|each| each.resources.span(resource.name()));
        let fields = [
            ("request", targets.request, [old.request, new.request, admitted.request]),
            ("limit", targets.limit, [old.limit, new.limit, admitted.limit]),
        ];
        for (field, rule, [old, new, admitted]) in fields {
            let Some(RuleValue { amount, source, .. }) = rule else { continue };
            let is_fine = match amount {
                Amount::Fixed(forced) => [old, admitted, Some(forced)].contains(&new),
                Amount::Share(_) => {
                    new == old
                        || new.unwrap_or(Quantity::MAX)
                            <= old.max(admitted).unwrap_or(Quantity::MAX)
                }
            };
            if !is_fine {
                return Some(format!(
                    "{source} sets the {resource} {field} of {} to {amount}, and a resize may not change that",
                    container.name
                ));
            }
        }
        share = share.or(targets.request.filter(|_| targets.share().is_some()));
    }
    // A share is the whole pod's, so no other container may grow past it either.
    let [old, new, admitted] = sizes.map(|sizes| sizes.effective().main[resource]);
    let RuleValue { amount, source, .. } = share.filter(|_| new > old.max(admitted))?;
    Some(format!("{source} gives the pod {amount}, and {resource} {new} is more than that"))
}

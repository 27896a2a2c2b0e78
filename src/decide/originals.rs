//! What a resized pod had before, kept in its annotations. A later pass starts again from there, so
//! that the pod ends up as it would had podberth run last.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::k8s::limit_range::Limits;
use crate::k8s::meta::{Annotations, annotation};
use crate::k8s::resources::{PodResources, RequestAndLimit, Requirements};
use crate::k8s::{Str, amounts::Resource, map::Map};

/// Stands for pod-level resources. No container can have this name.
const POD_LEVEL: &str = "(pod)";

fn names(sizes: &PodResources) -> impl Iterator<Item = &str> {
    sizes.containers.iter().map(|container| container.name.as_str()).chain([POD_LEVEL])
}

/// The two annotations' values: what each resized container had, and what it was given.
pub fn written(original: &PodResources, result: &PodResources) -> Option<[String; 2]> {
    let mut had = Map::default();
    let mut given = Map::default();
    for (name, (old, new)) in
        names(original).zip(original.requirements().zip(result.requirements()))
    {
        if old != new {
            had.insert(name, old);
            given.insert(name, new);
        }
    }
    if had.is_empty() {
        return None;
    }
    Some([serde_json::to_string(&had).ok()?, serde_json::to_string(&given).ok()?])
}

/// Puts back the memory and CPU that podberth set and nobody has changed since. Whoever forges the
/// annotations gains nothing: the result goes through every rule, as if the pod had asked for it.
pub fn restored<'a, 'l>(
    annotations: &Annotations,
    sizes: &'a PodResources,
    limits: impl FnOnce() -> Limits<'l>,
) -> Cow<'a, PodResources> {
    let read =
        |key| serde_json::from_str::<BTreeMap<Str, Requirements>>(annotations.get(key)?).ok();
    let (Some(given), Some(had)) =
        (read(annotation::APPLIED_RESOURCES), read(annotation::ORIGINAL_RESOURCES))
    else {
        return Cow::Borrowed(sizes);
    };
    let mut restored = sizes.clone();
    let limits = limits();
    for resource in Resource::ALL.map(Resource::name) {
        let mut attempt = restored.clone();
        let mut is_valid = true;
        for (name, own) in names(sizes).zip(attempt.requirements_mut()) {
            let (Some(had), Some(given)) = (had.get(name), given.get(name)) else { continue };
            let old = had.span(resource);
            let given = given.span(resource);
            // A grown pod that gave its request back to a quota keeps its limit.
            let after_return = RequestAndLimit {
                request: if old.request.is_some() {
                    old.request.min(given.request)
                } else {
                    given.request
                },
                ..given
            };
            if [given, after_return].contains(&own.span(resource)) && old != own.span(resource) {
                own.set(resource, old);
                is_valid &=
                    old.limit.is_none() || (old.request.is_some() && old.request <= old.limit);
                is_valid &=
                    name == POD_LEVEL || limits.container_objection(resource, old).is_none();
            }
        }
        // Raise a pod-level request that podberth set to the containers' total, since a later
        // webhook may have added a container.
        let total = attempt.containers_total(resource).request;
        if let Some(pod_level) = &mut attempt.pod_level
            && let (Some(own), Some(total)) = (pod_level.requests.amount(resource), total)
            && own < total
            && given
                .get(POD_LEVEL)
                .is_some_and(|given| given.requests.amount(resource) == Some(own))
        {
            pod_level.requests.insert(resource, total);
        }
        if is_valid && !attempt.has_negative() && limits.pod_objection(resource, &attempt).is_none()
        {
            restored = attempt;
        }
    }
    Cow::Owned(restored)
}

//! Gives containers their default and forced values, and their node share.

use std::collections::BTreeMap;

use super::{node_share::NodeShare, sizing::Sizing};
use crate::decide::{finding::Finding, resource_rules::Targets};
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::quantity::Quantity;
use crate::k8s::resources::{PodResources, RequestAndLimit};

/// Containers by their index, each with what the rules want of one resource.
type Containers<'a> = Vec<(usize, &'a Targets<'a>)>;

pub fn apply(sizing: &Sizing, sizes: &mut PodResources, findings: &mut Vec<Finding>) {
    let mut by_resource = BTreeMap::<&str, Containers>::new();
    for (index, wanted) in sizing.wanted.iter().enumerate() {
        for (resource, targets) in wanted {
            by_resource.entry(resource).or_default().push((index, targets));
        }
    }
    if by_resource.is_empty() {
        return;
    }
    let main =
        PerResource::from_fn(|resource| by_resource.remove(resource.name()).unwrap_or_default());
    let mut setter = Setter { sizing, sizes, findings };

    // Devices come first, since they narrow the nodes that a share is taken of.
    for (resource, containers) in &by_resource {
        let before = setter.values_of(resource);
        setter.set(resource, containers, None);
        setter.undo_if_refused(resource, before, Ok(()));
    }
    let mut awaits_share = PerResource::from_fn(|resource| {
        main[resource].iter().any(|(_, targets)| targets.share().is_some())
    });
    for resource in Resource::ALL {
        if !main[resource].is_empty() {
            let before = setter.values_of(resource.name());
            let outcome = setter.set_with_share(resource, &main[resource], awaits_share);
            setter.undo_if_refused(resource.name(), before, outcome);
        }
        awaits_share[resource] = false;
    }
}

struct Setter<'a> {
    sizing: &'a Sizing<'a>,
    sizes: &'a mut PodResources,
    findings: &'a mut Vec<Finding>,
}

impl Setter<'_> {
    /// The request and limit of each container, then the pod-level ones.
    fn values_of(&self, resource: &str) -> Vec<RequestAndLimit> {
        self.sizes.requirements().map(|requirements| requirements.span(resource)).collect()
    }

    /// The containers with fixed values go first, since the others split what those leave.
    fn set_with_share(
        &mut self,
        resource: Resource,
        containers: &Containers,
        awaits_share: PerResource<bool>,
    ) -> Result<(), String> {
        let (sharing, fixed): (Containers, Containers) =
            containers.iter().partition(|(_, targets)| targets.share().is_some());
        self.set(resource.name(), &fixed, None);
        if sharing.is_empty() {
            return Ok(());
        }
        let node_share = NodeShare::choose(self.sizing, awaits_share, self.sizes, self.findings);
        let per_container = match &node_share {
            Some(share) => share.per_container(resource, &sharing, self.sizes, self.findings),
            None => None,
        };
        self.set(resource.name(), &sharing, per_container);
        if let (Some(share), Some(_)) = (&node_share, per_container) {
            share.cap_other_containers(resource, self.sizing, self.sizes)?;
        }
        Ok(())
    }

    fn set(&mut self, resource: &str, containers: &Containers, share: Option<Quantity>) {
        let pod = self.sizes.pod_span(resource);
        let total_before = self.sizes.containers_total(resource).request;
        let mut forced_a_request = false;
        for &(index, targets) in containers {
            let container = &mut self.sizes.containers[index];
            let own = container.resources.span(resource);
            let new = targets.resolve(resource, own, share);
            if new == own {
                continue;
            }
            if let Some(objection) = self.sizing.limits.container_objection(resource, new)
                && let Some((_, rule)) = targets.fields().next()
            {
                let policy = rule.source.id.clone();
                let container = container.name.clone();
                let resource = resource.into();
                self.findings.push(Finding::RuleNotApplied {
                    policy,
                    resource,
                    container,
                    objection,
                });
                continue;
            }
            container.resources.set(resource, new);
            forced_a_request |= targets.request.is_some();
        }
        // After forcing a request, set the pod-level request to the containers' new total if it
        // only repeated their old total, or is now too low.
        let repeats_total = pod.request != pod.limit && pod.request == total_before;
        if forced_a_request
            && let Some(own) = pod.request
            && let Some(total) = self.sizes.containers_total(resource).request
            && (repeats_total || total > own)
            && let Some(pod_level) = &mut self.sizes.pod_level
        {
            pod_level.requests.insert(resource, total);
        }
    }

    fn kueues_objection(&self, resource: &str) -> Option<String> {
        let counted = self.sizing.counted_by_kueue.as_ref()?.get(resource);
        (self.sizes.effective().get(resource) > counted)
            .then(|| format!("Kueue has counted {counted} for the pod, from its Job's template"))
    }

    /// Takes the changes to one resource back if the pod as a whole would be refused.
    fn undo_if_refused(
        &mut self,
        resource: &str,
        before: Vec<RequestAndLimit>,
        outcome: Result<(), String>,
    ) {
        self.sizes.default_pod_request(resource);
        let objection = outcome
            .err()
            .or_else(|| self.sizing.limits.pod_objection(resource, self.sizes))
            .or_else(|| self.kueues_objection(resource));
        let Some(objection) = objection else { return };
        if self.values_of(resource) == before {
            return;
        }
        for (requirements, old) in self.sizes.requirements_mut().zip(before) {
            requirements.set(resource, old);
        }
        self.findings.push(Finding::SizesNotApplied { resource: resource.into(), objection });
    }
}

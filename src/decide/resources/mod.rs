//! Sets a pod's resources and fits it, so that a second pass finds nothing to do.

mod fit;
mod node_share;
pub mod rules;
mod shrink;

use std::collections::BTreeMap;

use super::plan::Plan;
use super::{Admission, Denial, Remarks};
use crate::cluster::reach::FeasibleNodes;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::limit_range::Limits;
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{meta::Meta, pod::Spec, quantity::Quantity};
use rules::Targets;

/// PodResources settle in a round or two. The bound is there so that no input can loop.
const MAX_ROUNDS: usize = 8;

/// All that sizing a pod depends on, apart from its sizes.
pub struct Sizing<'a> {
    pub plan: &'a Plan<'a>,
    pub meta: &'a Meta,
    pub limits: Limits<'a>,
    pub reach: FeasibleNodes<'a>,
    /// For each container, what the rules want of each resource.
    pub wanted: Vec<BTreeMap<&'a str, Targets<'a>>>,
}

pub fn apply(
    plan: &Plan,
    admission: &Admission,
    spec: &mut Spec,
    remarks: &mut Remarks,
) -> Result<(), Denial> {
    let has_fit = Resource::ALL.iter().any(|each| plan.fit.modes[*each].is_some());
    // The API server validates only after this, and will refuse a negative size by itself.
    if (plan.resource_rules.is_empty() && !has_fit) || spec.sizes.has_negative() {
        return Ok(());
    }
    plan.resource_rules.within_limits(&spec.sizes)?;
    let sizing = Sizing {
        plan,
        meta: &admission.request.pod.meta,
        limits: admission.view.rules.limits(&admission.request.namespace.name),
        reach: FeasibleNodes::new(&admission.view.fleet, &spec.placement),
        wanted: spec.sizes.containers.iter().map(|each| plan.resource_rules.wanted(each)).collect(),
    };
    let sizes = &mut spec.sizes;
    let clamps = sizing.round(sizes, remarks)?;
    // A forced value comes back on each pass, and beside containers that are already smaller
    // its clamp can come out a little differently. Go on to where that ends.
    if !plan.resource_rules.is_empty() && *sizes != admission.arrived.sizes {
        let mut seen = vec![admission.arrived.sizes.clone()];
        while seen.len() <= MAX_ROUNDS && !seen.contains(sizes) {
            seen.push(sizes.clone());
            sizing.round(sizes, &mut Remarks::default())?;
        }
    }
    if let Some(clamps) = clamps.filter(|_| *sizes != admission.arrived.sizes) {
        clamps.report(sizes, remarks);
    }
    Ok(())
}

impl<'a> Sizing<'a> {
    fn round(
        &self,
        sizes: &mut PodResources,
        remarks: &mut Remarks,
    ) -> Result<Option<fit::Clamp<'a>>, Denial> {
        if self.wanted.iter().any(|wanted| !wanted.is_empty()) {
            self.set(sizes, remarks);
        }
        fit::apply(self, sizes, remarks)
    }

    fn set(&self, sizes: &mut PodResources, remarks: &mut Remarks) {
        let mut by_resource = BTreeMap::<&str, Vec<(usize, &Targets)>>::new();
        for (index, wanted) in self.wanted.iter().enumerate() {
            wanted.iter().for_each(|(name, wanted)| {
                by_resource.entry(name).or_default().push((index, wanted))
            });
        }
        // Devices come first, since they narrow the nodes that a share is taken of.
        let main =
            Resource::ALL.map(|each| (each, by_resource.remove(each.name()).unwrap_or_default()));
        for (name, targets) in &by_resource {
            self.attempt(name, sizes, remarks, |sizes, remarks| {
                self.settle(name, targets, None, sizes, remarks);
                Ok(())
            });
        }
        let mut awaits_share = PerResource::from_fn(|each| {
            self.wanted
                .iter()
                .filter_map(|wanted| wanted.get(each.name()))
                .any(|wanted| wanted.share().is_some())
        });
        for (resource, targets) in main.into_iter().filter(|(_, targets)| !targets.is_empty()) {
            let (sharers, others): (Vec<_>, Vec<_>) =
                targets.into_iter().partition(|(_, wanted)| wanted.share().is_some());
            self.attempt(resource.name(), sizes, remarks, |sizes, remarks| {
                self.settle(resource.name(), &others, None, sizes, remarks);
                let cut = awaits_share[resource]
                    .then(|| node_share::NodeShare::choose(self, awaits_share, sizes, remarks))
                    .flatten();
                let each =
                    cut.as_ref().and_then(|cut| cut.for_each(resource, &sharers, sizes, remarks));
                self.settle(resource.name(), &sharers, each, sizes, remarks);
                cut.filter(|_| each.is_some())
                    .map_or(Ok(()), |cut| cut.cap_the_rest(resource, self, sizes))
            });
            awaits_share[resource] = false;
        }
    }

    /// Makes a change to one resource, and takes it back if the pod as a whole would be refused.
    fn attempt(
        &self,
        resource: &str,
        sizes: &mut PodResources,
        remarks: &mut Remarks,
        change: impl FnOnce(&mut PodResources, &mut Remarks) -> Result<(), String>,
    ) {
        let spans = |sizes: &PodResources| -> Vec<RequestAndLimit> {
            sizes
                .containers
                .iter()
                .map(|each| &each.resources)
                .chain(&sizes.pod_level)
                .map(|each| each.span(resource))
                .collect()
        };
        let before = spans(sizes);
        let objection = change(sizes, remarks).err();
        sizes.default_pod_request(resource);
        let objection = objection.or_else(|| self.limits.pod_objection(resource, sizes));
        if let Some(objection) = objection.filter(|_| spans(sizes) != before) {
            let all = sizes
                .containers
                .iter_mut()
                .map(|each| &mut each.resources)
                .chain(&mut sizes.pod_level);
            all.zip(before).for_each(|(resources, span)| resources.set(resource, span));
            remarks
                .warnings
                .push(format!("the policies' {resource} sizes were not applied: {objection}"));
        }
    }

    fn settle(
        &self,
        resource: &str,
        targets: &[(usize, &Targets)],
        share: Option<Quantity>,
        sizes: &mut PodResources,
        remarks: &mut Remarks,
    ) {
        // A pod-level request that merely repeats the containers' total goes on doing so.
        let pod = sizes.pod_span(resource);
        let repeats_total = pod.request.is_some()
            && pod.request != pod.limit
            && pod.request == sizes.containers_total(resource).request;
        let mut forced_a_request = false;
        for &(index, wanted) in targets {
            let container = &mut sizes.containers[index];
            let own = container.resources.span(resource);
            let span = wanted.settle(resource, own, share);
            if span == own {
                continue;
            }
            match (self.limits.container_objection(resource, span), wanted.fields().next()) {
                (Some(objection), Some((_, value))) => remarks.warnings.push(format!(
                    "{} was not applied to the {resource} of {}: {objection}",
                    value.source, container.name
                )),
                _ => {
                    container.resources.set(resource, span);
                    forced_a_request |= wanted.request.is_some();
                }
            }
        }
        // Any other must be at least that total.
        let total = pod.request.filter(|_| forced_a_request).and_then(|own| {
            sizes.containers_total(resource).request.filter(|total| repeats_total || *total > own)
        });
        if let Some((level, total)) = sizes.pod_level.as_mut().zip(total) {
            level.requests.insert(resource, total);
        }
    }
}

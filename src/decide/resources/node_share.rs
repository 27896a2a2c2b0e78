//! Node shares: the largest size at which so many pods, sidecars and all, fit a node.

use super::Sizing;
use super::shrink::Shrink;
use super::{fit::warn_of_record, rules::Targets};
use crate::cluster::reach::{Demand, Offer};
use crate::decide::Remarks;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::resources::{PodResources, Role};
use crate::k8s::{meta::annotation, quantity::Quantity};
use crate::policy::values::Share;

/// A share of the candidate with the least room.
pub struct NodeShare<'a> {
    share: Share,
    offer: Offer<'a>,
}

impl<'a> NodeShare<'a> {
    /// `flexible` are the resources that a share has yet to set.
    pub fn choose(
        sizing: &Sizing<'a>,
        flexible: PerResource<bool>,
        sizes: &PodResources,
        remarks: &mut Remarks,
    ) -> Option<Self> {
        let all = sizing.wanted.iter().flat_map(|wanted| wanted.values());
        let mut shares = all.filter_map(|each| Some((each.request?.rank, each.share()?)));
        let (_, strongest) = shares.clone().min_by_key(|(rank, _)| *rank)?;
        if let Some((_, other)) =
            shares.find(|(_, share)| share.exceeds(strongest) || strongest.exceeds(*share))
        {
            remarks.warnings.push(format!(
                "a pod has one nodeShare, so {other} is left out and its containers split {strongest} evenly"
            ));
        }
        let share = picked(strongest, sizing, remarks);

        let (reach, need) = (&sizing.reach, &sizes.effective());
        let least = |flexible| {
            let offers =
                reach.offers(Demand { need, headroom: sizing.plan.fit.headroom(), flexible });
            let bounded =
                offers.into_iter().filter(|offer| !reach.is_unbounded(offer.tightest.memory));
            bounded.min_by_key(|offer| Resource::ALL.map(|each| offer.room(each)))
        };
        // If no node has enough of the other resource, that is the fit rule's to mend.
        let offer = least(flexible).or_else(|| least(PerResource::from_fn(|_| true)));
        let Some(offer) = offer else {
            let advice = "the pod can reach no node of a known size; declare a NodeShape";
            remarks.warnings.push(format!("nodeShare {share} was not applied: {advice}"));
            return None;
        };
        warn_of_record(&offer, remarks);
        Some(Self { share, offer })
    }

    fn budget(&self, resource: Resource, sizes: &PodResources) -> Quantity {
        self.share.of(self.offer.room(resource)) - sizes.overhead_of(resource)
    }

    /// What each of the sharing containers gets once the others have theirs.
    pub fn for_each(
        &self,
        resource: Resource,
        sharers: &[(usize, &Targets)],
        sizes: &PodResources,
        remarks: &mut Remarks,
    ) -> Option<Quantity> {
        let request =
            |index: usize| sizes.containers[index].resources.requests.amount(resource.name());
        let running =
            (0..sizes.containers.len()).filter(|index| sizes.containers[*index].role != Role::Init);
        let others = running.filter_map(request).sum::<Quantity>()
            - sharers.iter().filter_map(|(index, _)| request(*index)).sum();
        let each = (self.budget(resource, sizes) - others)
            .scale(1, sharers.len() as i128)
            .floor(resource.step());

        let Self { share, offer } = self;
        let rest = others + sizes.overhead_of(resource);
        let sum = format!(
            "{share} of {} on {}, less {rest} for the rest of the pod",
            offer.arithmetic(resource),
            offer.pool
        );
        if each <= Quantity::ZERO {
            remarks.warnings.push(format!("nodeShare leaves no {resource}: {sum}"));
            return None;
        }
        remarks.notes.push(format!("{resource} {each}: {sum}"));
        Some(each)
    }

    /// An init container or pod-level request above the share would make fewer pods fit.
    pub fn cap_the_rest(
        &self,
        resource: Resource,
        sizing: &Sizing,
        sizes: &mut PodResources,
    ) -> Result<(), String> {
        Shrink::new(resource, self.budget(resource, sizes), sizing, sizes).cap(sizes)
    }
}

/// The policy's share, or a smaller one that the pod asks for.
fn picked(policy: Share, sizing: &Sizing, remarks: &mut Remarks) -> Share {
    let problem = match sizing.meta.annotations.get(annotation::NODE_SHARE).map(str::parse::<Share>)
    {
        None => return policy,
        Some(Ok(own)) if !own.exceeds(policy) => return own,
        Some(Ok(own)) => format!("{own} is larger than the policy's {policy}"),
        Some(Err(problem)) => problem,
    };
    remarks.warnings.push(format!("{} is ignored: {problem}", annotation::NODE_SHARE));
    policy
}

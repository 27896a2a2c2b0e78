//! Node shares: the largest size at which so many pods, sidecars and all, fit a node.

use super::resize::Sizing;
use super::shrink::Shrink;
use super::{Remarks, size::Wanted};
use crate::cluster::reach::{Demand, Offer};
use crate::k8s::amounts::{Both, Resource};
use crate::k8s::sizes::{Role, Sizes};
use crate::k8s::{meta::annotation, quantity::Quantity};
use crate::policy::values::Share;

/// A share of the candidate with the least room.
pub struct Cut<'a> {
    share: Share,
    offer: Offer<'a>,
}

impl<'a> Cut<'a> {
    /// `flexible` are the resources that a share has yet to set.
    pub fn choose(
        sizing: &Sizing<'a>,
        flexible: Both<bool>,
        sizes: &Sizes,
        remarks: &mut Remarks,
    ) -> Option<Self> {
        let all = sizing.wanted.iter().flat_map(|wanted| wanted.values());
        let strongest = all
            .filter(|each| each.share().is_some())
            .min_by_key(|each| each.request.map(|set| set.rank));
        let share = picked(strongest?.share()?, sizing, remarks);

        let (reach, need) = (&sizing.reach, &sizes.effective());
        let least = |flexible| {
            let offers =
                reach.offers(Demand { need, headroom: sizing.plan.fit.headroom(), flexible });
            let bounded = offers.into_iter().filter(|offer| !reach.is_unbounded(offer.pool));
            bounded.min_by_key(|offer| Resource::BOTH.map(|each| offer.room(each)))
        };
        // If no node has enough of the other resource, that is the fit rule's to mend.
        let offer = least(flexible).or_else(|| least(Both::each(|_| true)));
        if offer.is_none() {
            let advice = "the pod can reach no node of a known size; declare a NodeShape";
            remarks.warnings.push(format!("nodeShare {share} was not applied: {advice}"));
        }
        Some(Self { share, offer: offer? })
    }

    fn budget(&self, resource: Resource, sizes: &Sizes) -> Quantity {
        self.share.of(self.offer.room(resource)) - sizes.overhead_of(resource)
    }

    /// What each of the sharing containers gets once the others have theirs.
    pub fn for_each(
        &self,
        resource: Resource,
        sharers: &[(usize, &Wanted)],
        sizes: &Sizes,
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
        sizes: &mut Sizes,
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

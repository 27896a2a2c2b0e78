//! Node shares: the largest size at which so many pods, sidecars and all, fit a node.

use super::{fit::warn_of_record, shrink::Shrink, sizing::Sizing};
use crate::cluster::pools::pool::PoolVariant;
use crate::decide::finding::{Finding, ShareSum};
use crate::decide::resource_rules::Targets;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::resources::{PodResources, Role};
use crate::k8s::{meta::annotation, quantity::Quantity};
use crate::policy::values::Share;
use crate::schedule::{
    feasible::FeasibleNodes, filters::node_resources::Demand, offer::Offer, uncertainty,
};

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
        findings: &mut Vec<Finding>,
    ) -> Option<Self> {
        let all = sizing.wanted.iter().flat_map(|wanted| wanted.values());
        let mut shares = all.filter_map(|targets| Some((targets.request?.rank, targets.share()?)));
        let (_, strongest) = shares.clone().min_by_key(|(rank, _)| *rank)?;
        if let Some((_, other)) =
            shares.find(|(_, share)| share.exceeds(strongest) || strongest.exceeds(*share))
        {
            findings.push(Finding::SecondShare { left_out: other, used: strongest });
        }
        let share = picked(strongest, sizing, findings);

        let need = sizes.effective();
        let least = |feasible: &FeasibleNodes<'a>| {
            let mut growing = uncertainty::growing_pools(feasible);
            let has_any_size =
                feasible.launchable().filter(|(_, types)| !types.have_a_size(feasible.pod));
            growing.extend(has_any_size.map(|(pool, _)| pool));
            let is_bounded =
                |variant: &PoolVariant| !growing.iter().any(|other| other.pool == variant.pool);
            let demand = Demand { need: &need, headroom: sizing.plan.fit.headroom(), flexible };
            // If no node has enough of the other resource, ignore that here: the fit rule deals
            // with it later.
            let any_size = Demand { flexible: PerResource::from_fn(|_| true), ..demand };
            feasible.least(demand, is_bounded).or_else(|| feasible.least(any_size, is_bounded))
        };
        let offer = match sizing.unbounded {
            Some(_) => None,
            None => least(&sizing.feasible).or_else(|| least(sizing.feasible_later.as_ref()?)),
        };
        let Some(offer) = offer else {
            findings.push(Finding::NoNodeForShare(share));
            return None;
        };
        warn_of_record(&offer, findings);
        Some(Self { share, offer })
    }

    fn budget(&self, resource: Resource, sizes: &PodResources) -> Quantity {
        self.share.of(self.offer.room(resource)) - sizes.overhead_of(resource)
    }

    /// What each of the sharing containers gets once the others have theirs.
    pub fn per_container(
        &self,
        resource: Resource,
        sharers: &[(usize, &Targets)],
        sizes: &PodResources,
        findings: &mut Vec<Finding>,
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

        let sum = ShareSum {
            share: self.share,
            room: self.offer.rooms[resource],
            pool: self.offer.title(),
            rest: others + sizes.overhead_of(resource),
        };
        if each <= Quantity::ZERO {
            findings.push(Finding::ShareTooSmall { resource, sum });
            return None;
        }
        findings.push(Finding::NodeShare { resource, each, sum });
        Some(each)
    }

    /// An init container or pod-level request above the share would make fewer pods fit.
    pub fn cap_other_containers(
        &self,
        resource: Resource,
        sizing: &Sizing,
        sizes: &mut PodResources,
    ) -> Result<(), String> {
        Shrink::new(resource, self.budget(resource, sizes), sizing, sizes).cap(sizes)
    }
}

/// The policy's share, or a smaller one that the pod asks for.
fn picked(policy: Share, sizing: &Sizing, findings: &mut Vec<Finding>) -> Share {
    let problem = match sizing.meta.annotations.get(annotation::NODE_SHARE).map(str::parse::<Share>)
    {
        None => return policy,
        Some(Ok(own)) if !own.exceeds(policy) => return own,
        Some(Ok(own)) => format!("{own} is larger than the policy's {policy}"),
        Some(Err(problem)) => problem,
    };
    findings.push(Finding::BadShareAnnotation(problem));
    policy
}

//! All that sizing a pod depends on, apart from its sizes.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::cluster::view::View;
use crate::decide::{plan::Plan, resource_rules::Targets};
use crate::k8s::{amounts::Amounts, limit_range::Limits, meta::Meta, selector::Preference};
use crate::schedule::uncertainty::{self, Doubt, Unbounded};
use crate::schedule::{autoscaler::PodForm, offer::Offer, rejection::NoScaleUp};
use crate::schedule::{feasible::FeasibleNodes, filters::node_resources::Demand};

pub struct Sizing<'a> {
    pub plan: &'a Plan<'a>,
    pub meta: &'a Meta,
    pub namespace: &'a str,
    pub limits: Limits<'a>,
    pub view: &'a View,
    pub feasible: FeasibleNodes<'a>,
    /// For a gated pod: the nodes that it can reach with every toleration that it may yet be given.
    pub feasible_later: Option<FeasibleNodes<'a>>,
    /// Set if something in the pod itself, such as being meant for Fargate, makes its node's size unknown.
    pub unbounded: Option<Unbounded>,
    pub has_claims: bool,
    pub preferred: &'a [Preference],
    pub anti_affinity: &'a [Value],
    /// What Kueue has reserved for the pod, if it has admitted the pod's Job.
    pub counted_by_kueue: Option<Amounts>,
    /// For each container, what the rules want of each resource.
    pub wanted: Vec<BTreeMap<&'a str, Targets<'a>>>,
}

impl<'a> Sizing<'a> {
    pub fn doubt(&self, demand: Demand) -> Option<Doubt> {
        uncertainty::doubt(self.view, self.widest(), self.has_claims, demand)
    }

    /// Set if the offer's pool has no node, and its autoscaler would add none for the pod at any size.
    pub fn no_scale_up(&self, offer: &Offer, need: &Amounts) -> Option<NoScaleUp> {
        let Self { preferred, anti_affinity, .. } = *self;
        let fleet = &self.view.fleet;
        if fleet.pools[offer.variant.pool.0].live_nodes > 0 {
            return None;
        }
        let form = PodForm { pod: self.widest().pod, preferred, anti_affinity, need };
        form.refusal(fleet, fleet.members(offer.variant).next()?)
    }

    /// The nodes that the fit rule counts.
    pub fn widest(&self) -> &FeasibleNodes<'a> {
        self.feasible_later.as_ref().unwrap_or(&self.feasible)
    }
}

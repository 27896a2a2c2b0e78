//! Whether a pod would wait for ever, whatever else runs.

use super::filters::node_resources::Demand;
use super::{feasible::FeasibleNodes, pod_info::PodInfo, unknown};
use crate::cluster::view::View;
use crate::k8s::{Str, amounts::Amounts, map::Labels, pod::Spec, units::Unit};

/// Why no node, live or next, will ever take the pod. None too if that is not known.
pub fn never_fits(view: &View, namespace: &Str, spec: &Spec, labels: &Labels) -> Option<String> {
    if spec.gated || view.fleet.pools.is_empty() || unknown::of_pod(view, spec, labels).is_some() {
        return None;
    }
    let (volumes, need) = (view.storage.tied(namespace, &spec.claims), spec.sizes.requested());
    let feasible = FeasibleNodes::new(&view.fleet, PodInfo::new(&spec.placement, &volumes));
    if feasible.holds(Demand::exactly(&need)) || unknown::of_pools(&feasible).is_some() {
        return None;
    }
    match unknown::doubt(view, &feasible, Demand::exactly(&need)) {
        None => Some(shortfall(&feasible, &need)),
        Some(doubt) if doubt.is_slight() => {
            Some(format!("{}; but {doubt}", shortfall(&feasible, &need)))
        }
        Some(_) => None,
    }
}

fn shortfall(feasible: &FeasibleNodes, need: &Amounts) -> String {
    if feasible.is_empty() {
        return "it can reach no known pool".to_owned();
    }
    let is_estimate =
        feasible.candidates(Demand::exactly(&Amounts::default())).any(|offer| offer.is_estimate);
    let (most, mark) = (feasible.most(), if is_estimate { " (estimated)" } else { "" });
    let Some(resource) = most.lacks(need) else {
        return format!("no one node that it can reach has all that it asks for{mark}");
    };
    let (need, most) = (need.get(resource), most.get(resource));
    let unit = Unit::of(resource, need, most, &[]);
    format!(
        "it asks for {resource} {}, and no node that it can reach has more than {}{mark}",
        unit.up(need),
        unit.down(most)
    )
}

//! Whether a pod would wait for ever, whatever else runs.

use std::fmt::Display;

use super::filters::node_resources::Demand;
use super::{feasible::FeasibleNodes, pod_info::PodInfo, unknown};
use crate::cluster::view::View;
use crate::k8s::{Str, amounts::Amounts, map::Labels, pod::Spec, units::Unit};

pub const NO_POOLS: &str = "the cluster's state has no node and no shape";

/// Whether a node, live or next, will ever take a pod.
pub enum Fit {
    Fits,
    Never(String),
    Unknown(String),
}

pub fn fit(view: &View, namespace: &Str, spec: &Spec, labels: &Labels) -> Fit {
    if view.fleet.pools.is_empty() {
        return Fit::Unknown(NO_POOLS.to_owned());
    }
    if let Some(why) = unknown::of_pod(view, spec, labels) {
        return Fit::Unknown(why.to_string());
    }
    let (volumes, need) = (view.storage.tied(namespace, &spec.claims), spec.sizes.requested());
    let feasible = FeasibleNodes::new(&view.fleet, PodInfo::new(&spec.placement, &volumes));
    if feasible.holds(Demand::exactly(&need)) {
        return Fit::Fits;
    }
    let unknown = |why: &dyn Display| Fit::Unknown(format!("no known node holds it, but {why}"));
    if spec.gated {
        return unknown(&"it has a scheduling gate, and its placement may yet change");
    }
    if let Some(why) = unknown::of_pools(&feasible) {
        return unknown(&why);
    }
    match unknown::doubt(view, &feasible, Demand::exactly(&need)) {
        None => Fit::Never(shortfall(&feasible, &need)),
        Some(doubt) if doubt.is_slight() => {
            Fit::Never(format!("{}; but {doubt}", shortfall(&feasible, &need)))
        }
        Some(doubt) => unknown(&doubt),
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

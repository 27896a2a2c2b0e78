//! What podberth cannot see is unknown, not absent. These say why a pod that fits no known node may
//! yet run as it is.

use foldhash::HashSet;
use thiserror::Error;

use super::filters::{self, node_resources::Demand};
use super::shortlist::{listing, named_nodes, named_types, shortlist};
use super::{feasible::FeasibleNodes, offer::Offer};
use crate::cluster::fleet::NodeInfo;
use crate::cluster::pools::pool::{OpenEnded, PoolTitle, PoolVariant};
use crate::cluster::view::{Describes, View};
use crate::k8s::amounts::Amounts;
use crate::k8s::pod::{Placement, Spec};
use crate::k8s::selector::Term;
use crate::k8s::well_known::{GKE_POOL, is_machine_label, is_platform_label, is_zone_label};
use crate::k8s::{Str, map::Labels, node::Basis, node::Node, node::OpenLabels};
use crate::machine::instance_type::DEVICES;
use crate::policy::is_extended_resource;

const COMPUTE_CLASS: &str = "cloud.google.com/compute-class";

/// Nothing is known to bound the pod's node, so the pod is never clamped.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum Unbounded {
    #[error("Karpenter pool {0} may grow one; a NodeShape would bound it")]
    Karpenter(Str),
    #[error("pool {0} is open-ended and may grow one")]
    Named(Str),
    #[error("pool {0} may grow one, of a size that is not known; a NodeShape would bound it")]
    UnknownSize(Str),
    #[error("NodePool {0} allows {1}, which the catalogue lacks; --catalog adds types")]
    UnknownType(Str, Str),
    #[error("GKE may provision a pool for the pod")]
    Gke,
    #[error("Fargate makes a node for the pod")]
    Fargate,
    #[error("its device comes through dynamic resource allocation, so its nodes are not known")]
    DeviceClaim,
}

/// A node that holds the pod may or may not exist, so only a near miss is clamped.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum Doubt {
    #[error("{0} has the room, and may grow in a zone where it has not been seen")]
    Zone(PoolTitle, Basis),
    #[error("{0} has the room, and may have a label that its description leaves out")]
    Label(PoolTitle),
    #[error("node {0} has not reported its size yet")]
    UnsizedNode(Str),
    #[error("podberth's view of the cluster is out of date")]
    StaleView,
    #[error("podberth cannot read every {0}")]
    UnreadableKind(&'static str),
    #[error("{0} has the room, and may have a device that podberth does not know of")]
    Device(PoolTitle),
    /// Other projects' DaemonSets take the room. Only a clamp treats this as a doubt: to a report,
    /// the pod does not fit while they run.
    #[error("another project's DaemonSets take its room")]
    ForeignDaemons,
}

pub const NO_POOLS: &str = "the cluster's state has no node and no shape";

/// Why a pod that fits no known node may yet run. The webhook and the reports go by the same one.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum Uncertainty {
    #[error("{NO_POOLS}")]
    NoPools,
    #[error("{0}")]
    Unbounded(Unbounded),
    #[error("{0}")]
    Doubt(Doubt),
}

impl Uncertainty {
    /// For a pod that no known node holds.
    pub fn of(view: &View, feasible: &FeasibleNodes, spec: &Spec, demand: Demand) -> Option<Self> {
        if let Some(why) = of_pools(feasible) {
            return Some(Self::Unbounded(why));
        }
        if view.fleet.variants.is_empty() {
            return Some(Self::NoPools);
        }
        doubt(view, feasible, !spec.claims.is_empty(), demand).map(Self::Doubt)
    }

    /// Whether the doubt is too unlikely to change the verdict. A pool that has nodes may have no
    /// autoscaler at all, so a report still says that the pod will never fit, and adds the doubt.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Doubt(Doubt::Zone(_, Basis::Live)))
    }
}

pub fn is_for_fargate(spec: &Spec, labels: &Labels) -> bool {
    spec.scheduler_name == "fargate-scheduler" || labels.has("eks.amazonaws.com/fargate-profile")
}

/// Why the size of the pod's node is unknown, if the reason is in the pod itself.
pub fn of_pod(view: &View, spec: &Spec, labels: &Labels) -> Option<Unbounded> {
    if is_for_fargate(spec, labels) {
        return Some(Unbounded::Fargate);
    }
    let is_claimed = |name: &Str| {
        name.starts_with("deviceclass.resource.kubernetes.io/")
            || view.device_classes.values().any(|resource| **resource == *name)
    };
    let mut requested =
        spec.sizes.requirements().flat_map(|requirements| requirements.requests.keys());
    (spec.has_device_claim || requested.any(is_claimed)).then_some(Unbounded::DeviceClaim)
}

/// The pools that could get a node for the pod, whatever machines they have now.
pub fn growing_pools<'a>(feasible: &FeasibleNodes<'a>) -> Vec<&'a PoolVariant> {
    let fleet = feasible.fleet;
    let pod = feasible.pod;
    if !fleet.has_open_ended_pool || is_tied_to_known_sizes(feasible) {
        return Vec::new();
    }
    let any_machine = |_: &Node, key: &str| is_machine_label(key);
    let could_grow = |info: &&NodeInfo| {
        fleet.variant_of(info).open_ended.is_some()
            && filters::placement(pod.assuming(&any_machine), &info.node).is_ok()
    };
    let samples = shortlist(fleet, pod.placement, is_machine_label)
        .into_iter()
        .map(|class| fleet.sample(class));
    samples.filter(could_grow).map(|info| fleet.variant_of(info)).collect()
}

/// Why the size of the pod's node is unknown, if the reason is in a provisioner such as Karpenter.
pub fn of_pools(feasible: &FeasibleNodes) -> Option<Unbounded> {
    if let Some(pool) = growing_pools(feasible).first() {
        return Some(match pool.open_ended? {
            OpenEnded::Karpenter => Unbounded::Karpenter(pool.name.clone()),
            OpenEnded::Named => Unbounded::Named(pool.name.clone()),
            OpenEnded::UnknownSize => Unbounded::UnknownSize(pool.name.clone()),
            OpenEnded::Gke => Unbounded::Gke,
        });
    }
    for (pool, types) in feasible.launchable() {
        if let Some(name) = types.unknown(feasible.pod) {
            return Some(Unbounded::UnknownType(pool.name.clone(), name));
        }
    }
    let placement = feasible.pod.placement;
    let has_class = placement.selector.has(COMPUTE_CLASS)
        || feasible.pod.requirements().any(|item| item.key == COMPUTE_CLASS);
    let is_provisioned = has_class || feasible.fleet.gke_provisions && gke_can_label(placement);
    (is_provisioned && !is_tied_to_known_sizes(feasible)).then_some(Unbounded::Gke)
}

/// GKE gives a new pool its own labels, and any other for which the pod also has a toleration.
fn gke_can_label(placement: &Placement) -> bool {
    let can_give = |key: &Str| {
        is_machine_label(key)
            || is_platform_label(key)
            || key.starts_with("cloud.google.com/") && key != GKE_POOL
            || placement.tolerations.iter().any(|toleration| toleration.key == *key)
    };
    let can_match =
        |term: &Term| !term.is_empty() && listing(&term.labels).all(|item| can_give(&item.key));
    placement.selector.keys().all(can_give)
        && (placement.terms.is_empty() || placement.terms.iter().any(can_match))
}

/// Whether the pod names nodes, or only instance types whose size is known.
fn is_tied_to_known_sizes(feasible: &FeasibleNodes) -> bool {
    if named_nodes(feasible.fleet, feasible.pod).is_some() {
        return true;
    }
    let Some(names) = named_types(feasible.pod.placement) else { return false };
    let known: HashSet<_> = feasible
        .pools()
        .filter(|pool| pool.open_ended != Some(OpenEnded::UnknownSize))
        .filter_map(PoolVariant::instance_type)
        .collect();
    names.iter().all(|name| known.contains(name))
}

pub fn doubt(
    view: &View,
    feasible: &FeasibleNodes,
    has_claims: bool,
    demand: Demand,
) -> Option<Doubt> {
    let fleet = feasible.fleet;
    let pod = feasible.pod;
    if view.is_stale {
        return Some(Doubt::StaleView);
    }
    let matters = |describes: Describes| match describes {
        Describes::Pools => true,
        Describes::Volumes => has_claims,
        Describes::SizeBounds => false,
    };
    if let Some((kind, _)) =
        view.unreadable_kinds.iter().find(|(_, describes)| matters(**describes))
    {
        return Some(Doubt::UnreadableKind(kind));
    }
    if let Some(node) =
        fleet.unsized_nodes.iter().find(|node| filters::placement(pod, node).is_ok())
    {
        return Some(Doubt::UnsizedNode(node.name.clone()));
    }
    if let Some(pool) = may_have_device(feasible, demand) {
        return Some(Doubt::Device(pool));
    }
    let is_unlisted = |key: &str| is_machine_label(key) || is_platform_label(key);
    let mut keys = pod.placement.selector.keys().chain(pod.requirements().map(|item| &item.key));
    if pod.volumes.is_empty() && !keys.any(|key| is_unlisted(key))
        || named_nodes(fleet, pod).is_some()
    {
        return None;
    }
    let has_known_type = is_tied_to_known_sizes(feasible);
    let is_from_driver = |key: &str| {
        let mut terms = pod.volumes.iter().flat_map(|claim| &claim.topology.terms);
        !fleet.identity_labels.contains(key) && terms.any(|term| term.on(key).next().is_some())
    };
    for class in shortlist(fleet, pod.placement, is_unlisted) {
        let info = fleet.sample(class);
        let most = &fleet.classes[class].most;
        if !demand.is_met_by(most) || filters::placement(pod, &info.node).is_ok() {
            continue;
        }
        // Only a pool that has never been seen may lack platform or driver labels. Once it has had
        // a node, its next node copies them.
        let pool = fleet.variant_of(info);
        let is_unseen = pool.live_nodes == 0 && pool.records().next().is_none();
        let is_left_out = |node: &Node, key: &str| {
            let is_bounded =
                |open: &OpenLabels| open.requirements.iter().any(|bound| bound.key == key);
            if node.open.as_deref().is_none_or(is_bounded)
                || node.label(key).is_some()
                || is_zone_label(key)
            {
                false
            } else if is_machine_label(key) {
                !has_known_type
            } else {
                is_unseen && (is_platform_label(key) || is_from_driver(key))
            }
        };
        let is_zone_or_left_out =
            |node: &Node, key: &str| is_zone_label(key) || is_left_out(node, key);
        if filters::placement(pod.assuming(&is_left_out), &info.node).is_ok() {
            return Some(Doubt::Label(fleet.title_of(info)));
        }
        if pool.may_add_zones
            && filters::placement(pod.assuming(&is_zone_or_left_out), &info.node).is_ok()
        {
            return Some(Doubt::Zone(fleet.title_of(info), pool.basis));
        }
    }
    None
}

/// A next node of a type that has not been seen, which lacks only a device that a plugin may add.
fn may_have_device(feasible: &FeasibleNodes, demand: Demand) -> Option<PoolTitle> {
    let is_uncovered = |name: &Str| is_extended_resource(name) && !DEVICES.contains(&name.as_str());
    if !demand.need.other.keys().any(is_uncovered) {
        return None;
    }
    let fleet = feasible.fleet;
    let other = demand.need.other.filtered(|name| !is_uncovered(name));
    let need = Amounts { other, ..demand.need.clone() };
    let is_unseen = |offer: &Offer| {
        let mut variants = fleet.pools[offer.variant.pool.0]
            .variants
            .iter()
            .map(|variant| &fleet.variants[*variant]);
        let has_been_seen =
            |pool: &PoolVariant| pool.live_nodes > 0 || pool.records().next().is_some();
        match offer.predicted_for {
            Some(name) => {
                !variants.any(|pool| pool.instance_type() == Some(name) && has_been_seen(pool))
            }
            // A shape that gives its allocatable states its devices too.
            None => offer.is_estimate && !has_been_seen(offer.variant),
        }
    };
    feasible.candidates(Demand { need: &need, ..demand }).find(is_unseen).map(|offer| offer.title())
}

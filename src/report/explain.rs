//! Why a pod does or does not fit each pool.

use std::collections::{BTreeMap, HashMap};
use std::{fmt::Display, sync::Arc};

use serde::Serialize;

use crate::cluster::fleet::NodeInfo;
use crate::cluster::guard::Enforcement;
use crate::cluster::reach::{FeasibleNodes, Offer};
use crate::cluster::{View, grants::Grants};
use crate::decide::{Remarks, Request, plan::Plan};
use crate::k8s::amounts::{Amounts, PerResource, Resource};
use crate::k8s::node::{Basis, Obstacle};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{Str, meta::Key, quantity::Quantity, resources::PodResources};
use crate::policy::{Policy, namespace::Namespace};

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Fits,
    /// The pool has no node now, and a new one would do.
    AfterScaleUp,
    NotNow,
    /// Karpenter may grow a node for it.
    Unknown,
    Never,
    Unreachable,
    Denied,
}

#[derive(Serialize)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub source: String,
    /// What weaker sources wanted instead, each as "value (source)".
    pub overrides: Vec<String>,
}

#[derive(Serialize)]
pub struct PoolVerdict {
    pub pool: Str,
    #[serde(skip)]
    pub title: String,
    pub basis: Basis,
    pub verdict: Verdict,
    pub reason: String,
    /// What would let the pod go there.
    #[serde(rename = "mend")]
    pub remedy: Option<String>,
    /// How far the pod is from fitting, in millionths of what it asks for.
    #[serde(skip)]
    distance: i128,
}

/// Each value that the enforced policies set, with the source that won.
pub fn settings(
    policies: &[Arc<Policy>],
    namespace: &Namespace,
    sizes: &PodResources,
) -> Vec<Setting> {
    let of = |policies: &[Arc<Policy>]| {
        let grants = Grants::new(policies, namespace);
        let plan = Plan::new(policies, &grants, &mut Remarks::default());
        let all = plan.map(|plan| plan.settings(sizes)).unwrap_or_default().into_iter();
        all.map(|(name, value, source)| Setting {
            name,
            value,
            source: source.to_string(),
            overrides: Vec::new(),
        })
        .collect::<Vec<_>>()
    };
    let enforced = Enforcement::Enforced.pick(policies);
    let mut won = of(&enforced);
    for alone in enforced.chunks(1).flat_map(of) {
        let is_in_force =
            won.iter().any(|each| (&each.name, &each.value) == (&alone.name, &alone.value));
        if let Some(winner) =
            won.iter_mut().find(|each| each.name == alone.name).filter(|_| !is_in_force)
        {
            winner.overrides.push(format!("{} ({})", alone.value, alone.source));
        }
    }
    won
}

/// What is free on each node just now, for a state that has its pods.
pub struct Usage<'a>(Option<HashMap<&'a Str, Amounts>>);

impl<'a> Usage<'a> {
    /// `is_own` picks the pod being explained, or those that it replaces: they are not in its way.
    pub fn new(
        view: &'a View,
        pods: &BTreeMap<Key, Pod>,
        is_own: impl Fn(&Key, &Pod) -> bool,
    ) -> Self {
        if pods.is_empty() {
            return Self(None);
        }
        let mut free: HashMap<_, _> =
            view.fleet.nodes.iter().map(|node| (&node.name, node.allocatable.clone())).collect();
        for (_, pod) in pods.iter().filter(|(key, pod)| !pod.finished && !is_own(key, pod)) {
            if let Some(free) = free.get_mut(&pod.spec.placement.node_name) {
                let mut sizes = pod.spec.sizes.clone();
                sizes.default_requests();
                free.take(&sizes.effective());
            }
        }
        Self(Some(free))
    }

    fn free_on(&self, name: &Str) -> Option<&Amounts> {
        self.0.as_ref()?.get(name)
    }
}

/// One verdict for each pool, from the node of it that comes closest. The best pool is first.
pub fn pools(view: &View, request: Request, spec: &Spec, usage: &Usage) -> Vec<PoolVerdict> {
    let (need, reach) =
        (&spec.sizes.effective(), &FeasibleNodes::new(&view.fleet, &spec.placement));
    let may_clamp = request.exemption(view).is_none();
    let own_daemon = request.pod.meta.daemon_set().and_then(|name| {
        let own = Key { namespace: request.namespace.name.clone(), name: name.clone() };
        view.fleet.daemons.iter().position(|daemon| daemon.key == own)
    });
    let review = |info: &NodeInfo| {
        let refunded = own_daemon.and_then(|daemon| info.apart_from(daemon, &view.fleet));
        let info = refunded.as_ref().unwrap_or(info);
        NodeReview { view, spec, need, reach, may_clamp, info }.verdict(usage)
    };
    let best = |pool| {
        view.fleet.members(pool).map(review).min_by_key(|each| (each.verdict, each.distance))
    };
    let mut verdicts: Vec<_> = view.fleet.pools.iter().filter_map(best).collect();
    verdicts.sort_by_key(|each| (each.verdict, each.distance));
    verdicts
}

struct NodeReview<'a> {
    view: &'a View,
    spec: &'a Spec,
    need: &'a Amounts,
    reach: &'a FeasibleNodes<'a>,
    may_clamp: bool,
    info: &'a NodeInfo,
}

impl NodeReview<'_> {
    fn offer(&self) -> Offer<'_> {
        Offer::of(self.info, &self.view.fleet, PerResource::default())
    }

    fn finding(
        &self,
        verdict: Verdict,
        reason: String,
        remedy: Option<String>,
        distance: i128,
    ) -> PoolVerdict {
        let pool = self.offer().pool;
        PoolVerdict {
            pool: pool.name.clone(),
            title: pool.to_string(),
            basis: pool.basis,
            verdict,
            reason,
            remedy,
            distance,
        }
    }

    fn distance(&self, resource: &str, have: Quantity) -> i128 {
        let need = self.need.get(resource);
        (need - have).scale(1_000_000, need.millis().max(1)).millis()
    }

    fn verdict(&self, usage: &Usage) -> PoolVerdict {
        let NodeInfo { node, room, .. } = self.info;
        let placement = &self.spec.placement;
        let obstacle = node.obstacle(placement);
        let is_up = node.basis == Basis::Live && obstacle.is_none();
        if let Some(obstacle) =
            obstacle.filter(|_| !self.offer().pool.has_a_zone_for(node, placement))
        {
            return self.unbounded(&obstacle).unwrap_or_else(|| self.unreachable(&obstacle));
        }
        let free = usage.free_on(&node.name).filter(|_| is_up).unwrap_or(room);
        let short_now = free.lacks(self.need);
        // What is free can be more than the room, where a DaemonSet's pod is not on the node.
        if let Some(resource) = short_now.and(room.lacks(self.need)) {
            return self.too_large(resource);
        }
        if let Some(taint) = placement.stopped_by(&node.transient_taints).filter(|_| is_up) {
            let remedy = format!("wait for node {} to be ready, or uncordon it", node.name);
            return self.finding(
                Verdict::NotNow,
                format!("node {} has the passing taint {taint}", node.name),
                Some(remedy),
                i128::MAX,
            );
        }
        if let Some(resource) = short_now {
            let (asked, have) = (self.need.get(resource), free.get(resource));
            let (name, allocatable, short) =
                (&node.name, node.allocatable.get(resource), asked - have);
            let reason = format!(
                "it is {short} {} short: it asks for {asked}, and node {name} has {allocatable} allocatable - {} in use = {have} free",
                display_name(resource),
                allocatable - have
            );
            let lower = if have > Quantity::ZERO {
                format!("lower the {resource} request to {}, ", rounded(resource, have))
            } else {
                String::new()
            };
            let remedy = format!(
                "{lower}free {short} {} on node {name}, or add a node",
                display_name(resource)
            );
            return self.finding(
                Verdict::NotNow,
                reason,
                Some(remedy),
                self.distance(resource, have),
            );
        }
        let sum = |each: Resource| {
            format!("{each} {} of {}", self.need.main[each], self.offer().arithmetic(each))
        };
        let reason = Resource::ALL.map(sum).join("; ");
        if !is_up {
            let remedy = format!("let the autoscaler add a node to {}", self.offer().pool);
            return self.finding(Verdict::AfterScaleUp, reason, Some(remedy), 0);
        }
        let Some(resource) = room.lacks(self.need) else {
            return self.finding(Verdict::Fits, reason, None, 0);
        };
        let (name, excess) = (&node.name, self.excess(resource));
        let reason = format!("only while node {name} lacks some of its daemon pods: {excess}");
        self.finding(Verdict::Fits, reason, None, 1)
    }

    fn excess(&self, resource: &str) -> String {
        let (asked, have) = (self.need.get(resource), self.info.room.get(resource));
        let sum = Resource::named(resource).map_or_else(
            || format!("the {have} that a node has"),
            |each| self.offer().arithmetic(each),
        );
        format!("{resource} {asked} is more than {sum}, by {}", asked - have)
    }

    /// `flaw` rules this node out, but not the next one if Karpenter may pick that to suit the pod.
    fn unbounded(&self, flaw: &dyn Display) -> Option<PoolVerdict> {
        self.reach.is_unbounded(self.info).then(|| {
            let pool = self.offer().pool;
            let remedy =
                format!("declare a NodeShape for {pool}, so that its largest node is known");
            let reason = format!("{flaw}, but Karpenter may grow another node");
            self.finding(Verdict::Unknown, reason, Some(remedy), 0)
        })
    }

    fn too_large(&self, resource: &str) -> PoolVerdict {
        let (asked, have) = (self.need.get(resource), self.info.room.get(resource));
        let reason = self.excess(resource);
        if let Some(verdict) = self.unbounded(&reason) {
            return verdict;
        }
        let clamp = if self.may_clamp {
            format!(" set fit.{resource}: Clamp in a policy,")
        } else {
            String::new()
        };
        let remedy = match Resource::named(resource) {
            Some(_) => format!(
                "lower the {resource} request to {},{clamp} or add a larger pool",
                rounded(resource, have)
            ),
            None => format!("add a pool that has {asked} {resource}"),
        };
        self.finding(Verdict::Never, reason, Some(remedy), self.distance(resource, have))
    }

    fn unreachable(&self, obstacle: &Obstacle) -> PoolVerdict {
        let pool = self.offer().pool;
        // A pool that would hold the pod, and lacks only a toleration, is the nearest miss.
        let (remedy, distance) = match obstacle {
            Obstacle::Taint(taint) => {
                (format!("have a policy give the pod a toleration of {taint}"), 0)
            }
            Obstacle::Label(key, value) => {
                (format!("label {pool} with {key}={value}, or change the selector"), 1)
            }
            Obstacle::Affinity(_) => {
                (format!("label {pool} to match the affinity, or change the affinity"), 2)
            }
            Obstacle::OtherNode(_) => ("remove the pod's nodeName".to_owned(), 3),
        };
        let too_small = i128::from(!self.info.room.holds(self.need));
        self.finding(
            Verdict::Unreachable,
            obstacle.to_string(),
            Some(remedy),
            too_small * 4 + distance,
        )
    }
}

fn display_name(resource: &str) -> &str {
    if resource == Resource::Cpu.name() { "CPU" } else { resource }
}

fn rounded(resource: &str, amount: Quantity) -> Quantity {
    Resource::named(resource).map_or(amount, |each| amount.floor(each.step()))
}

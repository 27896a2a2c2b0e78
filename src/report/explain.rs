//! Why a pod does or does not fit each pool.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use crate::cluster::fleet::Berth;
use crate::cluster::guard::Stance;
use crate::cluster::{View, grants::Grants, reach::Offer};
use crate::decide::{Remarks, plan::Plan};
use crate::k8s::amounts::{Amounts, Both, Resource};
use crate::k8s::node::{Basis, Obstacle};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{Str, meta::Key, quantity::Quantity, sizes::Sizes};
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
    pub mend: Option<String>,
    /// How far the pod is from fitting, in millionths of what it asks for.
    #[serde(skip)]
    distance: i128,
}

/// Each value that the enforced policies set, with the source that won.
pub fn settings(policies: &[Arc<Policy>], namespace: &Namespace, sizes: &Sizes) -> Vec<Setting> {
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
    let enforced = Stance::Enforced.pick(policies);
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
    /// `own` is the pod being explained, which is not in its own way.
    pub fn new(view: &'a View, pods: &BTreeMap<Key, Pod>, own: Option<&Key>) -> Self {
        if pods.is_empty() {
            return Self(None);
        }
        let mut free: HashMap<_, _> =
            view.fleet.nodes.iter().map(|node| (&node.name, node.allocatable.clone())).collect();
        for (_, pod) in pods.iter().filter(|(key, pod)| !pod.finished && Some(*key) != own) {
            if let Some(free) = free.get_mut(&pod.spec.placement.node_name) {
                let mut sizes = pod.spec.sizes.clone();
                sizes.default_requests();
                free.take(&sizes.effective());
            }
        }
        Self(Some(free))
    }

    fn free_on(&'a self, berth: &'a Berth) -> &'a Amounts {
        let known = self.0.as_ref().filter(|_| berth.node.basis == Basis::Live);
        known.and_then(|free| free.get(&berth.node.name)).unwrap_or(&berth.room)
    }
}

/// One verdict for each pool, from the node of it that comes closest. The best pool is first.
pub fn pools(view: &View, spec: &Spec, usage: &Usage) -> Vec<PoolVerdict> {
    let need = spec.sizes.effective();
    let best = |pool| {
        let verdicts = view
            .fleet
            .members(pool)
            .map(|berth| Hearing { view, spec, need: &need, berth }.verdict(usage));
        verdicts.min_by_key(|each| (each.verdict, each.distance))
    };
    let mut verdicts: Vec<_> = view.fleet.pools.iter().filter_map(best).collect();
    verdicts.sort_by_key(|each| (each.verdict, each.distance));
    verdicts
}

struct Hearing<'a> {
    view: &'a View,
    spec: &'a Spec,
    need: &'a Amounts,
    berth: &'a Berth,
}

impl Hearing<'_> {
    fn offer(&self) -> Offer<'_> {
        Offer::of(self.berth, &self.view.fleet, Both::default())
    }

    fn finding(
        &self,
        verdict: Verdict,
        reason: String,
        mend: Option<String>,
        distance: i128,
    ) -> PoolVerdict {
        let pool = self.offer().pool;
        PoolVerdict {
            pool: pool.name.clone(),
            title: pool.to_string(),
            basis: pool.basis,
            verdict,
            reason,
            mend,
            distance,
        }
    }

    fn distance(&self, resource: &str, have: Quantity) -> i128 {
        let need = self.need.get(resource);
        (need - have).scale(1_000_000, need.millis().max(1)).millis()
    }

    fn verdict(&self, usage: &Usage) -> PoolVerdict {
        let Berth { node, room, .. } = self.berth;
        if let Some(obstacle) = node.obstacle(&self.spec.placement) {
            return self.unreachable(&obstacle);
        }
        let free = usage.free_on(self.berth);
        let short_now = free.lacks(self.need);
        // What is free can be more than the room, where a DaemonSet's pod is not on the node.
        if let Some(resource) = short_now.and(room.lacks(self.need)) {
            return self.too_large(resource);
        }
        if let Some(taint) = self.spec.placement.stopped_by(&node.transient_taints) {
            let mend = format!("wait for node {} to be ready, or uncordon it", node.name);
            return self.finding(
                Verdict::NotNow,
                format!("node {} has the passing taint {taint}", node.name),
                Some(mend),
                i128::MAX,
            );
        }
        if let Some(resource) = short_now {
            let (asked, have) = (self.need.get(resource), free.get(resource));
            let (name, allocatable, short) =
                (&node.name, node.allocatable.get(resource), asked - have);
            let reason = format!(
                "it is {short} {} short: it asks for {asked}, and node {name} has {allocatable} allocatable - {} in use = {have} free",
                spoken(resource),
                allocatable - have
            );
            let lower = if have > Quantity::ZERO {
                format!("lower the {resource} request to {}, ", rounded(resource, have))
            } else {
                String::new()
            };
            let mend =
                format!("{lower}free {short} {} on node {name}, or add a node", spoken(resource));
            return self.finding(
                Verdict::NotNow,
                reason,
                Some(mend),
                self.distance(resource, have),
            );
        }
        let sum = |each: Resource| {
            format!("{each} {} of {}", self.need.main[each], self.offer().arithmetic(each))
        };
        let reason = Resource::BOTH.map(sum).join("; ");
        match node.basis {
            Basis::Live => self.finding(Verdict::Fits, reason, None, 0),
            _ => self.finding(
                Verdict::AfterScaleUp,
                reason,
                Some(format!("let the autoscaler add a node to {}", self.offer().pool)),
                0,
            ),
        }
    }

    fn too_large(&self, resource: &str) -> PoolVerdict {
        let (asked, have, offer) =
            (self.need.get(resource), self.berth.room.get(resource), self.offer());
        let sum = Resource::named(resource)
            .map_or_else(|| format!("the {have} that a node has"), |each| offer.arithmetic(each));
        let reason = format!("{resource} {asked} is more than {sum}, by {}", asked - have);
        if offer.pool.open_ended {
            let mend = format!(
                "declare a NodeShape for {}, so that its largest node is known",
                offer.pool
            );
            return self.finding(
                Verdict::Unknown,
                format!("{reason}, but Karpenter may grow a larger node"),
                Some(mend),
                0,
            );
        }
        let mend = match Resource::named(resource) {
            Some(_) => format!(
                "lower the {resource} request to {}, set fit.{resource}: Clamp in a policy, or add a larger pool",
                rounded(resource, have)
            ),
            None => format!("add a pool that has {asked} {resource}"),
        };
        self.finding(Verdict::Never, reason, Some(mend), self.distance(resource, have))
    }

    fn unreachable(&self, obstacle: &Obstacle) -> PoolVerdict {
        let pool = self.offer().pool;
        // A pool that would hold the pod, and lacks only a toleration, is the nearest miss.
        let (mend, distance) = match obstacle {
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
        let too_small = i128::from(!self.berth.room.holds(self.need));
        self.finding(
            Verdict::Unreachable,
            obstacle.to_string(),
            Some(mend),
            too_small * 4 + distance,
        )
    }
}

fn spoken(resource: &str) -> &str {
    if resource == Resource::Cpu.name() { "CPU" } else { resource }
}

fn rounded(resource: &str, amount: Quantity) -> Quantity {
    Resource::named(resource).map_or(amount, |each| amount.floor(each.step()))
}

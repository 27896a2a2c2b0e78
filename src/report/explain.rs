//! Why a pod does or does not fit each pool.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

use serde::Serialize;

use super::settings::{Setting, settings};
use crate::cluster::{fleet::NodeInfo, view::View, workloads::Workloads};
use crate::decide::{self, finding::Reason, guard::Enforcement, plan::FitPlan, request::Request};
use crate::k8s::amounts::{Amounts, PODS, PerResource, Resource};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{Str, map::ResourceList, meta::Key, node::Basis, quantity::Quantity};
use crate::policy::{Policy, spec::FitMode, values::Headroom};
use crate::schedule::feasible::FeasibleNodes;
use crate::schedule::filters::{self, node_resources::Demand};
use crate::schedule::{offer::Offer, pod_info::PodInfo, rejection::Rejection, unknown};
use crate::simulate::{overhead::without_daemon, submission::Submission};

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
fn pools(
    view: &View,
    request: Request,
    decision: &decide::decision::Decision,
    spec: &Spec,
    usage: &Usage,
) -> Vec<PoolVerdict> {
    let volumes = view.storage.tied(&request.namespace.name, &spec.claims);
    let pod = PodInfo::new(&spec.placement, &volumes);
    let (need, growing) =
        (&spec.sizes.effective(), &unknown::growing_pools(&FeasibleNodes::new(&view.fleet, pod)));
    let enforced = Enforcement::Enforced.pick(&decision.policies);
    let fit = FitPlan::new(&enforced);
    let may_clamp = PerResource::from_fn(|resource| {
        request.exemption(view).is_none()
            && fit.modes[resource]
                .is_none_or(|mode| ![FitMode::Clamp, FitMode::Trim].contains(&mode.value))
    });
    // The scheduler knows nothing of headroom, so it counts only where podberth denies for it.
    let headroom = if decision.denial.is_some() { fit.headroom() } else { PerResource::default() };
    let own_daemon = request.pod.meta.daemon_set().and_then(|name| {
        let own = Key { namespace: request.namespace.name.clone(), name: name.clone() };
        view.fleet.daemons.iter().position(|daemon| daemon.key == own)
    });
    let review = |info: &NodeInfo| {
        let refunded = own_daemon.and_then(|daemon| without_daemon(info, daemon, &view.fleet));
        let info = refunded.as_ref().unwrap_or(info);
        NodeReview { view, pod, need, growing, may_clamp, headroom, info }.verdict(usage)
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
    pod: PodInfo<'a>,
    need: &'a Amounts,
    growing: &'a [&'a crate::cluster::pools::pool::Pool],
    may_clamp: PerResource<bool>,
    headroom: PerResource<Headroom>,
    info: &'a NodeInfo,
}

impl NodeReview<'_> {
    fn offer(&self) -> Offer<'_> {
        Offer::of(self.info, &self.view.fleet, self.headroom)
    }

    fn finding(
        &self,
        verdict: Verdict,
        reason: String,
        remedy: Option<String>,
        distance: i128,
    ) -> PoolVerdict {
        let pool = self.view.fleet.pool_of(self.info);
        PoolVerdict {
            pool: pool.name.clone(),
            title: pool.title().to_string(),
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
        let pod = self.pod;
        let placed = filters::placement(pod, node);
        let is_up = node.basis == Basis::Live && placed.is_ok();
        if let Err(rejection) = placed {
            return self.unbounded(&rejection).unwrap_or_else(|| self.unreachable(&rejection));
        }
        let free = if is_up { usage.free_on(&node.name).unwrap_or(room) } else { room };
        let demand = Demand { headroom: self.headroom, ..Demand::exactly(self.need) };
        let outcome = filters::now(pod, demand, self.info, free);
        if let Err(Rejection::TooSmall { resource, room }) = outcome {
            return self.too_large(resource, room);
        }
        if is_up && let Err(Rejection::TemporaryTaint(taint)) = outcome {
            let remedy = format!("wait for node {} to be ready, or uncordon it", node.name);
            return self.finding(
                Verdict::NotNow,
                format!("node {} has the temporary taint {taint}", node.name),
                Some(remedy),
                i128::MAX,
            );
        }
        if let Err(Rejection::Full { resource, .. }) = outcome {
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
            format!("{each} {} of {}", self.need.main[each], self.offer().rooms[each])
        };
        let reason = Resource::ALL.map(sum).join("; ");
        if !is_up {
            let remedy = format!("let the autoscaler add a node to {}", self.offer().pool.title());
            return self.finding(Verdict::AfterScaleUp, reason, Some(remedy), 0);
        }
        let Some(resource) = room.lacks(self.need) else {
            return self.finding(Verdict::Fits, reason, None, 0);
        };
        let (name, excess) = (&node.name, self.excess(resource, room.get(resource)));
        let reason = format!("only while node {name} lacks some of its daemon pods: {excess}");
        self.finding(Verdict::Fits, reason, None, 1)
    }

    fn excess(&self, resource: &str, have: Quantity) -> String {
        let asked = self.need.get(resource);
        let sum = Resource::named(resource).map_or_else(
            || format!("the {have} that a node has"),
            |each| self.offer().rooms[each].to_string(),
        );
        format!("{resource} {asked} is more than {sum}, by {}", asked - have)
    }

    /// `flaw` rules this node out, but not the next one if Karpenter may pick that to suit the pod.
    fn unbounded(&self, flaw: &dyn Display) -> Option<PoolVerdict> {
        self.growing.iter().any(|pool| pool.group == self.offer().pool.group).then(|| {
            let pool = self.offer().pool.title();
            let remedy =
                format!("declare a NodeShape for {pool}, so that its largest node is known");
            let reason = format!("{flaw}, but Karpenter may grow another node");
            self.finding(Verdict::Unknown, reason, Some(remedy), 0)
        })
    }

    fn too_large(&self, resource: &str, have: Quantity) -> PoolVerdict {
        let (asked, reason) = (self.need.get(resource), self.excess(resource, have));
        if let Some(verdict) = self.unbounded(&reason) {
            return verdict;
        }
        let clamp = if Resource::named(resource).is_some_and(|resource| self.may_clamp[resource]) {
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

    fn unreachable(&self, rejection: &Rejection) -> PoolVerdict {
        let pool = self.offer().pool.title();
        // A pool that would hold the pod, and lacks only a toleration, is the nearest miss.
        let (remedy, distance) = match rejection {
            Rejection::Taint(taint) => {
                (format!("have a policy give the pod a toleration of {taint}"), 0)
            }
            Rejection::Selector(key, value) => {
                (format!("label {pool} with {key}={value}, or change the selector"), 1)
            }
            Rejection::Affinity(_) => {
                (format!("label {pool} to match the affinity, or change the affinity"), 2)
            }
            Rejection::VolumeAffinity(_) => ("add a pool where the volume is".to_owned(), 2),
            _ => ("remove the pod's nodeName".to_owned(), 3),
        };
        let too_small = i128::from(!self.info.room.holds(self.need));
        self.finding(
            Verdict::Unreachable,
            rejection.to_string(),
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub pod: String,
    pub verdict: Verdict,
    pub summary: String,
    /// Strongest first.
    pub sources: Vec<String>,
    pub settings: Vec<Setting>,
    pub warnings: Vec<String>,
    pub requests: ResourceList,
    pub pools: Vec<PoolVerdict>,
    #[serde(rename = "mend")]
    pub remedy: Vec<String>,
}

impl Explanation {
    /// A pod that is yet to be created, as podberth would admit it.
    pub fn of_new(
        submission: &Submission,
        view: &View,
        workloads: &Workloads,
        usage: &Usage,
    ) -> Self {
        let namespace = view.rules.namespace(&submission.namespace);
        let request = submission.request(&namespace);
        let mut decision = decide::decide(view, request);
        let spec = decision.result.take().unwrap_or_else(|| {
            view.rules.defaulted(&submission.namespace, &submission.pod.spec).into_owned()
        });
        let without_own_pods = submission.pod.meta.daemon_set().map(|name| {
            Usage::new(view, &workloads.pods, |key, pod| {
                key.namespace == submission.namespace && pod.meta.daemon_set() == Some(name)
            })
        });
        let usage = without_own_pods.as_ref().unwrap_or(usage);
        let mut all = Self::new(submission.title(), request, &decision, &spec, view, usage);
        all.warnings = [decision.warnings(), decision.notes()].concat();
        if let Some(denial) = decision.denial {
            all.verdict = Verdict::Denied;
            all.summary = format!("podberth denies it: {}", denial);
            if denial.reason() != Reason::Fit {
                all.pools.clear();
                all.remedy = vec![
                    "change the pod, or have an administrator change what the message names"
                        .to_owned(),
                ];
            }
        }
        all
    }

    /// A pod in the cluster, as it is: podberth changes only new pods.
    pub fn of_stored(key: &Key, pod: &Pod, view: &View, workloads: &Workloads) -> Self {
        let node = &pod.spec.placement.node_name;
        let mut submission = Submission::of_stored(key, "Pod", pod);
        submission.pod.spec.sizes.default_requests();
        let namespace = view.rules.namespace(&key.namespace);
        let request = submission.request(&namespace);
        let decision = decide::decide(view, request);
        let usage = Usage::new(view, &workloads.pods, |other, _| other == key);
        let mut all =
            Self::new(format!("Pod {key}"), request, &decision, &submission.pod.spec, view, &usage);
        if !node.is_empty() {
            (all.verdict, all.summary, all.remedy) =
                (Verdict::Fits, format!("It is on node {node}."), Vec::new());
        } else if let Some(result) = decision.result
            && decision.denial.is_none()
            && all.verdict > Verdict::NotNow
            && pools(view, request, &decide::decision::Decision::default(), &result, &usage)
                .first()
                .is_some_and(|best| best.verdict <= Verdict::NotNow)
        {
            all.remedy.insert(0, "create the pod again: its policies now make it fit".to_owned());
        }
        all
    }

    fn new(
        title: String,
        request: Request,
        decision: &decide::decision::Decision,
        spec: &Spec,
        view: &View,
        usage: &Usage,
    ) -> Self {
        let policies = if request.exemption(view).is_some() { &[][..] } else { &decision.policies };
        let pools = pools(view, request, decision, spec, usage);
        let best = pools.first();
        let (place, reason) = best.map_or(("", ""), |best| (&best.title, &best.reason));
        let (verdict, mut summary) = match best.map(|best| best.verdict) {
            Some(Verdict::Fits) if spec.gated => {
                (Verdict::NotNow, format!("It fits on {place}, but has scheduling gates."))
            }
            Some(verdict @ Verdict::Fits) => (verdict, format!("It fits on {place}.")),
            Some(verdict @ Verdict::AfterScaleUp) => {
                (verdict, format!("It fits once {place} has a node."))
            }
            Some(verdict @ Verdict::NotNow) => {
                (verdict, format!("It does not fit at the moment: {reason}."))
            }
            Some(verdict @ Verdict::Unknown) => {
                (verdict, format!("It fits no known node: on {place}, {reason}."))
            }
            Some(Verdict::Never) => {
                (Verdict::Never, format!("It will never fit: on {place}, {reason}."))
            }
            _ => (Verdict::Never, "It will never fit: it can reach no known pool.".to_owned()),
        };
        if verdict == Verdict::Fits && !spec.anti_affinity.is_empty() {
            summary.push_str(
                " Its pod anti-affinity, which is not judged here, may still keep it off.",
            );
        }
        let mut remedy: Vec<_> = best.and_then(|best| best.remedy.clone()).into_iter().collect();
        if verdict == Verdict::Never {
            remedy.push("declare a NodeShape for any pool at zero: one that podberth has never seen is unknown".to_owned());
        }
        let source = |policy: &Policy| {
            format!("{policy}{}", if policy.is_enforced() { "" } else { " (mode: Warn)" })
        };
        Self {
            pod: title,
            verdict,
            summary,
            sources: policies.iter().map(|policy| source(policy)).collect(),
            settings: settings(policies, request.namespace, &spec.sizes),
            warnings: Vec::new(),
            requests: spec.sizes.effective().to_list().filtered(|name| name != PODS),
            pools,
            remedy,
        }
    }
}

//! A pod against every pool: the verdicts and their causes, with no words yet.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::Serialize;

use super::ceiling;
use crate::cluster::fleet::NodeInfo;
use crate::cluster::pools::pool::GroupId;
use crate::k8s::node::Basis;
use crate::schedule::feasible::FeasibleNodes;
use crate::schedule::filters::node_resources::Demand;
use crate::schedule::now::obstacle::{Cause, Obstacle};
use crate::schedule::now::{cycle::Cycle, quota};
use crate::schedule::unknown::{self, Doubt, Unbounded};
use crate::simulate::overhead::without_daemon;

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Fits,
    /// The pod can reach no node of the pool now, and a new one would do.
    AfterScaleUp,
    NotNow,
    Unknown,
    Never,
    Unreachable,
    Denied,
}

/// The node of one pool that comes closest.
pub struct Candidate<'a> {
    pub index: usize,
    pub info: Cow<'a, NodeInfo>,
    pub verdict: Verdict,
    pub obstacles: Vec<Obstacle>,
    /// Whether a new node of the pool would take the pod.
    pub may_scale_up: bool,
    /// How far the pod is from fitting, in millionths of what it asks for.
    distance: i128,
}

impl Candidate<'_> {
    fn rank(&self) -> (Verdict, usize, i128) {
        (self.verdict, self.obstacles.len(), self.distance)
    }
}

pub struct Judgement<'a> {
    pub verdict: Verdict,
    /// What stops the pod before any node is looked at.
    pub everywhere: Vec<Obstacle>,
    /// The nearest first.
    pub candidates: Vec<Candidate<'a>>,
    /// As the scheduler gives them: the first filter that fails on each node.
    pub causes: Vec<Cause>,
    /// The live nodes that would take the pod if other pods left.
    pub crowded: Vec<usize>,
    /// What keeps each pool from growing.
    pub ceilings: HashMap<GroupId, Obstacle>,
    pub unbounded: Option<Unbounded>,
    /// Set only if no known node will ever take the pod.
    pub doubt: Option<Doubt>,
}

/// What stops a pod apart from any node. Only one that is yet to be created meets a quota.
pub fn everywhere(cycle: &Cycle, is_new: bool) -> Vec<Obstacle> {
    let mut found = if is_new {
        quota::obstacles(cycle.occupancy.workloads, cycle.subject)
    } else {
        Vec::new()
    };
    let gates = &cycle.subject.pod.details().gates;
    if !gates.is_empty() {
        found.push(Obstacle::Gate(gates.clone()));
    }
    found.extend_from_slice(cycle.everywhere());
    found
}

fn verdict_of(obstacles: &[Obstacle]) -> Verdict {
    let lasting = || obstacles.iter().filter(|obstacle| obstacle.is_lasting());
    match lasting().next() {
        None if obstacles.is_empty() => Verdict::Fits,
        None => Verdict::NotNow,
        Some(_) if lasting().all(|obstacle| obstacle.cause() == Cause::Resources) => Verdict::Never,
        Some(_) => Verdict::Unreachable,
    }
}

pub fn candidate<'a>(cycle: &Cycle<'a>, index: usize) -> Candidate<'a> {
    let (fleet, subject) = (&cycle.occupancy.view.fleet, cycle.subject);
    let mut info = cycle.as_launched(&fleet.node_infos[index]);
    if let Some(name) = subject.pod.meta.daemon_set()
        && let Some(own) = fleet.daemons.iter().position(|daemon| {
            daemon.key.namespace == subject.key.namespace && daemon.key.name == *name
        })
        && let Some(refunded) = without_daemon(&info, own, fleet)
    {
        info = Cow::Owned(refunded);
    }
    let obstacles = cycle.obstacles(index, &info);
    let distance = |obstacle: &Obstacle| match obstacle {
        Obstacle::TooSmall { resource, room: have } | Obstacle::Full { resource, free: have } => {
            let need = subject.need.get(resource);
            (need - *have).scale(1_000_000, need.millis().max(1)).millis()
        }
        Obstacle::Taint(_) => 0,
        _ => 1_000_000,
    };
    let is_squeezed = i128::from(!info.room.holds(&subject.need));
    let distance = obstacles.iter().map(distance).sum::<i128>() + is_squeezed;
    let verdict = match verdict_of(&obstacles) {
        Verdict::Fits if info.node.basis != Basis::Live => Verdict::AfterScaleUp,
        verdict => verdict,
    };
    Candidate {
        index,
        info,
        verdict,
        obstacles,
        may_scale_up: verdict == Verdict::AfterScaleUp,
        distance,
    }
}

impl<'a> Judgement<'a> {
    pub fn of(cycle: &Cycle<'a>, is_new: bool) -> Self {
        let (view, pod) = (cycle.occupancy.view, &cycle.subject.pod);
        let feasible = FeasibleNodes::new(&view.fleet, cycle.pod());
        let (growing, ceilings) = (unknown::growing_pools(&feasible), ceiling::reached(cycle));
        let (mut candidates, mut crowded, mut on_nodes) = (Vec::new(), Vec::new(), Vec::new());
        for pool in &view.fleet.pools {
            let mut members: Vec<_> =
                pool.members.iter().map(|index| candidate(cycle, *index)).collect();
            for live in &members[..pool.live_nodes] {
                on_nodes.extend(live.obstacles.first().map(Obstacle::cause));
                crowded.extend((live.verdict == Verdict::NotNow).then_some(live.index));
            }
            let ceiling = ceilings.get(&pool.group);
            let may_scale_up =
                ceiling.is_none() && members.iter().any(|member| member.may_scale_up);
            // Where the pod only waits for one of the pool's nodes, that node tells more than the next.
            if members[..pool.live_nodes].iter().any(|live| live.verdict <= Verdict::NotNow) {
                members.truncate(pool.live_nodes);
            }
            let Some(mut best) = members.into_iter().min_by_key(Candidate::rank) else { continue };
            best.may_scale_up = may_scale_up;
            if let Some(ceiling) = ceiling
                && matches!(best.verdict, Verdict::AfterScaleUp | Verdict::NotNow)
            {
                best.verdict = Verdict::NotNow;
                best.obstacles.push(ceiling.clone());
            }
            let may_differ = |obstacle: &Obstacle| {
                !obstacle.is_lasting()
                    || matches!(
                        obstacle.cause(),
                        Cause::Resources | Cause::Selector | Cause::VolumeAffinity
                    )
            };
            if best.verdict >= Verdict::Never
                && best.obstacles.iter().all(may_differ)
                && growing.iter().any(|other| other.group == pool.group)
            {
                best.verdict = Verdict::Unknown;
            }
            candidates.push(best);
        }
        candidates.sort_by_key(Candidate::rank);

        let everywhere = everywhere(cycle, is_new);
        let unbounded = unknown::of_pod(view, &pod.spec, &pod.meta.labels)
            .or_else(|| unknown::of_pools(&feasible));
        let may_get_a_node = matches!(
            unbounded,
            Some(
                Unbounded::DeviceClaim
                    | Unbounded::Fargate
                    | Unbounded::Gke
                    | Unbounded::UnknownType(..)
            )
        );
        let on_known = candidates.first().map_or(Verdict::Unknown, |best| best.verdict);
        let doubt = (on_known >= Verdict::Never)
            .then(|| unknown::doubt(view, &feasible, Demand::exactly(&cycle.subject.need)))
            .flatten();
        let is_open = may_get_a_node || doubt.as_ref().is_some_and(|doubt| !doubt.is_slight());
        let on_best = if is_open { on_known.min(Verdict::Unknown) } else { on_known };
        let verdict = on_best.max(verdict_of(&everywhere)).min(Verdict::Never);

        let mut causes: Vec<_> = everywhere.iter().map(Obstacle::cause).collect();
        if causes.is_empty() && verdict != Verdict::Fits {
            let nearest = candidates.first().map_or(&[][..], |best| &best.obstacles);
            causes.extend(nearest.first().map(Obstacle::cause));
            causes.extend(
                nearest.iter().map(Obstacle::cause).filter(|cause| *cause == Cause::PoolAtMaximum),
            );
            on_nodes.sort_unstable();
            causes.extend(on_nodes);
        }
        let mut seen = foldhash::HashSet::default();
        causes.retain(|cause| seen.insert(*cause));
        Self { verdict, everywhere, candidates, causes, crowded, ceilings, unbounded, doubt }
    }
}

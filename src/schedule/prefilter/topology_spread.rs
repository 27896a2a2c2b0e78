//! Topology spread constraints with `DoNotSchedule`.

use foldhash::HashMap;

use crate::k8s::node::{Basis, Node};
use crate::k8s::{Str, pod_affinity::SpreadConstraint, selector::LabelSelector};
use crate::schedule::node_match::{self, untolerated};
use crate::schedule::rejection::{Cause, Rejection};
use crate::schedule::{constraints::Constraints, domains, pod_info::PodInfo, scenario::Scenario};

pub struct Spread<'a> {
    constraint: &'a SpreadConstraint,
    pods: HashMap<&'a Str, i64>,
    least: i64,
    counts_itself: bool,
}

/// A live node that has the label of each of the pod's constraints.
struct SpreadNode<'a> {
    index: usize,
    node: &'a Node,
    matches_affinity: bool,
    is_tolerated: bool,
}

fn spread_nodes<'a>(scenario: &'a Scenario, pod_info: &PodInfo) -> Vec<SpreadNode<'a>> {
    let constraints = &pod_info.pod.details().spread;
    let pod = Constraints::new(&pod_info.pod.spec.placement, &[]);
    let mut found = Vec::new();
    if constraints.is_empty() || !scenario.occupancy.has_pods() {
        return found;
    }
    for (index, info) in scenario.occupancy.view.fleet.node_infos.iter().enumerate() {
        let node = &*info.node;
        let has_key =
            |constraint: &SpreadConstraint| node.label(&constraint.topology_key).is_some();
        if node.basis != Basis::Live || !constraints.iter().all(has_key) {
            continue;
        }
        let is_tolerated = untolerated(pod, &node.profile.taints).is_none()
            && (scenario.settled.contains(&node.name)
                || untolerated(pod, &node.transient_taints).is_none());
        let matches_affinity = node_match::accepts(pod, node);
        found.push(SpreadNode { index, node, matches_affinity, is_tolerated });
    }
    found
}

impl<'a> Spread<'a> {
    /// One for each of the pod's constraints.
    pub fn all(scenario: &'a Scenario, pod_info: &'a PodInfo) -> Vec<Self> {
        let nodes = spread_nodes(scenario, pod_info);
        let constraints = pod_info.pod.details().spread.iter();
        constraints.map(|constraint| Self::new(scenario, pod_info, constraint, &nodes)).collect()
    }

    fn new(
        scenario: &'a Scenario,
        pod_info: &'a PodInfo,
        constraint: &'a SpreadConstraint,
        nodes: &[SpreadNode<'a>],
    ) -> Self {
        let selector = constraint.label_selector.as_ref();
        let occupancy = scenario.occupancy;
        // The scheduler counts no pod for an empty selector, though the pod itself matches it.
        let counting = selector.filter(|selector| **selector != LabelSelector::default());
        let mut pods = HashMap::default();
        for &SpreadNode { index, node, matches_affinity, is_tolerated } in nodes {
            if constraint.honours_affinity() && !matches_affinity
                || constraint.honours_taints() && !is_tolerated
            {
                continue;
            }
            let Some(domain) = node.label(&constraint.topology_key) else { continue };
            let count = pods.entry(domain).or_insert(0);
            for other in occupancy.on(index, &scenario.absent) {
                let is_peer =
                    other.key.namespace == pod_info.key.namespace && !other.pod.meta.is_deleting();
                *count += i64::from(
                    is_peer
                        && counting
                            .is_some_and(|selector| selector.matches(&other.pod.meta.labels)),
                );
            }
        }
        let has_enough_domains = pods.len() >= constraint.min_domains.unwrap_or(1);
        let least = if has_enough_domains { pods.values().copied().min().unwrap_or(0) } else { 0 };
        let counts_itself =
            selector.is_some_and(|selector| selector.matches(&pod_info.pod.meta.labels));
        Self { constraint, pods, least, counts_itself }
    }

    pub fn check(&self, node: &Node) -> Option<Rejection> {
        let key = self.constraint.topology_key.clone();
        let max_skew = self.constraint.max_skew;
        let options = domains::of(node, &key).into_iter();
        let Some((pods, domain)) =
            options.map(|domain| (self.pods.get(domain).copied().unwrap_or(0), domain)).min()
        else {
            return Some(Rejection::NoTopologyLabel { key, cause: Cause::TopologySpread });
        };
        let pods = pods + i64::from(self.counts_itself);
        (pods - self.least > max_skew).then(|| Rejection::Skew {
            key,
            domain: domain.clone(),
            pods,
            least: self.least,
            max_skew,
        })
    }
}

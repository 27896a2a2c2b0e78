//! One pod against each node, with every filter in kube-scheduler's order.

use std::borrow::Cow;

use super::{inter_pod_affinity::InterPodAffinity, obstacle::Obstacle, occupancy::Occupancy};
use super::{subject::Subject, topology_spread::Spread, volumes::Volumes};
use crate::cluster::fleet::NodeInfo;
use crate::k8s::{amounts::Amounts, node::Basis, selector::describe};
use crate::schedule::filters::node_resources::{self, Demand};
use crate::schedule::filters::{node_affinity, node_name, taint_toleration, volume_binding};
use crate::schedule::{instance_types::Types, pod_info::PodInfo, rejection::Rejection};

pub struct Cycle<'a> {
    pub occupancy: &'a Occupancy<'a>,
    pub subject: &'a Subject,
    volumes: Volumes<'a>,
    affinity: InterPodAffinity<'a>,
    spread: Vec<Spread<'a>>,
}

impl From<Rejection<'_>> for Obstacle {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::NodeName(name) => Self::NodeName(name.clone()),
            Rejection::Selector(key, value) => {
                Self::Selector { key: key.clone(), value: value.clone() }
            }
            Rejection::Affinity(terms) => Self::NodeAffinity { terms: describe(terms) },
            Rejection::Taint(taint) => Self::Taint(taint.clone()),
            Rejection::TemporaryTaint(taint) => Self::PassingTaint(taint.clone()),
            Rejection::VolumeAffinity(claim) => Self::VolumeAffinity {
                claim: claim.name.clone(),
                needs: describe(&claim.topology.all_terms()),
            },
            Rejection::TooSmall { resource, room } => {
                Self::TooSmall { resource: resource.into(), room }
            }
            Rejection::Full { resource, free } => Self::Full { resource: resource.into(), free },
        }
    }
}

impl<'a> Cycle<'a> {
    pub fn new(occupancy: &'a Occupancy, subject: &'a Subject) -> Self {
        let constraints = subject.pod.details().spread.iter();
        Self {
            occupancy,
            subject,
            volumes: Volumes::new(occupancy, subject),
            affinity: InterPodAffinity::new(occupancy, subject),
            spread: constraints
                .map(|constraint| Spread::new(occupancy, subject, constraint))
                .collect(),
        }
    }

    pub fn pod(&self) -> PodInfo<'_> {
        PodInfo::new(&self.subject.pod.spec.placement, &self.volumes.tied)
    }

    /// What stops the pod before any node is looked at.
    pub fn everywhere(&self) -> &[Obstacle] {
        &self.volumes.everywhere
    }

    /// The node itself or, if it may be of many types, the smallest that holds the pod, or else the largest.
    pub fn as_launched<'b>(&self, info: &'b NodeInfo) -> Cow<'b, NodeInfo> {
        let (Some(launchable), Some(types)) =
            (&info.launchable, Types::of(&self.occupancy.view.fleet, self.pod(), info))
        else {
            return Cow::Borrowed(info);
        };
        let need = &self.subject.need;
        let plain = Amounts { main: need.main, pods: need.pods, ..Amounts::default() };
        let with_devices =
            || types.allowed.ones().filter(|index| launchable.has_devices(*index, need));
        let smallest =
            with_devices().rev().find(|index| launchable.room(*index).room.holds(&plain));
        match smallest.or_else(|| with_devices().next()).or(types.allowed.minimum()) {
            Some(index) => Cow::Owned(info.as_type(launchable, index)),
            None => Cow::Borrowed(info),
        }
    }

    /// `info` is the fleet's node of that index, `as_launched`.
    pub fn obstacles(&self, index: usize, info: &NodeInfo) -> Vec<Obstacle> {
        let (pod, node, subject) = (self.pod(), &*info.node, self.subject);
        let is_settled = subject.settled.contains(&node.name);
        let placement = [
            if is_settled { Ok(()) } else { taint_toleration::temporary(pod, node) },
            node_name::filter(pod, node),
            taint_toleration::filter(pod, node),
            node_affinity::filter(pod, node),
        ];
        let mut found: Vec<_> =
            placement.into_iter().filter_map(Result::err).map(Obstacle::from).collect();
        if info.launchable.is_some() {
            found.push(Obstacle::NoInstanceType);
        }
        found.extend(self.taken_port(index, info));
        let demand = Demand { headroom: subject.headroom, ..Demand::exactly(&subject.need) };
        found.extend(
            node_resources::filter(demand, &info.room, &self.free(index, info))
                .err()
                .map(Obstacle::from),
        );
        found.extend(self.volumes.in_use.iter().cloned());
        found.extend(self.volumes.over_limit(self.occupancy, subject, index, node));
        found.extend(volume_binding::filter(pod, node).err().map(Obstacle::from));
        found.extend(self.volumes.unmatched(pod, node));
        // A pod that names its node skips the scheduler, and the kubelet does not look at these.
        if pod.placement.node_name.is_empty() {
            found.extend(self.spread.iter().find_map(|spread| spread.filter(node)));
            self.affinity.filter(node, &mut found);
        }
        found
    }

    pub fn free(&self, index: usize, info: &NodeInfo) -> Amounts {
        let (occupancy, subject) = (self.occupancy, self.subject);
        let mut free =
            occupancy.free_on(index, &subject.absent).unwrap_or_else(|| info.room.clone());
        for other in occupancy.nominated.iter().filter(|other| other.node.name == info.node.name) {
            let priority = |pod| occupancy.workloads.priority(pod);
            if *other.key != subject.key && priority(other.pod) >= priority(&subject.pod) {
                free.take(&other.held);
            }
        }
        free
    }

    fn taken_port(&self, index: usize, info: &NodeInfo) -> Option<Obstacle> {
        let (wanted, Occupancy { view, workloads, .. }) =
            (&self.subject.pod.details().host_ports, self.occupancy);
        if wanted.is_empty() {
            return None;
        }
        let mut holders: Vec<_> = self
            .occupancy
            .on(index, &self.subject.absent)
            .map(|other| (other.key, other.pod))
            .collect();
        if info.node.basis != Basis::Live || !self.occupancy.has_pods() {
            for key in
                info.overhead.charges.iter().map(|charge| &view.fleet.daemons[charge.daemon].key)
            {
                let daemon_set = workloads.controllers.get(&(key.clone(), "DaemonSet".into()));
                holders.extend(daemon_set.map(|workload| (key, &workload.pod)));
            }
        }
        // One that never leaves decides the verdict.
        holders.sort_by_key(|(_, pod)| pod.meta.daemon_set().is_none());
        holders.into_iter().find_map(|(key, pod)| {
            let port = wanted.iter().find(|port| {
                pod.details().host_ports.iter().any(|held| held.conflicts_with(port))
            })?;
            Some(Obstacle::HostPort {
                port: port.clone(),
                holder: key.clone(),
                is_daemon: pod.meta.daemon_set().is_some(),
            })
        })
    }
}

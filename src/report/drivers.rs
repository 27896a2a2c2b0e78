//! CSI drivers that a node lacks. The scheduler binds a pod there all the same, and it never starts.

use std::collections::BTreeSet;
use std::fmt;

use crate::cluster::{overhead::Daemon, view::View, workloads::Workloads};
use crate::k8s::toleration::{Taint, deciding};
use crate::k8s::volume::Binding;
use crate::k8s::{Str, meta::Key, node::Node, pod::Pod};

pub struct MissingDriver<'a> {
    pub driver: &'a Str,
    pub node: &'a Str,
    /// A taint of the node that no node with the driver has.
    pub taint: Option<&'a Taint>,
}

impl<'a> MissingDriver<'a> {
    /// For a pod that has a node and has not started.
    pub fn of(view: &'a View, workloads: &'a Workloads, key: &Key, pod: &'a Pod) -> Option<Self> {
        if !pod.details().status.is_pending {
            return None;
        }
        let node = view.fleet.node(&pod.spec.placement.node_name)?;
        let registered = workloads.csi_drivers.get(&node.name)?;
        let of_claim = |name: &Str| {
            let (_, claim) = view.storage.claim(&key.namespace, name)?;
            let Binding::Bound { volume } = &claim.binding else { return None };
            Some(&view.storage.volumes.get(volume)?.driver)
        };
        let mut needed =
            pod.details().inline_drivers.iter().chain(pod.spec.claims.iter().filter_map(of_claim));
        let driver =
            needed.find(|driver| !driver.is_empty() && !registered.contains_key(*driver))?;
        let others: Vec<_> = nodes_with(view, workloads, driver).collect();
        let keeps_it_off = |taint: &&Taint| {
            taint.keeps_pods_out()
                && !others.is_empty()
                && others.iter().all(|other| !other.profile.taints.contains(taint))
        };
        Some(Self {
            driver,
            node: &node.name,
            taint: node.profile.taints.iter().find(keeps_it_off),
        })
    }

    pub fn fix(&self) -> String {
        let Self { driver, node, .. } = self;
        match self.taint {
            Some(taint) => format!("give the DaemonSet of {driver} a toleration of {taint}"),
            None => format!("run the node plugin of {driver} on node {node}"),
        }
    }
}

impl fmt::Display for MissingDriver<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "node {} lacks {}, the driver of its volume", self.node, self.driver)?;
        match self.taint {
            Some(taint) => write!(f, ", as does every node with the taint {taint}"),
            None => Ok(()),
        }
    }
}

fn nodes_with<'a>(
    view: &'a View,
    workloads: &'a Workloads,
    driver: &'a str,
) -> impl Iterator<Item = &'a Node> {
    let with_driver = workloads.csi_drivers.iter().filter(move |(_, own)| own.contains_key(driver));
    with_driver.filter_map(|(name, _)| view.fleet.node(name))
}

/// A driver that the nodes would lose to a taint, and the DaemonSets that may be its node plugin.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DriverAtRisk {
    pub driver: Str,
    pub daemon_sets: Vec<String>,
}

/// No object says which DaemonSet is a driver's. It is taken to be one that runs on just the nodes
/// that have the driver and, if any of those has a CSI registrar, one that has.
pub fn kept_off_by(
    view: &View,
    workloads: &Workloads,
    taint: &Taint,
    nodes: &[Str],
) -> Vec<DriverAtRisk> {
    if !taint.keeps_pods_out() {
        return Vec::new();
    }
    let on_nodes = nodes.iter().filter_map(|name| workloads.csi_drivers.get(name));
    let drivers: BTreeSet<_> = on_nodes.flat_map(|own| own.keys()).collect();
    let mut at_risk = Vec::new();
    for driver in drivers {
        let runs_just_there = |daemon: &&Daemon| {
            workloads.csi_drivers.iter().all(|(name, own)| {
                let node = view.fleet.node(name);
                node.is_none_or(|node| daemon.lands_on(node, None) == own.contains_key(driver))
            })
        };
        let mut suspects: Vec<_> = view.fleet.daemons.iter().filter(runs_just_there).collect();
        if suspects.iter().any(|daemon| has_registrar(daemon)) {
            suspects.retain(|daemon| has_registrar(daemon));
        }
        suspects.retain(|daemon| deciding(&daemon.template.placement.tolerations, taint).is_none());
        if !suspects.is_empty() {
            let daemon_sets = suspects.iter().map(|daemon| daemon.key.to_string()).collect();
            at_risk.push(DriverAtRisk { driver: driver.clone(), daemon_sets });
        }
    }
    at_risk
}

/// Most node plugins have the sidecar node-driver-registrar, under a name like that.
fn has_registrar(daemon: &Daemon) -> bool {
    daemon.template.sizes.containers.iter().any(|container| container.name.contains("registrar"))
}

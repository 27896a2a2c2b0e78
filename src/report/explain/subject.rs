//! The pod that is explained, as the scheduler gets it.

use super::context::PodContext;
use crate::cluster::{rules::in_namespace, view::View};
use crate::decide::guard::{Enforcement, foreign_taints};
use crate::decide::{decision::Decision, keep_off, plan::FitPlan};
use crate::k8s::meta::{Key, annotation};
use crate::k8s::{Str, pod::Pod, toleration::Toleration};
use crate::schedule::{pod_info::PodInfo, scenario::Scenario};
use crate::simulate::pod_request::{PodRequest, as_stored};
use crate::simulate::replacement::{next_pod, stateful_template};

/// How much of the cluster the reader may be told of.
#[derive(Clone, Debug, PartialEq)]
pub enum Disclosure {
    /// An administrator may know all.
    Everything,
    /// The pod reaches no other project's node.
    OwnNodes,
    /// A toleration with no key lets the pod reach other projects' nodes, so it is judged as if
    /// kept off them.
    KeptOff,
    /// It is aimed at another project's node.
    Nothing,
}

pub struct Subject<'a> {
    pub scenario: Scenario<'a>,
    /// The pod before its policies.
    pub pod_request: PodRequest,
    pub decision: Decision,
    pub pod_info: PodInfo,
    /// None for a pod that is yet to be created.
    pub stored: Option<&'a Pod>,
    pub context: PodContext,
    pub disclosure: Disclosure,
}

impl<'a> Subject<'a> {
    /// A pod that is yet to be created, as podberth would admit it.
    pub fn new_pod(pod_request: &PodRequest, mut scenario: Scenario<'a>) -> Self {
        let occupancy = scenario.occupancy;
        let mut pod_request = pod_request.clone();
        // A rollout's pods have a hash that no running pod has.
        if pod_request.kind == "Deployment" && !pod_request.pod.meta.labels.has("pod-template-hash")
        {
            let labels = [("pod-template-hash".into(), "next".into())].into_iter().collect();
            pod_request.pod.details_mut().narrow_to(&labels);
            pod_request.pod.meta.labels.fill_from(&labels);
        }
        let decision = pod_request.decide(occupancy.view);
        let pod_info = pod_request.admitted(occupancy.view, &decision);
        if decision.denial.is_some() {
            let enforced = Enforcement::Enforced.pick(&decision.policies);
            scenario.headroom = FitPlan::new(&enforced).headroom();
        }
        // It takes the place of its DaemonSet's pods, or of the StatefulSet's pod of its name.
        let daemon_set = pod_request.pod.meta.daemon_set();
        let own_name = pod_request.pod.meta.labels.get("statefulset.kubernetes.io/pod-name");
        if daemon_set.is_some() || own_name.is_some() {
            for (key, pod) in in_namespace(&occupancy.workloads.pods, &pod_request.namespace) {
                if daemon_set.is_some() && pod.meta.daemon_set() == daemon_set
                    || Some(&key.name) == own_name
                {
                    scenario.absent.insert(key.clone());
                }
            }
        }
        Self {
            context: PodContext::of_new(occupancy.workloads, &pod_request),
            scenario,
            pod_request,
            decision,
            pod_info,
            stored: None,
            disclosure: Disclosure::Everything,
        }
    }

    /// A pod in the cluster, as it is: podberth changes only new pods.
    pub fn stored_pod(key: &Key, pod: &'a Pod, mut scenario: Scenario<'a>) -> Self {
        let occupancy = scenario.occupancy;
        let mut pod_request = next_pod(key, pod, stateful_template(key, pod, occupancy.workloads));
        // Use the template's placement, since the pod's may come from a policy that has changed since.
        if pod.meta.annotations.get(annotation::POLICIES).is_some()
            && let Some(owner) = pod.meta.controller()
            && let Some(workload) = occupancy.workloads.owner(&key.namespace, owner)
        {
            pod_request.pod.spec.placement = workload.pod.spec.placement.clone();
        }
        if !pod.spec.placement.node_name.is_empty() {
            scenario.absent.insert(key.clone());
        }
        Self {
            decision: pod_request.decide(occupancy.view),
            pod_info: as_stored(occupancy.view, key, pod),
            scenario,
            pod_request,
            stored: Some(pod),
            context: PodContext::of_stored(occupancy.workloads, key, pod),
            disclosure: Disclosure::Everything,
        }
    }

    /// Leaves out other projects' nodes, even for a node agent or an old pod that can reach them.
    pub fn for_its_namespace(mut self) -> Self {
        self.disclosure = self.keep_off_other_projects();
        self
    }

    fn keep_off_other_projects(&mut self) -> Disclosure {
        let view = self.view();
        let PodInfo { key, pod, once_ungated, .. } = &mut self.pod_info;
        if pod.check_size().is_err() {
            return Disclosure::Nothing;
        }
        let placement = &mut pod.spec.placement;
        let namespace = view.rules.namespace(&key.namespace);
        let foreign = foreign_taints(&view.rules, &namespace, Enforcement::Enforced);
        let is_foreign = |node: &Str| {
            view.node_taints.get(node).is_some_and(|taints| foreign.among(taints).is_some())
        };
        let names_foreign_taint = |toleration: &Toleration| {
            let key = &toleration.key;
            let mut values = view.fleet.by_taint.values(key);
            values.any(|value| toleration.matches(key, value) && foreign.get(key, value).is_some())
        };
        if is_foreign(&placement.node_name)
            || placement.daemon_node().is_some_and(is_foreign)
            || placement.tolerations.iter().any(names_foreign_taint)
        {
            return Disclosure::Nothing;
        }
        if !keep_off::is_needed(view, &namespace, placement) {
            return Disclosure::OwnNodes;
        }
        for placement in [placement].into_iter().chain(once_ungated) {
            if keep_off::apply(view, &namespace, Enforcement::Enforced, placement).is_err() {
                return Disclosure::Nothing;
            }
        }
        Disclosure::KeptOff
    }

    pub fn view(&self) -> &'a View {
        self.scenario.occupancy.view
    }

    /// The node of a stored pod that has one.
    pub fn node(&self) -> Option<&'a Str> {
        self.stored.map(|pod| &pod.spec.placement.node_name).filter(|name| !name.is_empty())
    }
}

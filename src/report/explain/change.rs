//! One thing that could be done about an obstacle, and its effect on the model.

use serde::Serialize;
use thiserror::Error;

use crate::k8s::amounts::Resource;
use crate::k8s::toleration::{Operator, Taint, Toleration};
use crate::k8s::{Str, meta::Key, pod::Pod, quantity::Quantity, units::readable};
use crate::schedule::{pod_info::PodInfo, scenario::Scenario};

#[derive(Clone, Debug, PartialEq, Error, Serialize)]
#[serde(tag = "change", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Change {
    #[error("change the selector {key}={value} to {new_key}={new_value}")]
    CorrectSelector { key: Str, value: Str, new_key: Str, new_value: Str },
    #[error("remove the selector {key}")]
    RemoveSelector { key: Str },
    #[error("remove the required node affinity")]
    RemoveNodeAffinity,
    #[error("remove the preferred node affinity")]
    RemovePreferredNodeAffinity,
    #[error("remove the pod's nodeName")]
    RemoveNodeName,
    #[error("add a toleration of {taint}")]
    Tolerate { taint: Taint },
    #[error(
        "have an administrator's policy give the pod a toleration of {taint}, which is reserved or dedicated"
    )]
    GrantToleration { taint: Taint },
    #[error("lower the {resource} request to {}", readable(resource, *to))]
    LowerRequest { resource: Str, from: Quantity, to: Quantity },
    #[error("remove host port {port}")]
    RemoveHostPort { port: i32 },
    #[error("make the pod affinity preferred")]
    RelaxPodAffinity,
    #[error("make the pod anti-affinity preferred")]
    RelaxPodAntiAffinity,
    #[error("set whenUnsatisfiable: ScheduleAnyway on the spread over {key}")]
    RelaxSpread { key: Str },
    #[error("remove the scheduling gates {}", gates.join(", "))]
    RemoveGates { gates: Vec<Str> },
    #[error("uncordon node {node}, or wait for it to be ready")]
    Uncordon { node: Str },
    #[error("stop or move pod {namespace}/{name}")]
    DeletePod { namespace: Str, name: Str },
    #[error("raise {resource} of ResourceQuota {name} to {to}")]
    RaiseQuota { name: Str, resource: Str, to: Quantity },
    #[error(
        "set maxUnavailable: 1 in the rollingUpdate of Deployment {deployment}, whose rollout now stops no old pod until a new one runs"
    )]
    AllowUnavailable { deployment: Str },
    #[error(
        "give the pod {}, so that the scheduler preempts pods of lower priority on node {node}",
        class.as_ref().map_or(format!("a PriorityClass with a value of at least {priority}"), |name| format!("priorityClassName: {name}"))
    )]
    RaisePriority { priority: i32, class: Option<Str>, node: Str },
}

fn toleration_of(taint: &Taint) -> Toleration {
    let Taint { key, value, effect } = taint.clone();
    Toleration { key, operator: Operator::Equal, value, effect, seconds: None }
}

impl Change {
    pub fn delete(Key { namespace, name }: &Key) -> Self {
        Self::DeletePod { namespace: namespace.clone(), name: name.clone() }
    }

    /// How much it gives up, on a scale where halving a request is 55.
    pub fn cost(&self) -> i128 {
        match self {
            Self::CorrectSelector { .. } | Self::RemoveGates { .. } | Self::RaiseQuota { .. } => 1,
            Self::LowerRequest { from, to, .. } => {
                5 + (*from - *to).scale(100, from.millis().max(1)).millis()
            }
            Self::AllowUnavailable { .. } => 0,
            Self::Uncordon { .. } | Self::RaisePriority { .. } => 20,
            Self::RelaxSpread { .. } | Self::RemovePreferredNodeAffinity => 30,
            Self::Tolerate { .. } => 45,
            Self::RelaxPodAffinity | Self::RelaxPodAntiAffinity | Self::RemoveHostPort { .. } => 35,
            Self::RemoveSelector { .. } | Self::RemoveNodeAffinity | Self::RemoveNodeName => 50,
            Self::DeletePod { .. } => 70,
            Self::GrantToleration { .. } => 110,
        }
    }

    /// Whether it is made in the pod's manifest or template.
    pub fn is_edit(&self) -> bool {
        !matches!(
            self,
            Self::GrantToleration { .. }
                | Self::Uncordon { .. }
                | Self::DeletePod { .. }
                | Self::RaiseQuota { .. }
                | Self::AllowUnavailable { .. }
        )
    }

    /// What the pod's author does. Its policies then have their say again.
    pub fn edit(&self, pod: &mut Pod) {
        let placement = &mut pod.spec.placement;
        match self {
            Self::CorrectSelector { key, new_key, new_value, .. } => {
                placement.selector.retain(|own, _| own != key);
                placement.selector.insert(new_key, new_value.clone());
            }
            Self::RemoveSelector { key } => placement.selector.retain(|own, _| own != key),
            Self::RemoveNodeAffinity => placement.terms.clear(),
            Self::RemovePreferredNodeAffinity => pod.spec.preferred.clear(),
            Self::RemoveNodeName => placement.node_name = Str::default(),
            Self::Tolerate { taint } => placement.tolerations.push(toleration_of(taint)),
            Self::LowerRequest { resource, to, .. } => lower(pod, resource, *to),
            Self::RemoveHostPort { port } => {
                pod.details_mut().host_ports.retain(|own| own.port != *port)
            }
            Self::RelaxPodAffinity => pod.details_mut().affinity.clear(),
            Self::RelaxPodAntiAffinity => {
                pod.spec.anti_affinity.clear();
                pod.details_mut().anti_affinity.clear();
            }
            Self::RelaxSpread { key } => {
                pod.details_mut().spread.retain(|own| own.topology_key != *key)
            }
            Self::RemoveGates { gates } => {
                pod.details_mut().gates.retain(|gate| !gates.contains(gate));
                pod.spec.gated = !pod.details().gates.is_empty();
            }
            _ => {}
        }
    }

    /// What an administrator does.
    pub fn arrange(&self, pod_info: &mut PodInfo, scenario: &mut Scenario) {
        match self {
            Self::GrantToleration { taint } => {
                pod_info.pod.spec.placement.tolerations.push(toleration_of(taint))
            }
            Self::Uncordon { node } => scenario.settled.push(node.clone()),
            Self::DeletePod { namespace, name } => {
                scenario.absent.insert(Key { namespace: namespace.clone(), name: name.clone() });
            }
            _ => {}
        }
    }
}

/// Scales every request, so that the pod's total is no more than `to`.
fn lower(pod: &mut Pod, resource: &str, to: Quantity) {
    let sizes = &mut pod.spec.sizes;
    sizes.default_requests();
    let overhead = sizes.overhead.amount(resource).unwrap_or_default();
    let from = sizes.effective().get(resource).less(overhead);
    let to = to.less(overhead);
    let step = Resource::named(resource).map_or(Quantity::ONE, |_| Quantity::MILLI);
    let mut is_stated = false;
    for requests in sizes.requirements_mut().map(|own| &mut own.requests) {
        if let Some(request) = requests.amount(resource) {
            let scaled = if request == from {
                to
            } else {
                request.scale(to.count(step), from.count(step).max(1))
            };
            requests.insert(
                resource,
                scaled.floor(if resource == "cpu" { step } else { Quantity::ONE }),
            );
            is_stated = true;
        }
    }
    // A LimitRange's default gave the request.
    if !is_stated && let [only] = &mut sizes.containers[..] {
        only.resources.requests.insert(resource, to);
    }
}

//! What is asked: a pod, where, and by whom.

use std::borrow::Cow;

use crate::cluster::{rules::Sources, view::View};
use crate::k8s::Str;
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::resources::PodResources;
use crate::k8s::toleration::{Effect, Operator, Toleration};
use crate::policy::{is_extended_resource, namespace::Namespace};

pub const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

/// The users that create DaemonSet pods. The second applies where the controller has no service
/// account of its own.
pub const DAEMON_SET_CONTROLLERS: [&str; 2] =
    [DAEMON_SET_CONTROLLER, "system:kube-controller-manager"];

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub pod: &'a Pod,
    pub namespace: &'a Namespace,
    /// Who creates the pod.
    pub user: &'a str,
    /// Whether it comes from a manifest, and so has been through none of the API server's plugins.
    pub is_manifest: bool,
}

impl<'a> Request<'a> {
    /// The pod's spec as it reaches a webhook.
    pub fn arrived(&self, view: &View) -> Cow<'a, Spec> {
        let mut spec = view.rules.defaulted(&self.namespace.name, &self.pod.spec);
        if self.is_manifest && view.fleet.tolerates_devices {
            for key in spec.sizes.effective().other.keys().filter(|name| is_extended_resource(name))
            {
                let added = Toleration {
                    key: key.clone(),
                    operator: Operator::Exists,
                    effect: Effect::NoSchedule,
                    ..Toleration::default()
                };
                if !spec.placement.tolerations.contains(&added) {
                    spec.to_mut().placement.tolerations.push(added);
                }
            }
        }
        spec
    }

    pub fn is_daemon_pod(&self) -> bool {
        self.pod.meta.daemon_set().is_some() && DAEMON_SET_CONTROLLERS.contains(&self.user)
    }

    pub fn is_mirror_pod(&self) -> bool {
        self.pod.meta.claims_to_be_mirror() && self.user.starts_with("system:node:")
    }

    /// The node that the pod is aimed at, by `nodeName` or by the DaemonSet controller.
    pub fn target_node(&self) -> Option<&'a Str> {
        let placement = &self.pod.spec.placement;
        if !placement.node_name.is_empty() {
            Some(&placement.node_name)
        } else if self.is_daemon_pod() {
            placement.daemon_node()
        } else {
            None
        }
    }

    /// Why the pod is exempt from mutation, if it is. The pod's own metadata is not proof, as
    /// anyone can write that.
    pub fn exemption(&self, view: &View) -> Option<&'static str> {
        if view.rules.settings.is_system(&self.namespace.name) {
            Some("it is in a system namespace")
        } else if self.is_daemon_pod() {
            Some("the DaemonSet controller creates it")
        } else if self.is_mirror_pod() {
            Some("it is a node's mirror pod")
        } else {
            None
        }
    }
}

/// One pod before its policies.
pub struct Admission<'a> {
    pub view: &'a View,
    pub request: Request<'a>,
    /// The pod's spec with Kubernetes' own defaults.
    pub arrived: &'a Spec,
    /// Its resources before an earlier pass of podberth's changed them.
    pub original: &'a PodResources,
    pub sources: &'a Sources,
}

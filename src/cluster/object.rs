//! The kinds that podberth reads, each decoded to just what matters of it.

use serde::Deserialize;
use serde_json::Value;

use super::Settings;
use crate::k8s::json::{decode, prune_nulls};
use crate::k8s::limit_range::{Limit, LimitRange};
use crate::k8s::node::{Node, WireNode};
use crate::k8s::pod::{Pod, RuntimeClass, Spec};
use crate::k8s::{map::Labels, meta::Key, meta::Meta};
use crate::policy::{
    self, Origin, Policy, namespace::Namespace, shape::Shape, status::PolicyStatus,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Namespace,
    Node,
    DaemonSet,
    Pod,
    LimitRange,
    RuntimeClass,
    ClusterPodPolicy,
    PodPolicy,
    NodeShape,
}

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::Namespace,
        Self::Node,
        Self::DaemonSet,
        Self::Pod,
        Self::LimitRange,
        Self::RuntimeClass,
        Self::ClusterPodPolicy,
        Self::PodPolicy,
        Self::NodeShape,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "Namespace",
            Self::Node => "Node",
            Self::DaemonSet => "DaemonSet",
            Self::Pod => "Pod",
            Self::LimitRange => "LimitRange",
            Self::RuntimeClass => "RuntimeClass",
            Self::ClusterPodPolicy => "ClusterPodPolicy",
            Self::PodPolicy => "PodPolicy",
            Self::NodeShape => "NodeShape",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Self::Namespace | Self::Node | Self::Pod | Self::LimitRange => "v1",
            Self::DaemonSet => "apps/v1",
            Self::RuntimeClass => "node.k8s.io/v1",
            Self::ClusterPodPolicy | Self::PodPolicy | Self::NodeShape => policy::API_VERSION,
        }
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::DaemonSet | Self::Pod | Self::LimitRange | Self::PodPolicy)
    }

    pub fn of_policy(key: &Key) -> Self {
        if key.namespace.is_empty() { Self::ClusterPodPolicy } else { Self::PodPolicy }
    }
}

#[derive(Debug, PartialEq)]
pub struct DaemonSet {
    pub labels: Labels,
    pub template: Spec,
    /// Whether it has a ready pod. A manifest has no status, and so says nothing.
    pub has_ready_pod: Option<bool>,
}

/// What the cluster holds of a policy besides its spec.
#[derive(Debug, PartialEq)]
pub struct Reported {
    pub generation: i64,
    pub status: PolicyStatus,
}

pub enum Object {
    Namespace(Namespace),
    Node(Node),
    DaemonSet(DaemonSet),
    Pod(Pod),
    Limits(Vec<Limit>),
    RuntimeClass(RuntimeClass),
    Policy(Policy, Reported),
    Shape(Shape),
}

#[derive(Deserialize)]
struct WithMeta {
    metadata: Meta,
}

#[derive(Deserialize)]
struct WireDaemonSet {
    spec: WireDaemonSpec,
    status: Option<WireDaemonStatus>,
}

#[derive(Deserialize)]
struct WireDaemonSpec {
    template: Pod,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireDaemonStatus {
    number_ready: Option<i64>,
    desired_number_scheduled: Option<i64>,
}

pub fn namespace(json: &str, settings: &Settings) -> Result<Namespace, String> {
    Ok(Namespace::new(decode::<WithMeta>(json)?.metadata, settings.legacy_annotations))
}

fn daemon_set(json: &str) -> Result<DaemonSet, String> {
    let WireDaemonSet { spec: WireDaemonSpec { template }, status } = decode(json)?;
    if template.spec.sizes.has_negative() {
        return Err("spec.template: a request or limit is negative".to_owned());
    }
    let ready = status
        .and_then(|status| status.number_ready.or(status.desired_number_scheduled.and(Some(0))));
    Ok(DaemonSet {
        labels: template.meta.labels,
        template: template.spec,
        has_ready_pod: ready.map(|pods| pods > 0),
    })
}

impl Object {
    pub fn decode(kind: Kind, key: &Key, json: &str, settings: &Settings) -> Result<Self, String> {
        let is_transient = |taint: &str| settings.is_transient(taint);
        let custom_resource = || {
            decode::<Value>(json).map(|mut object| {
                prune_nulls(&mut object);
                object
            })
        };
        let policy = |origin| {
            let object = custom_resource()?;
            let reported = Reported {
                generation: object["metadata"]["generation"].as_i64().unwrap_or_default(),
                status: PolicyStatus::deserialize(&object["status"]).unwrap_or_default(),
            };
            Ok(Self::Policy(Policy::read(origin, key.name.clone(), &object), reported))
        };
        match kind {
            Kind::Namespace => namespace(json, settings).map(Self::Namespace),
            Kind::Node => {
                decode::<WireNode>(json).map(|node| Self::Node(node.into_node(is_transient)))
            }
            Kind::DaemonSet => daemon_set(json).map(Self::DaemonSet),
            Kind::Pod => decode(json).map(Self::Pod),
            Kind::LimitRange => {
                decode::<LimitRange>(json).map(|range| Self::Limits(range.into_limits()))
            }
            Kind::RuntimeClass => decode(json).map(Self::RuntimeClass),
            Kind::ClusterPodPolicy => policy(Origin::ClusterPodPolicy),
            Kind::PodPolicy => policy(Origin::PodPolicy),
            Kind::NodeShape => {
                Shape::read(key.name.clone(), &custom_resource()?, is_transient).map(Self::Shape)
            }
        }
    }
}

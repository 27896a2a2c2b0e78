//! One file for each kind that podberth reads.

mod autoscaler_status;
mod claim;
mod csi_node;
pub mod daemon_set;
mod device_class;
pub mod event;
mod karpenter;
pub mod kueue;
mod limit_range;
mod machine_group;
pub mod namespace;
pub mod node;
mod node_shape;
pub mod pod;
mod pod_autoscaler;
pub mod policy;
mod priority_class;
mod resource_quota;
mod runtime_class;
pub mod size_record;
mod storage_class;
mod volume;
pub mod workload;

use anyhow::Result;

use super::documents::{Document, SUITE_KIND};
use super::kind::{Kind, Need};
use crate::k8s::{Str, meta::Key};
use crate::policy::{API_VERSION, GROUP};

pub static ALL: &[&Kind] = &[
    &namespace::KIND,
    &node::KIND,
    &daemon_set::KIND,
    &pod::KIND,
    &limit_range::KIND,
    &runtime_class::KIND,
    &policy::CLUSTER,
    &policy::NAMESPACED,
    &node_shape::KIND,
    &claim::KIND,
    &volume::KIND,
    &storage_class::KIND,
    &device_class::KIND,
    &karpenter::NODE_POOL,
    &karpenter::NODE_OVERLAY,
    &karpenter::EC2_NODE_CLASS,
    &karpenter::AKS_NODE_CLASS,
    &machine_group::DEPLOYMENT,
    &machine_group::SET,
    &machine_group::POOL,
    &machine_group::OPENSHIFT_SET,
    &machine_group::AWS_TEMPLATE,
    &machine_group::AZURE_TEMPLATE,
    &machine_group::GCP_TEMPLATE,
    &machine_group::OPENSTACK_TEMPLATE,
    &machine_group::VSPHERE_TEMPLATE,
    &machine_group::DOCKER_TEMPLATE,
    &autoscaler_status::KIND,
    &workload::DEPLOYMENT,
    &workload::REPLICA_SET,
    &workload::STATEFUL_SET,
    &workload::JOB,
    &workload::CRON_JOB,
    &resource_quota::KIND,
    &pod_autoscaler::HORIZONTAL,
    &pod_autoscaler::VERTICAL,
    &size_record::KIND,
    &priority_class::KIND,
    &csi_node::KIND,
    &event::KIND,
    &kueue::WORKLOAD,
    &kueue::LOCAL_QUEUE,
    &kueue::CLUSTER_QUEUE,
    &kueue::FLAVOR,
];

/// Those of these names that podberth reads.
pub fn among(names: &[Str]) -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|kind| kind.name).filter(|name| names.iter().any(|given| given == name))
}

pub fn watched() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter(|kind| kind.is_watched()).map(|kind| kind.name)
}

/// A document's kind and key, if it is of a kind that podberth reads.
pub fn identify(document: &Document) -> Result<Option<(&'static Kind, Key)>> {
    let Some(kind) = kind_of(document).map_err(|cause| document.error(cause))? else {
        return Ok(None);
    };
    let Key { namespace, name } = document.key.clone();
    let namespace = match (kind.is_namespaced, namespace.is_empty()) {
        (true, true) => "default".into(),
        (true, false) => namespace,
        (false, _) => Str::default(),
    };
    if let Need::One { namespace: only_in, name: only } = kind.need
        && (namespace != only_in || name != only)
    {
        return Ok(None);
    }
    if !name.is_empty() {
        return Ok(Some((kind, Key { namespace, name })));
    }
    // A pod or workload that has only a generateName is not in the cluster yet.
    let makes_pods = [pod::KIND.name, workload::DEPLOYMENT.name, workload::STATEFUL_SET.name];
    if makes_pods.contains(&kind.name) || matches!(kind.need, Need::Reports) {
        return Ok(None);
    }
    Err(document.error("metadata.name is missing, or needs quotes"))
}

/// The document's kind, if podberth reads it. A nearly right kind or apiVersion is an error, because a policy
/// that is silently skipped protects nothing.
fn kind_of(document: &Document) -> Result<Option<&'static Kind>, String> {
    let Document { api_version, kind, .. } = document;
    let is_own_group = |group: &str| api_version.split('/').next() == Some(group);
    let claims_to_be_ours = api_version.starts_with(GROUP);
    if let Some(known) = ALL.iter().find(|known| {
        known.name == kind
            && (known.api_version == api_version || known.foreign_group().is_some_and(is_own_group))
    }) {
        return Ok(Some(known));
    }
    let mut required = ALL.iter().copied().filter(|known| matches!(known.need, Need::Required(_)));
    let alike = required.find(|known| known.name.eq_ignore_ascii_case(kind));
    match alike {
        _ if !document.is_object() => Ok(None),
        _ if kind.is_empty() => Err("kind is missing".to_owned()),
        // Longhorn has a Node and OpenKruise a DaemonSet, each in a group of its own.
        Some(known)
            if claims_to_be_ours
                || known.name == policy::CLUSTER.name
                || !api_version.contains('.') =>
        {
            Err(format!("expected apiVersion {} and kind {}", known.api_version, known.name))
        }
        None if claims_to_be_ours && kind != SUITE_KIND => Err(format!(
            "{API_VERSION} has ClusterPodPolicy, PodPolicy, NodeShape, SizeRecord and {SUITE_KIND}, and no {kind}"
        )),
        _ => Ok(None),
    }
}

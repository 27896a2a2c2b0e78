//! What containers use at this moment, from `metrics.k8s.io`.

use jiff::Timestamp;
use kube::{Client, api::ListParams};
use serde::Deserialize;

use super::listing;
use crate::k8s::{Str, amounts::Resource, map::ResourceList};
use crate::sizing::runs::Reading;

pub const API_VERSION: &str = "metrics.k8s.io/v1beta1";

#[derive(Deserialize)]
struct PodMetrics {
    timestamp: Timestamp,
    containers: Vec<ContainerMetrics>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: Str,
    usage: ResourceList,
}

/// Calls `each` with a pod's name and its containers' working sets.
pub async fn read(
    client: &Client,
    namespace: &str,
    mut each: impl FnMut(Str, Reading),
) -> kube::Result<()> {
    let url = format!("/apis/{API_VERSION}/namespaces/{namespace}/pods");
    let listed = listing::list(client, &url, ListParams::default(), |raw| {
        if let Ok(PodMetrics { timestamp, containers }) = serde_json::from_str(raw.json()) {
            let working_set = |container: ContainerMetrics| {
                Some((container.name, container.usage.amount(Resource::Memory.name())?))
            };
            let memory = containers.into_iter().filter_map(working_set).collect();
            each(raw.key().name, Reading { at: timestamp, memory });
        }
        std::future::ready(())
    });
    listed.await.map(drop)
}

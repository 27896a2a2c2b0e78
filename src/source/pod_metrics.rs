//! What containers use at this moment, from `metrics.k8s.io`.

use jiff::Timestamp;
use kube::{Client, api::ListParams};
use serde::Deserialize;

use super::listing;
use crate::k8s::{Str, amounts::Resource, map::ResourceList};
use crate::sizing::usage::{ContainerReading, Reading};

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

/// Calls `each` with a pod's name and what its containers use.
pub async fn read(
    client: &Client,
    namespace: &str,
    mut each: impl FnMut(Str, Reading),
) -> kube::Result<()> {
    let url = format!("/apis/{API_VERSION}/namespaces/{namespace}/pods");
    let listed = listing::list(client, &url, ListParams::default(), |raw| {
        if let Ok(PodMetrics { timestamp, containers }) = serde_json::from_str(raw.json()) {
            let reading = |ContainerMetrics { name, usage }| {
                let memory = usage.amount(Resource::Memory.name())?;
                Some(ContainerReading { name, memory, cpu: usage.amount(Resource::Cpu.name()) })
            };
            let containers = containers.into_iter().filter_map(reading).collect();
            each(raw.key().name, Reading { at: timestamp, containers });
        }
        std::future::ready(())
    });
    listed.await.map(drop)
}

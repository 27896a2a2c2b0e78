//! What can be seen of podberth's own installation with the caller's RBAC permissions.

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Client;
use kube::api::{Api, ListParams, PostParams};
use serde::Serialize;

use super::kind::Need;
use super::{api, kinds, pod_metrics, published::CONFIGURATION};
use crate::k8s::Str;
use crate::policy::{API_VERSION, crd::definitions};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    pub name: Str,
    pub node: Option<Str>,
    pub is_ready: bool,
    /// The scheduler's or the kubelet's word on why it does not run.
    pub problem: Option<String>,
}

/// Each `Option` is none where the caller may not look.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installation {
    pub namespace: String,
    pub has_configuration: Option<bool>,
    pub replicas: Option<Vec<Replica>>,
    pub missing_crds: Vec<&'static str>,
    /// The kinds that podberth cannot start without, and may not list.
    pub missing_rights: Option<Vec<String>>,
    pub has_metrics_api: bool,
    /// Set if the leader's samples are too far apart for a run to count.
    pub sample_gap_seconds: Option<u64>,
}

/// The Lease that the leader holds.
pub const LEASE: &str = "podberth";
/// On that Lease, in seconds.
pub const SAMPLE_GAP: &str = "podberth.io/sample-gap";

async fn sample_gap(client: &Client, namespace: &str) -> Option<u64> {
    let lease = Api::<Lease>::namespaced(client.clone(), namespace).get(LEASE).await.ok()?;
    lease.metadata.annotations?.get(SAMPLE_GAP)?.parse().ok()
}

fn unless_forbidden<T>(outcome: kube::Result<T>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) if api::has_code(&error, 403) => Ok(None),
        Err(error) => anyhow::bail!("cannot read the cluster: {}", api::describe(&error)),
    }
}

impl Installation {
    /// `namespace` is where to look if the webhook's configuration does not say.
    pub async fn read(client: &Client, namespace: &str) -> Result<Self> {
        let configurations = Api::<MutatingWebhookConfiguration>::all(client.clone());
        let configuration = unless_forbidden(configurations.get_opt(CONFIGURATION).await)?;
        let mut entries =
            configuration.iter().flatten().flat_map(|found| found.webhooks.iter().flatten());
        let service = entries.find_map(|entry| entry.client_config.service.as_ref());
        let namespace = service.map_or(namespace, |service| &service.namespace).to_owned();
        let served = client
            .list_api_group_resources(API_VERSION)
            .await
            .map(|list| list.resources)
            .unwrap_or_default();
        let kinds = definitions().map(|definition| definition.kind);
        Ok(Self {
            has_configuration: configuration.as_ref().map(Option::is_some),
            replicas: unless_forbidden(replicas(client, &namespace).await)?,
            missing_crds: kinds
                .into_iter()
                .filter(|kind| served.iter().all(|found| found.kind != *kind))
                .collect(),
            missing_rights: unless_forbidden(missing_rights(client, &namespace).await)?,
            has_metrics_api: client
                .list_api_group_resources(pod_metrics::API_VERSION)
                .await
                .is_ok(),
            sample_gap_seconds: sample_gap(client, &namespace).await,
            namespace,
        })
    }
}

async fn replicas(client: &Client, namespace: &str) -> kube::Result<Vec<Replica>> {
    let own = ListParams::default().labels("app.kubernetes.io/name=podberth");
    let mut replicas = Vec::new();
    for raw in api::of(client, &kinds::pod::KIND, namespace).list(&own).await? {
        let Some(pod) = kinds::pod::read(raw.json()).ok().filter(|pod| !pod.finished) else {
            continue;
        };
        let status = &pod.details().status;
        let node = &pod.spec.placement.node_name;
        let whole: serde_json::Value = serde_json::from_str(raw.json()).unwrap_or_default();
        let waiting =
            whole["status"]["containerStatuses"][0]["state"]["waiting"]["reason"].as_str();
        replicas.push(Replica {
            name: raw.key().name,
            node: (!node.is_empty()).then(|| node.clone()),
            is_ready: status.is_ready,
            problem: status
                .refusal()
                .and_then(|refusal| refusal.message.clone())
                .or(waiting.map(str::to_owned)),
        });
    }
    Ok(replicas)
}

async fn missing_rights(client: &Client, namespace: &str) -> kube::Result<Vec<String>> {
    let mut missing = Vec::new();
    for kind in kinds::ALL.iter().filter(|kind| matches!(kind.need, Need::Required(_))) {
        let resource = api::resource(kind.api_version, kind.name);
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{namespace}:podberth")),
            groups: Some(vec![
                "system:serviceaccounts".to_owned(),
                format!("system:serviceaccounts:{namespace}"),
                "system:authenticated".to_owned(),
            ]),
            resource_attributes: Some(ResourceAttributes {
                group: Some(resource.group),
                resource: Some(resource.plural.clone()),
                verb: Some("list".to_owned()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = Api::<SubjectAccessReview>::all(client.clone())
            .create(&PostParams::default(), &review)
            .await?;
        if !answer.status.is_some_and(|status| status.allowed) {
            missing.push(resource.plural);
        }
    }
    Ok(missing)
}

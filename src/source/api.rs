//! Talking to the API server about the kinds that podberth reads.

use std::{borrow::Cow, error::Error, path::Path};

use anyhow::{Result, anyhow};
use axum::http::Request;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::api::{ApiResource, GroupVersionKind, ObjectMeta};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{DynamicResourceScope, Resource};
use kube::{Api, Client, Config};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::kind::Kind;
use crate::k8s::{Str, meta::Key};

pub const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// The usual kubeconfig or the in-cluster account, unless told which file or context.
pub async fn config(file: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
    let config = match (file, context) {
        (None, None) => Config::infer().await.map_err(anyhow::Error::from),
        (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(Into::into),
        (Some(file), _) => {
            async {
                Ok(Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?)
            }
            .await
        }
    };
    config.map_err(|error| match context {
        Some(name) => anyhow!("cannot use context {name}: {error}"),
        None => anyhow!("found no cluster; set KUBECONFIG, or give files with --state: {error}"),
    })
}

pub fn client(mut config: Config) -> Result<Client> {
    // A public OIDC client has no secret. kubectl then sends an empty one, and kube wants it given.
    if let Some(provider) = &mut config.auth_info.auth_provider {
        provider.config.entry("client-secret".to_owned()).or_default();
    }
    Client::try_from(config).map_err(|error| {
        // rustls gives this only as the text of a boxed error.
        if format!("{error:?}").contains("UnsupportedCertVersion") {
            return anyhow!(
                "the kubeconfig's certificate is X.509 version 1: have it reissued as version 3"
            );
        }
        error.into()
    })
}

/// An error's innermost cause, without the debug output that kube adds.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut chain = std::iter::successors(Some(error), |&error| error.source());
    let status = chain.clone().find_map(|error| match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.message.trim().to_owned()),
        // A login error keeps its outer message, or it would look like an error of the API server.
        _ if error.is::<kube::client::AuthError>() => Some(error.to_string()),
        _ => None,
    });
    status.or_else(|| chain.by_ref().last().map(ToString::to_string)).unwrap_or_default()
}

/// The API server's answer, if that is the error's cause.
pub fn status_code(error: &(dyn Error + 'static)) -> Option<u16> {
    let mut chain = std::iter::successors(Some(error), |&error| error.source());
    chain.find_map(|error| match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    })
}

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// An object as it came, so that one which podberth cannot decode breaks no list or watch.
#[derive(Clone, Debug)]
pub struct Raw {
    meta: ObjectMeta,
    json: Box<RawValue>,
}

impl Raw {
    pub fn key(&self) -> Key {
        let text = |field: &Option<String>| Str::from(field.as_deref().unwrap_or_default());
        Key { namespace: text(&self.meta.namespace), name: text(&self.meta.name) }
    }

    pub fn json(&self) -> &str {
        self.json.get()
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: NameAndVersion,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct NameAndVersion {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let NameAndVersion { name, namespace, resource_version } =
            serde_json::from_str::<Head>(json.get()).unwrap_or_default().metadata;
        Ok(Self {
            meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            json,
        })
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

pub fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// The API of a kind, in one namespace or, for an empty name, in all.
pub fn of(client: &Client, kind: &Kind, namespace: &str) -> Api<Raw> {
    of_resource(client, resource(kind.api_version, kind.name), namespace)
}

pub fn of_resource(client: &Client, resource: ApiResource, namespace: &str) -> Api<Raw> {
    match namespace {
        "" => Api::all_with(client.clone(), &resource),
        _ => Api::namespaced_with(client.clone(), namespace, &resource),
    }
}

/// Like `of`, but for another project's custom resource it uses whichever version the cluster serves.
pub async fn served(client: &Client, kind: &Kind, namespace: &str) -> kube::Result<Api<Raw>> {
    let Some(group) = kind.foreign_group() else { return Ok(of(client, kind, namespace)) };
    let request =
        Request::get(format!("/apis/{group}")).body(Vec::new()).map_err(kube::Error::HttpError)?;
    for version in client.request::<APIGroup>(request).await?.versions {
        let listed = client.list_api_group_resources(&version.group_version).await?;
        if listed.resources.iter().any(|served| served.kind == kind.name) {
            return Ok(of_resource(client, resource(&version.group_version, kind.name), namespace));
        }
    }
    Err(kube::Error::Api(Box::new(
        kube::core::Status::failure("the kind is not served", "NotFound").with_code(404),
    )))
}

//! Talking to the API server about the kinds that podberth reads.

use std::{borrow::Cow, error::Error, fmt, path::Path};

use anyhow::{Result, anyhow};
use kube::api::{ApiResource, GroupVersionKind, ListParams, ObjectMeta};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{DynamicResourceScope, Resource};
use kube::{Api, Client, Config};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::state::Pods;
use crate::cluster::object::Kind;
use crate::k8s::{Str, meta::Key};

/// Only the DaemonSet controller's pods carry this, so they can be watched without all the others.
const DAEMON_POD_LABEL: &str = "pod-template-generation";
const ON_A_NODE: &str = "spec.nodeName!=";

/// The usual kubeconfig or the in-cluster account, unless told which file or context.
pub async fn connect(file: Option<&Path>, context: Option<&str>) -> Result<Client> {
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
    let config = config.map_err(|error| {
        anyhow!("found no cluster; set KUBECONFIG, or give files with --state: {error}")
    })?;
    Ok(Client::try_from(config)?)
}

/// An error's innermost cause, without the debug output that kube adds.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut chain = std::iter::successors(Some(error), |&error| error.source());
    let status = chain.clone().find_map(|error| match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.message.trim().to_owned()),
        _ => None,
    });
    status.or_else(|| chain.by_ref().last().map(ToString::to_string)).unwrap_or_default()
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
            metadata: Identity,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, resource_version } =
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
pub fn of(client: &Client, kind: Kind, namespace: &str) -> Api<Raw> {
    let resource = resource(kind.api_version(), kind.name());
    match namespace {
        "" => Api::all_with(client.clone(), &resource),
        _ => Api::namespaced_with(client.clone(), namespace, &resource),
    }
}

/// A set of objects that is listed or watched as one.
#[derive(Clone, PartialEq)]
pub struct Feed {
    pub kind: Kind,
    pub namespace: Str,
    pub labels: String,
    pub fields: &'static str,
}

impl Feed {
    /// All but the static pods, whose namespaces are not known in advance.
    pub fn all(pods: Pods) -> Vec<Self> {
        let feed = |kind| {
            let (labels, fields) = if kind == Kind::Pod && pods == Pods::Overhead {
                (DAEMON_POD_LABEL, ON_A_NODE)
            } else {
                ("", "")
            };
            Self { kind, namespace: Str::default(), labels: labels.to_owned(), fields }
        };
        Kind::ALL.map(feed).into()
    }

    /// No selector finds mirror pods, so this takes all of a system namespace's other pods.
    pub fn static_pods(namespace: Str) -> Self {
        Self {
            kind: Kind::Pod,
            namespace,
            labels: format!("!{DAEMON_POD_LABEL}"),
            fields: ON_A_NODE,
        }
    }

    /// A page is in memory whole, so large objects come fewer at a time.
    pub fn page_size(&self) -> u32 {
        if matches!(self.kind, Kind::Node | Kind::Pod | Kind::DaemonSet) { 200 } else { 1000 }
    }
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&resource(self.kind.api_version(), self.kind.name()).plural)?;
        if self.namespace.is_empty() { Ok(()) } else { write!(f, " in {}", self.namespace) }
    }
}

/// Pages through a feed. A cluster without podberth's CRDs has none of those objects.
pub async fn list(client: &Client, feed: &Feed, mut each: impl FnMut(Raw)) -> kube::Result<()> {
    let api = of(client, feed.kind, &feed.namespace);
    let mut params =
        ListParams::default().labels(&feed.labels).fields(feed.fields).limit(feed.page_size());
    loop {
        let page = match api.list(&params).await {
            Err(error)
                if has_code(&error, 404)
                    && feed.kind.api_version() == crate::policy::API_VERSION =>
            {
                return Ok(());
            }
            page => page?,
        };
        page.items.into_iter().for_each(&mut each);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

//! Sets of objects that are listed or watched as one.

use std::fmt;

use anyhow::{Result, anyhow};
use kube::{Client, api::ListParams};

use super::api::{self, Raw};
use super::kind::{Kind, Need};
use super::{kinds, listing};
use crate::{k8s::Str, policy::API_VERSION};

/// Only the DaemonSet controller's pods carry this, so they can be watched without all the others.
const DAEMON_POD_LABEL: &str = "pod-template-generation";
const ON_A_NODE: &str = "spec.nodeName!=";

/// As kubectl's. The API server holds a page whole, though podberth does not.
const PAGE_SIZE: u32 = 500;

/// How much of a cluster a command needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// What the webhook reads. Of pods, that is daemon pods and static pods.
    Webhook,
    /// What the webhook reads, and whatever else can keep a new pod from ever starting.
    NewPods,
    Everything,
}

#[derive(Clone)]
pub struct Feed {
    pub kind: &'static Kind,
    pub namespace: Str,
    pub labels: String,
    pub fields: String,
}

impl Feed {
    pub fn whole(kind: &'static Kind) -> Self {
        let (namespace, fields) = match kind.need {
            Need::One { namespace, name } => (namespace.into(), format!("metadata.name={name}")),
            _ if kind.name == kinds::event::KIND.name => {
                (Str::default(), kinds::event::FIELDS.to_owned())
            }
            _ => Default::default(),
        };
        Self { kind, namespace, labels: String::new(), fields }
    }

    /// All but the static pods, whose namespaces are not known in advance.
    pub fn all(scope: Coverage) -> Vec<Self> {
        let mut feeds: Vec<_> = kinds::ALL.iter().map(|kind| Self::whole(kind)).collect();
        if scope != Coverage::Everything {
            let limits_new_pods = |kind: &Kind| ["PriorityClass", "CSINode"].contains(&kind.name);
            feeds.retain(|feed| {
                feed.kind.is_watched() || scope == Coverage::NewPods && limits_new_pods(feed.kind)
            });
            for feed in feeds.iter_mut().filter(|feed| feed.is_of_pods()) {
                feed.labels = DAEMON_POD_LABEL.to_owned();
                feed.fields = ON_A_NODE.to_owned();
            }
        }
        feeds
    }

    /// No selector finds mirror pods, so this takes all of a system namespace's other pods.
    pub fn static_pods(namespace: Str) -> Self {
        let labels = format!("!{DAEMON_POD_LABEL}");
        Self { kind: &kinds::pod::KIND, namespace, labels, fields: ON_A_NODE.to_owned() }
    }

    pub fn is_of_pods(&self) -> bool {
        self.kind.name == kinds::pod::KIND.name
    }

    pub fn params(&self) -> ListParams {
        ListParams::default().labels(&self.labels).fields(&self.fields).limit(PAGE_SIZE)
    }

    /// Lists the feed's objects page by page. A custom resource whose CRD is not installed has no objects.
    /// Returns the refusal if RBAC forbids the list and the kind is optional.
    pub async fn list(&self, client: &Client, mut each: impl FnMut(Raw)) -> Result<Option<String>> {
        let api = match api::served(client, self.kind, &self.namespace).await {
            Err(error) if api::has_code(&error, 404) => return Ok(None),
            api => api.map_err(|error| anyhow!("cannot list {self}: {}", api::describe(&error)))?,
        };

        let is_required = matches!(self.kind.need, Need::Required(_));
        let take = |raw| {
            each(raw);
            std::future::ready(())
        };
        match listing::list(client, api.resource_url(), self.params(), take).await {
            Ok(_) => Ok(None),
            Err(error)
                if api::has_code(&error, 404)
                    && (!is_required || self.kind.api_version == API_VERSION) =>
            {
                Ok(None)
            }
            Err(error) if api::has_code(&error, 403) && !is_required => {
                Ok(Some(format!("{self} may not be listed, so they are not judged")))
            }
            Err(error) => Err(anyhow::Error::new(ListError {
                feed: self.to_string(),
                cause: api::describe(&error),
                is_forbidden: api::has_code(&error, 403),
            })),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot list {feed}: {cause}")]
pub struct ListError {
    feed: String,
    cause: String,
    pub is_forbidden: bool,
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&api::resource(self.kind.api_version, self.kind.name).plural)?;
        if self.namespace.is_empty() { Ok(()) } else { write!(f, " in {}", self.namespace) }
    }
}

//! Shares one certificate among the replicas through a Secret, and keeps `caBundle` current.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::timeout;
use tracing::{debug, info, warn};

use super::{FIELD_MANAGER, lost_a_race, patch_params, post_params};
use crate::source::{api, api::ADMISSION, watch::follow_one};
use crate::tls::authority::{CertificateSpec, Keyring};
use crate::tls::identity::Identity;

const CONFIGURATION_KINDS: [&str; 2] =
    ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
const RETRY: Duration = Duration::from_secs(1);

pub struct CertificateReconciler {
    pub client: Client,
    pub namespace: String,
    pub secret: String,
    /// The name of the mutating and of the validating configuration.
    pub configuration: String,
    pub spec: CertificateSpec,
    pub identity: Arc<Identity>,
}

impl CertificateReconciler {
    pub async fn run(self) -> Result<()> {
        let configurations = CONFIGURATION_KINDS.map(|kind| {
            follow_one(&self.client, &api::resource(ADMISSION, kind), "", &self.configuration)
        });
        let secret =
            follow_one(&self.client, &api::resource("v1", "Secret"), &self.namespace, &self.secret);
        let mut changes = stream::select_all(configurations.into_iter().chain([secret]));

        let shortest_life = self.spec.leaf_lifetime.min(self.spec.ca_lifetime);
        let period = (shortest_life / 20).min(Duration::from_secs(60));
        let mut in_use = Keyring::default();
        loop {
            let outcome = timeout(Duration::from_secs(20), self.reconcile(&mut in_use)).await;
            let pause = match outcome.context("the API server does not answer").flatten() {
                Ok(()) => period,
                Err(error)
                    if error.downcast_ref().is_some_and(|error| api::has_code(error, 409)) =>
                {
                    debug!("another replica wrote the certificate first");
                    RETRY / 10
                }
                Err(error) => {
                    warn!(
                        cause = api::describe(error.as_ref()),
                        "cannot keep the certificate current"
                    );
                    RETRY
                }
            };
            let _ = timeout(pause, changes.next()).await;
            // Pause, so that a tool that keeps resetting caBundle cannot cause a tight loop of writes.
            tokio::time::sleep(RETRY / 10).await;
            while let Some(Some(_)) = changes.next().now_or_never() {}
        }
    }

    async fn reconcile(&self, in_use: &mut Keyring) -> Result<()> {
        // Read before the Secret, so that a write based on an outdated bundle fails its version check.
        let mut configurations = Vec::new();
        for kind in CONFIGURATION_KINDS {
            let api = Api::<DynamicObject>::all_with(
                self.client.clone(),
                &api::resource(ADMISSION, kind),
            );
            configurations
                .extend(api.get_opt(&self.configuration).await?.map(|object| (api, object)));
        }
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let mut secret = self.secret(&secrets).await?;
        let data = secret.data.get_or_insert_default();
        let stored =
            Keyring::from_entries(|name| String::from_utf8(data.get(name)?.0.clone()).ok());

        // If a deploy tool has emptied the Secret, refill it with the certificates in
        // use, so that nothing breaks.
        let base = if stored == Keyring::default() { &*in_use } else { &stored };
        let is_published = configurations.iter().all(|(_, object)| has_bundle(object, base));
        let keyring = base.renewed(&self.spec, jiff::Timestamp::now().as_second(), is_published)?;
        if keyring != stored {
            for (name, text) in keyring.to_entries() {
                match text.is_empty() {
                    true => data.remove(name),
                    false => data.insert(name.to_owned(), ByteString(text.into_bytes())),
                };
            }
            secrets.replace(&self.secret, &post_params(), &secret).await?;
            info!(secret = self.secret, "wrote the certificate");
        }
        // The bundle goes first, so that a replica is not ready before the API server trusts it.
        let published = self.publish(&configurations, &keyring).await;
        if keyring != *in_use {
            self.identity.set(&keyring.leaf)?;
            *in_use = keyring;
        }
        published
    }

    async fn secret(&self, secrets: &Api<Secret>) -> kube::Result<Secret> {
        if let Some(secret) = secrets.get_opt(&self.secret).await? {
            return Ok(secret);
        }
        // Unlike a POST, an apply names the object, so RBAC can allow creating this one alone.
        let empty =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.secret}});
        secrets.patch(&self.secret, &PatchParams::apply(FIELD_MANAGER), &Patch::Apply(empty)).await
    }

    async fn publish(
        &self,
        configurations: &[(Api<DynamicObject>, DynamicObject)],
        keyring: &Keyring,
    ) -> Result<()> {
        let bundle = BASE64_STANDARD.encode(keyring.bundle());
        for (api, object) in
            configurations.iter().filter(|(_, object)| !has_bundle(object, keyring))
        {
            // Patch only caBundle. AKS rewrites other fields, and each side would keep
            // undoing the other's writes.
            let entry = |webhook: &Value| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}});
            let patch = json!({
                "metadata": {"resourceVersion": object.resource_version()},
                "webhooks": webhooks(object).map(entry).collect::<Value>(),
            });
            match api.patch(&self.configuration, &patch_params(), &Patch::Strategic(patch)).await {
                // The change that won is seen by the watch, and starts another round.
                Err(error) if lost_a_race(&error) => {}
                outcome => {
                    outcome.map(|_| info!(configuration = self.configuration, "set caBundle"))?
                }
            }
        }
        Ok(())
    }
}

fn webhooks(configuration: &DynamicObject) -> impl Iterator<Item = &Value> {
    configuration.data["webhooks"].as_array().into_iter().flatten()
}

fn has_bundle(configuration: &DynamicObject, keyring: &Keyring) -> bool {
    let bundle = BASE64_STANDARD.encode(keyring.bundle());
    webhooks(configuration).all(|webhook| webhook["clientConfig"]["caBundle"] == bundle)
}

//! The options that say which cluster a command is about.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use kube::config::Kubeconfig;
use serde::de::{DeserializeOwned, IgnoredAny};
use strum::VariantNames;

use super::{decision_flags::DecisionFlags, page::remark, progress};
use crate::machine::reservation::Provider;
use crate::report::question::Question;
use crate::schedule::uncertainty::NO_POOLS;
use crate::source::feed::{Coverage, ListError};
use crate::source::question::{self, NoAnswer};
use crate::source::state::{Loader, State};
use crate::source::{api, catalogue};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    /// Read the cluster from this file or folder of Kubernetes YAML or JSON (repeatable)
    #[arg(long, value_name = "PATH")]
    pub state: Vec<PathBuf>,
    /// Lay these objects over the cluster, to try a policy or shape before applying it (repeatable)
    #[arg(long, value_name = "PATH")]
    pub with: Vec<PathBuf>,
    /// The kubeconfig to use in place of the usual one
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    pub context: Vec<String>,
    #[command(flatten)]
    pub flags: DecisionFlags,
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ListError>().is_some_and(|error| error.is_forbidden)
}

impl ClusterOptions {
    pub fn is_live(&self) -> Result<bool> {
        ensure!(
            self.state.is_empty() || self.kubeconfig.is_none(),
            "--state reads no live cluster: to lay files over one, give them with --with"
        );
        let is_one = self.context.len() + usize::from(!self.state.is_empty()) <= 1;
        ensure!(is_one, "this command reads one cluster: give either --state or one --context");
        Ok(self.state.is_empty())
    }

    pub fn names_a_cluster(&self) -> bool {
        !self.state.is_empty()
            || !self.context.is_empty()
            || self.kubeconfig.is_some()
            || !self.with.is_empty()
    }

    pub async fn config(&self) -> Result<kube::Config> {
        api::config(self.kubeconfig.as_deref(), self.context.first().map(String::as_str)).await
    }

    pub fn context_name(&self) -> String {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let current = file.ok().and_then(|file| file.current_context);
        self.context.first().cloned().or(current).unwrap_or_else(|| "in-cluster".to_owned())
    }

    pub async fn connect(&self) -> Result<kube::Client> {
        api::client(self.config().await?)
    }

    /// Reads the cluster, and says what could not be read.
    pub fn load(&self, scope: Coverage) -> Result<State> {
        let state = self.read(scope)?;
        state.skipped.iter().for_each(remark);
        if state.view.fleet.variants.is_empty() {
            remark(format_args!("{NO_POOLS}, so no pod's size is judged"));
        }
        Ok(state)
    }

    /// None for a user who has the rights of a namespace, and not of the cluster.
    pub fn load_if_allowed(&self, scope: Coverage) -> Result<Option<State>> {
        match self.load(scope) {
            Err(error) if self.with.is_empty() && is_forbidden(&error) => {
                remark(
                    "you may not list the cluster, so this is podberth's answer for your namespace: it leaves out other projects' pools and pods",
                );
                Ok(None)
            }
            state => state.map(Some),
        }
    }

    /// The cluster with its SizeRecords or, for a member of `namespace`, that namespace alone.
    pub fn load_records(&self, namespace: Option<&str>) -> Result<State> {
        let error = match self.read(Coverage::Everything) {
            Ok(state) => {
                if !state
                    .workloads
                    .size_records
                    .keys()
                    .any(|key| Some(key.namespace.as_str()) == namespace)
                {
                    state.pods_in(namespace)?;
                }
                return Ok(state);
            }
            Err(error) if is_forbidden(&error) => error,
            Err(error) => return Err(error),
        };
        let namespace =
            namespace.with_context(|| format!("give a namespace of yours with -n: {error}"))?;
        remark(
            "you may not list the cluster, so its nodes and an administrator's policies are left out",
        );
        let mut loader = Loader::new(&self.flags.settings(), Coverage::Everything);
        runtime()?
            .block_on(async { loader.add_namespace(&self.connect().await?, namespace).await })?;
        Ok(loader.finish(namespace))
    }

    /// Asks the webhook about a namespace, which is the kubeconfig's if none is given.
    pub fn ask<T: DeserializeOwned>(&self, namespace: Option<&str>, asked: &Question) -> Result<T> {
        runtime()?.block_on(async {
            let client = self.connect().await?;
            Ok(question::ask(&client, namespace.unwrap_or(client.default_namespace()), asked)
                .await??)
        })
    }

    /// Why a live cluster's webhook does not answer, if it does not.
    pub fn probe(&self, state: &State) -> Result<Option<NoAnswer>> {
        if !self.is_live()? {
            return Ok(None);
        }
        let namespace = state.view.rules.settings.own_namespace();
        if !state.view.rules.namespaces.contains_key(namespace) {
            return Ok(Some(NoAnswer::NotAsked));
        }
        runtime()?.block_on(async {
            Ok(question::ask::<IgnoredAny>(&self.connect().await?, namespace, &Question::Status)
                .await?
                .err())
        })
    }

    pub fn read(&self, scope: Coverage) -> Result<State> {
        let mut loader = Loader::new(&catalogue::added_to(&self.flags.settings())?, scope);
        let mut default_namespace = "default".to_owned();
        if self.is_live()? {
            runtime()?.block_on(async {
                let client = self.connect().await?;
                client.default_namespace().clone_into(&mut default_namespace);
                loader.add_cluster(&client, progress::of_listing()).await
            })?;
        }
        loader.add_paths(&self.state)?;
        loader.add_paths(&self.with)?;
        Ok(loader.finish(&default_namespace))
    }
}

/// How a command that understood its input ended.
#[derive(Clone, Copy, PartialEq)]
pub enum ExitStatus {
    Fine,
    /// A pod was denied or a test failed.
    Negative,
}

impl ExitStatus {
    pub fn fine_if(is_fine: bool) -> Self {
        if is_fine { Self::Fine } else { Self::Negative }
    }
}

pub fn duration(text: &str) -> Result<Duration> {
    let span: jiff::Span =
        text.parse().ok().context("write a number and a unit, such as 5s, 12h or 90d")?;
    let duration =
        Duration::try_from(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?)?;
    ensure!(duration.as_secs() <= 36_500 * 86_400, "the limit is 36500d");
    Ok(duration)
}

pub fn provider() -> impl TypedValueParser<Value = Provider> {
    PossibleValuesParser::new(Provider::VARIANTS).try_map(|name| name.parse())
}

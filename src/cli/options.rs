//! The options that say which cluster a command is about.

use std::path::PathBuf;

use anyhow::Result;

use super::page::remark;
use crate::cluster::settings::Settings;
use crate::source::feed::Scope;
use crate::source::state::{Loader, State};
use crate::source::{api, catalogue};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    /// Read the cluster from this file or folder of Kubernetes YAML or JSON (repeatable)
    #[arg(long, value_name = "PATH")]
    pub state: Vec<PathBuf>,
    /// The kubeconfig to use in place of the usual one
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    pub context: Vec<String>,
    #[command(flatten)]
    pub settings: Settings,
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

impl ClusterOptions {
    pub fn is_live(&self) -> Result<bool> {
        let is_one = self.context.len() + usize::from(!self.state.is_empty()) <= 1;
        anyhow::ensure!(
            is_one,
            "this command reads one cluster: give either --state or one --context"
        );
        Ok(self.state.is_empty())
    }

    pub async fn connect(&self) -> Result<kube::Client> {
        api::connect(self.kubeconfig.as_deref(), self.context.first().map(String::as_str)).await
    }

    pub fn load(&self, scope: Scope) -> Result<State> {
        let mut loader = Loader::new(&catalogue::added_to(&self.settings)?, scope);
        let state = if self.is_live()? {
            runtime()?.block_on(async {
                let client = self.connect().await?;
                loader.add_cluster(&client).await?;
                anyhow::Ok(loader.finish(client.default_namespace()))
            })?
        } else {
            loader.add_paths(&self.state)?;
            loader.finish("default")
        };
        state.skipped.iter().for_each(remark);
        if state.view.fleet.pools.is_empty() {
            remark("the cluster's state has no node and no shape, so no pod's size is judged");
        }
        Ok(state)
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

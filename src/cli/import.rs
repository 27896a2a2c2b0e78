//! `podberth import`

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use super::page::{self, remark};
use crate::k8s::{json::decode_value, names::check_key};
use crate::policy::API_VERSION;
use crate::source::documents;

const SETTING: &str = "spec.notebookController.notebookTolerationSettings";

#[derive(clap::Subcommand)]
pub enum Import {
    /// Open Data Hub's global notebook toleration
    Odh {
        /// An OdhDashboardConfig; - is standard input
        file: PathBuf,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TolerationSettings {
    enabled: bool,
    #[serde(default)]
    key: String,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let Self::Odh { file } = self;
        let documents = documents::read(&file)?.documents;
        let config = documents.iter().find(|document| document.kind == "OdhDashboardConfig");
        let config = config
            .with_context(|| format!("{}: there is no OdhDashboardConfig here", file.display()))?;
        let at_fault = |cause| config.error(format!("{SETTING}: {cause}"));
        let written = &config.value()?["spec"]["notebookController"]["notebookTolerationSettings"];
        let settings: Option<TolerationSettings> = decode_value(written).map_err(at_fault)?;
        let Some(TolerationSettings { enabled: true, key }) = settings else {
            remark(format_args!("{SETTING} is not enabled, so no policy is needed"));
            return Ok(());
        };
        check_key(&key).map_err(at_fault)?;
        page::emit_yaml([json!({
            "apiVersion": API_VERSION,
            "kind": "ClusterPodPolicy",
            "metadata": {"name": "odh-notebooks"},
            "spec": {
                "namespaceSelector": {},
                "podSelector": {"matchExpressions": [{"key": "notebook-name", "operator": "Exists"}]},
                "tolerations": [{"key": key, "operator": "Exists", "effect": "NoSchedule"}],
            },
        })])
    }
}

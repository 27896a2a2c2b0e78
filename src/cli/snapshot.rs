//! `podberth snapshot`

use anyhow::Result;
use serde_json::Value;

use super::options::{ClusterOptions, runtime};
use super::page::{self, remark};
use crate::source::{catalogue, feed::Coverage, snapshot, state::Loader};

#[derive(Clone, Copy, clap::ValueEnum)]
enum SnapshotOutput {
    Yaml,
    Json,
}

#[derive(clap::Args)]
pub struct SnapshotArgs {
    /// What to print
    #[arg(short, long, default_value = "yaml")]
    output: SnapshotOutput,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl SnapshotArgs {
    /// Nothing is printed until all is read: half a snapshot would pass for a smaller cluster.
    pub fn run(self) -> Result<()> {
        let (mut snapshot, settings) = if self.cluster.is_live()? {
            runtime()?.block_on(async {
                let client = self.cluster.connect().await?;
                let mut loader = Loader::new(
                    &catalogue::added_to(&self.cluster.flags.settings())?,
                    Coverage::Webhook,
                );
                let settings = loader.add_webhook_settings(&client).await?;
                loader.finish("default").skipped.iter().for_each(remark);
                anyhow::Ok((
                    snapshot::Snapshot::of_cluster(
                        &client,
                        &settings,
                        super::progress::of_listing(),
                    )
                    .await?,
                    settings,
                ))
            })?
        } else {
            let settings = self.cluster.load(Coverage::Webhook)?.view.rules.settings;
            (snapshot::Snapshot::of_files(&self.cluster.state, &settings)?, settings)
        };
        // These come last, so that on loading they replace the objects of the same name.
        snapshot.items.extend(snapshot::Snapshot::of_files(&self.cluster.with, &settings)?.items);
        snapshot.skipped.iter().for_each(remark);
        let items = &snapshot.items;
        match self.output {
            SnapshotOutput::Json => {
                let heading = snapshot.heading(&settings).to_string();
                let items: Vec<_> = items.iter().map(|item| item.get()).collect();
                page::emit(&format!(
                    "{},\"items\":[\n{}\n]}}\n",
                    &heading[..heading.len() - 1],
                    items.join(",\n")
                ))
            }
            SnapshotOutput::Yaml => {
                page::emit(&(page::yaml(&snapshot.heading(&settings))? + "items:\n"))?;
                items.iter().try_for_each(|item| {
                    page::emit(&page::yaml(&[serde_json::from_str::<Value>(item.get())?])?)
                })
            }
        }
    }
}

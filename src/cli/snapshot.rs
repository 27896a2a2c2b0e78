//! `podberth snapshot`

use std::io::{IsTerminal, Write};

use anyhow::{Result, anyhow};
use serde_json::{Value, value::RawValue};

use super::options::{ClusterOptions, runtime};
use super::page::{self, remark};
use crate::cluster::object::{Kind, Object};
use crate::k8s::meta::Key;
use crate::source::api::{self, Feed};
use crate::source::state::{Pods, identify};
use crate::source::{documents, snapshot};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Yaml,
    Json,
}

#[derive(clap::Args)]
pub struct Snapshot {
    /// What to print
    #[arg(short, long, default_value = "yaml")]
    output: Output,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl Snapshot {
    /// Nothing is printed until all is read: half a snapshot would pass for a smaller cluster.
    pub fn run(self) -> Result<()> {
        let items =
            if self.cluster.is_live()? { runtime()?.block_on(self.list())? } else { self.read()? };
        match self.output {
            Output::Json => {
                let heading = snapshot::heading().to_string();
                let items: Vec<_> = items.iter().map(|item| item.get()).collect();
                page::emit(&format!(
                    "{},\"items\":[\n{}\n]}}\n",
                    &heading[..heading.len() - 1],
                    items.join(",\n")
                ))
            }
            Output::Yaml => {
                page::emit(&(page::yaml(&snapshot::heading())? + "items:\n"))?;
                items.iter().try_for_each(|item| {
                    page::emit(&page::yaml(&[serde_json::from_str::<Value>(item.get())?])?)
                })
            }
        }
    }

    fn trim(&self, kind: Kind, key: &Key, json: &str) -> Result<Box<RawValue>> {
        let decoded =
            Object::decode(kind, key, json, &self.cluster.settings).map_err(anyhow::Error::msg)?;
        Ok(serde_json::value::to_raw_value(&snapshot::trim(
            kind,
            serde_json::from_str(json)?,
            &decoded,
        ))?)
    }

    fn read(&self) -> Result<Vec<Box<RawValue>>> {
        self.cluster.load(Pods::Overhead)?;
        let mut items = Vec::new();
        for path in &self.cluster.state {
            for file in documents::files_in(path)? {
                for document in documents::read(&file)?.documents {
                    if let Some((kind, key)) = identify(&document)? {
                        items.push(self.trim(kind, &key, &document.json)?);
                    }
                }
            }
        }
        Ok(items)
    }

    async fn list(&self) -> Result<Vec<Box<RawValue>>> {
        let client = self.cluster.connect().await?;
        let shows_progress = std::io::stderr().is_terminal();
        let progress =
            |text: &str| drop(shows_progress.then(|| write!(std::io::stderr(), "\r\x1b[2K{text}")));
        let mut items = Vec::new();
        for feed in Feed::all(Pods::All) {
            let mut count = 0;
            let listed = api::list(&client, &feed, |raw| {
                match self.trim(feed.kind, &raw.key(), raw.json()) {
                    Ok(item) => items.push(item),
                    Err(cause) => remark(format_args!(
                        "{} {} is skipped: {cause}",
                        feed.kind.name(),
                        raw.key()
                    )),
                }
                if count % feed.page_size() == 0 {
                    progress(&format!("Reading {feed}: {count}"));
                }
                count += 1;
            });
            let listed = listed.await;
            progress("");
            listed.map_err(|error| anyhow!("cannot list {feed}: {}", api::describe(&error)))?;
        }
        Ok(items)
    }
}

//! `podberth import`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::page::{self, count, remark};
use crate::import::{self, odh};
use crate::source::{catalogue, documents};

#[derive(clap::Subcommand)]
pub enum Import {
    /// NodeShapes from the output of az, gcloud, aws eks or terraform show -json, or an eksctl file
    Pools {
        /// The files; - is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// More instance types, as `aws`, `az` or `gcloud` lists them in JSON (repeatable)
        #[arg(long, value_name = "FILE")]
        catalog: Vec<PathBuf>,
    },
    /// Policies from Open Data Hub's notebook toleration and HardwareProfiles
    Odh {
        /// An OdhDashboardConfig, HardwareProfiles, or both; - is standard input
        file: PathBuf,
    },
}

impl Import {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Pools { files, catalog } => pools(&files, &catalog),
            Self::Odh { file } => policies(&file),
        }
    }
}

fn pools(files: &[PathBuf], catalog: &[PathBuf]) -> Result<()> {
    let catalogue = catalogue::read(catalog)?;
    let mut shapes = BTreeMap::new();
    let mut failed = 0;
    for file in files {
        let pools: Vec<_> = documents::values(file)?.iter().flat_map(import::pools).collect();
        ensure!(
            !pools.is_empty(),
            "{}: there is no node pool here; give the JSON of az, gcloud, aws eks describe-nodegroup or terraform show, or an eksctl file",
            file.display()
        );
        for pool in pools {
            let made = pool.shapes(&catalogue).unwrap_or_else(|cause| {
                remark(format_args!("{}: pool {} is left out: {cause}", file.display(), pool.name));
                failed += 1;
                Vec::new()
            });
            for shape in made {
                let known = shapes
                    .entry(shape["metadata"]["name"].to_string())
                    .or_insert_with(|| shape.clone());
                ensure!(
                    *known == shape,
                    "{}: two pools are named {}; import one cluster at a time",
                    file.display(),
                    pool.name
                );
            }
        }
    }
    page::emit_yaml(shapes.values())?;
    ensure!(
        failed == 0,
        "{} could not be imported; write a NodeShape for each",
        count(failed, "pool")
    );
    Ok(())
}

fn policies(file: &Path) -> Result<()> {
    let mut documents = documents::read(file)?.documents;
    documents.retain(|document| {
        ["OdhDashboardConfig", "HardwareProfile"].contains(&document.kind.as_str())
    });
    ensure!(
        !documents.is_empty(),
        "{}: there is no OdhDashboardConfig or HardwareProfile here",
        file.display()
    );
    let mut policies = Vec::new();
    for document in &documents {
        let object = document.value()?;
        let key = &document.key;
        if document.kind == "OdhDashboardConfig" {
            policies
                .extend(odh::of_dashboard_config(&object).map_err(|cause| document.error(cause))?);
            continue;
        }
        let has_namesake =
            documents.iter().any(|other| other.key.name == key.name && other.key != *key);
        let name = if has_namesake {
            format!("odh-{}-{}", key.namespace, key.name)
        } else {
            format!("odh-{}", key.name)
        };
        if let Some(policy) =
            odh::of_hardware_profile(&name, &object).map_err(|cause| document.error(cause))?
        {
            remark(format_args!(
                "for a project's notebooks to get profile {key}: kubectl label namespace NAME podberth.io/policy={name}"
            ));
            policies.push(policy);
        }
    }
    if policies.is_empty() {
        remark(format_args!(
            "{} is not enabled, and no HardwareProfile here places a pod; `kubectl get hardwareprofiles -A -o yaml` lists them",
            odh::SETTING
        ));
    }
    page::emit_yaml(policies)
}

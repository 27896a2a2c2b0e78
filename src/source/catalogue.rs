//! Reads `--catalog` files.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, ensure};

use super::documents;
use crate::cluster::settings::Settings;
use crate::machine::catalogue::{self, Catalogue};

pub fn read(paths: &[PathBuf]) -> Result<Catalogue> {
    let mut types = Vec::new();
    for path in paths {
        let before = types.len();
        let name = path.display();
        for output in documents::values(path)? {
            types.extend(catalogue::read(&output).map_err(|cause| anyhow!("{name}: {cause}"))?);
        }
        ensure!(
            types.len() > before,
            "{name}: there is no instance type here; give the JSON of `aws ec2 describe-instance-types`, `az vm list-skus` or `gcloud compute machine-types list`"
        );
    }
    Ok(Catalogue::with(types))
}

/// The settings, with the types of the files that they name.
pub fn added_to(settings: &Settings) -> Result<Settings> {
    Ok(Settings { catalogue: Arc::new(read(&settings.catalog_files)?), ..settings.clone() })
}

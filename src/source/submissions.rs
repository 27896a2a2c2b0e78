//! Finds the pods in files.

use std::path::Path;

use anyhow::{Result, ensure};

use super::documents::{self, Document};
use crate::simulate::submission::Submission;

pub fn in_documents(documents: &[Document]) -> Result<Vec<Submission>> {
    let mut found = Vec::new();
    for document in documents {
        found.extend(Submission::of(document.value()?).map_err(|cause| document.error(cause))?);
    }
    Ok(found)
}

/// At least one of the paths must have a pod.
pub fn in_paths(paths: &[impl AsRef<Path>]) -> Result<Vec<Submission>> {
    let mut found = Vec::new();
    for path in paths {
        for file in documents::files_in(path.as_ref())? {
            found.extend(in_documents(&documents::read(&file)?.documents)?);
        }
    }
    let names: Vec<_> = paths.iter().map(|path| path.as_ref().display().to_string()).collect();
    ensure!(
        !found.is_empty(),
        "{}: there is no Pod, workload or AdmissionReview here",
        names.join(", ")
    );
    Ok(found)
}

//! Reads a folder such as a support bundle, which holds other files besides Kubernetes objects.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use regex_lite::Regex;

use super::documents::{self, File};

/// Reads a file, or each file below a folder. A file in a folder that cannot be read is passed over if it
/// names no kind, is an error if it may hold a policy, and otherwise goes to `on_unreadable`.
pub fn read(
    path: &Path,
    mut on_unreadable: impl FnMut(Error) -> Result<()>,
) -> Result<Vec<(PathBuf, File)>> {
    if !path.is_dir() {
        return Ok(vec![(path.to_owned(), documents::read(path)?)]);
    }
    let any_kind = Regex::new(r#"(?i)(apiVersion|kind)["']?\s*:"#)?;
    let policy_kind = Regex::new(r"(?i)kind\W+(\w*PodPolicy|Namespace)")?;
    let mut files = Vec::new();
    for path in files_in(path)? {
        match documents::read(&path) {
            Ok(file) => files.push((path, file)),
            Err(error) => {
                let Ok(bytes) = documents::bytes_of(&path) else { return Err(error) };
                let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                if policy_kind.is_match(&text) {
                    return Err(error);
                } else if any_kind.is_match(&text) {
                    on_unreadable(error)?;
                }
            }
        }
    }
    Ok(files)
}

/// The YAML and JSON files below a folder, in order.
fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    // Hidden entries include the second copy of each file in a mounted ConfigMap.
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible)
    {
        let entry = entry?;
        let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        if entry.file_type().is_file()
            && ["yaml", "yml", "json"].iter().any(|known| extension == *known)
        {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

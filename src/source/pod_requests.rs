//! Finds the pods in files, and the objects that may create pods which no template describes.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::documents::{Document, File};
use super::folder;
use crate::k8s::{Str, json::decode_value, volume::ClaimDetails};
use crate::simulate::operators::{beyond_templates, may_make_pods};
use crate::simulate::pod_request::PodRequest;

/// Kinds that change a decision once they are applied.
const SETTINGS: [&str; 6] =
    ["SizeRecord", "Namespace", "LimitRange", "ClusterPodPolicy", "PodPolicy", "NodeShape"];

#[derive(Default)]
pub struct Found {
    pub pods: Vec<PodRequest>,
    /// A line for each object that may make pods which no template describes.
    pub skipped: Vec<String>,
    /// The files that have a namespace, a policy or the like, each with one such object.
    pub settings: Vec<(PathBuf, String)>,
    /// Claims that are applied together with the pods.
    claims: Vec<(Str, ClaimDetails)>,
}

impl Found {
    fn add(&mut self, document: &Document) -> Result<()> {
        let object = document.value()?;
        let pods = PodRequest::of(&object).map_err(|cause| document.error(cause))?;
        if pods.is_empty() && may_make_pods(&object) {
            self.skipped.push(format!(
                "{} {} is not judged: it may make pods, and has no pod template",
                document.kind, document.key
            ));
        } else if !pods.is_empty()
            && let Some(kind) = beyond_templates(&object)
        {
            self.skipped.push(format!(
                "{} {} is not judged in full: the pods of a {kind} do not follow from its pod templates alone",
                document.kind, document.key
            ));
        }
        if document.kind == "PersistentVolumeClaim" {
            let claim = decode_value(&object).map_err(|cause| document.error(cause))?;
            self.claims.push((document.key.name.clone(), claim));
        }
        self.pods.extend(pods);
        Ok(())
    }

    pub fn in_documents(documents: &[Document]) -> Result<Self> {
        let mut found = Self::default();
        documents.iter().try_for_each(|document| found.add(document))?;
        Ok(found)
    }

    pub fn in_paths(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut found = Self::default();
        for path in paths {
            for (file, File { documents, .. }) in folder::read(path.as_ref(), Err)? {
                documents.iter().try_for_each(|document| found.add(document))?;
                let setting =
                    documents.iter().find(|document| SETTINGS.contains(&document.kind.as_str()));
                found.settings.extend(
                    setting.map(|document| (file, format!("{} {}", document.kind, document.key))),
                );
            }
        }
        for PodRequest { pod, .. } in &mut found.pods {
            let own: Vec<_> = found
                .claims
                .iter()
                .filter(|(name, _)| pod.spec.claims.contains(name))
                .cloned()
                .collect();
            pod.details_mut().claim_templates.extend(own);
        }
        Ok(found)
    }

    pub fn with_a_pod(self, paths: &[impl AsRef<Path>]) -> Result<Self> {
        let names: Vec<_> = paths.iter().map(|path| path.as_ref().display().to_string()).collect();
        let skipped: String = self.skipped.iter().map(|line| format!("; {line}")).collect();
        ensure!(
            !self.pods.is_empty(),
            "{}: there is no Pod, workload or AdmissionReview here{skipped}",
            names.join(", ")
        );
        Ok(self)
    }
}

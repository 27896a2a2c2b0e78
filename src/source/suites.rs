//! Reads test suites, with the state and the pods that they name, and has them run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::documents::{Document, SUITE_KIND};
use super::{catalogue, feed::Coverage, kinds::identify, pod_requests::Found, state::Loader};
use crate::cluster::settings::Settings;
use crate::k8s::json::decode;
use crate::simulate::pod_request::PodRequest;
use crate::suite::format::{Case, Suite};
use crate::suite::results::{Results, SuiteResult};

pub struct Runner<'a> {
    pub settings: &'a Settings,
    /// Text that a case's name, or its suite's, must contain.
    pub filter: &'a str,
    pub results: Results,
    /// What the suites' states hold that the webhook would skip.
    pub skipped: Vec<String>,
}

impl Runner<'_> {
    pub fn run_path(&mut self, path: &Path) -> Result<()> {
        let suites = suites_in(path)?;
        ensure!(!suites.is_empty(), "{}: there is no {SUITE_KIND} here", path.display());
        suites.iter().try_for_each(|(file, document)| self.run_suite(file, document))
    }

    fn run_suite(&mut self, file: &Path, document: &Document) -> Result<()> {
        let mut suite = decode::<Suite>(&document.json).map_err(|cause| document.error(cause))?;
        suite.check().map_err(|cause| document.error(cause))?;
        if !document.key.name.contains(self.filter) {
            suite.cases.retain(|case| case.name.contains(self.filter));
        }
        if suite.cases.is_empty() {
            return Ok(());
        }
        let folder = file.parent().unwrap_or(Path::new(""));
        let settings =
            suite.settings(self.settings.clone(), folder).map_err(|cause| document.error(cause))?;
        let mut loader = Loader::new(&catalogue::added_to(&settings)?, Coverage::Webhook);
        let paths: Vec<_> = suite.state.iter().map(|path| folder.join(path)).collect();
        loader.add_paths(&paths).with_context(|| format!("{document}: state"))?;
        let state = loader.finish("default");
        self.skipped.extend(state.skipped);
        self.results.expect_policies_of(&state.view);

        let mut cases = Vec::new();
        for case in &suite.cases {
            let result = pods_of(case, folder, &mut self.results.not_judged)
                .and_then(|pods| self.results.run(case, pods, &state.view));
            cases.push(result.with_context(|| format!("{document}: case {:?}", case.name))?);
        }
        let name = match document.key.name.as_str() {
            "" => file.display().to_string(),
            name => format!("{name} ({})", file.display()),
        };
        self.results.suites.push(SuiteResult { name, cases });
        Ok(())
    }
}

fn pods_of(case: &Case, folder: &Path, skipped: &mut Vec<String>) -> Result<Vec<PodRequest>> {
    if let Some(file) = &case.file {
        let paths = [folder.join(file)];
        let found = Found::in_paths(&paths)?.with_a_pod(&paths)?;
        skipped.extend(found.skipped.iter().map(|line| format!("{}: {line}", file.display())));
        return Ok(found.pods);
    }
    let mut object = case.object.clone().unwrap_or_default();
    object.entry("kind").or_insert("Pod".into());
    let pods = PodRequest::of(&object.into()).map_err(|cause| anyhow!("object: {cause}"))?;
    ensure!(
        !pods.is_empty(),
        "object is no Pod, workload or AdmissionReview, and has no pod template"
    );
    Ok(pods)
}

fn suites_in(path: &Path) -> Result<Vec<(PathBuf, Document)>> {
    let mut suites = Vec::new();
    for (file, read) in super::folder::read(path, Err)? {
        for document in read.documents {
            if document.kind == SUITE_KIND {
                suites.push((file.clone(), document));
            } else if document.api_version.starts_with(crate::policy::GROUP) {
                // A suite with a misspelt kind must not be passed over.
                identify(&document)?;
            }
        }
    }
    Ok(suites)
}

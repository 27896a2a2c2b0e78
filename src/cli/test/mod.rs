//! `podberth test`

mod results;
mod suite;
mod verify;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::ExitStatus;
use super::dry_run::{DryRun, Submission};
use super::page::{self, Page, remark};
use crate::cluster::Settings;
use crate::k8s::json::decode;
use crate::policy::{Origin, Policy, crd};
use crate::source::documents::{self, Document};
use crate::source::state::{Loader, Pods, SUITE_KIND, State, identify};
use results::{CaseResult, Results, SuiteResult};
use suite::{Case, Suite};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Junit,
}

#[derive(clap::Args)]
pub struct Test {
    /// Suites, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the cases whose name, or whose suite's name, contains this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Also write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: Output,
    #[command(flatten)]
    settings: Settings,
}

pub fn json_schema() -> Value {
    crd::published(crd::schema_of::<Suite>(), SUITE_KIND)
}

impl Test {
    pub fn run(self) -> Result<ExitStatus> {
        let mut results = Results::default();
        for path in &self.paths {
            let suites = suites_in(path)?;
            ensure!(!suites.is_empty(), "{}: there is no {SUITE_KIND} here", path.display());
            suites
                .iter()
                .try_for_each(|(file, document)| self.run_suite(file, document, &mut results))?;
        }
        ensure!(
            !results.suites.is_empty(),
            "no case matches --filter {}",
            self.filter.unwrap_or_default()
        );
        if let Some(file) = &self.junit {
            std::fs::write(file, results.junit()?).with_context(|| file.display().to_string())?;
        }
        match self.output {
            Output::Text => results.text().emit(),
            Output::Json => page::emit_json(&results.json()),
            Output::Junit => page::emit(&results.junit()?),
        }?;
        Ok(ExitStatus::fine_if(results.failed() == 0))
    }

    fn run_suite(&self, file: &Path, document: &Document, results: &mut Results) -> Result<()> {
        let suite = decode::<Suite>(&document.json).and_then(|suite| suite.check().map(|()| suite));
        let suite = suite.map_err(|cause| document.error(cause))?;
        let name = match document.key.name.as_str() {
            "" => file.display().to_string(),
            name => format!("{name} ({})", file.display()),
        };
        let filter = self.filter.as_deref().unwrap_or_default();
        let cases: Vec<_> = suite
            .cases
            .iter()
            .filter(|case| case.name.contains(filter) || document.key.name.contains(filter))
            .collect();
        if cases.is_empty() {
            return Ok(());
        }

        let folder = file.parent().unwrap_or(Path::new(""));
        let settings =
            suite.settings(self.settings.clone()).map_err(|cause| document.error(cause))?;
        let mut loader = Loader::new(&settings, Pods::Overhead);
        let paths: Vec<_> = suite.state.iter().map(|path| folder.join(path)).collect();
        loader.add_paths(&paths).with_context(|| format!("{document}: state"))?;
        let state = loader.finish("default");
        state.skipped.iter().for_each(remark);
        let rules = &state.view.rules;
        results
            .policies
            .extend(rules.cluster_policies.by_name.values().map(|policy| policy.to_string()));
        results.policies.extend(
            rules.pod_policies.iter().map(|(key, policy)| full_name(policy, &key.namespace)),
        );

        let mut run = |case: &Case| {
            run_case(case, folder, &state, results)
                .with_context(|| format!("{document}: case {:?}", case.name))
        };
        let cases = cases.into_iter().map(&mut run).collect::<Result<_>>()?;
        results.suites.push(SuiteResult { name, cases });
        Ok(())
    }
}

fn suites_in(path: &Path) -> Result<Vec<(PathBuf, Document)>> {
    let mut suites = Vec::new();
    for file in documents::files_in(path)? {
        for document in documents::read(&file)?.documents {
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

fn full_name(policy: &Policy, namespace: &str) -> String {
    if policy.origin == Origin::PodPolicy {
        format!("{policy} in {namespace}")
    } else {
        policy.to_string()
    }
}

fn run_case(
    case: &Case,
    folder: &Path,
    state: &State,
    results: &mut Results,
) -> Result<CaseResult> {
    let submissions = match (&case.file, case.object.clone()) {
        (Some(file), _) => Submission::in_paths(&[folder.join(file)])?,
        (None, object) => {
            let mut object = object.unwrap_or_default();
            object.entry("kind").or_insert("Pod".into());
            let submission =
                Submission::of(object.into()).map_err(|cause| anyhow!("object: {cause}"))?;
            vec![submission.context("object is no Pod, workload or AdmissionReview")?]
        }
    };
    let (mut passed, mut failure) = (true, Page::default());
    for submission in submissions {
        let mut submission = submission.placed_in(case.namespace.as_deref(), state);
        submission.user = case.user.clone().unwrap_or(submission.user);
        // A mistyped namespace has no policy, and would pass every case that expects no change.
        let (rules, namespace) = (&state.view.rules, &submission.namespace);
        let is_known = rules.namespaces.contains_key(namespace)
            || namespace == "default"
            || rules.settings.is_system(namespace);
        ensure!(is_known, "namespace {namespace} is not in the suite's state");

        let run = DryRun::of(&submission, &state.view)?;
        results
            .exercised
            .extend(run.decision.policies.iter().map(|policy| full_name(policy, namespace)));
        // A policy that reserves a taint acts on pods that it does not select.
        let said = run.decision.remarks.warnings.iter().map(String::as_str).chain(run.message());
        let reserving =
            rules.cluster_policies.reservations.values().flatten().map(|policy| policy.to_string());
        results.exercised.extend(
            reserving.filter(|name| said.clone().any(|text| text.contains(&format!("{name} ")))),
        );
        passed &= verify::verify(&case.expect, &submission, &run, &state.view, &mut failure)?;
    }
    Ok(CaseResult { name: case.name.clone(), failure: (!passed).then_some(failure) })
}

//! The answer for one pod, and its text.

use std::{collections::HashSet, fmt::Write, sync::Arc};

use super::finding::{Denial, Finding};
use super::patch::Patch;
use crate::k8s::{amounts::Resource, pod::Spec, text::printable};
use crate::policy::Policy;

const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Decision {
    pub denial: Option<Denial>,
    pub patch: Patch,
    /// The spec as it ends up or, if it is denied, as far as it got. None if it was not looked at.
    pub result: Option<Spec>,
    pub findings: Vec<Finding>,
    /// The policies that selected the pod, strongest first, in either mode.
    pub policies: Vec<Arc<Policy>>,
}

fn line(prefix: &str, text: &impl std::fmt::Display) -> String {
    // Allocate once: growing the string step by step would show in the benchmark.
    let mut line = String::with_capacity(256);
    let _ = write!(line, "{prefix}{text}");
    printable(&mut line);
    line
}

impl Decision {
    pub fn denied(denial: Denial) -> Self {
        Self { denial: Some(denial), ..Self::default() }
    }

    pub fn found(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }

    pub fn clamped(&self) -> impl Iterator<Item = Resource> {
        self.findings.iter().filter_map(Finding::clamped_resource)
    }

    /// The codes of the decision's findings, and of its denial.
    pub fn codes(&self) -> impl Iterator<Item = &'static str> {
        self.findings.iter().map(Finding::code).chain(self.denial.iter().map(Into::into))
    }

    pub fn message(&self) -> Option<String> {
        self.denial.as_ref().map(|denial| line("", denial))
    }

    pub fn warnings(&self) -> Vec<String> {
        let findings = self.findings.iter().filter(|finding| finding.is_warning());
        let mut warnings: Vec<_> = findings.map(|finding| line("podberth: ", finding)).collect();
        if warnings.len() > 1 {
            let mut seen = HashSet::new();
            warnings.retain(|warning| seen.insert(warning.clone()));
        }
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.len() - MAX_WARNINGS;
            warnings.truncate(MAX_WARNINGS);
            warnings.push(format!("podberth: and {more} more warnings"));
        }
        warnings
    }

    pub fn notes(&self) -> Vec<String> {
        let findings = self.findings.iter().filter(|finding| !finding.is_warning());
        findings.map(|finding| line("", finding)).collect()
    }
}

//! `podberth test`

use std::{fmt::Write, path::PathBuf};

use anyhow::{Context, Result, ensure};
use quick_xml::escape::escape;
use serde_json::{Value, json};

use super::decision_flags::DecisionFlags;
use super::options::ExitStatus;
use super::page::{self, Page, remark};
use crate::source::suites::Runner;
use crate::suite::results::{CaseResult, Results};
use crate::suite::verify::{Difference, Shown};

#[derive(Clone, Copy, clap::ValueEnum)]
enum TestOutput {
    Text,
    Json,
    Junit,
}

#[derive(clap::Args)]
pub struct TestArgs {
    /// Suites, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the cases whose name, or whose suite's name, contains this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Fail too if a case's file has an object, such as a custom resource, in which no pod template was found
    #[arg(long, value_name = "WHAT", value_parser = ["skipped"])]
    fail_on: Option<String>,
    /// Also write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    output: TestOutput,
    #[command(flatten)]
    flags: DecisionFlags,
}

impl TestArgs {
    pub fn run(self) -> Result<ExitStatus> {
        let filter = self.filter.as_deref().unwrap_or_default();
        let mut runner = Runner {
            settings: &self.flags.settings(),
            filter,
            results: Results::default(),
            skipped: Vec::new(),
        };
        for path in &self.paths {
            runner.run_path(path)?;
        }
        let Runner { results, skipped, .. } = runner;
        skipped.iter().chain(&results.not_judged).for_each(remark);
        ensure!(!results.suites.is_empty(), "no case matches --filter {filter}");
        if let Some(file) = &self.junit {
            std::fs::write(file, junit(&results)?).with_context(|| file.display().to_string())?;
        }
        match self.output {
            TestOutput::Text => text(&results)?.emit(),
            TestOutput::Json => page::emit_json(&json(&results)?),
            TestOutput::Junit => page::emit(&junit(&results)?),
        }?;
        Ok(ExitStatus::fine_if(
            results.failed() == 0 && (self.fail_on.is_none() || results.not_judged.is_empty()),
        ))
    }
}

fn failure(case: &CaseResult) -> Result<Page> {
    let text = |shown: &Shown| match shown {
        Shown::Lines(lines) if lines.is_empty() => Ok("none\n".to_owned()),
        Shown::Lines(lines) => Ok(lines.join("\n") + "\n"),
        Shown::Object(object) => page::yaml(object),
    };
    let mut page = Page::default();
    for Difference { what, pod, expected, actual } in &case.differences {
        page.line(page::PLAIN, format_args!("  {what} of {pod} (- expected, + actual):"));
        page.diff(&text(expected)?, &text(actual)?);
    }
    Ok(page)
}

fn text(results: &Results) -> Result<Page> {
    let mut page = Page::default();
    for suite in &results.suites {
        page.gap();
        page.line(page::BOLD, &suite.name);
        for case in &suite.cases {
            let mark = if case.passed() { (page::GOOD, "ok   ") } else { (page::BAD, "FAIL ") };
            page.spans([mark, (page::PLAIN, case.name.as_str())]);
            page.append(&failure(case)?);
        }
    }
    page.gap();
    let unexercised = results.unexercised();
    let failed = results.failed();
    if !unexercised.is_empty() {
        page.line(page::NOTICE, format_args!("No case exercised: {}", unexercised.join(", ")));
    }
    let style = if failed > 0 { page::BAD } else { page::GOOD };
    let unread = match results.not_judged.len() {
        0 => String::new(),
        objects => format!(", {} not judged", page::count(objects, "object")),
    };
    page.line(style, format_args!("{} passed, {failed} failed{unread}", results.total() - failed));
    Ok(page)
}

fn json(results: &Results) -> Result<Value> {
    let mut suites = Vec::new();
    for suite in &results.suites {
        let mut cases = Vec::new();
        for case in &suite.cases {
            let failure = if case.passed() { None } else { Some(failure(case)?.uncoloured()) };
            cases.push(json!({"name": case.name, "passed": case.passed(), "failure": failure}));
        }
        suites.push(json!({"name": suite.name, "cases": cases}));
    }
    Ok(json!({
        "passed": results.total() - results.failed(),
        "failed": results.failed(),
        "suites": suites,
        "notJudged": results.not_judged,
        "unexercisedPolicies": results.unexercised(),
    }))
}

fn junit(results: &Results) -> Result<String> {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    let total = results.total();
    let failed = results.failed();
    writeln!(xml, r#"<testsuites name="podberth" tests="{total}" failures="{failed}">"#)?;
    for suite in &results.suites {
        let name = escape(page::plain(&suite.name));
        let total = suite.cases.len();
        let failed = suite.failed();
        writeln!(xml, r#"  <testsuite name="{name}" tests="{total}" failures="{failed}">"#)?;
        for case in &suite.cases {
            let case_name = escape(page::plain(&case.name));
            write!(xml, r#"    <testcase classname="{name}" name="{case_name}">"#)?;
            if !case.passed() {
                let detail = escape(failure(case)?.uncoloured());
                write!(xml, r#"<failure message="not as expected">{detail}</failure>"#)?;
            }
            writeln!(xml, "</testcase>")?;
        }
        writeln!(xml, "  </testsuite>")?;
    }
    Ok(xml + "</testsuites>\n")
}

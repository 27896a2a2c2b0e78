//! The results of a test run, as text, JSON and JUnit XML.

use std::collections::BTreeSet;
use std::fmt::Write;

use quick_xml::escape::escape;
use serde_json::{Value, json};

use crate::cli::page::{self, Page};

pub struct CaseResult {
    pub name: String,
    pub failure: Option<Page>,
}

pub struct SuiteResult {
    pub name: String,
    pub cases: Vec<CaseResult>,
}

#[derive(Default)]
pub struct Results {
    pub suites: Vec<SuiteResult>,
    pub policies: BTreeSet<String>,
    pub exercised: BTreeSet<String>,
}

fn failures<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> usize {
    cases.into_iter().filter(|case| case.failure.is_some()).count()
}

impl Results {
    fn cases(&self) -> impl Iterator<Item = &CaseResult> {
        self.suites.iter().flat_map(|suite| &suite.cases)
    }

    pub fn failed(&self) -> usize {
        failures(self.cases())
    }

    fn passed(&self) -> usize {
        self.cases().count() - self.failed()
    }

    fn unexercised(&self) -> Vec<&str> {
        self.policies.difference(&self.exercised).map(String::as_str).collect()
    }

    pub fn text(&self) -> Page {
        let mut page = Page::default();
        for suite in &self.suites {
            page.gap();
            page.line(page::BOLD, &suite.name);
            for CaseResult { name, failure } in &suite.cases {
                let mark =
                    if failure.is_some() { (page::BAD, "FAIL ") } else { (page::GOOD, "ok   ") };
                page.spans([mark, (page::PLAIN, name.as_str())]);
                failure.iter().for_each(|failure| page.append(failure));
            }
        }
        page.gap();
        let unexercised = self.unexercised();
        if !unexercised.is_empty() {
            page.line(page::NOTICE, format_args!("No case exercised: {}", unexercised.join(", ")));
        }
        let style = if self.failed() > 0 { page::BAD } else { page::GOOD };
        page.line(style, format_args!("{} passed, {} failed", self.passed(), self.failed()));
        page
    }

    pub fn json(&self) -> Value {
        let case = |case: &CaseResult| json!({"name": case.name, "passed": case.failure.is_none(), "failure": case.failure.as_ref().map(Page::uncoloured)});
        let suite = |suite: &SuiteResult| json!({"name": suite.name, "cases": suite.cases.iter().map(case).collect::<Value>()});
        json!({
            "passed": self.passed(),
            "failed": self.failed(),
            "suites": self.suites.iter().map(suite).collect::<Value>(),
            "unexercisedPolicies": self.unexercised(),
        })
    }

    pub fn junit(&self) -> Result<String, std::fmt::Error> {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
        writeln!(
            xml,
            r#"<testsuites name="podberth" tests="{}" failures="{}">"#,
            self.cases().count(),
            self.failed()
        )?;
        for SuiteResult { name, cases } in &self.suites {
            let suite = escape(page::plain(name));
            writeln!(
                xml,
                r#"  <testsuite name="{suite}" tests="{}" failures="{}">"#,
                cases.len(),
                failures(cases)
            )?;
            for CaseResult { name, failure } in cases {
                write!(
                    xml,
                    r#"    <testcase classname="{suite}" name="{}">"#,
                    escape(page::plain(name))
                )?;
                if let Some(failure) = failure {
                    write!(
                        xml,
                        r#"<failure message="not as expected">{}</failure>"#,
                        escape(failure.uncoloured())
                    )?;
                }
                writeln!(xml, "</testcase>")?;
            }
            writeln!(xml, "  </testsuite>")?;
        }
        Ok(xml + "</testsuites>\n")
    }
}

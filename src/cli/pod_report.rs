//! A dry run's result as a diff.

use anyhow::Result;
use serde_json::Value;

use super::page::{self, Page};

/// What became of one pod, for a person to read.
pub struct PodReport<'a> {
    pub title: String,
    pub denial: Option<&'a str>,
    pub why_unchanged: &'a str,
    pub warnings: &'a [String],
    pub notes: &'a [String],
    pub before: &'a Value,
    pub after: &'a Value,
}

impl PodReport<'_> {
    pub fn write(&self, page: &mut Page) -> Result<()> {
        let (style, outcome) = match self.denial {
            Some(_) => (page::BAD, "denied".to_owned()),
            None if self.before == self.after => {
                (page::DIM, format!("unchanged, as {}", self.why_unchanged))
            }
            None => (page::GOOD, "changed".to_owned()),
        };
        page.gap();
        page.spans([(page::BOLD, format!("{}: ", self.title)), (style, outcome)]);
        if self.before != self.after {
            page.diff(&page::yaml(self.before)?, &page::yaml(self.after)?);
        }
        self.denial.iter().for_each(|message| page.line(page::BAD, format_args!("  {message}")));
        self.warnings
            .iter()
            .for_each(|warning| page.line(page::NOTICE, format_args!("Warning: {warning}")));
        self.notes.iter().for_each(|note| page.line(page::DIM, format_args!("Share: {note}")));
        Ok(())
    }
}

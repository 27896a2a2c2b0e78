//! Output. Colour is dropped for pipes and NO_COLOR, and users' text cannot steer the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FormatOrHtml {
    Text,
    Json,
    /// One page that needs no other file
    Html,
}

pub fn plain(text: impl Display) -> String {
    text.to_string().replace(char::is_control, " ")
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", plain(text))
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
pub fn emit(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub fn emit_json(value: &impl Serialize) -> Result<()> {
    emit(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// A remark on standard error, where it stays out of what is piped.
pub fn remark(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{}", paint(NOTICE, text));
}

pub fn yaml(value: &impl Serialize) -> Result<String> {
    let options =
        serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: true };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}

pub fn emit_yaml<T: Serialize>(documents: impl IntoIterator<Item = T>) -> Result<()> {
    emit(
        &documents
            .into_iter()
            .map(|document| yaml(&document))
            .collect::<Result<Vec<_>>>()?
            .join("---\n"),
    )
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, style: Style, text: impl Display) {
        self.spans([(style, text)]);
    }

    pub fn spans(&mut self, spans: impl IntoIterator<Item = (Style, impl Display)>) {
        self.0.extend(spans.into_iter().map(|(style, text)| paint(style, text)));
        self.0.push('\n');
    }

    /// An empty line, unless the page starts here.
    pub fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).add_row(header.iter().map(plain));
        table.add_rows(rows.into_iter().map(|row| row.into_iter().map(plain)));
        table.column_iter_mut().for_each(|column| {
            column.set_padding((2, 0));
        });
        for (index, line) in table.lines().enumerate() {
            self.line(if index == 0 { DIM } else { PLAIN }, line.trim_end());
        }
    }

    pub fn diff(&mut self, before: &str, after: &str) {
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(before, after);
        for (index, hunk) in diff.grouped_ops(4).iter().enumerate() {
            if index > 0 {
                self.line(DIM, "  ...");
            }
            for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
                let (style, sign) = match change.tag() {
                    ChangeTag::Delete => (BAD, '-'),
                    ChangeTag::Insert => (GOOD, '+'),
                    ChangeTag::Equal => (PLAIN, ' '),
                };
                self.line(style, format_args!("{sign} {}", change.value().trim_end()));
            }
        }
    }

    pub fn append(&mut self, other: &Self) {
        self.0.push_str(&other.0);
    }

    pub fn uncoloured(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    pub fn emit(&self) -> Result<()> {
        emit(&self.0)
    }
}

/// "1 node", "2 nodes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

//! One line on a terminal that shows how far a slow read has got.

use indicatif::{ProgressBar, ProgressStyle};

use crate::source::feed::Feed;

/// It is cleared when it is dropped.
fn line(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
}

/// To be called for each object that is read.
pub fn of_listing() -> impl FnMut(&Feed) {
    let line = line("Reading {msg}: {pos}");
    let mut kind = "";
    move |feed| {
        if kind != feed.kind.name {
            kind = feed.kind.name;
            line.set_message(feed.to_string());
            line.set_position(0);
        }
        line.inc(1);
    }
}

/// To be called after each query, with how many are left.
pub fn of_queries() -> impl FnMut(usize) {
    let line = line("Querying Prometheus: {pos} of {len}");
    move |left| {
        line.inc(1);
        line.set_length(line.position() + left as u64);
    }
}

mod audit;
mod autoscalers;
mod cases;
mod dedicated;
mod dumps;
mod explain;
mod files;
mod fit;
mod fit_warnings;
mod found;
mod full;
mod gate;
mod import_pools;
mod imports;
mod interface;
mod kueue;
mod learned;
mod no_harm;
mod outputs;
mod placement;
mod project;
mod properties;
mod recommend;
mod reports;
mod reserved;
mod resize;
mod sizes;
mod sizing;
mod suites;
mod unknown;
mod wire;

use serde_json::{Value, json};

use crate::support::{assert_says, text};

#[track_caller]
fn assert_warns(entry: &Value, parts: &[&str]) {
    assert_says(&entry["warnings"].to_string(), parts);
}

#[track_caller]
fn assert_denied(entry: &Value, parts: &[&str]) {
    assert_eq!(entry["allowed"], false, "{entry}");
    assert_says(text(&entry["message"]), parts);
}

#[track_caller]
fn assert_unchanged(entry: &Value) {
    assert_eq!((&entry["allowed"], &entry["patch"]), (&json!(true), &json!([])), "{entry}");
}

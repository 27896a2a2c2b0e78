//! A CSV of instance types and their prices.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::documents::with_text;

/// The likeliest first.
const NAME_COLUMNS: [&str; 8] =
    ["apiname", "instancetype", "machinetype", "vmsize", "instance", "sku", "type", "name"];
const PRICE_COLUMNS: [&str; 4] = ["price", "cost", "usd", "hour"];

/// By lower-case name.
pub fn read(path: &Path) -> Result<BTreeMap<String, f64>> {
    with_text(path, |name, text| parse(text).with_context(|| name.to_owned()))
}

/// Where spreadsheets separate with a semicolon, they write a decimal comma, and 1.200 may be 1200.
fn amount(cell: &str, has_decimal_comma: bool) -> Option<f64> {
    let number = cell.trim_matches(|letter: char| "$€£".contains(letter) || letter.is_whitespace());
    let may_be_grouped =
        number.split_once('.').is_some_and(|(whole, rest)| whole != "0" && rest.len() == 3);
    if has_decimal_comma && may_be_grouped {
        return None;
    }
    let number = if has_decimal_comma { number.replace(',', ".") } else { number.to_owned() };
    number.parse().ok().filter(|price: &f64| price.is_finite() && *price >= 0.0)
}

/// Excel's `sep=` line and a title row have one cell each. They are blanked, so that line numbers hold.
fn without_heading(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    let is_heading = |line: &&str| {
        let cells =
            line.split([',', ';', '\t']).filter(|cell| !cell.trim_matches([' ', '"']).is_empty());
        line.trim_start_matches('"').starts_with("sep=")
            || line.starts_with('#')
            || cells.count() < 2
    };
    let heading = lines.iter().position(|line| !is_heading(line)).unwrap_or(0);
    lines[..heading].fill("#");
    lines.join("\n")
}

fn parse(text: &str) -> Result<BTreeMap<String, f64>> {
    let text = without_heading(text);
    let first_line = text
        .lines()
        .find(|line| !line.trim().is_empty() && !line.starts_with('#'))
        .unwrap_or_default();
    let delimiter = [b'\t', b';'].into_iter().find(|byte| first_line.contains(char::from(*byte)));
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .comment(Some(b'#'))
        .from_reader(text.as_bytes());
    let mut rows = reader.records().collect::<Result<Vec<_>, _>>()?;
    rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
    let first = rows.first().context("it is empty")?.clone();
    ensure!(first.len() >= 2, "the first line has one column: give a type and its price");
    let has_header = first[1].chars().any(char::is_alphabetic) || first[1].is_empty();
    ensure!(
        has_header || first.iter().skip(2).all(str::is_empty),
        "with no header, each line is a type and a price such as 0.25"
    );
    let mut name_column = 0;
    let mut price_column = 1;
    if has_header {
        let titles: Vec<_> =
            first.iter().map(|title| title.to_lowercase().replace([' ', '_', '-'], "")).collect();
        let prices: Vec<_> = (0..titles.len())
            .filter(|column| PRICE_COLUMNS.iter().any(|word| titles[*column].contains(word)))
            .collect();
        name_column = NAME_COLUMNS
            .iter()
            .find_map(|name| titles.iter().position(|title| title == name))
            .unwrap_or(0);
        let [only] = prices[..] else {
            bail!("the first line must be a type and its price, or a header with one price column")
        };
        price_column = only;
    }
    let mut cells = rows.iter().filter_map(|row| row.get(price_column));
    let has_decimal_point = cells.any(|cell| cell.contains('.') && amount(cell, true).is_some());
    let has_decimal_comma = delimiter == Some(b';') && !has_decimal_point;
    let mut prices = BTreeMap::new();
    for row in rows.iter().skip(has_header.into()) {
        let line = row.position().map_or(0, csv::Position::line);
        ensure!(
            row.iter().skip(first.len()).all(str::is_empty),
            "line {line} has more columns than the first: write a price as 0.25"
        );
        let name = row.get(name_column).unwrap_or_default();
        let cell = row.get(price_column).unwrap_or_default();
        if cell.is_empty() {
            continue;
        }
        let example = if has_decimal_comma { "0,25 or 1200" } else { "0.25" };
        let price = amount(cell, has_decimal_comma).with_context(|| {
            format!("line {line}: {cell:?} is no clear price; write it as {example}")
        })?;
        let earlier = prices.insert(name.to_lowercase(), price);
        ensure!(
            earlier.is_none_or(|earlier| earlier == price),
            "line {line}: {name} already has another price"
        );
    }
    ensure!(!prices.is_empty(), "it has no price");
    Ok(prices)
}

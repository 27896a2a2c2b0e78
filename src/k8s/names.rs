//! The syntax of names, label keys and label values.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

const SUBDOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const WORD: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

fn is_spelt(text: &str, edge: impl Fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().zip(bytes.last()).is_some_and(|(&first, &last)| edge(first) && edge(last))
        && bytes.iter().all(|byte| edge(*byte) || inner.contains(byte))
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_spelt(text, |byte| byte.is_ascii_alphanumeric(), b"-_.")
}

pub fn is_object_name(text: &str) -> bool {
    let edge = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_spelt(part, edge, b"-"))
}

pub fn check_name(text: &str) -> Result<(), String> {
    let rule = "lower-case letters, digits, '-' and '.'";
    is_object_name(text).then_some(()).ok_or_else(|| format!("{text:?} is not a name: use {rule}"))
}

pub fn check_key(text: &str) -> Result<(), String> {
    let valid = match text.split_once('/') {
        Some((prefix, name)) => is_object_name(prefix) && is_word(name),
        None => is_word(text),
    };
    let rule = "up to 63 letters, digits, '-', '_' and '.', after an optional example.org/ prefix";
    valid.then_some(()).ok_or_else(|| format!("{text:?} is not a label or taint key: use {rule}"))
}

pub fn check_value(text: &str) -> Result<(), String> {
    let rule = "up to 63 letters, digits, '-', '_' and '.'";
    (text.is_empty() || is_word(text))
        .then_some(())
        .ok_or_else(|| format!("{text:?} is not a label or taint value: use {rule}"))
}

/// Declares a type that exists only to give string fields their schema.
macro_rules! string_schema {
    ($name:ident, $length:literal, $pattern:expr) => {
        pub enum $name {}
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "maxLength": $length, "pattern": $pattern})
            }
        }
    };
}

string_schema!(ObjectName, 253, format!("^{SUBDOMAIN}$"));
string_schema!(LabelKey, 317, format!("^({SUBDOMAIN}/)?{WORD}$"));
string_schema!(LabelKeyOrEmpty, 317, format!("^(({SUBDOMAIN}/)?{WORD})?$"));
string_schema!(LabelValue, 63, format!("^({WORD})?$"));

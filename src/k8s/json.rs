//! Reading JSON the way the API server does.

use std::{fmt, marker::PhantomData};

use serde::de::{DeserializeOwned, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A struct that must be written as a JSON object. Serde would also take an array, and a
/// patch aimed at one of its fields would then not apply.
#[derive(Default)]
pub struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = T;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_map(Fields(PhantomData)).map(Object)
    }
}

/// For `deserialize_with`: `null` means the same as an absent field.
pub fn nullable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Decodes one object. An error names the path to the field at fault.
pub fn decode<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    // Tracking the path is slow, so it is done only once there is something to report.
    serde_json::from_str(json).or_else(|_| {
        let mut reader = serde_json::Deserializer::from_str(json);
        serde_path_to_error::deserialize(&mut reader).map_err(|error| explain(&error))
    })
}

pub fn decode_value<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| explain(&error))
}

fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    // The position is in JSON that the user never saw; the path is what they can find.
    let text = error.inner().to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    let unquoted = ["boolean", "integer", "floating"]
        .iter()
        .any(|kind| cause.starts_with(&format!("invalid type: {kind}")));
    let hint = if unquoted && cause.ends_with("string") { "; put it in quotes" } else { "" };
    match error.path().iter().next() {
        Some(_) => format!("{}: {cause}{hint}", error.path()),
        None => format!("{cause}{hint}"),
    }
}

/// Drops the fields that are `null`, as the API server does when it stores an object.
pub fn prune_nulls(value: &mut Value) {
    prune_nulls_outside(value, None);
}

/// The same, but what is inside a field of this name stays as it is.
pub fn prune_nulls_outside(value: &mut Value, kept: Option<&str>) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            let others = fields.iter_mut().filter(|(name, _)| Some(name.as_str()) != kept);
            others.for_each(|(_, field)| prune_nulls_outside(field, kept));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| prune_nulls_outside(item, kept)),
        _ => {}
    }
}

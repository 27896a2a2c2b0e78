//! Settings that tell a program how much memory to use. Nothing else of its env or args is kept.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::quantity::Quantity;

const HEAP_FLAG: &str = "-Xmx";
const LIMIT_FLAG: &str = "--memory-limit";
const VARIABLES: [&str; 3] = ["MEM_LIMIT", "GOMEMLIMIT", "SPARK_EXECUTOR_MEMORY"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemorySetting {
    pub amount: Quantity,
    pub name: &'static str,
}

/// The largest setting in a container's `command`, `args` or `env`.
#[derive(Default)]
pub struct Scan {
    pub largest: Option<MemorySetting>,
    /// The setting whose value comes next.
    awaited: Option<&'static str>,
}

/// As Java, Go, Spark and Dask write a size: `4g` and `4GiB` are binary, `4GB` is decimal.
fn size(text: &str) -> Option<Quantity> {
    let text = text.trim_matches(['"', '\'']);
    if let Ok(bytes) = text.parse::<f64>() {
        return bytes.to_string().parse().ok();
    }
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let suffix = match unit.to_ascii_uppercase().as_bytes() {
        [] | [b'B'] => String::new(),
        [b'K', b'B'] => "k".to_owned(),
        [letter, b'B'] => char::from(*letter).to_string(),
        [letter] | [letter, b'I'] | [letter, b'I', b'B'] => format!("{}i", char::from(*letter)),
        _ => return None,
    };
    format!("{}{suffix}", number.trim()).parse().ok()
}

impl Scan {
    fn note(&mut self, name: &'static str, value: &str) {
        self.largest = self.largest.max(size(value).map(|amount| MemorySetting { amount, name }));
    }

    fn read(&mut self, text: &str) {
        if let Some(name) = self.awaited.take() {
            self.note(name, text);
        }
        self.awaited = VARIABLES.into_iter().find(|name| *name == text);
        // Every string of every pod comes by here, and a search for one character needs no set-up.
        let is_flag =
            |(at, _)| [HEAP_FLAG, LIMIT_FLAG].iter().any(|flag| text[at..].starts_with(flag));
        if !text.match_indices('-').any(is_flag) {
            return;
        }
        // One argument may hold a space, as in "--memory-limit=30 GiB".
        if let Some(value) = text.strip_prefix(LIMIT_FLAG).and_then(|rest| rest.strip_prefix('=')) {
            self.note(LIMIT_FLAG, value);
        }
        for word in
            text.split(|letter: char| letter.is_whitespace() || "=\"';,&|(){}".contains(letter))
        {
            if let Some((_, value)) = word.split_once(HEAP_FLAG) {
                self.note(HEAP_FLAG, value);
            } else if word == LIMIT_FLAG {
                self.awaited = Some(LIMIT_FLAG);
            } else if !word.is_empty()
                && let Some(name) = self.awaited.take()
            {
                self.note(name, word);
            }
        }
    }
}

impl<'de> Deserialize<'de> for Scan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut scan = Self::default();
        deserializer.deserialize_any(&mut scan)?;
        Ok(scan)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Scan {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Reads every string in order, and minds no shape: that is the API server's to judge.
impl<'de> Visitor<'de> for &mut Scan {
    type Value = ();
    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }
    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.read(text);
        Ok(())
    }
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }
    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_key::<IgnoredAny>()?.is_some() {
            fields.next_value_seed(&mut *self)?;
        }
        Ok(())
    }
    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.read(&number.to_string());
        Ok(())
    }
    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }
    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.read(&number.to_string());
        Ok(())
    }
    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }
    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}

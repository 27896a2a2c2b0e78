//! Finds the settings that tell a program how much memory to use, and the variables that only report
//! its size. Nothing else of its env or args is kept.

use std::{fmt, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::size_bound::{BareNumber, MEMORY_SETTINGS};
use super::{Str, amounts::Resource, quantity::Quantity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemorySetting {
    pub amount: Quantity,
    pub name: &'static str,
}

/// One of JupyterHub's variables, with a plain value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SizeVariable {
    /// Its place in the container's `env`.
    pub index: usize,
    pub resource: Resource,
    pub is_limit: bool,
}

const SIZE_VARIABLES: [(&str, Resource, bool); 4] = [
    ("MEM_LIMIT", Resource::Memory, true),
    ("MEM_GUARANTEE", Resource::Memory, false),
    ("CPU_LIMIT", Resource::Cpu, true),
    ("CPU_GUARANTEE", Resource::Cpu, false),
];

/// As the downward API names it.
pub const CPU_REQUEST: &str = "requests.cpu";

static ROWS: LazyLock<foldhash::HashMap<&str, usize>> =
    LazyLock::new(|| MEMORY_SETTINGS.iter().map(|(name, _)| *name).zip(0..).collect());

/// What a container's `command`, `args` or `env` holds.
#[derive(Default)]
pub struct Scan {
    pub largest: Option<MemorySetting>,
    pub heap_percent: Option<u8>,
    pub size_variables: Vec<SizeVariable>,
    /// Whether it gives a program a CPU request, through the downward API.
    pub names_cpu_request: bool,
    /// The row of the setting whose value comes next.
    awaited: Option<usize>,
    /// How many lists deep the reader is, and at which item of the outermost.
    depth: u8,
    index: usize,
}

/// `4g`, `4GB` and `4GiB` all count as binary. Most programs mean that, and for the others it errs
/// towards leaving the pod alone.
fn size(text: &str, bare: BareNumber) -> Option<Quantity> {
    let text = text.trim_start_matches(['=', ':', ' ', '"', '\'']);
    let mut words =
        text.split(|letter: char| letter.is_whitespace() || "\"';,&|(){}".contains(letter));
    let word = words.next()?;
    let scaled = |unit: i128| {
        word.parse::<f64>()
            .ok()?
            .to_string()
            .parse::<Quantity>()
            .ok()
            .map(|number| number.scale(unit, 1))
    };
    let number = match bare {
        BareNumber::Bytes => scaled(1),
        BareNumber::Percent => return scaled(1),
        BareNumber::MiB => scaled(1 << 20),
        BareNumber::BytesOrMiB => {
            scaled(1).filter(|bytes| *bytes >= Quantity::MI).or_else(|| scaled(1 << 20))
        }
        BareNumber::GiB => scaled(1 << 30),
        BareNumber::Pages => scaled(8 << 10),
        BareNumber::Hex => u64::from_str_radix(word.trim_start_matches("0x"), 16)
            .ok()
            .map(|bytes| Quantity::whole(bytes.into())),
    };
    match number {
        // The unit may be a word of its own, as in "30 GiB".
        Some(_) => words.next().and_then(|unit| with_unit(word, unit)).or(number),
        None => {
            let (number, unit) = word.split_at(word.find(char::is_alphabetic)?);
            with_unit(number, unit)
        }
    }
}

fn with_unit(number: &str, unit: &str) -> Option<Quantity> {
    let suffix = match unit.to_ascii_uppercase().as_bytes() {
        b"B" | b"BYTES" => String::new(),
        [letter] | [letter, b'I' | b'B'] | [letter, b'I', b'B'] => {
            format!("{}i", char::from(*letter))
        }
        _ => return None,
    };
    format!("{number}{suffix}").parse().ok()
}

impl MemorySetting {
    /// An argument that reads back as this setting, for a snapshot.
    pub fn as_argument(&self) -> String {
        format!("{}={}bytes", self.name, self.amount.count(Quantity::ONE))
    }
}

impl Scan {
    fn note(&mut self, row: usize, value: &str) {
        let (name, bare) = MEMORY_SETTINGS[row];
        let Some(amount) = size(value, bare) else { return };
        if let BareNumber::Percent = bare {
            let percent = amount.ceil(Quantity::ONE).count(Quantity::ONE).clamp(0, 100);
            self.heap_percent = self.heap_percent.max(Some(percent as u8));
        } else {
            self.largest = self.largest.max(Some(MemorySetting { amount, name }));
        }
    }

    fn read(&mut self, text: &str) {
        static NAMES: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
            let names = MEMORY_SETTINGS.iter().map(|(name, _)| name);
            // The texts are short, so a prefilter costs more than it saves.
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostLongest).prefilter(false).build(names).ok()
        });
        self.names_cpu_request |= text == CPU_REQUEST;
        if let Some(row) = self.awaited.take() {
            self.note(row, text);
        }
        // Skip nested text with no digit. Only in a list of arguments can a setting's number be in
        // the next string.
        if self.depth > 1 && !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return;
        }
        for found in NAMES.iter().flat_map(|names| names.find_iter(text)) {
            let row = found.pattern().as_usize();
            let value = &text[found.end()..];
            if value.is_empty() {
                self.awaited = Some(row);
            } else if !value.starts_with(['-', '.', '_']) {
                self.note(row, value);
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

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum EnvField {
    Name,
    Value,
    /// On the way to the resource that the downward API gives.
    #[serde(alias = "resourceFieldRef", alias = "resource", alias = "items")]
    ValueFrom,
    #[serde(other)]
    Other,
}

/// Reads every string in order, whatever the JSON's structure. The API server validates that.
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
        self.depth = self.depth.saturating_add(1);
        while items.next_element_seed(&mut *self)?.is_some() {
            self.index += usize::from(self.depth == 1);
        }
        self.depth = self.depth.saturating_sub(1);
        Ok(())
    }
    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut name = Str::default();
        let mut has_value = false;
        let depth = self.depth;
        while let Some(field) = fields.next_key()? {
            match field {
                EnvField::Name => {
                    name = fields.next_value::<Option<Str>>()?.unwrap_or_default();
                    self.awaited = ROWS.get(name.as_str()).copied();
                }
                EnvField::Value => {
                    // Whatever is inside a value is no entry of the list.
                    self.depth = depth.saturating_add(1);
                    fields.next_value_seed(&mut *self)?;
                    self.depth = depth;
                    has_value = true;
                }
                EnvField::ValueFrom => {
                    self.names_cpu_request |= fields.next_value::<Scan>()?.names_cpu_request
                }
                EnvField::Other => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        self.awaited = None;
        if let Some(&(_, resource, is_limit)) =
            SIZE_VARIABLES.iter().find(|(known, ..)| *known == name)
            && has_value
            && depth == 1
        {
            self.size_variables.push(SizeVariable { index: self.index, resource, is_limit });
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

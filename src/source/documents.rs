//! Reads files of Kubernetes YAML or JSON into separate objects.

use std::io::Read;
use std::path::Path;
use std::{fmt, fs, sync::Arc};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_saphyr::{NonFiniteFloatPolicy, Spanned};

use crate::cluster::settings::PublishedSettings;
use crate::k8s::json::{decode_value, prune_nulls_outside};
use crate::k8s::{Str, meta::Key};
use crate::policy::GROUP;

const MAX_FILE_BYTES: u64 = 1 << 30;
/// Below serde_json's own limit, since each object is read again as JSON.
const MAX_DEPTH: usize = 120;
const EXPECTED: &str = "a Kubernetes object, with an apiVersion and a kind";
const NO_BREAK_SPACE: char = '\u{a0}';
/// The field on a List that marks it as a whole cluster, and holds the format's version.
pub const SNAPSHOT_FIELD: &str = "podberthSnapshot";

pub const SUITE_KIND: &str = "TestSuite";

/// One object, held as compact JSON until its kind says how to read it.
pub struct Document {
    pub api_version: Str,
    pub kind: Str,
    pub key: Key,
    pub json: String,
    file: Arc<str>,
    line: Option<u64>,
    item: Option<usize>,
}

impl Document {
    fn new(mut object: Value) -> Self {
        // In the pod that a suite expects, a null says that the field is absent.
        let kept = (object["kind"] == SUITE_KIND).then_some("pod");
        prune_nulls_outside(&mut object, kept);
        let text = |value: &Value| Str::from(value.as_str().unwrap_or_default());
        let meta = &object["metadata"];
        Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            key: Key { namespace: text(&meta["namespace"]), name: text(&meta["name"]) },
            json: object.to_string(),
            file: Arc::default(),
            line: None,
            item: None,
        }
    }

    /// What has neither a kind nor an apiVersion, such as a chart's values, is no Kubernetes object.
    pub fn is_object(&self) -> bool {
        !self.kind.is_empty() || !self.api_version.is_empty()
    }

    /// Whether it is a policy, or a namespace, whose labels are one.
    pub fn may_be_policy(&self) -> bool {
        let kind = self.kind.to_ascii_lowercase();
        self.api_version.starts_with(GROUP) && !["sizerecord", "nodeshape"].contains(&&*kind)
            || kind.ends_with("podpolicy")
            || kind == "namespace"
    }

    pub fn value(&self) -> Result<Value> {
        serde_json::from_str(&self.json).map_err(|cause| self.error(cause))
    }

    /// An error that names the file, the place and the cause.
    pub fn error(&self, cause: impl fmt::Display) -> anyhow::Error {
        anyhow!("{self}: {cause}")
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if let Some(item) = self.item {
            write!(f, ": items[{item}]")?;
        }
        match format!("{} {}", self.kind, self.key).trim() {
            "" => Ok(()),
            title => write!(f, ": {}", title.escape_debug()),
        }
    }
}

/// Items are compacted one by one, so that a large List is never in memory as a tree.
impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::new)
    }
}

/// A document, with its `items` apart if it has any.
#[derive(Default)]
struct Top {
    items: Option<Vec<Document>>,
    rest: Map<String, Value>,
    /// YAML takes any words for a document.
    is_text: bool,
}

// `#[serde(flatten)]` would refuse a number as a key, which ConfigMaps have.
impl<'de> Deserialize<'de> for Top {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Top {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(Self { is_text: true, ..self })
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    /// A support bundle has custom resources in a bare array.
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<Self, A::Error> {
        self.rest.insert("kind".to_owned(), "List".into());
        while let Some(item) = seq.next_element()? {
            self.items.get_or_insert_default().push(item);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "items" => self.items = map.next_value()?,
                _ => {
                    self.rest.insert(key, map.next_value()?);
                }
            }
        }
        Ok(self)
    }
}

#[derive(Default)]
pub struct File {
    pub documents: Vec<Document>,
    pub is_snapshot: bool,
    /// Whether it has a list, which may rightly be empty.
    pub has_list: bool,
    /// The kinds of which it has every object, even if that is none.
    pub complete_kinds: Vec<Str>,
    pub unreadable_kinds: Vec<Str>,
    /// The flags that a snapshot's webhook had.
    pub settings: Option<PublishedSettings>,
}

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path) -> Result<File> {
    with_text(path, parse)
}

/// Reads a file that holds no Kubernetes objects, such as a cloud tool's output.
pub fn values(path: &Path) -> Result<Vec<Value>> {
    with_text(path, |name, text| {
        // Several commands' JSON in a row is no YAML, and comes through pipes too.
        let values = if is_json(name)
            || text.trim_start().starts_with(['{', '[']) && path.extension().is_none()
        {
            serde_json::Deserializer::from_str(text)
                .into_iter()
                .collect::<Result<_, _>>()
                .map_err(Into::into)
        } else {
            yaml_documents(text).map_err(|error| yaml_error(&error))
        };
        values.with_context(|| name.to_owned())
    })
}

fn is_json(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".json")
}

pub fn with_text<T>(path: &Path, parse: impl FnOnce(&str, &str) -> Result<T>) -> Result<T> {
    let name =
        if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() };
    let bytes = bytes_of(path).with_context(|| name.to_string())?;
    // This follows a byte order mark, UTF-16's included, and drops it.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line =
            text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0)
                + 1;
        bail!("{name}:{line}: this is not UTF-8 text; save the file as UTF-8");
    }
    parse(&name, &text)
}

pub fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    let too_large = "the file is over the limit of 1 GiB";
    let reader: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        ensure!(fs::metadata(path)?.len() <= MAX_FILE_BYTES, too_large);
        Box::new(fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, too_large);
    Ok(bytes)
}

pub fn parse(name: &str, text: &str) -> Result<File> {
    let tops = if is_json(name) { from_json(text) } else { from_yaml(text) };
    let mut file = File::default();
    let shared_name = Arc::<str>::from(name);
    for (line, Top { items, rest, is_text }) in tops.with_context(|| name.to_owned())? {
        ensure!(!is_text, "{name}: line {}: expected {EXPECTED}", line.unwrap_or(1));
        if let Some(marker) = rest.get(SNAPSHOT_FIELD) {
            ensure!(marker["version"] == 1, "{name}: this snapshot is from a newer podberth");
            file.is_snapshot = true;
            file.settings = decode_value(&marker["settings"])
                .map_err(|cause| anyhow!("{name}: {SNAPSHOT_FIELD}.settings: {cause}"))?;
            for (field, names) in [
                ("kinds", &mut file.complete_kinds),
                ("unreadableKinds", &mut file.unreadable_kinds),
            ] {
                let listed = marker[field].as_array().into_iter().flatten();
                names.extend(listed.filter_map(Value::as_str).map(Str::from));
            }
        }
        let top = Document { file: Arc::clone(&shared_name), line, ..Document::new(rest.into()) };
        let Some(item_kind) = top.kind.strip_suffix("List") else {
            file.documents.extend((top.json != "{}" || items.is_some()).then_some(top));
            continue;
        };
        file.has_list = true;
        if !item_kind.is_empty() {
            file.complete_kinds.push(item_kind.into());
        }
        for (index, mut item) in items.into_iter().flatten().enumerate() {
            // The items of a list straight from the API leave their kind to the list.
            if item.kind.is_empty() && !item_kind.is_empty() {
                item.api_version = top.api_version.clone();
                item.kind = item_kind.into();
            }
            file.documents.push(Document {
                file: Arc::clone(&shared_name),
                item: Some(index),
                ..item
            });
        }
    }
    Ok(file)
}

fn from_json(text: &str) -> Result<Vec<(Option<u64>, Top)>> {
    serde_json::Deserializer::from_str(text).into_iter().map(|top| Ok((None, top?))).collect()
}

fn yaml_documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    // The file's size bounds all that is left unbounded here. Alias expansion keeps its own limit.
    let budget = serde_saphyr::budget! {
        max_depth: MAX_DEPTH,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        max_aliases: usize::MAX,
        max_merge_keys: usize::MAX,
        max_total_scalar_bytes: MAX_FILE_BYTES as usize,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        legacy_octal_numbers: true,
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options)
}

fn yaml_error(error: &serde_saphyr::Error) -> anyhow::Error {
    anyhow!("{}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
}

fn from_yaml(text: &str) -> Result<Vec<(Option<u64>, Top)>> {
    let tops = yaml_documents::<Spanned<Top>>(text);
    // Look for no-break spaces, which text copied from a web page often has. Used as indentation, they turn
    // nested keys into top-level keys.
    let is_misread = tops.as_ref().map_or(true, |tops| {
        tops.iter().flat_map(|top| top.value.rest.keys()).any(|key| key.contains(NO_BREAK_SPACE))
    });
    if is_misread && let Some(index) = text.lines().position(has_misplaced_no_break_space) {
        bail!("line {} has a no-break space where YAML needs a plain one", index + 1);
    }
    let tops = tops.map_err(|error| yaml_error(&error))?;
    Ok(tops.into_iter().map(|top| (Some(top.referenced.line()), top.value)).collect())
}

fn has_misplaced_no_break_space(line: &str) -> bool {
    let before = line.split_once(NO_BREAK_SPACE).map(|(before, _)| before.trim());
    before.is_some_and(|before| before.is_empty() || before.ends_with([':', '-']))
}

//! The schemas of the types, and the check of a file's values against the same patterns.

use std::collections::HashMap;

use regex_lite::Regex;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value};

/// A type's schema with everything inline, and optional fields as plain fields.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    walk(&mut schema, &|node| {
        // A schema's default would be written into every stored object.
        node.retain(|keyword, _| !["$schema", "title", "default"].contains(&keyword.as_str()));
        if let Some(Value::Array(choices)) = node.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
        if let Some(Value::Array(kinds)) = node.get_mut("type") {
            kinds.retain(|kind| kind != "null");
            if let [only] = &kinds[..] {
                node["type"] = only.clone();
            }
        }
        if node
            .get("format")
            .and_then(Value::as_str)
            .is_some_and(|format| format.starts_with("uint"))
        {
            node.remove("format");
        }
        if let Some(Value::String(text)) = node.get_mut("description") {
            *text = text.replace('\n', " ");
        }
    });
    schema
}

pub fn walk(schema: &mut Value, visit: &impl Fn(&mut Map<String, Value>)) {
    let Some(node) = schema.as_object_mut() else { return };
    visit(node);
    for (keyword, child) in node {
        match (keyword.as_str(), child) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| walk(field, visit))
            }
            ("items" | "additionalProperties", child) => walk(child, visit),
            _ => {}
        }
    }
}

/// The parsers take more spellings than a CRD does. This holds a file to what a cluster would take.
pub struct Spelling {
    schema: Value,
    patterns: HashMap<String, Regex>,
}

impl Spelling {
    pub fn of<T: JsonSchema>() -> Self {
        let mut schema = schema_of::<T>();
        let patterns = std::cell::RefCell::new(HashMap::new());
        walk(&mut schema, &|node| {
            if node.get("type").is_some_and(Value::is_array)
                && let Some(Value::String(pattern)) = node.get("pattern")
                && let Ok(regex) = Regex::new(pattern)
            {
                patterns.borrow_mut().insert(pattern.clone(), regex);
            }
        });
        Self { schema, patterns: patterns.into_inner() }
    }

    pub fn check(&self, spec: &Value) -> Result<(), String> {
        self.check_below(&self.schema, spec).map_err(|problem| format!("spec{problem}"))
    }

    fn check_below(&self, schema: &Value, value: &Value) -> Result<(), String> {
        match value {
            Value::Object(fields) => {
                for (name, field) in fields {
                    let schema =
                        schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                    self.check_below(schema, field)
                        .map_err(|problem| format!(".{name}{problem}"))?;
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.check_below(&schema["items"], item)
                        .map_err(|problem| format!("[{index}]{problem}"))?;
                }
            }
            Value::String(text) => {
                if let Some(most) = schema["maxLength"].as_u64()
                    && text.len() as u64 > most
                {
                    return Err(format!(": is over the limit of {most} characters"));
                }
                let regex =
                    schema["pattern"].as_str().and_then(|pattern| self.patterns.get(pattern));
                if regex.is_some_and(|regex| !regex.is_match(text)) {
                    return Err(format!(
                        ": a cluster would refuse {text:?}: write it plainly, as in 500m, 1.5Gi, 2.5% or 1/4"
                    ));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

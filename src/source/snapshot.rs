//! Trims objects to what podberth reads, so that a snapshot can be shared.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::documents::{Document, SNAPSHOT_FIELD};
use super::feed::{Coverage, Feed};
use super::kind::{Flaw, Keep, Kind, META};
use super::{folder, kinds, store::Store};
use crate::cluster::settings::Settings;
use crate::k8s::meta::{Key, annotation};
use crate::k8s::{event::Event, memory_setting::Scan, pod_status::eviction_message};
use crate::k8s::{image::ImageId, size_bound::HEAP_PERCENT};
use crate::policy::status::Condition;

#[derive(Default)]
pub struct Snapshot {
    pub items: Vec<Box<RawValue>>,
    /// The kinds of which it has every object.
    kinds: std::collections::BTreeSet<&'static str>,
    unreadable_kinds: std::collections::BTreeSet<&'static str>,
    pub skipped: Vec<String>,
    /// The annotations by which a policy groups pods.
    group_keys: Vec<String>,
}

impl Snapshot {
    pub fn of_files(paths: &[std::path::PathBuf], settings: &Arc<Settings>) -> Result<Self> {
        let mut snapshot = Self::default();
        let mut files = Vec::new();
        for path in paths {
            let read = folder::read(path, |error| {
                snapshot.skipped.push(format!("a file is skipped: {error:#}"));
                Ok(())
            })?;
            files.extend(read.into_iter().map(|(_, file)| (file, path.is_dir())));
        }
        for document in files.iter().flat_map(|(file, _)| &file.documents) {
            snapshot.note_group_keys(&document.kind, &document.json);
        }
        for (file, is_in_folder) in files {
            snapshot.kinds.extend(kinds::among(&file.complete_kinds));
            snapshot.unreadable_kinds.extend(kinds::among(&file.unreadable_kinds));
            for document in &file.documents {
                match snapshot.add(document, settings) {
                    Err(error) if is_in_folder && !document.may_be_policy() => {
                        snapshot.skipped.push(format!("an object is skipped: {error:#}"));
                        snapshot
                            .unreadable_kinds
                            .extend(kinds::among(std::slice::from_ref(&document.kind)));
                    }
                    added => added?,
                }
            }
        }
        Ok(snapshot)
    }

    fn add(&mut self, document: &Document, settings: &Arc<Settings>) -> Result<()> {
        let Some((kind, key)) = kinds::identify(document)? else { return Ok(()) };
        let item = trim(kind, &key, &document.json, settings, &self.group_keys);
        self.items.extend(item.map_err(|cause| document.error(cause))?);
        self.kinds.insert(kind.name);
        Ok(())
    }

    pub async fn of_cluster(
        client: &kube::Client,
        settings: &Arc<Settings>,
        mut on_object: impl FnMut(&Feed),
    ) -> Result<Self> {
        let mut snapshot = Self::default();
        let mut feeds = Feed::all(Coverage::Everything);
        feeds.sort_by_key(|feed| !feed.kind.name.ends_with("PodPolicy"));
        for feed in feeds {
            let skipped_before = snapshot.skipped.len();
            let listed = feed.list(client, |raw| {
                on_object(&feed);
                snapshot.note_group_keys(feed.kind.name, raw.json());
                match trim(feed.kind, &raw.key(), raw.json(), settings, &snapshot.group_keys) {
                    Ok(item) => snapshot.items.extend(item),
                    Err(cause) => snapshot.skipped.push(format!(
                        "{} {} is skipped: {cause}",
                        feed.kind.name,
                        raw.key()
                    )),
                }
            });
            match listed.await? {
                None => snapshot.kinds.extend([feed.kind.name]),
                Some(refusal) => snapshot.skipped.push(refusal),
            }
            if snapshot.skipped.len() > skipped_before {
                snapshot.unreadable_kinds.insert(feed.kind.name);
            }
        }
        Ok(snapshot)
    }

    fn note_group_keys(&mut self, kind: &str, json: &str) {
        if kind.ends_with("PodPolicy")
            && let Ok(policy) = serde_json::from_str::<Value>(json)
        {
            let keys = &policy["spec"]["sizing"]["groupBy"]["annotations"];
            self.group_keys.extend(Vec::deserialize(keys).unwrap_or_else(|_| Vec::<String>::new()));
        }
    }

    /// The snapshot's List, less its items.
    pub fn heading(&self, settings: &Settings) -> Value {
        json!({"apiVersion": "v1", "kind": "List", SNAPSHOT_FIELD: {"version": 1, "kinds": self.kinds, "unreadableKinds": self.unreadable_kinds, "settings": settings.published()}})
    }
}

/// What podberth reads of a pod. Any short annotation stays, since a policy may group by it.
pub fn of_pod(pod: Value) -> Value {
    let annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
    let short =
        annotations.filter(|(_, value)| value.as_str().is_some_and(|text| text.len() <= 253));
    let group_keys: Vec<_> = short.map(|(key, _)| key.clone()).collect();
    let Value::Object(mut whole) = pod else { return pod };
    let mut kept = pick_fields(&mut whole, &[META], &group_keys);
    kept.extend(pick_fields(&mut whole, kinds::pod::KIND.snapshot, &group_keys));
    kept.into()
}

fn pick(value: Value, keep: &Keep, group_keys: &[String]) -> Value {
    match (value, keep) {
        (Value::Array(items), Keep::Fields(_)) => {
            items.into_iter().map(|item| pick(item, keep, group_keys)).collect()
        }
        (Value::Object(mut object), Keep::Fields(fields)) => {
            pick_fields(&mut object, fields, group_keys).into()
        }
        (Value::Object(object), Keep::Annotations) => object
            .iter()
            .filter_map(|(key, value)| {
                let value = value.as_str()?;
                Some((
                    key,
                    if group_keys.contains(key) { value } else { annotation::kept(key, value)? },
                ))
            })
            .collect(),
        (message, Keep::EvictionMessage) => json!(message.as_str().and_then(eviction_message)),
        (Value::Array(containers), Keep::Containers(fields)) => {
            let trimmed = |container| trim_container(container, fields);
            containers.into_iter().map(trimmed).collect()
        }
        (Value::Array(conditions), Keep::PodConditions) => {
            let kept = |condition: Value| {
                let fields: &[_] = match condition["type"].as_str()? {
                    "PodScheduled" => &["type", "status", "reason", "message"],
                    "PodResizePending" | "Ready" | "DisruptionTarget" => {
                        &["type", "status", "reason", "lastTransitionTime"]
                    }
                    _ => return None,
                };
                let Value::Object(mut condition) = condition else { return None };
                condition.retain(|name, _| fields.contains(&name.as_str()));
                Some(condition)
            };
            conditions.into_iter().filter_map(kept).collect()
        }
        (value, _) => value,
    }
}

fn trim_container(container: Value, fields: &'static [(&'static str, Keep)]) -> Value {
    let scans = ["command", "args", "env"]
        .map(|field| Scan::deserialize(&container[field]).unwrap_or_default());
    let image = ImageId::deserialize(&container["image"]);
    let mut kept = pick(container, &Keep::Fields(fields), &[]);
    if !kept.is_object() {
        return kept;
    }
    let largest = scans.iter().filter_map(|scan| scan.largest).max();
    let percent = scans.iter().filter_map(|scan| scan.heap_percent).max();
    let mut args = Vec::from_iter(largest.map(|setting| setting.as_argument()));
    args.extend(percent.map(|percent| format!("{HEAP_PERCENT}={percent}")));
    if scans.iter().any(|scan| scan.names_cpu_request) {
        args.push(crate::k8s::memory_setting::CPU_REQUEST.to_owned());
    }
    if !args.is_empty() {
        kept["args"] = json!(args);
    }
    if let Ok(image) = image {
        kept["image"] = image.to_string().into();
    }
    kept
}

fn pick_fields(
    object: &mut Map<String, Value>,
    fields: &[(&str, Keep)],
    group_keys: &[String],
) -> Map<String, Value> {
    let mut picked = Map::new();
    for (name, keep) in fields {
        let Some(value) = object.remove(*name).map(|value| pick(value, keep, group_keys)) else {
            continue;
        };
        if *name != "annotations" || value != json!({}) {
            picked.insert((*name).to_owned(), value);
        }
    }
    picked
}

fn trim(
    kind: &Kind,
    key: &Key,
    json: &str,
    settings: &Arc<Settings>,
    group_keys: &[String],
) -> Result<Option<Box<RawValue>>> {
    if kind.name == kinds::event::KIND.name && !serde_json::from_str::<Event>(json)?.is_shareable()
    {
        return Ok(None);
    }
    let mut whole = serde_json::from_str(json)?;
    let mut object = pick_fields(&mut whole, &[META], group_keys);
    object.extend(pick_fields(&mut whole, kind.snapshot, group_keys));
    let mut object = Value::from(object);
    object["apiVersion"] = kind.api_version.into();
    object["kind"] = kind.name.into();
    match (kind.set)(&mut Store::new(Arc::clone(settings)), key, Some(json)) {
        Ok(()) => {}
        Err(Flaw::Unreadable(cause)) => return Err(anyhow!(cause)),
        // With this mark a file's policy is skipped as in the cluster, and is no error.
        Err(Flaw::Invalid { problem, .. }) => {
            object["status"] = json!({"conditions": [Condition::valid(Some(&problem))]});
        }
    }
    Ok(Some(serde_json::value::to_raw_value(&object)?))
}

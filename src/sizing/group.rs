//! Which pods do the same work, and so share what is learnt.

use super::tools::{ARGO_RUN, ARGO_TEMPLATES, TOOLS, Tool};
use crate::k8s::meta::{Meta, annotation::ARGO_NODE};
use crate::k8s::{Str, image::ImageId, map::Labels};
use crate::policy::{size_record::SizeGroup, spec::GroupBy};

/// The most that is kept of an annotation, or of an owner's kind and name.
const MAX_VALUE_BYTES: usize = 253;

/// By the policy's `groupBy`, or else by a well-known tool's marks, the owner or the pod's name.
pub fn of_pod(meta: &Meta, group_by: Option<&GroupBy>) -> SizeGroup {
    let any_annotation = |key: &str| meta.annotations.any(key);
    if let Some(keys) = group_by
        && let Some(group) = by_keys(&meta.labels, any_annotation, &keys.labels, &keys.annotations)
    {
        return group;
    }
    if let Some(group) = well_known(&meta.labels, |key| meta.annotations.get(key)) {
        return group;
    }
    if let Some(owner) = meta.top_owner() {
        // Only a forged owner reference is longer.
        let owner = &owner[..owner.floor_char_boundary(2 * MAX_VALUE_BYTES)];
        return SizeGroup { owner: owner.into(), ..SizeGroup::default() };
    }
    let name = if meta.generate_name.is_empty() { &meta.name } else { &meta.generate_name };
    SizeGroup { pod: name.clone(), ..SizeGroup::default() }
}

/// The next attempt of a lone Job or a bare pod may have another name, so such pods share their
/// kills through their image. None for any other group.
pub fn of_image(own: &SizeGroup, image: Option<ImageId>) -> Option<SizeGroup> {
    if own.pod.is_empty() && !own.owner.starts_with("Job/") {
        return None;
    }
    Some(SizeGroup { image: image?.to_string().into(), ..SizeGroup::default() })
}

pub fn well_known<'a>(
    labels: &Labels,
    annotation: impl Fn(&str) -> Option<&'a str>,
) -> Option<SizeGroup> {
    TOOLS.iter().find_map(|tool| of_tool(tool, labels, &annotation))
}

fn of_tool<'a>(
    tool: &Tool,
    labels: &Labels,
    annotation: impl Fn(&str) -> Option<&'a str>,
) -> Option<SizeGroup> {
    let mut group = by_keys(labels, annotation, tool.labels, tool.annotations)?;
    for key in tool.optional_labels {
        group.labels.extend(labels.get(key).map(|value| (Str::from(*key), value.clone())));
    }
    if tool.has_run_ids {
        group.labels.values_mut().for_each(|value| *value = without_run_id(value).into());
    }
    Some(group)
}

/// None if the pod lacks one of the keys.
fn by_keys<'a>(
    labels: &Labels,
    annotation: impl Fn(&str) -> Option<&'a str>,
    label_keys: &[impl AsRef<str>],
    annotation_keys: &[impl AsRef<str>],
) -> Option<SizeGroup> {
    let mut group = SizeGroup::default();
    for key in label_keys.iter().map(AsRef::as_ref) {
        let value = labels.get(key)?.clone();
        group.labels.insert(key.into(), value);
    }
    for key in annotation_keys.iter().map(AsRef::as_ref) {
        let value = annotation(key)?;
        let value = if key == ARGO_NODE { argo_step(value, labels) } else { value.to_owned() };
        let kept = &value[..value.floor_char_boundary(MAX_VALUE_BYTES)];
        group.annotations.insert(key.into(), kept.into());
    }
    (!label_keys.is_empty() || !annotation_keys.is_empty()).then_some(group)
}

/// Whether it could be the five letters that Kubernetes adds to a `generateName`. Those are never
/// vowels, so `small` and `large` are not.
fn is_generated(word: &str) -> bool {
    word.len() == 5 && word.chars().all(|letter| "bcdfghjklmnpqrstvwxz2456789".contains(letter))
}

/// Leaves out generated suffixes, timestamps and parts of UUIDs: `dask-ann-3f2a91c0-7-default`
/// gives `dask-ann-default`, and `train-x7k2p` gives `train`.
fn without_run_id(name: &str) -> String {
    let mut words = name.split('-');
    let mut kept = Vec::from_iter(words.next());
    let mut is_in_id = false;
    for word in words {
        let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_in_id = is_hex && (is_in_id || word.len() >= 8);
        if !is_in_id && !is_generated(word) {
            kept.push(word);
        }
    }
    kept.join("-")
}

/// Argo names a step `build-x7k2p[1].test(3:item)`: the run, then indexes and retries in brackets.
/// This gives `build.test`.
fn argo_step(node_name: &str, labels: &Labels) -> String {
    let mut plain = String::new();
    let mut depth = 0_usize;
    for letter in node_name.chars() {
        match letter {
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
    }
    // A run's name may have a dot of its own.
    let run_bytes = match labels.get(ARGO_RUN) {
        Some(run) if plain.starts_with(run.as_str()) => run.len(),
        Some(_) | None => plain.find('.').unwrap_or(plain.len()),
    };
    let (run, steps) = plain.split_at(run_bytes);
    if let Some(template) = ARGO_TEMPLATES.iter().find_map(|key| labels.get(key)) {
        return format!("{template}{steps}");
    }
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    match run.rsplit_once('-') {
        Some((workflow, end)) if is_generated(end) || is_number(end) => {
            format!("{workflow}{steps}")
        }
        Some(_) | None => plain,
    }
}

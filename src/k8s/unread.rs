//! Empties the lists of a reviewed pod that podberth never reads. They are half of its bytes, and
//! `managedFields` costs more to pass over as JSON than the whole decision.

use memchr::{memchr, memchr_iter, memchr2};

pub const BY_MUTATE: &[&str] = &["managedFields", "volumeMounts", "sources", "groups"];
/// What a program is told about its memory matters only where podberth sets its size.
pub const BY_VALIDATE: &[&str] =
    &["managedFields", "volumeMounts", "sources", "groups", "env", "args", "command"];

/// The same JSON with those lists empty. It stops at the first that is not plainly delimited.
pub fn emptied(json: &str, unread: &[&str]) -> String {
    let mut lean = String::new();
    let mut copied = 0;
    let mut searched = 0;
    while let Some(found) = memchr(b'[', &json.as_bytes()[searched..]) {
        let opening = searched + found;
        searched = opening + 1;
        let [before @ .., b'"', b':'] = &json.as_bytes()[..opening] else { continue };
        // A quote after a comma or a brace is not escaped, so this is a key and no part of a string.
        let is_the_key = |key: &&str| {
            let (lead, name) = before.split_at(before.len().saturating_sub(key.len()));
            matches!(lead, [.., b',' | b'{', b'"']) && name == key.as_bytes()
        };
        if !unread.iter().any(is_the_key) {
            continue;
        }
        let Some(end) = closing_bracket(json.as_bytes(), opening) else { break };
        lean.reserve(json.len() - copied - (end - searched));
        lean.push_str(&json[copied..searched]);
        copied = end;
        searched = end;
    }
    lean + &json[copied..]
}

/// None if a string in the list has a bracket or a backslash of its own.
fn closing_bracket(json: &[u8], opening: usize) -> Option<usize> {
    let mut bracket = opening;
    let mut depth = 1_usize;
    while depth > 0 {
        let next = bracket + 1 + memchr2(b'[', b']', &json[bracket + 1..])?;
        if !closes_its_strings(&json[bracket..=next]) {
            return None;
        }
        depth = if json[next] == b'[' { depth + 1 } else { depth - 1 };
        bracket = next;
    }
    Some(bracket)
}

/// For text that starts outside a string. False also where an escaped backslash leaves that open.
fn closes_its_strings(json: &[u8]) -> bool {
    if memchr(b'\\', json).is_none() {
        return memchr_iter(b'"', json).count().is_multiple_of(2);
    }
    // Bytes and no branches, so that the compiler takes many at a time.
    let mut in_string = 0;
    let mut has_backslash = 0;
    for (before, byte) in json.iter().zip(&json[1..]) {
        let is_escaped = u8::from(*before == b'\\');
        in_string ^= u8::from(*byte == b'"') & (is_escaped ^ 1);
        has_backslash |= u8::from(*byte == b'\\') & is_escaped;
    }
    in_string | has_backslash == 0
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::{pod::Pod, review::Review};

    const KEYS: [&str; 6] = ["managedFields", "groups", "sources", "tolerations", "x\"groups", "é"];

    fn any_json(random: &mut Rng, depth: u8) -> Value {
        let parts = ["]", "[", "\"", "\\", ",\"groups\":[", "{", "}", "a", "<", "\n"];
        let count = random.u8(..4);
        match random.u8(..if depth == 0 { 1 } else { 4 }) {
            0 => json!((0..count).filter_map(|_| random.choice(parts)).collect::<String>()),
            1 => (0..count).map(|_| any_json(random, depth - 1)).collect(),
            _ => (0..count)
                .map(|_| (KEYS[random.usize(..KEYS.len())], any_json(random, depth - 1)))
                .collect(),
        }
    }

    fn without_unread(value: &Value) -> Value {
        let is_unread = |key: &str| BY_MUTATE.contains(&key);
        match value {
            Value::Array(items) => items.iter().map(without_unread).collect(),
            Value::Object(fields) => (fields.iter())
                .filter(|(key, field)| !(is_unread(key) && field.is_array()))
                .map(|(key, field)| (key, without_unread(field)))
                .collect(),
            other => other.clone(),
        }
    }

    #[test]
    fn no_string_can_make_it_cut_anything_else() {
        let mut cut = 0;
        for seed in 0..20_000 {
            let whole = any_json(&mut Rng::with_seed(seed), 4);
            let lean: Value =
                serde_json::from_str(&emptied(&whole.to_string(), BY_MUTATE)).unwrap();
            assert_eq!(without_unread(&lean), without_unread(&whole), "seed {seed}");
            cut += usize::from(lean != whole);
        }
        assert!(cut > 300, "{cut}");
    }

    #[test]
    fn a_pod_reads_the_same_without_them() {
        let whole = include_str!("../../benches/compare/review.json");
        let read = |json| format!("{:?}", Review::<Pod>::parse(json).unwrap().object);
        let all = [BY_MUTATE, BY_VALIDATE].map(|unread| (unread, emptied(whole, unread)));
        for (unread, lean) in &all {
            assert!(unread.iter().all(|key| lean.contains(&format!("{key}\":[]"))));
            assert_eq!(read(lean), read(whole));
        }
    }
}

//! Where a toleration goes in a pod's list.

use std::collections::HashMap;

use crate::k8s::toleration::{Effect, Toleration};

/// Adds `wanted` unless the pod has it. The pod's own are never removed or changed.
pub fn add(list: &mut Vec<Toleration>, wanted: &Toleration) {
    // Keep the pod's own `tolerationSeconds` for the same key and value, unless it is the API
    // server's default.
    let is_same = |own: &Toleration| {
        own.has_target_of(wanted)
            && own.effect.includes(wanted.effect)
            && (!own.is_untouched_default() || own.seconds == wanted.seconds)
    };
    if list.iter().any(is_same) {
        return;
    }
    // Eviction uses the first toleration that matches, so `wanted` goes before any with a shorter
    // `tolerationSeconds`.
    let cuts_short = |own: &Toleration| {
        wanted.effect.includes(Effect::NoExecute)
            && own.spans_target_of(wanted)
            && (!own.has_target_of(wanted) || own.is_untouched_default())
            && own.seconds.is_some_and(|timer| wanted.seconds.is_none_or(|ours| timer < ours))
    };
    match list.iter().position(|own| own.covers(wanted) || cuts_short(own)) {
        Some(index) if list[index].covers(wanted) => {}
        Some(index) => list.insert(index, wanted.clone()),
        None => list.push(wanted.clone()),
    }
}

/// The tolerations that an update adds. One whose timer is made longer counts as new.
pub fn added(before: &[Toleration], after: &[Toleration]) -> Vec<Toleration> {
    let untimed =
        |each: &Toleration| Toleration { seconds: None, operator: each.operator(), ..each.clone() };
    let length = |each: &Toleration| each.seconds.unwrap_or(i64::MAX);
    let mut longest = HashMap::new();
    for each in before {
        let known = longest.entry(untimed(each)).or_insert(i64::MIN);
        *known = length(each).max(*known);
    }
    let is_new =
        |each: &&Toleration| longest.get(&untimed(each)).is_none_or(|known| length(each) > *known);
    after.iter().filter(is_new).cloned().collect()
}

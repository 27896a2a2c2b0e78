//! `mode: Warn`: decides again with those policies in, and says what would differ.

use super::{Admission, Denial, Remarks};
use crate::cluster::guard::Enforcement;
use crate::k8s::pod::Spec;
use crate::k8s::resources::Requirements;
use crate::k8s::selector::describe;

pub fn would_deny(denial: &Denial) -> String {
    format!("mode: Warn would deny this pod: {}", denial.message)
}

pub fn predict(admission: &Admission, enforced: &Spec, remarks: &mut Remarks) {
    let policies = &admission.sources.policies;
    let in_warn_mode: Vec<_> =
        policies.iter().filter(|policy| !policy.is_enforced()).map(ToString::to_string).collect();
    if in_warn_mode.is_empty() && !admission.view.rules.cluster_policies.has_warning_reservations {
        return;
    }
    let mut predicted = Remarks::default();
    match admission.run(policies, Enforcement::IncludingWarn, &mut predicted) {
        Err(denial) => remarks.warnings.push(would_deny(&denial)),
        Ok(_) if in_warn_mode.is_empty() => {}
        Ok(result) => {
            let known: std::collections::HashSet<_> = remarks.warnings.iter().collect();
            let new = predicted.warnings.iter().filter(|warning| !known.contains(warning));
            let lines = changes(enforced, &result)
                .into_iter()
                .chain(new.map(|warning| format!("warn: {warning}")));
            let who = in_warn_mode.join(", ");
            let lines: Vec<_> =
                lines.map(|line| format!("{who} (mode: Warn) would {line}")).collect();
            remarks.warnings.extend(lines);
        }
    }
}

/// How `after` differs from `before`, each as a verb phrase.
fn changes(before: &Spec, after: &Spec) -> Vec<String> {
    let mut lines = Vec::new();
    let (old, new) = (&before.placement, &after.placement);
    let tolerations = new.tolerations.iter().filter(|each| !old.tolerations.contains(each));
    lines.extend(tolerations.map(|each| format!("add toleration {each}")));
    let selected = new.selector.iter().filter(|(key, value)| old.selector.get(key) != Some(value));
    lines.extend(selected.map(|(key, value)| format!("set nodeSelector {key}={value}")));
    let dropped = old.selector.keys().filter(|key| !new.selector.has(key));
    lines.extend(dropped.map(|key| format!("remove nodeSelector {key}")));
    if new.terms != old.terms {
        lines.push(match new.terms.is_empty() {
            true => "remove the required node affinity".to_owned(),
            false => format!("require nodes with {}", describe(&new.terms)),
        });
    }
    let preferred = after.preferred.iter().skip(before.preferred.len());
    lines.extend(preferred.map(|each| {
        format!("prefer nodes with {}", describe(std::slice::from_ref(&each.preference)))
    }));
    if after.anti_affinity != before.anti_affinity {
        lines.push("add the warm slot's pod anti-affinity".to_owned());
    }
    if after.pull_secrets != before.pull_secrets {
        let had: std::collections::HashSet<_> =
            before.pull_secrets.iter().map(|each| &each.name).collect();
        let secrets = after.pull_secrets.iter().filter(|each| !had.contains(&each.name));
        lines.extend(secrets.map(|each| format!("add imagePullSecret {}", each.name)));
    }
    for (old, new) in before.sizes.containers.iter().zip(&after.sizes.containers) {
        resized(&new.name, &old.resources, &new.resources, &mut lines);
    }
    if let Some((old, new)) = before.sizes.pod_level.as_ref().zip(after.sizes.pod_level.as_ref()) {
        resized("the pod", old, new, &mut lines);
    }
    lines
}

fn resized(whose: &str, old: &Requirements, new: &Requirements, lines: &mut Vec<String>) {
    for (field, old, new) in
        [("request", &old.requests, &new.requests), ("limit", &old.limits, &new.limits)]
    {
        let changed = new.iter().filter(|(name, amount)| old.get(name) != Some(amount));
        lines.extend(
            changed.map(|(name, amount)| format!("set the {name} {field} of {whose} to {amount}")),
        );
    }
}

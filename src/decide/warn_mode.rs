//! `mode: Warn`: decides again with those policies in, and says what would differ.

use super::finding::Finding;
use super::{apply, guard::Enforcement, request::Admission};
use crate::k8s::{pod::Spec, resources::Requirements, selector::describe};

pub fn predict(admission: &Admission, enforced: &Spec, findings: &mut Vec<Finding>) {
    let all = &admission.sources.policies;
    let in_warn_mode = all.iter().filter(|policy| !policy.is_enforced());
    let policies: Vec<_> = in_warn_mode.map(|policy| policy.id.clone()).collect();
    if policies.is_empty() && !admission.view.rules.cluster_policies.has_warning_reservations {
        return;
    }
    let mut result = admission.arrived.clone();
    let mut predicted = Vec::new();
    let outcome =
        apply::policies(admission, all, Enforcement::IncludingWarn, &mut result, &mut predicted);
    if let Err(denial) = outcome {
        return findings.push(Finding::WouldDeny(Box::new(denial)));
    }
    if policies.is_empty() {
        return;
    }
    // Look for duplicates in the first 100 findings only: few are shown, and a pod may have
    // thousands of containers.
    let shown = &findings[..findings.len().min(100)];
    predicted.retain(|finding| finding.is_warning() && !shown.contains(finding));
    for change in changes(enforced, &result) {
        findings.push(Finding::WouldChange { policies: policies.clone(), change });
    }
    for finding in predicted {
        findings
            .push(Finding::WouldWarn { policies: policies.clone(), finding: Box::new(finding) });
    }
}

/// How `after` differs from `before`, each as a verb phrase.
fn changes(before: &Spec, after: &Spec) -> Vec<String> {
    let mut lines = Vec::new();
    let old = &before.placement;
    let new = &after.placement;
    let tolerations =
        new.tolerations.iter().filter(|toleration| !old.tolerations.contains(toleration));
    lines.extend(tolerations.map(|toleration| format!("add toleration {toleration}")));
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
    lines.extend(preferred.map(|preference| {
        format!("prefer nodes with {}", describe(std::slice::from_ref(&preference.preference)))
    }));
    if after.anti_affinity != before.anti_affinity {
        lines.push("add the warm slot's pod anti-affinity".to_owned());
    }
    if after.pull_secrets != before.pull_secrets {
        let had: std::collections::HashSet<_> =
            before.pull_secrets.iter().map(|secret| &secret.name).collect();
        let secrets = after.pull_secrets.iter().filter(|secret| !had.contains(&secret.name));
        lines.extend(secrets.map(|secret| format!("add imagePullSecret {}", secret.name)));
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

//! Which source sets each value of a pod's policies.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::decide::plan::{Constraint, Plan};
use crate::decide::{grants::Grants, guard::Enforcement};
use crate::k8s::{amounts::Resource, resources::PodResources, selector};
use crate::policy::Sourced;
use crate::policy::{Policy, namespace::Namespace};

#[derive(Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub source: String,
    /// What weaker sources wanted instead, each as "value (source)".
    pub overrides: Vec<String>,
}

/// Each value that the enforced policies set, with the source that won.
pub fn settings(
    policies: &[Arc<Policy>],
    namespace: &Namespace,
    sizes: &PodResources,
) -> Vec<Setting> {
    let of = |policies: &[Arc<Policy>]| {
        let grants = Grants::new(policies, namespace);
        let plan = Plan::new(policies, &grants, &mut Vec::new());
        let all = plan.map(|plan| of_plan(&plan, sizes)).unwrap_or_default().into_iter();
        all.map(|(name, value, source)| Setting {
            name,
            value,
            source: source.to_string(),
            overrides: Vec::new(),
        })
        .collect::<Vec<_>>()
    };
    let enforced = Enforcement::Enforced.pick(policies);
    let mut won = of(&enforced);
    for alone in enforced.chunks(1).flat_map(of) {
        let is_in_force = won
            .iter()
            .any(|setting| (&setting.name, &setting.value) == (&alone.name, &alone.value));
        if !is_in_force
            && let Some(winner) = won.iter_mut().find(|setting| setting.name == alone.name)
        {
            winner.overrides.push(format!("{} ({})", alone.value, alone.source));
        }
    }
    won
}

/// Everything that the plan sets for a pod of these containers: name, value and source.
fn of_plan<'a>(plan: &Plan<'a>, sizes: &PodResources) -> Vec<(String, String, &'a Policy)> {
    let mut all = Vec::new();
    let mut add = |name: &str, value: String, source| all.push((name.to_owned(), value, source));
    for grant in &plan.grants.given {
        let name = if grant.node_label.is_some() {
            format!("dedicated {}", grant.toleration.key)
        } else {
            "toleration".to_owned()
        };
        add(&name, grant.toleration.to_string(), grant.source);
    }
    for Sourced { value, source } in &plan.constraints {
        match value {
            Constraint::Label(key, value) => {
                add(&format!("nodeSelector {key}"), value.to_string(), source)
            }
            Constraint::Affinity(terms) => add("nodeAffinity", selector::describe(terms), source),
        }
    }
    if let Some(Sourced { value: slot, source }) = plan.warm_slot {
        add("warmSlot", format!("{}={}", slot.key, slot.value), source);
    }
    for source in plan.policies {
        for each in &source.spec.node_affinity.preferred {
            add(
                "preferred nodeAffinity",
                selector::describe(std::slice::from_ref(&each.preference)),
                source,
            );
        }
        source
            .spec
            .image_pull_secrets
            .iter()
            .for_each(|secret| add("imagePullSecret", secret.name.to_string(), source));
    }
    for container in &sizes.containers {
        for (resource, wanted) in plan.resource_rules.wanted(container) {
            for (field, setting) in wanted.fields() {
                add(
                    &format!("{} {field}.{resource}", container.name),
                    setting.amount.to_string(),
                    setting.source,
                );
            }
        }
    }
    for resource in Resource::ALL {
        if let Some(Sourced { value, source }) = plan.fit.modes[resource] {
            add(&format!("fit.{resource}"), format!("{value:?}"), source);
        }
        if let Some(Sourced { value, source }) = plan.fit.headroom[resource] {
            add(&format!("fit.headroom.{resource}"), value.to_string(), source);
        }
    }
    if let Some(sizing) = plan.sizing {
        add("sizing.mode", format!("{:?}", sizing.mode.value), sizing.mode.source);
        if let Some(Sourced { value, source }) = sizing.max_memory {
            add("sizing.maxMemory", value.to_string(), source);
        }
    }
    if let Some(Sourced { value, source }) = plan.fit.max_shrink_percent {
        add("fit.maxShrinkPercent", value.to_string(), source);
    }
    all
}

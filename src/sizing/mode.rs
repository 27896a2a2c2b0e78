//! The sizing that a pod's policies ask for together.

use std::sync::Arc;

use crate::k8s::meta::{Meta, annotation};
use crate::k8s::quantity::Quantity;
use crate::policy::spec::{GroupBy, SizingMode};
use crate::policy::{Origin, Policy, Sourced};

#[derive(Clone, Copy)]
pub struct SizingPlan<'a> {
    pub mode: Sourced<'a, SizingMode>,
    pub group_by: Option<&'a GroupBy>,
    pub max_memory: Option<Sourced<'a, Quantity>>,
}

impl<'a> SizingPlan<'a> {
    /// None if no policy asks for sizing. `policies` come strongest first.
    pub fn new(policies: &'a [Arc<Policy>]) -> Option<Self> {
        let specs =
            policies.iter().filter_map(|policy| Some((&**policy, policy.spec.sizing.as_deref()?)));
        let (strongest, _) = specs.clone().next()?;
        let modes =
            specs.clone().filter_map(|(source, spec)| Some(Sourced { value: spec.mode?, source }));
        let bounds = specs
            .clone()
            .filter_map(|(source, spec)| Some(Sourced { value: spec.max_memory?, source }));
        let advise = Sourced { value: SizingMode::Advise, source: strongest };
        Some(Self {
            mode: strongest_or_lower(modes).unwrap_or(advise),
            group_by: specs.clone().find_map(|(_, spec)| spec.group_by.as_ref()),
            max_memory: strongest_or_lower(bounds),
        })
    }

    /// The pod's annotation may lower the mode. A misspelt value counts as `Advise`,
    /// since its author meant to restrict podberth.
    pub fn mode_for(&self, pod: &Meta) -> SizingMode {
        let Some(value) = pod.annotations.get(annotation::SIZING) else { return self.mode.value };
        let own = value.parse().unwrap_or(SizingMode::Advise);
        if own < self.mode.value { own } else { self.mode.value }
    }
}

/// A project may lower an administrator's value, and not raise it.
fn strongest_or_lower<'a, T: PartialOrd>(
    mut values: impl Iterator<Item = Sourced<'a, T>>,
) -> Option<Sourced<'a, T>> {
    let strongest = values.next()?;
    let may_be_lowered = !matches!(strongest.source.id.origin, Origin::PodPolicy | Origin::WhatIf);
    match values.find(|other| !other.source.is_administrators()) {
        Some(own) if may_be_lowered && own.value < strongest.value => Some(own),
        Some(_) | None => Some(strongest),
    }
}

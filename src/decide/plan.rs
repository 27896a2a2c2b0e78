//! Merges a pod's policies into one plan, in which each value knows its source.

use std::{borrow::Cow, sync::Arc};

use super::finding::{Denial, Finding};
use super::{grants::Grants, resource_rules::ResourceRules};
use crate::k8s::Str;
use crate::k8s::amounts::PerResource;
use crate::k8s::selector::{self, Requirement, Term, multiply};
use crate::policy::spec::{Fit, FitMode, WarmSlot};
use crate::policy::{Policy, Sourced, values::Headroom};
use crate::sizing::mode::SizingPlan;

/// Bounds the work of multiplying several policies' terms out.
const MAX_REQUIREMENTS: usize = 256;

/// One demand on the pod's node.
pub enum Constraint<'a> {
    Label(Str, Str),
    Affinity(&'a [Term]),
}

impl Constraint<'_> {
    pub fn terms(&self) -> Cow<'_, [Term]> {
        match self {
            Self::Label(key, value) => vec![Term::of(Requirement::equals(key, value))].into(),
            Self::Affinity(terms) => Cow::Borrowed(terms),
        }
    }
}

#[derive(Default)]
pub struct FitPlan<'a> {
    pub modes: PerResource<Option<Sourced<'a, FitMode>>>,
    pub headroom: PerResource<Option<Sourced<'a, Headroom>>>,
    pub max_shrink_percent: Option<Sourced<'a, u8>>,
}

impl<'a> FitPlan<'a> {
    pub fn new(policies: &'a [Arc<Policy>]) -> Self {
        // A PodPolicy's `fit` counts only if it ranks first. Otherwise it could fill in fields that a
        // stronger policy leaves unset, and so weaken that policy.
        let fits =
            policies.iter().filter_map(|policy| Some((&**policy, policy.spec.fit.as_deref()?)));
        let fits =
            fits.enumerate().filter(|(rank, (source, _))| *rank == 0 || source.is_administrators());
        fn strongest<'a, T>(
            mut fits: impl Iterator<Item = (usize, (&'a Policy, &'a Fit))>,
            field: impl Fn(&Fit) -> Option<T>,
        ) -> Option<Sourced<'a, T>> {
            fits.find_map(|(_, (source, fit))| Some(Sourced { value: field(fit)?, source }))
        }
        Self {
            modes: PerResource::from_fn(|resource| {
                strongest(fits.clone(), |fit| fit.mode(resource))
            }),
            headroom: PerResource::from_fn(|resource| {
                strongest(fits.clone(), |fit| fit.headroom[resource])
            }),
            max_shrink_percent: strongest(fits, |fit| fit.max_shrink_percent),
        }
    }

    pub fn headroom(&self) -> PerResource<Headroom> {
        PerResource::from_fn(|resource| {
            self.headroom[resource].map(|headroom| headroom.value).unwrap_or_default()
        })
    }
}

pub struct Plan<'a> {
    pub policies: &'a [Arc<Policy>],
    pub grants: &'a Grants<'a>,
    /// Strongest first. None contradicts another.
    pub constraints: Vec<Sourced<'a, Constraint<'a>>>,
    /// All the constraints multiplied out: a node must meet one of these terms.
    pub together: Vec<Term>,
    pub warm_slot: Option<Sourced<'a, &'a WarmSlot>>,
    pub resource_rules: ResourceRules<'a>,
    pub fit: FitPlan<'a>,
    pub sizing: Option<SizingPlan<'a>>,
}

impl<'a> Plan<'a> {
    /// `policies` come strongest first.
    pub fn new(
        policies: &'a [Arc<Policy>],
        grants: &'a Grants,
        findings: &mut Vec<Finding>,
    ) -> Result<Self, Denial> {
        let mut plan = Self {
            policies,
            grants,
            constraints: Vec::new(),
            together: vec![Term::default()],
            warm_slot: policies.iter().find_map(|source| {
                Some(Sourced { value: source.spec.warm_slot.as_ref()?, source })
            }),
            resource_rules: ResourceRules::new(policies),
            fit: FitPlan::new(policies),
            sizing: SizingPlan::new(policies),
        };
        for source in policies.iter().map(Arc::as_ref) {
            // A policy whose toleration lost to a stronger one still asks for its node label.
            let own_grants = grants
                .given
                .iter()
                .chain(&grants.outranked)
                .filter(|grant| grant.source.id == source.id);
            let selector =
                source.spec.node_selector.iter().map(|(key, value)| (key.clone(), value.clone()));
            let labels = own_grants.filter_map(|grant| grant.node_label.clone()).chain(selector);
            let affinity = source
                .spec
                .node_affinity
                .required
                .iter()
                .map(|affinity| Constraint::Affinity(&affinity.terms));
            for value in labels.map(|(key, value)| Constraint::Label(key, value)).chain(affinity) {
                plan.constrain(Sourced { value, source }, findings)?;
            }
        }
        Ok(plan)
    }

    /// Adds a constraint, unless it contradicts the stronger ones.
    fn constrain(
        &mut self,
        new: Sourced<'a, Constraint<'a>>,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Denial> {
        let terms = new.value.terms();
        let source = new.source;
        let together = multiply(&self.together, &terms);
        if together.iter().flat_map(Term::requirements).count() > MAX_REQUIREMENTS {
            return Err(Denial::Limit(format!(
                "with {source}, the policies' node selectors and affinity come to more than {MAX_REQUIREMENTS} requirements"
            )));
        }
        if !together.is_empty() {
            self.together = together;
            self.constraints.push(new);
            return Ok(());
        }
        // A stronger policy may set the same label. That is normal, so it gets no finding.
        let overrides = |stronger: &Sourced<Constraint>| match (&stronger.value, &new.value) {
            (Constraint::Label(a, _), Constraint::Label(b, _)) => {
                a == b && stronger.source.id != source.id
            }
            _ => false,
        };
        if !self.constraints.iter().any(overrides) {
            let dropped = selector::describe(&terms);
            let kept = selector::describe(&self.together);
            findings.push(Finding::PlacementLeftOut { policy: source.id.clone(), dropped, kept });
        }
        Ok(())
    }

    /// One policy's own placement, as terms of which a node must meet one. Empty if it has none.
    pub fn placement_of(&self, source: &Policy) -> Vec<Term> {
        let own = self.constraints.iter().filter(|constraint| constraint.source.id == source.id);
        own.map(|constraint| constraint.value.terms().into_owned())
            .reduce(|a, b| multiply(&a, &b))
            .unwrap_or_default()
    }
}

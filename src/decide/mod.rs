//! The decision. It does no I/O and reads no clock, and the webhook and every command call it.

mod advice;
pub mod patch;
mod place;
pub mod plan;
mod pointer;
mod resources;
mod tolerate;
mod warn_mode;

use std::{collections::HashSet, sync::Arc};

use crate::cluster::guard::{Enforcement, Guard, NodeAccess};
use crate::cluster::{View, grants::Grants, rules::Sources};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::{amounts::PerResource, toleration::Toleration};
use crate::policy::{Policy, namespace::Namespace};
use patch::Patch;
use plan::Plan;

pub const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub pod: &'a Pod,
    pub namespace: &'a Namespace,
    /// Who creates the pod.
    pub user: &'a str,
}

impl Request<'_> {
    fn is_daemon_pod(&self) -> bool {
        self.pod.meta.daemon_set().is_some()
            && matches!(self.user, DAEMON_SET_CONTROLLER | "system:kube-controller-manager")
    }

    /// Why the pod is never mutated. What it says of itself is not enough, as anyone can write that.
    pub fn exemption(&self, view: &View) -> Option<&'static str> {
        if view.rules.settings.is_system(&self.namespace.name) {
            Some("it is in a system namespace")
        } else if self.is_daemon_pod() {
            Some("the DaemonSet controller creates it")
        } else if self.pod.meta.claims_to_be_mirror() && self.user.starts_with("system:node:") {
            Some("it is a node's mirror pod")
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// The namespace lacks a policy or label that it needs.
    Policy,
    Conflict,
    Fit,
    ReservedTaint,
    AllowList,
    /// The pod is past a stated limit.
    Limit,
}

#[derive(Debug)]
pub struct Denial {
    pub reason: Reason,
    pub message: String,
}

impl Reason {
    pub fn because(self, message: String) -> Denial {
        Denial { reason: self, message }
    }
}

/// What was noticed on the way to a decision.
#[derive(Debug, Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    /// Arithmetic that is worth showing in a dry run, and no cause for a warning.
    pub notes: Vec<String>,
    pub clamped: PerResource<bool>,
}

#[derive(Default)]
pub struct Decision {
    pub denial: Option<Denial>,
    pub patch: Patch,
    /// The spec as it ends up, unless the pod is denied or was not looked at.
    pub result: Option<Spec>,
    pub remarks: Remarks,
    /// The policies that selected the pod, strongest first, in either mode.
    pub policies: Vec<Arc<Policy>>,
}

/// Decides on a pod that is being created.
pub fn decide(view: &View, request: Request) -> Decision {
    let Request { pod, namespace, .. } = request;
    if view.rules.settings.is_system(&namespace.name) {
        return Decision::default();
    }
    let mut sources = view.rules.sources(namespace).selecting(&pod.meta.labels);
    let mut remarks =
        Remarks { warnings: std::mem::take(&mut sources.warnings), ..Remarks::default() };
    let arrived = view.rules.defaulted(&namespace.name, &pod.spec);
    let admission = Admission { view, request, arrived: &arrived, sources: &sources };

    let enforced = Enforcement::Enforced.pick(&sources.policies);
    let decision = match admission.run(&enforced, Enforcement::Enforced, &mut remarks) {
        Ok(result) => {
            warn_mode::predict(&admission, &result, &mut remarks);
            let patch = patch::annotated(pod, &arrived, &result, &enforced, &mut remarks);
            Decision { patch, result: Some(result), remarks, ..Decision::default() }
        }
        Err(denial) => Decision { denial: Some(denial), ..Decision::default() },
    };
    Decision { policies: sources.policies, ..decision }.made_printable()
}

/// Judges the final pod, after all webhooks. `before` is the stored pod, on an update.
pub fn validate(view: &View, request: Request, before: Option<&Pod>) -> Decision {
    let Request { pod, namespace, .. } = request;
    let mut decision = Decision::default();
    if view.rules.settings.is_system(&namespace.name) {
        return decision;
    }
    let own = &pod.spec.placement.tolerations;
    let added = before.map(|before| tolerate::added(&before.spec.placement.tolerations, own));
    let mut access = access(view, request, &pod.spec, added.as_ref().unwrap_or(own));
    // A running pod has its nodeName from the scheduler.
    access.node = access.node.filter(|_| before.is_none());

    let sources = view.rules.sources(namespace).selecting(&pod.meta.labels);
    let judge = |enforcement: Enforcement| {
        let policies = enforcement.pick(&sources.policies);
        guard(
            Guard {
                rules: &view.rules,
                namespace,
                grants: &Grants::new(&policies, namespace),
                enforcement,
            },
            &access,
        )
    };
    decision.denial = judge(Enforcement::Enforced).err();
    if decision.denial.is_none() && view.rules.cluster_policies.has_warning_reservations {
        decision
            .remarks
            .warnings
            .extend(judge(Enforcement::IncludingWarn).err().as_ref().map(warn_mode::would_deny));
    }
    decision.made_printable()
}

/// One pod before its policies.
struct Admission<'a> {
    view: &'a View,
    request: Request<'a>,
    /// The pod's spec with Kubernetes' own defaults.
    arrived: &'a Spec,
    sources: &'a Sources,
}

impl Admission<'_> {
    /// The pod as these policies make it: placed, sized, fitted, and checked.
    fn run(
        &self,
        policies: &[Arc<Policy>],
        enforcement: Enforcement,
        remarks: &mut Remarks,
    ) -> Result<Spec, Denial> {
        let Self { view, request, .. } = *self;
        let namespace = request.namespace;
        let grants = Grants::new(policies, namespace);
        let mut spec = self.arrived.clone();
        if request.exemption(view).is_none() {
            if let Some(problem) = self.sources.problem.as_ref().or(grants.problem.as_ref()) {
                return Err(Reason::Policy.because(problem.clone()));
            }
            if !policies.is_empty() {
                let plan = Plan::new(policies, &grants, remarks)?;
                place::apply(&plan, self, &mut spec)?;
                advice::on_placement(&plan, self, &spec.placement, remarks)?;
                resources::apply(&plan, self, &mut spec, remarks)?;
            }
        }
        let access = access(view, request, &spec, &spec.placement.tolerations);
        guard(Guard { rules: &view.rules, namespace, grants: &grants, enforcement }, &access)?;
        Ok(spec)
    }
}

fn access<'a>(
    view: &'a View,
    request: Request,
    spec: &'a Spec,
    tolerations: &'a [Toleration],
) -> NodeAccess<'a> {
    let name = &spec.placement.node_name;
    let node = if name.is_empty() { None } else { view.fleet.node(name) };
    NodeAccess { tolerations, node, sizes: &spec.sizes, is_daemon: request.is_daemon_pod() }
}

fn guard(guard: Guard, access: &NodeAccess) -> Result<(), Denial> {
    if let Some(violation) = guard.violations(access).next() {
        return Err(Reason::ReservedTaint.because(violation.to_string()));
    }
    guard.off_allow_list(access).map_or(Ok(()), |message| Err(Reason::AllowList.because(message)))
}

/// Cuts text that may hold a user's to one bounded line. The API server drops a warning with a
/// control character in it, and a terminal would obey one.
pub fn printable(text: &mut String) {
    const MAX_BYTES: usize = 1000;
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text.push_str("...");
    }
    let is_plain_ascii = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if !is_plain_ascii {
        *text = text.replace(char::is_control, " ");
    }
}

impl Decision {
    pub fn denied(denial: Denial) -> Self {
        Self { denial: Some(denial), ..Self::default() }.made_printable()
    }

    pub fn warned(warning: String) -> Self {
        let remarks = Remarks { warnings: vec![warning], ..Remarks::default() };
        Self { remarks, ..Self::default() }.made_printable()
    }

    fn made_printable(mut self) -> Self {
        const MAX_WARNINGS: usize = 20;
        let Remarks { warnings, notes, .. } = &mut self.remarks;
        if warnings.len() > 1 {
            let mut seen = HashSet::new();
            warnings.retain(|warning| seen.insert(warning.clone()));
        }
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.len() - MAX_WARNINGS;
            warnings.truncate(MAX_WARNINGS);
            warnings.push(format!("and {more} more warnings"));
        }
        warnings.iter_mut().for_each(|warning| warning.insert_str(0, "podberth: "));
        let denial = self.denial.as_mut().map(|denial| &mut denial.message);
        warnings.iter_mut().chain(notes).chain(denial).for_each(printable);
        self
    }
}

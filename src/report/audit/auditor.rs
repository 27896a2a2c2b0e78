//! Judges workloads and then pods, one at a time, and keeps little of each.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::violation::{self, Violation, ViolationKind};
use crate::cluster::view::View;
use crate::cluster::workloads::{Workload, Workloads, controller_key};
use crate::decide::finding::Finding;
use crate::k8s::amounts::{PerResource, Resource};
use crate::k8s::meta::{Key, annotation};
use crate::k8s::resources::{PodResources, RequestAndLimit};
use crate::k8s::{Str, pod::Pod, quantity::Quantity, units::readable};
use crate::report::fit::{self, PermanentFit};
use crate::schedule::{occupancy::Occupancy, quota};
use crate::simulate::pod_request::{PodRequest, as_stored};
use crate::simulate::{replacement::next_pod, successor};

type PodSize = PerResource<RequestAndLimit>;

/// What admission would make of a workload's next pod.
#[derive(Clone)]
struct Outlook {
    /// It would be denied, or would never fit.
    violation: Option<Violation>,
    why_fit_is_unknown: Option<String>,
    asked: PodSize,
    given: PodSize,
    is_clamped: bool,
    is_learned: bool,
}

struct Known {
    outlook: Outlook,
    /// Kept only for a StatefulSet, whose pods each have claims of their own.
    first_pod: Option<Box<Pod>>,
    /// A ReplicaSet's Deployment, or a Job's CronJob.
    parent: Option<(Key, Str)>,
    is_finished: bool,
    has_pods: bool,
    has_had_pods: bool,
    /// How many more pods it wants than it has.
    missing_pods: usize,
}

/// The pods and workloads that are not known to fit, for one reason.
#[derive(Clone)]
pub struct UnknownFit {
    pub count: usize,
    /// The first by name, to look at.
    pub example: Key,
}

fn tally(by_reason: &mut BTreeMap<String, UnknownFit>, why: String, key: &Key) {
    let alike =
        by_reason.entry(why).or_insert_with(|| UnknownFit { count: 0, example: key.clone() });
    alike.count += 1;
    if *key < alike.example {
        alike.example = key.clone();
    }
}

pub struct Auditor<'a> {
    view: &'a View,
    empty_nodes: Occupancy<'a>,
    workloads: HashMap<(Key, Str), Known>,
    unknown_fits: BTreeMap<String, UnknownFit>,
    /// By namespace and the name of a quota on memory, what podberth has added to its pods.
    growth: HashMap<(Str, &'static str), Quantity>,
}

fn size(sizes: &PodResources) -> PodSize {
    let requested = sizes.requested().cpu_and_memory;
    PerResource::from_fn(|resource| RequestAndLimit {
        request: Some(requested[resource]).filter(|request| *request > Quantity::ZERO),
        limit: sizes
            .pod_span(resource.name())
            .limit
            .or(sizes.containers_total(resource.name()).limit),
    })
}

/// Whether the requests are within a quarter of each other.
fn is_near(a: PodSize, b: PodSize) -> bool {
    Resource::ALL.into_iter().all(|resource| {
        let [a, b] = [a, b].map(|size| size[resource].request.unwrap_or_default());
        a.min(b) >= a.max(b).scale(3, 4)
    })
}

fn resized(from: PodSize, to: PodSize) -> Option<Violation> {
    let mut changes = Vec::new();
    for resource in Resource::ALL {
        let shown = |amount: Option<Quantity>| {
            amount.map_or("none".to_owned(), |amount| readable(resource.name(), amount))
        };
        let old = from[resource];
        let new = to[resource];
        for (field, old, new) in
            [("request", old.request, new.request), ("limit", old.limit, new.limit)]
        {
            changes.extend(
                (old != new)
                    .then(|| format!("{resource} {field} {} -> {}", shown(old), shown(new))),
            );
        }
    }
    (!changes.is_empty())
        .then(|| Violation { kind: ViolationKind::WouldBeResized, message: changes.join(", ") })
}

/// The violation if the pod will never fit, and the reason if that is not known.
fn split(fit: PermanentFit) -> (Option<Violation>, Option<String>) {
    match fit {
        PermanentFit::Fits => (None, None),
        PermanentFit::Never(message) => {
            (Some(Violation { kind: ViolationKind::NeverFits, message }), None)
        }
        PermanentFit::Unknown(why) => (None, Some(why)),
    }
}

impl<'a> Auditor<'a> {
    /// `context` has the quotas and volumes, if they are known. Its pods are not looked at.
    pub fn new(view: &'a View, context: &'a Workloads) -> Self {
        Self {
            view,
            empty_nodes: Occupancy::empty(view, context),
            workloads: HashMap::default(),
            unknown_fits: BTreeMap::new(),
            growth: HashMap::default(),
        }
    }

    fn outlook(&self, pod_request: &PodRequest) -> Outlook {
        let view = self.view;
        let PodRequest { namespace, pod, .. } = pod_request;
        let decision = pod_request.decide(view);
        let arrived = view.rules.defaulted(namespace, &pod.spec);
        let result = decision.result.as_ref().unwrap_or(&arrived);
        let (violation, why_fit_is_unknown) = match decision.message() {
            Some(message) => {
                (Some(Violation { kind: ViolationKind::WouldBeDenied, message }), None)
            }
            // A DaemonSet that matches no node creates no pod, so nothing stays Pending.
            None if pod.meta.is_daemon_pod() => (None, None),
            None => {
                split(fit::permanent(&pod_request.admitted(view, &decision), &self.empty_nodes))
            }
        };
        Outlook {
            violation,
            why_fit_is_unknown,
            asked: size(&arrived.sizes),
            given: size(&result.sizes),
            is_clamped: decision.clamped().next().is_some(),
            is_learned: decision.findings.iter().any(|finding| {
                matches!(
                    finding,
                    Finding::Grown { .. } | Finding::SizedDown { .. } | Finding::CpuLowered { .. }
                )
            }),
        }
    }

    /// Every workload must come before any pod.
    pub fn add_workload(&mut self, key: &Key, kind: &str, workload: &Workload) {
        if self.view.rules.settings.is_system(&key.namespace) {
            return;
        }
        let outlook =
            self.outlook(&PodRequest::created(kind.into(), key.clone(), workload.pod.clone()));
        let parent =
            workload.owner.as_ref().and_then(|owner| controller_key(&key.namespace, owner));
        let known = Known {
            outlook,
            first_pod: (kind == "StatefulSet").then(|| Box::new(workload.pod.clone())),
            parent,
            is_finished: workload.is_finished,
            has_pods: false,
            has_had_pods: false,
            missing_pods: if ["CronJob", "Deployment"].contains(&kind) || workload.is_finished {
                0
            } else {
                workload.replicas
            },
        };
        self.workloads.insert((key.clone(), kind.into()), known);
    }

    /// The pod's topmost owner that is known, as KIND/NAME.
    pub fn owner_of(&self, key: &Key, pod: &Pod) -> Option<String> {
        let owner = pod.meta.controller()?;
        let known = controller_key(&key.namespace, owner).and_then(|key| self.workloads.get(&key));
        Some(match known.and_then(|known| known.parent.as_ref()) {
            Some((parent, kind)) => format!("{kind}/{}", parent.name),
            None => format!("{}/{}", owner.kind, owner.name),
        })
    }

    pub fn judge_pod(&mut self, key: &Key, pod: &Pod) -> Vec<Violation> {
        let is_placed_and_sized = violation::is_placed_and_sized(self.view, key, pod);
        let owner = pod.meta.controller().and_then(|owner| controller_key(&key.namespace, owner));
        let parent = owner.as_ref().and_then(|owner| self.workloads.get(owner)?.parent.clone());
        for key in owner.iter().chain(&parent) {
            if let Some(known) = self.workloads.get_mut(key) {
                known.has_pods |= is_placed_and_sized;
                known.has_had_pods = true;
                known.missing_pods = known.missing_pods.saturating_sub(is_placed_and_sized.into());
            }
        }
        let mut found = violation::of(self.view, key, pod);
        found.extend(violation::mishaps(self.view, key, pod));
        if !is_placed_and_sized {
            return found;
        }
        self.count_growth(key, pod);
        let Outlook { violation, mut why_fit_is_unknown, asked, given, is_clamped, is_learned } =
            match owner.and_then(|owner| self.workloads.get(&owner)) {
                Some(Known { first_pod: Some(first), .. }) => {
                    self.outlook(&next_pod(key, pod, Some(first)))
                }
                Some(known) => known.outlook.clone(),
                None => self.outlook(&next_pod(key, pod, None)),
            };
        let kind = violation.as_ref().map(|violation| violation.kind);
        found.extend(violation);
        if kind != Some(ViolationKind::NeverFits) && pod.is_unbound() {
            let (stuck, why_unknown) =
                split(fit::permanent(&as_stored(self.view, key, pod), &self.empty_nodes));
            found.extend(stuck);
            why_fit_is_unknown = why_fit_is_unknown.or(why_unknown);
        }
        if let Some(why) = why_fit_is_unknown {
            tally(&mut self.unknown_fits, why, key);
        }
        // Report a resize only if podberth has changed this pod's size, or would change its replacement's.
        let is_podberths =
            asked != given || pod.meta.annotations.get(annotation::ORIGINAL_RESOURCES).is_some();
        // A clamp allows for the running pods, this one included, so its result varies a little
        // from pod to pod.
        let own = size(&pod.spec.sizes);
        let was_clamped = pod.meta.annotations.get(annotation::CLAMPED).is_some();
        // A learned size moves a little with each run, too.
        let is_small_move = (is_clamped && was_clamped || is_learned) && is_near(own, given);
        if kind != Some(ViolationKind::WouldBeDenied) && is_podberths && !is_small_move {
            found.extend(resized(own, given));
        }
        found
    }

    fn count_growth(&mut self, key: &Key, pod: &Pod) {
        if pod.meta.annotations.get(annotation::ORIGINAL_RESOURCES).is_none() {
            return;
        }
        let authored = successor::authored_sizes(self.view, key, pod);
        for name in quota::MEMORY_NAMES {
            let added = quota::usage(name, &pod.spec.sizes).less(quota::usage(name, &authored));
            *self.growth.entry((key.namespace.clone(), name)).or_default() += added;
        }
    }

    /// Set if a quota refuses the workload's next pod only because podberth has grown other pods.
    fn held_up_by_growth(&self, namespace: &Str, known: &Known) -> Option<Violation> {
        let size = known.outlook.given.memory;
        for (quota_name, quota) in self.view.quotas_in(namespace) {
            for name in quota::MEMORY_NAMES {
                let needed = if name.starts_with("limits.") { size.limit } else { size.request };
                if let Some(added) = self.growth.get(&(namespace.clone(), name))
                    && let Some(hard) = quota.hard.amount(name)
                    && let Some(used) = quota.used.as_ref().and_then(|used| used.amount(name))
                    && let Some(needed) = needed
                    && used + needed > hard
                    && used.less(*added) + needed <= hard
                {
                    let message = format!(
                        "ResourceQuota {quota_name} has no room for its next pod, since podberth has given the namespace's pods {added} more than their authors asked for"
                    );
                    return Some(Violation { kind: ViolationKind::QuotaFilledByGrowth, message });
                }
            }
        }
        None
    }

    /// The unfinished top-level workloads that have no pods.
    fn podless(&self) -> impl Iterator<Item = (&(Key, Str), &Known)> {
        self.workloads
            .iter()
            .filter(|(_, known)| known.parent.is_none() && !known.has_pods && !known.is_finished)
    }

    /// Once every pod has been judged: what is not known to fit, by reason.
    pub fn unknown_fits(&self) -> BTreeMap<String, UnknownFit> {
        let mut all = self.unknown_fits.clone();
        for ((key, _), known) in self.podless() {
            if let Some(why) = &known.outlook.why_fit_is_unknown {
                tally(&mut all, why.clone(), key);
            }
        }
        all
    }

    /// Call after every pod has been judged. Returns the violations of workloads that have no pods,
    /// or too few.
    pub fn of_workloads(&self) -> impl Iterator<Item = (&(Key, Str), Violation)> {
        let podless = self.podless().filter_map(|(key, known)| {
            let Outlook { violation, asked, given, .. } = known.outlook.clone();
            let resize = if known.has_had_pods { None } else { resized(asked, given) };
            Some((key, violation.or(resize)?))
        });
        let lacking = self.workloads.iter().filter(|(_, known)| known.missing_pods > 0);
        podless.chain(lacking.filter_map(|(key, known)| {
            let violation = self.held_up_by_growth(&key.0.namespace, known)?;
            Some((known.parent.as_ref().unwrap_or(key), violation))
        }))
    }
}

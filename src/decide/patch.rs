//! Turns a result into targeted JSON Patch operations, which leave unknown fields alone.
//!
//! A patch that does not apply fails the pod even when the webhook's failures are ignored, so
//! every operation here goes by what the pod's own JSON has.

use std::collections::BTreeMap;
use std::fmt::{self, Arguments};
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;

use super::Remarks;
use crate::k8s::map::{Labels, Map};
use crate::k8s::meta::{Annotations, annotation};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::sizes::{Requirements, Role, Sizes};
use crate::k8s::toleration::Toleration;
use crate::policy::Policy;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
/// Stands for pod-level resources among the originals. No container can have this name.
const POD_LEVEL: &str = "(pod)";

/// RFC 6902 operations, written straight to JSON.
#[derive(Default)]
pub struct Patch(Vec<u8>);

#[derive(Serialize)]
struct Operation<'a, V: ?Sized> {
    op: &'static str,
    path: Arguments<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a V>,
}

#[derive(Serialize)]
struct Empty {}

/// A map key as one step of a JSON Pointer.
struct Step<'a>(&'a str);

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.contains(['~', '/']) {
            true => f.write_str(&self.0.replace('~', "~0").replace('/', "~1")),
            false => f.write_str(self.0),
        }
    }
}

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn json(&self) -> &[u8] {
        if self.is_empty() { b"[]" } else { &self.0 }
    }

    /// The operations that turn `pod` into `result`. Only what differs from `arrived`, the pod with
    /// Kubernetes' own defaults, counts as a change.
    pub fn between(pod: &Pod, arrived: &Spec, result: &Spec) -> Self {
        let (mut patch, own) = (Self::default(), &pod.spec);
        patch.tolerations(
            own.placement.tolerations.len(),
            &arrived.placement.tolerations,
            &result.placement.tolerations,
        );
        if result.placement.selector != arrived.placement.selector {
            patch.map(
                format_args!("/spec/nodeSelector"),
                &own.placement.selector,
                &result.placement.selector,
            );
        }
        patch.affinity(pod, result);
        patch.append(
            format_args!("/spec/imagePullSecrets"),
            &own.pull_secrets,
            &result.pull_secrets,
        );
        patch.sizes(&own.sizes, &arrived.sizes, &result.sizes);
        patch
    }

    fn push<V: Serialize + ?Sized>(
        &mut self,
        op: &'static str,
        path: Arguments,
        value: Option<&V>,
    ) {
        let separator = if self.0.pop().is_some() { b',' } else { b'[' };
        self.0.reserve(512);
        self.0.push(separator);
        // Writing to memory cannot fail, and every map here has strings for keys.
        let _ = serde_json::to_writer(&mut self.0, &Operation { op, path, value });
        self.0.push(b']');
    }

    /// `add` also replaces a member that is there, be it empty or null.
    fn add<V: Serialize + ?Sized>(&mut self, path: Arguments, value: &V) {
        self.push("add", path, Some(value));
    }

    fn remove(&mut self, path: Arguments) {
        self.push::<()>("remove", path, None);
    }

    fn ensure(&mut self, exists: bool, path: Arguments) {
        if !exists {
            self.add(path, &Empty {});
        }
    }

    fn map<V: Serialize + PartialEq>(&mut self, path: Arguments, own: &Map<V>, new: &Map<V>) {
        if own.is_empty() && !new.is_empty() {
            return self.add(path, new);
        }
        own.keys()
            .filter(|key| !new.has(key))
            .for_each(|key| self.remove(format_args!("{path}/{}", Step(key))));
        for (key, value) in new.iter().filter(|(key, value)| own.get(key) != Some(value)) {
            self.add(format_args!("{path}/{}", Step(key)), value);
        }
    }

    /// For a list that only grows at its end.
    fn append<T: Serialize>(&mut self, path: Arguments, own: &[T], new: &[T]) {
        if own.is_empty() && !new.is_empty() {
            return self.add(path, new);
        }
        new.iter().skip(own.len()).for_each(|item| self.add(format_args!("{path}/-"), item));
    }

    /// `own` is how many of `arrived` the pod's JSON has.
    fn tolerations(&mut self, own: usize, arrived: &[Toleration], result: &[Toleration]) {
        let (mut kept, mut length) = (0, own);
        for toleration in result {
            if arrived.get(kept) == Some(toleration) {
                kept += 1;
                continue;
            }
            match (length, kept < own) {
                (0, _) => self.add(format_args!("/spec/tolerations"), &[toleration]),
                (_, true) => {
                    self.add(format_args!("/spec/tolerations/{}", kept + length - own), toleration)
                }
                (_, false) => self.add(format_args!("/spec/tolerations/-"), toleration),
            }
            length += 1;
        }
    }

    fn affinity(&mut self, Pod { spec: own, parents, .. }: &Pod, result: &Spec) {
        let terms = &result.placement.terms;
        let new_terms = *terms != own.placement.terms;
        let for_nodes = new_terms || result.preferred.len() > own.preferred.len();
        let for_pods = result.anti_affinity.len() > own.anti_affinity.len();
        self.ensure(parents.affinity || !(for_nodes || for_pods), format_args!("/spec/affinity"));
        if for_nodes {
            let path = "/spec/affinity/nodeAffinity";
            self.ensure(parents.node_affinity, format_args!("{path}"));
            if new_terms && terms.is_empty() {
                self.remove(format_args!("{path}/{REQUIRED}"));
            } else if new_terms {
                self.ensure(parents.required, format_args!("{path}/{REQUIRED}"));
                self.add(format_args!("{path}/{REQUIRED}/nodeSelectorTerms"), terms);
            }
            self.append(format_args!("{path}/{PREFERRED}"), &own.preferred, &result.preferred);
        }
        if for_pods {
            let path = "/spec/affinity/podAntiAffinity";
            self.ensure(parents.anti_affinity, format_args!("{path}"));
            self.append(
                format_args!("{path}/{REQUIRED}"),
                &own.anti_affinity,
                &result.anti_affinity,
            );
        }
    }

    fn sizes(&mut self, own: &Sizes, arrived: &Sizes, result: &Sizes) {
        let init_count = own.containers.partition_point(|each| each.role != Role::Regular);
        let all =
            own.containers.iter().zip(&arrived.containers).zip(&result.containers).enumerate();
        for (index, ((own, _), new)) in
            all.filter(|(_, ((_, arrived), new))| arrived.resources != new.resources)
        {
            let (list, index) = index
                .checked_sub(init_count)
                .map_or(("initContainers", index), |index| ("containers", index));
            let path = format_args!("/spec/{list}/{index}/resources");
            self.ensure(own.has_resources, path);
            self.requirements(path, &own.resources, &new.resources);
        }
        // A pod-level request that was defaulted from the containers must not change with them.
        if let Some((own, new)) = own.pod_level.as_ref().zip(result.pod_level.as_ref())
            && result != arrived
        {
            self.requirements(format_args!("/spec/resources"), own, new);
        }
        self.map(format_args!("/spec/overhead"), &arrived.overhead, &result.overhead);
    }

    fn requirements(&mut self, path: Arguments, own: &Requirements, new: &Requirements) {
        self.map(format_args!("{path}/requests"), &own.requests, &new.requests);
        self.map(format_args!("{path}/limits"), &own.limits, &new.limits);
    }
}

/// The patch for a decision: the changes, and the annotations that a changed pod carries.
pub fn annotated(
    pod: &Pod,
    arrived: &Spec,
    result: &Spec,
    policies: &[Arc<Policy>],
    remarks: &mut Remarks,
) -> Patch {
    let mut patch = Patch::between(pod, arrived, result);
    if patch.is_empty() {
        return patch;
    }
    let own = &pod.meta.annotations;
    let names: Vec<_> = policies.iter().map(ToString::to_string).collect();
    let originals =
        originals(own.get(annotation::ORIGINAL_RESOURCES), &arrived.sizes, &result.sizes);
    let mut new = Labels::default();
    let mut bytes = own.bytes.unwrap_or_default();
    for (key, value) in
        [(annotation::POLICIES, Some(names.join(","))), (annotation::ORIGINAL_RESOURCES, originals)]
    {
        let Some(value) = value.filter(|value| own.get(key) != Some(value)) else { continue };
        let grown =
            bytes + key.len() + value.len() - own.get(key).map_or(0, |old| key.len() + old.len());
        if grown > Annotations::MAX_BYTES {
            remarks
                .warnings
                .push(format!("{key} is left out: the pod's annotations would be over 256Ki"));
        } else {
            bytes = grown;
            new.insert(key, value.into());
        }
    }
    patch.ensure(pod.parents.metadata, format_args!("/metadata"));
    match own.bytes {
        None => patch.add(format_args!("/metadata/annotations"), &new),
        Some(_) => new.iter().for_each(|(key, value)| {
            patch.add(format_args!("/metadata/annotations/{}", Step(key)), value)
        }),
    }
    patch
}

/// What the resized containers had. An earlier pass saw the true originals, so its entries stay.
fn originals(recorded: Option<&str>, arrived: &Sizes, result: &Sizes) -> Option<String> {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Entry<'a> {
        Earlier(&'a RawValue),
        New(&'a Requirements),
    }
    let containers = arrived.containers.iter().zip(&result.containers);
    let containers =
        containers.map(|(old, new)| (old.name.as_str(), &old.resources, &new.resources));
    let pod_level =
        arrived.pod_level.iter().zip(&result.pod_level).map(|(old, new)| (POD_LEVEL, old, new));
    let resized = containers.chain(pod_level).filter(|(_, old, new)| old != new);
    let mut entries: BTreeMap<_, _> =
        resized.map(|(name, old, _)| (name, Entry::New(old))).collect();
    if entries.is_empty() {
        return None;
    }
    let earlier =
        recorded.and_then(|text| serde_json::from_str::<BTreeMap<&str, &RawValue>>(text).ok());
    entries.extend(earlier.into_iter().flatten().map(|(name, raw)| (name, Entry::Earlier(raw))));
    serde_json::to_string(&entries).ok()
}

//! Turns a result into targeted JSON Patch operations, which leave unknown fields alone.
//!
//! A patch that does not apply fails the pod even when the webhook's failures are ignored, so
//! every operation here goes by what the pod's own JSON has.

use std::fmt::Write;
use std::sync::Arc;

use serde::Serialize;

use super::pointer::Pointer::{self, OwnAnnotation, Root};
use super::{finding::Finding, originals, request::Admission};
use crate::k8s::map::Map;
use crate::k8s::meta::{Annotations, annotation};
use crate::k8s::pod::{Pod, Spec};
use crate::k8s::resources::{PodResources, Requirements, Role};
use crate::k8s::{amounts::Resource, quantity::Quantity, toleration::Toleration};
use crate::policy::Policy;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const USUAL_BYTES: usize = 1024;

/// RFC 6902 operations, written straight to JSON.
#[derive(Default)]
pub struct Patch(Vec<u8>);

#[derive(Serialize)]
struct Empty {}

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
        let mut patch = Self::default();
        let own = &pod.spec;
        patch.tolerations(
            own.placement.tolerations.len(),
            &arrived.placement.tolerations,
            &result.placement.tolerations,
        );
        if result.placement.selector != arrived.placement.selector {
            patch.map(
                Root("/spec/nodeSelector"),
                &own.placement.selector,
                &result.placement.selector,
            );
        }
        patch.affinity(pod, result);
        patch.append(Root("/spec/imagePullSecrets"), &own.pull_secrets, &result.pull_secrets);
        patch.sizes(&own.sizes, &arrived.sizes, &result.sizes);
        patch
    }

    /// Starts an operation, and leaves it open after its path.
    fn open(&mut self, op: &str, path: Pointer) {
        if self.0.pop().is_some() {
            self.0.push(b',');
        } else {
            self.0.reserve(USUAL_BYTES);
            self.0.push(b'[');
        }
        [r#"{"op":""#, op, r#"","path":""#].iter().for_each(|part| self.0.extend(part.as_bytes()));
        path.write(&mut self.0);
        self.0.push(b'"');
    }

    /// `add` also replaces a member that is there, be it empty or null.
    fn add<V: Serialize + ?Sized>(&mut self, path: Pointer, value: &V) {
        self.open("add", path);
        self.0.extend(br#","value":"#);
        // Writing to memory cannot fail, and every map here has strings for keys.
        let _ = serde_json::to_writer(&mut self.0, value);
        self.0.extend(b"}]");
    }

    /// The same for a string that may be JSON itself, whose many quotes the serializer is slow at.
    fn add_text(&mut self, path: Pointer, text: &str) {
        if text.bytes().fold(false, |odd, byte| odd | (byte < b' ') | (byte == b'\\')) {
            return self.add(path, text);
        }
        self.open("add", path);
        self.0.extend(br#","value":""#);
        for byte in text.bytes() {
            if byte == b'"' {
                self.0.push(b'\\');
            }
            self.0.push(byte);
        }
        self.0.extend(br#""}]"#);
    }

    fn remove(&mut self, path: Pointer) {
        self.open("remove", path);
        self.0.extend(b"}]");
    }

    fn ensure(&mut self, exists: bool, path: Pointer) {
        if !exists {
            self.add(path, &Empty {});
        }
    }

    fn map<V: Serialize + PartialEq>(&mut self, path: Pointer, own: &Map<V>, new: &Map<V>) {
        if own.is_empty() && !new.is_empty() {
            return self.add(path, new);
        }
        own.keys().filter(|key| !new.has(key)).for_each(|key| self.remove(path.key(key)));
        for (key, value) in new.iter().filter(|(key, value)| own.get(key) != Some(value)) {
            self.add(path.key(key), value);
        }
    }

    /// For a list that only grows at its end.
    fn append<T: Serialize>(&mut self, path: Pointer, own: &[T], new: &[T]) {
        if own.is_empty() && !new.is_empty() {
            return self.add(path, new);
        }
        new.iter().skip(own.len()).for_each(|item| self.add(path.end(), item));
    }

    /// Adds the new tolerations. `own` is how many of those in `arrived` are in the pod's JSON.
    fn tolerations(&mut self, own: usize, arrived: &[Toleration], result: &[Toleration]) {
        let path = Root("/spec/tolerations");
        let mut kept = 0;
        let mut length = own;
        for toleration in result {
            if arrived.get(kept) == Some(toleration) {
                kept += 1;
                continue;
            }
            match (length, kept < own) {
                (0, _) => self.add(path, &[toleration]),
                (_, true) => self.add(path.index(kept + length - own), toleration),
                (_, false) => self.add(path.end(), toleration),
            }
            length += 1;
        }
    }

    fn affinity(&mut self, Pod { spec: own, parents, .. }: &Pod, result: &Spec) {
        let terms = &result.placement.terms;
        let new_terms = *terms != own.placement.terms;
        let for_nodes = new_terms || result.preferred.len() > own.preferred.len();
        let for_pods = result.anti_affinity.len() > own.anti_affinity.len();
        self.ensure(parents.affinity || !(for_nodes || for_pods), Root("/spec/affinity"));
        if for_nodes {
            let path = Root("/spec/affinity/nodeAffinity");
            self.ensure(parents.node_affinity, path);
            if new_terms && terms.is_empty() {
                self.remove(path.field(REQUIRED));
            } else if new_terms {
                self.ensure(parents.required, path.field(REQUIRED));
                self.add(path.field(REQUIRED).field("nodeSelectorTerms"), terms);
            }
            self.append(path.field(PREFERRED), &own.preferred, &result.preferred);
        }
        if for_pods {
            let path = Root("/spec/affinity/podAntiAffinity");
            self.ensure(parents.anti_affinity, path);
            self.append(path.field(REQUIRED), &own.anti_affinity, &result.anti_affinity);
        }
    }

    fn sizes(&mut self, own: &PodResources, arrived: &PodResources, result: &PodResources) {
        let all =
            own.containers.iter().zip(&arrived.containers).zip(&result.containers).enumerate();
        for (index, ((own, _), new)) in
            all.filter(|(_, ((_, arrived), new))| arrived.resources != new.resources)
        {
            let (list, index) = place_of(index, result);
            let container = list.index(index);
            let path = container.field("resources");
            self.ensure(own.has_resources, path);
            self.requirements(path, &own.resources, &new.resources);
        }
        if let Some((own, new)) = own.pod_level.as_ref().zip(result.pod_level.as_ref())
            && result != arrived
        {
            // Leave out a pod-level request that the API server would default to the same value. From
            // Kubernetes 1.37 it does that after all webhooks, and so counts the sidecars that they add.
            let mut defaulted = result.clone();
            defaulted.pod_level = Some(Requirements {
                requests: new.requests.filtered(|name| own.requests.has(name)),
                limits: new.limits.clone(),
            });
            defaulted.default_requests();
            let mut new = new.clone();
            new.requests.retain(|name, amount| {
                own.requests.has(name) || defaulted.pod_span(name).request != Some(*amount)
            });
            self.requirements(Root("/spec/resources"), own, &new);
        }
        self.map(Root("/spec/overhead"), &arrived.overhead, &result.overhead);
    }

    /// Updates the environment variables that only report a container's size, to match its new size.
    fn size_variables(&mut self, arrived: &PodResources, result: &PodResources) {
        for (index, (old, new)) in arrived.containers.iter().zip(&result.containers).enumerate() {
            for variable in &new.size_variables {
                let resource = variable.resource;
                let [old, new] = [(arrived, old), (result, new)].map(|(sizes, container)| {
                    if variable.is_limit {
                        sizes.limit_of(container, resource)
                    } else {
                        container.resources.requests.amount(resource.name())
                    }
                });
                let Some(amount) = new.filter(|new| Some(*new) != old) else { continue };
                // Format the value as JupyterHub does.
                let value = match resource {
                    Resource::Memory => amount.count(Quantity::ONE).to_string(),
                    Resource::Cpu => format!("{:?}", amount.millis() as f64 / 1000.0),
                };
                let (list, index) = place_of(index, result);
                self.add(
                    list.index(index).field("env").index(variable.index).field("value"),
                    &value,
                );
            }
        }
    }

    fn requirements(&mut self, path: Pointer, own: &Requirements, new: &Requirements) {
        self.map(path.field("requests"), &own.requests, &new.requests);
        self.map(path.field("limits"), &own.limits, &new.limits);
    }
}

/// The list that has this container, and its index there.
fn place_of(index: usize, sizes: &PodResources) -> (Pointer<'static>, usize) {
    let init_count = sizes.containers.partition_point(|container| container.role != Role::Regular);
    match index.checked_sub(init_count) {
        Some(index) => (Root("/spec/containers"), index),
        None => (Root("/spec/initContainers"), index),
    }
}

/// The patch for a decision: the changes, and the annotations that a changed pod carries.
pub fn annotated(
    admission: &Admission,
    result: &Spec,
    policies: &[Arc<Policy>],
    findings: &mut Vec<Finding>,
) -> Patch {
    let Admission { request, arrived, original, .. } = *admission;
    let pod = request.pod;
    let own = &request.pod.meta.annotations;
    let mut patch = Patch::between(pod, arrived, result);
    // A pod with no policy may still be kept off dedicated nodes, and has no sources to list.
    if patch.is_empty() || policies.is_empty() {
        return patch;
    }
    patch.size_variables(&arrived.sizes, &result.sizes);
    let mut names = String::with_capacity(64);
    for policy in policies {
        let _ = write!(names, "{}{policy}", if names.is_empty() { "" } else { "," });
    }
    let mut wanted = Vec::with_capacity(4);
    match originals::written(original, &result.sizes) {
        Some([had, given]) => wanted.extend([
            (annotation::POLICIES, names),
            (annotation::ORIGINAL_RESOURCES, had),
            (annotation::APPLIED_RESOURCES, given),
        ]),
        None if result.sizes == arrived.sizes => wanted.push((annotation::POLICIES, names)),
        // The sizes are the author's again, so the annotations that an earlier admission wrote are removed.
        None => {
            patch.remove(OwnAnnotation(annotation::ORIGINAL_RESOURCES));
            patch.remove(OwnAnnotation(annotation::APPLIED_RESOURCES));
            let gives_more_than_sizes = |policy: &Arc<Policy>| {
                policy.spec.places_pods() || !policy.spec.image_pull_secrets.is_empty()
            };
            if policies.iter().any(gives_more_than_sizes) {
                wanted.push((annotation::POLICIES, names));
            } else if own.get(annotation::POLICIES).is_some() {
                patch.remove(OwnAnnotation(annotation::POLICIES));
            }
        }
    }
    let clamped: Vec<_> =
        findings.iter().filter_map(Finding::clamped_resource).map(Resource::name).collect();
    if !clamped.is_empty() {
        wanted.push((annotation::CLAMPED, clamped.join(",")));
    } else if result.sizes != arrived.sizes && own.get(annotation::CLAMPED).is_some() {
        patch.remove(OwnAnnotation(annotation::CLAMPED));
    }
    patch.ensure(pod.parents.metadata, Root("/metadata"));
    let mut first = Map::default();
    let mut bytes = own.bytes.unwrap_or_default();
    for (key, value) in wanted {
        let old = own.get(key);
        let grown = bytes + key.len() + value.len() - old.map_or(0, |old| key.len() + old.len());
        if grown > Annotations::MAX_BYTES {
            findings.push(Finding::AnnotationLeftOut(key));
        } else if old != Some(&value) {
            bytes = grown;
            match own.bytes {
                Some(_) => patch.add_text(OwnAnnotation(key), &value),
                None => first.insert(key, value),
            }
        }
    }
    if own.bytes.is_none() {
        patch.add(Root("/metadata/annotations"), &first);
    }
    patch
}

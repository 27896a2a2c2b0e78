//! The request that an object leads to: which pod, where, and from whom.

use serde_json::Value;

use super::{operators, workload};
use crate::cluster::view::View;
use crate::decide::request::{DAEMON_SET_CONTROLLER, Request};
use crate::decide::{self, decision::Decision};
use crate::k8s::review::{Operation, Review};
use crate::k8s::{Str, json::decode_value, meta::Key, pod::Pod};
use crate::{policy::namespace::Namespace, schedule::pod_info::PodInfo};

/// A pod of the cluster as it is, and as if it had no node yet: podberth changes only new pods.
pub fn as_stored(view: &View, key: &Key, pod: &Pod) -> PodInfo {
    let mut spec = pod.spec.clone();
    spec.placement.node_name = Str::default();
    with_ungated_placement(PodInfo::new(key.clone(), pod, spec, false), view)
}

fn with_ungated_placement(mut pod_info: PodInfo, view: &View) -> PodInfo {
    let PodInfo { key, pod, .. } = &pod_info;
    if pod.spec.gated {
        let policies = view
            .rules
            .sources_for(&view.rules.namespace(&key.namespace), &pod.meta.labels)
            .policies;
        pod_info.once_ungated =
            Some(decide::guard::widest(view, &key.namespace, &policies, &pod.spec.placement));
    }
    pod_info
}

/// A pod as someone would send it.
#[derive(Clone)]
pub struct PodRequest {
    pub kind: Str,
    pub name: Str,
    /// Which template it is from, if the object has several.
    part: String,
    pub namespace: Str,
    pub user: String,
    pub pod: Pod,
    json: Value,
    /// Absent if the webhook passes the request by.
    pub operation: Option<Operation>,
    before: Option<Box<Pod>>,
    pub is_manifest: bool,
}

impl PodRequest {
    /// The pods that an object is, holds or makes.
    pub fn of(object: &Value) -> Result<Vec<Self>, String> {
        let paths =
            match (object["kind"].as_str().unwrap_or_default(), workload::template_path(object)) {
                ("AdmissionReview", _) => return Ok(vec![Self::of_review(object)?]),
                ("Pod", _) => vec![String::new()],
                _ if operators::may_make_pods(object) => operators::templates(object),
                (_, Some(path)) => vec![path.to_owned()],
                (
                    "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" | "CronJob",
                    None,
                ) => {
                    return Err("its pod template has no containers".to_owned());
                }
                ("", None) if object.get("apiVersion").is_some() => {
                    return Err("kind is missing".to_owned());
                }
                _ if object["spec"].get("containers").is_some() && object["apiVersion"] == "v1" => {
                    return Err("it has containers, so its kind should be Pod".to_owned());
                }
                _ => Vec::new(),
            };
        let mut found = Vec::new();
        for path in &paths {
            let part = if paths.len() > 1 {
                path.trim_start_matches("/spec/").replace('/', ".")
            } else {
                String::new()
            };
            found.push(Self { part, ..Self::at(object, path)? });
        }
        Ok(found)
    }

    fn at(object: &Value, path: &str) -> Result<Self, String> {
        let text = |value: &Value| Str::from(value.as_str().unwrap_or_default());
        let kind = text(&object["kind"]);
        let meta = &object["metadata"];
        let name = text(if meta["name"].is_null() { &meta["generateName"] } else { &meta["name"] });
        let namespace = text(&meta["namespace"]);
        let json =
            if path.is_empty() { object.clone() } else { workload::first_pod(object, path, &name) };
        let prefix = path.split('/').skip(1).map(|field| format!("{field}.")).collect::<String>();
        let pod = workload::read_pod(&json, object).map_err(|cause| prefix + &cause)?;
        if pod.spec.sizes.containers.is_empty() {
            return Err("spec.containers is missing or empty".to_owned());
        }
        if pod.spec.sizes.has_negative() {
            return Err("a request or limit is negative".to_owned());
        }
        let mut pod_request = Self { json, ..Self::created(kind, Key { namespace, name }, pod) };
        // Do not infer the user from a bare Pod's owner reference, since anyone can write
        // one into a manifest.
        if pod_request.kind == "Pod" {
            pod_request.user.clear();
        }
        Ok(pod_request)
    }

    fn of_review(object: &Value) -> Result<Self, String> {
        let body = object.to_string();
        let (review, problem) = Review::with_pod(&body)?;
        let operation = review.pod_operation();
        let namespace = review.namespace().clone();
        let user = review.user().to_owned();
        if operation.is_some() && review.object.is_none() {
            return Err(problem.unwrap_or_else(|| "request.object is missing".to_owned()));
        }
        let details = decode_value(&object["request"]["object"]).unwrap_or_default();
        let pod = review.object.unwrap_or_default().with_details(details);
        let name = pod.meta.name_or_prefix().into();
        let json = object["request"]["object"].clone();
        Ok(Self {
            kind: review.kind.kind,
            part: String::new(),
            name,
            namespace,
            user,
            pod,
            json,
            operation,
            before: review.old_object,
            is_manifest: false,
        })
    }

    /// The pod as the scheduler gets it after this decision or, if it is denied, as far as it got.
    pub fn admitted(&self, view: &View, decision: &Decision) -> PodInfo {
        let spec = match &decision.result {
            Some(result) => result.clone(),
            None => self.request(&view.rules.namespace(&self.namespace)).arrived(view).into_owned(),
        };
        with_ungated_placement(PodInfo::new(self.key(), &self.pod, spec, true), view)
    }

    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// A pod as its controller, if it has one, creates it.
    pub fn created(kind: Str, Key { namespace, name }: Key, pod: Pod) -> Self {
        let user = if pod.meta.is_daemon_pod() { DAEMON_SET_CONTROLLER } else { "" };
        let json = Value::Null;
        let operation = Some(Operation::Create);
        Self {
            kind,
            name,
            part: String::new(),
            namespace,
            user: user.to_owned(),
            pod,
            json,
            operation,
            before: None,
            is_manifest: true,
        }
    }

    pub fn request<'a>(&'a self, namespace: &'a Namespace) -> Request<'a> {
        Request { pod: &self.pod, namespace, user: &self.user, is_manifest: self.is_manifest }
    }

    pub fn decide(&self, view: &View) -> Decision {
        let namespace = view.rules.namespace(&self.namespace);
        let request = self.request(&namespace);
        match self.operation {
            Some(Operation::Create) => decide::decide(view, request),
            Some(Operation::Update) => {
                decide::validate::update(view, request, self.before.as_deref())
            }
            Some(Operation::Resize) => decide::resize::judge(view, request, self.before.as_deref()),
            None => Decision::default(),
        }
    }

    pub fn exemption(&self, view: &View) -> Option<&'static str> {
        self.request(&view.rules.namespace(&self.namespace)).exemption(view)
    }

    /// Settles the namespace: the one asked for, else the pod's own, else the cluster's default.
    pub fn placed_in(mut self, asked: Option<&str>, default: &str) -> Self {
        let own = Some(self.namespace.as_str()).filter(|own| !own.is_empty());
        self.namespace = asked.or(own).unwrap_or(default).into();
        if let Some(written) = self.json.pointer_mut("/metadata/namespace") {
            *written = self.namespace.as_str().into();
        }
        self
    }

    pub fn title(&self) -> String {
        let part = if self.part.is_empty() { String::new() } else { format!(" ({})", self.part) };
        format!("{} {}/{}{part}", self.kind, self.namespace, self.name)
    }

    pub fn json(&self) -> &Value {
        &self.json
    }
}

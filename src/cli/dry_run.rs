//! Finds the pods in a file, and puts each through the decision as the cluster would.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::page::{self, Page};
use super::workload;
use crate::cluster::View;
use crate::decide::{self, DAEMON_SET_CONTROLLER, Decision, Request, patch::Patch};
use crate::k8s::{Str, json::decode_value, pod::Pod};
use crate::source::documents::{self, Document};
use crate::source::state::State;
use crate::webhook::review::{Operation, Review};

/// A pod as someone would send it.
pub struct Submission {
    pub kind: Str,
    pub name: Str,
    pub namespace: Str,
    pub user: String,
    pub pod: Pod,
    json: Value,
    /// Absent if the webhook passes the request by.
    operation: Option<Operation>,
    before: Option<Box<Pod>>,
}

impl Submission {
    /// The pod that an object is, holds or makes. `None` for a kind that has none.
    pub fn of(object: Value) -> Result<Option<Self>, String> {
        let text = |value: &Value| Str::from(value.as_str().unwrap_or_default());
        let (kind, meta) = (text(&object["kind"]), &object["metadata"]);
        let name = text(if meta["name"].is_null() { &meta["generateName"] } else { &meta["name"] });
        let namespace = text(&meta["namespace"]);
        let (path, json) = match (kind.as_str(), workload::template_path(&object)) {
            ("AdmissionReview", _) => return Self::of_review(&object).map(Some),
            ("Pod", _) => ("", object),
            (_, Some(path)) => (path, workload::first_pod(&object, path, &name)),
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
            _ => return Ok(None),
        };
        let prefix = path.split('/').skip(1).map(|field| format!("{field}.")).collect::<String>();
        let pod: Pod = decode_value(&json).map_err(|cause| prefix + &cause)?;
        if pod.spec.sizes.containers.is_empty() {
            return Err("spec.containers is missing or empty".to_owned());
        }
        if pod.spec.sizes.has_negative() {
            return Err("a request or limit is negative".to_owned());
        }
        let user = if kind == "DaemonSet" { DAEMON_SET_CONTROLLER } else { "" }.to_owned();
        Ok(Some(Self {
            kind,
            name,
            namespace,
            user,
            pod,
            json,
            operation: Some(Operation::Create),
            before: None,
        }))
    }

    fn of_review(object: &Value) -> Result<Self, String> {
        let body = object.to_string();
        let (review, problem) = Review::with_pod(&body)?;
        let (operation, namespace, user) =
            (review.pod_operation(), review.namespace().clone(), review.user().to_owned());
        if operation.is_some() && review.object.is_none() {
            return Err(problem.unwrap_or_else(|| "request.object is missing".to_owned()));
        }
        let pod = *review.object.unwrap_or_default();
        let (name, json) = (pod.meta.name_or_prefix().into(), object["request"]["object"].clone());
        Ok(Self {
            kind: review.kind.kind,
            name,
            namespace,
            user,
            pod,
            json,
            operation,
            before: review.old_object,
        })
    }

    pub fn in_documents(documents: &[Document]) -> Result<Vec<Self>> {
        let submission = |document: &Document| {
            Self::of(document.value()?).map_err(|cause| document.error(cause))
        };
        documents.iter().filter_map(|document| submission(document).transpose()).collect()
    }

    pub fn in_path(path: &Path) -> Result<Vec<Self>> {
        let mut submissions = Vec::new();
        for file in documents::files_in(path)? {
            submissions.extend(Self::in_documents(&documents::read(&file)?.documents)?);
        }
        Ok(submissions)
    }

    /// Like `in_path` for several paths, of which at least one must have a pod.
    pub fn in_paths(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        let found =
            paths.iter().map(|path| Self::in_path(path.as_ref())).collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = paths.iter().map(|path| path.as_ref().display().to_string()).collect();
        ensure!(
            found.iter().any(|each| !each.is_empty()),
            "{}: there is no Pod, workload or AdmissionReview here",
            names.join(", ")
        );
        Ok(found.into_iter().flatten().collect())
    }

    /// Settles the namespace: the one asked for, else the pod's own, else the cluster's default.
    pub fn placed_in(mut self, asked: Option<&str>, state: &State) -> Self {
        let own = Some(self.namespace.as_str()).filter(|own| !own.is_empty());
        self.namespace = asked.or(own).unwrap_or(&state.default_namespace).into();
        if let Some(written) = self.json.pointer_mut("/metadata/namespace") {
            *written = self.namespace.as_str().into();
        }
        self
    }

    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }

    pub fn json(&self) -> &Value {
        &self.json
    }
}

pub struct DryRun {
    pub decision: Decision,
    pub exemption: Option<&'static str>,
    pub patch: json_patch::Patch,
    /// Both have Kubernetes' own resource defaults.
    pub before: Value,
    pub after: Value,
}

impl DryRun {
    pub fn of(submission: &Submission, view: &View) -> Result<Self> {
        let namespace = &view.rules.namespace(&submission.namespace);
        let request = Request { pod: &submission.pod, namespace, user: &submission.user };
        let decision = match submission.operation {
            Some(Operation::Create) => decide::decide(view, request),
            Some(Operation::Update) => {
                decide::validate(view, request, submission.before.as_deref())
            }
            None => Decision::default(),
        };
        let patch: json_patch::Patch = serde_json::from_slice(decision.patch.json())?;
        let (mut before, mut after) = (submission.json.clone(), submission.json.clone());
        json_patch::patch(&mut after, &patch)?;
        if submission.operation == Some(Operation::Create) {
            add_defaults(&mut before, &submission.namespace, view)?;
            add_defaults(&mut after, &submission.namespace, view)?;
            // A patch makes the API server default once more, now with a LimitRange's values in.
            if !patch.is_empty() {
                add_defaults(&mut after, &submission.namespace, view)?;
            }
        }
        Ok(Self { exemption: request.exemption(view), decision, patch, before, after })
    }

    pub fn is_allowed(&self) -> bool {
        self.decision.denial.is_none()
    }

    pub fn message(&self) -> Option<&str> {
        self.decision.denial.as_ref().map(|denial| denial.message.as_str())
    }
}

fn add_defaults(json: &mut Value, namespace: &Str, view: &View) -> Result<()> {
    let pod: Pod = decode_value(json).map_err(anyhow::Error::msg)?;
    let patch = Patch::between(&pod, &pod.spec, &view.rules.defaulted(namespace, &pod.spec));
    Ok(json_patch::patch(json, &serde_json::from_slice::<json_patch::Patch>(patch.json())?)?)
}

/// What became of one pod, for a person to read.
pub struct PodReport<'a> {
    pub title: String,
    pub denial: Option<&'a str>,
    pub why_unchanged: &'a str,
    pub warnings: &'a [String],
    pub notes: &'a [String],
    pub before: &'a Value,
    pub after: &'a Value,
}

impl PodReport<'_> {
    pub fn write(&self, page: &mut Page) -> Result<()> {
        let (style, outcome) = match self.denial {
            Some(_) => (page::BAD, "denied".to_owned()),
            None if self.before == self.after => {
                (page::DIM, format!("unchanged, as {}", self.why_unchanged))
            }
            None => (page::GOOD, "changed".to_owned()),
        };
        page.gap();
        page.spans([(page::BOLD, format!("{}: ", self.title)), (style, outcome)]);
        if self.before != self.after {
            page.diff(&page::yaml(self.before)?, &page::yaml(self.after)?);
        }
        self.denial.iter().for_each(|message| page.line(page::BAD, format_args!("  {message}")));
        self.warnings
            .iter()
            .for_each(|warning| page.line(page::NOTICE, format_args!("Warning: {warning}")));
        self.notes.iter().for_each(|note| page.line(page::DIM, format_args!("Share: {note}")));
        Ok(())
    }
}

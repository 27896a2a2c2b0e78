//! Puts a pod through the decision, and applies the patch as the API server would.

use anyhow::Result;
use serde_json::Value;

use super::pod_request::PodRequest;
use crate::cluster::view::View;
use crate::decide::{decision::Decision, patch::Patch};
use crate::k8s::{Str, json::decode_value, pod::Pod, review::Operation};

pub struct DryRun {
    pub decision: Decision,
    pub exemption: Option<&'static str>,
    pub patch: json_patch::Patch,
    /// Both have Kubernetes' own resource defaults.
    pub before: Value,
    pub after: Value,
}

impl DryRun {
    pub fn of(pod_request: &PodRequest, view: &View) -> Result<Self> {
        let decision = pod_request.decide(view);
        let patch: json_patch::Patch = serde_json::from_slice(decision.patch.json())?;
        let mut before = pod_request.json().clone();
        let mut after = pod_request.json().clone();
        json_patch::patch(&mut after, &patch)?;
        if pod_request.operation == Some(Operation::Create) {
            add_defaults(&mut before, &pod_request.namespace, view)?;
            add_defaults(&mut after, &pod_request.namespace, view)?;
            // A patch makes the API server default once more, now with a LimitRange's values in.
            if !patch.is_empty() {
                add_defaults(&mut after, &pod_request.namespace, view)?;
            }
        }
        Ok(Self { exemption: pod_request.exemption(view), decision, patch, before, after })
    }

    pub fn is_allowed(&self) -> bool {
        self.decision.denial.is_none()
    }
}

fn add_defaults(json: &mut Value, namespace: &Str, view: &View) -> Result<()> {
    let pod: Pod = decode_value(json).map_err(anyhow::Error::msg)?;
    let defaulted = view.rules.defaulted(namespace, &pod.spec);
    let patch = Patch::between(&pod, &pod.spec, &defaulted);
    json_patch::patch(json, &serde_json::from_slice::<json_patch::Patch>(patch.json())?)?;
    // Add the defaulted pod-level requests, which podberth's patch leaves to the API server.
    if let (Some(own), Some(all)) = (&pod.spec.sizes.pod_level, &defaulted.sizes.pod_level) {
        for (name, amount) in all.requests.iter().filter(|(name, _)| !own.requests.has(name)) {
            json["spec"]["resources"]["requests"][name.as_str()] = serde_json::json!(amount);
        }
    }
    Ok(())
}

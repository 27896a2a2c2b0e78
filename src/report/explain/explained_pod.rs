//! An explanation in words: what `explain` prints, and what the webhook sends to a member.

use serde::{Deserialize, Serialize};

use super::{explanation::Explanation, remedy::Remedy};
use crate::k8s::{Str, amounts::PODS, map::ResourceList, meta::Key, node::Basis};
use crate::policy::Policy;
use crate::policy::size_record::{KilledPod, SizeRecord};
use crate::report::post_mortem::PostMortem;
use crate::report::settings::{Setting, settings};
use crate::schedule::{rejection::Cause, verdict::Verdict};

#[derive(Serialize, Deserialize)]
pub struct PoolVerdict {
    pub pool: Str,
    #[serde(skip)]
    pub title: String,
    pub basis: Basis,
    pub verdict: Verdict,
    pub reason: String,
    pub causes: Vec<Cause>,
    /// What would let the pod go there.
    #[serde(rename = "mend")]
    pub remedy: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedPod {
    pub pod: String,
    pub verdict: Verdict,
    pub summary: String,
    pub last_kill: Option<PostMortem>,
    pub causes: Vec<Cause>,
    pub not_judged: Vec<Cause>,
    /// The message of the pod's own `PodScheduled` condition.
    pub scheduler: Option<String>,
    pub events: Vec<String>,
    /// A node that the scheduler can clear of pods of lower priority.
    pub preempts_on: Option<Str>,
    /// Strongest first.
    pub sources: Vec<String>,
    pub settings: Vec<Setting>,
    pub warnings: Vec<String>,
    pub requests: ResourceList,
    pub pools: Vec<PoolVerdict>,
    /// The remedies that worked when the pod was admitted and scheduled again in the model.
    #[serde(skip_deserializing)]
    pub remedies: Vec<Remedy>,
    /// The remedies in words, then advice.
    #[serde(rename = "mend")]
    pub advice: Vec<String>,
}

impl ExplainedPod {
    pub fn in_short(pod: String, verdict: Verdict, summary: String) -> Self {
        Self {
            pod,
            verdict,
            summary,
            last_kill: None,
            causes: Vec::new(),
            not_judged: Vec::new(),
            scheduler: None,
            events: Vec::new(),
            preempts_on: None,
            sources: Vec::new(),
            settings: Vec::new(),
            warnings: Vec::new(),
            requests: ResourceList::default(),
            pools: Vec::new(),
            remedies: Vec::new(),
            advice: Vec::new(),
        }
    }

    /// For a pod that no longer exists, from its group's record.
    pub fn of_gone(key: &Key, killed: &KilledPod, record: &SizeRecord) -> Self {
        let summary = "It no longer exists, and this is from its group's SizeRecord.".to_owned();
        Self {
            last_kill: Some(PostMortem::of_recorded(killed, record)),
            ..Self::in_short(format!("Pod {key}"), Verdict::Unknown, summary)
        }
    }

    /// All that is the same for every reader.
    pub(super) fn new(explanation: &Explanation, summary: String) -> Self {
        let subject = explanation.subject;
        let view = subject.view();
        let pod_request = &subject.pod_request;
        let is_exempt = pod_request.exemption(view).is_some();
        let policies = if is_exempt { &[][..] } else { &subject.decision.policies };
        let source = |policy: &Policy| {
            format!("{policy}{}", if policy.is_enforced() { "" } else { " (mode: Warn)" })
        };
        let mut requests = subject.pod_info.need.clone();
        let mut warnings = Vec::from_iter(explanation.growth_harm().map(|harm| harm.to_string()));
        if let Some(pod) = subject.stored {
            let status = &pod.details().status;
            if status.resize_pending.is_some() && !pod.finished {
                requests = status.running_size(&pod.spec.sizes);
            }
            warnings.extend(status.unexplained_kill.as_ref().map(|container| {
                format!("container {container} ended with exit code 137. That may have been for memory, but its runtime does not say so, and podberth learns nothing from it")
            }));
        } else {
            warnings.extend([subject.decision.warnings(), subject.decision.notes()].concat());
        }
        let key = &subject.pod_info.key;
        let namespace = view.rules.namespace(&key.namespace);
        // A pod that was saved to a file has its status too.
        let as_given = subject.stored.unwrap_or(&pod_request.pod);
        let scheduled = subject.stored.and_then(|pod| pod.details().status.scheduled.as_ref());
        Self {
            last_kill: PostMortem::of_last_kill(view, key, as_given, subject.context.job),
            causes: explanation.causes(),
            not_judged: explanation.not_judged(),
            scheduler: scheduled.and_then(|condition| condition.message.clone()),
            sources: policies.iter().map(|policy| source(policy)).collect(),
            settings: settings(policies, &namespace, &subject.pod_info.pod.spec.sizes),
            warnings,
            requests: requests.to_list().filtered(|name| name != PODS),
            ..Self::in_short(pod_request.title(), explanation.verdict(), summary)
        }
    }
}

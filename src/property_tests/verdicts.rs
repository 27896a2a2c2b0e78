//! The webhook and every report give the same answer, over seeded states.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};

use super::states::{load, load_list, object, pod_of_web, policy, seeded};
use crate::cluster::workloads::Workloads;
use crate::decide::finding::Reason;
use crate::k8s::{amounts::PerResource, meta::Key, quantity::Quantity};
use crate::policy::values::Headroom;
use crate::report::audit::{findings::Audit, repair, violation, violation::ViolationKind};
use crate::report::choices::{self, ChoiceOptions};
use crate::report::eviction::{self, Fate, Preview};
use crate::report::explain::{
    explained_pod::ExplainedPod, for_administrator, for_member, subject::Subject,
};
use crate::report::fit::{self, PermanentFit};
use crate::report::{capacity, notice::EventReason, question};
use crate::schedule::scenario::{Extent, Scenario};
use crate::schedule::{occupancy::Occupancy, verdict::Verdict};
use crate::simulate::{pod_request::PodRequest, taint};
use crate::source::{snapshot::Snapshot, state::State};

const SEEDS: Range<u64> = 0..2000;

fn key(name: &str) -> Key {
    Key { namespace: "t".into(), name: name.into() }
}

fn next_pod(state: &State) -> PodRequest {
    let pod = state.workloads.controllers[&(key("web"), "ReplicaSet".into())].pod.clone();
    PodRequest::created("ReplicaSet".into(), key("web"), pod)
}

fn explain_with(state: &State, extent: Extent) -> ExplainedPod {
    let occupancy = Occupancy::with_running_pods(&state.view, &state.workloads);
    let subject = Subject::new_pod(&next_pod(state), Scenario::new(&occupancy, extent));
    for_administrator::explain(&subject, false)
}

fn explain(objects: &[Value]) -> ExplainedPod {
    explain_with(&load(objects), Extent::AllPools)
}

/// What `check` and `audit` can tell apart.
fn in_the_long_run(verdict: Verdict) -> Verdict {
    if verdict < Verdict::Unknown { Verdict::Fits } else { verdict }
}

fn preview(state: State) -> Preview {
    let taint = "k=v:NoExecute".parse().unwrap();
    let selector = "agentpool=p0".parse().unwrap();
    let after = taint::applied(&state.view, state.inventory, &taint, &selector);
    eviction::preview(&state.view, &after, &state.workloads, &taint, &selector)
}

#[test]
fn check_audit_and_explain_agree_and_deny_refuses_only_their_never() {
    let mut verdicts = BTreeMap::<_, usize>::new();
    let mut refused = 0;
    for seed in SEEDS {
        let mut objects = seeded(seed);
        let state = load(&objects);
        let explained = explain_with(&state, Extent::AllPools).verdict;
        for extent in [Extent::Reachable, Extent::FirstFit] {
            assert_eq!(explain_with(&state, extent).verdict, explained, "seed {seed}");
        }
        let next = next_pod(&state);
        let empty = Occupancy::empty(&state.view, &state.workloads);
        let decision = next.decide(&state.view);
        let checked = match fit::permanent(&next.admitted(&state.view, &decision), &empty) {
            _ if decision.denial.is_some() => Verdict::Denied,
            PermanentFit::Fits => Verdict::Fits,
            PermanentFit::Never(_) => Verdict::Never,
            PermanentFit::Unknown(_) => Verdict::Unknown,
        };
        let audit = Audit::of(&state.view, &state.workloads, &[], None);
        let audited = match audit
            .findings
            .iter()
            .find(|finding| finding.owner == "ReplicaSet/web")
            .map(|finding| finding.kind)
        {
            Some(ViolationKind::WouldBeDenied) => Verdict::Denied,
            Some(ViolationKind::NeverFits) => Verdict::Never,
            _ if audit.not_judged.iter().any(|line| line.contains("t/web ")) => Verdict::Unknown,
            _ => Verdict::Fits,
        };
        assert_eq!([checked, audited], [in_the_long_run(explained); 2], "seed {seed}");
        *verdicts.entry(explained).or_default() += 1;

        objects.retain(|object| object["metadata"]["name"] != "fit");
        let without_the_rule = explain(&objects).verdict;
        objects.push(policy("fit", json!({"fit": {"memory": "Deny"}})));
        let state = load(&objects);
        if next_pod(&state)
            .decide(&state.view)
            .denial
            .is_some_and(|denial| denial.reason() == Reason::Fit)
        {
            assert!(matches!(without_the_rule, Verdict::Never | Verdict::Denied), "seed {seed}");
            refused += 1;
        }
    }
    println!("{verdicts:?}; Deny refused {refused}");
    assert!(verdicts.len() == 6 && verdicts.values().all(|count| *count > 30) && refused > 200);
}

#[test]
fn a_member_and_an_event_agree_with_an_administrator_on_all_that_they_judge() {
    let mut agreed = BTreeMap::<_, usize>::new();
    for seed in SEEDS {
        let mut objects = seeded(seed);
        let mut waiting = pod_of_web(&objects, "");
        // In every fifth state, it needs a GPU and other pods have them all.
        if seed % 5 == 0 {
            waiting["spec"]["containers"][0]["resources"]["requests"]["example.org/gpu"] =
                "1".into();
            take_every_gpu(&mut objects);
        }
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        waiting["status"] = json!({"phase": "Pending", "conditions": [refusal]});
        objects.push(waiting.clone());
        let state = load(&objects);
        let pod = &state.workloads.pods[&key("web-1")];
        let occupancy = Occupancy::with_running_pods(&state.view, &state.workloads);
        let subject =
            Subject::stored_pod(&key("web-1"), pod, Scenario::new(&occupancy, Extent::AllPools));
        let administrators = for_administrator::explain(&subject, false).verdict;
        let members =
            question::explain(&state.view, &"t".into(), &waiting, true, None, Default::default())
                .unwrap();
        if members.verdict == Verdict::Denied || !members.not_judged.is_empty() {
            continue;
        }
        assert_eq!(members.verdict, administrators, "seed {seed}: {}", members.summary);
        let no_pods = Workloads::default();
        let event =
            for_member::event(&Occupancy::with_totals(&state.view, &no_pods), &key("web-1"), pod);
        assert_eq!(
            event.reason == EventReason::NeverFits,
            administrators == Verdict::Never,
            "seed {seed}"
        );
        assert!(event.message.starts_with(&members.summary), "seed {seed}");
        *agreed.entry(administrators).or_default() += 1;
    }
    assert!(agreed.len() == 4 && agreed.values().all(|count| *count > 20), "{agreed:?}");
}

fn take_every_gpu(objects: &mut Vec<Value>) {
    let mut holders = Vec::new();
    for node in objects.iter_mut().filter(|object| object["kind"] == "Node") {
        node["status"]["allocatable"]["example.org/gpu"] = "1".into();
        let name = node["metadata"]["name"].as_str().unwrap();
        let container =
            json!({"name": "main", "resources": {"requests": {"example.org/gpu": "1"}}});
        holders.push(object(
            "v1",
            "Pod",
            &format!("x-gpu-{name}"),
            json!({"nodeName": name, "containers": [container]}),
        ));
    }
    objects.extend(holders);
}

#[test]
fn preview_taint_agrees_with_explain_after_the_taint() {
    let mut evicted = 0;
    for seed in SEEDS {
        let mut objects = seeded(seed);
        let preview = preview(load(&[&objects[..], &[pod_of_web(&objects, "n0-0")]].concat()));
        let Some(pod) = preview.evicted.iter().find(|pod| pod.name == "web-1") else { continue };
        for node in
            objects.iter_mut().filter(|object| object["metadata"]["labels"]["agentpool"] == "p0")
        {
            let own = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
            node["spec"]["taints"] = own
                .into_iter()
                .chain([json!({"key": "k", "value": "v", "effect": "NoExecute"})])
                .collect();
        }
        let previewed = match pod.fate {
            Fate::Denied => Verdict::Denied,
            Fate::Stranded => Verdict::Never,
            Fate::Unknown => Verdict::Unknown,
            _ => Verdict::Fits,
        };
        assert_eq!(previewed, in_the_long_run(explain(&objects).verdict), "seed {seed}");
        evicted += 1;
    }
    assert!(evicted > 1500);
}

#[test]
fn repair_gives_admissions_tolerations() {
    let mut changed = 0;
    for seed in SEEDS {
        let mut objects = seeded(seed);
        objects.push(pod_of_web(&objects, "n0-0"));
        let state = load(&objects);
        let decision = next_pod(&state).decide(&state.view);
        let pod = &state.workloads.pods[&key("web-1")];
        if let (None, Some(admitted)) = (decision.denial, decision.result) {
            let repaired = violation::admitted_tolerations(&state.view, &key("web-1"), pod);
            assert_eq!(repaired, admitted.placement.tolerations, "seed {seed}");
            changed += usize::from(repaired != pod.spec.placement.tolerations);
        }
    }
    assert!(changed > 300);
}

#[test]
fn choices_agree_with_node_share() {
    for seed in SEEDS {
        let mut objects = seeded(seed);
        objects.retain(|object| object["kind"] != "ClusterPodPolicy");
        objects[0]["spec"]["template"]["spec"] = json!({"containers": [{"name": "main"}], "nodeSelector": {"agentpool": "p0"}, "tolerations": [{"operator": "Exists"}]});
        objects.push(policy("share", json!({"resources": [{"nodeShare": "1/2"}]})));
        let state = load(&objects);
        let shared =
            next_pod(&state).decide(&state.view).result.unwrap().sizes.effective().cpu_and_memory;
        let headroom = PerResource::from_fn(|_| Some(Headroom::Fixed(Quantity::ZERO)));
        let options = ChoiceOptions {
            pool: Some("p0".to_owned()),
            selector: Default::default(),
            headroom,
            sidecars: PerResource::default(),
            count: 2,
            by_instance_type: false,
        };
        let offered = choices::all(&state.view.fleet, &options, None).unwrap();
        assert_eq!(offered[0].choices[0].requests, shared, "seed {seed}");
    }
}

fn all_reports(state: State) -> Value {
    let occupancy = Occupancy::with_running_pods(&state.view, &state.workloads);
    let stored = |name| {
        let scenario = Scenario::new(&occupancy, Extent::AllPools);
        let subject = Subject::stored_pod(&key(name), &state.workloads.pods[&key(name)], scenario);
        for_administrator::explain(&subject, false)
    };
    let reports = json!([
        explain_with(&state, Extent::AllPools),
        stored("web-1"),
        stored("waiting"),
        Audit::of(&state.view, &state.workloads, &[], None),
        repair::plan(&occupancy, None, Some(Default::default())),
        capacity::of(&occupancy, None),
    ]);
    drop(occupancy);
    json!([reports, preview(state)])
}

#[test]
fn a_snapshot_changes_no_report() {
    for seed in SEEDS {
        let mut objects = seeded(seed);
        let mut running = pod_of_web(&objects, "n0-0");
        let mut waiting = pod_of_web(&objects, "");
        let given = json!({"main": running["spec"]["containers"][0]["resources"]}).to_string();
        let annotations = json!({"podberth.io/policies": "ClusterPodPolicy/fit", "podberth.io/original-resources": r#"{"main":{"requests":{"memory":"20Gi"}}}"#, "podberth.io/applied-resources": given});
        (running["metadata"]["annotations"], waiting["metadata"]["annotations"]) =
            (annotations.clone(), annotations);
        running["status"] =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        waiting["metadata"]["name"] = "waiting".into();
        let claims = json!([{"metadata": {"name": "d"}, "spec": {}}]);
        let set = json!({"template": objects[0]["spec"]["template"], "ordinals": {"start": 5}, "volumeClaimTemplates": claims});
        objects.extend([
            running,
            waiting,
            object("apps/v1", "StatefulSet", "db", set),
            object("v1", "PersistentVolumeClaim", "d-db-5", json!({"volumeName": "disk"})),
        ]);
        let state = load(&objects);
        let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        std::fs::write(&file, json!({"kind": "List", "items": objects}).to_string()).unwrap();
        let settings = &state.view.rules.settings;
        let snapshot = Snapshot::of_files(&[file.path().to_owned()], settings).unwrap();
        let mut list = snapshot.heading(settings);
        list["items"] = json!(snapshot.items);
        assert_eq!(all_reports(load_list(&list)), all_reports(state), "seed {seed}");
    }
}

/// Does what a change says to the objects, as a user would. False for one that it has no way for.
fn carry_out(change: &Value, objects: &mut Vec<Value>) -> bool {
    let spec = &mut objects[0]["spec"]["template"]["spec"];
    let toleration = |taint: &Value| json!({"key": taint["key"], "value": taint["value"], "effect": taint["effect"]});
    let text = |field: &str| change[field].as_str().unwrap_or_default();
    match text("change") {
        "lower-request" => {
            spec["containers"][0]["resources"]["requests"][text("resource")] = change["to"].clone()
        }
        "remove-selector" => spec["nodeSelector"] = Value::Null,
        "correct-selector" => spec["nodeSelector"] = json!({text("newKey"): text("newValue")}),
        "remove-gates" => spec["schedulingGates"] = Value::Null,
        "remove-host-port" => spec["containers"][0]["ports"] = Value::Null,
        "relax-pod-affinity" | "relax-pod-anti-affinity" => spec["affinity"] = Value::Null,
        "relax-spread" => spec["topologySpreadConstraints"] = Value::Null,
        "tolerate" => {
            let own = spec["tolerations"].as_array().cloned().unwrap_or_default();
            spec["tolerations"] = own.into_iter().chain([toleration(&change["taint"])]).collect();
        }
        "grant-toleration" => {
            objects.push(policy("grant", json!({"tolerations": [toleration(&change["taint"])]})))
        }
        "delete-pod" => objects.retain(|object| object["metadata"]["name"] != change["name"]),
        "uncordon" => objects
            .iter_mut()
            .filter(|object| object["metadata"]["name"] == change["node"])
            .for_each(|node| node["spec"]["unschedulable"] = false.into()),
        "raise-quota" => objects
            .iter_mut()
            .filter(|object| object["kind"] == "ResourceQuota")
            .for_each(|quota| quota["spec"]["hard"][text("resource")] = change["to"].clone()),
        _ => return false,
    }
    true
}

#[test]
fn each_remedy_and_piece_of_advice_changes_the_verdict() {
    let mut remedies = 0;
    let mut advised = 0;
    for seed in SEEDS {
        let objects = seeded(seed);
        let explanation = explain(&objects);
        for remedy in &explanation.remedies {
            let mut changed = objects.clone();
            for change in &remedy.changes {
                assert!(carry_out(&json!(change), &mut changed), "seed {seed}: {change}");
            }
            let after = explain(&changed);
            let starts = after.verdict <= Verdict::AfterScaleUp
                || after.pools.iter().any(|pool| pool.verdict == Verdict::AfterScaleUp)
                || remedy.text.contains("can then add a node");
            assert!(
                starts && after.verdict < Verdict::Unknown,
                "seed {seed}: {} gives {}",
                remedy.text,
                after.summary
            );
            remedies += 1;
        }
        for advice in &explanation.advice {
            let mut changed = objects.clone();
            if advice.contains("fit.memory: Clamp") {
                changed.push(policy("fit", json!({"fit": {"memory": "Clamp"}})));
            } else if let Some(pool) = advice.strip_prefix("add a node to pool ") {
                for node in objects
                    .iter()
                    .filter(|object| object["metadata"]["labels"]["agentpool"] == pool)
                {
                    let (mut new, name) = (node.clone(), format!("new-{}", changed.len()));
                    new["metadata"]["labels"]["kubernetes.io/hostname"] = json!(name);
                    new["metadata"]["name"] = json!(name);
                    changed.push(new);
                }
            } else {
                continue;
            }
            assert!(explain(&changed).verdict < explanation.verdict, "seed {seed}: {advice}");
            advised += 1;
        }
    }
    println!("{remedies} remedies and {advised} pieces of advice");
    assert!(remedies > 800 && advised > 100);
}

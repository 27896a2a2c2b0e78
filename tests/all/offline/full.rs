//! Sizing mode Full, and the report of what it saves.

use serde_json::{Value, json};

use super::assert_warns;
use super::learned::{PEAKS, entry, given, record};
use crate::support::objects::*;
use crate::support::process::{check, with_state};
use crate::support::{assert_says, documents};

const MEANS: &str = "cpu: [1800m, 2, 1900m]";

fn asking_cpu(cpu: &str) -> Value {
    pod(&[&format!("requests: {{memory: 1Gi, cpu: '{cpu}'}}")])
}

#[track_caller]
fn cpu_given(mode: &str, container: &str, more: &[Value], pod: &Value) -> String {
    sizes_of(&entry(mode, container, more, pod)["pod"], "cpu").remove(0)
}

#[test]
fn the_cpu_request_is_the_90th_percentile_plus_15_percent_within_its_floors() {
    let ten = "cpu: [9, 1, 1, 1, 1, 1, 1, 1, 1, 2]";
    for (mode, container, asked, expected) in [
        ("auto", MEANS, "4", "4"),
        ("full", MEANS, "4", "2300m"),
        ("full", ten, "4", "2300m"),
        ("full", MEANS, "2", "2"),
        ("full", "cpu: [1, 1]", "4", "4"),
        ("full", "cpu: [0, 1m, 0]", "4", "1"),
        ("full", "cpu: [0, 1m, 0]", "100m", "50m"),
        ("full", "askedCpu: 2, cpu: [1, 1, 1]", "8", "8"),
    ] {
        assert_eq!(cpu_given(mode, container, &[], &asking_cpu(asked)), expected, "{container}");
    }
    assert_warns(
        &entry("full", MEANS, &[], &asking_cpu("4")),
        &["cpu request of c0 4 -> 2300m: 2 at the 90th percentile of 3 runs' means + 15%"],
    );
    let trial = [policy("try", "mode: Warn, sizing: {mode: Full}"), record("pod: p", MEANS)];
    assert_warns(&check(&trial, &asking_cpu("4")), &["would set the cpu request of c0 to 2300m"]);
}

#[test]
fn a_pod_that_depends_on_its_cpu_request_keeps_it_in_a_snapshot_too() {
    let with = |field: &str| {
        let mut pod = asking_cpu("4");
        pod["spec"]["containers"][0] = pod["spec"]["containers"][0].take().with(field);
        pod
    };
    let from_request = "resourceFieldRef: {containerName: c0, resource: requests.cpu}";
    for (pod, cpu) in [
        (asking_cpu("4"), "2300m"),
        (with("readinessProbe: {exec: {command: [ls]}}"), "2300m"),
        (
            with("env: [{name: THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]"),
            "2300m",
        ),
        (with(&format!("env: [{{name: THREADS, valueFrom: {{{from_request}}}}}]")), "4"),
        (
            asking_cpu("4").spec(&format!(
                "volumes: [{{name: v, downwardAPI: {{items: [{{path: cpu, {from_request}}}]}}}}]"
            )),
            "4",
        ),
        (with("startupProbe: {exec: {command: [ls]}}"), "4"),
        (with("livenessProbe: {exec: {command: [ls]}}"), "4"),
        (with("securityContext: {privileged: true}"), "4"),
        (with("resources: {limits: {memory: 1Gi, cpu: '4'}}"), "4/4"),
    ] {
        let scratch = with_state(&[
            namespace("t", "podberth.io/sizing: full"),
            record("pod: p", MEANS),
            pod.clone(),
        ]);
        scratch.write("snapshot.yaml", scratch.run("snapshot --state state.json").exited(0).stdout);
        for state in ["state.json", "snapshot.yaml"] {
            let entry = &scratch.run(&format!("check {state} --state {state} -o json")).json()[0];
            assert_eq!(sizes_of(&entry["pod"], "cpu"), [cpu], "{state}: {pod}");
        }
    }
}

#[test]
fn an_autoscaler_a_policy_and_a_limit_range_outrank_a_learned_cpu_request() {
    let limited = pod(&["requests: {memory: 1Gi, cpu: '4'}, limits: {cpu: '6'}"]);
    for (other, cpu) in [
        (limit_range("type: Container, min: {cpu: 3}"), "3/6"),
        (limit_range("type: Container, maxLimitRequestRatio: {cpu: 2}"), "3/6"),
        (limit_range("type: Pod, min: {cpu: 3}"), "4/6"),
        (policy("forced", "resources: [{requests: {cpu: 5}}]"), "5/6"),
    ] {
        assert_eq!(cpu_given("full", MEANS, &[other], &limited), cpu);
    }
    let replica = owned_by("StatefulSet", "db", asking_cpu("4"));
    for (metric, cpu) in [("cpu", "4"), ("memory", "2300m")] {
        let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "db").within("t").spec(&format!(
            "scaleTargetRef: {{kind: StatefulSet, name: db}}, metrics: [{{resource: {{name: {metric}, target: {{type: Utilization}}}}}}]"
        ));
        let state = [
            namespace("t", "podberth.io/sizing: full"),
            record("owner: StatefulSet/db", MEANS),
            autoscaler,
        ];
        assert_eq!(sizes_of(&check(&state, &replica)["pod"], "cpu"), [cpu]);
    }
}

#[test]
fn a_memory_request_that_is_too_low_rises_to_at_most_its_limit_and_the_bounds_on_growth() {
    for (mode, more, pod, expected) in [
        ("auto", vec![], asking("1Gi"), "1Gi"),
        ("full", vec![], asking("1Gi"), "2827Mi"),
        ("full", vec![], asking("1400Mi"), "1400Mi"),
        ("full", vec![], asking("256Mi"), "1Gi"),
        ("full", vec![], sized("1Gi", "2Gi"), "2Gi/2Gi"),
        (
            "full",
            vec![],
            pod(&["requests: {memory: 1Gi}, limits: {memory: 2Gi, cpu: 1}"]),
            "2047Mi/2Gi",
        ),
        ("full", vec![node("a", "1500Mi")], asking("1Gi"), "1500Mi"),
    ] {
        assert_eq!(given(mode, PEAKS, &more, &pod), expected, "{pod}");
    }
    let warnings = entry("full", PEAKS, &[], &asking("256Mi"))["warnings"].to_string();
    assert!(
        warnings.contains("uses more than it requests") && !warnings.contains("ran out"),
        "{warnings}"
    );
}

#[test]
fn recommend_prints_a_patch_of_the_workloads_own_manifest() {
    let state = [
        workload("Deployment", "web", &pod(&["requests: {memory: 8Gi, cpu: 4}"])),
        record("owner: Deployment/web", &format!("{PEAKS}, {MEANS}")),
    ];
    let patch = &documents(
        &with_state(&state).run("recommend --state state.json -o patch").exited(0).stdout,
    )[0];
    assert_eq!(patch["metadata"], json!({"name": "web", "namespace": "t"}));
    let container =
        json!({"name": "c0", "resources": {"requests": {"memory": "2827Mi", "cpu": "2300m"}}});
    assert_eq!(patch["spec"], json!({"template": {"spec": {"containers": [container]}}}));
}

/// GiB-hours and core-hours, as a record has them.
fn hours(gib: u64, cores: u64) -> Value {
    json!({"memory": gib * 1024 * 3600, "cpu": cores * 1000 * 3600})
}

fn with_totals(namespace: &str, name: &str, days_ago: i64, pool: &str, totals: Value) -> Value {
    let date = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days_ago))
        .strftime("%F")
        .to_string();
    let mut record = record(&format!("owner: Deployment/{name}"), "").named(name).within(namespace);
    record["status"] = json!({"days": [{"date": date, "pool": pool, "totals": totals}]});
    record
}

fn three_projects() -> Vec<Value> {
    let lowered = json!({
        "asked": hours(800, 400), "given": hours(400, 400), "used": hours(100, 50), "underFull": hours(400, 100),
        "podSeconds": 1000, "sampledSeconds": 900, "runs": 10, "unsampledRuns": 4, "cutsTakenBack": 2,
    });
    let grown = json!({"asked": hours(100, 10), "given": hours(200, 10), "underFull": hours(200, 10), "podSeconds": 1000, "kills": 3, "rescued": 2});
    vec![
        namespace("a", ""),
        namespace("b", ""),
        namespace("idle", ""),
        shape("elastic", "labels: {agentpool: elastic}, allocatable: {memory: 32Gi, cpu: 4}"),
        pooled("n", "fixed", "32Gi"),
        with_totals("a", "web", 1, "elastic", lowered.clone()),
        with_totals("a", "old", 10, "elastic", lowered),
        with_totals("b", "<b>build", 0, "fixed", grown),
        with_totals("b", "absurd", 0, "fixed", json!({"asked": {"memory": u64::MAX}})),
    ]
}

#[test]
fn savings_adds_up_the_records_and_never_shows_no_data_as_zero() {
    let scratch = with_state(&three_projects());
    let run = |flags: &str| scratch.run(&format!("savings --state state.json {flags}"));
    let report = run("-o json").exited(0).json();
    assert_eq!(
        report["total"]["reserved"]["memory"],
        json!({"asked": 900.0, "given": 600.0, "used": 100.0})
    );
    assert_eq!(report["namespaces"][1]["reserved"]["memory"]["used"], Value::Null);
    // CPU fills the nodes, so less memory frees none.
    let pools = json!([
        {"pool": "elastic", "filledBy": "cpu", "nodeHoursFreed": 0.0},
        {"pool": "fixed", "filledBy": "memory", "nodeHoursFreed": null},
    ]);
    assert_eq!(report["pools"], pools);
    assert_eq!(run("-o json --mode full").json()["pools"][0]["nodeHoursFreed"], 75.0);
    assert_eq!(run("-o json --since 30d").json()["total"]["reserved"]["memory"]["asked"], 1700.0);
    assert_says(
        &run("").exited(0).stdout,
        &[
            "33% less memory and the same CPU",
            "ran out of memory 3 times, 2 runs then succeeded",
            "a Deployment/web: 2 pods outgrew a lowered request",
            "40% of 10 runs had too few samples",
            "No figures for 1 namespace: idle",
            "SizeRecord b/absurd has figures",
        ],
    );
    assert!(!run("-n b").exited(0).stdout.contains("web"));
    assert_says(&run("-n idle").exited(0).stdout, &["nothing is known"]);
    assert_says(&run("-n idel").exited(2).stderr, &["no namespace idel"]);
    assert_says(&run("--since 31d").exited(2).stderr, &["1d to 30d"]);
    let page = run("-o html").exited(0).stdout;
    assert!(page.contains("Deployment/&lt;b&gt;build") && !page.contains("<b>"));
}

#[test]
fn a_replay_claims_no_saving_without_samples_and_no_freedom_from_harm() {
    let scratch = with_state(&three_projects());
    let replay = |namespace: &str| {
        scratch
            .run(&format!("savings --state state.json --mode full -n {namespace}"))
            .exited(0)
            .stdout
    };
    assert_says(&replay("a"), &["75% less CPU", "Any harm that Full would have done is not known"]);
    assert_says(&replay("b"), &["what Full would have saved is not known"]);
}

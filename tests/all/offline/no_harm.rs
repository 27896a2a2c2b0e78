//! What learned sizes and evictions must leave alone.

use serde_json::{Value, json};

use super::learned::{PEAKS, entry, given, record};
use super::{assert_unchanged, assert_warns};
use crate::support::objects::*;
use crate::support::process::{check, with_state};
use crate::support::{assert_says, items};

fn with_container_field(mut pod: Value, field: &str) -> Value {
    pod["spec"]["containers"][0] = pod["spec"]["containers"][0].take().with(field);
    pod
}

#[test]
fn evidence_belongs_to_the_size_that_its_author_asked_for() {
    let idle = "asked: {request: 2Gi}, peaks: [10Mi, 10Mi, 10Mi]";
    assert_eq!(given("auto", idle, &[], &asking("2Gi")), "512Mi");
    assert_eq!(given("auto", idle, &[], &asking("16Gi")), "16Gi");
    let killed = "asked: {limit: 1Gi}, killedAt: 1Gi";
    assert_eq!(given("grow", killed, &[], &sized("1Gi", "1Gi")), "2Gi/2Gi");
    assert_eq!(given("grow", killed, &[], &sized("1500Mi", "1500Mi")), "1500Mi/1500Mi");
}

#[test]
fn a_record_of_release_0_3_0_sizes_the_pod_that_it_was_written_for_and_no_other() {
    let old = record("pod: p", PEAKS).with("status: {asked: 8Gi/none, next: 2827Mi/none, runs: 3}");
    let state = [namespace("t", "podberth.io/sizing: auto"), old];
    assert_eq!(memory_of(&check(&state, &asking("8Gi"))["pod"]), ["2827Mi"]);
    assert_eq!(memory_of(&check(&state, &asking("16Gi"))["pod"]), ["16Gi"]);
}

#[test]
fn a_request_that_its_use_does_not_speak_for_is_not_lowered() {
    for field in [
        "securityContext: {privileged: true}",
        "env: [{name: JAVA_TOOL_OPTIONS, value: '-XX:MaxRAMPercentage=75'}]",
    ] {
        assert_unchanged(&entry(
            "auto",
            PEAKS,
            &[],
            &with_container_field(sized("8Gi", "8Gi"), field),
        ));
    }
    let on_memory =
        "metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization}}}]";
    let horizontal = object("autoscaling/v2", "HorizontalPodAutoscaler", "web")
        .spec(&format!("scaleTargetRef: {{kind: Rollout, name: web}}, {on_memory}"));
    let vertical = object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web")
        .spec("targetRef: {kind: Rollout, name: web}");
    let replica = owned_by(
        "ReplicaSet",
        "web-abc",
        asking("8Gi").labelled("rollouts-pod-template-hash: abc"),
    );
    let state = [namespace("t", "podberth.io/sizing: auto"), record("owner: Rollout/web", PEAKS)];
    assert_eq!(memory_of(&check(&state, &replica)["pod"]), ["2827Mi"]);
    for autoscaler in [horizontal, vertical] {
        assert_unchanged(&check(&[&state[..], &[autoscaler.within("t")]].concat(), &replica));
    }
}

#[test]
fn a_workload_or_a_member_may_pick_a_lower_mode_and_no_higher() {
    let both = format!("{PEAKS}, killedAt: 2Gi");
    let marked = |mode: &str| {
        sized("2Gi", "2Gi").meta(&format!("annotations: {{podberth.io/sizing: '{mode}'}}"))
    };
    for (of_namespace, of_pod, size) in [
        ("auto", "off", "2Gi/2Gi"),
        ("auto", "advise", "2Gi/2Gi"),
        ("auto", "grow", "4Gi/4Gi"),
        ("advise", "auto", "2Gi/2Gi"),
    ] {
        assert_eq!(given(of_namespace, &both, &[], &marked(of_pod)), size);
    }
    let misspelt = entry("auto", &both, &[], &marked("of"));
    assert_unchanged(&misspelt);
    assert_warns(&misspelt, &["podberth.io/sizing"]);
    for mode in ["Advise", "'Off'"] {
        let own = pod_policy("own", &format!("sizing: {{mode: {mode}}}"));
        assert_eq!(given("auto", &both, &[own], &sized("2Gi", "2Gi")), "2Gi/2Gi");
    }
}

#[test]
fn off_needs_no_quotes_in_a_file() {
    let scratch = with_state(&[
        namespace("t", "podberth.io/sizing: grow"),
        record("pod: p", "killedAt: 1Gi"),
    ]);
    scratch.list("pod.json", &[sized("1Gi", "1Gi")]);
    let own = "apiVersion: podberth.io/v1\nkind: PodPolicy\nmetadata: {name: own, namespace: t}\nspec:\n  sizing:\n    mode: Off\n";
    scratch.write("own.yaml", own);
    assert_unchanged(
        &scratch.run("check pod.json --state state.json --with own.yaml -o json").exited(0).json()
            [0],
    );
}

#[test]
fn no_rule_raises_a_pod_past_what_kueue_counted() {
    let admitted = || sized("1Gi", "1Gi").labelled("kueue.x-k8s.io/podset: main");
    let grown = entry("grow", "killedAt: 1Gi", &[], &admitted());
    assert_unchanged(&grown);
    assert_warns(&grown, &["Kueue"]);
    let forced =
        pod_policy("own", "resources: [{requests: {memory: 20Gi}, limits: {memory: 20Gi}}]");
    assert_eq!(memory_of(&check(&[namespace("t", ""), forced], &admitted())["pod"]), ["1Gi/1Gi"]);
}

#[test]
fn pod_level_resources_are_sized_as_one_container() {
    let runner = pod(&["", ""]).spec("resources: {requests: {memory: 1Gi}, limits: {memory: 2Gi}}");
    let killed = record("pod: p", "").spec("containers: [{name: (pod), killedAt: 2Gi}]");
    let admitted = check(&[namespace("t", "podberth.io/sizing: grow"), killed], &runner);
    assert_eq!(
        admitted["pod"]["spec"]["resources"],
        json!({"requests": {"memory": "2Gi"}, "limits": {"memory": "4Gi"}})
    );
}

#[test]
fn repair_evicts_no_last_try_of_an_index_and_honours_safe_to_evict() {
    let planned = |failures: u8, annotations: &str, volumes: &str| {
        let template = plain_pod().spec(&format!("volumes: [{volumes}]"));
        let job = workload("Job", "shards", &template)
            .spec("completions: 2, parallelism: 2, backoffLimitPerIndex: 1");
        let shard = |name| {
            template.clone().named(name).spec("nodeName: other")
                .meta("ownerReferences: [{apiVersion: batch/v1, kind: Job, name: shards, controller: true}]")
                .meta(&format!("annotations: {{batch.kubernetes.io/job-index-failure-count: '{failures}', {annotations}}}"))
                .with("status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}")
        };
        let state = [
            policy("own", "nodeSelector: {agentpool: own}"),
            pooled("own", "own", "8Gi"),
            pooled("other", "other", "8Gi"),
            job,
            shard("a"),
            shard("b"),
        ];
        with_state(&state)
            .run("repair --evict --dry-run --state state.json")
            .stdout
            .matches("planned")
            .count()
    };
    let scratch = "{name: scratch, emptyDir: {}}";
    assert_eq!([planned(0, "", ""), planned(1, "", ""), planned(0, "", scratch)], [2, 0, 0]);
    for mark in ["safe-to-evict: 'true'", "safe-to-evict-local-volumes: scratch"] {
        assert_eq!(planned(0, &format!("cluster-autoscaler.kubernetes.io/{mark}"), scratch), 2);
    }
}

#[test]
fn explain_and_audit_name_growth_that_fills_a_quota() {
    let annotations = json!({
        "podberth.io/original-resources": r#"{"c0":{"requests":{"memory":"1Gi"}}}"#,
        "podberth.io/applied-resources": r#"{"c0":{"requests":{"memory":"4Gi"}}}"#,
    });
    let grown = asking("4Gi").spec("nodeName: a").meta(&format!("annotations: {annotations}"));
    let quota = object("v1", "ResourceQuota", "q").within("t").spec("hard: {requests.memory: 4Gi}");
    let scratch = with_state(&[
        namespace("t", "podberth.io/sizing: grow"),
        node("a", "16Gi"),
        quota.with("status: {used: {requests.memory: 4Gi}}"),
        grown,
        workload("StatefulSet", "db", &asking("1Gi")),
    ]);
    assert_says(
        &scratch.run("explain statefulset/db -n t --state state.json").stdout,
        &["3Gi more than their authors asked"],
    );
    let audit = scratch.run("audit --state state.json -o json").json();
    let filled = items(&audit["findings"])
        .iter()
        .find(|finding| finding["kind"] == "quota-filled-by-growth");
    assert_eq!(filled.unwrap()["owner"], "StatefulSet/db");
}

fn killed(pod: Value, phase: &str, status: &str) -> Value {
    pod.spec("nodeName: a")
        .with(&format!("status: {{phase: {phase}, containerStatuses: [{{name: c0, {status}}}]}}"))
}

fn post_mortem(state: &[Value], target: &str) -> String {
    let cluster = [namespace("t", "podberth.io/sizing: grow"), node("a", "30Gi")];
    with_state(&[&cluster, state].concat())
        .run(&format!("explain {target} -n t --state state.json"))
        .stdout
}

const OOM_KILLED: &str = "{terminated: {reason: OOMKilled, exitCode: 137}}";

#[test]
fn no_more_is_said_of_a_kill_than_is_known() {
    let ended = |pod: Value, state: &str| {
        post_mortem(
            &[killed(pod.spec("restartPolicy: Never"), "Failed", &format!("state: {state}"))],
            "p",
        )
    };
    assert_says(
        &ended(sized("1Gi", "16Gi"), OOM_KILLED),
        &["either when its node did or at its limit of 16Gi"],
    );
    let unexplained = ended(sized("1Gi", "1Gi"), "{terminated: {reason: Error, exitCode: 137}}");
    assert!(
        unexplained.contains("137") && !unexplained.contains("ran out of memory at"),
        "{unexplained}"
    );
    let resized = format!(
        "resources: {{limits: {{memory: 4Gi}}}}, state: {{running: {{}}}}, lastState: {OOM_KILLED}"
    );
    let answer = post_mortem(&[killed(sized("4Gi", "4Gi"), "Running", &resized)], "p");
    assert!(answer.contains("perhaps before a resize") && !answer.contains("8Gi"), "{answer}");
}

#[test]
fn a_next_pod_is_promised_only_if_one_will_come() {
    let own = || sized("1Gi", "1Gi");
    let of_job = own()
        .spec("restartPolicy: Never")
        .meta("ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, controller: true}]");
    let of_job = killed(of_job, "Failed", &format!("state: {OOM_KILLED}"));
    let job = workload("Job", "j", &own());
    let failed = job.clone().with(
        "status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}",
    );
    let looping = format!("lastState: {OOM_KILLED}");
    let daemon = killed(owned_by("DaemonSet", "d", own()), "Running", &looping);
    for (state, target, words) in [
        (vec![job, of_job.clone()], "p", "The next pod gets 2Gi"),
        (vec![failed.clone(), of_job.clone()], "p", "Job j has failed, and makes no new pod"),
        (vec![failed], "job/j", "has failed"),
        (vec![killed(own(), "Running", &looping)], "p", "keeps its size when it restarts"),
        (vec![daemon], "p", "raise that in its manifest"),
    ] {
        let answer = post_mortem(&state, target);
        assert_says(&answer, &[words]);
        assert!(!answer.contains("mode Grow"), "{answer}");
        assert_eq!(answer.contains("The next pod"), words.contains("The next pod"), "{answer}");
    }
}

#[test]
fn replicas_leave_room_in_their_quota_for_the_nightly_job() {
    let nightly = record("owner: CronJob/nightly", "asked: {request: 3Gi}").named("nightly");
    let state = [
        namespace("t", "podberth.io/sizing: grow"),
        object("v1", "ResourceQuota", "q").within("t").spec("hard: {requests.memory: 6Gi}"),
        record("owner: StatefulSet/db", "killedAt: 1Gi"),
        nightly,
        workload("StatefulSet", "db", &sized("1Gi", "1Gi")).spec("replicas: 2"),
    ];
    let database = owned_by("StatefulSet", "db", sized("1Gi", "1Gi"));
    assert_eq!(memory_of(&check(&state, &database)["pod"]), ["1536Mi/1536Mi"]);
}

#[test]
fn a_quota_whose_status_is_behind_its_pods_allows_no_more_than_its_limit() {
    let database = || owned_by("StatefulSet", "db", sized("1Gi", "1Gi"));
    let quota = object("v1", "ResourceQuota", "q").within("t").spec("hard: {requests.memory: 4Gi}");
    let state = [
        namespace("t", "podberth.io/sizing: grow"),
        quota.with("status: {used: {requests.memory: '0'}}"),
        record("owner: StatefulSet/db", "killedAt: 1Gi"),
        workload("StatefulSet", "db", &sized("1Gi", "1Gi")).spec("replicas: 2"),
        database().named("db-0"),
    ];
    assert_eq!(memory_of(&check(&state, &database())["pod"]), ["1536Mi/1536Mi"]);
}

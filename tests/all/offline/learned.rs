//! Learned sizes at admission, and the post-mortem in `explain` and `audit`.

use serde_json::{Value, json};

use super::{assert_unchanged, assert_warns};
use crate::support::objects::*;
use crate::support::process::{check, with_state};
use crate::support::{assert_says, items, text};

pub fn record(group: &str, container: &str) -> Value {
    object("podberth.io/v1", "SizeRecord", "r")
        .within("t")
        .spec(&format!("group: {{{group}}}, containers: [{{name: c0, {container}}}]"))
}

pub fn entry(mode: &str, container: &str, more: &[Value], pod: &Value) -> Value {
    let state =
        [namespace("t", &format!("podberth.io/sizing: {mode}")), record("pod: p", container)];
    check(&[&state, more].concat(), pod)
}

#[track_caller]
pub fn given(mode: &str, container: &str, more: &[Value], pod: &Value) -> String {
    memory_of(&entry(mode, container, more, pod)["pod"]).remove(0)
}

pub const PEAKS: &str = "peaks: [1200Mi, 1310Mi, 1250Mi]";

#[test]
fn each_mode_gives_the_contracts_size() {
    let guaranteed = pod(&["limits: {memory: 8Gi, cpu: 1}"]);
    let after_kill = format!("{PEAKS}, killedAt: 2Gi");
    for (mode, container, pod, expected) in [
        ("advise", "killedAt: 1Gi", sized("1Gi", "1Gi"), "1Gi/1Gi"),
        ("grow", "killedAt: 1Gi", sized("1Gi", "1Gi"), "2Gi/2Gi"),
        ("grow", "killedAt: 1Gi", sized("256Mi", "1Gi"), "512Mi/2Gi"),
        ("grow", "killedAt: 1Gi", sized("3Gi", "3Gi"), "3Gi/3Gi"),
        ("grow", "killedAt: 1Ti", sized("1Gi", "1Gi"), "4Gi/4Gi"),
        ("grow", "evictedAt: 1500Mi", asking("1Gi"), "1500Mi"),
        ("grow", "evictedAt: 9Gi", asking("1Gi"), "4Gi"),
        ("grow", "killedAt: 1Gi", plain_pod(), ""),
        ("grow", PEAKS, sized("8Gi", "8Gi"), "8Gi/8Gi"),
        ("auto", PEAKS, sized("8Gi", "8Gi"), "2827Mi/8Gi"),
        ("auto", PEAKS, sized("2Gi", "8Gi"), "2Gi/8Gi"),
        ("auto", PEAKS, guaranteed.clone().spec("resources: {}"), "8Gi/8Gi"),
        ("auto", PEAKS, guaranteed, "8Gi/8Gi"),
        ("auto", "peaks: [100Mi, 100Mi]", asking("8Gi"), "8Gi"),
        ("auto", "peaks: [100Mi, 100Mi, 100Mi]", asking("1200Mi"), "577Mi"),
        ("auto", &after_kill, sized("2Gi", "2Gi"), "2827Mi/4Gi"),
    ] {
        assert_eq!(given(mode, container, &[], &pod), expected, "{mode}, {container}: {pod}");
    }
    assert_warns(
        &entry("auto", PEAKS, &[], &asking("8Gi")),
        &["8Gi -> 2827Mi", "1310Mi at the largest of 3 peaks x (1.1 + 2/3) + 512Mi"],
    );
    assert_warns(&entry("grwo", PEAKS, &[], &asking("8Gi")), &["podberth.io/sizing=grwo"]);
}

#[test]
fn growth_stops_at_each_bound_and_says_which() {
    let quota = object("v1", "ResourceQuota", "q")
        .within("t")
        .spec("hard: {limits.memory: 5Gi}")
        .with("status: {used: {limits.memory: 2Gi}}");
    let dns = asking("512Mi").named("dns").within("kube-system").spec("nodeName: a");
    let admins = policy("most", "sizing: {maxMemory: 3Gi}");
    for (more, size, why) in [
        (vec![admins.clone()], "3Gi", "maxMemory is 3Gi"),
        (
            vec![admins.clone(), pod_policy("own", "sizing: {maxMemory: 64Gi}")],
            "3Gi",
            "maxMemory is 3Gi",
        ),
        (
            vec![admins, pod_policy("own", "sizing: {maxMemory: 2500Mi}")],
            "2500Mi",
            "maxMemory is 2500Mi",
        ),
        (vec![node("a", "3Gi")], "3Gi", "no node that it can reach"),
        (vec![node("a", "3Gi"), dns], "2560Mi", "long-running pods"),
        (vec![limit_range("type: Container, max: {memory: 3Gi}")], "3Gi", "LimitRange limits"),
        (vec![quota], "3Gi", "ResourceQuota q"),
    ] {
        let entry = entry("grow", "killedAt: 2Gi", &more, &sized("2Gi", "2Gi"));
        assert_eq!(memory_of(&entry["pod"]), [format!("{size}/{size}")], "{why}");
        assert_eq!(entry["codes"], json!(["grown", "growth-stopped"]));
        assert_warns(&entry, &[why]);
    }
}

#[test]
fn what_outranks_a_learned_size_is_left_alone() {
    let both = format!("{PEAKS}, killedAt: 8Gi");
    for pod in [
        sized("8Gi", "8Gi").meta("annotations: {vpaUpdates: 'Pod resources updated by web: x'}"),
        sized("8Gi", "8Gi").labelled("kubevirt.io: virt-launcher"),
    ] {
        assert_unchanged(&entry("auto", &both, &[], &pod));
    }
    let forced = policy("forced", "resources: [{requests: {memory: 5Gi}, limits: {memory: 6Gi}}]");
    assert_eq!(given("auto", &both, &[forced], &sized("8Gi", "8Gi")), "5Gi/6Gi");
    let share = [policy("share", "resources: [{nodeShare: 1/4}]"), node("a", "16Gi")];
    assert_eq!(given("auto", &both, &share, &sized("8Gi", "8Gi")), "4Gi/4Gi");
    let mut java = asking("8Gi");
    java["spec"]["containers"][0]["args"] = json!(["-Xmx6g"]);
    assert_eq!(given("auto", PEAKS, &[], &java), "8Gi");
    let ratio = limit_range("type: Container, maxLimitRequestRatio: {memory: 2}");
    assert_eq!(given("auto", PEAKS, &[ratio], &sized("8Gi", "8Gi")), "4Gi/8Gi");

    let metrics = "metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 80}}}]";
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web")
        .within("t")
        .spec(&format!("scaleTargetRef: {{kind: Deployment, name: web}}, {metrics}"));
    let state = [
        namespace("t", "podberth.io/sizing: auto"),
        record("owner: Deployment/web", &both),
        autoscaler,
    ];
    let replica =
        owned_by("ReplicaSet", "web-abc", sized("4Gi", "8Gi").labelled("pod-template-hash: abc"));
    assert_eq!(memory_of(&check(&state, &replica)["pod"]), ["4Gi/16Gi"]);

    let warning =
        [policy("try", "mode: Warn, sizing: {mode: Grow}"), record("pod: p", "killedAt: 1Gi")];
    let entry = check(&warning, &sized("1Gi", "1Gi"));
    assert_unchanged(&entry);
    assert_warns(&entry, &["would set the memory limit of c0 to 2Gi"]);
}

#[test]
fn a_pod_finds_its_group_with_no_set_up() {
    let own = || sized("1Gi", "1Gi");
    let gitlab = "job.runner.gitlab.com/name: test, project.runner.gitlab.com/id: '7'";
    let airflow = "dag_id: etl, task_id: load";
    let tekton = "tekton.dev/pipeline: ci, tekton.dev/pipelineTask: lint";
    for (group, pod) in [
        (
            "owner: Deployment/web".to_owned(),
            owned_by("ReplicaSet", "web-5d8f", own().labelled("pod-template-hash: 5d8f")),
        ),
        ("owner: CronJob/nightly".to_owned(), owned_by("Job", "nightly-29811360", own())),
        ("owner: Job/run-2".to_owned(), owned_by("Job", "run-2", own())),
        ("pod: build-".to_owned(), own().named("build-x7k2p").meta("generateName: build-")),
        (
            "labels: {actions.github.com/scale-set-name: big}".to_owned(),
            owned_by(
                "EphemeralRunner",
                "x",
                own().labelled("actions.github.com/scale-set-name: big"),
            ),
        ),
        (format!("annotations: {{{gitlab}}}"), own().meta(&format!("annotations: {{{gitlab}}}"))),
        (
            "labels: {hub.jupyter.org/username: alice}".to_owned(),
            own().labelled("hub.jupyter.org/username: alice"),
        ),
        (
            "annotations: {workflows.argoproj.io/node-name: etl.load}".to_owned(),
            own().meta(
                "annotations: {workflows.argoproj.io/node-name: 'etl-x7k2p[1].load(3:a.csv)'}",
            ),
        ),
        (
            format!("labels: {{{tekton}}}"),
            own().labelled(tekton).labelled("tekton.dev/task: generic"),
        ),
        (format!("labels: {{{airflow}}}"), own().labelled(airflow).labelled("run_id: today")),
        (
            "labels: {job: b}, annotations: {stage: s}".to_owned(),
            own().labelled("job: b").meta("annotations: {stage: s}"),
        ),
    ] {
        let sizing = policy(
            "sizing",
            "sizing: {mode: Grow, groupBy: {labels: [job], annotations: [stage]}}",
        );
        let scratch = with_state(&[sizing, record(&group, "killedAt: 1Gi"), pod.clone()]);
        scratch.write("snapshot.yaml", scratch.run("snapshot --state state.json").exited(0).stdout);
        for state in ["state.json", "snapshot.yaml"] {
            let entry = &scratch.run(&format!("check {state} --state {state} -o json")).json()[0];
            assert_eq!(memory_of(&entry["pod"]), ["2Gi/2Gi"], "{group} in {state}");
        }
    }
    let state = [
        namespace("t", "podberth.io/sizing: grow"),
        record("owner: Deployment/web", "killedAt: 1Gi"),
    ];
    let scratch = with_state(&state);
    scratch.list(
        "all.json",
        &[
            workload("Deployment", "web", &own()),
            workload("Deployment", "other", &own()),
            workload("Deployment", "web", &own().within("u")),
        ],
    );
    let entries = scratch.run("check all.json --state state.json -o json").json();
    let sizes: Vec<_> = items(&entries).iter().flat_map(|entry| memory_of(&entry["pod"])).collect();
    assert_eq!(sizes, ["2Gi/2Gi", "1Gi/1Gi", "1Gi/1Gi"]);
}

#[test]
fn a_record_that_cannot_be_read_is_named() {
    for (group, container, cause) in [
        ("pod: p", "killedAt: -1Gi", "above zero"),
        ("", "killedAt: 1Gi", "spec.group"),
        ("pod: p", "kiledAt: 1Gi", "kiledAt"),
    ] {
        assert_says(
            &with_state(&[record(group, container)])
                .run("capacity --state state.json")
                .exited(2)
                .stderr,
            &[cause],
        );
    }
}

#[test]
fn explain_and_audit_say_what_became_of_a_pod() {
    let state = [namespace("t", "podberth.io/fit: trim"), aks("a", "12Gi")];
    let trimmed = |name| check(&state, &sized("14Gi", "14Gi").named(name))["pod"].take();
    let killed = owned_by("Job", "train", trimmed("train-1").spec("nodeName: a")).with("status: {phase: Failed, containerStatuses: [{name: c0, state: {terminated: {reason: OOMKilled, finishedAt: '2026-01-01T00:00:00Z', message: hush}}}]}");
    let evicted = asking("1Gi").named("leak").spec("nodeName: a").with("status: {phase: Failed, reason: Evicted, message: 'The node was low on resource: memory. Threshold quantity: 100Mi, available: 5Mi. Container c0 was using 1629324Ki, request is 1Gi, has larger consumption of memory. '}");
    let resizing = asking("19Gi").named("resizing").spec("nodeName: a").with("status: {phase: Running, conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}], containerStatuses: [{name: c0, resources: {requests: {memory: 300Mi}}}]}");
    let waiting = trimmed("waiting").with("status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}");
    let signalled = plain_pod().named("other").spec("nodeName: a").with("status: {containerStatuses: [{name: c0, state: {terminated: {reason: Error, exitCode: 137}}}]}");
    let job = workload("Job", "train", &sized("14Gi", "14Gi"));
    let scratch =
        with_state(&[&state[..], &[job, killed, evicted, resizing, waiting, signalled]].concat());
    let snapshot = scratch.run("snapshot --state state.json").exited(0).stdout;
    assert!(!snapshot.contains("hush"));
    scratch.write("snapshot.yaml", snapshot);
    for state in ["state.json", "snapshot.yaml"] {
        let explain = |target| {
            scratch.run(&format!("explain {target} -n t --state {state} -o json")).json()[0].take()
        };
        let kill = &explain("job/train")["lastKill"];
        assert_eq!(
            json!([
                kill["container"],
                kill["reason"],
                kill["limit"],
                kill["asked"],
                kill["lowered"]
            ]),
            json!(["c0", "OOMKilled", "12Gi", "14Gi", true])
        );
        assert_eq!(explain("leak")["lastKill"]["reason"], "Evicted");
        assert_says(text(&explain("leak")["lastKill"]["message"]), &["1592Mi"]);
        assert_eq!(explain("other")["lastKill"], Value::Null);
        assert_eq!(explain("resizing")["requests"]["memory"], "300Mi");
        let said = scratch.run(&format!("explain job/train -n t --state {state}")).stdout;
        assert_says(said.lines().next().unwrap(), &["ran out of memory", "podberth lowered that"]);
        let totals =
            scratch.run(&format!("audit --state {state} -o json")).exited(1).json()["totals"]
                .take();
        assert_eq!(
            [&totals["out-of-memory"], &totals["resize-stuck"], &totals["clamped-and-pending"]],
            [2, 1, 1]
        );
    }
}

#[test]
fn growth_that_no_node_holds_names_the_machine_that_would() {
    let killed = sized("12Gi", "12Gi").spec("nodeName: a").with(
        "status: {containerStatuses: [{name: c0, lastState: {terminated: {reason: OOMKilled}}}]}",
    );
    let scratch =
        with_state(&[namespace("t", "podberth.io/sizing: grow"), aks("a", "12Gi"), killed]);
    assert_says(
        &scratch.run("explain p -n t --state state.json").stdout,
        &["no node that it can reach has more", "such as Standard_E4_v4"],
    );
}

#[test]
fn audit_passes_over_a_small_move_of_a_learned_size() {
    let kinds = |peaks: &str| {
        let running = entry("auto", PEAKS, &[], &asking("8Gi"))["pod"].take().spec("nodeName: a");
        let state = [
            namespace("t", "podberth.io/sizing: auto"),
            record("pod: p", peaks),
            node("a", "16Gi"),
            running,
        ];
        with_state(&state).run("audit --state state.json -o json").json()["totals"].take()
    };
    assert_eq!(kinds("peaks: [1200Mi, 1310Mi, 1250Mi, 1300Mi]"), json!({}));
    assert_eq!(kinds("peaks: [1200Mi, 1310Mi, 4000Mi]"), json!({"would-be-resized": 1}));
}

//! Files as people have them, and bad ones.

use std::process::Stdio;

use serde_json::json;

use crate::support::objects::*;
use crate::support::process::{Output, Scratch, check_all, podberth};
use crate::support::{assert_says, items};

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: p, namespace: t}
spec:
  containers:
    - name: c0
      resources:
        requests:
          memory: 14Gi
          cpu: 0.5
";
const NAMESPACE: &str = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: t\n  labels:\n    podberth.io/fit: clamp\n";
const NODE: &str = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nstatus:\n  allocatable: {memory: 8589934592, cpu: 2}\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_to_save_a_file_gives_the_same_result() {
    let scratch = Scratch::new();
    let run = |state: &[u8], pod: &[u8]| {
        scratch.write("state.yaml", state);
        scratch.write("pod.yaml", pod);
        scratch.run("check pod.yaml --state state.yaml -o json").exited(0).json()
    };
    let state = format!("{NAMESPACE}---\n{NODE}");
    let clean = run(state.as_bytes(), POD.as_bytes());
    assert_eq!(memory_of(&clean[0]["pod"]), ["8Gi"]);

    let other_kinds = "apiVersion: v1\nkind: ConfigMap\ndata: {8080: on, mode: 0644}\n---\napiVersion: longhorn.io/v1beta2\nkind: Node\n";
    type Saving<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let savings: [Saving; 6] = [
        &|text| text.replace('\n', "\r\n").into(),
        &|text| format!("\u{feff}{text}").into(),
        &|text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        &|text| utf16(text, u16::to_be_bytes),
        &|text| text.trim_end().into(),
        &|text| {
            format!("---\n# Source: chart/empty.yaml\n---\n{other_kinds}---\n{text}---\n\n...\n")
                .into()
        },
    ];
    for (index, save) in savings.iter().enumerate() {
        assert_eq!(run(&save(&state), &save(POD)), clean, "way {index}");
    }
    let merged = "kind: List\nitems:\n- &core {apiVersion: v1, kind: Namespace, metadata: {name: t, labels: {podberth.io/fit: clamp}}}\n\
                  - {<<: *core, kind: Node, metadata: {name: a, annotations: null}, spec: {taints: null}, status: {allocatable: {memory: 8Gi, cpu: 2.0}}}\n";
    assert_eq!(run(merged.as_bytes(), POD.as_bytes()), clean);
    let from_the_api = json!({"apiVersion": "v1", "kind": "NodeList", "items": [node("a", "8Gi").with("kind: null, apiVersion: null")]});
    assert_eq!(run(format!("{NAMESPACE}---\n{from_the_api:#}").as_bytes(), POD.as_bytes()), clean);

    scratch.write("folder/a/namespace.yml", NAMESPACE);
    scratch.write("folder/node.JSON", utf16(&node("a", "8Gi").to_string(), u16::to_le_bytes));
    scratch.write("folder/values.yaml", "replicas: 2");
    scratch.write("folder/README.md", "*: [");
    let input = std::fs::File::open(scratch.write("pod.yaml", POD)).unwrap();
    let mut command = podberth();
    command
        .current_dir(scratch.path())
        .args("check - --state folder -o json".split(' '))
        .stdin(Stdio::from(input));
    assert_eq!(Output::of(&mut command).exited(0).json(), clean);
}

#[test]
fn workloads_give_one_entry_each_in_order() {
    let job = workload("Job", "job", &asking("3Gi"));
    let mut cron = object("batch/v1", "CronJob", "cron").within("t");
    cron["spec"]["jobTemplate"]["spec"] = workload("Job", "job", &asking("20Gi"))["spec"].take();
    let inputs = [
        workload("Deployment", "d", &asking("1Gi")),
        object("v1", "Service", "s"),
        workload("StatefulSet", "s", &asking("2Gi")),
        job,
        cron,
        review(&asking("9Gi")),
    ];
    let entries = check_all(&[clamping(), node("a", "8Gi")], &inputs, "");
    assert_eq!(
        entries.iter().flat_map(|entry| memory_of(&entry["pod"])).collect::<Vec<_>>(),
        ["1Gi", "2Gi", "3Gi", "8Gi", "8Gi"]
    );
    let elsewhere = check_all(&[clamping(), node("a", "8Gi")], &inputs, "-n other");
    assert!(elsewhere.iter().all(|entry| items(&entry["patch"]).is_empty()
        && entry["pod"]["metadata"]["namespace"] == "other"));
}

#[test]
fn a_bad_file_names_itself_the_place_and_the_cause() {
    let scratch = Scratch::new();
    scratch.write("pod.yaml", POD);
    let of = |kind: &str, rest: &str| {
        format!(
            "{NAMESPACE}---\napiVersion: podberth.io/v1\nkind: {kind}\nmetadata: {{name: x}}\n{rest}\n"
        )
    };
    let policy = |spec: &str| of("ClusterPodPolicy", &format!("spec: {{{spec}}}"));
    let bomb: String = (1..12)
        .map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{}, ", level - 1).repeat(9)))
        .collect();
    for (state, parts) in [
        (
            policy("fit: {memroy: Clamp}"),
            &["state.yaml:8", "ClusterPodPolicy x", "spec.fit.memroy", "expected one of `memory`"]
                [..],
        ),
        (policy("fit: {memory: clamp}"), &["spec.fit.memory", "`Clamp`"]),
        (policy("tolerations: [{key: a, efect: NoSchedule}]"), &["spec.tolerations[0].efect"]),
        (
            policy("tolerations: [{key: a, operator: Exists, value: b}]"),
            &["spec.tolerations[0]: operator Exists takes no value"],
        ),
        (
            policy(&required("{matchExpression: []}")),
            &["nodeSelectorTerms[0]: unknown field `matchExpression`"],
        ),
        (policy("imagePullSecrets: [{nmae: a}]"), &["unknown field `nmae`"]),
        (
            policy("resources: [{requests: {memory: 16GB}}]"),
            &["spec.resources[0].requests.memory", "write 16G or 16Gi"],
        ),
        (policy("resources: [{requests: {memroy: 1Gi}}]"), &["requests.memroy: expected memory"]),
        (
            policy("resources: [{requests: {cpu: 2}, limits: {cpu: 1}}]"),
            &["2 is above the limit of 1"],
        ),
        (policy("nodeSelector: {gpu: true}"), &["spec.nodeSelector.gpu", "put it in quotes"]),
        (policy("warmSlot: {key: a, value: b}"), &["needs a podSelector"]),
        (of("ClusterPodPolicy", "sepc: {}"), &["unknown field `sepc`"]),
        (of("ClusterPodPolcy", ""), &["no ClusterPodPolcy"]),
        (
            policy("").replace("podberth.io/v1", "podbert.io/v1"),
            &["expected apiVersion podberth.io/v1"],
        ),
        (
            of("PodPolicy", "spec: {reservedTaints: [a]}"),
            &["spec.reservedTaints: only a ClusterPodPolicy"],
        ),
        (of("NodeShape", "spec: {allocatable: {memory: 1Gi}}"), &["allocatable.cpu: is needed"]),
        (
            of("NodeShape", "spec: {allocatable: {memory: 1Gi, cpu: 1, gpu: 1}}"),
            &["allocatable.gpu: expected"],
        ),
        (of("NodeShape", "spec: {labels: {a: b}}"), &["either allocatable or machine"]),
        (
            of(
                "NodeShape",
                "spec: {allocatable: {memory: 1Gi, cpu: 1}, taints: [{key: a, vaule: b, effect: NoExecute}]}",
            ),
            &["`vaule`"],
        ),
        (NODE.replace("cpu: 2", "cpu: two"), &["state.yaml:1: Node a: status.allocatable.cpu"]),
        (NODE.replace("  allocatable", "\tallocatable"), &["line 5"]),
        (NODE.replace("  allocatable", "\u{a0}\u{a0}allocatable"), &["line 5 has a no-break"]),
        (NODE.replace("apiVersion: ", "apiVersion:\u{a0}"), &["line 1 has a no-break"]),
        (format!("{NODE}kind: Node\n"), &["duplicate", "line 6"]),
        ("just some words".to_owned(), &["line 1"]),
        ("replicas: 2".to_owned(), &["no Kubernetes object"]),
        (format!("l0: &l0 [x]\n{bomb}"), &["limit"]),
        (format!("a: {}", "[".repeat(100_000)), &["line 1"]),
    ] {
        scratch.write("state.yaml", &state);
        let output = scratch.run("check pod.yaml --state state.yaml").exited(2);
        assert_says(&output.stderr, &[&["state.yaml"], parts].concat());
    }
    scratch.write("state.yaml", [NODE.as_bytes(), b"# caf\xe9\n"].concat());
    assert_says(
        &scratch.run("check pod.yaml --state state.yaml").exited(2).stderr,
        &["state.yaml:6", "UTF-8"],
    );
    scratch.write("state.yaml", NODE);
    scratch.write("bad.yaml", POD.replace("14Gi", "16GB"));
    let stderr = scratch.run("check bad.yaml --state state.yaml").exited(2).stderr;
    assert_says(
        &stderr,
        &["bad.yaml:1: Pod t/p: spec.containers[0].resources.requests.memory", "16G or 16Gi"],
    );
    assert_says(
        &scratch.run("check state.yaml --state state.yaml").exited(2).stderr,
        &["there is no Pod"],
    );
    assert_says(
        &scratch.run("check absent.yaml --state state.yaml").exited(2).stderr,
        &["absent.yaml"],
    );
    scratch.write("bad.yaml", format!("{POD}---\n{}", POD.replace("kind: Pod", "kind: pod")));
    let stderr = scratch.run("check bad.yaml --state state.yaml").exited(2).stderr;
    assert_says(&stderr, &["pod t/p", "kind should be Pod"]);
    scratch.write("empty.yaml", "");
    let stderr = scratch.run("check pod.yaml --state empty.yaml").exited(0).stderr;
    assert_says(&stderr, &["empty.yaml is empty"]);
    assert_says(&scratch.run("check pod.yaml").exited(2).stderr, &["--state"]);
}

#[test]
fn colour_is_for_terminals_and_a_name_cannot_steer_one() {
    let scratch = Scratch::new();
    scratch.list("state.json", &[clamping(), node("a", "8Gi")]);
    scratch.list("pod.json", &[asking("9Gi").named("\u{1b}[2Jx")]);
    let run = |variables: &[&str]| {
        let mut command = podberth();
        command.current_dir(scratch.path()).args("check pod.json --state state.json".split(' '));
        Output::of(command.envs(variables.iter().map(|name| (name, "1")))).exited(0).stdout
    };
    assert_says(&run(&[]), &["-         memory: 9Gi\n+         memory: 8Gi\n", "9Gi -> 8Gi"]);
    assert!(
        !run(&[]).contains('\u{1b}') && !run(&["CLICOLOR_FORCE", "NO_COLOR"]).contains('\u{1b}')
    );
    let coloured = run(&["CLICOLOR_FORCE"]);
    assert!(coloured.contains("\u{1b}[32m+") && !coloured.contains("\u{1b}[2J"));
}

#[test]
fn a_context_that_the_kubeconfig_lacks_is_named() {
    let scratch = Scratch::new();
    scratch.write("config", "contexts: []");
    let said = scratch.run("capacity --kubeconfig config --context staging").exited(2).stderr;
    assert_says(&said, &["cannot use context staging"]);
}

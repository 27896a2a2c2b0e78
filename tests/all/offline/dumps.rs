//! Support bundles and saved objects, and what they show of pods that never start.

use serde_json::{Value, json};

use crate::support::assert_says;
use crate::support::objects::*;
use crate::support::process::{Scratch, with_state};

fn killed() -> Value {
    sized("1Gi", "1Gi").spec("nodeName: a").with("status: {phase: Running, containerStatuses: [{name: c0, restartCount: 4, lastState: {terminated: {reason: OOMKilled}}}]}")
}

fn bundle() -> Scratch {
    let scratch = Scratch::new();
    let list = |kind: &str, items: &[Value]| {
        json!({"apiVersion": "v1", "kind": kind, "items": items}).to_string()
    };
    scratch.write("bundle/nodes.json", list("NodeList", &[node("a", "16Gi")]));
    scratch.write("bundle/pods/t.json", list("PodList", &[killed()]));
    scratch.write("bundle/pods/idle.json", list("PodList", &[]));
    scratch.write("bundle/groups.json", r#"[{"name": "apps"}]"#);
    scratch.write("bundle/errors.json", r#"["forbidden"]"#);
    scratch.write("bundle/version.yaml", "1.34");
    scratch.write("bundle/log.json", "not JSON at all");
    scratch.write("bundle/custom/nodepools.json", json!([node_pool("p", "")]).to_string());
    scratch
}

#[test]
fn a_bundle_is_read_without_the_files_that_hold_no_object() {
    let scratch = bundle();
    scratch.write("snapshot.yaml", scratch.run("snapshot --state bundle").exited(0).stdout);
    for state in ["bundle", "snapshot.yaml"] {
        let audit = scratch.run(&format!("audit --state {state} -o json")).json();
        assert_says(&audit.to_string(), &["out-of-memory", r#""notJudged":[]"#]);
        assert_says(&scratch.run(&format!("capacity --state {state}")).stdout, &["NodePool p"]);
    }
}

#[test]
fn what_cannot_be_read_in_a_folder_is_named_and_stops_a_report_only_if_it_is_a_policy() {
    let cut = |object: Value| object.to_string().replace('}', "");
    for (content, is_policy) in [
        (asking("lots").to_string(), false),
        (cut(asking("1Gi")), false),
        (policy("p", "fit: {memory: Clmap}").to_string(), true),
        (cut(policy("p", "")), true),
        (cut(clamping()), true),
    ] {
        let scratch = bundle();
        scratch.write("bundle/broken.json", &content);
        let output = scratch.run("audit --state bundle");
        assert_eq!(output.stdout.contains("out-of-memory"), !is_policy, "{content}");
        assert_says(&(output.stdout + &output.stderr), &["broken.json"]);
        scratch.run("audit --state bundle/broken.json").exited(2);
    }
}

#[test]
fn a_saved_pod_that_was_killed_is_said_to_have_been() {
    let scratch = with_state(&[node("a", "16Gi")]);
    scratch.list("pod.json", &[killed()]);
    let explained = scratch.run("explain pod.json --state state.json -o json").exited(0).json();
    assert_eq!(explained[0]["lastKill"]["limit"], "1Gi");
}

#[test]
fn a_daemon_set_is_known_by_its_pods_where_a_dump_has_no_daemon_sets() {
    let pod = owned_by("DaemonSet", "logs", asking("1Gi").spec("nodeName: a"));
    let shown = with_state(&[node("a", "16Gi"), pod]).run("capacity --state state.json").stdout;
    assert_says(&shown, &["DaemonSet t/logs", "15360Mi"]);
    assert!(!shown.contains("- static"), "{shown}");
}

fn csi_node(name: &str, drivers: &str) -> Value {
    object("storage.k8s.io/v1", "CSINode", name).spec(&format!("drivers: [{drivers}]"))
}

fn plugin() -> Value {
    workload("DaemonSet", "plugin", &plain_pod().within("kube-system"))
}

#[test]
fn a_bound_pod_whose_node_lacks_its_driver_is_told_which_taint_keeps_that_off() {
    let stuck = plain_pod()
        .spec("nodeName: own, volumes: [{name: keys, csi: {driver: keys.example.org}}]")
        .with("status: {phase: Pending, containerStatuses: [{name: c0, state: {waiting: {reason: ContainerCreating}}}]}");
    let event = object("v1", "Event", "e")
        .within("t")
        .with("involvedObject: {kind: Pod, name: p}, reason: FailedMount, message: not registered");
    let scratch = with_state(&[
        node("common", "8Gi"),
        customer_node("own", "acme"),
        csi_node("common", "{name: keys.example.org}"),
        csi_node("own", ""),
        plugin(),
        stuck,
        event,
    ]);
    let explained = scratch.run("explain p -n t --state state.json").exited(0).stdout;
    assert_says(
        &explained,
        &[
            "ContainerCreating",
            "FailedMount: not registered",
            "Fix: give the DaemonSet of keys.example.org a toleration of customer=acme:NoExecute",
        ],
    );
    let audit = scratch.run("audit --state state.json").exited(1).stdout;
    assert_says(&audit, &["driver-missing", "keys.example.org", "customer=acme:NoExecute"]);
}

#[test]
fn a_preview_names_the_driver_that_the_taint_would_keep_off() {
    let at_risk = |plugin: Value| {
        let nodes =
            [node("a", "8Gi").labelled("team: a"), csi_node("a", "{name: keys.example.org}")];
        let scratch = with_state(&[&nodes[..], &[plugin]].concat());
        let preview =
            scratch.run("preview-taint team=a:NoExecute -l team=a --state state.json -o json");
        preview.exited(0).json()["driversAtRisk"].take()
    };
    assert_eq!(
        at_risk(plugin()),
        json!([{"driver": "keys.example.org", "daemonSets": ["kube-system/plugin"]}])
    );
    assert_eq!(at_risk(agent("plugin", "")), json!([]));
}

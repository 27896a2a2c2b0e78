//! Small cases, most of them rebuilt from public reports of a wrong size.

use serde_json::{Value, json};

use super::{assert_unchanged, assert_warns};
use crate::support::objects::*;
use crate::support::process::{check, in_fixtures, with_state};
use crate::support::{assert_says, documents};

#[test]
fn each_suite_of_cases_passes() {
    assert_says(&in_fixtures("test ../cases").exited(0).stdout, &["20 passed, 0 failed"]);
}

fn trimming() -> [Value; 2] {
    [namespace("t", "podberth.io/fit: trim"), node("a", "12Gi")]
}

fn with_field(pod: Value, field: &str) -> Value {
    let mut pod = pod;
    pod["spec"]["containers"][0] = pod["spec"]["containers"][0].take().with(field);
    pod
}

#[test]
fn a_pod_that_is_told_to_use_more_keeps_its_size() {
    for (field, setting) in [
        ("args: [-Xmx14g]", "-Xmx"),
        ("args: [-Xmx11100m]", "-Xmx"),
        ("args: ['--max-old-space-size=14000']", "--max-old-space-size"),
        // 11 GiB, though 11 GB would be under 90% of the new size.
        ("args: [--maxmemory, 11gb]", "--maxmemory"),
        ("args: ['--memory-limit=14000']", "--memory-limit"),
        ("env: [{name: MSSQL_MEMORY_LIMIT_MB, value: '14000'}]", "MSSQL_MEMORY_LIMIT_MB"),
        ("env: [{name: SOLR_HEAP, value: 14g}]", "SOLR_HEAP"),
        ("args: [--wiredTigerCacheSizeGB, '14']", "--wiredTigerCacheSizeGB"),
        ("args: ['-Dtaskmanager.memory.process.size=14g']", "taskmanager.memory.process.size"),
        ("env: [{name: DOTNET_GCHeapHardLimit, value: '380000000'}]", "DOTNET_GCHeapHardLimit"),
    ] {
        let entry = check(&trimming(), &with_field(pod(&["limits: {memory: 16Gi}"]), field));
        assert_unchanged(&entry);
        assert_warns(&entry, &["cannot shrink", setting]);
    }
    for field in ["args: [-Xmx10g]", "args: [--memory-limit, '2000000000']"] {
        let modest = with_field(pod(&["limits: {memory: 16Gi}"]), field);
        assert_eq!(memory_of(&check(&trimming(), &modest)["pod"]), ["12Gi/12Gi"]);
    }
}

#[test]
fn a_variable_that_reports_the_size_follows_it() {
    let env = "env: [{name: MEM_LIMIT, value: '15032385536'}, {name: MEM_GUARANTEE, value: '15032385536'}]";
    let notebook = with_field(pod(&["limits: {memory: 14Gi}"]), env);
    let share = [node("a", "12Gi"), policy("share", "resources: [{nodeShare: 1/2}]")];
    for (state, bytes) in [(&trimming(), "12884901888"), (&share, "6442450944")] {
        let env = &check(state, &notebook)["pod"]["spec"]["containers"][0]["env"];
        assert_eq!([&env[0]["value"], &env[1]["value"]], [bytes; 2]);
    }
}

#[test]
fn changing_what_the_vertical_pod_autoscaler_set_names_it() {
    let sized = asking("14Gi").meta(
        "annotations: {vpaUpdates: 'Pod resources updated by web: container 0: memory request'}",
    );
    assert_warns(&check(&trimming(), &sized), &["VerticalPodAutoscaler web", "maxAllowed"]);
    let forced = policy("forced", "resources: [{requests: {memory: 1Gi}}]");
    assert_warns(&check(&[forced], &sized), &["VerticalPodAutoscaler web"]);
}

#[test]
fn another_tenants_daemon_set_does_not_cut_a_pod() {
    let theirs = workload("DaemonSet", "hog", &asking("15Gi").within("other"));
    assert_unchanged(&check(&[clamping(), node("a", "16Gi"), theirs], &asking("8Gi")));
}

#[test]
fn a_clamp_on_fixed_nodes_aims_beside_long_running_pods() {
    let dns = asking("128Mi").named("dns").within("kube-system").spec("nodeName: a");
    let given = |more: &[Value], asked| {
        memory_of(&check(&[&trimming(), more].concat(), &asking(asked))["pod"])
    };
    assert_eq!(given(std::slice::from_ref(&dns), "14Gi"), ["12160Mi"]);
    assert_eq!(given(&[dns], "12Gi"), ["12Gi"]);
    let job = owned_by("Job", "j", asking("1Gi").named("j").spec("nodeName: a"));
    assert_eq!(given(&[job], "14Gi"), ["12Gi"]);
    let large = owned_by("ReplicaSet", "r", asking("6Gi").named("r").spec("nodeName: a"));
    assert_eq!(given(&[large], "14Gi"), ["12Gi"]);
}

#[test]
fn a_pod_that_cannot_start_yet_is_not_called_fitting() {
    for (file, cause) in
        [("karpenter-node-limit", "nodes limit"), ("resize-in-progress", "12Gi in use")]
    {
        let explained = &in_fixtures(&format!(
            "explain waiting -n team --state next-nodes/{file}.yaml -o json"
        ))
        .json()[0];
        assert_eq!(explained["verdict"], "not-now");
        assert_says(&explained["summary"].to_string(), &[cause]);
    }
    let capacity = in_fixtures("capacity --state next-nodes/autoscaler-names.yaml -o json").json();
    assert_eq!(capacity["clusters"][0]["unknownGroups"], json!([]));
}

#[test]
fn an_importer_uses_each_setting_that_changes_a_pool() {
    for (file, name, path, expected) in [
        ("eksctl-kubelet.yaml", "tuned", "/allocatable/memory", json!("11861196Ki")),
        ("eksctl-kubelet.yaml", "spot", "/labels/node-lifecycle", json!("spot")),
        ("aks-pools.json", "mixed-standard-d16s-v5", "/labels/agentpool", json!("mixed")),
        ("aks-pools.json", "win", "/allocatable/memory", json!("12653772Ki")),
        ("aks-pools.json", "tuned", "/allocatable/memory", json!("12270796Ki")),
        ("aks-pools.json", "recent", "/machine/instanceType", json!("Standard_D4ds_v7")),
        ("gke-pools.json", "arm", "/taints", json!([])),
        ("gke-pools.json", "mig", "/machine/gpus", json!(7)),
    ] {
        let shapes =
            documents(&in_fixtures(&format!("import pools next-nodes/{file}")).exited(0).stdout);
        let shape = shapes.iter().find(|shape| shape["metadata"]["name"] == name).unwrap();
        assert_eq!(shape["spec"].pointer(path), Some(&expected), "{file} {name}");
        with_state(&shapes).run("capacity --state state.json").exited(0);
    }
}

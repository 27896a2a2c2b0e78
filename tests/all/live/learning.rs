//! SizeRecords, with real controllers. Kills are written as a kubelet writes them.

use serde_json::{Value, json};

use crate::support::api::{collection, path};
use crate::support::cluster::Cluster;
use crate::support::kubelet::{Kubelet, ready_pods, report_kill, report_status};
use crate::support::objects::*;
use crate::support::{assert_says, eventually, text};

fn limited() -> Value {
    pod(&["limits: {memory: 100Mi}"])
}

#[test]
fn a_killed_job_and_a_deployment_in_a_kill_loop_get_more() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let project = namespace("t", "podberth.io/sizing: grow");
    api.create_all(&[project.clone(), node("a", "8Gi")]);
    let podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let running = |app: &str| ready_pods(api, app);
    let sizes = |app| running(app).iter().flat_map(memory_of).collect::<Vec<_>>();

    let marked = limited().spec("volumes: [{name: data, emptyDir: {}}]");
    api.create_all(&[
        workload("Job", "build", &limited()),
        workload("Deployment", "web", &limited()).spec("replicas: 2"),
        workload("Deployment", "data", &marked),
    ]);
    eventually([1, 2, 1], || ["build", "web", "data"].map(|app| running(app).len()));
    let killed = running("build").remove(0);
    report_kill(api, &killed, "Failed", 1);
    assert_says(&cluster.told(&killed, "OutOfMemory"), &["The next pod gets 200Mi"]);
    for pod in [running("data"), running("web")].concat() {
        report_kill(api, &pod, "Running", 3);
    }
    eventually(["200Mi/200Mi"], || sizes("build"));
    assert_says(
        &cluster.told(&running("build")[0], "Resized"),
        &["100Mi -> 200Mi", "killed at 100Mi"],
    );
    report_status(api, &running("build")[0], "phase: Succeeded");
    eventually(1.0, || podberth.metric(r#"sizing_outcomes_total{outcome="rescued"}"#));
    eventually(["200Mi/200Mi"; 2], || sizes("web"));
    assert_says(
        &cluster.told(&api.pods("t", "app%3Ddata")[0], "NotReplaced"),
        &["volume data has data on the node", "kubectl delete pod"],
    );
    eventually(true, || !cluster.events("t", "Replaced").is_empty());
    let replaced = &cluster.events("t", "Replaced")[0];
    assert_eq!(replaced["involvedObject"]["kind"], "ReplicaSet");
    assert_says(text(&replaced["message"]), &["kept running out of memory", "limit of 200Mi"]);
    assert_eq!(podberth.metric("kill_loop_evictions_total"), 2.0);

    let table = cluster.run("kubectl get sizerecords -n t").exited(0).stdout;
    let row = table.lines().find(|line| line.contains("Job/build")).unwrap();
    assert_eq!(
        row.split_whitespace().skip(1).take(5).collect::<Vec<_>>(),
        ["Job/build", "0", "1", "100Mi", "200Mi"]
    );
    assert_says(
        &cluster.run("podberth status").exited(0).stdout,
        &["metrics.k8s.io does not answer"],
    );

    // Advise undoes it, and so does deleting the records, which is all that a tenant may do to one.
    let next = || {
        memory_of(&api.dry_run(&owned_by("Job", "build", limited()).meta("ownerReferences: [{apiVersion: batch/v1, kind: Job, name: build, uid: x, controller: true}]")).json())
    };
    for (mode, size) in [("advise", "100Mi/100Mi"), ("grow", "200Mi/200Mi")] {
        api.patch(&project, &format!("metadata: {{labels: {{podberth.io/sizing: {mode}}}}}"));
        eventually([size], next);
    }
    let tenant = cluster.editor_of("t");
    for record in tenant.list("/apis/podberth.io/v1/namespaces/t/sizerecords") {
        assert_eq!(tenant.try_patch(&record, "spec: {containers: []}").status, 403);
        tenant.delete(&record);
    }
    eventually(["100Mi/100Mi"], next);
    api.create(
        &object("podberth.io/v1", "SizeRecord", "bad")
            .within("t")
            .spec("group: {owner: Job/build}, containers: [{name: c0, killedAt: 0}]"),
    );
    eventually(1.0, || podberth.metric(r#"undecodable_objects_total{kind="SizeRecord"}"#));
    assert_eq!(next(), ["100Mi/100Mi"]);

    let as_podberth =
        api.with_header("impersonate-user", "system:serviceaccount:podberth:podberth");
    assert_says(
        as_podberth.try_create(&plain_pod().within("kube-system")).refusal(),
        &["only as a dry run"],
    );
}

#[test]
fn a_kill_loop_holds_only_its_own_workload_in_memory_and_only_so_much_of_that() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", "podberth.io/sizing: grow"), node("a", "8Gi")]);
    let podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let running = |app: &str| ready_pods(api, app);
    let mut large = limited();
    large["spec"]["containers"][0]["env"] = json!([{"name": "A", "value": "x".repeat(1_000_000)}]);
    api.create_all(&[
        workload("Deployment", "small", &limited()),
        workload("Deployment", "large", &large).spec("replicas: 9"),
    ]);
    eventually([1, 9], || ["small", "large"].map(|app| running(app).len()));
    for app in ["large", "small"] {
        report_kill(api, &running(app)[0], "Running", 3);
    }
    eventually(["200Mi/200Mi"], || running("small").iter().flat_map(memory_of).collect::<Vec<_>>());
    eventually(true, || podberth.log().contains("its workload's pods are over 8 MiB"));
    assert_eq!(podberth.metric("kill_loop_evictions_total"), 1.0);
}

#[test]
fn records_are_bounded_in_number_and_expire() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", "podberth.io/sizing: grow"), node("a", "8Gi")]);
    let record = |name: &str, days: i64| {
        let seen = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() - days * 86_400)
            .unwrap();
        object("podberth.io/v1", "SizeRecord", name)
            .within("t")
            .spec(&format!("group: {{pod: {name}}}"))
            .with(&format!("status: {}", json!({"lastSeen": seen})))
    };
    let (expired, oldest) = (record("expired", 31), record("oldest", 29));
    api.create_all(&[expired.clone(), oldest.clone()]);
    (1..1000).for_each(|number| drop(api.create(&record(&format!("r{number}"), 1))));
    let _podberth = cluster.podberth();
    eventually(404, || api.get(&path(&expired)).status);
    assert!(api.get(&path(&oldest)).is_ok());

    report_kill(api, &api.create(&limited().spec("nodeName: a")), "Failed", 1);
    // The pod's own record, and that of its image.
    eventually(950 + 2, || api.list(&collection(&oldest)).len());
    assert_eq!(api.get(&path(&oldest)).status, 404);
}

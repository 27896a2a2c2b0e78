//! The leader under trouble: its own, and that which one tenant makes.

use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::support::api::{Api, path};
use crate::support::cluster::Cluster;
use crate::support::kubelet::{
    Kubelet, backdate_refusal, ready_pods, ready_sizes, report_kill, report_status,
};
use crate::support::objects::*;
use crate::support::process::podberth;
use crate::support::{assert_says, eventually};

fn limited() -> Value {
    pod(&["limits: {memory: 100Mi}"])
}

/// Creates a Deployment in namespace `t`, and puts its pod in a kill loop.
fn start_kill_loop(api: &Api, app: &str) -> Value {
    api.create(&workload("Deployment", app, &limited()));
    eventually(1, || ready_pods(api, app).len());
    let looping = ready_pods(api, app).remove(0);
    report_kill(api, &looping, "Running", 3);
    looping
}

/// Makes the API server answer 500 to each such request in namespace `t`, as for a webhook that is down.
fn break_requests(api: &Api, verb: &str, group: &str, resource: &str) -> Value {
    let webhook = format!(
        "name: broken.example.org, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {{service: {{namespace: t, name: absent}}}},
         namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: t}}}},
         rules: [{{operations: [{verb}], apiGroups: ['{group}'], apiVersions: [v1], resources: [{resource}]}}]"
    );
    let configuration =
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "broken");
    api.create(&configuration.with(&format!("webhooks: [{{{webhook}}}]")))
}

#[test]
fn a_member_who_turns_on_grow_as_the_event_advises_gets_a_larger_pod() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[clamping(), node("a", "8Gi")]);
    let _podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let looping = start_kill_loop(api, "web");
    assert_says(&cluster.told(&looping, "OutOfMemory"), &["sizing mode Grow"]);
    cluster.editor_of("t").create(&pod_policy("own", "sizing: {mode: Grow}"));
    eventually(["200Mi/200Mi"], || ready_sizes(api, "web"));
}

#[test]
fn events_that_cannot_be_written_for_a_while_come_once_and_no_kill_is_dropped() {
    needs_tools!();
    const KILLS: u64 = 700;
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", "podberth.io/sizing: advise"), node("a", "8Gi")]);
    let podberth = cluster.podberth();
    let broken = break_requests(api, "CREATE", "", "events");
    let probe = object("v1", "Event", "probe").within("t").with("involvedObject: {namespace: t}");
    eventually(500, || api.dry_run(&probe).status);
    let never = api.create(&asking("20Gi").named("never"));
    assert_eq!(cluster.node_of(&never), None);
    for number in 0..3 {
        api.patch(&never, &format!("metadata: {{labels: {{touched: n{number}}}}}"));
        thread::sleep(Duration::from_secs(1));
    }
    api.delete(&broken);
    cluster.told(&never, "NeverFits");
    assert_eq!(cluster.events("t", "NeverFits")[0]["count"], 1);

    // Far more kills than a namespace may have Events, and each pod is gone at once.
    for number in 0..KILLS {
        let runner = limited()
            .named(&format!("p{number}"))
            .labelled("actions.github.com/scale-set-name: ci");
        let runner = api.create(&runner.spec("nodeName: a"));
        report_kill(api, &runner, "Failed", 1);
        api.delete(&runner);
    }
    eventually(KILLS, || api.list("/apis/podberth.io/v1/sizerecords")[0]["status"]["kills"].take());
    assert_eq!(podberth.metric("size_observations_dropped_total"), 0.0);
}

#[test]
fn a_slow_renewal_or_a_conflict_does_not_end_the_lead() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let podberth = cluster.podberth();
    eventually(1.0, || podberth.metric("leader"));
    let lease = object("coordination.k8s.io/v1", "Lease", "podberth").within("podberth");
    let renewed = || api.read(&lease)["spec"]["renewTime"].take();
    let await_renewal = || {
        let before = renewed();
        eventually(true, || renewed() != before);
    };
    await_renewal();
    podberth.signal("STOP");
    thread::sleep(Duration::from_secs(5));
    podberth.signal("CONT");
    await_renewal();
    api.patch(&lease, "metadata: {labels: {touched: by-hand}}");
    await_renewal();
    assert_eq!(podberth.log().matches("this replica leads").count(), 1);
    assert!(!podberth.log().contains("no longer leads"));
}

#[test]
fn a_lock_that_cannot_be_deleted_costs_its_own_eviction_and_other_projects_nothing() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let growing = |name| namespace(name, "podberth.io/sizing: grow");
    api.create_all(&[growing("t"), growing("stuck"), node("a", "8Gi")]);
    let podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let lock = object("coordination.k8s.io/v1", "Lease", "podberth-eviction").within("stuck");
    api.create(&lock.meta("finalizers: [example.org/keep]"));
    api.create(&workload("Deployment", "web", &limited().within("stuck")));
    eventually(["a"], || cluster.nodes_of("stuck", "web"));
    let held = api.pods("stuck", "").remove(0);
    eventually("Running", || api.read(&held)["status"]["phase"].take());
    report_kill(api, &held, "Running", 3);
    assert_says(&cluster.told(&held, "NotReplaced"), &["podberth-eviction", "finalizer"]);

    break_requests(api, "DELETE", "coordination.k8s.io", "leases");
    let probe = api.create(&object("coordination.k8s.io/v1", "Lease", "probe").within("t"));
    eventually(500, || api.call("DELETE", &format!("{}?dryRun=All", path(&probe)), "").status);
    start_kill_loop(api, "web");
    eventually(["200Mi/200Mi"], || ready_sizes(api, "web"));
    eventually(1, || cluster.events("t", "Replaced").len());
    assert_eq!(podberth.metric("kill_loop_evictions_total"), 1.0);
    assert!(!podberth.log().contains("cannot evict"));
    let requests = api_server_metric(
        api,
        "apiserver_request_total",
        &[r#"resource="leases""#, r#"verb="DELETE""#],
    );
    assert!(requests < 100.0, "{requests}");
}

/// The sum of the API server's series that have all these labels.
fn api_server_metric(api: &Api, name: &str, labels: &[&str]) -> f64 {
    let page = api.get("/metrics").body;
    let is_wanted =
        |line: &&str| line.starts_with(name) && labels.iter().all(|label| line.contains(label));
    page.lines()
        .filter(is_wanted)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

#[test]
fn the_pod_watch_of_a_deleted_system_namespace_is_closed() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let replica = cluster.spawn_replica_with(podberth(), &["--system-namespace=ci-*"]);
    replica.await_ready();
    let labels = [r#"resource="pods""#, r#"scope="namespace""#, r#"verb="WATCH""#];
    let watches = || api_server_metric(api, "apiserver_longrunning_requests", &labels);
    eventually(2.0, watches);
    let projects = ["ci-1", "ci-2", "ci-3"].map(|name| api.create(&namespace(name, "")));
    eventually(5.0, watches);
    projects.iter().for_each(|project| api.delete(project));
    eventually(2.0, watches);
    assert_eq!(replica.metric("view_stale"), 0.0);
}

fn spread_pod(constraints: usize) -> Value {
    let constraint = |number| json!({"maxSkew": 1, "topologyKey": format!("k{number}"), "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"a": "b"}}});
    let mut pod = asking("1Gi").within("hostile");
    pod["spec"]["topologySpreadConstraints"] = (0..constraints).map(constraint).collect();
    pod
}

#[test]
fn one_tenants_costly_pods_and_questions_stall_no_other() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "podberth.io/sizing: grow"),
        namespace("hostile", "podberth.io/fit: clamp"),
    ]);
    (0..136).for_each(|number| drop(api.create(&node(&format!("n{number}"), "8Gi"))));
    let podberth = cluster.podberth();
    let tenant = cluster.editor_of("hostile");
    eventually(1.0, || podberth.metric("leader"));

    let question = cluster.scratch.write("question.json", spread_pod(10_000).to_string());
    let answer = cluster.run_as_tenant(&format!("explain {question} -n hostile"));
    assert_says(&(answer.stdout + &answer.stderr), &["over the limit"]);
    for number in 0..24 {
        // No scheduler has this name, so the refusal is written here and the real one is spared.
        let waiting =
            spread_pod(if number % 2 == 0 { 2_000 } else { 50 }).spec("schedulerName: none");
        let waiting = tenant.create(&waiting.named(&format!("p{number}")));
        report_status(
            api,
            &waiting,
            "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]",
        );
        backdate_refusal(api, &waiting);
    }
    let mut large = limited().spec("nodeName: n0");
    large["spec"]["containers"][0]["env"] = json!([{"name": "A", "value": "x".repeat(70 << 10)}]);
    let victim = api.create(&large);
    report_kill(api, &victim, "Failed", 1);
    cluster.told(&victim, "OutOfMemory");
    assert!(!podberth.log().contains("no longer leads"));
    assert_eq!(podberth.metric(r#"refusals_total{cause="busy"}"#), 0.0);
}

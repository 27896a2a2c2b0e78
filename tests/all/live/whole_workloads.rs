//! What growth and evictions do to whole workloads, with the real controllers and scheduler.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::kubelet::{
    Kubelet, backdate_refusal, ready_pods, ready_sizes, report_kill, report_resources,
    report_status,
};
use crate::support::objects::*;
use crate::support::{assert_says, eventually, items, text};

fn growing(nodes: &[&str]) -> Cluster {
    let cluster = Cluster::shared();
    cluster.api.create(&namespace("t", "podberth.io/sizing: grow"));
    for (number, memory) in nodes.iter().enumerate() {
        cluster.api.create(&sized_node(&format!("n{number}"), memory, "64"));
    }
    cluster
}

/// One pod is killed once, and then the Deployment is restarted. Returns the new pods' requests.
fn restart_after_a_kill(cluster: &Cluster, deployment: &Value, replicas: usize) -> Vec<i128> {
    let api = &cluster.api;
    eventually(replicas, || ready_pods(api, "web").len());
    let killed = ready_pods(api, "web").remove(0);
    report_kill(api, &killed, "Running", 1);
    cluster.told(&killed, "OutOfMemory");
    api.patch(deployment, "spec: {template: {metadata: {labels: {release: second}}}}");
    let restarted = || {
        let mut pods = ready_pods(api, "web");
        pods.retain(|pod| pod["metadata"]["labels"]["release"] == "second");
        pods
    };
    eventually((replicas, replicas), || (restarted().len(), api.pods("t", "app%3Dweb").len()));
    let request =
        |pod: &Value| millis(&pod["spec"]["containers"][0]["resources"]["requests"]["memory"]) / MI;
    restarted().iter().map(request).collect()
}

#[test]
fn one_kill_among_30_replicas_leaves_room_for_them_all_and_for_another_project() {
    needs_tools!();
    let cluster = growing(&["30Gi"; 3]);
    let api = &cluster.api;
    api.create(&namespace("u", ""));
    let _podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let web =
        api.create(&workload("Deployment", "web", &sized("256Mi", "4Gi")).spec("replicas: 30"));
    assert_eq!(restart_after_a_kill(&cluster, &web, 30), [512; 30]);
    api.create(&workload("Deployment", "other", &asking("4Gi").within("u")).spec("replicas: 10"));
    eventually(10, || cluster.nodes_of("u", "other").len());
}

#[test]
fn growth_leaves_a_rollout_room_in_its_quota() {
    needs_tools!();
    let cluster = growing(&["64Gi"; 2]);
    let api = &cluster.api;
    api.create(
        &object("v1", "ResourceQuota", "q").within("t").spec("hard: {requests.memory: 40Gi}"),
    );
    let _podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let web = api.create(&workload("Deployment", "web", &sized("1Gi", "1Gi")).spec("replicas: 30"));
    let requests = restart_after_a_kill(&cluster, &web, 30);
    // 30 replicas and a surge of 8 share 40Gi.
    assert!(requests.iter().all(|mib| (1024..=40 * 1024 / 38).contains(mib)), "{requests:?}");
    assert!(requests.iter().any(|mib| *mib > 1024), "{requests:?}");
}

#[test]
fn replicas_that_keep_apart_grow_only_as_far_as_the_smaller_node_allows() {
    needs_tools!();
    let term = "labelSelector: {matchLabels: {app: web}}, topologyKey: kubernetes.io/hostname";
    let mut with_port = sized("2Gi", "2Gi");
    with_port["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    for template in [
        sized("2Gi", "2Gi").spec(&format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{term}}}]}}}}")),
        sized("2Gi", "2Gi").spec(&format!("topologySpreadConstraints: [{{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, {term}}}]")),
        with_port,
    ] {
        let cluster = growing(&["16Gi", "3Gi"]);
        let api = &cluster.api;
        let _podberth = cluster.podberth();
        let _kubelet = Kubelet::start(api, |_| true, |_| {});
        api.create(&workload("Deployment", "web", &template).spec("replicas: 2, strategy: {type: Recreate}"));
        eventually(2, || ready_pods(api, "web").len());
        ready_pods(api, "web").iter().for_each(|pod| report_kill(api, pod, "Running", 3));
        eventually(["3Gi/3Gi"; 2], || ready_sizes(api, "web"));
    }
}

#[test]
fn a_stateful_set_whose_members_all_loop_is_rescued_from_the_first_on() {
    needs_tools!();
    let cluster = growing(&["16Gi"]);
    let api = &cluster.api;
    let _podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    api.create(&workload("StatefulSet", "db", &sized("100Mi", "100Mi")).spec("replicas: 3"));
    eventually(3, || ready_pods(api, "db").len());
    let members = ready_pods(api, "db");
    for member in &members {
        report_status(api, member, "conditions: [{type: Ready, status: 'False'}]");
    }
    members.iter().rev().for_each(|pod| report_kill(api, pod, "Running", 3));
    eventually(["200Mi/200Mi"; 3], || ready_sizes(api, "db"));
}

#[test]
fn a_pod_that_has_recovered_or_that_a_budget_holds_is_not_evicted() {
    needs_tools!();
    let cluster = growing(&["16Gi"]);
    let api = &cluster.api;
    let podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let mut with_init = sized("100Mi", "100Mi");
    with_init["spec"]["initContainers"] = json!([container("unpack", "limits: {memory: 100Mi}")]);
    let budget = object("policy/v1", "PodDisruptionBudget", "held").within("t");
    api.create_all(&[
        workload("Job", "recovered", &with_init)
            .spec("template: {spec: {restartPolicy: OnFailure}}"),
        workload("Deployment", "held", &sized("100Mi", "100Mi")),
        budget.spec("minAvailable: 1, selector: {matchLabels: {app: held}}"),
    ]);
    eventually([1, 1], || ["recovered", "held"].map(|app| ready_pods(api, app).len()));
    let [recovered, held] = ["recovered", "held"].map(|app| ready_pods(api, app).remove(0));
    let states = "state: {terminated: {reason: Completed, exitCode: 0}}, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}";
    report_status(
        api,
        &recovered,
        &format!(
            "conditions: [{{type: Ready, status: 'False'}}], initContainerStatuses: [{{name: unpack, image: i, imageID: '', ready: true, restartCount: 2, {states}}}]"
        ),
    );
    cluster.told(&recovered, "OutOfMemory");
    report_kill(api, &held, "Running", 3);
    assert_says(
        &cluster.told(&held, "NotReplaced"),
        &["PodDisruptionBudget", "limit of 200Mi", "kubectl delete pod"],
    );
    assert_eq!(api.read(&recovered)["metadata"]["deletionTimestamp"], Value::Null);
    assert_eq!(podberth.metric("kill_loop_evictions_total"), 0.0);
    assert!(!podberth.log().contains("deadline"));
}

#[test]
fn a_grown_pod_that_finds_no_node_is_named_and_then_replaced_by_one_that_starts() {
    needs_tools!();
    let cluster = growing(&["8Gi"]);
    let api = &cluster.api;
    let record = object("podberth.io/v1", "SizeRecord", "web").within("t");
    api.create(
        &record.spec("group: {owner: StatefulSet/web}, containers: [{name: c0, killedAt: 2Gi}]"),
    );
    let _podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    // Another pod takes the room after podberth has counted it.
    let gated = sized("2Gi", "2Gi").spec("schedulingGates: [{name: wait}]");
    let web = api
        .create(&workload("StatefulSet", "web", &gated).spec("updateStrategy: {type: OnDelete}"));
    eventually(1, || api.pods("t", "app%3Dweb").len());
    let grown = api.pods("t", "app%3Dweb").remove(0);
    assert_eq!(memory_of(&grown), ["4Gi/4Gi"]);
    assert!(cluster.node_of(&api.create(&asking("5Gi").named("newcomer"))).is_some());
    api.patch(&web, "spec: {template: {spec: {schedulingGates: null}}}");
    api.patch(&grown, "spec: {schedulingGates: null}");
    assert_eq!(cluster.node_of(&grown), None);

    let explained = cluster.run("podberth explain web-0 -n t").stdout;
    assert_says(&explained, &["podberth raised its memory request from 2Gi to 4Gi"]);
    let audit = cluster.run("podberth audit -n t -o json").json();
    assert_eq!(audit["totals"]["grown-and-pending"], 1);
    backdate_refusal(api, &grown);
    eventually(["3Gi/3Gi"], || ready_sizes(api, "web"));
    eventually(1, || cluster.events("t", "Replaced").len());
    assert_says(text(&cluster.events("t", "Replaced")[0]["message"]), &["found no node", "3Gi"]);
}

#[test]
fn an_eviction_teaches_each_container_that_it_names_and_a_member_can_ask_once_the_pod_is_gone() {
    needs_tools!();
    let cluster = growing(&["30Gi"]);
    let api = &cluster.api;
    let _podberth = cluster.podberth();
    cluster.editor_of("t");
    let two = pod(&["requests: {memory: 4Gi}", "requests: {memory: 1Gi}"])
        .named("runner-x7k2p")
        .labelled("actions.github.com/scale-set-name: ci");
    let evicted = api.create(&two);
    let message = "The node was low on resource: memory. Container c0 was using 4200Mi, request is 4Gi. Container c1 was using 3Gi, request is 1Gi. ";
    report_status(api, &evicted, &format!("phase: Failed, reason: Evicted, message: '{message}'"));
    api.delete(&evicted);
    eventually(["4200Mi", "3Gi"], || memory_of(&api.dry_run(&two).json()));
    let answer = cluster.run_as_tenant("explain runner-x7k2p -n t").stdout;
    assert_says(
        &answer,
        &["was evicted", "asked for a request of 4Gi", "seen to use 4200Mi", "would get 4200Mi"],
    );
    let records = api.list("/apis/podberth.io/v1/namespaces/t/sizerecords");
    assert_eq!(items(&records[0]["status"]["killedPods"]).len(), 1);
}

#[test]
fn a_grown_replica_gives_its_request_back_when_the_quota_refuses_another_pod() {
    needs_tools!();
    let cluster = growing(&["16Gi"]);
    let api = &cluster.api;
    let record = object("podberth.io/v1", "SizeRecord", "db").within("t");
    api.create_all(&[
        object("v1", "ResourceQuota", "q").within("t").spec("hard: {requests.memory: 4Gi}"),
        record.spec("group: {owner: StatefulSet/db}, containers: [{name: c0, asked: {limit: 1Gi}, killedAt: 1Gi}]"),
    ]);
    let podberth = cluster.podberth();
    eventually(1.0, || podberth.metric("leader"));
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    api.create(&workload("StatefulSet", "db", &sized("1Gi", "1Gi")));
    eventually(["2Gi/2Gi"], || ready_sizes(api, "db"));
    let grown = ready_pods(api, "db").remove(0);
    cluster.told(&grown, "Resized");
    report_resources(api, &grown);

    api.create(&workload("Job", "report", &asking("3Gi")));
    eventually(["1Gi/2Gi"], || memory_of(&api.read(&grown)));
    // The quota controller counts again once the kubelet has applied the resize.
    report_resources(api, &grown);
    eventually(["3Gi"], || ready_sizes(api, "report"));
    eventually(true, || cluster.told(&grown, "Resized").contains("took back the 1Gi"));
    // Its next kill still teaches the group, though its size is no longer the one that it was given.
    report_kill(api, &grown, "Running", 1);
    assert_says(&cluster.told(&grown, "OutOfMemory"), &["its author asked for 1Gi"]);
}

//! Advice that depends on the pod's owner, followed on the real scheduler and controllers.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::kubelet::{Kubelet, backdate_refusal, ready_pods};
use crate::support::objects::*;
use crate::support::{assert_says, eventually, items, text};

fn explain(cluster: &Cluster, target: &str) -> Value {
    cluster.run(&format!("podberth explain {target} -n t -o json")).exited(0).json()[0].take()
}

fn unschedulable(cluster: &Cluster, app: &str) -> Value {
    let mut waiting = Vec::new();
    eventually(1, || {
        waiting = cluster.api.pods("t", &format!("app%3D{app}"));
        waiting.retain(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable");
        waiting.len()
    });
    waiting.remove(0).with("apiVersion: v1, kind: Pod")
}

#[test]
fn a_rollout_that_is_stuck_on_its_own_pods_finishes_with_max_unavailable() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", ""), node("a", "8Gi"), node("b", "8Gi")]);
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let apart = plain_pod().spec("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: apart}}}]}}");
    let mut port = plain_pod();
    port["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    for (app, pod) in [("apart", apart), ("port", port), ("quota", plain_pod())] {
        let deployment = api.create(&workload("Deployment", app, &pod).spec("replicas: 2"));
        eventually(2, || ready_pods(api, app).len());
        if app == "quota" {
            let quota = object("v1", "ResourceQuota", "pods").within("t").spec("hard: {pods: 6}");
            api.create(&quota);
            eventually("6", || api.read(&quota)["status"]["used"]["pods"].take());
        }
        api.patch(&deployment, "spec: {template: {metadata: {labels: {version: new}}}}");
        let allow = json!([{"change": "allow-unavailable", "deployment": app}]);
        eventually(allow, || {
            explain(&cluster, &format!("deploy/{app}"))["remedies"][0]["changes"].take()
        });
        api.patch(&deployment, "spec: {strategy: {rollingUpdate: {maxUnavailable: 1}}}");
        eventually(["new", "new"], || {
            let pods = ready_pods(api, app);
            pods.iter()
                .map(|pod| text(&pod["metadata"]["labels"]["version"]).to_owned())
                .collect::<Vec<_>>()
        });
    }
}

#[test]
fn a_stateful_sets_pod_that_is_older_than_its_template_is_bound_once_it_is_deleted() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", ""), node("a", "8Gi")]);
    let _podberth = cluster.podberth();
    cluster.editor_of("t");
    let set = api.create(&workload("StatefulSet", "db", &asking("400Gi")));
    let pod = unschedulable(&cluster, "db");
    assert_says(
        text(&explain(&cluster, "sts/db")["mend"][0]),
        &["lower the memory", "then delete the pod"],
    );
    api.patch(&set, &format!("spec: {{template: {{spec: {}}}}}", asking("4Gi")["spec"]));
    let members = cluster.run_as_tenant("explain sts/db -n t -o json").exited(0).json()[0].take();
    for explained in [explain(&cluster, "sts/db"), members] {
        assert_eq!(items(&explained["mend"]).len(), 1, "{explained}");
        assert!(text(&explained["mend"][0]).starts_with("delete the pod"), "{explained}");
    }
    eventually(2, || api.read(&set)["status"]["observedGeneration"].take());
    api.delete(&pod);
    eventually(["a"], || cluster.nodes_of("t", "db"));
}

#[test]
fn a_daemon_pod_on_a_full_node_is_bound_with_the_priority_that_is_advised() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let class = |name: &str, value: i32| {
        object("scheduling.k8s.io/v1", "PriorityClass", name).with(&format!("value: {value}"))
    };
    api.create_all(&[namespace("t", ""), node("a", "8Gi"), node("b", "8Gi")]);
    api.create_all(&[class("usual", 10), class("agents", 20), class("highest", 30)]);
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    let large = asking("7900Mi").named("large").spec("nodeName: a, priorityClassName: usual");
    eventually(true, || api.try_create(&large).is_ok());
    let set = api.create(&workload("DaemonSet", "logs", &asking("1Gi")));
    unschedulable(&cluster, "logs");
    let explained = explain(&cluster, "ds/logs");
    assert_eq!(
        explained["remedies"][0]["changes"],
        json!([{"change": "raise-priority", "priority": 20, "class": "agents", "node": "a"}])
    );
    let advice = explained["mend"].to_string();
    assert!(!advice.contains("add a node") && !advice.contains("affinity"), "{advice}");
    api.patch(&set, "spec: {template: {spec: {priorityClassName: agents}}}");
    eventually(["a", "b"], || cluster.nodes_of("t", "logs"));
}

#[test]
fn a_pod_that_must_join_another_is_bound_once_a_third_has_moved() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", ""), node("a", "8Gi"), node("b", "8Gi")]);
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    // The pod that its affinity needs is the smallest that would make room.
    api.create(&asking("3Gi").named("cache").labelled("app: cache").spec("nodeName: a"));
    let other = api.create(&asking("4500Mi").named("other").spec("nodeName: a"));
    let joining = api.create(&asking("3Gi").spec("affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}]}}"));
    assert_eq!(cluster.node_of(&joining), None);
    let advice = explain(&cluster, "p")["mend"].to_string();
    assert_says(&advice, &["stop or move pod t/other"]);
    assert!(!advice.contains("t/cache") && !advice.contains("add a node"), "{advice}");
    api.delete(&other);
    eventually("a", || api.read(&joining)["spec"]["nodeName"].take());
}

/// The test writes the autoscaler's Event, since no autoscaler runs here.
#[test]
fn an_autoscalers_refusal_reaches_the_owner_in_place_of_a_promise() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "podberth.io/fit: trim"),
        shape("spare", "labels: {agentpool: spare}, allocatable: {memory: 8Gi, cpu: 2}"),
    ]);
    let _podberth = cluster.podberth();
    cluster.editor_of("t");
    let pod = api.create(&asking("1Gi"));
    assert_eq!(cluster.node_of(&pod), None);
    assert_eq!(explain(&cluster, "p")["verdict"], "after-scale-up");
    let about = format!("kind: Pod, name: p, namespace: t, uid: {}", pod["metadata"]["uid"]);
    api.create(&object("v1", "Event", "declined").within("t").with(&format!(
        "involvedObject: {{{about}}}, reason: NotTriggerScaleUp, message: 1 in backoff"
    )));
    let members = cluster.run_as_tenant("explain p -n t -o json").exited(0).json()[0].take();
    for explained in [explain(&cluster, "p"), members] {
        assert_eq!(explained["verdict"], "not-now");
        assert_says(text(&explained["summary"]), &["1 in backoff"]);
    }
    backdate_refusal(api, &pod);
    assert_says(&cluster.told(&pod, "Waiting"), &["declined", "1 in backoff"]);
}

/// The test makes Kueue's update, since no Kueue runs here.
#[test]
fn a_gated_pod_is_told_when_its_queues_update_is_refused() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", ""),
        namespace("acme", "dedicated.podberth.io/customer: acme"),
        customer_node("a", "acme"),
    ]);
    let _podberth = cluster.podberth();
    let pod = api.create(&plain_pod().spec("schedulingGates: [{name: kueue.x-k8s.io/admission}]"));
    let mut tolerations = items(&pod["spec"]["tolerations"]).to_vec();
    tolerations.push(json!({"key": "customer", "value": "acme", "effect": "NoExecute"}));
    let update = format!("spec: {{schedulingGates: [], tolerations: {}}}", json!(tolerations));
    assert!(!api.try_patch(&pod, &update).is_ok());
    assert_says(&cluster.told(&pod, "Denied"), &["customer=acme"]);
}

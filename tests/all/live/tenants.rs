//! As a user who has only `edit` in one project.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::placement::add_later_webhook;
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{ROOT, assert_says, eventually, items, text};

const THEIRS: &str = "{key: customer, value: c2, effect: NoExecute}";

fn two_customers(cluster: &Cluster) {
    let project = clamping().labelled("toleration.podberth.io/customer: c1");
    cluster.api.create_all(&[
        project,
        customer_node("ours", "c1"),
        customer_node("theirs", "c2"),
        policy("customers", "namespaceSelector: null, reservedTaints: [customer]"),
    ]);
}

#[test]
fn nobody_gets_onto_another_customers_node() {
    needs_tools!();
    let cluster = Cluster::new("--set strict=true");
    two_customers(&cluster);
    let podberth = cluster.podberth();
    let tenant = cluster.editor_of("t");
    let running = tenant.create(&plain_pod().named("running"));
    assert_eq!(cluster.node_of(&running).as_deref(), Some("ours"));
    add_later_webhook(&cluster, "tolerations", crate::support::yaml(THEIRS));
    let injected = plain_pod().labelled("inject: 'yes'");
    eventually(false, || tenant.dry_run(&injected).is_ok());

    let tolerating = |toleration: &str| plain_pod().spec(&format!("tolerations: [{toleration}]"));
    let attempts = [
        tolerating(THEIRS),
        tolerating("{key: customer, operator: Exists}"),
        tolerating("{operator: Exists}"),
        plain_pod().spec("nodeName: theirs"),
        injected,
        tolerating(THEIRS).meta("ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: u, controller: true}]"),
        plain_pod().spec("nodeName: theirs").meta("annotations: {kubernetes.io/config.mirror: x}"),
        tolerating(THEIRS).meta("annotations: {podberth.io/policies: ClusterPodPolicy/customers, podberth.io/fit: ignore}"),
    ];
    let widen = |toleration: &str| {
        let all: Value = items(&running["spec"]["tolerations"])
            .iter()
            .cloned()
            .chain([crate::support::yaml(toleration)])
            .collect();
        tenant.try_patch(&running, &format!("spec: {{tolerations: {all}}}"))
    };
    let all_refused = |parts: &[&str], name: &str| {
        attempts.iter().for_each(|pod| assert_says(tenant.try_create(pod).refusal(), parts));
        assert_says(widen(THEIRS).refusal(), parts);
        tenant.create(&agent(name, "").within("t"));
        let refusal = || {
            cluster
                .events("t", "FailedCreate")
                .into_iter()
                .find(|event| event["involvedObject"]["name"] == name)
        };
        eventually(true, || refusal().is_some());
        assert_says(text(&refusal().unwrap()["message"]), parts);
    };
    let named = ["taint customer", "ClusterPodPolicy/customers"];
    all_refused(&named, "while-up");
    tenant.create(&pod_policy("own", &format!("tolerations: [{THEIRS}]")));
    eventually(false, || tenant.dry_run(&plain_pod()).is_ok());
    assert_says(tenant.try_create(&plain_pod()).refusal(), &named);
    assert_eq!(tenant.try_create(&policy("mine", "")).status, 403);
    assert_eq!(
        tenant
            .try_patch(&clamping(), "metadata: {labels: {toleration.podberth.io/customer: c2}}")
            .status,
        403
    );

    // With its own policy and its label gone, a plain pod needs nothing from podberth.
    cluster.api.patch(&clamping(), "metadata: {labels: {toleration.podberth.io/customer: null}}");
    tenant.delete(&pod_policy("own", ""));
    let guard = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "podberth-guard",
    );
    eventually(false, || cluster.api.read(&guard)["webhooks"].to_string().contains("\"t\""));
    drop(podberth);
    eventually(true, || tenant.dry_run(&plain_pod()).is_ok());
    all_refused(&["failed calling webhook"], "while-down");
    tenant.create(&plain_pod());
    tenant.patch(&running, "metadata: {labels: {a: b}}");
    cluster.api.create(&node("common", "8Gi"));
    tenant.create(&workload("DaemonSet", "plain", &plain_pod()));
    eventually(["common"], || cluster.nodes_of("t", "plain"));
    assert!(cluster.api.list("/api/v1/pods?fieldSelector=spec.nodeName%3Dtheirs").is_empty());
}

#[test]
fn a_daemon_set_counts_only_once_it_runs() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    two_customers(&cluster);
    api.create_all(&[
        node("common", "8Gi"),
        namespace("victim", "podberth.io/fit: clamp"),
        namespace("monitoring", ""),
    ]);
    let _podberth = cluster.podberth();
    let tenant = cluster.editor_of("t");
    let small = || asking("1Gi");
    tenant.create_all(&[
        workload("DaemonSet", "too-large", &asking("100Gi")),
        workload("DaemonSet", "gated", &small().spec("schedulingGates: [{name: never}]")),
        workload("DaemonSet", "unscheduled", &small().spec("schedulerName: nobody")),
        workload("DaemonSet", "refused", &small().spec("tolerations: [{operator: Exists}]")),
    ]);
    api.create(&agent("exporter", "requests: {memory: 512Mi}").within("monitoring"));
    // The last DaemonSet is in the status, so podberth has seen them all.
    let refused = || api.read(&policy("customers", ""))["status"]["refusedDaemonSets"].take();
    eventually(json!(["monitoring/exporter", "t/refused"]), refused);
    let clamp = || memory_of(&api.dry_run(&asking("20Gi").within("victim")).json());
    assert_eq!(
        (clamp(), cluster.nodes_of("monitoring", "exporter")),
        (vec!["8Gi".to_owned()], Vec::new())
    );

    api.create(&policy("monitoring", "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}, allowedTolerations: [{operator: Exists}]"));
    eventually(["common", "ours", "theirs"], || cluster.nodes_of("monitoring", "exporter"));
    eventually(json!(["t/refused"]), refused);
    eventually(["7680Mi"], clamp);
}

#[test]
fn one_conda_store_worker_at_a_time_has_the_warm_slot() {
    needs_tools!();
    let cluster = Cluster::shared();
    let example = format!("{ROOT}/examples/nebari");
    cluster
        .run(&format!("kubectl create -f {example}/cluster.yaml -f {example}/policies.yaml"))
        .exited(0);
    cluster.api.create(
        &node("general-2", "28Gi").labelled("cloud.google.com/gke-nodepool: general, warm: builds"),
    );
    let _podberth = cluster.podberth();
    let tenant = cluster.editor_of("nebari");
    let workers =
        crate::support::yaml(&std::fs::read_to_string(format!("{example}/pods.yaml")).unwrap());
    tenant.create(&workers);
    let pools = || {
        cluster
            .nodes_of("nebari", "conda-store-worker")
            .iter()
            .map(|node| node[..node.len() - 2].to_owned())
            .collect::<Vec<_>>()
    };
    let spread = ["general", "worker", "worker", "worker", "worker", "worker"];
    eventually(spread, pools);

    let holder = || {
        tenant
            .pods("nebari", "")
            .into_iter()
            .find(|pod| text(&pod["spec"]["nodeName"]).starts_with("general"))
    };
    let first = holder().unwrap();
    tenant.delete(&first);
    eventually(spread, pools);
    assert_ne!(holder().unwrap()["metadata"]["name"], first["metadata"]["name"]);
    tenant.patch(&workers, "spec: {replicas: 0}");
    eventually(0, || {
        tenant
            .pods("nebari", "")
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .count()
    });
}

#[test]
fn preview_taint_lists_exactly_what_the_controller_evicts() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", ""),
        namespace("u", ""),
        node("a", "8Gi").labelled("pool: x"),
        node("b", "8Gi"),
    ]);
    let on = |node: &str, name: &str, tolerations: &str| {
        plain_pod().named(name).spec(&format!("nodeName: {node}, tolerations: [{tolerations}]"))
    };
    let timed = "{operator: Exists, effect: NoExecute, tolerationSeconds: 3}";
    api.create_all(&[
        on("a", "bare", ""),
        on("a", "tolerant", "{key: customer, value: c1}"),
        on("a", "wrong-value", "{key: customer, value: c2}"),
        on("a", "wrong-effect", "{key: customer, value: c1, effect: NoSchedule}"),
        on("a", "timer-first", &format!("{timed}, {{key: customer, value: c1}}")),
        on("a", "timer-last", &format!("{{key: customer, value: c1}}, {timed}")),
        on("b", "elsewhere", ""),
        agent("logs", ""),
    ]);
    for project in ["t", "u"] {
        api.create(&workload(
            "Deployment",
            "web",
            &plain_pod().within(project).spec("nodeSelector: {pool: x}"),
        ));
        eventually(["a"], || cluster.nodes_of(project, "web"));
    }
    eventually(["a", "b"], || cluster.nodes_of("kube-system", "logs"));
    api.patch(&namespace("t", ""), "metadata: {labels: {toleration.podberth.io/customer: c1}}");
    let _podberth = cluster.podberth();

    let preview = cluster
        .run("podberth preview-taint customer=c1:NoExecute -l pool=x -o json")
        .exited(0)
        .json();
    let summary = |each: &Value| {
        format!("{} {} {}", &text(&each["name"])[..3], each["afterSeconds"], text(&each["fate"]))
    };
    let listed: Vec<_> = items(&preview["evicted"]).iter().map(summary).collect();
    assert_eq!(
        listed,
        [
            "bar 0 lost",
            "tim 3 lost",
            "web 0 tolerated",
            "wro 0 lost",
            "wro 0 lost",
            "web 0 stranded"
        ]
    );

    cluster.run("kubectl taint node a customer=c1:NoExecute").exited(0);
    let names = |pods: &[Value], path: &str| {
        pods.iter().map(|pod| text(pod.pointer(path).unwrap()).to_owned()).collect::<BTreeSet<_>>()
    };
    eventually(names(items(&preview["evicted"]), "/name"), || {
        let mut pods = api.list("/api/v1/pods");
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        names(&pods, "/metadata/name")
    });
    eventually([vec!["a", "a"], vec!["a"]], || {
        ["t", "u"].map(|project| cluster.nodes_of(project, "web"))
    });
}

//! A cluster that ran before podberth did: audit, repair, and the audit's metrics.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::kubelet::Kubelet;
use crate::support::objects::*;
use crate::support::process::{Output, tool};
use crate::support::prometheus::Prometheus;
use crate::support::{ROOT, assert_says, documents, eventually, items, text};

const GROUPS: [&str; 3] = ["a", "b", "c"];

fn running(cluster: &Cluster, namespace: &str) -> Vec<Value> {
    let mut pods = cluster.api.pods(namespace, "");
    pods.retain(|pod| {
        pod["metadata"]["deletionTimestamp"].is_null() && !pod["spec"]["nodeName"].is_null()
    });
    pods
}

/// Each finding of these kinds, as NAMESPACE OWNER.
fn owners(audit: &Value, kinds: &[&str]) -> BTreeSet<String> {
    let findings =
        items(&audit["findings"]).iter().filter(|finding| kinds.contains(&text(&finding["kind"])));
    findings
        .map(|finding| format!("{} {}", text(&finding["namespace"]), text(&finding["owner"])))
        .collect()
}

fn adopt(cluster: &Cluster) {
    let (api, mut manifests) = (&cluster.api, Vec::new());
    // Everything starts on the first group's node.
    api.create(&node("node-a", "64Gi").labelled("group: a"));
    for group in GROUPS {
        api.create(&namespace(group, &format!("group: {group}")));
        let sized = |memory| asking(memory).within(group);
        manifests.extend([
            workload("Deployment", "web", &sized("1Gi")).spec("replicas: 3"),
            workload("Job", "build", &sized(if group == "c" { "20Gi" } else { "2Gi" })),
            sized("1Gi").named("notebook"),
        ]);
    }
    manifests.push(
        asking("1Gi").within("c").named("nosy").spec("tolerations: [{key: group, value: b}]"),
    );
    api.create_all(&manifests);
    api.create(
        &object("policy/v1", "PodDisruptionBudget", "web")
            .within("b")
            .spec("minAvailable: 2, selector: {matchLabels: {app: web}}"),
    );
    eventually([5, 5, 6], || {
        GROUPS.map(|group| {
            running(cluster, group).iter().filter(|pod| pod["status"]["phase"] == "Running").count()
        })
    });
    api.create_all(&[
        node("node-b", "16Gi").labelled("group: b"),
        node("node-c", "24Gi").labelled("group: c"),
    ]);

    let policies = [policy("groups", "namespaceSelector: {matchExpressions: [{key: group, operator: Exists}]}, dedicated: [{key: group, valueFromNamespaceLabel: group}],
        reservedTaints: [group], fit: {memory: Clamp, headroom: {memory: 10Gi}}")];
    cluster.scratch.list("policy.json", &policies);
    let preview = cluster.run("podberth audit --with policy.json -o json").exited(1).json();
    api.create_all(&policies);
    let _replica = cluster.podberth();
    let (mut changed, mut denied, mut resized) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for manifest in &manifests {
        let (meta, template) =
            (&manifest["metadata"], manifest["spec"].get("template").unwrap_or(manifest));
        let name = format!(
            "{} {}/{}",
            text(&meta["namespace"]),
            text(&manifest["kind"]),
            text(&meta["name"])
        );
        let mut pod = plain_pod().named("again").within(text(&meta["namespace"]));
        pod["spec"] = template["spec"].clone();
        let reply = api.dry_run(&pod);
        denied.extend((!reply.is_ok()).then(|| name.clone()));
        resized.extend(
            (reply.is_ok() && memory_of(&reply.json()) != memory_of(&pod)).then(|| name.clone()),
        );
        changed.extend(
            (!reply.is_ok() || reply.body.contains("podberth.io/policies")).then_some(name),
        );
    }
    assert_eq!((changed.len(), denied.len(), resized.len()), (10, 1, 1));
    assert_eq!(owners(&preview, &["missing-toleration"]), changed);
    assert_eq!(
        (owners(&preview, &["would-be-denied"]), owners(&preview, &["would-be-resized"])),
        (denied, resized)
    );
    changed.retain(|name| !name.starts_with("a "));
    assert_eq!(owners(&preview, &["misplaced"]), changed);

    assert_says(
        &cluster.run("podberth repair").exited(2).stderr,
        &["add-toleration", "nothing was changed"],
    );
    cluster.run("podberth repair --yes").exited(0);
    assert_eq!(cluster.run("podberth repair --yes -o json").json()["actions"], json!([]));
    cluster.run("podberth repair --evict --allow-downtime --yes --timeout 90s").exited(0);
    let left = cluster.run("podberth audit -o json").exited(1).json();
    assert!(items(&left["findings"]).iter().all(|finding| finding["bare"] == true), "{left}");

    let uids = || {
        running(cluster, "a")
            .iter()
            .map(|pod| pod["metadata"]["uid"].to_string())
            .collect::<Vec<_>>()
    };
    let before = uids();
    cluster.run("kubectl taint node node-a group=a:NoExecute").exited(0);
    eventually([4, 4], || ["b", "c"].map(|group| running(cluster, group).len()));
    assert_eq!(uids(), before);
    cluster.run("podberth audit").exited(0);
}

#[test]
fn a_running_cluster_is_previewed_repaired_and_tainted() {
    needs_tools!();
    let cluster = Cluster::shared();
    let _kubelet = Kubelet::start(&cluster.api, |_| true, |_| {});
    adopt(&cluster);
}

#[test]
fn a_pod_that_slipped_in_is_audited_and_every_query_has_data() {
    needs_tools!();
    let cluster = Cluster::new("--set audit.interval=2s");
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "dedicated.podberth.io/group: t"),
        pooled("a", "shared", "8Gi"),
    ]);
    let web = workload("Deployment", "web", &asking("1Gi"));
    api.create_all(&[
        web,
        object("policy/v1", "PodDisruptionBudget", "web")
            .within("t")
            .spec("maxUnavailable: 0, selector: {}"),
    ]);
    eventually(["a"], || cluster.nodes_of("t", "web"));
    let pod = format!(
        "/api/v1/namespaces/t/pods/{}/status",
        text(&api.pods("t", "")[0]["metadata"]["name"])
    );
    api.call("PATCH", &pod, json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}).to_string()).json();
    let replica = cluster.podberth();
    let prometheus = Prometheus::start(&[&replica.admin_address], "");
    assert_eq!(
        cluster.run("podberth audit -n t -o json").exited(1).json()["totals"],
        json!({"misplaced": 1, "missing-toleration": 1, "never-fits": 1})
    );
    eventually(true, || replica.metric("audit_timestamp_seconds") > 0.0);
    assert_eq!(replica.metric(r#"audit_findings{kind="misplaced"}"#), 1.0);
    assert_eq!(replica.metric(r#"pool_requested_memory_bytes{pool="shared"}"#), f64::from(1 << 30));

    assert_says(
        &cluster.run("podberth repair --evict --allow-downtime --yes").exited(0).stdout,
        &["skipped", "has no place: selector"],
    );
    api.create(&pooled("b", "own", "8Gi").labelled("group: t"));
    assert_says(
        &cluster.run("podberth repair --evict --allow-downtime --yes").exited(1).stdout,
        &["blocked"],
    );
    assert_eq!(cluster.nodes_of("t", "web"), ["a"]);

    let flags = format!(
        "template {ROOT}/deploy/chart --set alerts.enabled=true --set dashboard.enabled=true"
    );
    let objects = documents(&Output::of(tool("helm").args(flags.split(' '))).exited(0).stdout);
    let of_kind = |kind| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let dashboard: Value =
        serde_json::from_str(text(&of_kind("ConfigMap")["data"]["podberth.json"])).unwrap();
    let panels = items(&dashboard["panels"]).iter().map(|panel| text(&panel["targets"][0]["expr"]));
    // An alert's condition is false in a healthy cluster, so what it compares is asked for.
    let alerts =
        items(&of_kind("PrometheusRule")["spec"]["groups"][0]["rules"]).iter().map(|rule| {
            let query = text(&rule["expr"]);
            assert!(prometheus.query(query).is_array(), "{query}");
            [" > ", " < ", " == "]
                .iter()
                .find_map(|sign| Some(query.split_once(sign)?.0))
                .unwrap_or_else(|| query.trim_start_matches("absent"))
        });
    for query in panels.chain(alerts) {
        eventually((query, false), || (query, items(&prometheus.query(query)).is_empty()));
    }
}

#[test]
fn the_audit_names_a_pod_that_it_cannot_read_or_fit() {
    needs_tools!();
    let cluster = Cluster::new("--set audit.interval=2s");
    cluster.api.create(&namespace("t", ""));
    let strange = plain_pod().spec("tolerations: [{key: a, operator: Resembles}]");
    cluster.store_in_etcd("/registry/pods/t/p", &strange);
    let replica = cluster.podberth();
    eventually(1.0, || replica.metric("audit_not_judged"));
    eventually(true, || replica.log().contains("Resembles"));
    assert_says(&cluster.run("podberth audit").stdout, &["t/p is skipped"]);

    cluster.api.create(&plain_pod().named("with-no-node-to-judge-by"));
    eventually(2.0, || replica.metric("audit_not_judged"));
    eventually(true, || replica.log().contains("no node and no shape"));
}

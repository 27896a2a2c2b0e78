//! Pools that podberth finds, and those that it imports.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{ROOT, eventually, items};

/// Installs a CRD that takes any fields, and then creates the object.
pub fn define_and_create(cluster: &Cluster, object_of_kind: &Value) {
    let (group, version) = object_of_kind["apiVersion"].as_str().unwrap().split_once('/').unwrap();
    let kind = object_of_kind["kind"].as_str().unwrap();
    let plural =
        crate::support::api::collection(object_of_kind).rsplit('/').next().unwrap().to_owned();
    let scope =
        if object_of_kind["metadata"]["namespace"].is_null() { "Cluster" } else { "Namespaced" };
    cluster.api.create(&object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}")).spec(&format!(
        "group: {group}, scope: {scope}, names: {{kind: {kind}, plural: {plural}}},
         versions: [{{name: {version}, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]"
    )));
    eventually(true, || cluster.api.try_create(object_of_kind).is_ok());
}

#[test]
fn node_pools_and_machine_sets_take_effect_when_they_arrive_change_and_go() {
    needs_tools!();
    let cluster = Cluster::new("");
    let api = &cluster.api;
    api.create_all(&[
        clamping(),
        pooled("system", "system", "3Gi"),
        agent("logs", "requests: {memory: 300Mi}"),
    ]);
    let podberth = cluster.podberth();
    let given = || memory_of(&api.dry_run(&asking("128Gi")).json());
    assert_eq!(given(), ["2772Mi"]);

    let pool = node_pool("batch", &one_of(TYPE, "r5.xlarge, r5.16xlarge"));
    define_and_create(&cluster, &pool);
    eventually(["128Gi"], given);
    api.patch(
        &pool,
        &format!("spec: {{template: {{spec: {{requirements: [{}]}}}}}}", one_of(TYPE, "r5.xlarge")),
    );
    eventually(["29017Mi"], given);
    let class = object("karpenter.k8s.aws/v1", "EC2NodeClass", "default")
        .spec("kubelet: {systemReserved: {memory: 1000Mi}}, userData: hush");
    define_and_create(&cluster, &class);
    eventually(["28017Mi"], given);
    define_and_create(&cluster, &machine_set("big", 65_536));
    eventually(["56124Mi"], given);

    let snapshot = cluster.run("podberth snapshot").exited(0).stdout;
    assert!(!snapshot.contains("hush"));
    cluster.scratch.write("snapshot.yaml", snapshot);
    let pools = |flags: &str| {
        cluster.run(&format!("podberth capacity -o json {flags}")).exited(0).json()["clusters"][0]["pools"].take()
    };
    assert_eq!(pools("--state snapshot.yaml"), pools(""));

    api.delete(&object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "machinesets.machine.openshift.io",
    ));
    eventually(["28017Mi"], given);
    eventually(0.0, || podberth.metric("view_stale"));
}

#[test]
fn imported_shapes_are_accepted_and_their_nodes_join_them() {
    needs_tools!();
    let cluster = Cluster::new("--set recordShapes.enabled=false");
    let _podberth = cluster.podberth();
    for (file, pool, labels) in [
        (
            "az.json",
            "gpu",
            "kubernetes.azure.com/agentpool: gpu, agentpool: gpu, node.kubernetes.io/instance-type: Standard_NC4as_T4_v3",
        ),
        (
            "gcloud.json",
            "train",
            "cloud.google.com/gke-nodepool: train, node.kubernetes.io/instance-type: n1-standard-8",
        ),
        (
            "aws.json",
            "Build_Workers",
            "eks.amazonaws.com/nodegroup: Build_Workers, node.kubernetes.io/instance-type: r5.xlarge",
        ),
        (
            "eksctl.yaml",
            "core",
            "eks.amazonaws.com/nodegroup: core, alpha.eksctl.io/nodegroup-name: core, node.kubernetes.io/instance-type: m5.large",
        ),
        (
            "terraform.json",
            "arm",
            "cloud.google.com/gke-nodepool: arm, node.kubernetes.io/instance-type: t2a-standard-4",
        ),
    ] {
        cluster.scratch.write(
            "shapes.yaml",
            cluster
                .run(&format!("podberth import pools {ROOT}/tests/fixtures/pools/{file}"))
                .exited(0)
                .stdout,
        );
        cluster.run("kubectl apply -f shapes.yaml").exited(0);
        let rows = || -> Value {
            let report = cluster.run("podberth capacity -o json").exited(0).json();
            items(&report["clusters"][0]["pools"])
                .iter()
                .filter(|row| row["name"] == pool)
                .map(|row| json!([row["basis"], row["nodes"]]))
                .collect()
        };
        assert_eq!(rows(), json!([["declared", 0]]), "{file}");
        cluster.api.create(&node(&file.replace('.', "-"), "7Gi").labelled(labels));
        assert_eq!(rows(), json!([["live", 1]]), "{file}");
    }
}

#[test]
fn a_warm_slot_is_refused_beside_a_node_pool_and_an_older_ones_pods_are_admitted_without_it() {
    needs_tools!();
    let cluster = Cluster::new("");
    let api = &cluster.api;
    let slot = "podSelector: {matchLabels: {role: worker}}, nodeSelector: {pool: workers}, warmSlot: {key: warm, value: builds}";
    api.create_all(&[
        namespace("t", ""),
        node("warm", "8Gi").labelled("warm: builds"),
        policy("older", slot),
    ]);
    let _podberth = cluster.podberth();
    let spec = || api.dry_run(&plain_pod().labelled("role: worker")).json()["spec"].take();
    assert!(spec()["affinity"]["podAntiAffinity"].is_object());
    let overflow = node_pool("p", "").spec("template: {metadata: {labels: {pool: workers}}}");
    define_and_create(&cluster, &overflow);
    eventually(json!({"pool": "workers"}), || spec()["nodeSelector"].take());
    assert!(api.dry_run(&policy("new", slot)).refusal().contains("warmSlot cannot be applied"));
    api.patch(&policy("older", ""), "metadata: {labels: {still: editable}}");
}

//! How records learn.

use serde_json::{Value, json};

use crate::support::api::path;
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{assert_says, eventually, items};

/// The specs of a pool's records, by instance type.
pub fn records(cluster: &Cluster, pool: &str) -> Vec<Value> {
    let shapes =
        cluster.api.list("/apis/podberth.io/v1/nodeshapes?labelSelector=podberth.io%2Frecorded");
    let is_of_pool =
        |spec: &Value| spec["labels"].as_object().unwrap().values().any(|value| value == pool);
    shapes.into_iter().map(|mut shape| shape["spec"].take()).filter(is_of_pool).collect()
}

fn typed(name: &str, pool: &str, instance_type: &str, memory: &str) -> Value {
    pooled(name, pool, memory).labelled(&format!("{TYPE}: {instance_type}"))
}

#[test]
fn a_record_takes_at_once_what_lets_more_in_and_the_rest_once_it_has_held() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let first = node("a", "60Gi")
        .labelled(&format!("kops.k8s.io/instancegroup: large, team: a, {ZONE}: east-a"));
    let with_gpu = first.clone().with("status: {allocatable: {nvidia.com/gpu: 1}}");
    api.create_all(&[
        clamping(),
        node("small", "7Gi"),
        with_gpu,
        policy("r", "reservedTaints: [customer]"),
    ]);
    let podberth = cluster.podberth();
    let record = || records(&cluster, "large").pop().unwrap_or_default();
    eventually(json!(["east-a"]), || record()["zones"].take());

    api.delete(&first);
    eventually(true, || record()["record"]["emptySince"].is_string());
    assert_eq!(memory_of(&api.dry_run(&asking("32Gi")).json()), ["32Gi"]);
    let poorer = first
        .named("b")
        .labelled(&format!("team: null, new: label, {ZONE}: east-b"))
        .with("status: {allocatable: {memory: 50Gi}}");
    api.create(&poorer.tainted("customer=a:NoExecute").tainted("draining=yes:NoSchedule"));
    let essence = || {
        let record = record();
        let taints: Value =
            items(&record["taints"]).iter().map(|taint| taint["key"].clone()).collect();
        json!([
            record["zones"],
            record["labels"]["new"],
            taints,
            record["labels"]["team"],
            record["allocatable"]["memory"],
            record["allocatable"]["nvidia.com/gpu"]
        ])
    };
    eventually(json!([["east-a", "east-b"], "label", ["customer"], "a", "60Gi", "1"]), essence);

    drop(podberth);
    cluster.helm("upgrade", "--set recordShapes.settle=2s");
    let _podberth = cluster.podberth();
    eventually(
        json!([["east-a", "east-b"], "label", ["customer", "draining"], null, "50Gi", null]),
        essence,
    );
}

#[test]
fn an_old_types_record_goes_unless_the_pool_mixes_types() {
    needs_tools!();
    let cluster = Cluster::new("--set recordShapes.settle=2s");
    let api = &cluster.api;
    let (old, sometimes) =
        (typed("old", "changed", "big", "128Gi"), typed("big", "mixed", "big", "128Gi"));
    api.create_all(&[old.clone(), sometimes.clone(), typed("always", "mixed", "small", "16Gi")]);
    let _podberth = cluster.podberth();
    eventually(2, || {
        records(&cluster, "mixed").iter().filter(|spec| spec["record"]["mixed"] == true).count()
    });
    api.delete(&sometimes);
    api.delete(&old);
    api.create(&typed("new", "changed", "small", "16Gi"));
    eventually(json!(["small"]), || {
        records(&cluster, "changed")
            .iter()
            .map(|spec| spec["labels"][TYPE].clone())
            .collect::<Value>()
    });
    assert_eq!(records(&cluster, "mixed").len(), 2);
}

#[test]
fn a_kind_that_may_not_be_listed_is_unknown_and_not_empty() {
    needs_tools!();
    let cluster = Cluster::new("");
    let api = &cluster.api;
    let mut role = api.read(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "podberth"));
    let all_rules = role["rules"].clone();
    role["rules"]
        .as_array_mut()
        .unwrap()
        .retain(|rule| rule["resources"][0] != "persistentvolumeclaims");
    api.call("PUT", &path(&role), role.to_string()).json();
    let zoned =
        |name, memory, zone| pooled(name, name, memory).labelled(&format!("{ZONE}: {zone}"));
    api.create_all(&[
        clamping(),
        zoned("small", "14Gi", "east-a"),
        zoned("large", "60Gi", "east-b"),
    ]);
    api.create_all(&disk("home", "east-a"));

    let podberth = cluster.podberth();
    let given = |memory| memory_of(&api.dry_run(&asking(memory).spec(&mounting("home"))).json());
    assert_eq!([given("16Gi"), given("100Gi")], [["16Gi"], ["100Gi"]]);
    assert_says(&podberth.log(), &["may not read this kind", "persistentvolumeclaims"]);
    assert_eq!(
        [
            podberth.metric("view_stale"),
            podberth.metric(r#"watch_healthy{kind="PersistentVolume"}"#)
        ],
        [0.0, 0.0]
    );
    assert_says(
        &cluster.run("podberth status").exited(0).stdout,
        &["may not list", "PersistentVolume"],
    );

    api.patch(&role, &format!("rules: {all_rules}"));
    eventually(["14Gi"], || given("100Gi"));
}

#[test]
fn a_machine_group_with_no_pool_label_keeps_its_real_size_at_zero() {
    needs_tools!();
    let cluster = Cluster::new("");
    let api = &cluster.api;
    super::found::define_and_create(&cluster, &machine_set("workers", 16384));
    let own = sized_node("a", "15000Mi", "3500m")
        .meta("annotations: {machine.openshift.io/machine: default/workers-x7k2p}");
    api.create_all(&[clamping(), own.clone()]);
    let _podberth = cluster.podberth();
    eventually(1, || records(&cluster, "workers").len());
    api.delete(&own);
    eventually(true, || records(&cluster, "workers")[0]["record"]["emptySince"].is_string());
    assert_eq!(memory_of(&api.dry_run(&asking("16Gi")).json()), ["15000Mi"]);
}

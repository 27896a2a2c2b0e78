//! `recommend` against a real Prometheus, and `machines` against the real scheduler.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::prometheus::{Prometheus, Series, hours_ago, past_pod};
use crate::support::{assert_says, documents, eventually, items, text};

fn history() -> Vec<Series> {
    let mut all = Vec::new();
    for number in 0..4 {
        let (start, step) = (hours_ago(60 - 15 * i64::from(number)), 100 * number);
        let mut labelled = |role, mib: &[u32], more: &[_]| {
            let label = [("label_role", role)];
            let extra = [&[("kube_pod_labels", &label[..], 1.0)], more].concat();
            all.extend(past_pod(&format!("{role}-{number}"), start, mib, &extra));
        };
        labelled("notebook", &[500, 700 + step, 600], &[]);
        labelled("spiky", &[100, 100, if number == 3 { 3000 } else { 100 }, 100], &[]);
        labelled("brief", &[100], &[]);
        labelled("huge", &[30_000, 30_000], &[]);
        let killed: [(_, &[_], _); 2] = [
            (
                "kube_pod_container_status_terminated_reason",
                &[("container", "main"), ("reason", "OOMKilled")],
                f64::from(number == 2),
            ),
            (
                "kube_pod_container_resource_limits",
                &[("container", "main"), ("resource", "memory")],
                2_147_483_648.0,
            ),
        ];
        labelled("killed", &[900, 1000], &killed);
        for (kind, child, metric, key, parent_kind, parent) in [
            (
                "Job",
                format!("nightly-{number}"),
                "kube_job_owner",
                "job_name",
                "CronJob",
                "nightly",
            ),
            (
                "ReplicaSet",
                format!("api-v{}", number / 2),
                "kube_replicaset_owner",
                "replicaset",
                "Deployment",
                "api",
            ),
        ] {
            let owners: [(_, &[_], _); 2] = [
                ("kube_pod_owner", &[("owner_kind", kind), ("owner_name", &child)], 1.0),
                (
                    metric,
                    &[(key, &child), ("owner_kind", parent_kind), ("owner_name", parent)],
                    1.0,
                ),
            ];
            // A service needs an hour of scrapes.
            let mib = if kind == "Job" { vec![100, 200 + step] } else { vec![800 - step; 80] };
            all.extend(past_pod(&format!("{child}-{number}"), start, &mib, &owners));
        }
    }
    all
}

#[test]
fn planted_histories_give_their_peaks_and_policies_that_bind() {
    needs_tools!();
    let (cluster, prometheus) = (Cluster::shared(), Prometheus::start(&[], ""));
    let api = &cluster.api;
    prometheus.plant(&history());
    let mut main = plain_pod();
    main["spec"]["containers"][0]["name"] = "main".into();
    let nightly = object("batch/v1", "CronJob", "nightly").within("t").spec(&format!(
        "schedule: '0 0 1 1 *', jobTemplate: {{spec: {}}}",
        workload("Job", "nightly", &main)["spec"]
    ));
    api.create_all(&[
        namespace("t", ""),
        node("a", "16Gi"),
        node("b", "16Gi"),
        nightly,
        workload("Deployment", "api", &main).spec("replicas: 0"),
    ]);
    let recommend = |flags| {
        cluster
            .run(&format!(
                "podberth recommend --prometheus {} --group-by role --margin 30 {flags}",
                prometheus.url
            ))
            .exited(0)
    };
    let entries = recommend("-o json").json();
    let summary: Vec<Value> = items(&entries)
        .iter()
        .map(|each| {
            json!([each["group"], each["pods"], each["peakMemory"], each["recommended"]["memory"]])
        })
        .collect();
    assert_eq!(
        json!(summary),
        json!([
            ["nightly", 4, "500Mi", "650Mi"],
            ["api", 4, "800Mi", "1040Mi"],
            ["brief", 4, "100Mi", null],
            ["huge", 4, "30000Mi", "16Gi"],
            ["killed", 4, "1000Mi", "3328Mi"],
            ["notebook", 4, "1000Mi", "1300Mi"],
            ["spiky", 4, "3000Mi", "3900Mi"],
        ])
    );
    assert_eq!(
        (&entries[0]["recommended"]["cpu"], &entries[4]["oomKills"]),
        (&json!("290m"), &json!(1))
    );
    assert_eq!(
        entries[6]["backtest"],
        json!({"pods": 1, "over": 1, "requested": "4Gi", "sized": "130Mi"})
    );
    assert_says(
        &recommend("").stdout,
        &[
            "shorter than the scrape interval",
            "it needs a larger pool",
            "1 of 1 later pod would have gone over",
        ],
    );

    api.create_all(&documents(&recommend("-o policy").stdout));
    let _replica = cluster.podberth();
    // The largest goes first, since it needs a whole node.
    for index in [3, 0, 1, 4, 5, 6] {
        let (group, key) = (text(&entries[index]["group"]), if index < 2 { "app" } else { "role" });
        let pod = api.create(&main.clone().named(group).labelled(&format!("{key}: {group}")));
        assert_eq!(
            pod["spec"]["containers"][0]["resources"]["requests"],
            entries[index]["recommended"]
        );
        assert!(cluster.node_of(&pod).is_some());
    }
    cluster.scratch.write("sizes.json", entries.to_string());
    let shape = cluster
        .run("podberth machines --provider gke --from sizes.json --group spiky --pods 6 -o shape")
        .exited(0)
        .stdout;
    api.create_all(&documents(&shape));
}

#[test]
fn the_scheduler_binds_as_many_pods_as_machines_says_and_no_more() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", ""), agent("logs", "requests: {memory: 400Mi, cpu: 100m}")]);
    for (number, (provider, family, memory, cpu)) in [
        ("eks", "r5", "7Gi", "1"),
        ("eks", "t3", "200Mi", "10m"),
        ("gke", "n1-standard", "7Gi", "500m"),
        ("aks", "Ds_v5", "1Gi", "900m"),
        ("gke", "e2", "3Gi", "1"),
    ]
    .into_iter()
    .enumerate()
    {
        let command = format!(
            "podberth machines --context test --provider {provider} --family {family} --memory {memory} --cpu {cpu} --pods 6 -o json"
        );
        let best = cluster.run(&command).exited(0).json()[0].take();
        let name = format!("n{number}");
        api.create(
            &node(&name, "1")
                .labelled("kubernetes.io/os: linux")
                .with(&format!("status: {{allocatable: {0}, capacity: {0}}}", best["allocatable"])),
        );
        eventually(number + 1, || cluster.nodes_of("kube-system", "logs").len());
        let pod = pod(&[&format!("requests: {{memory: {memory}, cpu: {cpu}}}")])
            .spec(&format!("nodeSelector: {{kubernetes.io/hostname: {name}}}"));
        let bound = (0..)
            .take_while(|count| {
                cluster
                    .node_of(&api.create(&pod.clone().named(&format!("{name}-{count}"))))
                    .is_some()
            })
            .count();
        println!("{}: {bound} pods", best["instanceType"]);
        assert_eq!(best["podsPerNode"], bound);
    }
}

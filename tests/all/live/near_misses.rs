//! The real scheduler as the oracle for a size that starts, and for `never` against `not-now`.

use fastrand::Rng;
use serde_json::Value;

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{eventually, items, text};

/// Nodes of its own for a namespace, with system pods and Deployments on them. Returns what each has
/// free beside those and the DaemonSet, in KiB.
fn fixed_nodes(cluster: &Cluster, name: &str, random: &mut Rng) -> Vec<i128> {
    let (api, size) = (&cluster.api, random.i128(4 << 20..30 << 20));
    let mut free = Vec::new();
    for number in 0..random.u8(1..4) {
        let (node_name, mut left) = (format!("{name}-{number}"), size + random.i128(0..3000));
        api.create(&node(&node_name, &format!("{left}Ki")).labelled(&format!("agentpool: {name}")));
        for index in 0..random.u8(..4) {
            let (kib, resident) = (random.i128(10_000..size / 12), format!("{node_name}-{index}"));
            let pod = asking(&format!("{kib}Ki")).spec(&format!("nodeName: {node_name}"));
            if random.bool() {
                api.create(&pod.named(&resident).within("kube-system"));
            } else {
                api.create(&workload("Deployment", &resident, &pod.within("services")));
                eventually(1, || cluster.nodes_of("services", &resident).len());
            }
            left -= kib;
        }
        eventually(true, || cluster.nodes_of("kube-system", "logs").contains(&node_name));
        free.push(left - (200 << 10));
    }
    free
}

#[test]
fn a_trimmed_pod_starts_beside_the_long_running_pods_and_wastes_nothing() {
    needs_tools!();
    let (cluster, mut random) = (Cluster::shared(), Rng::with_seed(20));
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "podberth.io/fit: trim"),
        namespace("services", ""),
        agent("logs", "requests: {memory: 200Mi}"),
    ]);
    let pools: Vec<_> = (0..16)
        .map(|number| format!("p{number}"))
        .map(|name| (fixed_nodes(&cluster, &name, &mut random), name))
        .collect();
    let podberth = cluster.podberth();
    eventually(true, || podberth.log().contains("the pod cache has synced"));
    let (mut bound, mut past_the_bound, mut most_wasted) = (0, 0, 0);
    for round in 0..24 {
        let mut created = Vec::new();
        for (free, name) in &pools {
            let most = free.iter().max().unwrap() * (MI >> 10);
            let room = millis(
                &api.read(&node(&format!("{name}-0"), "0"))["status"]["allocatable"]["memory"],
            );
            let asked = (room + room * random.i128(0..18) / 100) / MI;
            let pod = asking(&format!("{asked}Mi"))
                .named(&format!("{name}-{round}"))
                .spec(&format!("nodeSelector: {{agentpool: {name}}}"));
            if (most - 4 * MI) * 4 < asked * MI * 3 {
                past_the_bound += 1;
                continue;
            }
            created.push((api.create(&pod), most));
        }
        for (pod, most) in created {
            // The scheduler may try it before it has seen the last round's pod go.
            eventually(true, || api.read(&pod)["spec"]["nodeName"].is_string());
            let wasted =
                most - millis(&pod["spec"]["containers"][0]["resources"]["requests"]["memory"]);
            assert!((0..4 * MI).contains(&wasted), "{wasted} wasted by {pod}");
            (bound, most_wasted) = (bound + 1, most_wasted.max(wasted));
            api.delete(&pod);
        }
    }
    println!(
        "{bound} bound, {past_the_bound} with no size within the bound, at most {} KiB wasted",
        most_wasted / (MI >> 10)
    );
    assert!(bound >= 300);
}

#[test]
fn once_the_nodes_are_empty_a_not_now_pod_starts_and_a_never_pod_does_not() {
    needs_tools!();
    let (cluster, mut random) = (Cluster::shared(), Rng::with_seed(19));
    let api = &cluster.api;
    let with_port = |mut pod: Value, port: u16| {
        pod["spec"]["containers"][0]["ports"] =
            serde_json::json!([{"containerPort": port, "hostPort": port}]);
        pod
    };
    let exporter = with_port(
        asking("500Mi").within("kube-system").spec("tolerations: [{operator: Exists}]"),
        9100,
    );
    api.create_all(&[
        namespace("t", ""),
        namespace("others", ""),
        workload("DaemonSet", "exporter", &exporter),
    ]);
    const CASES: usize = 90;
    for number in 0..CASES {
        let (name, gib) = (format!("n{number}"), random.u32(4..12));
        let mut machine = pooled(&name, &name, &format!("{gib}Gi"));
        if random.u8(..8) == 0 {
            machine = machine.tainted("team=a:NoSchedule");
        }
        let resident = with_port(asking(&format!("{}Gi", gib - 1)), 80)
            .labelled("app: db")
            .named(&name)
            .within("others")
            .spec(&format!("nodeName: {name}"));
        let mut pod = asking(&format!("{}Mi", gib * 1024 - 1000 + random.u32(..700)))
            .named(&name)
            .spec(&format!("nodeSelector: {{agentpool: {name}}}"));
        pod = match random.u8(..8) {
            0 => with_port(pod, 80),
            1 => with_port(pod, 9100),
            2 => pod.spec("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: agentpool, namespaces: [others], labelSelector: {matchLabels: {app: db}}}]}}"),
            3 => pod.spec("topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]"),
            _ => pod,
        };
        api.create_all(&[machine, resident]);
        eventually(number + 1, || cluster.nodes_of("kube-system", "exporter").len());
        assert_eq!(cluster.node_of(&api.create(&pod)), None);
    }
    let explained = cluster.run("podberth explain -n t -o json").json();
    let called = |verdict: &str| -> Vec<String> {
        let pods = items(&explained).iter().filter(|one| one["verdict"] == verdict);
        pods.map(|one| text(&one["pod"]).replace("Pod t/", "")).collect()
    };
    let (not_now, never) = (called("not-now"), called("never"));
    println!("{} not now, {} never", not_now.len(), never.len());
    assert!(not_now.len() > 20 && never.len() > 20 && not_now.len() + never.len() == CASES);

    api.call("DELETE", "/api/v1/namespaces/others/pods?gracePeriodSeconds=0", "").json();
    let started = || -> Vec<String> {
        let pods = api.pods("t", "");
        pods.iter()
            .filter(|pod| pod["spec"]["nodeName"].is_string())
            .map(|pod| text(&pod["metadata"]["name"]).to_owned())
            .collect()
    };
    eventually(not_now.clone(), started);
    // A fresh copy is tried at once, where an old one may be backing off.
    for name in &never {
        let again = plain_pod()
            .named(&format!("{name}-again"))
            .with(&format!("spec: {}", api.read(&plain_pod().named(name))["spec"]));
        assert_eq!(cluster.node_of(&api.create(&again)), None, "{name}");
    }
}

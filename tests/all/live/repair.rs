//! `repair --evict` against real controllers, with a stand-in for the kubelet.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::{thread, time::Duration};

use fastrand::Rng;
use serde_json::Value;

use crate::support::cluster::Cluster;
use crate::support::kubelet::{Kubelet, is_ready};
use crate::support::objects::*;
use crate::support::process::{Running, podberth};
use crate::support::{assert_says, eventually, items, text};

/// What is particular to a service, and whether it should move.
const KINDS: [(&str, bool); 9] = [
    ("healthy", true),
    ("stateful", true),
    ("full-quota", true),
    ("never-ready", false),
    ("restricted", false),
    ("lowered-quota", false),
    ("single", false),
    ("local-data", false),
    ("marked", false),
];

fn service(name: &str, kind: &str, replicas: usize) -> Value {
    let web = workload(
        if kind == "stateful" { "StatefulSet" } else { "Deployment" },
        "web",
        &asking("100Mi").within(name),
    );
    web.spec(&format!("replicas: {replicas}")).spec(match kind {
        "local-data" => "template: {spec: {volumes: [{name: scratch, emptyDir: {}}]}}",
        "marked" => "template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}",
        _ => "",
    })
}

fn start_repair(cluster: &Cluster, flags: &str) -> Running {
    let mut command = cluster.as_admin(podberth());
    command.args(format!("repair --evict --timeout 8s {flags}").split_whitespace());
    Running(
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap(),
    )
}

#[test]
fn no_service_loses_two_pods_and_healthy_ones_move() {
    needs_tools!();
    let (cluster, mut random) = (Cluster::shared(), Rng::with_seed(18));
    let api = &cluster.api;
    // By namespace: the ready pods at the start, and the fewest since.
    let ready = Arc::new(Mutex::new(BTreeMap::<String, (usize, usize)>::new()));
    let counts = Arc::clone(&ready);
    let count = move |pods: &[Value]| {
        for (name, (_, fewest)) in counts.lock().unwrap().iter_mut() {
            *fewest = pods
                .iter()
                .filter(|pod| pod["metadata"]["namespace"] == **name && is_ready(pod))
                .count()
                .min(*fewest);
        }
    };
    let gets_ready = |pod: &Value| {
        pod["spec"]["nodeName"] == "old"
            || !text(&pod["metadata"]["namespace"]).starts_with("never-ready")
    };
    let _kubelet = Kubelet::start(api, gets_ready, count);
    api.create(&node("old", "64Gi"));
    let mut services = Vec::new();
    for (kind, moves) in KINDS.into_iter().chain(KINDS.into_iter().take(4)) {
        let (name, replicas) = (
            format!("{kind}-{}", services.len()),
            if kind == "single" { 1 } else { random.usize(2..4) },
        );
        api.create_all(&[namespace(&name, "team: x"), service(&name, kind, replicas)]);
        services.push((name, kind, moves, replicas));
    }
    for (name, kind, _, replicas) in &services {
        eventually(*replicas, || api.pods(name, "").iter().filter(|pod| is_ready(pod)).count());
        let quota = |pods: usize| {
            object("v1", "ResourceQuota", "quota")
                .within(name)
                .spec(&format!("hard: {{requests.memory: {}Mi}}", 100 * pods))
        };
        match *kind {
            "full-quota" => drop(api.create(&quota(*replicas))),
            "lowered-quota" => drop(api.create(&quota(replicas - 1))),
            "restricted" => drop(api.patch(
                &namespace(name, ""),
                "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}",
            )),
            _ => {}
        }
    }
    ready
        .lock()
        .unwrap()
        .extend(services.iter().map(|(name, .., replicas)| (name.clone(), (*replicas, *replicas))));
    let new = node("new", "64Gi").labelled("team: x");
    api.create_all(&[
        new.clone(),
        policy("team", "namespaceSelector: {matchLabels: {team: x}}, nodeSelector: {team: x}"),
    ]);
    let on_old =
        |name: &str| cluster.nodes_of(name, "web").iter().filter(|node| *node == "old").count();
    let unmoved = || services.iter().map(|(name, ..)| on_old(name)).sum::<usize>();
    let at_first = unmoved();

    // With no webhook to place the replacements, nothing is evicted.
    assert_says(&cluster.run("podberth repair --evict --yes").exited(1).stdout, &["no placement"]);
    let _podberth = cluster.podberth();

    // The node is cordoned while the prompt waits.
    let mut asking = start_repair(&cluster, "-n healthy-0");
    let mut lines = BufReader::new(asking.0.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert_says(
        &lines.find(|line| line.contains("[y/N]")).unwrap(),
        &["context test", &cluster.address()],
    );
    api.patch(&new, "spec: {unschedulable: true}");
    asking.0.stdin.take().unwrap().write_all(b"y\n").unwrap();
    assert!(lines.all(|line| line.ends_with("skipped")));
    assert_eq!(unmoved(), at_first);

    let (mut runs, mut interrupted) = (0, 0);
    for _ in 0..10 {
        api.patch(&new, &format!("spec: {{unschedulable: {}}}", random.u8(..5) == 0));
        let (name, ..) = &services[random.usize(..services.len())];
        let mut running = ["--yes".to_owned(), "--yes".to_owned(), format!("--yes -n {name}")]
            .map(|flags| start_repair(&cluster, &flags));
        thread::sleep(Duration::from_millis(random.u64(500..5000)));
        runs += running.len();
        interrupted +=
            running.iter_mut().map(|run| run.0.try_wait().unwrap()).filter(Option::is_none).count();
    }
    api.patch(&new, "spec: {unschedulable: false}");
    let mut results = BTreeMap::<String, usize>::new();
    eventually(0, || {
        for action in items(
            &cluster.run("podberth repair --evict --yes --timeout 20s -o json").json()["actions"],
        ) {
            *results.entry(text(&action["result"]).to_owned()).or_default() += 1;
        }
        runs += 1;
        services
            .iter()
            .filter(|(_, _, moves, _)| *moves)
            .map(|(name, ..)| on_old(name))
            .sum::<usize>()
    });
    println!(
        "{} services, {runs} runs, {interrupted} interrupted, {} of {at_first} pods moved; the last runs: {results:?}",
        services.len(),
        at_first - unmoved()
    );
    for (name, kind, moves, replicas) in &services {
        let (at_start, fewest) = ready.lock().unwrap()[name];
        assert!(
            fewest + 1 >= at_start && fewest > 0,
            "{name} went from {at_start} ready pods to {fewest}"
        );
        if !moves {
            assert!(on_old(name) >= replicas - usize::from(*kind == "never-ready"), "{name}");
        }
    }
}

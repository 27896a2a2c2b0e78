//! What it costs to follow every pod, tell owners and keep SizeRecords.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::{Bench, start};
use crate::load::{alternate, cpu_seconds, create, seconds, url_of, verify, wrk};
use crate::relay::{CHANGES, PACED_TIME, Relay};
use crate::support::api::path;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::targets::{at_least, at_most};
use crate::work::{LARGE, customers, daemon_sets, replicas};

const QUIET: &str = "--record-shapes false --audit-interval 0s";

fn await_line(podberth: &Server, line: &str) {
    while !podberth.log().contains(line) {
        thread::sleep(Duration::from_millis(200));
    }
}

pub fn large_cluster() -> Bench {
    let bench = start();
    create(
        &bench.plane.api,
        &[customers(0..LARGE), daemon_sets(), vec![namespace("podberth", "")]].concat(),
    );
    bench
}

/// It follows the pods and leads, as the busiest replica does.
pub fn leader(bench: &Bench, flags: &str) -> Server {
    let podberth = bench.podberth_with(&format!("{QUIET} {flags}"));
    await_line(&podberth, "this replica leads");
    await_line(&podberth, "the pod cache has synced");
    verify(&url_of(&podberth), &bench.certificate);
    podberth
}

pub fn pod_cache() {
    let bench = large_cluster();
    let (api, before) = (&bench.plane.api, leader(&bench, "").peak_memory_mib());
    let mut pods = replicas(0..150_000);
    pods.retain(|object| object["kind"] == "Pod");
    create(api, &pods);
    let relay = Relay::to(bench.plane.address());
    let config = std::fs::read_to_string(&bench.plane.kubeconfig).unwrap();
    let relayed = config.replace(&bench.plane.address(), &relay.address);
    let kubeconfig = bench.plane.scratch.write("relayed.kubeconfig", relayed);
    let podberth = leader(&bench, &format!("--kubeconfig {kubeconfig}"));
    // A new leader lists the pods once more.
    let mut spent = 0.0;
    while cpu_seconds(&podberth) - std::mem::replace(&mut spent, cpu_seconds(&podberth)) > 0.1 {
        thread::sleep(Duration::from_secs(10));
    }
    at_most("150,000 pods add", podberth.peak_memory_mib() - before, " MiB", &[64.0]);

    let lap = AtomicUsize::new(0);
    let change = || {
        let number = lap.fetch_add(1, Relaxed);
        let address = format!("10.{}.{}.{}", 1 + number / 65_536, number / 256 % 256, number % 256);
        let status =
            json!({"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}});
        let route = format!("{}/status", path(&pods[number % pods.len()]));
        assert!(api.call("PATCH", &route, status.to_string()).is_ok());
    };
    let make_changes = || {
        const LANES: usize = 10;
        thread::scope(|scope| {
            for _ in 0..LANES {
                scope.spawn(|| (0..CHANGES / LANES).for_each(|_| change()));
            }
        })
    };
    let [quiet, busy] = alternate(7, |index| {
        if index == 1 {
            relay.hold_during(make_changes);
        }
        wrk(&url_of(&podberth), 32, PACED_TIME.as_secs() as usize).p99_ms
    });
    let paced = relay.paced_bytes.load(Relaxed) / lap.load(Relaxed);
    assert!(paced > pods[0].to_string().len() / 2, "the watch of pods was not held back");
    println!("500 pod changes/s, of {paced} bytes each; p99 ms: {quiet:.2} quiet, {busy:.2} busy");
    at_most("p99 against the quiet one", busy / quiet, "x", &[2.0]);
}

pub fn pending_storm() {
    let bench = large_cluster();
    let (api, podberth) = (&bench.plane.api, leader(&bench, ""));
    // This control plane has no scheduler, so its refusal is written here.
    // A pod has just what its policy gives, since a trespasser is not told that it never fits.
    let refused = |customer: usize, number: usize| {
        let pod = api.create(
            &asking(&format!("{}Gi", 20 + number % 5))
                .named(&format!("p{number}"))
                .within(&format!("c{customer}-project-1"))
                .spec(&format!("nodeSelector: {{customer: c{customer}}}"))
                .spec(&format!(
                    "tolerations: [{{key: customer, value: c{customer}, effect: NoExecute}}]"
                )),
        );
        let status = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
        assert!(api.call("PATCH", &format!("{}/status", path(&pod)), status.to_string()).is_ok());
    };
    let p99 = || alternate::<1>(5, |_| wrk(&url_of(&podberth), 32, 3).p99_ms)[0];
    let quiet = p99();
    thread::scope(|scope| {
        for lane in 0..8 {
            scope.spawn(move || {
                (lane..10_000).step_by(8).for_each(|number| refused(2 + number % 100, number))
            });
        }
    });
    let wait = seconds(|| {
        refused(500, 0);
        while api.list("/api/v1/namespaces/c500-project-1/events").is_empty() {
            thread::sleep(Duration::from_millis(50));
        }
    });
    let busy = p99();
    println!(
        "10,000 Pending pods in 100 namespaces; p99 ms: {quiet:.2} before, {busy:.2} with them"
    );
    at_most("p99 against the quiet one", busy / quiet, "x", &[2.0]);
    at_most("a quiet namespace's Event takes", wait, " s", &[10.0]);
}

pub fn size_records() {
    let bench = large_cluster();
    let api = &bench.plane.api;
    api.create(&policy("sizing", "sizing: {mode: Auto}"));
    let before = bench.podberth_with(QUIET).peak_memory_mib();
    let record = |number: usize| {
        let namespace =
            if number < 1000 { "t".to_owned() } else { format!("c{}-project-1", number % 100) };
        let container = |name| json!({"name": name, "peaks": (0..50).map(|run| format!("{}Mi", 1000 + run)).collect::<Value>()});
        let spec = json!({"group": {"labels": {"hub.jupyter.org/username": format!("other-{number}")}}, "containers": [container("notebook"), container("auth-proxy")]});
        object("podberth.io/v1", "SizeRecord", &format!("other-{number}-0123abcd"))
            .within(&namespace)
            .with(&format!("spec: {spec}"))
    };
    let records: Vec<_> = (0..20_000).map(record).collect();
    create(api, &records);
    at_most(
        "20,000 records add",
        bench.podberth_with(QUIET).peak_memory_mib() - before,
        " MiB",
        &[24.0],
    );

    let plain = [customers(0..LARGE), daemon_sets()].concat();
    let sizing = [plain.clone(), vec![policy("sizing", "sizing: {mode: Auto}")]].concat();
    let servers =
        [&plain, &sizing, &[sizing.clone(), records].concat()].map(|state| bench.serving(state));
    // The API server would take processor time from whichever has its turn.
    let Bench { mut plane, .. } = bench;
    plane.kill_api_server();
    let [plain, sizing, all] =
        alternate(31, |index| wrk(&url_of(&servers[index]), 32, 1).per_second);
    println!(
        "reviews/s: {plain:.0} with no sizing, {sizing:.0} with sizing on, {all:.0} with the records too"
    );
    at_least("with the records, against sizing on and none", 100.0 * all / sizing, "%", &[95.0]);
}

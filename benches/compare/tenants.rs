//! What one tenant's pods cost the others, and podberth's memory.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::load::{alternate, seconds, url_of, wrk};
use crate::looking::{large_cluster, leader};
use crate::support::api::Api;
use crate::support::kubelet::{report_kill, report_status};
use crate::support::objects::*;
use crate::support::{eventually, text};
use crate::targets::at_most;

const HOSTILE: &str = "c2-project-1";
const VICTIM: &str = "c1-project-1";

fn spread_pod(constraints: usize) -> Value {
    let constraint = |number| json!({"maxSkew": 1, "topologyKey": format!("k{number}"), "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"a": "b"}}});
    let mut pod = asking("20Gi").within(HOSTILE);
    pod["spec"]["topologySpreadConstraints"] = (0..constraints).map(constraint).collect();
    pod
}

/// The review by which a member's `explain` reaches the webhook.
fn question(pod: &Value) -> Value {
    let asked = json!({"explain": {"pod": pod, "isStored": false}});
    let mut carrier = plain_pod().within(HOSTILE);
    carrier["metadata"]["annotations"] = json!({"podberth.io/question": asked.to_string()});
    review(&carrier).with("request: {dryRun: true}")
}

pub fn hostile() {
    let bench = large_cluster();
    let api = &bench.plane.api;
    let podberth = leader(&bench, "");
    let direct = Api::new(&format!("https://{}", podberth.address), &bench.certificate);
    let answer = |review: &Value| direct.post("/mutate", review).body;
    let mut judged = 1;
    while !answer(&question(&spread_pod(judged + 1))).contains("over the limit") && judged < 1_500 {
        judged += 1;
    }
    let costly =
        [question(&spread_pod(judged)), review(&spread_pod(judged)), review(&spread_pod(10_000))];
    assert!(answer(&costly[0]).contains("verdict"), "{}", answer(&costly[0]));
    for number in 0..24 {
        let waiting = api.create(
            &spread_pod(if number % 2 == 0 { judged } else { 2_000 }).named(&format!("p{number}")),
        );
        report_status(
            api,
            &waiting,
            "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]",
        );
    }
    let sent = AtomicUsize::new(0);
    let beside_the_tenant = |measure: &dyn Fn() -> f64| {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            for review in costly.iter().map(Value::to_string) {
                let (direct, is_over, sent) = (&direct, &is_over, &sent);
                scope.spawn(move || {
                    while !is_over.load(Relaxed) {
                        direct.call("POST", "/mutate", review.as_str());
                        sent.fetch_add(1, Relaxed);
                    }
                });
            }
            let figure = measure();
            is_over.store(true, Relaxed);
            figure
        })
    };
    // wrk fails if any of the other project's reviews is refused.
    let p99 = || wrk(&url_of(&podberth), 32, 3).p99_ms;
    let [quiet, busy] =
        alternate(5, |index| if index == 0 { p99() } else { beside_the_tenant(&p99) });
    let wait = beside_the_tenant(&|| {
        let victim = api.create(&sized("1Gi", "1Gi").within(VICTIM));
        seconds(|| {
            report_kill(api, &victim, "Failed", 1);
            eventually(1, || {
                api.list(&format!(
                    "/api/v1/namespaces/{VICTIM}/events?fieldSelector=reason%3DOutOfMemory"
                ))
                .len()
            });
        })
    });
    println!(
        "{} costly requests, with {judged} spread constraints or more; p99 ms: {quiet:.2} quiet, {busy:.2} busy",
        sent.load(Relaxed)
    );
    at_most("p99 against the quiet one", busy / quiet, "x", &[2.0]);
    at_most("another project's Event takes", wait, " s", &[10.0]);
}

pub fn one_off_jobs() {
    const JOBS: usize = 20_000;
    let bench = crate::cluster::start();
    let api = &bench.plane.api;
    api.create_all(&[
        namespace("podberth", ""),
        namespace("t", "podberth.io/sizing: full"),
        node("a", "64Gi"),
    ]);
    let podberth = bench.podberth_with("--record-shapes false --audit-interval 0s");
    eventually(1.0, || podberth.metric("leader"));
    // One in ten is killed.
    let run = |number: usize| {
        let name = format!("made-up-{:016x}", (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let owner = format!(
            "ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: {name}, uid: u, controller: true}}]"
        );
        let pod = api.create(
            &sized("1Gi", "1Gi")
                .named(&name)
                .meta(&owner)
                .spec("nodeName: a, restartPolicy: Never"),
        );
        if number.is_multiple_of(10) {
            report_kill(api, &pod, "Failed", 1);
        }
        api.delete(&pod);
    };
    (0..10).for_each(run);
    thread::sleep(Duration::from_secs(3));
    let before = podberth.peak_memory_mib();
    thread::scope(|scope| {
        for lane in 0..3 {
            scope.spawn(move || (10 + lane..JOBS).step_by(3).for_each(run));
        }
    });
    thread::sleep(Duration::from_secs(10));
    let records = api.list("/apis/podberth.io/v1/sizerecords");
    let of_image =
        records.iter().find(|record| text(&record["status"]["group"]).starts_with("Image/"));
    println!("kills in the image's record: {}", of_image.unwrap()["status"]["kills"]);
    at_most("20,000 one-off Jobs leave", records.len() as f64, " records", &[1_010.0]);
    at_most("and add", podberth.peak_memory_mib() - before, " MiB", &[8.0]);
}

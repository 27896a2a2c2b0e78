//! Side by side with an earlier release. PREVIOUS is a checkout of that, with its binary at the top.

use std::process::Command;
use std::{thread, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::load::{alternate, create, seconds, url_of, verify, wrk};
use crate::support::api::Api;
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::process::{Output, PODBERTH, Scratch};
use crate::support::server::{Server, serve_command, write_certificate};
use crate::support::{ROOT, eventually, text};
use crate::targets::{at_least, at_most};
use crate::work::{LARGE, REVIEW, customers, daemon_sets};

const REVIEWS: usize = 2_000;

/// Each release's checkout and binary, the earlier first.
fn releases() -> Option<[(String, String); 2]> {
    let Ok(previous) = std::env::var("PREVIOUS") else {
        println!(
            "skipped: set PREVIOUS to a checkout of an earlier release, with its binary at the top"
        );
        return None;
    };
    Some([
        (previous.clone(), format!("{previous}/podberth")),
        (ROOT.to_owned(), PODBERTH.to_owned()),
    ])
}

fn serving(scratch: &Scratch, mut command: Command, flags: &str) -> Server {
    command.current_dir(scratch.path()).args(serve_command(scratch, flags).get_args());
    Server::spawn(command)
}

/// Instructions for each review on `/mutate`, then on `/validate`. Only the reviews are counted.
fn instructions(scratch: &Scratch, binary: &str, certificate: &str) -> [f64; 2] {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--instr-atstart=no", "--quiet", binary]);
    let server = serving(scratch, valgrind, "--state state.json");
    let (api, pid) =
        (Api::new(&format!("https://{}", server.address), certificate), server.process.0.id());
    let control = |flag: &str| {
        drop(Output::of(Command::new("callgrind_control").args([flag, &pid.to_string()])).exited(0))
    };
    let answer = api.call("POST", "/mutate", REVIEW).json();
    let patch = BASE64_STANDARD.decode(text(&answer["response"]["patch"])).unwrap();
    let mut placed: Value = serde_json::from_str(REVIEW).unwrap();
    json_patch::patch(
        &mut placed["request"]["object"],
        &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap(),
    )
    .unwrap();
    control("--instr=on");
    [(1, "/mutate", REVIEW.to_owned()), (2, "/validate", placed.to_string())].map(
        |(dump, route, body)| {
            control("--zero");
            for _ in 0..REVIEWS {
                assert_eq!(
                    api.call("POST", route, body.as_str()).json()["response"]["allowed"],
                    true
                );
            }
            control("--dump");
            let file = scratch.path().join(format!("callgrind.out.{pid}.{dump}"));
            if let Ok(folder) = std::env::var("PROFILES") {
                std::fs::copy(&file, format!("{folder}/{}.callgrind", &route[1..])).unwrap();
            }
            let profile = std::fs::read_to_string(file).unwrap();
            profile
                .lines()
                .find_map(|line| line.strip_prefix("totals: "))
                .unwrap()
                .parse::<f64>()
                .unwrap()
                / REVIEWS as f64
        },
    )
}

pub fn reviews() {
    let Some(releases) = releases() else { return };
    let scratch = Scratch::new();
    let certificate = write_certificate(&scratch, "tls");
    scratch.list("state.json", &[customers(0..LARGE), daemon_sets()].concat());
    let [old, new] =
        releases.each_ref().map(|(_, binary)| instructions(&scratch, binary, &certificate));
    println!(
        "instructions for each review, before and now: /mutate {:.0}, {:.0}; /validate {:.0}, {:.0}",
        old[0], new[0], old[1], new[1]
    );
    at_most("/mutate", 100.0 * new[0] / old[0], "%", &[110.0]);
    at_most("/validate", 100.0 * new[1] / old[1], "%", &[110.0]);

    let servers =
        releases.map(|(_, binary)| serving(&scratch, Command::new(binary), "--state state.json"));
    servers.iter().for_each(|server| verify(&url_of(server), &certificate));
    let [old, new] = alternate(9, |index| wrk(&url_of(&servers[index]), 32, 2).per_second);
    println!("reviews/s: {old:.0} before, {new:.0} now");
    at_least("reviews a second", 100.0 * new / old, "%", &[95.0]);
}

/// Each release with its own chart's defaults, on a control plane of its own.
pub fn installed() {
    let Some(releases) = releases() else { return };
    let installs = releases.map(|(checkout, binary)| {
        let cluster = Cluster::of_checkout(&checkout, "", "");
        create(&cluster.api, &customers(0..LARGE));
        // A first replica writes the records and statuses, so that the measured one finds a cluster at rest.
        let first = cluster.spawn_replica_of(Command::new(&binary));
        eventually(LARGE, || {
            thread::sleep(Duration::from_secs(2));
            cluster.api.list("/apis/podberth.io/v1/nodeshapes").len()
        });
        drop(first);
        let replica = cluster.spawn_replica_of(Command::new(&binary));
        replica.await_ready();
        cluster.await_webhooks();
        (cluster, replica)
    });
    thread::sleep(Duration::from_secs(60));
    let pod: Value = serde_json::from_str(include_str!("pod.json")).unwrap();
    for (name, pod) in
        [("a placed pod", pod.clone()), ("a pod with no policy", plain_pod().within("default"))]
    {
        let [old, new] = alternate(1500, |index| {
            1000.0 * seconds(|| assert!(installs[index].0.api.dry_run(&pod).is_ok()))
        });
        println!("dry-run create of {name}, p50 ms: {old:.2} before, {new:.2} now");
        at_most("slower by", 100.0 * (new / old - 1.0), "%", &[5.0]);
    }
    let [old, new] = installs.each_ref().map(|(_, replica)| replica.peak_memory_mib());
    println!("peak memory with no pods: {old:.1} MiB before, {new:.1} now");
    at_most("peak memory", 100.0 * new / old, "%", &[105.0]);
}

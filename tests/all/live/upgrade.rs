//! An upgrade from an earlier release under a stream of pods, and a rollback.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::kubelet::report_kill;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{ROOT, eventually};

const GROUPS: usize = 5;

fn task(group: usize) -> Value {
    sized("100Mi", "100Mi").named(&format!("task{group}")).spec("restartPolicy: Never")
}

/// The kills that each task's record counts.
fn kills(cluster: &Cluster) -> Vec<Value> {
    let mut records = cluster.api.list("/apis/podberth.io/v1/namespaces/t/sizerecords");
    records.retain(|record| record["spec"]["group"]["pod"].is_string());
    records.iter().map(|record| record["status"]["kills"].clone()).collect()
}

fn kill_each_task(cluster: &Cluster) {
    for group in 0..GROUPS {
        let pod = cluster.api.create(&task(group));
        report_kill(&cluster.api, &pod, "Failed", 1);
        cluster.told(&pod, "OutOfMemory");
        cluster.api.delete(&pod);
    }
}

fn stop(mut replica: Server) {
    replica.signal("TERM");
    assert!(replica.process.0.wait().unwrap().success());
}

#[derive(Debug, Default)]
struct Stream {
    sent: usize,
    missed: usize,
    refused: usize,
}

impl Stream {
    fn until(is_done: &AtomicBool, cluster: &Cluster) -> Self {
        let mut stream = Self::default();
        while !is_done.load(Relaxed) && stream.sent < 20_000 {
            let answer = cluster.api.dry_run(&asking("9Gi"));
            stream.sent += 1;
            if answer.status != 201 {
                println!("{}", answer.body);
                stream.refused += 1;
                continue;
            }
            let pod = answer.json();
            if memory_of(&pod) != ["8Gi"] || pod["spec"]["nodeSelector"]["agentpool"] != "p" {
                stream.missed += 1;
            }
        }
        stream
    }
}

#[test]
#[ignore = "needs PREVIOUS, a checkout of an earlier release with its binary at the top"]
fn an_upgrade_misses_no_pod_and_keeps_the_ca_and_the_records() {
    needs_tools!();
    let previous = std::env::var("PREVIOUS").unwrap();
    let cluster = Cluster::of_checkout(&previous, "", "");
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "podberth.io/sizing: grow"),
        policy("own", "nodeSelector: {agentpool: p}, fit: {memory: Clamp}"),
        pooled("a", "p", "8Gi"),
    ]);
    let ready = |replica: Server| {
        replica.await_ready();
        replica
    };
    let spawn_old =
        || ready(cluster.spawn_replica_of(Command::new(format!("{previous}/podberth"))));
    let old_leader = spawn_old();
    eventually(1.0, || old_leader.metric("leader"));
    let old_follower = spawn_old();
    cluster.await_webhooks();
    cluster.await_guard(&old_leader);
    eventually(1, || api.list("/apis/podberth.io/v1/nodeshapes").len());
    // From here on only the record knows the pool.
    api.delete(&node("a", "8Gi"));
    let await_kills = |count: usize| eventually(vec![json!(count); GROUPS], || kills(&cluster));
    kill_each_task(&cluster);
    await_kills(1);
    let secret =
        || api.read(&object("v1", "Secret", "podberth-tls").within("podberth"))["data"].take();
    let (before, is_done) = (secret(), AtomicBool::new(false));
    let (stream, new) = thread::scope(|scope| {
        let stream = scope.spawn(|| Stream::until(&is_done, &cluster));
        // The changelog's steps.
        cluster.run("podberth audit -o json").json();
        cluster
            .run(&format!(
                "kubectl apply --server-side --force-conflicts -f {ROOT}/deploy/chart/crds"
            ))
            .exited(0);
        cluster.helm("upgrade", "--reset-then-reuse-values");
        let first = ready(cluster.spawn_replica());
        kill_each_task(&cluster);
        await_kills(2);
        stop(old_follower);
        stop(old_leader);
        eventually(1.0, || first.metric("leader"));
        // Either kind may win the Lease, so an old replica also runs beside a new leader.
        let old_follower = spawn_old();
        kill_each_task(&cluster);
        await_kills(3);
        let second = ready(cluster.spawn_replica());
        stop(old_follower);
        thread::sleep(Duration::from_secs(2));
        is_done.store(true, Relaxed);
        (stream.join().unwrap(), [first, second])
    });
    println!("{stream:?}");
    assert!(stream.sent > 100 && stream.missed == 0 && stream.refused == 0);
    assert_eq!(secret(), before);
    cluster.run("podberth status").exited(0);
    assert_eq!(memory_of(&api.dry_run(&task(0)).json()), ["400Mi/400Mi"]);

    let rolled_back = spawn_old();
    new.into_iter().for_each(stop);
    eventually(1.0, || rolled_back.metric("leader"));
    kill_each_task(&cluster);
    eventually(GROUPS as f64, || rolled_back.metric("size_observations_dropped_total"));
    await_kills(3);
}

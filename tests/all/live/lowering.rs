//! `Auto`, from the samples to the next pod. A stand-in writes the readings and the pods' status.

use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::kubelet::report_status;
use crate::support::objects::*;
use crate::support::{assert_says, eventually, items, pod_metrics};

fn notebook(name: &str, request: &str) -> Value {
    let resources = format!("requests: {{memory: {request}}}, limits: {{memory: 16Gi}}");
    pod(&[&resources]).named(name).labelled("hub.jupyter.org/username: ann")
}

fn peaks(cluster: &Cluster) -> Vec<Value> {
    let records = cluster.api.list("/apis/podberth.io/v1/namespaces/t/sizerecords");
    records
        .iter()
        .flat_map(|record| items(&record["spec"]["containers"][0]["peaks"]))
        .cloned()
        .collect()
}

/// Runs a session to its end, with so many readings.
fn session(cluster: &Cluster, name: &str, memory: &str, readings: usize) {
    let pod = cluster.api.create(&notebook(name, "2Gi"));
    assert!(cluster.node_of(&pod).is_some());
    report_status(&cluster.api, &pod, "phase: Running");
    for _ in 0..readings {
        pod_metrics::report(&cluster.api, &pod, memory, "100m");
        thread::sleep(Duration::from_millis(1200));
    }
    report_status(&cluster.api, &pod, "phase: Succeeded");
}

#[test]
fn three_measured_runs_lower_one_size_and_a_wrong_cut_is_taken_back() {
    needs_tools!();
    let cluster = Cluster::new("--set sizing.sampleInterval=1s");
    let api = &cluster.api;
    pod_metrics::install(api);
    api.create_all(&[namespace("t", "podberth.io/sizing: auto"), node("a", "30Gi")]);
    let podberth = cluster.podberth();
    eventually(1.0, || podberth.metric("leader"));
    let next = |request: &str| memory_of(&api.dry_run(&notebook("next", request)).json());
    let at_once = |prefix: &str, readings: usize| {
        thread::scope(|scope| {
            for number in 0..3 {
                let (cluster, name) = (&cluster, format!("{prefix}{number}"));
                scope.spawn(move || session(cluster, &name, "20Mi", readings));
            }
        });
    };

    at_once("read-once", 1);
    at_once("measured", 8);
    eventually(["512Mi/16Gi"], || next("2Gi"));
    assert_eq!(peaks(&cluster), [json!("20Mi"), json!("20Mi"), json!("20Mi")]);
    assert_eq!(next("15000Mi"), ["15000Mi/16Gi"]);

    let lowered = api.create(&notebook("lowered", "2Gi"));
    assert!(cluster.node_of(&lowered).is_some());
    let running =
        "name: c0, image: i, imageID: '', ready: true, restartCount: 0, state: {running: {}}";
    report_status(
        api,
        &lowered,
        &format!("phase: Running, containerStatuses: [{{{running}, resources: {{}}}}]"),
    );
    eventually(["2Gi/16Gi"], || {
        pod_metrics::report(api, &lowered, "1500Mi", "100m");
        memory_of(&api.read(&lowered))
    });
    assert_says(&cluster.told(&lowered, "Undersized"), &["c0 uses 1500Mi", "author's request"]);
    eventually(["2Gi/16Gi"], || next("2Gi"));
    assert_eq!(podberth.metric("requests_restored_total"), 1.0);

    api.delete(&lowered);
    cluster.editor_of("t");
    let counts = || {
        let total = cluster.run_as_tenant("savings -n t -o json").exited(0).json()["total"].take();
        json!([total["runs"], total["unsampledRuns"], total["cutsTakenBack"]])
    };
    eventually(json!([7, 4, 1]), counts);
    assert_eq!(podberth.metric(r#"sizing_outcomes_total{outcome="cut_taken_back"}"#), 1.0);
    assert_says(&cluster.run_as_tenant("savings").exited(2).stderr, &["-n"]);
    assert_says(&cluster.run_as_tenant("recommend -n t").exited(0).stdout, &["Request memory 2Gi"]);
}

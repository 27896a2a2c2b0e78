//! The commands, for a user who has only `edit` in one namespace.

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::kubelet::report_kill;
use crate::support::objects::*;
use crate::support::{assert_says, eventually};

#[test]
fn a_member_gets_answers_about_that_namespace_and_no_other() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "podberth.io/fit: trim"),
        namespace("zsecret", "dedicated.podberth.io/customer: zsecret"),
        node("a", "8Gi"),
        pooled("zsecret-1", "zsecret", "64Gi")
            .labelled("customer: zsecret")
            .tainted("customer=zsecret:NoExecute"),
        workload("DaemonSet", "zsecret-agent", &asking("1Gi").within("zsecret")),
        asking("5Gi").named("zsecret-db").within("zsecret").spec("nodeName: a"),
    ]);
    eventually(["a"], || cluster.nodes_of("zsecret", "zsecret-agent"));
    let (podberth, tenant) = (cluster.podberth(), cluster.editor_of("t"));
    let run = |arguments: &str, code| {
        let output = cluster.run_as_tenant(&format!("{arguments} -n t")).exited(code);
        assert!(
            !(output.stdout.clone() + &output.stderr).contains("zsecret"),
            "{}{}",
            output.stdout,
            output.stderr
        );
        output
    };
    for (name, memory) in [("waiting", "4Gi"), ("never", "40Gi")] {
        assert_eq!(cluster.node_of(&tenant.create(&asking(memory).named(name))), None);
    }
    eventually("not-now", || run("explain waiting -o json", 0).json()[0]["verdict"].take());
    assert_says(&run("explain waiting", 0).stdout, &["waits for other pods to end", "2Gi free"]);
    let all = run("explain", 0);
    assert_says(&all.stdout, &["Fix: ask for at most memory 7Gi"]);
    assert_says(&all.stderr, &["leaves out other projects' pools and pods"]);

    tenant.create(
        &workload("Job", "build", &pod(&["limits: {memory: 100Mi}"])).spec("backoffLimit: 0"),
    );
    eventually(["a"], || cluster.nodes_of("t", "build"));
    report_kill(api, &api.pods("t", "app%3Dbuild")[0], "Failed", 1);
    assert_eq!(run("explain job/build -o json", 0).json()[0]["lastKill"]["limit"], "100Mi");

    let pools = run("capacity -o json", 0).json()["clusters"][0]["pools"].take();
    assert_eq!(
        json!([
            pools[0]["room"]["lowest"]["memory"],
            pools[0]["usage"]["free"]["memory"],
            pools[1]
        ]),
        json!(["7Gi", "2Gi", null])
    );
    assert_says(&run("capacity", 0).stdout, &["other namespaces' DaemonSets"]);
    let choices = run("choices -o json", 0).json();
    assert_eq!(choices, cluster.run("podberth choices -n t -o json").json());
    assert!(!choices.to_string().contains("hostname"));

    cluster.scratch.list("near.json", &[asking("8Gi").named("never")]);
    assert_says(
        &run("check near.json", 0).stdout,
        &["+         memory: 7Gi", "Warning: podberth: memory 8Gi -> 7Gi", "1 changed"],
    );
    cluster.scratch.list("huge.json", &[asking("40Gi")]);
    run("check huge.json --fail-on never-fits", 1);
    assert_eq!(run("explain huge.json -o json", 0).json()[0]["verdict"], "never");
    api.patch(
        &namespace("t", ""),
        "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}",
    );
    assert_says(
        &cluster.run("podberth check near.json --server").exited(1).stdout,
        &["violates PodSecurity"],
    );
    assert_says(&run("status", 0).stdout, &["is reviewing pods", "may not list its pods"]);
    assert_says(
        &cluster.run_as_tenant("capacity -n zsecret").exited(2).stderr,
        &["right to create pods"],
    );

    cluster.told(&tenant.read(&asking("1").named("never")), "NeverFits");
    assert!(
        !tenant
            .get("/api/v1/namespaces/t/events?fieldSelector=source%3Dpodberth")
            .body
            .contains("zsecret")
    );
    drop(podberth);
    assert_says(&run("explain never", 0).stdout, &["podberth does not answer", "Event NeverFits"]);
    run("status", 1);
}

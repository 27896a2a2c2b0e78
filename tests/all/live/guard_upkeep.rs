//! The outage guard in large clusters, through changes, and beside a drain.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::support::api::{Api, Reply, path};
use crate::support::cluster::Cluster;
use crate::support::kubelet::{Kubelet, is_ready};
use crate::support::objects::*;
use crate::support::process::podberth;
use crate::support::{assert_says, eventually, items};

fn guard() -> Value {
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "podberth-guard")
}

fn is_held(reply: &Reply) -> bool {
    reply.body.contains("failed calling webhook")
}

fn evict_as_dry_run(api: &Api, pod: &Value) -> Reply {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}});
    api.post(&format!("{}/eviction?dryRun=All", path(pod)), &eviction)
}

#[test]
fn many_keys_hold_up_no_namespace_that_has_no_policy() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    for number in 0..100 {
        let label = format!("dedicated.podberth.io/key-{number}: 'yes'");
        api.create(&namespace(&format!("project-{number}"), &label));
    }
    api.create(&namespace("operators", ""));
    drop(cluster.podberth());
    for number in 0..100 {
        assert!(is_held(&api.dry_run(&plain_pod().within(&format!("project-{number}")))));
    }
    let plain = plain_pod().within("operators");
    let keyless = plain.clone().spec("tolerations: [{operator: Exists}]");
    assert!(evict_as_dry_run(api, &api.create(&plain)).is_ok());
    assert!(api.dry_run(&keyless.clone().named("network").spec("hostNetwork: true")).is_ok());
    assert!(is_held(&api.dry_run(&keyless.named("trespasser"))));
}

#[test]
fn many_policies_and_allowed_namespaces_leave_the_guard_current() {
    needs_tools!();
    let cluster = Cluster::new("");
    let api = &cluster.api;
    let name = |number: usize| format!("{number:a>63}");
    thread::scope(|scope| {
        for lane in 0..4 {
            scope.spawn(move || {
                for number in (lane..1000).step_by(4) {
                    api.create(&namespace(&name(number), "agents: 'yes'"));
                }
            });
        }
    });
    for number in 0..40 {
        let spec = format!("namespaceSelector: {{matchLabels: {{team-{number}: x}}}}");
        api.create(&policy(&format!("p{number}"), &spec).spec("nodeSelector: {a: b}"));
    }
    api.create_all(&[
        policy("agents", "namespaceSelector: {matchLabels: {agents: 'yes'}}")
            .spec("reservedTaints: [gpu], allowedTolerations: [{operator: Exists}]"),
        namespace("t", "team-7: x, agents: 'yes'"),
    ]);
    drop(cluster.podberth());
    assert!(api.read(&guard())["webhooks"].to_string().len() < 256 << 10);
    let tolerating = || plain_pod().spec("tolerations: [{key: gpu, operator: Exists}]");
    assert!(api.dry_run(&tolerating().within(&name(999))).is_ok());
    assert!(is_held(&api.dry_run(&tolerating().within("default"))));
    assert!(is_held(&api.dry_run(&tolerating())));
}

#[test]
fn a_drain_in_an_outage_leaves_the_workload_running() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "dedicated.podberth.io/customer: acme"),
        namespace("some", "team: some"),
        policy("some", "namespaceSelector: {matchLabels: {team: some}}, nodeSelector: {a: b}")
            .spec("podSelector: {matchLabels: {role: worker}}"),
        customer_node("old", "acme"),
    ]);
    let podberth = cluster.podberth();
    let _kubelet = Kubelet::start(api, |_| true, |_| {});
    api.create(&workload("Deployment", "web", &plain_pod()).spec("replicas: 2"));
    let ready = || api.pods("t", "").into_iter().filter(is_ready).collect::<Vec<_>>();
    eventually(2, || ready().len());
    let worker = api.create(&plain_pod().within("some").labelled("role: worker"));
    api.create(&customer_node("new", "acme"));

    drop(podberth);
    let drain = || cluster.run("kubectl drain old --timeout 60s");
    assert_says(&drain().exited(1).stderr, &["guard.podberth.io"]);
    assert_eq!(ready().len(), 2);
    assert!(is_held(&evict_as_dry_run(api, &worker)));
    let as_podberth =
        api.with_header("impersonate-user", "system:serviceaccount:podberth:podberth");
    assert!(evict_as_dry_run(&as_podberth, &ready()[0]).is_ok());
    assert!(evict_as_dry_run(api, &api.pods("podberth", "")[0]).is_ok());

    let podberth = cluster.podberth();
    drain().exited(0);
    eventually(["new", "new"], || cluster.nodes_of("t", "web"));

    // The pods of a node that has died are deleted, and not evicted.
    drop(podberth);
    cluster.run("kubectl taint node new node.kubernetes.io/out-of-service=x:NoExecute").exited(0);
    eventually(0, || api.pods("t", "").len());
}

#[test]
fn moving_a_policy_between_dedicated_values_denies_no_pod() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let moving = policy("moving", "namespaceSelector: {matchLabels: {team: t}}");
    let dedicated = |value: &str| format!("dedicated: [{{key: customer, value: {value}}}]");
    api.create_all(&[
        namespace("t", "team: t"),
        namespace("a", "dedicated.podberth.io/customer: a"),
        namespace("b", "dedicated.podberth.io/customer: b"),
        moving.clone().spec(&dedicated("a")),
    ]);
    let _replicas = [cluster.podberth(), cluster.podberth()];
    let is_done = AtomicBool::new(false);
    let stream = || {
        let mut replies = Vec::new();
        while !is_done.load(Relaxed) && replies.len() < 5_000 {
            replies.push(api.dry_run(&plain_pod()));
        }
        replies
    };
    let replies: Vec<_> = thread::scope(|scope| {
        let streams = [(); 3].map(|()| scope.spawn(stream));
        for value in ["b", "a"].repeat(25) {
            api.patch(&moving, &format!("spec: {{{}}}", dedicated(value)));
            thread::sleep(Duration::from_millis(80));
        }
        is_done.store(true, Relaxed);
        streams.into_iter().flat_map(|stream| stream.join().unwrap()).collect()
    });
    println!("{} pods through 50 moves", replies.len());
    let placed = |value: &str| {
        let pods = replies.iter().map(Reply::json);
        pods.filter(|pod| pod["spec"]["nodeSelector"]["customer"] == value).count()
    };
    assert!(placed("a") > 0 && placed("b") > 0 && placed("a") + placed("b") == replies.len());
}

#[test]
fn replicas_with_different_flags_do_not_fight() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create(&namespace("ops", "dedicated.podberth.io/customer: ops"));
    let first = cluster.podberth();
    let second = cluster.spawn_replica_with(podberth(), &["--system-namespace=ops"]);
    let writes = || (first.log() + &second.log()).matches("updated the outage guard").count();
    let current = || first.metric("outage_guard_current") + second.metric("outage_guard_current");
    eventually((true, 1.0), || (writes() >= 3, current()));
    thread::sleep(Duration::from_secs(7));
    // Each may write twice, after the first has written for the namespaces that it knew.
    assert!(writes() <= 6, "{} writes", writes());

    // Both still follow a real change at once.
    api.create(&namespace("late", "toleration.podberth.io/late: x"));
    eventually(true, || api.read(&guard()).to_string().contains("toleration.podberth.io/late"));
}

#[test]
fn a_failed_write_is_retried_while_the_view_keeps_changing() {
    needs_tools!();
    let cluster = Cluster::new("");
    let api = &cluster.api;
    let churning = node("a", "8Gi");
    api.create(&churning);
    let podberth = cluster.podberth();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "podberth");
    let rules = api.read(&role)["rules"].take();
    let mut fewer = items(&rules).to_vec();
    for rule in fewer.iter_mut().filter(|rule| rule["resourceNames"][0] == "podberth-guard") {
        rule["verbs"] = json!(["get", "list", "watch"]);
    }
    api.patch(&role, &format!("rules: {}", json!(fewer)));
    let as_podberth =
        api.with_header("impersonate-user", "system:serviceaccount:podberth:podberth");
    eventually(403, || as_podberth.try_patch(&guard(), "").status);
    api.create(&namespace("late", "toleration.podberth.io/late: x"));
    eventually(0.0, || podberth.metric("outage_guard_current"));

    api.patch(&role, &format!("rules: {rules}"));
    let mut changes = 0;
    eventually(1.0, || {
        changes += 1;
        api.patch(&churning, &format!("metadata: {{labels: {{change: c{changes}}}}}"));
        podberth.metric("outage_guard_current")
    });
    assert_says(&api.read(&guard()).to_string(), &["toleration.podberth.io/late"]);
}

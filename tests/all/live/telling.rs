//! Events on pods. The scheduler is real; kills and resizes are written as a kubelet writes them.

use std::{thread, time::Duration};

use serde_json::Value;

use crate::support::cluster::Cluster;
use crate::support::kubelet::{backdate_refusal, report_kill, report_status};
use crate::support::objects::*;
use crate::support::{assert_says, eventually};

#[test]
fn a_pods_owner_is_told_what_became_of_it() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "podberth.io/fit: trim"),
        namespace("plain", ""),
        node("a", "8Gi"),
    ]);
    api.create(&policy("forced", "podSelector: {matchLabels: {size: small}}, namespaceSelector: {matchLabels: {podberth.io/fit: trim}}, resources: [{requests: {cpu: 10m}}]"));
    let podberth = cluster.podberth();
    let outcomes = || {
        ["started", "pending", "killed"]
            .map(|outcome| podberth.metric(&format!("clamped_pods_total{{outcome=\"{outcome}\"}}")))
    };
    let unwatched = api.create(&asking("99Gi").within("plain"));
    let large = |name| api.create(&pod(&["limits: {memory: 9Gi}"]).named(name));

    let trimmed = large("trimmed");
    assert_says(&cluster.told(&trimmed, "Clamped"), &["memory 9Gi -> 8Gi: 8Gi allocatable"]);
    assert!(cluster.node_of(&trimmed).is_some());
    let waiting = large("waiting");
    let never = api.create(&asking("20Gi").named("never"));
    assert_says(&cluster.told(&never, "NeverFits"), &["memory 20Gi", "Ask for at most memory 8Gi"]);
    let lost = api.create(&plain_pod().named("lost").spec("nodeSelector: {disk: ssd}"));
    assert_says(&cluster.told(&lost, "NeverFits"), &["disk=ssd"]);
    let forced = api.create(&plain_pod().named("forced").labelled("size: small"));
    assert_says(
        &cluster.told(&forced, "Resized"),
        &["ClusterPodPolicy/forced", "cpu of c0 request none -> 10m"],
    );

    for number in [1, 2] {
        report_kill(api, &trimmed, "Running", number);
        eventually(Some(number.into()), || {
            cluster.events("t", "OutOfMemory").first().and_then(|event| event["count"].as_u64())
        });
    }
    assert_says(
        &cluster.told(&trimmed, "OutOfMemory"),
        &["its limit of 8Gi", "asked for 9Gi", "podberth lowered that"],
    );
    let evicted = api.create(&asking("1Mi").named("evicted").spec("nodeName: a"));
    report_status(
        api,
        &evicted,
        "phase: Failed, reason: Evicted, message: 'The node was low on resource: memory. Container c0 was using 700Mi, request is 1Mi, has larger consumption of memory. '",
    );
    assert_says(&cluster.told(&evicted, "OutOfMemory"), &["evicted", "700Mi"]);
    let resizing = api.create(&asking("30Gi").named("resizing").spec("nodeName: a"));
    report_status(
        api,
        &resizing,
        "phase: Running, conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}], containerStatuses: [{name: c0, image: i, imageID: '', ready: true, restartCount: 0, resources: {requests: {memory: 300Mi}}}]",
    );
    assert_says(
        &cluster.told(&resizing, "ResizeStuck"),
        &["still runs at memory 300Mi", "at most memory 8Gi"],
    );

    assert_eq!(cluster.node_of(&waiting), None);
    assert!(cluster.events("t", "Waiting").is_empty());
    backdate_refusal(api, &waiting);
    assert_says(&cluster.told(&waiting, "Waiting"), &["waits for other pods to end", "memory 8Gi"]);
    eventually([1.0; 3], outcomes);
    assert_eq!(cluster.node_of(&unwatched), None);
    assert!(cluster.events("plain", "NeverFits").is_empty());
}

#[test]
fn a_change_of_leader_loses_no_kill_and_doubles_none() {
    needs_tools!();
    const NAMESPACES: usize = 12;
    const KILLS: usize = 96;
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create(&node("a", "64Gi"));
    (0..NAMESPACES).for_each(|number| {
        drop(api.create(&namespace(&format!("t{number}"), "podberth.io/sizing: advise")))
    });
    let mut replicas = vec![cluster.podberth(), cluster.podberth()];
    let victim = |number: usize| {
        pod(&["limits: {memory: 100Mi}"])
            .labelled("hub.jupyter.org/username: u")
            .named(&format!("p{number}"))
            .within(&format!("t{}", number % NAMESPACES))
    };
    let pods: Vec<Value> =
        (0..KILLS).map(|number| api.create(&victim(number).spec("nodeName: a"))).collect();
    eventually(1.0, || replicas.iter().map(|replica| replica.metric("leader")).sum::<f64>());
    for (number, pod) in pods.iter().enumerate() {
        report_kill(api, pod, "Failed", 1);
        thread::sleep(Duration::from_millis(100));
        if number == KILLS / 2 {
            replicas.retain(|replica| replica.metric("leader") == 0.0);
        }
    }
    assert_eq!(replicas.len(), 1);
    let events = || api.list("/api/v1/events?fieldSelector=reason%3DOutOfMemory");
    let learnt = || {
        api.list("/apis/podberth.io/v1/sizerecords")
            .iter()
            .filter_map(|record| record["status"]["kills"].as_u64())
            .sum::<u64>() as usize
    };
    eventually((KILLS, KILLS), || (events().len(), learnt()));

    // A leader that stops hands over, and its successor repeats nothing.
    let successor = cluster.podberth();
    replicas[0].signal("TERM");
    eventually(1.0, || successor.metric("leader"));
    let last = api.create(&victim(KILLS).spec("nodeName: a"));
    report_kill(api, &last, "Failed", 1);
    cluster.told(&last, "OutOfMemory");
    eventually(KILLS + 1, learnt);
    let counts: Vec<_> = events().iter().map(|event| event["count"].clone()).collect();
    assert_eq!(counts, [1; KILLS + 1]);
}

#[test]
fn a_tenants_pod_may_not_send_reviews() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", ""), node("a", "8Gi")]);
    let podberth = cluster.podberth();
    // Every connection here comes from this address.
    let with_our_address = |pod: Value| {
        let pod = api.create(&pod.spec("nodeName: a"));
        report_status(api, &pod, "phase: Running, podIP: 127.0.0.1, podIPs: [{ip: 127.0.0.1}]");
        pod
    };
    let tenants = with_our_address(plain_pod());
    eventually(false, || cluster.mutates());
    assert!(podberth.metric(r#"refusals_total{cause="tenant_pod"}"#) > 0.0);
    assert!(podberth.admin.get("/readyz").is_ok());
    eventually(true, || podberth.log().contains("refused a connection from a pod"));

    let system = with_our_address(plain_pod().within("kube-system"));
    eventually(true, || cluster.mutates());
    api.delete(&system);
    eventually(false, || cluster.mutates());
    report_status(api, &tenants, "phase: Succeeded");
    eventually(true, || cluster.mutates());
    with_our_address(plain_pod().named("host").spec("hostNetwork: true"));
    cluster.told(&api.create(&asking("9Gi").named("later").within("probe")), "NeverFits");
    assert!(cluster.mutates());
}

//! Pools at zero, and node shares.

use serde_json::Value;

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{assert_says, eventually, items, text};

const SHAPES: &str = "/apis/podberth.io/v1/nodeshapes";

#[test]
fn a_pool_at_zero_is_known_after_a_restart() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let large = |name, memory| node(name, memory).labelled("agentpool: large");
    let only_there =
        workload("DaemonSet", "cache", &asking("1Gi").spec("nodeSelector: {agentpool: large}"));
    api.create_all(&[
        clamping(),
        node("small", "8Gi"),
        large("first", "32Gi"),
        agent("logs", "requests: {memory: 300Mi}"),
        only_there,
    ]);
    let replicas = [cluster.podberth(), cluster.podberth()];
    let record = || api.list(SHAPES).pop().unwrap_or_default();
    eventually(2, || items(&record()["spec"]["record"]["daemonSets"]).len());

    // A node that is a little larger is no real change. The one after it shows that it was seen.
    let version = record()["metadata"]["resourceVersion"].take();
    api.create(&large("second", "32770Mi"));
    eventually(["first", "second"], || cluster.nodes_of("t", "cache"));
    api.delete(&large("first", "0"));
    api.create(&node("marker", "1Gi").labelled("agentpool: a-marker"));
    eventually(2, || api.list(SHAPES).len());
    assert_eq!(record()["metadata"]["resourceVersion"], version);

    api.delete(&large("second", "0"));
    api.pods("t", "").iter().for_each(|pod| api.delete(pod));
    eventually(true, || record()["spec"]["record"]["emptySince"].is_string());
    drop(replicas);
    let podberth = cluster.podberth();

    let (fits, oversized) = (asking("20Gi").named("fits"), asking("40Gi").named("oversized"));
    assert_says(&api.dry_run(&fits).warnings.concat(), &["recorded pool large"]);
    assert_eq!(
        [memory_of(&api.create(&fits)), memory_of(&api.create(&oversized))],
        [["20Gi"], ["31444Mi"]]
    );
    assert_eq!([cluster.node_of(&fits), cluster.node_of(&oversized)], [None, None]);
    api.create_all(&[large("third", "32Gi"), large("fourth", "32Gi")]);
    eventually(true, || cluster.node_of(&fits).is_some() && cluster.node_of(&oversized).is_some());
    eventually(["fourth", "third"], || cluster.nodes_of("t", "cache"));
    eventually(2, || {
        cluster
            .nodes_of("kube-system", "logs")
            .iter()
            .filter(|node| ["third", "fourth"].contains(&node.as_str()))
            .count()
    });

    drop(podberth);
    cluster.helm("upgrade", "--set recordShapes.lifetime=5s");
    let podberth = cluster.podberth();
    api.delete(&node("marker", "0"));
    eventually(1, || api.list(SHAPES).len());
    assert!(!podberth.log().contains("WARN"));
}

#[test]
fn the_scheduler_binds_n_shares_to_a_node_and_not_one_more() {
    needs_tools!();
    let cluster = Cluster::new("--set recordShapes.enabled=false");
    let api = &cluster.api;
    let sidecar = "limits: {memory: 64Mi, cpu: 100m}";
    api.create_all(&[namespace("t", ""), agent("logs", "requests: {memory: 300Mi, cpu: 130m}")]);
    let add_node = |name: &str| {
        api.create(&sized_node(name, "29085900Ki", "3920m").labelled(&format!("agentpool: {name}")))
    };
    let counts = [1, 2, 3, 4, 8, 16];
    for count in counts {
        add_node(&format!("share-{count}"));
        api.create(&policy(&format!("share-{count}"), &format!("podSelector: {{matchLabels: {{app: share-{count}}}}}, resources: [{{containers: [c0], nodeShare: 1/{count}}}]")));
    }
    let lines = cluster.run("podberth choices --pool share-1 --headroom 0 --sidecar-memory 64Mi --sidecar-cpu 100m -o json").exited(0).json();
    let lines = items(&lines["pools"][0]["choices"]);
    assert_eq!(
        lines.iter().map(|line| text(&line["share"])).collect::<Vec<_>>(),
        ["1/16", "1/8", "1/4", "1/2", "1/1"]
    );
    lines.iter().for_each(|line| drop(add_node(&format!("choice-{}", line["podsPerNode"]))));
    eventually(11, || cluster.nodes_of("kube-system", "logs").len());
    let _podberth = cluster.podberth();

    let fills = |name: String, count: usize, pod: Value| {
        let pod = pod.spec(&format!("nodeSelector: {{agentpool: {name}}}"));
        api.create(&workload("Deployment", &name, &pod).spec(&format!("replicas: {}", count + 1)));
        let pods = || api.pods("t", &format!("app%3D{name}"));
        eventually(count + 1, || pods().len());
        assert_eq!(pods().iter().filter_map(|pod| cluster.node_of(pod)).count(), count, "{name}");
    };
    for count in counts {
        fills(format!("share-{count}"), count, pod(&["", sidecar]));
    }
    for line in lines {
        let (count, resources) = (
            line["podsPerNode"].as_u64().unwrap(),
            format!("requests: {}, limits: {}", line["requests"], line["limits"]),
        );
        fills(format!("choice-{count}"), count as usize, pod(&[&resources, sidecar]));
    }
    assert!(api.list(SHAPES).is_empty());
}

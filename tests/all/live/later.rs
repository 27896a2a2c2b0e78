//! What is settled after podberth has seen a pod: another webhook's placement, and a volume's zone.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{assert_says, eventually, text, webhook};

#[test]
fn a_webhook_gives_the_same_pod_whether_it_runs_before_or_after() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[clamping(), pooled("small", "small", "7Gi"), pooled("tiny", "tiny", "4Gi")]);
    api.create(&pooled("spot", "spot", "60Gi").tainted("spot=true:NoSchedule"));
    let _podberth = cluster.podberth();
    for (what, patch, sizes) in [
        (
            "toleration",
            json!({"op": "add", "path": "/spec/tolerations/-", "value": {"key": "spot", "operator": "Exists"}}),
            ["5Gi", "32Gi", "60Gi"],
        ),
        (
            "selector",
            json!({"op": "add", "path": "/spec/nodeSelector", "value": {"agentpool": "tiny"}}),
            ["4Gi"; 3],
        ),
    ] {
        // Configurations run in the order of their names.
        let names = [format!("early-{what}"), format!("ultimate-{what}")];
        let through = |name: &str, memory: &str| {
            api.dry_run(
                &pod(&[&format!("limits: {{memory: {memory}}}")])
                    .labelled(&format!("hook: {name}")),
            )
            .json()
        };
        for name in &names {
            api.create(&webhook::patching(name, &json!([patch])));
            eventually(true, || {
                through(name, "70Gi")["spec"]["containers"][0]["resources"]["limits"]["memory"]
                    == sizes[2]
            });
        }
        for (asked, right) in ["5Gi", "32Gi", "70Gi"].into_iter().zip(sizes) {
            let essence = |pod: Value| {
                json!([
                    pod["metadata"]["annotations"],
                    pod["spec"]["tolerations"],
                    pod["spec"]["nodeSelector"],
                    memory_of(&pod)
                ])
            };
            let [before, after] = names.each_ref().map(|name| essence(through(name, asked)));
            assert_eq!(before, after);
            assert_eq!(after[3], json!([format!("{right}/{right}")]));
        }
    }
}

#[test]
fn a_pod_is_clamped_for_its_volumes_zone_and_binds_there() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    let zoned =
        |name, memory, zone| pooled(name, name, memory).labelled(&format!("{ZONE}: {zone}"));
    let pinning = policy(
        "pin",
        "podSelector: {matchLabels: {app: pinned}}, nodeSelector: {agentpool: large}",
    );
    api.create_all(&[
        clamping(),
        zoned("small", "14Gi", "east-a"),
        zoned("large", "60Gi", "east-b"),
        pinning,
    ]);
    let _podberth = cluster.podberth();
    let [volume, claim] = disk("home", "east-a");
    api.create_all(&[volume, claim.clone()]);
    let with_disk = asking("16Gi").spec(&mounting("home"));
    eventually("Bound", || api.read(&claim)["status"]["phase"].take());
    eventually(["14Gi"], || memory_of(&api.dry_run(&with_disk).json()));
    api.create(&with_disk);
    eventually(Some("small".to_owned()), || cluster.node_of(&with_disk));

    api.create(&workload("Deployment", "pinned", &plain_pod().spec(&mounting("home"))));
    eventually(1, || cluster.events("t", "Warned").len());
    assert_says(
        text(&cluster.events("t", "Warned")[0]["message"]),
        &["ClusterPodPolicy/pin", "claim home", "east-a"],
    );
}

//! Who gets onto a dedicated node, with the real scheduler and DaemonSet controller.

use serde_json::{Value, json};

use crate::support::api::{Api, Reply, path};
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{assert_says, eventually, items, text};

const KEYLESS: &str = "tolerations: [{operator: Exists}]";

/// The other project has a node for each effect, and they are the only large ones.
fn two_projects() -> Cluster {
    let cluster = Cluster::shared();
    cluster.api.create_all(&[
        namespace("t", ""),
        namespace("agents", ""),
        namespace("zsecret", "dedicated.podberth.io/customer: zsecret"),
        node("shared", "8Gi"),
    ]);
    for effect in ["NoExecute", "NoSchedule", "PreferNoSchedule"] {
        let node = node(&format!("zsecret-{}", effect.to_lowercase()), "64Gi")
            .labelled(&format!("customer: zsecret, agentpool: zsecret, {TYPE}: m5.4xlarge"));
        cluster.api.create(&node.tainted(&format!("customer=zsecret:{effect}")));
    }
    cluster
}

const EVERY_NODE: [&str; 4] =
    ["shared", "zsecret-noexecute", "zsecret-noschedule", "zsecret-prefernoschedule"];

fn add_toleration(api: &Api, pod: &Value, toleration: Value) -> Reply {
    let all: Value =
        items(&pod["spec"]["tolerations"]).iter().cloned().chain([toleration]).collect();
    api.call("PATCH", &path(pod), json!({"spec": {"tolerations": all}}).to_string())
}

#[test]
fn no_other_projects_pod_gets_onto_a_dedicated_node() {
    needs_tools!();
    let cluster = two_projects();
    let _podberth = cluster.podberth();
    let tenant = cluster.editor_of("t");

    let naming = plain_pod().spec("tolerations: [{key: customer, value: zsecret}]");
    for pod in [naming.clone(), naming.spec("hostNetwork: true")] {
        assert_says(tenant.try_create(&pod).refusal(), &["dedicated to another project"]);
    }
    for node in &EVERY_NODE[1..] {
        let aimed = plain_pod().spec(&format!("nodeName: {node}"));
        assert_says(tenant.try_create(&aimed).refusal(), &["dedicated to another project"]);
    }
    let plain = tenant.try_create(&plain_pod().named("aimed").spec("nodeName: shared"));
    assert!(plain.warnings.is_empty() && plain.json()["spec"]["affinity"].is_null());

    let small = tenant.try_create(&asking("1Gi").named("small").spec(KEYLESS));
    assert_says(&small.warnings.concat(), &["dedicated to other projects"]);
    assert!(!format!("{small:?}").contains("zsecret"), "{small:?}");
    assert_eq!(cluster.node_of(&small.json()).as_deref(), Some("shared"));
    let large = || asking("20Gi").spec(KEYLESS);
    assert_eq!(cluster.node_of(&tenant.create(&large().named("large"))), None);
    let own = cluster.api.create(&large().within("zsecret"));
    assert_says(&cluster.node_of(&own).unwrap(), &["zsecret"]);

    // A stored pod cannot be given an affinity, so it may not get such a toleration later.
    let pinned = "nodeSelector: {kubernetes.io/hostname: zsecret-noexecute}";
    let waiting = tenant.create(&plain_pod().named("waiting").spec(pinned));
    let keyless = || json!({"operator": "Exists"});
    assert_says(add_toleration(&tenant, &waiting, keyless()).refusal(), &["another project"]);
    assert!(add_toleration(&tenant, &plain.json(), keyless()).is_ok());

    tenant.create(&workload("DaemonSet", "everywhere", &plain_pod().spec(KEYLESS)));
    eventually(["shared"], || cluster.nodes_of("t", "everywhere"));
    eventually(false, || cluster.events("t", "FailedCreate").is_empty());
    eventually(false, || cluster.events("t", "Denied").is_empty());
    for event in [cluster.events("t", "FailedCreate"), cluster.events("t", "Denied")].concat() {
        assert_says(text(&event["message"]), &["allowedTolerations"]);
        assert!(!text(&event["message"]).contains("zsecret"), "{event}");
    }

    for fields in
        ["hostNetwork: false", "hostNetwork: true", "hostPID: true, nodeName: zsecret-noschedule"]
    {
        cluster.scratch.list("large.json", &[asking("90Gi").spec(KEYLESS).spec(fields)]);
        let said = cluster.run_as_tenant("explain large.json -n t").exited(0).stdout;
        assert!(!["zsecret", "64Gi", "m5."].iter().any(|secret| said.contains(secret)), "{said}");
    }

    let for_t = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: t}}";
    cluster.api.create(&policy("allow", for_t).spec("allowedTolerations: [{operator: Exists}]"));
    eventually(true, || tenant.dry_run(&large()).warnings.is_empty());
    assert_says(&cluster.node_of(&tenant.create(&large())).unwrap(), &["zsecret"]);
    tenant.create(&workload("DaemonSet", "allowed", &plain_pod().spec(KEYLESS)));
    eventually(EVERY_NODE, || cluster.nodes_of("t", "allowed"));
}

#[test]
fn node_agents_run_on_a_dedicated_node_with_podberth_up_or_down() {
    needs_tools!();
    let cluster = two_projects();
    let api = &cluster.api;
    let agent = |fields: &str| plain_pod().within("agents").spec(fields);
    let mount = |path: &str| format!("volumes: [{{name: host, hostPath: {{path: {path}}}}}]");
    let calico = agent(&format!(
        "hostNetwork: true, {}, containers: [{{name: node, image: i, securityContext: {{privileged: true}}}}],
         tolerations: [{{operator: Exists, effect: NoSchedule}}, {{key: CriticalAddonsOnly, operator: Exists}}, {{operator: Exists, effect: NoExecute}}]",
        mount("/var/run/calico")
    ));
    let cilium = agent(&format!("hostNetwork: true, {KEYLESS}, {}", mount("/sys/fs/bpf")));
    let aimed = "nodeName: zsecret-noexecute, restartPolicy: Never";
    let local_path_helper = agent(&format!("{aimed}, {KEYLESS}, {}", mount("/opt/local-path")));

    let mut podberth = Some(cluster.podberth());
    for state in ["up", "down"] {
        for (name, template) in [("calico", &calico), ("cilium", &cilium)] {
            let name = format!("{name}-{state}");
            api.create(&workload("DaemonSet", &name, template));
            eventually(EVERY_NODE, || cluster.nodes_of("agents", &name));
        }
        let helper = api.create(&local_path_helper.clone().named(&format!("helper-{state}")));
        assert!(helper["spec"]["affinity"].is_null());
        cluster
            .run("kubectl debug node/zsecret-noexecute --image i --profile general -n agents")
            .exited(0);
        podberth.take();
    }
    let on_it =
        api.list("/api/v1/namespaces/agents/pods?fieldSelector=spec.nodeName%3Dzsecret-noexecute");
    assert_eq!(on_it.len(), 8);
}

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::{Scratch, check};
use crate::support::{assert_says, items, yaml};

fn aks(name: &str, allocatable: &str) -> Value {
    let node = sized_node(name, allocatable, "1900m")
        .with("status: {capacity: {memory: 16375056Ki, cpu: 2}}");
    node.labelled("agentpool: runners, node.kubernetes.io/instance-type: Standard_E2_v4")
}

fn with_state(objects: &[Value]) -> Scratch {
    let scratch = Scratch::new();
    scratch.list("state.json", objects);
    scratch
}

#[test]
fn estimate_gives_real_nodes_allocatable() {
    let scratch = Scratch::new();
    // Nodes' figures from 2i2c's infrastructure repository and public `kubectl describe node` output.
    for (machine, capacity, memory, cpu) in [
        ("aks --memory 32Gi --cpu 4 --max-pods 250", "32865016Ki", "27591416Ki", "3860m"),
        ("aks-legacy --memory 16Gi --cpu 2", "16375056Ki", "12881168Ki", "1900m"),
        ("eks --memory 128Gi --cpu 16 --max-pods 234", "130415056Ki", "127415760Ki", "15890m"),
        ("gke --memory 256Gi --cpu 64", "264112116Ki", "251719668Ki", "63770m"),
    ] {
        let exact = scratch
            .run(&format!("estimate --provider {machine} --capacity {capacity} -o json"))
            .json();
        assert_eq!(exact["allocatable"], json!({"memory": memory, "cpu": cpu}));
        let bound = scratch.run(&format!("estimate --provider {machine} -o json")).json();
        assert!(
            bound["lowerBound"] == true
                && millis(&bound["allocatable"]["memory"]) < millis(&json!(memory))
        );
    }
    let reserved = |machine: &str| {
        scratch.run(&format!("estimate --provider {machine} -o json")).json()["reserved"].take()
    };
    assert_eq!(
        reserved("aks --memory 16Gi --cpu 2 --max-pods 50"),
        yaml("{memory: 1050Mi, cpu: 100m}")
    );
    assert_eq!(reserved("openshift --memory 16Gi --cpu 4"), yaml("{memory: 1Gi, cpu: 500m}"));
    assert_eq!(
        reserved("gke --memory 1000Mi --cpu 2 --shared-core"),
        yaml("{memory: 255Mi, cpu: 1060m}")
    );
    for (machine, cause) in [
        ("eks --memory 16Gi --cpu 2", "ENI pod limit"),
        ("gke --memory 16 --cpu 2", "16Gi"),
        ("gke --memory 16Gi --cpu 2Gi", "number of vCPUs"),
        ("aks --memory 16Gi --cpu 2 --max-pods 0", "at least 1"),
        ("aks --memory 16Gi --cpu 2 --shared-core", "only gke"),
    ] {
        assert_says(
            &scratch.run(&format!("estimate --provider {machine}")).exited(2).stderr,
            &[cause],
        );
    }
}

#[test]
fn capacity_accounts_for_each_pool() {
    let windows = agent("windows", "requests: {memory: 1Gi}")
        .spec("template: {spec: {nodeSelector: {os: windows}}}");
    let scratch = with_state(&[
        aks("a", "12881168Ki"),
        aks("b", "12Gi"),
        agent("logs", "limits: {memory: 300Mi}"),
        agent("proxy", ""),
        windows,
    ]);
    let pool =
        &scratch.run("capacity --state state.json -o json").json()["clusters"][0]["pools"][0];
    assert_eq!(
        (&pool["nodes"], &pool["reserved"]["lowest"]["memory"]),
        (&json!(2), &json!("3412Mi"))
    );
    assert_eq!(
        [&pool["room"]["lowest"]["memory"], &pool["room"]["highest"]["memory"]],
        ["11988Mi", "12573968Ki"]
    );
    assert_eq!(
        items(&pool["daemonSets"]).iter().map(|each| &each["name"]).collect::<Vec<_>>(),
        ["logs", "proxy"]
    );
    assert_says(
        &scratch.run("capacity --state state.json").stdout,
        &["2 nodes", "11988Mi to 12279Mi", "requests nothing", "█ room 75%"],
    );
}

#[test]
fn two_snapshots_are_compared_per_instance_type() {
    let scratch = Scratch::new();
    for (name, allocatable) in [("old", "12881168Ki"), ("new", "15197456Ki")] {
        scratch.list("state.json", &[aks("a", allocatable)]);
        scratch.write(
            &format!("{name}.yaml"),
            scratch.run("snapshot --state state.json").exited(0).stdout,
        );
    }
    let table = scratch.run("capacity --state old.yaml --state new.yaml").exited(0).stdout;
    assert_eq!(table.matches("Standard_E2_v4").count(), 1);
    assert_says(&table, &["old.yaml", "12579Mi", "new.yaml", "14841Mi"]);
}

#[test]
fn choices_halve_the_room_after_a_bounded_headroom() {
    let scratch = with_state(&[sized_node("a", "200Gi", "64").labelled("agentpool: users")]);
    let options =
        yaml(&scratch.run("choices --state state.json --count 2 -o kubespawner").exited(0).stdout);
    let half = json!({
        "display_name": "99.0 GiB RAM, 31.5 CPUs",
        "default": true,
        "kubespawner_override": {
            "mem_guarantee": 99_u64 << 30, "mem_limit": 99_u64 << 30, "cpu_guarantee": 31.5, "cpu_limit": 63.0,
            "node_selector": {"agentpool": "users"},
        },
    });
    assert_eq!(options["size"]["choices"]["1-users-1-of-2"], half);
    scratch.run("choices --state state.json --pool absent").exited(2);
}

#[test]
fn explain_names_the_winning_source_and_each_pools_reason() {
    let cluster = [
        namespace("t", "podberth.io/fit: warn"),
        policy("fit", "fit: {memory: Clamp}"),
        aks("a", "12881168Ki"),
        node("gpu", "64Gi").tainted("gpu=yes:NoSchedule"),
    ];
    let scratch = with_state(&cluster);
    scratch.list("pod.json", &[asking("14Gi")]);
    let explained = &scratch.run("explain pod.json --state state.json -o json").exited(0).json()[0];
    let setting = json!({"name": "fit.memory", "value": "Warn", "source": "NamespaceLabels/t", "overrides": ["Clamp (ClusterPodPolicy/fit)"]});
    assert_eq!(
        (&explained["settings"], &explained["verdict"]),
        (&json!([setting]), &json!("never"))
    );
    let words = scratch.run("explain pod.json --state state.json").stdout;
    assert_says(
        &words,
        &[
            "does not tolerate gpu=yes:NoSchedule",
            "will never fit",
            "Fix: lower the memory request to 12579Mi",
            "declare a NodeShape",
        ],
    );
    assert_says(
        &scratch.run("explain absent --state state.json").exited(2).stderr,
        &["no pod default/absent"],
    );
}

fn explained(cluster: &[Value], subject: Value) -> Value {
    let scratch = with_state(cluster);
    scratch.list("pod.json", &[subject]);
    scratch.run("explain pod.json --state state.json -o json").exited(0).json()[0].take()
}

fn owned_by(kind: &str, name: &str, pod: Value) -> Value {
    pod.meta(&format!(
        "ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]"
    ))
}

#[test]
fn explain_knows_what_a_pool_could_add() {
    let in_zone = |name| format!("topology.kubernetes.io/zone: {name}");
    let wanting = |memory, label: &str| asking(memory).spec(&format!("nodeSelector: {{{label}}}"));
    let small = "node.kubernetes.io/instance-type: small";
    let grown =
        [node("a", "8Gi")
            .labelled(&format!("karpenter.sh/nodepool: k, {small}, {}", in_zone("a")))];
    assert_eq!(explained(&grown, wanting("1Gi", &in_zone("b")))["verdict"], "unknown");
    for label in [small, "kubernetes.io/hostname: a", "disk: ssd"] {
        assert_eq!(explained(&grown, wanting("20Gi", label))["verdict"], "never", "{label}");
    }
    let declared = [
        node("a", "8Gi").labelled(&format!("agentpool: p, {}", in_zone("a"))),
        shape("p", "labels: {agentpool: p}, allocatable: {memory: 8Gi, cpu: 8}"),
    ];
    assert_eq!(explained(&declared, wanting("1Gi", &in_zone("b")))["verdict"], "after-scale-up");
}

#[test]
fn explain_does_not_put_a_daemon_set_in_its_own_way() {
    let logs = |memory| workload("DaemonSet", "logs", &asking(memory));
    let its_pod = owned_by("DaemonSet", "logs", asking("5Gi"));
    let cordoned = node("a", "8Gi").spec("unschedulable: true");
    let running = [cordoned, logs("5Gi"), its_pod.clone().spec("nodeName: a")];
    assert_eq!(explained(&running, logs("6Gi"))["verdict"], "fits");
    let too_large = explained(&running, logs("9Gi"));
    assert_eq!(too_large["mend"][0], "lower the memory request to 8Gi, or add a larger pool");

    let other = asking("4Gi").named("other").spec("nodeName: a");
    let crowded = [node("a", "8Gi"), logs("5Gi"), its_pod, other];
    let pending = with_state(&crowded).run("explain p -n t --state state.json -o json").json();
    assert_eq!(pending[0]["verdict"], "not-now");
    let squeezed = explained(&crowded, asking("3584Mi"));
    assert_eq!(squeezed["verdict"], "fits");
    assert_says(
        &squeezed["pools"].to_string(),
        &["only while node a lacks some of its daemon pods"],
    );
}

#[test]
fn preview_taint_says_which_replacements_have_nowhere_to_go() {
    let on_a = |name: &str, kind, spec: &str| {
        owned_by(kind, name, plain_pod().named(name).spec("nodeName: a").spec(spec))
    };
    let scratch = with_state(&[
        node("a", "8Gi").labelled("pool: x"),
        node("b", "8Gi"),
        on_a("elsewhere", "ReplicaSet", ""),
        on_a("stranded", "ReplicaSet", "nodeSelector: {pool: x}"),
        on_a(
            "timed",
            "ReplicaSet",
            "tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 9}]",
        ),
        on_a("withdrawn", "DaemonSet", ""),
    ]);
    let command = "preview-taint k=v:NoExecute -l pool=x --state state.json";
    let preview = scratch.run(&format!("{command} -o json")).json();
    let fates: Vec<_> = items(&preview["evicted"]).iter().map(|each| &each["fate"]).collect();
    assert_eq!(fates, ["elsewhere", "stranded", "timed", "withdrawn"]);
    assert_says(&scratch.run(command).stdout, &["2 pods would not come back"]);
}

#[test]
fn import_odh_gives_notebooks_the_same_toleration() {
    let scratch = Scratch::new();
    let config = |enabled: bool| {
        let setting = format!(
            "notebookController: {{notebookTolerationSettings: {{enabled: {enabled}, key: NotebooksOnly}}}}"
        );
        scratch.list(
            "odh.json",
            &[object("opendatahub.io/v1alpha", "OdhDashboardConfig", "c").spec(&setting)],
        );
        scratch.run("import odh odh.json").exited(0).stdout
    };
    let imported = [yaml(&config(true))];
    let notebook = check(&imported, &plain_pod().labelled("notebook-name: n1"));
    assert_eq!(
        tolerations_of(&notebook["pod"]),
        yaml("[{key: NotebooksOnly, operator: Exists, effect: NoSchedule}]")
    );
    assert_eq!(check(&imported, &plain_pod())["patch"], json!([]));
    assert_eq!(config(false), "");
}

#[test]
fn the_demo_places_and_clamps_a_pod() {
    let shown = Scratch::new().run("demo").exited(0).stdout;
    assert_says(
        &shown,
        &["+         memory: 12279Mi", "+     customer: acme", "trespasser: denied"],
    );
}

#[test]
fn completions_know_the_commands() {
    assert_says(
        &Scratch::new().run("completions bash").exited(0).stdout,
        &["preview-taint", "--system-namespace"],
    );
}

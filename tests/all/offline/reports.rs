use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::with_state;
use crate::support::process::{Scratch, check};
use crate::support::{assert_says, items, yaml};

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
fn the_demo_places_clamps_and_grows_a_pod_and_shows_savings() {
    let shown = Scratch::new().run("demo").exited(0).stdout;
    assert_says(
        &shown,
        &["+         memory: 12279Mi", "+     customer: acme", "trespasser: denied"],
    );
    // 1,710 of 2,816 GiB-hours, and 724 of 1,216 core-hours.
    let saved = "39% less memory and 40% less CPU";
    assert_says(&shown, &["+         memory: 2Gi", saved]);
    assert_says(&Scratch::new().run("demo --savings-page").exited(0).stdout, &["<html", saved]);
}

#[test]
fn completions_know_the_commands() {
    assert_says(
        &Scratch::new().run("completions bash").exited(0).stdout,
        &["preview-taint", "--system-namespace"],
    );
}

#[test]
fn preview_taint_sizes_a_replacement_from_its_owners_template() {
    let fate = |in_template| {
        let running = owned_by("ReplicaSet", "web", asking("1Gi").spec("nodeName: a"));
        let nodes = [node("a", "64Gi").labelled("pool: x"), node("b", "8Gi")];
        let scratch = with_state(
            &[&nodes[..], &[running, workload("ReplicaSet", "web", &asking(in_template))]].concat(),
        );
        scratch.run("preview-taint k=v:NoExecute -l pool=x --state state.json -o json").json()["evicted"][0]["fate"].clone()
    };
    assert_eq!([fate("8Gi"), fate("9Gi")], ["elsewhere", "stranded"]);
}

#[test]
fn preview_taint_looks_past_the_roomiest_node_and_names_what_it_cannot_judge() {
    let on_a =
        |name: &str, pod: Value| owned_by("ReplicaSet", name, pod.named(name).spec("nodeName: a"));
    let with_disk = |name, memory, size: &str| {
        let mut node = pooled(name, "other", memory);
        node["status"]["allocatable"]["ephemeral-storage"] = size.into();
        node
    };
    let scratch = with_state(&[
        node("a", "8Gi").labelled("pool: x"),
        with_disk("roomiest", "8192Mi", "10Gi"),
        with_disk("large-disk", "8191Mi", "90Gi"),
        on_a("claims", plain_pod().spec("resourceClaims: [{name: gpu, resourceClaimName: gpu}]")),
        on_a("disk", pod(&["requests: {ephemeral-storage: 50Gi}"])),
        on_a("fargate", asking("90Gi").spec("schedulerName: fargate-scheduler")),
    ]);
    let preview =
        scratch.run("preview-taint k=v:NoExecute -l pool=x --state state.json -o json").json();
    let fates: Vec<_> = items(&preview["evicted"]).iter().map(|each| &each["fate"]).collect();
    assert_eq!(fates, ["unknown", "elsewhere", "unknown"]);
}

#[test]
fn another_groups_daemon_set_is_not_exempt() {
    let kruise =
        workload("DaemonSet", "logs", &asking("9Gi")).with("apiVersion: apps.kruise.io/v1alpha1");
    assert_eq!(memory_of(&check(&[clamping(), node("a", "8Gi")], &kruise)["pod"]), ["8Gi"]);
}

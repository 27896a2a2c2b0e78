//! `explain` against the real scheduler, over seeded clusters that mix every constraint.

use std::collections::{BTreeMap, BTreeSet};
use std::{thread::sleep, time::Duration};

use serde_json::{Value, json};

use crate::random::Random;
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{assert_says, eventually, items, text, yaml};

const PODS_PER_CLUSTER: usize = 25;
const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const BOUND_CLAIMS: [&str; 6] = ["in-a", "in-b", "once", "csi-0", "csi-1", "csi-2"];

/// The scheduler's words for each cause.
const WORDS: [(&str, &str); 17] = [
    ("Insufficient", "resources"),
    ("Too many pods", "resources"),
    ("Pod's node affinity/selector", "selector"),
    ("untolerated taint", "taint"),
    ("were unschedulable", "taint"),
    ("free ports", "host-port"),
    ("pod affinity rules", "pod-affinity"),
    ("anti-affinity rules", "pod-anti-affinity"),
    ("topology spread", "topology-spread"),
    ("not found", "volume-missing"),
    ("unbound immediate", "volume-missing"),
    ("PersistentVolume's node affinity", "volume-affinity"),
    ("volume node affinity", "volume-affinity"),
    ("available persistent volumes", "volume-affinity"),
    ("ReadWriteOncePod", "volume-in-use"),
    ("max volume count", "volume-limit"),
    (" quota: ", "quota"),
];

fn claim(name: &str, spec: &str) -> Value {
    let size = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";
    object("v1", "PersistentVolumeClaim", name).within("t").spec(size).spec(spec)
}

fn set_up(cluster: &Cluster) {
    let api = &cluster.api;
    api.create_all(&[namespace("t", "team: t"), namespace("u", "team: u"), namespace("q", "")]);
    api.create_all(&[
        policy("gold", "podSelector: {matchLabels: {tier: gold}}, tolerations: [{key: gold, value: 'yes', effect: NoSchedule}], fit: {memory: Clamp}"),
        object("v1", "ResourceQuota", "all").within("q").spec("hard: {requests.memory: 5Gi, pods: '9'}"),
        object("v1", "ResourceQuota", "timed").within("q").spec("hard: {limits.cpu: '1'}, scopes: [Terminating]"),
        object("storage.k8s.io/v1", "StorageClass", "now").with("provisioner: disk.example.com"),
        object("storage.k8s.io/v1", "StorageClass", "late").with(&format!(
            "provisioner: late.example.com, volumeBindingMode: WaitForFirstConsumer, allowedTopologies: [{{matchLabelExpressions: [{{key: {ZONE}, values: [c]}}]}}]")),
        claim("unbound", "storageClassName: now"),
    ]);
    let mut logs = asking("300Mi").spec("tolerations: [{operator: Exists}]");
    logs["spec"]["containers"][0]["ports"] = yaml("[{containerPort: 9100, hostPort: 9100}]");
    api.create(&workload("DaemonSet", "logs", &logs));
    for name in BOUND_CLAIMS {
        let modes = if name == "once" {
            "accessModes: [ReadWriteOncePod]"
        } else {
            "accessModes: [ReadWriteOnce]"
        };
        let driver = if name.starts_with("csi") { "few" } else { "many" };
        let mut volume = object("v1", "PersistentVolume", name).spec(modes).spec(&format!("capacity: {{storage: 1Gi}}, csi: {{driver: {driver}.example.com, volumeHandle: {name}}}"));
        if let Some(zone) = name.strip_prefix("in-") {
            volume = volume.spec(&format!(
                "nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{}]}}]}}}}",
                one_of(ZONE, zone)
            ));
        }
        api.create_all(&[
            volume,
            claim(name, &format!("{modes}, storageClassName: '', volumeName: {name}")),
        ]);
    }
    for name in ["all", "timed"] {
        eventually(true, || {
            api.read(&object("v1", "ResourceQuota", name).within("q"))["status"]["used"].is_object()
        });
    }
    for name in BOUND_CLAIMS {
        eventually("Bound", || api.read(&claim(name, ""))["status"]["phase"].clone());
    }
}

fn affinity_term(random: &mut Random) -> Value {
    let mut term = json!({"topologyKey": random.pick(&[HOST, ZONE, "rack"]), "labelSelector": {"matchLabels": {"app": random.pick(&["x", "y", "z"])}}});
    match random.0.u8(..8) {
        0 => term["namespaces"] = json!(["u"]),
        1 => term["namespaceSelector"] = json!({}),
        2 => term["namespaceSelector"] = json!({"matchLabels": {"team": "u"}}),
        3 => term["matchLabelKeys"] = json!(["rev"]),
        4 => term["mismatchLabelKeys"] = json!(["rev"]),
        _ => {}
    }
    term
}

/// What a pod that is on a node and one that wants one have in common.
fn any_pod(random: &mut Random, name: &str, most_mib: u32) -> Value {
    let mut pod = pod(&[&format!(
        "requests: {{memory: {}Mi, cpu: {}m}}",
        random.0.u32(1..most_mib),
        random.0.u32(1..900)
    )])
    .named(name);
    pod["metadata"]["labels"] =
        json!({"app": random.pick(&["x", "y", "z"]), "rev": random.pick(&["1", "2"])});
    if random.one_in(4) {
        let port = random.pick(&[80, 80, 80, 443, 9100]);
        pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": port, "hostPort": port, "protocol": random.pick(&["TCP", "TCP", "UDP"]), "hostIP": random.pick(&["", "", "10.0.0.1", "10.0.0.2"])}]);
    }
    if random.one_in(6) {
        pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED] = json!([affinity_term(random)]);
    }
    if random.one_in(3) { pod.spec(&mounting(random.pick(&BOUND_CLAIMS))) } else { pod }
}

fn subject(random: &mut Random, name: &str) -> Value {
    let most_mib = random.pick(&[2000, 2000, 14_000]);
    let mut pod = any_pod(random, name, most_mib);
    if random.one_in(5) {
        pod["spec"]["affinity"]["podAffinity"][REQUIRED] = json!([affinity_term(random)]);
    }
    if random.one_in(4) {
        let mut spread = json!({"maxSkew": 1, "topologyKey": random.pick(&[HOST, ZONE, "rack"]), "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": pod["metadata"]["labels"]["app"]}},
            "nodeAffinityPolicy": random.pick(&["Honor", "Ignore"]), "nodeTaintsPolicy": random.pick(&["Honor", "Ignore"])});
        match random.0.u8(..4) {
            0 => spread["minDomains"] = json!(4),
            1 => spread["matchLabelKeys"] = json!(["rev"]),
            _ => {}
        }
        pod["spec"]["topologySpreadConstraints"] = json!([spread]);
    }
    match random.0.u8(..40) {
        0..6 => pod.spec(&format!("nodeSelector: {{{ZONE}: {}}}", random.pick(&["a", "b", "c"]))),
        6 => pod.spec("nodeSelector: {rak: one}"),
        7..13 => pod.labelled("tier: gold"),
        13 => pod.spec(&mounting(random.pick(&["absent", "unbound"]))),
        14 => pod.spec(&mounting(&format!("late-{name}"))),
        15..18 => pod.within("q").spec("volumes: null"),
        18 => pod.within("q").spec("volumes: null, activeDeadlineSeconds: 999"),
        19 => pod.spec("schedulingGates: [{name: example.com/wait}]"),
        _ => pod,
    }
}

/// Replaces the nodes and their pods, and returns those pods.
fn populate(cluster: &Cluster, random: &mut Random) -> Vec<Value> {
    let api = &cluster.api;
    for path in [
        "api/v1/nodes",
        "apis/storage.k8s.io/v1/csinodes",
        "api/v1/namespaces/u/pods",
        "api/v1/namespaces/t/pods",
    ] {
        api.call("DELETE", &format!("/{path}?gracePeriodSeconds=0"), "").json();
    }
    let (names, mut residents): (Vec<_>, _) =
        ((0..random.0.usize(1..5)).map(|_| format!("n{}", random.0.u32(..))).collect(), Vec::new());
    for name in &names {
        let mut node = sized_node(name, random.pick(&["8Gi", "12Gi"]), "4");
        node = node
            .labelled(&format!("{ZONE}: {}", random.pick(&["a", "b", "c"])))
            .labelled(random.pick(&["rack: one", "rack: two", "rack: one", ""]));
        node = match random.0.u8(..10) {
            0 => node.tainted("gold=yes:NoSchedule"),
            1 => node
                .tainted("node.kubernetes.io/unschedulable=:NoSchedule")
                .spec("unschedulable: true"),
            _ => node,
        };
        let drivers = format!(
            "drivers: [{{name: few.example.com, nodeID: {name}, allocatable: {{count: 1}}}}]"
        );
        api.create_all(&[node, object("storage.k8s.io/v1", "CSINode", name).spec(&drivers)]);
    }
    eventually(true, || {
        let on_nodes = cluster.nodes_of("t", "logs");
        names.iter().all(|name| on_nodes.contains(name))
    });
    for name in &names {
        for number in 0..random.0.usize(..5) {
            let mut resident = any_pod(random, &format!("{name}-{number}"), 3000)
                .spec(&format!("nodeName: {name}"));
            if random.one_in(4) {
                resident = resident.within("u").spec("volumes: null");
            }
            api.create(&resident);
            residents.push(resident);
        }
    }
    residents
}

/// Nothing if the scheduler takes the pod, and else its causes.
fn real_causes(cluster: &Cluster, pod: &Value) -> BTreeSet<&'static str> {
    let causes = |message: &str| -> BTreeSet<_> {
        let message = message.split("preemption:").next().unwrap();
        let causes: BTreeSet<_> = WORDS
            .iter()
            .filter(|(words, _)| message.contains(words))
            .map(|(_, cause)| *cause)
            .collect();
        assert!(!causes.is_empty(), "{message}");
        causes
    };
    let (api, created) = (&cluster.api, cluster.api.try_create(pod));
    if !created.is_ok() {
        return causes(created.refusal());
    }
    let late = text(&pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]);
    let mut found = None;
    eventually(true, || {
        let stored = api.read(pod);
        let condition = &stored["status"]["conditions"][0];
        // With no provisioner, choosing a node for the claim is as far as the scheduler gets.
        let has_node = !stored["spec"]["nodeName"].is_null()
            || late.starts_with("late")
                && api.read(&claim(late, "")).to_string().contains("selected-node");
        found = match text(&condition["reason"]) {
            _ if has_node => Some(BTreeSet::new()),
            "Unschedulable" => Some(causes(text(&condition["message"]))),
            "SchedulingGated" => Some(["gate"].into()),
            _ => None,
        };
        found.is_some()
    });
    api.delete(pod);
    if late.starts_with("late") {
        // The scheduler holds the pod's room until it next polls the claim.
        sleep(Duration::from_millis(1500));
    }
    let quota = object("v1", "ResourceQuota", "all").within("q");
    eventually("0", || api.read(&quota)["status"]["used"]["pods"].clone());
    found.unwrap()
}

/// The scheduler may take up a new pod before it has seen another leave or come back. So an answer
/// that is not the expected one is asked for once more, a moment later.
fn settled_causes(
    cluster: &Cluster,
    pod: &Value,
    is_expected: impl Fn(&BTreeSet<&str>) -> bool,
) -> BTreeSet<&'static str> {
    let first = real_causes(cluster, pod);
    if is_expected(&first) {
        return first;
    }
    sleep(Duration::from_secs(2));
    real_causes(cluster, pod)
}

/// The pod with a remedy applied. None if that needs a change to a node or a quota.
fn mended(pod: &Value, changes: &[Value]) -> Option<Value> {
    let mut pod = pod.clone();
    for change in changes {
        let (spec, key) = (&mut pod["spec"], text(&change["key"]));
        match text(&change["change"]) {
            "lower-request" => {
                spec["containers"][0]["resources"]["requests"][text(&change["resource"])] =
                    change["to"].clone()
            }
            "tolerate" => spec["tolerations"] = json!([change["taint"]]),
            "remove-selector" => drop(spec["nodeSelector"].as_object_mut()?.remove(key)),
            "correct-selector" => {
                spec["nodeSelector"] = json!({text(&change["newKey"]): change["newValue"]})
            }
            "remove-host-port" => spec["containers"][0]["ports"] = json!([]),
            "relax-pod-affinity" => spec["affinity"]["podAffinity"] = Value::Null,
            "relax-pod-anti-affinity" => spec["affinity"]["podAntiAffinity"] = Value::Null,
            "relax-spread" => spec["topologySpreadConstraints"] = json!([]),
            "remove-gates" => spec["schedulingGates"] = json!([]),
            "delete-pod" => {}
            _ => return None,
        }
    }
    Some(pod)
}

/// `EXPLAIN_CLUSTERS=48` runs 1,200 pods.
#[test]
fn explain_gives_the_schedulers_verdict_and_cause_and_its_remedies_work() {
    needs_tools!();
    let clusters = std::env::var("EXPLAIN_CLUSTERS").map_or(8, |count| count.parse().unwrap());
    let cluster = Cluster::shared();
    let api = &cluster.api;
    set_up(&cluster);
    let _replica = cluster.podberth();
    let (mut sole_causes, mut refused, mut remedied) = (BTreeMap::<_, usize>::new(), 0, 0);
    for seed in 0..clusters {
        let mut random = Random::new(seed);
        let residents = populate(&cluster, &mut random);
        let subjects: Vec<_> = (0..PODS_PER_CLUSTER)
            .map(|number| subject(&mut random, &format!("s{seed}-{number}")))
            .collect();
        for pod in subjects.iter().filter(|pod| pod.to_string().contains("late-")) {
            api.create(&claim(
                &format!("late-{}", text(&pod["metadata"]["name"])),
                "storageClassName: late",
            ));
        }
        // The scheduler's and the webhook's watches catch up.
        sleep(Duration::from_millis(500));
        cluster.scratch.list("pods.json", &subjects);
        let explained = cluster.run("podberth explain pods.json -o json").exited(0).json();
        for (pod, explained) in subjects.iter().zip(items(&explained)) {
            let agrees = |real: &BTreeSet<&str>| {
                real.is_empty() == (explained["verdict"] == "fits")
                    && (real.len() != 1 || real.contains(text(&explained["causes"][0])))
            };
            let (real, context) =
                (settled_causes(&cluster, pod, agrees), format!("seed {seed}\n{pod}\n{explained}"));
            assert!(agrees(&real), "{real:?} {context}");
            assert_eq!(explained["notJudged"], json!([]), "{context}");
            refused += usize::from(!real.is_empty());
            if real.len() == 1 {
                *sole_causes.entry(*real.first().unwrap()).or_default() += 1;
            }
            let changes = items(&explained["remedies"][0]["changes"]);
            let Some(mended) = mended(pod, changes).filter(|_| !changes.is_empty()) else {
                continue;
            };
            let is_deleted = |resident: &&Value| {
                changes.iter().any(|change| change["name"] == resident["metadata"]["name"])
            };
            residents.iter().filter(is_deleted).for_each(|resident| api.delete(resident));
            assert_eq!(
                settled_causes(&cluster, &mended, |real| real.is_empty()),
                BTreeSet::new(),
                "{context}"
            );
            residents.iter().filter(is_deleted).for_each(|resident| drop(api.create(resident)));
            remedied += 1;
        }
    }
    println!(
        "{} pods agree, {refused} refused, {remedied} bound after the first remedy; sole causes: {sole_causes:?}",
        clusters as usize * PODS_PER_CLUSTER
    );
    assert!(sole_causes.len() >= 7 && remedied >= 20, "{sole_causes:?} {remedied}");
}

#[test]
fn explain_reads_workloads_events_preemption_and_a_silent_scheduler() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[namespace("t", ""), namespace("q", ""), node("a", "8Gi")]);
    let quota = api.create(
        &object("v1", "ResourceQuota", "small").within("q").spec("hard: {requests.memory: 1Gi}"),
    );
    eventually("0", || api.read(&quota)["status"]["used"]["requests.memory"].clone());
    api.create(&object("scheduling.k8s.io/v1", "PriorityClass", "high").with("value: 9"));
    api.create(&workload("Deployment", "api", &asking("2Gi")).within("q"));
    eventually(true, || {
        cluster
            .events("q", "FailedCreate")
            .iter()
            .any(|event| text(&event["message"]).contains("exceeded quota"))
    });
    let said = cluster.run("podberth explain deploy/api -n q").exited(0).stdout;
    assert_says(
        &said,
        &[
            "ResourceQuota small has 1Gi allowed",
            "Event FailedCreate",
            "raise requests.memory of ResourceQuota small to 2Gi",
        ],
    );

    assert!(cluster.node_of(&api.create(&asking("6Gi").named("low"))).is_some());
    assert!(cluster.node_of(&api.create(&asking("4Gi").named("peer"))).is_none());
    api.create(&asking("1Gi").named("orphan").spec("schedulerName: absent"));
    let mut pending = cluster.run("podberth explain -n t -o json").exited(0).json();
    // No replica runs here, which only the live cluster can show.
    for pod in pending.as_array_mut().unwrap() {
        assert_says(text(&pod["warnings"][0]), &["podberth is not reviewing pods"]);
        pod["warnings"] = json!([]);
    }
    assert_eq!(
        (&pending[0]["causes"], &pending[1]["causes"]),
        (&json!(["scheduler"]), &json!(["resources"]))
    );
    assert_says(text(&pending[1]["scheduler"]), &["Insufficient memory"]);
    cluster.scratch.write("snapshot.yaml", cluster.run("podberth snapshot").exited(0).stdout);
    assert_eq!(cluster.run("podberth explain -n t -o json --state snapshot.yaml").json(), pending);

    let urgent = asking("4Gi").named("urgent").spec("priorityClassName: high");
    cluster.scratch.list("urgent.json", std::slice::from_ref(&urgent));
    assert_eq!(cluster.run("podberth explain urgent.json -o json").json()[0]["preemptsOn"], "a");
    api.create(&urgent);
    eventually("a", || api.read(&urgent)["status"]["nominatedNodeName"].clone());
}

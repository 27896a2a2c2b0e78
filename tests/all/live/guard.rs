//! The outage guard, with the chart's default values.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::support::api::{Api, path};
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::{ROOT, assert_says, eventually, items};

fn configuration(kind: &str, name: &str) -> Value {
    object("admissionregistration.k8s.io/v1", &format!("{kind}WebhookConfiguration"), name)
}

fn entries(cluster: &Cluster) -> Value {
    cluster.api.read(&configuration("Validating", "podberth-guard"))["webhooks"].take()
}

fn for_team(team: &str, spec: &str) -> Value {
    policy(team, &format!("namespaceSelector: {{matchLabels: {{team: {team}}}}}, {spec}"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    Unchanged,
    Changed,
    Denied,
    /// The API server could not call podberth.
    Held,
}

fn answer(api: &Api, pod: &Value) -> Answer {
    let daemon_controller = api.with_header("impersonate-user", DAEMON_SET_CONTROLLER);
    let creator =
        if pod["metadata"]["ownerReferences"].is_null() || pod["metadata"]["name"] == "forged" {
            api
        } else {
            &daemon_controller
        };
    let reply = creator.dry_run(pod);
    match reply.is_ok() {
        true if reply.body.contains("podberth.io/policies") => Answer::Changed,
        true => Answer::Unchanged,
        false if reply.body.contains("failed calling webhook") => Answer::Held,
        false if reply.body.contains("denied the request") => Answer::Denied,
        false => panic!("{reply:?}"),
    }
}

/// Each pod, with its answer while podberth is up and while it is down.
fn outage_table() -> Vec<(Value, Answer, Answer)> {
    use Answer::{Changed, Denied, Held, Unchanged};
    let of = |namespace: &str| plain_pod().within(namespace);
    let tolerating = |namespace: &str, toleration: &str| {
        of(namespace).spec(&format!("tolerations: [{{{toleration}}}]"))
    };
    let daemon = |pod: Value| {
        pod.meta("ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: u, controller: true}]")
    };
    let (reserved, dedicated, blanket) =
        ("key: gpu, operator: Exists", "key: customer, value: acme", "operator: Exists");
    vec![
        (of("acme"), Changed, Held),
        (of("probe"), Changed, Held),
        (of("selector"), Changed, Held),
        (of("affinity"), Changed, Held),
        (of("named"), Changed, Held),
        (of("t"), Changed, Held),
        (of("warm").labelled("role: worker"), Changed, Held),
        (of("warm"), Unchanged, Unchanged),
        (tolerating("free", reserved), Denied, Held),
        (tolerating("free", blanket), Denied, Held),
        (of("free").spec("nodeName: gpu"), Denied, Held),
        (daemon(tolerating("free", blanket)), Denied, Held),
        (tolerating("free", dedicated), Denied, Held),
        (daemon(tolerating("free", dedicated)).named("forged"), Denied, Held),
        (daemon(tolerating("free", dedicated)), Unchanged, Held),
        (daemon(tolerating("free", dedicated)).spec("hostPID: true"), Unchanged, Unchanged),
        (daemon(tolerating("acme", dedicated)), Unchanged, Unchanged),
        (
            tolerating("trainers", "key: gpu, value: 'yes', effect: NoSchedule"),
            Unchanged,
            Unchanged,
        ),
        (tolerating("trainers", "key: gpu, value: 'yes'"), Denied, Held),
        (tolerating("trainers", "key: gpu, value: 'no', effect: NoSchedule"), Denied, Held),
        (tolerating("trainers", reserved), Denied, Held),
        (tolerating("trainers", reserved).labelled("role: backup"), Unchanged, Unchanged),
        (
            tolerating("placed-trainers", "key: gpu, value: 'yes', effect: NoSchedule"),
            Changed,
            Held,
        ),
        (daemon(of("acme")), Unchanged, Unchanged),
        (daemon(tolerating("network", blanket)), Unchanged, Unchanged),
        (tolerating("network", dedicated).spec("nodeName: gpu"), Unchanged, Unchanged),
        (of("sized"), Changed, Unchanged),
        (of("warned"), Unchanged, Unchanged),
        (of("free"), Unchanged, Unchanged),
        (tolerating("free", "key: spot, operator: Exists"), Unchanged, Unchanged),
        (tolerating("kube-system", blanket), Unchanged, Unchanged),
        (tolerating("gke-agents", blanket), Unchanged, Unchanged),
        (of("required"), Unchanged, Held),
        (of("optional"), Changed, Unchanged),
        (tolerating("optional", reserved), Denied, Held),
    ]
}

#[test]
fn an_outage_holds_exactly_the_pods_that_need_podberth() {
    needs_tools!();
    let cluster = Cluster::new("--set systemNamespaces={gke-*}");
    let api = &cluster.api;
    for team in ["selector", "affinity", "warm", "sized", "warned", "network"] {
        api.create(&namespace(team, &format!("team: {team}")));
    }
    let acme = "dedicated.podberth.io/customer: acme";
    let for_trainers =
        |name, spec| policy(name, "namespaceSelector: {matchLabels: {trains: 'yes'}}").spec(spec);
    api.create_all(&[
        namespace("acme", acme),
        workload("DaemonSet", "own", &plain_pod().within("acme").spec("nodeSelector: {a: none}")),
        namespace("gke-agents", acme),
        namespace("free", ""),
        namespace("t", ""),
        namespace("trainers", "trains: 'yes'"),
        namespace("placed-trainers", "trains: 'yes', team: selector"),
        for_trainers("any", "allowedTolerations: [{key: gpu, value: 'yes', effect: NoSchedule}]"),
        for_trainers("backup", "allowedTolerations: [{key: gpu, operator: Exists}]")
            .spec("podSelector: {matchLabels: {role: backup}}"),
        namespace("named", "podberth.io/policy: by-name"),
        namespace("required", "podberth.io/required: 'true'"),
        namespace("optional", &format!("{acme}, podberth.io/required: 'false'")),
        node("gpu", "8Gi").tainted("gpu=yes:NoSchedule"),
        policy("gpus", "namespaceSelector: null, reservedTaints: [gpu]"),
        policy("by-name", "namespaceSelector: null, nodeSelector: {a: b}"),
        pod_policy("own", "nodeSelector: {a: b}"),
        for_team("selector", "nodeSelector: {a: b}"),
        for_team("affinity", &required(&term("a", "In", "b"))),
        for_team(
            "warm",
            "podSelector: {matchLabels: {role: worker}}, warmSlot: {key: warm, value: x}",
        ),
        for_team("sized", "resources: [{defaultRequests: {memory: 1Gi}}]"),
        for_team("warned", "mode: Warn, nodeSelector: {a: b}, reservedTaints: [spot]"),
        for_team("network", "allowedTolerations: [{operator: Exists}]"),
    ]);
    let podberth = cluster.podberth();
    // The taints, two label keys, two merged selectors, a named policy, a PodPolicy, and two for evictions.
    assert_eq!(items(&entries(&cluster)).len(), 9, "{}", entries(&cluster));
    for (pod, while_up, _) in outage_table() {
        assert_eq!(answer(api, &pod), while_up, "{pod}");
    }

    let running = api.create(&plain_pod().within("free").named("running"));
    let tolerate = |toleration: Value| {
        let all: Value =
            items(&running["spec"]["tolerations"]).iter().cloned().chain([toleration]).collect();
        api.call(
            "PATCH",
            &format!("{}?dryRun=All", path(&running)),
            json!({"spec": {"tolerations": all}}).to_string(),
        )
    };
    assert_says(
        tolerate(json!({"key": "customer", "value": "acme"})).refusal(),
        &["dedicated to another project"],
    );

    // Only the calls to /mutate fail.
    let mut broken = api.read(&configuration("Mutating", "podberth"));
    for entry in broken["webhooks"].as_array_mut().unwrap() {
        entry["clientConfig"]["service"]["path"] = "/absent".into();
    }
    api.call("PUT", &format!("{}?fieldManager=helm", path(&broken)), broken.to_string()).json();
    for name in ["acme", "selector", "affinity", "t"] {
        eventually(true, || {
            api.dry_run(&plain_pod().within(name)).body.contains("lacks the placement")
        });
        assert_eq!(api.dry_run(&plain_pod().within(name)).status, 503);
    }
    for name in ["optional", "sized", "free"] {
        assert_eq!(answer(api, &plain_pod().within(name)), Answer::Unchanged);
    }
    assert!(!podberth.log().contains("WARN"));

    drop(podberth);
    for (pod, _, while_down) in outage_table() {
        assert_eq!(answer(api, &pod), while_down, "{pod}");
    }
    assert_says(
        tolerate(json!({"key": "gpu", "operator": "Exists"})).refusal(),
        &["failed calling webhook"],
    );
    assert!(tolerate(json!({"key": "spot", "operator": "Exists"})).is_ok());
    api.create(&namespace("late", "dedicated.podberth.io/customer: globex"));
    api.patch(&namespace("free", ""), "metadata: {labels: {team: selector}}");
    for name in ["late", "free"] {
        eventually(Answer::Held, || answer(api, &plain_pod().within(name)));
    }

    let before = entries(&cluster);
    cluster.helm("upgrade", "--reuse-values --force-conflicts --set replicas=3");
    cluster.run("helm rollback podberth --namespace podberth --force-conflicts").exited(0);
    assert_eq!(entries(&cluster), before);
    cluster.run("helm uninstall podberth --namespace podberth").exited(0);
    for (pod, ..) in outage_table() {
        eventually(Answer::Unchanged, || answer(api, &pod));
    }

    // The documented removal of the plain manifests.
    let manifests = format!("-k {ROOT}/deploy/manifests");
    cluster.run(&format!("kubectl apply {manifests}")).exited(0);
    cluster
        .run(&format!("kubectl delete {manifests} -l app.kubernetes.io/name=podberth"))
        .exited(0);
    assert_eq!(api.get(&path(&configuration("Validating", "podberth-guard"))).status, 404);
    api.read(&pod_policy("own", ""));
}

#[test]
fn the_guard_refuses_no_pod_while_policies_and_labels_come_and_go() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create_all(&[
        namespace("t", "team: t"),
        namespace("other", "dedicated.podberth.io/customer: other"),
    ]);
    let _replicas = [cluster.podberth(), cluster.podberth()];
    let (is_done, sent, placed) =
        (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
    let stream = || {
        let mut refusals = Vec::new();
        while !is_done.load(Relaxed) && sent.fetch_add(1, Relaxed) < 20_000 {
            let reply = api.dry_run(&plain_pod());
            placed.fetch_add(reply.body.contains("podberth.io/policies").into(), Relaxed);
            refusals.extend((!reply.is_ok()).then_some(reply.body));
        }
        refusals
    };
    let refusals = thread::scope(|scope| {
        let streams = [(); 3].map(|()| scope.spawn(stream));
        let mut random = fastrand::Rng::with_seed(3);
        for step in 0..150 {
            let sources = [
                for_team("t", &format!("nodeSelector: {{a: v{step}}}")),
                pod_policy("own", &format!("tolerations: [{{key: k{step}}}]")),
            ];
            if let Some(source) = sources.get(random.usize(..3)) {
                if !api.try_create(source).is_ok() {
                    api.call("DELETE", &path(source), "");
                }
            } else {
                let value = ["null", "a", "b"][random.usize(..3)];
                api.try_patch(
                    &namespace("t", ""),
                    &format!("metadata: {{labels: {{dedicated.podberth.io/customer: {value}}}}}"),
                );
            }
            thread::sleep(Duration::from_millis(random.u64(..120)));
        }
        is_done.store(true, Relaxed);
        streams.map(|stream| stream.join().unwrap()).concat()
    });
    println!("{sent:?} pods, {placed:?} placed, through 150 changes");
    assert_eq!(refusals, Vec::<String>::new());
    assert!(placed.into_inner() > 100);
}

#[test]
fn many_policies_make_few_entries_and_commands_read_the_webhooks_flags() {
    needs_tools!();
    let cluster = Cluster::new("--set systemNamespaces={ops}");
    let api = &cluster.api;
    for index in 0..60 {
        let pods = format!("podSelector: {{matchLabels: {{app-{index}: x}}}}");
        api.create_all(&[
            for_team(&format!("whole-{index}"), "nodeSelector: {a: b}"),
            for_team(&format!("part-{index}"), &format!("{pods}, nodeSelector: {{a: b}}")),
        ]);
    }
    let labelled = "toleration.podberth.io/probe: x";
    api.create_all(&[namespace("ops", labelled), plain_pod().within("ops")]);
    let podberth = cluster.podberth();
    assert!(items(&entries(&cluster)).len() < 30, "{}", entries(&cluster));
    drop(podberth);
    for index in [0, 9, 59] {
        let team = format!("part-{index}");
        api.create(&namespace(&team, &format!("team: {team}")));
        assert_eq!(
            answer(api, &plain_pod().within(&team).labelled(&format!("app-{index}: x"))),
            Answer::Held
        );
    }

    let actions = |flags: &str| {
        items(&cluster.run(&format!("podberth repair --dry-run -o json {flags}")).json()["actions"])
            .len()
    };
    cluster.scratch.write("snapshot.yaml", cluster.run("podberth snapshot").exited(0).stdout);
    assert_eq!(
        [actions(""), actions("--state snapshot.yaml"), actions("--system-namespace other")],
        [0, 0, 1]
    );
}

#[test]
fn a_tenants_large_objects_take_little_memory() {
    needs_tools!();
    let cluster = Cluster::new("--set audit.interval=2s");
    let api = &cluster.api;
    api.create(&namespace("t", ""));
    let mut large = plain_pod().labelled("pod-template-generation: '1'").spec("nodeName: absent");
    large["spec"]["containers"][0]["env"] = json!([{"name": "A", "value": "x".repeat(1_300_000)}]);
    for index in 0..210 {
        assert!(api.try_create(&large.clone().named(&format!("p{index}"))).is_ok());
    }
    let hosts: Vec<_> = (0..15_000).map(|index| format!("{index:060}")).collect();
    let mut picky = workload(
        "DaemonSet",
        "d",
        &plain_pod().spec(&format!("affinity: {{{}}}", required(&term("a", "In", "b")))),
    );
    let terms = &mut picky["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    terms["nodeSelectorTerms"][0]["matchExpressions"][0]["values"] = json!(hosts);
    for index in 0..30 {
        assert!(api.try_create(&picky.clone().named(&format!("d{index}"))).is_ok());
    }
    let podberth = cluster.podberth();
    eventually(true, || podberth.metric("audit_timestamp_seconds") > 0.0);
    println!("peak memory {:.0} MiB", podberth.peak_memory_mib());
    assert!(podberth.peak_memory_mib() < 128.0);
    assert!(podberth.metric(r#"undecodable_objects_total{kind="DaemonSet"}"#) >= 30.0);
}

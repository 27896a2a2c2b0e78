//! podberth against Kubernetes' own answers, over seeded input.

use serde_json::{Value, json};

use crate::random::Random;
use crate::support::cluster::Cluster;
use crate::support::objects::*;
use crate::support::process::{check, check_all};
use crate::support::{eventually, items, text};

/// Placement, resources by value, and podberth's annotations.
fn essence(pod: &Value) -> Value {
    let by_value = |holder: &Value| {
        let amount = |field, resource| {
            holder["resources"][field].get(resource).map(|each| millis(each).to_string())
        };
        json!(
            ["requests", "limits"]
                .map(|field| ["memory", "cpu"].map(|resource| amount(field, resource)))
        )
    };
    let spec = &pod["spec"];
    let annotations = ["podberth.io/policies", "podberth.io/original-resources"]
        .map(|key| &pod["metadata"]["annotations"][key]);
    let selector = spec["nodeSelector"].as_object().filter(|labels| !labels.is_empty());
    let sizes: Value = containers_of(pod).chain([spec]).map(by_value).collect();
    json!([
        tolerations_of(pod),
        selector,
        spec["affinity"],
        spec["imagePullSecrets"],
        sizes,
        annotations
    ])
}

#[test]
fn check_agrees_with_a_server_side_dry_run_and_with_itself_on_a_snapshot() {
    needs_tools!();
    let cluster = Cluster::shared();
    let (api, mut random) = (&cluster.api, Random::new(4));
    api.create_all(&random.nodes());
    let secretive = agent("logs", "").spec("template: {metadata: {annotations: {note: hush}}, spec: {containers: [{name: c, image: i, args: [hush], env: [{name: A, value: hush}], resources: {limits: {memory: 300Mi}}}]}}");
    api.create_all(&[secretive, policy("invalid", "resources: [{nodeShare: 2/1}]")]);
    let mut pods = Vec::new();
    for name in (0..40).map(|index| format!("t{index}")) {
        api.create_all(&random.project(&name));
        pods.extend((0..15).map(|_| random.placed_pod().within(&name)));
    }
    // With no replica up, this is Kubernetes' own verdict.
    pods.retain(|pod| api.dry_run(pod).is_ok());
    let _podberth = cluster.podberth();
    eventually(true, || !api.list("/apis/podberth.io/v1/nodeshapes").is_empty());

    cluster.scratch.list("pods.json", &pods);
    let entries = cluster.run("podberth check pods.json -o json").json();
    for (pod, entry) in pods.iter().zip(items(&entries)) {
        let reply = api.dry_run(pod);
        match entry["message"].as_str() {
            Some(message) => assert!(
                text(&serde_json::from_str::<Value>(reply.refusal()).unwrap()["message"])
                    .ends_with(message),
                "{reply:?}"
            ),
            None => {
                assert!(reply.is_ok(), "a valid pod was made invalid: {}\n{entry}", reply.body);
                assert_eq!(essence(&reply.json()), essence(&entry["pod"]), "{pod}");
            }
        }
    }
    let patched = items(&entries).iter().filter(|entry| entry["patch"] != json!([])).count();
    println!("{} pods, of which {patched} were patched", pods.len());
    assert!(patched > 300);

    for format in ["yaml", "json"] {
        let snapshot = cluster.run(&format!("podberth snapshot -o {format}")).exited(0).stdout;
        assert!(snapshot.contains("logs-") && !snapshot.contains("hush"));
        cluster.scratch.write(&format!("snapshot.{format}"), snapshot);
        assert_eq!(
            cluster
                .run(&format!("podberth check pods.json -o json --state snapshot.{format}"))
                .json(),
            entries
        );
    }
    let kinds =
        "namespaces,nodes,daemonsets,pods,limitranges,clusterpodpolicies,podpolicies,nodeshapes";
    eventually(true, || api.read(&policy("invalid", ""))["status"].is_object());
    cluster.scratch.write(
        "dump.yaml",
        cluster
            .run(&format!("kubectl get {kinds} -A -o yaml --show-managed-fields"))
            .exited(0)
            .stdout,
    );
    assert_eq!(cluster.run("podberth check pods.json -o json --state dump.yaml").json(), entries);
}

#[test]
fn quantities_are_read_as_the_api_server_reads_them() {
    needs_tools!();
    let cluster = Cluster::shared();
    let mut random = Random::new(5);
    let mut spelling = || {
        let fraction = random.pick(&["", "", ".", ".5", ".0005", ".123456789012"]);
        format!(
            "{}{fraction}{}",
            random.0.u32(1..3000),
            random.pick(&[
                "", "n", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e3", "E-2", "e+1"
            ])
        )
    };
    let known =
        ["1.5Gi", "0.1Gi", "1.0005", "1n", "9Ei", "12e6", "1E3", "1E", "+1Gi", ".5Gi", "5.Gi"]
            .map(str::to_owned);
    let spellings: Vec<_> = known.into_iter().chain((0..500).map(|_| spelling())).collect();
    let as_pod = |spellings: &[String]| {
        let resources: Vec<_> =
            spellings.iter().map(|each| format!("requests: {{memory: '{each}'}}")).collect();
        pod(&resources.iter().map(String::as_str).collect::<Vec<_>>()).within("default")
    };
    eventually(true, || cluster.api.dry_run(&as_pod(&spellings[..1])).is_ok());
    let theirs = memory_of(&cluster.api.dry_run(&as_pod(&spellings)).json());
    // Forcing the API server's value changes a container only if podberth read another.
    for (ours, theirs) in spellings.chunks(64).zip(theirs.chunks(64)) {
        let rule = |(index, value)| json!({"containers": [format!("c{index}")], "requests": {"memory": value}});
        let rules: Value = theirs.iter().enumerate().map(rule).collect();
        assert_eq!(
            check(&[policy("p", &format!("resources: {rules}"))], &as_pod(ours))["patch"],
            json!([])
        );
    }
    for refused in ["16GB", "16gi", "1K", "1 Gi", "1e"] {
        cluster.scratch.list("pod.json", &[as_pod(&[refused.to_owned()])]);
        assert_eq!(cluster.api.dry_run(&as_pod(&[refused.to_owned()])).status, 400);
        cluster.run("podberth check pod.json").exited(2);
    }
}

#[test]
fn legacy_annotations_agree_with_the_original_plugins() {
    needs_tools!();
    // The plugins would refuse the tolerations that Kubernetes adds itself, so it adds none here.
    let flags = "--enable-admission-plugins PodTolerationRestriction,PodNodeSelector --disable-admission-plugins DefaultTolerationSeconds";
    let cluster = Cluster::with_api_server_flags("", flags);
    let mut random = Random::new(6);
    let (mut namespaces, mut pods) = (Vec::new(), Vec::new());
    for name in (0..100).map(|index| format!("t{index}")) {
        let defaults = random.tolerations(2).to_string();
        let annotations = [
            (
                "defaultTolerations",
                if random.one_in(3) {
                    defaults.replace("key", "Key")
                } else if random.one_in(15) {
                    "[{".to_owned()
                } else {
                    defaults
                },
            ),
            ("tolerationsWhitelist", random.tolerations(5).to_string()),
            (
                "node-selector",
                random
                    .pick(&[
                        "",
                        "disk=ssd",
                        " disk = hdd , zone=a",
                        "disk=hdd,disk=ssd",
                        "zone=",
                        "disk",
                    ])
                    .to_owned(),
            ),
        ];
        let mut project = namespace(&name, "");
        for (key, value) in annotations.into_iter().filter(|_| !random.one_in(3)) {
            project["metadata"]["annotations"][format!("scheduler.alpha.kubernetes.io/{key}")] =
                value.into();
        }
        cluster.api.create(&project);
        namespaces.push(project);
        for _ in 0..4 {
            let selector = random.pick(&["", "", "disk: ssd", "zone: b", "os: linux"]);
            pods.push(plain_pod().within(&name).spec(&format!(
                "nodeSelector: {{{selector}}}, tolerations: {}",
                random.tolerations(2)
            )));
        }
    }
    // The plugins drop a toleration that another covers, so lists are compared by what they tolerate.
    let tolerated = |pod: &Value| {
        let taints = ["team", "gpu", "other"]
            .into_iter()
            .flat_map(|key| ["a", "b", "c"].map(|value| (key, value)));
        let taints = taints.flat_map(|(key, value)| {
            ["NoSchedule", "NoExecute"].map(|effect| (key, value, effect))
        });
        let is_tolerated = |(key, value, effect): (&str, &str, &str)| {
            items(&pod["spec"]["tolerations"]).iter().any(|each| {
                ["", key].contains(&text(&each["key"]))
                    && ["", effect].contains(&text(&each["effect"]))
                    && (each["operator"] == "Exists" || each["value"] == value)
            })
        };
        (
            taints.map(is_tolerated).collect::<Vec<_>>(),
            pod["spec"]["nodeSelector"].as_object().cloned().unwrap_or_default(),
        )
    };
    let (mut denied, mut identical) = (0, 0);
    for (pod, ours) in pods.iter().zip(check_all(&namespaces, &pods, "--legacy-annotations")) {
        let theirs = cluster.api.dry_run(pod);
        assert_eq!(theirs.is_ok(), ours["allowed"] == true, "{theirs:?}\n{ours}");
        if theirs.is_ok() {
            assert_eq!(tolerated(&theirs.json()), tolerated(&ours["pod"]), "{theirs:?}\n{ours}");
            identical +=
                usize::from(tolerations_of(&theirs.json()) == tolerations_of(&ours["pod"]));
        } else {
            denied += 1;
        }
    }
    println!("{} pairs: {denied} denied by both, {identical} with identical lists", pods.len());
    assert!((50..350).contains(&denied));
}

#[test]
fn explain_agrees_with_the_scheduler() {
    needs_tools!();
    let cluster = Cluster::shared();
    let api = &cluster.api;
    api.create(&namespace("t", ""));
    let mut verdicts = std::collections::BTreeMap::<String, usize>::new();
    // Clusters share the control plane, and a label keeps each one's pods to its own nodes.
    let mut subjects = Vec::new();
    for seed in 0..120 {
        let mut random = Random::new(seed);
        let (mine, nodes) = (format!("cluster: s{seed}"), random.nodes());
        for node in nodes {
            let name = format!("s{seed}-{}", text(&node["metadata"]["name"]));
            let cordon = if random.one_in(10) { "unschedulable: true" } else { "" };
            api.create(&node.named(&name).labelled(&mine).spec(cordon));
            let resident = pod(&[&format!(
                "requests: {{memory: {}Mi, cpu: {}m}}",
                random.0.u32(1..12_000),
                random.0.u32(1..900)
            )]);
            api.create(&resident.named(&name).spec(&format!("nodeName: {name}")));
        }
        let subject = if seed % 2 == 0 {
            random.placed_pod()
        } else {
            pod(&[&format!("requests: {{memory: {}Gi, cpu: 600m}}", random.0.u8(1..14))])
        };
        subjects
            .push(subject.named(&format!("s{seed}")).spec(&format!("nodeSelector: {{{mine}}}")));
    }
    cluster.scratch.list("pods.json", &subjects);
    let explained = cluster.run("podberth explain pods.json -o json").exited(0).json();
    api.create_all(&subjects);
    let mut pending = Vec::new();
    for (pod, explained) in subjects.iter().zip(items(&explained)) {
        assert_eq!(
            cluster.node_of(pod).is_some(),
            explained["verdict"] == "fits",
            "{pod}\n{}",
            explained["summary"]
        );
        *verdicts.entry(text(&explained["verdict"]).to_owned()).or_default() += 1;
        pending.extend(
            (explained["verdict"] != "fits").then_some((pod, explained["verdict"] == "not-now")),
        );
    }
    // With the nodes empty and uncordoned, exactly those that were only waiting can bind.
    api.call("DELETE", "/api/v1/namespaces/t/pods?gracePeriodSeconds=0", "").json();
    for node in api.list("/api/v1/nodes?fieldSelector=spec.unschedulable%3Dtrue") {
        api.patch(&node, "spec: {unschedulable: false}");
    }
    pending.iter().for_each(|(pod, _)| drop(api.create(pod)));
    for (pod, was_waiting) in pending {
        eventually(was_waiting, || cluster.node_of(pod).is_some());
    }
    println!("{verdicts:?}");
    assert!(verdicts.len() == 3 && verdicts.values().all(|count| *count >= 10), "{verdicts:?}");
}

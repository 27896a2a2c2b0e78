//! The catalogue, and the pools that podberth finds.

use serde_json::{Value, json};

use super::fit::clamped;
use super::{assert_unchanged, assert_warns};
use crate::support::objects::*;
use crate::support::process::{Scratch, check, with_state};
use crate::support::{assert_says, items, yaml};

const AWS: &str = "karpenter.k8s.aws/instance-";

fn r5() -> Value {
    node_pool("batch", &one_of(TYPE, "m5.large, r5.xlarge"))
}

/// What a pod of 5Ti gets beside a 3Gi node.
#[track_caller]
fn most(cluster: &[Value], spec: &str) -> String {
    clamped(&[&[pooled("system", "system", "3Gi")], cluster].concat(), &asking("5Ti").spec(spec))
        .remove(0)
}

#[test]
fn estimate_takes_an_instance_type_and_offers_the_nearest_name() {
    let scratch = Scratch::new();
    let estimate = |flags: &str| {
        scratch.run(&format!("estimate --provider {flags} -o json")).exited(0).json()["allocatable"]
            .take()
    };
    for (named, spelt) in [
        ("eks --instance-type r5.xlarge", "eks --memory 32Gi --cpu 4 --max-pods 58"),
        ("aks --instance-type standard_e64S_v3", "aks --memory 432Gi --cpu 64"),
        ("gke --instance-type e2-small", "gke --memory 2Gi --cpu 2 --shared-core"),
        ("gke --instance-type n2-custom-6-20480-ext", "gke --memory 20Gi --cpu 6"),
        ("openshift --instance-type m5.xlarge", "openshift --memory 16Gi --cpu 4"),
    ] {
        assert_eq!(estimate(named), estimate(spelt), "{named}");
    }
    assert_says(
        &scratch.run("estimate --provider eks --instance-type r5.xlrage").exited(2).stderr,
        &["nearest is r5.xlarge"],
    );
    scratch
        .list("state.json", &[shape("s", "machine: {provider: gke, instanceType: n2-hihgmem-4}")]);
    assert_says(
        &scratch.run("capacity --state state.json").exited(2).stderr,
        &["nearest is n2-highmem-4"],
    );

    for (provider, listing, spelt) in [
        (
            "eks",
            "{InstanceTypes: [{InstanceType: new, VCpuInfo: {DefaultVCpus: 2}, MemoryInfo: {SizeInMiB: 9216}, NetworkInfo: {MaximumNetworkInterfaces: 3, Ipv4AddressesPerInterface: 10}}]}",
            "--max-pods 29",
        ),
        (
            "aks",
            "[{resourceType: disks, name: x}, {resourceType: virtualMachines, name: new, capabilities: [{name: vCPUs, value: '8'}, {name: vCPUsAvailable, value: '2'}, {name: MemoryGB, value: '9'}]}]",
            "",
        ),
        ("gke", "[{name: new, guestCpus: 2, memoryMb: 9216}]", ""),
    ] {
        scratch.write("types.json", yaml(listing).to_string());
        assert_eq!(
            estimate(&format!("{provider} --instance-type new --catalog types.json")),
            estimate(&format!("{provider} --memory 9Gi --cpu 2 {spelt}"))
        );
    }
    assert_says(
        &scratch
            .run("estimate --provider gke --instance-type new --catalog state.json")
            .exited(2)
            .stderr,
        &["no instance type here"],
    );
}

#[test]
fn a_node_pool_offers_what_karpenter_predicts_for_the_types_that_both_allow() {
    assert_eq!(most(&[r5()], ""), "29317Mi");
    assert_eq!(clamped(&[r5()], &asking("20Gi")), ["20Gi"]);
    assert_warns(
        &check(&[clamping(), r5()], &asking("32Gi")),
        &["29317Mi allocatable on NodePool batch (r5.xlarge)"],
    );
    assert_eq!(most(&[r5()], &format!("nodeSelector: {{{AWS}family: m5}}")), "6903Mi");
    assert_eq!(
        most(
            &[r5()],
            &format!("affinity: {{{}}}", required(&term(&format!("{AWS}cpu"), "Lt", "'4'")))
        ),
        "6903Mi"
    );
    assert_eq!(
        most(&[r5()], "nodeSelector: {karpenter.sh/capacity-type: spot, kubernetes.io/os: linux}"),
        "29317Mi"
    );
    assert_eq!(most(&[r5().spec("limits: {cpu: 3}")], ""), "6903Mi");
    let bounded = format!(
        "{}, {{key: {AWS}cpu, operator: Lte, values: ['4']}}, {{key: {AWS}network-bandwidth, operator: Gt, values: ['1']}}",
        one_of(&format!("{AWS}family"), "r5")
    );
    assert_eq!(most(&[node_pool("p", &bounded)], ""), "29317Mi");
    // An Arm node has 64Mi less, and Karpenter then picks the other.
    assert_eq!(most(&[node_pool("p", &one_of(TYPE, "r5.xlarge, r6g.xlarge"))], ""), "29317Mi");
    let gpu = pod(&["requests: {memory: 99Gi}, limits: {nvidia.com/gpu: 1}"]);
    assert_eq!(
        clamped(&[node_pool("p", &one_of(TYPE, "g5.xlarge, r5.4xlarge"))], &gpu),
        ["14162Mi"]
    );

    let class = |kind: &str| format!("template: {{spec: {{nodeClassRef: {{kind: {kind}}}}}}}");
    assert_eq!(
        most(
            &[node_pool("p", &one_of("karpenter.azure.com/sku-name", "Standard_NC4as_T4_v3"))
                .spec(&class("AKSNodeClass"))],
            ""
        ),
        "22372Mi"
    );
    let auto = node_pool("p", &one_of("eks.amazonaws.com/instance-family", "r5"))
        .spec(&class("NodeClass"));
    assert_warns(&check(&[clamping(), auto], &asking("5Ti")), &["725884Mi", "(estimated)"]);
}

#[test]
fn a_pod_selects_only_the_labels_that_a_node_pool_has_or_may_get() {
    let team = node_pool(
        "p",
        &format!(
            "{}, {}, {}",
            one_of(TYPE, "r5.xlarge"),
            one_of("team", "a, b"),
            one_of(ZONE, "east-a")
        ),
    );
    let small = node("small", "4Gi").labelled(&format!("team: c, disk: ssd, {ZONE}: east-b"));
    for (selector, right) in [
        ("team: b", "29317Mi"),
        ("team: c", "4Gi"),
        ("disk: ssd", "4Gi"),
        (&format!("{ZONE}: east-b"), "4Gi"),
    ] {
        assert_eq!(
            most(&[team.clone(), small.clone()], &format!("nodeSelector: {{{selector}}}")),
            right,
            "{selector}"
        );
    }
    for never_grows in [
        "spec: {replicas: 2}",
        "status: {conditions: [{type: Ready, status: 'False'}]}",
        "spec: {template: {spec: {taints: [{key: a, effect: NoSchedule}]}}}",
    ] {
        assert_eq!(most(&[r5().with(never_grows)], ""), "3Gi", "{never_grows}");
    }
}

#[test]
fn a_node_class_and_daemon_sets_change_the_prediction() {
    let with = |spec: &str| {
        most(&[r5(), object("karpenter.k8s.aws/v1", "EC2NodeClass", "default").spec(spec)], "")
    };
    assert_eq!(with("kubelet: {maxPods: 20}"), "29317Mi");
    assert_eq!(
        with("amiSelectorTerms: [{alias: bottlerocket@latest}], kubelet: {maxPods: 20}"),
        "29735Mi"
    );
    assert_eq!(
        with(
            "kubelet: {kubeReserved: {memory: 1Gi}, systemReserved: {memory: 100Mi}, evictionHard: {memory.available: 10%}}"
        ),
        "26155Mi"
    );
    assert_eq!(with("kubelet: {kubeReserved: {memory: 'memory_mib / 10'}}"), "5Ti");
    let for_gpus = agent("gpu", "requests: {memory: 1Gi}")
        .spec(&format!("template: {{spec: {{nodeSelector: {{{AWS}gpu-manufacturer: nvidia}}}}}}"));
    let for_windows = agent("windows", "requests: {memory: 1Gi}")
        .spec("template: {spec: {nodeSelector: {kubernetes.io/os: windows}}}");
    // Up to 1.13 Karpenter charges all three.
    assert_eq!(
        most(
            &[r5(), agent("logs", "requests: {memory: 300Mi}"), for_gpus.clone(), for_windows],
            ""
        ),
        "26969Mi"
    );
    assert_eq!(most(&[node_pool("p", &one_of(TYPE, "g5.xlarge")), for_gpus], ""), "13138Mi");
}

#[test]
fn a_type_that_the_catalogue_lacks_leaves_no_bound() {
    for (pool, selector) in [
        (node_pool("p", &one_of(TYPE, "r5.xlarge, r99.xlarge")), String::new()),
        (node_pool("p", &one_of(&format!("{AWS}family"), "r99")), String::new()),
        (node_pool("p", ""), format!("{TYPE}: r99.xlarge")),
    ] {
        let entry = check(
            &[clamping(), pool, node("a", "3Gi")],
            &asking("99Gi").spec(&format!("nodeSelector: {{{selector}}}")),
        );
        assert_unchanged(&entry);
        assert_warns(&entry, &["NodePool p allows r99", "--catalog"]);
    }
    assert_eq!(
        most(
            &[node_pool("p", &one_of(TYPE, "r5.xlarge, r99.xlarge"))],
            &format!("nodeSelector: {{{TYPE}: r5.xlarge}}")
        ),
        "29317Mi"
    );
}

#[test]
fn a_generation_that_the_catalogue_lacks_leaves_no_bound() {
    let sku = "karpenter.azure.com/sku-";
    let on_azure = |more: &str| {
        node_pool("p", &format!("{}, {more}", one_of(&format!("{sku}family"), "D")))
            .spec("template: {spec: {nodeClassRef: {kind: AKSNodeClass}}}")
    };
    for pool in [
        on_azure(&one_of(&format!("{sku}version"), "'5', '99'")),
        on_azure(&format!("{{key: {sku}version, operator: Gt, values: ['98']}}")),
        node_pool("p", &one_of(&format!("{AWS}generation"), "'99'")),
    ] {
        assert_eq!(most(&[pool], ""), "5Ti");
    }
    assert_eq!(most(&[on_azure("")], &format!("nodeSelector: {{{sku}version: '99'}}")), "5Ti");
    assert_ne!(most(&[on_azure(&one_of(&format!("{sku}version"), "'5'"))], ""), "5Ti");
}

#[test]
fn a_node_pools_own_nodes_and_records_do_not_raise_its_clamp_and_a_declared_shape_outranks_it() {
    let labels = format!("karpenter.sh/nodepool: batch, {TYPE}: r5.xlarge");
    let live = node("a", "31400Mi").labelled(&labels).tainted("starting=yes:NoSchedule");
    let starting =
        r5().spec("template: {spec: {startupTaints: [{key: starting, effect: NoSchedule}]}}");
    assert_eq!(most(&[starting.clone(), live.clone()], ""), "29317Mi");
    assert_eq!(clamped(&[starting, live], &asking("30Gi")), ["30Gi"]);
    let record = shape(
        "r",
        &format!("labels: {{{labels}}}, allocatable: {{memory: 31400Mi, cpu: 4}}, record: {{}}"),
    );
    assert_eq!(clamped(&[r5(), record], &asking("30Gi")), ["29317Mi"]);
    assert_eq!(
        most(
            &[
                r5(),
                shape(
                    "k",
                    "labels: {karpenter.sh/nodepool: batch}, allocatable: {memory: 20Gi, cpu: 4}"
                )
            ],
            ""
        ),
        "20Gi"
    );
}

#[test]
fn a_share_is_taken_of_a_node_pool_only_where_its_types_are_named() {
    let run =
        |pool: Value| check(&[policy("p", "resources: [{nodeShare: 1/2}]"), pool], &plain_pod());
    assert_eq!(
        memory_of(&run(node_pool("p", &one_of(TYPE, "r5.xlarge")))["pod"]),
        ["14658Mi/14658Mi"]
    );
    assert_warns(&run(node_pool("p", "")), &["nodeShare 1/2 was not applied"]);
}

fn capacity(cluster: &[Value], format: &str) -> String {
    let scratch = Scratch::new();
    scratch.list("state.json", cluster);
    scratch.run(&format!("capacity --state state.json -o {format}")).exited(0).stdout
}

#[test]
fn a_machine_group_is_one_pool_with_its_nodes() {
    assert_eq!(most(&[machine_set("big", 65_536)], ""), "56424Mi");
    assert_eq!(
        most(
            &[machine_set("big", 65_536)
                .spec("template: {spec: {taints: [{key: a, effect: NoSchedule}]}}")],
            ""
        ),
        "3Gi"
    );
    assert_eq!(most(&[machine_set("big", 65_536).meta("annotations: {machine.openshift.io/cluster-api-autoscaler-node-group-max-size: null}")], ""), "3Gi");
    let live = node("a", "61Gi")
        .meta("annotations: {machine.openshift.io/machine: openshift-machine-api/big-east-x7k2p}");
    let both = [machine_set("big", 16_384), machine_set("big-east", 65_536), live];
    let pools = yaml(&capacity(&both, "json"))["clusters"][0]["pools"].take();
    let rows: Value = items(&pools)
        .iter()
        .map(|pool| json!([pool["name"], pool["basis"], pool["nodes"], pool["estimated"]]))
        .collect();
    assert_eq!(rows, json!([["big", "found", 0, true], ["big-east", "live", 1, false]]));
    assert_eq!(most(&both, ""), "61Gi");

    let group = object("cluster.x-k8s.io/v1beta2", "MachineDeployment", "md")
        .meta("annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '3', capacity.cluster-autoscaler.kubernetes.io/labels: 'team=a'}")
        .spec("template: {spec: {infrastructureRef: {kind: AWSMachineTemplate, name: md-1}}}");
    let template = object("infrastructure.cluster.x-k8s.io/v1beta2", "AWSMachineTemplate", "md-1")
        .with("status: {capacity: {cpu: 4, memory: 16Gi}}");
    assert_eq!(most(&[group.clone(), template], "nodeSelector: {team: a}"), "15055Mi");
    assert_eq!(most(&[group], ""), "5Ti");
}

#[test]
fn a_machine_group_of_a_fixed_size_counts_before_its_nodes_join() {
    let fixed = machine_set("big", 65_536).meta(
        "annotations: {machine.openshift.io/cluster-api-autoscaler-node-group-max-size: null}",
    );
    assert_eq!(most(&[fixed.clone().spec("replicas: 2")], ""), "56424Mi");
    assert_eq!(most(&[fixed.spec("replicas: 0")], ""), "3Gi");
}

#[test]
fn a_machine_group_has_its_templates_zone_and_disk() {
    let in_b = |group: Value| {
        let cluster = [
            &disk("data", "east-b")[..],
            &[group, node("b", "4Gi").labelled(&format!("{ZONE}: east-b"))],
        ]
        .concat();
        most(&cluster, &mounting("data"))
    };
    for (machine, holds_it) in [
        ("providerSpec: {value: {placement: {availabilityZone: east-a}}}", false),
        ("providerSpec: {value: {placement: {availabilityZone: east-b}}}", true),
        ("providerSpec: {value: {zone: east-a}}", false),
        ("providerSpec: {value: {zone: ''}}", true),
        ("failureDomain: east-a, infrastructureRef: {kind: AWSMachineTemplate}", false),
        ("failureDomain: rack-1, infrastructureRef: {kind: VSphereMachineTemplate}", true),
    ] {
        let group = machine_set("big", 65_536).spec(&format!("template: {{spec: {{{machine}}}}}"));
        assert_eq!(in_b(group), if holds_it { "56424Mi" } else { "4Gi" }, "{machine}");
    }
    let small_disk = machine_set("big", 65_536)
        .meta("annotations: {capacity.cluster-autoscaler.kubernetes.io/ephemeral-disk: 20Gi}");
    assert_warns(
        &check(&[clamping(), small_disk], &pod(&["requests: {ephemeral-storage: 30Gi}"])),
        &["ephemeral-storage", "20Gi"],
    );
}

#[test]
fn capacity_has_one_row_for_a_node_pool_and_names_the_autoscalers_other_groups() {
    let groups = [
        "aks-users-38211374-vmss",
        "aks-usersbig-38211374-vmss",
        "https://example.org/instanceGroups/gke-my-cluster-with-a-lon-notebooks-la-1a2b3c4d-grp",
    ];
    let status =
        json!({"nodeGroups": groups.map(|name| json!({"name": name, "health": {"maxSize": 3}}))});
    let mut map = object("v1", "ConfigMap", "cluster-autoscaler-status").within("kube-system");
    map["data"] = json!({"status": status.to_string()});
    let live =
        node("k", "31400Mi").labelled(&format!("karpenter.sh/nodepool: batch, {TYPE}: r5.xlarge"));
    let text = capacity(
        &[r5(), live, pooled("a", "users", "8Gi"), pooled("b", "notebooks-large", "8Gi"), map],
        "text",
    );
    assert_says(
        &text,
        &[
            "NodePool batch: 1 node, 2 instance types (found)",
            "6903Mi to 31400Mi",
            "no shape for: aks-usersbig-38211374-vmss\n",
            "az aks nodepool list",
        ],
    );
    assert_eq!(text.matches("batch").count(), 1);
    assert_eq!(text.matches("no shape for").count(), 1);
}

#[test]
fn kubespawner_choices_are_ready_to_paste() {
    let of_type = |name: &str, instance_type: &str| {
        shape(
            name,
            &format!(
                "labels: {{eks.amazonaws.com/nodegroup: {name}}}, machine: {{provider: eks, instanceType: {instance_type}}}"
            ),
        )
    };
    let scratch = Scratch::new();
    let gpu = of_type("gpu", "g5.12xlarge")
        .spec("taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]");
    scratch.list("state.json", &[of_type("big", "r5.4xlarge"), gpu, of_type("small", "r5.xlarge")]);
    let output = scratch
        .run("choices --state state.json --count 4 --by-instance-type -o kubespawner")
        .exited(0);
    assert_says(&output.stderr, &["no DaemonSets"]);
    insta::assert_snapshot!(output.stdout);
}

#[test]
fn choices_says_why_a_node_pool_has_no_size() {
    let said =
        with_state(&[node_pool("any", "")]).run("choices --state state.json").exited(2).stderr;
    assert_says(&said, &["must list its instance types"]);
}

#[test]
fn choices_names_a_taint_that_its_profiles_do_not_tolerate_and_a_pool_with_no_room() {
    let scratch = with_state(&[customer_node("a", "acme")]);
    let run = |flags| scratch.run(&format!("choices --state state.json -o kubespawner {flags}"));
    assert_says(&run("").exited(0).stderr, &["customer=acme:NoExecute"]);
    assert_says(&run("--sidecar-memory 100Gi").exited(2).stderr, &["no room"]);
}

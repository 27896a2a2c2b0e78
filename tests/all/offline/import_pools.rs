use crate::support::objects::*;
use crate::support::process::{Scratch, check, in_fixtures};
use crate::support::{ROOT, assert_says, documents, yaml};

#[test]
fn each_tools_output_gives_these_shapes() {
    let output = in_fixtures(
        "import pools pools/az.json pools/gcloud.json pools/aws.json pools/eksctl.yaml pools/terraform.json",
    );
    insta::assert_snapshot!(output.exited(0).stdout);
}

#[test]
fn powershells_file_gives_the_same_and_azures_zone_numbers_match_their_labels() {
    let (scratch, shapes) = (Scratch::new(), in_fixtures("import pools pools/az.json").stdout);
    let text = std::fs::read_to_string(format!("{ROOT}/tests/fixtures/pools/az.json"))
        .unwrap()
        .replace('\n', "\r\n");
    scratch.write(
        "pools.txt",
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    assert_eq!(scratch.run("import pools pools.txt").exited(0).stdout, shapes);
    let in_zone = |zone| {
        let pod = asking("1Gi").spec(&format!(
            "tolerations: [{{operator: Exists}}], nodeSelector: {{{ZONE}: {zone}}}"
        ));
        check(&[clamping(), yaml(&shapes)], &pod)["codes"].take()
    };
    assert_eq!(
        [in_zone("westeurope-2"), in_zone("westeurope-3")],
        [yaml("[]"), yaml("[no-candidate]")]
    );
}

#[test]
fn a_count_may_be_written_as_a_string_or_with_a_point() {
    let scratch = Scratch::new();
    for written in ["30", "30.0", r#""30""#] {
        scratch.write(
            "az.json",
            format!(r#"[{{"name": "p", "vmSize": "Standard_D4s_v5", "maxPods": {written}}}]"#),
        );
        let shape = yaml(&scratch.run("import pools az.json").exited(0).stdout);
        assert_eq!(shape["spec"]["machine"]["maxPods"], 30, "{written}");
    }
}

#[test]
fn gke_adds_labels_for_workload_identity_and_its_sandbox() {
    let scratch = Scratch::new();
    let config = "machineType: n2-highmem-16, workloadMetadataConfig: {mode: GKE_METADATA}, sandboxConfig: {type: GVISOR}";
    scratch.write("gke.json", yaml(&format!("[{{name: p, config: {{{config}}}}}]")).to_string());
    let spec = yaml(&scratch.run("import pools gke.json").exited(0).stdout)["spec"].take();
    assert_eq!(spec["labels"]["iam.gke.io/gke-metadata-server-enabled"], "true");
    assert_eq!(spec["labels"]["sandbox.gke.io/runtime"], "gvisor");
    assert_eq!(
        spec["taints"],
        yaml("[{key: sandbox.gke.io/runtime, value: gvisor, effect: NoSchedule}]")
    );
}

#[test]
fn terraforms_inline_gke_pools_are_imported_once() {
    let pool =
        |name: &str| format!("{{name: {name}, node_config: [{{machine_type: e2-standard-4}}]}}");
    let (own, inline, scratch) = (pool("own"), pool("inline"), Scratch::new());
    let resources = format!(
        "{{type: google_container_cluster, values: {{node_pool: [{own}, {inline}]}}}}, {{type: google_container_node_pool, values: {own}}}"
    );
    scratch.write(
        "tf.json",
        yaml(&format!("values: {{root_module: {{resources: [{resources}]}}}}")).to_string(),
    );
    let shapes = documents(&scratch.run("import pools tf.json").exited(0).stdout);
    let names: Vec<_> = shapes.iter().map(|shape| &shape["metadata"]["name"]).collect();
    assert_eq!(names, ["inline", "own"]);
}

#[test]
fn a_pool_with_no_size_is_named_and_the_rest_are_printed() {
    let scratch = Scratch::new();
    scratch.write(
        "groups.json",
        r#"{"nodegroup": {"nodegroupName": "templated", "instanceTypes": null}}
           {"nodegroup": {"nodegroupName": "typo", "instanceTypes": ["r5.xlrage"]}}
           {"nodegroup": {"nodegroupName": "fine", "instanceTypes": ["r5.xlarge"]}}"#,
    );
    let output = scratch.run("import pools groups.json").exited(2);
    assert_says(
        &output.stderr,
        &["pool templated is left out", "launch template", "pool typo", "nearest is r5.xlarge"],
    );
    assert_eq!(documents(&output.stdout).len(), 1);
    scratch.write("none.json", "[]");
    assert_says(
        &scratch.run("import pools none.json").exited(2).stderr,
        &["none.json: there is no node pool"],
    );
}

#[test]
fn a_hardware_profile_becomes_a_policy_that_a_project_can_name() {
    let scratch = Scratch::new();
    let placement = "nodeSelector: {gpu: t4}, tolerations: [{key: gpu, operator: Exists}]";
    for profile in [
        object("infrastructure.opendatahub.io/v1", "HardwareProfile", "t4")
            .spec(&format!("scheduling: {{type: Node, node: {{{placement}}}}}")),
        object("dashboard.opendatahub.io/v1alpha1", "HardwareProfile", "t4").spec(placement),
    ] {
        scratch.list("odh.json", &[profile]);
        let output = scratch.run("import odh odh.json").exited(0);
        assert_says(&output.stderr, &["podberth.io/policy=odh-t4"]);
        let notebook = check(
            &[yaml(&output.stdout), namespace("t", "podberth.io/policy: odh-t4")],
            &plain_pod().labelled("notebook-name: lab"),
        );
        assert_eq!(tolerations_of(&notebook["pod"]), yaml("[{key: gpu, operator: Exists}]"));
        assert_eq!(notebook["pod"]["spec"]["nodeSelector"], yaml("{gpu: t4}"));
    }
}

#[test]
fn an_eviction_threshold_may_be_a_percentage_of_the_nodes_memory() {
    let memory = |threshold: &str| {
        let scratch = Scratch::new();
        let group = format!(
            "{{name: g, instanceType: m5.xlarge, kubeletExtraConfig: {{evictionHard: {{memory.available: {threshold}}}}}}}"
        );
        scratch.write(
            "eksctl.yaml",
            format!("apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nnodeGroups: [{group}]"),
        );
        let shapes = documents(&scratch.run("import pools eksctl.yaml").exited(0).stdout);
        millis(&shapes[0]["spec"]["allocatable"]["memory"])
    };
    // The node is taken to report 92.5% of 16Gi, and 5% of that is 757Mi.
    assert_eq!((memory("0Mi") - memory("5%")) / MI, 757);
}

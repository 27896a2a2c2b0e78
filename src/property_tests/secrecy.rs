//! Nothing that a tenant can read names another tenant's namespace, pod, pool or taint.

use serde_json::{Value, json};

use super::states::{load, object, pod_of_web, seeded};
use crate::k8s::amounts::PerResource;
use crate::k8s::meta::Key;
use crate::report::{choices::ChoiceOptions, post_mortem::PostMortem, question};
use crate::report::{explain::for_member, notice};
use crate::schedule::occupancy::Occupancy;
use crate::simulate::dry_run::DryRun;
use crate::simulate::pod_request::PodRequest;
use crate::simulate::workload::read_pod;

const MARK: &str = "zsecret";

/// Gives the state a second tenant, with a larger pool, and with every pod that is not `web`'s.
fn with_other_tenant(seed: u64) -> Vec<Value> {
    let mut objects = seeded(seed);
    for other in
        objects.iter_mut().filter(|object| object["kind"] == "Pod" || object["kind"] == "DaemonSet")
    {
        other["metadata"]["name"] =
            format!("{MARK}-{}", other["metadata"]["name"].as_str().unwrap()).into();
        other["metadata"]["namespace"] = MARK.into();
        if other["kind"] == "Pod" {
            other["spec"]["containers"][0]["ports"] =
                json!([{"containerPort": 9100, "hostPort": 9100}]);
        }
    }
    let mut namespace = object("v1", "Namespace", MARK, json!({}));
    let label =
        ["dedicated.podberth.io/customer", "toleration.podberth.io/customer"][seed as usize % 2];
    namespace["metadata"]["labels"] = json!({label: MARK});
    let mut node = object(
        "v1",
        "Node",
        &format!("{MARK}-node"),
        json!({"taints": [{"key": "customer", "value": MARK, "effect": "NoSchedule"}]}),
    );
    node["metadata"]["labels"] =
        json!({"agentpool": MARK, "customer": MARK, "kubernetes.io/os": "linux"});
    node["status"] = json!({"allocatable": {"memory": "256Gi", "cpu": "64", "pods": "110"}});
    // A toleration of everything reaches the dedicated node, so ask for a little more than it has.
    if seed.is_multiple_of(6) {
        let spec = &mut objects[0]["spec"]["template"]["spec"];
        spec["tolerations"] = json!([{"operator": "Exists"}]);
        spec["containers"][0]["resources"]["requests"]["memory"] = "260Gi".into();
    }
    objects.extend([namespace, node]);
    objects
}

#[test]
fn no_event_warning_or_answer_names_another_tenant() {
    let mut read = 0;
    let mut clamped = 0;
    let mut told_to_administrator = 0;
    for seed in 0..600 {
        let objects = with_other_tenant(seed);
        let state = load(&objects);
        let view = &state.view;
        let key = Key { namespace: "t".into(), name: "web-1".into() };
        let new = pod_of_web(&objects, "");
        let DryRun { decision, after: mut stored, .. } =
            DryRun::of(&PodRequest::of(&new).unwrap()[0], view).unwrap();
        let mut texts =
            [decision.warnings(), decision.notes(), decision.message().into_iter().collect()]
                .concat();
        clamped += decision.clamped().count();

        stored["status"] = json!({"containerStatuses": [{"name": "main", "lastState": {"terminated": {"reason": "OOMKilled"}}}]});
        let pod = read_pod(&stored, &Value::Null).unwrap();
        let occupancy = Occupancy::with_running_pods(view, &state.workloads);
        texts.push(for_member::event(&occupancy, &key, &pod).message);
        texts.extend(notice::resized(view, &key, &pod).map(|notice| notice.message));
        texts.extend(
            PostMortem::of_last_kill(view, &key, &pod, Default::default()).map(|kill| kill.message),
        );
        let options = ChoiceOptions {
            pool: None,
            selector: Default::default(),
            headroom: PerResource::default(),
            sidecars: PerResource::default(),
            count: 2,
            by_instance_type: false,
        };
        let answers = json!([
            question::explain(view, &key.namespace, &new, false, None, Default::default()),
            question::explain(view, &key.namespace, &stored, true, None, Default::default()),
            question::capacity(view, "t"),
            question::choices(view, "t", &options),
        ]);
        texts.push(answers.to_string());
        for text in &texts {
            assert!(!text.contains(MARK), "seed {seed}: {text}");
        }
        read += texts.len();
        told_to_administrator += usize::from(
            json!(crate::report::capacity::of(&occupancy, None)).to_string().contains(MARK),
        );
    }
    println!("{read} texts, {clamped} of them of clamps");
    assert!(clamped > 10 && told_to_administrator == 600);
}

//! The whole loop of learned sizes, over seeded workloads: admission, a run, and what is learnt of it.

use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::states::{load, object};
use crate::cluster::view::View;
use crate::k8s::{meta::Key, pod::Pod, quantity::Quantity};
use crate::policy::size_record::SizeRecord;
use crate::simulate::successor::group_of;
use crate::simulate::{dry_run::DryRun, pod_request::PodRequest, workload::read_pod};
use crate::sizing::learn::learn;
use crate::sizing::runs::{Observation, Runs};

const GROUPS: u64 = 150;
const RUNS_EACH: usize = 80;

fn mib(amount: Quantity) -> i64 {
    amount.count(Quantity::MI) as i64
}

#[derive(Debug, Default)]
struct Counts {
    runs: usize,
    unsampled: usize,
    leader_changes: usize,
    kills: usize,
    kills_with_no_sizing: usize,
    grown: usize,
    sized_down: usize,
    forgotten: usize,
    asked_mib: i64,
    reserved_mib: i64,
}

struct Simulation {
    view: View,
    runs: Runs,
    record: SizeRecord,
    now: i64,
}

impl Simulation {
    fn write(&mut self, observation: Observation, pod: &Pod) {
        let name = observation.group.record_name().into();
        self.record.spec.group = observation.group;
        learn(
            &mut self.record,
            &name,
            &observation.facts,
            (&observation.key, pod),
            &self.view,
            Timestamp::from_second(self.now).unwrap(),
        );
        self.record.spec.check().unwrap();
        self.view.size_records.set(&Key { namespace: "t".into(), name }, Some(&self.record.spec));
    }

    fn sight(&mut self, key: &Key, json: &Value) -> Arc<Pod> {
        let pod = Arc::new(read_pod(json, &Value::Null).unwrap());
        let (group, _) = group_of(&self.view, key, &pod).unwrap();
        let kills = &pod.details().status.kills;
        if let Some(observation) =
            self.runs.sight((key, &pod), group, false, kills, &self.view.size_records, self.now)
        {
            self.write(observation, &pod);
        }
        pod
    }
}

fn simulate(seed: u64, counts: &mut Counts) {
    let random = &mut Rng::with_seed(seed);
    let limit = random.i64(2..40) * 128;
    let request = if random.bool() { limit } else { limit / random.i64(2..5) };
    let (room, dns) = (limit + random.i64(300..12_000), random.i64(..).rem_euclid(256));
    let mut node = object("v1", "Node", "a", json!({}));
    node["status"] =
        json!({"allocatable": {"memory": format!("{room}Mi"), "cpu": "8", "pods": "110"}});
    let mut resident = object(
        "v1",
        "Pod",
        "dns",
        json!({"nodeName": "a", "containers": [{"name": "c", "resources": {"requests": {"memory": format!("{dns}Mi")}}}]}),
    );
    resident["metadata"]["namespace"] = "kube-system".into();
    let mut sizing = json!({"mode": if random.u8(..4) == 0 { "Grow" } else { "Auto" }});
    let (mut bound, other) = (4 * limit, limit + random.i64(0..4_000));
    let mut objects = vec![object("v1", "Namespace", "t", json!({})), node, resident];
    let amount = json!(format!("{other}Mi"));
    match random.u8(..6) {
        0 => (sizing["maxMemory"], bound) = (amount, other),
        1 => {
            objects.push(object(
                "v1",
                "LimitRange",
                "l",
                json!({"limits": [{"type": "Container", "max": {"memory": amount}}]}),
            ));
            bound = bound.min(other);
        }
        2 => {
            objects.push(object(
                "v1",
                "ResourceQuota",
                "q",
                json!({"hard": {"limits.memory": amount}}),
            ));
            bound = bound.min(other);
        }
        _ => {}
    }
    objects.push(super::states::policy("sizing", json!({"sizing": sizing})));
    let mut resources = json!({"requests": {"memory": format!("{request}Mi"), "cpu": "1"}, "limits": {"memory": format!("{limit}Mi")}});
    if random.bool() {
        resources["limits"]["cpu"] = "1".into();
    }
    let mut template =
        object("v1", "Pod", "p", json!({"containers": [{"name": "main", "resources": resources}]}));
    template["metadata"]["labels"] = json!({"actions.github.com/scale-set-name": "ci"});

    let mut simulation = Simulation {
        view: load(&objects).view,
        runs: Runs::default(),
        record: SizeRecord::default(),
        now: 0,
    };
    let (mut usual, drift) = (
        limit as f64 * (0.05 + random.f64() * random.f64() * 1.6),
        1.0 + (random.f64() - 0.5) / 60.0,
    );
    let (mut last_limit, mut shrinks) = (limit, 0);
    for run in 0..RUNS_EACH {
        let key = Key { namespace: "t".into(), name: format!("p-{run}").into() };
        (template["metadata"]["name"], template["metadata"]["uid"]) =
            (json!(key.name), json!(format!("{run:08}")));
        let pod_request = PodRequest::of(&template).unwrap().remove(0);
        let DryRun { decision, after: mut json, .. } =
            DryRun::of(&pod_request, &simulation.view).unwrap();
        let sizes = decision.result.unwrap().sizes;
        let span = sizes.containers[0].resources.span("memory");
        let (given_request, given_limit) = (mib(span.request.unwrap()), mib(span.limit.unwrap()));
        let context = format!(
            "seed {seed}, run {run}: {request}/{limit} became {given_request}/{given_limit}"
        );
        assert!(decision.denial.is_none() && given_request <= given_limit, "{context}");
        assert!((limit..=bound).contains(&given_limit), "{context}, past {bound}");
        assert!(given_request <= room - dns, "{context}, which does not start");
        assert_eq!(sizes.is_guaranteed(), pod_request.pod.spec.sizes.is_guaranteed(), "{context}");
        shrinks += usize::from(given_limit < last_limit);
        assert!(shrinks <= 1, "{context}: it goes round between growing and being killed");
        last_limit = given_limit;

        usual *= drift;
        let need = (usual
            * (0.9 + random.f64() / 5.0)
            * if random.u8(..40) == 0 { 2.2 } else { 1.0 }) as i64
            + 1;
        json["spec"]["nodeName"] = "a".into();
        json["status"] = json!({"phase": "Running", "startTime": Timestamp::from_second(simulation.now).unwrap()});
        let running = simulation.sight(&key, &json);
        simulation.now += 600;
        if random.u8(..25) == 0 {
            simulation.runs = Runs::default();
            simulation.sight(&key, &json);
            counts.leader_changes += 1;
        }
        if random.u8(..6) == 0 {
            counts.unsampled += 1;
        } else {
            // A sample may miss the peak.
            let seen = need.min(given_limit) * random.i64(60..=100) / 100 + 1;
            simulation.runs.sample(&key, &"main".into(), Quantity::MI.scale(seen.into(), 1));
            for observation in simulation.runs.due(&simulation.view.size_records, simulation.now) {
                simulation.write(observation, &running);
            }
        }
        json["status"]["phase"] = "Succeeded".into();
        if need > given_limit {
            json["status"] = json!({"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": {"reason": "OOMKilled", "containerID": "id"}}}]});
            counts.kills += 1;
        }
        let kills_before = simulation.record.status.kills;
        // The second is as a new leader sees it.
        simulation.sight(&key, &json);
        simulation.sight(&key, &json);
        assert_eq!(
            simulation.record.status.kills,
            kills_before + u32::from(need > given_limit),
            "{context}"
        );

        counts.runs += 1;
        counts.kills_with_no_sizing += usize::from(need > limit);
        counts.grown += usize::from(given_limit > limit);
        counts.sized_down += usize::from(given_request < request);
        (counts.asked_mib, counts.reserved_mib) =
            (counts.asked_mib + request, counts.reserved_mib + given_request);
    }
    counts.forgotten += shrinks;
}

#[test]
fn no_learned_size_passes_a_bound_changes_a_class_or_goes_round() {
    let mut counts = Counts::default();
    (0..GROUPS).for_each(|seed| simulate(seed, &mut counts));
    println!("{counts:?}");
    assert!(counts.grown > 1000 && counts.sized_down > 1000 && counts.forgotten > 3);
    assert!(counts.kills * 3 < counts.kills_with_no_sizing);
}

//! From readings to a record, with a fake clock.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::container::SizedContainer;
use super::evidence::{Evidence, Shortage, SizeRecords};
use super::learn::{self, SampledSize};
use super::usage::{ContainerReading, Reading, Usage};
use super::{group, meter::PodRates, rule, runs::Runs};
use crate::k8s::{meta::Key, pod::Pod, quantity::Quantity};
use crate::policy::size_record::RecordSpec;

const PERIOD: SignedDuration = SignedDuration::from_secs(60);
const MINUTES_A_DAY: usize = 24 * 60;

/// One group whose pods ask for 2Gi, and the leader that samples them each minute.
struct Sampled {
    is_service: bool,
    now: Timestamp,
    runs: Runs,
    record: RecordSpec,
    cpu: Quantity,
    lowered_cpu: Option<Quantity>,
    /// How often its record has been written.
    writes: usize,
    /// Each pod's name, and what it uses in MiB.
    pods: Vec<(String, i128)>,
}

fn key(name: &str) -> Key {
    Key { namespace: "t".into(), name: name.into() }
}

impl Sampled {
    fn new(is_service: bool) -> Self {
        Self {
            is_service,
            now: Timestamp::UNIX_EPOCH,
            runs: Runs::new(PERIOD),
            record: serde_json::from_value(
                json!({"group": {"labels": {"dag_id": "d", "task_id": "t"}}}),
            )
            .unwrap(),
            cpu: Quantity::ONE,
            lowered_cpu: None,
            writes: 0,
            pods: Vec::new(),
        }
    }

    fn pod(&self, name: &str) -> Pod {
        let json = json!({
            "metadata": {"uid": name, "labels": {"dag_id": "d", "task_id": "t"}, "ownerReferences": [{"kind": "ReplicaSet", "name": "r", "controller": true}]},
            "spec": {"restartPolicy": if self.is_service { "Always" } else { "Never" }, "containers": [{"name": "main", "resources": {"requests": {"memory": "2Gi"}}}]},
            "status": {"phase": "Running"},
        });
        serde_json::from_value::<Pod>(json.clone())
            .unwrap()
            .with_details(serde_json::from_value(json).unwrap())
    }

    fn container(&self) -> SizedContainer {
        let pod = self.pod("any");
        SizedContainer::all(&pod.meta, &pod.spec.sizes).remove(0)
    }

    fn start(&mut self, name: &str, mib: i128) {
        let pod = self.pod(name);
        self.runs.start(
            &key(name),
            &pod,
            &group::of_pod(&pod.meta, None),
            vec![self.container()],
            PodRates::default(),
            self.now,
        );
        self.runs.update(&key(name), &pod, 0, self.now);
        self.pods.push((name.to_owned(), mib));
    }

    fn stop(&mut self, name: &str) {
        self.pods.retain(|(own, _)| own != name);
        let usage = self.runs.end(&key(name), &name.into(), &self.records(), self.now);
        self.write(&usage);
    }

    fn write(&mut self, all: &[Usage]) {
        self.writes += usize::from(!all.is_empty());
        let container = self.container();
        let size = SampledSize {
            own: container.asked,
            given: container.asked,
            lowered_cpu: self.lowered_cpu,
        };
        for usage in all {
            for used in usage.containers.values() {
                learn::add_usage(
                    learn::entry_for(&mut self.record, &container),
                    size,
                    usage,
                    *used,
                    self.now,
                );
            }
        }
    }

    /// `taken` gives the time of the readings that are served, or none if the request fails.
    fn sample(&mut self, minutes: usize, taken: impl Fn(Timestamp) -> Option<Timestamp>) {
        for _ in 0..minutes {
            self.now += PERIOD;
            for (name, mib) in &self.pods {
                if let Some(at) = taken(self.now) {
                    let used = ContainerReading {
                        name: "main".into(),
                        memory: Quantity::MI.scale(*mib, 1),
                        cpu: Some(self.cpu),
                    };
                    let reading = Reading { at, containers: vec![used] };
                    self.runs.add_reading(&key(name), &reading, self.now);
                }
            }
            let has_worked = taken(self.now).is_some();
            for (.., usage) in
                self.runs.end_round(&"t".into(), has_worked, &self.records(), self.now)
            {
                self.write(&usage);
            }
        }
    }

    fn records(&self) -> SizeRecords {
        let mut records = SizeRecords::default();
        records.set(&key("record"), Some(&self.record));
        records
    }

    fn change_leader(&mut self) {
        self.runs = Runs::new(PERIOD);
        for (name, mib) in std::mem::take(&mut self.pods) {
            self.start(&name, mib);
        }
    }

    fn next_request(&self) -> String {
        let own = self.container().asked.request.unwrap();
        let lowered = self
            .record
            .containers
            .first()
            .and_then(|entry| rule::lowered_request(own, &Evidence::from(entry)));
        lowered.unwrap_or(own).min(own).to_string()
    }
}

fn after_three_jobs(mib: i128, sample: impl Fn(&mut Sampled)) -> String {
    let mut jobs = Sampled::new(false);
    for name in ["a", "b", "c"] {
        jobs.start(name, mib);
        sample(&mut jobs);
        jobs.stop(name);
    }
    jobs.next_request()
}

#[test]
fn a_job_counts_only_if_it_was_sampled_throughout() {
    assert_eq!(after_three_jobs(10, |jobs| jobs.sample(10, Some)), "512Mi");
    assert_eq!(after_three_jobs(10, |jobs| jobs.sample(2, Some)), "2Gi");
    let metrics_fail = |jobs: &mut Sampled| {
        jobs.sample(5, Some);
        jobs.sample(5, |_| None);
    };
    assert_eq!(after_three_jobs(10, metrics_fail), "2Gi");
    let same_reading_again = |jobs: &mut Sampled| {
        let first = jobs.now + PERIOD;
        jobs.sample(10, |_| Some(first));
    };
    assert_eq!(after_three_jobs(10, same_reading_again), "2Gi");
    for absurd in [0, -5, 1 << 40] {
        assert_eq!(after_three_jobs(absurd, |jobs| jobs.sample(10, Some)), "2Gi");
    }
}

#[test]
fn a_services_run_is_a_day_whatever_its_replicas_restarts_and_leaders() {
    let mut service = Sampled::new(true);
    for round in 0..3 {
        let names = [0, 1, 2].map(|replica| format!("{round}-{replica}"));
        names.iter().for_each(|name| service.start(name, 10));
        service.sample(4, Some);
        names.iter().for_each(|name| service.stop(name));
    }
    assert_eq!(service.next_request(), "2Gi");
    service.start("steady", 10);
    for half_day in 1..=7 {
        assert_eq!(service.next_request(), "2Gi", "{half_day}");
        service.sample(MINUTES_A_DAY / 2 - 59, Some);
        service.change_leader();
    }
    assert_eq!(service.next_request(), "512Mi");
}

#[test]
fn what_a_live_pod_still_uses_is_never_forgotten() {
    for is_service in [true, false] {
        let mut group = Sampled::new(is_service);
        group.start("large", 1500);
        for number in 0..55 {
            let name = number.to_string();
            group.start(&name, 10);
            group.sample(120, Some);
            group.stop(&name);
            assert_eq!(group.next_request(), "2Gi");
        }
    }
}

#[test]
fn a_kill_is_forgotten_after_ten_calm_runs_and_after_fifty_if_it_came_back() {
    let mut jobs = Sampled::new(false);
    let container = jobs.container();
    for calm_runs in [10, 50] {
        let shortage = Shortage { killed_at: Quantity::MI.scale(2048, 1), ..Shortage::default() };
        learn::add_kill(learn::entry_for(&mut jobs.record, &container), shortage);
        for _ in 0..calm_runs {
            assert!(jobs.record.containers[0].killed_at.is_some());
            jobs.start("job", 10);
            jobs.sample(4, Some);
            jobs.stop("job");
        }
        assert_eq!(jobs.record.containers[0].killed_at, None);
    }
}

#[test]
fn a_pod_that_is_held_to_a_lowered_cpu_request_is_not_lowered_again() {
    let mut jobs = Sampled::new(false);
    let asked = Quantity::whole(2);
    let mut request = Quantity::from_millis(1150);
    for _ in 0..60 {
        // It wants two cores half of the time, and a busy node gives it only its request.
        jobs.lowered_cpu = Some(request);
        jobs.start("job", 10);
        for cpu in [request, Quantity::ZERO] {
            jobs.cpu = cpu;
            jobs.sample(5, Some);
        }
        jobs.stop("job");
        if let Some(cpu) = Evidence::from(&jobs.record.containers[0]).cpu {
            request = rule::lowered_cpu(asked, cpu);
        }
    }
    assert_eq!(request.to_string(), "1150m");
}

#[test]
fn a_steady_service_and_a_stream_of_short_tasks_each_cost_one_write_an_hour() {
    let mut service = Sampled::new(true);
    ["a", "b", "c"].iter().for_each(|name| service.start(name, 100));
    service.sample(120, Some);
    service.writes = 0;
    service.sample(MINUTES_A_DAY, Some);
    assert_eq!(service.writes, 24);

    let mut tasks = Sampled::new(false);
    for _ in 0..MINUTES_A_DAY {
        tasks.start("short", 100);
        tasks.now += PERIOD;
        tasks.stop("short");
    }
    assert_eq!(tasks.writes, 24);
}

//! A stand-in for the kubelet, where a test needs many pods to be ready and none to run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{thread, time::Duration};

use serde_json::{Value, json};

use super::api::{Api, path};

/// It stops when it is dropped.
pub struct Kubelet {
    stop: Arc<AtomicBool>,
    thread: Option<thread::JoinHandle<()>>,
}

pub fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && super::items(&pod["status"]["conditions"])
            .iter()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// Reports that the first container was killed for memory, for the `number`th time.
pub fn report_kill(api: &Api, pod: &Value, phase: &str, number: u32) {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let id = format!("test://{}", fastrand::u64(..));
    let ended = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": now, "containerID": id}});
    let mut container = json!({"name": pod["spec"]["containers"][0]["name"], "image": "i", "imageID": "", "ready": false, "restartCount": number - 1, "state": ended});
    if phase == "Running" {
        container["lastState"] = std::mem::replace(
            &mut container["state"],
            json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        );
    }
    let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [container]});
    api.call("PATCH", &format!("{}/status", path(pod)), json!({"status": status}).to_string())
        .json();
}

pub fn report_status(api: &Api, pod: &Value, fields: &str) {
    let status = super::yaml(&format!("{{status: {{{fields}}}}}"));
    api.call("PATCH", &format!("{}/status", path(pod)), status.to_string()).json();
}

/// Makes the scheduler's refusal two minutes old, so that no test waits for that.
pub fn backdate_refusal(api: &Api, pod: &Value) {
    let mut conditions = api.read(pod)["status"]["conditions"].take();
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(2);
    conditions[0]["lastTransitionTime"] = then.strftime("%FT%TZ").to_string().into();
    report_status(api, pod, &format!("conditions: {conditions}"));
}

impl Kubelet {
    /// Starts bound pods and ends deleted ones. `look` sees each listing, and `gets_ready` each new pod.
    pub fn start(
        api: &Api,
        gets_ready: fn(&Value) -> bool,
        mut look: impl FnMut(&[Value]) + Send + 'static,
    ) -> Self {
        let (api, stop) = (api.clone(), Arc::new(AtomicBool::new(false)));
        let is_stopped = Arc::clone(&stop);
        let thread = thread::spawn(move || {
            while !is_stopped.load(Relaxed) {
                let pods = api.list("/api/v1/pods?fieldSelector=spec.nodeName!%3D");
                look(&pods);
                for pod in &pods {
                    if !pod["metadata"]["deletionTimestamp"].is_null() {
                        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
                        api.call("DELETE", &path(pod), options.to_string());
                    } else if pod["status"]["phase"] == "Pending" {
                        let ready = json!({"type": "Ready", "status": if gets_ready(pod) { "True" } else { "False" }});
                        let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
                        api.call("PATCH", &format!("{}/status", path(pod)), status.to_string());
                    }
                }
                thread::sleep(Duration::from_millis(200));
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        let outcome = self.thread.take().map(thread::JoinHandle::join);
        assert!(thread::panicking() || matches!(outcome, Some(Ok(()))));
    }
}

/// Those of a workload in namespace `t`.
pub fn ready_pods(api: &Api, app: &str) -> Vec<Value> {
    api.pods("t", &format!("app%3D{app}")).into_iter().filter(is_ready).collect()
}

pub fn ready_sizes(api: &Api, app: &str) -> Vec<String> {
    ready_pods(api, app).iter().flat_map(super::objects::memory_of).collect()
}

/// Reports that the pod's one container runs with the resources in its spec.
pub fn report_resources(api: &Api, pod: &Value) {
    let resources = &api.read(pod)["spec"]["containers"][0]["resources"];
    let running =
        "name: c0, image: i, imageID: '', ready: true, restartCount: 0, state: {running: {}}";
    report_status(api, pod, &format!("containerStatuses: [{{{running}, resources: {resources}}}]"));
}

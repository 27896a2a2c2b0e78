//! What pods use, and what the kernel and the kubelet do about that.

use super::cluster::{Life, ModelCluster, ModelPod};
use super::scenario::{CALM_FROM, NODE_MIB, NODE_MILLICORES, STEPS_A_DAY};

/// A service's use through a day, in percent of its need.
const DAILY_PERCENT: [u32; STEPS_A_DAY] = [30, 30, 40, 60, 80, 100, 100, 90, 80, 60, 40, 30];
/// A container that keeps being killed restarts so often in one step.
const RESTARTS_A_STEP: u32 = 3;

/// What decides a pod's use, beside the pod.
#[derive(Default)]
pub struct Weather {
    pub step: usize,
    /// A pod's uid, and what it uses in this step.
    pub spikes: Vec<(u32, u32)>,
    /// The uid of each pod that has been killed in this step, once for each kill.
    killed: Vec<u32>,
}

impl Weather {
    pub fn at(step: usize) -> Self {
        Self { step, ..Self::default() }
    }
}

impl ModelCluster {
    /// In MiB. A Job starts small, and needs most near its end.
    pub fn wanted_by(&self, pod: &ModelPod, weather: &Weather) -> u32 {
        if let Some((_, mib)) = weather.spikes.iter().find(|(uid, _)| *uid == pod.uid) {
            return *mib;
        }
        (pod.release.need * self.percent_busy(pod, weather) / 100).max(1)
    }

    fn percent_busy(&self, pod: &ModelPod, weather: &Weather) -> u32 {
        if !self.story.apps[pod.app].is_service() {
            if pod.work_done / 100 + 2 >= self.jobs[pod.owner].steps { 100 } else { 10 }
        } else if weather.step >= CALM_FROM {
            100
        } else {
            DAILY_PERCENT[weather.step % STEPS_A_DAY]
        }
    }

    /// The millicores that a pod wants, and those that it gets. A busy node shares by requests.
    pub fn cpu_of(&self, pod: &ModelPod, weather: &Weather) -> (u32, u32) {
        let wanted =
            |pod: &ModelPod| (pod.release.cpu_need * self.percent_busy(pod, weather) / 100).max(1);
        let mut neighbours: Vec<_> =
            self.pods_on(pod.node.unwrap()).filter(|pod| pod.is_ready()).collect();
        neighbours.sort_by_key(|pod| wanted(pod) * 1000 / pod.cpu);
        let mut left = NODE_MILLICORES;
        let mut weights: u32 = neighbours.iter().map(|pod| pod.cpu).sum();
        for neighbour in neighbours {
            let share = wanted(neighbour).min(left * neighbour.cpu / weights);
            if neighbour.uid == pod.uid {
                return (wanted(pod), share);
            }
            left -= share;
            weights -= neighbour.cpu;
        }
        (wanted(pod), 0)
    }

    pub fn run_kubelets(&mut self, weather: &mut Weather) {
        let on_nodes: Vec<_> =
            self.live_pods().filter(|pod| pod.node.is_some()).map(|pod| pod.uid).collect();
        for uid in on_nodes {
            let pod = &self.pods[&uid];
            if self.wanted_by(pod, weather) > pod.memory.limit {
                self.kill(uid, weather);
            } else if pod.life == Life::Crashing {
                self.change_pod(uid, |pod| pod.life = Life::Running);
            }
        }
        for node in self.nodes.clone().into_keys() {
            self.relieve_pressure(node, weather);
        }
    }

    fn kill(&mut self, uid: u32, weather: &mut Weather) {
        let pod = &self.pods[&uid];
        let times = weather.killed.iter().filter(|killed| **killed == uid).count() as u32;
        // One that is still down from the last step has nothing new to show.
        if times >= RESTARTS_A_STEP || times == 0 && pod.life == Life::Crashing {
            return;
        }
        weather.killed.push(uid);
        weather.spikes.retain(|(spiking, _)| *spiking != uid);
        self.tally.kills += 1;
        let life =
            if self.story.apps[pod.app].is_service() { Life::Crashing } else { Life::Killed };
        self.end_or_restart(uid, life);
    }

    fn end_or_restart(&mut self, uid: u32, life: Life) {
        let now = self.now;
        self.count_failure(uid);
        self.change_pod(uid, |pod| {
            pod.life = life;
            pod.kills += 1;
            pod.last_kill = Some(now);
        });
    }

    pub fn count_failure(&mut self, uid: u32) {
        let pod = &self.pods[&uid];
        if !self.story.apps[pod.app].is_service() {
            self.jobs[pod.owner].failures += 1;
        }
    }

    /// Evicts the pod that is furthest over its request, if the node has run out.
    fn relieve_pressure(&mut self, node: usize, weather: &Weather) {
        let running = || self.pods_on(node).filter(|pod| pod.is_ready());
        if running().map(|pod| self.wanted_by(pod, weather)).sum::<u32>() <= NODE_MIB {
            return;
        }
        let excess =
            |pod: &&ModelPod| self.wanted_by(pod, weather).saturating_sub(pod.memory.request);
        let victim = running().max_by_key(excess).unwrap();
        let used = self.wanted_by(victim, weather);
        let uid = victim.uid;
        self.tally.innocent_pods_evicted += u64::from(used <= victim.release.memory.request);
        self.tally.evictions_by_kubelets += 1;
        self.end_or_restart(uid, Life::Evicted { used });
    }

    /// Lets each Job do a step's work, as far as its CPU allows, and clears away the pods that ended before.
    pub fn end_step(&mut self, weather: &Weather) {
        for pod in self.pods.clone().into_values() {
            if pod.has_ended() {
                self.delete_pod(pod.uid);
            } else if pod.node.is_some() && !self.story.apps[pod.app].is_service() {
                let (wanted, got) = self.cpu_of(&pod, weather);
                let work_done = pod.work_done + (100 * got / wanted) as usize;
                self.pods.get_mut(&pod.uid).unwrap().work_done = work_done;
                if work_done >= 100 * self.jobs[pod.owner].steps {
                    self.jobs[pod.owner].has_succeeded = true;
                    self.change_pod(pod.uid, |pod| pod.life = Life::Succeeded);
                }
            }
        }
        self.remove_empty_nodes();
    }
}

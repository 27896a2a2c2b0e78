//! The controllers of Deployments, StatefulSets and Jobs, with their defaults.

use super::cluster::{ModelCluster, ModelPod};
use super::scenario::Controller;

impl ModelCluster {
    pub fn run_controllers(&mut self) {
        for app in 0..self.story.apps.len() {
            match self.story.apps[app].controller {
                Controller::Deployment => {
                    self.roll_out(app);
                    (0..self.revisions[app].len()).for_each(|set| self.sync_replica_set(app, set));
                }
                Controller::StatefulSet => self.sync_stateful_set(app),
                Controller::CronJob | Controller::Script => self.sync_jobs(app),
            }
        }
    }

    fn pods_of_set(&self, app: usize, set: usize) -> impl Iterator<Item = &ModelPod> {
        self.pods_of(app).filter(move |pod| pod.owner == set)
    }

    /// With a `maxSurge` and a `maxUnavailable` of 25%.
    fn roll_out(&mut self, app: usize) {
        let wanted = self.story.apps[app].replicas;
        // Replicas that keep apart may have no node for a surge, so their author allows one to be down.
        let min_ready = wanted - (wanted / 4).max(self.story.apps[app].keeps_apart.into());
        let newest = self.revisions[app].len() - 1;
        let total =
            |cluster: &Self| cluster.revisions[app].iter().map(|set| set.replicas).sum::<u32>();
        let ready_in = |cluster: &Self, set| {
            cluster.pods_of_set(app, set).filter(|pod| pod.is_ready()).count() as u32
        };
        let room = (wanted + wanted.div_ceil(4)).saturating_sub(total(self));
        let new = &mut self.revisions[app][newest];
        new.replicas = wanted.min(new.replicas + room);

        let new_unready =
            self.revisions[app][newest].replicas.saturating_sub(ready_in(self, newest));
        let mut may_go = total(self).saturating_sub(min_ready + new_unready);
        let mut spare_ready = self.ready_pods(app).saturating_sub(min_ready);
        for set in 0..newest {
            let replicas = self.revisions[app][set].replicas;
            if replicas == 0 || may_go == 0 {
                continue;
            }
            let unready = replicas.saturating_sub(ready_in(self, set)).min(may_go);
            let ready = (replicas - unready).min(spare_ready).min(may_go - unready);
            may_go -= unready + ready;
            spare_ready -= ready;
            self.revisions[app][set].replicas -= unready + ready;
        }
    }

    fn sync_replica_set(&mut self, app: usize, set: usize) {
        let wanted = self.revisions[app][set].replicas as usize;
        let mut pods: Vec<_> =
            self.pods_of_set(app, set).map(|pod| (pod.is_ready(), pod.uid)).collect();
        pods.sort_unstable();
        for (_, uid) in &pods[..pods.len().saturating_sub(wanted)] {
            self.delete_pod(*uid);
        }
        (pods.len()..wanted).for_each(|_| self.create_pod(app, set, 0));
    }

    /// Under `OrderedReady`, nothing happens past a pod that is not ready.
    fn sync_stateful_set(&mut self, app: usize) {
        let newest = self.revisions[app].len() - 1;
        let mut last_outdated = None;
        for ordinal in 0..self.story.apps[app].replicas {
            let own = self.pods.values().find(|pod| pod.app == app && pod.ordinal == ordinal);
            match own {
                None => return self.create_pod(app, newest, ordinal),
                Some(pod) if pod.has_ended() => return self.delete_pod(pod.uid),
                Some(pod) if !pod.is_ready() => return,
                Some(pod) if pod.owner != newest => last_outdated = Some(pod.uid),
                Some(_) => {}
            }
        }
        if let Some(uid) = last_outdated {
            self.delete_pod(uid);
        }
    }

    /// An app's Jobs run one after another. A retry waits ten seconds, as the real one does.
    fn sync_jobs(&mut self, app: usize) {
        let is_backing_off = |pod: &ModelPod| {
            pod.app == app
                && pod.last_kill.is_some_and(|at| self.now.duration_since(at).as_secs() < 10)
        };
        if self.pods_of(app).next().is_some() || self.pods.values().any(is_backing_off) {
            return;
        }
        let mut jobs = self.jobs.iter();
        if let Some(job) =
            jobs.position(|job| job.app == app && !job.has_succeeded && !job.has_failed())
        {
            self.create_pod(app, job, 0);
        }
    }
}

//! Evicts a pod that keeps being killed, where its replacement would be larger. A resize in place
//! does not rescue such a pod: its cgroup keeps the old limit.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;
use tracing::{info, warn};

use super::leadership::{KillLoops, Leadership};
use crate::controller::evict::{dry_run_replacement, evict};
use crate::k8s::{Str, meta::Key, pod::Pod, resources::PodResources};
use crate::report::eviction_check::{Allowances, Replicas, may_evict};
use crate::schedule::occupancy::Occupancy;
use crate::simulate::successor::as_authored;
use crate::source::{api, family};

const POLL: Duration = Duration::from_secs(1);
const RETRY: SignedDuration = SignedDuration::from_secs(15);
const ALLOWANCES: Allowances = Allowances {
    delete_local_data: false,
    allow_downtime: true,
    is_pod_down: true,
    max_family_bytes: Some(8 << 20),
};

/// By namespace, when it may have its next turn. A slow turn is followed by a longer rest, so that
/// neither many pods nor a held lock in one namespace hold up the others.
#[derive(Default)]
struct Turns(HashMap<Str, Timestamp>);

impl Turns {
    fn take(&self, kill_loops: &mut KillLoops, now: Timestamp) -> Option<(Key, Str)> {
        let turn = |key: &Key| self.0.get(&key.namespace).copied();
        let (key, (uid, due)) = kill_loops
            .iter_mut()
            .filter(|(key, (_, due))| *due <= now && turn(key) <= Some(now))
            .min_by_key(|(key, (_, due))| (turn(key), *due))?;
        *due = now + RETRY;
        Some((key.clone(), uid.clone()))
    }

    fn end(&mut self, namespace: &Str, started: Timestamp, now: Timestamp) {
        self.0.retain(|_, turn| now.duration_since(*turn) < SignedDuration::from_hours(1));
        self.0.insert(namespace.clone(), now + now.duration_since(started) * 4);
    }
}

pub async fn run(leadership: &Leadership) {
    let mut turns = Turns::default();
    loop {
        sleep(POLL).await;
        let started = Timestamp::now();
        let Some((key, uid)) = turns.take(&mut leadership.learning().kill_loops, started) else {
            continue;
        };
        if let Err(error) = replace(leadership, &key, &uid).await {
            warn!(pod = %key, cause = api::describe(&*error), "cannot evict a pod that keeps running out of memory");
        }
        turns.end(&key.namespace, started, Timestamp::now());
    }
}

/// Whether a container that was killed would get a higher limit.
fn is_larger(next: &PodResources, pod: &Pod) -> bool {
    pod.details().status.kills.iter().any(|kill| {
        let container = next.containers.iter().find(|container| container.name == kill.container);
        let limit = container.and_then(|container| container.resources.limits.amount("memory"));
        kill.limit_in(&pod.spec.sizes).is_some_and(|old| limit > Some(old.scale(21, 20)))
    })
}

async fn replace(leadership: &Leadership, key: &Key, uid: &Str) -> Result<()> {
    let pod = leadership.read_pod(key, uid).await?;
    let Some(pod) =
        pod.filter(|pod| pod.details().status.is_in_kill_loop() && !pod.meta.is_deleting())
    else {
        // Its next change brings it back.
        leadership.learning().kill_loops.remove(key);
        return Ok(());
    };
    let view = leadership.latest.ready().await;
    let decision = as_authored(&view, key, &pod).decide(&view);
    if view.is_stale
        || view.bound_pods.is_none()
        || !decision.result.is_some_and(|next| is_larger(&next.sizes, &pod))
    {
        return Ok(());
    }
    let workloads =
        family::read(&leadership.client, &key.namespace, &pod, ALLOWANCES.max_family_bytes).await?;
    let mut outcome = may_evict(
        &Occupancy::with_totals(&view, &workloads, Some(&pod)),
        &Replicas::of(&workloads),
        key,
        &pod,
        ALLOWANCES,
    );
    drop(workloads);
    if outcome.is_ok() {
        outcome = match dry_run_replacement(&leadership.client, key, &pod).await? {
            Ok(Some(next)) if !is_larger(&next.spec.sizes, &pod) => return Ok(()),
            Ok(_) => evict(&leadership.client, key, &pod, ALLOWANCES).await?,
            Err(blocker) => Err(blocker),
        };
    }
    match outcome {
        Ok(()) => {
            leadership.metrics.kill_loop_evictions.inc();
            info!(pod = %key, "evicted a pod that kept running out of memory, so that a larger one replaces it");
        }
        Err(blocker) => {
            info!(pod = %key, %blocker, "a pod keeps running out of memory, and is not evicted")
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowded_and_slow_namespace_holds_up_no_other() {
        let second = |number| Timestamp::from_second(number).unwrap();
        let pod = |namespace: &str, number: u32, due| {
            let key = Key { namespace: namespace.into(), name: number.to_string().into() };
            (key, (Str::default(), second(due)))
        };
        let mut kill_loops: KillLoops = (0..600).map(|number| pod("busy", number, 0)).collect();
        kill_loops.extend([pod("quiet", 0, 5), pod("quiet", 1, 5)]);
        let (mut turns, mut now, mut order) = (Turns::default(), 10, Vec::new());
        while order.len() < 3 {
            let (key, _) = turns.take(&mut kill_loops, second(now)).unwrap();
            let took = if key.namespace == "busy" { 64 } else { 0 };
            turns.end(&key.namespace, second(now), second(now + took));
            now += took + 1;
            order.push(key.namespace);
        }
        assert_eq!(order, ["busy", "quiet", "quiet"]);
    }
}

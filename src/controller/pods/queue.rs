//! The one queue of work on pods. It holds each task of a pod once, and namespaces take turns.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::k8s::Str;
use crate::report::notice::EventReason;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodId {
    pub namespace: Str,
    pub uid: Str,
}

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// The steps after a kill or a wrong cut, for which another pod may be waiting.
    Urgent,
    WriteEvent(EventReason),
    Replace,
    Routine,
}

#[derive(Default)]
struct NamespaceTasks {
    /// By task, each pod's uid with the time at which that is due.
    by_task: BTreeMap<Task, BTreeSet<(Timestamp, Str)>>,
    due: BTreeMap<(Str, Task), Timestamp>,
    /// The uid of the pod being worked on. A namespace gets one turn at a time, so a slow
    /// pod delays no other namespace.
    in_turn: Option<Str>,
    last_turn: u64,
}

#[derive(Default)]
pub struct FairQueue {
    by_namespace: BTreeMap<Str, NamespaceTasks>,
    turns: u64,
}

impl FairQueue {
    /// Sets the time at which a task is due or, with none, takes it out.
    pub fn set(&mut self, pod: &PodId, task: Task, due: Option<Timestamp>) {
        if due.is_none() && !self.by_namespace.contains_key(&pod.namespace) {
            return;
        }
        let queue = self.by_namespace.entry(pod.namespace.clone()).or_default();
        let waiting = queue.by_task.entry(task).or_default();
        let key = (pod.uid.clone(), task);
        if let Some(old) = queue.due.remove(&key) {
            waiting.remove(&(old, pod.uid.clone()));
        }
        if let Some(due) = due {
            waiting.insert((due, pod.uid.clone()));
            queue.due.insert(key, due);
        }
    }

    pub fn due(&self, pod: &PodId, task: Task) -> Option<Timestamp> {
        self.by_namespace.get(&pod.namespace)?.due.get(&(pod.uid.clone(), task)).copied()
    }

    /// Takes out the next task that is due. `recent_use` says how much of such work a namespace
    /// has lately had, and the least goes first. It gives none while the namespace may have no more.
    pub fn start_turn(
        &mut self,
        now: Timestamp,
        recent_use: impl Fn(&Str, Task) -> Option<usize>,
    ) -> Option<(PodId, Task)> {
        self.by_namespace.retain(|_, queue| queue.in_turn.is_some() || !queue.due.is_empty());
        let mut ready = Vec::new();
        for (namespace, queue) in
            self.by_namespace.iter().filter(|(_, queue)| queue.in_turn.is_none())
        {
            for (task, waiting) in &queue.by_task {
                if let Some((due, uid)) = waiting.first()
                    && *due <= now
                    && let Some(used) = recent_use(namespace, *task)
                {
                    ready.push((used, *task, queue.last_turn, queue.due.len(), namespace, uid));
                    break;
                }
            }
        }
        let (_, task, .., namespace, uid) = ready.into_iter().min()?;
        let pod = PodId { namespace: namespace.clone(), uid: uid.clone() };
        self.set(&pod, task, None);
        self.turns += 1;
        let queue = self.by_namespace.get_mut(&pod.namespace)?;
        queue.in_turn = Some(pod.uid.clone());
        queue.last_turn = self.turns;
        Some((pod, task))
    }

    pub fn is_in_turn(&self, pod: &PodId) -> bool {
        self.by_namespace
            .get(&pod.namespace)
            .is_some_and(|queue| queue.in_turn.as_ref() == Some(&pod.uid))
    }

    pub fn end_turn(&mut self, namespace: &Str) {
        if let Some(queue) = self.by_namespace.get_mut(namespace) {
            queue.in_turn = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(namespace: &str, number: u32) -> PodId {
        PodId { namespace: namespace.into(), uid: number.to_string().into() }
    }

    #[test]
    fn a_crowded_and_slow_namespace_holds_up_no_other() {
        let now = Timestamp::UNIX_EPOCH;
        let mut queue = FairQueue::default();
        (0..600).for_each(|number| queue.set(&pod("busy", number), Task::Urgent, Some(now)));
        (0..2).for_each(|number| queue.set(&pod("quiet", number), Task::Routine, Some(now)));
        let mut order = Vec::new();
        while let Some((pod, _)) = queue.start_turn(now, |_, _| Some(0)) {
            // The busy namespace's turn never ends.
            if pod.namespace == "quiet" {
                queue.end_turn(&pod.namespace);
            }
            order.push(pod.namespace);
        }
        assert_eq!(order, ["busy", "quiet", "quiet"]);
    }

    #[test]
    fn a_task_that_is_queued_again_is_there_once() {
        let now = Timestamp::UNIX_EPOCH;
        let mut queue = FairQueue::default();
        (0..5).for_each(|_| queue.set(&pod("t", 0), Task::Routine, Some(now)));
        assert!(queue.start_turn(now, |_, _| Some(0)).is_some());
        queue.end_turn(&"t".into());
        assert!(queue.start_turn(now, |_, _| Some(0)).is_none());
    }
}

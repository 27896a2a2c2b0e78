//! Runs costly work off the threads that answer ordinary reviews, so that it holds up only its own namespace.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::Semaphore;

use super::refusal::Refusal;
use crate::controller::priority;
use crate::k8s::Str;
use crate::metrics::RefusalCause;

const THREADS: usize = 4;
/// Bodies over this size are worked on one at a time, since their parsed form takes far more memory.
const HUGE_BYTES: usize = 1 << 20;
/// Leaves most of the budget for bodies to other namespaces.
const MAX_WAITING_BYTES: usize = 32 << 20;

/// A namespace has one turn at a time, and waits for a thread only once that has come.
pub struct Lane {
    threads: Arc<Semaphore>,
    huge_turn: Arc<Semaphore>,
    queues: Mutex<HashMap<Str, Weak<NamespaceQueue>>>,
}

struct NamespaceQueue {
    turn: Arc<Semaphore>,
    waiting_bytes: Semaphore,
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            threads: Arc::new(Semaphore::new(THREADS)),
            huge_turn: Arc::new(Semaphore::new(1)),
            queues: Mutex::default(),
        }
    }
}

impl Lane {
    fn queue_of(&self, namespace: &str) -> Arc<NamespaceQueue> {
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(queue) = queues.get(namespace).and_then(Weak::upgrade) {
            return queue;
        }
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = Arc::new(NamespaceQueue {
            turn: Arc::new(Semaphore::new(1)),
            waiting_bytes: Semaphore::new(MAX_WAITING_BYTES),
        });
        queues.insert(namespace.into(), Arc::downgrade(&queue));
        queue
    }

    /// `bytes` is the size of the request that `work` holds.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let queue = self.queue_of(namespace);
        let Ok(waiting) = queue.waiting_bytes.try_acquire_many(bytes.min(MAX_WAITING_BYTES) as u32)
        else {
            let most = MAX_WAITING_BYTES >> 20;
            let why = format!("over {most} MiB of this namespace's requests are waiting");
            return Err(Refusal(RefusalCause::Busy, why));
        };
        let turn = Arc::clone(&queue.turn).acquire_owned().await;
        let mut huge_turn = None;
        if bytes > HUGE_BYTES {
            huge_turn = Some(Arc::clone(&self.huge_turn).acquire_owned().await);
        }
        let thread = Arc::clone(&self.threads).acquire_owned().await;
        drop(waiting);
        let done = tokio::task::spawn_blocking(move || {
            // The work goes on if its client gives up, and must keep the turn until it ends.
            let _held = (queue, turn, huge_turn, thread);
            priority::lower_for_this_thread();
            work()
        });
        done.await.map_err(|_| Refusal(RefusalCause::Busy, "the work was interrupted".to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_that_is_stuck_holds_up_only_itself() {
        let lane = Lane::default();
        let (release, stuck) = std::sync::mpsc::channel::<()>();
        let mut first = Box::pin(lane.run("busy", 30 << 20, move || stuck.recv()));
        let mut second = Box::pin(lane.run("busy", 30 << 20, || ()));
        assert!((&mut first).now_or_never().is_none() && (&mut second).now_or_never().is_none());
        assert!(lane.run("busy", 30 << 20, || ()).await.is_err());
        assert!(lane.run("quiet", 70 << 10, || ()).await.is_ok());
        drop(release);
        assert!(first.await.is_ok() && second.await.is_ok());
    }
}

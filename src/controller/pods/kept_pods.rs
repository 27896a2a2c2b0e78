//! The last state of pods that wait for a turn. Any other pod is read again at its turn.

use std::{collections::BTreeMap, sync::Arc};

use super::queue::PodId;
use crate::k8s::{Str, pod::Pod};

const MAX_BYTES_PER_NAMESPACE: usize = 512 << 10;
const MAX_BYTES: usize = 4 << 20;
/// A deleted pod cannot be read again, so the byte limits are this many times higher for it.
const DELETED_FACTOR: usize = 16;

#[derive(Default)]
pub struct KeptPods {
    pods: BTreeMap<PodId, (Arc<Pod>, usize)>,
    bytes_by_namespace: BTreeMap<Str, usize>,
    bytes: usize,
}

impl KeptPods {
    /// False if there is no room for it. A namespace always has room for one pod of a usual size.
    pub fn keep(&mut self, id: &PodId, pod: &Arc<Pod>, is_deleted: bool) -> bool {
        self.take(id);
        let bytes = size_of::<Pod>() + 1024 + pod.bytes() + pod.meta.annotations.bytes.unwrap_or(0);
        let factor = if is_deleted { DELETED_FACTOR } else { 1 };
        let in_namespace = self.bytes_by_namespace.get(&id.namespace).unwrap_or(&0) + bytes;
        let is_full = self.bytes + bytes > factor * MAX_BYTES && in_namespace > 16 << 10;
        if is_full || in_namespace > factor * MAX_BYTES_PER_NAMESPACE {
            return false;
        }
        self.bytes_by_namespace.insert(id.namespace.clone(), in_namespace);
        self.bytes += bytes;
        self.pods.insert(id.clone(), (Arc::clone(pod), bytes));
        true
    }

    pub fn take(&mut self, id: &PodId) -> Option<Arc<Pod>> {
        let (pod, bytes) = self.pods.remove(id)?;
        self.bytes -= bytes;
        let in_namespace = self.bytes_by_namespace.get_mut(&id.namespace)?;
        *in_namespace -= bytes;
        if *in_namespace == 0 {
            self.bytes_by_namespace.remove(&id.namespace);
        }
        Some(pod)
    }

    pub fn has(&self, id: &PodId) -> bool {
        self.pods.contains_key(id)
    }
}

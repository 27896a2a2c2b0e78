//! Host ports.

use crate::k8s::{meta::Key, pod_details::HostPort};
use crate::schedule::attempt::Attempt;
use crate::schedule::{attempt::OnNode, rejection::Rejection};

pub fn filter(attempt: &Attempt) -> Result<(), Rejection> {
    let Some(OnNode { cycle, index, info }) = attempt.on_node else { return Ok(()) };
    let wanted = &cycle.pod_info.pod.details().host_ports;
    if wanted.is_empty() {
        return Ok(());
    }
    let check = |holder: &Key, held: &[HostPort], is_daemon| {
        let is_held = |port: &&HostPort| held.iter().any(|other| other.conflicts_with(port));
        match wanted.iter().find(is_held) {
            Some(port) => {
                Err(Rejection::HostPort { port: port.clone(), holder: holder.clone(), is_daemon })
            }
            None => Ok(()),
        }
    };
    // Check DaemonSets first: their ports are never freed, so a clash with one decides the verdict.
    for charge in &info.overhead.charges {
        let daemon = &cycle.view().fleet.daemons[charge.daemon];
        check(&daemon.key, &daemon.host_ports, true)?;
    }
    for other in cycle.pods_on(index) {
        check(other.key, &other.pod.details().host_ports, false)?;
    }
    Ok(())
}

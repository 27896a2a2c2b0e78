//! Lets work whose cost a tenant decides give way to reviews, when the processors are busy.

/// Lowers the priority of the calling thread, for the rest of its life. Only Linux has one for each thread.
pub fn lower_for_this_thread() {
    // At this value a busy thread gets about a tenth of the time that an ordinary one gets.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, 10);
}

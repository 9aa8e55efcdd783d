//! The drop-in's exit handler.
//!
//! The driver is dead before the last exit handlers run. So ours looks at the heaps early, looks
//! again after any destructor that launches a kernel, and its last findings are printed at the end.
//! Failed requests are printed at once, since a destructor may abort on the fault that they caused.
//! That waits for no kernel. Reports that a variable asks for come after static destructors; they
//! wait up to 250 ms for the GPU, or say why they are missing.

use std::sync::{
    Once,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::{
    findings::{self, prints_statistics, report_at_exit, report_before_drop},
    heaps,
};
use crate::{c_api::status::guarded, tool::Tool};

/// The exiting thread, from when our handler has run until it is registered again; otherwise 0.
/// Relaxed: only that thread writes it, and any other finds that it is not its own.
static HANDLED_BY: AtomicU64 = AtomicU64::new(0);

fn this_thread() -> u64 {
    // SAFETY: it cannot fail.
    unsafe { libc::pthread_self() }
}

fn register_again() {
    // SAFETY: the library is linked so that it is never unloaded.
    unsafe { libc::atexit(look_at_heaps) };
}

/// Call it once CUDA has started, so that our handler runs before CUDA's.
pub(super) fn register() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(register_again);
}

/// A handler registered during exit runs next. Other threads are ignored, or exit might never end.
pub(super) fn note_launch() {
    let thread = HANDLED_BY.load(Relaxed);
    if thread != 0 && thread == this_thread() {
        HANDLED_BY.store(0, Relaxed);
        register_again();
    }
}

extern "C" fn look_at_heaps() {
    /// Relaxed: only the exiting thread uses it.
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);

    guarded(|| {
        heaps::end_lost();
        // Later, the tool may have torn down its own record of the heap's mappings.
        let is_first_look = !HAS_LOOKED.swap(true, Relaxed);
        let sanitizer = is_first_look && Tool::current() == Some(Tool::Sanitizer);
        for entry in heaps::all() {
            // Another thread's trim holds the lock while it waits for the GPU.
            let Some(heap) = entry.handle.try_read() else { continue };
            let at_rest = (prints_statistics() || heap.reporter().is_watched())
                && heap.reporter().comes_to_rest();
            // The tool takes the heap's own memory for a leak, which it is only if chunks are live.
            let may_end = sanitizer && at_rest && !entry.is_handed_out.load(Relaxed);
            if may_end && heap.statistics().is_ok_and(|all| all.live_chunks == 0) {
                report_before_drop(entry.context, &heap);
                heaps::end_early(&entry);
            } else {
                findings::keep(entry.context, report_at_exit(&heap, at_rest));
            }
        }
        HANDLED_BY.store(this_thread(), Relaxed);
        Ok(())
    });
}

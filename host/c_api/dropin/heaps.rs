//! The drop-in's heaps. Each lives in one context, as CUDA's own does, and ends with it.

use std::{
    process, ptr,
    sync::{
        Arc, Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};

use super::findings;
use crate::{
    Error,
    c_api::{
        Handle, Out,
        status::{Status, guarded, required},
    },
    driver::{self, context},
    say::say,
    units::Bytes,
};

pub(super) struct DropinHeap {
    pub handle: Handle,
    /// The driver's number for the context, which it never uses again.
    pub context: u64,
    pub device: i32,
    pub is_primary: bool,
    /// Whether the program has the handle. Relaxed: the exit that reads it comes after.
    pub is_handed_out: AtomicBool,
}

/// The process that made the heaps. A forked child inherits them, but not the GPU, and may have
/// inherited their lock held. Relaxed: the lock orders everything else.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Rises when a context may outlive its heap, or its modules and so their bindings.
/// Relaxed: the hooks ask again under the lock.
static EPOCH: AtomicU64 = AtomicU64::new(0);

pub(super) fn locked() -> MutexGuard<'static, Vec<Arc<DropinHeap>>> {
    static HEAPS: Mutex<Vec<Arc<DropinHeap>>> = Mutex::new(Vec::new());
    HEAPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call it before a heap is added.
pub(super) fn note_process() {
    PROCESS.store(process::id(), Relaxed);
}

pub(super) fn all() -> Vec<Arc<DropinHeap>> {
    if PROCESS.load(Relaxed) == process::id() { locked().clone() } else { Vec::new() }
}

fn current_context() -> Option<u64> {
    let mut current = ptr::null_mut();
    // SAFETY: the first call writes one handle, and the thread's context is alive.
    unsafe {
        driver::cuCtxGetCurrent(&mut current).ok().filter(|()| !current.is_null())?;
        context::id_of(current).ok()
    }
}

pub(super) fn of_current_context() -> Option<Arc<DropinHeap>> {
    all().into_iter().find(|heap| Some(heap.context) == current_context())
}

pub(super) fn epoch() -> u64 {
    EPOCH.load(Relaxed)
}

/// Says whether it was this call that took the heap off the list. The last holder frees it.
fn remove(heap: &Arc<DropinHeap>) -> bool {
    let mut heaps = locked();
    heaps
        .iter()
        .position(|other| Arc::ptr_eq(heap, other))
        .map(|index| heaps.remove(index))
        .is_some()
}

/// Ends a heap whose context goes on. A later launch gets a new one.
pub(super) fn end_early(heap: &Arc<DropinHeap>) {
    remove(heap);
    EPOCH.fetch_add(1, Relaxed);
}

/// Reports on the chosen heaps and frees them. Says whether there were any.
fn end(chosen: impl Fn(&DropinHeap) -> bool) -> bool {
    let ended: Vec<_> = all().into_iter().filter(|heap| chosen(heap) && remove(heap)).collect();
    for heap in &ended {
        findings::report_before_drop(heap.context, &heap.handle.read());
    }
    !ended.is_empty()
}

pub(super) fn end_lost() -> bool {
    // One that is being trimmed has its context.
    end(|heap| heap.handle.try_read().is_some_and(|heap| heap.storage().context_is_lost()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_context_ends(context: driver::Handle) {
    guarded(|| {
        // SAFETY: the program is about to destroy this context, so it is alive.
        let id = unsafe { context::id_of(context) }?;
        // The driver refuses to destroy a primary context.
        end(|heap| !heap.is_primary && heap.context == id);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_primary_context_ends(device: i32) {
    guarded(|| {
        end_lost();
        end(|heap| heap.is_primary && heap.device == device);
        Ok(())
    });
}

/// In a context of the program's own, the runtime only unloads its modules from that one.
#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_runtime_resets(device: i32) {
    let is_primary = |id| context::is_primary(device as u32, id);
    if !all().is_empty() && current_context().is_none_or(is_primary) {
        warpslab_internal_primary_context_ends(device);
    }
    EPOCH.fetch_add(1, Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_end_lost_heaps() {
    guarded(|| {
        end_lost();
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn warpslab_internal_give_back() -> bool {
    static TOLD: Once = Once::new();

    let mut any = false;
    guarded(|| {
        any = end_lost();
        for heap in all() {
            let heap = heap.handle.read();
            match heap.storage().tool {
                // Kernels could not grow it again.
                Some(tool) => TOLD.call_once(|| {
                    let held = Bytes(heap.committed_bytes());
                    say(format_args!(
                        "an allocation failed while the heap holds {held} for {tool}: \
                         WARPSLAB_RESERVE_BYTES can lower that"
                    ));
                }),
                None => any |= heap.upkeep().give_back() > 0,
            }
        }
        Ok(())
    });
    any
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_dropin_heap(device: i32, out: Out<*const Handle>) -> Status {
    guarded(|| {
        let out = required(out, "the result pointer")?.write(ptr::null());
        end_lost();
        let mut heaps = all();
        heaps.sort_by_key(|heap| !heap.is_primary);
        let heap = of_current_context().into_iter().chain(heaps).find(|heap| heap.device == device);
        let heap = heap.ok_or_else(|| {
            Error::InvalidArgument(format!("the drop-in has launched no kernel on GPU {device}"))
        })?;
        // The list keeps it alive until its context ends.
        heap.is_handed_out.store(true, Relaxed);
        *out = &heap.handle;
        Ok(())
    })
}

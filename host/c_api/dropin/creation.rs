//! Making a context's heap, at its first launch.

use std::{
    collections::BTreeSet,
    ffi::c_void,
    mem::MaybeUninit,
    sync::{Arc, Mutex, PoisonError, atomic::AtomicBool},
};

use warpslab_device::internals::metadata::Layout;

use super::{
    exit,
    heaps::{self, DropinHeap},
    limits,
};
use crate::{
    Device, Result,
    c_api::{
        Handle,
        binary::Binary,
        status::{Status, guarded},
    },
    driver::{self, context},
    say::say,
};

/// # Safety
/// The context is alive.
unsafe fn handle_in(context: driver::Handle, heap_size: u64) -> Result<u64> {
    heaps::end_lost();
    heaps::note_process();
    // SAFETY: passed on to the caller.
    let id = unsafe { context::id_of(context) }?;
    let mut heaps = heaps::locked();
    if let Some(heap) = heaps.iter().find(|heap| heap.context == id) {
        return Ok(heap.handle.raw_ref);
    }
    // SAFETY: the hooks end the heap before its context. Otherwise it finds the context lost.
    let device = unsafe { Device::borrowing(context) }?;
    let heap = limits::make_heap(&device, heap_size)?;
    let ordinal = device.ordinal().unwrap_or(0);
    let is_primary = device.context().is_some_and(|context| context.is_lent_primary);
    let (raw_ref, handle) = (heap.storage().handle(), Handle::new(heap, true));
    let (device, is_handed_out) = (ordinal as i32, AtomicBool::new(false));
    heaps.push(Arc::new(DropinHeap { handle, context: id, device, is_primary, is_handed_out }));
    exit::register();
    Ok(raw_ref)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_heap_for(
    key: *const c_void,
    context: driver::Handle,
    heap_size: u64,
    handle: &mut MaybeUninit<u64>,
) -> bool {
    /// The binaries that have been told, since they ask again at each launch.
    static TOLD: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

    let handle = handle.write(0);
    let status = guarded(|| {
        // SAFETY: the binary is the caller.
        let binary = unsafe { Binary::find(key) };
        *handle = u64::from(binary.version) << Layout::VERSION_SHIFT;
        // SAFETY: the hooks pass the live context of the binary's module.
        let made = binary.check_version().and_then(|()| unsafe { handle_in(context, heap_size) });
        *handle = made.inspect_err(|error| {
            if TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(key.addr()) {
                say(format_args!("{} has no heap, so malloc will give null: {error}", binary.name));
            }
        })?;
        Ok(())
    });
    // A full card may have room at the next launch.
    !matches!(status, Status::OutOfMemory | Status::CudaError)
}

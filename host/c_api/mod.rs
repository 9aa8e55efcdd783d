//! The functions of `warpslab_host.h`, which documents them.
//!
//! # Safety
//!
//! Every pointer argument is null or meets the header's terms. A C pointer to a heap or a result
//! arrives as an `Option` of a reference, which has the same representation.
#![allow(clippy::missing_safety_doc)]

mod binary;
mod dropin;
mod gather;
mod inspect;
mod options;
mod ptx;
mod sized;
mod status;

use std::{
    ffi::{CString, c_char, c_void},
    mem::MaybeUninit,
    ptr, slice,
    sync::{Once, OnceLock, PoisonError, RwLock, RwLockReadGuard, TryLockError},
};

use self::status::{Status, guarded, required};
use crate::{Device, Heap, Module, PTX, Result, Stream, driver::stack};

/// Where a result goes. C need not initialise it.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// `warpslab_heap`.
struct Handle {
    /// Only a trim needs the heap to itself.
    heap: RwLock<Heap>,
    /// Copies, so that a launch does not wait for the lock.
    raw_ref: u64,
    device: Device,
    owned_by_dropin: bool,
}

impl Handle {
    fn new(heap: Heap, owned_by_dropin: bool) -> Self {
        let (raw_ref, device) = (heap.storage().handle(), heap.device().clone());
        Self { raw_ref, device, heap: RwLock::new(heap), owned_by_dropin }
    }

    fn read(&self) -> RwLockReadGuard<'_, Heap> {
        self.heap.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn try_read(&self) -> Option<RwLockReadGuard<'_, Heap>> {
        match self.heap.try_read() {
            Ok(heap) => Some(heap),
            Err(TryLockError::Poisoned(heap)) => Some(heap.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

/// Completed by the Python package, which shows its modules only after it has made a heap.
static STACK_IS_DEFERRED: Once = Once::new();

#[unsafe(no_mangle)]
extern "C" fn warpslab_internal_defer_stack() {
    STACK_IS_DEFERRED.call_once(|| ());
}

fn with_heap(handle: Option<&Handle>, call: impl FnOnce(&Heap) -> Result<()>) -> Status {
    guarded(|| call(&required(handle, "the heap")?.read()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_create(options: *const c_void, heap: Out<*mut Handle>) -> Status {
    guarded(|| {
        let result = required(heap, "the result pointer")?.write(ptr::null_mut());
        // SAFETY: the caller meets the header's terms.
        let heap = unsafe { options::build_heap(options) }?;
        // Now rather than in `warpslab_ref`, which may be called during a capture.
        if !STACK_IS_DEFERRED.is_completed() {
            heap.device().before_lending_a_heap();
        }
        *result = Box::into_raw(Box::new(Handle::new(heap, false)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_destroy(handle: *mut Handle) {
    guarded(|| {
        // SAFETY: a handle that is not the drop-in's is a box from `warpslab_create`, and this is
        // its last use.
        unsafe {
            if handle.as_ref().is_some_and(|handle| !handle.owned_by_dropin) {
                drop(Box::from_raw(handle));
            }
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_ref(handle: Option<&Handle>) -> u64 {
    let Some(handle) = handle else { return 0 };
    handle.device.before_lending_a_heap();
    handle.raw_ref
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_contains(handle: Option<&Handle>, address: *const c_void) -> i32 {
    handle.is_some_and(|handle| handle.read().contains(address.addr() as u64)).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_bind_module(handle: Option<&Handle>, module: *mut c_void) -> Status {
    with_heap(handle, |heap| {
        let module = required(ptr::NonNull::new(module), "the module")?;
        // SAFETY: the caller passes a live module of the heap's context.
        heap.bind(&unsafe { Module::from_raw(heap.device(), module.as_ptr()) })
    })
}

/// `warpslab_bind_module` for the Python package, which has the module's machine code.
#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_internal_bind_cubin(
    handle: Option<&Handle>,
    module: *mut c_void,
    cubin: *const u8,
    bytes: usize,
) -> Status {
    // SAFETY: the caller passes a live module of the heap's context, and the bytes it came from.
    with_heap(handle, |heap| unsafe {
        let mut module = Module::from_raw(heap.device(), module);
        module.show_cubin(slice::from_raw_parts(cubin, bytes));
        heap.bind(&module)
    })
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_ptx() -> *const c_char {
    static TERMINATED: OnceLock<CString> = OnceLock::new();
    let text = TERMINATED.get_or_init(|| {
        stack::note_code_that_needs_a_share();
        status::c_string(PTX)
    });
    text.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_cpu_malloc(
    handle: Option<&Handle>,
    size: usize,
    chunk: Out<*mut u8>,
) -> Status {
    with_heap(handle, |heap| {
        let chunk = required(chunk, "the result pointer")?.write(ptr::null_mut());
        *chunk = heap.cpu_ref()?.malloc(size);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_cpu_free(handle: Option<&Handle>, chunk: *mut u8) -> Status {
    with_heap(handle, |heap| {
        // SAFETY: the caller meets the terms of `warpslab_heap_free`.
        unsafe { heap.cpu_ref()?.free(chunk) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_synchronize(handle: Option<&Handle>) -> Status {
    with_heap(handle, Heap::synchronize)
}

#[unsafe(no_mangle)]
extern "C" fn warpslab_trim(handle: Option<&Handle>, released_bytes: Out<u64>) -> Status {
    guarded(|| {
        let lock = &required(handle, "the heap")?.heap;
        let released = lock.write().unwrap_or_else(PoisonError::into_inner).trim()?;
        if let Some(result) = released_bytes {
            result.write(released);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpslab_reset_async(handle: Option<&Handle>, stream: *mut c_void) -> Status {
    // SAFETY: the caller passes a live stream, and keeps other users off the heap.
    with_heap(handle, |heap| unsafe { heap.reset_async(&Stream::from_raw(heap.device(), stream)) })
}

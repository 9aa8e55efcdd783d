//! The functions of `warpslab.h`, which documents them.
//!
//! # Safety
//!
//! A heap argument, like the module's default heap, is 0 or a live heap of this device. A chunk
//! argument meets the terms of the [`HeapRef`] method of the same name.
#![allow(clippy::missing_safety_doc)]

use crate::HeapRef;
use crate::platform::{Native, Platform, compiler::c_function, default_heap};

/// Exports each method twice: on a heap that the caller names, and on the default heap.
macro_rules! export {
    ($($method:ident, $on_heap:ident, $on_default:ident ($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        c_function!(fn $on_heap(heap: u64, $($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller meets the terms at the top of this module.
            unsafe { HeapRef::from_raw(heap).$method($($argument),*) }
        });

        c_function!(fn $on_default($($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller meets the terms at the top of this module.
            unsafe { HeapRef::from_raw(default_heap()).$method($($argument),*) }
        });
    )*};
}

export! {
    malloc, warpslab_heap_malloc, warpslab_malloc(size: usize) -> *mut u8;
    free, warpslab_heap_free, warpslab_free(chunk: *mut u8);
    calloc, warpslab_heap_calloc, warpslab_calloc(count: usize, size: usize) -> *mut u8;
    realloc, warpslab_heap_realloc, warpslab_realloc(chunk: *mut u8, size: usize) -> *mut u8;
    aligned_alloc, warpslab_heap_aligned_alloc, warpslab_aligned_alloc(alignment: usize, size: usize) -> *mut u8;
    usable_size, warpslab_heap_usable_size, warpslab_usable_size(chunk: *const u8) -> usize;
}

/// The default heap, for code that knows nothing of it. With none bound there is nowhere to record a
/// failure, so the kernel ends rather than get a null that nothing would explain.
#[inline(always)]
fn bound_heap() -> u64 {
    match default_heap() {
        0 => Native::trap(),
        handle => handle,
    }
}

// What the drop-in and the Python package put in the place of CUDA's three functions. Like
// those, they give a chunk for size 0, which `new T[0]` relies on.

c_function!(
    fn warpslab_internal_malloc(size: usize) -> *mut u8 {
        // SAFETY: the caller meets the terms at the top of this module.
        unsafe { HeapRef::from_raw(bound_heap()).malloc(size.max(1)) }
    }
);

c_function!(
    fn warpslab_internal_aligned_malloc(size: usize, alignment: usize) -> *mut u8 {
        // SAFETY: the caller meets the terms at the top of this module.
        unsafe { HeapRef::from_raw(bound_heap()).aligned_alloc(alignment, size.max(1)) }
    }
);

// Not `warpslab_free` again, which a kernel may declare as well.
c_function!(
    fn warpslab_internal_free(chunk: *mut u8) {
        // SAFETY: the caller meets the terms at the top of this module.
        unsafe { HeapRef::from_raw(default_heap()).free(chunk) }
    }
);

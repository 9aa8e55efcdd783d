//! CUDA's own heap as the global allocator, to compare with.

use core::alloc::{GlobalAlloc, Layout};

const ALIGNMENT: usize = 16;

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    fn free(chunk: *mut u8);
}

struct CudaMalloc;

#[global_allocator]
static GLOBAL: CudaMalloc = CudaMalloc;

// SAFETY: `malloc` gives null or memory of the caller's own, aligned to `ALIGNMENT`.
unsafe impl GlobalAlloc for CudaMalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= ALIGNMENT { malloc(layout.size()) } else { core::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, chunk: *mut u8, _: Layout) {
        // SAFETY: the caller gives up what `alloc` gave.
        unsafe { free(chunk) }
    }
}

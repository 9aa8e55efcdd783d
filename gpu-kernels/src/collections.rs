//! Rust's allocator traits on [`HeapRef`], and the GPU's global allocator.

use core::alloc::{GlobalAlloc, Layout};

use crate::HeapRef;
use crate::heap::bulk;
use crate::layout::class::MIN_CHUNK_BYTES;
use crate::platform::Native;

#[cfg(all(feature = "global-allocator", target_arch = "nvptx64"))]
crate::platform::compiler::serve_collections!(bound_heap());

/// The heap that the host bound to this module. Before that, every request gives null.
#[cfg(all(feature = "global-allocator", target_arch = "nvptx64"))]
#[inline(always)]
fn bound_heap() -> HeapRef<'static> {
    // SAFETY: whoever launches a kernel promises that its heaps stay alive.
    unsafe { HeapRef::from_raw(crate::platform::default_heap()) }
}

/// An alignment above the heap's slab size gives null. `realloc` stays in place where the chunk
/// has room, unless at most half of it would be left in use. On a CPU heap that traps on failure, a
/// failure aborts the process.
// SAFETY: a chunk has one owner, and is aligned to every power of two up to the slab size that
// divides its requested size, which each method pads to the alignment.
unsafe impl GlobalAlloc for HeapRef<'_> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        without_unwinding(|| self.aligned_alloc(layout.align(), layout.size()))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        without_unwinding(|| self.zeroed_chunk(layout))
    }

    #[inline]
    unsafe fn dealloc(&self, chunk: *mut u8, _: Layout) {
        // SAFETY: the caller gives up a chunk of this heap.
        without_unwinding(|| unsafe { self.free(chunk) })
    }

    #[inline]
    unsafe fn realloc(&self, chunk: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        without_unwinding(|| unsafe { self.resize_chunk(chunk, layout, size) })
    }
}

/// A global allocator must not unwind, and on a CPU a trap is a panic. This turns it into an abort.
#[inline(always)]
fn without_unwinding<T>(call: impl FnOnce() -> T) -> T {
    struct Abort;

    impl Drop for Abort {
        fn drop(&mut self) {
            panic!("warpslab: a `GlobalAlloc` call cannot unwind");
        }
    }

    let abort = Abort;
    let result = call();
    core::mem::forget(abort);
    result
}

/// The bytes that can move 16 at a time, and the rest.
#[inline(always)]
fn split(size: usize) -> (usize, usize) {
    (size - size % MIN_CHUNK_BYTES, size % MIN_CHUNK_BYTES)
}

impl HeapRef<'_> {
    #[inline]
    fn zeroed_chunk(self, layout: Layout) -> *mut u8 {
        let chunk = self.aligned_alloc(layout.align(), layout.size());
        if !chunk.is_null() {
            let (wide, rest) = split(layout.size());
            // SAFETY: the chunk is ours, and has these bytes.
            unsafe {
                bulk::zero::<Native>(chunk as usize, wide);
                chunk.add(wide).write_bytes(0, rest);
            }
        }
        chunk
    }

    /// # Safety
    /// As for [`GlobalAlloc::realloc`].
    #[inline]
    unsafe fn resize_chunk(self, chunk: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // The caller promises that padding does not overflow.
        let size = (size + (layout.align() - 1)) & !(layout.align() - 1);
        // SAFETY: the caller owns the chunk, which is of this heap, and the size is not 0.
        unsafe {
            if size < layout.size() {
                self.shrink_chunk(chunk, size)
            } else {
                self.realloc(chunk, size)
            }
        }
    }

    /// Gives memory back, as callers of `shrink_to_fit` expect, and never fails.
    ///
    /// # Safety
    /// The caller owns the chunk, which is of this heap and has `size` bytes or more. `size` is
    /// not 0.
    #[inline(never)]
    unsafe fn shrink_chunk(self, chunk: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise, and both handles name one heap. The copy stays within `size`
        // bytes of two chunks.
        unsafe {
            // The chunk can stay as it is, so a null is no failure.
            let optional = Self::from_raw(self.raw().layout().optional().0);
            // A run sheds its last slabs in place, down to one.
            let held = self.usable_size(chunk).min(1 << self.raw().layout().slab_shift());
            if size.max(MIN_CHUNK_BYTES) <= held / 2 {
                let smaller = optional.malloc(size);
                if !smaller.is_null() {
                    let (wide, rest) = split(size);
                    bulk::copy::<Native>(chunk as usize, smaller as usize, wide);
                    smaller.add(wide).copy_from_nonoverlapping(chunk.add(wide), rest);
                    self.free(chunk);
                    return smaller;
                }
            }
            let resized = optional.realloc(chunk, size);
            if resized.is_null() { chunk } else { resized }
        }
    }
}

#[cfg(feature = "allocator-api2")]
mod chosen_heap {
    use core::alloc::Layout;
    use core::ptr::{self, NonNull};

    use allocator_api2::alloc::{AllocError, Allocator};

    use crate::HeapRef;

    type Granted = Result<NonNull<[u8]>, AllocError>;

    /// Behaves as the `GlobalAlloc` implementation. An empty layout takes no chunk.
    // SAFETY: the chunks are `GlobalAlloc`'s, and outlive every copy of the view.
    unsafe impl Allocator for HeapRef<'_> {
        #[inline]
        fn allocate(&self, layout: Layout) -> Granted {
            grant(layout, || self.aligned_alloc(layout.align(), layout.size()))
        }

        #[inline]
        fn allocate_zeroed(&self, layout: Layout) -> Granted {
            grant(layout, || self.zeroed_chunk(layout))
        }

        #[inline]
        unsafe fn deallocate(&self, chunk: NonNull<u8>, layout: Layout) {
            if layout.size() != 0 {
                // SAFETY: the caller gives up a chunk of this heap.
                unsafe { self.free(chunk.as_ptr()) }
            }
        }

        #[inline]
        unsafe fn grow(&self, chunk: NonNull<u8>, old: Layout, new: Layout) -> Granted {
            // SAFETY: the caller's promise.
            unsafe { resize(*self, chunk, old, new) }
        }

        #[inline]
        unsafe fn shrink(&self, chunk: NonNull<u8>, old: Layout, new: Layout) -> Granted {
            // SAFETY: the caller's promise.
            unsafe { resize(*self, chunk, old, new) }
        }
    }

    #[inline(always)]
    fn grant(layout: Layout, take: impl FnOnce() -> *mut u8) -> Granted {
        let start =
            if layout.size() == 0 { ptr::without_provenance_mut(layout.align()) } else { take() };
        NonNull::new(ptr::slice_from_raw_parts_mut(start, layout.size())).ok_or(AllocError)
    }

    /// # Safety
    /// The caller owns `chunk`, which this heap gave for the layout `old`.
    #[inline]
    unsafe fn resize(heap: HeapRef, chunk: NonNull<u8>, old: Layout, new: Layout) -> Granted {
        // SAFETY: the caller's promise. The copy stays within both layouts.
        unsafe {
            if old.align() == new.align() && old.size() != 0 && new.size() != 0 {
                return grant(new, || heap.resize_chunk(chunk.as_ptr(), old, new.size()));
            }
            let moved = heap.allocate(new)?;
            moved.cast().copy_from_nonoverlapping(chunk, old.size().min(new.size()));
            heap.deallocate(chunk, old);
            Ok(moved)
        }
    }
}

//! What the workloads in `kernels` need from the target: atomics, and a way to the allocator.

use core::sync::atomic::Ordering::Relaxed;

#[cfg(target_arch = "nvptx64")]
pub(crate) use super::grid::thread_index;
pub(crate) use target::exchange;

use super::{Native, Platform, Update};

/// What a workload calls in place of a handle: on a GPU the linked library, and elsewhere the handle.
pub(crate) trait Linkable {
    type Linked;
}

/// # Safety
/// The counter is alive, and nothing accesses it non-atomically meanwhile.
pub(crate) unsafe fn add_to_counter(counter: *mut u64, amount: u64) {
    if amount != 0 {
        // SAFETY: passed on to the caller. Relaxed: the host reads it after the launch.
        unsafe { Native::update(counter as usize, Update::Add, amount, Relaxed) };
    }
}

#[cfg(not(target_arch = "nvptx64"))]
mod target {
    use core::sync::atomic::{AtomicU64, Ordering::AcqRel};

    impl<Handle> super::Linkable for Handle {
        type Linked = Handle;
    }

    /// Swaps a word, passing earlier writes on to the next thread that swaps it.
    ///
    /// # Safety
    /// The word is alive, and nothing accesses it non-atomically meanwhile.
    pub(crate) unsafe fn exchange(word: *mut u64, value: u64) -> u64 {
        // SAFETY: passed on to the caller.
        unsafe { AtomicU64::from_ptr(word) }.swap(value, AcqRel)
    }
}

#[cfg(target_arch = "nvptx64")]
mod target {
    use core::arch::asm;

    /// Stands in for `HeapRef`, and calls the linked library instead of inlining the allocator.
    #[derive(Clone, Copy)]
    pub(crate) struct LinkedHeap(u64);

    impl<Handle> super::Linkable for Handle {
        type Linked = LinkedHeap;
    }

    macro_rules! import {
        ($($method:ident = $symbol:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
            unsafe extern "C" {
                $(fn $symbol(heap: u64, $($argument: $type),*) $(-> $result)?;)*
            }

            impl LinkedHeap {$(
                /// # Safety
                /// As for the `HeapRef` method of this name.
                pub(crate) unsafe fn $method(self, $($argument: $type),*) $(-> $result)? {
                    // SAFETY: passed on to the caller.
                    unsafe { $symbol(self.0, $($argument),*) }
                }
            )*}
        };
    }

    import! {
        malloc = warpslab_heap_malloc(size: usize) -> *mut u8;
        free = warpslab_heap_free(chunk: *mut u8);
        calloc = warpslab_heap_calloc(count: usize, size: usize) -> *mut u8;
        realloc = warpslab_heap_realloc(chunk: *mut u8, size: usize) -> *mut u8;
        aligned_alloc = warpslab_heap_aligned_alloc(alignment: usize, size: usize) -> *mut u8;
        usable_size = warpslab_heap_usable_size(chunk: *const u8) -> usize;
    }

    impl LinkedHeap {
        /// # Safety
        /// As for `HeapRef::from_raw`.
        pub(crate) unsafe fn from_raw(handle: u64) -> Self {
            Self(handle)
        }
    }

    /// Swaps a word, passing earlier writes on to the next thread that swaps it.
    ///
    /// # Safety
    /// The word is alive in global memory, and nothing accesses it non-atomically meanwhile.
    pub(crate) unsafe fn exchange(word: *mut u64, value: u64) -> u64 {
        let previous;
        // SAFETY: passed on to the caller.
        unsafe {
            asm!(
                "atom.acq_rel.gpu.global.exch.b64 {}, [{}], {};",
                out(reg64) previous,
                in(reg64) word as u64,
                in(reg64) value,
            );
        }
        previous
    }
}

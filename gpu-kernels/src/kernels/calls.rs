//! One call of the allocator in each thread, chosen by the host.

use super::{Array, LinkedHeap, Workload, kernel_entry};

/// What a thread does with its element of [`Calls::chunks`].
#[derive(Clone, Copy, Debug)]
#[repr(C, u64)]
pub enum Call {
    /// Takes no part, which leaves a gap among the warp's lanes.
    Skip,
    Malloc(u64),
    /// Count and size.
    Calloc(u64, u64),
    /// Alignment and size.
    AlignedAlloc(u64, u64),
    /// Replaces the chunk with the result, even with null.
    Realloc(u64),
    /// Replaces the chunk with null.
    Free,
    /// Replaces the chunk with its usable size.
    UsableSize,
}

impl Call {
    /// The call as it lies in [`Calls::calls`], with its padding defined.
    pub fn to_words(self) -> [u64; 3] {
        match self {
            Self::Skip => [0, 0, 0],
            Self::Malloc(size) => [1, size, 0],
            Self::Calloc(count, size) => [2, count, size],
            Self::AlignedAlloc(alignment, size) => [3, alignment, size],
            Self::Realloc(size) => [4, size, 0],
            Self::Free => [5, 0, 0],
            Self::UsableSize => [6, 0, 0],
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Calls {
    pub heaps: Array<u64>,
    /// Each from [`Call::to_words`].
    pub calls: Array<[u64; 3]>,
    /// One for each thread.
    pub chunks: Array<u64>,
}

kernel_entry!(warpslab_calls, Calls);

impl Workload for Calls {
    unsafe fn run(&self, thread: u64) {
        // SAFETY: `to_words` follows the layout that `repr(C, u64)` gives `Call`. The thread has
        // its own element of `chunks`, which the host says is null or live in the thread's heap.
        unsafe {
            let heap = LinkedHeap::from_raw(self.heaps.get(thread));
            let chunk = self.chunks.get(thread) as *mut u8;
            let result = match self.calls.element(thread).cast::<Call>().read() {
                Call::Skip => chunk as u64,
                Call::Malloc(size) => heap.malloc(size as usize) as u64,
                Call::Calloc(count, size) => heap.calloc(count as usize, size as usize) as u64,
                Call::AlignedAlloc(alignment, size) => {
                    heap.aligned_alloc(alignment as usize, size as usize) as u64
                }
                Call::Realloc(size) => heap.realloc(chunk, size as usize) as u64,
                Call::Free => {
                    heap.free(chunk);
                    0
                }
                Call::UsableSize => heap.usable_size(chunk) as u64,
            };
            self.chunks.set(thread, result);
        }
    }
}

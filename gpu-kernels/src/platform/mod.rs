//! Everything that differs between a GPU, CPU threads and a test harness.
//!
//! The layers above reach shared memory and other lanes only through [`Platform`], and hold no
//! target `cfg`.

use core::sync::atomic::Ordering;

/// Names the metadata's layout and the protocols on it, which device code and the host library must
/// share. Raise it with any change that a released build of either would misread.
pub const LAYOUT_VERSION: u32 = 2;

pub(crate) mod compiler;
#[cfg(not(target_arch = "nvptx64"))]
mod cpu;
pub(crate) mod entry;
#[cfg(any(feature = "gather", target_arch = "nvptx64"))]
#[cfg_attr(not(feature = "gather"), allow(unused))]
pub(crate) mod grid;
#[cfg(feature = "kernels")]
pub(crate) mod kernel;
#[cfg(target_arch = "nvptx64")]
mod ptx;

#[cfg(all(target_arch = "nvptx64", feature = "panic-handler"))]
#[cfg(not(any(feature = "c-abi", feature = "gather", feature = "kernels")))]
mod panic;
pub mod panic_record;
pub(crate) mod space;

#[cfg(not(target_arch = "nvptx64"))]
pub use cpu::Cpu as Native;
#[cfg(target_arch = "nvptx64")]
pub use ptx::Ptx as Native;

#[cfg(all(target_arch = "nvptx64", any(feature = "c-abi", feature = "global-allocator")))]
pub(crate) use ptx::default_heap;

/// Only a GPU module has a default heap.
#[cfg(all(not(target_arch = "nvptx64"), feature = "c-abi"))]
pub(crate) fn default_heap() -> u64 {
    0
}

/// An atomic read-modify-write of a 64-bit word. Sums wrap; comparisons are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Update {
    Add,
    And,
    Or,
    Xor,
    Min,
    Max,
    Swap,
}

/// Atomics, lane operations and time.
///
/// Orderings are `Relaxed`, `Acquire` or `Release`, and reach every thread of the device.
/// A lane operation waits for all the lanes in `mask`, which must pass that same mask.
/// Of the lane operations, only [`sync_lanes`](Self::sync_lanes) orders memory.
///
/// # Safety
///
/// An implementation must behave as documented: chunks get a single owner through it.
pub unsafe trait Platform: Copy {
    /// Bitmaps of up to this many words, at most 8, lie in the slab table and not in the slab.
    const TABLE_BITMAP_WORDS: u32 = 8;
    /// How many pauses a group waits for another to replace a lease.
    const REFILL_PATIENCE: u32 = 1024;
    /// How many times a request searches a heap that keeps changing before it gives null.
    const REFUSAL_PATIENCE: u32 = 256;

    /// # Safety
    /// `address` is that of a live, aligned word that nothing accesses non-atomically meanwhile.
    unsafe fn load(address: usize, order: Ordering) -> u64;

    /// A load of a word that no longer changes, so that any cache may serve it.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    #[inline(always)]
    unsafe fn load_settled(address: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { Self::load(address, Ordering::Relaxed) }
    }

    /// A relaxed store.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    unsafe fn store(address: usize, value: u64);

    /// Returns the previous value.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    unsafe fn update(address: usize, update: Update, operand: u64, order: Ordering) -> u64;

    /// A strong compare-and-swap that returns the previous value. `Acquire` holds on failure too.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    unsafe fn compare_and_swap(address: usize, expected: u64, new: u64, order: Ordering) -> u64;

    /// Makes this thread's earlier atomic reads acquire.
    fn acquire_fence();

    /// Makes this thread's later atomic writes release what it has done so far.
    fn release_fence();

    /// An acquire load of a word that the host writes.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    unsafe fn load_from_host(address: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { Self::load(address, Ordering::Acquire) }
    }

    /// A relaxed store to a word that the host reads.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    unsafe fn store_to_host(address: usize, value: u64) {
        // SAFETY: the caller's promise.
        unsafe { Self::store(address, value) }
    }

    /// A release fence that returns once the host can see this thread's stores.
    fn flush_to_host() {
        core::sync::atomic::fence(Ordering::Release);
    }

    /// The [`LAYOUT_VERSION`]. A GPU module exports it as a variable, which this use keeps alive.
    fn layout_version() -> u32 {
        LAYOUT_VERSION
    }

    /// Ends the kernel with an error.
    fn trap() -> ! {
        panic!("warpslab: a request failed on a heap that traps on failure")
    }

    /// This thread's `blockIdx` and `threadIdx`, for reports.
    fn thread_indices() -> [[u32; 3]; 2] {
        [[0; 3], [Self::processor(), 0, 0]]
    }

    /// Clears part of a chunk.
    ///
    /// # Safety
    /// The caller owns the range. Address and length are multiples of 16.
    unsafe fn zero(address: usize, bytes: usize) {
        // SAFETY: the caller owns the range.
        unsafe { (address as *mut u8).write_bytes(0, bytes) }
    }

    /// Copies from one chunk to another.
    ///
    /// # Safety
    /// The caller owns both ranges, which are disjoint. All arguments are multiples of 16.
    unsafe fn copy(from: usize, to: usize, bytes: usize) {
        // SAFETY: the caller owns both ranges.
        unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes) }
    }

    /// This thread's position in its warp, below 32.
    fn lane() -> u32 {
        0
    }

    /// The lanes that are making this very call, the caller among them.
    fn active_lanes() -> u32 {
        1
    }

    /// The lanes of `mask` that pass `true`.
    fn ballot(mask: u32, vote: bool) -> u32 {
        if vote { mask } else { 0 }
    }

    /// The `value` that lane `from`, which is in `mask`, passes.
    fn shuffle(_mask: u32, value: u32, _from: u32) -> u32 {
        value
    }

    /// The lanes of `mask` that pass the same key as the caller.
    fn match_any(mask: u32, _key: u64) -> u32 {
        mask
    }

    /// Orders every lane's earlier accesses before every lane's later ones.
    fn sync_lanes(_mask: u32) {}

    /// `value`, hidden from the optimiser where unrolling or recomputing would cost registers.
    #[inline(always)]
    fn opaque(value: u32) -> u32 {
        value
    }

    /// A number that tends to differ between threads that run at the same time.
    fn processor() -> u32;

    /// A number that tends to differ from call to call, and between threads.
    fn entropy() -> u32 {
        Self::processor()
    }

    /// Lets other threads run, for longer as `attempt` rises.
    fn pause(attempt: u32);

    /// A clock in nanoseconds.
    fn now() -> u64;
}

//! The allocator, over any [`Platform`].
//!
//! | Module | Job |
//! |---|---|
//! | this one | the calls that users make |
//! | `allocate`, `release` | the paths of `malloc` and `free` that a group takes together |
//! | `slot` | the word that holds a lease: drawing from it, replacing it, taking it back |
//! | `demand`, `fetch` | deciding what lease a slot needs, and making it |
//! | `slab` | reserving from a slab, and its life from opening to retirement |
//! | `bitmap` | which of a slab's chunks are free |
//! | `run` | chunks of more than half a slab |
//! | `search` | finding room in the slab table when the hints show none |
//! | `gate`, `refusal` | deciding that there is none |
//! | `borrow` | then taking a chunk of a larger class |
//! | `bulk` | clearing and copying chunks |
//! | `diagnose` | checked heaps, and telling the host what went wrong |
//! | `upkeep` | what the heap's owner does: format, add and remove slabs |
//!
//! Whatever is not on the path of an ordinary `malloc` or `free` lies behind a function that is
//! never inlined, so that the path itself needs few registers.

mod allocate;
mod bitmap;
mod borrow;
pub(crate) mod bulk;
mod demand;
mod diagnose;
mod fetch;
pub mod gate;
mod refusal;
mod release;
mod run;
mod search;
mod slab;
mod slot;
pub mod upkeep;

use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;

use self::diagnose::Terms;
use crate::layout::class::MIN_CHUNK_BYTES;
use crate::layout::metadata::Layout;
use crate::layout::slab::Descriptor;
use crate::platform::Platform;
use crate::supply::Metadata;
use crate::sync::group::{Callers, PartialWarp};

/// A heap on platform `P`. [`HeapRef`](crate::HeapRef) documents the calls.
#[derive(Clone, Copy)]
pub struct RawHeap<P> {
    metadata: Metadata<P>,
}

#[allow(missing_docs)]
impl<P: Platform> RawHeap<P> {
    /// # Safety
    ///
    /// Whenever the result is used, `layout` is 0, or describes metadata and committed slabs that
    /// are live and serve this heap alone. The metadata was zeroed, and the first call on it is
    /// [`format`](Self::format).
    #[inline(always)]
    pub unsafe fn new(layout: Layout) -> Self {
        // SAFETY: the caller's promise. With the handle 0, no call reaches a word.
        Self { metadata: unsafe { Metadata::new(layout) } }
    }

    #[inline(always)]
    pub fn layout(self) -> Layout {
        self.metadata.layout
    }

    #[inline(always)]
    pub fn malloc(self, size: usize) -> *mut u8 {
        // Before the group is formed: its lanes may name heaps of both kinds.
        if !self.layout().is_ordinary() {
            return self.checked_allocate(size, Terms::PLAIN) as *mut u8;
        }
        let address = match Callers::<P>::enter() {
            Callers::Solo(lane) => self.allocate(lane, size),
            Callers::Full(warp) => self.allocate(warp, size),
            Callers::Partial(lanes) => self.allocate_apart(lanes, size),
        };
        address as *mut u8
    }

    /// # Safety
    /// As for [`HeapRef::free`](crate::HeapRef::free).
    #[inline(always)]
    pub unsafe fn free(self, chunk: *mut u8) {
        if !self.layout().is_ordinary() {
            return self.checked_free(chunk as usize);
        }
        match Callers::<P>::enter() {
            Callers::Solo(lane) => self.release(lane, chunk as usize),
            Callers::Full(warp) => self.release(warp, chunk as usize),
            Callers::Partial(lanes) => self.release_apart(lanes, chunk as usize),
        }
    }

    #[inline]
    pub fn calloc(self, count: usize, size: usize) -> *mut u8 {
        let bytes = count.saturating_mul(size);
        if !self.layout().is_ordinary() {
            return self.checked_allocate(bytes, Terms::ZEROED) as *mut u8;
        }
        let chunk = self.malloc(bytes);
        if !chunk.is_null() {
            // SAFETY: the chunk is ours, and its address and size are multiples of 16.
            unsafe { bulk::zero::<P>(chunk as usize, bytes.next_multiple_of(MIN_CHUNK_BYTES)) };
        }
        chunk
    }

    #[inline]
    pub fn aligned_alloc(self, alignment: usize, size: usize) -> *mut u8 {
        // Not the method of this name, which Rust-CUDA miscompiles on 64 bits.
        let is_power_of_two = alignment != 0 && alignment & (alignment - 1) == 0;
        if !is_power_of_two || alignment > 1 << self.layout().slab_shift() {
            self.record_bad_alignment(size);
            return null_mut();
        }
        if !self.layout().is_ordinary() {
            return self.checked_allocate(size, Terms::aligned(alignment)) as *mut u8;
        }
        // A chunk is aligned to every power of two that divides its requested size.
        self.malloc(size.saturating_add(size.wrapping_neg() & (alignment - 1)))
    }

    /// # Safety
    /// As for [`HeapRef::realloc`](crate::HeapRef::realloc).
    #[inline]
    pub unsafe fn realloc(self, chunk: *mut u8, size: usize) -> *mut u8 {
        if !self.layout().is_ordinary() {
            return self.checked_realloc(chunk as usize, size) as *mut u8;
        }
        // SAFETY: the caller's promise.
        let old_bytes = unsafe { self.usable_size(chunk) };
        if size != 0 && self.resize_in_place(chunk as usize, old_bytes, size) {
            return chunk;
        }
        let moved = self.malloc(size);
        if !moved.is_null() {
            // SAFETY: both chunks are ours, and the new one is larger, or the old would have done.
            unsafe { bulk::copy::<P>(chunk as usize, moved as usize, old_bytes) };
        }
        if !moved.is_null() || size == 0 {
            // SAFETY: the caller gives the chunk up.
            unsafe { self.free(chunk) };
        }
        moved
    }

    /// # Safety
    /// As for [`HeapRef::usable_size`](crate::HeapRef::usable_size).
    #[inline]
    pub unsafe fn usable_size(self, chunk: *const u8) -> usize {
        if !self.layout().is_ordinary() {
            return self.checked_size(chunk as usize);
        }
        let (_, _, descriptor) = self.describe(chunk as usize);
        match descriptor.class() {
            Some(class) => class.chunk_bytes() as usize,
            None => (descriptor.run_slabs() as usize) << self.layout().slab_shift(),
        }
    }

    // A mask that is not a constant takes more registers, which the other groups need not save.
    #[inline(never)]
    fn allocate_apart(self, lanes: PartialWarp<P>, size: usize) -> usize {
        self.allocate(lanes, size)
    }

    #[inline(never)]
    fn release_apart(self, lanes: PartialWarp<P>, address: usize) {
        self.release(lanes, address);
    }

    #[inline(always)]
    fn resize_in_place(self, address: usize, old_bytes: usize, size: usize) -> bool {
        if old_bytes >> self.layout().slab_shift() == 0 {
            size <= old_bytes
        } else {
            self.resize_run(address, old_bytes, size)
        }
    }

    /// The slab of `address`, its offset there, and its descriptor, without which both are arbitrary.
    #[inline(always)]
    fn describe(self, address: usize) -> (u32, u32, Descriptor) {
        let (slab, offset) = self.layout().wrap(address);
        let slab = P::opaque(slab);
        // Relaxed: it was written before the chunk was handed out, and stays until it is freed.
        // A cached load would do too, but not for programs that pass chunks on with no fence.
        let read = |_| Descriptor(self.metadata.descriptor(slab).load(Relaxed));
        (slab, offset, self.layout().locate(address).map_or(Descriptor::NONE, read))
    }
}

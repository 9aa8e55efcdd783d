//! The view of a heap that kernels and CPU threads allocate through.

use core::marker::PhantomData;

use crate::heap::RawHeap;
use crate::layout::metadata::Layout;
use crate::platform::Native;

/// A copyable view of a heap, one 64-bit word in size. Pass it to a kernel by value.
///
/// Every chunk is aligned to 16 bytes at least, and to the largest power of two that divides its
/// requested size, up to the heap's slab size. A request that cannot be met gives null, as does
/// size 0. Lanes of a warp that call together share their atomics, whatever sizes and heaps they
/// name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct HeapRef<'heap> {
    handle: u64,
    heap: PhantomData<&'heap ()>,
}

impl HeapRef<'_> {
    /// The view with this handle, which is a `warpslab_heap_ref` in C.
    ///
    /// # Safety
    /// The handle is 0, which has no memory, or that of a heap which outlives the view and lies in
    /// the memory of the processor that uses the view. Nothing allocates or frees through the view
    /// while the heap's owner trims it, resets it or reserves memory for it.
    #[inline(always)]
    pub const unsafe fn from_raw(handle: u64) -> Self {
        Self { handle, heap: PhantomData }
    }

    /// The view's handle.
    #[inline(always)]
    pub const fn to_raw(self) -> u64 {
        self.handle
    }

    /// A chunk of at least `size` bytes with unspecified contents, or null.
    #[inline(always)]
    pub fn malloc(self, size: usize) -> *mut u8 {
        self.raw().malloc(size)
    }

    /// A chunk of `count * size` zero bytes, or null, also if that product overflows.
    #[inline]
    pub fn calloc(self, count: usize, size: usize) -> *mut u8 {
        self.raw().calloc(count, size)
    }

    /// A chunk at a multiple of `alignment`, or null, also unless the alignment is a power of two
    /// no larger than the heap's slab size.
    #[inline]
    pub fn aligned_alloc(self, alignment: usize, size: usize) -> *mut u8 {
        self.raw().aligned_alloc(alignment, size)
    }

    /// Resizes a chunk in place where `size` fits, and otherwise moves its contents to a new one,
    /// aligned as by [`malloc`](Self::malloc).
    ///
    /// On failure it gives null and the old chunk stays valid. A null chunk allocates; size 0
    /// frees the chunk and gives null.
    ///
    /// # Safety
    /// As for [`free`](Self::free), unless the call fails.
    #[inline]
    pub unsafe fn realloc(self, chunk: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { self.raw().realloc(chunk, size) }
    }

    /// Frees a chunk, which any thread may have allocated. Does nothing for null.
    ///
    /// # Safety
    /// `chunk` is null or a live chunk of this heap. Its allocation and every use of it happen
    /// before this call. A checked heap reports and ignores any other pointer at which no live
    /// chunk starts.
    #[inline(always)]
    pub unsafe fn free(self, chunk: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { self.raw().free(chunk) }
    }

    /// The bytes that a chunk's owner may use: at least those requested, and 0 for null.
    ///
    /// # Safety
    /// `chunk` is null or a live chunk of this heap.
    #[inline]
    pub unsafe fn usable_size(self, chunk: *const u8) -> usize {
        // SAFETY: the caller's promise.
        unsafe { self.raw().usable_size(chunk) }
    }

    #[inline(always)]
    pub(crate) fn raw(self) -> RawHeap<Native> {
        // SAFETY: promised to `from_raw`.
        unsafe { RawHeap::new(Layout(self.handle)) }
    }
}

//! Where whole slabs come from and go to: the cache, the pool and the host.

pub mod cache;
pub mod epoch;
pub mod growth;
pub(crate) mod set;

use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;

use crate::layout::class::{Class, Shape};
use crate::layout::metadata::{Address, Control, Entry, Header, Layout};
use crate::platform::Platform;
use crate::sync::word::Word;

/// Consecutive unused slabs that one thread alone holds: they are in neither the pool nor the cache.
#[must_use = "slabs that are dropped are lost to the heap"]
pub(crate) struct Held {
    first: u32,
    count: u32,
}

impl Held {
    /// The caller has just won these slabs by an atomic, or they were its own in another role.
    #[inline(always)]
    pub(crate) fn won(first: u32, count: u32) -> Self {
        Self { first, count }
    }

    /// The first slab and their number, for a caller that gives them a role or a place.
    #[inline(always)]
    pub(crate) fn spend(self) -> (u32, u32) {
        (self.first, self.count)
    }
}

/// The metadata of a live heap.
///
/// Slab indices given to it come from the metadata itself, or from a chunk's address.
#[derive(Clone, Copy)]
pub(crate) struct Metadata<P> {
    pub(crate) layout: Layout,
    platform: PhantomData<P>,
}

impl<P: Platform> Metadata<P> {
    /// # Safety
    /// The heap's metadata is live whenever a word of the result is used.
    #[inline(always)]
    pub(crate) unsafe fn new(layout: Layout) -> Self {
        Self { layout, platform: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn word(self, address: Address) -> Word<P> {
        // SAFETY: the metadata is live, and only ever accessed atomically.
        unsafe { Word::at(address.get()) }
    }

    #[inline(always)]
    pub(crate) fn control(self, word: Control) -> Word<P> {
        self.word(self.layout.control(word))
    }

    /// A heap-wide word that never changes.
    #[inline(always)]
    pub(crate) fn constant(self, word: Control) -> u64 {
        self.control(word).load_settled()
    }

    /// One more than the highest slab that was ever committed.
    #[inline(always)]
    pub(crate) fn extent(self) -> u32 {
        // Relaxed: growth changes the epoch afterwards, which voids a search that missed it.
        self.control(Control::Extent).load(Relaxed) as u32
    }

    #[inline(always)]
    pub(crate) fn shape(self, class: Class) -> Shape {
        class.shape(self.layout.slab_shift(), P::TABLE_BITMAP_WORDS)
    }

    #[inline(always)]
    pub(crate) fn header(self, class: Class, word: Header) -> Word<P> {
        self.word(self.layout.header(class, word))
    }

    #[inline(always)]
    pub(crate) fn entry(self, slab: u32, word: Entry) -> Word<P> {
        self.word(self.layout.entry(slab, word))
    }

    #[inline(always)]
    pub(crate) fn state(self, slab: u32) -> Word<P> {
        self.entry(slab, Entry::State)
    }

    #[inline(always)]
    pub(crate) fn descriptor(self, slab: u32) -> Word<P> {
        self.word(self.layout.descriptor(slab))
    }
}

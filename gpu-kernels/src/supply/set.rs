//! Sets of slabs as bitmaps: the pool of unused slabs, and each class's slabs with room.
//!
//! Clearing a slab's bit in the pool makes a thread its sole holder. In a class's set a bit is
//! only a hint. Searches run lowest slab first, which keeps the top of the heap free for runs.
//! They start from a rover that each taker advances, so that simultaneous takers try different
//! slabs. Rovers and lengths are relaxed hints: one that is stale costs a longer search, or a
//! miss that the search of the slab table makes up for.

use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use super::Metadata;
use crate::layout::class::Class;
use crate::layout::metadata::{Control, Header, WHOLE_SLABS};
use crate::platform::Platform;
use crate::sync::word::{Word, low_bits, lowest_bit};

#[derive(Clone, Copy)]
pub(crate) struct SlabSet<P> {
    metadata: Metadata<P>,
    class: Class,
}

impl<P: Platform> Metadata<P> {
    /// The unused slabs that are not cached.
    #[inline(always)]
    pub(crate) fn pool(self) -> SlabSet<P> {
        SlabSet { metadata: self, class: WHOLE_SLABS }
    }

    /// Slabs of `class` that probably have room and are not active.
    #[inline(always)]
    pub(crate) fn roomy(self, class: Class) -> SlabSet<P> {
        SlabSet { metadata: self, class }
    }
}

/// The bits for slabs `from..end` in the word that holds `from`, and the slab after them.
#[inline(always)]
fn bits_from(from: u32, end: u32) -> (u64, u32) {
    let stop = end.min((from | 63) + 1);
    (low_bits(stop - from) << (from % 64), stop)
}

impl<P: Platform> SlabSet<P> {
    /// Hands `count` slabs from `first`, which the caller alone holds, to the pool.
    #[inline(never)]
    pub(crate) fn give(self, first: u32, count: u32) {
        let mut slab = first;
        while slab < first + count {
            let (bits, next) = bits_from(slab, first + count);
            // Release: pairs with the acquire in `take_range`, passing on the slabs' memory.
            self.word(slab).set_bits(bits, Release);
            slab = next;
        }
        self.grew(first, count);
        self.header(Header::SearchRover).lower_to(first.into());
    }

    /// Adds a hint to a class's set.
    #[inline(always)]
    pub(crate) fn list(self, slab: u32) {
        if self.flip(slab, Word::set_bits) == 0 {
            self.grew(slab, 1);
        }
    }

    /// Removes a hint from a class's set.
    #[inline(always)]
    pub(crate) fn unlist(self, slab: u32) {
        if self.flip(slab, Word::clear_bits) != 0 {
            self.header(Header::SetLen).sub(1, Relaxed);
        }
    }

    /// Whether the slab is a member. Exact only on a heap at rest.
    pub(crate) fn contains(self, slab: u32) -> bool {
        self.word(slab).load(Relaxed) >> (slab % 64) & 1 != 0
    }

    /// Roughly how many members the set has.
    #[inline(always)]
    pub(crate) fn len(self) -> u32 {
        (self.header(Header::SetLen).load(Relaxed) as i32).max(0) as u32
    }

    /// A member, which stays one. Different seeds tend to give different members.
    #[inline(always)]
    pub(crate) fn pick(self, seed: u32) -> Option<u32> {
        // Fibonacci hashing.
        let fraction = u64::from(seed.wrapping_mul(0x9e37_79b9));
        let from = ((fraction * u64::from(self.extent())) >> 32) as u32;
        self.find(from, 1, 1).or_else(|| self.find(0, 1, 1))
    }

    /// Takes `count` consecutive slabs near the rover, and returns the first, which is a multiple
    /// of `count`. It can miss some.
    ///
    /// The rover passes the end after a bounded number of tries, unless others add slabs.
    #[inline(always)]
    pub(crate) fn take(self, count: u32) -> Option<u32> {
        self.take_at_rover(count).map_or_else(|missed| self.take_after(missed, count), Some)
    }

    /// One try. Fails with the slab that it tried.
    #[inline(always)]
    fn take_at_rover(self, count: u32) -> Result<u32, u32> {
        let extent = self.extent();
        let drawn = self.rover(count).add(count.into(), Relaxed).min(extent.into()) as u32;
        let first = drawn.next_multiple_of(count.max(1));
        if first + count <= extent && self.take_range(first, count) {
            Ok(first)
        } else {
            Err(first)
        }
    }

    #[inline(never)]
    fn take_after(self, mut missed: u32, count: u32) -> Option<u32> {
        while let Some(candidate) = self.find(missed + 1, count, count) {
            self.rover(count).raise_to(candidate.into());
            match self.take_at_rover(count) {
                Ok(first) => return Some(first),
                Err(first) => missed = first,
            }
        }
        // Any member that is left lies behind the rover.
        self.rover(count).lower_to(0);
        None
    }

    /// Runs skip gaps that single slabs must still find, so they have a rover of their own.
    #[inline(always)]
    fn rover(self, count: u32) -> Word<P> {
        self.header(if count == 1 { Header::SetRover } else { Header::SearchRover })
    }

    /// Takes the lowest `count` consecutive slabs that start at a multiple of `step`, looking
    /// everywhere, and returns the first.
    pub(crate) fn take_lowest(self, count: u32, step: u32) -> Option<u32> {
        let mut from = 0;
        loop {
            let first = self.find(from, count, step)?;
            if self.take_range(first, count) {
                return Some(first);
            }
            from = first + 1;
        }
    }

    /// Takes exactly `count` slabs from `first`, all or none. They lie within the heap.
    #[inline(always)]
    pub(crate) fn take_range(self, first: u32, count: u32) -> bool {
        let mut slab = first;
        while slab < first + count {
            let (bits, next) = bits_from(slab, first + count);
            // Acquire: pairs with the release in `give`.
            let taken = self.word(slab).clear_bits(bits, Acquire) & bits;
            if taken != bits {
                if taken != 0 || slab != first {
                    self.put_back(first, slab, taken);
                }
                return false;
            }
            slab = next;
        }
        self.header(Header::SetLen).sub(count.into(), Relaxed);
        true
    }

    /// Undoes a `take_range` that got slabs `first..stop`, and `last_bits` of the next word.
    #[inline(never)]
    fn put_back(self, first: u32, stop: u32, last_bits: u64) {
        // Relaxed: we wrote nothing, and a read-modify-write passes the giver's release on.
        self.word(stop).set_bits(last_bits, Relaxed);
        let mut slab = first;
        while slab < stop {
            let (bits, next) = bits_from(slab, stop);
            self.word(slab).set_bits(bits, Relaxed);
            slab = next;
        }
    }

    /// The first multiple of `step`, at or after `from`, at which `count` consecutive members start.
    #[inline(never)]
    fn find(self, from: u32, count: u32, step: u32) -> Option<u32> {
        let (extent, step) = (self.extent(), step.max(1));
        let (mut start, mut slab) = (from.next_multiple_of(step), from);
        while slab < extent {
            // Relaxed: `take_range` decides.
            let mut members = self.word(slab).load(Relaxed) >> (slab % 64);
            if self.len() < count {
                break;
            }
            let word_end = (slab | 63) + 1;
            while slab < word_end {
                let present = members & 1 != 0;
                let alike = lowest_bit(if present { !members } else { members });
                slab = word_end.min(slab + alike);
                members = members.checked_shr(alike).unwrap_or(0);
                if !present {
                    start = slab.next_multiple_of(step);
                } else if slab >= start + count {
                    return Some(start);
                }
            }
        }
        None
    }

    /// Sets or clears a hint's bit, and returns what it was. Relaxed: a hint guards no memory.
    #[inline(always)]
    fn flip(self, slab: u32, change: impl Fn(Word<P>, u64, Ordering) -> u64) -> u64 {
        let bit = 1 << (slab % 64);
        change(self.word(slab), bit, Relaxed) & bit
    }

    #[inline(always)]
    fn grew(self, first: u32, count: u32) {
        self.header(Header::SetLen).add(count.into(), Relaxed);
        self.header(Header::SetRover).lower_to(first.into());
    }

    #[inline(always)]
    fn extent(self) -> u32 {
        self.metadata.control(Control::Extent).load(Relaxed) as u32
    }

    #[inline(always)]
    fn header(self, word: Header) -> Word<P> {
        self.metadata.header(self.class, word)
    }

    #[inline(always)]
    fn word(self, slab: u32) -> Word<P> {
        self.metadata.word(self.metadata.layout.set_word(self.class, slab))
    }
}

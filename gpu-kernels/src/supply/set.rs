//! Sets of slabs as bitmaps: the pool of unused slabs, and each class's list of slabs with room.
//!
//! Clearing a slab's bit in the pool makes a thread its sole holder. In a list a bit is only a hint.
//! A summary has a bit for each word that may have a member. Searches favour the lowest slabs, which
//! keeps the top of the heap free for runs. Lengths and the rover are relaxed hints: one that is
//! stale costs a longer search, or a miss that the search of the slab table makes up for.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Held, Metadata};
use crate::layout::class::Class;
use crate::layout::metadata::{Header, SLABS_PER_SUMMARY, WHOLE_SLABS};
use crate::platform::Platform;
use crate::sync::word::{Word, count_bits, low_bits, lowest_bit, next_bit, nth_bit};

/// Takers of runs up to this length spread over this many words of the pool when they collide.
const LONGEST_SCATTERED_RUN: u32 = 16;
const MOST_SCATTERED_WORDS: u32 = 256;

/// Where a thread looks in a set, so that simultaneous takers try different slabs.
#[derive(Clone, Copy)]
pub(crate) struct Seed(u32);

impl Seed {
    /// The lowest member first.
    pub(crate) const LOWEST: Self = Self(0);

    #[inline(always)]
    pub(crate) fn new(entropy: u32) -> Self {
        // Fibonacci hashing.
        Self(entropy.wrapping_mul(0x9e37_79b9))
    }

    #[inline(always)]
    pub(crate) fn next(self) -> Self {
        Self::new((self.0 ^ self.0 >> 15).wrapping_add(1))
    }

    /// One of `choices`, which is at most 64.
    #[inline(always)]
    fn choose(self, choices: u32) -> u32 {
        ((self.0 >> 16) * choices) >> 16
    }

    #[inline(always)]
    fn bit(self) -> u32 {
        self.0 >> 10
    }
}

#[derive(Clone, Copy)]
struct SlabSet<P> {
    metadata: Metadata<P>,
    class: Class,
}

/// The unused slabs that are not cached.
#[derive(Clone, Copy)]
pub(crate) struct Pool<P>(SlabSet<P>);

/// The roomy slabs of a class, and some that have ceased to be.
#[derive(Clone, Copy)]
pub(crate) struct List<P>(SlabSet<P>);

impl<P: Platform> Metadata<P> {
    #[inline(always)]
    pub(crate) fn pool(self) -> Pool<P> {
        Pool(SlabSet { metadata: self, class: WHOLE_SLABS })
    }

    #[inline(always)]
    pub(crate) fn list(self, class: Class) -> List<P> {
        List(SlabSet { metadata: self, class })
    }
}

/// The bits for slabs `from..end` in the word that holds `from`, and the slab after them.
#[inline(always)]
fn bits_from(from: u32, end: u32) -> (u64, u32) {
    let stop = end.min((from | 63) + 1);
    (low_bits(stop - from) << (from % 64), stop)
}

/// The starts of the longest aligned blocks of up to `most` set bits, and their length.
#[inline(always)]
fn longest_blocks(mut starts: u64, most: u32) -> (u64, u32) {
    let mut length = 1;
    for aligned in [0x5555_5555u32, 0x1111_1111, 0x0101_0101, 0x0001_0001, 1, 1] {
        let high = if length == 32 { 0 } else { aligned };
        let longer = starts & starts >> length & (u64::from(high) << 32 | u64::from(aligned));
        if longer == 0 || 2 * length > most {
            break;
        }
        (starts, length) = (longer, 2 * length);
    }
    (starts, length)
}

/// The bits at which `count` set ones start, in the word of slabs from `first`, at multiples of `count`.
#[inline(always)]
fn run_starts(members: u64, first: u32, count: u32) -> u64 {
    let (mut starts, mut length) = (members, 1);
    while length < count {
        let more = length.min(count - length);
        (starts, length) = (starts & starts >> more, length + more);
    }
    let (mut multiples, mut span) = (1u64, count);
    while span < 64 {
        (multiples, span) = (multiples | multiples << span, 2 * span);
    }
    starts & multiples << (first.next_multiple_of(count) - first)
}

impl<P: Platform> List<P> {
    /// Roughly how many slabs are listed.
    #[inline(always)]
    pub(crate) fn len(self) -> u32 {
        self.0.len()
    }

    /// Any listed slab, which stays listed.
    #[inline(always)]
    pub(crate) fn pick(self, seed: Seed) -> Option<u32> {
        self.0.pick_word(seed, 64).map(|(first, members)| first + next_bit(members, seed.bit()))
    }

    #[inline(always)]
    pub(crate) fn add(self, slab: u32) {
        let bit = 1 << (slab % 64);
        if self.0.insert(slab, bit) & bit == 0 {
            self.0.header(Header::SetLen).add(1, Relaxed);
        }
    }

    /// Whether the slab was listed. If so, the caller must then look at its state, and list it again
    /// if it is roomy.
    #[inline(always)]
    pub(crate) fn remove(self, slab: u32) -> bool {
        let bit = 1 << (slab % 64);
        // Acquire: pairs with the release in `insert`, so that we see the room that was listed.
        let was_listed = self.0.word(slab).clear_bits(bit, Acquire) & bit != 0;
        if was_listed {
            self.0.header(Header::SetLen).sub(1, Relaxed);
        }
        was_listed
    }
}

impl<P: Platform> Pool<P> {
    /// Roughly how many slabs the pool has.
    #[inline(always)]
    pub(crate) fn len(self) -> u32 {
        self.0.len()
    }

    /// Whether the slab is in the pool. Exact only on a heap at rest.
    pub(crate) fn contains(self, slab: u32) -> bool {
        self.0.word(slab).load(Relaxed) >> (slab % 64) & 1 != 0
    }

    #[inline(never)]
    pub(crate) fn give(self, held: Held) {
        let (first, count) = held.spend();
        self.insert_range(first, first + count);
        self.0.header(Header::SetLen).add(count.into(), Relaxed);
        self.rover().lower_to(first.into());
    }

    /// Takes up to `most` consecutive slabs, at most 64, from one of the lowest `words` words that
    /// have any. A retry means that another thread took some.
    #[inline(always)]
    pub(crate) fn take_block(self, most: u32, words: u32, mut seed: Seed) -> Option<Held> {
        // Blocks that are much too short are passed over at first.
        let mut choosiness = 3;
        loop {
            let (start, mut members) = self.0.pick_word(seed, words)?;
            while members != 0 {
                let (starts, count) = longest_blocks(members, most);
                if 2 * count < most && choosiness != 0 {
                    choosiness -= 1;
                    break;
                }
                let offset = next_bit(starts, seed.bit());
                let count = lowest_bit(!(members >> offset)).min(most);
                let bits = low_bits(count) << offset;
                // Acquire: pairs with the release in `insert`, passing on the slabs' memory.
                members = self.0.word(start).clear_bits(bits, Acquire);
                if members & bits == bits {
                    self.0.header(Header::SetLen).sub(count.into(), Relaxed);
                    return Some(Held::won(start + offset, count));
                }
                if members & bits != 0 {
                    self.0.insert(start, members & bits);
                }
                seed = seed.next();
            }
            seed = seed.next();
        }
    }

    /// Takes `count` consecutive slabs near the rover, from a multiple of `count`. It can miss some.
    ///
    /// Each taker advances the rover, so that simultaneous ones try different slabs. It passes the
    /// end after a bounded number of tries, unless others add slabs.
    #[inline(always)]
    pub(crate) fn take_run(self, count: u32, mut seed: Seed) -> Option<Held> {
        loop {
            let extent = self.0.metadata.extent();
            let drawn = self.rover().add(count.into(), Relaxed).min(extent.into()) as u32;
            let first = drawn.next_multiple_of(count.max(1));
            if first + count <= extent
                && let Some(held) = self.take_range(first, count)
            {
                return Some(held);
            }
            if let Some(held) = self.take_scattered(count, seed) {
                return Some(held);
            }
            seed = seed.next().next();
            let Some(candidate) = self.0.find(first + 1, count, count) else {
                // Any member that is left lies behind the rover.
                self.rover().lower_to(0);
                return None;
            };
            self.rover().raise_to(candidate.into());
        }
    }

    /// Tries a few places for a short run: the lowest, and then ever more widely scattered ones, since
    /// other takers may be after the same.
    #[inline(always)]
    fn take_scattered(self, count: u32, mut seed: Seed) -> Option<Held> {
        let mut words = 1;
        while words <= MOST_SCATTERED_WORDS && (1..=LONGEST_SCATTERED_RUN).contains(&count) {
            let (first, members) = self.0.pick_word(seed, words)?;
            let starts = run_starts(members, first, count);
            let from = if words == 1 { 0 } else { seed.bit() };
            if starts != 0
                && let Some(held) = self.take_range(first + next_bit(starts, from), count)
            {
                return Some(held);
            }
            (words, seed) = (P::opaque(4 * words), seed.next());
        }
        None
    }

    /// Whether `count` consecutive slabs from a multiple of `step` were there when they were looked at.
    #[inline(always)]
    pub(crate) fn has_run(self, count: u32, step: u32) -> bool {
        self.0.find(0, count, step).is_some()
    }

    /// Takes the lowest `count` consecutive slabs from a multiple of `step`, looking everywhere.
    pub(crate) fn take_lowest(self, count: u32, step: u32) -> Option<Held> {
        let mut from = 0;
        loop {
            let first = self.0.find(from, count, step)?;
            if let Some(held) = self.take_range(first, count) {
                return Some(held);
            }
            from = first + 1;
        }
    }

    /// Takes exactly `count` slabs from `first`, all or none. They lie within the heap.
    #[inline(always)]
    pub(crate) fn take_range(self, first: u32, count: u32) -> Option<Held> {
        let mut slab = first;
        while slab < first + count {
            let (bits, next) = bits_from(slab, first + count);
            // Acquire: pairs with the release in `insert`, passing on the slabs' memory.
            let taken = self.0.word(slab).clear_bits(bits, Acquire) & bits;
            if taken != bits {
                if taken != 0 || slab != first {
                    self.put_back(first, slab, taken);
                }
                return None;
            }
            slab = next;
        }
        self.0.header(Header::SetLen).sub(count.into(), Relaxed);
        Some(Held::won(first, count))
    }

    /// Undoes a `take_range` that got slabs `first..stop`, and `last_bits` of the next word.
    #[inline(never)]
    fn put_back(self, first: u32, stop: u32, last_bits: u64) {
        self.0.insert(stop, last_bits);
        self.insert_range(first, stop);
    }

    #[inline(always)]
    fn insert_range(self, mut slab: u32, end: u32) {
        while slab < end {
            let (bits, next) = bits_from(slab, end);
            self.0.insert(slab, bits);
            slab = next;
        }
    }

    #[inline(always)]
    fn rover(self) -> Word<P> {
        self.0.header(Header::SearchRover)
    }
}

impl<P: Platform> SlabSet<P> {
    #[inline(always)]
    fn len(self) -> u32 {
        (self.header(Header::SetLen).load(Relaxed) as i32).max(0) as u32
    }

    /// Sets `bits` in the word that holds `slab`, and returns what the word was.
    #[inline(always)]
    fn insert(self, slab: u32, bits: u64) -> u64 {
        // Release: pairs with the acquire of whoever clears one of the bits.
        let before = self.word(slab).set_bits(bits, Release);
        if before == 0 {
            self.summarise(slab);
        }
        before
    }

    #[inline(always)]
    fn summarise(self, slab: u32) {
        // Release: pairs with the acquire in `pick_word`, which then sees the word's members.
        self.summary(slab).set_bits(1 << (slab / 64 % 64), Release);
    }

    /// One of the lowest `words` words with members: its first slab, and its bits.
    #[inline(always)]
    fn pick_word(self, seed: Seed, words: u32) -> Option<(u32, u64)> {
        let mut base = 0;
        loop {
            // Relaxed, here and for the members: whoever takes one decides.
            let mut summary = self.summary(base).load(Relaxed);
            while summary != 0 {
                let index = nth_bit(summary, seed.choose(count_bits(summary).min(words)));
                let first = base + 64 * index;
                let mut members = self.word(first).load(Relaxed);
                if members == 0 {
                    // Acquire: pairs with the release in `summarise`.
                    self.summary(base).clear_bits(1 << index, Acquire);
                    members = self.word(first).load(Relaxed);
                    if members != 0 {
                        self.summarise(first);
                    }
                }
                if members != 0 {
                    return Some((first, members));
                }
                summary &= !(1 << index);
            }
            base += SLABS_PER_SUMMARY;
            if base >= self.metadata.extent() {
                return None;
            }
        }
    }

    /// The first multiple of `step`, at or after `from`, at which `count` consecutive members start.
    #[inline(never)]
    fn find(self, from: u32, count: u32, step: u32) -> Option<u32> {
        let (extent, step) = (self.metadata.extent(), step.max(1));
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

    #[inline(always)]
    fn header(self, word: Header) -> Word<P> {
        self.metadata.header(self.class, word)
    }

    #[inline(always)]
    fn summary(self, slab: u32) -> Word<P> {
        self.metadata.word(self.metadata.layout.summary_word(self.class, slab))
    }

    #[inline(always)]
    fn word(self, slab: u32) -> Word<P> {
        self.metadata.word(self.metadata.layout.set_word(self.class, slab))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_as_long_as_allowed() {
        assert_eq!(longest_blocks(u64::MAX, 64), (1, 64));
        assert_eq!(longest_blocks(u64::MAX, 63), (1 << 32 | 1, 32));
        assert_eq!(longest_blocks(0b1111_1110, 64), (0b1_0000, 4));
        assert_eq!(longest_blocks(0b0110, 64), (0b0110, 1));
    }

    #[test]
    fn runs_start_at_multiples_of_their_length() {
        for count in 1..=LONGEST_SCATTERED_RUN {
            for (first, members) in [(0, u64::MAX), (64, u64::MAX), (192, 0x0fff_ff7f_3ffe_f6d3)] {
                let fits = |&bit: &u32| {
                    (first + bit).is_multiple_of(count)
                        && (bit..bit + count).all(|bit| bit < 64 && members >> bit & 1 != 0)
                };
                let expected = (0..64).filter(fits).map(|bit| 1u64 << bit).sum();
                assert_eq!(run_starts(members, first, count), expected, "{count} from {first}");
            }
        }
    }
}

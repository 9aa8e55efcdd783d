//! A slab's bitmap, with a bit for each chunk that says whether it is taken or free.
//!
//! A slab is opened with every chunk taken, so a fresh lease never touches the bitmap. `free` toggles
//! a bit, and a lane with a recycled ticket becomes a chunk's owner by toggling one back. Which value
//! means taken is the slab's polarity.

use core::marker::PhantomData;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::class::Shape;
use crate::platform::Platform;
use crate::supply::Metadata;
use crate::sync::group::Group;
use crate::sync::word::{Word, count_bits, low_bits, next_bit, nth_bit};

/// How many times a lane looks for a free chunk alone before its group helps it.
const LONE_PROBES: u32 = 6;

/// Accessed only while the slab's count includes a chunk that the caller's group holds.
#[derive(Clone, Copy)]
pub(super) struct Bitmap<P> {
    end: usize,
    capacity: u32,
    platform: PhantomData<P>,
}

impl<P: Platform> Metadata<P> {
    #[inline(always)]
    pub(super) fn bitmap(self, slab: u32, shape: Shape) -> Bitmap<P> {
        let end = self.layout.bitmap_end(slab, shape);
        Bitmap { end, capacity: shape.capacity, platform: PhantomData }
    }
}

impl<P: Platform> Bitmap<P> {
    /// Frees the chunk of each lane that is `freeing`. `peers` are the lanes with this bitmap. Those
    /// whose chunks are neighbours in one word share an atomic.
    #[inline(always)]
    pub(super) fn free(self, group: impl Group, peers: u32, freeing: bool, index: u32) {
        let bit = index % 64;
        let leads = group.shuffle(index, group.previous(peers)) + 1 != index || bit == 0;
        let chunks = group.stretch(peers, group.ballot(leads)).count_ones();
        // Puts every lane's use of its chunk before its leader's release.
        group.sync();
        if freeing && leads {
            let bits = u64::from(u32::MAX >> (32 - chunks)) << bit;
            // Release: pairs with the acquire in `take`, by the next owners.
            self.word(index / 64).toggle_bits(bits, Release);
        }
    }

    /// Frees chunks of a fresh lease that no lane has had.
    #[inline(always)]
    pub(super) fn free_unused(self, Range { mut start, end }: Range<u32>) {
        // Relaxed: the chunks have no owner to order, and any reservation comes after the opening.
        while start < end {
            let stop = end.min((start | 63) + 1);
            self.word(start / 64).toggle_bits(low_bits(stop - start) << (start % 64), Relaxed);
            start = stop;
        }
    }

    /// Makes every chunk taken, in every `stride`th word from `word` on, of a slab that is being opened.
    #[inline(always)]
    pub(super) fn fill(self, polarity: bool, mut word: u32, stride: u32) {
        while word < self.words() {
            self.word(word).store(u64::from(polarity).wrapping_neg());
            word = P::opaque(word + stride);
        }
    }

    /// Takes a free chunk if a few tries find one. Consecutive `tickets` start in consecutive words.
    #[inline(always)]
    pub(super) fn claim_alone(self, polarity: bool, ticket: u32) -> Option<u32> {
        let shift = self.words().next_power_of_two().trailing_zeros();
        let mut probe = 0;
        while probe < LONE_PROBES.min(2 * self.words()) {
            // Free chunks may lie together, so later tries are far apart.
            let mut word = (ticket + probe * (3 << shift >> 3 | 1)) & !(u32::MAX << shift);
            if word >= self.words() {
                word -= self.words();
            }
            let free = self.free_bits(word, polarity);
            if free != 0 {
                let bit = next_bit(free, (ticket >> shift) * 29);
                if self.take(word, bit, polarity) {
                    return Some(64 * word + bit);
                }
            }
            probe = P::opaque(probe + 1);
        }
        None
    }

    /// Finds a free chunk for each lane that `needs` one, and returns its index. `peers` are the lanes
    /// with this bitmap, who read a word each from `start` on and share what they find.
    ///
    /// Each such lane has a ticket, so a free chunk exists for it. It can miss all of them only if
    /// others free and take chunks meanwhile.
    #[inline(always)]
    pub(super) fn claim_together(
        self,
        group: impl Group,
        peers: u32,
        mut needs: bool,
        polarity: bool,
        start: u32,
    ) -> u32 {
        let (words, rank) = (self.words(), group.rank(peers));
        let (mut word, turn) = ((start % words + rank) % words, start / words * 29);
        let (stride, mut index) = (peers.count_ones() % words, 0);
        loop {
            let needy = group.ballot(needs);
            if needy == 0 {
                return index;
            }
            let needy = needy & peers;
            let reads = needy != 0 && rank < words;
            let seen = if reads { self.free_bits(word, polarity) } else { 0 };
            let finders = group.ballot(seen != 0) & peers;

            // The needy are dealt out over the finders, and each finder's over its bits.
            let (place, hands) = (group.rank(needy), finders.count_ones().max(1));
            let from =
                if finders == 0 { group.lane() } else { nth_bit(finders.into(), place % hands) };
            let (offered, found_in) = (group.shuffle_wide(seen, from), group.shuffle(word, from));
            if needs && place / hands < count_bits(offered) {
                let bit =
                    nth_bit(offered.rotate_right(turn % 64), place / hands).wrapping_add(turn) % 64;
                (index, needs) = (64 * found_in + bit, !self.take(found_in, bit, polarity));
            }
            word += stride;
            if word >= words {
                word -= words;
            }
            if needs && word <= stride {
                P::pause(0);
            }
        }
    }

    #[inline(always)]
    fn free_bits(self, word: u32, polarity: bool) -> u64 {
        // Relaxed: `take` decides.
        let free = self.word(word).load(Relaxed) ^ u64::from(polarity).wrapping_neg();
        free & low_bits((self.capacity - word * 64).min(64))
    }

    /// Whether the caller is the one that takes this chunk.
    #[inline(always)]
    fn take(self, word: u32, bit: u32, polarity: bool) -> bool {
        // Acquire: pairs with the release by which the chunk was freed.
        let before = match polarity {
            true => self.word(word).set_bits(1 << bit, Acquire),
            false => self.word(word).clear_bits(1 << bit, Acquire),
        };
        (before >> bit & 1 != 0) != polarity
    }

    #[inline(always)]
    fn words(self) -> u32 {
        self.capacity.div_ceil(64).max(1)
    }

    #[inline(always)]
    fn word(self, word: u32) -> Word<P> {
        // SAFETY: the slab keeps its class while this bitmap is accessed, so the word is no chunk's.
        unsafe { Word::at(self.end - 8 * (word as usize + 1)) }
    }
}

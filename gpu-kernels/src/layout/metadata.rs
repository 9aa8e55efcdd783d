//! Where each metadata word lies.
//!
//! The metadata is an array of 64-bit words that ends where the slabs begin. It holds indices,
//! never addresses within the heap, so the host can edit a copy. From the slabs downwards:
//!
//! | Region | Holds |
//! |---|---|
//! | control | [`Control`] words |
//! | class headers | [`Header`] words of each class, and of runs and the pool |
//! | descriptors | one [`Descriptor`](super::slab::Descriptor) for each slab |
//! | rows | each with a pace and constants for every class |
//! | sets | one bit for each slab, for each class and for the pool |
//! | summaries | one bit for each word of a set |
//! | slots | for each row and level, a [`Lease`](super::slot::Lease) of every class |
//! | slab table | [`Entry`] words and a short bitmap, one cache line for each slab |
//!
//! Atomics on one cache line take turns, so the words that many threads change lie a line apart.

use core::ops::Range;

use super::class::{CLASS_COUNT, Class, Shape};
use crate::platform::LAYOUT_VERSION;

const WORD_BYTES: usize = 8;
const LINE_WORDS: u32 = 16;

/// The most stacks that the slab cache is split into.
pub const MAX_CACHE_SHARDS: u32 = 8;

/// Stands in for a class where the pool and runs keep a header and a set.
pub const WHOLE_SLABS: Class = Class(CLASS_COUNT);

const CACHE_HEADS: u32 = 9 * LINE_WORDS;
const CONTROL_WORDS: u32 = CACHE_HEADS + MAX_CACHE_SHARDS * LINE_WORDS;
const MAX_LEVELS: u32 = 32;
const MAX_ROWS: u32 = 16;
const HEADER_WORDS: u32 = 8;
/// How many slabs one word of a summary stands for.
pub const SLABS_PER_SUMMARY: u32 = 64 * 64;
/// The classes and [`WHOLE_SLABS`], rounded up to whole lines.
const COLUMNS: u32 = 128;
const DESCRIPTORS: u32 = CONTROL_WORDS + COLUMNS * HEADER_WORDS;
/// A row takes two words for each column, and the rows together one word for each slab.
const SLABS_PER_ROW: u32 = 2 * COLUMNS;

/// The heap-wide words.
#[derive(Clone, Copy, Debug)]
pub enum Control {
    /// The address of a host word, or 0. Device code of another [`LAYOUT_VERSION`] stores its
    /// version there. Every version since 2 keeps this word, and a handle's base and version bits.
    Stranger = 0,
    /// The number of slabs, committed or not. Constant.
    SlabCount,
    /// How many slabs the cache may hold. Constant.
    CacheCapacity,
    /// The address of the host's mailbox, or 0. Constant.
    Mailbox,
    /// How many nanoseconds a request waits for the host to grow the heap; 0 on a heap that does
    /// not grow. Constant.
    GrowthWait,
    /// One more than the highest slab that was ever committed.
    Extent,
    /// How many resets the host had begun when it made this metadata. Only the host uses it.
    Resets,
    /// Hint: how many classes have had a lease.
    ClassesInUse,
    /// How many slabs the host has promised that kernels get without waiting. Only it writes this.
    ReservedSlabs,
    /// Hint: the largest class that has had a slab.
    LargestClass,
    /// The progress of growth: see `supply::growth`.
    Growth = LINE_WORDS as isize,
    /// Hint: how many groups have begun to wait for the host since its last answer.
    Waiters,
    /// For reports: the [`Cause`](super::log::Cause) of the latest refusal.
    LastCause,
    /// Changes whenever a refusal may no longer hold: see `heap::refusal`.
    Epoch = 2 * LINE_WORDS as isize,
    /// Whether leases may be made: see `heap::gate`.
    Gate = 8 * LINE_WORDS as isize,
    /// How many slabs are cached, give or take the pushes and pops in progress. Signed.
    CachedSlabs = 3 * LINE_WORDS as isize,
    /// Statistic: slabs that serve a class or a run.
    SlabsInUse = 4 * LINE_WORDS as isize,
    /// Statistic: the most slabs that were in use at once.
    PeakSlabsInUse,
    /// Statistic: slabs taken from the cache.
    CacheHits,
    /// Statistic: slabs whose bitmap needed zeroing.
    Zeroings,
    /// Statistic: reused slabs whose bitmap needed none.
    ZeroingsSkipped,
    /// Statistic: requests that got null, other than for size 0.
    Failures = 5 * LINE_WORDS as isize,
    /// Statistic: ignored frees of addresses in no slab that is in use.
    ForeignFrees,
    /// Statistic: the sizes of the failed requests, in [`GRAIN_BYTES`](super::log::GRAIN_BYTES).
    FailedGrains = 6 * LINE_WORDS as isize,
    /// The address of the host's [`log`](super::log), or 0. Constant.
    Log = 7 * LINE_WORDS as isize,
    /// Nonzero if a request traps instead of getting null. Constant.
    TrapsOnFailure,
    /// How many failures the host has taken note of. Only the host writes it.
    FailuresSeen,
    /// Exceeds `FailuresSeen` once the next failure is in the log.
    FailuresLogged,
    /// A checked heap's [`Quarantine`](super::quarantine::Quarantine). Constant.
    Quarantine,
    /// The misuses that a checked heap has caught.
    Misuses,
    /// How many of them the host has taken note of. Only the host writes it.
    MisusesSeen,
}

/// The words of a class.
#[derive(Clone, Copy, Debug)]
pub enum Header {
    /// The size of its set, give or take the changes in progress. Signed.
    SetLen,
    /// One more than the highest level at which any of its slots has had a lease.
    Depth,
    /// Hint: a thread is opening a slab for all its slots to share.
    Opening,
    /// Hint: where its next search starts, of the slab table or, for runs, of the pool.
    SearchRover,
    /// The epoch at which it was last refused: see `heap::refusal`.
    Refusal,
    /// Hint: the slab from which that refusal would have the heap grow.
    GrowthStart,
    /// Statistic: its allocations, and the chunks that its leases still hold.
    Allocations,
}

/// The words of a slab's table entry.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    /// Its [`State`](super::slab::State).
    State,
    /// The link of the cache node with this index. Unrelated to the slab itself.
    CacheLink,
    /// The value of the cache node with this index.
    CacheValue,
}

/// The address of a metadata word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(usize);

impl Address {
    /// The address as a number.
    #[inline(always)]
    pub fn get(self) -> usize {
        self.0
    }
}

/// A heap's handle, from which all its addresses follow without a load.
///
/// Bits 0 to 4 hold the logarithm of the slab size, and bits 5 to 9 that of the slab count rounded
/// up. Bit 10 marks a checked heap, and bit 11 a call whose null is no failure.
/// Bits 12 to 56 are the slabs' base address, and the top seven
/// the [`LAYOUT_VERSION`]. A handle with the base 0 has no slabs and no metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Layout(pub u64);

impl Layout {
    const CHECKED: u32 = 1 << 10;
    const OPTIONAL: u32 = 1 << 11;
    /// Where a handle holds its version.
    pub const VERSION_SHIFT: u32 = 57;
    const VERSION: u64 = u64::MAX << Self::VERSION_SHIFT;

    /// A handle that is bound, but has no memory.
    pub const EMPTY: Self = Self((LAYOUT_VERSION as u64) << Self::VERSION_SHIFT);

    pub(super) fn new(base: usize, slab_shift: u32, slab_count: u32) -> Self {
        let count_shift = slab_count.max(SLABS_PER_ROW).next_power_of_two().trailing_zeros();
        Self(Self::EMPTY.0 | base as u64 | u64::from(count_shift << 5 | slab_shift))
    }

    /// The version of the library that made the handle. Version 1 left these bits 0.
    #[inline(always)]
    pub fn version(self) -> u32 {
        (self.0 >> Self::VERSION_SHIFT) as u32
    }

    /// Whether the heap is unchecked and of this version, so that calls take their short paths.
    #[inline(always)]
    pub fn is_ordinary(self) -> bool {
        self.0 & (Self::VERSION | u64::from(Self::CHECKED)) == Self::EMPTY.0
    }

    /// Whether calls through this handle are checked.
    #[inline(always)]
    pub fn is_checked(self) -> bool {
        self.0 as u32 & Self::CHECKED != 0
    }

    /// The same heap, with its calls checked or not.
    #[inline(always)]
    pub fn with_checks(self, checked: bool) -> Self {
        Self(
            self.0 & !u64::from(Self::CHECKED) | u64::from(if checked { Self::CHECKED } else { 0 }),
        )
    }

    /// The same heap, for a request that its caller can do without.
    #[inline(always)]
    pub fn optional(self) -> Self {
        Self(self.0 | u64::from(Self::OPTIONAL))
    }

    /// Whether a null through this handle goes unrecorded.
    #[inline(always)]
    pub fn is_optional(self) -> bool {
        self.0 as u32 & Self::OPTIONAL != 0
    }

    /// The address of the first slab.
    #[inline(always)]
    pub fn base(self) -> usize {
        (self.0 & !Self::VERSION) as usize & !0xfff
    }

    /// The logarithm of the slab size.
    #[inline(always)]
    pub fn slab_shift(self) -> u32 {
        self.0 as u32 & 31
    }

    /// The address of a slab.
    #[inline(always)]
    pub fn slab_start(self, slab: u32) -> usize {
        self.base() + ((slab as usize) << self.slab_shift())
    }

    /// The slab that `address` would be in, if that one has a descriptor, and the offset within it.
    #[inline(always)]
    pub fn locate(self, address: usize) -> Option<(u32, u32)> {
        let slab = address.wrapping_sub(self.base()) >> self.slab_shift();
        // The `& !1` leaves the handle 0 without descriptors.
        (slab < (self.rounded_slabs() & !1) as usize).then(|| self.wrap(address))
    }

    /// What [`locate`](Self::locate) finds, or else some other slab and offset.
    #[inline(always)]
    pub(crate) fn wrap(self, address: usize) -> (u32, u32) {
        let offset = address.wrapping_sub(self.base());
        let slab = (offset >> self.slab_shift()) as u32 & (self.rounded_slabs() - 1);
        (slab, offset as u32 & ((1 << self.slab_shift()) - 1))
    }

    /// How many rows of slots there are: a power of two, one for every 256 slabs and for every
    /// 128 KiB of a slab. Each multiprocessor has one as its own.
    #[inline(always)]
    pub fn slot_rows(self) -> u32 {
        let by_slabs = (self.rounded_slabs() - 1) / SLABS_PER_ROW;
        let by_size = self.slab_words().wrapping_sub(1) >> 14;
        (by_slabs & by_size & (MAX_ROWS - 1)) + 1
    }

    /// How many slots a class has in each row: a power of two. All but the first take overflow.
    #[inline(always)]
    pub fn slot_levels(self) -> u32 {
        (self.slab_words().wrapping_sub(1) / COLUMNS) % MAX_LEVELS + 1
    }

    /// A heap-wide word.
    #[inline(always)]
    pub fn control(self, word: Control) -> Address {
        self.word(word as u32)
    }

    /// The heads of the vacant and the filled list of one of the cache's stacks.
    #[inline(always)]
    pub fn cache_heads(self, shard: u32) -> [Address; 2] {
        let first = CACHE_HEADS + shard * LINE_WORDS;
        [self.word(first), self.word(first + 1)]
    }

    /// A word of a class, or of [`WHOLE_SLABS`].
    #[inline(always)]
    pub fn header(self, class: Class, word: Header) -> Address {
        self.word(CONTROL_WORDS + class.0 * HEADER_WORDS + word as u32)
    }

    /// A slab's descriptor.
    #[inline(always)]
    pub fn descriptor(self, slab: u32) -> Address {
        self.word(DESCRIPTORS + slab)
    }

    /// One of a class's slots.
    #[inline(always)]
    pub fn slot(self, class: Class, row: u32, level: u32) -> Address {
        self.word(self.slots() + (row * MAX_LEVELS + level) * COLUMNS + class.0)
    }

    /// How quickly a row has been using up its leases of a class.
    #[inline(always)]
    pub fn pace(self, class: Class, row: u32) -> Address {
        self.word(self.rows() + row * SLABS_PER_ROW + class.0)
    }

    /// A class's constants. Each row has a copy, because loads of one line take turns too.
    #[inline(always)]
    pub fn divisor(self, class: Class, row: u32) -> Address {
        self.word(self.rows() + row * SLABS_PER_ROW + COLUMNS + class.0)
    }

    /// The word that holds the bit of `slab` in a class's set, or in the pool.
    #[inline(always)]
    pub fn set_word(self, class: Class, slab: u32) -> Address {
        self.word(self.sets() + class.0 * (self.rounded_slabs() / 64) + slab / 64)
    }

    /// The word whose bit `slab / 64 % 64` is set if that word of the set may have a member.
    #[inline(always)]
    pub fn summary_word(self, class: Class, slab: u32) -> Address {
        self.word(self.summaries() + slab / SLABS_PER_SUMMARY * COLUMNS + class.0)
    }

    /// A word of a slab's table entry.
    #[inline(always)]
    pub fn entry(self, slab: u32, word: Entry) -> Address {
        self.word(self.table() + slab * LINE_WORDS + word as u32)
    }

    /// Where a slab's bitmap ends. Its word `i` lies `i + 1` words below.
    #[inline(always)]
    pub fn bitmap_end(self, slab: u32, shape: Shape) -> usize {
        // A short bitmap is the second half of the entry.
        let in_table = self.entry(slab, Entry::State).0 - 7 * WORD_BYTES;
        if shape.bitmap_in_slab { self.slab_start(slab + 1) } else { in_table }
    }

    /// The addresses outside which a new heap's metadata is zero, if neither its slabs nor its
    /// cache go beyond the first `slabs`.
    pub fn formatted_spans(self, slabs: u32) -> [Range<usize>; 5] {
        let pool = self.sets() + WHOLE_SLABS.0 * (self.rounded_slabs() / 64);
        [
            (0, DESCRIPTORS),
            (self.rows(), self.slot_rows() * SLABS_PER_ROW),
            (pool, slabs.div_ceil(64)),
            (self.summaries(), slabs.div_ceil(SLABS_PER_SUMMARY) * COLUMNS),
            (self.table(), slabs * LINE_WORDS),
        ]
        .map(|(first, words)| {
            let end = self.word(first).0 + WORD_BYTES;
            end - words as usize * WORD_BYTES..end
        })
    }

    pub(super) fn metadata_bytes(self, slab_count: u32) -> usize {
        (self.table() + slab_count * LINE_WORDS) as usize * WORD_BYTES
    }

    #[inline(always)]
    fn rounded_slabs(self) -> u32 {
        1 << (self.0 as u32 >> 5 & 31)
    }

    #[inline(always)]
    fn slab_words(self) -> u32 {
        1 << self.slab_shift() >> 3
    }

    #[inline(always)]
    fn rows(self) -> u32 {
        DESCRIPTORS + self.rounded_slabs()
    }

    #[inline(always)]
    fn sets(self) -> u32 {
        self.rows() + self.rounded_slabs()
    }

    #[inline(always)]
    fn summaries(self) -> u32 {
        self.sets() + self.rounded_slabs() * (COLUMNS / 64)
    }

    #[inline(always)]
    fn slots(self) -> u32 {
        self.summaries() + self.rounded_slabs() / (SLABS_PER_SUMMARY / COLUMNS) + COLUMNS
    }

    #[inline(always)]
    fn table(self) -> u32 {
        // No fewer words than the slots take, by a shorter sum: `free` computes this.
        self.slots() + self.slab_words().min(self.rounded_slabs().min(4096) * 16) + COLUMNS
    }

    /// The word with `index` others between it and the slabs.
    #[inline(always)]
    fn word(self, index: u32) -> Address {
        // `!index` is `-index - 1`. In this form the address is one multiply-add on a GPU.
        Address(self.base().wrapping_add_signed(!index as i32 as isize * WORD_BYTES as isize))
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::collections::HashSet;

    use super::super::geometry::Geometry;
    use super::*;

    #[test]
    fn no_two_words_share_an_address_and_all_lie_in_the_metadata() {
        for (slab_bytes, slabs) in
            [(32, 1), (4096, 65), (1 << 16, 255), (2 << 20, 300), (2 << 20, 5000)]
        {
            let geometry = Geometry::new(slab_bytes, slabs).unwrap();
            let layout = geometry.layout(1 << 40);
            let metadata = layout.base() - geometry.metadata_bytes()..layout.base();
            let mut seen = HashSet::new();
            let mut check = |at: Address| assert!(metadata.contains(&at.0) && seen.insert(at.0));

            check(layout.control(Control::SlabCount));
            check(layout.control(Control::Gate));
            (0..MAX_CACHE_SHARDS).flat_map(|shard| layout.cache_heads(shard)).for_each(&mut check);
            for class in (0..=WHOLE_SLABS.0).map(Class) {
                check(layout.header(class, Header::SetLen));
                check(layout.header(class, Header::Allocations));
                (0..slabs).step_by(64).for_each(|slab| check(layout.set_word(class, slab)));
                (0..slabs).step_by(4096).for_each(|slab| check(layout.summary_word(class, slab)));
                for row in (0..layout.slot_rows()).filter(|_| class != WHOLE_SLABS) {
                    check(layout.pace(class, row));
                    check(layout.divisor(class, row));
                    (0..layout.slot_levels())
                        .for_each(|level| check(layout.slot(class, row, level)));
                }
            }
            (0..layout.rounded_slabs()).for_each(|slab| check(layout.descriptor(slab)));
            for slab in 0..slabs {
                for word in [Entry::State, Entry::CacheLink, Entry::CacheValue] {
                    check(layout.entry(slab, word));
                }
                let end = layout.bitmap_end(slab, Shape { capacity: 512, bitmap_in_slab: false });
                (1..=8).for_each(|word| check(Address(end - word * WORD_BYTES)));
            }
        }
    }

    #[test]
    fn the_handle_zero_locates_nothing() {
        assert_eq!([0, 1, 4096].map(|address| Layout(0).locate(address)), [None; 3]);
        assert_eq!([0, 1, 4096].map(|address| Layout::EMPTY.locate(address)), [None; 3]);
    }
}

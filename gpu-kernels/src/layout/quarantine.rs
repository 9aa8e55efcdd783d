//! Where a checked heap lists the chunks that are freed and not yet reused.
//!
//! The list is an array of words apart from the heap, zero at first: the [`Counter`]s, a ticket
//! for each ring, and then the slots, which hold 0 or the address that an owner got. Ring `n`
//! is the slots from `2^n` up to `2^(n + 1)`. The longest takes the chunks of up to 128 bytes and
//! each shorter one those of twice the size, so all hold about as many bytes. Ring 0 has the rest.

const HEADER_WORDS: usize = 32;
const TICKETS: usize = 3;
const SMALLEST_CHUNK_SHIFT: u32 = 7;
/// A ring holds at most 8 MiB, and a 64th of a smaller heap.
const LAST_RING: u32 = 16;

/// The list's own words. They never wrap.
#[derive(Clone, Copy)]
pub enum Counter {
    /// Chunks that have been put in a slot.
    Admitted,
    /// Chunks that have been taken out and given to the allocator.
    Released,
    /// The position of the threads that are emptying the slots.
    Sweep,
}

/// The list's address, a multiple of 32, plus the number of its longest ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quarantine(pub u64);

impl Quarantine {
    /// The list that suits a heap of `limit` bytes, at address 0.
    pub fn for_heap(limit: u64) -> Self {
        let slots = ((limit / 64) >> SMALLEST_CHUNK_SHIFT).clamp(1, 1 << LAST_RING) as u32;
        Self(slots.ilog2().into())
    }

    /// The same list at `address`.
    pub fn at(self, address: u64) -> Self {
        Self(address | u64::from(self.longest_ring()))
    }

    /// Its length.
    pub fn words(self) -> usize {
        HEADER_WORDS + self.slots() as usize
    }

    /// How many slots it has, at its end: a power of two.
    #[inline(always)]
    pub fn slots(self) -> u32 {
        2 << self.longest_ring()
    }

    /// The ring for chunks of `bytes`.
    #[inline(always)]
    pub(crate) fn ring_for(self, bytes: usize) -> u32 {
        let shift = ((bytes - 1).min(u32::MAX as usize) as u32 | 1).ilog2() + 1;
        self.longest_ring().saturating_sub(shift.saturating_sub(SMALLEST_CHUNK_SHIFT))
    }

    #[inline(always)]
    pub(crate) fn counter(self, counter: Counter) -> usize {
        self.word(counter as usize)
    }

    #[inline(always)]
    pub(crate) fn ticket(self, ring: u32) -> usize {
        self.word(TICKETS + ring as usize)
    }

    /// Indices wrap around.
    #[inline(always)]
    pub(crate) fn slot(self, index: u32) -> usize {
        self.word(HEADER_WORDS + (index & (self.slots() - 1)) as usize)
    }

    #[inline(always)]
    fn longest_ring(self) -> u32 {
        self.0 as u32 & 31
    }

    #[inline(always)]
    fn word(self, index: usize) -> usize {
        (self.0 as usize & !31) + 8 * index
    }
}

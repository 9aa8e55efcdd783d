//! The words of a slot, from which lanes draw their chunks. `heap::allocate` has the protocol.

use core::ops::Range;

use super::class::Shape;

/// Chunks that their slabs count as taken, but that no lane has yet. A slot's word is a lease.
///
/// | Bits | Field |
/// |---|---|
/// | 0 to 7 | nonzero once the host has recalled the lease; only the host sets it |
/// | 8 to 27 | the last slab |
/// | 28 to 31 | flags |
/// | 32 to 36 | 0, or one more than the logarithm of how many lanes may wait for the next lease |
/// | 37 | other rows may draw from it |
/// | 40 to 63 | cursor, signed: minus the chunks that are left, or the tickets drawn past the end |
///
/// A *fresh* lease is the chunks up to the end of its last slab, in order. A *recycled* one is a
/// number of one slab's free chunks, which are still to be found in its bitmap.
///
/// A lane's *ticket* is the lease as it stood when that lane drew from it. The word 0 is a vacant
/// slot, whose next ticket makes a lane its fetcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease(pub u64);

impl Lease {
    /// No chunks, and no fetcher.
    pub const VACANT: Self = Self(0);
    /// The same, and the last fetcher could make no lease, so that lanes should not wait for one.
    pub(crate) const DRY: Self = Self(1 << 30);
    /// The most chunks in a lease.
    pub(crate) const MOST_CHUNKS: u32 = 1 << 22;
    /// Tickets past the end are counted up to here, which leaves room for 4 million more threads.
    pub(crate) const MOST_WAITING: u32 = 1 << 22;
    /// What the host stores in the word's lowest byte to recall the lease.
    pub const RECALL: u8 = 1;

    const HOST_BYTE: u32 = 0xff;
    const SLAB_SHIFT: u32 = 8;
    const RECYCLED: u32 = 1 << 28;
    const POLARITY: u32 = 1 << 29;
    const QUEUE_SHIFT: u32 = 32;
    const LENDS: u64 = 1 << 37;
    const CURSOR_SHIFT: u32 = 40;

    /// A word without chunks that no slot ever holds, for a caller's own purposes.
    pub(crate) const fn signal(self, number: u8) -> Self {
        Self(self.0 | 1 << Self::CURSOR_SHIFT | 1 << 31 | number as u64)
    }

    /// The last `chunks` of the slabs that end with `last_slab`.
    #[inline(always)]
    pub(crate) fn fresh(last_slab: u32, chunks: u32) -> Self {
        Self(
            u64::from(chunks).wrapping_neg() << Self::CURSOR_SHIFT
                | u64::from(last_slab << Self::SLAB_SHIFT),
        )
    }

    /// Any `chunks` free chunks of a slab with this [`polarity`](super::slab::State::polarity).
    #[inline(always)]
    pub(crate) fn recycled(slab: u32, chunks: u32, polarity: bool) -> Self {
        let flags = Self::RECYCLED | if polarity { Self::POLARITY } else { 0 };
        Self(Self::fresh(slab, chunks).0 | u64::from(flags))
    }

    /// The same lease, whose successor will probably serve no more lanes than it does.
    #[inline(always)]
    pub(crate) fn with_short_queue(self) -> Self {
        Self(self.0 | u64::from((self.chunks() | 1).ilog2() + 1) << Self::QUEUE_SHIFT)
    }

    #[inline(always)]
    pub(crate) fn has_short_queue(self) -> bool {
        (self.0 >> Self::QUEUE_SHIFT) as u32 & 31 != 0
    }

    /// The same lease, on offer to the waiters of other rows.
    #[inline(always)]
    pub(crate) fn lending(self) -> Self {
        Self(self.0 | Self::LENDS)
    }

    /// Whether it has a chunk for a waiter of another row.
    #[inline(always)]
    pub fn lends(self) -> bool {
        self.is_usable() & (self.0 & Self::LENDS != 0)
    }

    /// How many slots further this ticket's lane should go, rather than wait at this one.
    #[inline(always)]
    pub(crate) fn hops(self) -> u32 {
        match (self.0 >> Self::QUEUE_SHIFT) as u32 & 31 {
            0 => 0,
            queue => self.waiting() >> queue,
        }
    }

    /// What to add to a lease to draw `tickets`.
    #[inline(always)]
    pub(crate) fn draw(tickets: u32) -> u64 {
        u64::from(tickets) << Self::CURSOR_SHIFT
    }

    /// The lease once `tickets` more have been drawn.
    #[inline(always)]
    pub(crate) fn after(self, tickets: u32) -> Self {
        Self(self.0.wrapping_add(Self::draw(tickets)))
    }

    /// The same lease with its cursor at the end.
    #[inline(always)]
    pub(crate) fn spent(self) -> Self {
        Self(self.0 & !(u64::MAX << Self::CURSOR_SHIFT))
    }

    #[inline(always)]
    fn cursor(self) -> i32 {
        (self.0 >> 32) as i32 >> (Self::CURSOR_SHIFT - 32)
    }

    /// Whether a chunk is left. For a ticket: whether it stands for one.
    #[inline(always)]
    pub fn has_chunks(self) -> bool {
        self.cursor() < 0
    }

    /// Whether this ticket stands for a chunk that its lane may have.
    #[inline(always)]
    pub(crate) fn is_usable(self) -> bool {
        self.has_chunks() & !self.is_recalled()
    }

    /// How many chunks are left.
    #[inline(always)]
    pub fn chunks(self) -> u32 {
        (-self.cursor()).max(0) as u32
    }

    /// How many tickets were drawn past the end. If any were, the slot has a fetcher.
    #[inline(always)]
    pub fn waiting(self) -> u32 {
        self.cursor().max(0) as u32
    }

    /// Whether this ticket is the first past the end.
    #[inline(always)]
    pub(crate) fn elects_fetcher(self) -> bool {
        self.cursor() == 0
    }

    /// Whether the host may have taken the memory of the lease's slabs.
    #[inline(always)]
    pub fn is_recalled(self) -> bool {
        self.0 as u32 & Self::HOST_BYTE != 0
    }

    /// Whether the chunks are still to be found in the bitmap.
    #[inline(always)]
    pub fn is_recycled(self) -> bool {
        self.0 as u32 & Self::RECYCLED != 0
    }

    #[inline(always)]
    pub(crate) fn is_dry(self) -> bool {
        self.0 & Self::DRY.0 != 0
    }

    /// The polarity of a recycled lease's slab.
    #[inline(always)]
    pub fn polarity(self) -> bool {
        self.0 as u32 & Self::POLARITY != 0
    }

    /// The last slab, which is a recycled lease's only one.
    #[inline(always)]
    pub fn last_slab(self) -> u32 {
        self.0 as u32 >> Self::SLAB_SHIFT & ((1 << 20) - 1)
    }

    /// Each slab with the indices of its leased chunks, in order. Of a recycled lease's, only their
    /// number means anything.
    #[inline(always)]
    pub fn parts(self, capacity: u32) -> impl Iterator<Item = (u32, Range<u32>)> {
        let (chunks, capacity) = (self.chunks(), capacity.max(1));
        (0..chunks.div_ceil(capacity)).rev().map(move |back| {
            let start = capacity.saturating_sub(chunks - back * capacity);
            (self.last_slab().wrapping_sub(back), start..capacity)
        })
    }
}

/// What `malloc` needs to know about a class, worked out once so that it need not divide.
///
/// The low half is a packed [`Shape`], and the high half 2^32 / capacity, rounded down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Divisor(pub(crate) u64);

impl Divisor {
    pub(crate) fn of(shape: Shape) -> Self {
        Self(u64::from(u32::MAX / shape.capacity.max(1)) << 32 | u64::from(shape.pack()))
    }

    #[inline(always)]
    pub(crate) fn shape(self) -> Shape {
        Shape::unpack(self.0 as u32)
    }

    /// How many slabs `chunks` fill, rounded down; or one fewer.
    #[inline(always)]
    pub(crate) fn estimate_slabs(self, chunks: u32) -> u32 {
        (((self.0 >> 32) * u64::from(chunks)) >> 32) as u32
    }

    /// How many slabs a fresh lease of whole slabs has.
    #[inline(always)]
    pub(crate) fn slabs_of(self, lease: Lease) -> u32 {
        lease.last_slab() + 1 - self.locate(lease).0
    }

    /// The slab, and the index in it, of the chunk that a fresh ticket stands for.
    #[inline(always)]
    pub(crate) fn locate(self, ticket: Lease) -> (u32, u32) {
        let (capacity, later_chunks) = (self.shape().capacity, !ticket.cursor() as u32);
        let mut later_slabs = self.estimate_slabs(later_chunks);
        let mut rest = later_chunks - later_slabs * capacity;
        if rest >= capacity {
            (later_slabs, rest) = (later_slabs + 1, rest - capacity);
        }
        (ticket.last_slab() - later_slabs, capacity - 1 - rest)
    }
}

/// Hint: how many chunks a row last wanted in the low half, and when, in about microseconds.
#[derive(Clone, Copy)]
pub(crate) struct Pace(pub(crate) u64);

impl Pace {
    #[inline(always)]
    pub(crate) fn new(chunks: u32, now_ns: u64) -> Self {
        Self(now_ns >> 10 << 32 | u64::from(chunks))
    }

    #[inline(always)]
    pub(crate) fn chunks(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub(crate) fn age_us(self, now_ns: u64) -> u32 {
        ((now_ns >> 10) as u32).wrapping_sub((self.0 >> 32) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::super::class::{CLASS_COUNT, Class};
    use super::*;

    #[test]
    fn a_fresh_lease_s_tickets_are_its_parts_in_order() {
        for shape in (0..CLASS_COUNT).map(|class| Class(class).shape(21, 8)) {
            let chunks = (63 * shape.capacity + 1).min(Lease::MOST_CHUNKS);
            let (divisor, mut ticket) = (Divisor::of(shape), Lease::fresh(1000, chunks));
            let slabs = (Lease::MOST_CHUNKS / shape.capacity).min(64);
            assert_eq!(divisor.slabs_of(Lease::fresh(1000, slabs * shape.capacity)), slabs);
            for (slab, indices) in ticket.parts(shape.capacity) {
                assert_eq!(divisor.locate(ticket), (slab, indices.start));
                ticket = ticket.after(indices.len() as u32 - 1);
                assert_eq!(divisor.locate(ticket), (slab, shape.capacity - 1));
                ticket = ticket.after(1);
            }
            assert!(ticket.elects_fetcher() && ticket.last_slab() == 1000);
        }
    }

    #[test]
    fn drawing_changes_only_the_cursor() {
        let lease = Lease::recycled((1 << 20) - 1, 100, true).with_short_queue();
        let late = lease.after(100 + 2 * Lease::MOST_WAITING - 1);
        assert_eq!(late.spent(), lease.spent());
        assert!(!late.has_chunks() && !late.is_recalled() && !late.is_dry());
        assert_eq!([100, 227, 228].map(|tickets| lease.after(tickets).hops()), [0, 0, 1]);
    }
}

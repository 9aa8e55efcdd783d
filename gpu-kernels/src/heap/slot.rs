//! A slot: one word that holds a [`Lease`] of one class.
//!
//! Every change but the fetcher's is one atomic that cannot fail. Only the lane that drew the first
//! ticket past the end replaces the lease, and nothing depends on any other coming back.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::class::Class;
use crate::layout::metadata::{Address, Control, Header};
use crate::layout::slot::{Divisor, Lease};
use crate::platform::{Platform, Update};
use crate::supply::Metadata;
use crate::sync::word::Word;

/// Recycled leases are short, so this many further slots serve a row while one is being replaced.
const STANDBY_LEVELS: u32 = 2;
/// They take no more lanes than this. A crowd stays, so that its slot's fetcher sees it.
const STANDBY_LANES: u32 = 64;

#[derive(Clone, Copy)]
pub(super) struct Slot<P> {
    pub(super) metadata: Metadata<P>,
    /// The class, the row and the level, a byte each, so that a slot takes one register more.
    place: u32,
}

impl<P: Platform> Metadata<P> {
    #[inline(always)]
    pub(super) fn slot(self, class: Class, row: u32, level: u32) -> Slot<P> {
        // The masks change nothing, but let the short path skip the packing.
        Slot { metadata: self, place: level << 16 | (row & 0xff) << 8 | class.0 & 0xff }
    }

    #[inline(always)]
    pub(super) fn divisor(self, class: Class, row: u32) -> Divisor {
        Divisor(self.word(self.layout.divisor(class, row)).load_settled())
    }

    /// Which row of slots this thread draws from first.
    #[inline(always)]
    pub(super) fn row(self) -> u32 {
        P::processor() & (self.layout.slot_rows() - 1)
    }
}

impl<P: Platform> Slot<P> {
    #[inline(always)]
    pub(super) fn class(self) -> Class {
        Class(self.place & 0xff)
    }

    #[inline(always)]
    pub(super) fn row(self) -> u32 {
        self.place >> 8 & 0xff
    }

    #[inline(always)]
    pub(super) fn level(self) -> u32 {
        self.place >> 16
    }

    #[inline(always)]
    pub(super) fn divisor(self) -> Divisor {
        self.metadata.divisor(self.class(), self.row())
    }

    /// Where the lane of a `ticket` past the end draws next. If that is here, it waits first.
    #[inline(always)]
    pub(super) fn onward(self, ticket: Lease) -> Self {
        // The last level always waits, so that a lane that goes round gives up in the end.
        let standbys = STANDBY_LEVELS.min(self.metadata.layout.slot_levels() - 1);
        let skips_the_wait =
            ticket.is_recycled() & (self.level() < standbys) & (ticket.waiting() < STANDBY_LANES);
        self.further(ticket.hops().max(skips_the_wait.into()))
    }

    /// The slot that is `hops` levels further, going round.
    #[inline(always)]
    fn further(self, hops: u32) -> Self {
        let level = (self.level() + hops) & (self.metadata.layout.slot_levels() - 1);
        Self { place: P::opaque(level << 16 | self.place & 0xffff), ..self }
    }

    #[inline(always)]
    pub(super) fn address(self) -> Address {
        self.metadata.layout.slot(self.class(), self.row(), self.level())
    }

    /// Draws consecutive tickets, and returns the first.
    #[inline(always)]
    pub(super) fn draw(self, tickets: u32) -> Lease {
        // Acquire: pairs with the release in `install`, for the slabs' descriptors and memory.
        Lease(self.word().add(Lease::draw(tickets), Acquire))
    }

    /// The lease, as a hint.
    #[inline(always)]
    pub(super) fn peek(self) -> Lease {
        Lease(self.word().load(Relaxed))
    }

    /// Ends the caller's turn as the fetcher. If `lease` has chunks, the caller is inside the gate.
    #[inline(always)]
    pub(super) fn install(self, lease: Lease) {
        // Release: pairs with the acquire in `draw`, and the fence in `take`.
        self.word().update(Update::Swap, lease.0, Release);
    }

    /// Makes sure that a drain of the gate, which the caller is inside, looks at this slot.
    #[inline(always)]
    pub(super) fn register(self) {
        let (depth, needed) = (self.metadata.header(self.class(), Header::Depth), self.level() + 1);
        // Relaxed: leaving the gate publishes it.
        if depth.update(Update::Max, needed.into(), Relaxed) == 0 {
            self.metadata.control(Control::ClassesInUse).add(1, Relaxed);
            self.metadata.control(Control::LargestClass).raise_to(self.class().0.into());
        }
    }

    /// Keeps the tickets past the end, such as this one, from ever wrapping round to a chunk.
    #[inline(always)]
    pub(super) fn bound_waiting(self, ticket: Lease) {
        if ticket.waiting() > Lease::MOST_WAITING {
            // A newer lease is less than this, and stays.
            self.word().lower_to(ticket.spent().after(Lease::MOST_WAITING).0);
        }
    }

    /// The slot to draw from after a `ticket` past the end: this one once its lease is replaced, or
    /// before that the first of another row that lends its chunks. `None` if patience runs out.
    #[inline(always)]
    pub(super) fn await_lease(self, ticket: Lease) -> Option<Self> {
        let rows = self.metadata.layout.slot_rows();
        let mut attempt = 0;
        while attempt < P::REFILL_PATIENCE {
            // Each 32 tickets begin at another row, so that a crowd spreads out.
            let row = (self.row() + 1 + ticket.waiting() / 32 + attempt) & (rows - 1);
            let other = self.metadata.slot(self.class(), row, 0);
            // Where one row recycles, the others do too, and looks at their slots only slow them.
            let looks = (row != self.row()) & !ticket.is_recycled();
            let offer = if looks { other.peek() } else { Lease::VACANT };
            let lease = self.peek();
            if lease.waiting() == 0 || lease.spent() != ticket.spent() {
                return Some(self);
            }
            if offer.lends() {
                return Some(other);
            }
            P::pause(8 + attempt / 8);
            attempt = P::opaque(attempt + 1);
        }
        None
    }

    /// For a first slot that no longer sends its lanes on: revokes the lease of a further slot, which
    /// would keep its slab from emptying. Lanes of different `rank` take different ones.
    #[inline(always)]
    pub(super) fn tidy_overflow(self, rank: u32, is_recycled: bool) {
        // Recycled leases are replaced so often that one in eight will do.
        if is_recycled && !(P::now() >> 10).is_multiple_of(8) {
            return;
        }
        // Relaxed: a hint.
        let depth = self.metadata.header(self.class(), Header::Depth).load(Relaxed) as u32;
        if self.level() != 0 || depth <= 1 {
            return;
        }
        let further = self.further(1 + ((P::now() >> 5) as u32 % 32 + rank) % (depth - 1));
        if further.peek().has_chunks() {
            self.metadata.gate().revoke(further);
        }
    }

    /// Takes the chunks that are left, and leaves the slot vacant. One that has a fetcher stays.
    #[inline(always)]
    pub(super) fn take(self) -> Lease {
        // Release: pairs with the fence in `Gate::drain`, which then sees that we are a mover.
        let lease = Lease(self.word().update(Update::Max, Lease::VACANT.0, Release));
        // Pairs with the release in `install`.
        P::acquire_fence();
        lease
    }

    #[inline(always)]
    fn word(self) -> Word<P> {
        self.metadata.word(self.address())
    }
}

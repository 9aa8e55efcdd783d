//! The gate, by which a search that is about to refuse a request empties every slot.
//!
//! A leased chunk is room that no slab's count shows. So a refusal is made only while the gate is
//! closed, when no lease can be installed, and drained, when none is left. Each group then reserves
//! for its own lanes alone. Opening the gate again voids all refusals.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::slot::Slot;
use crate::layout::class::{CLASS_COUNT, Class};
use crate::layout::metadata::{Control, Header};
use crate::layout::slot::Lease;
use crate::platform::Platform;
use crate::supply::Metadata;
use crate::sync::word::Word;

/// The [`Control::Gate`] word.
///
/// | Bits | Field |
/// |---|---|
/// | 0 to 23 | movers: threads that have a lease in hand, or are about to |
/// | 24 to 47 | keepers: searches that keep the gate closed |
/// | 48 | closed |
/// | 49 | drained |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GateState(pub u64);

impl GateState {
    const MOVER: u64 = 1;
    const KEEPER: u64 = 1 << 24;
    const CLOSED: u64 = 1 << 48;
    const DRAINED: u64 = 1 << 49;

    /// Whether no slot holds a chunk, or can come to.
    #[inline(always)]
    pub fn is_drained(self) -> bool {
        self.0 & Self::DRAINED != 0
    }

    /// Whether some thread has a lease in hand.
    #[inline(always)]
    pub fn has_movers(self) -> bool {
        self.0 & (Self::KEEPER - 1) != 0
    }

    /// Whether some search keeps the gate closed.
    #[inline(always)]
    pub fn has_keepers(self) -> bool {
        self.0 & (Self::CLOSED - Self::KEEPER) != 0
    }

    #[inline(always)]
    fn is_closed(self) -> bool {
        self.0 & Self::CLOSED != 0
    }
}

#[derive(Clone, Copy)]
pub(super) struct Gate<P>(Metadata<P>);

impl<P: Platform> Metadata<P> {
    #[inline(always)]
    pub(super) fn gate(self) -> Gate<P> {
        Gate(self)
    }
}

impl<P: Platform> Gate<P> {
    /// Whether the caller may install a lease, after which it must [`leave`](Self::leave).
    #[inline(always)]
    pub(super) fn enter(self) -> bool {
        // Relaxed: the word's own order decides whether a keeper waits for us.
        let is_open = !GateState(self.word().add(GateState::MOVER, Relaxed)).is_closed();
        if !is_open {
            self.word().sub(GateState::MOVER, Relaxed);
        }
        is_open
    }

    #[inline(always)]
    pub(super) fn leave(self) {
        // Release: pairs with the acquires in `drain`, which then sees where the lease went.
        self.word().sub(GateState::MOVER, Release);
    }

    /// Whether the gate is open, having opened it if there is room for `class` and nobody keeps it.
    #[inline(never)]
    pub(super) fn try_open(self, class: Class) -> bool {
        // Relaxed: the swap checks it.
        let seen = GateState(self.word().load(Relaxed));
        if !seen.is_closed() {
            return true;
        }
        let metadata = self.0;
        let hinted = metadata.pool().len() | metadata.cached() | metadata.list(class).len();
        let opened = seen.0 & !(GateState::CLOSED | GateState::DRAINED);
        // Release: pairs with the acquire in `drain`, whose search then sees the epoch move.
        let open = || self.word().compare_and_swap(seen.0, opened, Release).is_ok();
        hinted != 0 && !seen.has_keepers() && metadata.epoch().withdraw(open)
    }

    /// Keeps the gate from opening until [`release`](Self::release).
    #[inline(always)]
    pub(super) fn keep(self) {
        // Relaxed: `drain` follows on the same word.
        self.word().add(GateState::KEEPER, Relaxed);
    }

    #[inline(always)]
    pub(super) fn release(self) {
        // Relaxed: the refusal has its epoch already, and whoever opens the gate changes that.
        self.word().sub(GateState::KEEPER, Relaxed);
    }

    /// Closes the gate that the caller keeps, and gives every lease back to its slabs. Fails if
    /// another thread had one in hand meanwhile.
    #[inline(always)]
    pub(super) fn drain(self) -> bool {
        // Acquire, here and below: pairs with the releases in `leave` and at the end.
        let before = GateState(self.word().set_bits(GateState::CLOSED, Acquire));
        if before.is_drained() {
            return true;
        }
        for class in (0..CLASS_COUNT).map(Class) {
            // Relaxed: whoever raised it has left the gate since.
            let depth = self.0.header(class, Header::Depth).load(Relaxed) as u32;
            if depth != 0 {
                self.revoke_all(class, depth);
            }
        }
        // Another keeper may have emptied a slot before us, and not finished.
        // The fence pairs with the release in `Slot::take`, by way of our look at the slot.
        P::acquire_fence();
        let is_drained =
            !before.has_movers() && !GateState(self.word().add(0, Acquire)).has_movers();
        if is_drained {
            // Release: passes the counts on to the keepers that will skip all this.
            self.word().set_bits(GateState::DRAINED, Release);
        }
        is_drained
    }

    /// Gives the chunks that are left in a slot back to their slabs, whether the gate is open or not.
    #[inline(never)]
    pub(super) fn revoke(self, slot: Slot<P>) {
        // Relaxed: the release in `Slot::take` publishes it.
        self.word().add(GateState::MOVER, Relaxed);
        let lease = slot.take();
        self.0.give_back(slot.class(), lease, lease.chunks());
        self.leave();
    }

    /// Gives back a ticket of a lease that the host has recalled, and the rest of the lease too.
    #[inline(never)]
    pub(super) fn surrender(self, slot: Slot<P>, ticket: Lease) {
        // Relaxed: it only makes a search wait for this room.
        self.word().add(GateState::MOVER, Relaxed);
        if slot.peek().is_recalled() {
            self.revoke(slot);
        }
        self.0.give_back(slot.class(), ticket, 1);
        self.leave();
    }

    #[inline(always)]
    fn revoke_all(self, class: Class, depth: u32) {
        let rows = self.0.layout.slot_rows();
        for index in 0..rows * depth {
            let slot = self.0.slot(class, index & (rows - 1), index >> rows.trailing_zeros());
            if slot.peek().has_chunks() {
                self.revoke(slot);
            }
        }
    }

    #[inline(always)]
    fn word(self) -> Word<P> {
        self.0.control(Control::Gate)
    }
}

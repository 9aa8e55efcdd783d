//! The life of a slab that serves a class: opened, reserved from, listed, retired.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::RawHeap;
use super::bitmap::Bits;
use crate::layout::class::{Class, Shape};
use crate::layout::mark::Mark;
use crate::layout::metadata::{Control, Entry, Header};
use crate::layout::slab::{Descriptor, Role, State};
use crate::platform::Platform;
use crate::sync::group::Group;

/// What a holder adds to the count while it opens a slab, so that the host leaves the memory there.
const CLAIM: u64 = 1;

/// The right to claim up to 32 bits of a slab's bitmap.
///
/// Bits 0 to 5 hold their number, bit 6 whether they complete a batch, bits 7 to 31 the slab, and
/// the high half the bit to try first. It is one integer so that functions return it in registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Reservation(u64);

impl Reservation {
    pub(super) const NONE: Self = Self(0);

    /// `chunks` of a slab that was as `before` until they were added.
    #[inline(always)]
    fn new(slab: u32, shape: Shape, before: State, chunks: u32) -> Self {
        let ends_offer = u32::from(before.completes_batch(chunks, shape));
        let reservation = Self((slab << 7 | ends_offer << 6 | chunks).into());
        // Past the slab's end, the count serves to keep groups apart.
        let first = before.next_bits(chunks, shape).unwrap_or(before.count());
        if chunks == 0 { Self::NONE } else { reservation.starting_at(first) }
    }

    /// `chunks` that [`keep_whole`](RawHeap::keep_whole) accepted.
    #[inline(always)]
    pub(super) fn whole(slab: u32, before: State, chunks: u32) -> Self {
        Self((slab << 7 | chunks).into()).starting_at(before.cursor() as u32)
    }

    /// The same chunks, trying the bit at `first` first.
    #[inline(always)]
    pub(super) const fn starting_at(self, first: u32) -> Self {
        Self((first as u64) << 32 | self.0 as u32 as u64)
    }

    #[inline(always)]
    pub(super) fn is_none(self) -> bool {
        self.chunks() == 0
    }

    #[inline(always)]
    pub(super) fn chunks(self) -> u32 {
        self.0 as u32 & 63
    }

    /// Whether no more tickets will come to the slab, so that the holder must deactivate it.
    #[inline(always)]
    pub(super) fn ends_offer(self) -> bool {
        self.0 & 1 << 6 != 0
    }

    #[inline(always)]
    pub(super) fn slab(self) -> u32 {
        self.0 as u32 >> 7
    }

    /// The bits to try first.
    #[inline(always)]
    pub(super) fn bits(self) -> Bits {
        Bits { first: (self.0 >> 32) as u32, count: self.chunks() }
    }

    /// The reservation that lane `leader` holds.
    #[inline(always)]
    pub(super) fn shared_by(self, group: impl Group, leader: u32) -> Self {
        let low = Self(group.shuffle(self.0 as u32, leader).into());
        low.starting_at(group.shuffle((self.0 >> 32) as u32, leader))
    }
}

impl<P: Platform> RawHeap<P> {
    /// Adds to a slab's count, whatever it is and whatever the slab serves, and returns the state
    /// before. `keep_whole` or `keep_what_fits` must follow.
    #[inline(always)]
    pub(super) fn add_reservation(self, slab: u32, wanted: u32) -> State {
        // Acquire: pairs with the release in `open`, for the descriptor and the zeroed bitmap.
        State(self.metadata.state(slab).add(State::reservation(wanted), Acquire))
    }

    /// Whether `wanted` chunks, added to a slab that was as `before`, all fit and leave nothing to
    /// do. If not, nothing has changed.
    #[inline(always)]
    pub(super) fn keep_whole(
        self,
        slab: u32,
        class: Class,
        shape: Shape,
        before: State,
        wanted: u32,
    ) -> bool {
        let count = before.count() + wanted;
        let fits = before.serves(class)
            & (count <= shape.capacity)
            & before.next_bits(wanted, shape).is_some();
        if !(fits & before.completes_batch(wanted, shape)) {
            return fits;
        }
        // With too little room to be listed, that is all there is to deactivating the slab.
        let nearly_full = count > shape.roomy_count();
        if nearly_full {
            // Relaxed: a hint.
            self.metadata.state(slab).clear_bits(State::ACTIVE, Relaxed);
        }
        nearly_full
    }

    /// Reserves from a slab that may be full, or no longer of `class`, and makes it active for a
    /// new batch. If another batch is still filling it, the two share its cursor, and so try
    /// different bits.
    #[inline(never)]
    pub(super) fn adopt(self, slab: u32, class: Class, wanted: u32) -> Reservation {
        let before = self.add_reservation(slab, wanted);
        if before.has(State::ACTIVE) && before.next_bits(wanted, self.shape(class)).is_some() {
            return self.keep_what_fits(slab, class, before, wanted);
        }
        let reservation = self.keep_what_fits(slab, class, before.without_cursor(), wanted);
        if !reservation.is_none() {
            self.restart_cursor(slab, class, reservation.chunks());
            // Relaxed: a hint.
            self.metadata.state(slab).set_bits(State::ACTIVE, Relaxed);
        }
        reservation
    }

    /// Moves all but `kept` of a slab's cursor to its class's count of allocations. The caller's
    /// reservation keeps the class meanwhile.
    #[inline(always)]
    fn restart_cursor(self, slab: u32, class: Class, kept: u32) {
        // Relaxed: a hint and a statistic. The cursor is taken in one step. Were it read and then
        // subtracted, a crowd would subtract it many times over, until it wrapped.
        let (state, kept) = (self.metadata.state(slab), u64::from(kept));
        let cursor = State(state.clear_bits(State::CURSOR, Relaxed)).cursor();
        state.add(kept << State::CURSOR_SHIFT, Relaxed);
        self.metadata.header(class, Header::Allocations).count(cursor.wrapping_sub(kept));
    }

    /// Reserves from a slab that may be full, or no longer of `class`, for the caller's group alone.
    #[inline(always)]
    pub(super) fn share(self, slab: u32, class: Class, wanted: u32) -> Reservation {
        let before = self.add_reservation(slab, wanted);
        let reservation = self.keep_what_fits(slab, class, before, wanted);
        if reservation.ends_offer() {
            self.restart_cursor(slab, class, 0);
            self.deactivate(slab);
        }
        reservation
    }

    /// Makes an unused slab, which the caller alone holds, an active slab of `class`, and reserves
    /// from it. If the host has closed the slab, it becomes absent instead.
    #[inline(always)]
    pub(super) fn open(self, slab: u32, class: Class, shape: Shape, wanted: u32) -> Reservation {
        // Acquire: pairs with the release in `add_slabs`, if that reopened the slab in our hands.
        let claimed = State(self.metadata.state(slab).add(CLAIM, Acquire));
        // Relaxed: taking the slab acquired its last holder's writes.
        let mut known = self.metadata.entry(slab, Entry::ZeroTail).load(Relaxed) as u32;
        if claimed.mark() != Mark::NONE {
            if !self.recover(slab, claimed) {
                return Reservation::NONE;
            }
            known = 0;
        }
        // Relaxed: a statistic.
        let others_in_use = self.metadata.control(Control::SlabsInUse).add(1, Relaxed);
        self.metadata.descriptor(slab).store(Descriptor::of_class(class, shape).0);
        self.prepare_bitmap(slab, shape, known);
        // An unused slab is never active, so the flag can be added.
        let opening = State::role_change(Role::Unused, Role::Chunks(class)) + State::ACTIVE - CLAIM;
        // Release: pairs with the acquire in `add_reservation`.
        let before = self.metadata.state(slab).add(opening + State::reservation(wanted), Release);
        self.metadata.control(Control::PeakSlabsInUse).raise_to(others_in_use + 1);
        // Stale groups may have added to the count, so not even a new slab is sure to have room.
        let before = State(before + opening);
        if before.count() + wanted <= shape.capacity {
            return Reservation::new(slab, shape, before, wanted);
        }
        let reservation = self.keep_what_fits(slab, class, before, wanted);
        if reservation.is_none() {
            self.deactivate(slab);
        }
        reservation
    }

    /// Goes on from a claim that found a mark on an unused slab, and says whether the claim stands.
    #[inline(never)]
    fn recover(self, slab: u32, claimed: State) -> bool {
        // Relaxed: the memory is not touched, or else our claim keeps it until the slab is open.
        if claimed.mark().is_closed() {
            self.metadata.state(slab).sub(CLAIM, Relaxed);
            self.shed_if_closed(slab);
            return false;
        }
        self.metadata.state(slab).clear_bits(State::LOST, Relaxed);
        true
    }

    /// Zeroes what the last class did not leave zero, by the `known` value of [`Entry::ZeroTail`].
    /// An empty slab's bitmap is all zero, and that of a class with chunks at least as large lies
    /// inside it.
    #[inline(always)]
    fn prepare_bitmap(self, slab: u32, shape: Shape, known: u32) {
        let zero_words = known.saturating_sub(1);
        if zero_words < shape.tail_words() {
            self.bitmap(slab, shape).zero_from(zero_words);
            self.metadata.control(Control::Zeroings).count(1);
        } else if known != 0 {
            self.metadata.control(Control::ZeroingsSkipped).count(1);
        }
        // Chunks may overwrite everything outside the new bitmap.
        self.metadata.entry(slab, Entry::ZeroTail).store(u64::from(shape.tail_words()) + 1);
    }

    /// Having added `wanted` to a slab whose state was `before`, undoes what it has no room for.
    #[inline(never)]
    pub(super) fn keep_what_fits(
        self,
        slab: u32,
        class: Class,
        before: State,
        wanted: u32,
    ) -> Reservation {
        let shape = self.shape(class);
        let room =
            if before.serves(class) { shape.capacity.saturating_sub(before.count()) } else { 0 };
        let kept = wanted.min(room);
        if kept < wanted {
            self.undo_reservation(slab, wanted - kept);
        }
        Reservation::new(slab, shape, before, kept)
    }

    #[inline(always)]
    fn undo_reservation(self, slab: u32, chunks: u32) {
        // Relaxed: no chunk was touched, and a read-modify-write passes earlier releases on.
        let before = State(self.metadata.state(slab).sub(State::reservation(chunks), Relaxed));
        // The slab may have got a class since the reservation was added.
        if let Role::Chunks(class) = before.role()
            && before.drop_matters(chunks, self.shape(class))
        {
            self.settle(slab, State(before.0.wrapping_sub(State::reservation(chunks))));
        }
    }

    /// Notes that no more tickets will come to a slab. A stale index is harmless.
    #[inline(always)]
    pub(super) fn deactivate(self, slab: u32) {
        // Relaxed: a hint.
        let before = self.metadata.state(slab).clear_bits(State::ACTIVE, Relaxed);
        self.settle(slab, State(before & !State::ACTIVE));
    }

    /// Makes the room in a slab that is as `state` findable: withdraws the refusals that it
    /// refutes, and then retires or lists the slab unless it is active.
    #[inline(never)]
    pub(super) fn settle(self, slab: u32, state: State) {
        let Role::Chunks(class) = state.role() else { return };
        let shape = self.shape(class);
        let refuted = state.refuted_flags(shape.capacity);
        if refuted != 0 {
            self.withdraw_refusals(slab, refuted);
        }
        if state.is_on_offer() || state.count() > shape.roomy_count() {
            return;
        }
        if state.count() != 0 {
            self.metadata.roomy(class).list(slab);
        } else if self.retire(slab, state) {
            self.metadata.shelve(slab);
        }
    }

    /// Takes an empty slab away from its class, making the caller its sole holder. Fails if it
    /// is no longer empty. `state` is a guess; a retry means that another thread changed it.
    #[inline(never)]
    pub(super) fn retire(self, slab: u32, mut state: State) -> bool {
        let class = loop {
            let (Role::Chunks(class), 0) = (state.role(), state.count()) else { return false };
            // Acquire: pairs with the release of every count in `release`, so that all use of the
            // chunks and the bitmap comes before the slab's next use.
            match self.metadata.state(slab).compare_and_swap(state.0, state.retired().0, Acquire) {
                Ok(()) => break class,
                Err(current) => state = State(current),
            }
        };
        self.metadata.descriptor(slab).store(Descriptor::NONE.0);
        self.metadata.header(class, Header::Allocations).count(state.cursor());
        // Relaxed: a statistic.
        self.metadata.control(Control::SlabsInUse).sub(1, Relaxed);
        self.metadata.roomy(class).unlist(slab);
        true
    }
}

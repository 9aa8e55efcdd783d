//! Searching the slab table, the authority on what room there is, when the hints show none.

use core::sync::atomic::Ordering::Relaxed;

use super::RawHeap;
use super::refill::Redeemed;
use super::refusal::{Lack, Search};
use super::slab::Reservation;
use crate::layout::class::Class;
use crate::layout::metadata::{Control, Header};
use crate::layout::slab::{Role, State};
use crate::platform::Platform;

impl<P: Platform> RawHeap<P> {
    /// Reserves up to `wanted` chunks wherever there is room, or grows the heap.
    ///
    /// After growth the caller must draw again. Batches are abandoned throughout the wait, and if
    /// each one's fetcher then opened a slab, a class could take many times what it needs.
    #[inline(never)]
    pub(super) fn find_room_or_refuse(self, class: Class, wanted: u32) -> Redeemed {
        let search = |witness| self.search_for_chunks(class, wanted, witness);
        (self.search_or_refuse(class, 1, Some(Reservation::NONE), search))
            .map_or(Redeemed::REFUSAL, Redeemed)
    }

    /// Reserves from any slab that has `class` already.
    #[inline(never)]
    pub(super) fn share_any_slab(self, class: Class, wanted: u32) -> Reservation {
        let capacity = self.shape(class).capacity;
        for slab in self.slabs_from_rover(class) {
            let state = self.observe(slab, 0);
            if state.serves(class) && state.count() < capacity {
                let reservation = self.adopt(slab, class, wanted);
                if !reservation.is_none() {
                    self.metadata.header(class, Header::SearchRover).store(slab.into());
                    self.deactivate(slab);
                    return reservation;
                }
            }
        }
        Reservation::NONE
    }

    /// One pass over the table for a slab of `class` with room, an unused slab, or an empty one.
    #[inline(always)]
    fn search_for_chunks(self, class: Class, wanted: u32, witness: bool) -> Search<Reservation> {
        let reservation = self.follow_hints(class, self.shape(class), wanted, false);
        if !reservation.is_none() {
            return Search::Found(reservation);
        }
        let mut lack = self.lack_beyond(self.extent(), 1);
        for slab in self.slabs_from_rover(class) {
            let state = self.observe(slab, 0);
            if state.needs_grant() {
                lack.note_start(slab);
                continue;
            }
            let Some(reservation) = self.try_any_room(slab, state, class, wanted, witness) else {
                continue;
            };
            if !reservation.is_none() {
                self.metadata.header(class, Header::SearchRover).store(slab.into());
                return Search::Found(reservation);
            }
            lack.in_transit = true;
        }
        Search::Missed(lack)
    }

    /// `None` if a slab that is as `state` has no room for `class`; otherwise what came of trying
    /// to use it.
    #[inline(always)]
    fn try_any_room(
        self,
        slab: u32,
        mut state: State,
        class: Class,
        wanted: u32,
        witness: bool,
    ) -> Option<Reservation> {
        if witness && let Role::Chunks(own) = state.role() {
            let full = if state.serves(class) { State::SEEN_FULL } else { 0 };
            state = self.observe(slab, full | State::SEEN_OCCUPIED);
            if !state.is(Role::Chunks(own)) || state.serves(class) != (full != 0) {
                return Some(Reservation::NONE);
            }
        }
        let held = match state.role() {
            Role::Absent | Role::Run => return None,
            Role::Chunks(_) if state.serves(class) => {
                return match state.count().cmp(&self.shape(class).capacity) {
                    core::cmp::Ordering::Less => Some(self.adopt(slab, class, wanted)),
                    core::cmp::Ordering::Equal => None,
                    // Reservations that are about to be undone may hide a freed chunk.
                    core::cmp::Ordering::Greater => Some(Reservation::NONE),
                };
            }
            Role::Chunks(_) if state.count() != 0 => return None,
            Role::Chunks(_) => self.retire(slab, state),
            Role::Unused => self.metadata.pool().take_range(slab, 1),
        };
        Some(if held {
            self.open(slab, class, self.shape(class), wanted)
        } else {
            Reservation::NONE
        })
    }

    /// Moves every unused or empty slab to the pool, and makes a run of `slabs` from it: at a
    /// multiple of `step` if it can, and otherwise anywhere.
    #[inline(never)]
    pub(super) fn search_for_run(self, slabs: u32, step: u32, witness: bool) -> Search<u32> {
        let (mut fits, mut fits_in_step, mut lack) = (false, false, Lack::NO_ROOM);
        // The slabs up to here that are free, and those that would be after a grant.
        let (mut streak, mut vacant) = (0, 0);
        let extent = self.extent();
        for slab in 0..extent {
            let mut state = self.observe(slab, 0);
            if witness && matches!(state.role(), Role::Chunks(_)) {
                state = self.observe(slab, State::SEEN_OCCUPIED);
            }
            let empty = matches!(state.role(), Role::Chunks(_)) && state.count() == 0;
            if empty && self.retire(slab, state) {
                self.metadata.pool().give(slab, 1);
            }
            self.shed_pooled(slab, state);
            let free = empty || state.is(Role::Unused);
            vacant = if free || state.is(Role::Absent) { vacant + 1 } else { 0 };
            streak = if free && !state.needs_grant() { streak + 1 } else { 0 };
            fits |= streak >= slabs;
            fits_in_step |= streak >= slabs && (slab + 1 - slabs).is_multiple_of(step);
            if vacant >= slabs && streak < slabs {
                lack.note_start(slab + 1 - slabs);
            }
        }
        if lack.growth_start().is_none() && vacant < slabs {
            lack = self.lack_beyond(extent - vacant, slabs);
        }
        if fits {
            self.metadata.flush_cache();
            let step = if fits_in_step { step } else { 1 };
            match self.metadata.pool().take_lowest(slabs, step) {
                Some(first) if self.join_run(first, slabs) => return Search::Found(first),
                _ => lack.in_transit = true,
            }
        }
        if lack.in_transit && lack.growth_start().is_none() {
            lack.start = self.lack_beyond(extent, slabs).start;
        }
        Search::Missed(lack)
    }

    /// No room, unless `slabs` from `start` lie within the heap's limit.
    #[inline(always)]
    fn lack_beyond(self, start: u32, slabs: u32) -> Lack {
        let mut lack = Lack::NO_ROOM;
        // Relaxed: constant.
        if u64::from(start + slabs) <= self.metadata.control(Control::SlabCount).load(Relaxed) {
            lack.note_start(start);
        }
        lack
    }

    /// A slab's state, with `flags` set on it first.
    #[inline(always)]
    pub(super) fn observe(self, slab: u32, flags: u64) -> State {
        // Relaxed: whatever takes the room acquires it. A flag and a change of the count are
        // ordered by being on one word: either we see the change, or its maker sees the flag.
        let state = self.metadata.state(slab);
        State(if flags == 0 { state.load(Relaxed) } else { state.set_bits(flags, Relaxed) })
    }

    /// Every slab, starting where the class last found room.
    #[inline(always)]
    fn slabs_from_rover(self, class: Class) -> impl Iterator<Item = u32> {
        let extent = self.extent();
        // Relaxed: a hint.
        let start =
            (self.metadata.header(class, Header::SearchRover).load(Relaxed) as u32).min(extent);
        (start..start + extent).map(move |slab| if slab < extent { slab } else { slab - extent })
    }

    #[inline(always)]
    pub(super) fn extent(self) -> u32 {
        // Relaxed: growth changes the epoch afterwards, which voids a search that missed it.
        self.metadata.control(Control::Extent).load(Relaxed) as u32
    }
}

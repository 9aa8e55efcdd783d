//! Searching the slab table, the authority on what room there is, when the hints show none.

use core::cmp::Ordering::{Equal, Greater, Less};
use core::sync::atomic::Ordering::Relaxed;

use super::RawHeap;
use super::fetch::Outcome;
use super::refusal::{Lack, Search};
use super::slab::Slab;
use crate::layout::class::Class;
use crate::layout::metadata::{Control, Header};
use crate::layout::slab::{Role, State};
use crate::layout::slot::Lease;
use crate::platform::Platform;

/// This share of the slabs is not worth a search of the table before the heap grows.
const NEGLIGIBLE_SHARE: u32 = 32;

impl<P: Platform> RawHeap<P> {
    /// Reserves up to `wanted` chunks wherever there is room, or refuses them, or grows the heap and
    /// has the caller draw again. With fewer than `pool_wanted` in its pool, it grows although
    /// there is room.
    #[inline(never)]
    pub(super) fn find_room_or_refuse(self, class: Class, wanted: u32, pool_wanted: u32) -> Lease {
        if pool_wanted != 0 && self.grow_for_speed(pool_wanted) {
            return Outcome::AGAIN;
        }
        let search = |witness| self.search_for_chunks(class, wanted, witness);
        self.search_or_refuse(class, 1, Some(Outcome::AGAIN), search).unwrap_or(Outcome::REFUSAL)
    }

    /// Whether the heap has grown, or is growing, after asking the host unless slabs have turned up.
    #[inline(never)]
    fn grow_for_speed(self, pool_wanted: u32) -> bool {
        let (progress, extent) = (self.metadata.growth_progress(), self.metadata.extent());
        if progress.adding() || self.metadata.pool().len() >= pool_wanted {
            return true;
        }
        let searched = if self.uncounted_slabs(extent) > extent / 4 { extent } else { 0 };
        let gap = (0..searched).find(|&slab| self.metadata.slab(slab).observe(0).needs_grant());
        let start = gap.unwrap_or(extent);
        // Well past what is wanted, so that the next burst need not wait too.
        let slabs =
            (2 * pool_wanted).min(self.metadata.constant(Control::SlabCount) as u32 - start);
        slabs != 0 && self.grow(progress, start, slabs, true)
    }

    /// Roughly how many slabs below `extent` are absent or in transit. With few, a heap that can grow
    /// spares itself a search of the table.
    #[inline(always)]
    fn uncounted_slabs(self, extent: u32) -> u32 {
        // Relaxed: a hint.
        let in_use = self.metadata.control(Control::SlabsInUse).load(Relaxed) as u32;
        let unused = self.metadata.pool().len() + self.metadata.cached();
        extent.saturating_sub(in_use.wrapping_add(unused))
    }

    /// One pass over the table for a slab of `class` with room, an unused slab, or an empty one.
    #[inline(always)]
    fn search_for_chunks(self, class: Class, wanted: u32, witness: bool) -> Search<Lease> {
        let lease = self.metadata.reserve_hinted(class, wanted);
        if lease.has_chunks() {
            return Search::Found(lease);
        }
        let extent = self.metadata.extent();
        let mut lack = self.lack_beyond(extent, 1);
        // A heap that lives on its slabs' last few chunks is slow, so it grows while it can.
        let scrapes = witness
            || lack.growth_start().is_none()
            || self.metadata.constant(Control::GrowthWait) == 0;
        if !scrapes && self.uncounted_slabs(extent) <= extent / NEGLIGIBLE_SHARE {
            // Under a steady load a list is empty only for moments, and growth would be for good.
            return Search::Missed(Lack { in_transit: true, ..lack });
        }
        // Relaxed: a hint.
        let rover = self.metadata.header(class, Header::SearchRover);
        let start = (rover.load(Relaxed) as u32).min(extent);
        for step in start..start + extent {
            let slab = if step < extent { step } else { step - extent };
            let state = self.metadata.slab(slab).observe(0);
            if state.needs_grant() {
                lack.note_start(slab);
            } else if (scrapes || state.count() == 0)
                && let Some(lease) = self.try_any_room(slab, state, class, wanted, witness)
            {
                if lease.has_chunks() {
                    rover.store(slab.into());
                    return Search::Found(lease);
                }
                lack.in_transit = true;
            }
        }
        Search::Missed(lack)
    }

    /// `None` if a slab that is as `state` has no room for `class`; otherwise what came of trying
    /// to use it.
    #[inline(always)]
    fn try_any_room(
        self,
        index: u32,
        mut state: State,
        class: Class,
        wanted: u32,
        witness: bool,
    ) -> Option<Lease> {
        let slab = self.metadata.slab(index);
        if witness && let Role::Chunks(own) = state.role() {
            let full = if state.serves(class) { State::SEEN_FULL } else { 0 };
            state = slab.observe(full | State::SEEN_OCCUPIED);
            if !state.is(Role::Chunks(own)) || state.serves(class) != (full != 0) {
                return Some(Outcome::NOTHING);
            }
        }
        let held = match state.role() {
            Role::Absent | Role::Run => return None,
            Role::Chunks(_) if state.serves(class) => {
                let shape = self.metadata.shape(class);
                return match state.count().cmp(&shape.capacity) {
                    Less => Some(
                        slab.reserve(class, shape, wanted.min(shape.capacity - state.count())).0,
                    ),
                    Equal => None,
                    // Reservations that are about to be undone may hide a freed chunk.
                    Greater => Some(Outcome::NOTHING),
                };
            }
            // Its opener has yet to clear the host's mark.
            Role::Chunks(own)
                if own == class && state.count() > self.metadata.shape(class).capacity =>
            {
                return Some(Outcome::NOTHING);
            }
            Role::Chunks(_) if state.count() != 0 => return None,
            Role::Chunks(_) => slab.retire(state),
            Role::Unused => self.metadata.pool().take_range(index, 1),
        };
        Some(
            held.map_or(Outcome::NOTHING, |held| {
                Slab::open_shared(self.metadata, held, class, wanted)
            }),
        )
    }

    /// Makes a run of `slabs`: at a multiple of `step` if it can, and otherwise anywhere.
    #[inline(always)]
    pub(super) fn search_for_run(self, slabs: u32, step: u32, witness: bool) -> Search<u32> {
        let extent = self.metadata.extent();
        // The pool misses slabs in transit, so it may place a run out of step, which leaves a gap.
        // Near its limit a heap cannot afford that.
        let trusts_pool = !witness
            && u64::from(extent + extent / 2) < self.metadata.constant(Control::SlabCount)
            && self.uncounted_slabs(extent) <= extent / NEGLIGIBLE_SHARE;
        let in_pool = if trusts_pool { self.search_pool_for_run(slabs, step) } else { None };
        in_pool.unwrap_or_else(|| self.search_table_for_run(slabs, step, witness))
    }

    /// Trusts the pool and the cache to hold all the room. `None` if it meets slabs that the host has
    /// closed: there may be many more, and the heap should grow where they are.
    #[inline(never)]
    fn search_pool_for_run(self, slabs: u32, step: u32) -> Option<Search<u32>> {
        let (pool, extent) = (self.metadata.pool(), self.metadata.extent());
        if pool.len() + self.metadata.cached() >= slabs && !pool.has_run(slabs, step) {
            self.metadata.flush_cache();
        }
        let fits = pool.has_run(slabs, 1);
        if fits {
            let held =
                if step == slabs { pool.take_run(slabs, self.metadata.seed()) } else { None };
            let held = held.or_else(|| pool.take_lowest(slabs, step));
            if let Some(held) = held.or_else(|| pool.take_lowest(slabs, 1)) {
                return self.join_run(held).map(Search::Found);
            }
        }
        let is_taken = |&slab: &u32| !self.metadata.slab(slab).observe(0).is(Role::Unused);
        let tail = if fits { extent } else { extent.saturating_sub(slabs - 1) };
        let start = (tail..extent).rfind(is_taken).map_or(tail, |slab| slab + 1);
        Some(Search::Missed(Lack { in_transit: fits, ..self.lack_beyond(start, slabs) }))
    }

    /// Moves every unused or empty slab to the pool first.
    #[inline(never)]
    fn search_table_for_run(self, slabs: u32, step: u32, witness: bool) -> Search<u32> {
        let (mut fits, mut fits_in_step, mut lack) = (false, false, Lack::NO_ROOM);
        // The slabs up to here that are free, and those that would be after a grant.
        let (mut streak, mut vacant) = (0, 0);
        let extent = self.metadata.extent();
        for slab in 0..extent {
            let mut state = self.metadata.slab(slab).observe(0);
            if witness && matches!(state.role(), Role::Chunks(_)) {
                state = self.metadata.slab(slab).observe(State::SEEN_OCCUPIED);
            }
            let empty = matches!(state.role(), Role::Chunks(_)) && state.count() == 0;
            if empty && let Some(held) = self.metadata.slab(slab).retire(state) {
                self.metadata.pool().give(held);
            }
            self.metadata.shed_pooled(slab, state);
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
        // A run out of step leaves gaps, so a heap that cannot grow first takes its leases back.
        if fits_in_step || fits && (witness || lack.growth_start().is_some()) {
            self.metadata.flush_cache();
            let step = if fits_in_step { step } else { 1 };
            match self.metadata.pool().take_lowest(slabs, step).and_then(|held| self.join_run(held))
            {
                Some(first) => return Search::Found(first),
                None => lack.in_transit = true,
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
        if u64::from(start + slabs) <= self.metadata.constant(Control::SlabCount) {
            lack.note_start(start);
        }
        lack
    }
}

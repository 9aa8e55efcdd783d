//! Chunks of more than half a slab, which take a run of whole slabs. Each lane acts alone.

use core::sync::atomic::Ordering::Relaxed;

use super::RawHeap;
use crate::layout::mark::Mark;
use crate::layout::metadata::{Control, Header, WHOLE_SLABS};
use crate::layout::slab::{Descriptor, Role, State};
use crate::platform::Platform;
use crate::supply::Held;

/// A run is short if the heap holds this many of it.
const SHORT_RUNS_PER_HEAP: u32 = 16;

impl<P: Platform> RawHeap<P> {
    /// The address of a run of at least `size` bytes, or 0.
    #[inline(never)]
    pub(super) fn allocate_run(self, size: usize) -> usize {
        if size == 0 || self.layout().base() == 0 {
            return 0;
        }
        let found = self.slabs_for(size).and_then(|slabs| Some((self.take_run(slabs)?, slabs)));
        let Some((first, slabs)) = found else {
            self.record_failure(size, 1);
            return 0;
        };
        self.metadata.descriptor(first).store(Descriptor::of_run(slabs).0);
        self.metadata.header(WHOLE_SLABS, Header::Allocations).count(1);
        self.layout().slab_start(first)
    }

    /// Frees the run of `slabs` from `first`.
    #[inline(always)]
    pub(super) fn release_run(self, first: u32, slabs: u32) {
        self.metadata.descriptor(first).store(Descriptor::NONE.0);
        self.leave_run(first, slabs);
    }

    /// Makes the run at `address` hold `size` bytes, if the slabs after it allow that.
    #[inline(never)]
    pub(super) fn resize_run(self, address: usize, old_bytes: usize, size: usize) -> bool {
        let (Some((first, _)), Some(slabs)) = (self.layout().locate(address), self.slabs_for(size))
        else {
            return false;
        };
        let old_slabs = (old_bytes >> self.layout().slab_shift()) as u32;
        if slabs < old_slabs {
            self.leave_run(first + slabs, old_slabs - slabs);
        } else if slabs > old_slabs {
            let (next, more) = (first + old_slabs, slabs - old_slabs);
            let fits = first + slabs <= self.metadata.extent();
            let held = if fits { self.metadata.pool().take_range(next, more) } else { None };
            if held.and_then(|held| self.join_run(held)).is_none() {
                return false;
            }
        }
        self.metadata.descriptor(first).store(Descriptor::of_run(slabs).0);
        true
    }

    /// How many slabs `size` bytes, at least one, take; `None` if the heap has fewer.
    #[inline(always)]
    fn slabs_for(self, size: usize) -> Option<u32> {
        let slabs = ((size - 1) >> self.layout().slab_shift()) + 1;
        // Relaxed: constant.
        (slabs as u64 <= self.metadata.control(Control::SlabCount).load(Relaxed))
            .then_some(slabs as u32)
    }

    /// Makes a run of `slabs` consecutive slabs, and returns the first.
    #[inline(never)]
    fn take_run(self, slabs: u32) -> Option<u32> {
        if self.refusal_stands(WHOLE_SLABS, slabs) {
            return None;
        }
        // Runs start at a multiple of their length, so that equal ones leave no gaps. Long ones
        // would strand too much below them, and go wherever the search finds room first.
        let is_short = slabs <= self.metadata.extent().div_ceil(SHORT_RUNS_PER_HEAP);
        let step = if is_short { slabs } else { 1 };
        let pool = self.metadata.pool();
        if is_short
            && pool.len() >= slabs
            && let Some(held) = pool.take_run(slabs, self.metadata.seed())
            && let Some(first) = self.join_run(held)
        {
            return Some(first);
        }
        self.search_or_refuse(WHOLE_SLABS, slabs, None, |witness| {
            self.search_for_run(slabs, step, witness)
        })
    }

    /// Makes slabs part of a run, and returns the first. If the host has closed any, it gives all of
    /// them up and fails.
    #[inline(never)]
    pub(super) fn join_run(self, held: Held) -> Option<u32> {
        let (first, slabs) = held.spend();
        let marks = self.change_roles(first, slabs, Role::Unused, Role::Run);
        if marks.is_closed() {
            self.change_roles(first, slabs, Role::Run, Role::Unused);
            (first..first + slabs)
                .for_each(|slab| self.metadata.shed_if_closed(Held::won(slab, 1)));
            self.metadata.epoch().advance();
            return None;
        }
        // Pairs with the fence in `add_slabs`, if that cleared a mark while the slab lay unused.
        P::acquire_fence();
        self.metadata.count_in_use(slabs);
        Some(first)
    }

    /// Gives slabs of the caller's run to the pool.
    #[inline(never)]
    fn leave_run(self, first: u32, slabs: u32) {
        self.change_roles(first, slabs, Role::Run, Role::Unused);
        // Relaxed: a statistic.
        self.metadata.control(Control::SlabsInUse).sub(slabs.into(), Relaxed);
        self.metadata.pool().give(Held::won(first, slabs));
        self.metadata.epoch().advance();
    }

    /// Changes the role of slabs that the caller alone holds, and forgets what they contain. Returns
    /// the union of their marks.
    #[inline(always)]
    pub(super) fn change_roles(self, first: u32, slabs: u32, from: Role, to: Role) -> Mark {
        if from == Role::Run {
            // Pairs with the host's acquire of a state, before it takes that slab's memory away.
            P::release_fence();
        }
        let mut states = 0;
        for slab in first..first + slabs {
            // Relaxed: the pool passes the slab on, and a search that misses the change tries again.
            states |= self.metadata.state(slab).add(State::role_change(from, to), Relaxed);
            if from == Role::Unused {
                self.metadata.state(slab).clear_bits(State::LAST_CLASS, Relaxed);
            }
        }
        State(states).mark()
    }
}

//! What a heap's owner does to it. None of this touches a slab's memory, so it also works on a
//! copy of the metadata.

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::RawHeap;
use crate::layout::class::{CLASS_COUNT, Class};
use crate::layout::mark::Mark;
use crate::layout::metadata::{Control, Header};
use crate::layout::slab::{Role, State};
use crate::layout::slot::{Divisor, Lease};
use crate::platform::Platform;
use crate::supply::{Held, Metadata};

/// What is fixed when a heap is formatted.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Setup {
    /// The slab count of the heap's geometry.
    pub slab_count: u32,
    /// How many empty slabs the cache may hold. More than the heap has means all.
    pub cache_slabs: u32,
    /// The address of the host's mailbox, or 0.
    pub mailbox: u64,
    /// How long a request waits for the host to grow the heap, or 0 if it never does.
    pub growth_wait_ns: u64,
    /// The address of the host's word for [`Control::Stranger`], or 0.
    pub stranger: u64,
    /// The address of the host's log, or 0.
    pub log: u64,
    /// Whether a request traps instead of getting null. That needs a log.
    pub traps_on_failure: bool,
    /// The [`Quarantine`](crate::layout::quarantine::Quarantine) of a checked heap, or 0.
    pub quarantine: u64,
}

impl<P: Platform> RawHeap<P> {
    /// Turns zeroed metadata into a heap in which every slab is absent.
    ///
    /// # Safety
    /// Nothing else uses the heap yet. The slab count is that of the layout's geometry, and a heap
    /// that grows has a mailbox that lives as long as it does. So does a log, and the
    /// zeroed quarantine of a checked heap.
    pub unsafe fn format(self, setup: Setup) {
        let control = |word| self.metadata.control(word);
        control(Control::SlabCount).store(setup.slab_count.into());
        control(Control::Stranger).store(setup.stranger);
        control(Control::Mailbox).store(setup.mailbox);
        control(Control::GrowthWait).store(setup.growth_wait_ns);
        control(Control::Log).store(setup.log);
        control(Control::Quarantine).store(setup.quarantine);
        control(Control::TrapsOnFailure).store(setup.traps_on_failure.into());
        self.metadata.format_cache(setup.cache_slabs.min(setup.slab_count));

        let layout = self.layout();
        let largest = Class::of(1 << layout.slab_shift() >> 1, layout.slab_shift());
        for class in (0..largest.map_or(0, |class| class.0 + 1)).map(Class) {
            let divisor = Divisor::of(self.metadata.shape(class));
            for row in 0..layout.slot_rows() {
                self.metadata.word(layout.divisor(class, row)).store(divisor.0);
            }
        }
    }

    /// Makes `count` slabs from `first` available, as far as they are absent or closed. If they come
    /// from the grant of an `exchange`, those that the host has closed since are left out.
    ///
    /// # Safety
    /// They are slabs of this heap, whose memory has been committed.
    #[inline(never)]
    pub unsafe fn add_slabs(self, first: u32, count: u32, exchange: Option<u32>) {
        self.metadata.control(Control::Extent).raise_to((first + count).into());
        // Passes the host's commit on, through `reopen`, to the acquires in `open` and `join_run`.
        P::release_fence();
        // Neighbours tend to be alike, so each state is the guess for the next.
        let (mut state, mut held_from) = (State(0), first);
        for slab in first..first + count {
            state = self.reopen(slab, state, exchange);
            if !state.is(Role::Absent) || is_newer(state, exchange) {
                self.give_added(held_from, slab);
                held_from = slab + 1;
            } else if slab % 64 == 63 {
                // The groups that wait can start on these.
                self.give_added(held_from, slab + 1);
                held_from = slab + 1;
            }
        }
        self.give_added(held_from, first + count);
        self.metadata.epoch().advance();
    }

    /// Clears a slab's closing, and makes the caller its sole holder if it was absent. Returns the
    /// state before. `state` is a guess; a retry means that it was wrong.
    #[inline(always)]
    fn reopen(self, slab: u32, mut state: State, exchange: Option<u32>) -> State {
        loop {
            let reopened = if is_newer(state, exchange) {
                state
            } else if state.is(Role::Absent) {
                // An absent slab has no contents to lose.
                State(
                    state.with_mark(Mark::NONE).0 + State::role_change(Role::Absent, Role::Unused),
                )
            } else if state.mark().is_closed() {
                state.with_mark(Mark::LOST)
            } else {
                state
            };
            // Relaxed: the fence in `add_slabs` releases.
            match self.metadata.state(slab).compare_and_swap(state.0, reopened.0, Relaxed) {
                Ok(()) => return state,
                Err(current) => state = State(current),
            }
        }
    }

    #[inline(always)]
    fn give_added(self, first: u32, end: u32) {
        if first != end {
            // Pairs with the release in `shed_if_closed`.
            P::acquire_fence();
            self.metadata.pool().give(Held::won(first, end - first));
        }
    }

    /// Makes `count` slabs from `first` absent, if all of them are in the pool or absent already.
    /// Their memory can then go back to the driver. Only for a heap at rest.
    pub fn remove_slabs(self, first: u32, count: u32) -> bool {
        let present = || {
            (first..first + count)
                .filter(|&slab| !self.metadata.slab(slab).observe(0).is(Role::Absent))
        };
        let removable = present().all(|slab| self.metadata.pool().contains(slab));
        if removable {
            for slab in present() {
                if self.metadata.pool().take_range(slab, 1).is_some() {
                    self.change_roles(slab, 1, Role::Unused, Role::Absent);
                }
            }
            // A refusal may rest on the heap having no slab to grow into.
            self.metadata.epoch().advance();
        }
        removable
    }

    /// Retires the slabs that only leases hold, makes the closed ones absent, and refills the
    /// cache with the lowest unused slabs, up to as many as have been emptied. The rest end in the pool.
    ///
    /// Slabs that are cached side by side keep less memory committed than scattered ones. Only for a
    /// heap at rest.
    pub fn gather_unused_slabs(self) {
        let (rows, metadata) = (self.layout().slot_rows(), self.metadata);
        // The recycled first, since a fresh lease may share its slab with them.
        for recycled in [true, false] {
            for class in (0..CLASS_COUNT).map(Class) {
                let depth = metadata.header(class, Header::Depth).load(Relaxed) as u32;
                for slot in
                    (0..rows * depth).map(|index| metadata.slot(class, index % rows, index / rows))
                {
                    if slot.peek().has_chunks() && slot.peek().is_recycled() == recycled {
                        slot.install(self.shorten(class, slot.take()));
                    }
                }
            }
        }
        // Relaxed: the heap is at rest.
        let [peak, in_use] = [Control::PeakSlabsInUse, Control::SlabsInUse]
            .map(|word| metadata.control(word).load(Relaxed));
        let cached = peak.saturating_sub(in_use).min(metadata.cache_capacity().into());
        self.metadata.flush_cache();
        for slab in 0..self.metadata.extent() {
            self.metadata.shed_pooled(slab, self.metadata.slab(slab).observe(0));
        }
        for _ in 0..cached {
            let Some(slab) = self.metadata.pool().take_lowest(1, 1) else { break };
            self.metadata.cache(slab);
        }
    }

    /// Gives back as much of a lease as needs no bitmap written, and returns the rest: its chunks in a
    /// slab that also has live ones.
    fn shorten(self, class: Class, lease: Lease) -> Lease {
        if lease.is_recycled() {
            self.metadata.give_back(class, lease, lease.chunks());
            return Lease::VACANT;
        }
        let (capacity, mut rest) = (self.metadata.shape(class).capacity, Lease::VACANT);
        for (slab, indices) in lease.parts(capacity) {
            let part = Lease::fresh(slab, indices.len() as u32);
            if !self.metadata.slab(slab).observe(0).holds_only(part.chunks()) {
                rest = part;
                continue;
            }
            if part.chunks() != capacity {
                self.metadata.state(slab).set_bits(State::LOST, Relaxed);
            }
            self.metadata.give_back(class, part, part.chunks());
        }
        rest
    }
}

impl<P: Platform> Metadata<P> {
    /// Gives up one slab: it becomes absent if the host has closed it, and otherwise goes to the pool.
    #[inline(never)]
    pub(super) fn shed_if_closed(self, held: Held) {
        let (slab, _) = held.spend();
        let mut state = self.slab(slab).observe(0);
        // A retry means that a stale group, a grant or the host changed the state.
        while state.mark().is_closed() {
            let absent = (state.0 & !State::LAST_CLASS)
                .wrapping_add(State::role_change(Role::Unused, Role::Absent));
            // Release: puts the slab's past before its next holder, by way of the fence in `give_added`.
            match self.state(slab).compare_and_swap(state.0, absent, Release) {
                Ok(()) => return,
                Err(current) => state = State(current),
            }
        }
        self.pool().give(Held::won(slab, 1));
    }

    /// Takes a slab that is as `state` out of the pool, if it is there although closed.
    #[inline(always)]
    pub(super) fn shed_pooled(self, slab: u32, state: State) {
        if state.is(Role::Unused)
            && state.mark().is_closed()
            && let Some(held) = self.pool().take_range(slab, 1)
        {
            self.shed_if_closed(held);
        }
    }
}

/// Whether the host closed the slab after it made the grant of `exchange`.
#[inline(always)]
fn is_newer(state: State, exchange: Option<u32>) -> bool {
    exchange.is_some_and(|exchange| state.mark().outdates(exchange))
}

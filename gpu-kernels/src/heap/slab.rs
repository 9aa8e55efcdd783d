//! The life of a slab that serves a class: opened, reserved from, listed, retired.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::class::{Class, Shape};
use crate::layout::mark::Mark;
use crate::layout::metadata::{Control, Header};
use crate::layout::slab::{Descriptor, Role, State};
use crate::layout::slot::Lease;
use crate::platform::Platform;
use crate::supply::{Held, Metadata};
use crate::sync::word::Word;

#[derive(Clone, Copy)]
pub(super) struct Slab<P> {
    metadata: Metadata<P>,
    index: u32,
}

impl<P: Platform> Metadata<P> {
    #[inline(always)]
    pub(super) fn slab(self, index: u32) -> Slab<P> {
        Slab { metadata: self, index }
    }

    /// Counts `slabs` more as in use.
    #[inline(always)]
    pub(super) fn count_in_use(self, slabs: u32) {
        // Relaxed: a statistic.
        let before = self.control(Control::SlabsInUse).add(slabs.into(), Relaxed);
        self.control(Control::PeakSlabsInUse).raise_to(before.wrapping_add(slabs.into()));
    }

    /// Whether a slab that was as `before` until it was opened needs its bitmap written. Call it once
    /// for each slab, since it keeps the statistics.
    #[inline(always)]
    pub(super) fn needs_fill(self, before: State, class: Class, shape: Shape) -> bool {
        let last_class = before.last_class().filter(|_| !before.is_marked());
        // The bitmap of a class with chunks at least as large lies within the last one.
        let is_covered = last_class
            .is_some_and(|last| last == class || shape.bitmap_lies_within(self.shape(last)));
        let needs_fill = !is_covered && !before.mark().is_closed();
        if needs_fill && shape.bitmap_in_slab {
            self.control(Control::Zeroings).count(1);
        } else if is_covered {
            self.control(Control::ZeroingsSkipped).count(1);
        }
        needs_fill
    }

    /// Gives the first `chunks` of a lease, which the caller alone holds, back to their slabs.
    #[inline(never)]
    pub(super) fn give_back(self, class: Class, lease: Lease, mut chunks: u32) {
        self.header(class, Header::Allocations).count(u64::from(chunks).wrapping_neg());
        for (slab, Range { start, end }) in lease.parts(self.shape(class).capacity) {
            let end = end.min(start + chunks);
            if start == end {
                break;
            }
            chunks -= end - start;
            if let Some(state) = self.slab(slab).take_back(class, start..end, lease.is_recycled()) {
                self.slab(slab).settle(state);
            }
        }
    }
}

impl<P: Platform> Slab<P> {
    /// The state, with `flags` set on it first.
    #[inline(always)]
    pub(super) fn observe(self, flags: u64) -> State {
        // Relaxed: whatever takes the room acquires it. A flag and a change of the count are
        // ordered by being on one word: either we see the change, or its maker sees the flag.
        let state = self.state();
        State(if flags == 0 { state.load(Relaxed) } else { state.set_bits(flags, Relaxed) })
    }

    /// Gives an unused slab, which the caller's group alone holds, to `class`, with a count of
    /// `count`. Returns the state before, which says whether the bitmap
    /// [needs a fill](Metadata::needs_fill). If it is closed, all the chunks must be given back.
    #[inline(always)]
    pub(super) fn open(self, class: Class, shape: Shape, count: u32) -> State {
        // The count keeps others out until a chunk is freed, and shows the host our claim.
        let opening = State::role_change(Role::Unused, Role::Chunks(class)) + u64::from(count);
        // Acquire: pairs with the release in `add_slabs`, if that reopened the slab in our hands.
        let before = State(self.state().add(opening, Acquire));
        debug_assert!(before.is(Role::Unused));
        self.metadata.descriptor(self.index).store(Descriptor::of_class(class, shape).0);
        if before.mark() == Mark::LOST {
            // Relaxed: our claim keeps the memory, and nobody else reserves from a full slab.
            self.state().clear_bits(State::LOST, Relaxed);
        }
        before
    }

    /// Opens one slab with every chunk free, reserves up to `wanted`, and lists it for others. Gives
    /// no chunks if the host has closed it.
    #[inline(never)]
    pub(super) fn open_shared(
        metadata: Metadata<P>,
        held: Held,
        class: Class,
        wanted: u32,
    ) -> Lease {
        let (slab, shape) = (metadata.slab(held.spend().0), metadata.shape(class));
        // More than full, so that a search takes the room to be in transit.
        let claim = shape.capacity + 1;
        let before = slab.open(class, shape, claim);
        if metadata.needs_fill(before, class, shape) {
            metadata.bitmap(slab.index, shape).fill(before.polarity(), 0, 1);
        }
        metadata.count_in_use(1);
        metadata.control(Control::LargestClass).raise_to(class.0.into());
        let kept = if before.mark().is_closed() { 0 } else { wanted.min(shape.capacity) };
        metadata.header(class, Header::Allocations).count(kept.into());
        if let Some(state) = slab.lower(claim - kept, State::POLARITY) {
            slab.settle(state);
        }
        Lease::recycled(slab.index, kept, !before.polarity())
    }

    /// Reserves up to `wanted` free chunks, of a slab that may be full or no longer of `class`.
    /// Also returns the state that this left.
    #[inline(always)]
    pub(super) fn reserve(self, class: Class, shape: Shape, wanted: u32) -> (Lease, State) {
        // Acquire: pairs with every release of the count, for the descriptor and the freed bits.
        let before = State(self.state().add(wanted.into(), Acquire));
        let room =
            if before.serves(class) { shape.capacity.saturating_sub(before.count()) } else { 0 };
        let kept = wanted.min(room);
        if kept < wanted {
            self.undo_reservation(wanted - kept);
        }
        self.metadata.header(class, Header::Allocations).count(kept.into());
        (Lease::recycled(self.index, kept, before.polarity()), State(before.0 + u64::from(kept)))
    }

    #[inline(never)]
    fn undo_reservation(self, chunks: u32) {
        if let Some(state) = self.lower(chunks, 0) {
            self.settle(state);
        }
    }

    /// Takes back leased chunks that no lane has had. Returns the state if it must be settled.
    #[inline(never)]
    fn take_back(self, class: Class, indices: Range<u32>, is_recycled: bool) -> Option<State> {
        let (shape, chunks) = (self.metadata.shape(class), indices.end - indices.start);
        if is_recycled {
            return self.lower(chunks, 0);
        }
        if chunks == shape.capacity {
            return self.lower(chunks, State::POLARITY);
        }
        // The chunks left their slot before this atomic, so the host keeps the memory unless its
        // mark is here already. Relaxed: the slot's acquire came first.
        if !State(self.state().add(0, Relaxed)).is_marked() {
            self.metadata.bitmap(self.index, shape).free_unused(indices);
        }
        self.lower(chunks, 0)
    }

    /// Takes `chunks` off the count, and adds `flip`, which is 0 or the polarity. Returns the state
    /// if it must be settled.
    #[inline(always)]
    fn lower(self, chunks: u32, flip: u64) -> Option<State> {
        // Release: pairs with the acquires in `reserve` and `retire`.
        let before = State(self.state().add(flip.wrapping_sub(chunks.into()), Release) ^ flip);
        debug_assert!(before.count() >= chunks);
        // After a stale hint the slab may have any class, or none.
        let Role::Chunks(class) = before.role() else { return None };
        before.drop_matters(chunks, self.metadata.shape(class)).then(|| before.less(chunks))
    }

    /// Makes the room in a slab that is as `state` findable: withdraws the refusals that it
    /// refutes, and then retires or lists the slab.
    #[inline(never)]
    pub(super) fn settle(self, state: State) {
        let Role::Chunks(class) = state.role() else { return };
        let shape = self.metadata.shape(class);
        let refuted = state.refuted_flags(shape.capacity);
        if refuted != 0 {
            // Release: pairs with the fence in `refusal_stands`.
            self.metadata.epoch().withdraw(|| self.state().clear_bits(refuted, Release));
        }
        match self.retire(state) {
            Some(held) if state.mark().is_closed() => self.metadata.shed_if_closed(held),
            Some(held) => self.metadata.shelve(held),
            None if state.count() <= shape.roomy_count() => self.list(class, shape),
            None => {}
        }
    }

    /// Lists a slab that was roomy. One whose chunks are freed together may be retired by then, and
    /// would stay on the list to mislead fetchers.
    #[inline(always)]
    fn list(self, class: Class, shape: Shape) {
        let list = self.metadata.list(class);
        list.add(self.index);
        if !self.observe(0).serves(class)
            && list.remove(self.index)
            && self.observe(0).is_roomy(class, shape)
        {
            list.add(self.index);
        }
    }

    /// Takes an empty slab away from its class. Fails if it is no longer empty. `state` is a guess;
    /// a retry means that another thread changed it.
    #[inline(always)]
    pub(super) fn retire(self, mut state: State) -> Option<Held> {
        let class = loop {
            let (Role::Chunks(class), 0) = (state.role(), state.count()) else { return None };
            // Acquire: pairs with every release of the count, so that all use of the chunks and the
            // bitmap comes before the slab's next use.
            match self.state().compare_and_swap(state.0, state.retired(class).0, Acquire) {
                Ok(()) => break class,
                Err(current) => state = State(current),
            }
        };
        self.metadata.descriptor(self.index).store(Descriptor::NONE.0);
        // Relaxed: a statistic.
        self.metadata.control(Control::SlabsInUse).sub(1, Relaxed);
        self.metadata.list(class).remove(self.index);
        Some(Held::won(self.index, 1))
    }

    #[inline(always)]
    fn state(self) -> Word<P> {
        self.metadata.state(self.index)
    }
}

//! The calls of a checked heap, on chunks laid out as [`guard`](crate::layout::guard) says.
//!
//! The allocator proper sees only frees that are known to be right, so misuse leaves it valid. Of
//! several frees of one chunk, the compare-and-swap on its seal lets one through.
//!
//! Chunks' words are accessed atomically, since a wrong pointer can lead to anybody's memory, and
//! relaxed: a correct program has ordered them, and the quarantine passes freed ones on.
//!
//! Every kernel's stack has room for the deepest chain of calls, also on an unchecked heap. So a
//! function that calls the allocator keeps few values, and leaves its work to others that return.

use core::sync::atomic::Ordering::Relaxed;

use super::Terms;
use crate::heap::RawHeap;
use crate::layout::class::MIN_CHUNK_BYTES;
use crate::layout::guard::{self, FREED, FRONT, GUARD, Guarded, Owned, Seal, Sealed};
use crate::layout::log::{self, Caller, MisuseCode};
use crate::layout::metadata::Control;
use crate::layout::slab::{Role, State};
use crate::platform::Platform;
use crate::sync::word::Word;

/// Why a pointer is not that of a live chunk.
#[derive(Clone, Copy)]
pub(super) struct Finding {
    pub misuse: MisuseCode,
    /// The pointer, or the first byte that was wrongly written.
    pub address: usize,
    /// The address that the chunk's owner got, and the size it asked for. Each is 0 if unknown.
    pub chunk: usize,
    pub size: usize,
}

impl Finding {
    #[inline(always)]
    fn within(owned: Owned, misuse: MisuseCode, address: usize) -> Self {
        Self { misuse, address, chunk: owned.address, size: owned.size }
    }
}

impl<P: Platform> RawHeap<P> {
    /// The address of `size` new bytes, or 0.
    #[inline(never)]
    pub(in crate::heap) fn checked_allocate(self, size: usize, terms: Terms) -> usize {
        if size == 0 || !self.is_ours() {
            return 0;
        }
        self.prepare(self.allocate_ahead_of_quarantine(size, terms), size, terms)
    }

    #[inline(never)]
    pub(in crate::heap) fn checked_free(self, address: usize) {
        if address == 0 || !self.is_ours() {
            return;
        }
        match self.seal_as_freed(address) {
            Ok((chunk, owned)) => {
                if let Some(written) = chunk.find_underflow(owned, self.loader()) {
                    self.report(Finding::within(owned, MisuseCode::Underflow, written));
                }
                if let Some(written) = chunk.find_overflow(owned, self.loader()) {
                    self.report(Finding::within(owned, MisuseCode::Overflow, written));
                }
                self.fill(chunk.front_start(address), chunk.freed_end(address), FREED);
                self.sign(chunk);
                self.quarantine(address, chunk.bytes);
            }
            Err(finding) => self.report(finding),
        }
    }

    /// Always moves the chunk, so that a use of the old pointer shows.
    #[inline(never)]
    pub(in crate::heap) fn checked_realloc(self, address: usize, size: usize) -> usize {
        if size == 0 || !self.is_ours() || address != 0 && self.checked_size(address) == 0 {
            // Frees the chunk if the size is 0, and otherwise reports the pointer.
            self.checked_free(address);
            return 0;
        }
        // Not by way of `checked_allocate`, whose frame would lie on top of this one.
        let start = self.allocate_ahead_of_quarantine(size, Terms::PLAIN);
        let moved = self.prepare(start, size, Terms::PLAIN);
        if moved != 0 && address != 0 {
            self.move_contents(address, moved, size);
        }
        moved
    }

    /// The size that a live chunk was asked for with, or 0.
    #[inline(never)]
    pub(in crate::heap) fn checked_size(self, address: usize) -> usize {
        if !self.is_ours() {
            return 0;
        }
        self.find_live(address).map_or(0, |(_, owned)| owned.size)
    }

    /// Lays out the new chunk at `start`, and returns its owner's address. If `start` is 0, records
    /// the failure instead.
    #[inline(never)]
    fn prepare(self, start: usize, size: usize, terms: Terms) -> usize {
        let slab_shift = self.layout().slab_shift();
        let Some(chunk) = self.guarded(start) else {
            let padded = guard::padded_size(size, terms.alignment(), slab_shift);
            self.count_failed_bytes(padded - size, 1);
            self.unchecked().record_failure(size, 1);
            return 0;
        };
        let owned = chunk.place(size, guard::alignment_of(size, terms.alignment(), slab_shift));
        self.fill(chunk.front_start(owned.address), owned.address, FRONT);
        self.fill(owned.address, owned.end() & !7, terms.fill());
        self.fill(owned.end() & !7, chunk.guard_end(owned), GUARD);
        self.splice(owned.end(), terms.fill());
        self.sign(chunk);
        self.payload(chunk.seal_address()).store(chunk.seal(Sealed::Live(owned)).0);
        owned.address
    }

    /// Copies at most `size` bytes of the chunk at `from`, and frees it.
    #[inline(never)]
    fn move_contents(self, from: usize, to: usize, size: usize) {
        let kept = size.min(self.checked_size(from));
        let (load, whole) = (self.loader(), kept & !7);
        let mut offset = 0;
        while offset < whole {
            self.payload(to + offset).store(load(from + offset));
            offset += 8;
        }
        self.splice(to + kept, load(from + whole));
        self.checked_free(from);
    }

    /// The live chunk whose owner got `address`.
    #[inline(always)]
    fn find_live(self, address: usize) -> Result<(Guarded, Owned), Finding> {
        let wrong = |misuse| Err(Finding { misuse, address, chunk: 0, size: 0 });
        let in_heap = |&(slab, _): &(u32, u32)| u64::from(slab) < self.read(Control::Extent);
        let Some((slab, _)) = self.layout().locate(address).filter(in_heap) else {
            return wrong(MisuseCode::ForeignPointer);
        };
        let Some(chunk) = self.owned_at(address) else {
            let in_run = State(self.metadata.state(slab).load(Relaxed)).is(Role::Run);
            return wrong(if in_run {
                MisuseCode::InteriorPointer
            } else {
                MisuseCode::DoubleFree
            });
        };
        let (slab, offset, descriptor) = self.describe(chunk.start);
        if descriptor.class().is_some() {
            // The host may have taken an empty slab's memory away.
            let state = State(self.metadata.state(slab).load(Relaxed));
            if state.count() == 0 || state.is_marked() && self.is_only_leased(slab, state) {
                return wrong(MisuseCode::DoubleFree);
            }
            let (index, shape) = (descriptor.chunk_index(offset), descriptor.shape());
            if index >= shape.capacity {
                return wrong(MisuseCode::InteriorPointer);
            }
            let word = self.layout().bitmap_end(slab, shape) - 8 * (index as usize / 64 + 1);
            if self.payload(word).load(Relaxed) >> (index % 64) & 1 != state.polarity().into() {
                let was_given = address.is_multiple_of(MIN_CHUNK_BYTES);
                return wrong(if was_given {
                    MisuseCode::DoubleFree
                } else {
                    MisuseCode::InteriorPointer
                });
            }
        }
        match chunk.unseal(Seal(self.payload(chunk.seal_address()).load(Relaxed))) {
            Some(Sealed::Live(owned)) if address == owned.address => Ok((chunk, owned)),
            Some(Sealed::Live(owned)) => {
                Err(Finding::within(owned, MisuseCode::InteriorPointer, address))
            }
            Some(Sealed::Freed(owned)) if address == owned.address => {
                Err(Finding::within(owned, MisuseCode::DoubleFree, address))
            }
            // It stays allocated: with no seal, nothing could stop a second free.
            None if chunk.front_ends_at(address, self.loader()) => Err(Finding {
                misuse: MisuseCode::Overflow,
                address: chunk.seal_address(),
                chunk: address,
                size: 0,
            }),
            _ => wrong(MisuseCode::InteriorPointer),
        }
    }

    /// Whether leases hold all that a slab in this `state` counts.
    #[inline(never)]
    fn is_only_leased(self, slab: u32, state: State) -> bool {
        let Role::Chunks(class) = state.role() else { return true };
        let (rows, capacity) = (self.layout().slot_rows(), self.metadata.shape(class).capacity);
        let mut leased = 0;
        for index in 0..rows * self.layout().slot_levels() {
            let slot =
                self.metadata.slot(class, index & (rows - 1), index >> rows.trailing_zeros());
            for (_, indices) in slot.peek().parts(capacity).filter(|part| part.0 == slab) {
                leased += indices.end - indices.start;
            }
        }
        leased >= state.count()
    }

    /// Makes the caller the one thread that frees the live chunk whose owner got `address`.
    #[inline(always)]
    fn seal_as_freed(self, address: usize) -> Result<(Guarded, Owned), Finding> {
        let (chunk, owned) = self.find_live(address)?;
        let [live, freed] = [chunk.seal(Sealed::Live(owned)), chunk.seal(Sealed::Freed(owned))];
        match self.payload(chunk.seal_address()).compare_and_swap(live.0, freed.0, Relaxed) {
            Ok(()) => Ok((chunk, owned)),
            Err(_) => Err(Finding::within(owned, MisuseCode::DoubleFree, address)),
        }
    }

    /// The place for a chunk whose owner would get `address`. That may begin a run's second slab,
    /// but the byte below it lies in the first.
    #[inline(always)]
    pub(super) fn owned_at(self, address: usize) -> Option<Guarded> {
        self.guarded(address.wrapping_sub(1))
    }

    /// The place for a chunk that `address` lies in, if its slab has a class or starts a run.
    #[inline(always)]
    fn guarded(self, address: usize) -> Option<Guarded> {
        let (_, offset, descriptor) = self.describe(address);
        let (within, bytes) = match descriptor.class() {
            Some(class) => (offset % class.chunk_bytes().max(1), class.chunk_bytes() as usize),
            None => (offset, (descriptor.run_slabs() as usize) << self.layout().slab_shift()),
        };
        (bytes != 0).then_some(Guarded { start: address - within as usize, bytes })
    }

    #[inline(always)]
    fn report(self, finding: Finding) {
        self.record_misuse(finding, Caller::new(P::thread_indices()));
    }

    /// Counts a misuse, and logs it if it is among the first that the host has not seen.
    #[inline(always)]
    pub(super) fn record_misuse(self, finding: Finding, caller: Caller) {
        let Finding { misuse, address, chunk, size } = finding;
        if misuse == MisuseCode::ForeignPointer {
            self.metadata.control(Control::ForeignFrees).count(1);
        }
        // Relaxed: it only deals out the records.
        let before = self.metadata.control(Control::Misuses).add(1, Relaxed);
        let unseen = before.wrapping_sub(self.read(Control::MisusesSeen));
        if let Some(log) = self.log().filter(|_| unseen < log::MISUSE_COUNT as u64) {
            let rest = [address as u64, chunk as u64, size as u64, caller.block, caller.thread];
            log.write::<P, 5>(
                log::MISUSES + log::MISUSE_WORDS * unseen as usize,
                misuse as u64,
                rest,
            );
        }
    }

    /// Notes the caller in a chunk.
    #[inline(always)]
    fn sign(self, chunk: Guarded) {
        let caller = Caller::new(P::thread_indices());
        self.payload(chunk.caller_address()).store(caller.block);
        self.payload(chunk.caller_address() + 8).store(caller.thread);
    }

    /// Takes the bytes of the word around `end` that lie before it from `value`.
    #[inline(always)]
    fn splice(self, end: usize, value: u64) {
        let (word, kept) = (self.payload(end & !7), guard::bits_from(end));
        word.store(word.load(Relaxed) & kept | value & !kept);
    }

    #[inline(always)]
    fn fill(self, mut address: usize, end: usize, value: u64) {
        while address < end {
            self.payload(address).store(value);
            address += 8;
        }
    }

    #[inline(always)]
    pub(super) fn loader(self) -> impl Fn(usize) -> u64 {
        move |address| self.payload(address).load(Relaxed)
    }

    #[inline(always)]
    fn payload(self, address: usize) -> Word<P> {
        // SAFETY: callers name aligned words of a slab that had a descriptor during this call, or
        // of its bitmap. Memory goes back to the driver only from slabs that hold no chunk.
        unsafe { Word::at(address) }
    }
}

//! Holding freed chunks back, so that a late write or a second free still finds them freed.
//!
//! Whoever takes a chunk out of a [slot](crate::layout::quarantine) examines it and gives it to the
//! allocator: a later `free` that needs the slot, or a request that found no other room.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Terms, checked::Finding};
use crate::heap::RawHeap;
use crate::layout::guard::{self, Seal, Sealed};
use crate::layout::log::MisuseCode;
use crate::layout::metadata::Control;
use crate::layout::quarantine::{Counter, Quarantine};
use crate::platform::Platform;
use crate::sync::group::{PartialWarp, Solo};
use crate::sync::word::Word;

/// How many times a request empties the quarantine, only to lose the room to other threads.
const MOST_SWEEPS: u32 = 16;
/// How long it then waits, at most, for chunks that other threads have taken out.
const RELEASE_WAIT_NS: u64 = 200_000_000;
/// The longest pause between its looks: about a quarter of a millisecond on a GPU.
const LONGEST_PAUSE: u32 = 512;

/// What a sweep has released since a request last looked for room.
enum Swept {
    Nothing,
    All,
    TimedOut,
}

impl<P: Platform> RawHeap<P> {
    /// Takes a freed chunk of `bytes` by its owner's `address`. The caller is its only holder.
    #[inline(always)]
    pub(super) fn quarantine(self, address: usize, bytes: usize) {
        let list = self.list();
        let ring = list.ring_for(bytes);
        // Relaxed: any slot of the ring will do.
        let ticket = self.listed(list.ticket(ring)).add(1, Relaxed) as u32;
        self.replace_in_slot(1 << ring | ticket & ((1 << ring) - 1), address);
        // Release: pairs with the acquire of a sweeper, which then finds the slot filled.
        self.listed(list.counter(Counter::Admitted)).add(1, Release);
    }

    /// The start of a chunk for a request, or 0 if even an empty quarantine leaves no room.
    #[inline(always)]
    pub(super) fn allocate_ahead_of_quarantine(self, size: usize, terms: Terms) -> usize {
        let mut sweeps_left = MOST_SWEEPS;
        loop {
            let released = self.released();
            let bytes = self.padded_size(size, terms);
            let address = match PartialWarp::<P>::enter() {
                Some(lanes) => self.allocate_apart(lanes, bytes),
                None => self.allocate_alone(bytes),
            };
            if address != 0 || sweeps_left == 0 {
                return address;
            }
            sweeps_left = match self.sweep(released) {
                Swept::Nothing => return 0,
                Swept::All => P::opaque(sweeps_left - 1),
                // A thread that stalls with a chunk in hand is waited for once.
                Swept::TimedOut => 0,
            };
        }
    }

    // Inlined, the list's address would be kept in the caller's frame for the next turn.
    #[inline(never)]
    fn released(self) -> u64 {
        self.quarantine_count(Counter::Released)
    }

    // Likewise its result.
    #[inline(never)]
    fn padded_size(self, size: usize, terms: Terms) -> usize {
        guard::padded_size(size, terms.alignment(), self.layout().slab_shift())
    }

    // Inlined, its registers would be saved beneath `allocate_apart` too.
    #[inline(never)]
    fn allocate_alone(self, bytes: usize) -> usize {
        self.allocate(Solo, bytes)
    }

    /// Empties slots, together with any other sweepers, until the chunks admitted so far have been
    /// released. The caller found no room after seeing the count `released`.
    #[inline(never)]
    fn sweep(self, released: u64) -> Swept {
        let admitted = self.quarantine_count(Counter::Admitted);
        if released >= admitted {
            return Swept::Nothing;
        }
        let list = self.list();
        // Acquire and release on the position: a sweeper that takes a turn of our lap must see the
        // slots that we know to be filled.
        let position = self.listed(list.counter(Counter::Sweep));
        let lap_end = position.add(0, Release) + u64::from(list.slots());
        let is_due = || self.quarantine_count(Counter::Released) < admitted;
        let mut turn = 0;
        while turn < lap_end && is_due() {
            turn = position.add(1, Acquire);
            self.replace_in_slot(turn as u32, 0);
        }
        let (start, mut attempt) = (P::now(), 0);
        while is_due() {
            if P::now().wrapping_sub(start) > RELEASE_WAIT_NS {
                return Swept::TimedOut;
            }
            P::pause(attempt);
            attempt = (attempt + 8).min(LONGEST_PAUSE);
        }
        Swept::All
    }

    /// Puts an owner's address, or 0, in a slot, and releases the chunk that was there.
    #[inline(never)]
    fn replace_in_slot(self, index: u32, address: usize) {
        let slot = self.listed(self.list().slot(index));
        let mut old = slot.load(Relaxed);
        if old == 0 && address == 0 {
            return;
        }
        // Release: passes the chunk's pattern to the fence below, in the thread that takes it out.
        // A failure means that another thread filled or emptied the slot.
        while let Err(current) = slot.compare_and_swap(old, address as u64, Release) {
            old = current;
        }
        P::acquire_fence();
        let old = old as usize;
        let Some(chunk) = self.owned_at(old) else { return };

        let load = self.loader();
        if let Some(address) = chunk.find_late_write(old, &load) {
            let size = match chunk.unseal(Seal(load(chunk.seal_address()))) {
                Some(Sealed::Freed(owned)) => owned.size,
                _ => 0,
            };
            let finding = Finding { misuse: MisuseCode::WriteAfterFree, address, chunk: old, size };
            self.record_misuse(finding, chunk.caller(&load));
        }
        match PartialWarp::enter() {
            Some(lanes) => self.release_apart(lanes, chunk.start),
            None => self.release(Solo, chunk.start),
        }
        // Release: pairs with the acquire of a request, which then finds the room.
        self.listed(self.list().counter(Counter::Released)).add(1, Release);
    }

    /// Acquire: pairs with the release that raised it.
    #[inline(always)]
    fn quarantine_count(self, counter: Counter) -> u64 {
        self.listed(self.list().counter(counter)).load(Acquire)
    }

    #[inline(always)]
    fn list(self) -> Quarantine {
        Quarantine(self.read(Control::Quarantine))
    }

    #[inline(always)]
    fn listed(self, address: usize) -> Word<P> {
        // SAFETY: callers name words of the list, which lives as long as its checked heap.
        unsafe { Word::at(address) }
    }
}

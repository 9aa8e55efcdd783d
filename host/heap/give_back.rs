//! Returning unused memory to the driver while kernels may start at any moment.
//!
//! The device crate's `layout::mark` has the protocol. The granules' lock is not held while a copy
//! is waited for, since the copy may be queued behind a kernel that needs the heap to grow.
//! Copies are few and large, since on a shared card each may wait for the other processes' turns.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{RwLockWriteGuard, TryLockError},
};

use warpslab_device::internals::{
    Native, Platform,
    class::{CLASS_COUNT, Class},
    growth::Progress,
    mark::Mark,
    metadata::{Address, Control, Entry, Header, WHOLE_SLABS},
    slab::State,
    slot::Lease,
};

use super::{
    exit::is_exiting,
    granules::Releasable,
    growth::{Growth, lock},
    leases::{self, Leases},
};
use crate::{driver::Stream, error::Result, memory::spaced_words::SpacedWords};

const WORD_BYTES: usize = size_of::<u64>();
/// A request for growth waits for no more than this many granules to be unmapped.
const BATCH_GRANULES: usize = 32;

/// What the host has done that could change the metadata under a give-back.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct History {
    exchange: u32,
    resets: u64,
}

/// One look at a heap, which kernels may have been using.
struct Sample {
    history: History,
    granules: Vec<Releasable>,
    /// The control words and the classes' headers, which hold the counters.
    counters: Vec<u64>,
    states: Vec<u64>,
    slots: Vec<Stocked>,
}

/// A slot whose lease has chunks.
struct Stocked {
    /// Its place among [`Growth::slots`].
    index: u32,
    class: Class,
    lease: Lease,
}

impl Growth {
    /// Whether the heap holds more than it would keep.
    pub fn has_surplus(&self) -> bool {
        let least = lock(&self.granules).least_bytes();
        let ledger = lock(&self.ledger);
        ledger.committed_bytes > ledger.reserved_bytes.max(least + self.cache_cap_bytes())
    }

    /// Gives back the unused memory beyond the cache's cap, if nothing has happened in the heap since
    /// the call that left `fingerprint`, or if it has had to deny a run.
    pub fn give_back_if_quiet(&self, fingerprint: &mut Option<u64>) -> Result<()> {
        let Some(_alone) = self.alone() else { return Ok(()) };
        let stream = Stream::new(&self.device)?;
        let sample = self.sample(&stream)?;
        let mut hasher = DefaultHasher::new();
        (sample.history, &sample.counters, &sample.states).hash(&mut hasher);
        sample.slots.iter().for_each(|slot| (slot.index, slot.lease.0).hash(&mut hasher));
        let is_quiet = fingerprint.replace(hasher.finish()) == *fingerprint;
        // A run may have been denied for want of the very memory that the heap holds elsewhere.
        if std::mem::take(&mut lock(&self.ledger).has_denied_a_run) || is_quiet {
            self.withdraw(stream, sample, self.cache_cap_bytes())?;
        }
        Ok(())
    }

    /// Gives back the unused memory, the cache included, and says how many bytes that was.
    #[cfg(feature = "c-api")]
    pub fn give_back_now(&self) -> Result<u64> {
        let _alone = self.slabs_stay.write();
        Stream::default_on(&self.device).beside_captures(|| {
            let stream = Stream::new(&self.device)?;
            let sample = self.sample(&stream)?;
            self.withdraw(stream, sample, 0)
        })
    }

    fn alone(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        match self.slabs_stay.try_write() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(guard)) => Some(guard.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn sample(&self, stream: &Stream) -> Result<Sample> {
        let (history, granules) = {
            let granules = lock(&self.granules);
            (self.history(lock(&self.ledger).resets), granules.releasable().collect::<Vec<_>>())
        };
        let top = self.layout.control(Control::Stranger).get();
        let words =
            (top - self.layout.header(WHOLE_SLABS, Header::Allocations).get()) / WORD_BYTES + 1;
        let slabs = 0..granules.last().map_or(0, |granule| granule.slabs.end);
        let counters = SpacedWords { top: top as u64, pitch: WORD_BYTES };
        // SAFETY: both are metadata of this heap. The counters come first, so that the states are at
        // least as new as the reset and the grant that those show to be complete.
        let (counters, states) = unsafe {
            (counters.read(stream, 0..words as u32)?, self.states().read(stream, slabs)?)
        };
        let depth_of =
            |class| counters[(top - self.layout.header(class, Header::Depth).get()) / WORD_BYTES];
        let depth = (0..CLASS_COUNT).map(Class).map(depth_of).max().unwrap_or(0);
        let slots = self.read_slots(stream, depth.min(self.layout.slot_levels().into()) as u32)?;
        Ok(Sample { history, granules, counters, states, slots })
    }

    /// The slots of the first `depth` levels that have chunks, in order.
    fn read_slots(&self, stream: &Stream, depth: u32) -> Result<Vec<Stocked>> {
        let Some(level) = depth.checked_sub(1) else { return Ok(Vec::new()) };
        let index_of =
            |address: Address| ((self.slots().top as usize - address.get()) / WORD_BYTES) as u32;
        let last = self.layout.slot(Class(CLASS_COUNT - 1), self.layout.slot_rows() - 1, level);
        // SAFETY: this is metadata of this heap.
        let words = unsafe { self.slots().read(stream, 0..index_of(last) + 1) }?;
        let slots = leases::slots(self.layout).filter(|&(_, level, _)| level < depth);
        let slots = slots.map(|(class, _, address)| {
            let index = index_of(address);
            Stocked { index, class, lease: Lease(words[index as usize]) }
        });
        Ok(slots.filter(|slot| slot.lease.has_chunks()).collect())
    }

    /// What those of the leases in `slots` hold for which `counts` is true.
    fn leases(&self, slots: &[Stocked], counts: fn(Lease) -> bool) -> Leases {
        let leases = slots.iter().filter(|slot| counts(slot.lease));
        let leases = leases.map(|slot| (slot.class, slot.lease));
        Leases::new(self.layout, Native::TABLE_BITMAP_WORDS, leases)
    }

    /// Unmaps the unused granules, but not the lowest `spared` bytes of them.
    fn withdraw(&self, stream: Stream, sample: Sample, spared: u64) -> Result<u64> {
        let Sample { history, counters, .. } = &sample;
        let progress = Progress(counters[Control::Growth as usize]);
        // A reset that is still being copied would wipe the marks, and an old grant would clear them.
        if counters[Control::Resets as usize] != history.resets || progress.has_adders() {
            return Ok(0);
        }
        let mut chosen = self.choose(&sample, spared);
        let (Some(lowest), Some(highest)) = (chosen.first(), chosen.last()) else { return Ok(0) };
        let (span, mark) =
            (lowest.slabs.start..highest.slabs.end, Mark::closed_after(history.exchange));

        if let (Some(first), Some(last)) = (sample.slots.first(), sample.slots.last()) {
            let slots = first.index..last.index + 1;
            // SAFETY: these are slots, whose lowest byte is the host's to write, and unused words.
            unsafe { self.slots().set_byte(&stream, slots, 0, Lease::RECALL) }?;
        }
        for stretch in chosen.chunk_by(|granule, next| granule.index + 1 == next.index) {
            let slabs = stretch[0].slabs.start..stretch[stretch.len() - 1].slabs.end;
            // SAFETY: these are the heap's states, whose mark is the host's to write.
            unsafe { self.states().set_byte(&stream, slabs, State::MARK_SHIFT / 8, mark.0) }?;
        }
        // SAFETY: as above.
        let states = unsafe { self.states().read(&stream, span.clone()) }?;
        // After the states: a lease only shrinks, so one that is still recalled had at least this then.
        let recalled =
            self.leases(&self.read_slots(&stream, self.layout.slot_levels())?, Lease::is_recalled);
        // Now, since unmapping takes long enough for the program to reset the device meanwhile.
        drop(stream);
        lock(&self.granules).note_closed(chosen.iter().map(|granule| granule.index));
        // A granule that a kernel got to first keeps its memory, and a grant reopens its slabs.
        chosen.retain(|granule| {
            granule.slabs.clone().all(|slab| {
                let state = State(states[(slab - span.start) as usize]);
                state.holds_only(recalled.of(slab).chunks) && state.mark() == mark
            })
        });

        let mut returned = 0;
        for batch in chosen.rchunks(BATCH_GRANULES) {
            // SAFETY: each slab was unclaimed under the mark, and only a grant or a reset clears that.
            if !unsafe { self.release(batch, *history) }? {
                break;
            }
            returned += batch.iter().map(|granule| granule.bytes).sum::<u64>();
        }
        Ok(returned)
    }

    /// The granules to give back, lowest first.
    fn choose(&self, sample: &Sample, mut spared: u64) -> Vec<Releasable> {
        let leases = self.leases(&sample.slots, |_| true);
        let is_unused =
            |slab: u32| State(sample.states[slab as usize]).holds_only(leases.of(slab).chunks);
        let unused: Vec<_> = (sample.granules.iter())
            .filter(|granule| granule.slabs.clone().all(is_unused))
            .skip_while(|granule| {
                spared.checked_sub(granule.bytes).map(|left| spared = left).is_some()
            })
            .collect();
        let ledger = lock(&self.ledger);
        let surplus = ledger.committed_bytes.saturating_sub(ledger.reserved_bytes);
        let (mut chosen, mut bytes) = (Vec::new(), 0);
        for granule in unused.into_iter().rev() {
            if bytes + granule.bytes <= surplus {
                bytes += granule.bytes;
                chosen.push(granule.clone());
            }
        }
        chosen.reverse();
        chosen
    }

    /// Unmaps the granules, unless the heap has moved on from `history`, is asked to grow, or is about
    /// to end with the process or its context.
    ///
    /// # Safety
    /// No kernel uses their slabs unless it has.
    unsafe fn release(&self, batch: &[Releasable], history: History) -> Result<bool> {
        let mut granules = lock(&self.granules);
        if is_exiting() || self.mailbox.is_forgotten() || self.open_request().is_some() {
            return Ok(false);
        }
        {
            let mut ledger = lock(&self.ledger);
            let bytes: u64 = batch.iter().map(|granule| granule.bytes).sum();
            if self.history(ledger.resets) != history
                || ledger.committed_bytes - bytes < ledger.reserved_bytes
            {
                return Ok(false);
            }
            // From here on, a reset leaves the slabs out.
            ledger.slabs.retain(|slabs| batch.iter().all(|granule| granule.slabs != *slabs));
            ledger.image_is_current = false;
        }
        // SAFETY: the caller's promise, and the lock keeps grants away.
        let released =
            batch.iter().try_for_each(|granule| unsafe { granules.release(granule.index) });
        lock(&self.ledger).note(&granules);
        released.map(|()| true)
    }

    fn history(&self, resets: u64) -> History {
        History { exchange: self.last_exchange(), resets }
    }

    fn slots(&self) -> SpacedWords {
        SpacedWords { top: self.layout.slot(Class(0), 0, 0).get() as u64, pitch: WORD_BYTES }
    }

    fn states(&self) -> SpacedWords {
        let [top, next] = [0, 1].map(|slab| self.layout.entry(slab, Entry::State).get());
        SpacedWords { top: top as u64, pitch: top - next }
    }
}

//! Deciding that a heap has no room, and remembering it.
//!
//! A request gets null when a search of the whole slab table found no room and none appeared
//! meanwhile. To know that, the search drains the [gate](super::gate) and sets a `SEEN` flag on each
//! slab that it relies on. Whoever drops a count so that a flag stops being true advances the
//! [epoch](crate::supply::epoch), as does freeing a run, adding slabs or opening the gate. A refusal
//! is stored with its epoch, and while that stands, further requests are refused without a search.
//!
//! A refusal in a heap that has slabs without memory saves the search, but not the question to the
//! host: memory that it denied a moment ago may be free now.
//!
//! A stored refusal has the epoch's version, in bit 20 whether growth would help, and in the low 20
//! bits the number of consecutive slabs that could not be had.

use core::sync::atomic::Ordering::Relaxed;

use super::RawHeap;
use crate::layout::class::Class;
use crate::layout::log::Cause;
use crate::layout::metadata::{Control, Header};
use crate::platform::Platform;
use crate::supply::epoch::LOW_FIELD;
use crate::supply::growth::{GrowthOutcome, Progress};

const MAY_GROW: u64 = 1 << 20;

/// The pause before a refusal is final: about 4 microseconds on a GPU. A stale group's addition
/// can make a slab look exactly full, and it is undone within that time unless the group stalls.
const CONFIRMATION_PAUSE: u32 = 64;

/// Between looks at a grant whose slabs are being added: about 25 microseconds.
const ADDING_PAUSE: u32 = 160;

/// What one search of the slab table came to.
pub(super) enum Search<T> {
    Found(T),
    Missed(Lack),
}

/// What a search that found no room saw instead.
#[derive(Clone, Copy)]
pub(super) struct Lack {
    /// There may be room, but another thread is moving it.
    pub(super) in_transit: bool,
    /// The lowest slab from which a grant would make room, or `u32::MAX`.
    pub(super) start: u32,
}

impl Lack {
    pub(super) const NO_ROOM: Self = Self { in_transit: false, start: u32::MAX };

    #[inline(always)]
    pub(super) fn note_start(&mut self, slab: u32) {
        self.start = self.start.min(slab);
    }

    #[inline(always)]
    pub(super) fn growth_start(self) -> Option<u32> {
        (self.start != u32::MAX).then_some(self.start)
    }
}

impl<P: Platform> RawHeap<P> {
    /// Repeats `search` for `slabs` consecutive slabs, or room in one, until it finds them, it is
    /// certain that there are none, or patience runs out. Its argument says to set `SEEN` flags.
    ///
    /// If there is an `after_growth`, that is the result once the heap has grown.
    #[inline(always)]
    pub(super) fn search_or_refuse<T>(
        self,
        class: Class,
        slabs: u32,
        after_growth: Option<T>,
        search: impl Fn(bool) -> Search<T>,
    ) -> Option<T> {
        // The gate and the flags slow every call down, so they wait until the heap has failed to grow.
        let gate = self.metadata.gate();
        let (mut witness, mut keeps_gate, mut asked_from) = (false, false, u32::MAX);
        let (mut attempt, mut at_first) = (0, None);
        let result = loop {
            if attempt == P::REFUSAL_PATIENCE {
                self.note_cause(Cause::Stalled);
                break None;
            }
            if self.refusal_stands(class, slabs) {
                break None;
            }
            if witness && !core::mem::replace(&mut keeps_gate, true) {
                gate.keep();
            }
            let is_drained = !witness || gate.drain();
            let epoch = self.metadata.epoch().read();
            let progress = self.metadata.growth_progress();
            if after_growth.is_some() {
                if progress.grew_since(*at_first.get_or_insert(progress)) {
                    break after_growth;
                }
                // A search now would find the new slabs.
                if progress.adding() && attempt < P::REFUSAL_PATIENCE / 4 {
                    P::pause(ADDING_PAUSE);
                    attempt += 1;
                    continue;
                }
            }
            let lack = match search(witness) {
                Search::Found(room) => break Some(room),
                Search::Missed(lack) => lack,
            };
            let settled = is_drained && !lack.in_transit && !progress.adding();
            // Room in transit gets a few turns to arrive before the heap grows instead.
            let patient =
                if progress.adding() { P::REFUSAL_PATIENCE / 2 } else { P::REFUSAL_PATIENCE / 16 };
            // The drain, or the host's closing of slabs, may have given a lower place to grow from.
            witness &= lack.start >= asked_from;
            if !witness && (settled || attempt >= patient) {
                // Growth is progress, and finite, so it costs no patience.
                asked_from = lack.start;
                witness = !lack
                    .growth_start()
                    .is_some_and(|start| self.grow(progress, start, slabs, false));
                continue;
            }
            if settled && self.confirm_refusal(class, slabs, epoch, lack) {
                break None;
            }
            witness &= self.metadata.growth_progress().exchange() == progress.exchange();
            P::pause(if progress.adding() { ADDING_PAUSE.max(attempt) } else { attempt });
            attempt += 1;
        };
        if keeps_gate {
            gate.release();
        }
        result
    }

    /// Whether a request for `slabs` or fewer was refused, no room has appeared since, and the heap
    /// still cannot grow.
    #[inline(never)]
    pub(super) fn refusal_stands(self, class: Class, slabs: u32) -> bool {
        // Pairs with the release in `Slab::settle`: if our own `free` found the flag cleared
        // already, we see the epoch of the thread that cleared it.
        P::acquire_fence();
        // Relaxed: a stale refusal has an older epoch.
        let refusal = self.metadata.header(class, Header::Refusal).load(Relaxed);
        let refused = (refusal & (MAY_GROW - 1)) as u32;
        if !(self.metadata.epoch().read() == refusal & !LOW_FIELD && (1..=slabs).contains(&refused))
        {
            return false;
        }
        refusal & MAY_GROW == 0 || !self.grow_after_refusal(class, refusal)
    }

    /// Whether a refusal of `class` stands that no growth could change.
    #[inline(always)]
    pub(super) fn is_exhausted(self, class: Class) -> bool {
        // Relaxed: as in `refusal_stands`. Most callers stop at the first test, and need no fence.
        let refusal = self.metadata.header(class, Header::Refusal).load(Relaxed);
        refusal & LOW_FIELD == 1 && {
            // Pairs with the release in `Slab::settle`, as in `refusal_stands`.
            P::acquire_fence();
            self.metadata.epoch().read() == refusal & !LOW_FIELD
        }
    }

    /// Whether the heap has grown since a refusal that rests on the host's answer.
    #[inline(never)]
    fn grow_after_refusal(self, class: Class, refusal: u64) -> bool {
        let progress = self.metadata.growth_progress();
        // Relaxed: a hint, since a grant from anywhere voids the refusal.
        let start = self.metadata.header(class, Header::GrowthStart).load(Relaxed) as u32;
        progress.adding()
            || self.metadata.epoch().read() != refusal & !LOW_FIELD
            || self.grow(progress, start, (refusal & (MAY_GROW - 1)) as u32, false)
    }

    /// Stores a refusal, unless the epoch has moved on from the one read before the search.
    #[inline(never)]
    fn confirm_refusal(self, class: Class, slabs: u32, epoch: u64, lack: Lack) -> bool {
        P::pause(CONFIRMATION_PAUSE);
        // As in `refusal_stands`, for the flags that the search found cleared.
        P::acquire_fence();
        let confirmed = epoch & LOW_FIELD == 0 && self.metadata.epoch().read() == epoch;
        if confirmed {
            let mut refusal = epoch | u64::from(slabs);
            if let Some(start) = lack.growth_start() {
                self.metadata.header(class, Header::GrowthStart).store(start.into());
                refusal |= MAY_GROW;
            } else {
                self.note_cause(Cause::Full);
            }
            self.metadata.header(class, Header::Refusal).store(refusal);
        }
        confirmed
    }

    /// Whether the heap has grown since `seen`, after asking the host for `slabs` from `start`.
    #[inline(never)]
    pub(super) fn grow(self, seen: Progress, start: u32, slabs: u32, is_wish: bool) -> bool {
        match self.metadata.request_growth(seen, start, slabs, is_wish) {
            GrowthOutcome::Impossible(cause) => {
                self.note_cause(cause);
                return false;
            }
            GrowthOutcome::ByAnother => {}
            GrowthOutcome::Granted(grant) => {
                // SAFETY: the host grants only slabs that it has committed.
                unsafe { self.add_slabs(grant.first(), grant.count(), Some(grant.exchange())) };
                self.metadata.finish_growth();
            }
        }
        true
    }

    #[inline(always)]
    fn note_cause(self, cause: Cause) {
        self.metadata.control(Control::LastCause).store(cause as u64);
    }
}

//! How large a lease should be, and where it should come from. Nothing here affects correctness.
//!
//! Replacing a lease holds up its slot for microseconds, and fresh chunks are quicker to hand out
//! than freed ones. But leased chunks are committed memory. So a quiet slot gets a few chunks of a
//! slab that its class shares, and a busy one gets whole slabs as far as the heap can afford them.

use core::sync::atomic::Ordering::Relaxed;

use super::slot::Slot;
use crate::layout::metadata::Control;
use crate::layout::slot::{Lease, Pace};
use crate::platform::Platform;
use crate::sync::word::Word;

/// A lease that ran out sooner than this is followed by a larger one, up to a slab.
const QUICK_US: u32 = 20_000;
/// And sooner than this, by up to `MOST_PACED_SLABS`.
const VERY_QUICK_US: u32 = 1000;
/// The least that a lease wants, as a share of a slab.
const FIRST_SHARE: u32 = 32;
/// A slot that wants this share of a slab is busy.
const BUSY_SHARE: u32 = 4;

/// What a fetcher should try.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// How many chunks to lease.
    pub(super) chunks: u32,
    /// How many tickets were waiting.
    pub(super) waiting: u32,
    /// The most fresh slabs to take, or 0 to share one with the class's other slots.
    pub(super) slabs: u32,
    pub(super) prefers_listed: bool,
    pub(super) prefers_cached: bool,
    /// Whether to grow the heap rather than use listed slabs.
    pub(super) prefers_growth: bool,
}

impl<P: Platform> Slot<P> {
    /// For this slot's fetcher. All that it reads is a hint, and read at once so that the loads
    /// overlap.
    #[inline(always)]
    pub(super) fn plan(self, capacity: u32) -> Plan {
        let metadata = self.metadata;
        let read = |word| (metadata.control(word).load(Relaxed) as i32).max(0) as u32;
        let (waiting, pace) = (self.peek().waiting(), Pace(self.pace().load(Relaxed)));
        let (listed, pooled) = (metadata.list(self.class()).len(), metadata.pool().len());
        let (cached, in_use) = (metadata.cached(), read(Control::SlabsInUse));
        let (classes, limit) = (read(Control::ClassesInUse).max(1), read(Control::SlabCount));
        let grows = metadata.may_grow();
        let tuning = metadata.constant(Control::Tuning);
        let knob = |index: u32| (tuning >> (8 * index)) as u32 & 255;

        let (rows, now) = (metadata.layout.slot_rows(), P::now());
        let (spare, committed) = (pooled + cached, pooled + cached + in_use);
        // A heap grows for speed alone until each slot in use could have a slab.
        let roomy_heap = (rows * (knob(3) + classes * knob(6) / 4)).min(limit / 8);
        let credit = if grows { roomy_heap.saturating_sub(committed) } else { 0 };
        let has_plenty = spare + credit > committed >> knob(4);
        let affordable = (spare + credit).max(if grows { committed / 4 } else { 0 }) / rows;

        let most_paced = (affordable / classes).clamp(1, knob(2)) * capacity;
        let paced = match pace.age_us(now) {
            _ if self.level() != 0 => pace.chunks().min(capacity),
            ..VERY_QUICK_US => (8 * pace.chunks()).min(capacity).max(2 * pace.chunks()),
            VERY_QUICK_US..QUICK_US => (8 * pace.chunks()).min(capacity).max(pace.chunks()),
            _ => pace.chunks() / 2,
        };
        let chunks = (paced.min(most_paced).max(capacity / FIRST_SHARE).max(knob(0) * waiting))
            .clamp(1, Lease::MOST_CHUNKS);
        if self.level() == 0 {
            self.pace().store(Pace::new(chunks.min(most_paced), now).0);
        }

        let is_busy = chunks >= capacity / BUSY_SHARE;
        let slabs = chunks.div_ceil(capacity.max(1)).next_power_of_two().min(affordable);
        let slabs = slabs.min(Lease::MOST_CHUNKS / capacity.max(1)).clamp(1, 64);
        // A slab is listed as soon as its chunks begin to be freed. Left alone, it may well empty.
        let may_rest = if is_busy && has_plenty { knob(1) * rows } else { 0 };
        Plan {
            chunks,
            waiting,
            slabs: if is_busy { slabs } else { 0 },
            prefers_listed: listed > may_rest,
            // The pool is quicker, and has slabs side by side.
            prefers_cached: cached != 0 && (!is_busy || slabs == 1 && cached >= pooled),
            prefers_growth: is_busy && credit != 0,
        }
    }

    #[inline(always)]
    fn pace(self) -> Word<P> {
        self.metadata.word(self.metadata.layout.pace(self.class(), self.row()))
    }
}

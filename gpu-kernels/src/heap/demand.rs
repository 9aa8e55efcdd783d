//! How large a lease should be, and where it should come from. Nothing here affects correctness.
//!
//! Replacing a lease holds up its slot for microseconds, and fresh chunks are quicker to hand out
//! than freed ones. But leased chunks are committed memory. So a quiet slot gets a few chunks of a
//! slab that its class shares, and a busy one gets whole slabs as far as the heap can afford them.

use core::sync::atomic::Ordering::Relaxed;

use super::slot::Slot;
use crate::layout::metadata::{Control, Header};
use crate::layout::slot::{Divisor, Lease, Pace};
use crate::platform::Platform;
use crate::supply::growth::Progress;
use crate::sync::word::Word;

/// A lease that ran out sooner than this is followed by a larger one, up to a slab.
const QUICK_US: u32 = 20_000;
/// And sooner than this, by up to `MOST_PACED_SLABS`.
const VERY_QUICK_US: u32 = 1000;
/// The least that a lease wants: this share of a slab, or this many chunks if that is fewer.
const FIRST_SHARE: u32 = 32;
const FIRST_CHUNKS: u32 = 256;
/// How many times larger a lease is than a quick one before it. A slot that wants that many times
/// the least is busy.
const QUICKENING: u32 = 8;

/// A small heap whose pool has fewer than this for each row is too cramped for long leases.
const SPARE_SLABS_PER_ROW: u32 = 4;

/// Hints for a fetcher.
#[derive(Clone, Copy)]
pub(super) struct Signs {
    pub(super) depth: u32,
    waiting: u32,
    pace: Pace,
    listed: u32,
    pooled: u32,
    cached: u32,
    in_use: u32,
    classes: u32,
    limit: u32,
    grows: bool,
    progress: Progress,
    tuning: u64,
}

/// What a fetcher should try.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// How many chunks to lease of a slab that other slots may share.
    pub(super) chunks: u32,
    /// How many tickets were waiting.
    pub(super) waiting: u32,
    /// The most fresh slabs to take, or 0 to share one with the class's other slots.
    pub(super) slabs: u32,
    pub(super) prefers_listed: bool,
    pub(super) prefers_cached: bool,
    /// Unless this is 0, the pool should have this many slabs, and the heap should grow first.
    pub(super) pool_wanted: u32,
}

impl<P: Platform> Slot<P> {
    /// Reads all the hints at once, so that the loads overlap.
    #[inline(always)]
    pub(super) fn read_signs(self) -> Signs {
        let metadata = self.metadata;
        let read = |word: Word<P>| (word.load(Relaxed) as i32).max(0) as u32;
        Signs {
            depth: read(metadata.header(self.class(), Header::Depth)),
            pace: Pace(self.pace().load(Relaxed)),
            listed: metadata.list(self.class()).len(),
            pooled: metadata.pool().len(),
            cached: metadata.cached(),
            in_use: read(metadata.control(Control::SlabsInUse)),
            classes: read(metadata.control(Control::ClassesInUse)),
            limit: metadata.constant(Control::SlabCount) as u32,
            grows: metadata.constant(Control::GrowthWait) != 0,
            progress: Progress(metadata.control(Control::Growth).load(Relaxed)),
            tuning: metadata.constant(Control::Tuning),
            waiting: self.peek().waiting(),
        }
    }

    /// What this slot's fetcher should try. It divides only by powers of two, since it is in haste.
    #[inline(always)]
    pub(super) fn plan(self, signs: Signs, divisor: Divisor) -> Plan {
        let Signs { waiting, pace, listed, pooled, cached, classes, limit, .. } = signs;
        let knob = |index: u32| (signs.tuning >> (8 * index)) as u32 & 255;
        let (rows, capacity) = (self.metadata.layout.slot_rows(), divisor.shape().capacity);
        // No slot gets more than an eighth of anything.
        let per_row = |slabs: u32| slabs >> rows.trailing_zeros().max(3);

        let for_waiting = if self.level() == 0 { 4 } else { knob(0) } * waiting;

        // A heap grows for speed alone until each slot in use could have a slab or so.
        let committed = pooled + cached + signs.in_use;
        let may_grow = signs.grows && signs.progress.was_met() && committed < limit - limit / 4;
        let roomy_heap =
            if may_grow { (rows * (8 + classes * 3 / 2).min(knob(3))).min(limit / 8) } else { 0 };
        let credit = roomy_heap.saturating_sub(committed);
        let spare = pooled + cached + credit;
        // Listed slabs would serve such a crowd a few lanes at a time.
        let is_crowded = for_waiting >= knob(7) * capacity;
        let has_plenty = may_grow && is_crowded
            || spare > committed >> if signs.in_use < roomy_heap { knob(4) } else { 3 };

        let (now, least) = (P::now(), (capacity / FIRST_SHARE).clamp(1, FIRST_CHUNKS));
        let quickened = (QUICKENING * pace.chunks()).min(capacity);
        let paced = match pace.age_us(now) {
            _ if self.level() != 0 => 0,
            ..VERY_QUICK_US => quickened.max(2 * pace.chunks()),
            VERY_QUICK_US..QUICK_US => quickened.max(pace.chunks()),
            _ => pace.chunks() / 2,
        };
        let most_paced =
            (per_row(spare) >> (classes | 1).ilog2() >> 1).clamp(1, knob(2)) * capacity;
        let chunks = paced
            .min(most_paced)
            .max(if self.level() == 0 { least } else { 1 })
            .max(for_waiting)
            .min(Lease::MOST_CHUNKS);
        if self.level() == 0 {
            self.pace().store(Pace::new(chunks.min(most_paced), now).0);
        }

        let is_busy = chunks >= (QUICKENING * least * classes.max(1)).min(capacity);
        let affordable = per_row(spare.max(if may_grow { committed / 2 } else { 0 }));
        let slabs = (divisor.estimate_slabs(chunks - 1) + 1).next_power_of_two().min(affordable);
        let slabs = slabs.min(divisor.estimate_slabs(Lease::MOST_CHUNKS)).clamp(1, 64);
        // The leases of further slots keep as many more from emptying.
        let pinned = if pooled > committed / 2 { signs.depth.saturating_sub(1) } else { 0 };
        // A slab is listed as soon as its chunks begin to be freed. Left alone, it may well empty.
        let may_rest =
            if is_busy && has_plenty { ((2 + pinned) * rows).min(limit / 16) } else { 0 };
        let is_burst = is_crowded && has_plenty;
        let pool_wanted = if is_burst && may_grow && listed <= may_rest {
            (rows * divisor.estimate_slabs(for_waiting).min(64) * knob(5) / 8)
                .max(committed / 6)
                .min(committed / 3)
        } else if credit == 0 {
            0
        } else if slabs > 1 {
            SPARE_SLABS_PER_ROW * rows
        } else {
            u32::from(cached == 0)
        };
        Plan {
            chunks: chunks.min(for_waiting.max(capacity >> knob(6)).max(FIRST_CHUNKS)),
            waiting,
            slabs: if is_busy && (has_plenty || is_crowded) { slabs } else { 0 },
            prefers_listed: listed > may_rest && !(is_burst && pooled >= listed),
            // The pool is quicker, and has slabs side by side.
            prefers_cached: slabs == 1 && cached > 2 * pooled,
            pool_wanted: if pooled < pool_wanted && !signs.progress.adding() {
                pool_wanted
            } else {
                0
            },
        }
    }

    #[inline(always)]
    fn pace(self) -> Word<P> {
        self.metadata.word(self.metadata.layout.pace(self.class(), self.row()))
    }
}

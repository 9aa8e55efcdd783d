//! How large a lease should be, and where it should come from. Nothing here affects correctness.
//!
//! Replacing a lease holds up its slot for microseconds, and fresh chunks are quicker to hand out
//! than freed ones. But leased chunks are committed memory. So a quiet slot gets a few chunks of a
//! slab that its class shares, and a busy one gets whole slabs as far as the heap can afford them.
//!
//! A whole row of multiprocessors may be waiting, so this divides only by powers of two.

use core::sync::atomic::Ordering::Relaxed;

use super::slot::Slot;
use crate::layout::metadata::{Control, Header};
use crate::layout::slot::{Divisor, Lease, Pace};
use crate::platform::Platform;
use crate::supply::growth::Progress;
use crate::sync::word::Word;

/// A lease wants this many times what is waiting for it, and half that at a further level.
const AHEAD: u32 = 4;
/// A first level wants twice as much if more lanes than this wait, unless the heap is too small for rows.
const MANY_LANES: u32 = 32;
/// The least that a lease wants: this share of a slab, or this many chunks if that is fewer.
const FIRST_SHARE: u32 = 32;
const FIRST_CHUNKS: u32 = 256;
/// The least that a lease of a further level wants, unless a slab has fewer.
const FURTHER_CHUNKS: u32 = 128;
/// A lease that ran out sooner than this is followed by one `QUICKENING` times as large, up to a slab.
const QUICK_US: u32 = 20_000;
const QUICKENING: u32 = 8;
/// One that ran out sooner than this grows fourfold beyond a slab, up to `MOST_PACED_SLABS`.
const VERY_QUICK_US: u32 = 4000;
const MOST_PACED_SLABS: u32 = 32;
/// Unless more are waiting, a slot takes this share of a slab that other slots may want too.
const SHARED_SHARE: u32 = 8;
/// A slot is crowded if `AHEAD` times those waiting would fill this many slabs.
const CROWD_SLABS: u32 = 3;
/// A crowd at a slot that had no fresh lease is a burst only if it needs this many slabs.
const SUDDEN_SLABS: u32 = 8;
/// The most slabs for each row that a heap grows to for speed alone, bursts apart.
const MOST_ROOMY_SLABS: u32 = 52;
/// Until then, it keeps up to this many in its pool for each row that takes several at once.
const SPARE_SLABS: u32 = 8;

/// Hints for a fetcher. The numbers of slabs are rough.
#[derive(Clone, Copy)]
pub(super) struct Signs {
    pub(super) depth: u32,
    /// The lease that has run out.
    spent: Lease,
    pace: Pace,
    listed: u32,
    pooled: u32,
    cached: u32,
    in_use: u32,
    classes: u32,
    limit: u32,
    /// Whether a request may wait for the host although there is room.
    grows: bool,
    progress: Progress,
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
    /// Whether other rows may draw from a fresh lease.
    pub(super) lends: bool,
    /// Unless this is 0, the pool should have this many slabs, and the heap should grow first.
    pub(super) pool_wanted: u32,
}

/// What a heap can afford, in slabs.
#[derive(Clone, Copy)]
struct Means {
    committed: u32,
    may_grow: bool,
    /// What it would grow to for speed alone, and how many more that is.
    roomy: u32,
    credit: u32,
    /// Those, and its unused ones.
    spare: u32,
    has_plenty: bool,
}

impl Signs {
    #[inline(always)]
    fn means(self, rows: u32) -> Means {
        let (committed, limit) = (self.pooled + self.cached + self.in_use, self.limit);
        let may_grow = self.grows && self.progress.was_met() && committed < limit - limit / 4;
        // Enough for each slot in use to have a slab, and to be draining another at times.
        let per_row = (16 + self.classes * 3 / 2).min(MOST_ROOMY_SLABS);
        let roomy = if may_grow { (rows * per_row).min(limit / 8) } else { 0 };
        let credit = roomy.saturating_sub(committed);
        let spare = self.pooled + self.cached + credit;
        let reserve = match may_grow {
            true if self.in_use < roomy => committed / 32,
            true => committed / 16,
            false => committed / 8,
        };
        Means { committed, may_grow, roomy, credit, spare, has_plenty: spare > reserve }
    }
}

impl<P: Platform> Slot<P> {
    /// Reads all the hints at once, so that the loads overlap.
    #[inline(always)]
    pub(super) fn read_signs(self) -> Signs {
        let metadata = self.metadata;
        let read = |word: Word<P>| (word.load(Relaxed) as i32).max(0) as u32;
        let in_use = read(metadata.control(Control::SlabsInUse));
        Signs {
            depth: read(metadata.header(self.class(), Header::Depth)),
            pace: Pace(self.pace().load(Relaxed)),
            listed: metadata.list(self.class()).len(),
            pooled: metadata.pool().len(),
            cached: metadata.cached(),
            in_use,
            classes: read(metadata.control(Control::ClassesInUse)).max(1),
            limit: metadata.constant(Control::SlabCount) as u32,
            grows: (metadata.constant(Control::GrowthWait) != 0)
                & (in_use >= read(metadata.control(Control::ReservedSlabs))),
            progress: Progress(metadata.control(Control::Growth).load(Relaxed)),
            spent: self.peek(),
        }
    }

    /// What this slot's fetcher should try.
    #[inline(always)]
    pub(super) fn plan(self, signs: Signs, divisor: Divisor) -> Plan {
        let Signs { spent, pace, listed, pooled, cached, classes, .. } = signs;
        let waiting = spent.waiting();
        let (rows, capacity) = (self.metadata.layout.slot_rows(), divisor.shape().capacity);
        let Means { committed, may_grow, roomy, credit, spare, has_plenty } = signs.means(rows);
        // No slot gets more than an eighth of anything.
        let per_row = |slabs: u32| slabs >> rows.trailing_zeros().max(3);

        let (is_first, now) = (self.level() == 0, P::now());
        let ahead = if waiting > MANY_LANES && rows > 1 { 2 * AHEAD } else { AHEAD };
        let for_waiting = if is_first { ahead * waiting } else { AHEAD / 2 * waiting };
        let least = (capacity / FIRST_SHARE).clamp(1, FIRST_CHUNKS);
        let mut chunks = for_waiting.clamp(1, Lease::MOST_CHUNKS);
        if is_first {
            // Several classes together get less than is spare, since each slot of each holds a lease.
            let share = if classes > 1 { spare >> (classes.ilog2() + 1) } else { spare };
            let most = per_row(share).clamp(1, MOST_PACED_SLABS) * capacity;
            chunks = chunks.max(least).max(paced(pace, now, capacity).min(most));
            self.pace().store(Pace::new(chunks.min(most), now).0);
        }

        // With many classes in use, a slab for each slot is dear.
        let is_busy = chunks >= (QUICKENING * least * classes).min(capacity);
        if !is_first {
            chunks = chunks.max(FURTHER_CHUNKS.min(capacity));
        }
        let is_crowded = is_first && AHEAD * waiting >= CROWD_SLABS * capacity;
        let has_plenty = has_plenty || is_crowded && may_grow;
        let affordable = per_row(spare.max(if may_grow { committed / 2 } else { 0 }));
        let slabs = (divisor.estimate_slabs(chunks - 1) + 1).next_power_of_two().min(affordable);
        let slabs = slabs.min(divisor.estimate_slabs(Lease::MOST_CHUNKS)).clamp(1, 64);

        // A slab is listed as soon as its chunks begin to be freed. Left alone, it may well empty,
        // unless the lease of a further slot pins it.
        let has_room = pooled > if may_grow { committed / 4 } else { committed / 2 };
        let resting = rows * (1 + if has_room { signs.depth.max(1) } else { 1 });
        let may_rest = if is_busy && has_plenty { resting.min(signs.limit / 16) } else { 0 };

        // A slot that was held up, as by growth, gathers a small crowd under a steady load too.
        // A vacant one names slab 0.
        let used_up_slabs = !spent.is_recycled() && spent.last_slab() != 0;
        let is_burst = is_crowded && (used_up_slabs || waiting >= SUDDEN_SLABS * capacity);
        let pool_wanted = if is_burst && may_grow && listed <= may_rest {
            (rows * divisor.estimate_slabs(for_waiting).min(32))
                .max(committed.saturating_sub(roomy / 2) / 4)
                .min(committed / 3)
        } else if credit == 0 {
            0
        } else if slabs > 1 {
            (SPARE_SLABS * rows).min(credit / 2 + 1)
        } else {
            u32::from(cached == 0)
        };
        let is_waking = is_first && (pace.chunks() == 0 || pace.age_us(now) >= QUICK_US);
        Plan {
            chunks: chunks.min(for_waiting.max(capacity / SHARED_SHARE).max(FIRST_CHUNKS)),
            waiting,
            slabs: if is_busy && (has_plenty || is_crowded) { slabs } else { 0 },
            // Listed slabs would serve a crowd a few lanes at a time.
            prefers_listed: listed > may_rest && !(is_crowded && has_plenty && pooled >= listed),
            // The pool is quicker, and has slabs side by side.
            prefers_cached: cached != 0 && (is_waking || slabs == 1 && cached > 2 * pooled),
            // A slab that several rows draw from is slower to empty, which a low pool cannot afford.
            lends: pooled > committed / 8,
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

/// The chunks that a row wants, going by how long its last lease took to run out.
#[inline(always)]
fn paced(pace: Pace, now: u64, capacity: u32) -> u32 {
    let quickened = (QUICKENING * pace.chunks()).min(capacity);
    match pace.age_us(now) {
        ..VERY_QUICK_US => quickened.max(4 * pace.chunks()),
        VERY_QUICK_US..QUICK_US => quickened.max(pace.chunks()),
        _ => pace.chunks() / 2,
    }
}

//! Making a lease from what the lists, the cache and the pool show, with no search of the table.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::slab::Slab;
use super::slot::Slot;
use crate::layout::class::{Class, Shape};
use crate::layout::metadata::{Control, Header, Layout};
use crate::layout::slot::{Divisor, Lease};
use crate::platform::Platform;
use crate::supply::set::Seed;
use crate::supply::{Held, Metadata};
use crate::sync::group::Group;

/// What came of looking for chunks: a lease that has some, or one of these. It is one integer so
/// that functions return it in registers.
pub(super) struct Outcome;

impl Outcome {
    /// The hints show no room.
    pub(super) const NOTHING: Lease = Lease::VACANT.signal(0);
    /// The lanes must draw again.
    pub(super) const AGAIN: Lease = Lease::VACANT.signal(1);
    /// The gate is closed, so no lease may be made.
    pub(super) const CLOSED: Lease = Lease::VACANT.signal(3);
    /// The lane gets null.
    pub(super) const REFUSAL: Lease = Lease::VACANT.signal(4);
    /// The fetcher was too slow, so the lane acts as if the slot were dry.
    pub(super) const TIMEOUT: Lease = Lease::DRY.signal(5);

    /// The heap should grow, for speed alone, until its pool has this many slabs.
    #[inline(always)]
    fn cramped(pool_wanted: u32) -> Lease {
        Lease::fresh(pool_wanted, 0).signal(2)
    }

    /// That number, or 0 for any other outcome.
    #[inline(always)]
    pub(super) fn pool_wanted(outcome: Lease) -> u32 {
        outcome.last_slab()
    }
}

impl<P: Platform> Slot<P> {
    /// This slot's next lease. The slabs of a fresh one are the caller's, and still to be opened.
    /// Unless the gate is closed, the caller is then inside it.
    #[inline(always)]
    pub(super) fn fetch(self, divisor: Divisor) -> Lease {
        let (metadata, class, shape) = (self.metadata, self.class(), divisor.shape());
        let signs = self.read_signs();
        if !metadata.gate().enter() {
            return Outcome::CLOSED;
        }
        if signs.depth <= self.level() {
            self.register();
        }
        let plan = self.plan(signs, divisor);
        if plan.prefers_listed {
            let lease = metadata.recycle(class, shape, plan.chunks);
            if lease.has_chunks() {
                return lease;
            }
        }
        if plan.slabs == 0 {
            return metadata.reserve_hinted(class, plan.chunks);
        }
        if plan.pool_wanted != 0 {
            return Outcome::cramped(plan.pool_wanted);
        }
        // The usual case makes no call.
        let pooled = if plan.prefers_cached { None } else { metadata.take_pooled(plan.slabs) };
        let Some(held) = pooled.or_else(|| metadata.take_unused()) else {
            return metadata.recycle(class, shape, plan.chunks);
        };
        let (first, slabs) = held.spend();
        let lease = Lease::fresh(first + slabs - 1, slabs * shape.capacity);
        // The leases of further levels break up the pool, so only a far too short lease calls for them.
        if !plan.prefers_cached && 2 * slabs < plan.slabs && 8 * lease.chunks() < plan.waiting {
            lease.with_short_queue()
        } else if plan.lends {
            lease.lending()
        } else {
            lease
        }
    }
}

impl<P: Platform> Metadata<P> {
    /// Opens the slabs of the fresh `lease` of each of the `fetchers`. The whole group works on each
    /// in turn. Returns the fetchers of which the host has closed a slab.
    #[inline(always)]
    pub(super) fn open_leases(
        self,
        group: impl Group,
        mut fetchers: u32,
        class: Class,
        divisor: Divisor,
        lease: Lease,
    ) -> u32 {
        let mut thwarted = 0;
        // Passes each fetcher's acquire of its slabs on to the group.
        group.sync();
        while fetchers != 0 {
            let fetcher = fetchers.trailing_zeros();
            // SAFETY: that lane is inside a call on this heap until the group ends its own.
            let metadata = unsafe { Self::new(Layout(group.shuffle_wide(self.layout.0, fetcher))) };
            let [class, last, slabs] = [
                class.0,
                lease.last_slab(),
                if lease.has_chunks() && !lease.is_recycled() {
                    divisor.slabs_of(lease)
                } else {
                    0
                },
            ]
            .map(|value| group.shuffle(value, fetcher));
            let shape = Divisor(group.shuffle(divisor.0 as u32, fetcher).into()).shape();
            if !metadata.open_slabs(group, Class(class), shape, last + 1 - slabs..last + 1) {
                thwarted |= 1 << fetcher;
            }
            fetchers &= fetchers - 1;
        }
        // Puts the group's writes before each fetcher's release.
        group.sync();
        thwarted
    }

    /// Opens slabs with every chunk taken, one to a lane. Fails if the host has closed any.
    #[inline(always)]
    fn open_slabs(
        self,
        group: impl Group,
        class: Class,
        shape: Shape,
        Range { mut start, end }: Range<u32>,
    ) -> bool {
        let mut is_closed = false;
        while start < end {
            let (slab, mut polarity) = (start + group.rank(group.lanes()), None);
            if slab < end {
                let before = self.slab(slab).open(class, shape, shape.capacity);
                is_closed |= before.mark().is_closed();
                polarity = self.needs_fill(before, class, shape).then_some(before.polarity());
            }
            if group.ballot(polarity.is_some()) != 0 {
                self.fill_bitmaps(group, shape, slab, polarity);
            }
            start += group.lanes().count_ones();
        }
        group.ballot(is_closed) == 0
    }

    /// Fills the bitmap of `slab` for each lane that passes its `polarity`. The group shares long ones.
    #[inline(always)]
    fn fill_bitmaps(self, group: impl Group, shape: Shape, slab: u32, polarity: Option<bool>) {
        let mut unfilled = group.ballot(polarity.is_some());
        if shape.bitmap_words() <= 4 * unfilled.count_ones() {
            if let Some(polarity) = polarity {
                self.bitmap(slab, shape).fill(polarity, 0, 1);
            }
            return;
        }
        // Passes each lane's claim on its slab to the group.
        group.sync();
        let (ones, lanes) = (group.ballot(polarity == Some(true)), group.lanes());
        while unfilled != 0 {
            let lane = unfilled.trailing_zeros();
            let bitmap = self.bitmap(group.shuffle(slab, lane), shape);
            bitmap.fill(ones >> lane & 1 != 0, group.rank(lanes), lanes.count_ones());
            unfilled &= unfilled - 1;
        }
    }

    /// Reserves up to `wanted` chunks of a listed slab, or else of one that it opens and lists.
    #[inline(never)]
    pub(super) fn reserve_hinted(self, class: Class, wanted: u32) -> Lease {
        let (shape, opening) = (self.shape(class), self.header(class, Header::Opening));
        // One slab will do for many such requests, so they wait a while for one of them to open it.
        let mut patience = if 4 * wanted < shape.capacity { P::REFILL_PATIENCE / 4 } else { 0 };
        let mut is_opener = false;
        let lease = loop {
            let lease = self.recycle(class, shape, wanted);
            if lease.has_chunks() {
                break lease;
            }
            if patience == 0 || is_opener {
                let Some(held) = self.take_unused() else { break Outcome::NOTHING };
                // A turn fails if the host has closed its slab, which then becomes absent.
                let lease = Slab::open_shared(self, held, class, wanted);
                if lease.has_chunks() {
                    break lease;
                }
            } else if self.pool().len() | self.cached() == 0 {
                break Outcome::NOTHING;
            } else {
                // Relaxed, here and below: to miss the last opener's slab costs one more.
                is_opener = opening.set_bits(1, Relaxed) == 0;
                if !is_opener {
                    P::pause(32);
                    patience -= 1;
                }
            }
        };
        if is_opener {
            opening.clear_bits(1, Relaxed);
        }
        lease
    }

    /// Reserves up to `wanted` freed chunks of a listed slab.
    ///
    /// A turn that fails removes a slab from the list, or finds that another thread has.
    #[inline(never)]
    pub(super) fn recycle(self, class: Class, shape: Shape, wanted: u32) -> Lease {
        let (list, mut seed) = (self.list(class), self.seed());
        while let Some(index) = list.pick(seed) {
            seed = seed.next();
            let slab = self.slab(index);
            let seen = slab.observe(0);
            let room =
                if seen.serves(class) { shape.capacity.saturating_sub(seen.count()) } else { 0 };
            // The last free bits of a long bitmap are slow to find.
            let chunks = wanted.min(if room > 64 { room - room / 8 } else { room });

            // Of those who would leave too little for the others, one gets the slab.
            let uses_up = room == 0 || seen.count() + chunks > shape.roomy_count();
            if uses_up && !list.remove(index) {
                continue;
            }
            let (lease, left) = match chunks {
                0 => (Outcome::NOTHING, slab.observe(0)),
                _ => slab.reserve(class, shape, chunks),
            };
            if uses_up && left.is_roomy(class, shape) {
                list.add(index);
            }
            if lease.has_chunks() {
                return if lease.chunks() < wanted { lease.with_short_queue() } else { lease };
            }
        }
        Outcome::NOTHING
    }

    /// Takes a slab from the cache, or else from the pool.
    #[inline(never)]
    fn take_unused(self) -> Option<Held> {
        let cached = if self.cached() != 0 { self.take_cached() } else { None };
        if cached.is_some() {
            self.control(Control::CacheHits).count(1);
        }
        cached.or_else(|| self.take_pooled(1))
    }

    /// Takes up to `most` consecutive slabs from the pool.
    #[inline(always)]
    fn take_pooled(self, most: u32) -> Option<Held> {
        // A small heap keeps to its lowest slabs. In a large one, the rows keep apart.
        let rows = self.layout.slot_rows();
        let seed = if rows == 1 { Seed::LOWEST } else { self.seed() };
        self.pool().take_block(most, (rows * (most + 8)).div_ceil(16), seed)
    }

    #[inline(always)]
    pub(super) fn seed(self) -> Seed {
        Seed::new(P::entropy())
    }
}

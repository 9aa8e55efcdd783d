//! Lock-freedom: a warp stops for good inside a call, at each of the call's atomics in turn.
//!
//! The other warps must finish. Then everything else is freed, and the heap is filled to count
//! the slabs that the stopped call has stranded.
//!
//! A group is the lanes of a warp that enter a call together, and a lease is a batch of one class's
//! free chunks that is set aside for quick allocation. Every wait is bounded:
//!
//! | A request waits for | At most | Then it |
//! |---|---|---|
//! | Another group to replace a used-up lease, or to prepare a slab | A fixed number of pauses | finds room itself |
//! | A slab or lease that another group is moving, or adding after growth | A fixed number of searches | gets null |
//! | The host to grow the heap | The growth timeout | gets null |
//! | The first failure's record to reach the host | 1 ms | gets its null |
//! | Chunks that others are releasing from a checked heap's quarantine | 200 ms | gets null |
//!
//! A stall of a few microseconds is enough for a null if the group has briefly overcounted a slab's
//! chunks, or has just drawn from a lease that the host is taking back.
//!
//! A group that stops forever keeps its own chunks. Beyond those, the heap loses at most:
//!
//! | It stops while | Lost |
//! |---|---|
//! | Allocating | One slab for each class that it tried, and one lease for each slot that it fetches for. A lease is at most 64 slabs, and an eighth of the heap. |
//! | Allocating, and reclaiming unused leases | Also one lease of any class for each of its lanes |
//! | Freeing | The slabs that its chunks lie in |
//! | Taking, resizing or freeing a run | The run's slabs, old and new |
//! | Adding slabs after growth | Also those slabs |
//!
//! It can also slow others down. A lost slab splits the free space for runs, and can make each
//! failing request search for the longest time allowed. A lease that is never replaced makes its
//! users wait out their pauses, unless another row lends them chunks. A search that stops on a full
//! heap keeps every request on the slow path. A reset recovers all of this.

use std::cell::RefCell;
use std::rc::Rc;
use std::slice::from_ref;

use fastrand::Rng;

use crate::host::{AMPLE_WAIT_NS, answering_host};
use crate::machine::{Launch, Timing};
use crate::programs::{Churn, fill, free_all, random_launch, random_plan, steady_launch};
use crate::seeds::for_each_seed;
use crate::shadow::{Chunk, Plan, ShadowHeap};

const SLAB: usize = 2048;
const SLABS: u32 = 12;
/// Three chunks to a slab, beside its bitmap.
const LARGE: usize = 512;
/// Two words of bitmap.
const SMALL: usize = 16;

/// The lanes that stop, as one group.
const VICTIMS: u32 = 0b1_0100_1001;
const BYSTANDERS: [u32; 2] = [0b111, 1 << 31];

/// A slab for each size class requested, and one that the group was putting away for others.
const PER_CLASS: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Call {
    /// The victims ask for these sizes in turn.
    Malloc(&'static [usize]),
    /// Each victim frees one of the chunks from before, this far apart.
    Free { stride: usize },
    /// Each victim resizes one of them.
    Realloc(usize),
}

#[derive(Clone, Copy, Debug)]
enum Before {
    Nothing,
    /// The heap has no slab yet.
    Growth,
    /// This many chunks of this size are live.
    Live(usize, usize),
    /// The heap was filled with this size and emptied, so its slabs are cached and dirty.
    Emptied(usize),
    /// The heap is full of this size, and has refused more.
    Full(usize),
    /// As `Full`, after which every nth chunk was freed.
    Holes(usize, usize),
}

struct Scenario {
    before: Before,
    victims: u32,
    call: Call,
    /// The most slabs that the victims may keep from others, their own chunks included.
    bound: usize,
}

impl Scenario {
    fn freeze_at_every_atomic(&self) {
        for_each_seed(4, |rng| {
            // The same seed gives the same schedule up to the freeze, so no atomic is passed over.
            let stranded = (0..).map_while(|atomic| self.stranded_slabs(&mut rng.clone(), atomic));
            let stranded: Vec<_> = stranded.collect();
            let within = stranded.iter().max().is_some_and(|&most| most <= self.bound);
            assert!(within, "{:?} after {:?} strands {stranded:?} slabs", self.call, self.before);
        });
    }

    /// `None` if the call has fewer atomics than `freeze_at`.
    fn stranded_slabs(&self, rng: &mut Rng, freeze_at: u64) -> Option<usize> {
        let cache_slabs = rng.choice([0, 2, 8]).unwrap();
        let plan = Plan { slab_bytes: SLAB, slabs: SLABS, cache_slabs, bitmaps_in_slabs: true };
        let (heap, host) = if let Before::Growth = self.before {
            let heap = ShadowHeap::growing(plan, AMPLE_WAIT_NS);
            (Rc::clone(&heap), Some(answering_host(&heap, rng.u64(..))))
        } else {
            (ShadowHeap::new(plan), None)
        };
        let alone = Launch { host, ..steady_launch(rng.u64(..), vec![1], from_ref(&heap)) };
        let (live, size) = self.prepare(&alone, &heap);

        let launch = Launch {
            warps: [&[self.victims][..], &BYSTANDERS].concat(),
            timing: Timing { stall_odds: rng.choice([None, Some(40)]).unwrap(), ..Timing::STEADY },
            freeze_at: Some(freeze_at),
            ..alone.clone()
        };
        let live = Rc::new(RefCell::new(live));
        let (call, shared, chunks) = (self.call, Rc::clone(&heap), Rc::clone(&live));
        let outcome = launch.run(move |thread| match thread.warp {
            0 => call.make(&shared, &chunks, thread.lane),
            _ => work_beside(&shared, size),
        });
        if !outcome.frozen {
            heap.check();
            return None;
        }

        free_all(&alone, &heap, live.take());
        // Runs and size classes find slabs in different ways.
        let reachable =
            [(SLAB, 1), (SLAB / 2, heap.chunks_per_slab(SLAB / 2))].map(|(size, each)| {
                let chunks = fill(&alone, &heap, size);
                let slabs = chunks.len() / each;
                free_all(&alone, &heap, chunks);
                slabs
            });
        Some(SLABS as usize - reachable[0].min(reachable[1]))
    }

    /// Returns the live chunks, and the size that the bystanders should compete for.
    fn prepare(&self, alone: &Launch, heap: &Rc<ShadowHeap>) -> (Vec<Chunk>, usize) {
        let warp = Launch { warps: vec![u32::MAX], ..alone.clone() };
        let keep = |size, keeps: &dyn Fn(usize) -> bool| {
            let mut chunks = fill(&warp, heap, size);
            chunks.sort_by_key(|chunk| chunk.address);
            let mut indices = 0..;
            let (kept, freed) = chunks.into_iter().partition(|_| keeps(indices.next().unwrap()));
            free_all(&warp, heap, freed);
            kept
        };
        let live: Vec<_> = match self.before {
            Before::Nothing | Before::Growth => Vec::new(),
            Before::Live(count, size) => keep(size, &|index| index < count),
            Before::Emptied(size) => keep(size, &|_| false),
            Before::Full(size) => keep(size, &|_| true),
            Before::Holes(size, nth) => keep(size, &|index| index % nth != 0),
        };
        let size = match self.call {
            Call::Malloc(sizes) => sizes[0],
            Call::Free { .. } | Call::Realloc(_) => live[0].usable,
        };
        (live, size)
    }
}

impl Call {
    fn make(self, heap: &ShadowHeap, chunks: &RefCell<Vec<Chunk>>, lane: u32) {
        let rank = (VICTIMS & !(u32::MAX << lane)).count_ones() as usize;
        let take = |stride: usize| chunks.borrow_mut().remove(rank * (stride - 1));
        let gained = match self {
            Self::Malloc(sizes) => heap.malloc(sizes[rank % sizes.len()]),
            Self::Realloc(size) => Some(heap.realloc(take(1), size).unwrap_or_else(|old| old)),
            Self::Free { stride } => return heap.free(Some(take(stride))),
        };
        chunks.borrow_mut().extend(gained);
    }
}

/// Uses the victims' size, another class and runs, during their call and long after it.
fn work_beside(heap: &ShadowHeap, size: usize) {
    for other in [size, 700, SLAB] {
        for chunk in [size, size, other].map(|size| heap.malloc(size)) {
            heap.free(chunk);
        }
    }
}

macro_rules! scenarios {
    ($($name:ident: $before:expr, $victims:expr, $call:expr, $bound:expr;)*) => {$(
        #[test]
        fn $name() {
            use {Before::*, Call::*};
            Scenario { before: $before, victims: $victims, call: $call, bound: $bound }
                .freeze_at_every_atomic();
        }
    )*};
}

scenarios! {
    opening_a_first_slab: Nothing, VICTIMS, Malloc(&[SMALL]), PER_CLASS;
    replacing_a_full_slab: Live(3, LARGE), VICTIMS, Malloc(&[LARGE]), PER_CLASS + 1;
    asking_for_two_classes: Nothing, VICTIMS, Malloc(&[SMALL, LARGE]), 2 * PER_CLASS;
    reusing_a_cached_slab: Emptied(LARGE), VICTIMS, Malloc(&[SMALL]), PER_CLASS;
    searching_bitmaps_for_holes: Holes(SMALL, 30), VICTIMS, Malloc(&[SMALL]), PER_CLASS + 1;
    being_refused_again: Full(LARGE), VICTIMS, Malloc(&[LARGE]), PER_CLASS;
    searching_a_full_heap: Full(LARGE), VICTIMS, Malloc(&[SMALL]), PER_CLASS;
    searching_a_full_heap_for_a_run: Full(LARGE), 1, Malloc(&[2 * SLAB]), 2;
    // The host grants up to three slabs for one.
    taking_up_a_grant: Growth, VICTIMS, Malloc(&[SMALL]), PER_CLASS + 3;
    freeing_beside_live_chunks: Live(20, SMALL), VICTIMS, Free { stride: 1 }, 1;
    freeing_the_last_chunks_of_two_slabs: Live(4, LARGE), VICTIMS, Free { stride: 1 }, 2;
    freeing_on_a_full_heap: Full(LARGE), VICTIMS, Free { stride: 1 }, 2;
    freeing_in_four_slabs: Full(LARGE), VICTIMS, Free { stride: 6 }, 4;
    taking_a_run: Nothing, 1, Malloc(&[3 * SLAB]), 3;
    flushing_the_cache_for_a_run: Emptied(LARGE), 1, Malloc(&[6 * SLAB]), 6;
    freeing_a_run: Full(3 * SLAB), 1, Free { stride: 1 }, 3;
    moving_a_chunk: Live(1, LARGE), 1, Realloc(600), 1 + PER_CLASS;
    extending_a_run: Live(1, 2 * SLAB), 1, Realloc(4 * SLAB), 2 + 4;
    shrinking_a_run: Live(1, 4 * SLAB), 1, Realloc(SLAB), 4;
}

#[test]
fn the_others_finish_any_churn_wherever_a_warp_stops() {
    let mut frozen = 0;
    let complete = for_each_seed(100, |rng| {
        let heaps = [ShadowHeap::new(random_plan(rng))];
        let churn = Churn::random(rng, &heaps, 12);
        let mut launch = random_launch(rng, &heaps);
        launch.warps.push(u32::MAX >> rng.u32(..32));
        launch.freeze_at = Some(rng.u64(..200));
        frozen += u32::from(launch.run(move |thread| churn.run(thread)).frozen);
    });
    assert!(!complete || frozen > 50, "only {frozen} warps were stopped");
}

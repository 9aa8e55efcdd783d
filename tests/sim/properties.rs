//! Random sequences of calls by one warp, on heaps of every shape, against the shadow map.
//!
//! After each step the heap validates, its statistics are exact, and every null was for want of
//! room. A failure is shrunk and printed.

use std::cell::RefCell;
use std::rc::Rc;
use std::slice::from_ref;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::machine::{Launch, lanes_of};
use crate::programs::{fill, free_all, steady_launch};
use crate::seeds::scaled;
use crate::shadow::{Chunk, Plan, Request, ShadowHeap};

#[derive(Clone, Debug)]
enum Step {
    /// The lanes of the mask make these requests in turn.
    Allocate(u32, Vec<Request>),
    Fill(u32, usize),
    /// The lanes of the mask free these of the live chunks.
    Free(u32, Vec<Index>),
    /// They free every nth live chunk.
    Thin(u32, usize),
    Realloc(Index, usize),
    Trim,
    AddSlabs(u32),
}

fn plans() -> impl Strategy<Value = Plan> {
    let shapes = prop_oneof![
        8 => (5..=12u32, 1..=12u32),
        4 => (5..=9u32, 50..=600u32),
        4 => (13..=16u32, 1..=8u32),
        1 => (17..=21u32, 1..=2u32),
    ];
    (shapes, prop_oneof![0..4u32, 4..70u32], any::<bool>()).prop_map(
        |((slab_shift, slabs), cache_slabs, bitmaps_in_slabs)| Plan {
            slab_bytes: 1 << slab_shift,
            slabs,
            cache_slabs,
            bitmaps_in_slabs,
        },
    )
}

/// Mostly sizes at and beside the edges of classes, slabs and the heap.
fn sizes(plan: Plan) -> impl Strategy<Value = usize> + Clone {
    let slab = plan.slab_bytes;
    let beside = |(edge, step): (usize, usize)| edge + step - 1;
    prop_oneof![
        4 => 1..=slab.min(128) / 2,
        3 => 1..=slab / 2,
        3 => ((4..=slab.ilog2()).prop_map(|shift| 1 << shift), 0..3usize).prop_map(beside),
        1 => ((1..=4usize).prop_map(move |slabs| slabs * slab), 0..3usize).prop_map(beside),
        1 => 1..=(plan.slabs as usize + 1) * slab,
    ]
}

fn steps(plan: Plan) -> impl Strategy<Value = Step> {
    let masks = || prop_oneof![Just(1), Just(u32::MAX), 1..=u32::MAX];
    let absurd = prop_oneof![Just(0), Just(1 << 32), usize::MAX - 4096..=usize::MAX];
    let any_size = prop_oneof![15 => sizes(plan), 1 => absurd];
    let requests = prop_oneof![
        4 => any_size.clone().prop_map(Request::Malloc),
        1 => (0..4usize, any_size.clone()).prop_map(|(count, size)| Request::Calloc(count, size)),
        1 => (0..=plan.slab_bytes.ilog2(), any_size)
            .prop_map(|(shift, size)| Request::Aligned { alignment: 1 << shift, size }),
    ];
    let smallest_fill = plan.slab_bytes * plan.slabs as usize / 400;
    prop_oneof![
        6 => (masks(), vec(requests, 1..4)).prop_map(|(mask, all)| Step::Allocate(mask, all)),
        1 => (masks(), sizes(plan))
            .prop_map(move |(mask, size)| Step::Fill(mask, size.max(smallest_fill))),
        4 => (masks(), vec(any::<Index>(), 1..40)).prop_map(|(mask, some)| Step::Free(mask, some)),
        3 => (masks(), 1..4usize).prop_map(|(mask, nth)| Step::Thin(mask, nth)),
        3 => (any::<Index>(), sizes(plan)).prop_map(|(chunk, size)| Step::Realloc(chunk, size)),
        1 => Just(Step::Trim),
        2 => (1..=plan.slabs).prop_map(Step::AddSlabs),
    ]
}

struct Player {
    heap: Rc<ShadowHeap>,
    seed: u64,
    live: Rc<RefCell<Vec<Chunk>>>,
}

impl Player {
    /// Returns the sizes that got null.
    fn play(&self, step: Step) -> Vec<usize> {
        let (heap, live) = (Rc::clone(&self.heap), Rc::clone(&self.live));
        let refused = Rc::new(RefCell::new(Vec::new()));
        let nulls = Rc::clone(&refused);
        let take = |index: &Index| {
            let mut live = self.live.borrow_mut();
            let len = live.len();
            (len != 0).then(|| live.remove(index.index(len)))
        };
        match step {
            Step::Allocate(mask, requests) => drop(self.warp(mask).run(move |thread| {
                let rank = lanes_of(mask).take_while(|&lane| lane < thread.lane).count();
                let request = requests[rank % requests.len()];
                match heap.allocate(request) {
                    Some(chunk) => live.borrow_mut().push(chunk),
                    None => nulls.borrow_mut().push(request.bytes()),
                }
            })),
            Step::Fill(mask, size) => {
                live.borrow_mut().extend(fill(&self.warp(mask), &heap, size));
                nulls.borrow_mut().push(size);
            }
            Step::Free(mask, indices) => {
                free_all(&self.warp(mask), &heap, indices.iter().filter_map(take).collect());
            }
            Step::Thin(mask, nth) => {
                let mut indices = 0..;
                let picks = |_: &mut Chunk| indices.next().unwrap() % nth == 0;
                free_all(
                    &self.warp(mask),
                    &heap,
                    live.borrow_mut().extract_if(.., picks).collect(),
                );
            }
            Step::Realloc(index, size) => {
                let chunk = RefCell::new(take(&index));
                self.warp(1).run(move |_| {
                    let Some(chunk) = chunk.take() else { return };
                    let resized = heap.realloc(chunk, size);
                    nulls.borrow_mut().extend(resized.is_err().then_some(size));
                    live.borrow_mut().push(resized.unwrap_or_else(|old| old));
                });
            }
            Step::Trim => {
                heap.trim();
                assert_eq!(heap.check().pooled_slabs, 0);
            }
            Step::AddSlabs(most) => {
                let slabs = heap.absent_slabs(0, most);
                if !slabs.is_empty() {
                    heap.add_slabs(slabs);
                }
            }
        }
        refused.take()
    }

    fn warp(&self, mask: u32) -> Launch {
        steady_launch(self.seed, vec![mask], from_ref(&self.heap))
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: scaled(300) as u32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn statistics_are_exact_and_null_means_no_room(
        (plan, steps) in plans().prop_flat_map(|plan| (Just(plan), vec(steps(plan), 1..40))),
        seed: u64,
    ) {
        let player = Player { heap: ShadowHeap::new(plan), seed, live: Rc::default() };
        for step in steps.into_iter().chain([Step::Thin(u32::MAX, 1)]) {
            // Within a step room only shrinks, so what is left at its end was there all along.
            for size in player.play(step) {
                prop_assert!(!player.heap.has_room_for(size), "null for {size} bytes, with room");
            }
            player.heap.check();
        }
        prop_assert_eq!(player.heap.check().live_chunks, 0);
    }
}

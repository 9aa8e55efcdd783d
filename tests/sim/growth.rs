//! Heaps that get their slabs from the host while warps run.

use std::cell::Cell;
use std::rc::Rc;
use std::slice::from_ref;

use warpslab_device::internals::metadata::Control;

use crate::host::{AMPLE_WAIT_NS, answering_host, grasping_host, host_that, last_exchange};
use crate::machine::Launch;
use crate::programs::{
    Churn, fill, random_launch, random_plan, random_size, steady_launch, unstalled_launch,
};
use crate::seeds::for_each_seed;
use crate::shadow::{Plan, ShadowHeap};

#[test]
fn a_heap_grows_and_is_trimmed_under_churn_with_a_host_that_may_be_late() {
    for_each_seed(80, |rng| {
        let wait_ns = rng.choice([1, 30_000, AMPLE_WAIT_NS]).unwrap();
        let heap = ShadowHeap::growing(random_plan(rng), wait_ns);
        let host = Some(answering_host(&heap, rng.u64(..)));
        for _ in 0..3 {
            let churn = Churn::random(rng, from_ref(&heap), 12);
            let launch = Launch { host: host.clone(), ..random_launch(rng, from_ref(&heap)) };
            launch.run(move |thread| churn.run(thread));
            heap.check();
            heap.trim();
            let census = heap.check();
            assert_eq!((census.slabs_in_use, census.pooled_slabs), (0, 0));
        }
    });
}

/// The shadow map refuses a chunk in a slab that has no memory, and such a slab is overwritten.
#[test]
fn the_host_takes_unused_slabs_away_while_warps_churn() {
    let taken = Rc::new(Cell::new(0));
    for_each_seed(80, |rng| {
        let heap = ShadowHeap::growing(random_plan(rng), AMPLE_WAIT_NS);
        for _ in 0..3 {
            let host = Some(grasping_host(&heap, rng.u64(..), taken.clone()));
            let churn = Churn::random(rng, from_ref(&heap), 12);
            Launch { host, ..random_launch(rng, from_ref(&heap)) }
                .run(move |thread| churn.run(thread));
            heap.check();
        }
        let host = Some(answering_host(&heap, rng.u64(..)));
        let size = random_size(rng, heap.plan.slab_bytes / 2);
        let chunks = fill(&Launch { host, ..unstalled_launch(rng, &heap) }, &heap, size);
        assert_eq!(chunks.len(), heap.chunks_per_slab(size) * heap.plan.slabs as usize);
    });
    assert!(taken.get() > 0);
}

#[test]
fn a_silent_host_means_null_and_its_late_answer_gives_the_whole_heap() {
    for_each_seed(80, |rng| {
        let plan =
            Plan { slab_bytes: 1 << rng.u32(6..=9), slabs: rng.u32(1..40), ..random_plan(rng) };
        let (heap, size) =
            (ShadowHeap::growing(plan, 500_000), random_size(rng, plan.slab_bytes / 2));
        let host = answering_host(&heap, rng.u64(..));
        if rng.bool() {
            assert!(fill(&unstalled_launch(rng, &heap), &heap, size).is_empty());
            let host = host.clone();
            Launch { warps: vec![1], ..unstalled_launch(rng, &heap) }.run(move |_| host());
        }
        let chunks =
            fill(&Launch { host: Some(host), ..unstalled_launch(rng, &heap) }, &heap, size);
        assert_eq!(chunks.len(), heap.chunks_per_slab(size) * plan.slabs as usize);
        heap.check();
    });
}

#[test]
fn a_waiting_crowd_seldom_crosses_the_bus() {
    const WAITERS: usize = 500;
    const TURNS: u64 = 200;
    for_each_seed(1, |rng| {
        let plan = Plan { slab_bytes: 64, slabs: 4, ..random_plan(rng) };
        // A turn takes 25 microseconds, and each request for a run waits by itself.
        let heap = ShadowHeap::growing(plan, TURNS * 25_000);
        let launch = steady_launch(rng.u64(..), vec![1; WAITERS], from_ref(&heap));
        let loads = launch.run(move |_| assert!(heap.malloc(64).is_none())).loads_from_host;
        assert!((TURNS..WAITERS as u64 * TURNS / 20).contains(&loads), "{loads} loads");
    });
}

/// The slabs that the host took still lie in the pool, until a request finds them closed.
#[test]
fn a_run_regrows_what_the_host_took_before_the_heap_gets_longer() {
    const RUNS: usize = 1000;
    for_each_seed(1, |rng| {
        let plan = Plan { slab_bytes: 64, slabs: 4000, ..random_plan(rng) };
        let heap = ShadowHeap::growing(plan, AMPLE_WAIT_NS);
        let host = Some(host_that(&heap, |asked| (1000, asked.max(40))));
        let launch = Launch { host, ..steady_launch(rng.u64(..), vec![1], from_ref(&heap)) };
        launch.run(move |_| {
            let runs: Vec<_> = (0..RUNS).map(|_| heap.malloc(64)).collect();
            runs.into_iter().for_each(|run| heap.free(run));
            let extent = heap.counter(Control::Extent);
            assert!(heap.give_back(last_exchange(&heap), || true) >= RUNS);
            assert!(heap.malloc(64).is_some());
            assert_eq!(heap.counter(Control::Extent), extent);
        });
    });
}

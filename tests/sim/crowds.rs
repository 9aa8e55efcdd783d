//! Heaps of a real size, and as many warps at once as a GPU brings to them.

use std::cell::Cell;
use std::rc::Rc;
use std::slice::from_ref;

use fastrand::Rng;
use warpslab_device::internals::class::Class;
use warpslab_device::internals::geometry::Geometry;
use warpslab_device::internals::growth::Progress;
use warpslab_device::internals::metadata::Control;
use warpslab_device::internals::slot::Lease;

use crate::host::{AMPLE_WAIT_NS, host_that};
use crate::machine::{Launch, Timing, lane};
use crate::programs::{Churn, random_launch, steady_launch};
use crate::seeds::for_each_seed;
use crate::shadow::{Plan, ShadowHeap};

fn plan_of(geometry: Geometry) -> Plan {
    Plan {
        slab_bytes: geometry.slab_bytes(),
        slabs: geometry.slab_count(),
        cache_slabs: geometry.default_cache_slabs(),
        bitmaps_in_slabs: false,
    }
}

fn geometry_for(limit: usize) -> Geometry {
    Geometry::fitting(0, limit).unwrap()
}

/// Thread `i` of the launch asks for `size(i)` bytes. Returns how many got null.
fn nulls(launch: Launch, heap: &Rc<ShadowHeap>, size: impl Fn(usize) -> usize + 'static) -> usize {
    let nulls = Rc::new(Cell::new(0));
    let (shared, counted) = (Rc::clone(heap), Rc::clone(&nulls));
    launch.run(move |thread| {
        if shared.malloc(size(thread.index())).is_none() {
            counted.set(counted.get() + 1);
        }
    });
    heap.check();
    nulls.get()
}

/// The lease in a row's first slot, between launches.
fn lease_in(heap: &ShadowHeap, class: Class, row: u32) -> Lease {
    // SAFETY: a word of the heap, which is at rest.
    Lease(unsafe { (heap.layout.slot(class, row, 0).get() as *const u64).read() })
}

/// Makes a row's first slot vacant but for `tickets` past its end, between launches. If there are
/// any, its fetcher has stopped for good.
fn set_waiting(heap: &ShadowHeap, class: Class, row: u32, tickets: u64) {
    // SAFETY: a word of the heap, which is at rest.
    unsafe { (heap.layout.slot(class, row, 0).get() as *mut u64).write(tickets << 40) }
}

/// Asks for 12 MB in mixed sizes, one chunk for each warp.
///
/// That is at the edge of what 16 MiB holds when 47 classes open slabs at once. A longer search finds
/// seeds that get a few nulls, a limit that docs/benchmarks.md states.
fn nulls_among_12_mb(rng: &mut Rng, heap: &Rc<ShadowHeap>, host: Option<Rc<dyn Fn()>>) -> usize {
    let (mut sizes, mut total) = (Vec::new(), 0);
    while total < 12_000_000 {
        sizes.push(rng.usize(32..=4096));
        total += sizes[sizes.len() - 1];
    }
    let launch =
        Launch { host, ..steady_launch(rng.u64(..), vec![1; sizes.len()], from_ref(heap)) };
    nulls(launch, heap, move |thread| sizes[thread / 32])
}

#[test]
fn a_crowd_of_lone_lanes_fills_three_quarters_of_16_mib() {
    for_each_seed(1, |rng| {
        let heap = ShadowHeap::new(plan_of(geometry_for(16 << 20)));
        assert_eq!(nulls_among_12_mb(rng, &heap, None), 0);
    });
}

/// The waiters give up on their fetchers meanwhile, and each looks for room itself.
#[test]
fn a_crowd_that_waits_long_for_the_host_opens_no_more_slabs_than_it_fills() {
    for_each_seed(1, |rng| {
        let plan = plan_of(geometry_for(16 << 20));
        let heap = ShadowHeap::growing(plan, AMPLE_WAIT_NS);
        let host = host_that(&heap, move |_| (1_000_000, plan.slabs));
        assert_eq!(nulls_among_12_mb(rng, &heap, Some(host)), 0);
    });
}

#[test]
fn a_crowd_gets_exactly_the_capacity_in_chunks_or_runs() {
    for_each_seed(2, |rng| {
        let geometry = geometry_for(1 << 20);
        for size in [1000, 4096, 5 << 10, 16 << 10] {
            let warps = geometry.capacity(size) / 32 + 1;
            let heap = ShadowHeap::new(plan_of(geometry));
            let launch = steady_launch(rng.u64(..), vec![u32::MAX; warps], from_ref(&heap));
            let refused = nulls(launch, &heap, move |_| size);
            assert_eq!(refused, warps * 32 - geometry.capacity(size), "{size} bytes");
        }
    });
}

/// Leases hold slabs 0 and 3. A run in 1 and 2 would leave both of them useless.
#[test]
fn equal_runs_fill_a_heap_in_which_leases_hold_scattered_slabs() {
    let heap = ShadowHeap::new(plan_of(Geometry::new(4096, 40).unwrap()));
    steady_launch(0, vec![1], from_ref(&heap)).run(move |_| {
        let mut slabs: Vec<_> = (0..40).map(|_| heap.malloc(4096)).collect();
        slabs.sort_by_key(|run| run.as_ref().unwrap().address);
        for (slab, size) in [(0, 16), (3, 32)] {
            heap.free(slabs[slab].take());
            heap.free(heap.malloc(size));
        }
        slabs.into_iter().for_each(|run| heap.free(run));
        assert_eq!(std::iter::from_fn(|| heap.malloc(8192)).count(), 20);
    });
}

/// The slot stays without a lease for good, and every later ticket is past its end.
#[test]
fn a_crowd_is_served_behind_a_fetcher_that_has_stopped() {
    for_each_seed(2, |rng| {
        let heap = ShadowHeap::new(plan_of(Geometry::new(64 << 10, 4).unwrap()));
        set_waiting(&heap, Class(0), 0, (1 << 22) - 100);
        let (shared, launch) =
            (Rc::clone(&heap), steady_launch(rng.u64(..), vec![u32::MAX; 40], from_ref(&heap)));
        launch.run(move |_| (0..4).for_each(|_| assert!(shared.malloc(16).is_some())));
        let waiting = lease_in(&heap, Class(0), 0).waiting();
        set_waiting(&heap, Class(0), 0, 0);
        assert_eq!(waiting, 1 << 22, "the tickets past the end are bounded");
        assert_eq!(heap.check().live_chunks, 4 * 40 * 32);
    });
}

/// The last row's fetcher has stopped. Its warps' tickets straddle two other rows, whose leases they
/// use up and must then replace.
#[test]
fn waiters_draw_from_other_rows_and_fetch_for_them() {
    const SIZE: usize = 16 << 10;
    for_each_seed(2, |rng| {
        let heap = ShadowHeap::new(plan_of(Geometry::new(512 << 10, 1024).unwrap()));
        assert_eq!(heap.layout.slot_rows(), 4);
        let class = Class::of(SIZE, heap.layout.slab_shift()).unwrap();
        let leases = || [0, 1, 2].map(|row| lease_in(&heap, class, row));
        while !leases().into_iter().all(Lease::lends) {
            let launch = steady_launch(rng.u64(..), vec![1; 3], from_ref(&heap));
            assert_eq!(nulls(launch, &heap, |_| SIZE), 0);
        }
        let (before, shared) = (leases(), Rc::clone(&heap));
        // Half a warp's tickets lie past the end.
        set_waiting(&heap, class, 3, 16);
        steady_launch(rng.u64(..), vec![u32::MAX; 32], from_ref(&heap)).run(move |thread| {
            if thread.index() / 32 % 4 == 3 {
                (0..4).for_each(|_| assert!(shared.malloc(SIZE).is_some()));
            }
        });
        set_waiting(&heap, class, 3, 0);
        for (old, new) in before.into_iter().zip(leases()) {
            assert_ne!(old.last_slab(), new.last_slab());
        }
        heap.check();
    });
}

/// The heap has 257 slabs, and a run holds some or most of them.
#[test]
fn a_fresh_lease_lends_unless_the_pool_is_low() {
    const SLAB: usize = 256 << 10;
    for (held, lends) in [(200, true), (230, false)] {
        let heap = ShadowHeap::new(plan_of(Geometry::new(SLAB, 257).unwrap()));
        assert_eq!(
            nulls(steady_launch(0, vec![1], from_ref(&heap)), &heap, move |_| held * SLAB),
            0
        );
        // Enough lanes to make the slot crowded, which gets it fresh slabs either way.
        assert_eq!(nulls(steady_launch(0, vec![0x1fff], from_ref(&heap)), &heap, |_| SLAB / 16), 0);
        let class = Class::of(SLAB / 16, heap.layout.slab_shift()).unwrap();
        let lease = lease_in(&heap, class, 0);
        assert!(lease.has_chunks() && !lease.is_recycled());
        assert_eq!(lease.lends(), lends);
    }
}

#[test]
fn quiet_slots_share_one_slab() {
    for_each_seed(4, |rng| {
        let heap = ShadowHeap::new(plan_of(Geometry::new(256 << 10, 257).unwrap()));
        assert!(heap.layout.slot_rows() > 1);
        assert_eq!(
            nulls(steady_launch(rng.u64(..), vec![1; 8], from_ref(&heap)), &heap, |_| 256),
            0
        );
        assert_eq!(heap.check().slabs_in_use, 1);
    });
}

/// Every slab is left with one live chunk, so none ever empties.
#[test]
fn only_a_few_listed_slabs_rest() {
    let heap = ShadowHeap::new(plan_of(Geometry::new(4096, 64).unwrap()));
    let shared = Rc::clone(&heap);
    steady_launch(0, vec![1], from_ref(&heap)).run(move |_| {
        for _ in 0..40 {
            let chunks = [(); 16].map(|()| shared.malloc(256));
            chunks.into_iter().skip(1).for_each(|chunk| shared.free(chunk));
        }
    });
    assert_eq!(heap.check().live_chunks, 40);
    let peak = heap.counter(Control::PeakSlabsInUse);
    assert!((4..=32).contains(&peak), "{peak} slabs");
}

/// Waiters give up on stalled fetchers all the time. The validator checks that every roomy slab is
/// listed, and that only a slot can keep an empty one in its class.
#[test]
fn long_churn_with_stalls_loses_track_of_no_slab() {
    for_each_seed(2, |rng| {
        let heaps = [ShadowHeap::new(plan_of(Geometry::new(16 << 10, 200).unwrap()))];
        let timing = Timing { stall_odds: Some(40), ..Timing::STEADY };
        let (heap, launch) =
            (Rc::clone(&heaps[0]), steady_launch(rng.u64(..), vec![0xf; 24], &heaps));
        Launch { timing, ..launch }.run(move |thread| {
            (0..60).for_each(|step| heap.free(heap.malloc(1024 << ((thread.index() + step) % 3))));
        });
        heaps[0].check();
        heaps[0].trim();
        assert_eq!(heaps[0].check().slabs_in_use, 0);
    });
}

/// The `scratch` workload: lanes drift apart, and free each chunk of 16 to 4096 bytes at once.
/// The stalls make waiters give up on their fetchers, which must lose no slab.
#[test]
fn temporaries_of_drifting_lanes_leave_every_slab_findable() {
    for_each_seed(1, |rng| {
        let heaps = [ShadowHeap::new(plan_of(Geometry::new(8 << 10, 1024).unwrap()))];
        let timing = Timing { stall_odds: Some(300), gathering_ns: 1000 };
        let (heap, seed) = (Rc::clone(&heaps[0]), rng.u64(..));
        let launch = Launch { timing, ..steady_launch(rng.u64(..), vec![u32::MAX; 32], &heaps) };
        let outcome = launch.run(move |thread| {
            let mut rng = Rng::with_seed(seed ^ thread.index() as u64);
            for _ in 0..100 {
                lane::sleep(rng.u64(..4000));
                let chunk = heap.malloc((16.0 * 256f64.powf(rng.f64())) as usize & !7);
                assert!(chunk.is_some());
                heap.free(chunk);
            }
        });
        assert_ne!(outcome.overlapping_groups, 0, "the lanes drift apart");
        heaps[0].check();
        heaps[0].trim();
        assert_eq!(heaps[0].check().slabs_in_use, 0);
    });
}

/// Leases hold slabs of every class when the host comes, and the next crowd finds them all recalled.
#[test]
fn a_crowd_comes_back_to_a_heap_that_the_host_has_emptied() {
    for_each_seed(2, |rng| {
        let plan = plan_of(Geometry::new(256 << 10, 300).unwrap());
        let heap = ShadowHeap::growing(plan, AMPLE_WAIT_NS);
        let host = Some(host_that(&heap, |asked| (50_000, asked + 16)));
        for _ in 0..3 {
            let (shared, launch) =
                (Rc::clone(&heap), steady_launch(rng.u64(..), vec![u32::MAX; 12], from_ref(&heap)));
            Launch { host: host.clone(), ..launch }.run(move |thread| {
                let chunk = shared.malloc([48, 1000, 9000, 40_000][thread.index() % 4]);
                assert!(chunk.is_some());
                shared.free(chunk);
            });
            assert_ne!(heap.check().slabs_in_use, 0);
            let shared = Rc::clone(&heap);
            steady_launch(0, vec![1], from_ref(&heap)).run(move |_| {
                let exchange = Progress(shared.counter(Control::Growth)).exchange();
                shared.give_back(exchange, || true);
            });
            assert_eq!(heap.absent_slabs(0, plan.slabs), 0..plan.slabs);
        }
    });
}

#[test]
fn churn_is_sound_with_several_slots_to_a_class() {
    for_each_seed(4, |rng| {
        let geometry = Geometry::new(256 << 10, 257).unwrap();
        assert!(geometry.layout(0).slot_rows() > 1);
        let heaps = [ShadowHeap::new(plan_of(geometry))];
        let churn = Churn::random(rng, &heaps, 8);
        random_launch(rng, &heaps).run(move |thread| churn.run(thread));
        assert_eq!(heaps[0].check().live_chunks, 0);
    });
}

//! Committing memory as it is needed, and giving it back.

use std::{thread, time::Duration};

use warpslab::{Heap, Stream, internals::array};
use warpslab_device::kernels::calls::Calls;

use super::rig::{Call, Chunks, GIB, KIB, MIB, Rig};

tests![
    a_default_heap_commits_little_before_first_use,
    one_kernel_grows_a_heap_from_its_smallest_size,
    one_large_request_grows_the_heap_at_once,
    the_first_step_leaves_each_slot_slabs_of_its_own,
    strings_grow_a_default_heap_and_a_trim_returns_it,
    a_trim_keeps_only_the_granules_of_live_chunks,
    a_trim_waits_for_queued_kernels,
    a_run_of_slabs_spans_the_holes_that_a_trim_left,
    growth_ends_in_nulls_at_the_limit,
    a_filling_heap_grows_between_launches,
    growth_ahead_races_requests_trims_and_resets,
    a_stopped_host_thread_ends_in_nulls,
    a_heap_is_created_and_resized_after_kernels_have_run,
    resets_between_leaking_launches_spare_a_second_heap,
];

const LARGEST_GRANULE: u64 = 32 * MIB;

fn committed(heap: &Heap) -> u64 {
    heap.statistics().unwrap().committed_bytes
}

/// Queues a launch in which each thread calls `malloc`, and does not wait for it.
fn malloc_async<T>(
    rig: &Rig,
    heap: &Heap,
    (threads, size): (u64, u64),
    queue: impl FnOnce(&dyn Fn(&Stream)) -> T,
) -> Chunks {
    let heaps = rig.upload(&[heap.raw_ref()]);
    let calls = rig.upload(&[Call::Malloc(size).to_words()]);
    let chunks = rig.upload(&vec![0; threads as usize]);
    let workload = Calls { heaps: array(&heaps), calls: array(&calls), chunks: array(&chunks) };
    // SAFETY: the heap and arrays outlive the wait below.
    queue(&|stream| unsafe { rig.runner.run_async(stream, threads, workload) }.unwrap());
    rig.device.synchronize().unwrap();
    Chunks { addresses: chunks.to_vec().unwrap(), sizes: vec![size] }
}

fn a_default_heap_commits_little_before_first_use(rig: &Rig) {
    let heap = Heap::new(&rig.device).unwrap();
    heap.synchronize().unwrap();
    let statistics = heap.statistics().unwrap();
    let slab_bytes = statistics.committed_bytes - statistics.metadata_bytes;
    assert!((8 * MIB..=16 * MIB).contains(&slab_bytes), "{statistics}");
    assert!(heap.limit() > 16 * MIB && heap.limit() <= rig.device.facts().unwrap().total_bytes);
}

fn one_kernel_grows_a_heap_from_its_smallest_size(rig: &Rig) {
    let total = rig.scale(16 * GIB, 256 * MIB);
    let heap = Heap::new(&rig.device).unwrap();
    let chunks = rig.stamped(&heap, total / (4 * KIB), &[4 * KIB]);
    assert!(committed(&heap) >= total);
    rig.finish(&heap, &chunks);
}

fn one_large_request_grows_the_heap_at_once(rig: &Rig) {
    let size = rig.scale(4 * GIB + 16, 100 * MIB);
    let heap = Heap::new(&rig.device).unwrap();
    rig.finish(&heap, &rig.stamped(&heap, 1, &[size]));
}

/// A heap of 512 slabs has two slots to a class, and one of 4096 has sixteen.
fn the_first_step_leaves_each_slot_slabs_of_its_own(rig: &Rig) {
    for (limit, step) in [(GIB, 16 * MIB), (8 * GIB, 64 * MIB)] {
        let first_step = || {
            let heap = rig.growing_heap(limit);
            let before = committed(&heap);
            let chunks = rig.stamped(&heap, 8, &[2 * MIB]);
            let grown = committed(&heap) - before;
            rig.finish(&heap, &chunks);
            grown
        };
        // A busy driver makes the heap cut a step short, and never lengthens one.
        assert_eq!((0..10).map(|_| first_step()).find(|&grown| grown >= step), Some(step));
    }
}

fn strings_grow_a_default_heap_and_a_trim_returns_it(rig: &Rig) {
    let (strings, cap) = (rig.scale(10_000_000, 500_000), rig.scale(64 * MIB, 8 * MIB));
    let heap = Heap::builder(&rig.device).cache_cap(cap).build();
    let mut heap = heap.unwrap();
    for _ in 0..2 {
        let chunks = rig.stamped(&heap, strings, &[100]);
        let grown = committed(&heap);
        assert!(grown >= strings * 100);
        rig.assert_stamped(&chunks);
        rig.free(&heap, &chunks);

        // The heap may have begun to give memory back by itself.
        let returned = heap.trim().unwrap();
        rig.assert_empty(&heap);
        let statistics = heap.statistics().unwrap();
        assert!(statistics.committed_bytes <= grown - returned);
        let granule = (cap / 8).max(2 * MIB);
        assert!(
            statistics.committed_bytes <= cap + statistics.metadata_bytes + granule,
            "{statistics}"
        );
        assert!(statistics.cached_bytes <= cap);
    }
}

fn a_trim_keeps_only_the_granules_of_live_chunks(rig: &Rig) {
    let (spacing, regions) = (rig.scale(GIB, 128 * MIB), rig.scale(8, 3));
    let mut heap = Heap::builder(&rig.device).cache_cap(2 * MIB).build().unwrap();
    let mut chunks = rig.malloc(&heap, regions * spacing / (64 * KIB), &[64 * KIB]);
    chunks.addresses.sort_unstable();
    let is_kept = |index: usize| (index as u64 + 1).is_multiple_of(spacing / (64 * KIB));
    let kept = chunks.only(is_kept);
    rig.stamp(&kept);
    rig.free(&heap, &chunks.only(|index| !is_kept(index)));

    heap.trim().unwrap();
    let statistics = heap.statistics().unwrap();
    assert_eq!(statistics.live_chunks, regions);
    let bound = regions * LARGEST_GRANULE + statistics.metadata_bytes + 4 * MIB;
    assert!(statistics.committed_bytes <= bound, "{statistics}");

    let refill = rig.stamped(&heap, spacing / (16 * KIB), &[16 * KIB]);
    rig.assert_stamped(&refill);
    rig.free(&heap, &refill);
    rig.finish(&heap, &kept);
}

fn a_trim_waits_for_queued_kernels(rig: &Rig) {
    let mut heap = Heap::new(&rig.device).unwrap();
    let (heaps, calls) =
        (rig.upload(&[heap.raw_ref()]), rig.upload(&[Call::Malloc(KIB).to_words()]));
    let threads = rig.scale(1 << 20, 1 << 14);
    let results = rig.upload(&vec![0; threads]);
    let workload = Calls { heaps: array(&heaps), calls: array(&calls), chunks: array(&results) };
    let stream = Stream::new(&rig.device).unwrap();
    // SAFETY: the heap and arrays outlive the trim, which waits.
    unsafe { rig.runner.run_async(&stream, threads as u64, workload) }.unwrap();
    heap.trim().unwrap();

    let chunks = Chunks { addresses: results.to_vec().unwrap(), sizes: vec![KIB] };
    assert_eq!(chunks.nulls(), 0);
    rig.stamp(&chunks);
    rig.finish(&heap, &chunks);
}

fn a_run_of_slabs_spans_the_holes_that_a_trim_left(rig: &Rig) {
    let limit = 256 * MIB;
    let mut heap = Heap::builder(&rig.device).limit(limit).cache_cap(1).build().unwrap();
    let mut chunks = rig.malloc(&heap, heap.capacity(MIB), &[MIB]);
    chunks.addresses.sort_unstable();
    rig.free(&heap, &chunks.only(|index| index % 64 != 0));
    assert!(heap.trim().unwrap() > limit / 2);
    rig.free(&heap, &chunks.only(|index| index % 64 == 0));
    rig.finish(&heap, &rig.stamped(&heap, 1, &[limit / 10 * 9]));
}

fn growth_ends_in_nulls_at_the_limit(rig: &Rig) {
    let heap = rig.growing_heap(rig.scale(GIB, 64 * MIB));
    let capacity = heap.capacity(4 * KIB);
    let chunks = rig.try_malloc(&heap, capacity + 1000, &[4 * KIB]);
    assert_eq!(chunks.nulls(), 1000);
    let statistics = heap.statistics().unwrap();
    assert_eq!((statistics.failures, statistics.committed_bytes), (1000, heap.limit()));
    rig.free(&heap, &chunks);
    rig.assert_empty(&heap);
}

fn a_filling_heap_grows_between_launches(rig: &Rig) {
    let builder = Heap::builder(&rig.device).limit(256 * MIB);
    let heap = builder.growth_timeout(Duration::from_millis(1)).build().unwrap();
    for _ in 0..100 {
        heap.with_growth_stopped(|| rig.malloc(&heap, 1, &[2 * MIB]));
        heap.synchronize().unwrap();
    }
    assert!(committed(&heap) >= 200 * MIB);
}

/// Grants then come from two host threads, and one is often still waiting at the trim or reset.
fn growth_ahead_races_requests_trims_and_resets(rig: &Rig) {
    let mut heap = Heap::builder(&rig.device).limit(512 * MIB).cache_cap(1).build().unwrap();
    for round in 1..=12 {
        let chunks = thread::scope(|scope| {
            let launch = scope.spawn(|| rig.malloc(&heap, round * 50, &[300 * KIB, 16, 64 * KIB]));
            while !launch.is_finished() {
                heap.synchronize().unwrap();
            }
            launch.join().unwrap()
        });
        heap.synchronize().unwrap();
        if round % 3 == 0 {
            // SAFETY: nothing is running, and the chunks are forgotten.
            unsafe { heap.reset_async(&Stream::default_on(&rig.device)) }.unwrap();
        } else {
            rig.free(&heap, &chunks);
        }
        rig.assert_empty(&heap);
        heap.trim().unwrap();
        rig.assert_empty(&heap);
        assert_eq!(committed(&heap), 2 * MIB);
    }
}

fn a_stopped_host_thread_ends_in_nulls(rig: &Rig) {
    let builder = Heap::builder(&rig.device).growth_timeout(Duration::from_millis(100));
    let heap = builder.build().unwrap();
    let threads = rig.scale(1 << 20, 1 << 13);
    let chunks = heap.with_growth_stopped(|| rig.try_malloc(&heap, threads, &[4 * KIB]));
    assert!(chunks.nulls() as u64 >= threads - 16 * MIB / (4 * KIB));
    assert_eq!(heap.statistics().unwrap().failures, chunks.nulls() as u64);
    rig.free(&heap, &chunks);

    heap.synchronize().unwrap();
    rig.finish(&heap, &rig.stamped(&heap, 1 << 13, &[4 * KIB]));
}

fn a_heap_is_created_and_resized_after_kernels_have_run(rig: &Rig) {
    let first = rig.fixed_heap(2 * MIB);
    let earlier = rig.stamped(&first, 1000, &[KIB]);

    let mut second = rig.growing_heap(512 * MIB);
    let kept = rig.stamped(&second, 1000, &[KIB]);
    second.reserve(200 * MIB).unwrap();
    assert!(committed(&second) >= 200 * MIB);
    let large = second.with_growth_stopped(|| rig.stamped(&second, 1, &[100 * MIB]));
    rig.assert_stamped(&large);
    rig.free(&second, &large);
    second.trim().unwrap();
    assert!(committed(&second) < 100 * MIB);
    assert!(second.reserve(513 * MIB).is_err());

    rig.finish(&second, &kept);
    rig.finish(&first, &earlier);
}

fn resets_between_leaking_launches_spare_a_second_heap(rig: &Rig) {
    let bystander = rig.fixed_heap(8 * MIB);
    let data = rig.stamped(&bystander, 4096, &[KIB]);
    let stream = Stream::new(&rig.device).unwrap();
    for heap in [rig.fixed_heap(32 * MIB), rig.growing_heap(32 * MIB)] {
        let (launches, threads) = (rig.scale(1000, 20), 6144);
        let last = malloc_async(rig, &heap, (threads, 4000), |launch| {
            for _ in 0..launches {
                // SAFETY: only this stream uses the heap, and the leaked chunks are forgotten.
                unsafe { heap.reset_async(&stream) }.unwrap();
                launch(&stream);
            }
        });
        let statistics = heap.statistics().unwrap();
        assert_eq!((statistics.failures, statistics.live_chunks), (0, threads), "{statistics}");
        last.assert_aligned_and_disjoint();

        // Old contents must not pass for a zeroed bitmap after a reset.
        rig.write(&last, super::rig::Contents::Byte(0xff));
        // SAFETY: as above.
        unsafe { heap.reset_async(&stream) }.unwrap();
        stream.synchronize().unwrap();
        rig.finish(&heap, &rig.stamped(&heap, heap.capacity(512), &[512]));
    }
    rig.finish(&bystander, &data);
}

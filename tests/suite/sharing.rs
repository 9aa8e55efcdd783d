//! Heaps beside the device's other users: giving memory back, and taking no more than helps.

use std::{
    thread,
    time::{Duration, Instant},
};

use warpslab::{Error, FailureCause, Heap, Stream};
use warpslab_device::internals::LAYOUT_VERSION;

use super::rig::{Call, Chunks, GIB, KIB, MIB, Rig};

tests![
    a_quiet_heap_gives_back_by_itself_and_grows_again,
    what_was_reserved_or_is_live_stays,
    launches_and_resets_race_the_give_back,
    a_run_that_cannot_fit_takes_nothing,
    the_default_limit_is_the_whole_device,
    the_variable_fixes_a_heap,
    the_variables_set_the_reserve_and_the_growth_timeout,
    a_handle_of_another_version_is_refused_by_name,
];

const CAP: u64 = 8 * MIB;
const SIZES: [u64; 8] = [16, 48, 200, KIB, 3 * KIB, 9 * KIB, 40 * KIB, 0];

fn heap_with_small_cache(rig: &Rig) -> Heap {
    Heap::builder(&rig.device).limit(8 * GIB).cache_cap(CAP).build().unwrap()
}

/// The limit only ends a test that would otherwise hang.
fn wait_until_at_most(heap: &Heap, bytes: u64) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while heap.committed_bytes() > bytes {
        assert!(Instant::now() < deadline, "it keeps {}", heap.statistics().unwrap());
        thread::sleep(Duration::from_millis(5));
    }
}

fn a_quiet_heap_gives_back_by_itself_and_grows_again(rig: &Rig) {
    let heap = heap_with_small_cache(rig);
    let at_first = heap.committed_bytes();
    for sizes in [&SIZES[..], &[5 * MIB], &SIZES] {
        let threads = if sizes.len() == 1 { 30 } else { rig.scale(1 << 18, 1 << 14) };
        let chunks = rig.stamped(&heap, threads, sizes);
        assert!(heap.committed_bytes() > at_first + 100 * MIB);
        rig.finish(&heap, &chunks);

        wait_until_at_most(&heap, at_first + CAP);
        rig.assert_empty(&heap);
        let statistics = heap.statistics().unwrap();
        let held = statistics.used_slab_bytes + statistics.cached_bytes;
        assert!(held <= statistics.committed_bytes && statistics.frees == statistics.allocations);
        assert!(heap.check().unwrap().is_clean());
    }
}

fn what_was_reserved_or_is_live_stays(rig: &Rig) {
    let builder = Heap::builder(&rig.device).limit(GIB).cache_cap(CAP);
    let heap = builder.reserve(100 * MIB).build().unwrap();
    let mut chunks = heap.with_growth_stopped(|| rig.malloc(&heap, 90, &[MIB]));
    chunks.addresses.extend(rig.malloc(&heap, 300, &[MIB]).addresses);
    chunks.addresses.sort_unstable();
    let kept = chunks.only(|index| index == 389);
    rig.stamp(&kept);
    rig.free(&heap, &chunks.only(|index| index != 389));

    wait_until_at_most(&heap, 140 * MIB);
    assert!(heap.committed_bytes() >= 100 * MIB);
    rig.finish(&heap, &kept);
}

/// Each round starts as the heap begins to shrink, while most of its slabs are closed.
fn launches_and_resets_race_the_give_back(rig: &Rig) {
    let (mut heap, stream) = (heap_with_small_cache(rig), Stream::new(&rig.device).unwrap());
    let threads = rig.scale(1 << 19, 1 << 14);
    for round in 0..4 {
        let chunks = rig.stamped(&heap, threads, &SIZES);
        let grown = heap.committed_bytes();
        rig.finish(&heap, &chunks);
        let deadline = Instant::now() + Duration::from_secs(30);
        while heap.committed_bytes() >= grown {
            assert!(Instant::now() < deadline);
            thread::yield_now();
        }
        match round {
            // SAFETY: nothing is running, and no chunk is live.
            1 => unsafe { heap.reset_async(&stream) }.and_then(|()| stream.synchronize()).unwrap(),
            2 => drop(heap.trim().unwrap()),
            _ => {}
        }
    }
    rig.finish(&heap, &rig.stamped(&heap, threads, &SIZES));
}

fn a_run_that_cannot_fit_takes_nothing(rig: &Rig) {
    let heap = Heap::builder(&rig.device).limit(GIB).cache_cap(0).build().unwrap();
    let Chunks { mut addresses, sizes } = rig.malloc(&heap, 100, &[2 * MIB]);
    addresses.sort_unstable();
    rig.free(&heap, &Chunks { addresses: addresses[..99].to_vec(), sizes });
    let before = heap.committed_bytes();

    assert_eq!(rig.try_malloc(&heap, 1, &[900 * MIB]).nulls(), 1);
    assert_eq!(heap.committed_bytes(), before);
    assert_eq!(heap.exhaustion().unwrap().cause, FailureCause::Fragmented);
    rig.malloc(&heap, 1, &[600 * MIB]);
}

fn the_default_limit_is_the_whole_device(rig: &Rig) {
    let heap = Heap::new(&rig.device).unwrap();
    assert_eq!(heap.limit(), rig.device.facts().unwrap().total_bytes);
    heap.validate().unwrap();

    // Others hold some of the device, so it has no room for nearly all of the heap.
    let (before, slabs) = (heap.committed_bytes(), heap.capacity(2 * MIB));
    assert_eq!(rig.try_malloc(&heap, 1, &[slabs * 2 * MIB]).nulls(), 1);
    assert_eq!(heap.committed_bytes(), before);
    assert_eq!(heap.exhaustion().unwrap().cause, FailureCause::DeviceFull);
    rig.malloc(&heap, 20, &[2 * MIB]);
}

fn the_variable_fixes_a_heap(rig: &Rig) {
    rig.in_child(&[("WARPSLAB_FIXED", "1")], || {
        let error = Heap::new(&rig.device).unwrap_err();
        assert!(error.to_string().contains("WARPSLAB_HEAP_BYTES"), "{error}");
        assert_eq!(rig.growing_heap(200 * MIB).committed_bytes(), 200 * MIB);
    });
}

fn the_variables_set_the_reserve_and_the_growth_timeout(rig: &Rig) {
    let variables = [("WARPSLAB_RESERVE_BYTES", "100000000"), ("WARPSLAB_GROWTH_TIMEOUT_MS", "1")];
    let stderr = rig.in_child(&variables, || {
        let settings = warpslab::Settings::get();
        assert_eq!(settings.growth_timeout, Some(Duration::from_millis(1)));
        assert_eq!(rig.growing_heap(8 * MIB).committed_bytes(), 8 * MIB);
        let heap = rig.growing_heap(GIB);
        let nulls = heap.with_growth_stopped(|| rig.try_malloc(&heap, 100, &[2 * MIB]).nulls());
        assert!((40..=53).contains(&nulls), "{nulls}");
    });
    if let Some(report) = stderr {
        assert!(variables.iter().all(|(name, _)| report.contains(name)), "{report}");
    }
}

fn a_handle_of_another_version_is_refused_by_name(rig: &Rig) {
    let heap = rig.fixed_heap(MIB);
    let later = heap.raw_ref() + (1 << 57);
    let calls = [Call::Malloc(16), Call::Malloc(MIB / 2)];
    assert_eq!(rig.call_handles(&[later], &calls, &[0; 64]), [0; 64]);
    let Err(Error::InvalidArgument(message)) = heap.synchronize() else { panic!("no error") };
    assert!(message.contains(&format!("layout version {LAYOUT_VERSION}")), "{message}");
    heap.synchronize().unwrap();
    rig.assert_empty(&heap);
}

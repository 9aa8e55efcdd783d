//! A checked heap under correct use: the same promises, poison, and nothing reported.

use warpslab::{
    DeviceArena, Heap, Stream,
    internals::{churn::Churn, tape::Tape},
};

use super::rig::{Call, Chunks, Contents, KIB, MIB, Rig};

tests![
    chunks_keep_their_alignment_and_every_byte_is_usable,
    new_memory_is_poison_except_from_calloc,
    an_arena_is_poisoned_on_request,
    realloc_keeps_the_contents_and_poisons_the_rest,
    impossible_requests_give_null_and_count_once,
    freed_chunks_give_way_before_a_request_fails,
    lanes_of_one_warp_mix_checked_and_unchecked_heaps,
    churn_on_a_small_heap_reports_nothing,
    the_tape_needs_no_change,
    a_reset_forgets_the_freed_chunks_and_the_live_ones,
];

const POISON: Contents = Contents::Byte(0xff);

fn assert_clean(rig: &Rig, heap: &Heap) {
    let report = heap.check().unwrap();
    assert!(report.is_clean(), "{report}");
    rig.assert_empty(heap);
}

fn chunks_keep_their_alignment_and_every_byte_is_usable(rig: &Rig) {
    let heap = rig.checked_heap(64 * MIB);
    let powers = (7..=20).flat_map(|shift| [(1 << shift) - 1, 1 << shift, 3 << shift >> 1]);
    let sizes: Vec<u64> = (1..=100).chain(powers).collect();
    let chunks = rig.stamped(&heap, 2 * sizes.len() as u64, &sizes);
    let usable = rig.call(&[&heap], &[Call::UsableSize], &chunks.addresses);
    for ((address, size), usable) in chunks.live().zip(usable) {
        let alignment = (1 << size.trailing_zeros()).min(heap.slab_bytes());
        assert_eq!((address % alignment, usable), (0, size));
    }
    rig.finish(&heap, &chunks);

    let aligned = rig.call(&[&heap], &[Call::AlignedAlloc(4096, 10)], &[0; 50]);
    assert!(aligned.iter().all(|&address| address != 0 && address % 4096 == 0));
    assert_eq!(heap.check().unwrap().leaked_bytes, 500);
    rig.call(&[&heap], &[Call::Free], &aligned);
    assert_clean(rig, &heap);
}

fn new_memory_is_poison_except_from_calloc(rig: &Rig) {
    let heap = rig.checked_heap(16 * MIB);
    let sizes = [2, 13, 1000, 300 * KIB];
    for _ in 0..4 {
        let chunks = rig.malloc(&heap, 40, &sizes);
        assert!(rig.holds(&chunks, POISON));
        // SAFETY: the chunk is live, and has 13 bytes.
        let value = unsafe { rig.device.read::<f64>(chunks.addresses[1], 1) }.unwrap()[0];
        assert!(value.is_nan());
        rig.stamp(&chunks);
        rig.free(&heap, &chunks);

        let addresses = rig.call(&[&heap], &sizes.map(|size| Call::Calloc(size, 1)), &[0; 40]);
        let zeroed = Chunks { addresses, sizes: sizes.to_vec() };
        assert!(zeroed.nulls() == 0 && rig.holds(&zeroed, Contents::Byte(0)));
        rig.free(&heap, &zeroed);
    }
    assert_clean(rig, &heap);
}

fn an_arena_is_poisoned_on_request(rig: &Rig) {
    let mut arena = DeviceArena::new(&rig.device, 2 * MIB).unwrap().poisoned(true);
    for _ in 0..2 {
        let piece = Chunks { addresses: vec![arena.alloc(1001).unwrap()], sizes: vec![1001] };
        assert!(rig.holds(&piece, POISON));
        rig.stamp(&piece);
        let heap = Heap::builder(&rig.device).build_in(&arena, MIB).unwrap();
        rig.finish(&heap, &rig.stamped(&heap, heap.capacity(16), &[16]));
        rig.assert_stamped(&piece);
        drop(heap);
        arena.reset().unwrap();
    }
}

fn realloc_keeps_the_contents_and_poisons_the_rest(rig: &Rig) {
    let heap = rig.checked_heap(16 * MIB);
    for (old, new) in [(5, 21), (8, 9), (21, 5), (24, 16), (1001, 100 * KIB), (100 * KIB, 3)] {
        let chunks = rig.stamped(&heap, 33, &[old]);
        assert_eq!(rig.call_once(&heap, Call::Realloc(u64::MAX), chunks.addresses[0]), 0);
        let addresses = rig.call(&[&heap], &[Call::Realloc(new)], &chunks.addresses);
        let moved = Chunks { addresses, sizes: vec![old.min(new)] };
        assert_eq!(moved.nulls(), 0);
        rig.assert_stamped(&moved);
        // SAFETY: the chunk is live, and has `new` bytes.
        let bytes = unsafe { rig.device.read::<u8>(moved.addresses[0], new as usize) }.unwrap();
        assert!(bytes.iter().skip(old as usize).all(|&byte| byte == 0xff));
        assert_eq!(rig.call(&[&heap], &[Call::Realloc(0)], &moved.addresses), [0; 33]);
    }
    rig.call_once(&heap, Call::Free, rig.call_once(&heap, Call::Realloc(7), 0));
    assert_clean(rig, &heap);
}

fn impossible_requests_give_null_and_count_once(rig: &Rig) {
    let heap = rig.checked_heap(MIB);
    let sizes = [u64::MAX, u64::MAX - 39, u64::MAX - 4095, 1 << 63, MIB, 0];
    let mut calls = sizes.map(Call::Malloc).to_vec();
    calls.extend([
        Call::Calloc(1 << 32, 1 << 32),
        Call::AlignedAlloc(3, 3),
        Call::Free,
        Call::UsableSize,
    ]);
    assert_eq!(rig.call(&[&heap], &calls, &[0; 10]), [0; 10]);
    assert_eq!(heap.exhaustion().unwrap().failures, 7);
    assert_clean(rig, &heap);
}

fn freed_chunks_give_way_before_a_request_fails(rig: &Rig) {
    let builder = Heap::builder(&rig.device).limit(rig.scale(16 * MIB, 2 * MIB));
    let heap = builder.fixed().checked(true).build().unwrap();
    let sizes = [20, 20, 1000, heap.limit() / 10 * 9, 3000];
    for size in sizes {
        let chunks = rig.try_malloc(&heap, heap.capacity(size) + 1, &[size]);
        assert_eq!(chunks.nulls(), 1, "of {size} bytes");
        rig.free(&heap, &chunks);
    }
    let report = heap.exhaustion().unwrap();
    assert_eq!((report.failures, report.first_size), (sizes.len() as u64, 20));
    assert_clean(rig, &heap);
}

fn lanes_of_one_warp_mix_checked_and_unchecked_heaps(rig: &Rig) {
    let (checked, plain) = (rig.checked_heap(64 * MIB), rig.fixed_heap(64 * MIB));
    let (heaps, sizes) = ([&checked, &plain, &plain], [16, 100, 100, 48, 700]);
    let threads = rig.scale(90_000, 3000);
    let addresses = rig.call(&heaps, &sizes.map(Call::Malloc), &vec![0; threads]);
    let chunks = Chunks { addresses, sizes: sizes.to_vec() };
    chunks.assert_aligned_and_disjoint();
    rig.stamp(&chunks);
    assert_eq!((chunks.nulls(), checked.check().unwrap().leaked_chunks), (0, threads as u64 / 3));
    rig.assert_stamped(&chunks);
    rig.call(&heaps, &[Call::Free], &chunks.addresses);
    heaps.into_iter().for_each(|heap| assert_clean(rig, heap));
}

fn churn_on_a_small_heap_reports_nothing(rig: &Rig) {
    let threads = rig.scale(1 << 14, 1 << 9);
    for limit in [rig.scale(4 * MIB, 128 * KIB), 256 * MIB] {
        let heap = rig.checked_heap(limit);
        let churn = Churn::new(&rig.runner, &heap, threads, 4 * KIB).unwrap();
        churn.run(threads.into(), 16, 1).unwrap();
        let tallies = churn.finish().unwrap();
        assert!(tallies.faults == 0 && tallies.chunks > 0);
        assert_eq!(heap.statistics().unwrap().failures, tallies.nulls);
        assert_clean(rig, &heap);
    }
}

fn the_tape_needs_no_change(rig: &Rig) {
    let heap = Heap::builder(&rig.device).checked(true).build().unwrap();
    let threads = rig.scale(32768, 1024);
    let tape = Tape::new(&rig.runner, threads).unwrap();
    tape.run_on(&heap).unwrap();
    assert_eq!(tape.wrong_gradients().unwrap(), 0);
    assert_eq!(heap.statistics().unwrap().frees, 8 * u64::from(threads));
    assert_clean(rig, &heap);
}

fn a_reset_forgets_the_freed_chunks_and_the_live_ones(rig: &Rig) {
    let heap = rig.checked_heap(MIB);
    rig.free(&heap, &rig.malloc(&heap, 100, &[100]));
    rig.stamped(&heap, 10, &[100, 8 * KIB]);
    // SAFETY: nothing is using the heap.
    unsafe { heap.reset_async(&Stream::default_on(&rig.device)) }.unwrap();
    heap.synchronize().unwrap();
    rig.finish(&heap, &rig.stamped(&heap, heap.capacity(100), &[100]));
    assert_clean(rig, &heap);
}

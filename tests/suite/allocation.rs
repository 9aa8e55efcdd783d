//! What each call promises.

use warpslab::internals::{BLOCK_THREADS, churn::Churn, tape::Tape};
use warpslab_device::kernels::{scramble, stamp::Stamp};

use super::rig::{Call, Chunks, Contents, KIB, MIB, Rig};

tests![
    the_stamp_check_sees_one_changed_byte,
    every_size_is_aligned_and_usable,
    one_warp_mixes_lanes_sizes_and_heaps,
    one_warp_mixes_kinds_of_call,
    small_chunks_for_a_whole_grid_fit_in_8_mib,
    one_thread_of_each_block_fills_three_quarters_of_16_mib,
    the_host_copies_chunks_like_any_device_memory,
    a_freed_chunk_is_reused_while_its_neighbours_live,
    calloc_clears_dirty_memory,
    aligned_alloc_honours_every_alignment_up_to_a_slab,
    realloc_stays_in_place_while_the_size_fits,
    realloc_keeps_aligned_and_multi_slab_chunks_and_their_neighbours,
    a_failed_realloc_leaves_the_old_chunk_valid,
    impossible_requests_give_null,
    few_slabs_change_class_without_sharing_a_chunk,
    the_tape_gives_right_gradients_on_a_default_heap,
];

fn the_stamp_check_sees_one_changed_byte(rig: &Rig) {
    let heap = rig.fixed_heap(MIB);
    for offset in [0, 2500, 5002] {
        let chunks = rig.malloc(&heap, 3, &[5003]);
        rig.write(&chunks, Contents::Byte(7));
        assert!(rig.holds(&chunks, Contents::Byte(7)));
        // SAFETY: the byte is inside a live chunk.
        unsafe { rig.device.write(chunks.addresses[1] + offset, &[8u8]) }.unwrap();
        assert!(!rig.holds(&chunks, Contents::Byte(7)));
    }
}

fn every_size_is_aligned_and_usable(rig: &Rig) {
    let heap = rig.growing_heap(512 * MIB);
    let around_powers =
        (9..=22).flat_map(|log| [(1 << log) - 1, 1 << log, (1 << log) + 1, 3 << (log - 1)]);
    let sizes: Vec<u64> = (1..=300).chain(around_powers).collect();
    let mut chunks = rig.malloc(&heap, sizes.len() as u64, &sizes);
    let usable = rig.call(&[&heap], &[Call::UsableSize], &chunks.addresses);
    for ((address, size), &usable) in chunks.live().zip(&usable) {
        let alignment = (1 << size.trailing_zeros()).min(heap.slab_bytes());
        assert_eq!(address % alignment, 0, "{size} bytes at {address:#x}");
        assert!(usable >= size, "{usable} of {size} bytes are usable");
    }
    chunks.sizes = usable;
    chunks.assert_aligned_and_disjoint();
    rig.stamp(&chunks);
    rig.finish(&heap, &chunks);
    assert_eq!(rig.call_once(&heap, Call::UsableSize, 0), 0);
}

fn one_warp_mixes_lanes_sizes_and_heaps(rig: &Rig) {
    let heaps = [rig.fixed_heap(64 * MIB), rig.growing_heap(128 * MIB), rig.fixed_heap(48 * MIB)];
    let threads = rig.scale(32768, 4096);
    let choice =
        |thread: u64, salt: u64, count: u64| (scramble(thread << 8 | salt) % count) as usize;
    let heap_of: Vec<_> = (0..threads).map(|thread| &heaps[choice(thread, 0, 3)]).collect();
    let sizes: Vec<u64> = (0..threads)
        .map(|thread| [0, 0, 16, 16, 24, 64, 100, 256, 1000, 4096][choice(thread, 1, 10)])
        .collect();
    let call = |&size| if size == 0 { Call::Skip } else { Call::Malloc(size) };
    let calls: Vec<_> = sizes.iter().map(call).collect();

    let addresses = rig.call(&heap_of, &calls, &vec![0; threads as usize]);
    for ((&address, &size), heap) in addresses.iter().zip(&sizes).zip(&heap_of) {
        assert_eq!(heap.contains(address), size != 0, "{size} bytes at {address:#x}");
    }
    let chunks = Chunks { addresses, sizes };
    chunks.assert_aligned_and_disjoint();
    rig.stamp(&chunks);
    rig.assert_stamped(&chunks);
    rig.call(&heap_of, &[Call::Free], &chunks.addresses);
    heaps.iter().for_each(|heap| rig.assert_empty(heap));
}

fn one_warp_mixes_kinds_of_call(rig: &Rig) {
    let heap = rig.growing_heap(256 * MIB);
    let threads = rig.scale(6 * 8192, 6 * 256);
    let before = rig.stamped(&heap, threads, &[48, 48, 48, 0, 0, 0]);
    let calls = [
        Call::Free,
        Call::Realloc(200),
        Call::Skip,
        Call::Malloc(48),
        Call::Calloc(3, 16),
        Call::AlignedAlloc(256, 48),
    ];
    let after = Chunks {
        addresses: rig.call(&[&heap], &calls, &before.addresses),
        sizes: vec![48, 200, 48, 48, 48, 48],
    };
    assert_eq!(after.nulls() as u64, threads / 6);
    after.assert_aligned_and_disjoint();
    let mut kept = after.only(|thread| matches!(thread % 6, 1 | 2));
    kept.sizes = vec![48];
    rig.assert_stamped(&kept);
    assert!(rig.holds(&after.only(|thread| thread % 6 == 4), Contents::Byte(0)));
    rig.free(&heap, &after);
    rig.assert_empty(&heap);
}

fn small_chunks_for_a_whole_grid_fit_in_8_mib(rig: &Rig) {
    for heap in [rig.fixed_heap(8 * MIB), rig.growing_heap(8 * MIB)] {
        let chunks = rig.stamped(&heap, 262_144, &[16]);
        assert!(heap.statistics().unwrap().committed_bytes <= 8 * MIB);
        rig.finish(&heap, &chunks);
    }
}

fn one_thread_of_each_block_fills_three_quarters_of_16_mib(rig: &Rig) {
    let block = rig.scale(BLOCK_THREADS as usize, 1);
    let (mut sizes, mut total) = (Vec::new(), 0);
    while total < 12_000_000 {
        let size = 32 + scramble(total) % (4096 - 32 + 1);
        sizes.push(size);
        sizes.resize(sizes.len() + block - 1, 0);
        total += size;
    }
    for heap in [rig.fixed_heap(16 * MIB), rig.growing_heap(16 * MIB)] {
        rig.finish(&heap, &rig.stamped(&heap, sizes.len() as u64, &sizes));
    }
}

fn the_host_copies_chunks_like_any_device_memory(rig: &Rig) {
    for heap in [rig.fixed_heap(64 * MIB), rig.growing_heap(64 * MIB)] {
        // The last size spans several of a growing heap's mappings.
        let chunks = rig.malloc(&heap, 4, &[1, 100, 4096, 5 * MIB + 3]);
        rig.write(&chunks, Contents::OwnersFrom(70));
        for (owner, (address, size)) in (70..).zip(chunks.live()) {
            // SAFETY: the chunk is live, and no kernel is running.
            let copy: Vec<u8> = unsafe { rig.device.read(address, size as usize) }.unwrap();
            let stamp = Stamp::of_owner(owner);
            assert!(copy.into_iter().eq((0..size).map(|offset| stamp.byte(offset))));
        }
    }
}

fn a_freed_chunk_is_reused_while_its_neighbours_live(rig: &Rig) {
    let heap = rig.fixed_heap(4 * MIB);
    let all = rig.stamped(&heap, heap.capacity(256), &[256]);
    let freed = all.only(|thread| thread % 2 == 0);
    rig.free(&heap, &freed);
    let again = rig.malloc(&heap, freed.live().count() as u64, &[256]);
    rig.write(&again, Contents::Byte(0xff));
    rig.free(&heap, &again);
    rig.finish(&heap, &all.only(|thread| thread % 2 == 1));
}

fn calloc_clears_dirty_memory(rig: &Rig) {
    let heap = rig.fixed_heap(4 * MIB);
    let slab = heap.slab_bytes();
    for size in [24, 1000, 3 * slab + 8] {
        let dirty = rig.malloc(&heap, heap.capacity(slab), &[slab]);
        rig.write(&dirty, Contents::Byte(0xff));
        rig.free(&heap, &dirty);
        let threads = vec![0; heap.capacity(size) as usize / 2];
        let cleared = Chunks {
            addresses: rig.call(&[&heap], &[Call::Calloc(size / 8, 8)], &threads),
            sizes: vec![size],
        };
        assert_eq!(cleared.nulls(), 0);
        assert!(rig.holds(&cleared, Contents::Byte(0)));
        rig.free(&heap, &cleared);
    }
    rig.assert_empty(&heap);
}

fn aligned_alloc_honours_every_alignment_up_to_a_slab(rig: &Rig) {
    let heap = rig.growing_heap(256 * MIB);
    let alignments = (0..=heap.slab_bytes().ilog2()).map(|log| 1 << log);
    let requests: Vec<(u64, u64)> = alignments
        .flat_map(|alignment| [1, 48, alignment + 1, 3 * alignment].map(|size| (alignment, size)))
        .collect();
    let calls: Vec<_> = requests.iter().map(|&(to, size)| Call::AlignedAlloc(to, size)).collect();
    let chunks = Chunks {
        addresses: rig.call(&[&heap], &calls, &vec![0; calls.len()]),
        sizes: requests.iter().map(|&(_, size)| size).collect(),
    };
    for (&address, request) in chunks.addresses.iter().zip(requests) {
        assert!(address != 0 && address % request.0 == 0, "{request:?} gave {address:#x}");
    }
    chunks.assert_aligned_and_disjoint();
    rig.stamp(&chunks);
    rig.finish(&heap, &chunks);
}

fn realloc_stays_in_place_while_the_size_fits(rig: &Rig) {
    let heap = rig.fixed_heap(16 * MIB);
    for size in [20, 1000, 2 * heap.slab_bytes() + 1] {
        let chunk = rig.call_once(&heap, Call::Realloc(size), 0);
        let usable = rig.call_once(&heap, Call::UsableSize, chunk);
        assert!(usable >= size);
        assert_eq!(rig.call_once(&heap, Call::Realloc(usable), chunk), chunk);
        assert_eq!(rig.call_once(&heap, Call::Realloc(0), chunk), 0);
    }
    rig.assert_empty(&heap);
}

fn realloc_keeps_aligned_and_multi_slab_chunks_and_their_neighbours(rig: &Rig) {
    let heap = rig.fixed_heap(64 * MIB);
    let slab = heap.slab_bytes();
    let resizings = [
        (Call::AlignedAlloc(4096, 100), 100, 10_000),
        (Call::AlignedAlloc(slab, 100), 100, slab + 1),
        (Call::Malloc(2 * slab + 5), 2 * slab + 5, 5 * slab),
        (Call::Malloc(3 * slab), 3 * slab, slab + 1),
        (Call::Malloc(3 * slab), 3 * slab, 40),
    ];
    for (first_call, old_size, new_size) in resizings {
        let mut chunks =
            Chunks { addresses: rig.call(&[&heap], &[first_call], &[0; 6]), sizes: vec![old_size] };
        rig.stamp(&chunks);
        let calls = [Call::Skip, Call::Realloc(new_size)];
        chunks.addresses = rig.call(&[&heap], &calls, &chunks.addresses);
        assert_eq!(chunks.nulls(), 0, "{first_call:?} to {new_size}");
        chunks.sizes = vec![old_size, old_size.min(new_size)];
        rig.assert_stamped(&chunks);

        chunks.sizes = vec![old_size, new_size];
        chunks.assert_aligned_and_disjoint();
        let resized = chunks.only(|thread| thread % 2 == 1);
        rig.write(&resized, Contents::Byte(0xff));
        rig.free(&heap, &resized);
        rig.finish(&heap, &chunks.only(|thread| thread % 2 == 0));
    }
}

fn a_failed_realloc_leaves_the_old_chunk_valid(rig: &Rig) {
    let heap = rig.fixed_heap(4 * MIB);
    let chunks = rig.stamped(&heap, 2, &[100, 2 * MIB]);
    for size in [4 * MIB, u64::MAX - 7, u64::MAX] {
        assert_eq!(rig.call(&[&heap], &[Call::Realloc(size)], &chunks.addresses), [0, 0]);
    }
    assert_eq!(heap.statistics().unwrap().live_chunks, 2);
    rig.finish(&heap, &chunks);
}

fn impossible_requests_give_null(rig: &Rig) {
    for heap in [rig.fixed_heap(4 * MIB), rig.growing_heap(4 * MIB)] {
        let slab = heap.slab_bytes();
        let huge = [
            4 * MIB + 1,
            (1 << 32) + 16,
            slab << 32,
            1 << 63,
            u64::MAX - slab,
            u64::MAX - 15,
            u64::MAX,
        ];
        let mut calls = vec![
            Call::Malloc(0),
            Call::Calloc(0, 8),
            Call::Calloc(1 << 32, 1 << 32),
            Call::Calloc((1 << 60) + 1, 16),
            Call::AlignedAlloc(0, 16),
            Call::AlignedAlloc(48, 48),
            Call::AlignedAlloc(2 * slab, 16),
            Call::AlignedAlloc(1 << 63, 16),
            Call::AlignedAlloc(64, 0),
        ];
        for size in huge {
            calls.extend([
                Call::Malloc(size),
                Call::Calloc(1, size),
                Call::AlignedAlloc(4096, size),
            ]);
        }
        let results = rig.call(&[&heap], &calls, &vec![1; calls.len()]);
        for (call, result) in calls.iter().zip(results) {
            assert_eq!(result, 0, "{call:?}");
        }
        rig.finish(&heap, &rig.stamped(&heap, 100, &[KIB]));
    }
}

fn few_slabs_change_class_without_sharing_a_chunk(rig: &Rig) {
    for slabs in 2..=4 {
        let heap = rig.heap_of_slabs(slabs);
        // Every slab that is taken either has its bitmap zeroed or skips that.
        let class_changes = || heap.statistics().map(|s| s.zeroings + s.zeroings_skipped).unwrap();
        // How many a run makes depends on its timing.
        for seed in (slabs..).take(10).take_while(|_| class_changes() <= 200) {
            // Each starts on an empty heap, since chunks left in the slots could hold every slab.
            let loads = [rig.scale((2048, 100), (64, 200)), (8, rig.scale(2000, 500))];
            for (threads, rounds) in loads {
                let churn = Churn::new(&rig.runner, &heap, 4, heap.slab_bytes()).unwrap();
                churn.run(threads, rounds, seed).unwrap();
                assert_eq!(churn.finish().unwrap().faults, 0);
            }
        }
        assert!(class_changes() > 200, "{}", heap.statistics().unwrap());
        rig.assert_empty(&heap);
    }
}

fn the_tape_gives_right_gradients_on_a_default_heap(rig: &Rig) {
    let heap = warpslab::Heap::new(&rig.device).unwrap();
    let threads = rig.scale(32768, 4096);
    let tape = Tape::new(&rig.runner, threads).unwrap();
    assert_eq!(tape.wrong_gradients().unwrap(), threads as usize);
    tape.run_on(&heap).unwrap();
    assert_eq!(tape.wrong_gradients().unwrap(), 0);
    rig.assert_empty(&heap);
}

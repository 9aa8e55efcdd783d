//! Heaps at and past their limit.

use warpslab::{Error, Heap};

use super::rig::{Chunks, Contents, GIB, KIB, MIB, Rig};

tests![
    a_full_heap_refuses_a_whole_grid_and_then_recovers,
    a_heap_holds_exactly_what_it_says,
    each_size_in_turn_gets_the_whole_heap,
    a_request_without_room_borrows_from_a_larger_class_that_aligns_it,
    the_smallest_heap_works,
    a_heap_larger_than_the_device_is_refused_with_both_figures,
    a_heap_too_small_for_a_slab_is_refused,
    zeroing_is_skipped_only_where_the_old_bitmap_covers_the_new,
];

fn a_full_heap_refuses_a_whole_grid_and_then_recovers(rig: &Rig) {
    for heap in [rig.fixed_heap(8 * MIB), rig.growing_heap(8 * MIB)] {
        let all = rig.stamped(&heap, heap.capacity(KIB), &[KIB]);
        let threads = rig.scale(1 << 20, 1 << 12);
        let refused = rig.try_malloc(&heap, threads, &[KIB, 16, 5000, MIB]);
        assert_eq!(refused.nulls() as u64, threads);
        assert_eq!(heap.statistics().unwrap().failures, threads);
        rig.finish(&heap, &all);
        rig.finish(&heap, &rig.stamped(&heap, 1000, &[KIB, 16, 5000]));
    }
}

fn a_heap_holds_exactly_what_it_says(rig: &Rig) {
    let limit = rig.scale(GIB, 32 * MIB);
    for heap in [rig.fixed_heap(limit), rig.growing_heap(limit), rig.fixed_heap(8 * MIB)] {
        let capacity = heap.capacity(8 * KIB);
        assert!(capacity * 8 * KIB > heap.limit() / 10 * 8, "{capacity} chunks");
        for _ in 0..2 {
            let all = rig.stamped(&heap, capacity, &[8 * KIB]);
            assert_eq!(rig.try_malloc(&heap, 1, &[8 * KIB]).nulls(), 1);
            rig.finish(&heap, &all);
        }
    }
}

fn each_size_in_turn_gets_the_whole_heap(rig: &Rig) {
    let limit = rig.scale(128 * MIB, 8 * MIB);
    for heap in [rig.fixed_heap(limit), rig.growing_heap(limit)] {
        for size in [16, 64 * KIB, limit / 10 * 9] {
            let capacity = heap.capacity(size);
            assert!(capacity * size >= limit / 10 * 9, "{capacity} chunks of {size}");
            rig.finish(&heap, &rig.stamped(&heap, capacity, &[size]));
        }
    }
}

fn a_request_without_room_borrows_from_a_larger_class_that_aligns_it(rig: &Rig) {
    for heap in [rig.fixed_heap(8 * MIB), rig.growing_heap(8 * MIB)] {
        let all = rig.stamped(&heap, heap.capacity(768), &[768]);
        let mut by_address = all.addresses.clone();
        by_address.sort_unstable();
        let all = Chunks { addresses: by_address, ..all };
        let (kept, freed) = (all.only(|chunk| chunk % 2 == 0), all.only(|chunk| chunk % 2 == 1));
        rig.free(&heap, &freed);
        let holes = freed.live().count();
        assert_eq!(rig.try_malloc(&heap, 100, &[512, KIB]).nulls(), 100);

        let borrowed = rig.try_malloc(&heap, holes as u64 / 2, &[16, 256, 700]);
        assert_eq!(borrowed.nulls(), 0);
        assert!(borrowed.live().all(|(address, _)| freed.addresses.contains(&address)));
        assert_eq!(heap.statistics().unwrap().failures, 100);
        rig.stamp(&kept);
        rig.write(&borrowed, Contents::Byte(0xff));
        rig.free(&heap, &borrowed);
        rig.finish(&heap, &kept);
    }
}

fn the_smallest_heap_works(rig: &Rig) {
    for heap in [rig.fixed_heap(MIB), rig.growing_heap(MIB)] {
        assert!(heap.capacity(64) * 64 > MIB / 4 * 3);
        rig.finish(&heap, &rig.stamped(&heap, heap.capacity(64), &[64]));
    }
}

fn a_heap_larger_than_the_device_is_refused_with_both_figures(rig: &Rig) {
    let total = rig.device.facts().unwrap().total_bytes;
    for limit in [total + 1, u64::MAX] {
        let builder = Heap::builder(&rig.device).limit(limit);
        for error in [builder.clone().build(), builder.fixed().build()].map(Result::unwrap_err) {
            let Error::OutOfMemory { needed, available, .. } = error else {
                panic!("{error}");
            };
            assert!(needed == limit && available <= total);
            let message = error.to_string();
            assert!([needed, available].iter().all(|figure| message.contains(&figure.to_string())));
        }
    }
}

fn a_heap_too_small_for_a_slab_is_refused(rig: &Rig) {
    for limit in [0, 1, 4096] {
        let error = Heap::builder(&rig.device).limit(limit).build().unwrap_err();
        assert!(error.to_string().contains("too small"), "{error}");
    }
}

/// Every chunk is filled with ones before it is freed, so a bitmap that wrongly stays unzeroed
/// looks full and the next fill comes up short.
fn zeroing_is_skipped_only_where_the_old_bitmap_covers_the_new(rig: &Rig) {
    let slabs = rig.scale(256, 8);
    let heap = rig.heap_of_slabs(slabs);
    let fill = |size| {
        let before = heap.statistics().unwrap();
        let all = rig.malloc(&heap, heap.capacity(size), &[size]);
        rig.write(&all, Contents::Byte(0xff));
        let after = heap.statistics().unwrap();
        assert!(rig.holds(&all, Contents::Byte(0xff)));
        rig.free(&heap, &all);
        rig.assert_empty(&heap);
        (after.zeroings - before.zeroings, after.zeroings_skipped - before.zeroings_skipped)
    };
    fill(16);
    let (zeroed, skipped) = fill(64);
    assert!(zeroed == 0 && skipped >= slabs, "larger: {zeroed} zeroed, {skipped} skipped");
    let (zeroed, _) = fill(64);
    assert_eq!(zeroed, 0, "equal");
    let (zeroed, _) = fill(16);
    assert_eq!(zeroed, slabs, "smaller");
    // SAFETY: only this thread uses the heap.
    unsafe { heap.forget_zeroed_bitmaps() }.unwrap();
    let (zeroed, _) = fill(64);
    assert_eq!(zeroed, slabs, "larger, but forgotten");
    fill(heap.slab_bytes());
    let (zeroed, _) = fill(64);
    assert_eq!(zeroed, slabs, "after chunks that cover whole slabs");
}

//! Tests that take or measure all of a card's memory, and so run only with
//! `WARPSLAB_TEST_WHOLE_CARD` set.

use warpslab::{DeviceBuffer, FailureCause, Heap};

use super::rig::{GIB, MIB, Rig};

tests![
    growth_to_the_cards_limit_ends_in_nulls_and_a_report,
    a_heap_whose_card_fills_up_says_so_and_recovers,
    trim_and_drop_give_memory_back_to_the_driver
];

/// Asks for more than the card has, in chunks of 1 MiB, and gives the cause of the nulls.
fn overfill(rig: &Rig, heap: &Heap, bytes: u64) -> FailureCause {
    let chunks = rig.try_malloc(heap, bytes / MIB, &[MIB]);
    let report = heap.exhaustion().unwrap();
    println!("{report}");
    assert_eq!((report.failures, report.suggested_bytes), (chunks.nulls() as u64, None));
    rig.free(heap, &chunks);
    rig.assert_empty(heap);
    report.cause
}

fn growth_to_the_cards_limit_ends_in_nulls_and_a_report(rig: &Rig) {
    let heap = Heap::new(&rig.device).unwrap();
    let cause = overfill(rig, &heap, rig.device.facts().unwrap().total_bytes);
    assert!(matches!(cause, FailureCause::Full | FailureCause::DeviceFull), "{cause:?}");
    assert!(heap.committed_bytes() > heap.limit() / 100 * 95);
}

fn a_heap_whose_card_fills_up_says_so_and_recovers(rig: &Rig) {
    let heap = Heap::new(&rig.device).unwrap();
    let ballast = rig.device.facts().unwrap().free_bytes - GIB;
    let ballast = DeviceBuffer::<u8>::zeroed(&rig.device, ballast as usize).unwrap();
    assert_eq!(overfill(rig, &heap, 2 * GIB), FailureCause::DeviceFull);

    drop(ballast);
    rig.malloc(&heap, 2 * GIB / MIB, &[MIB]);
}

fn trim_and_drop_give_memory_back_to_the_driver(rig: &Rig) {
    let free = || rig.device.facts().unwrap().free_bytes;
    let mut heap = Heap::new(&rig.device).unwrap();
    let fixed = rig.fixed_heap(2 * GIB);
    heap.reserve(2 * GIB).unwrap();
    let at_first = free();
    heap.trim().unwrap();
    let after_trim = free();
    drop(fixed);
    assert!(after_trim > at_first + GIB && free() > after_trim + GIB);
}

//! Checked heaps, whose lanes part and meet again inside one call.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use warpslab_device::internals::RawHeap;
use warpslab_device::internals::metadata::Control;
use warpslab_device::internals::quarantine::Quarantine;

use crate::machine::{Sim, lane};
use crate::programs::{random_launch, random_size, steady_launch};
use crate::seeds::for_each_seed;
use crate::shadow::{Plan, ShadowHeap};

/// A checked view of a heap that is yet unused. Its quarantine lies in the spare mailbox.
fn checked_view(heap: &ShadowHeap) -> RawHeap<Sim> {
    let quarantine = Quarantine::for_heap(64 << 10).at(heap.mailbox() as u64 + 1024);
    // SAFETY: the word is metadata of a heap at rest, which outlives the launches on the view.
    unsafe {
        (heap.layout.control(Control::Quarantine).get() as *mut u64).write(quarantine.0);
        RawHeap::new(heap.layout.with_checks(true))
    }
}

#[test]
fn lanes_mix_checked_and_unchecked_heaps_and_wrong_frees() {
    let mut nulls = 0;
    let complete = for_each_seed(100, |rng| {
        let plan = Plan {
            slab_bytes: 512,
            slabs: rng.u32(2..12),
            cache_slabs: 2,
            bitmaps_in_slabs: false,
        };
        let heaps = [plan; 2].map(ShadowHeap::new);
        let (checked, plain) = (checked_view(&heaps[0]), Rc::clone(&heaps[1]));
        let (wrong_frees, seed) = (Rc::new(Cell::new(0)), rng.u64(..));
        let tally = Rc::clone(&wrong_frees);
        // SAFETY: a checked heap takes any pointer.
        let free = move |chunk| lane::call("free", || unsafe { checked.free(chunk) });

        random_launch(rng, &heaps).run(move |thread| {
            let rng = &mut Rng::with_seed(seed ^ thread.index() as u64);
            for _ in 0..3 {
                let size = random_size(rng, 300);
                if rng.u8(..4) == 0 {
                    plain.free(plain.malloc(size));
                    continue;
                }
                let chunk = lane::call("malloc", || checked.malloc(size));
                if !chunk.is_null() && rng.bool() {
                    free(chunk.wrapping_add(1));
                    tally.set(tally.get() + 1);
                }
                free(chunk);
            }
        });
        nulls += heaps[0].counter(Control::Failures);
        // A request that cannot succeed empties the quarantine.
        steady_launch(0, vec![1], &heaps).run(move |_| {
            assert!(lane::call("malloc", || checked.malloc(1 << 20)).is_null());
        });
        // A chunk with two owners would show as a further misuse.
        assert_eq!(heaps[0].counter(Control::Misuses), wrong_frees.get());
        assert_eq!(heaps[0].validate(|_, word| word).unwrap().live_chunks, 0);
        assert_eq!(heaps[1].check().live_chunks, 0);
    });
    assert!(!complete || nulls > 100, "only {nulls} requests got null");
}

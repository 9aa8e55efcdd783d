//! The validator names each kind of damage, and survives any.

use std::collections::HashSet;
use std::rc::Rc;
use std::slice::from_ref;

use warpslab::internals::leases::slots;
use warpslab_device::internals::class::Class;
use warpslab_device::internals::metadata::{Control, Entry, Header, WHOLE_SLABS};
use warpslab_device::internals::stack::END;

use crate::programs::steady_launch;
use crate::shadow::{Plan, ShadowHeap};

const SLAB: usize = 32 << 10;
/// The slabs of [`varied_heap`].
const SMALL: u32 = 0;
const LARGE: u32 = 1;
const RUN: u32 = 2;
const CACHED: u32 = 4;
const POOLED: u32 = 5;

/// The address of a word, what becomes of its value, and what the validator must say.
type Damage<'a> = (usize, &'a dyn Fn(u64) -> u64, &'a str);

/// A slab with each kind of bitmap, a run of two, a cached slab with a bitmap, and the pool.
fn varied_heap() -> Rc<ShadowHeap> {
    let plan = Plan { slab_bytes: SLAB, slabs: 8, cache_slabs: 2, bitmaps_in_slabs: false };
    let heap = ShadowHeap::new(plan);
    let shared = Rc::clone(&heap);
    steady_launch(0, vec![1], from_ref(&heap)).run(move |_| {
        for (size, slab) in [(16, SMALL), (1024, LARGE), (2 * SLAB, RUN)] {
            assert_eq!(shared.layout.locate(shared.malloc(size).unwrap().address).unwrap().0, slab);
        }
        let chunks: Vec<_> = (0..shared.chunks_per_slab(32)).map(|_| shared.malloc(32)).collect();
        chunks.into_iter().for_each(|chunk| shared.free(chunk));
    });
    heap
}

#[test]
fn each_kind_of_damage_is_named() {
    let heap = varied_heap();
    assert_eq!(heap.check().cached_slabs, 1);
    let layout = heap.layout;
    let state = |slab| layout.entry(slab, Entry::State).get();
    let last_word = |slab| layout.slab_start(slab + 1) - 8;
    let table_bitmap = |slab| layout.bitmap_end(slab, Class(50).shape(15, 8)) - 8;
    let control = |word| layout.control(word).get();
    let [vacant, filled] = layout.cache_heads(0).map(|head| head.get());
    let slot = |class, level| layout.slot(Class(class), 0, level).get();
    let epoch = heap.counter(Control::Epoch);

    let damages: [Damage; _] = [
        (state(SMALL), &|word| word + 1, "counts 2 live chunks of 16 bytes"),
        (state(SMALL), &|word| word >> 32 << 32, "counts 0 chunks of 16 bytes"),
        (table_bitmap(LARGE), &|word| word ^ 1 << 31, "but its bitmap has"),
        (last_word(CACHED), &|word| word ^ 1, "wrongly taken to have a bitmap"),
        (slot(0, 0), &|word| word + (1 << 8), "which is not as it says"),
        (slot(3, 0), &|_| 1 << 40, "waits for its fetcher"),
        (layout.header(Class(0), Header::Depth).get(), &|_| 0, "no search would find"),
        (layout.summary_word(WHOLE_SLABS, 0).get(), &|_| 0, "hides the slabs from 0"),
        (control(Control::Gate), &|word| word + 1, "a request is still under way"),
        (state(CACHED), &|word| word + 1, "is Unused, but its state"),
        (layout.descriptor(LARGE).get(), &|word| word + 1, "but its descriptor"),
        (layout.descriptor(RUN).get(), &|_| 3 << 32, "inside a run"),
        (layout.descriptor(RUN).get(), &|_| 1 << 32, "starts a run of 0 slabs"),
        (layout.set_word(WHOLE_SLABS, 0).get(), &|bits| bits & (bits - 1), "counts 2 slabs"),
        (layout.entry(0, Entry::CacheValue).get(), &|_| POOLED.into(), "or the pool 0 times"),
        (layout.entry(0, Entry::CacheValue).get(), &|_| SMALL.into(), "or the pool 1 times"),
        (filled, &|_| END.into(), "1 cache nodes are on no list"),
        (vacant, &|_| 0, "listed twice"),
        (control(Control::CachedSlabs), &|_| 0, "CachedSlabs is 0"),
        (control(Control::SlabsInUse), &|_| 1, "SlabsInUse is 1"),
        (control(Control::Epoch), &|word| word + 1, "still under way"),
        (
            layout.header(Class(3), Header::Refusal).get(),
            &|_| epoch | 1,
            "although slots may have room",
        ),
    ];
    for (damaged, damage, named) in damages {
        let result = heap.validate(|at, word| if at == damaged { damage(word) } else { word });
        let message = result.expect_err(named).to_string();
        assert!(message.contains(named), "{message:?} does not say {named:?}");
    }
}

#[test]
fn a_roomy_slab_that_is_not_listed_is_named() {
    let heap = varied_heap();
    let hidden =
        [heap.layout.set_word(Class(0), SMALL), heap.layout.header(Class(0), Header::SetLen)];
    let result =
        heap.validate(|at, word| if hidden.iter().any(|hint| hint.get() == at) { 0 } else { word });
    assert!(result.unwrap_err().to_string().contains("but is not listed"));
}

#[test]
fn no_damage_makes_it_panic_or_read_outside_the_heap() {
    let heap = varied_heap();
    let metadata = heap.mapped()[0].start..heap.layout.base();
    let mut found = 0;
    // The further levels are many, and all alike.
    let skipped: HashSet<_> =
        slots(heap.layout).filter(|slot| slot.1 > 0).map(|slot| slot.2.get()).collect();
    for damaged in metadata.step_by(8).filter(|at| !skipped.contains(at)) {
        for bits in [1, 1 << 19, 1 << 40, 1 << 63, u64::MAX] {
            let result = heap.validate(|at, word| if at == damaged { word ^ bits } else { word });
            found += u32::from(result.is_err());
        }
    }
    assert!(found > 500, "only {found} damages were found");
}

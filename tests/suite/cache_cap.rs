//! The slab cache's bound, and the variables that set it and the heap's limit.

use warpslab::{Heap, HeapBuilder, Settings};

use super::rig::{KIB, MIB, Rig};

tests![
    the_variable_caps_the_cache,
    a_cap_of_zero_caches_every_slab,
    a_cap_with_a_unit_is_ignored_with_a_warning,
    a_cap_with_a_sign_is_ignored_with_a_warning,
    an_overflowing_cap_is_ignored_with_a_warning,
    the_largest_cap_does_not_overflow,
    the_builder_overrides_the_variables,
    the_variable_limits_a_default_heap,
    cached_slabs_are_reused,
];

const CAP: &str = "WARPSLAB_CACHE_CAP_BYTES";
const LIMIT: &str = "WARPSLAB_HEAP_BYTES";
const SLAB: u64 = 64 * KIB;

/// Frees 8 MiB of a heap with 64 KiB slabs, and gives the bytes cached before and after a trim.
fn cached_after_returning_8_mib(rig: &Rig, builder: HeapBuilder) -> [u64; 2] {
    let mut heap = builder.limit(16 * MIB).build().unwrap();
    assert_eq!(heap.slab_bytes(), SLAB);
    rig.free(&heap, &rig.malloc(&heap, 8 * MIB / (4 * KIB), &[4 * KIB]));
    let statistics = heap.statistics().unwrap();
    assert!(statistics.cached_bytes <= statistics.cache_cap_bytes);

    heap.trim().unwrap();
    let trimmed = heap.statistics().unwrap();
    let bound = trimmed.used_slab_bytes + trimmed.cache_cap_bytes + trimmed.metadata_bytes;
    assert!(trimmed.committed_bytes <= bound.next_multiple_of(2 * MIB), "{trimmed}");
    assert!(trimmed.cached_bytes >= statistics.cached_bytes);
    [statistics.cached_bytes, trimmed.cached_bytes]
}

fn the_variable_caps_the_cache(rig: &Rig) {
    let warnings = rig.in_child(&[(CAP, "1048576")], || {
        let [cached, _] = cached_after_returning_8_mib(rig, Heap::builder(&rig.device));
        assert!((MIB - SLAB..=MIB).contains(&cached), "{cached} bytes are cached");
    });
    assert_eq!(warnings.unwrap_or_default(), "");
}

fn caches_every_slab(rig: &Rig, cap: &str) {
    rig.in_child(&[(CAP, cap)], || {
        // Until the trim, the size class keeps the slabs that it was last filling.
        let [before, after] = cached_after_returning_8_mib(rig, Heap::builder(&rig.device));
        assert!(before > 7 * MIB && after >= 8 * MIB, "{before} and then {after} bytes are cached");
    });
}

fn a_cap_of_zero_caches_every_slab(rig: &Rig) {
    caches_every_slab(rig, "0");
}

fn the_largest_cap_does_not_overflow(rig: &Rig) {
    caches_every_slab(rig, "18446744073709551615");
}

fn is_ignored_with_a_warning(rig: &Rig, cap: &str) {
    let warnings = rig.in_child(&[(CAP, cap)], || {
        for _ in 0..2 {
            let statistics = Heap::new(&rig.device).unwrap().statistics().unwrap();
            assert_eq!(statistics.cache_cap_bytes, Settings::DEFAULT_CACHE_CAP_BYTES);
        }
    });
    if let Some(warnings) = warnings {
        assert_eq!(warnings.lines().count(), 1, "{warnings}");
        assert!(warnings.contains(CAP) && warnings.contains("decimal digits"), "{warnings}");
    }
}

fn a_cap_with_a_unit_is_ignored_with_a_warning(rig: &Rig) {
    is_ignored_with_a_warning(rig, "1MiB");
}

fn a_cap_with_a_sign_is_ignored_with_a_warning(rig: &Rig) {
    is_ignored_with_a_warning(rig, "+1048576");
}

fn an_overflowing_cap_is_ignored_with_a_warning(rig: &Rig) {
    is_ignored_with_a_warning(rig, "18446744073709551616");
}

fn the_builder_overrides_the_variables(rig: &Rig) {
    rig.in_child(&[(CAP, "0"), (LIMIT, "2097152")], || {
        let builder = Heap::builder(&rig.device).cache_cap(MIB / 2);
        let [cached, _] = cached_after_returning_8_mib(rig, builder);
        assert!((MIB / 2 - SLAB..=MIB / 2).contains(&cached), "{cached} bytes are cached");
    });
}

fn the_variable_limits_a_default_heap(rig: &Rig) {
    rig.in_child(&[(LIMIT, "8388608")], || {
        let heap = Heap::new(&rig.device).unwrap();
        assert_eq!(heap.limit(), 8 * MIB);
        assert_eq!(rig.try_malloc(&heap, 3, &[3 * MIB]).nulls(), 1);
        assert!(heap.exhaustion().unwrap().to_string().contains(&format!("({LIMIT}=")));
    });
}

fn cached_slabs_are_reused(rig: &Rig) {
    let heap = Heap::builder(&rig.device).limit(16 * MIB).cache_cap(0).fixed().build().unwrap();
    rig.free(&heap, &rig.malloc(&heap, 2048, &[4 * KIB]));
    let before = heap.statistics().unwrap();
    // More than the pool holds, since a busy slot prefers the pool.
    rig.malloc(&heap, 5120, &[2 * KIB]);
    let after = heap.statistics().unwrap();
    let hits = after.cache_hits - before.cache_hits;
    assert!(hits > 0 && after.cached_bytes < before.cached_bytes, "{before}\n{after}");
}

//! Slabs that empty, and pass to another use.

use warpslab_device::internals::metadata::Control;

use crate::harness::{Chunk, Heap, Model, race};

/// Fills a slab with 32-byte chunks, and begins the next.
fn full_slab_and_one_more(heap: Heap) -> ([Chunk; 2], Chunk) {
    ([heap.take(32), heap.take(32)], heap.take(32))
}

/// The slab is listed as having room when its last chunk goes.
#[test]
fn last_free_against_a_new_reservation() {
    Model::new(2, 64).cache(1).check(&[0, 1], |heap| {
        let ([first, last], _) = full_slab_and_one_more(heap);
        heap.take(32);
        heap.free(first);
        race(move || heap.free(last), move || heap.take(32));
        heap.control(Control::CacheHits)
    });
}

#[test]
fn two_last_frees_retire_the_slab_once() {
    Model::new(2, 64).cache(1).check(&[1], |heap| {
        let ([a, b], _) = full_slab_and_one_more(heap);
        race(move || heap.free(a), move || heap.free(b));
        heap.validate().cached_slabs
    });
}

/// The thread that reuses the slab has to see the other thread's use of its chunk.
#[test]
fn a_slab_changes_class_after_frees_by_two_threads() {
    Model::new(2, 64).cache(1).bound(2).check(&[true, false], |heap| {
        let ([a, b], _) = full_slab_and_one_more(heap);
        let reuse = move || {
            heap.free(b);
            heap.malloc_own_class(16).is_some()
        };
        race(move || heap.free(a), reuse).1
    });
}

/// The slab is picked from its list, and has another class by the time that it is reserved from.
#[test]
fn a_stale_listing_against_a_slab_reused_by_another_class() {
    Model::new(1, 64).bound(2).check(&[(true, false), (false, true)], |heap| {
        let [first, last] = [heap.take(32), heap.take(32)];
        heap.free(first);
        let reuse = move || {
            heap.free(last);
            heap.malloc_own_class(16).is_some()
        };
        race(move || heap.malloc(32).is_some(), reuse)
    });
}

/// One thread fills the end of the heap's only slab with chunks of `previous` bytes and frees them,
/// while the other wants the slab for `next` bytes. Ends in the zeroings done and skipped for that.
fn reuse_after(previous: usize, next: usize, ending: (u64, u64)) {
    Model::new(1, 4096).cache(1).bound(2).check(&[None, Some(ending)], move |heap| {
        // A half-slab chunk leaves the end dirty, so that the bitmaps there were really zeroed.
        [heap.take(2048), heap.take(2048)].into_iter().for_each(|chunk| heap.free(chunk));
        let chunk = heap.take(previous);
        // A run is refused, for which the lease is revoked.
        assert!(heap.malloc(4096).is_none());
        let counts =
            move || (heap.control(Control::Zeroings), heap.control(Control::ZeroingsSkipped));
        let before = counts();
        race(move || heap.free(chunk), move || heap.malloc(next));
        let after = counts();
        (after != before).then(|| (after.0 - before.0, after.1 - before.1))
    });
}

#[test]
fn zeroing_is_skipped_after_a_smaller_size() {
    reuse_after(16, 32, (0, 1));
}

#[test]
fn zeroing_is_skipped_after_an_equal_size() {
    reuse_after(32, 32, (0, 1));
}

#[test]
fn zeroing_is_done_after_a_larger_size() {
    reuse_after(32, 16, (1, 0));
}

/// The chunk that is freed lies where the new bitmap goes.
#[test]
fn zeroing_comes_after_the_last_use_of_a_chunk_at_the_slabs_end() {
    Model::new(1, 4096).bound(2).check(&[(false, 0), (true, 1)], |heap| {
        let [first, last] = [heap.take(2048), heap.take(2048)];
        heap.free(first);
        let ((), served) =
            race(move || heap.free(last), move || heap.malloc_own_class(16).is_some());
        (served, heap.control(Control::Zeroings))
    });
}

#[test]
fn a_run_ends_what_was_known_to_be_zero() {
    Model::new(1, 4096).bound(2).check(&[(false, 1), (true, 2)], |heap| {
        heap.free(heap.take(16));
        let run = heap.take(4096);
        let ((), served) = race(move || heap.free(run), move || heap.malloc(16).is_some());
        (served, heap.control(Control::Zeroings))
    });
}

/// Two slabs empty at once, and the cache has room for one.
#[test]
fn a_full_cache_spills_to_the_pool() {
    Model::new(3, 64).cache(1).check(&[0, 1], |heap| {
        let [a, a_last, b, b_last, _] = [(); 5].map(|()| heap.take(32));
        heap.free(a);
        heap.free(b);
        race(move || heap.free(a_last), move || heap.free(b_last));
        let census = heap.validate();
        assert_eq!((census.cached_slabs, census.pooled_slabs), (1, 1));
        heap.slab_of(&heap.take(16))
    });
}

/// The cache is full until the other thread has taken its slab and put the node back.
#[test]
fn a_slab_is_cached_against_a_cache_hit() {
    Model::new(3, 64).cache(1).check(&[0, 1], |heap| {
        let [a, b, c, last, _] = [(); 5].map(|()| heap.take(32));
        [a, b, c].into_iter().for_each(|chunk| heap.free(chunk));
        race(move || heap.free(last), move || heap.take(16));
        heap.validate().cached_slabs
    });
}

#[test]
fn a_slab_high_in_the_heap_goes_to_the_pool() {
    Model::new(65, 64).cache(1).check(&[(0, 1)], |heap| {
        heap.take(64 * 64);
        let [a, b] = [heap.take(32), heap.take(32)];
        race(move || heap.free(a), move || heap.free(b));
        let census = heap.validate();
        (census.cached_slabs, census.pooled_slabs)
    });
}

/// A heap whose cache has two stacks, with `cached` slabs in it and none in the pool. Returns the last
/// chunks of two other slabs.
fn cache_of_two_stacks(heap: Heap, cached: usize) -> [Chunk; 2] {
    let mut chunks: Vec<_> = (0..2 * (cached + 2)).map(|_| heap.take(32)).collect();
    heap.take(64 * (6 - cached));
    chunks.drain(4..).for_each(|chunk| heap.free(chunk));
    let [a, a_last, b, b_last] = chunks.try_into().unwrap();
    [a, b].into_iter().for_each(|chunk| heap.free(chunk));
    assert_eq!(heap.validate().cached_slabs as usize, cached);
    [a_last, b_last]
}

/// The counter may send the taker to the stack whose slab is still being pushed.
#[test]
fn a_push_to_one_stack_against_a_pop_from_either() {
    Model::new(8, 64).cache(8).bound(2).check(&[0, 2], |heap| {
        let [last, _] = cache_of_two_stacks(heap, 1);
        let ((), chunk) = race(move || heap.free(last), move || heap.take(16));
        assert_eq!(heap.validate().cached_slabs, 1);
        heap.slab_of(&chunk)
    });
}

#[test]
fn two_pushes_go_to_a_stack_each_and_both_come_back() {
    Model::new(8, 64).cache(8).bound(2).check(&[2], |heap| {
        let [a, b] = cache_of_two_stacks(heap, 0);
        race(move || heap.free(a), move || heap.free(b));
        heap.take(16);
        heap.take(32);
        heap.control(Control::CacheHits)
    });
}

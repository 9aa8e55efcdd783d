//! Chunks that take whole slabs.

use crate::harness::{Model, race};

#[test]
fn a_run_against_a_slab_claim() {
    Model::new(2, 64).check(&[(true, false), (false, true)], |heap| {
        race(move || heap.malloc(128).is_some(), move || heap.malloc(16).is_some())
    });
}

/// The run has to flush the cache and retire a slot's empty slab.
#[test]
fn a_run_gathers_slabs_against_a_reservation() {
    Model::new(2, 64).cache(1).bound(2).check(&[(true, false), (false, true)], |heap| {
        [(); 3].map(|()| heap.take(32)).into_iter().for_each(|chunk| heap.free(chunk));
        race(move || heap.malloc(128).is_some(), move || heap.malloc(32).is_some())
    });
}

#[test]
fn two_runs_for_overlapping_slabs() {
    Model::new(3, 64).check(&[(true, false), (false, true)], |heap| {
        race(move || heap.malloc(128).is_some(), move || heap.malloc(128).is_some())
    });
}

/// The only two free slabs lie in different words of the pool, so a run that loses the second has
/// to put the first back.
#[test]
fn a_run_across_two_words_against_the_holder_of_one() {
    Model::new(65, 32).bound(2).check(&[(true, false), (false, true)], |heap| {
        heap.take(63 * 32);
        race(move || heap.malloc(64).is_some(), move || heap.malloc(32).is_some())
    });
}

#[test]
fn a_run_against_the_free_of_a_run() {
    Model::new(2, 64).check(&[true, false], |heap| {
        let run = heap.take(64);
        let ((), served) = race(move || heap.free(run), move || heap.malloc(128).is_some());
        assert_eq!(heap.malloc(128).is_some(), !served);
        served
    });
}

#[test]
fn a_run_against_the_last_free_of_a_slab() {
    Model::new(2, 64).check(&[true, false], |heap| {
        let chunk = heap.take(16);
        let ((), served) = race(move || heap.free(chunk), move || heap.malloc(128).is_some());
        assert_eq!(heap.malloc(128).is_some(), !served);
        served
    });
}

#[test]
fn a_run_grows_in_place_against_a_slab_claim() {
    Model::new(2, 64).check(&[(true, false), (false, true)], |heap| {
        let run = heap.take(64);
        race(move || heap.realloc(run, 128).is_ok(), move || heap.malloc(16).is_some())
    });
}

#[test]
fn a_run_shrinks_against_a_slab_claim() {
    Model::new(2, 64).check(&[true, false], |heap| {
        let run = heap.take(128);
        race(move || heap.realloc(run, 64).unwrap(), move || heap.malloc(16).is_some()).1
    });
}

/// The run's slabs may be free, or held by a lease that its search must revoke.
#[test]
fn a_draw_against_a_run() {
    Model::new(2, 64).bound(2).check(&[0], |heap| {
        heap.free(heap.take(32));
        let ((), chunk) = race(move || heap.free(heap.take(64)), move || heap.take(32));
        heap.slab_of(&chunk)
    });
}

//! Frees on a checked heap. A chunk of `SIZE` takes `PADDED` there, so a slab of 256 holds two.

use warpslab_device::internals::metadata::Control;

use crate::harness::{Heap, Model, race};

const SIZE: usize = 24;
const PADDED: usize = 96;

fn take(heap: Heap) -> usize {
    let chunk = heap.raw.malloc(SIZE);
    assert!(!chunk.is_null());
    chunk as usize
}

fn free(heap: Heap, chunk: usize) {
    // SAFETY: a checked heap takes any pointer.
    unsafe { heap.raw.free(chunk as *mut u8) }
}

/// Empties the quarantine with a request that cannot succeed, and counts the misuses.
fn finish(heap: Heap) -> u64 {
    assert!(heap.raw.malloc(1000).is_null());
    heap.control(Control::Misuses)
}

#[test]
fn of_two_racing_frees_of_one_chunk_one_is_reported() {
    Model::new(1, 256).checked(1).check(&[0, 1], |heap| {
        let chunk = take(heap);
        race(move || free(heap, chunk), move || free(heap, chunk));
        let winner = heap.last_caller(chunk, PADDED);
        assert_eq!(finish(heap), 1);
        winner
    });
}

/// The quarantine has one slot, so the later free examines and releases the earlier one's chunk.
#[test]
fn a_free_releases_the_chunk_that_another_has_just_quarantined() {
    Model::new(1, 256).checked(1).check(&[0], |heap| {
        let [first, second] = [take(heap), take(heap)];
        race(move || free(heap, first), move || free(heap, second));
        finish(heap)
    });
}

#[test]
fn a_request_takes_the_chunk_that_another_thread_is_freeing() {
    Model::new(1, 256).checked(1).check(&[true, false], |heap| {
        let [first, second] = [take(heap), take(heap)];
        let ((), third) = race(move || free(heap, first), move || heap.raw.malloc(SIZE) as usize);
        [second, third].into_iter().for_each(|chunk| free(heap, chunk));
        assert_eq!(finish(heap), 0);
        third == first
    });
}

/// A request that sees the quarantine's count caught up must see the room that this made.
#[test]
fn a_request_against_the_free_that_releases_a_chunk() {
    Model::new(1, 256).checked(1).bound(3).check(&[0], |heap| {
        let [first, second] = [take(heap), take(heap)];
        free(heap, first);
        // Stores a refusal, without emptying the quarantine.
        assert!(heap.unchecked_malloc(PADDED).is_null());
        let ((), third) = race(move || free(heap, second), move || take(heap));
        free(heap, third);
        finish(heap)
    });
}

/// One sweeper takes the other's turn at the slot that the other has just filled.
#[test]
fn two_requests_share_a_sweep() {
    Model::new(1, 256).checked(2).bound(2).check(&[0], |heap| {
        let [first, second] = [take(heap), take(heap)];
        free(heap, first);
        // With a stored refusal, the request goes to its sweep without pausing.
        assert!(heap.unchecked_malloc(PADDED).is_null());
        let free_and_sweep = move || {
            free(heap, second);
            assert!(heap.raw.malloc(1000).is_null());
        };
        let (third, ()) = race(move || take(heap), free_and_sweep);
        free(heap, third);
        finish(heap)
    });
}

//! Null, and the stored refusal that repeats it until the epoch moves.
//!
//! After each race the validator checks that no refusal stands while there is room.

use warpslab_device::internals::slab::State;

use crate::harness::{Model, race, race3, wait_until};

#[test]
fn exhaustion_against_free() {
    Model::new(1, 64).check(&[true, false], |heap| {
        let [first, _] = [heap.take(32), heap.take(32)];
        let ((), served) = race(move || heap.free(first), move || heap.malloc(32).is_some());
        assert_eq!(heap.malloc(32).is_some(), !served);
        served
    });
}

#[test]
fn exhaustion_against_the_last_free_of_another_class() {
    Model::new(1, 64).check(&[true, false], |heap| {
        let chunk = heap.take(16);
        let ((), served) = race(move || heap.free(chunk), move || heap.malloc(32).is_some());
        heap.take(32);
        served
    });
}

#[test]
fn exhaustion_against_the_free_of_a_run() {
    Model::new(1, 64).check(&[true, false], |heap| {
        let run = heap.take(64);
        let ((), served) = race(move || heap.free(run), move || heap.malloc(32).is_some());
        heap.take(32);
        served
    });
}

#[test]
fn a_stored_refusal_against_the_free_that_withdraws_it() {
    Model::new(1, 64).check(&[true, false], |heap| {
        let [first, _] = [heap.take(32), heap.take(32)];
        assert!(heap.malloc(32).is_none());
        let ((), served) = race(move || heap.free(first), move || heap.malloc(32).is_some());
        assert_eq!(heap.malloc(32).is_some(), !served);
        served
    });
}

/// The other thread may be the one that withdraws the refusal, and be only half done.
#[test]
fn a_thread_that_has_freed_is_not_refused() {
    Model::new(1, 64).check(&[0, 16], |heap| {
        let [first, second, ..] = [(); 4].map(|()| heap.take(16));
        assert!(heap.malloc(16).is_none());
        let free_and_take = move || {
            heap.free(second);
            heap.take(16).address % 64
        };
        race(move || heap.free(first), free_and_take).1
    });
}

/// The same while a third request is the slot's fetcher, so that the thread takes a short cut.
#[test]
fn a_thread_that_has_freed_is_not_refused_behind_a_fetcher() {
    Model::new(1, 64).bound(2).check(&[true, false], |heap| {
        let [first, second, ..] = [(); 4].map(|()| heap.take(16));
        assert!(heap.malloc(16).is_none());
        let request = move || heap.malloc(16).is_some();
        let free_and_request = move || {
            heap.free(second);
            request()
        };
        let (early, (), late) = race3(request, move || heap.free(first), free_and_request);
        assert!(early || late);
        early
    });
}

/// The withdrawal clears a flag that the new refusal would rest on, so the next free misses it.
#[test]
fn a_late_withdrawal_against_a_new_refusal() {
    Model::new(1, 64).bound(2).check(&[true, false], |heap| {
        let [first, second] = [heap.take(32), heap.take(32)];
        assert!(heap.malloc(16).is_none());
        let fill_free_and_take = move || {
            let served = heap.malloc(32).is_some();
            heap.malloc(32);
            heap.free(second);
            heap.take(32);
            served
        };
        race(move || heap.free(first), fill_free_and_take).1
    });
}

#[test]
fn two_requests_are_refused_together() {
    Model::new(1, 64).bound(2).check(&[(false, false)], |heap| {
        let [first, _] = [heap.take(32), heap.take(32)];
        let served = race(move || heap.malloc(32).is_some(), move || heap.malloc(32).is_some());
        heap.free(first);
        heap.take(32);
        served
    });
}

/// One request revokes a lease and retires its slab, which the other finds in no list meanwhile.
#[test]
fn a_slab_in_transit_is_not_a_reason_for_null() {
    Model::new(1, 64).cache(1).bound(2).check(&[true, false], |heap| {
        heap.free(heap.take(16));
        let (a, b) = race(move || heap.take(32), move || heap.take(32));
        a.address < b.address
    });
}

#[test]
fn two_requests_against_one_free() {
    let endings = [(true, false), (false, true), (false, false)];
    Model::new(1, 64).bound(1).check(&endings, |heap| {
        let [first, _] = [heap.take(32), heap.take(32)];
        let request = move || heap.malloc(32).is_some();
        let (a, b, ()) = race3(request, request, move || heap.free(first));
        (a, b)
    });
}

/// The search has passed the slab when the chunk is freed, and the pause before null lets it see.
#[test]
fn room_that_appears_during_a_search_is_found() {
    Model::new(1, 64).bound(0).check(&[()], |heap| {
        let [first, _] = [heap.take(32), heap.take(32)];
        let free_when_passed = move || {
            wait_until(|| heap.state(0).has(State::SEEN_FULL));
            heap.free(first);
        };
        race(move || heap.take(32), free_when_passed);
    });
}

#[test]
fn a_borrower_and_the_larger_class_race_for_its_last_chunk() {
    Model::new(1, 64).bound(2).check(&[(true, false), (false, true)], |heap| {
        heap.take(32);
        race(move || heap.malloc(16).is_some(), move || heap.malloc(32).is_some())
    });
}

/// The slab that it borrows from may be retired at any moment.
#[test]
fn a_borrower_against_the_last_free_of_the_larger_class() {
    Model::new(1, 64).bound(2).check(&[None, Some(0), Some(32)], |heap| {
        let chunk = heap.take(32);
        let ((), borrowed) = race(move || heap.free(chunk), move || heap.malloc(16));
        borrowed.map(|chunk| chunk.address % 64)
    });
}

#[test]
fn a_larger_class_that_would_misalign_the_request_lends_nothing() {
    Model::new(1, 256).bound(1).check(&[(false, true)], |heap| {
        heap.take(48);
        race(move || heap.malloc(32).is_some(), move || heap.malloc(16).is_some())
    });
}

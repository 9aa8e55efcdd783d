//! Growth through the mailbox. Committing a slab counts as the host's write to it.

use std::ops::Range;

use warpslab_device::internals::growth::Progress;
use warpslab_device::internals::metadata::Control;

use crate::harness::{Heap, Model, in_turn, race, race3, stall_instead_of_pausing, wait_until};

/// Long enough for a host that is not stalled.
const LONG_WAIT: u64 = 100;

/// Plays the host: answers each request in turn with the next of `grants`.
fn answer<const N: usize>(heap: Heap, grants: [Range<u32>; N]) {
    for (exchange, slabs) in (1..).zip(grants) {
        wait_until(|| heap.request().exchange() == exchange);
        heap.grant(exchange, slabs);
    }
}

fn progress(heap: Heap) -> Progress {
    Progress(heap.control(Control::Growth))
}

#[test]
fn a_request_waits_for_the_hosts_grant() {
    Model::new(2, 64).growing(0, LONG_WAIT).check(&[1], |heap| {
        let (chunk, ()) = race(move || heap.take(32), move || answer(heap, [1..2; 1]));
        assert_eq!(progress(heap), Progress::after(1));
        heap.slab_of(&chunk)
    });
}

#[test]
fn a_run_asks_again_after_a_short_grant() {
    Model::new(2, 64).growing(0, LONG_WAIT).check(&[2], |heap| {
        race(move || heap.take(128), move || answer(heap, [0..1, 1..2]));
        progress(heap).exchange()
    });
}

/// One takes the grant up. The other neither adds the slabs again nor gives up meanwhile.
#[test]
fn two_requests_for_one_grant() {
    Model::new(2, 64).growing(0, LONG_WAIT).bound(2).check(&[0, 1], |heap| {
        heap.grant(1, 0..2);
        let (small, _) = race(move || heap.take(16), move || heap.take(32));
        heap.slab_of(&small)
    });
}

/// With slabs still absent, a request that missed the grant's slabs would ask for more.
#[test]
fn a_grant_that_is_being_added_is_not_asked_for_again() {
    Model::new(3, 64).growing(0, 1).bound(2).check(&[0, 1], |heap| {
        heap.grant(1, 0..2);
        let (small, _) = race(move || heap.take(16), move || heap.take(64));
        assert_eq!(heap.request().exchange(), 0);
        heap.slab_of(&small)
    });
}

/// The second request never reads the mailbox, and is still ordered after the host's commit.
#[test]
fn granted_slabs_reach_a_third_thread() {
    Model::new(2, 64).growing(0, LONG_WAIT).bound(1).check(&[(0, 1)], |heap| {
        let (first, second) = in_turn(move || heap.take(16), move || heap.take(32));
        let (a, b, ()) = race3(first, second, move || answer(heap, [0..2; 1]));
        (heap.slab_of(&a), heap.slab_of(&b))
    });
}

#[test]
fn a_denial_ends_in_null_and_a_later_grant_is_still_taken_up() {
    Model::new(1, 64).growing(0, LONG_WAIT).check(&[false], |heap| {
        let (chunk, ()) = race(move || heap.malloc(32), move || answer(heap, [0..0; 1]));
        heap.grant(2, 0..1);
        heap.take(32);
        chunk.is_some()
    });
}

/// Nothing happens in the heap between the two, but the device may have memory again.
#[test]
fn a_request_after_a_denial_asks_again() {
    Model::new(1, 64).growing(0, LONG_WAIT).check(&[2], |heap| {
        let requests = move || {
            assert!(heap.malloc(32).is_none());
            heap.take(32);
        };
        race(requests, move || answer(heap, [0..0, 0..1]));
        progress(heap).exchange()
    });
}

#[test]
fn the_denial_of_a_run_is_not_that_of_a_chunk() {
    Model::new(2, 64).growing(0, LONG_WAIT).check(&[2], |heap| {
        let host = move || {
            heap.deny(1, 2);
            wait_until(|| heap.request().exchange() == 2);
            heap.grant(2, 0..1);
        };
        race(move || heap.take(32), host);
        progress(heap).exchange()
    });
}

#[test]
fn a_late_grant_against_the_end_of_the_wait() {
    Model::new(1, 64).growing(0, 1).check(&[true, false], |heap| {
        stall_instead_of_pausing();
        let (served, ()) = race(move || heap.malloc(32).is_some(), move || heap.grant(1, 0..1));
        heap.take(32);
        served
    });
}

#[test]
fn a_silent_host_leaves_two_requests_with_null() {
    Model::new(1, 64).growing(0, 1).bound(1).check(&[(false, false)], |heap| {
        let served = race(move || heap.malloc(16).is_some(), move || heap.malloc(32).is_some());
        assert!(progress(heap).unanswered());
        served
    });
}

/// A request that sees a grant taken up must see its slabs too, however stale its other loads are.
#[test]
fn a_finished_grant_is_not_asked_for_again() {
    Model::new(3, 64).growing(0, 1).bound(4).check(&[0], |heap| {
        heap.grant(1, 0..2);
        let (first, second) = in_turn(move || heap.take(64), move || heap.take(16));
        race(first, second);
        heap.request().exchange()
    });
}

/// The trim frees memory on a full card, so the host's answer may be another.
#[test]
fn a_trim_ends_a_refusal_that_rests_on_a_denial() {
    Model::new(3, 64).growing(1, LONG_WAIT).check(&[2], |heap| {
        let requests = move || {
            assert!(heap.malloc(128).is_none() && heap.raw.remove_slabs(0, 1));
            heap.take(128);
        };
        race(requests, move || answer(heap, [0..0, 0..3]));
        progress(heap).exchange()
    });
}

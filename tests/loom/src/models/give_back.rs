//! The host takes a slab away from a heap in use. Unmapping counts as its write to the slab.

use warpslab_device::internals::slab::Role;

use crate::harness::{Heap, Model, choose, race, race3, wait_until};

const LONG_WAIT: u64 = 100;
/// Small chunks of a slab this large have their bitmap in it.
const SLAB_BYTES: usize = 4096;

/// Plays the host: takes slab 0 if it can, and grants it again if the device asks.
fn take_and_regrant(heap: Heap, is_served: impl Fn() -> bool) -> bool {
    let is_taken = heap.give_back(0, 0);
    wait_until(|| is_served() || heap.request().exchange() == 1);
    heap.regrant(1, 0..1);
    is_taken
}

/// The slab is in the pool or the cache, or held by a lease alone.
#[test]
fn a_request_against_a_give_back() {
    for cache in [0, 1] {
        let model = Model::new(1, SLAB_BYTES).growing(1, LONG_WAIT).cache(cache).bound(2);
        model.check(&[false, true], |heap| {
            let (earlier, size) = (choose([0, 16, 32, 2048]), choose([16, SLAB_BYTES]));
            // Its lease is fresh, so that revoking it would write to the slab.
            heap.make_busy(32);
            if earlier != 0 {
                let chunks: Vec<_> = (0..2).map(|_| heap.take(earlier)).collect();
                chunks.into_iter().for_each(|chunk| heap.free(chunk));
            }
            let served = std::rc::Rc::new(std::cell::Cell::new(false));
            let seen = served.clone();
            let request = move || (heap.take(size), served.set(true));
            race(request, move || take_and_regrant(heap, || seen.get())).1
        });
    }
}

#[test]
fn the_last_free_against_a_give_back() {
    Model::new(1, SLAB_BYTES).growing(1, 1).check(&[false, true], |heap| {
        let chunk = heap.take(choose([16, SLAB_BYTES]));
        let ((), is_taken) = race(move || heap.free(chunk), move || heap.give_back(0, 0));
        heap.regrant(1, 0..1);
        heap.take(16);
        is_taken
    });
}

/// The grant is older than the mark, and must not reopen the slab.
#[test]
fn a_waiting_grant_against_a_give_back() {
    let endings = [(false, false), (false, true), (true, false)];
    Model::new(1, 64).growing(0, 1).check(&endings, |heap| {
        heap.grant(1, 0..1);
        race(move || heap.malloc(32).is_some(), move || heap.give_back(1, 0))
    });
}

/// The first may hold its slab while the second's grant reopens it. It then never reads the mailbox,
/// and is still ordered after the host's commit. Hurried, this passes too, but takes a minute.
#[test]
fn a_slab_is_reopened_in_its_holders_hands() {
    Model::new(2, 64).growing(2, LONG_WAIT).unhurried().bound(2).check(&[()], |heap| {
        assert!(heap.give_back(0, 0) && heap.give_back(0, 1));
        let size = choose([32, 64]);
        race(move || heap.take(size), move || (heap.grant(1, 0..2), heap.take(16)));
    });
}

/// One request revokes the lease of a closed slab and makes it absent. The other adds it again.
/// A search may meet the slab as its opener clears the mark.
#[test]
fn a_recalled_slab_is_shed_and_granted_again() {
    Model::new(1, 64).growing(1, LONG_WAIT).bound(2).check(&[()], |heap| {
        heap.free(heap.take(16));
        assert!(heap.give_back(0, 0));
        heap.grant(1, 0..1);
        race(move || heap.take(32), move || heap.take(32));
    });
}

/// One request finds slab 0 closed and makes it absent, while the other takes up its grant.
#[test]
fn a_grant_against_the_shedding_of_a_closed_slab() {
    Model::new(2, 64).growing(2, LONG_WAIT).bound(1).check(&[false], |heap| {
        assert!(heap.give_back(0, 0) && heap.give_back(0, 1));
        let host = move || {
            wait_until(|| heap.request().exchange() == 1);
            heap.grant(1, 0..2);
        };
        race3(move || heap.take(32), move || heap.take(64), host);
        heap.state(0).is(Role::Absent) || heap.state(1).is(Role::Absent)
    });
}

/// The run takes both slabs, and gives up the open one while the other request finds no room.
#[test]
fn a_run_gives_up_its_slabs_when_one_is_closed() {
    Model::new(32, 64).growing(32, 0).bound(2).check(&[()], |heap| {
        heap.take(30 * 64);
        assert!(heap.give_back(0, 31));
        let (run, _) =
            race(move || heap.malloc(128), move || heap.malloc(64).map(|run| heap.free(run)));
        assert!(run.is_none());
        heap.take(64);
    });
}

//! Drawing from a slot's lease, replacing it, and taking it back.

use warpslab_device::internals::class::Class;
use warpslab_device::internals::metadata::Control;
use warpslab_device::internals::slot::Lease;

use crate::harness::{
    Chunk, Heap, Model, choose, in_turn, peek, poke, race, race3, stall_instead_of_pausing,
};

/// The smallest slab with which a heap of over 256 has two rows of slots.
const TWO_ROWS: usize = 256 << 10;

fn slabs_in_use(heap: Heap) -> u32 {
    heap.validate().slabs_in_use
}

/// Frees `chunks`, after which one run can have the whole heap of 64-byte `slabs`.
fn free_all(heap: Heap, slabs: usize, chunks: impl IntoIterator<Item = Chunk>) {
    chunks.into_iter().for_each(|chunk| heap.free(chunk));
    heap.validate();
    heap.take(64 * slabs);
}

#[test]
fn two_tickets_past_the_end_make_one_lease() {
    Model::new(1, 64).bound(2).check(&[true, false], |heap| {
        let (a, b) = race(move || heap.take(32), move || heap.take(32));
        let order = a.address < b.address;
        free_all(heap, 1, [a, b]);
        order
    });
}

#[test]
fn a_waiter_that_gives_up_loses_no_slab() {
    Model::new(2, 64).bound(2).check(&[true, false], |heap| {
        stall_instead_of_pausing();
        let (a, b) = race(move || heap.malloc(32), move || heap.malloc(32));
        let shared = a.as_ref().map(|a| heap.slab_of(a)) == b.as_ref().map(|b| heap.slab_of(b));
        free_all(heap, 2, [a, b].into_iter().flatten());
        shared
    });
}

#[test]
fn three_requests_use_up_a_lease_and_begin_the_next() {
    Model::new(2, 64).bound(1).check(&[2], |heap| {
        let take = move || heap.take(32);
        let (a, b, c) = race3(take, take, take);
        let opened = slabs_in_use(heap);
        free_all(heap, 2, [a, b, c]);
        opened
    });
}

/// The second thread has nothing but the slot to order it after the slab's last use and its opening.
#[test]
fn a_ticket_acquires_what_its_fetcher_did() {
    Model::new(1, 4096).bound(1).check(&[()], |heap| {
        let (run, size) = (heap.take(4096), choose([16, 2048]));
        let fetch = move || {
            heap.free(run);
            heap.take(size)
        };
        let (fetch, draw) = in_turn(fetch, move || heap.free(heap.take(size)));
        race(fetch, draw);
    });
}

#[test]
fn the_tickets_behind_a_stopped_fetcher_are_bounded() {
    Model::new(1, 64).bound(2).check(&[true, false], |heap| {
        let slot = heap.raw.layout().slot(Class(1), 0, 0).get();
        // A fetcher that never comes, and as many tickets behind it as are counted, dry or not.
        let dry = choose([0, 1 << 30]);
        poke(slot, (1 << 22) << 40 | dry);
        let (a, b) = race(move || heap.take(32), move || heap.take(32));
        assert_eq!(Lease(peek(slot)).waiting(), 1 << 22);
        poke(slot, 0);
        a.address < b.address
    });
}

/// Lists slabs 0 and 1 with one free chunk each, and returns the live chunk of slab 1.
fn list_two_slabs(heap: Heap) -> Chunk {
    let mut chunks: Vec<_> = (0..4).map(|_| heap.take(32)).collect();
    chunks.sort_by_key(|chunk| chunk.address);
    let [first, _, third, fourth] = chunks.try_into().unwrap();
    [first, third].into_iter().for_each(|chunk| heap.free(chunk));
    fourth
}

#[test]
fn two_requests_recycle_a_slab_each() {
    Model::new(2, 64).bound(2).check(&[(0, 1), (1, 0)], |heap| {
        list_two_slabs(heap);
        let (a, b) = race(move || heap.take(32), move || heap.take(32));
        (heap.slab_of(&a), heap.slab_of(&b))
    });
}

/// The request gets slab 1 as it is, or opens it anew. The validator checks that it ends up listed.
#[test]
fn a_listed_slab_empties_as_it_is_recycled() {
    Model::new(2, 64).cache(1).bound(2).check(&[0, 1], |heap| {
        let last = list_two_slabs(heap);
        heap.take(32);
        race(move || heap.take(32), move || heap.free(last));
        heap.control(Control::CacheHits)
    });
}

/// The slab leaves the list as a free makes it roomy again.
#[test]
fn a_slab_is_listed_as_it_is_used_up() {
    Model::new(1, 64).bound(1).check(&[true, false], |heap| {
        let chunk = choose(heap.slab_with_holes(1));
        let address = chunk.address;
        // With two requests, the slab is full unless the free comes first.
        let requests = move || [heap.malloc(16), heap.malloc(16)];
        race(requests, move || heap.free(chunk))
            .0
            .iter()
            .flatten()
            .any(|chunk| chunk.address == address)
    });
}

/// A search for another class revokes the lease, while a ticket is drawn from it.
#[test]
fn a_draw_against_the_revoking_of_its_lease() {
    Model::new(1, 64).bound(2).check(&[(true, false), (false, true)], |heap| {
        heap.free(heap.take(16));
        race(move || heap.malloc_own_class(16).is_some(), move || heap.malloc(32).is_some())
    });
}

/// Chunks that no lane had pass through the bitmap to a thread that never drew from their lease.
#[test]
fn a_revoked_chunk_comes_after_its_slabs_last_use() {
    Model::new(1, 64).bound(2).check(&[true, false], |heap| {
        let run = heap.take(64);
        let lease_and_revoke = move || {
            heap.free(run);
            let chunk = heap.malloc(16);
            heap.malloc(32);
            chunk.map(|chunk| chunk.address)
        };
        race(lease_and_revoke, move || heap.malloc(16)).1.is_some()
    });
}

/// A lease of both slabs is on its way to its slot, and one of them is the other class's only room.
#[test]
fn a_lease_in_hand_is_not_a_reason_for_null() {
    Model::new(2, 64).bound(2).check(&[0, 1], |heap| {
        let (_, other) = race(move || heap.take(32), move || heap.take(16));
        heap.slab_of(&other)
    });
}

#[test]
fn the_gate_opens_against_a_refusal() {
    Model::new(1, 64).bound(2).check(&[()], |heap| {
        let [first, second, _, _] = [(); 4].map(|()| heap.take(16));
        assert!(heap.malloc(16).is_none());
        [first, second].into_iter().for_each(|chunk| heap.free(chunk));
        let (_, other) = race(move || heap.take(16), move || heap.malloc(32));
        assert!(other.is_none());
        heap.take(16);
    });
}

/// Each thread has a slot of its own, so one of them gets its chunk from the other's lease.
#[test]
fn two_slots_share_the_last_slab() {
    Model::new(257, TWO_ROWS).growing(1, 0).bound(1).check(&[true, false], |heap| {
        assert_eq!(heap.raw.layout().slot_rows(), 2);
        let (a, b) = race(move || heap.take(TWO_ROWS / 2), move || heap.take(TWO_ROWS / 2));
        a.address < b.address
    });
}

/// The second row's fetcher has stopped. Its waiter finds the first row's lease, or gives up before.
#[test]
fn a_waiter_draws_from_another_rows_lease() {
    Model::new(257, TWO_ROWS).growing(2, 0).bound(1).check(&[true, false], |heap| {
        let (layout, size) = (heap.raw.layout(), TWO_ROWS / 2);
        let class = Class::of(size, layout.slab_shift()).unwrap();
        let [first, stopped] = [0, 1].map(|row| layout.slot(class, row, 0).get());
        poke(stopped, 1 << 40);
        let (a, b) = race(move || heap.take(size), move || heap.take(size));
        poke(stopped, 0);
        heap.slab_of(&a) == heap.slab_of(&b) && !Lease(peek(first)).is_recycled()
    });
}

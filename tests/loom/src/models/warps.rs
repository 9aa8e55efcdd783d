//! Groups of two lanes, in which one lane's atomic stands for both.
//!
//! The third thread is another warp. Its part of the ordering reaches a lane that made no atomic
//! only through the warp's barrier.

use warpslab_device::internals::Platform;
use warpslab_device::internals::metadata::Control;

use crate::harness::{
    Chunk, Heap, Loom, Model, choose, explore, in_turn, race, race_warp, race3, together, write,
};

/// Each lane writes the same word, one before `collective` and one after.
fn write_across(collective: fn()) {
    explore(1, &[()], move || {
        let before = move || {
            write(8, 1);
            collective();
            Loom::sync_lanes(0b11);
        };
        let after = move || {
            collective();
            write(8, 2);
            Loom::sync_lanes(0b11);
        };
        race(move || together(before), move || together(after));
    });
}

#[test]
#[should_panic(expected = "Causality violation")]
fn a_shuffle_orders_no_memory() {
    write_across(|| assert_eq!(Loom::shuffle(0b11, Loom::lane(), 1), 1));
}

#[test]
fn the_barrier_orders_memory() {
    write_across(|| Loom::sync_lanes(0b11));
}

fn lane_taking(heap: Heap, size: usize) -> impl FnOnce() -> Chunk {
    move || together(|| heap.take(size))
}

fn lane_freeing(heap: Heap, chunk: Chunk) -> impl FnOnce() {
    move || together(|| heap.free(chunk))
}

#[test]
fn two_lanes_share_a_new_slab() {
    Model::new(1, 64).check(&[32], |heap| {
        let (a, b) = race(lane_taking(heap, 32), lane_taking(heap, 32));
        b.address - a.address
    });
}

#[test]
fn two_lanes_of_different_classes_open_a_slab_each() {
    Model::new(2, 64).bound(1).check(&[0, 1], |heap| {
        let (small, _) = race(lane_taking(heap, 16), lane_taking(heap, 32));
        heap.slab_of(&small)
    });
}

#[test]
fn a_group_is_served_in_part() {
    Model::new(1, 64).check(&[1], |heap| {
        heap.take(32);
        let lane = move || together(|| heap.malloc(32)).is_some();
        let (a, b) = race(lane, lane);
        u32::from(a) + u32::from(b)
    });
}

/// Another warp has used the slab as a run and then leased it, and only the leader draws. The lease of
/// the larger chunks is fresh, and in the small slab the lanes end up searching together.
#[test]
fn a_lane_gets_a_chunk_that_its_leader_acquired() {
    for (slab_bytes, size) in [(4096, 16), (4096, 1024), (128, 16)] {
        Model::new(1, slab_bytes).bound(1).check(&[()], move |heap| {
            let run = heap.take(slab_bytes);
            let lease = move || {
                heap.free(run);
                heap.take(size);
            };
            let (lease, leader) = in_turn(lease, lane_taking(heap, size));
            race3(leader, lane_taking(heap, size), lease);
        });
    }
}

/// Each lane gives its ticket back, to a bitmap that another warp has filled.
#[test]
fn a_group_draws_from_a_recalled_lease() {
    Model::new(1, 4096).bound(1).check(&[3], |heap| {
        heap.make_busy(32);
        let lease = move || {
            heap.take(32);
            heap.recall(32);
        };
        let (lease, leader) = in_turn(lease, lane_taking(heap, 32));
        race3(leader, lane_taking(heap, 32), lease);
        heap.validate().live_chunks
    });
}

/// The leader takes two slabs that another warp has just freed, and each lane opens one.
#[test]
fn a_lane_opens_a_slab_that_its_leader_took() {
    Model::new(16, 4096).bound(0).check(&[2], |heap| {
        let chunks = [(); 4].map(|()| heap.take(2048));
        let free = move || chunks.into_iter().for_each(|chunk| heap.free(chunk));
        let (free, leader) = in_turn(free, lane_taking(heap, 2048));
        race3(leader, lane_taking(heap, 2048), free);
        heap.validate().slabs_in_use
    });
}

/// Both lanes fill the bitmap, over bytes that another warp has just used.
#[test]
fn a_group_fills_a_bitmap_together() {
    Model::new(1, 8192).bound(1).check(&[1], |heap| {
        let run = heap.take(8192);
        let (free, leader) = in_turn(move || heap.free(run), lane_taking(heap, 16));
        race3(leader, lane_taking(heap, 16), free);
        heap.control(Control::Zeroings)
    });
}

/// The reservation rests on other chunks, so only the leader's claim of the bits orders the owners.
#[test]
fn a_lane_gets_a_chunk_whose_free_has_not_dropped_the_count() {
    Model::new(1, 64).bound(2).check(&[true, false], |heap| {
        let chunk = choose(heap.slab_with_holes(2));
        let address = chunk.address;
        let (_, second_lanes, ()) =
            race_warp(lane_taking(heap, 16), lane_taking(heap, 16), move || heap.free(chunk));
        second_lanes.address == address
    });
}

/// The leader clears both bits, and the other warp gets the second lane's chunk by its bit alone.
#[test]
fn a_lanes_chunk_is_claimed_before_its_leader_has_dropped_the_count() {
    Model::new(1, 64).bound(1).check(&[true, false], |heap| {
        let [first, second, third, fourth] = [(); 4].map(|()| heap.take(16));
        [third, fourth].into_iter().for_each(|chunk| heap.free(chunk));
        let address = second.address;
        let take_two = move || [heap.take(16), heap.take(16)];
        let (_, _, chunks) =
            race_warp(lane_freeing(heap, first), lane_freeing(heap, second), take_two);
        chunks.iter().any(|chunk| chunk.address == address)
    });
}

/// Each lane clears its own bit, in a bitmap that the next user of the slab overwrites.
#[test]
fn a_slab_is_reused_after_its_lanes_cleared_separate_bits() {
    Model::new(1, 4096).bound(1).check(&[true], |heap| {
        let [first, second, third] = [(); 3].map(|()| heap.take(16));
        heap.free(second);
        let (leader, reuse) = in_turn(lane_freeing(heap, first), move || heap.malloc(4096));
        race3(leader, lane_freeing(heap, third), reuse).2.is_some()
    });
}

/// The first lane ends one lease, and the second fetches the next.
#[test]
fn a_group_straddles_two_leases_against_another_warp() {
    Model::new(2, 64).bound(2).check(&[true, false], |heap| {
        heap.take(32);
        let (a, b, _) =
            race_warp(lane_taking(heap, 32), lane_taking(heap, 32), move || heap.take(32));
        heap.slab_of(&a) == heap.slab_of(&b)
    });
}

#[test]
fn one_lane_takes_and_frees_a_run_beside_one_with_a_chunk() {
    Model::new(2, 64).bound(1).check(&[()], |heap| {
        let lane = move |size| {
            move || {
                let chunk = together(|| heap.take(size));
                together(|| heap.free(chunk));
            }
        };
        race(lane(64), lane(16));
    });
}

#[test]
fn a_groups_free_retires_its_slab_against_another_class() {
    Model::new(1, 64).bound(2).check(&[true, false], |heap| {
        let [a, b] = [heap.take(32), heap.take(32)];
        let other_class = move || heap.malloc_own_class(16).is_some();
        race_warp(lane_freeing(heap, a), lane_freeing(heap, b), other_class).2
    });
}

#[test]
fn two_lanes_take_a_run_each() {
    Model::new(2, 64)
        .bound(1)
        .check(&[0, 1], |heap| heap.slab_of(&race(lane_taking(heap, 64), lane_taking(heap, 64)).0));
}

/// Two lanes share a range of 32 bytes, and not one of 16.
#[test]
fn a_group_clears_its_chunks() {
    for sizes in [[16, 16], [32, 16], [32, 32]] {
        Model::new(2, 64).bound(0).check(&[2], move |heap| {
            let lane = |size| move || together(|| heap.take_cleared(size));
            race(lane(sizes[0]), lane(sizes[1]));
            heap.validate().live_chunks
        });
    }
}

#[test]
fn a_group_moves_its_chunks() {
    Model::new(2, 128).bound(0).check(&[2], |heap| {
        let lane = |chunk| move || together(|| heap.realloc(chunk, 64)).unwrap();
        race(lane(heap.take(32)), lane(heap.take(32)));
        heap.validate().live_chunks
    });
}

#[test]
fn one_of_two_refused_lanes_borrows_a_larger_chunk() {
    Model::new(1, 64).bound(1).check(&[(1, 1)], |heap| {
        heap.take(32);
        let lane = move || together(|| heap.malloc(16)).is_some();
        let (a, b) = race(lane, lane);
        (u32::from(a) + u32::from(b), heap.control(Control::Failures))
    });
}

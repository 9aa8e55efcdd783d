//! Every pair of calls on every heap that a few calls can leave: the races that nobody named.

use crate::harness::{Chunk, Heap, Model, choose, race};

/// Two classes, a slab, and the whole heap.
const SIZES: [usize; 4] = [16, 32, 64, 128];

fn model() -> Model {
    Model::new(2, 64).cache(1).bound(2)
}

/// Makes two requests, which may be refused, and perhaps frees the first. Returns the live chunks.
fn history(heap: Heap) -> Vec<Chunk> {
    let first = heap.malloc(choose([16, 32, 64]));
    let second = heap.malloc(choose([32, 128]));
    let mut live: Vec<_> = first.into_iter().chain(second).collect();
    if choose([false, true]) {
        heap.free(live.remove(0));
    }
    live
}

/// Nothing may be lost: once all is freed, one chunk can take the whole heap.
fn free_all(heap: Heap, chunks: impl IntoIterator<Item = Chunk>) {
    heap.validate();
    chunks.into_iter().for_each(|chunk| heap.free(chunk));
    heap.take(128);
}

#[test]
fn any_request_against_any_request() {
    model().check(&[0, 1, 2], |heap| {
        let live = history(heap);
        // The race swaps the threads' roles, so each pair is needed in one order only.
        let pairs: Vec<_> =
            (0..4).flat_map(|a| (a..4).map(move |b| [SIZES[a], SIZES[b]])).collect();
        let sizes = choose(pairs);
        let served: [_; 2] =
            race(move || heap.malloc(sizes[0]), move || heap.malloc(sizes[1])).into();
        for (size, chunk) in sizes.into_iter().zip(&served) {
            assert!(
                chunk.is_some() || heap.malloc_own_class(size).is_none(),
                "null although there is room"
            );
        }
        let count = served.iter().flatten().count();
        free_all(heap, live.into_iter().chain(served.into_iter().flatten()));
        count
    });
}

#[test]
fn any_request_against_any_free() {
    model().check(&[true, false], |heap| {
        let mut live = history(heap);
        let freed = live.pop().unwrap_or_else(|| heap.take(16));
        let size = choose(SIZES);
        let ((), chunk) = race(move || heap.free(freed), move || heap.malloc(size));
        let served = chunk.is_some();
        free_all(heap, live.into_iter().chain(chunk));
        served
    });
}

//! Each misuse that a checked heap catches, seen reported, with the heap valid afterwards.

use warpslab::{Error, Heap, Misuse, MisuseKind, Stream, internals::BLOCK_THREADS};

use super::rig::{Call, Chunks, Contents, KIB, MIB, Rig};

tests![
    a_double_free_is_reported,
    a_double_free_is_reported_after_the_quarantine_too,
    of_many_racing_frees_one_gets_through,
    a_foreign_pointer_is_reported,
    an_interior_pointer_is_reported,
    one_byte_past_the_end_is_reported_by_the_free,
    one_byte_past_the_end_of_a_live_chunk_is_reported_by_the_check,
    an_overflow_that_destroys_the_chunks_record_is_reported_once,
    a_write_below_the_heaps_first_chunk_is_reported_by_the_free,
    a_write_below_a_live_chunk_is_reported_by_the_check,
    a_write_below_a_chunk_is_blamed_on_it_whatever_lies_there,
    a_write_below_an_aligned_chunk_is_reported,
    a_write_below_a_chunk_is_reported_before_and_after_a_realloc,
    writes_at_both_ends_are_both_reported,
    a_write_below_a_freed_chunk_is_reported,
    a_write_after_free_is_reported_by_the_check,
    a_write_after_free_is_reported_before_the_chunk_is_reused,
    a_realloc_of_a_freed_chunk_is_reported,
    a_write_through_the_pointer_from_before_a_realloc_is_reported,
    the_launcher_reports_each_launchs_misuse_once,
    a_reset_keeps_the_writes_that_no_call_has_found,
    a_reset_keeps_logged_misuses_first_and_finds_none_twice,
    the_variable_checks_a_program_that_never_asks,
];

/// With its bitmap in the slab, with it in the table, and a run of slabs.
const SIZES: [u64; 3] = [6, 3000, 100 * KIB];
const CULPRIT: u32 = 300;

fn take(rig: &Rig, heap: &Heap, size: u64) -> u64 {
    rig.malloc(heap, 1, &[size]).addresses[0]
}

/// Has thread [`CULPRIT`] make the call.
fn call_as_culprit(rig: &Rig, heap: &Heap, call: Call, address: u64) -> u64 {
    let mut calls = vec![Call::Skip; CULPRIT as usize];
    calls.push(call);
    rig.call(&[heap], &calls, &vec![address; calls.len()])[CULPRIT as usize]
}

fn free(rig: &Rig, heap: &Heap, address: u64) {
    call_as_culprit(rig, heap, Call::Free, address);
}

/// A kernel writes `bytes` zeros.
fn scribble(rig: &Rig, address: u64, bytes: u64) {
    let addresses = (address..address + bytes).collect();
    rig.write(&Chunks { addresses, sizes: vec![1] }, Contents::Byte(0));
}

/// Requires exactly this misuse by [`CULPRIT`], and a heap that is valid and still works.
#[track_caller]
fn expect(rig: &Rig, heap: &Heap, kind: MisuseKind, address: u64) -> Misuse {
    let report = heap.check().unwrap();
    assert_eq!((report.misuse_count, report.misuses.len()), (1, 1), "{report}");
    let misuse = report.misuses[0];
    assert_eq!((misuse.kind, misuse.address), (kind, address), "{report}");
    let thread = misuse.thread.unwrap();
    if rig.device.is_gpu() {
        let culprit = [CULPRIT / BLOCK_THREADS, CULPRIT % BLOCK_THREADS].map(|x| [x, 0, 0]);
        assert_eq!([thread.block, thread.thread], culprit);
    }
    let text = report.to_string();
    assert!(
        text.contains(&format!("{address:#x}")) && text.contains(&thread.to_string()),
        "{text}"
    );

    let others = rig.stamped(heap, 30, &SIZES);
    rig.assert_stamped(&others);
    rig.free(heap, &others);
    heap.validate().unwrap();
    misuse
}

fn for_each_size(rig: &Rig, test: impl Fn(&Heap, u64, u64)) {
    for size in SIZES {
        let heap = rig.checked_heap(16 * MIB);
        test(&heap, call_as_culprit(rig, &heap, Call::Malloc(size), 0), size);
    }
}

/// Makes the heap give up every chunk that it holds back.
fn empty_the_quarantine(rig: &Rig, heap: &Heap) {
    assert_eq!(rig.call_once(heap, Call::Malloc(heap.limit()), 0), 0);
}

fn reset(rig: &Rig, heap: &Heap) {
    let stream = Stream::new(&rig.device).unwrap();
    // SAFETY: nothing is using the heap, and tests forget their chunks.
    unsafe { heap.reset_async(&stream) }.unwrap();
    stream.synchronize().unwrap();
}

fn a_double_free_is_reported(rig: &Rig) {
    for_each_size(rig, |heap, chunk, size| {
        rig.call_once(heap, Call::Free, chunk);
        free(rig, heap, chunk);
        assert_eq!(expect(rig, heap, MisuseKind::DoubleFree, chunk).size, Some(size));
        rig.assert_empty(heap);
    });
}

fn a_double_free_is_reported_after_the_quarantine_too(rig: &Rig) {
    for_each_size(rig, |heap, chunk, _| {
        free(rig, heap, chunk);
        empty_the_quarantine(rig, heap);
        free(rig, heap, chunk);
        expect(rig, heap, MisuseKind::DoubleFree, chunk);
        rig.assert_empty(heap);
    });
}

fn of_many_racing_frees_one_gets_through(rig: &Rig) {
    const FREES: usize = 5;

    let heap = rig.checked_heap(256 * MIB);
    let chunks = rig.malloc(&heap, rig.scale(50_000, 5000), &[24, 200, 1000]).addresses;
    // Neighbouring lanes, and then distant threads.
    let (near, far) = chunks.split_at(chunks.len() / 2);
    let near = near.iter().flat_map(|&chunk| [chunk; FREES]);
    rig.call(&[&heap], &[Call::Free], &near.chain(far.repeat(FREES)).collect::<Vec<_>>());

    let report = heap.check().unwrap();
    assert_eq!(report.misuse_count, ((FREES - 1) * chunks.len()) as u64, "{report}");
    assert!(report.misuses.iter().all(|misuse| misuse.kind == MisuseKind::DoubleFree), "{report}");
    empty_the_quarantine(rig, &heap);
    rig.assert_empty(&heap);
}

fn a_foreign_pointer_is_reported(rig: &Rig) {
    let other = rig.checked_heap(MIB);
    for address in [take(rig, &other, 64), 1, u64::MAX] {
        let heap = rig.checked_heap(16 * MIB);
        free(rig, &heap, address);
        expect(rig, &heap, MisuseKind::ForeignPointer, address);
        assert_eq!(heap.statistics().unwrap().foreign_frees, 1);
    }
    assert_eq!(other.check().unwrap().leaked_chunks, 1);
}

fn an_interior_pointer_is_reported(rig: &Rig) {
    for offset in [|_| 1, |size: u64| size.next_multiple_of(16)] {
        for_each_size(rig, |heap, chunk, size| {
            free(rig, heap, chunk + offset(size));
            expect(rig, heap, MisuseKind::InteriorPointer, chunk + offset(size));
            assert_eq!(heap.check().unwrap().leaks[0].address, chunk);
            free(rig, heap, chunk);
            rig.assert_empty(heap);
        });
    }
}

fn one_byte_past_the_end_is_reported_by_the_free(rig: &Rig) {
    for size in (1..=17).chain([64, 3000, 100 * KIB]) {
        let heap = rig.checked_heap(16 * MIB);
        let chunk = take(rig, &heap, size);
        scribble(rig, chunk + size - 1, 2);
        free(rig, &heap, chunk);
        let misuse = expect(rig, &heap, MisuseKind::Overflow, chunk + size);
        assert_eq!((misuse.chunk, misuse.size), (Some(chunk), Some(size)));
        rig.assert_empty(&heap);
    }
}

fn one_byte_past_the_end_of_a_live_chunk_is_reported_by_the_check(rig: &Rig) {
    for_each_size(rig, |heap, chunk, size| {
        scribble(rig, chunk + size + 15, 1);
        expect(rig, heap, MisuseKind::Overflow, chunk + size + 15);
    });
}

fn an_overflow_that_destroys_the_chunks_record_is_reported_once(rig: &Rig) {
    let heap = rig.checked_heap(16 * MIB);
    let chunk = take(rig, &heap, 6);
    scribble(rig, chunk, 48);
    assert_eq!(heap.check().unwrap().misuses[0].chunk, Some(chunk));
    free(rig, &heap, chunk);
    assert_eq!(expect(rig, &heap, MisuseKind::Overflow, chunk + 40).chunk, Some(chunk));
}

/// Requires exactly one write, from `bytes` below a chunk of `size`.
#[track_caller]
fn expect_underflow(rig: &Rig, heap: &Heap, chunk: u64, size: u64, bytes: u64) {
    let misuse = expect(rig, heap, MisuseKind::Underflow, chunk - bytes);
    assert_eq!((misuse.chunk, misuse.size), (Some(chunk), Some(size)));
    let place = format!("offset -{bytes} in the chunk of {size} bytes at {chunk:#x}");
    assert!(misuse.to_string().contains(&place), "{misuse}");
}

fn a_write_below_the_heaps_first_chunk_is_reported_by_the_free(rig: &Rig) {
    let small = [1, 8, 16, 32].map(|bytes| (100, bytes));
    for (size, bytes) in small.into_iter().chain([(1, 32), (3000, 368), (100 * KIB + 1, 4 * KIB)]) {
        let heap = rig.checked_heap(16 * MIB);
        let chunk = take(rig, &heap, size);
        scribble(rig, chunk - bytes, bytes);
        free(rig, &heap, chunk);
        assert!(matches!(heap.synchronize(), Err(Error::Misuse { count: 1, .. })));
        expect_underflow(rig, &heap, chunk, size, bytes);
        rig.finish(&heap, &rig.stamped(&heap, 8, &[MIB]));
    }
}

fn a_write_below_a_live_chunk_is_reported_by_the_check(rig: &Rig) {
    for bytes in [1, 32] {
        for_each_size(rig, |heap, chunk, size| {
            scribble(rig, chunk - bytes, 1);
            expect_underflow(rig, heap, chunk, size, bytes);
            assert_eq!(heap.check().unwrap().leaks[0].address, chunk);
        });
    }
}

/// The chunks fill several slabs, and lie above live ones, quarantined ones and unused memory.
fn a_write_below_a_chunk_is_blamed_on_it_whatever_lies_there(rig: &Rig) {
    for (size, empties) in [6, 64, 1000, 5000].into_iter().flat_map(|s| [(s, false), (s, true)]) {
        let heap = rig.checked_heap(MIB);
        let mut chunks = rig.stamped(&heap, heap.capacity(size) / 64 + 9, &[size]);
        let kept = chunks.only(|thread| thread % 3 != 1);
        rig.free(&heap, &chunks.only(|thread| thread % 3 == 1));
        if empties {
            empty_the_quarantine(rig, &heap);
        }
        chunks.addresses = kept.live().map(|(chunk, _)| chunk - 32).collect();
        chunks.sizes = vec![32];
        rig.write(&chunks, Contents::Byte(0));

        let report = heap.check().unwrap();
        let found = report.misuses.iter().map(|it| (it.kind, it.address, it.chunk));
        chunks.addresses.sort_unstable();
        let expected =
            chunks.addresses.iter().map(|&at| (MisuseKind::Underflow, at, Some(at + 32)));
        assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        rig.finish(&heap, &kept);
        assert_eq!(heap.check().unwrap().misuse_count, report.misuse_count);
    }
}

fn a_write_below_an_aligned_chunk_is_reported(rig: &Rig) {
    // The last is that of a slab, so the chunk begins in the second slab of its run.
    for alignment in [32, 256, 4 * KIB, 64 * KIB] {
        let heap = rig.checked_heap(16 * MIB);
        assert_eq!(heap.slab_bytes(), 64 * KIB);
        let chunk = call_as_culprit(rig, &heap, Call::AlignedAlloc(alignment, 10), 0);
        assert_eq!(chunk % alignment, 0);
        scribble(rig, chunk - 32, 32);
        expect_underflow(rig, &heap, chunk, 10, 32);
        free(rig, &heap, chunk);
        expect_underflow(rig, &heap, chunk, 10, 32);
        rig.assert_empty(&heap);
    }
}

fn a_write_below_a_chunk_is_reported_before_and_after_a_realloc(rig: &Rig) {
    for is_before in [true, false] {
        for_each_size(rig, |heap, old, size| {
            if is_before {
                scribble(rig, old - 8, 8);
            }
            let new = call_as_culprit(rig, heap, Call::Realloc(2 * size), old);
            if !is_before {
                scribble(rig, new - 8, 8);
            }
            let (chunk, size) = if is_before { (old, size) } else { (new, 2 * size) };
            expect_underflow(rig, heap, chunk, size, 8);
        });
    }
}

fn writes_at_both_ends_are_both_reported(rig: &Rig) {
    for_each_size(rig, |heap, chunk, size| {
        [chunk - 1, chunk + size].into_iter().for_each(|address| scribble(rig, address, 1));
        let found = || heap.check().unwrap().misuses.iter().map(|it| it.kind).collect::<Vec<_>>();
        assert_eq!(found(), [MisuseKind::Underflow, MisuseKind::Overflow]);
        free(rig, heap, chunk);
        assert_eq!(found(), [MisuseKind::Underflow, MisuseKind::Overflow]);
    });
}

fn a_write_below_a_freed_chunk_is_reported(rig: &Rig) {
    for_each_size(rig, |heap, chunk, _| {
        free(rig, heap, chunk);
        scribble(rig, chunk - 32, 1);
        assert_eq!(expect(rig, heap, MisuseKind::WriteAfterFree, chunk - 32).chunk, Some(chunk));
        empty_the_quarantine(rig, heap);
        assert_eq!(expect(rig, heap, MisuseKind::WriteAfterFree, chunk - 32).chunk, Some(chunk));
    });
}

fn a_write_after_free_is_reported_by_the_check(rig: &Rig) {
    for_each_size(rig, |heap, chunk, size| {
        free(rig, heap, chunk);
        scribble(rig, chunk + size - 1, 1);
        let misuse = expect(rig, heap, MisuseKind::WriteAfterFree, chunk + size - 1);
        assert_eq!((misuse.chunk, misuse.size), (Some(chunk), Some(size)));
    });
}

fn a_write_after_free_is_reported_before_the_chunk_is_reused(rig: &Rig) {
    for_each_size(rig, |heap, chunk, size| {
        free(rig, heap, chunk);
        scribble(rig, chunk, 1);
        for _ in 0..2 {
            rig.free(heap, &rig.malloc(heap, (heap.capacity(size) / 4).min(5000), &[size]));
        }
        assert!(matches!(heap.synchronize(), Err(Error::Misuse { count: 1, .. })));
        expect(rig, heap, MisuseKind::WriteAfterFree, chunk);
        rig.assert_empty(heap);
    });
}

fn a_realloc_of_a_freed_chunk_is_reported(rig: &Rig) {
    for_each_size(rig, |heap, chunk, size| {
        free(rig, heap, chunk);
        assert_eq!(call_as_culprit(rig, heap, Call::Realloc(size + 1), chunk), 0);
        expect(rig, heap, MisuseKind::DoubleFree, chunk);
        rig.assert_empty(heap);
    });
}

fn a_write_through_the_pointer_from_before_a_realloc_is_reported(rig: &Rig) {
    for_each_size(rig, |heap, chunk, size| {
        assert_ne!(call_as_culprit(rig, heap, Call::Realloc(size + 1), chunk), 0);
        scribble(rig, chunk, 1);
        expect(rig, heap, MisuseKind::WriteAfterFree, chunk);
    });
}

fn the_launcher_reports_each_launchs_misuse_once(rig: &Rig) {
    let heap = rig.checked_heap(MIB);
    for address in [8, 16] {
        rig.call(&[&heap], &[Call::Free], &[address; 1000]);
        reset(rig, &heap);
        let error = heap.synchronize().unwrap_err();
        assert!(error.to_string().ends_with("and 999 more"), "{error}");
        assert!(matches!(error, Error::Misuse { first, .. } if first.address == address));
        heap.synchronize().unwrap();
    }
    let report = heap.check().unwrap();
    assert_eq!((report.misuse_count, report.misuses.len()), (2000, 96));
    assert!(report.to_string().ends_with("and 1980 more of the misuses"), "{report}");
}

fn a_reset_keeps_the_writes_that_no_call_has_found(rig: &Rig) {
    for kind in [MisuseKind::Underflow, MisuseKind::Overflow, MisuseKind::WriteAfterFree] {
        for_each_size(rig, |heap, chunk, size| {
            let address = if kind == MisuseKind::Underflow { chunk - 1 } else { chunk + size };
            if kind == MisuseKind::WriteAfterFree {
                free(rig, heap, chunk);
            }
            scribble(rig, address, 1);
            (0..2).for_each(|_| reset(rig, heap));

            let error = heap.synchronize().unwrap_err();
            let Error::Misuse { first, count: 1, .. } = error else { panic!("{error}") };
            heap.synchronize().unwrap();
            assert_eq!((first.chunk, first.size), (Some(chunk), Some(size)));
            assert_eq!(expect(rig, heap, kind, address), *first);
            assert_eq!(heap.check().unwrap().leaked_chunks, 0);
        });
    }
}

fn a_reset_keeps_logged_misuses_first_and_finds_none_twice(rig: &Rig) {
    let heap = rig.checked_heap(MIB);
    free(rig, &heap, 8);
    // The same record is destroyed each time. Its free reports the first, and resets the others.
    for round in 0..3 {
        let chunk = take(rig, &heap, 6);
        scribble(rig, chunk, 48);
        if round == 0 {
            free(rig, &heap, chunk);
        }
        reset(rig, &heap);
    }
    free(rig, &heap, 16);

    let error = heap.synchronize().unwrap_err();
    assert!(
        matches!(&error, Error::Misuse { first, count: 5, .. } if first.address == 8),
        "{error}"
    );
    let kinds: Vec<_> = heap.check().unwrap().misuses.iter().map(|misuse| misuse.kind).collect();
    let (foreign, overflow) = (MisuseKind::ForeignPointer, MisuseKind::Overflow);
    assert_eq!(kinds, [foreign, overflow, overflow, overflow, foreign]);
}

fn the_variable_checks_a_program_that_never_asks(rig: &Rig) {
    let stderr = rig.in_child(&[("WARPSLAB_CHECKED", "1")], || {
        let heap = Heap::new(&rig.device).unwrap();
        let [_, chunk] = [take(rig, &heap, 7), take(rig, &heap, 9)];
        (0..2).for_each(|_| free(rig, &heap, chunk));
        assert!(!Heap::builder(&rig.device).checked(false).build().unwrap().is_checked());
    });
    let Some(stderr) = stderr else { return };
    for phrase in ["1 misuse, 1 leaked chunk", "double free of 0x", "leak of 7 bytes"] {
        assert!(stderr.contains(phrase), "{stderr}");
    }
}

//! Lists become one column, or are refused and left as they were.

use std::fmt::Write;

use bytemuck::Pod;
use warpslab::{BadLists, DeviceBuffer, Element, Error, Heap, List, ListFault, Stream, Vector};
use warpslab_device::kernels::{calls::Call, scramble};

use super::rig::Rig;

tests![
    rows_of_every_length_come_out_in_order,
    one_huge_row_among_small_and_empty_ones,
    no_rows_and_no_values,
    wide_elements_on_a_checked_heap,
    more_than_4_gib,
    a_wrong_type_is_refused_and_nothing_is_lost,
    gathered_lists_are_stale,
    a_copy_of_gathered_lists_is_stale_but_their_chunks_serve_again,
    lists_are_stale_after_a_reset,
    a_checked_heap_refuses_a_copy_of_gathered_lists,
    another_heaps_list_is_refused_and_not_freed,
    bytes_that_are_no_list_are_refused,
    vectors_grow_and_report_a_failure,
];

const MIB: u64 = 1 << 20;

/// Row `i` holds the next `lengths[i]` of the values.
fn make_lists<T: Element + Pod>(
    rig: &Rig,
    heap: &Heap,
    lengths: &[usize],
    mut values: &[T],
) -> Vec<List<T>> {
    let sizes: Vec<_> = lengths.iter().map(|n| Call::Malloc((n * size_of::<T>()) as u64)).collect();
    let chunks = rig.call(&[heap], &sizes, &vec![0; lengths.len()]);
    let fill = |(chunk, &length): (u64, &usize)| {
        assert_eq!(chunk == 0, length == 0);
        // SAFETY: the chunk is ours, and has room.
        unsafe { rig.device.write(chunk, values.split_off(..length).unwrap()) }.unwrap();
        List::from_chunk(chunk as *mut T, length)
    };
    chunks.into_iter().zip(lengths).map(fill).collect()
}

fn gather<T: Element + Pod>(
    heap: &Heap,
    lists: &DeviceBuffer<List<T>>,
) -> warpslab::Result<(Vec<i64>, Vec<T>)> {
    // SAFETY: the lists outlive the wait for the values, and each test says why a bad one is caught.
    let column = unsafe { heap.gather(&Stream::new(heap.device())?, lists) }?;
    Ok((column.offsets_to_vec()?, column.values_to_vec()?))
}

fn refusal<T: Element + Pod>(heap: &Heap, lists: &DeviceBuffer<List<T>>) -> BadLists {
    match gather(heap, lists).map(drop) {
        Err(Error::BadLists(bad)) => bad,
        other => panic!("{other:?}"),
    }
}

fn free_lists<T: Element + Pod>(heap: &Heap, lists: &DeviceBuffer<List<T>>) {
    let (stream, rows) = (Stream::default_on(heap.device()), lists.bytes() as usize / 16);
    // SAFETY: the lists outlive the wait.
    unsafe { heap.free_lists(&stream, lists.address(), rows) }.unwrap();
    heap.synchronize().unwrap();
}

fn live(heap: &Heap) -> u64 {
    heap.statistics().unwrap().live_chunks
}

fn round_trip<T: Element + Pod>(rig: &Rig, heap: &Heap, lengths: &[usize]) {
    let mut values = vec![T::zeroed(); lengths.iter().sum()];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
    bytes.iter_mut().zip(0..).for_each(|(byte, index)| *byte = scramble(index) as u8);
    let lists = rig.upload(&make_lists(rig, heap, lengths, &values));

    let (offsets, gathered) = gather(heap, &lists).unwrap();
    assert_eq!(offsets[0], 0);
    assert!(offsets.windows(2).map(|pair| (pair[1] - pair[0]) as usize).eq(lengths.to_vec()));
    assert!(bytemuck::cast_slice::<T, u8>(&gathered) == bytemuck::cast_slice::<T, u8>(&values));
    heap.synchronize().unwrap();
    assert_eq!(live(heap), 0);
}

fn lengths_below(bound: u64, rows: u64) -> Vec<usize> {
    (0..rows).map(|row| (scramble(row) % bound) as usize).collect()
}

fn rows_of_every_length_come_out_in_order(rig: &Rig) {
    let heap = rig.growing_heap(256 * MIB);
    for (bound, rows) in [(3, 4096), (40, 1023), (130, 2000), (700, 300), (9000, 33)] {
        round_trip::<u8>(rig, &heap, &lengths_below(bound, rows));
    }
    round_trip::<f32>(rig, &heap, &lengths_below(50, 1025));
}

fn one_huge_row_among_small_and_empty_ones(rig: &Rig) {
    let huge = [rig.scale(40 << 20, 1 << 20) + 5];
    let lengths = [&[0; 700], &[3, 1][..], &[0; 9000], &huge, &lengths_below(9, 500), &[0; 300]];
    round_trip::<u8>(rig, &rig.growing_heap(256 * MIB), &lengths.concat());
}

fn no_rows_and_no_values(rig: &Rig) {
    let heap = rig.growing_heap(64 * MIB);
    for rows in [0, 1, 128, 1000] {
        let zeros = DeviceBuffer::<List<u32>>::zeroed(&rig.device, rows).unwrap();
        assert_eq!(gather(&heap, &zeros).unwrap(), (vec![0; rows + 1], vec![]));
    }
}

fn wide_elements_on_a_checked_heap(rig: &Rig) {
    let heap = rig.checked_heap(64 * MIB);
    round_trip::<[u8; 3]>(rig, &heap, &lengths_below(30, 500));
    round_trip::<[f64; 5]>(rig, &heap, &lengths_below(30, 500));
}

/// The CPU would take minutes over it.
fn more_than_4_gib(rig: &Rig) {
    let huge = rig.scale(4100 << 20, 1 << 20) + 1;
    let heap = rig.fixed_heap(huge + 256 * MIB);
    let chunk = rig.call_once(&heap, Call::Malloc(huge), 0);
    let mut lists = make_lists(rig, &heap, &[3, 4], b"<<<>>>>");
    lists.insert(1, List::from_chunk(chunk as *mut u8, huge as usize));
    let lists = rig.upload(&lists);
    // SAFETY: the ranges lie in the chunk and the column, and the lists outlive the wait.
    let (offsets, start, end) = unsafe {
        rig.device.write(chunk, b"first").unwrap();
        rig.device.write(chunk + huge - 4, b"last").unwrap();
        let column = heap.gather(&Stream::default_on(&rig.device), &lists).unwrap();
        column.wait().unwrap();
        let read = |at| rig.device.read::<u8>(column.values_address() + at, 8).unwrap();
        (column.offsets_to_vec().unwrap(), read(0), read(huge - 1))
    };
    assert_eq!(offsets, [0, 3, huge as i64 + 3, huge as i64 + 7]);
    assert_eq!([start, end], [b"<<<first", b"last>>>>"]);
    assert_eq!(live(&heap), 0);
}

fn a_wrong_type_is_refused_and_nothing_is_lost(rig: &Rig) {
    let heap = rig.growing_heap(64 * MIB);
    let lists = rig.upload(&make_lists(rig, &heap, &[1, 2], &[7i32, 8, 9]));
    // SAFETY: the array has two lists, and a refusal queues nothing.
    let wrong =
        unsafe { heap.gather_raw::<f32>(&Stream::default_on(&rig.device), lists.address(), 2) };
    let message = "row 0 holds int32, not float32 (the first of 2 bad rows)";
    assert_eq!(wrong.unwrap_err().to_string(), message);
    assert_eq!(gather(&heap, &lists).unwrap(), (vec![0, 1, 3], vec![7, 8, 9]));
}

fn gathered_lists_are_stale(rig: &Rig) {
    let heap = rig.growing_heap(64 * MIB);
    let lists = rig.upload(&make_lists(rig, &heap, &[2, 1], b"abc"));
    gather(&heap, &lists).unwrap();
    let bad = refusal(&heap, &lists);
    assert_eq!((bad.row, bad.fault, bad.count), (0, ListFault::Stale, 2));
    free_lists(&heap, &lists);
    heap.validate().unwrap();
}

fn a_copy_of_gathered_lists_is_stale_but_their_chunks_serve_again(rig: &Rig) {
    let heap = rig.growing_heap(64 * MIB);
    // The last list keeps the slab in use.
    let mut lists = make_lists(rig, &heap, &[2; 101], &[7u32; 202]);
    let keeper = lists.split_off(100);
    for padding in [0, 1 << 16] {
        let copy = [lists, vec![List::EMPTY; padding]].concat();
        gather(&heap, &rig.upload(&copy)).unwrap();
        let bad = refusal(&heap, &rig.upload(&copy));
        assert_eq!(bad.fault, ListFault::Stale);
        assert!(padding > 0 || bad.count == 100);
        assert_eq!(live(&heap), 1);
        lists = make_lists(rig, &heap, &[2; 1 << 14], &[8u32; 1 << 15]);
    }
    gather(&heap, &rig.upload(&[lists, keeper].concat())).unwrap();
    assert_eq!(live(&heap), 0);
}

fn lists_are_stale_after_a_reset(rig: &Rig) {
    let heap = rig.growing_heap(64 * MIB);
    let lists = rig.upload(&make_lists(rig, &heap, &[0, 3], b"abc"));
    // SAFETY: nothing else uses the heap.
    unsafe { heap.reset_async(&Stream::default_on(&rig.device)) }.unwrap();
    heap.synchronize().unwrap();
    let bad = refusal(&heap, &lists);
    assert_eq!((bad.row, bad.fault, bad.count), (1, ListFault::Stale, 1));
}

fn a_checked_heap_refuses_a_copy_of_gathered_lists(rig: &Rig) {
    let heap = rig.checked_heap(64 * MIB);
    let lists = make_lists(rig, &heap, &[2, 1], b"abc");
    gather(&heap, &rig.upload(&lists[1..])).unwrap();
    let bad = refusal(&heap, &rig.upload(&lists));
    assert_eq!((bad.row, bad.fault), (1, ListFault::Stale));
    gather(&heap, &rig.upload(&lists[..1])).unwrap();
}

fn another_heaps_list_is_refused_and_not_freed(rig: &Rig) {
    let (heap, other) = (rig.growing_heap(64 * MIB), rig.growing_heap(64 * MIB));
    let own = make_lists(rig, &heap, &[1; 200], &[0u8; 200]);
    let lists = rig.upload(&[own, make_lists(rig, &other, &[3], b"abc")].concat());
    let bad = refusal(&heap, &lists);
    assert_eq!((bad.row, bad.fault, bad.count), (200, ListFault::OtherHeap, 1));
    free_lists(&heap, &lists);
    assert_eq!((live(&heap), live(&other)), (0, 1));
    free_lists(&other, &lists);
    assert_eq!(live(&other), 0);
}

fn bytes_that_are_no_list_are_refused(rig: &Rig) {
    let heap = rig.growing_heap(64 * MIB);
    let no_chunk = bytemuck::cast(List::<u8>::from_chunk(std::ptr::null_mut(), 5));
    for words in [[u64::MAX; 2], [0, 5], [16, 0], no_chunk] {
        let lists = rig.upload::<List<u8>>(&[List::EMPTY, bytemuck::cast(words)]);
        let bad = refusal(&heap, &lists);
        assert_eq!((bad.row, bad.fault), (1, ListFault::NotAList));
    }
}

/// On the CPU in both programs. The Rust example has vectors on the GPU.
fn vectors_grow_and_report_a_failure(_: &Rig) {
    let heap = Heap::builder(&warpslab::Device::cpu()).limit(8 * MIB).fixed().build().unwrap();
    let upload = |lists: &[List<u8>]| DeviceBuffer::from_slice(heap.device(), lists).unwrap();
    let (mut numbers, mut expected) = (Vector::new(heap.cpu_ref().unwrap()), String::new());
    for number in 0..5000 {
        write!(numbers, "{number},").unwrap();
        write!(expected, "{number},").unwrap();
    }
    let unused = Vector::with_capacity(heap.cpu_ref().unwrap(), 0);
    let (offsets, text) = gather(&heap, &upload(&[unused.into(), numbers.into()])).unwrap();
    assert_eq!((offsets, text), (vec![0, 0, expected.len() as i64], expected.into_bytes()));

    let mut greedy = Vector::new(heap.cpu_ref().unwrap());
    greedy.extend(*b"kept");
    greedy.extend_from_slice(&vec![0; 9 * MIB as usize]);
    assert!(greedy.has_failed() && *greedy == *b"kept");
    let lists = upload(&[greedy.into()]);
    assert_eq!(refusal(&heap, &lists).fault, ListFault::Incomplete);
    free_lists(&heap, &lists);
    assert_eq!(live(&heap), 0);
}

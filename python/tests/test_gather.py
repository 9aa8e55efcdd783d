"""Lists on a CPU heap become columns, and those become other libraries' arrays."""

import gc
import weakref

import numpy as np
import pyarrow
import pytest

import warpslab

FAILED = 1 << 58


@pytest.fixture
def heap():
    with warpslab.Heap(64 << 20, device="cpu") as made:
        yield made


def make_lists(heap, rows, dtype, kind=0):
    """As `warpslab_list.h` lays them out."""
    lists, dtype = np.zeros((len(rows), 2), np.uint64), np.dtype(dtype)
    for words, row in zip(lists, rows, strict=True):
        if len(row):
            data = np.array(row, dtype.base).reshape(-1).view(np.uint8)
            chunk = heap.cpu_malloc(data.size)
            np.asarray(heap.view(chunk, data.size))[:] = data
            words[:] = chunk, kind << 56 | dtype.itemsize << 40 | len(row)
    return lists


def test_numbers_become_offsets_values_and_an_arrow_list(heap):
    rows = [[1, -2], [], list(range(1000)), [3]]
    column = heap.gather(make_lists(heap, rows, np.int32, kind=2), np.int32)
    assert heap.statistics().live_chunks == 0
    assert len(column) == 4
    assert np.asarray(column.offsets).tolist() == [0, 2, 2, 1002, 1003]
    assert column.to_arrow().type == pyarrow.large_list(pyarrow.int32())
    assert column.to_arrow().to_pylist() == rows


def test_text_becomes_arrow_strings_if_it_is_utf8(heap):
    def gather(rows, dtype):
        return heap.gather(make_lists(heap, [list(row) for row in rows], np.uint8, 1), dtype)

    assert gather(["é".encode(), b"", b"ab"], str).to_arrow().to_pylist() == ["é", "", "ab"]
    assert gather([b"\xff"], bytes).to_arrow().to_pylist() == [b"\xff"]
    with pytest.raises(ValueError, match="UTF8"):
        gather([b"\xff"], str).to_arrow()


def test_structs_and_short_arrays_reach_arrow(heap):
    edge, point = np.dtype([("to", "i4"), ("weight", "f4")]), np.dtype(("f4", 2))
    column = heap.gather(make_lists(heap, [[(1, 0.5)], []], edge), edge)
    assert column.to_arrow().to_pylist() == [[{"to": 1, "weight": 0.5}], []]
    column = heap.gather(make_lists(heap, [[(1, 2), (3, 4)]], point), point)
    assert column.values.shape == (2, 2)
    assert column.to_arrow().to_pylist() == [[[1, 2], [3, 4]]]


@pytest.mark.parametrize("rows", [0, 3])
def test_a_column_may_have_no_values(heap, rows):
    column = heap.gather(np.zeros((rows, 2), np.int64), np.float64)
    assert column.to_arrow().to_pylist() == [[]] * rows
    assert np.from_dlpack(column.values).shape == (0,)


def test_dlpack_shares_memory_and_keeps_it_alive_beyond_the_heap():
    with warpslab.Heap(device="cpu") as heap:
        chunk = heap.view(heap.cpu_malloc(8), 2, np.int32)
        np.asarray(chunk)[:] = 5, 6
        assert np.shares_memory(np.from_dlpack(chunk), np.asarray(chunk))
        column = heap.gather(make_lists(heap, [[1.5, 2.5]], np.float32), np.float32)
    values, memory = np.from_dlpack(column.values), weakref.ref(column._handle)
    with pytest.raises(BufferError, match="without a copy"):
        column.values.__dlpack__(copy=True)
    del column, chunk
    gc.collect()
    assert memory() and values.tolist() == [1.5, 2.5]
    del values
    assert not memory()


def test_a_failed_export_leaves_no_array_for_a_debugger_to_print(heap):
    edge = np.dtype([("to", "i4"), ("weight", "f4")])
    with pytest.raises(BufferError) as caught:
        heap.gather(make_lists(heap, [[(1, 0.5)]], edge), edge).values.__dlpack__()
    values = [value for entry in caught.traceback for value in entry.locals.values()]
    assert not any(isinstance(value, np.ndarray) for value in values)


def test_a_copy_of_gathered_lists_is_refused_after_their_memory_has_gone_back(heap):
    lists = make_lists(heap, [np.ones(1000)] * 4000 + [np.ones(1 << 20)], np.int32, kind=2)
    copy = lists.copy()
    heap.gather(lists, np.int32)
    assert heap.trim() > 0
    with pytest.raises(ValueError, match="the first of 4001 bad rows"):
        heap.gather(copy, np.int32)


def test_bad_lists_are_named_and_left_alone(heap):
    lists = make_lists(heap, [[], [1, 2]], np.int32, kind=2)
    with pytest.raises(ValueError, match="row 1 holds int32, not float32"):
        heap.gather(lists, np.float32)
    with pytest.raises(ValueError, match="row 1 is from another heap"):
        warpslab.Heap(device="cpu").gather(lists, np.int32)
    assert heap.gather(lists, np.int32).to_arrow().to_pylist() == [[], [1, 2]]
    with pytest.raises(ValueError, match="row 0 is stale"):
        heap.gather(lists, np.int32)


def test_a_list_that_could_not_grow_raises_once_and_can_be_freed(heap):
    lists = make_lists(heap, [[1], [2]], np.int32)
    assert heap.cpu_malloc(1 << 30) == 0
    lists[1, 1] |= np.uint64(FAILED)
    with pytest.raises(warpslab.ExhaustedError, match="row 1 could not grow") as caught:
        heap.gather(lists, np.int32)
    assert caught.value.report.first_size == 1 << 30
    heap.free_lists(lists)
    heap.synchronize()
    assert heap.statistics().live_chunks == 0


@pytest.mark.parametrize(
    ("lists", "dtype", "cause"),
    [
        ([[0, 0]], "i4", "an array on the CPU"),
        (np.zeros(4, np.int64), "i4", r"\(rows, 2\) int64"),
        (np.zeros((4, 2)), "i4", r"\(rows, 2\) int64"),
        (np.zeros((4, 2), np.int64)[::2], "i4", "contiguous"),
        (np.zeros((4, 2), np.int64), object, "cannot hold"),
        (np.zeros((4, 2), np.int64), ">i4", "cannot hold"),
    ],
)
def test_bad_arguments_are_named(heap, lists, dtype, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        heap.gather(lists, dtype)

"""Lists in Numba kernels."""

import numpy as np
import pytest
from numba import cuda

import warpslab
from warpslab.numba import List

MIB = 1 << 20


@cuda.jit(device=True)
def add_halves(items, count):
    for value in range(count):
        items.append(value / 2)


@cuda.jit
def halves(heap, lengths, rows):
    i = cuda.grid(1)
    items, scratch = List(heap, np.float64, 0), List(heap, np.int8)
    add_halves(items, lengths[i])
    if len(items) and not items.failed():
        scratch.append(7)
        items[0] = scratch[-1]
    scratch.free()
    items.release(rows[i])


def build(heap, lengths):
    rows = cuda.device_array((len(lengths), 2), np.int64)
    halves[1, len(lengths)](heap.ref, cuda.to_device(np.array(lengths)), rows)
    return rows


def test_lists_grow_and_are_gathered():
    lengths = [0, 1, 32, 33, 5000]
    with warpslab.Heap() as heap:
        rows = heap.gather(build(heap, lengths), np.float64).to_arrow().to_pylist()
        assert rows == [[value / 2 or 7 for value in range(length)] for length in lengths]
        assert heap.statistics().live_chunks == 0


def test_a_list_that_cannot_grow_is_reported():
    with warpslab.Heap(4 * MIB) as heap, pytest.raises(warpslab.ExhaustedError, match="row 1"):
        heap.gather(build(heap, [3, MIB]), np.float64)

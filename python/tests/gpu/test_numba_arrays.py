"""Numba's own arrays in a kernel."""

import numpy as np
from numba import cuda

import warpslab
from warpslab.numba import serve_arrays_from

cuda.config.CUDA_ENABLE_NRT = True


@cuda.jit
def sum_ramp(sums, length):
    i = cuda.grid(1)
    ramp = np.empty(length, np.int64)
    for index in range(length):
        ramp[index] = i + index
    sums[i] = ramp[0] + ramp[length - 1]


def check_sums(threads):
    sums = cuda.device_array(threads, np.int64)
    sum_ramp[threads // 128, 128](sums, 128)
    assert np.array_equal(sums.copy_to_host(), 2 * np.arange(threads) + 127)


def test_numbas_arrays_follow_the_heaps_that_are_open():
    check_sums(256)
    with warpslab.Heap() as oldest, warpslab.Heap() as chosen:
        serve_arrays_from(oldest)
        check_sums(1 << 16)
        serve_arrays_from(chosen)
        check_sums(128)
        counts = [heap.statistics() for heap in (oldest, chosen)]
        assert [(s.allocations, s.live_chunks) for s in counts] == [(1 << 16, 0), (128, 0)]
    check_sums(256)
    with warpslab.Heap() as only:
        check_sums(128)
        assert only.statistics().allocations == 128


def test_a_kernel_that_makes_no_array_runs_beside_a_heap():
    @cuda.jit
    def copy_row(rows):
        source, target = rows[0], rows[1]
        target[cuda.grid(1)] = source[cuda.grid(1)]

    rows = cuda.to_device(np.array([[1, 2], [0, 0]]))
    with warpslab.Heap() as heap:
        copy_row[1, 2](rows)
        assert rows.copy_to_host().tolist() == [[1, 2], [1, 2]]
        assert heap.statistics().allocations == 0

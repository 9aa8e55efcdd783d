"""Containers in CuPy kernels, and what a RawKernel and a RawModule offer."""

import cupy
import numpy as np
import pytest

import warpslab
from warpslab.cupy import Module

SOURCE = """
#include <cooperative_groups.h>
#include <warpslab_vector.hpp>
__constant__ int step;

extern "C" __global__ void count_up(warpslab_heap_ref heap, const int* lengths, warpslab_list* rows) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    warpslab::vector<int> first(heap, i % 3), dropped(heap);
    for (int value = 0; value < lengths[i]; ++value) first.push_back(value * step);
    dropped = static_cast<warpslab::vector<int>&&>(first);
    rows[i] = dropped.release();
}
extern "C" __global__ void share(float* values) {
    extern __shared__ float wide[];
    wide[24000] = values[0] * values[1];
    cooperative_groups::this_grid().sync();
    values[2] = wide[24000];
}
"""
MIB = 1 << 20


def count_up(heap, lengths):
    module, rows = Module(heap, SOURCE), cupy.empty((len(lengths), 2), np.int64)
    cupy.ndarray(1, np.int32, module.get_global("step"))[0] = 3
    arguments = heap.ref, cupy.asarray(lengths, np.int32), rows
    module.get_function("count_up")((len(lengths) // 256,), (256,), arguments)
    return rows


@pytest.mark.parametrize("checked", [False, True])
def test_vectors_of_every_length_are_gathered_on_a_stream(checked):
    lengths = np.random.default_rng(1).integers(0, 700, 4096)
    lengths[[0, 77, -1]] = 0, 600_000, 0
    with warpslab.Heap(checked=checked) as heap, cupy.cuda.Stream(non_blocking=True) as stream:
        column = heap.gather(count_up(heap, lengths), np.int32, stream)
        values = cupy.from_dlpack(column.values)
        assert values.data.ptr == cupy.asarray(column.values).data.ptr
        assert np.array_equal(values.get(), np.concatenate([3 * np.arange(n) for n in lengths]))
        assert np.array_equal(np.diff(cupy.asarray(column.offsets).get()), lengths)
        heap.synchronize()
        assert heap.statistics().live_chunks == 0


def test_a_vector_that_cannot_grow_is_reported_and_freed():
    with warpslab.Heap(8 * MIB) as heap:
        rows = count_up(heap, [5] * 200 + [4 * MIB] + [5] * 55)
        with pytest.raises(warpslab.ExhaustedError, match="row 200 could not grow"):
            heap.gather(rows, np.int32)
        heap.free_lists(rows)
        assert heap.statistics().live_chunks == 0


def test_a_wrong_type_heap_or_array_and_a_stale_list_are_refused():
    with warpslab.Heap(8 * MIB) as heap, warpslab.Heap(8 * MIB) as other:
        rows = count_up(heap, [2] * 256)
        with pytest.raises(ValueError, match="holds int32, not int64"):
            heap.gather(rows, np.int64)
        with pytest.raises(ValueError, match="another heap"):
            other.gather(rows, np.int32)
        with pytest.raises(TypeError, match="an array on GPU 0"):
            heap.gather(rows.get(), np.int32)
        assert heap.gather(rows, np.int32).to_arrow().to_pylist() == [[0, 3]] * 256
        with pytest.raises(ValueError, match="stale"):
            heap.gather(rows, np.int32)
        assert cupy.from_dlpack(heap.gather(rows[:0], np.int32).values).shape == (0,)


def test_a_kernel_has_a_raw_kernels_attributes_and_flags():
    with warpslab.Heap(8 * MIB) as heap:
        module = Module(heap, SOURCE, enable_cooperative_groups=True)
        kernel, values = module.get_function("share"), cupy.array([1e-20, 1e-20, 1], np.float32)
        raw = cupy.RawKernel('extern "C" __global__ void f() {}', "f")
        assert kernel.attributes.keys() == raw.attributes.keys()
        assert kernel.ptx_version == raw.ptx_version
        kernel.max_dynamic_shared_size_bytes = 100_000
        kernel((2,), (1,), (values,), shared_mem=100_000)
        # CuPy flushes subnormal numbers by default.
        assert values.get()[2] == 0
        for name in ("num_regs", "max_dynamic_shared_bytes"):
            with pytest.raises(AttributeError):
                setattr(kernel, name, 1)
        with pytest.raises(ValueError, match="no variable 'absent'"):
            module.get_global("absent")

"""Times lists and gather against counting first, gather against a copy, and the first kernel.

Each figure is the median wall time of whole jobs, from idle GPU to idle GPU, after two unmeasured.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from numba import cuda

import warpslab
import warpslab.cupy
from warpslab.numba import List

FOLDER = Path(__file__).parent
SOURCE = (FOLDER / "jobs.cu").read_text()
ROWS, BLOCK = 1 << 20, 256
LAUNCH = (ROWS // BLOCK,), (BLOCK,)
chance = np.random.default_rng(1)


def milliseconds(job: Callable[[], object], prepare: Callable[[], object] = tuple) -> float:
    times = []
    for _ in range(11):
        prepare()
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        job()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[2:])


def compare(name: str, heap: warpslab.Heap, dtype: str, build: Any, count: Any, fill: Any) -> None:
    def two_passes() -> tuple[Any, Any]:
        lengths = cupy.zeros(ROWS + 1, np.int64)
        count(lengths)
        offsets = cupy.cumsum(lengths)
        values = cupy.empty(int(offsets[-1]), dtype)
        fill(offsets, values)
        return offsets, values

    def one_pass() -> tuple[Any, Any]:
        rows = cupy.empty((ROWS, 2), np.int64)
        build(rows)
        column = heap.gather(rows, dtype)
        return cupy.asarray(column.offsets), cupy.asarray(column.values)

    assert all(map(cupy.array_equal, two_passes(), one_pass())), f"{name}: the results differ"
    two, one = milliseconds(two_passes), milliseconds(one_pass)
    print(f"{name:28} two passes {two:7.2f} ms, lists {one:7.2f} ms, ratio {one / two:.2f}")


def options(job: str, element: str) -> tuple[str, str]:
    return f"-DJOB={job}", f"-DELEMENT={element}"


def compare_in_cupy(name: str, heap: warpslab.Heap, flags: Any, dtype: str, *inputs: Any) -> None:
    def kernel(module: Any, function: str) -> Callable[..., None]:
        found = module.get_function(function)
        return lambda *outputs: found(*LAUNCH, (*inputs, *outputs))

    ours = warpslab.cupy.Module(heap, SOURCE, options=(*flags, "-DONE_PASS"))
    plain = cupy.RawModule(code=SOURCE, options=flags)
    compare(name, heap, dtype, kernel(ours, "build"), kernel(plain, "count"), kernel(plain, "fill"))


@cuda.jit(device=True)
def is_near(targets, index, x, y, squared_radius):
    dx, dy = targets[index, 0] - x, targets[index, 1] - y
    return dx * dx + dy * dy < squared_radius


@cuda.jit
def count_near(queries, targets, squared_radius, lengths):
    row, length = cuda.grid(1), 0
    x, y = queries[row, 0], queries[row, 1]
    for index in range(len(targets)):
        if is_near(targets, index, x, y, squared_radius):
            length += 1
    lengths[row + 1] = length


@cuda.jit
def fill_near(queries, targets, squared_radius, offsets, values):
    row = cuda.grid(1)
    x, y, at = queries[row, 0], queries[row, 1], offsets[row]
    for index in range(len(targets)):
        if is_near(targets, index, x, y, squared_radius):
            values[at] = index
            at += 1


@cuda.jit
def list_near(queries, targets, squared_radius, heap, rows):
    row, found = cuda.grid(1), List(heap, np.int32)
    x, y = queries[row, 0], queries[row, 1]
    for index in range(len(targets)):
        if is_near(targets, index, x, y, squared_radius):
            found.append(index)
    found.release(rows[row])


def compare_in_numba(name: str, heap: warpslab.Heap, queries: Any, targets: Any) -> None:
    inputs = *map(cuda.as_cuda_array, (queries, targets)), np.float32(20 / np.pi / len(targets))

    def kernel(function: Any, *more: Any) -> Callable[..., None]:
        launch = function[ROWS // BLOCK, BLOCK]
        return lambda *outputs: launch(*inputs, *more, *map(cuda.as_cuda_array, outputs))

    compare(name, heap, "int32", kernel(list_near, heap.ref), kernel(count_near), kernel(fill_near))


def time_jobs(heap: warpslab.Heap) -> None:
    starts = np.cumsum([0, *chance.integers(1, 120, ROWS)])
    text = chance.choice(np.frombuffer(b"abcdefghijklmnop0123 &=?", np.uint8), starts[-1])
    inputs = cupy.asarray(text), cupy.asarray(starts), np.int32(0)
    compare_in_cupy("CuPy, percent-encoding", heap, options("encode", "char"), "uint8", *inputs)

    queries = cupy.asarray(chance.random((ROWS, 2), np.float32))
    for size in (256, 4096, 32768):
        targets = cupy.asarray(chance.random((size, 2), np.float32))
        inputs = queries, targets, np.int32(size)
        compare_in_cupy(f"CuPy, search of {size}", heap, options("search", "int"), "int32", *inputs)
        compare_in_numba(f"Numba, search of {size}", heap, queries, targets)


def time_gather(heap: warpslab.Heap, name: str, lengths: np.ndarray) -> None:
    module = warpslab.cupy.Module(heap, SOURCE, options=(*options("encode", "char"), "-DONE_PASS"))
    rows, on_gpu = cupy.empty((len(lengths), 2), np.int64), cupy.asarray(lengths)
    source, copy = (cupy.empty(lengths.sum(), np.uint8) for _ in range(2))
    stream, kept = cupy.cuda.get_current_stream(), []

    def make_rows() -> None:
        kept.clear()
        module.get_function("make_rows")((len(lengths) // BLOCK,), (BLOCK,), (on_gpu, rows))

    ours = milliseconds(lambda: kept.append(heap.gather(rows, bytes, stream)), make_rows)
    plain = milliseconds(lambda: copy.data.copy_from_device_async(source.data, source.size))
    times = f"copy {plain:6.3f} ms, gather {ours:6.3f} ms"
    print(f"{name:28} {source.size >> 20:5} MiB, {times}, {plain / ours:.0%} of the bandwidth")


def time_gathers(heap: warpslab.Heap) -> None:
    for size, rows in [(16, ROWS), (64, ROWS), (256, ROWS), (256, 4 * ROWS), (4096, ROWS // 4)]:
        time_gather(heap, f"{rows} rows of {size} B", np.full(rows, size))
    time_gather(heap, f"{ROWS} rows of 257 B", np.full(ROWS, 257))
    for rows in (ROWS, 4 * ROWS):
        time_gather(heap, f"{rows} rows of 256-767 B", chance.integers(256, 768, rows))
    time_gather(heap, "1 GiB among rows of 16 B", np.array([16] * 9 + [1 << 30] + [16] * 65526))


if __name__ == "__main__":
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    parts = sys.argv[1:] or ["jobs", "gather", "start"]
    with warpslab.Heap() as shared_heap:
        if "jobs" in parts:
            time_jobs(shared_heap)
        if "gather" in parts:
            time_gathers(shared_heap)
        assert shared_heap.statistics().live_chunks == 0
    if "start" in parts:
        sys.stdout.flush()
        subprocess.run([sys.executable, FOLDER / "start.py"], check=True)

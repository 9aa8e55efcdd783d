"""Times a new process's first kernel, with and without a heap, with every cache cold.

The clock starts once the framework has a context, and covers importing warpslab, making the heap,
compiling and running. The first gather is timed apart.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

vars(np).setdefault("row_stack", np.vstack)

PLAIN = 'extern "C" __global__ void run(long long* rows) { rows[threadIdx.x] = 1; }'
LISTS = """#include <warpslab_vector.hpp>
extern "C" __global__ void run(warpslab_list* rows) {
    warpslab::vector<int> row;
    row.push_back(1);
    rows[threadIdx.x] = row.release();
}"""


def in_cupy(with_heap: bool) -> tuple[float, object, object]:
    import cupy

    rows, heap = cupy.empty((32, 2), np.int64), None
    start = time.perf_counter()
    if with_heap:
        import warpslab.cupy

        heap = warpslab.Heap()
        module = warpslab.cupy.Module(heap, LISTS)
    else:
        module = cupy.RawModule(code=PLAIN)
    module.get_function("run")((1,), (32,), (rows,))
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - start, heap, rows


def in_numba(with_heap: bool) -> tuple[float, object, object]:
    from numba import cuda

    rows, heap = cuda.device_array((32, 2), np.int64), None
    start = time.perf_counter()
    if with_heap:
        import warpslab
        from warpslab.numba import List

        def run(heap, rows):
            row = List(heap, np.int32)
            row.append(1)
            row.release(rows[cuda.grid(1)])

        heap = warpslab.Heap()
        cuda.jit(run)[1, 32](heap.ref, rows)
    else:

        def run_plain(rows):
            rows[cuda.grid(1)][0] = 1

        cuda.jit(run_plain)[1, 32](rows)
    cuda.synchronize()
    return time.perf_counter() - start, heap, rows


def measure(framework: str, kind: str) -> None:
    seconds, heap, rows = {"CuPy": in_cupy, "Numba": in_numba}[framework](kind == "with")
    line = f"{framework} {kind} a heap: first kernel {seconds:.2f} s"
    if heap:
        start = time.perf_counter()
        heap.gather(rows, np.int32)
        line += f", first gather {time.perf_counter() - start:.3f} s"
    print(line)


if __name__ == "__main__" and len(sys.argv) == 3:
    measure(*sys.argv[1:])
elif __name__ == "__main__":
    for case in [(name, kind) for name in ("CuPy", "Numba") for kind in ("without", "with")]:
        with tempfile.TemporaryDirectory() as cache:
            cold = {"CUDA_CACHE_DISABLE": "1", "CUPY_CACHE_DIR": cache, "PYTHONWARNINGS": "ignore"}
            subprocess.run([sys.executable, __file__, *case], env=os.environ | cold, check=True)

"""Allocation inside `@cuda.jit` functions.

Pass `heap.ref` to the kernel, and from there to these functions, which are those of `warpslab.h`.
A chunk is its address, a `uint64`. A request that fails gives 0.

A `List` grows by itself, and `Heap.gather` takes it. Once this module is imported, Numba's own arrays
in a kernel come from a heap too: see `serve_arrays_from`.
"""

# It has to run before Numba-CUDA is imported.
from . import _numba_version  # noqa: F401

# isort: split
from ._numba_calls import aligned_alloc, calloc, free, malloc, realloc, usable_size, view
from ._numba_list import List
from ._numba_runtime import serve_arrays_from

__all__ = [
    "List",
    "aligned_alloc",
    "calloc",
    "free",
    "malloc",
    "realloc",
    "serve_arrays_from",
    "usable_size",
    "view",
]

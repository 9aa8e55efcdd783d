"""Allocation inside `@cuda.jit` functions.

Pass `heap.ref` to the kernel, and from there to these functions, which are those of `warpslab.h`.
A chunk is its address, a `uint64`. A request that fails gives 0.

A `List` grows by itself, and `Heap.gather` takes it. Once this module is imported, Numba's own arrays
in a kernel can come from a heap too: see `serve_arrays_from`. Those two need Numba-CUDA 0.30.
"""

# It has to run before Numba-CUDA is imported.
from . import _numba_version as _version

# isort: split
from ._numba_calls import aligned_alloc, calloc, free, malloc, realloc, usable_size, view

__all__ = ["aligned_alloc", "calloc", "free", "malloc", "realloc", "usable_size", "view"]

if _version.IS_TESTED:
    from ._numba_list import List
    from ._numba_runtime import serve_arrays_from

    __all__ += ["List", "serve_arrays_from"]
else:

    def __getattr__(name: str) -> object:
        if name in ("List", "serve_arrays_from"):
            raise ImportError(f"{name} needs numba-cuda {_version.TESTED}*, not {_version.FOUND}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

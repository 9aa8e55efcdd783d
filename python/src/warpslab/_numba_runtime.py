"""Serves Numba's own allocations in a kernel, such as `np.empty`, from a heap.

Numba links its runtime, a CUDA C++ file that calls `malloc` and `free`, into each such kernel. We
link a copy whose calls go to the module's default heap if it has one, and bind that at the launch.
"""

import weakref
from ctypes import c_size_t, c_uint64
from typing import Any

from numba import cuda
from numba.cuda.codegen import CUDACodeLibrary
from numba.cuda.dispatcher import _Kernel
from numba.cuda.memory_management.nrt import NRT_LIBRARY

from ._errors import CudaError
from ._heap import Heap, open_heaps
from ._modules import NOT_FOUND, call_driver, module_of, variable
from ._numba_calls import ALLOCATOR

_PRELUDE = """
#include <cuda/atomic>

extern "C" {
extern __constant__ unsigned long warpslab_default_heap;
__device__ void* warpslab_malloc(size_t size);
__device__ void warpslab_free(void* chunk);
}

#define malloc(size) (warpslab_default_heap ? warpslab_malloc((size) ? (size) : 1) : malloc(size))
#define free(chunk) (warpslab_default_heap ? warpslab_free(chunk) : free(chunk))
"""
_RUNTIME = cuda.CUSource(_PRELUDE + NRT_LIBRARY.data, name=NRT_LIBRARY.name, nrt=True)

_chosen: dict[int | str, weakref.ref[Heap]] = {}
_link_all, _launch = CUDACodeLibrary._link_all, _Kernel.launch


def serve_arrays_from(heap: Heap) -> None:
    """Chooses the heap behind `np.empty` and its kin in kernels on its GPU, until it is closed.

    Without a choice it is the GPU's oldest open heap that grows, has no limit and has never been
    reset. With no such heap it is CUDA's own. The arrays count in the heap's statistics. If the
    heap was not chosen, its first `reset_async` outside a graph capture waits for the GPU, since a
    running kernel may hold arrays there.
    """
    if not isinstance(heap, Heap):
        raise TypeError(f"expected a warpslab.Heap, not {type(heap).__name__}")
    if heap.device == "cpu" or heap not in open_heaps():
        raise ValueError(f"a kernel cannot allocate from {heap}")
    _chosen[heap.device] = weakref.ref(heap)


def _heap_on(device: int | str) -> tuple[Heap | None, bool]:
    """The heap for arrays, and whether the user chose it."""
    candidates = [heap for heap in open_heaps() if heap.device == device]
    chosen = _chosen[device]() if device in _chosen else None
    if chosen in candidates:
        return chosen, True
    return next((heap for heap in candidates if heap._may_lend), None), False


def _link_with_our_runtime(library: Any, *arguments: Any, **options: Any) -> None:
    # Only for the link, since Numba caches no kernel that names files other than its own.
    files = library._linking_files
    if NRT_LIBRARY in files:
        library._linking_files = files - {NRT_LIBRARY} | {_RUNTIME, ALLOCATOR}
    try:
        _link_all(library, *arguments, **options)
    finally:
        library._linking_files = files


def _bind(kernel: Any, heap: Heap | None, device: int, is_chosen: bool) -> None:
    module = module_of(kernel._codelibrary.get_cufunc().kernel, device)
    try:
        address, size = variable(module, "warpslab_default_heap")
    except CudaError as error:
        if error.cuda_code != NOT_FOUND:
            raise
        if not is_chosen:
            return
        raise ValueError(
            "this kernel was compiled or cached before warpslab.numba was imported, so its arrays"
            " cannot come from the heap: import that first, and delete Numba's cache"
        ) from None
    # A running launch must free its arrays where it got them.
    cuda.synchronize()
    if heap is None:
        call_driver("cuMemsetD8_v2", c_uint64(address), 0, c_size_t(size))
        cuda.synchronize()
    else:
        heap.bind(module)


def _launch_bound(kernel: Any, *arguments: Any, **options: Any) -> Any:
    if NRT_LIBRARY in kernel._codelibrary._linking_files:
        device = int(cuda.get_current_device().id)
        heap, is_chosen = _heap_on(device)
        held_until_queued = heap and heap._handle
        bound = vars(kernel).setdefault("_warpslab_heaps", {})
        # A later heap may have the same handle, and is then bound already.
        wanted = held_until_queued.ref if held_until_queued else 0, is_chosen
        if wanted != bound.get(device, (0, False)):
            _bind(kernel, heap, device, is_chosen)
            bound[device] = wanted
        if heap and not is_chosen:
            heap._has_lent = True
    return _launch(kernel, *arguments, **options)


CUDACodeLibrary._link_all = _link_with_our_runtime
_Kernel.launch = _launch_bound

"""Allocation inside `@cuda.jit` functions.

Pass `heap.ref` to the kernel, and from there to these functions, which are those of `warpslab.h`.
A chunk is its address, a `uint64`. A request that fails gives 0.
"""

import functools
from typing import Any

import numpy as np

# Numba-CUDA 0.30 compiles nothing without this alias, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from numba import cuda  # noqa: E402
from numba.cuda import dispatcher, types  # noqa: E402
from numba.cuda.core import ir  # noqa: E402
from numba.cuda.core.errors import TypingError  # noqa: E402
from numba.cuda.core.ir_utils import remove_dead_extensions  # noqa: E402
from numba.cuda.extending import intrinsic  # noqa: E402
from numba.cuda.np.arrayobj import np_cfarray  # noqa: E402
from numba.cuda.typing.npydecl import parse_shape  # noqa: E402

from ._library import allocator_ptx  # noqa: E402
from ._retarget import retargeted  # noqa: E402

__all__ = ["aligned_alloc", "calloc", "free", "malloc", "realloc", "usable_size", "view"]

# Numba declares even a void C function with a result, which would not match `warpslab_heap_free`.
_FREE_WITH_RESULT = b"""
.visible .func (.param .b64 result) warpslab_heap_free_with_result(
    .param .b64 heap, .param .b64 chunk)
{
    .reg .b64 %heap, %chunk;
    ld.param.b64 %heap, [heap];
    ld.param.b64 %chunk, [chunk];
    call.uni warpslab_heap_free, (%heap, %chunk);
    st.param.b64 [result], 0;
    ret;
}
"""


@functools.cache
def _empty_kernel(capability: tuple[int, int]) -> bytes:
    return str(cuda.compile_ptx(lambda: None, (), cc=capability)[0]).encode()


class _ForCurrentDevice(cuda.PTXSource):  # type: ignore[misc]
    """PTX that takes the architecture of the kernel with which it is linked."""

    @property
    def data(self) -> bytes:
        try:
            capability = tuple(dispatcher.get_current_device().compute_capability)
        except cuda.CudaSupportError:
            return bytes(super().data)
        return retargeted(super().data, like=_empty_kernel(capability))


# One object for all the functions, so that a kernel links it once.
_ALLOCATOR = _ForCurrentDevice(allocator_ptx() + _FREE_WITH_RESULT, name="warpslab.ptx")


def _declare(name: str, parameters: int) -> Any:
    signature = types.uint64(*[types.uint64] * parameters)
    return cuda.declare_device(f"warpslab_heap_{name}", signature, link=[_ALLOCATOR], abi="c")


malloc = _declare("malloc", 2)
"""`malloc(heap, size)` gives a chunk of at least `size` bytes."""

_free_with_result = _declare("free_with_result", 2)


def _free(heap: Any, chunk: Any) -> None:
    _free_with_result(heap, chunk)


free = cuda.jit(device=True)(_free)
"""`free(heap, chunk)` does nothing for 0."""

calloc = _declare("calloc", 3)
"""`calloc(heap, count, size)` gives `count * size` bytes, all zero."""

realloc = _declare("realloc", 3)
"""`realloc(heap, chunk, size)` keeps the contents. On failure the old chunk stays valid."""

aligned_alloc = _declare("aligned_alloc", 3)
"""`aligned_alloc(heap, alignment, size)` takes a power of two up to the slab size."""

usable_size = _declare("usable_size", 2)
"""`usable_size(heap, chunk)` gives the bytes that the chunk's owner may use."""


def _view(_typing_context: Any, _chunk: Any, shape: Any, dtype: Any) -> Any:
    dimensions = parse_shape(shape)
    if dimensions is None or not isinstance(dtype, types.DTypeSpec):
        raise TypingError(f"view takes a chunk, a shape and a dtype, not {shape} and {dtype}")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))
        return np_cfarray(context, builder, signature, [pointer, arguments[1]])

    return types.Array(dtype.dtype, dimensions, "C")(types.uint64, shape, dtype), generate


view = intrinsic(_view)
"""`view(chunk, shape, dtype)` gives a chunk as a C-contiguous array, without a copy."""


def _keep_write(statement: Any, _live: Any, needed: set[str], *_context: Any) -> Any:
    """Numba takes a write for dead code if the kernel never reads the array, as with a view."""
    needed.add(statement.target.name)
    return statement


remove_dead_extensions.update(dict.fromkeys(ir.setitem_types, _keep_write))

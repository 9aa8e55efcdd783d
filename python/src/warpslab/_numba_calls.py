"""The functions of `warpslab.h` for Numba kernels, and arrays over their chunks."""

from typing import Any

from llvmlite import ir as llvm
from numba import cuda
from numba.cuda import cgutils, dispatcher, types
from numba.cuda.core import ir
from numba.cuda.core.errors import TypingError
from numba.cuda.core.ir_utils import remove_dead_extensions
from numba.cuda.extending import intrinsic
from numba.cuda.np.arrayobj import np_cfarray
from numba.cuda.typing.npydecl import parse_shape

from ._linking import DeviceCode, device_code

WORD = llvm.IntType(64)


def _current_arch() -> int:
    """A linked module reports the lowest architecture among its parts, which must not be ours."""
    try:
        major, minor = dispatcher.get_current_device().compute_capability
    except cuda.CudaSupportError:
        return 75
    return int(10 * major + minor)


class _Allocator(cuda.LinkableCode):  # type: ignore[misc]
    @property
    def kind(self) -> Any:
        return (cuda.Cubin if self._code().kind == "cubin" else cuda.PTXSource).kind

    @property
    def data(self) -> bytes:
        return self._code().data

    def _code(self) -> DeviceCode:
        return device_code(_current_arch())


# One object for all the functions, so that a kernel links it once.
ALLOCATOR = _Allocator(b"", name="warpslab")


def _declare(name: str, parameters: int) -> Any:
    signature = types.uint64(*[types.uint64] * parameters)
    return cuda.declare_device(f"warpslab_heap_{name}", signature, link=[ALLOCATOR], abi="c")


malloc = _declare("malloc", 2)
"""`malloc(heap, size)` gives a chunk of at least `size` bytes."""


def call_allocator(context: Any, builder: Any, name: str, *arguments: Any) -> Any:
    """Emits a call of `warpslab_heap_NAME`, and has the kernel link it."""
    context.active_code_library.add_linking_file(ALLOCATOR)
    kind = llvm.FunctionType(llvm.VoidType() if name == "free" else WORD, [WORD] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"warpslab_heap_{name}")
    return builder.call(function, arguments)


def _free(_typing_context: Any, heap: Any, chunk: Any) -> Any:
    """`declare_device` would give it a result, which would not match the allocator's."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        call_allocator(context, builder, "free", *arguments)
        return context.get_dummy_value()

    return types.void(types.uint64, types.uint64), generate


free = intrinsic(_free)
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

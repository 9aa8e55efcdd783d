"""A list that a Numba kernel appends to. It grows as `warpslab::vector` does in C++."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.core.errors import TypingError
from numba.cuda.datamodel.models import OpaqueModel
from numba.cuda.extending import intrinsic, overload, overload_method, register_model
from numba.cuda.np.numpy_support import as_dtype

from ._column import type_code
from ._numba_calls import free, malloc, realloc, view

# The words of a list's state, which lies in its function's frame and ends up in registers.
_HEAP, _CHUNK, _COUNT, _CAPACITY, _FAILED, _WORDS = range(6)

_FIRST_BYTES, _SMALL_BYTES = 256, 4096
_COUNT_BITS, _FAILED_BIT = 40, 58
_GLOBAL_MEMORY = 1
_ROW_WORDS = (types.int64, types.uint64)
_INLINED = {"target": "cuda", "jit_options": {"forceinline": True}}


class _ListType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.element_bytes = as_dtype(dtype).itemsize
        self.first_capacity = _FIRST_BYTES // self.element_bytes
        super().__init__(name=f"warpslab.List({dtype})")


class _ListModel(OpaqueModel):  # type: ignore[misc]
    def as_return(self, _builder: Any, _value: Any) -> Any:
        raise TypingError("a function cannot return a List: make it in the caller, and pass it in")


register_model(_ListType)(_ListModel)


def _empty(_typing_context: Any, heap: Any, dtype: Any) -> Any:
    element = getattr(dtype, "dtype", None) if isinstance(dtype, types.DTypeSpec) else None
    if heap != types.uint64 or not isinstance(element, types.Number | types.Boolean):
        raise TypingError(f"List takes heap.ref and a numeric dtype, not {heap} and {dtype}")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        state = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), _WORDS), zfill=True)
        builder.store(arguments[0], cgutils.gep_inbounds(builder, state, 0, _HEAP))
        return builder.bitcast(state, context.get_value_type(types.voidptr))

    return _ListType(element)(heap, dtype), generate


def _state(_typing_context: Any, items: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64).as_pointer())

    return types.CPointer(types.int64)(items), generate


def _store(_typing_context: Any, items: Any, _address: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        value = context.data_model_manager[items.dtype].as_data(builder, arguments[2])
        builder.store(value, builder.inttoptr(arguments[1], value.type.as_pointer(_GLOBAL_MEMORY)))
        return context.get_dummy_value()

    return types.void(items, types.int64, items.dtype), generate


empty, state_of, store = intrinsic(_empty), intrinsic(_state), intrinsic(_store)


def List(heap: Any, dtype: Any, capacity: Any = None) -> Any:  # noqa: N802
    """In a kernel, an empty list that starts with 256 bytes, or with room for `capacity` elements.

    It has `append(value)`, `view()`, `len()` and `failed()`. End it with `release(rows[i])`, which
    hands it over for `Heap.gather`, or with `free()`. Each call in the source has one list at a time.
    """
    raise TypeError("a List can only be made inside a kernel")


def _construct(heap: Any, dtype: Any, capacity: Any = None) -> Any:
    def construct(heap: Any, dtype: Any, capacity: Any = None) -> Any:
        items = empty(heap, dtype)
        items._start(capacity)
        return items

    return construct


def _start(items: Any, capacity: Any) -> Any:
    element_bytes, first = items.element_bytes, items.first_capacity
    if not isinstance(capacity, types.Integer | types.NoneType):
        raise TypingError(f"a List's capacity is an integer, not {capacity}")

    def start(items: Any, capacity: Any) -> Any:
        wanted = first if capacity is None else np.int64(capacity)
        if 0 < wanted < 1 << _COUNT_BITS:
            state = state_of(items)
            state[_CHUNK] = malloc(state[_HEAP], wanted * element_bytes)
            # If there was no room, nothing is missing yet: the first element asks again.
            state[_CAPACITY] = wanted if state[_CHUNK] else 0

    return start


def _append(items: Any, value: Any) -> Any:
    ranks = (types.Boolean, types.Integer, types.Float, types.Complex)
    own = next(rank for rank, kind in enumerate(ranks) if isinstance(items.dtype, kind))
    if not isinstance(value, ranks[: own + 1]):
        raise TypingError(f"a List of {items.dtype} cannot take {value}: convert it first")
    element_bytes, first = items.element_bytes, items.first_capacity

    def append(items: Any, value: Any) -> Any:
        state = state_of(items)
        count = state[_COUNT]
        if count == state[_CAPACITY]:
            if state[_FAILED]:
                return
            wanted = max(count * (4 if count * element_bytes < _SMALL_BYTES else 2), first)
            moved = realloc(state[_HEAP], state[_CHUNK], wanted * element_bytes)
            if not moved:
                state[_FAILED] = 1
                return
            state[_CHUNK] = moved
            state[_CAPACITY] = wanted
        store(items, state[_CHUNK] + count * element_bytes, value)
        state[_COUNT] = count + 1

    return append


def _forget(items: Any) -> Any:
    def forget(items: Any) -> Any:
        state = state_of(items)
        state[_CHUNK] = state[_COUNT] = state[_CAPACITY] = state[_FAILED] = 0

    return forget


def _release(items: Any, row: Any) -> Any:
    if not (isinstance(row, types.Array) and row.ndim == 1 and row.dtype in _ROW_WORDS):
        raise TypingError(f"release takes a row of an array of (rows, 2) int64, not {row}")
    typed = type_code(as_dtype(items.dtype)) << _COUNT_BITS

    def release(items: Any, row: Any) -> Any:
        state = state_of(items)
        row[0] = state[_CHUNK]
        row[1] = typed | state[_COUNT] | state[_FAILED] << _FAILED_BIT
        items._forget()

    return release


def _free(items: Any) -> Any:
    def free_chunk(items: Any) -> Any:
        state = state_of(items)
        free(state[_HEAP], state[_CHUNK])
        items._forget()

    return free_chunk


def _view(items: Any) -> Any:
    dtype = items.dtype
    return lambda items: view(state_of(items)[_CHUNK], state_of(items)[_COUNT], dtype)


def _failed(items: Any) -> Any:
    return lambda items: state_of(items)[_FAILED] != 0


def _length(items: Any) -> Any:
    return (lambda items: state_of(items)[_COUNT]) if isinstance(items, _ListType) else None


# Inlined by Numba itself, so that the state lies in the caller's frame.
overload(List, target="cuda", inline="always")(_construct)
overload(len, **_INLINED)(_length)
for _name, _method in {
    "_start": _start,
    "_forget": _forget,
    "append": _append,
    "release": _release,
    "free": _free,
    "view": _view,
    "failed": _failed,
}.items():
    overload_method(_ListType, _name, **_INLINED)(_method)

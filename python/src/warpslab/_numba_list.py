"""A list that a Numba kernel appends to. It grows as `warpslab::vector` does in C++."""

import operator
from typing import Any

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


state_of, store = intrinsic(_state), intrinsic(_store)


def _new_list(_typing_context: Any, heap: Any, dtype: Any, capacity: Any = None) -> Any:
    element = dtype.dtype if isinstance(dtype, types.DTypeSpec) else None
    if heap != types.uint64 or not isinstance(element, types.Number | types.Boolean):
        raise TypingError(f"List takes heap.ref and a numeric dtype, not {heap} and {dtype}")
    if capacity is not None and not isinstance(capacity, types.Integer):
        raise TypingError(f"a List's capacity is an integer, not {capacity}")
    kind = _ListType(element)
    element_bytes = kind.element_bytes

    def start(items: Any, wanted: Any) -> None:
        if 0 < wanted < 1 << _COUNT_BITS:
            state = state_of(items)
            state[_CHUNK] = malloc(state[_HEAP], wanted * element_bytes)
            # If there was no room, nothing is missing yet: the first element asks again.
            state[_CAPACITY] = wanted if state[_CHUNK] else 0

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        state = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), _WORDS), zfill=True)
        builder.store(arguments[0], cgutils.gep_inbounds(builder, state, 0, _HEAP))
        items = builder.bitcast(state, context.get_value_type(kind))
        first = context.get_constant(types.int64, kind.first_capacity)
        wanted = first if capacity is None else arguments[2]
        context.compile_internal(builder, start, types.void(kind, types.int64), (items, wanted))
        return items

    return kind(heap, dtype, types.none if capacity is None else types.int64), generate


List = intrinsic(_new_list)
"""`List(heap, dtype)` is an empty list that starts with 256 bytes, or with a third argument's elements.

It has `append(value)`, indexing, `len()` and `failed()`. End it with `release(rows[i])`, which hands
it over for `Heap.gather`, or with `free()`. Each call in the source has one list at a time.
"""


def _expect_element(items: Any, value: Any) -> None:
    ranks = (types.Boolean, types.Integer, types.Float, types.Complex)
    own = next(rank for rank, kind in enumerate(ranks) if isinstance(items.dtype, kind))
    if not isinstance(value, ranks[: own + 1]):
        raise TypingError(f"a List of {items.dtype} cannot take {value}: convert it first")


def _append(items: Any, value: Any) -> Any:
    _expect_element(items, value)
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


def _get_item(items: Any, index: Any) -> Any:
    if not isinstance(items, _ListType) or not isinstance(index, types.Integer):
        return None
    dtype = items.dtype
    return lambda items, index: view(state_of(items)[_CHUNK], len(items), dtype)[index]


def _set_item(items: Any, index: Any, value: Any) -> Any:
    if not isinstance(items, _ListType) or not isinstance(index, types.Integer):
        return None
    _expect_element(items, value)
    dtype = items.dtype

    def set_item(items: Any, index: Any, value: Any) -> None:
        view(state_of(items)[_CHUNK], len(items), dtype)[index] = value

    return set_item


def _failed(items: Any) -> Any:
    return lambda items: state_of(items)[_FAILED] != 0


def _length(items: Any) -> Any:
    return (lambda items: state_of(items)[_COUNT]) if isinstance(items, _ListType) else None


# The strict check would compare annotations, which a lambda lacks.
for _function, _typing in {len: _length, operator.getitem: _get_item, operator.setitem: _set_item}.items():
    overload(_function, strict=False, **_INLINED)(_typing)
for _name, _method in {
    "_forget": _forget,
    "append": _append,
    "release": _release,
    "free": _free,
    "failed": _failed,
}.items():
    overload_method(_ListType, _name, strict=False, **_INLINED)(_method)

"""A list that a Numba kernel appends to. It grows as `warpslab::vector` does in C++.

Its calls are written in LLVM's IR, since Numba would take tens of milliseconds to compile each
from Python. Its state lies in the frame of the function that made it, and ends up in registers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.core.errors import TypingError
from numba.cuda.datamodel.models import OpaqueModel
from numba.cuda.extending import intrinsic, lower_builtin, register_model
from numba.cuda.np.numpy_support import as_dtype
from numba.cuda.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    bound_function,
    infer_getattr,
    infer_global,
)

from ._abi import LIST_COUNT_BITS, LIST_FAILED_BIT
from ._column import type_code
from ._numba_calls import WORD, call_allocator

_FIRST_BYTES, _SMALL_BYTES = 256, 4096
_GLOBAL_MEMORY = 1
_FIELDS = ("heap", "chunk", "count", "capacity", "failed")
_STATE = ir.ArrayType(WORD, len(_FIELDS))

# Each takes the values of those before it.
_NUMBERS = (types.Boolean, types.Integer, types.Float, types.Complex)


class _ListType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.element_bytes = as_dtype(dtype).itemsize
        self.first_capacity = _FIRST_BYTES // self.element_bytes
        super().__init__(name=f"warpslab.List({dtype})")

    def expect_element(self, value: Any) -> None:
        rank = next(rank for rank, kind in enumerate(_NUMBERS) if isinstance(self.dtype, kind))
        if not isinstance(value, _NUMBERS[: rank + 1]):
            raise TypingError(f"a List of {self.dtype} cannot take {value}: convert it first")


class _ListModel(OpaqueModel):  # type: ignore[misc]
    def as_return(self, _builder: Any, _value: Any) -> Any:
        raise TypingError("a function cannot return a List: make it in the caller, and pass it in")


class _Code:
    """Emits the calls on one list. Each public method takes and gives LLVM's values."""

    def __init__(self, context: Any, builder: Any, kind: _ListType, state: Any) -> None:
        self._context, self._builder, self._kind = context, builder, kind
        self._state = builder.bitcast(state, _STATE.as_pointer())
        self._model = context.data_model_manager[kind.dtype]

    def _field(self, name: str) -> Any:
        return cgutils.gep_inbounds(self._builder, self._state, 0, _FIELDS.index(name))

    def _get(self, name: str) -> Any:
        return self._builder.load(self._field(name))

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            self._builder.store(value, self._field(name))

    def _is_below(self, value: Any, bound: int) -> Any:
        return self._builder.icmp_unsigned("<", value, WORD(bound))

    def _bytes(self, count: Any) -> Any:
        return self._builder.mul(count, WORD(self._kind.element_bytes))

    def _call(self, name: str, *arguments: Any) -> Any:
        return call_allocator(self._context, self._builder, name, self._get("heap"), *arguments)

    def _element(self, index: Any) -> Any:
        address = self._builder.add(self._get("chunk"), self._bytes(index))
        return self._builder.inttoptr(
            address, self._model.get_data_type().as_pointer(_GLOBAL_MEMORY)
        )

    def _indexed(self, index: Any) -> Any:
        builder = self._builder
        from_end = builder.icmp_signed("<", index, WORD(0))
        return self._element(builder.select(from_end, builder.add(index, self.length()), index))

    def _forget(self) -> None:
        self._set(**dict.fromkeys(_FIELDS[1:], WORD(0)))

    def _grow(self) -> None:
        builder, count, first = self._builder, self.length(), self._kind.first_capacity
        is_small = self._is_below(self._bytes(count), _SMALL_BYTES)
        wanted = builder.mul(count, builder.select(is_small, WORD(4), WORD(2)))
        wanted = builder.select(self._is_below(wanted, first), WORD(first), wanted)
        moved = self._call("realloc", self._get("chunk"), self._bytes(wanted))
        with builder.if_else(cgutils.is_null(builder, moved)) as (refused, granted):
            with refused:
                self._set(failed=WORD(1))
            with granted:
                self._set(chunk=moved, capacity=wanted)

    def _is_full(self) -> Any:
        return self._builder.icmp_unsigned("==", self.length(), self._get("capacity"))

    def start(self, heap: Any, capacity: Any) -> None:
        builder = self._builder
        self._forget()
        self._set(heap=heap)
        with builder.if_then(self._is_below(builder.sub(capacity, WORD(1)), 1 << LIST_COUNT_BITS)):
            chunk = self._call("malloc", self._bytes(capacity))
            # If there was no room, nothing is missing yet: the first element asks again.
            self._set(
                chunk=chunk, capacity=builder.select(self._is_below(chunk, 1), chunk, capacity)
            )

    def append(self, value: Any) -> None:
        builder = self._builder
        with builder.if_then(self._is_full(), likely=False):  # noqa: SIM117
            with builder.if_then(builder.not_(self.failed())):
                self._grow()
        with builder.if_then(builder.not_(self._is_full()), likely=True):
            builder.store(self._model.as_data(builder, value), self._element(self.length()))
            self._set(count=builder.add(self.length(), WORD(1)))

    def length(self) -> Any:
        return self._get("count")

    def failed(self) -> Any:
        return cgutils.is_not_null(self._builder, self._get("failed"))

    def get_item(self, index: Any) -> Any:
        return self._model.from_data(self._builder, self._builder.load(self._indexed(index)))

    def set_item(self, index: Any, value: Any) -> None:
        self._builder.store(self._model.as_data(self._builder, value), self._indexed(index))

    def free(self) -> None:
        self._call("free", self._get("chunk"))
        self._forget()

    def release(self, row_type: Any, row: Any) -> None:
        context, builder = self._context, self._builder
        shape = builder.or_(
            self.length(), WORD(type_code(as_dtype(self._kind.dtype)) << LIST_COUNT_BITS)
        )
        shape = builder.or_(shape, builder.shl(self._get("failed"), WORD(LIST_FAILED_BIT)))
        array = context.make_array(row_type)(context, builder, row)
        # A row of another length would take the second word out of bounds. Gather refuses its array.
        with builder.if_then(builder.icmp_unsigned("==", array.nitems, WORD(2)), likely=True):
            for index, word in enumerate((self._get("chunk"), shape)):
                place = cgutils.get_item_pointer(context, builder, row_type, array, [WORD(index)])
                builder.store(word, place)
        self._forget()


def _new_list(_typing_context: Any, heap: Any, dtype: Any, capacity: Any = None) -> Any:
    element = dtype.dtype if isinstance(dtype, types.DTypeSpec) else None
    if heap != types.uint64 or not isinstance(element, _NUMBERS):
        raise TypingError(f"List takes heap.ref and a numeric dtype, not {heap} and {dtype}")
    if capacity is not None and not isinstance(capacity, types.Integer):
        raise TypingError(f"a List's capacity is an integer, not {capacity}")
    kind = _ListType(element)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        state = builder.bitcast(cgutils.alloca_once(builder, _STATE), context.get_value_type(kind))
        wanted = WORD(kind.first_capacity) if capacity is None else arguments[2]
        _Code(context, builder, kind, state).start(arguments[0], wanted)
        return state

    return kind(heap, dtype, types.none if capacity is None else types.int64), generate


List = intrinsic(_new_list)
"""`List(heap, dtype)` is an empty list that starts with 256 bytes, or with a third argument's elements.

It has `append(value)`, unchecked indexing, `len()` and `failed()`. End it with `release(rows[i])`,
which hands it over for `Heap.gather`, or with `free()`. Each call in the source has one list at a
time.
"""


def _type_method(name: str, items: _ListType, given: tuple[Any, ...]) -> Any:
    match name, given:
        case "append", [value]:
            items.expect_element(value)
            return types.void(items.dtype)
        case "release", [
            types.Array(ndim=1, dtype=types.int64 | types.uint64, mutable=True) as row
        ]:
            return types.void(row)
        case "release", _:
            raise TypingError(f"release takes a row of an array of (rows, 2) int64, not {given}")
        case "free", []:
            return types.void()
        case "failed", []:
            return types.boolean()
    return None


def _type_function(name: str, given: tuple[Any, ...]) -> Any:
    match name, given:
        case "length", [_ListType() as items]:
            return types.int64(items)
        case "get_item", [_ListType() as items, types.Integer()]:
            return items.dtype(items, types.int64)
        case "set_item", [_ListType() as items, types.Integer(), value]:
            items.expect_element(value)
            return types.void(items, types.int64, items.dtype)
    return None


def _lower(key: Any, name: str, *parameters: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = _Code(context, builder, signature.args[0], arguments[0])
        row_type = signature.args[1:] if name == "release" else ()
        result = getattr(code, name)(*row_type, *arguments[1:])
        return context.get_dummy_value() if result is None else result

    lower_builtin(key, _ListType, *parameters)(generate)


def _method(name: str, *parameters: Any) -> Any:
    key = f"warpslab.List.{name}"
    _lower(key, name, *parameters)
    return bound_function(key)(
        lambda _template, items, given, named: None if named else _type_method(name, items, given)
    )


def _function(function: Any, name: str, *parameters: Any) -> None:
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: tuple[Any, ...], _named: object) -> Any:
            return _type_function(name, given)

    infer_global(function)(Template)
    _lower(function, name, *parameters)


class _Methods(AttributeTemplate):  # type: ignore[misc]
    key = _ListType
    resolve_append = _method("append", types.Any)
    resolve_release = _method("release", types.Array)
    resolve_free = _method("free")
    resolve_failed = _method("failed")


register_model(_ListType)(_ListModel)
infer_getattr(_Methods)
_function(len, "length")
_function(operator.getitem, "get_item", types.Integer)
_function(operator.setitem, "set_item", types.Integer, types.Any)

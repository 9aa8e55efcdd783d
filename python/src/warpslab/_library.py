"""The C library. Calls release the interpreter's lock."""

import ctypes
import functools
import json
import operator
import os
import weakref
from ctypes import byref, c_char_p, c_void_p
from pathlib import Path
from typing import Any, SupportsIndex

from ._abi import SIGNATURES, Options, Report, Status
from ._errors import CudaError, Error, ExhaustedError, MisuseError, NoGpuError, OutOfMemoryError
from ._reports import Exhaustion, parse_exhaustion

FOLDER = Path(__file__).parent

_ERRORS: dict[int, type[Error]] = {
    Status.NO_GPU: NoGpuError,
    Status.OUT_OF_MEMORY: OutOfMemoryError,
    Status.CUDA_ERROR: CudaError,
    Status.EXHAUSTED: ExhaustedError,
    Status.MISUSE: MisuseError,
}

_c = ctypes.CDLL(str(FOLDER / "libwarpslab.so"))
for _name, _signature in SIGNATURES.items():
    _function = getattr(_c, f"warpslab_{_name}")
    _function.restype, _function.argtypes = _signature[0], _signature[1:]
_c.warpslab_internal_defer_stack()


def unsigned(value: SupportsIndex, name: str, least: int = 0, bits: int = 64) -> int:
    """Checks an integer argument, which ctypes would silently wrap."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not least <= number < 2**bits:
        raise ValueError(f"{name} must be from {least} to 2**{bits} - 1, not {number}")
    return number


def note_unseen_code() -> None:
    """Asking for the PTX makes the library keep stack for kernels that it does not get to see."""
    _c.warpslab_ptx()


def _take_text(address: int) -> bytes:
    try:
        return ctypes.string_at(address)
    finally:
        _c.warpslab_free_report(c_char_p(address))


def allocator_ptx(arch: int) -> bytes:
    """A linked module reports the lowest architecture among its parts, which must not be ours."""
    return _take_text(_c.warpslab_internal_ptx_for(arch))


def calling_allocator(ptx: bytes) -> bytes:
    """The PTX with its calls of `malloc`, `free` and their kin turned to the allocator."""
    return _take_text(_c.warpslab_internal_ptx_calling_allocator(ptx))


def _last_error(status: int) -> Exception:
    message = _c.warpslab_last_error().decode()
    if status == Status.INVALID_ARGUMENT:
        return ValueError(message)
    error = _ERRORS.get(status, Error)(message)
    error.cuda_code = _c.warpslab_last_cuda_code() or None
    return error


def _destroy(function: Any, pointer: c_void_p, process: int, _used: object) -> None:
    # A forked child inherits the object, but neither the GPU nor the growth thread.
    if os.getpid() == process:
        function(pointer)


def _destroy_with(owner: object, function: Any, pointer: c_void_p, used: object) -> None:
    # Not at exit, when other threads and exit handlers may still use the memory.
    weakref.finalize(owner, _destroy, function, pointer, os.getpid(), used).atexit = False


class Handle:
    """Owns a `warpslab_heap` and its buffer. Whatever uses the heap's memory holds on to this."""

    def __init__(self, options: Options, buffer: object) -> None:
        options.struct_bytes = ctypes.sizeof(options)
        self._pointer = c_void_p()
        if status := _c.warpslab_create(options, byref(self._pointer)):
            raise _last_error(status)
        _destroy_with(self, _c.warpslab_destroy, self._pointer, buffer)

    @functools.cached_property
    def ref(self) -> int:
        """Any kernel may get this, so the first call raises the GPU's stack limit."""
        return int(_c.warpslab_ref(self._pointer))

    def call(self, name: str, *arguments: object) -> None:
        """Calls a function that takes the heap first and gives a status."""
        if status := getattr(_c, f"warpslab_{name}")(self._pointer, *arguments):
            error = _last_error(status)
            if isinstance(error, ExhaustedError) and (report := self.exhaustion()):
                error.report = report
            raise error

    def contains(self, address: int) -> bool:
        return address < 2**64 and bool(_c.warpslab_contains(self._pointer, address))

    def report(self, kind: Report) -> str:
        text = c_char_p()
        self.call("report", kind, byref(text))
        try:
            return (text.value or b"").decode()
        finally:
            _c.warpslab_free_report(text)

    def exhaustion(self) -> Exhaustion | None:
        values = json.loads(self.report(Report.EXHAUSTION_JSON))
        return None if values is None else parse_exhaustion(values, self.report(Report.EXHAUSTION))


class ColumnHandle:
    """Owns a `warpslab_column`, and holds the array of lists until the gather has ended."""

    def __init__(self, pointer: c_void_p, lists: object) -> None:
        self._pointer = pointer
        self._in_use = [lists]
        _destroy_with(self, _c.warpslab_column_destroy, pointer, self._in_use)
        self.offsets: int = _c.warpslab_column_offsets(pointer)
        self.values: int = _c.warpslab_column_values(pointer)
        self.value_count: int = _c.warpslab_column_value_count(pointer)

    def read(self, offsets: int | None, values: int | None) -> None:
        """Waits for the gather, and copies to the host's addresses that are given."""
        if status := _c.warpslab_column_read(self._pointer, offsets, values):
            raise _last_error(status)
        self._in_use.clear()

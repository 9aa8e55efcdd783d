"""What the C headers declare, for ctypes. The check `contracts` compares the two."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from enum import IntEnum, IntFlag
from typing import Any

DEVICE_CPU = -1
CACHE_EVERY_SLAB = 2**64 - 1

# A list's shape holds its count below this bit, and then its element type.
LIST_COUNT_BITS = 40
LIST_FAILED_BIT = 58
# An element type holds its size below this bit, and then its kind.
ELEMENT_SIZE_BITS = 16


class Status(IntEnum):
    INVALID_ARGUMENT = 1
    NO_GPU = 2
    OUT_OF_MEMORY = 3
    CUDA_ERROR = 4
    EXHAUSTED = 6
    MISUSE = 7


class ElementKind(IntEnum):
    OPAQUE = 0
    UNSIGNED = 1
    SIGNED = 2
    FLOAT = 3


class Flag(IntFlag):
    FIXED = 1
    TRAP_ON_FAILURE = 2
    CHECKED = 4


class Report(IntEnum):
    SUMMARY = 0
    JSON = 1
    EXHAUSTION = 2
    EXHAUSTION_JSON = 3
    CHECK = 4
    MAP = 6


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_bytes", c_uint64),
        ("device", c_int32),
        ("flags", c_uint32),
        ("limit_bytes", c_uint64),
        ("cache_cap_bytes", c_uint64),
        ("buffer", c_void_p),
        ("reserve_bytes", c_uint64),
        ("growth_timeout_ms", c_uint64),
    )


# Each function's result, and then its parameters.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "last_error": (c_char_p,),
    "last_cuda_code": (c_int32,),
    "create": (c_int32, POINTER(Options), POINTER(c_void_p)),
    "destroy": (None, c_void_p),
    "ref": (c_uint64, c_void_p),
    "contains": (c_int32, c_void_p, c_void_p),
    "bind_module": (c_int32, c_void_p, c_void_p),
    "internal_bind_cubin": (c_int32, c_void_p, c_void_p, c_char_p, c_size_t),
    "internal_defer_stack": (None,),
    "ptx": (c_void_p,),
    "internal_ptx_for": (c_void_p, c_uint32),
    "internal_ptx_calling_allocator": (c_void_p, c_char_p),
    "cpu_malloc": (c_int32, c_void_p, c_size_t, POINTER(c_void_p)),
    "cpu_free": (c_int32, c_void_p, c_void_p),
    "synchronize": (c_int32, c_void_p),
    "trim": (c_int32, c_void_p, POINTER(c_uint64)),
    "reset_async": (c_int32, c_void_p, c_void_p),
    "gather": (c_int32, c_void_p, c_void_p, c_uint64, c_uint32, c_void_p, POINTER(c_void_p)),
    "free_lists": (c_int32, c_void_p, c_void_p, c_uint64, c_void_p),
    "column_offsets": (c_void_p, c_void_p),
    "column_values": (c_void_p, c_void_p),
    "column_value_count": (c_uint64, c_void_p),
    "column_read": (c_int32, c_void_p, c_void_p, c_void_p),
    "column_destroy": (None, c_void_p),
    "report": (c_int32, c_void_p, c_int32, POINTER(c_char_p)),
    "free_report": (None, c_char_p),
}

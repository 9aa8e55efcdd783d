"""Finding the `CUmodule` behind each framework's kernels."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from types import ModuleType
from typing import Any

from ._errors import CudaError
from ._library import unsigned

NOT_FOUND = 500


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _fail(call: str, code: int, name: str) -> None:
    error = CudaError(f"{call} failed with CUDA error {code}, {name}")
    error.cuda_code = code
    raise error


def call_driver(function: str, *arguments: object) -> None:
    if code := getattr(_driver(), function)(*arguments):
        name = c_char_p()
        _driver().cuGetErrorName(code, byref(name))
        _fail(function, code, (name.value or b"which has no name").decode())


def _owner(function: str, handle: Any) -> int:
    found = c_void_p()
    call_driver(function, byref(found), c_void_p(int(handle)))
    return found.value or 0


def variable(module: int, name: str) -> tuple[int, int]:
    """The address and size of a module's global or constant."""
    address, size = c_uint64(), c_size_t()
    arguments = byref(address), byref(size), c_void_p(module), name.encode()
    call_driver("cuModuleGetGlobal_v2", *arguments)
    return address.value, size.value


def _extension_function(path: str, device: int) -> int:
    """A kernel that `warpslab.torch` linked into the extension."""
    try:
        find = ctypes.CDLL(path).warpslab_internal_extension_function
    except (AttributeError, OSError):
        hint = "build it with **warpslab.torch.extension_arguments()"
        raise ValueError(f"{path} is not an extension with the allocator: {hint}") from None
    function = c_void_p()
    if code := find(device, byref(function)):
        _fail("cudaGetFuncBySymbol", code, f"for GPU {device} in {path}")
    return function.value or 0


def module_of(target: Any, device: int) -> int:
    """The target's module in the current context. An extension's is that on the device."""
    origins = {(base.__module__.split(".")[0], base.__name__) for base in type(target).__mro__}
    if ("cupy", "RawModule") in origins:
        return int(target.module.ptr)
    if ("cupy", "RawKernel") in origins:
        return _owner("cuFuncGetModule", target.kernel.ptr)
    if ("cuda", "ObjectCode") in origins:
        return _owner("cuLibraryGetModule", target.handle)
    if ("cuda", "Kernel") in origins:
        return _owner("cuFuncGetModule", _owner("cuKernelGetFunction", target.handle))
    if isinstance(target, str | ModuleType):
        path = target if isinstance(target, str) else getattr(target, "__file__", target.__name__)
        return _owner("cuFuncGetModule", _extension_function(path, device))
    if isinstance(target, int) or ("cuda", "CUmodule") in origins:
        return unsigned(int(target), "the module", least=1)
    raise TypeError(
        "bind takes a RawModule or RawKernel, an ObjectCode or Kernel of cuda.core, an extension or"
        f" a CUmodule, not {type(target).__name__}"
    )

"""CuPy kernels whose `malloc`, `free`, `new` and `delete` use a warpslab heap."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from ._arrays import is_contiguous
from ._compile import CompileError, build
from ._errors import CudaError
from ._heap import Heap
from ._modules import NOT_FOUND, variable

__all__ = ["CompileError", "Kernel", "Module"]


def _unload_when_idle(device: int, _module: object) -> None:
    """Holds a module until the GPU is idle, since unloading could lock out a kernel's growth."""
    # After a fault nothing is running, and the heap reports the error.
    with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
        cupy.cuda.Device(device).synchronize()


class Module:
    """CUDA C++ source, compiled for the heap's GPU and bound to the heap, which it keeps alive.

    The source may include `<warpslab.h>` and `<warpslab_vector.hpp>`. The keywords are those of
    `cupy.RawModule`: `name_expressions` lists the kernels that are not `extern "C"`.

    A compile error raises `CompileError` with the log. Another GPU's `-arch`, `-rdc=false`, and a
    `--maxrregcount` or `-Xptxas` that breaks the link are dropped with a `RuntimeWarning`.
    """

    def __init__(
        self,
        heap: Heap,
        code: str,
        *,
        options: Sequence[str] = (),
        name_expressions: Sequence[str] = (),
        enable_cooperative_groups: bool = False,
    ) -> None:
        if not isinstance(heap, Heap) or not isinstance(code, str):
            raise TypeError("a module takes a warpslab.Heap, and then its source as a string")
        if isinstance(options, str) or isinstance(name_expressions, str):
            raise TypeError("options and name_expressions are sequences of strings")
        if heap.device == "cpu":
            raise ValueError("a kernel cannot allocate from a heap on the CPU")
        self._heap = heap
        self._cooperative = enable_cooperative_groups
        with cupy.cuda.Device(heap.device) as device:
            arch = device.compute_capability
            cubin, self._symbols = build(code, arch, tuple(options), tuple(name_expressions))
            # Loading waits for running kernels too, but might lock out the growth that they need.
            device.synchronize()
            self._module = cupy.cuda.Module()
            self._module.load(cubin)
            heap._handle.call("internal_bind_cubin", self._module.ptr, cubin, len(cubin))
        weakref.finalize(self, _unload_when_idle, heap.device, self._module).atexit = False

    def get_function(self, name: str) -> Kernel:
        """The kernel with this `extern "C"` name or name expression."""
        try:
            with cupy.cuda.Device(self._heap.device):
                return Kernel(self, name, self._module.get_function(self._symbols.get(name, name)))
        except cupy.cuda.driver.CUDADriverError as error:
            if error.status != NOT_FOUND:
                raise
            hint = 'declare it extern "C", or list it in name_expressions'
            raise ValueError(f"the module has no kernel {name!r}: {hint}") from None

    def get_global(self, name: str) -> cupy.cuda.MemoryPointer:
        """The memory of a `__device__` or `__constant__` variable, which keeps the module alive."""
        try:
            with cupy.cuda.Device(self._heap.device) as device:
                address, size = variable(self._module.ptr, self._symbols.get(name, name))
        except CudaError as error:
            if error.cuda_code != NOT_FOUND:
                raise
            raise ValueError(f"the module has no variable {name!r} that a kernel uses") from None
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, self, device.id), 0)


class _Attribute:
    """A `CUfunction_attribute` of a kernel."""

    def __init__(self, code: int, *, is_settable: bool = False) -> None:
        self._code = code
        self._is_settable = is_settable

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, kernel: Kernel | None, _owner: type) -> Any:
        if kernel is None:
            return self
        return cupy.cuda.driver.funcGetAttribute(self._code, kernel._function.ptr)

    def __set__(self, kernel: Kernel, value: int) -> None:
        if not self._is_settable:
            raise AttributeError(f"{self._name} is read-only")
        cupy.cuda.driver.funcSetAttribute(kernel._function.ptr, self._code, value)


class Kernel:
    """A kernel of a `Module`, with the call and the attributes of a `cupy.RawKernel`."""

    # So that setting an attribute which does not exist is an error.
    __slots__ = ("__weakref__", "_function", "_module", "_name")

    max_threads_per_block = _Attribute(0)
    shared_size_bytes = _Attribute(1)
    const_size_bytes = _Attribute(2)
    local_size_bytes = _Attribute(3)
    num_regs = _Attribute(4)
    ptx_version = _Attribute(5)
    binary_version = _Attribute(6)
    cache_mode_ca = _Attribute(7)
    max_dynamic_shared_size_bytes = _Attribute(8, is_settable=True)
    preferred_shared_memory_carveout = _Attribute(9, is_settable=True)

    def __init__(self, module: Module, name: str, function: cupy.cuda.Function) -> None:
        self._module = module
        self._name = name
        self._function = function

    @property
    def name(self) -> str:
        return self._name

    @property
    def attributes(self) -> dict[str, int]:
        names = (name for name, member in vars(Kernel).items() if isinstance(member, _Attribute))
        return {name: getattr(self, name) for name in names}

    def __call__(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        args: Sequence[object],
        *,
        shared_mem: int = 0,
        stream: cupy.cuda.Stream | None = None,
    ) -> None:
        """Queues the kernel, by default on CuPy's current stream.

        Beyond what CuPy takes, an argument may be a CUDA tensor, or any object with the CUDA
        array interface, if it is contiguous. The heap's GPU must be current, and with a tensor,
        PyTorch's current stream must be the kernel's. `Heap.synchronize` reports how it went.
        """
        heap = self._module._heap
        _held_until_queued = heap._handle
        if (current := cupy.cuda.runtime.getDevice()) != heap.device:
            raise ValueError(f"the heap is on GPU {heap.device}, but {current} is current")
        stream = cupy.cuda.get_current_stream() if stream is None else stream
        self._function(
            tuple(grid),
            tuple(block),
            tuple(_argument(value, current, stream) for value in args),
            shared_mem=shared_mem,
            stream=stream,
            enable_cooperative_groups=self._module._cooperative,
        )


def _argument(value: Any, device: int, stream: cupy.cuda.Stream) -> object:
    if isinstance(value, cupy.ndarray | np.generic):
        return value
    if isinstance(value, Heap):
        raise TypeError("a kernel takes heap.ref for a warpslab_heap_ref, and not the Heap itself")
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        if value.device != torch.device("cuda", device):
            raise ValueError(f"a tensor is on {value.device}, but the kernel runs on GPU {device}")
        if not value.is_contiguous():
            raise ValueError(
                "a tensor is not contiguous, and the kernel would get only its address"
            )
        if torch.cuda.current_stream(device).cuda_stream != stream.ptr:
            raise ValueError("PyTorch's current stream is not the kernel's, so they would race")
        return np.uint64(value.data_ptr())
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        if not is_contiguous(interface):
            raise ValueError(
                "an array is not contiguous, and the kernel would get only its address"
            )
        # CuPy waits for the stream that the interface names.
        return cupy.asarray(value) if interface.get("stream") else np.uint64(interface["data"][0])
    return value

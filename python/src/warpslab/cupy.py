"""CuPy kernels whose `malloc`, `free`, `new` and `delete` use a warpslab heap."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Sequence

import cupy

from ._compile import CompileError, build
from ._heap import Heap

__all__ = ["CompileError", "Kernel", "Module"]

_NOT_FOUND = 500


def _unload_when_idle(device: int, _module: object) -> None:
    """Holds a module until the GPU is idle, since unloading could lock out a kernel's growth."""
    # After a fault nothing is running, and the heap reports the error.
    with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
        cupy.cuda.Device(device).synchronize()


class Module:
    """CUDA C++ source, compiled for the heap's GPU and bound to the heap, which it keeps alive.

    The source may include `<warpslab.h>`. `options` go to NVRTC. `name_expressions` lists the
    kernels that are not `extern "C"`, such as `"fill<float>"`.
    """

    def __init__(
        self,
        heap: Heap,
        code: str,
        *,
        options: Sequence[str] = (),
        name_expressions: Sequence[str] = (),
    ) -> None:
        if not isinstance(heap, Heap) or not isinstance(code, str):
            raise TypeError("a module takes a warpslab.Heap, and then its source as a string")
        if isinstance(options, str) or isinstance(name_expressions, str):
            raise TypeError("options and name_expressions are sequences of strings")
        if heap.device == "cpu":
            raise ValueError("a kernel cannot allocate from a heap on the CPU")
        self._heap = heap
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
                return Kernel(self, self._module.get_function(self._symbols.get(name, name)))
        except cupy.cuda.driver.CUDADriverError as error:
            if error.status != _NOT_FOUND:
                raise
            hint = 'declare it extern "C", or list it in name_expressions'
            raise ValueError(f"the module has no kernel {name!r}: {hint}") from None


class Kernel:
    """A kernel of a `Module`, called as a `cupy.RawKernel` is."""

    def __init__(self, module: Module, function: cupy.cuda.Function) -> None:
        self._module = module
        self._function = function

    def __call__(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        args: Sequence[object],
        *,
        shared_mem: int = 0,
    ) -> None:
        """Queues the kernel on CuPy's current stream. `Heap.synchronize` reports how it went."""
        heap = self._module._heap
        _held_until_queued = heap._handle
        if (current := cupy.cuda.runtime.getDevice()) != heap.device:
            raise ValueError(f"the heap is on GPU {heap.device}, but {current} is current")
        self._function(tuple(grid), tuple(block), tuple(args), shared_mem=shared_mem)

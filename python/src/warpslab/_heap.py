"""The owner of a heap."""

from __future__ import annotations

import itertools
import json
import os
import weakref
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import Any, Literal, NoReturn, SupportsIndex

import numpy as np
import numpy.typing as npt

from ._abi import CACHE_EVERY_SLAB, DEVICE_CPU, Flag, Options, Report
from ._arrays import ChunkView, Shape, lists_in, memory_of
from ._column import Column, list_element, type_code
from ._errors import ExhaustedError
from ._library import ColumnHandle, Handle, unsigned
from ._modules import call_driver, module_of
from ._reports import Exhaustion, Statistics, parse_statistics

_heaps: weakref.WeakValueDictionary[int, Heap] = weakref.WeakValueDictionary()
_serial_numbers = itertools.count()


def open_heaps() -> list[Heap]:
    """From the oldest."""
    return [heap for reference in _heaps.valuerefs() if (heap := reference()) and heap._owner]


def _ordinal(device: Any) -> int:
    if type(device).__module__ == "torch":
        if device.type == "cuda" and device.index is None:
            raise ValueError("the device names no GPU: give one such as torch.device('cuda', 0)")
        device = device.index if device.type == "cuda" else device.type
    return DEVICE_CPU if device == "cpu" else unsigned(device, "device", bits=31)


def _raw_stream(stream: Any) -> int | None:
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    else:
        stream = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    return None if stream is None else unsigned(stream, "stream")


def _is_capturing(stream: int | None) -> bool:
    status = c_int()
    if stream:
        call_driver("cuStreamIsCapturing", c_void_p(stream), byref(status))
    return bool(status.value)


class Heap:
    """Memory that kernels allocate from. By default it starts small and grows as needed.

    Args:
        limit: The most bytes to use, metadata included. The default is `WARPSLAB_HEAP_BYTES`, or
            else all of the device's memory.
        device: A CUDA ordinal or a `torch.device`, or "cpu" for a heap that host threads use.
        fixed: Commit the whole limit at once, and need no host thread.
        reserve: The bytes that a growing heap commits at once, and keeps until a trim.
        growth_timeout_ms: How long a kernel waits for the heap to grow before it gets null.
        cache_cap: The bytes of empty slabs to keep for reuse, where 0 means all.
        trap_on_failure: A request that fails ends its kernel instead of giving null.
        checked: Catch wrong frees and writes, and poison new chunks.
    """

    def __init__(
        self,
        limit: int | None = None,
        *,
        device: int | Literal["cpu"] = 0,
        fixed: bool = False,
        reserve: int | None = None,
        growth_timeout_ms: int | None = None,
        cache_cap: int | None = None,
        trap_on_failure: bool = False,
        checked: bool = False,
    ) -> None:
        options = Options(
            device=_ordinal(device),
            flags=Flag.FIXED if fixed else 0,
            limit_bytes=0 if limit is None else unsigned(limit, "limit", least=1),
        )
        if reserve is not None:
            options.reserve_bytes = unsigned(reserve, "reserve") or 1
        if growth_timeout_ms is not None:
            options.growth_timeout_ms = unsigned(growth_timeout_ms, "growth_timeout_ms", least=1)
        self._create(options, None, cache_cap, trap_on_failure, checked)

    @classmethod
    def over(
        cls,
        buffer: object,
        *,
        cache_cap: int | None = None,
        trap_on_failure: bool = False,
        checked: bool = False,
    ) -> Heap:
        """A fixed heap in a CuPy array, a PyTorch CUDA tensor or, on the CPU, a NumPy array.

        The heap overwrites the buffer and keeps it alive. Nothing else may write or resize it.
        """
        memory = memory_of(buffer)
        options = Options(device=memory.device, limit_bytes=memory.size, buffer=memory.address)
        heap = cls.__new__(cls)
        heap._create(options, buffer, cache_cap, trap_on_failure, checked)
        return heap

    def _create(
        self, options: Options, buffer: object, cache_cap: int | None, trap: bool, checked: bool
    ) -> None:
        if cache_cap is not None:
            options.cache_cap_bytes = unsigned(cache_cap, "cache_cap") or CACHE_EVERY_SLAB
        options.flags |= (Flag.TRAP_ON_FAILURE if trap else 0) | (Flag.CHECKED if checked else 0)
        self._owner: Handle | None = Handle(options, buffer)
        self._device: int = options.device
        self._failures_seen = 0
        # Whether Numba's arrays may come from it unasked: it has no limit, and is no arena.
        self._may_lend = not (options.limit_bytes or os.environ.get("WARPSLAB_HEAP_BYTES"))
        self._has_lent = False
        _heaps[next(_serial_numbers)] = self

    @property
    def _handle(self) -> Handle:
        if (handle := self._owner) is None:
            raise ValueError("the heap is closed")
        return handle

    @property
    def device(self) -> int | Literal["cpu"]:
        """The CUDA ordinal of the heap's GPU, or "cpu"."""
        return "cpu" if self._device == DEVICE_CPU else self._device

    @property
    def ref(self) -> np.uint64:
        """The kernel argument for this heap, a `warpslab_heap_ref`. It keeps nothing alive."""
        return np.uint64(self._handle.ref)

    def synchronize(self, *, allow_failures: bool = False) -> None:
        """Waits for the GPU. Then a heap that is filling up grows ahead of the next launch.

        Raises:
            ExhaustedError: Requests have failed since the last call. `allow_failures` is for
                kernels that handle null, and then only a fault after a failure raises this.
            MisuseError: A checked heap caught a wrong free or write.
            CudaError: A kernel faulted.
        """
        self._handle.call("synchronize")
        report = self.exhaustion()
        if report and report.failures > self._failures_seen:
            self._failures_seen = report.failures
            if not allow_failures:
                error = ExhaustedError(str(report))
                error.report = report
                raise error

    def bind(self, target: Any) -> None:
        """Waits for the GPU, and makes this the heap behind the target's calls that name none.

        The target was linked with the allocator, and does not keep the heap alive. It is a CuPy
        `RawModule` or `RawKernel`, an `ObjectCode` or `Kernel` of cuda.core, a raw `CUmodule`, or a
        PyTorch extension or its path. The heap's GPU must be current.
        """
        handle = self._handle
        if self.device == "cpu":
            raise ValueError("a kernel cannot allocate from a heap on the CPU")
        # Finding the module may load it, which might lock out the growth that a kernel needs.
        handle.call("synchronize")
        handle.call("bind_module", module_of(target, self._device))

    def gather(self, lists: Any, dtype: Any, stream: Any = None) -> Column:
        """Copies the lists that kernels built into one column, and frees their chunks.

        Args:
            lists: An array of `(rows, 2)` int64 on the heap's device, with a list in each row.
            dtype: A NumPy or PyTorch type, which may be structured, or `str` or `bytes` for strings.
            stream: The stream that wrote the lists. The call waits for it, and returns with the copy
                queued there. With none, it waits for the whole GPU and then for the copy.

        Raises:
            ExhaustedError: A list could not grow.
            ValueError: A list has another type, is stale, or is from another heap. After either
                error the lists are unchanged, and `free_lists` frees them.
        """
        handle, made = self._handle, c_void_p()
        element = type_code(list_element(dtype))
        address, rows = lists_in(lists, self._device)
        if stream is None:
            handle.call("synchronize")
        try:
            handle.call("gather", address, rows, element, _raw_stream(stream), byref(made))
        except ExhaustedError as error:
            if report := getattr(error, "report", None):
                self._failures_seen = report.failures
                error.args = (f"{error}\n{report}",) if error.cuda_code is None else error.args
            raise
        column = ColumnHandle(made, lists)
        if stream is None:
            column.read(None, None)
        return Column(column, self._device, rows, dtype)

    def free_lists(self, lists: Any) -> None:
        """Waits for the GPU, and frees the chunks of those of the lists that are this heap's."""
        handle = self._handle
        address, rows = lists_in(lists, self._device)
        handle.call("synchronize")
        handle.call("free_lists", address, rows, None)
        handle.call("synchronize")

    def view(
        self, address: SupportsIndex, shape: Shape, dtype: npt.DTypeLike = np.uint8
    ) -> ChunkView:
        """Waits for the GPU, and gives the memory at an address as a C-contiguous array.

        The range is checked to lie in the heap. That it lies in a live chunk is up to you.
        A free or a reset invalidates the view.
        """
        handle = self._handle
        handle.call("synchronize")
        return ChunkView(handle, self._device, unsigned(address, "address"), shape, dtype)

    def statistics(self) -> Statistics:
        """Waits for the GPU and reads the counters."""
        handle = self._handle
        values = json.loads(handle.report(Report.JSON))
        return parse_statistics(values, handle.report(Report.SUMMARY))

    def exhaustion(self) -> Exhaustion | None:
        """Waits for the GPU and reports every refused request, even after a kernel faulted."""
        return self._handle.exhaustion()

    def check(self) -> str:
        """Waits for the GPU and describes live chunks and caught misuses; "" if there are none."""
        return self._handle.report(Report.CHECK)

    def map_svg(self) -> str:
        """Waits for the GPU and draws the slabs."""
        return self._handle.report(Report.MAP)

    def trim(self) -> int:
        """Waits for the GPU, gives unused memory back to the driver, and returns its bytes.

        No other thread may launch a kernel on the heap meanwhile.
        """
        released = c_uint64()
        self._handle.call("trim", byref(released))
        return released.value

    def reset_async(self, stream: Any = None) -> None:
        """Queues the freeing of every chunk. No other stream may be using the heap when it runs.

        `stream` is a CuPy, PyTorch or Numba stream, or a raw handle. None is the default stream.
        A checked heap first waits for it.
        """
        handle, raw_stream = self._handle, _raw_stream(stream)
        self._may_lend = False
        # Numba's kernels on other streams may hold arrays here, unknown to the caller.
        if self._has_lent and not _is_capturing(raw_stream):
            handle.call("synchronize")
            self._has_lent = False
        handle.call("reset_async", raw_stream)

    def cpu_malloc(self, size: SupportsIndex) -> int:
        """Allocates from a heap on the CPU. Gives the chunk's address, or 0."""
        chunk = c_void_p()
        self._handle.call("cpu_malloc", unsigned(size, "size"), byref(chunk))
        return chunk.value or 0

    def cpu_free(self, address: SupportsIndex) -> None:
        """Frees a chunk of a heap on the CPU. Does nothing for 0."""
        self._handle.call("cpu_free", unsigned(address, "address"))

    def close(self) -> None:
        """Frees the heap with all its chunks, as soon as no view of it is left.

        Leaving `with`, or dropping the last reference, does the same.
        """
        self._owner = None

    def __enter__(self) -> Heap:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a heap cannot be copied or pickled")

    def __repr__(self) -> str:
        return f"<warpslab.Heap device={self.device!r}{'' if self._owner else ' closed'}>"

"""Sharing memory with array libraries, through DLPack and the array interfaces."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
import numpy.typing as npt

from . import _dlpack
from ._abi import DEVICE_CPU
from ._library import Handle, unsigned

Shape = SupportsIndex | Sequence[SupportsIndex]


def element_type(dtype: Any) -> np.dtype[Any]:
    """From anything that NumPy takes, or a PyTorch dtype."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    element: np.dtype[Any] = np.dtype(dtype)
    return element


class ArrayView:
    """Memory as a C-contiguous array, which keeps that memory alive.

    Give it to any library's `from_dlpack`, or to `cupy.asarray`, `torch.as_tensor` or
    `numba.cuda.as_cuda_array`; on the CPU, to `numpy.asarray`. None of them copies it.
    """

    def __init__(
        self, owner: object, device: int, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._owner = owner
        self._device = device
        self._on_gpu = device != DEVICE_CPU
        self._dtype = dtype
        self._shape = shape
        self._interface = {
            "version": 3,
            "shape": shape,
            "typestr": dtype.str,
            "descr": dtype.descr,
            "strides": None,
            "data": (0 if self._on_gpu and 0 in shape else address, False),
        }

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CUDA, self._device) if self._on_gpu else (_dlpack.CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The work that wrote it ended before the view was made, so any stream may use it."""
        device = self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError("a view can only be shared where it is, without a copy")
        # NumPy refuses a null pointer, even with no elements.
        interface = self._interface | ({"data": (256, False)} if 0 in self._shape else {})
        return _dlpack.capsule(interface, self._owner, device, max_version)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self._on_gpu:
            raise AttributeError("the view is in host memory")
        return dict(self._interface)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._on_gpu:
            raise AttributeError("the view is in GPU memory")
        return dict(self._interface)


class ChunkView(ArrayView):
    """A chunk as an array. `Heap.view` makes one, and it is stale once the chunk is freed."""

    def __init__(
        self, handle: Handle, device: int, address: int, shape: Shape, dtype: npt.DTypeLike
    ) -> None:
        element = element_type(dtype)
        if element.hasobject or element.subdtype or not element.itemsize:
            raise TypeError(f"a chunk cannot be viewed as {element}")
        lengths = shape if isinstance(shape, Sequence) else [shape]
        dimensions = tuple(unsigned(length, "a length") for length in lengths)
        size = math.prod(dimensions) * element.itemsize
        if size and not (handle.contains(address) and handle.contains(address + size - 1)):
            raise ValueError(f"the {size} bytes at {address:#x} are not in the heap")
        if address % element.alignment:
            raise ValueError(f"the address {address:#x} is not aligned for {element}")
        super().__init__(handle, device, address, dimensions, element)


class Memory(NamedTuple):
    address: int
    size: int
    device: int


def memory_of(buffer: Any) -> Memory:
    """Where an array lies. It has to be writable and have no gaps."""
    if isinstance(buffer, np.ndarray):
        interface, device = buffer.__array_interface__, DEVICE_CPU
    elif hasattr(buffer, "__cuda_array_interface__") and hasattr(buffer, "__dlpack_device__"):
        interface, device = buffer.__cuda_array_interface__, buffer.__dlpack_device__()[1]
    else:
        kind = type(buffer).__name__
        raise TypeError(f"expected a CuPy array, a CUDA tensor or a NumPy array, not {kind}")

    if 0 in interface["shape"]:
        raise ValueError("the buffer is empty")
    return Memory(*_writable_range(interface), device)


def _writable_range(interface: dict[str, Any]) -> tuple[int, int]:
    address, is_read_only = interface["data"]
    element, shape = np.dtype(interface["typestr"]), interface["shape"]
    if is_read_only:
        raise ValueError("the buffer is read-only")
    if element.hasobject:
        raise TypeError("the buffer holds Python objects")
    if not is_contiguous(interface):
        raise ValueError("the buffer is not C-contiguous")
    return address or 0, math.prod(shape) * element.itemsize


def is_contiguous(interface: dict[str, Any]) -> bool:
    shape, size = interface["shape"], np.dtype(interface["typestr"]).itemsize
    return 0 in shape or all(
        shape[axis] == 1 or stride == math.prod(shape[axis + 1 :]) * size
        for axis, stride in enumerate(interface.get("strides") or ())
    )


def lists_in(array: Any, device: int) -> tuple[int, int]:
    """The address and number of the lists in an array, which has to be on the device."""
    name = "__array_interface__" if device == DEVICE_CPU else "__cuda_array_interface__"
    if (interface := getattr(array, name, None)) is None:
        place = "the CPU" if device == DEVICE_CPU else f"GPU {device}"
        raise TypeError(
            f"the lists must be an array on {place}, unlike this {type(array).__name__}"
        )
    element, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if element not in (np.int64, np.uint64) or shape[1:] != (2,):
        raise TypeError(f"the lists must be an array of (rows, 2) int64, not {shape} {element}")
    return _writable_range(interface)[0], shape[0]

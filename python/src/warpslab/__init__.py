"""Dynamic memory inside NVIDIA GPU kernels.

A `Heap` owns the memory. `warpslab.cupy`, `warpslab.numba` and `warpslab.torch` let kernels allocate
from it, and `Heap.gather` turns the lists that they build into a `Column`.
"""

from ._arrays import ArrayView, ChunkView
from ._column import Column
from ._errors import CudaError, Error, ExhaustedError, MisuseError, NoGpuError, OutOfMemoryError
from ._heap import Heap
from ._linking import DeviceCode, device_code, device_library, include_dir
from ._reports import ClassStatistics, Exhaustion, RunStatistics, Statistics

__all__ = [
    "ArrayView",
    "ChunkView",
    "ClassStatistics",
    "Column",
    "CudaError",
    "DeviceCode",
    "Error",
    "ExhaustedError",
    "Exhaustion",
    "Heap",
    "MisuseError",
    "NoGpuError",
    "OutOfMemoryError",
    "RunStatistics",
    "Statistics",
    "device_code",
    "device_library",
    "include_dir",
]

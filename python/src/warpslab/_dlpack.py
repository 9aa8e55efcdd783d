"""DLPack capsules for GPU memory. NumPy builds and owns them, and never follows their pointer."""

import ctypes
from typing import Any

import numpy as np

CPU, CUDA = 1, 2

# Where the device's kind and ordinal lie in each form of the managed tensor.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _AsIfOnHost:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self._owner = owner


def capsule(
    interface: dict[str, Any], owner: object, device: tuple[int, int], version: object
) -> Any:
    """A capsule of the array, which keeps its owner alive. `version` is the newest wanted."""
    is_versioned = version is not None and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    options: dict[str, Any] = {"max_version": version} if is_versioned else {}
    # The array gets no name, or a traceback that prints local variables would read GPU memory.
    made = np.asarray(_AsIfOnHost(interface, owner)).__dlpack__(**options)
    name = _capsule_name(made)
    place = _capsule_pointer(made, name) + _DEVICE_OFFSETS[name]
    (ctypes.c_int32 * 2).from_address(place)[:] = list(device)
    if 0 in interface["shape"] and device[0] != CPU:
        # NumPy gave the empty array host memory of its own.
        ctypes.c_void_p.from_address(place - 8).value = None
    return made

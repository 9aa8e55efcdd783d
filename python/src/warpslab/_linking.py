"""What a compiler or linker of the user's own needs."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from ._library import FOLDER, allocator_ptx, note_unseen_code

_CUBINS = FOLDER / "cubins"


class DeviceCode(NamedTuple):
    """The allocator, as an input of nvJitLink or the driver's linker."""

    kind: Literal["cubin", "ptx"]
    data: bytes


def include_dir() -> Path:
    """The folder with `warpslab.h` and `warpslab_vector.hpp`, for nvcc or NVRTC."""
    return FOLDER / "include"


def device_library() -> Path:
    """The allocator as a static library, for the device link of `nvcc -rdc=true`."""
    note_unseen_code()
    return FOLDER / "libwarpslab_device.a"


def device_code(arch: str | int, *, linker: tuple[int, int] | None = None) -> DeviceCode:
    """The allocator for an architecture such as "sm_90" or 90, to link with relocatable code.

    It is machine code, which links at once, if the wheel has some for that architecture which the
    linker can read. Otherwise it is PTX. `linker` is the linker's CUDA release, by default nvJitLink's.
    """
    if not (parsed := re.fullmatch(r"(?:sm_|compute_)?(\d{2,3})[af]?", str(arch))):
        raise ValueError(f'arch is {arch!r}, and should be like "sm_90"')
    if (number := int(parsed[1])) < 75:
        raise ValueError(f"warpslab needs sm_75 or later, not sm_{number}")
    note_unseen_code()
    if (cubin := _CUBINS / f"{number}.cubin").exists():
        if linker is None:
            from cuda.bindings import nvjitlink

            linker = nvjitlink.version()
        major, minor = map(int, (_CUBINS / "release").read_text().split("."))
        if (major, minor) <= tuple(linker) < (major + 1, 0):
            return DeviceCode("cubin", cubin.read_bytes())
    return DeviceCode("ptx", allocator_ptx(number))
